from itertools import combinations

import cv2
import numpy as np
import pytest

from nameframe_core.world.draws import draw, generator
from tests.support.scenes import box, slow_pan, staged, yard


def footprint(actor):
    pose = np.array(actor.actor_to_world)
    yaw_deg = np.degrees(np.arctan2(pose[1, 0], pose[0, 0]))
    return tuple(pose[:2, 3]), actor.size[:2], yaw_deg


def test_a_crowded_region_has_no_overlap_and_says_what_it_refused(snapshots):
    planks = {"class": "plank", "model": "builtin:box", "size": [2, 0.4, 0.3], "count": 30}
    for snapshot in snapshots(staged(planks | {"region": [[2, 2], [-2, -2]]}, frames=5)):
        actors = [body.actor for body in snapshot.bodies[1:]]
        for a, b in combinations(map(footprint, actors), 2):
            assert cv2.rotatedRectangleIntersection(a, b)[0] == cv2.INTERSECT_NONE
        assert all(max(map(abs, footprint(actor)[0])) <= 2 for actor in actors)
        refused = [spawn for spawn in snapshot.spawns if spawn.reason]
        assert len(actors) + len(refused) == 30
        assert 8 < len(actors) < 25
        assert all("no free place" in spawn.reason for spawn in refused)


@pytest.mark.parametrize(
    ("second", "reason"),
    [
        (box([0, 0, 1]), None),
        (box([1, 0, 0]), None),
        (box([0.9, 0, 0]), "overlap: its position is taken by actor 2"),
        (box([0.9, 0, 0], allow_overlap=True), None),
    ],
)
def test_fixed_actors_may_touch_but_not_overlap(snapshots, second, reason):
    [snapshot] = snapshots(staged(box([0, 0, 0]), second))
    assert [spawn.reason for spawn in snapshot.spawns] == [None, reason]


def test_scattered_actors_yield_to_fixed_ones_and_to_the_camera(snapshots):
    scattered = {"class": "a", "model": "builtin:box", "height": 2}
    groups = [scattered | {"region": [[x, 0], [x + 0.1, 0.1]]} for x in (0, -8)]
    [snapshot] = snapshots(staged(*groups, box([0, 0, 0])))
    assert [spawn.reason and spawn.reason.split(" by ")[1] for spawn in snapshot.spawns] == [
        "actor 4",
        "the camera",
        None,
    ]


def test_camera_light_ground_and_colours_are_drawn_for_each_frame(snapshots):
    frames = snapshots(yard(8))
    assert len({frame.view.world_to_camera.tobytes() for frame in frames}) == 8
    assert len({frame.light for frame in frames}) == 8
    assert len({frame.environment["ground_surface"] for frame in frames}) > 1
    assert len({frame.bodies[-1].tint for frame in frames}) == 8


def test_changing_the_light_moves_no_actor(snapshots):
    usual, dusk = snapshots(yard(3)), snapshots(yard(3, environment={"time_of_day": "dusk"}))
    assert [frame.spawns for frame in usual] == [frame.spawns for frame in dusk]


def test_a_path_meets_its_key_frames_and_eases(snapshots):
    frames = snapshots(slow_pan(11, 1))
    north = [np.linalg.inv(frame.view.world_to_camera)[1, 3] for frame in frames]
    assert north[::5] == pytest.approx([-5.5, 0, 5.5])
    assert 0 < north[1] - north[0] < (north[5] - north[4]) / 3
    assert [frame.time_s for frame in frames] == list(range(11))
    assert len({frame.spawns.__repr__() for frame in frames}) == 1


def test_draws_have_their_distributions():
    random = generator(0, 0, "test")
    assert {draw({"integers": [3, 5]}, random) for _ in range(100)} == {3, 4, 5}
    normal = [draw({"normal": [1, 2], "within": [1, 99]}, random) for _ in range(2000)]
    assert min(normal) > 1
    assert np.mean(normal) == pytest.approx(1 + 2 * (2 / np.pi) ** 0.5, abs=0.1)
