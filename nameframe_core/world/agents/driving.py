"""The autopilot: it keeps its lane, and goes only as far as `Traffic` says the way is free."""

import cmath
import math
from collections import deque
from collections.abc import Iterable

import numpy as np

from nameframe_core.world.agents.agents import WHEELBASE_SHARE, Agent
from nameframe_core.world.agents.roads import Lane

BRAKE_MPS2 = 3.2
_PULL_MPS2 = 2.4
_PLANNED_M = 40.0
_TURN_WEIGHTS = {"left": 1.0, "straight": 3.0, "right": 1.3}


class Autopilot:
    def __init__(
        self, lane: Lane, along_m: float, route: Iterable[str], random: np.random.Generator
    ) -> None:
        self.lanes, self.along_m = [lane], along_m  # its middle is in the first
        self.free_m = 0.0
        self.claim: Lane | None = None  # the link that it is allowed to drive through
        self.waited_s = 0.0
        self._behind: Lane | None = None
        self._route, self._random = deque(route), random
        self._asked: set[Lane] = set()  # links that the route chose
        self._speed_factor = random.uniform(0.85, 1.1)
        self._plan()

    @property
    def turns(self) -> list[str]:
        """What is left of the route."""
        return [lane.turn for lane in self.lanes[1:] if lane in self._asked] + list(self._route)

    def _plan(self) -> None:
        while sum(lane.length for lane in self.lanes[1:]) < _PLANNED_M:
            exits = self.lanes[-1].exits
            if self.lanes[-1].junction and self._route and self._route[0] in exits:
                turn = self._route.popleft()
                self._asked.add(exits[turn])
            elif len(exits) == 1:
                [turn] = exits
            else:
                weights = np.array(
                    [_TURN_WEIGHTS[n] * (link.is_usual or 0.01) for n, link in exits.items()]
                )
                turn = list(exits)[self._random.choice(len(exits), p=weights / weights.sum())]
            self.lanes.append(exits[turn])
        starts = np.cumsum([0, *(lane.length for lane in self.lanes)])
        self._along = np.concatenate(
            [a.along + s for a, s in zip(self.lanes, starts, strict=False)]
        )
        self._points = np.concatenate([lane.points for lane in self.lanes])

    def reroute(self, route: Iterable[str]) -> None:
        """The route begins at the first junction that it is not allowed to enter yet."""
        self._route, self._asked = deque(route), set()
        del self.lanes[2 if self.claim is self.lanes[1] else 1 :]
        self._plan()

    def links(self) -> list[Lane]:
        """The ways that it would take through the next junction, the planned one first."""
        others = [] if self.turns else self.lanes[0].exits.values()
        return [self.lanes[1], *(link for link in others if link is not self.lanes[1])]

    def take(self, link: Lane) -> None:
        self.claim, self.waited_s = link, 0.0
        if link is not self.lanes[1]:
            self.lanes[1:] = [link]
            self._plan()

    def to_line_m(self, agent: Agent) -> float:
        """From its nose to the end of its lane."""
        return self.lanes[0].length - self.along_m - agent.length_m / 2

    def ahead(self, distances_m: np.ndarray) -> np.ndarray:
        return np.interp(self.along_m + distances_m, self._along, self._points)

    def poses(self, agent: Agent, distances_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Its places and headings, once it has driven so far."""
        reach, along = WHEELBASE_SHARE * agent.length_m / 2, (self.along_m + distances_m).tolist()
        front, rear = (np.array([self._at(a + axle) for a in along]) for axle in (reach, -reach))
        headings = (front - rear) / abs(front - rear)
        return (front + rear) / 2 - 1j * headings * agent.keeps_right_m, headings

    def _at(self, along_m: float) -> complex:
        if along_m < 0 and self._behind:
            return self._behind.at(self._behind.length + along_m)
        for lane in self.lanes[:-1]:
            if along_m <= lane.length:
                return lane.at(along_m)
            along_m -= lane.length
        return self.lanes[-1].at(along_m)

    def safe_speed_mps(self, agent: Agent) -> float:
        lane, following = self.lanes[:2]
        slowing = 2 * BRAKE_MPS2 * max(self.to_line_m(agent), 0)
        limit = min(
            lane.speed_mps, agent.top_speed_mps, math.sqrt(following.speed_mps**2 + slowing)
        )
        limit *= self._speed_factor
        return min(limit, math.sqrt(2 * BRAKE_MPS2 * max(self.free_m, 0)))

    def move(self, agent: Agent, step_s: float) -> None:
        speed = min(agent.speed_mps + _PULL_MPS2 * step_s, self.safe_speed_mps(agent))
        distance = min(speed * step_s, max(self.free_m, 0))
        agent.braking = speed < 0.3 or speed < agent.speed_mps - 1.5 * step_s
        agent.speed_mps = distance / step_s
        if not distance:
            self.waited_s += step_s
            return
        agent.travelled_m += distance
        self.free_m -= distance
        self.along_m += distance
        if self.along_m > self.lanes[0].length:
            self._behind = self.lanes.pop(0)
            self._asked.discard(self._behind)
            self.along_m -= self._behind.length
            self._plan()
        if self.claim is self._behind and self.along_m > agent.length_m / 2:
            self.claim = None
        # Both axles keep to the lane, so a long vehicle cuts a corner as a real one does.
        reach = WHEELBASE_SHARE * agent.length_m / 2
        front, rear = self._at(self.along_m + reach), self._at(self.along_m - reach)
        agent.heading = (front - rear) / abs(front - rear)
        agent.place = (front + rear) / 2 - 1j * agent.heading * agent.keeps_right_m
        onward = self._at(self.along_m + reach + 0.5) - self._at(self.along_m + reach - 0.5)
        agent.steer_rad = cmath.phase(onward / agent.heading)
