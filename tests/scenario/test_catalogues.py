"""A folder of models as one scenario: its classes, their balance, and how large each is seen."""

import json
from collections import Counter

import numpy as np
import pytest
from ruamel.yaml import YAML

import nameframe_core as nf
from nameframe_core.dump.camera import box_corners, transform
from nameframe_core.pipeline.materialize import materialize
from nameframe_core.pipeline.workspace import Workspace
from nameframe_core.world.scenes.registry import play
from tests.support import scenes
from tests.support.parts import solids


def part(path, length=50):
    path.parent.mkdir(parents=True, exist_ok=True)
    solids(((0, 0, 0), (length / 2, length / 4, length / 5))).export(path)
    return path


def catalogue(folder, **lengths):
    for name, length in lengths.items():
        part(folder / f"{name}.stl", length)
    return folder


def things(job):
    return [each.name for each in job.plan.classes if each.kind == "thing"]


@pytest.mark.parametrize(
    "given",
    [
        ["--model", "my [parts]"],
        ["--model", "my [parts]/*.stl"],
        ["--model", "my [parts]/écrou M4.stl", "--model", "my [parts]/bolt.stl"],
        ["--model", "my [parts]/bolt.stl", "my [parts]/écrou M4.stl"],  # as a shell expands it
    ],
)
def test_init_writes_one_scenario_with_a_class_for_each_file(nameframe, tmp_path, given):
    catalogue(tmp_path / "my [parts]", **{"bolt": 50, "écrou M4": 30})
    (tmp_path / "my [parts]/notes.txt").write_text("no model")
    done = nameframe("init", "work", *given, "--units", "mm")
    assert done.code == 0, done.err
    [file] = (tmp_path / "work/scenarios").iterdir()
    assert file.name == "my _parts_.yaml"
    assert things(nf.compile_scenario(file)) == ["bolt", "écrou M4"]


@pytest.mark.parametrize("scene", ["table", "bin", "conveyor"])
def test_each_scene_takes_files_of_several_kinds_and_names_that_it_uses_itself(tmp_path, scene):
    folder = catalogue(tmp_path / "parts", bin=40, clutter=50, ground=45)
    part(folder / "deep/cap.obj", 60)
    _, file = nf.init(tmp_path / "work", model=folder, units="mm", scene=scene)
    assert sorted(things(nf.compile_scenario(file))) == ["bin", "cap", "clutter", "ground-model"]


def test_scans_that_are_all_called_model_are_named_by_their_folders(tmp_path):
    for name, length in (("Mug", 90), ("Shoe", 250)):
        part(tmp_path / f"scans/{name}/meshes/model.obj", length)
    _, file = nf.init(tmp_path / "work", model=tmp_path / "scans", units="mm")
    assert things(nf.compile_scenario(file)) == ["Mug", "Shoe"]


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({"a.txt": 0}, "holds no model"),
        ({"a.stl": 50, "a.ply": 60}, 'would both be the class "a"'),
        ({"a.stl": 50, "b.stl": 50}, "one model as two classes"),
        ({"a.stl": 50, "b.fbx": 0}, "b.fbx cannot be read"),
    ],
)
def test_a_folder_that_would_give_wrong_classes_is_refused(tmp_path, files, said):
    (tmp_path / "parts").mkdir()
    for name, length in files.items():
        part(tmp_path / "parts" / name, length) if length else (tmp_path / "parts" / name).touch()
    scenario = scenes.staged({"model": str(tmp_path / "parts"), "units": "mm"})
    with pytest.raises(nf.InputError, match=f"actors.0..model .*{said}"):
        nf.compile_scenario(scenario)


def test_classes_are_dealt_evenly_and_each_has_its_own_mesh(tmp_path):
    lengths = {f"p{n}": 30 + 10 * n for n in range(7)}
    group = {"model": str(catalogue(tmp_path / "parts", **lengths)), "units": "mm", "count": 3}
    job = nf.compile_scenario(scenes.staged(group, frames=14))
    actors = [b.actor for s in play(job.plan, job.models) for b in s.bodies if b.is_thing]
    assert Counter(actor.class_name for actor in actors) == dict.fromkeys(lengths, 6)
    assert all(a.size[0] == pytest.approx(lengths[a.class_name] / 1000) for a in actors)


def test_parts_of_very_different_sizes_are_all_seen_large(tmp_path):
    folder = catalogue(tmp_path / "parts", screw=6, plate=70, frame=900)
    others = catalogue(tmp_path / "others", lid=400)
    _, file = nf.init(tmp_path / "work", model=folder, units="mm", clutter=others)
    scenario = YAML(typ="safe").load(file)
    assert [group.get("labelled") for group in scenario["actors"] if "lid" in group["model"]] == [
        False
    ]
    scenario["ground"]["room"] |= {"prints": 0, "furniture": 0}
    scenario["actors"] = [group for group in scenario["actors"] if "labelled" not in group]
    job, large = nf.compile_scenario(scenes.write(file, scenario | {"frames": 30})), Counter()
    for snapshot in play(job.plan, job.models):
        view, seen = snapshot.view, set()
        for actor in (body.actor for body in snapshot.bodies if body.is_thing):
            pose = view.world_to_camera @ actor.actor_to_world
            corners = transform(pose, box_corners(np.array(actor.size)))
            points = view.camera.project(corners) if corners[:, 2].min() > 0 else np.zeros((1, 2))
            if (
                (points > 0).all()
                and (points < (640, 480)).all()
                and np.ptp(points, axis=0).max() > 32
            ):
                seen.add(actor.class_name)
        large.update(seen)
    assert min(large[name] for name in ("screw", "plate", "frame")) >= 5, large


def test_a_capture_stores_every_model_and_a_new_file_outdates_it(tmp_path):
    folder = catalogue(tmp_path / "parts", a=400, b=600)
    group = {
        "model": "../../parts",
        "units": "mm",
        "count": 4,
        "surface": {"choice": ["own", "pattern"]},
    }
    camera = {"resolution": [96, 64], "orbit": {"span": 0.3}}
    scenario = scenes.staged(group, frames=2) | {
        "camera": camera,
        "ground": {"size": 8, "room": {}},
    }
    scenes.write(tmp_path / "work/scenarios/all.yaml", scenario)
    materialize(Workspace(tmp_path / "work"), "raw_dump", "all", workers=1, render=True)
    dump = tmp_path / "work/all/dump"
    assert len(json.loads((dump / "dump.json").read_text())["models"]) == 2
    assert nf.verify(dump, workers=1).findings == ()
    part(folder / "c.stl", 500)
    assert "c.stl added" in nf.status(tmp_path / "work").dumps[0].outdated
