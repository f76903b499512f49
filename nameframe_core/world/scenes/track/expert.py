"""The expert driver, who laps the course in a set time by whichever branches were drawn."""

import math
from typing import Any

import numpy as np

from nameframe_core.world.agents.agents import MOST_STEER_RAD, WHEELBASE_SHARE, Agent, roll
from nameframe_core.world.agents.driving import BRAKE_MPS2
from nameframe_core.world.agents.roads import Lane

NAME = "expert"
LAP_S = 40.0  # whatever the route, so that every lap has the same number of frames
_AIM_M = 5.0
_NOISE_LASTS_S = 0.6
_NOISE_FADES_M = 0.7  # off the line, so that no noise takes the car out of its lane
_PULL_MPS2 = 2.4
_COMMAND_AHEAD_M = 20.0
_WAYPOINTS_M = (5, 10, 15, 20, 25)


class Expert:
    def __init__(
        self, course: tuple[dict[str, Lane], ...], steer_noise: float, random: np.random.Generator
    ) -> None:
        names = [list(stretch)[random.integers(len(stretch))] for stretch in course]
        lanes = [stretch[name] for stretch, name in zip(course, names, strict=True)]
        starts = np.cumsum([0, *(lane.length for lane in lanes)]).tolist()
        self._forks = [(starts[n], name) for n, name in enumerate(names) if len(course[n]) > 1]
        self.line = Lane.through(np.concatenate([lane.points for lane in lanes]), 0.0)
        self.speed_mps = self.line.length / LAP_S
        self._steer_noise, self._random = steer_noise, random
        self._time_s = self._progress_m = self._noise = self._offset_m = 0.0
        self.weave_m = 1.2 if steer_noise else 0.5  # the most that its box strays from its line
        self.free_m = math.inf  # to whatever is in its way
        self._limit_mps = math.inf

    def ahead(self, distances_m: np.ndarray) -> np.ndarray:
        along_m = (self._progress_m + distances_m) % self.line.length
        return np.interp(along_m, self.line.along, self.line.points)

    def _at(self, along_m: float) -> complex:
        return self.line.at(along_m % self.line.length)

    def _steers(self, agent: Agent) -> tuple[float, float]:
        """What the expert would steer, and that with the noise."""
        wheelbase = WHEELBASE_SHARE * agent.length_m
        rear = agent.place - agent.heading * wheelbase / 2
        aim = (self._at(self._progress_m + _AIM_M - wheelbase / 2) - rear) / agent.heading
        wanted = math.atan(2 * wheelbase * aim.imag / abs(aim) ** 2) / MOST_STEER_RAD
        heading_off = (agent.heading / self.line.heading(self._progress_m % self.line.length)).imag
        room = max(1 - ((abs(self._offset_m) + 3 * abs(heading_off)) / _NOISE_FADES_M) ** 2, 0)
        return wanted, min(max(wanted + self._noise * self._steer_noise * room, -1), 1)

    def move(self, agent: Agent, step_s: float) -> None:
        agent.speed_mps = self.speed_mps + (self.speed_mps * self._time_s - self._progress_m)
        free_m = max(self.free_m, 0)
        braking_mps = min(math.sqrt(2 * BRAKE_MPS2 * free_m), free_m / step_s)
        self._limit_mps = min(self._limit_mps + _PULL_MPS2 * step_s, braking_mps)
        agent.braking = braking_mps < agent.speed_mps
        if self._limit_mps < agent.speed_mps:  # the time that it loses is not made up
            agent.speed_mps = self._limit_mps
            self._time_s -= step_s * (1 - agent.speed_mps / self.speed_mps)
        self.free_m -= agent.speed_mps * step_s
        roll(agent, self._steers(agent)[1], step_s)
        self._time_s += step_s
        guess = self._progress_m + agent.speed_mps * step_s
        off = (agent.place - self._at(guess)) / self.line.heading(guess % self.line.length)
        self._progress_m, self._offset_m = guess + off.real, off.imag
        kept = math.exp(-step_s / _NOISE_LASTS_S)
        self._noise = kept * self._noise + math.sqrt(1 - kept * kept) * self._random.normal()

    def route(self, agent: Agent) -> dict[str, Any]:
        """Its progress along the lap, and its steering."""
        wanted, steered = self._steers(agent)
        along = self._progress_m % self.line.length
        near = (name for at, name in self._forks if abs(at - along) < _COMMAND_AHEAD_M)
        waypoints = (self._at(along + distance) for distance in _WAYPOINTS_M)
        return {
            "branches": [name for _, name in self._forks],
            "command": next(near, "follow"),
            "length_m": round(self.line.length, 4),
            "progress_m": round(self._progress_m, 4),
            "offset_m": round(self._offset_m, 4),
            "waypoints": [[round(p.real, 4), round(p.imag, 4)] for p in waypoints],
            "steer": round(steered, 6),
            "expert_steer": round(wanted, 6),
        }
