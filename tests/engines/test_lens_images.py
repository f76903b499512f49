"""What the tracer renders through a lens, against OpenCV as projector, calibrator and matcher."""

import json

import cv2
import numpy as np
import pytest

import nameframe_core as nf
from nameframe_core.dump.camera import transform
from nameframe_core.dump.reader import Dump
from nameframe_core.dump.rle import decode_mask
from tests.support import chessboards, scenes
from tests.support.foreign import edit_json, rehash
from tests.support.lenses import LENSES, opencv_projection

K = [[230, 0, 158.5], [0, 228, 101.25], [0, 0, 1]]
WIDE = {"fisheye": [0, 0, 0, 0], "fov_deg": 250, "position": [0, 0, 1], "look_at": [1, 0, 1]}


def frames_of(folder, scenario, name="dump"):
    return list(Dump.open(scenes.captured(folder, scenario, name)).frames())


@pytest.mark.parametrize("name", LENSES)
def test_small_balls_all_over_the_image_land_where_opencv_projects_them(tmp_path, name):
    matrix, lens = np.array(K), LENSES[name]
    pixels = np.mgrid[8:320:38, 8:200:46].reshape(2, -1).T[:, None] + 0.3
    theirs = matrix, np.array(*lens.values(), float)
    plane = (cv2.fisheye if "fisheye" in lens else cv2).undistortPoints(pixels, *theirs)[:, 0]
    points = 4 * np.c_[plane, np.ones(len(plane))]
    balls = [
        scenes.box([z, -x, 19.91 - y], [0.18] * 3, model="builtin:sphere")
        for x, y, z in points.tolist()
    ]
    scenario = scenes.staged(*balls, modalities=["depth"])
    scenario["camera"] = {
        "resolution": [320, 200],
        "K": K,
        "position": [0, 0, 20],
        "look_at": [1, 0, 20],
    } | lens
    [frame] = frames_of(tmp_path, scenario)
    identity, balls = frame.identity(), [a for a in frame.record.actors if a.size]
    found = [np.argwhere((identity == a.color).all(axis=2)).mean(axis=0)[::-1] + 0.5 for a in balls]
    assert len(found) == 45
    assert np.linalg.norm(found - opencv_projection(points, K, **lens), axis=1).max() < 0.5
    assert not nf.verify(frame.dump).findings


@pytest.mark.parametrize("name", ["barrel", "fisheye"])
def test_opencv_calibrates_from_rendered_chessboards(tmp_path, name):
    focal_error, curve_px = chessboards.calibration_errors(tmp_path, LENSES[name])
    assert focal_error < 0.005 and curve_px < 0.5


def test_opencvs_stereo_matcher_agrees_with_the_exported_disparity(tmp_path):
    matched, within_a_pixel, median_px = chessboards.stereo_errors(tmp_path)
    assert matched > 0.8 and within_a_pixel > 0.95 and median_px < 0.25


def test_past_180_degrees_labels_and_depth_follow_what_is_behind_the_camera(tmp_path):
    person = {"class": "person", "model": "builtin:person", "position": [-1, 3, 0]}
    fence = scenes.box([-0.6, 2, 0], [0.5, 0.1, 0.7])
    scenario = scenes.staged(person, fence, camera=WIDE | {"resolution": [480, 300]})
    [frame] = frames_of(tmp_path, scenario)
    [alone] = frames_of(tmp_path, scenario | {"actors": [person]}, "alone")
    [actor] = [actor for actor in frame.record.actors if actor.bones]
    whole = decode_mask(json.loads(frame.read("amodal.json"))[str(actor.id)]["counts"], (480, 300))
    assert np.array_equal(whole, (alone.identity() == actor.color).all(axis=2))
    shown = (frame.identity() == actor.color).all(axis=2)
    assert 0 < shown.sum() < whole.sum()
    assert np.median(frame.depth()[shown]) == pytest.approx(np.hypot(1, 3), abs=0.2)
    assert not nf.verify(frame.dump).findings

    nf.dataset(frame.dump, tmp_path / "out", nf.DatasetSettings(format="coco", val_frac=0))
    coco = json.loads((tmp_path / "out/coco/annotations/instances_train.json").read_text())
    assert coco["images"][0]["camera"]["fisheye"] == [0, 0, 0, 0]
    [label] = [each for each in coco["annotations"] if each["instance_id"] == actor.id]
    bones = transform(
        np.array(frame.record.camera.world_to_camera), np.array([*actor.bones.values()])
    )
    aside = np.linalg.norm(bones[:, :2], axis=1, keepdims=True)
    expected = bones[:, :2] / aside * np.arctan2(aside, bones[:, 2:]) * 480 / np.radians(250)
    keypoints = np.reshape(label["keypoints"], (-1, 3))
    assert (bones[:, 2] < 0).all() and {*keypoints[:, 2]} == {1, 2}
    assert keypoints[:, :2] == pytest.approx(np.add(expected, (240, 150)), abs=0.02)
    (x, y, w, h), (left, top, across, down) = (
        label["amodal_bbox"],
        label["bbox_3d"]["projected_bbox"],
    )
    assert left - 1 <= x and x + w <= left + across + 1 and top - 1 <= y and y + h <= top + down + 1
    assert across * down < 3 * w * h


def test_verify_finds_a_wrong_lens_and_wrong_depth_and_kitti_refuses_a_lens(tmp_path):
    crates = [scenes.box([2, y, 0]) for y in (-4, 4)]
    [frame] = frames_of(tmp_path, scenes.staged(*crates, camera=WIDE | {"fov_deg": 170}))
    dump, rays = frame.dump.path, frame.record.camera_model.ray_table(320, 200)
    with pytest.raises(nf.InputError, match="no `distortion` or `fisheye`"):
        nf.dataset(dump, tmp_path / "out", nf.DatasetSettings(format="kitti"))
    assert not (tmp_path / "out").exists()

    def first_error():
        rehash(dump)
        return next(f.message for f in nf.verify(dump).findings if f.severity == "error")

    np.save(frame.on_disk("depth.npy"), frame.depth() * abs(rays[..., 2]))
    assert "a fisheye's is along the ray" in first_error()
    edit_json(frame.on_disk("frame.json"), lambda r: r["camera"].update(fisheye=[0.2, 0, 0, 0]))
    assert "outside its projected 3D box" in first_error()
    edit_json(dump / "dump.json", lambda header: header.pop("requires"))
    assert 'needs "fisheye"' in first_error()


def test_a_scripts_camera_takes_a_lens(tmp_path):
    with nf.World("ground", samples=4) as world:
        camera = world.camera(
            (0, 0, 2), (0, 0, 0), resolution=(41, 41), fisheye=[0] * 4, fov_deg=82
        )
        with world.record(tmp_path / "dump", camera) as recording:
            [shot] = recording.add()
    assert shot.depth[20] == pytest.approx(2 / np.cos(np.radians(np.arange(-40, 41, 2))), rel=1e-5)
    assert shot.fisheye == (0, 0, 0, 0) and shot.labels == []
    assert Dump.open(tmp_path / "dump").header.requires == ("fisheye",)


def test_a_scripts_rig_follows_its_first_camera_and_is_a_stereo_pair(tmp_path):
    (tmp_path / "c.yaml").write_text(
        "{K: [900, 0, 639.5, 0, 900, 359.5, 0, 0, 1], D: [], width: 1280, height: 720}"
    )
    with nf.World("ground", samples=4) as world:
        world.spawn("box", (4, 0))
        sized = {"calibration": tmp_path / "c.yaml", "resolution": (640, 360)}
        left = world.camera((0, 0, 1), (1, 0, 1), **sized)
        right = world.camera((0, -0.3, 0), attach_to=left)
        left.place((1, 3, 2), (4, 0, 0))
        with world.record(tmp_path / "dump", left, right) as recording:
            first, second = recording.add()
    assert first.K[0, 0] == second.K[0, 0] == 450 and second.rgb.shape == (360, 640, 3)
    to_first = first.world_to_camera @ np.linalg.inv(second.world_to_camera)
    assert to_first[:3] == pytest.approx(np.c_[np.eye(3), (0.3, 0, 0)])
    nf.dataset(tmp_path / "dump", tmp_path / "out", nf.DatasetSettings(format="kitti", val_frac=0))
    assert (tmp_path / "out/kitti/training/image_3/000000.png").exists()
