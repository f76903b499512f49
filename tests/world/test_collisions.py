"""Nothing stands in anything else, or passes through it.

The oracle knows only the boxes that a frame records and the scenery's triangles. It uses OpenCV's
polygon clipping, and points sampled on those triangles.
"""

from itertools import combinations

import cv2
import numpy as np
import pytest

import nameframe_core as nf
from nameframe_core.world.scenes.registry import play
from tests.support.gltf import Gltf, cuboid
from tests.support.scenes import write

NOBODY = {"vehicles": 0, "people": 0}
CRATE = {"class": "crate", "model": "builtin:box"}
PERSON = {"class": "person", "model": "builtin:person", "autopilot": True}


def frames(tmp_path, **scenario):
    job = nf.compile_scenario(write(tmp_path / "s.yaml", {"camera": {}, "frames": 1} | scenario))
    return play(job.plan, job.models)


def things(frame, *names):
    return [b.actor for b in frame.bodies if b.is_thing and b.actor.class_name in names]


def place(actor):
    return complex(*np.array(actor.actor_to_world)[:2, 3])


def overlap_m2(a, b):
    if abs(place(a) - place(b)) > sum(a.size[:2]) / 2 + sum(b.size[:2]) / 2:
        return 0
    corners = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) / 2
    outlines = (
        corners * x.size[:2] @ np.array(x.actor_to_world)[:2, :2].T
        + [(place(x) - place(a)).real, (place(x) - place(a)).imag]
        for x in (a, b)
    )
    return cv2.intersectConvexConvex(*map(np.float32, outlines))[0]


def surface_points(frame, names, within_m):
    """On the scenery of these classes, near the origin and below head height."""
    random, points = np.random.default_rng(0), []
    for body in frame.bodies:
        if body.actor.class_name in names and np.hypot(*body.mesh_to_world[:2, 3]) < within_m:
            placed = body.mesh.vertices @ body.mesh_to_world[:3, :3].T + body.mesh_to_world[:3, 3]
            corners = placed[body.mesh.faces]
            low = corners[corners[..., 2].min(axis=1) < 2]
            points.append((random.dirichlet([0.5] * 3, (len(low), 30)) @ low).reshape(-1, 3))
    return np.concatenate(points)


def holds_any(actor, points):
    points = points[abs(points[:, 0] - place(actor).real) < max(actor.size)]
    to_world = np.array(actor.actor_to_world)
    local = (points - to_world[:3, 3]) @ to_world[:3, :3] - [0, 0, actor.size[2] / 2]
    return (abs(local) < np.array(actor.size) / 2 - (0.01, 0.01, 0.06)).all(axis=1).any()


def test_scattered_actors_keep_off_the_tracks_obstacles_boards_and_expert(tmp_path):
    crates = CRATE | {"count": 80, "size": [3, 2, 1.5], "region": [[0, 20], [65, 65]]}
    scenario = {"scene": "track", "seed": 7, "track": {"stride": 10}, "frames": 24}
    lap = list(frames(tmp_path, **scenario, ambient={"vehicles": 0}, actors=[crates]))
    placed, points = things(lap[0], "crate"), surface_points(lap[0], {"adboard", "background"}, 99)
    assert len(placed) > 60
    assert not any(holds_any(crate, points) for crate in placed)
    others = things(lap[0], "obstacle") + [things(frame, "vehicle")[0] for frame in lap]
    assert max(overlap_m2(crate, other) for crate in placed for other in others) < 1e-4
    assert min(frame.environment["ego_speed_mps"] for frame in lap) > 7


def test_the_expert_stops_for_what_is_left_in_its_lane_and_then_goes_on():
    with nf.World("track", seed=7, vehicles=0) as world, nf.World("track", seed=7) as ahead:
        ahead.tick(100)
        crate, expert = world.spawn("box", ahead.actors()[0].position), world.actors()[0]
        world.tick(200)
        assert expert.speed_mps == 0
        assert 2.36 + 0.71 < np.linalg.norm(np.subtract(crate.position, expert.position)) < 7
        crate.destroy()
        speeds = [world.tick(10) or expert.speed_mps for _ in range(12)]
        assert speeds[0] < 2 and 7 < speeds[-1] <= max(speeds) < 12


def test_scattered_actors_keep_out_of_buildings_and_street_furniture(tmp_path):
    crates = CRATE | {"count": 60, "size": [1.2, 0.8, 1], "region": [[28, -20], [48, 20]]}
    inside = [CRATE | {"position": [20, 17, 0], "allow_overlap": let} for let in (False, True)]
    [frame] = frames(tmp_path, scene="street", seed=7, ambient=NOBODY, actors=[crates, *inside])
    *placed, allowed = things(frame, "crate")
    points = surface_points(frame, {"building", "static", "pole", "vegetation"}, 60)
    assert len(placed) > 50 and place(allowed) == 20 + 17j
    assert not any(holds_any(crate, points) for crate in placed)
    assert max(abs(place(crate).imag) for crate in placed) < 10.3  # the fronts of the buildings
    assert "its position is taken by actor" in frame.spawns[-2].reason


@pytest.mark.parametrize("camera_x", [-20, 0])
def test_a_closed_shape_of_a_users_scene_is_solid_unless_the_camera_is_in_it(tmp_path, camera_x):
    model = Gltf()
    model.save(tmp_path / "block.glb", {"mesh": model.mesh(*cuboid((0, 3.9, 0), 4))})
    crates = CRATE | {"count": 30, "size": [0.5] * 3, "yaw_deg": 0, "region": [[-6, -6], [6, 6]]}
    camera = {"position": [camera_x, 0, 2], "look_at": [3, 0, 0]}
    [frame] = frames(tmp_path, scene="block.glb", camera=camera, actors=[crates])
    out = np.array([max(abs(p.real), abs(p.imag)) for p in map(place, things(frame, "crate"))]) - 4
    assert len(out) == 30 and abs(out).min() > 0.248
    assert (out < 0).any() == (camera_x == 0)


@pytest.mark.parametrize("seed", range(3))
def test_people_and_vehicles_pass_through_no_actor(tmp_path, seed):
    """Large and small things, on the pavements, their corners and the junction."""
    sizes = {"uniform": [[0.3, 0.3, 0.5], [4.5, 2.2, 2]]}
    actors = [
        CRATE | {"count": 3, "size": sizes, "region": [[-22, -9], [-8, -7.5]]},
        CRATE | {"count": 2, "size": sizes, "region": [[-10, 6], [10, 9]]},
        PERSON | {"count": 10, "region": [[-26, -9], [-8, 9]]},
    ]
    ambient, sequence = {"vehicles": 6, "people": 0}, {"step_s": 0.1, "stride": 5}
    scenario = {"scene": "street", "seed": 7, "frames": 40, "sequence": sequence | {"count": 3}}
    job = nf.compile_scenario(
        write(tmp_path / "s.yaml", scenario | {"camera": {}, "ambient": ambient, "actors": actors})
    )
    track, closest, points = [], 9, None
    for _, frame in zip(range(40), play(job.plan, job.models, 40 * seed), strict=False):
        people, solid = things(frame, "person"), things(frame, "crate", "car", "truck", "bus")
        assert max(overlap_m2(person, other) for person in people for other in solid) < 5e-3
        assert max(overlap_m2(a, b) for a, b in combinations(solid, 2)) < 1e-4
        if points is None:
            points = surface_points(frame, {"building", "static", "pole"}, 35)
        # A stride makes a person's box long and mostly empty, and a pole may be in its corner.
        trunks = [p.model_copy(update={"size": (0.3, 0.45, p.size[2])}) for p in people]
        assert not any(holds_any(trunk, points) for trunk in trunks)
        track.append([place(person) for person in people])
        closest = min(closest, *(abs(place(p) - place(c)) for p in people for c in solid))
    steps = abs(np.diff(track, axis=0))
    assert closest < 2 and steps.max() < 1.4
    assert np.median(steps.sum(axis=0)) > 10  # they get past, and do not just stop


@pytest.mark.parametrize("turn", ["left", "right"])
def test_a_turning_bus_swings_into_nothing_beside_its_lane(tmp_path, turn):
    bus = {"class": "bus", "model": "builtin:bus", "position": [-18, -2, 0], "autopilot": True}
    scenario = {"scene": "street", "seed": 7, "sequence": {"step_s": 0.2}, "ambient": NOBODY}
    scenario |= {"frames": 260}
    free = [
        things(f, "bus")[0] for f in frames(tmp_path, **scenario, actors=[bus | {"route": [turn]}])
    ]
    # Where its outer front corner passes, half way round.
    middle = min(
        (b for b in free if abs(place(b)) < 12),
        key=lambda b: abs(abs(b.actor_to_world[1][0]) - 0.7),
    )
    side = -1 if turn == "left" else 1
    corner = np.array(middle.actor_to_world) @ [middle.size[0] / 2, side * middle.size[1] / 2, 0, 1]
    post = CRATE | {"size": [0.2, 0.2, 1], "position": corner[:3].tolist()}
    for frame in frames(tmp_path, **scenario, actors=[bus | {"route": [turn]}, post]):
        assert overlap_m2(*things(frame, "bus", "crate")) == 0


def test_a_person_is_sent_round_walls_and_never_through_one(tmp_path):
    model = Gltf()
    model.save(tmp_path / "block.glb", {"mesh": model.mesh(*cuboid((0, 3.9, 0), 4))})
    with nf.World(tmp_path / "block.glb") as world:
        with pytest.raises(nf.InputError, match="taken by the scene's scenery"):
            world.spawn("box", (4, 0))
        person = world.spawn("person", (-7, 1))
        for goal, reached, blocker in (((7, 0), (7, 0), None), ((3, 0), (4.3, 0), 1)):
            person.walk_to(goal)
            while not person.arrived and world.time_s < 60:
                world.tick()
                assert np.abs(person.position[:2]).max() > 4.2
            assert person.position[:2] == pytest.approx(reached, abs=0.15)
            assert (person.arrived, person.blocked_by) == (True, blocker)


def test_no_scattered_actor_lands_on_a_camera_that_another_carries(tmp_path):
    crowd = CRATE | {"count": 6, "size": [1.5, 1.5, 2]}
    carrier = CRATE | {"class": "rig", "name": "rig", "size": [0.3] * 3}
    camera = {"attach_to": "rig", "position": [-1.5, 0, 1], "look_at": [0, 0, 0]}
    for frame in frames(tmp_path, frames=10, camera=camera, actors=[crowd, carrier, crowd]):
        eye = np.linalg.inv(frame.view.world_to_camera)[None, :3, 3]
        assert not any(holds_any(crate, eye) for crate in things(frame, "crate"))


def test_a_camera_tilts_with_its_carrier(tmp_path):
    carrier = CRATE | {"name": "rig", "position": [1, 2, 3], "size": [2, 1, 0.5], "pose": "any"}
    camera = {"attach_to": "rig", "position": [1.5, 0.2, 1], "look_at": [9, 0.2, 1]}
    ahead = [[0, 0, 1, 1.5], [-1, 0, 0, 0.2], [0, -1, 0, 1], [0, 0, 0, 1]]  # right, down, forward
    for frame in frames(tmp_path, frames=5, camera=camera, actors=[carrier]):
        to_world = np.array(things(frame, "crate")[0].actor_to_world)
        assert to_world[2, 2] < 0.99
        found = np.linalg.inv(frame.view.world_to_camera @ to_world)
        np.testing.assert_allclose(found, ahead, atol=1e-6)
