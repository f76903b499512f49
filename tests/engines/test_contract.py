"""What every runtime must do. The scenes are boxes on the ground, which all of them can make."""

import json
from functools import cache
from itertools import combinations

import numpy as np
import pytest
from pycocotools import mask as coco_mask

import nameframe_core as nf
from tests.support.engines import actor_ids, depth_of, frames_of, image
from tests.support.scenes import box, staged, write

CRATES = {
    "seed": 3,
    "scene": "ground",
    "frames": 3,
    "render": {"samples": 4},
    "camera": {
        "resolution": [192, 108],
        "fov_deg": {"uniform": [50, 80]},
        "position": {"uniform": [[-9, -4, 1.5], [-7, 4, 4]]},
        "look_at": {"uniform": [[-1, -1, 0.2], [0, 1, 0.8]]},
        "roll_deg": {"uniform": [-15, 15]},
    },
    "actors": [
        {
            "class": "crate",
            "model": "builtin:box",
            "size": {"uniform": [[0.7, 0.5, 0.6], [1.8, 1.1, 1.6]]},
            "count": {"uniform": [4, 9]},
            "region": [[-3, -4], [4, 4]],
        }
    ],
}
SMALL = {"resolution": [160, 100]}  # f is 80 px


@pytest.fixture(scope="module")
def crates(tmp_path_factory):
    """Each runtime's dump of the one scenario, captured once."""

    @cache
    def dump_by(engine):
        dump = tmp_path_factory.mktemp(engine.name) / "dump"
        engine.capture(dump, CRATES)
        return dump

    return dump_by


def test_identity_and_depth_agree_between_all_runtimes(engines, crates):
    for one, other in combinations(engines, 2):
        for a, b in zip(frames_of(crates(one)), frames_of(crates(other)), strict=True):
            ids, others = actor_ids(a), actor_ids(b)
            assert (ids > 1).mean() > 0.05  # so that agreement on the ground and sky is not enough
            assert (ids == others).mean() >= 0.999, (one, other, a.name)
            things = (ids == others) & (ids > 1)
            rtol = max(one.depth_rtol, other.depth_rtol)
            np.testing.assert_allclose(depth_of(a)[things], depth_of(b)[things], rtol, atol=5e-3)


def test_the_dump_passes_verify(engine, crates):
    assert nf.verify(crates(engine)).ok
    assert (
        json.loads((crates(engine) / "dump.json").read_text())["source"]["runtime"] == engine.name
    )


def test_identity_is_never_blended_and_is_black_just_where_depth_is_infinite(engine, crates):
    for frame in frames_of(crates(engine)):
        ids = actor_ids(frame)
        assert ids.min() == 0
        assert np.array_equal(ids == 0, np.isposinf(depth_of(frame)))


def test_a_cuboid_has_the_mask_and_depth_of_the_arithmetic(engine, tmp_path):
    position, size, yaw = (-3, -1.3, 0), np.array([3, 1, 2]), np.radians(30)
    scenario = staged(box(position, size.tolist(), yaw_deg=30), camera=SMALL)
    [frame] = engine.frames(tmp_path / "dump", scenario)
    turn = np.array([[np.cos(yaw), -np.sin(yaw), 0], [np.sin(yaw), np.cos(yaw), 0], [0, 0, 1]])
    y, x = np.mgrid[:100, :160] + 0.5
    rays = np.stack([np.ones_like(x), (80 - x) / 80, (50 - y) / 80], axis=-1)
    origin = (np.array([-8, 0, 1]) - position) @ turn - (0, 0, size[2] / 2)
    planes = np.stack([(side * size / 2 - origin) / (rays @ turn) for side in (-1, 1)])
    enters, leaves = planes.min(axis=0).max(axis=-1), planes.max(axis=0).min(axis=-1)
    cuboid = enters < leaves
    assert np.array_equal(actor_ids(frame), np.where(cuboid, 2, y > 50))
    depth = depth_of(frame)
    assert depth.dtype == np.float32
    # Along the ray, the corners of the image would be 55% farther.
    np.testing.assert_allclose(depth[cuboid], enters[cuboid], engine.depth_rtol, atol=2e-3)
    # Near the horizon, a thousandth of a pixel is decimetres of ground.
    ground = ~cuboid & (y > 50)
    row = y[ground] - 50
    allowed = 2e-3 + (1 + engine.depth_rtol) * 80 / (row - 1e-3) - 80 / row
    assert (np.abs(depth[ground] - 80 / row) < allowed).all()


def test_the_image_is_of_the_same_instant_as_the_identity(engine, tmp_path):
    """A camera sweeps past a box against the sky. What is not sky in the image is the box."""
    keys = [
        {"time_s": time, "position": [-8, y, 5], "look_at": [0, y, 5]}
        for time, y in ((0, -4), (2, 4))
    ]
    scenario = staged(
        box([0, 0, 6], (2, 2, 2)),
        frames=3,
        sequence={"step_s": 1},
        environment={"clouds": 0, "sun_azimuth_deg": 180},
    ) | {"camera": SMALL | {"fov_deg": 90, "path": keys}}
    frames = engine.frames(tmp_path / "dump", scenario)
    for frame, other in zip(frames, [*frames[1:], frames[0]], strict=True):
        inside = actor_ids(frame) == 2
        change = np.abs(image(frame) - image(other)).max(axis=2)
        assert inside.sum() > 300
        assert (change[inside] > 20).mean() > 0.9


@pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")
def test_the_amodal_mask_is_the_mask_when_alone_or_it_is_refused(engine, tmp_path):
    crate, wall = box([0, 0, 0], (2, 2, 2), yaw_deg=20), box([-3, 1, 0], (0.1, 2, 3))
    hidden = staged(crate, wall, camera=SMALL, modalities=["amodal"])
    if "amodal" not in engine.runtime.capabilities.modalities:
        with pytest.raises(nf.InputError, match=f"the {engine.name} runtime cannot"):
            nf.compile_scenario(write(tmp_path / "hidden.yaml", hidden), runtime=engine.name)
        return
    [alone] = engine.frames(tmp_path / "alone", hidden | {"actors": [crate]})
    [frame] = engine.frames(tmp_path / "hidden", hidden)
    whole = coco_mask.decode(json.loads((frame / "amodal.json").read_text())["2"])
    assert np.array_equal(whole, actor_ids(alone) == 2)
    assert (actor_ids(frame) == 2).sum() < 0.7 * whole.sum()


def test_only_the_asked_modalities_are_stored(engine, tmp_path):
    scenario = staged(box([0, 0, 0]), camera=SMALL, modalities=["depth"])
    [frame] = engine.frames(tmp_path / "dump", scenario)
    stored = sorted(file.name for file in frame.iterdir())
    assert stored == ["depth.npy", "frame.json", "seg.png", "spawn_manifest.json"]


def test_a_cut_off_capture_resumes_to_the_same_labels(engine, crates, tmp_path, monkeypatch):
    """The last frame then comes from a runtime that never saw the others, so none left a trace."""
    render, calls = engine.runtime.render, iter(range(2))

    def cut_off(self, snapshot):
        if next(calls, None) is None:
            raise KeyboardInterrupt
        return render(self, snapshot)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(engine.runtime, "render", cut_off)
        engine.capture(tmp_path / "dump", CRATES, workers=1)
    assert engine.capture(tmp_path / "dump", CRATES).written == 1
    for resumed, whole in zip(frames_of(tmp_path / "dump"), frames_of(crates(engine)), strict=True):
        assert np.array_equal(actor_ids(resumed), actor_ids(whole))
        np.testing.assert_allclose(depth_of(resumed), depth_of(whole), atol=2e-3, rtol=1e-4)
        assert np.abs(image(resumed) - image(whole)).mean() < 1
