"""Dropped actors, measured on their true triangles."""

import numpy as np
import pytest
import trimesh

import nameframe_core as nf
from nameframe_core.world.physics import drop, engine
from tests.support.parts import bowl, from_above, gaps_and_depths, solids, tote, world_points
from tests.support.scenes import box, write

CUBES = {"class": "cube", "model": "builtin:box", "size": [0.08, 0.06, 0.04], "count": 12}
INTO = {"drop": {"into": "bin"}}


def things(snapshot):
    return [body for body in snapshot.bodies if body.is_thing]


def test_a_pile_touches_without_sinking_and_repeats_from_the_seed(snapshots):
    scenario = from_above(tote((0.24, 0.18, 0.2), yaw_deg=30, position=[2, 1, 0]), CUBES | INTO)
    [first] = snapshots(scenario)
    gaps, depths = gaps_and_depths(things(first), first.bodies[1:2])
    assert (len(gaps), gaps.max() < 0.01, depths.max() < 0.01) == (12, True, True)
    assert max(world_points(body)[:, 2].min() for body in things(first)) > 0.04
    drop._last.clear()
    assert (
        snapshots(scenario)[0].spawns == first.spawns != snapshots(scenario | {"seed": 1})[0].spawns
    )


@pytest.mark.parametrize("side", [0.004, 3])
def test_a_cube_of_any_size_comes_to_lie_flat_on_the_ground(snapshots, side):
    region = [[-side, -side], [side, side]]
    cube = CUBES | {"size": [side] * 3, "count": 1, "drop": {}, "region": region}
    [body] = things(snapshots(from_above(cube))[0])
    heights = np.unique((world_points(body)[:, 2] / side).round(2) + 0.0)
    assert heights.tolist() == [0, 1]


def test_an_open_bowl_holds_a_ball_at_its_lowest_point(tmp_path, snapshots):
    bowl(tmp_path / "bowl.stl")
    container = {"class": "bowl", "name": "bin", "model": "bowl.stl", "position": [0, 0, 0.3]}
    ball = {"class": "ball", "model": "builtin:sphere", "height": 0.06}
    points = world_points(things(snapshots(from_above(container, ball | INTO))[0])[1])
    from_centre = np.linalg.norm(points - (0, 0, 0.5), axis=1).max()
    assert (from_centre, points[:, 2].min()) == pytest.approx((0.2, 0.305), abs=0.006)


SMALL = CUBES | {"size": [0.04, 0.03, 0.02], "count": 24}
HOLDER = {"class": "holder", "name": "bin", "model": "holder.stl", "position": [0, 0, 0]}


def middles(snapshot):
    return np.array([world_points(body).mean(axis=0) for body in things(snapshot)[1:]])


def test_nothing_lies_beside_or_under_a_round_container(tmp_path, snapshots):
    bowl(tmp_path / "holder.stl")
    found = middles(snapshots(from_above(HOLDER, SMALL | INTO))[0])
    assert (len(found), np.linalg.norm(found - (0, 0, 0.2), axis=1).max() < 0.2) == (24, True)


def test_nothing_is_dropped_on_a_containers_handle(tmp_path, snapshots):
    wall = trimesh.creation.annulus(0.15, 0.155, 0.1)
    rest = solids(((0, 0, -0.05), (0.11, 0.11, 0.002)), ((0.35, 0, 0.045), (0.2, 0.08, 0.005)))
    (wall + rest).export(tmp_path / "holder.stl")
    found = middles(snapshots(from_above(HOLDER, SMALL | INTO | {"count": 8}))[0])
    assert (len(found), np.linalg.norm(found[:, :2] + (0.1975, 0), axis=1).max() < 0.155) == (
        8,
        True,
    )


def test_a_sheet_that_lies_on_the_ground_keeps_what_falls_on_it(tmp_path, snapshots):
    corners = [(0, 0, 0), (0.4, 0, 0), (0.4, 0.4, 0), (0, 0.4, 0)]
    trimesh.Trimesh(corners, [(0, 1, 2), (0, 2, 3)]).export(tmp_path / "holder.stl")
    [snapshot] = snapshots(from_above(HOLDER, SMALL | {"count": 12, "drop": {"onto": "bin"}}))
    assert len(middles(snapshot)) == 12


def test_a_round_wall_with_no_floor_holds_what_is_dropped_into_it(tmp_path, snapshots):
    trimesh.creation.annulus(0.15, 0.155, 0.1).export(tmp_path / "holder.stl")
    found = middles(snapshots(from_above(HOLDER, SMALL | INTO))[0])
    assert (len(found), np.linalg.norm(found[:, :2], axis=1).max() < 0.155) == (24, True)


def test_what_misses_the_top_of_its_target_is_not_left_on_the_ground(tmp_path, snapshots):
    wings = ((0, 0.1, 0.05), (0.15, 0.05, 0.05)), ((0.1, -0.05, 0.05), (0.05, 0.1, 0.05))
    solids(*wings).export(tmp_path / "holder.stl")
    found = middles(snapshots(from_above(HOLDER, SMALL | {"drop": {"onto": "bin"}}))[0])
    assert (len(found) > 18, found[:, 2].min() > 0.1) == (True, True)


def test_a_concave_part_straddles_what_its_hull_would_stand_on(tmp_path, snapshots):
    legs = [((x, 0, 0.05), (0.01, 0.06, 0.05)) for x in (-0.09, 0.09)]
    solids(((0, 0, 0.11), (0.1, 0.06, 0.01)), *legs).export(tmp_path / "arch.stl")
    arch = {"class": "arch", "model": "arch.stl", "pose": "upright", "yaw_deg": 0}
    post = box([0, 0, 0], (0.1, 0.1, 0.15), name="post")
    [snapshot] = snapshots(from_above(post, arch | {"drop": {"onto": "Post"}}))
    assert world_points(things(snapshot)[1])[:, 2].min() == pytest.approx(0.05, abs=0.002)


def test_nothing_starts_inside_what_stands_on_the_ground(tmp_path, snapshots):
    trimesh.creation.box((1, 1, 0.5)).export(tmp_path / "block.stl")
    block = {"class": "block", "model": "block.stl", "position": [0, 2, 0], "labelled": False}
    cubes = [
        CUBES | {"count": 1, "drop": {}, "region": [[-0.05, y - 0.05], [0.05, y + 0.05]]}
        for y in (2, 0)
    ]
    [snapshot] = snapshots(from_above(block, *cubes, conveyor={"height": 0.3}))
    lowest = [world_points(body)[:, 2].min() for body in things(snapshot)]
    assert lowest == pytest.approx([0.5, 0.3], abs=0.002)


def test_what_falls_out_is_in_the_manifest_and_holds_nothing_up(snapshots):
    [snapshot] = snapshots(from_above(tote((0.13, 0.13, 0.08)), CUBES | INTO))
    reasons = {spawn.reason.partition(":")[0] for spawn in snapshot.spawns if spawn.reason}
    assert reasons == {"fell out", "no room"}
    assert 0 < len(things(snapshot)) == 12 - sum(bool(spawn.reason) for spawn in snapshot.spawns)
    assert gaps_and_depths(things(snapshot), snapshot.bodies[1:2])[0].max() < 0.01


def test_what_never_settles_is_in_the_manifest(snapshots, monkeypatch):
    monkeypatch.setattr(engine, "_STILL", -1)
    [snapshot] = snapshots(from_above(tote(), CUBES | INTO | {"count": 1}, seed=77))
    assert snapshot.spawns[-1].reason.startswith("never settled")
    assert not things(snapshot)


def test_a_pile_rides_with_its_bin(snapshots):
    scenario = from_above(tote(velocity=[2, 0, 0], spin_deg_s=90), CUBES | INTO | {"count": 2})
    poses = [
        np.linalg.inv(snapshot.bodies[1].actor.actor_to_world) @ snapshot.bodies[2].mesh_to_world
        for snapshot in snapshots(scenario | {"frames": 2, "sequence": {"step_s": 1}})
    ]
    np.testing.assert_allclose(*poses, atol=1e-7)


def test_an_open_part_gets_a_warning(tmp_path):
    bowl(tmp_path / "bowl.stl", 0.05)
    trimesh.creation.box((0.1,) * 3).export(tmp_path / "closed.stl")
    for name, count in (("bowl.stl", 1), ("closed.stl", 0)):
        scenario = from_above(tote(), {"class": "a", "model": name} | INTO)
        found = nf.compile_scenario(write(tmp_path / "s.yaml", scenario)).diagnostics
        assert sum("is an open mesh" in str(each) for each in found) == count


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"drop": {"into": "bni"}}, 'Did you mean "bin"'),
        ({"drop": {"into": "bin", "onto": "bin"}}, "Give one"),
        ({"drop": {"onto": "conveyor"}}, "Add a `conveyor` section"),
        (INTO | {"position": [0, 0, 0]}, "position has no effect"),
        (INTO | {"count": 501}, "the limit is 500"),
        ({"name": "me", "count": 1, "drop": {"onto": "me"}}, "itself has a `drop`"),
        ({"velocity": [1, 0, 0]}, "without `sequence`"),
        ({"symmetries": [{"axis": [0, 0, 0]}]}, "needs a direction"),
    ],
)
def test_a_wrong_request_is_named(tmp_path, fields, words):
    with pytest.raises(nf.InputError, match=words):
        nf.compile_scenario(write(tmp_path / "s.yaml", from_above(tote(), CUBES | fields)))
