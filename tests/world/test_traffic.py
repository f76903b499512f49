"""Traffic, judged from the actors' boxes alone, with OpenCV's geometry and the town's plan."""

from itertools import pairwise

import cv2
import numpy as np
import pytest
from scipy.spatial import cKDTree

import nameframe_core as nf
from nameframe_core.world.draws import generator
from nameframe_core.world.scenes.static import StaticScene
from nameframe_core.world.scenes.street.layout import Character, Town
from nameframe_core.world.simulation import Simulation
from tests.support.scenes import write

KERB_M, STOP_LINE_M = 5.8, 11.5


def bare_town(tmp_path, seed, character=None, **fields):
    """The street without its scenery, which traffic never asks about."""
    scenario = {"scene": "street", "seed": seed, "camera": {}, "sequence": {"step_s": 0.1}} | fields
    plan = nf.compile_scenario(write(tmp_path / "s.yaml", scenario)).plan
    town = Town(generator(seed, 0, "town.layout"), character or Character())
    return town, Simulation(plan, {}, StaticScene((), (0, 0, 0), town.height_m, town.roads), 0)


def rectangle(agent):
    return (agent.place.real, agent.place.imag), (agent.length_m, agent.width_m), agent.yaw_deg


def from_middles(town, places):
    """The distance to the nearest street that runs north, and to the nearest that runs east."""
    return (
        abs(p[..., None] - q).min(-1) for p, q in ((places.real, town.xs), (places.imag, town.ys))
    )


@pytest.mark.parametrize("seed", range(6))
def test_a_minute_of_traffic_is_lawful_and_never_locks(tmp_path, seed):
    town, simulation = bare_town(tmp_path, seed, ambient={"vehicles": 110, "people": 50})
    agents = list(simulation.traffic.agents.values())
    drivers = [agent for agent in agents if agent.controller and not agent.walks]
    people = np.array([agent.walks for agent in agents])
    assert (len(drivers), people.sum()) == (55, 50)
    half = np.array([complex(agent.length_m, agent.width_m) / 2 for agent in drivers])
    outline = np.stack([half, half.conj(), -half, -half.conj()], axis=1)
    centres = np.array([junction.centre for junction in town.junctions])
    is_pedalled = [simulation.actors[a.id].spec.plan.model == "builtin:cyclist" for a in drivers]
    lane_m = 1.75 + 0.75 * np.array(is_pedalled)
    track, entries, crossers, was_inside = [], 0, set(), None
    for _ in range(300):
        simulation.advance(2)
        place, heading = np.array([(agent.place, agent.heading) for agent in drivers]).T
        everyone = np.array([agent.place for agent in agents])
        reach = abs(half)[:, None] + [agent.length_m / 2 + 0.5 for agent in agents]
        for a, b in zip(*np.nonzero(abs(everyone - place[:, None]) < reach), strict=True):
            if drivers[a] is not agents[b]:
                assert not cv2.rotatedRectangleIntersection(
                    *map(rectangle, (drivers[a], agents[b]))
                )[0]

        dx, dy = from_middles(town, place[:, None] + heading[:, None] * outline)
        past_kerb = np.hypot((8.8 - dx).clip(0), (8.8 - dy).clip(0)) < 3  # whose corners are round
        assert not past_kerb.any()
        dx, dy = from_middles(town, place)
        mid_block = np.maximum(dx, dy) > 18
        np.testing.assert_allclose(np.minimum(dx, dy)[mid_block], lane_m[mid_block], atol=0.01)

        noses = place + heading * half.real
        inside = np.maximum(*from_middles(town, noses)) < STOP_LINE_M
        for n in np.flatnonzero(inside & ~was_inside) if track else ():
            junction = town.junctions[abs(centres - noses[n]).argmin()]
            axis = int(abs(heading[n].imag) > 0.7)
            assert junction.signal(axis, simulation.traffic.clock_s) != "red"
            entries += 1
        was_inside = inside
        track.append(place)

        dx, dy = from_middles(town, everyone[people])
        on_road = np.minimum(dx, dy) < KERB_M
        assert (abs(np.maximum(dx, dy)[on_road] - 8.2) < 1.5).all()  # only on the stripes
        crossers |= set(np.flatnonzero(on_road).tolist())

    driven = abs(np.diff(track, axis=0))
    assert driven.sum(axis=0).min() > 3
    assert driven[-50:].mean() / 0.2 > 1.5  # metres a second, in the last ten seconds
    assert entries > 60
    assert len(crossers) > 8
    assert (driven.max(axis=0)[is_pedalled] / 0.2 < 6).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    "character",
    [
        Character("downtown", 2, 3.2, 1),
        Character("suburb", 1, 3.2, 1, 0.1),
        Character("suburb", 2, 4.2, 0.5),
        Character("country", 1, 3.2, 1),
    ],
    ids=str,
)
@pytest.mark.parametrize("seed", range(2))
def test_traffic_is_as_safe_on_bends_and_in_two_lanes(tmp_path, character, seed):
    town, simulation = bare_town(tmp_path, seed, character, ambient={"vehicles": 130, "people": 40})
    agents = list(simulation.traffic.agents.values())
    drivers = [agent for agent in agents if agent.controller and not agent.walks]
    walkers = [agent for agent in agents if agent.walks]
    assert {"bicycle", "car"} <= {simulation.actors[a.id].spec.plan.class_name for a in drivers}
    middles = np.concatenate([s.at(np.arange(0, s.length_m, 0.5)) for s in town.streets.values()])
    centres = np.array([junction.centre for junction in town.junctions])
    from_middle = cKDTree(np.c_[middles.real, middles.imag])
    kerb_m = character.lanes * character.lane_width + 2.3
    half = np.array([complex(agent.length_m, agent.width_m) / 2 for agent in drivers])
    outline = np.stack([half, half.conj(), -half, -half.conj()], axis=1)
    was_inside = np.ones(len(drivers), bool)
    for _ in range(250):
        simulation.advance(2)
        place, heading = np.array([(agent.place, agent.heading) for agent in drivers]).T
        everyone = np.array([agent.place for agent in agents])
        reach = abs(half)[:, None] + [agent.length_m / 2 + 0.5 for agent in agents]
        for a, b in zip(*np.nonzero(abs(everyone - place[:, None]) < reach), strict=True):
            pair = drivers[a], agents[b]
            assert (
                pair[0] is pair[1] or not cv2.rotatedRectangleIntersection(*map(rectangle, pair))[0]
            )
        corners = (place[:, None] + heading[:, None] * outline).ravel()
        feet = np.array([agent.place for agent in walkers])
        for places, on_road in ((corners, True), (feet, False)):
            between = places[abs(places[:, None] - centres).min(axis=1) > 1.5 * (kerb_m + 3.7)]
            away_m = from_middle.query(np.c_[between.real, between.imag])[0]
            assert ((away_m < kerb_m - 1.8) if on_road else (away_m > kerb_m + 0.9)).all()
        offsets = (place + heading * half.real)[:, None] - centres
        gaps = np.maximum(abs(offsets.real), abs(offsets.imag))
        inside = gaps.min(axis=1) < kerb_m + 5.7
        for n in np.flatnonzero(inside & ~was_inside):
            axis, junction = int(abs(heading[n].imag) > 0.7), town.junctions[gaps[n].argmin()]
            assert junction.signal(axis, simulation.traffic.clock_s) != "red"
        was_inside = inside
    assert min(agent.travelled_m for agent in drivers) > 3
    assert np.mean([agent.speed_mps for agent in drivers]) > 1


def test_signals_never_let_both_streets_go(tmp_path):
    junction = bare_town(tmp_path, 0, ambient={"vehicles": 0, "people": 0})[0].junctions[0]
    shown = [[junction.signal(axis, t) for axis in (0, 1)] for t in np.arange(0, 90, 0.1)]
    assert all("red" in both for both in shown)
    changes = {(a[0], b[0]) for a, b in pairwise(shown) if a[0] != b[0]}
    assert changes == {("green", "amber"), ("amber", "red"), ("red", "green")}


def test_a_route_is_driven_turn_by_turn(tmp_path):
    car = {"class": "car", "model": "builtin:bus", "position": [-30, -2, 0], "autopilot": True}
    route = {"route": ["left", "right", "straight"]}
    town, simulation = bare_town(
        tmp_path, 3, ambient={"vehicles": 0, "people": 0}, actors=[car | route]
    )
    [bus], visited = simulation.traffic.agents.values(), {}
    while len(visited) < 3 and simulation.time_s < 200:
        simulation.advance(5)
        visited |= {j.centre: None for j in town.junctions if abs(j.centre - bus.place) < 9}
    assert list(visited) == [0, 1j * town.ys[2], complex(town.xs[2], town.ys[2])]
