"""From a model file to a dataset: `init --model` and `preview`."""

import re
from pathlib import Path

import numpy as np
import pytest
import trimesh
from PIL import Image

import nameframe_core as nf
from nameframe_core.dump.camera import box_corners, transform
from nameframe_core.pipeline.targets import register
from nameframe_core.pipeline.workspace import Workspace
from nameframe_core.world.scenes.registry import play
from tests.support import scenes
from tests.support.docs import blocks
from tests.support.gltf import puppet
from tests.support.meshfiles import obj, ply, text_stl


@pytest.fixture
def brick(tmp_path):
    (tmp_path / "brick.stl").write_bytes(text_stl())
    return "brick.stl"


def widths(path):
    """Of the object's boxes in the first frames, as shares of the image."""
    job = nf.compile_scenario(path)
    assert job.diagnostics == ()
    found = []
    for frame, _ in zip(play(job.plan, job.models), range(6), strict=False):
        for actor in (body.actor for body in frame.bodies if body.is_thing):
            corners = transform(
                frame.view.world_to_camera @ actor.actor_to_world, box_corners(actor.size)
            )
            found.append(np.ptp(frame.view.camera.project(corners)[:, 0]) / frame.view.width)
    return found


def test_the_scenario_is_scaled_to_the_object(nameframe, tmp_path, brick):
    for units in ("mm", "ft"):
        assert nameframe("init", units, "--model", brick, "--units", units).code == 0
    small, large = (widths(tmp_path / units / "scenarios/brick.yaml") for units in ("mm", "ft"))
    assert small == pytest.approx(large, rel=0.05)
    assert 0.1 < np.median(small) < 0.4


@pytest.mark.parametrize("name", ["Tom's #1: {{ x }} é.glb", "sky.glb", "null.glb", "007.glb"])
def test_any_name_gives_a_scenario_that_moves_with_its_workspace(tmp_path, name):
    (tmp_path / "w/photos").mkdir(parents=True)
    puppet(tmp_path / "w" / name)
    Image.new("RGB", (9, 9)).save(tmp_path / "w/photos/a.jpg")
    _, scenario = nf.init(
        tmp_path / "w", model=tmp_path / "w" / name, backgrounds=tmp_path / "w/photos"
    )
    moved = (tmp_path / "w").rename(tmp_path / "moved")
    job = nf.compile_scenario(moved / "scenarios" / scenario.name)
    assert job.diagnostics == ()
    assert [c.name for c in job.plan.classes if c.kind == "thing"] == [scenario.stem]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--model brick.stl", "is 40 m long if its units are m. Give --units"),
        ("--model brick.stl --units metres", '--units: "metres" is not known'),
        ("--model brick.stl --units mm --backgrounds gone", "gone do not exist"),
        ("--model gone.ply", "gone.ply does not exist"),
        ("--units mm", "Give --model too"),
    ],
)
def test_bad_input_writes_nothing(nameframe, tmp_path, brick, flags, words):
    done = nameframe("init", "w", *flags.split())
    assert (done.code, words in done.err, (tmp_path / "w").exists()) == (2, True, False)


@pytest.mark.parametrize("suffix", ["stl", "ply", "obj"])
def test_a_screw_in_millimetres_is_not_taken_for_metres(tmp_path, suffix):
    trimesh.creation.cylinder(2, 16).export(screw := tmp_path / f"screw.{suffix}")
    with pytest.raises(nf.InputError, match=r"could be 16 mm or 16 m long\. Give --units"):
        nf.init(tmp_path / "w", model=screw)
    assert "units: m\n" in nf.init(tmp_path / "w", model=screw, units="m")[1].read_text()


@pytest.mark.parametrize(
    ("low", "up", "height"),
    [
        ([-0.05, -0.1, -0.002], None, 0.3),  # a scan, on z = 0
        ([-0.05, -0.1, -0.002], "y", 0.2),
        ([-0.05, 0, -0.15], None, 0.2),  # on y = 0
        ([-0.05, -0.1, -0.15], None, 0.2),  # centred
        ([0, 0, 0], None, 0.2),  # on both
    ],
)
def test_an_obj_stands_on_the_plane_that_it_was_saved_on(tmp_path, low, up, height):
    trimesh.creation.box(bounds=[low, np.add(low, [0.1, 0.2, 0.3])]).export(tmp_path / "a.obj")
    job = nf.compile_scenario(nf.init(tmp_path / "w", model=tmp_path / "a.obj", up=up)[1])
    part = next(b for frame in play(job.plan, job.models) for b in frame.bodies if b.is_thing)
    assert part.actor.size[2] == pytest.approx(height)


def test_some_clutter_takes_the_colour_of_the_object(tmp_path):
    (tmp_path / "orange.ply").write_bytes(ply())
    _, scenario = nf.init(tmp_path, model=tmp_path / "orange.ply", units="mm")
    assert "{normal: [[255, 128, 0], 14]}" in scenario.read_text()
    assert Workspace(tmp_path).settings().label.min_visibility == 0.1


def test_the_metal_of_an_obj_stays_metal(tmp_path):
    (tmp_path / "a.mtl").write_text("newmtl brass\nKd 0.9 0.7 0.3\nPm 1\n")
    (tmp_path / "a.obj").write_bytes(obj("mtllib a.mtl\nusemtl brass\n"))
    job = nf.compile_scenario(nf.init(tmp_path / "w", model=tmp_path / "a.obj", units="mm")[1])
    part = next(b for frame in play(job.plan, job.models) for b in frame.bodies if b.is_thing)
    assert [material.metallic for material in part.mesh.materials] == [1]


def test_an_edited_scenario_is_kept(nameframe, tmp_path, brick):
    command = "init", "w", "--model", brick, "--units", "mm"
    assert [nameframe(*command).code for _ in range(2)] == [0, 0]
    (tmp_path / "w/scenarios/brick.yaml").write_text("mine")
    assert "never overwritten" in nameframe(*command).err
    assert (tmp_path / "w/scenarios/brick.yaml").read_text() == "mine"


def test_a_preview_boxes_what_it_shows_and_replaces_only_a_preview(nameframe, tmp_path):
    wide = {"resolution": [640, 400]}
    scenes.write(
        tmp_path / "s.yaml",
        scenes.staged(scenes.box([0.5, 0, 0], (1, 2, 2)), camera=wide, frames=2),
    )
    assert [nameframe("preview", "s.yaml", "new/sheet.png").code for _ in range(2)] == [0, 0]
    sheet = np.asarray(Image.open(tmp_path / "new/sheet.png"))
    color = nf.compile_scenario(tmp_path / "s.yaml").plan.classes[-1].color
    assert sheet.shape == (200, 644, 3)
    # The face is 2 m wide at 8 m, under a focal length of 160. The line runs just outside it.
    assert np.flatnonzero((sheet[110] == color).all(axis=1)).tolist() == [139, 180, 463, 504]
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["new", "s.yaml", "sheet.png"]

    Image.new("RGB", (9, 9)).save(tmp_path / "mine.png")
    assert "is not a preview" in nameframe("preview", "s.yaml", "mine.png").err
    assert "has no preview" in nameframe("preview", "s.yaml", "u.png", "--runtime", "unreal").err


@pytest.mark.parametrize(("least", "edges"), [(0.2, [139, 150]), (0.3, [])])
def test_a_preview_draws_no_box_that_its_workspace_would_reject(tmp_path, least, edges):
    # The crate's face covers columns 140 to 179, and the wall hides those from 150: 75% of it.
    wall = scenes.box([-3.95, -0.75, 0], (0.1, 2, 3), **{"class": "wall"})
    crate = scenes.box([0.5, 0, 0], (1, 2, 2))
    staged = scenes.staged(crate, wall, modalities=["rgb", "amodal"])
    scenes.write(tmp_path / "nameframe.yaml", {"label": {"min_visibility": least}})
    job = nf.preview(scenes.write(tmp_path / "scenarios/s.yaml", staged), tmp_path / "sheet.png")
    row = np.asarray(Image.open(tmp_path / "sheet.png"))[110]
    color = next(c.color for c in job.plan.classes if c.name == "crate")
    assert np.flatnonzero((row == color).all(axis=1)).tolist() == edges


def test_a_workspace_that_is_named_the_long_way_round_can_still_move(tmp_path, monkeypatch, brick):
    for name in ("w", "here"):
        (tmp_path / name).mkdir()
    (tmp_path / brick).rename(tmp_path / "w" / brick)
    monkeypatch.chdir(tmp_path / "here")
    nf.init("../w", model=f"../w/{brick}", units="mm")
    register(Workspace(Path("../w")), [tmp_path / "w/scenarios/brick.yaml"], [1])
    moved = Workspace((tmp_path / "w").rename(tmp_path / "moved"))
    assert nf.compile_scenario(moved.partition("brick-1").origin().scenario).name == "brick"


def test_the_manual_leads_from_a_model_to_a_dataset(nameframe, tmp_path):
    for folder in ("parts", "backgrounds"):
        (tmp_path / folder).mkdir()
    (tmp_path / "parts/part.stl").write_bytes(text_stl())
    for seed in range(3):
        blocks_of_colour = np.random.default_rng(seed).integers(0, 255, (9, 12, 3), np.uint8)
        Image.fromarray(blocks_of_colour).resize((240, 180)).save(
            tmp_path / f"backgrounds/{seed}.jpg"
        )
    scenario = tmp_path / "work/scenarios/parts.yaml"
    for line in "".join(blocks("detector.md", "sh")).splitlines():
        _, *words = line.split()
        if words[0] == "train":  # tests/engines goes on from here
            assert "part" in (tmp_path / words[1] / "yolo/data.yaml").read_text()
            break
        assert nameframe(*words).code == 0, line
        small = re.sub(r"(?m)^frames: \d+", "frames: 5", scenario.read_text())
        scenario.write_text(small.replace("[640, 480]", "[160, 120]"))
    assert words[0] == "train"
