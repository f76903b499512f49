"""People on foot: they keep to the right of the pavement, and cross where and when they may."""

import heapq
from collections.abc import Callable

import numpy as np

from nameframe_core.world.agents.agents import Agent
from nameframe_core.world.agents.roads import Crossing, Roads

HALF_WIDTH_M = 1.15  # of the strip about a footway's middle to which people keep
_WIDEST_M = 1.2  # a walker who is broader or taller may meet the scenery from within that strip
_TALLEST_M = 2.2
_NEAR_M = 6.0


class Walker:
    """Strolls for ever, or goes to `goal` and stays there."""

    def __init__(
        self,
        roads: Roads,
        agent: Agent,
        may_cross: Callable[[Crossing], bool],
        random: np.random.Generator,
        goal: complex | None = None,
    ) -> None:
        self._ways, self._may_cross, self._random = roads.footways, may_cross, random
        place, self.speed_mps = agent.place, random.uniform(1.1, 1.55)
        self.keeps_m, self._short_m = random.uniform(0.1, 1.0), random.uniform(-0.9, 0.9)
        self.goal, self._corners = goal, list[complex]()
        self.crossing: Crossing | None = None  # that it is on
        self.push = 0j  # away from others, in metres a second
        self.arrived = False
        self.blocked_by: int | None = None  # what it has stopped short of
        self.off_footway = True  # until a move shows that it is on one
        self._fits = agent.width_m < _WIDEST_M and agent.height_m < _TALLEST_M
        self._at_corner = False  # or as near to it as it can come
        self.leg: tuple[complex, complex] | None = None  # without one, straight for the goal
        if roads.footways:
            start, end, _ = roads.nearest_pavement(place)
            self.leg = start, end
            if goal is not None:
                self._find_way(place, {start, end}, set(roads.nearest_pavement(goal)[:2]))

    def _find_way(self, place: complex, starts: set[complex], ends: set[complex]) -> None:
        if starts == ends:
            self.leg = None
            return
        assert self.goal is not None
        done: dict[complex, list[complex]] = {}
        lengths: dict[complex, float] = {}
        queue = [(abs(corner - place), [(corner.real, corner.imag)]) for corner in starts]
        heapq.heapify(queue)
        while queue:
            length, way = heapq.heappop(queue)
            if (corner := complex(*way[-1])) not in done:
                done[corner], lengths[corner] = [complex(*point) for point in way], length
                for other in self._ways[corner]:
                    step = length + abs(other - corner), [*way, (other.real, other.imag)]
                    heapq.heappush(queue, step)
        goal = self.goal
        first, *self._corners = done[min(ends, key=lambda end: lengths[end] + abs(goal - end))]
        [other] = starts - {first}
        self.leg = other, first

    def _next_leg(self, start: complex, corner: complex) -> bool:
        """False while it must wait at the kerb."""
        self.crossing = None
        if not self._corners:
            if self.goal is not None:
                self.leg = None
                return True
            onward = [other for other in self._ways[corner] if other != start]
            self._corners = [onward[self._random.integers(len(onward))]]
        crossing = self._ways[corner][self._corners[0]]
        if crossing and not self._may_cross(crossing):
            return False
        self.leg, self.crossing = (corner, self._corners.pop(0)), crossing
        self._at_corner = False
        return True

    def line(self, place: complex) -> tuple[complex, complex]:
        """The straight stretch that it wants to walk next."""
        if self.leg is None:
            assert self.goal is not None
            return place, self.goal
        start, corner = self.leg
        forward = (corner - start) / abs(corner - start)
        end = corner - forward * 1j * self.keeps_m
        beside = end + forward * min(((place - end) / forward).real, 0)
        return beside if abs(beside - place) < _NEAR_M else place, end

    def give_up(self, place: complex, blocker: int) -> None:
        """It can come no nearer to the end of its `line`."""
        if self.leg is None:
            self.goal, self.arrived, self.blocked_by = place, True, blocker
        elif abs(self.leg[1] - place) < _NEAR_M and not self._at_corner:
            self._at_corner = True
        elif self.goal is not None:
            self.leg, self.crossing = None, None
        else:
            self.leg, self._corners, self._at_corner = self.leg[::-1], [], False

    def move(self, agent: Agent, step_s: float) -> None:
        if self.leg is None:
            self.off_footway = True
            self._head_to_goal(agent, step_s)
            return
        start, end = self.leg
        forward = (end - start) / abs(end - start)
        local = (agent.place - end) / forward  # along the leg from its end, and to its left
        if self.off_footway and self._fits:
            behind_m = -local.real - abs(end - start)
            self.off_footway = max(abs(local.imag), local.real, behind_m) > HALF_WIDTH_M + 1e-6
        velocity = self.push / forward
        # Whoever has begun to wait goes on waiting, though others nudge them back a little.
        near_m = self._short_m + (0.5 if agent.speed_mps == 0 else 0)
        if local.real < -near_m and not self._at_corner:
            drift = min(max(-self.keeps_m - local.imag, -1.5), 1.5)
            velocity += self.speed_mps + 0.4j * drift
            agent.face(forward * (velocity + self.speed_mps), step_s)
            agent.speed_mps = abs(velocity)
        elif self._next_leg(start, end):
            agent.speed_mps = self.speed_mps
            self.move(agent, step_s)
            return
        else:
            agent.face(self._corners[0] - end, step_s)
            agent.speed_mps = 0.0
        moved, most = local + velocity * step_s, max(HALF_WIDTH_M, abs(local.imag))
        furthest = max(HALF_WIDTH_M, local.real)
        moved = complex(min(moved.real, furthest), min(max(moved.imag, -most), most))
        agent.place = end + moved * forward
        agent.travelled_m += agent.speed_mps * step_s

    def _head_to_goal(self, agent: Agent, step_s: float) -> None:
        assert self.goal is not None
        offset = self.goal - agent.place
        distance = min(self.speed_mps * step_s, abs(offset))
        agent.speed_mps, self.arrived = distance / step_s, abs(offset) - distance < 1e-9
        if distance > 1e-9:
            if abs(offset) > 1:  # nearer than that, others must not keep it from arriving
                offset = offset / abs(offset) * self.speed_mps + self.push
            agent.face(offset, step_s)
            agent.place += offset / abs(offset) * distance
            agent.travelled_m += distance


def set_repulsion(walkers: list[tuple[Agent, Walker]], others: list[Agent]) -> None:
    """Set each walker's push: aside from whoever is ahead, and away from whoever is close."""
    places = np.array([agent.place for agent in others])
    own = np.array([agent.place for agent, _ in walkers])
    apart = places - own[:, None]
    who, whom = np.nonzero((abs(apart.real) < 2.2) & (abs(apart.imag) < 2.2) & (apart != 0))
    offset = apart[who, whom]
    heading = np.array([agent.heading for agent, _ in walkers])[who]
    moving = np.array([agent.speed_mps > 0 for agent, _ in walkers])[who]
    local = offset / heading
    in_the_way = moving & (local.real > 0) & (abs(local.imag) < 0.65)
    aside = np.where(local.imag > -0.05, -0.55j, 0.55j) * heading * in_the_way
    away = -offset / abs(offset) * 3 * (0.75 - abs(offset)).clip(0)
    pushes = np.zeros(len(walkers), complex)
    np.add.at(pushes, who, aside + away)
    pushes /= np.maximum(abs(pushes), 1)
    for (_, walker), push in zip(walkers, pushes.tolist(), strict=True):
        walker.push = push
