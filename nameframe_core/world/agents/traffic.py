"""Step every agent through time, and decide who may go.

A vehicle enters a junction only with a claim on its way through. It gets one on green, if no claim
or person is across that way and there is room beyond it. So nothing ever waits inside a junction.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nameframe_core.world.agents.agents import Agent
from nameframe_core.world.agents.detours import Detour, find_detours
from nameframe_core.world.agents.driving import BRAKE_MPS2, Autopilot
from nameframe_core.world.agents.roads import Crossing, Lane
from nameframe_core.world.agents.walking import Walker, set_repulsion
from nameframe_core.world.placement.collisions import Placement
from nameframe_core.world.scenes.static import StaticScene
from nameframe_core.world.scenes.track.expert import Expert

_LONGEST_STEP_S = 0.1
_LOOK_EVERY_S = 0.2
_PROBES_M = np.arange(32) * 0.75  # ahead of a vehicle's nose, past its longest stop
_GAP_M = 2.5  # that a vehicle needs in a queue, beside its length
_SHORT_OF_LINE_M = 0.4
_SWEEP_M = np.arange(1, 60) * 0.4  # the poses at which a vehicle's whole box is tried
_GAUGE_M = (11.5, 3.0, 3.8)  # length, width and height: the lanes are clear of scenery for this

Driver = tuple[Agent, Autopilot]


class Traffic:
    def __init__(self, scene: StaticScene, clock_s: float) -> None:
        self._scene, self.roads, self.clock_s = scene, scene.roads, clock_s
        self.agents: dict[int, Agent] = {}
        self._detours: dict[Walker, Detour] = {}
        self._next_look_s = -math.inf

    def _drivers(self) -> list[Driver]:
        return [
            (a, a.controller) for a in self.agents.values() if isinstance(a.controller, Autopilot)
        ]

    def _walkers(self) -> list[tuple[Agent, Walker]]:
        return [(a, a.controller) for a in self.agents.values() if isinstance(a.controller, Walker)]

    def may_cross(self, crossing: Crossing) -> bool:
        if not crossing.junction.may_walk(crossing.axis, self.clock_s):
            return False
        return not any(p.claim and crossing in p.claim.crossings for _, p in self._drivers())

    def changed(self) -> None:
        """Have everyone look again before the next move."""
        self._next_look_s = -math.inf

    def advance(self, step_s: float) -> None:
        parts = math.ceil(step_s / _LONGEST_STEP_S - 1e-9)
        for _ in range(parts):
            if self.clock_s >= self._next_look_s:
                self.look()
            for agent in self.agents.values():
                if controller := agent.controller:
                    detour = (
                        self._detours.get(controller) if isinstance(controller, Walker) else None
                    )
                    (detour or controller).move(agent, step_s / parts)
            self.clock_s += step_s / parts

    def look(self) -> None:
        self._next_look_s = self.clock_s + _LOOK_EVERY_S - 1e-6
        agents, drivers, walkers = list(self.agents.values()), self._drivers(), self._walkers()
        if walkers:
            set_repulsion(walkers, [agent for agent in agents if agent.length_m < 2])
            self._detours = find_detours(walkers, agents, self._detours, self._scene)
        # The probes follow the middle of a lane, which is enough among other traffic.
        obstacles = [agent for agent in agents if not agent.in_traffic]
        obstacles += [agent for agent, walker in walkers if agent.in_traffic and walker.off_footway]
        for agent in agents:
            if isinstance(expert := agent.controller, Expert):
                path = expert.ahead(agent.length_m / 2 + _PROBES_M)
                [probe], _ = first_blocked([agent], path[None], [agent, *obstacles], expert.weave_m)
                free = probe == len(_PROBES_M)
                expert.free_m = math.inf if free else (probe - 2) * float(_PROBES_M[1])
        if not drivers:
            return
        self._grant(drivers, {walker.crossing for _, walker in walkers})
        paths = np.array(
            [controller.ahead(agent.length_m / 2 + _PROBES_M) for agent, controller in drivers]
        )
        probes, _ = first_blocked([agent for agent, _ in drivers], paths, agents, 0.15)
        for (agent, controller), probe in zip(drivers, probes.tolist(), strict=True):
            free_m = (probe - 2) * float(_PROBES_M[1])
            free_m = min(free_m, self._swept_free_m(agent, controller, obstacles))
            if controller.lanes[0].junction and controller.claim is not controller.lanes[1]:
                free_m = min(free_m, controller.to_line_m(agent) - _SHORT_OF_LINE_M)
            controller.free_m = free_m

    def _swept_free_m(self, agent: Agent, controller: Autopilot, obstacles: list[Agent]) -> float:
        """How far its whole box can go. In a turn, that swings wide of its lane."""
        size = agent.length_m, agent.width_m, agent.height_m
        is_outsize = any(own > most for own, most in zip(size, _GAUGE_M, strict=True))
        reach_m = _SWEEP_M[-1] + agent.length_m
        near = [
            a for a in obstacles if abs(a.place - agent.place) < reach_m + a.length_m + a.width_m
        ]
        if not (near or is_outsize):
            return math.inf
        places, headings = controller.poses(agent, _SWEEP_M)
        met, padded = np.zeros(len(places), bool), replace(agent, width_m=agent.width_m + 0.2)
        for other in near:
            met |= padded.overlaps(other, places, headings)
        for n in range(0, len(places), 3) if is_outsize else ():
            position = np.array([places[n].real, places[n].imag, 0])
            box = Placement(position, np.angle(headings[n], deg=True), np.add(size, (2.4, 0.2, 0)))
            met[n] |= bool(self._scene.scenery.touching(box))
        return float(_SWEEP_M[met.argmax()] - 2 * _SWEEP_M[0]) if met.any() else math.inf

    def _grant(self, drivers: list[Driver], walked_on: set[Crossing | None]) -> None:
        taken = Counter[Lane]()  # centimetres of each lane, for those in it or bound for it
        first: dict[Lane, Driver] = {}  # in each lane, of those that have no claim
        for agent, controller in drivers:
            lane = controller.lanes[0]
            if lane.junction and controller.claim is controller.lanes[1]:
                can_stop = controller.to_line_m(agent) > agent.speed_mps**2 / (2 * BRAKE_MPS2)
                if can_stop and lane.junction.signal(lane.axis, self.clock_s) != "green":
                    controller.claim = None
            for held in {lane, controller.claim.exits["straight"] if controller.claim else lane}:
                taken[held] += round(100 * (agent.length_m + _GAP_M))
            waits = lane.junction and controller.claim is not controller.lanes[1]
            if waits and (lane not in first or first[lane][1].along_m < controller.along_m):
                first[lane] = agent, controller
        claims = [controller.claim for _, controller in drivers if controller.claim]
        for lane, (agent, controller) in sorted(
            first.items(), key=lambda item: -item[1][1].waited_s
        ):
            assert lane.junction
            near = controller.to_line_m(agent) < agent.speed_mps**2 / (2 * BRAKE_MPS2) + 5
            if (
                controller.claim
                or not near
                or lane.junction.signal(lane.axis, self.clock_s) != "green"
            ):
                continue
            needs = round(100 * (agent.length_m + _GAP_M))
            # Without a route, whoever is held up takes any way that is open.
            links = [
                link
                for link in controller.links()[: None if controller.waited_s > 1 else 1]
                if walked_on.isdisjoint(link.crossings)
                and taken[beyond := link.exits["straight"]] + needs <= 100 * beyond.length
            ]
            link = next((a for a in links if not any(_conflict(a, b) for b in claims)), None)
            if link:
                controller.take(link)
                taken[link.exits["straight"]] += needs
            if link or (links and controller.waited_s > 1):
                claims.append(link or links[0])  # later comers must not keep it waiting


def _conflict(a: Lane, b: Lane) -> bool:
    assert a.source and b.source
    if a.source.junction is not b.source.junction or a.source is b.source:
        return False
    is_abreast = (a.heading(0) / b.heading(0)).real > 0.5
    crossing = {"left", "right"} if is_abreast else {"left"}
    return a.source.axis != b.source.axis or not crossing.isdisjoint((a.turn, b.turn))


def first_blocked(
    drivers: Sequence[Agent], paths: np.ndarray, others: Sequence[Agent], margin_m: float
) -> tuple[np.ndarray, np.ndarray]:
    """For each driver's row of points: the first at which it would touch another, and which.

    A free path gives the number of its points, and -1.
    """
    # One who keeps to the side of a lane takes all of it, or a motorcycle would draw up beside.
    halves = (complex(a.length_m / 2, a.width_m / 2 + a.keeps_right_m) for a in others)
    rows = [(a.place, a.heading, half, a.id) for a, half in zip(others, halves, strict=True)]
    place, heading, half, ids = np.array(rows).T
    reach = np.array([driver.width_m / 2 + margin_m for driver in drivers])
    count = paths.shape[1]
    middle = paths[:, count // 2, None]
    near = abs(place - middle) < abs(paths - middle).max(axis=1)[:, None] + abs(half) + 2
    who, whom = np.nonzero(near & (ids.real != np.array([[driver.id] for driver in drivers])))
    local = (paths[who] - place[whom, None]) * heading[whom, None].conj()
    beyond_x = (abs(local.real) - half.real[whom, None]).clip(0)
    beyond_y = (abs(local.imag) - half.imag[whom, None]).clip(0)
    pair, point = np.nonzero(beyond_x**2 + beyond_y**2 < reach[who, None] ** 2)
    best = np.full(len(drivers), count * len(others))
    np.minimum.at(best, who[pair], point * len(others) + whom[pair])
    probes, blockers = np.divmod(best, len(others))
    return probes, np.where(probes < count, blockers, -1)
