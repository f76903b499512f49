"""Flow, normals, exposure, stereo exports and depth sensors, against analytic answers."""

import json
import shutil
from itertools import pairwise

import cv2
import numpy as np
import pytest

import nameframe_core as nf
from nameframe_core.dump.modalities import FLOW, FLOW_OCCLUSION, NORMALS
from nameframe_core.dump.reader import Dump
from nameframe_core.dump.rle import decode_mask
from nameframe_core.runtimes.srgb import to_linear
from tests.support import scenes
from tests.support.augment import write_video
from tests.support.foreign import rehash
from tests.support.lenses import warp_agreement

ALL = ["rgb", "depth", "amodal", "normals", "flow"]
# To `staged`'s camera, whose focal length is 160 px, its face is 4 m away: 40 px to the metre.
WALL = {"position": [-3.95, 0, 0], "size": [0.1, 1, 2], "yaw_deg": 0}
HERO = {"class": "car", "model": "builtin:suv", "name": "hero", "autopilot": True}


def frames_of(folder, scenario, name="dump"):
    return list(Dump.open(scenes.captured(folder, scenario, name)).frames())


def mask_of(frame, number=-1):
    return (frame.identity() == frame.record.actors[number].color).all(axis=2)


def exported(dump, out, **settings):
    nf.dataset(dump, out, nf.DatasetSettings(**{"format": "sensors", "val_frac": 0} | settings))
    return out


def read(file):
    return cv2.imread(str(file), cv2.IMREAD_UNCHANGED)


@pytest.fixture(scope="module")
def sliding(tmp_path_factory):
    """A wall that goes 10 px to the right in each frame, seen by a stereo pair."""
    right = {"name": "right", "attach_to": "main", "position": [0, -0.2, 0]}
    film = {"frames": 2, "sequence": {"stride": 2}, "modalities": ALL, "cameras": [right]}
    scenario = scenes.staged(scenes.box(**WALL, velocity=[0, -2.5, 0]), **film)
    return frames_of(tmp_path_factory.mktemp("sliding"), scenario)


def test_a_sliding_wall_has_its_speed_as_flow_and_hides_what_it_comes_to(sliding):
    for frame, left in ((sliding[0], 140), (sliding[2], 150)):  # the last frame has flow too
        flow, wall = frame.load(FLOW), mask_of(frame)
        assert (flow.dtype, flow.shape) == (np.float32, (200, 320, 2))
        assert abs(flow[wall] - (10, 0)).max() < 1e-3 and abs(flow[~wall]).max() < 1e-3
        expected = np.zeros((200, 320), bool)
        expected[60:140, left + 40 : left + 50] = True
        assert np.array_equal(frame.load(FLOW_OCCLUSION), expected)
    normals = sliding[0].load(NORMALS)
    assert normals[[100, 190, 5], 160] == pytest.approx(
        np.array([[0, 0, -1], [0, -1, 0], [0, 0, 0]]), abs=1e-6
    )
    verified = nf.verify(sliding[0].dump)
    assert (verified.checks["flow"], verified.checks["normals"], verified.findings) == (
        "passed",
        "passed",
        (),
    )


def test_sensors_and_kitti_hold_flow_disparity_and_the_extrinsics(sliding, tmp_path):
    out = exported(sliding[0].dump, tmp_path / "out", format="sensors,kitti")
    folder = out / "sensors/dump_s0_main/dump_plugin_000000"
    assert np.array_equal(cv2.readOpticalFlow(str(folder / "flow.flo")), sliding[0].load(FLOW))
    for name, hidden_is_valid in (("flow_occ.png", 1), ("flow_noc.png", 0)):
        kitti = read(folder / name)[..., ::-1]
        assert kitti[100, 160].tolist() == [2**15 + 640, 2**15, 1]
        assert kitti[100, 185, 2] == hidden_is_valid
    assert read(folder / "disparity.png")[[100, 5], 160].tolist() == [8 * 256, 0]
    assert read(folder / "disparity.pfm")[100, 160] == pytest.approx(8)
    assert np.array_equal(read(folder / "normals.pfm")[..., ::-1], sliding[0].load(NORMALS))
    pose = json.loads((out / "sensors/dump_s0_right/poses.jsonl").read_text().splitlines()[0])
    assert pose["stereo"] == {"frame": "dump_plugin_000000", "baseline_m": -0.2}
    assert (pose["rig"], pose["rig_to_camera"][0]) == ("main", [0, -1, 0, -0.2])

    top = out / "kitti/training"
    assert (out / "kitti/ImageSets/train.txt").read_text().split() == ["000000", "000001"]
    assert (top / "image_3/000001.png").read_bytes() == sliding[3].image_bytes()
    calibration = dict(
        line.split(":") for line in (top / "calib/000001.txt").read_text().splitlines()
    )
    location = [*map(float, (top / "label_2/000001.txt").read_text().split()[11:14]), 1]
    x, _, z = np.array(calibration["P3"].split(), float).reshape(3, 4) @ location
    assert x / z == pytest.approx(np.nonzero(mask_of(sliding[3]))[1].mean() + 0.5, abs=0.1)


@pytest.mark.parametrize(
    ("file", "change", "check"),
    [
        ("flow.npy", lambda flow: -flow, "flow"),
        ("flow.npy", lambda flow: flow[..., ::-1], "flow"),
        ("flow.npy", lambda flow: flow * np.nan, "flow"),
        ("flow.npy", lambda flow: flow + np.float32(0.7), "flow"),
        ("normals.npy", lambda normals: normals * (1, -1, -1), "normals"),
        ("normals.npy", lambda normals: normals / 2 + 0.5, "normals"),
    ],
)
def test_verify_finds_wrong_flow_and_normals(sliding, tmp_path, file, change, check):
    dump = shutil.copytree(sliding[0].dump.path, tmp_path / "dump")
    path = dump / "frames/plugin_000000" / file
    np.save(path, change(np.load(path)).astype(np.float32))
    rehash(dump)
    assert [(f.check, f.frame) for f in nf.verify(dump).findings] == [(check, "plugin_000000")]


def test_an_overlay_is_unknown_and_hides_what_flows_under_the_next(sliding, tmp_path):
    video = write_video(tmp_path / "v.mp4", [np.full((32, 32, 3), 90, np.uint8)])
    nf.augment(sliding[0].dump, tmp_path / "new", nf.AugmentSettings(overlay_video_path=video))
    frames = list(Dump.open(tmp_path / "new").frames())
    x, y, w, h = frames[0].record.overlay.box
    assert all(np.isnan(frames[0].load(m)[y : y + h, x : x + w]).all() for m in (FLOW, NORMALS))
    assert warp_agreement(frames[0], frames[2]) == 1
    assert nf.verify(tmp_path / "new").ok


@pytest.mark.parametrize("lens", [{}, {"fisheye": [0.02, 0, 0, 0], "fov_deg": 200}])
def test_flow_warps_identity_into_the_next_frame_from_a_car_in_the_street(tmp_path, lens):
    camera = {"attach_to": "hero", "position": [1.2, 0, 1.9], "look_at": [20, 0, 1]} | lens
    scenario = scenes.junction((640, 360), frames=3, sequence={"stride": 2})
    scenario |= {"camera": camera, "modalities": ["flow", "depth", "normals"]}
    scenario["actors"].append(HERO | {"region": [[-40, -2], [-30, -1]]})
    frames = frames_of(tmp_path, scenario)
    assert np.nanmedian(np.linalg.norm(frames[0].load(FLOW), axis=2)) > 1
    assert frames[0].load(FLOW_OCCLUSION).mean() < 0.3
    # All of the image moves, so every outline, also of the road's paint, is rounded to a pixel.
    assert min(warp_agreement(*pair) for pair in pairwise(frames)) > 0.985


def test_flow_warps_identity_into_the_next_frame_of_the_street(tmp_path):
    scenario = scenes.junction((640, 360), frames=3, sequence={"stride": 5}, modalities=["flow"])
    frames = frames_of(tmp_path, scenario)
    assert (np.linalg.norm(frames[0].load(FLOW), axis=2) > 1).mean() > 0.01
    agreements = [warp_agreement(*pair) for pair in pairwise(frames)]
    assert min(agreements) > 0.99
    assert nf.verify(frames[0].dump).ok


def test_flow_follows_skin_and_leaves_the_other_files_as_they_were(tmp_path, shared):
    [file] = (shared / "models").rglob("Fox.glb")
    fox = {"class": "fox", "model": str(file), "height": 2, "position": [-4, 0, 0], "yaw_deg": 90}
    scenario = scenes.staged(fox | {"animation": "Run"}, frames=3, sequence={})
    plain, frames = (
        frames_of(tmp_path, scenario | m, str(len(m))) for m in ({}, {"modalities": ALL})
    )
    for file in ("rgb.png", "seg.png", "depth.npy", "amodal.json", "frame.json"):
        assert [f.read(file) for f in plain] == [f.read(file) for f in frames]
    flow = frames[0].load(FLOW)
    moving = mask_of(frames[0]) & ~frames[0].load(FLOW_OCCLUSION) & (abs(flow).max(axis=2) > 3)
    x, y = (np.argwhere(moving)[:, ::-1] + 0.5 + flow[moving]).astype(int).T
    assert moving.sum() > 200 and mask_of(frames[1])[y, x].mean() > 0.95
    assert mask_of(frames[1])[moving].mean() < 0.8


def test_flow_follows_a_conveyor_and_its_parts(tmp_path):
    part = {"class": "part", "model": "builtin:box", "size": [0.1] * 3, "count": 4}
    camera = {"resolution": [200, 120], "position": [0, -0.6, 2], "look_at": [0, 0, 0.8]}
    scenario = {"conveyor": {}, "actors": [part], "camera": camera, "frames": 8}
    frames = frames_of(tmp_path, scenario | {"sequence": {"stride": 6}, "modalities": ALL[1:]})
    assert min(warp_agreement(*pair) for pair in pairwise(frames)) > 0.98
    assert all(np.nanmin(frame.load(FLOW)[..., 0]) > -1e-3 for frame in frames)
    assert not nf.verify(frames[0].dump).findings


def edge_width(frame, sharp):
    """From 10% to 90%, of the wall's left edge against the sky."""
    row, ends = (to_linear(f.rgb())[66:90, 120:160].mean(axis=(0, 2)) for f in (frame, sharp))
    share = np.maximum.accumulate((row - ends[0]) / (ends[-1] - ends[0]))
    start, middle, end = np.interp((0.1, 0.5, 0.9), share, np.arange(120, 160) + 0.5)
    assert middle == pytest.approx(140, abs=0.6)
    return end - start


PAN = [
    {"time_s": t, "position": [-8, y, 1], "look_at": [0, y, 1]}
    for t, y in ((0, -2), (1, 0), (2, 2))
]


@pytest.mark.parametrize(
    ("actor", "camera", "fields", "width_px"),
    [
        ({"velocity": [0, 10, 0]}, {"exposure": {"time_s": 0.05}}, {"sequence": {}}, 0.8 * 20),
        ({"velocity": [0, 10, 0]}, {"exposure": {"time_s": 0.025}}, {}, 0.8 * 10),  # a still
        ({}, {"exposure": {"time_s": 0.05}}, {}, 0),
        # A disc's edge takes 0.687 of its diameter: 160 px * 0.4 m * (1 / 2 m - 1 / 4 m).
        ({}, {"exposure": {"aperture_m": 0.4, "focus_m": 2}}, {}, 0.687 * 16),
        ({}, {"exposure": {"aperture_m": 0.4, "focus_m": 4}}, {}, 0),
    ],
)
def test_blur_is_as_wide_as_optics_says_and_leaves_the_labels(
    tmp_path, actor, camera, fields, width_px
):
    wall = scenes.box(**WALL, color="#000000", roughness=1, **actor)
    fields |= {"environment": {"clouds": 0, "sun_azimuth_deg": 90}, "render": {"samples": 8}}
    [sharp] = frames_of(tmp_path, scenes.staged(wall | {"velocity": None}, **fields), "sharp")
    [frame] = frames_of(tmp_path, scenes.staged(wall, camera=camera, **fields))
    assert edge_width(frame, sharp) == pytest.approx(max(width_px, 0.8), abs=0.7)
    for file in ("seg.png", "depth.npy", "amodal.json"):
        assert frame.read(file) == sharp.read(file)


def test_a_frame_that_is_far_out_of_focus_does_not_fail_verification(tmp_path):
    scenario = scenes.yard(1)
    scenario["camera"] |= {"exposure": {"aperture_m": 0.3, "focus_m": 1.5}}
    verified = nf.verify(scenes.captured(tmp_path, scenario))
    assert verified.ok and [finding.check for finding in verified.findings] == ["rgb"]


def test_the_cameras_own_motion_blurs_and_a_resumed_capture_gives_the_same_frame(tmp_path):
    camera = {"path": PAN, "position": None, "look_at": None}
    fields = {
        "frames": 2,
        "sequence": {"stride": 20},
        "environment": {"clouds": 0, "sun_azimuth_deg": 90},
    }
    wall = scenes.box(**WALL, color="#000000", roughness=1)
    sharp = frames_of(tmp_path, scenes.staged(wall, camera=camera, **fields), "sharp")[1]
    scenario = scenes.staged(wall, camera=camera | {"exposure": {"time_s": 0.1}}, **fields)
    frame = frames_of(tmp_path, scenario)[1]
    assert edge_width(frame, sharp) == pytest.approx(0.8 * 2.1 * 0.1 * 40, abs=0.7)
    index, header = frame.dump.path / "index.jsonl", frame.dump.path / "dump.json"
    whole = index.read_text()
    index.write_text(whole.splitlines(keepends=True)[0])
    header.write_text(header.read_text().replace('"complete": true', '"complete": false'))
    scenes.captured(tmp_path, scenario)
    assert index.read_text() == whole


def test_a_rolling_shutter_leans_the_image_its_masks_and_its_keypoints_alike(tmp_path):
    fast = {"velocity": [0, -25, 0]}  # 1,000 px a second, at the wall
    person = {"class": "person", "model": "builtin:person", "position": [-4, 2, 0], "yaw_deg": 180}
    wall = scenes.box(**WALL, color="#000000", roughness=1, **fast)
    scenario = scenes.staged(person | fast, wall, camera={"exposure": {"readout_s": 0.08}})
    [frame] = frames_of(tmp_path, scenario)
    mask, rows = mask_of(frame), np.arange(61, 139)
    assert abs(mask[rows].argmax(axis=1) - (140 + 80 * ((rows + 0.5) / 200 - 0.5))).max() < 1.7
    dark = frame.rgb()[61:95, 100:].max(axis=2) < 110
    assert abs(dark.argmax(axis=1) - mask[61:95, 100:].argmax(axis=1)).max() <= 1
    counts = json.loads(frame.read("amodal.json"))[str(frame.record.actors[-1].id)]["counts"]
    assert np.array_equal(decode_mask(counts, (320, 200)), mask)
    assert frame.dump.header.requires == ("rolling_shutter",) and nf.verify(frame.dump).ok
    out = exported(frame.dump, tmp_path / "out", format="coco")
    label = json.loads((out / "coco/annotations/instances_train.json").read_text())["annotations"][
        0
    ]
    x, y, _ = np.reshape(label["keypoints"], (-1, 3)).astype(int).T
    assert cv2.dilate(mask_of(frame, -2).view(np.uint8), np.ones((3, 3)))[y, x].all()


@pytest.fixture(scope="module")
def walls(tmp_path_factory):
    """Before a wall at 4 m: grey, black and chrome plates at 1 m, from left to right."""
    finishes = {0.5: {}, 0: {"color": "#000000"}, -0.5: {"roughness": 0, "metallic": 1}}
    grey = {"color": "#909090", "roughness": 1, "yaw_deg": 0}
    plates = [
        scenes.box([-6.9995, y, 0.9], [0.001, 0.2, 0.2], **grey | f) for y, f in finishes.items()
    ]
    wall = scenes.box([-3.95, 0, 0], [0.1, 9, 3], **grey)
    scenario = scenes.staged(*plates, wall, environment={"sun_azimuth_deg": 180})
    return frames_of(tmp_path_factory.mktemp("walls"), scenario)[0]


def measured(frame, out, preset, **options):
    exported(frame.dump, out, depth_sensor=preset, depth_sensor_options=options)
    [folder] = out.glob("sensors/*/*/")
    metres, millimetres = read(folder / "depth.pfm"), read(folder / "depth_mm.png")
    assert np.array_equal(np.isnan(metres), millimetres == 0)
    return metres


@pytest.mark.parametrize(
    ("preset", "baseline_m", "noise_at_4_m", "growth"),
    [
        ("structured_light", 0.075, 0.029, 16),
        ("active_stereo", 0.05, 0.061, 16),
        ("time_of_flight", 0.02, 0.005, 2.5),
    ],
)
def test_a_sensor_has_noise_holes_and_a_shadow(
    walls, tmp_path, preset, baseline_m, noise_at_4_m, growth
):
    depth = measured(walls, tmp_path / "a", preset)
    far, near = depth[25:75], depth[86:114, 66:94]
    assert far.mean() == pytest.approx(4, abs=0.01) and near.mean() == pytest.approx(1, abs=0.002)
    assert far.std() == pytest.approx(noise_at_4_m, rel=0.1)
    assert far.std() / near.std() == pytest.approx(growth, rel=0.25)
    lost = np.isnan(depth)
    assert (
        lost[:19].all()
        and lost[86:114, 146:174].mean() > 0.8
        and lost[86:114, 226:254].mean() > 0.35
    )
    assert lost[100, 30:64].sum() == pytest.approx(160 * baseline_m * (1 - 1 / 4), abs=1)
    assert not lost[100, 96:125].any()
    assert np.array_equal(depth, measured(walls, tmp_path / "b", preset), equal_nan=True)


def test_a_sensors_disparity_has_steps_and_its_angle_and_range_can_be_set(walls, tmp_path):
    steps = 8 * 580 * 0.075 / measured(walls, tmp_path / "a", "structured_light")[25:75]
    assert abs(steps - steps.round()).max() < 1e-3
    near = np.isfinite(measured(walls, tmp_path / "b", "time_of_flight", max_m=2))
    assert near.any() and (walls.depth()[near] < 2.02).all()
    steep = np.isnan(measured(walls, tmp_path / "c", "time_of_flight", max_angle_deg=30))[70:80]
    assert steep[:, :20].all() and not steep[:, 140:180].any()  # the wall at over 41 and under 13


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--format", "yolo", "--depth-sensor", "Time-of-Flight"], "a format that holds depth"),
        (["--depth-sensor-options", "max_m=3"], "needs a depth_sensor"),
        (["--depth-sensor", "active_stereo", "--depth-sensor-options", "max=3"], '"max_m"'),
        (["--depth-sensor", "active_stereo", "--depth-sensor-options", "min_m=30"], "no range"),
    ],
)
def test_a_sensor_that_cannot_be_is_refused(walls, nameframe, flags, message):
    done = nameframe("dataset", walls.dump.path, "out", *flags)
    assert done.code == 2 and message in done.err
