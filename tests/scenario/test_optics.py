"""Lenses, calibration files and rigs, as the compiler takes them. Nothing is rendered."""

import cv2
import numpy as np
import pytest

import nameframe_core as nf
from nameframe_core.world.scenes.registry import play
from tests.support import scenes
from tests.support.docs import blocks

MATRIX, TERMS = [500.0, 0, 319.5, 0, 510, 239.5, 0, 0, 1], [-0.2, 0.05, 1e-4, -2e-05, 0.0]
ROS = f"""image_width: 640
image_height: 480
camera_name: narrow
camera_matrix: {{rows: 3, cols: 3, data: {MATRIX}}}
distortion_model: plumb_bob
distortion_coefficients:
  rows: 1
  cols: 5
  data: {TERMS}
projection_matrix: {{rows: 3, cols: 4, data: [1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0]}}
"""
FOUR = f"{{K: {MATRIX}, D: {TERMS[:4]}, width: 640, height: 480"


@pytest.fixture
def compiled(tmp_path):
    def compile_it(camera, runtime="builtin", **fields):
        scenario = {"scene": "ground", "frames": 3, "camera": camera} | fields
        return nf.compile_scenario(scenes.write(tmp_path / "s.yaml", scenario), runtime=runtime)

    return compile_it


def opencv_file(path):
    storage = cv2.FileStorage(str(path), cv2.FILE_STORAGE_WRITE)
    storage.write("image_width", 640)
    storage.write("image_height", 480)
    storage.write("camera_matrix", np.reshape(MATRIX, (3, 3)))
    storage.write("distortion_coefficients", np.reshape(TERMS, (5, 1)))
    storage.release()
    return path.read_text()


@pytest.mark.parametrize(
    "saved",
    [
        lambda path: opencv_file(path).encode(),
        lambda path: ("%YAML:1.0\n" + opencv_file(path).partition("\n")[2]).encode(),
        lambda path: opencv_file(path.with_suffix(".json")).encode(),
        lambda path: opencv_file(path).replace("\n", "\r").encode(),
        lambda _: ROS.encode(),
        lambda _: ROS.replace("distortion_model", "camera_model").encode(),
        lambda _: ROS.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda _: f"height: 480\nwidth: 640\nD: {TERMS}\nK: {MATRIX}\n---\n".encode(),
    ],
)
def test_a_calibration_gives_its_size_and_lens_and_gains_half_a_pixel(compiled, tmp_path, saved):
    (tmp_path / "c.yaml").write_bytes(saved(tmp_path / "c.yaml"))
    typed = {"resolution": [640, 480], "K": [[500, 0, 320], [0, 510, 240], [0, 0, 1]]}
    job = compiled({"calibration": "c.yaml"})
    assert job.job_hash == compiled(typed | {"distortion": TERMS}).job_hash
    half = compiled({"calibration": "c.yaml", "resolution": [320, 240]}).plan.camera
    assert half.K == ((250, 0, 160), (0, 255, 120), (0, 0, 1))


def test_a_camera_info_describes_the_cut_and_binned_image(compiled, tmp_path):
    window = "roi: {x_offset: 100, y_offset: 60, width: 400, height: 320, do_rectify: false}"
    (tmp_path / "c.yaml").write_text(f"{ROS}binning_x: 2\nbinning_y: 4\n{window}")
    camera = compiled({"calibration": "c.yaml"}).plan.camera
    assert (camera.width, camera.height) == (200, 80)
    # The sensor's pixels 120 and 121, in rows 100 to 103, make the image's pixel (10, 10).
    ray = np.linalg.solve(np.reshape(MATRIX, (3, 3)), (120.5, 101.5, 1))
    assert camera.K @ ray == pytest.approx((10.5, 10.5, 1))


@pytest.mark.parametrize(
    "text",
    [
        FOUR + ", distortion_model: equidistant}",
        FOUR + ", fisheye_model: 1}",
        ROS.replace("plumb_bob", "equidistant"),  # with a fifth coefficient of 0
        "cam0: {camera_model: pinhole, intrinsics: [500, 510, 319.5, 239.5],"
        " resolution: [640, 480],"
        f" distortion_model: equidistant, distortion_coeffs: {TERMS[:4]}}}",
    ],
)
def test_a_fisheyes_calibration_says_that_it_is_one(compiled, tmp_path, text):
    (tmp_path / "c.yaml").write_text(text)
    camera = compiled({"calibration": "c.yaml"}).plan.camera
    assert (camera.fisheye, camera.distortion, camera.K[0][2]) == (tuple(TERMS[:4]), None, 320)


@pytest.mark.parametrize(
    ("text", "fields", "message"),
    [
        (FOUR + "}", {}, "either of two lenses"),
        (ROS.replace("plumb_bob", "fov"), {}, "distortion model fov"),
        (ROS.replace("plumb_bob", "equidistant").replace("05, 0.0]", "05, 1]"), {}, "has 4"),
        (ROS.replace("500.0", ".nan"), {}, "other than numbers"),
        (ROS.replace("-0.2", "-2"), {}, "calibration folds the image"),
        (ROS.replace("image_", "x"), {}, "no image size"),
        (ROS, {"resolution": [640, 360]}, "another shape"),
        (ROS, {"fov_deg": 50}, "beside `calibration`"),
        (ROS.replace(str(MATRIX), str([0] * 9)), {}, "not calibrated yet"),
        (ROS + "binning_x: -1", {}, "whole number of pixels"),
        (f"M1: {MATRIX}\nM2: {MATRIX}", {}, "several cameras"),
        ("K:\n  data: !!binary |\n    MWQg", {}, "base64"),
        ("<?xml?>", {}, "is XML"),
        ("a: [", {}, "not valid YAML"),
        ("", {}, "no `camera_matrix`"),
    ],
)
def test_a_calibration_that_cannot_be_used_is_refused(compiled, tmp_path, text, fields, message):
    (tmp_path / "c.yaml").write_text(text)
    with pytest.raises(nf.InputError, match=message):
        compiled({"calibration": "c.yaml"} | fields)


@pytest.mark.parametrize(
    ("camera", "fields", "message"),
    [
        ({"distortion": [-0.6, 0, 0, 0, 0], "fov_deg": 90}, {}, "distortion folds"),
        ({"distortion": [-0.6, 0, 0, 0], "fov_deg": {"uniform": [40, 70]}}, {}, "folds"),
        ({"distortion": [0, 0, 0.5, 0]}, {}, "folds"),
        ({"distortion": [-4, 6, 0, 0, 0]}, {}, "folds"),  # and unfolds again before the corners
        ({"distortion": [0, 0, 0, 0, 0, -4, 0, 0]}, {}, "folds"),  # a pole
        ({"fisheye": [-0.2, 0, 0, 0], "fov_deg": 170}, {}, "fisheye folds"),
        ({"fisheye": [0, 0, 0, 0], "fov_deg": 330}, {}, "180° from its axis"),
        ({"fov_deg": 190}, {}, "outside the range 1 to 170"),
        ({"distortion": [0.1] * 6}, {}, "4, 8, 12 or 14"),
        ({"distortion": [0.1] * 4, "fisheye": [0] * 4}, {}, "two lenses"),
        ({"exposure": {"aperture_m": 0.01}}, {}, "needs `focus_m`"),
        ({"exposure": {"time_s": 0.2}}, {"sequence": {}}, "over two steps"),
        ({"exposure": {"time_s": 0.01}}, {"modalities": ["depth"]}, "without the `rgb`"),
        ({"exposure": {"readout_s": 0.01}}, {"sequence": {}, "modalities": "rgb,flow"}, "`flow`"),
        ({}, {"modalities": ["flow"]}, "stills do not have"),
        ({"attach_to": "b"}, {"cameras": [{"name": "b", "attach_to": "main"}]}, "carry each other"),
        ({}, {"cameras": [{"attach_to": "mian"}]}, 'Did you mean "main"'),
        ({}, {"cameras": [{"attach_to": "main", "orbit": {"distance": 1}}]}, "would part it"),
    ],
)
def test_a_camera_that_cannot_be_is_refused(compiled, camera, fields, message):
    with pytest.raises(nf.InputError, match=message):
        compiled(camera, **fields)


@pytest.mark.parametrize("runtime", ["blender", "unreal"])
@pytest.mark.parametrize(
    ("camera", "fields"),
    [
        ({"distortion": [0.1, 0, 0, 0]}, {}),
        ({"fisheye": [0, 0, 0, 0]}, {}),
        ({"exposure": {"time_s": 0.01}}, {}),
        ({}, {"modalities": ["normals"]}),
        ({}, {"modalities": ["flow"], "sequence": {}}),
    ],
)
def test_another_runtime_refuses_what_it_cannot_render(compiled, runtime, camera, fields):
    with pytest.raises(nf.InputError, match=runtime):
        compiled(camera, runtime, **fields)


def test_a_rig_stays_rigid_under_any_drawn_pose(compiled):
    drawn = {"orbit": {"distance": 9, "off_center": 0.5}, "roll_deg": {"uniform": [-40, 40]}}
    others = [
        {"name": "rear", "attach_to": "right", "position": [-1, 0, 0.2], "look_at": [-9, 0, 0.2]},
        {"name": "right", "attach_to": "main", "position": [0, -0.5, 0]},
    ]
    drawn["effects"] = {"noise": {"uniform": [1, 9]}}
    job = compiled(
        drawn | {"fov_deg": {"uniform": [40, 90]}, "resolution": [64, 48]}, cameras=others
    )
    snapshots = list(play(job.plan, job.models))
    views, effects = zip(*((each.view, each.effects) for each in snapshots), strict=True)
    assert [len({e[name] for e in effects}) for name in ("noise", "noise_seed")] == [3, 9]
    assert len({view.K[0, 0] for view in views}) == 3
    for main, rear, right in zip(views[::3], views[1::3], views[2::3], strict=True):
        assert np.array_equal(main.K, right.K) and (right.width, right.rig) == (64, "main")
        for view, turn, place in (
            (right, [1, 1, 1], [0.5, 0, 0]),
            (rear, [-1, 1, -1], [0.5, -0.2, -1]),
        ):
            to_main = main.world_to_camera @ np.linalg.inv(view.world_to_camera)
            assert to_main[:3] == pytest.approx(np.c_[np.diag(turn), place])
            assert to_main @ view.rig_to_camera == pytest.approx(main.rig_to_camera)


def test_the_guides_scenarios_play(tmp_path):
    (tmp_path / "front.yaml").write_text(ROS)
    for text in blocks("cameras.md", "yaml"):
        (tmp_path / "s.yaml").write_text(text)
        job = nf.compile_scenario(tmp_path / "s.yaml")
        assert not job.diagnostics and next(play(job.plan, job.models))
