"""Lenses against OpenCV, and the bounds of boxes against a ray through every pixel."""

from pathlib import Path

import numpy as np
import pytest

import nameframe_core as nf
from nameframe_core.dump.camera import box_corners, box_crossings, quaternion_rotation
from nameframe_core.dump.lenses import camera_model
from nameframe_core.dump.reader import Dump
from tests.support.lenses import LENSES, opencv_projection, pixel_centres

K = [[150, 0, 98.5], [0, 148, 61.25], [0, 0, 1]]
WIDE_K = [[50, 0, 100], [0, 50, 60], [0, 0, 1]]  # 229 degrees across, if it is equidistant


def model(K, distortion=None, fisheye=None):
    return camera_model(K, distortion, fisheye)


@pytest.mark.parametrize("name", LENSES)
def test_opencv_takes_each_pixels_ray_back_to_that_pixel(name):
    lens, centres = model(K, **LENSES[name]), pixel_centres(120, 200).reshape(-1, 2)
    assert lens.covers(200, 120)
    for rays, tolerance in ((lens.rays(centres), 1e-6), (lens.ray_table(200, 120), 0.005)):
        points = 3.7 * rays.reshape(-1, 3)[::7].astype(float)
        theirs = opencv_projection(points, K, **LENSES[name])
        assert abs(theirs - centres[::7]).max() < tolerance
        assert abs(theirs - lens.project(points)).max() < 1e-9
        assert abs(lens.depths(points) - 3.7).max() < 1e-4


def test_a_fisheye_sees_behind_itself():
    lens = model(WIDE_K, fisheye=[0, 0, 0, 0])
    point = 2 * np.array([np.sin(1.9), 0, np.cos(1.9)])
    assert lens.sees(point) and lens.depths(point) == pytest.approx(2)
    assert lens.project(point) == pytest.approx([100 + 50 * 1.9, 60])
    assert lens.rays(np.array([195.0, 60])) == pytest.approx(point / 2)
    assert lens.fov_deg(200) == pytest.approx(np.degrees(4))


def test_what_the_polynomial_would_fold_into_the_image_is_not_seen():
    lens, aside = model(K, [-0.1, 0, 0, 0]), np.array([3.1, 0, 1])
    assert 0 < opencv_projection(aside, K, [-0.1, 0, 0, 0])[0, 0] < 200
    assert not lens.sees(aside)
    assert np.tan(lens.limit_rad) == pytest.approx(0.3**-0.5, rel=0.01)


@pytest.mark.parametrize(
    "lens",
    [model(K, **LENSES["barrel"]), model(K, **LENSES["tilted"]), model(WIDE_K, None, [0] * 4)],
)
def test_the_bounds_of_a_box_hold_every_pixel_whose_ray_meets_it(lens):
    random, (y, x) = np.random.default_rng(1), np.mgrid[:120:2, :200:2].reshape(2, -1)
    rays, exact, given = lens.pixel_rays(x, y), 0, 0
    for _ in range(300):
        size, turn = (
            10 ** (random.uniform(-0.7, 0.7) + random.uniform(-0.6, 0.6, 3)),
            quaternion_rotation(random.normal(size=4)),
        )
        place = random.normal((0, 0, 1), 3)
        enters, leaves = box_crossings(-place @ turn, rays @ turn, size)
        corners = box_corners(size) @ turn.T + place
        [(left, top, right, bottom)] = lens.box_bounds(corners[None], 200, 120)
        hit = enters < leaves
        assert ((x >= left) & (x < right) & (y >= top) & (y < bottom))[hit].all()
        exact += (np.ptp(x[hit]) + 2) * (np.ptp(y[hit]) + 2) if hit.any() else 0
        given += (right - left) * (bottom - top)
    assert 0 < given < 2.5 * exact


def test_the_frozen_dump_of_lenses_opens():
    dump = Dump.open(Path(__file__).parents[1] / "frozen/lenses")
    assert dump.header.requires == ("distortion", "fisheye", "rolling_shutter")
    assert [frame.record.camera.features for frame in dump.frames()] == [
        ["distortion"],
        ["fisheye"],
        ["rolling_shutter"],
    ]
    assert nf.verify(dump).ok
