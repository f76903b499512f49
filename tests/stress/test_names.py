"""No name inside an input leads a write out of the output, or a read to a URL."""

import json
import socket

import pytest

from tests.support import child, scenes
from tests.support import import_writers as writers
from tests.support.datasets import save, write_coco, write_yolo
from tests.support.foreign import edit_json, rectangles, write_dump
from tests.support.gltf import Gltf
from tests.support.mutation import changed, places


@pytest.fixture
def url():
    """Of a server of our own, to which nothing may connect."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        yield f"http://127.0.0.1:{server.getsockname()[1]}/a.png"
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.fixture(params=["up", "absolute", "url"])
def name(request, tmp_path, url):
    return {"up": "../../../../x", "absolute": str(tmp_path / "x"), "url": url}[request.param]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "a/b/c/d/e").mkdir(parents=True)
    return tmp_path / "a/b/c/d/e"


def run_within(folder, line):
    """Run a command whose output is `out`, and see that it wrote nowhere else."""
    top = folder.parents[4]
    before = set(top.rglob("*"))
    ending = child.run(folder, line)
    assert ending.code in (0, 1, 2) and "Traceback" not in ending.err, ending.err
    new = set(top.rglob("*")) - before - {folder / "tmp"}
    assert all(path.is_relative_to(folder / "out") for path in new), new
    assert not [path for what, path in ending.moments if what != "read" and path.startswith("..")]
    return ending


@pytest.mark.parametrize(
    "line",
    [
        "dataset dump out --format yolo,yolo-seg,coco,mot,semantic",
        "metadata dump out",
        "report dump out",
    ],
)
def test_classes_sequences_and_cameras_of_a_dump(folder, name, line):
    lines = [{"sequence": name, "camera": name, "step": n, "group": f"{name}{n}"} for n in range(3)]
    write_dump(folder / "dump", [rectangles(n) for n in range(3)], [name], lines=lines)
    assert run_within(folder, f"{line} --workers 1").code == 0


@pytest.mark.parametrize("kind", ["solo", "nanosim", "coco_panoptic", "valdrada"])
def test_every_name_in_an_import(folder, name, kind):
    source = getattr(writers, kind)(folder / "in")
    # Of each field that holds text, the first in the first file that has it.
    seen = set()
    for file in sorted((folder / "in").rglob("*.json*")):
        text = file.read_text()
        lines = list(map(json.loads, text.splitlines() if file.suffix == ".jsonl" else [text]))
        for place in places(lines):
            value = lines
            for key in place:
                value = value[key]
            is_name = any(
                w in str(place[-1]).lower() for w in ("name", "id", "rgb", "mask", "label")
            )
            if isinstance(value, str) and is_name and place[-1] not in seen:
                seen.add(place[-1])
                file.write_text("\n".join(map(json.dumps, changed(lines, place, name))))
                run_within(folder, ["import", source, f"out/{len(seen)}", "--workers", 1])
        file.write_text(text)
    assert seen


@pytest.mark.parametrize("part", ["buffers", "images"])
def test_a_model(folder, name, part):
    model = Gltf()
    path = model.save(folder / "m.gltf", {"mesh": model.textured_square([[[9] * 4]])})
    edit_json(path, lambda document: document[part][0].update(uri=name))
    scenes.write(folder / "s.yaml", scenes.staged({"class": "a", "model": "m.gltf"}))
    assert run_within(folder, "capture s.yaml out --workers 1").code == 2


def test_a_scenario_and_the_materials_of_an_obj(folder, name):
    save(
        folder / "m.obj",
        "mtllib m.mtl\nusemtl a\nv 0 0 0\nv 1 0 0\nv 0 1 1\nvt 0 0\nf 1/1 2/1 3/1\n",
    )
    save(folder / "m.mtl", f"newmtl a\nmap_Kd {name}\n")
    for model, fields in (("m.obj", {}), (f"{name}.glb", {}), ("builtin:box", {"name": name})):
        scenes.write(folder / "s.yaml", scenes.staged({"class": "a", "model": model}, **fields))
        assert run_within(folder, "capture s.yaml out --workers 1").code == 2


def test_a_dataset(folder, name):
    def rename(coco):
        coco["images"][0].update(file_name=name, coco_url=name)
        coco["categories"][0].update(name=name)

    config = {"train": ["images/train", "list.txt"], "val": name, "download": name}
    save(write_yolo(folder / "in") / "data.yaml", config | {"names": [name, "b", "c"]})
    save(folder / "in/list.txt", name)
    edit_json(write_coco(folder / "in") / "annotations/instances_train.json", rename)
    assert run_within(folder, "validate in --out out --workers 1").code == 0
