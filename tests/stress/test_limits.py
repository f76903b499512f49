"""Input past a limit gets one line, with 1 GB more to map and 10 s of processor time to do it."""

import io
import json
import re
import struct
import zlib
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from nameframe_core.base import limits
from tests.support import child, scenes
from tests.support import import_writers as writers
from tests.support.datasets import save, write_coco, write_yolo
from tests.support.foreign import edit_json, rectangles, rehash, write_dump
from tests.support.gltf import Gltf

DEEP = "[" * 100_000 + "]" * 100_000
FRAME = "dump/frames/f0000"


def png(width, height):
    """A file that only says that it is so large."""
    file = io.BytesIO()
    Image.new("RGB", (8, 8)).save(file, "png")
    header = b"IHDR" + struct.pack(">II", width, height) + file.getvalue()[24:29]
    return file.getvalue()[:12] + header + zlib.crc32(header).to_bytes(4) + file.getvalue()[33:]


def inflate(file, size):
    """Without using the disk."""
    with file.open("ab") as opened:
        opened.truncate(size)


def endless(file):
    file.unlink()
    file.symlink_to("/dev/zero")


def text(content):
    return lambda root: save(root / "s.yaml", content) or "compile s.yaml"


def scenario(**fields):
    return text(json.dumps(scenes.staged(scenes.box([0, 0, 0])) | fields))


def aliases(first, pattern, levels=30):
    lines = (f"a{n + 1}: &a{n + 1} {pattern.replace('*', f'*a{n} ')}" for n in range(levels))
    return "\n".join([f"a0: &a0 {first}", *lines, ""])


def model(change):
    def build(root):
        gltf = Gltf()
        nodes = [{"mesh": gltf.textured_square([[[9] * 4]])}]
        change(gltf, nodes)
        gltf.save(root / "m.glb", *nodes)
        return scenario(actors=[{"class": "a", "model": "m.glb"}])(root)

    return build


def instanced(gltf, nodes):
    gltf.document["accessors"][-1] = {"componentType": 5123, "type": "SCALAR", "count": 3_000_000}
    nodes += nodes * 200
    gltf.document["scenes"] = [{"nodes": list(range(len(nodes)))}]


def morphed(gltf, nodes):
    zeros = gltf.add("accessors", {"componentType": 5126, "type": "VEC3", "count": 3_000_000})
    primitive = gltf.document["meshes"][0]["primitives"][0]
    primitive |= {"attributes": {"POSITION": zeros}, "targets": [{"POSITION": zeros}] * 200}


def after(build, line):
    """Cases that corrupt one file of a valid input."""

    def case(name, spoil):
        def make(root):
            build(root)
            if callable(spoil):
                spoil(root / name)
            else:
                save(root / name, spoil)
                if name.startswith(FRAME):
                    rehash(root / "dump")
            return f"{line} --workers 1"

        return make

    return case


def fields(**values):
    return lambda file: edit_json(file, lambda content: content.update(values))


def size(count):
    return partial(inflate, size=count + 1)


def record(width=96, height=64, actors=0):
    listed = [{"id": n, "class": "thing", "color": [1, 1, 1]} for n in range(actors)]
    return {"width": width, "height": height, "actors": listed}


def npy(shape):
    file = io.BytesIO()
    header = {"descr": "<f4", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, header)
    return file.getvalue()


in_dump = after(lambda root: write_dump(root / "dump", [rectangles(0)]), "label dump out")
in_nanosim = after(lambda root: writers.nanosim(root / "in"), "import in out")
in_valdrada = after(lambda root: writers.valdrada(root / "in"), "import in out")
in_table = after(lambda root: writers.masks(root / "in"), "import in/masks out --colors t.csv")
in_yolo = after(lambda root: write_yolo(root / "in"), "validate in/data.yaml")
in_coco = after(lambda root: (root / "in").mkdir(), "validate in/instances_train.json")
TOO_MUCH_YAML = "nests over 100 deep, or expands to over 200,000 values"

CASES = {
    "scenario: side": (scenario(camera={"resolution": [16_385, 1]}), "16384"),
    "scenario: pixels": (scenario(camera={"resolution": [8001, 8000]}), "64,000,000"),
    "scenario: frames": (scenario(frames=10**7 + 1), "10000000"),
    "scenario: frames in all": (scenario(frames=10**4, sequence={"count": 10**4}), "10,000,000"),
    "scenario: sequences": (scenario(sequence={"count": 10**400}), "10000000"),
    "scenario: actors": (scenario(actors=[scenes.box(None, count=60_000)] * 2), "99,999"),
    "scenario: name": (scenario(name="n" * 101), "up to 100"),
    "yaml: bytes": (text("#" * (limits.YAML_BYTES + 1)), "1,048,576 bytes"),
    "yaml: a flat list": (text("[" + "1," * 500_000 + "1]"), TOO_MUCH_YAML),
    "yaml: nesting": (text(DEEP), TOO_MUCH_YAML),
    "yaml: nesting by aliases": (text(aliases("1", "[*]", 200)), TOO_MUCH_YAML),
    "yaml: aliases": (text(aliases("1", "[*, *, *]")), TOO_MUCH_YAML),
    "yaml: aliases as a key": (text(aliases("1", "[*, *, *]") + "? *a30\n: 1"), TOO_MUCH_YAML),
    "yaml: merges": (text(aliases("{a: 1}", "{<<: [*, *, *]}")), TOO_MUCH_YAML),
    "yaml: one long text": (text(aliases("x" * 500_000, "[*, *, *]", 9)), TOO_MUCH_YAML),
    "yaml: an alias of itself": (text("a: &a [*a]"), TOO_MUCH_YAML),
    "model: triangles": (model(instanced), "10,000,000 triangles"),
    "model: morph targets": (model(morphed), "500,000,000 numbers"),
    "model: texture": (
        model(lambda g, _: g.document["images"][0].update(bufferView=g.view(png(20_000, 9000)))),
        "178,956,970 pixels",
    ),
    "dump: frames": (in_dump("dump/dump.json", fields(frames=10**7 + 1)), "10000000"),
    "dump: header's nesting": (in_dump("dump/dump.json", DEEP), "recursion limit"),
    "dump: header's bytes": (in_dump("dump/dump.json", size(2 << 30)), "2,147,483,648 bytes"),
    "dump: index's line": (in_dump("dump/index.jsonl", size(17 << 20)), "16,777,216 bytes"),
    "dump: side": (in_dump(f"{FRAME}/frame.json", record(16_385, 1)), "16384"),
    "dump: pixels": (in_dump(f"{FRAME}/frame.json", record(8001, 8000)), "64,000,000"),
    "dump: actors": (in_dump(f"{FRAME}/frame.json", record(actors=100_001)), "100000"),
    "dump: frame's nesting": (in_dump(f"{FRAME}/frame.json", DEEP), "recursion limit"),
    "dump: mask's size": (in_dump(f"{FRAME}/seg.png", png(60_000, 60_000)), "60000 x 60000"),
    "dump: mask's bytes": (in_dump(f"{FRAME}/seg.png", size(2 << 30)), "2,147,483,648 bytes"),
    "dump: a device": (in_dump(f"{FRAME}/seg.png", endless), "is a device"),
    "import: mask": (in_nanosim("in/mask/frame_000002.png", png(60_000, 60_000)), "16,384"),
    "import: nesting": (in_nanosim("in/manifest.jsonl", DEEP), "recursion limit"),
    "import: bytes": (in_nanosim("in/rgb/frame_000002.jpg", size(2 << 30)), "2,147,483,648"),
    "import: a device": (in_valdrada("in/rgb/000001.png", endless), "is a device"),
    "import: depth": (in_valdrada("in/depth/000000.npy", npy((60_000, 60_000))), "000000.npy"),
    "import: table": (in_table("t.csv", size(16 << 20)), "16,777,216 bytes"),
    "data.yaml: aliases": (in_yolo("in/data.yaml", aliases("1", "[*, *, *]")), TOO_MUCH_YAML),
    "coco: nesting": (in_coco("in/instances_train.json", DEEP), "recursion limit"),
    "coco: bytes": (in_coco("in/instances_train.json", size(16 << 30)), "17,179,869,184 bytes"),
}


@pytest.mark.parametrize("case", CASES)
def test_input_past_a_limit_is_refused_at_once(tmp_path, case):
    build, words = CASES[case]
    ending = child.run(tmp_path, build(tmp_path), child.cap)
    assert (ending.code in (1, 2), ending.err.count("\n")) == (True, 1), ending.err[-2000:]
    assert words in ending.err
    assert len(ending.err) < 500
    assert ending.grown_mb < 300


def links_in_a_circle(file):
    for name in "abc":
        (file.parent / name).symlink_to(file.parent)


def far_down(file):
    edit_json(file, lambda coco: coco["images"][0].update(file_name="a/" * 5000 + "a.png"))


@pytest.mark.parametrize(
    ("write", "name", "spoil", "words"),
    [
        (write_yolo, "images/train/tr0.png", png(9000, 9000), "over 64,000,000 pixels"),
        (write_yolo, "images/train/tr0.png", png(60_000, 60_000), "too large"),
        (write_yolo, "images/train/tr0.png", size(2 << 30), "2,147,483,648 bytes"),
        (write_yolo, "images/train/tr0.png", b"%!PS-Adobe-3.0\n%%BoundingBox: 0 0 9 9\n", "not an"),
        (write_yolo, "labels/train/tr0.txt", size(16 << 20), "16,777,216 bytes"),
        (write_yolo, "images/train/tr0.png", links_in_a_circle, '"images": 11,'),
        (write_coco, "annotations/instances_train.json", far_down, "missing_image"),
    ],
    ids=["pixels", "bomb", "bytes", "postscript", "labels", "links", "path"],
)
def test_one_such_file_in_a_dataset_is_a_finding(tmp_path, write, name, spoil, words):
    line = after(lambda root: write(root / "in"), "validate in --out out")(f"in/{name}", spoil)
    ending = child.succeed(tmp_path, line(tmp_path), child.cap)
    assert words in (tmp_path / "out/validation.json").read_text()
    assert ending.grown_mb < 300


def test_running_out_of_memory_within_the_limits_is_one_line(tmp_path):
    ending = child.run(tmp_path, in_dump("dump/dump.json", size(3 << 29))(tmp_path), child.cap)
    assert (ending.code, ending.err.count("\n"), "memory" in ending.err) == (2, 1, True)


def test_the_docs_state_every_limit():
    page = (Path(__file__).parents[2] / "docs/internals/reliability.md").read_text()
    for name, value in vars(limits).items():
        if name.isupper():
            sizes = f"{value >> 20} MiB", f"{value >> 30} GiB"
            ways = "|".join(sizes) if name.endswith("BYTES") else f"{value:,}"
            assert re.search(rf"(?<![\d,])({ways})(?!,?\d)", page), name
