"""Velocity, spin, key frames, the conveyor and views."""

from itertools import combinations, pairwise

import numpy as np
import pytest

import nameframe_core as nf
from nameframe_core.world.scenes.registry import play
from tests.support.parts import from_above, world_points
from tests.support.scenes import box, captured, staged, write

PART = {"class": "part", "model": "builtin:box", "size": [0.1, 0.06, 0.03], "count": 8}
BELT = from_above(
    PART | {"drop": {"onto": "conveyor"}},
    conveyor={"speed_mps": 0.5, "length": 1.5, "width": 0.4},
    sequence={"step_s": 0.25},
)


def test_velocity_and_spin_carry_an_actor_about_the_middle_of_its_box(snapshots):
    actor = box([1, 0, 2], (2, 1, 4), velocity=[0, 3, 0], spin_deg_s=[180, 0, 0], name="a")
    camera = {"attach_to": "a", "position": [0, 0, 4], "look_at": [9, 0, 4]}
    last = snapshots(staged(actor, camera=camera, frames=3, sequence={"step_s": 0.25}))[-1]
    on_its_side = [[1, 0, 0, 1], [0, 0, -1, 3.5], [0, 1, 0, 4], [0, 0, 0, 1]]
    moved = last.bodies[1]
    for pose in (moved.actor.actor_to_world, moved.actor.model_to_world):
        np.testing.assert_allclose(pose, on_its_side, atol=1e-9)
    assert world_points(moved).min(axis=0) == pytest.approx([0, -0.5, 3.5])
    assert np.linalg.inv(last.view.world_to_camera)[:3, 3] == pytest.approx([1, -0.5, 4])


def test_a_path_runs_straight_between_its_key_frames_and_waits_at_its_ends(snapshots):
    keys = [
        {"time_s": 1, "position": [0, 0, 0], "yaw_deg": 10},
        {"time_s": 3, "position": [4, 2, 0], "yaw_deg": 90},
        {"time_s": 4, "position": [4, 2, 1]},
    ]
    actor = {"class": "a", "model": "builtin:cone", "path": keys}
    seen = [s.spawns[0] for s in snapshots(staged(actor, frames=6, sequence={"step_s": 1}))]
    expected = [(0, 0, 0, 10)] * 2 + [(2, 1, 0, 50), (4, 2, 0, 90)] + [(4, 2, 1, 90)] * 2
    np.testing.assert_allclose([(*s.position, s.yaw_deg) for s in seen], expected, atol=1e-8)


def test_a_conveyor_carries_parts_at_its_speed_and_feeds_new_ones(snapshots):
    frames = snapshots(BELT | {"frames": 60})
    places = [{b.actor.id: world_points(b) for b in s.bodies if b.is_thing} for s in frames]
    assert len(set().union(*places)) > 40
    assert 7 < np.mean([len(each) for each in places]) < 12
    for before, after in pairwise(places):
        for actor_id in before.keys() & after.keys():
            assert abs(after[actor_id] - before[actor_id] - (0.125, 0, 0)).max() < 1e-7
        for actor_id in before.keys() ^ after.keys():  # only under the hoods
            assert abs((before | after)[actor_id][:, 0]).min() > 0.72
    for points in (points for each in places for points in each.values()):
        assert (points[:, 2].min(), abs(points[:, 1]).max() <= 0.2) == (pytest.approx(0.1), True)
    for a, b in (pair for each in places[::6] for pair in combinations(each.values(), 2)):
        assert np.linalg.norm(a.mean(axis=0) - b.mean(axis=0)) >= 0.03


def test_a_conveyor_resumes_anywhere_and_verifies(tmp_path, snapshots):
    job = nf.compile_scenario(write(tmp_path / "belt.yaml", BELT | {"frames": 30}))
    assert (
        next(play(job.plan, job.models, 29)).spawns == snapshots(BELT | {"frames": 30})[-1].spawns
    )
    assert nf.verify(captured(tmp_path, BELT | {"frames": 3})).ok


def test_views_share_an_arrangement_and_draw_their_own_camera_and_light(snapshots):
    camera = {"orbit": {"distance": 20}}
    scenario = staged(box(None, count=3), frames=2) | {"camera": camera}
    frames, alone = snapshots(scenario | {"views": 3}), snapshots(scenario)
    assert [frame.spawns for frame in frames] == [alone[0].spawns] * 3 + [alone[1].spawns] * 3
    assert len({frame.view.world_to_camera.tobytes() for frame in frames}) == 6
    assert len({frame.light.to_sun for frame in frames}) == 6
    assert [frame.group for frame in frames] == ["s0"] * 3 + ["s1"] * 3
