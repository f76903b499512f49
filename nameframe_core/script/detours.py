"""Lead people who find their own way round the things that a script has left in it."""

import cmath
import math

import numpy as np

from nameframe_core.script.contact import Contacts
from nameframe_core.world.agents.agents import Agent, Pilot
from nameframe_core.world.agents.driving import Autopilot
from nameframe_core.world.agents.walking import Walker
from nameframe_core.world.simulation import Simulation

_BERTH_M = 0.5  # from a person's middle to a thing's box
_NOTICE_M = 1.5  # and a moving thing is noticed sooner, by half a second of its way
_HEADROOM_M = 2.0
_PATIENCE_S = 1.0
_MOST_TRIES = 8  # and then it goes through, as a script may be waiting for it to arrive
_WALL_M = 9.0  # scenery that is wider than any tree
_SWERVES_RAD = np.radians(np.arange(10, 181, 10)).tolist()


def _gap_m(thing: Agent, place: complex) -> float:
    local = (place - thing.place) / thing.heading
    along, across = abs(local.real) - thing.length_m / 2, abs(local.imag) - thing.width_m / 2
    return math.hypot(max(along, 0), max(across, 0))


class _Detour:
    """Follows a walker, and turns each step aside as far as it must to keep clear."""

    def __init__(self, walker: Walker, contacts: Contacts) -> None:
        self._walker, self._contacts = walker, contacts
        self.things: list[Agent] = []
        self._side = 0  # 1 is round to the left. It is kept, or the walker would dither
        self._sides_tried = 0
        self._held_at, self._held_s = complex(math.inf), 0.0

    def _in_the_way(self, start: complex, end: complex) -> Agent | None:
        closer = (t for t in self.things if _gap_m(t, end) < min(_gap_m(t, start), _BERTH_M))
        return next(closer, None)

    def move(self, agent: Agent, step_s: float) -> None:
        walker, start, heading = self._walker, agent.place, agent.heading
        travelled_m = agent.travelled_m
        walker.move(agent, step_s)
        step, goal = agent.place - start, walker.goal if walker.leg is None else None
        thing = self._in_the_way(start, agent.place)
        if not thing or self._sides_tried >= _MOST_TRIES:
            return
        if goal is not None and _gap_m(thing, goal) and abs(goal - start) < 2 * _BERTH_M:
            return  # it was sent this close
        agent.place = start
        walker.arrived = goal is not None and not _gap_m(thing, goal)  # as near as it can come
        self._side = self._side or (-1 if ((thing.place - start) / step).imag > 0 else 1)
        if agent.speed_mps and not walker.arrived and self._swerve(agent, step, step_s):
            agent.heading = heading
            agent.face(agent.place - start, step_s)
        else:
            agent.speed_mps, agent.travelled_m = 0.0, travelled_m

    def _swerve(self, agent: Agent, step: complex, step_s: float) -> bool:
        """False if the scenery is in the way. Whoever gets no further tries the other side."""
        if abs(agent.place - self._held_at) > _BERTH_M / 2:
            self._held_at, self._held_s = agent.place, 0.0
        self._held_s += step_s
        if self._held_s > _PATIENCE_S:
            self._side, self._sides_tried, self._held_s = -self._side, self._sides_tried + 1, 0.0
        # With both sides closed, it brushes past poles and furniture.
        least_m = _WALL_M if self._sides_tried >= 2 else 0
        start, touched = agent.place, self._contacts.scenery_of(agent, least_m)
        ends = (start + step * cmath.rect(1, self._side * turn) for turn in _SWERVES_RAD)
        agent.place = next((end for end in ends if not self._in_the_way(start, end)), start)
        if agent.place != start and self._contacts.scenery_of(agent, least_m) <= touched:
            return True
        agent.place = start
        return False


class Detours:
    def __init__(self, simulation: Simulation, contacts: Contacts) -> None:
        self._simulation, self._contacts = simulation, contacts
        self._detours: dict[Walker, _Detour] = {}

    def __call__(self, walkers: list[tuple[Agent, Walker]]) -> dict[Pilot, Pilot]:
        """A pilot for each walker that is near a thing. Traffic on autopilot gives way itself."""
        height_m = self._simulation.stage.height_m
        things = [
            player.agent
            for player in self._simulation.players.values()
            if not player.agent.walks
            and not isinstance(player.agent.pilot, Autopilot)
            and player.stand.position[2] < height_m(player.agent.place) + _HEADROOM_M
        ]
        places = np.array([agent.place for agent, _ in walkers])[:, None]
        radii = [math.hypot(t.length_m, t.width_m) / 2 + abs(t.speed_mps) / 2 for t in things]
        near = abs(places - [thing.place for thing in things]) - radii < _NOTICE_M
        earlier, self._detours = self._detours, {}
        for number in np.flatnonzero(near.any(axis=1)).tolist():
            walker = walkers[number][1]
            detour = self._detours[walker] = earlier.get(walker) or _Detour(walker, self._contacts)
            detour.things = [things[n] for n in np.flatnonzero(near[number])]
        return dict(self._detours.items())
