"""Keep pedestrians out of other actors and the scenery, and lead them round what is in the way."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nameframe_core.world.agents.agents import Agent
from nameframe_core.world.agents.pathfinding import OccupancyGrid, personal_space_m
from nameframe_core.world.agents.walking import Walker
from nameframe_core.world.placement.collisions import Placement
from nameframe_core.world.scenes.static import StaticScene

_NOTICE_M = 1.5
_HEADWAY_S = 0.6  # that is left in front of a moving vehicle
_REACHES_M = (6.0, 18.0, 54.0)  # of the grids that are tried; the last only for one who has a goal
_SLACK_M = 0.1  # by which a path's follower may cut a corner
_STRIDE_M = 0.25  # by which a leading foot needs more room than a shoulder
_LOOK_AHEAD_M = 0.3
_PROBE_M = 0.25
_MAX_PLANS = 4  # from one spot, before the way counts as closed


class Detour:
    """A controller that follows a walker, and takes over while its way is blocked."""

    def __init__(self, walker: Walker, scene: StaticScene) -> None:
        self._walker, self._scene = walker, scene
        self.near: list[Agent] = []
        self.others: Sequence[Agent] = []
        self.path: list[complex] = []
        self._blocked_by = 0
        self._falls_short = False  # of where the walker wanted to be
        self._planned_at, self._plans = complex(np.inf), 0

    def move(self, agent: Agent, step_s: float) -> None:
        if self.path:
            self._follow(agent, step_s)
            return
        walker, start, travelled_m = self._walker, agent.place, agent.travelled_m
        walker.move(agent, step_s)
        if agent.place == start or (blocker := self._blocker(agent, start, agent.place)) is None:
            return
        was_walking = agent.speed_mps > 0
        agent.place, agent.travelled_m, agent.speed_mps = start, travelled_m, 0.0
        walker.arrived = False
        if was_walking:
            self._blocked(agent, blocker)

    def _blocker(
        self, agent: Agent, start: complex, end: complex, on_path: bool = False
    ) -> int | None:
        """The id of what a step would come too close to. A step away is always free."""
        walker, wanted_m = self._walker, personal_space_m(agent) - on_path * _SLACK_M
        for other in self.near:
            least_m = wanted_m
            if other.speed_mps:
                ahead_m = other.speed_mps * _HEADWAY_S
                place = other.place + other.heading * ahead_m / 2
                other = replace(other, place=place, length_m=other.length_m + abs(ahead_m))
            elif walker.goal is not None and abs(walker.goal - start) < 1:  # it was sent this close
                gap_m = other.gap_m(walker.goal) - 1e-6
                least_m = min(least_m, gap_m) if gap_m > agent.length_m / 2 else least_m
            gap_m = other.gap_m(end)
            if least_m == wanted_m and not on_path:
                gap_m = min(gap_m, other.gap_m(end + (end - start) / abs(end - start) * _STRIDE_M))
            if gap_m < min(other.gap_m(start), least_m):
                return other.id
        if not walker.off_footway:
            return None
        # The box is square, so that one can always turn away. One that touches already shrinks.
        for share in (0.7, 0.4) if on_path else (1, 0.7, 0.4):
            if not (met := self._touching(agent, end, share)):
                return None
            if met := met - self._touching(agent, start, share):
                return min(met)
        return None

    def _touching(self, agent: Agent, place: complex, share: float) -> set[int]:
        side = share * max(agent.length_m, agent.width_m)
        position = np.array([place.real, place.imag, self._scene.height_m(place)])
        box = Placement(position, 0.0, np.array([side, side, agent.height_m]))
        return self._scene.scenery.touching(box)

    def _blocked(self, agent: Agent, blocker: int) -> None:
        """Wait for what moves, and plan a way round what does not."""
        self.path, self._blocked_by = [], blocker
        if any(other.id == blocker and other.speed_mps for other in self.near):
            return
        if abs(agent.place - self._planned_at) > 0.3:
            self._planned_at, self._plans = agent.place, 0
        self._plans += 1
        if self._plans > _MAX_PLANS:
            self._plans = 0
            self._walker.give_up(agent.place, blocker)
        else:
            self._plan(agent)

    def _plan(self, agent: Agent) -> None:
        """To the first clear metre of the walker's own line, or else to near its end."""
        start, end = self._walker.line(agent.place)
        line = np.linspace(start, end, int(abs(end - start) / _PROBE_M) + 2)
        line = line[min(round(1.5 / _PROBE_M), len(line) - 1) :]
        obstacles = [
            other
            for other in self.others
            if other is not agent and not other.speed_mps and _meets(agent, other)
            if other.gap_m(agent.place)  # one that it is inside cannot be gone round
        ]
        for reach_m in _REACHES_M[: None if self._walker.goal is not None else -1]:
            near = [other for other in obstacles if other.gap_m(agent.place) < 1.5 * reach_m]
            grid = OccupancyGrid(agent, near, self._scene, reach_m)
            reached = np.pad(grid.reaches(line), (0, 3), "edge")
            clear = np.flatnonzero(np.convolve(reached, np.ones(4), "valid") == 4)
            if len(clear) or grid.is_enclosed or grid.is_occupied(end):
                break
        self._falls_short, self._walker.off_footway = not len(clear), True
        self.path = grid.path_towards(line[clear[0]] if len(clear) else end)

    def _follow(self, agent: Agent, step_s: float) -> None:
        walker, path, start = self._walker, self.path, agent.place
        while len(path) > 1 and (
            abs(path[0] - start) < _LOOK_AHEAD_M or abs(path[1] - start) <= abs(path[0] - start)
        ):
            del path[0]
        offset = path[0] - start
        last_m = max(walker.speed_mps * step_s, 0 if self._falls_short else _LOOK_AHEAD_M)
        if len(path) == 1 and abs(offset) <= last_m:
            self.path = []
            if self._falls_short:
                is_free = self._blocker(agent, start, path[0], on_path=True) is None
                agent.place, agent.speed_mps = path[0] if is_free else start, 0.0
                walker.give_up(agent.place, self._blocked_by)
            else:
                self.move(agent, step_s)
            return
        onward = offset / abs(offset) * walker.speed_mps
        for velocity in (onward + walker.push * (len(path) > 1), onward):
            blocker = self._blocker(agent, start, start + velocity * step_s, on_path=True)
            if blocker is None:
                agent.face(velocity + onward, step_s)
                agent.place, agent.speed_mps = start + velocity * step_s, abs(velocity)
                agent.travelled_m += agent.speed_mps * step_s
                return
        assert blocker is not None
        agent.speed_mps = 0.0
        self._blocked(agent, blocker)


def _meets(agent: Agent, other: Agent) -> bool:
    """Whether they are at one height, and `other` is no pedestrian who steps aside in turn."""
    if isinstance(other.controller, Walker):
        return other.controller.arrived
    if other.walks and other.in_traffic:
        return False
    return bool(other.controller) or -other.height_m < other.lift_m < agent.height_m


def find_detours(
    walkers: Sequence[tuple[Agent, Walker]],
    agents: Sequence[Agent],
    earlier: dict[Walker, Detour],
    scene: StaticScene,
) -> dict[Walker, Detour]:
    """One for each walker that has anything to look out for.

    The footways are clear of the scenery, and of vehicles that keep to the rules of the road.
    """
    obstacles = [
        agent
        for agent in agents
        if (
            agent.controller.arrived
            if isinstance(agent.controller, Walker)
            else not agent.in_traffic
        )
    ]
    detours = {}
    for others, off_footway in ((obstacles, False), (agents, True)):
        group = [pair for pair in walkers if pair[1].off_footway == off_footway]
        if not (group and others):
            continue
        places = np.array([agent.place for agent, _ in group])[:, None]
        radii = [abs(complex(o.length_m, o.width_m)) / 2 + abs(o.speed_mps) for o in others]
        spaces = np.array([[personal_space_m(agent) + _NOTICE_M] for agent, _ in group])
        near = abs(places - [other.place for other in others]) - radii < spaces
        for number in np.flatnonzero(near.any(axis=1)).tolist():
            agent, walker = group[number]
            detour = detours[walker] = earlier.get(walker) or Detour(walker, scene)
            close = (others[n] for n in np.flatnonzero(near[number]).tolist())
            detour.near = [other for other in close if other is not agent and _meets(agent, other)]
            detour.others = agents
    return detours
