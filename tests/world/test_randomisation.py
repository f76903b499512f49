"""Poses, orbits, images, lamps and distractors, against geometry and the pixels themselves."""

import json
import sys
from collections import Counter
from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image

import nameframe_core as nf
from nameframe_core.dump.camera import transform
from nameframe_core.dump.camera_models import Pinhole
from nameframe_core.dump.reader import Dump
from nameframe_core.world.models.meshes import (
    Material,
    Texture,
    join_meshes,
    with_roughness_metallic,
)
from nameframe_core.world.models.shapes import shape_mesh
from nameframe_core.world.placement.poses import resting_poses
from tests.support.scenes import box, captured, staged, write


def first_frame(dump):
    folder = dump / "frames" / next(Dump.open(dump).entries()).frame
    rgb, seg = (np.asarray(Image.open(folder / name)) for name in ("rgb.png", "seg.png"))
    return rgb, seg, json.loads((folder / "frame.json").read_text())


def orbiting(scenario, **camera):
    return scenario | {"camera": {"resolution": [320, 200], "look_at": [1, 2, 3]} | camera}


@pytest.mark.parametrize("pose", ["stable", "any"])
@pytest.mark.parametrize("model", ["builtin:cone", "builtin:clutter"])
def test_a_tilted_actor_touches_the_ground_and_fills_its_recorded_box(snapshots, pose, model):
    actor = box([1, 2, 0], (1, 2, 3), model=model, pose=pose, yaw_deg=40)
    for frame in snapshots(staged(actor, frames=5)):
        body = frame.bodies[1]
        points = transform(body.mesh_to_world, body.mesh.vertices)
        assert points[:, 2].min() == pytest.approx(0, abs=1e-6)
        own = transform(np.linalg.inv(body.actor.actor_to_world), points)
        assert [*own.min(axis=0), *own.max(axis=0)] == pytest.approx(
            [-0.5, -1, 0, 0.5, 1, 3], abs=1e-5
        )


def test_a_brick_rests_on_its_faces_and_mostly_on_the_large_ones(snapshots):
    frames = snapshots(staged(box([0, 0, 0], (1, 2, 4), pose="stable"), frames=300))
    ups = np.array([frame.bodies[1].actor.actor_to_world[2][:3] for frame in frames])
    assert abs(ups).max(axis=1) == pytest.approx(1)
    # A face's chance is its solid angle from the centre: 0.67, 0.26 and 0.07 for the three pairs.
    assert abs(ups).mean(axis=0) == pytest.approx([0.67, 0.26, 0.07], abs=0.07)


def test_any_rotation_favours_no_direction(snapshots):
    frames = snapshots(staged(box([0, 0, 0], pose="any"), frames=300))
    turns = np.array([frame.bodies[1].actor.actor_to_world for frame in frames])[:, :3, :3]
    assert abs(turns.mean(axis=0)).max() < 0.12
    assert (turns**2).mean(axis=0) == pytest.approx(np.full((3, 3), 1 / 3), abs=0.06)


def test_a_flat_model_rests_on_either_side(snapshots, tmp_path):
    (tmp_path / "a.obj").write_text("v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\n")
    for frame in snapshots(staged({"class": "a", "model": "a.obj", "pose": "stable"}, frames=4)):
        body = frame.bodies[1]
        assert abs(transform(body.mesh_to_world, body.mesh.vertices)[:, 2]).max() < 1e-6


def test_an_orbit_is_where_the_frame_says_and_aims_off_centre(snapshots):
    orbit = {
        "distance": {"uniform": [2, 5]},
        "elevation_deg": {"uniform": [60, 90]},
        "off_center": 0.8,
    }
    K = [[300, 0, 150], [0, 310, 105], [0, 0, 1]]
    seen = []
    for frame in snapshots(orbiting(staged(frames=60), orbit=orbit, K=K, roll_deg=20)):
        drawn, view = frame.environment, frame.view
        x, y, z = offset = np.linalg.inv(view.world_to_camera)[:3, 3] - (1, 2, 3)
        assert np.linalg.norm(offset) == pytest.approx(drawn["distance"])
        assert np.degrees(np.arctan2(z, np.hypot(x, y))) == pytest.approx(drawn["elevation_deg"])
        assert np.degrees(np.arctan2(y, x)) % 360 == pytest.approx(drawn["azimuth_deg"])
        pixel = Pinhole(K).project(transform(view.world_to_camera, np.array([[1.0, 2, 3]])))[0]
        seen.append(pixel / (160, 100) - 1)
        assert seen[-1] == pytest.approx(drawn["off_center"])
    assert 0.7 < abs(np.array(seen)).max(axis=0).min() <= abs(np.array(seen)).max() <= 0.8


def test_the_pixels_follow_k(tmp_path):
    scenario = staged(box([0.5, 0, 0], (1, 2, 2)))
    del scenario["camera"]["fov_deg"]
    scenario["camera"]["K"] = [[240, 0, 140], [0, 160, 110], [0, 0, 1]]
    _, seg, record = first_frame(captured(tmp_path, scenario))
    mask = (seg == record["actors"][1]["color"]).all(axis=2)
    assert cv2.boundingRect(mask.astype(np.uint8)) == (140 - 30, 110 - 20, 60, 40)


@pytest.mark.parametrize(
    ("K", "words"),
    [
        ([[300, 0, 0], [0, 300, 0], [160, 100, 1]], "should be"),
        ([[0.9, 0, 0.5], [0, 1.5, 0.5], [0, 0, 1]], "in pixels"),
        ([[900, 0, 960], [0, 900, 540], [0, 0, 1]], "with its `resolution`"),
    ],
)
def test_a_k_that_is_transposed_normalised_or_of_another_size_is_refused(snapshots, K, words):
    with pytest.raises(nf.InputError, match=words):
        snapshots(orbiting(staged(), K=K))


def test_photographs_show_behind_and_on_things_and_change_no_label(tmp_path):
    (tmp_path / "my photos/été").mkdir(parents=True)
    Image.new("RGB", (50, 40), (200, 30, 90)).save(tmp_path / "my photos/été/A.PNG")
    for other in ("notes.txt", "._A.jpg"):
        (tmp_path / "my photos" / other).write_text("no image")
    fields = {"photos": "my photos", "environment": {"backdrop": "photo"}}
    scenario = staged(
        box([-4, 0, 0], surface="photo"), ground={"surface": "photo", "size": 6}, **fields
    )
    rgb, seg, record = first_frame(captured(tmp_path, scenario))
    plain = staged(box([-4, 0, 0]), ground={"size": 6})
    assert (seg == first_frame(captured(tmp_path, plain, "plain"))[1]).all()
    open_air = cv2.erode((seg == 0).all(axis=2).astype(np.uint8), np.ones((3, 3))) > 0
    assert open_air[-1].all()  # the ground ends
    assert (rgb[open_air] == (200, 30, 90)).mean() > 0.9999  # but for its thin corners
    for actor in record["actors"]:
        red, green, _ = rgb[(seg == actor["color"]).all(axis=2)].mean(axis=0)
        assert red > 2 * green
    assert record["environment"]["backdrop_picture"]["photo"] == "été/A.PNG"


def test_photographs_count_by_content_and_bad_ones_are_named(tmp_path):
    def job():
        scenario = staged(photos="p", environment={"backdrop": "photo"})
        return nf.compile_scenario(write(tmp_path / "s.yaml", scenario))

    (tmp_path / "p").mkdir()
    with pytest.raises(nf.InputError, match="holds no photographs"):
        job()
    hashes = []
    for color in ("red", "red", "blue"):
        Image.new("RGB", (9, 9), color).save(tmp_path / "p/a.jpg")
        hashes.append(job().job_hash)
    assert hashes[0] == hashes[1] != hashes[2]
    assert str(tmp_path) not in job().model_dump_json()
    (tmp_path / "q").mkdir()
    Image.effect_noise((99, 99), 50).save(tmp_path / "q/b.jpg")
    (tmp_path / "p/linked").symlink_to(tmp_path / "q")
    (tmp_path / "q/circle").symlink_to(tmp_path / "p")
    assert list(job().photos) == ["a.jpg", "linked/b.jpg"]
    postscript = b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n"
    for content in ((tmp_path / "q/b.jpg").read_bytes()[:-999], b"<html>", postscript):
        (tmp_path / "q/b.jpg").write_bytes(content)
        with pytest.raises(nf.InputError, match=r"b\.jpg is not a readable image"):
            job()
    (tmp_path / "q/b.jpg").rename(tmp_path / "q/b.HEIC")
    with pytest.raises(nf.InputError, match="Convert it to JPEG"):
        job()


@pytest.mark.parametrize("mode", ["L", "I;16", "RGBA", "P"])
def test_a_photograph_of_any_depth_keeps_its_brightness(snapshots, tmp_path, mode):
    (tmp_path / "p").mkdir()
    grey = Image.new("L", (9, 9), 100).convert(mode)
    (grey.point(lambda v: v * 256) if mode == "I;16" else grey).save(tmp_path / "p/a.png")
    [frame] = snapshots(staged(photos="p", environment={"backdrop": "photo"}))
    assert (frame.backdrop == 100).all()


def test_patterns_stand_in_without_photographs_and_differ(snapshots, tmp_path):
    first, second = snapshots(staged(frames=2, environment={"backdrop": "photo"}))
    assert first.backdrop.std() > 5 < abs(first.backdrop.astype(int) - second.backdrop).mean()
    assert "patterns stand in" in str(nf.compile_scenario(tmp_path / "s.yaml").diagnostics[0])


def test_distractors_hide_things_and_are_never_labelled(tmp_path):
    screen = box([-2, 1, 0], (0.1, 2, 3), labelled=False) | {"class": "clutter"}
    dump = captured(tmp_path, staged(box([0, 0, 0], (1, 2, 2)), screen, frames=3))
    assert nf.verify(dump).ok
    nf.dataset([dump], tmp_path / "out", nf.DatasetSettings(format="coco"))
    for file in (tmp_path / "out").rglob("instances_*.json"):
        coco = json.loads(file.read_text())
        assert [category["name"] for category in coco["categories"]] == ["crate"]
        # The near face is 2 m wide at 7.5 m, under a focal length of 160, and half of it shows.
        assert [note["bbox"][2] for note in coco["annotations"]] == [21] * len(coco["images"])


def test_a_thing_that_is_wholly_behind_a_distractor_is_not_missing(tmp_path):
    screen = box([-2, 0, 0], (0.1, 4, 3), labelled=False) | {"class": "clutter"}
    scenario = staged(box([0, 0, 0], (1, 2, 2)), screen, modalities=["identity"])
    assert not nf.verify(captured(tmp_path, scenario)).findings


def test_a_share_of_frames_lacks_the_part(snapshots):
    frames = snapshots(staged(box([0, 0, 0], absent=0.25), box([3, 0, 0]), frames=400))
    counts = Counter(len(frame.bodies) for frame in frames)
    assert (set(counts), counts[2]) == ({2, 3}, pytest.approx(100, abs=26))


def test_warm_lamps_and_a_white_balance_to_match_give_grey(tmp_path):
    def redness(name, **camera):
        scenario = staged(
            ground={"surface": "plain"},
            environment={"indoor": {"temperature_k": 3000, "lamps": 3}},
            camera={"resolution": [32, 20], "effects": {"exposure_ev": -1} | camera},
        )
        rgb, _, record = first_frame(captured(tmp_path, scenario, name))
        assert len(record["environment"]["lamps"]) == 3
        assert "sun_azimuth_deg" not in record["environment"]
        return rgb[-3:, :, 0].mean() / rgb[-3:, :, 2].mean()

    assert redness("warm") > 1.5
    assert redness("balanced", white_balance_k=3000) == pytest.approx(1, abs=0.03)


def test_a_photograph_that_was_replaced_is_read_again(snapshots, tmp_path):
    (tmp_path / "p").mkdir()
    for grey in (100, 200):
        Image.new("L", (9, 9), grey).save(tmp_path / "p/a.png", exif=b"Exif\0\0damaged!")
        [frame] = snapshots(staged(photos="p", environment={"backdrop": "photo"}))
        assert (frame.backdrop == grey).all()


def test_a_large_photograph_is_turned_upright(snapshots, tmp_path):
    (tmp_path / "p").mkdir()
    stripes, exif = np.zeros((1600, 1600), np.uint8), Image.Exif()
    stripes[np.arange(1600) % 160 < 80], exif[0x0112] = 255, 6  # a quarter turn
    Image.fromarray(stripes).save(tmp_path / "p/a.jpg", exif=exif)
    [frame] = snapshots(staged(photos="p", environment={"backdrop": "photo"}))
    assert np.ptp(frame.backdrop, axis=0).max() < 10 < np.ptp(frame.backdrop, axis=1).min()


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_photograph_whose_name_cannot_be_recorded_is_refused(snapshots, tmp_path):
    (tmp_path / "p").mkdir()
    Image.new("L", (9, 9)).save(tmp_path / "p/caf\udce9.png")
    with pytest.raises(nf.InputError, match=r"caf\?.png .* is not UTF-8"):
        snapshots(staged(photos="p", environment={"backdrop": "photo"}))


def test_an_assembly_with_a_part_inside_out_still_comes_to_rest():
    cube = shape_mesh("builtin:box", "plain")
    other = replace(cube, vertices=cube.vertices * 0.9 + (3, 0, 0), faces=cube.faces[:, ::-1])
    tilts, chances = resting_poses(join_meshes([cube, other]), (1, 1, 1))
    assert chances[abs(tilts[:, 2, 0]) < 0.1].sum() > 0.8  # it lies along its length


@pytest.mark.parametrize(("given", "left"), [((None, 1), (9, 255)), ((1, None), (255, 0))])
def test_a_drawn_finish_is_not_undone_by_the_texture_of_a_model(given, left):
    texture = Texture(np.uint8([[(0, 9, 0, 255)]]), srgb=False)
    mesh = shape_mesh("builtin:sphere", "plain")
    mesh = replace(mesh, materials=(Material(roughness_metallic_texture=texture),))
    [material] = with_roughness_metallic(mesh, *given).materials
    assert tuple(material.roughness_metallic_texture.rgba[0, 0, 1:3]) == left
