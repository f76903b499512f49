"""Axes and mask colours, against facts of Unreal and against the double's own arithmetic."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from nameframe_core.dump.camera import look_at, rigid
from nameframe_core.dump.camera_models import Pinhole
from nameframe_core.runtimes.unreal import axes, palette
from nameframe_core.world.snapshot import View
from tests.support.unreal_double import Thing


@pytest.mark.parametrize(
    ("target", "roll_deg", "rotator"),
    [
        ((2, 2, 3), 0, (0, 0, 0)),  # east is forward
        ((1, 3, 3), 0, (0, -90, 0)),  # yaw turns to the right, and north is to the left
        ((2, 2, 4), 0, (45, 0, 0)),
        ((2, 2, 3), 20, (0, 0, 20)),  # both lower the right side
    ],
)
def test_a_camera_in_unreals_terms(target, roll_deg, rotator):
    to_camera = look_at(np.array([1.0, 2, 3]), np.array(target), roll_deg)
    view = View(200, 100, Pinhole.from_fov(200, 100, 70), to_camera)
    placed = axes.camera_transform(view)
    assert placed.location == pytest.approx((100, -200, 300))
    assert placed.rotation == pytest.approx(rotator)
    assert view.camera.fov_deg(view.width) == pytest.approx(70)


def test_any_turn_moves_a_point_as_unreal_would():
    quarter_turns = Rotation.create_group("O")  # with straight up and straight down among them
    point, scale, mirror = np.array([0.3, -0.7, 1.1]), np.array([1, 2, 3]), np.array([1, -1, 1])
    for turn in (*Rotation.random(100, 0).as_matrix(), *quarter_turns.as_matrix()):
        placed = axes.to_transform(rigid(turn * scale, np.array([4, 5, 6])), (1, 1, 1))
        theirs = Thing(rotation=placed.rotation).axes @ (100 * mirror * point * placed.scale)
        ours = turn @ (scale * point) + (4, 5, 6)
        np.testing.assert_allclose(theirs + placed.location, 100 * mirror * ours, atol=1e-6)
        np.testing.assert_allclose(axes.to_rotation(placed.rotation), turn, atol=1e-9)


def test_every_mask_colour_is_known_again_when_a_few_levels_off():
    numbers = np.arange(palette.COLORS + 1)
    colors = np.array([palette.mask_color(number) for number in numbers.tolist()])
    noise = np.random.default_rng(0).integers(-3, 4, colors.shape)
    assert np.array_equal(palette.numbers_of((colors + noise).clip(0).astype(np.uint8)), numbers)
    for channel in np.eye(3, dtype=int):
        between = (colors + 4 * channel).astype(np.uint8)
        assert (palette.numbers_of(between) == palette.UNKNOWN).all()
