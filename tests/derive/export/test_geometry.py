"""Keypoints, 3D boxes, KITTI, MOT and sensors against arithmetic.

The staged camera is at (-8, 0, 1) and looks east, with f = 160 px and its centre at (160, 100).
So a point (east, north, up) has camera coordinates (-north, 1 - up, east + 8).
"""

import configparser
import json
import math

import numpy as np
import pytest
from PIL import Image
from ruamel.yaml import YAML

import nameframe_core as nf
from tests.support import faults
from tests.support.foreign import edit_json, rehash
from tests.support.gltf import PUPPET_BONES, puppet
from tests.support.scenes import FOX_BONES, box, captured, staged

STEM = "dump_plugin_000000"


def export(dump, formats, **settings):
    nf.dataset(
        dump, dump.with_name("out"), nf.DatasetSettings(format=formats, val_frac=0, **settings)
    )
    return dump.with_name("out") / formats


def annotations(dump):
    file = export(dump, "coco") / "annotations/instances_train.json"
    return json.loads(file.read_text())["annotations"]


def person(position, yaw_deg, **fields):
    model = {"class": "person", "model": "puppet.glb", "keypoints": PUPPET_BONES}
    return model | {"position": position, "yaw_deg": yaw_deg} | fields


@pytest.fixture(autouse=True)
def _puppet(tmp_path):
    puppet(tmp_path / "puppet.glb")


def test_keypoints_project_from_bones_that_a_clip_has_posed(tmp_path):
    facing_us = person([-4, 0, 0], 180, animation="Wave", animation_time_s=0.5)
    dump = captured(tmp_path, staged(facing_us))
    expected = [160, 100, 2, 160 + 24, 100 - 16, 2, 160 - 24, 100, 2]
    assert annotations(dump)[0]["keypoints"] == pytest.approx(expected)
    folder = export(dump, "yolo-pose")
    row = np.loadtxt(folder / f"labels/train/{STEM}.txt")
    assert (row[5:] * ([320, 200, 1] * 3)).tolist() == pytest.approx(expected, abs=1e-3)
    config = YAML(typ="safe").load(folder / "data.yaml")
    assert (config["kpt_shape"], config["flip_idx"]) == ([3, 3], [0, 2, 1])


@pytest.mark.parametrize(
    ("actors", "states"),
    [
        ([person([-4, 0, 0], 90)], [1, 2, 1]),  # in line: the near hand hides the spine
        ([person([-4, 0, 0], 110)], [2, 2, 1]),  # the far hand is behind its own trunk
        ([person([-4, 0, 0], 180), box([-5, -0.5, 0], (0.1, 0.4, 2))], [2, 1, 2]),
        ([person([-4, 3.7, 0], 180)], [2, 2, 0]),  # off the left edge
        ([person([-7.6, 0, 0], 270)], [2, 1, 0]),  # one hand is behind the camera
    ],
)
def test_keypoints_are_visible_hidden_or_absent(tmp_path, actors, states):
    points = np.reshape(annotations(captured(tmp_path, staged(*actors)))[0]["keypoints"], (3, 3))
    assert points[:, 2].tolist() == states
    assert not points[points[:, 2] == 0].any()


@pytest.mark.parametrize(
    ("model", "clips", "bones"),
    [
        ("fox/Fox.glb", ["Walk", "Run", "Survey"], FOX_BONES),
        (
            "cesium_man/CesiumMan.glb",
            [0],
            {"hand": "Skeleton_arm_joint_L__2_", "knee": "leg_joint_R_2"},
        ),
    ],
)
def test_real_models_keypoints_lie_on_their_bodies(tmp_path, shared, model, clips, bones):
    actor = {
        "class": "a",
        "model": str(shared / "models" / model),
        "height": 1.5,
        "keypoints": bones,
    }
    actor |= {
        "position": [-4, 0, 0],
        "yaw_deg": {"uniform": [0, 360]},
        "animation": {"choice": clips},
    }
    dump = captured(tmp_path, staged(actor, frames=8))
    states = []
    for number, annotation in enumerate(annotations(dump)):
        victim = faults.FaultTarget(dump, f"plugin_{number:06}", None)
        mask = victim.mask(victim.record()["actors"][1])
        for x, y, state in np.reshape(annotation["keypoints"], (-1, 3)).astype(int):
            assert mask[y - 1 : y + 2, x - 1 : x + 2].any()
            states.append(state)
    assert states.count(2) > len(states) / 2
    assert 1 in states
    assert nf.verify(dump).findings == ()


def test_a_3d_box_in_world_and_camera_axes(tmp_path):
    [annotation] = annotations(captured(tmp_path, staged(box([2, 1, 0], (4, 2, 3), yaw_deg=90))))
    solid = annotation["bbox_3d"]
    assert (solid["size"], solid["center_world"]) == ([4, 2, 3], [2, 1, 1.5])
    assert solid["center_camera"] == [-1, -0.5, 10]
    assert solid["rotation_camera"] == [[-1, 0, 0], [0, 0, -1], [0, -1, 0]]
    assert solid["corners_camera"][0] == [1, 1, 11]  # back, right, bottom
    assert solid["corners_2d"][0] == pytest.approx([160 + 160 / 11, 100 + 160 / 11], abs=1e-3)
    assert solid["projected_bbox"] == pytest.approx(annotation["bbox"], abs=1)


def test_corners_behind_the_camera_have_no_image(tmp_path):
    [annotation] = annotations(captured(tmp_path, staged(box([-8, -2, 0], (12, 2, 2)))))
    solid = annotation["bbox_3d"]
    assert [corner is None for corner in solid["corners_2d"]] == [True] * 4 + [False] * 4
    assert solid["projected_bbox"] == pytest.approx(
        [160 + 160 / 6, 0, 160 - 160 / 6, 200], abs=1e-3
    )


def kitti_lines(dump, **settings):
    text = (export(dump, "kitti", **settings) / "training/label_2/000000.txt").read_text()
    return [line.split() for line in text.splitlines()]


@pytest.mark.parametrize(("yaw_deg", "rotation_y"), [(0, -90), (270, 0), (180, 90), (30, -120)])
def test_kitti_lines_equal_the_arithmetic(tmp_path, yaw_deg, rotation_y):
    car = box([2, -3, 0], (4, 1.8, 1.5), yaw_deg=yaw_deg) | {"class": "car"}
    dump = captured(tmp_path, staged(car))
    [[kind, *fields]] = kitti_lines(dump)
    truncated, occluded, alpha, *rest = map(float, fields)
    turn = math.radians(rotation_y)
    assert (kind, truncated, occluded) == ("Car", 0, 0)
    assert alpha == pytest.approx(turn - math.atan2(3, 10), abs=1e-4)
    assert rest[4:] == pytest.approx([1.5, 1.8, 4, 3, 1, 10, turn], abs=1e-4)

    # KITTI's own recipe for the corners, through the calibration file, gives the 2D box.
    lines = (dump.with_name("out") / "kitti/training/calib/000000.txt").read_text().splitlines()
    calibration = {line.split(":")[0]: np.array(line.split()[1:], float) for line in lines}
    x, y, z = np.array([[x, y, z] for x in (-2, 2) for y in (0, -1.5) for z in (-0.9, 0.9)]).T
    cos, sin = math.cos(turn), math.sin(turn)
    corners = [cos * x + sin * z + 3, y + 1, -sin * x + cos * z + 10, np.ones(8)]
    u, v, w = calibration["P2"].reshape(3, 4) @ corners
    assert rest[:4] == pytest.approx([min(u / w), min(v / w), max(u / w), max(v / w)], abs=1)
    assert calibration["Tr_velo_to_cam"].tolist() == [0, -1, 0, 0, 0, 0, -1, 0, 1, 0, 0, 0]


def test_kitti_under_a_pitched_camera(tmp_path):
    camera = {"position": [-8, 0, 8], "look_at": [0, 0, 0]}
    [line] = kitti_lines(captured(tmp_path, staged(box([0, 0, 0], yaw_deg=270), camera=camera)))
    assert list(map(float, line[11:])) == pytest.approx([0, 0, 8 * 2**0.5, 0], abs=1e-4)


@pytest.mark.parametrize(("hidden", "level"), [(0.05, "0"), (0.1, "1"), (0.45, "1"), (0.5, "2")])
def test_kitti_occlusion_levels_and_types(tmp_path, hidden, level):
    wall = box([-4, 0.5 - hidden + 1, 0], (0.002, 2, 3)) | {"class": "traffic cone"}
    dump = captured(tmp_path, staged(box([0, 0, 0], (0.002, 2, 2)), wall))
    behind, front = kitti_lines(dump, kitti_types="crate=Misc")
    assert (behind[0], behind[2], front[0]) == ("Misc", level, "traffic_cone")
    assert kitti_lines(dump, amodal_boxes=True)[0][4:8] == ["140.00", "80.00", "180.00", "120.00"]


def test_kitti_marks_what_was_not_measured(tmp_path):
    dump = captured(tmp_path, staged(box([0, 8, 0]), modalities=["rgb"]))
    faults.FaultTarget(dump, "plugin_000000", None).edit_subject(lambda actor: actor.pop("size"))
    rehash(dump)
    [line] = kitti_lines(dump)
    assert " ".join(line[1:4] + line[8:]) == "0.50 0 -10 -1 -1 -1 -1000 -1000 -1000 -10"


@pytest.fixture
def half_hidden(tmp_path):
    actors = box([0, 0, 0], (0.002, 2, 2)), box([-4, 1, 0], (0.002, 2, 3)) | {"class": "wall"}
    return captured(tmp_path, staged(*actors, frames=3, sequence={"step_s": 0.05, "stride": 2}))


def test_mot_counts_from_one_and_gives_visibility(half_hidden):
    folder = export(half_hidden, "mot") / "train/dump_s0"
    rows = (folder / "gt/gt.txt").read_text().splitlines()
    assert rows[::2] == [f"{frame},2,161,81,20,40,1,9,0.5" for frame in (1, 2, 3)]
    info = configparser.ConfigParser()
    info.read(folder / "seqinfo.ini")
    assert [info["Sequence"][key] for key in ("frameRate", "seqLength", "imWidth")] == [
        "10",
        "3",
        "320",
    ]
    assert sorted(file.name for file in (folder / "img1").iterdir()) == [
        f"00000{n}.png" for n in (1, 2, 3)
    ]


def test_sensors_depth_masks_poses_and_tracks(half_hidden):
    for number in range(3):
        car = {"id": 1, "ego": True, "actor_to_world": np.eye(4).tolist()}
        car["actor_to_world"][0][3] = number**2
        edit_json(
            half_hidden / f"frames/plugin_{number:06}/frame.json",
            lambda f, car=car: f["actors"][0].update(car),
        )
    rehash(half_hidden)
    sequence = export(half_hidden, "sensors") / "dump_s0"

    def image(name):
        return np.array(Image.open(sequence / STEM / name))

    kind, size, scale, data = (sequence / STEM / "depth.pfm").read_bytes().split(b"\n", 3)
    assert (kind, size, float(scale) < 0) == (b"Pf", b"320 200", True)
    metres = np.frombuffer(data, "<f4").reshape(200, 320)[::-1]
    sky, crate, far_ground = (0, 319), (100, 170), (101, 319)
    assert [metres[at] for at in (sky, crate, far_ground)] == pytest.approx(
        [1000, 7.999, 160 / 1.5]
    )
    assert [image("depth_mm.png")[at] for at in (sky, crate, far_ground)] == [65535, 7999, 65535]
    assert [image("semantic_ids.png")[at] for at in (sky, crate, far_ground)] == [1, 2, 0]
    assert image("semantic_color.png")[sky].tolist() == [70, 130, 180]
    listed = json.loads((sequence / STEM / "instance.json").read_text())[1]
    assert (listed["class"], listed["bbox"], listed["occlusion"]) == (
        "crate",
        [160, 80, 20, 40],
        0.5,
    )
    own = (image("instance.png") == listed["color"]).all(axis=2)
    assert own.sum() == 800
    for name in ("masks/instance_2.png", "masks/class_2_crate.png"):
        assert np.array_equal(image(name), own * 255)

    poses = [json.loads(line) for line in (sequence / "poses.jsonl").read_text().splitlines()]
    assert [pose["ego"]["speed_m_s"] for pose in poses] == [10, 10, 30]
    assert [row[3] for row in poses[0]["camera_to_world"]] == [-8, 0, 1, 1]
    assert poses[0]["K"][0] == pytest.approx([160, 0, 160])
    tracks = json.loads((sequence / "tracks.json").read_text())
    assert [(t["id"], t["class"], t["frames"]) for t in tracks] == [(2, "crate", 3), (3, "wall", 3)]


def test_a_joint_with_none_of_its_actor_near_is_not_visible(tmp_path):
    dump = captured(tmp_path, staged(person([-4, 0, 0], 180)))
    victim = faults.FaultTarget(dump, "plugin_000000", None)
    victim.edit_subject(lambda actor: actor["bones"].update(left_hand=[-4, -1.5, 1.5]))
    rehash(dump)
    assert annotations(dump)[0]["keypoints"][2::3] == [2, 1, 2]
