"""An actor's state of motion, and the controls by which a script moves it."""

import cmath
import math
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

MOST_STEER_RAD = math.radians(35)
WHEELBASE_SHARE = 0.6  # of a vehicle's length, with the axles evenly about its middle
_PULL_MPS2, _BRAKE_MPS2, _DRAG_PER_S = 4.0, 8.0, 0.12
_TURN_RAD_S = 5.0


class Controller(Protocol):
    def move(self, agent: "Agent", step_s: float) -> None: ...


@dataclass(eq=False)
class Agent:
    id: int
    place: complex
    heading: complex  # of length 1
    length_m: float
    width_m: float
    height_m: float
    walks: bool
    top_speed_mps: float = math.inf  # on autopilot
    keeps_right_m: float = 0.0  # of the middle of its lane
    lift_m: float = 0.0  # above the ground; one that has a controller is on it
    in_traffic: bool = False  # it is in a lane, in a bay or on a footway, and keeps to their rules
    speed_mps: float = 0.0
    travelled_m: float = 0.0
    braking: bool = False
    steer_rad: float = 0.0  # of the front wheels; left is positive
    controller: Controller | None = None  # without one it stands still

    @property
    def yaw_deg(self) -> float:
        return math.degrees(cmath.phase(self.heading))

    def gap_m(self, places: Any) -> Any:
        """From its footprint to one place, or to each of an array. It is 0 within."""
        local = (places - self.place) / self.heading
        along, across = abs(local.real) - self.length_m / 2, abs(local.imag) - self.width_m / 2
        return abs(along + abs(along) + 1j * (across + abs(across))) / 2

    def overlaps(self, other: "Agent", places: np.ndarray, headings: np.ndarray) -> np.ndarray:
        """At each of these poses, whether its footprint would overlap the other's."""
        turn, met = headings / other.heading, np.ones(len(places), bool)
        cos, sin = abs(turn.real), abs(turn.imag)
        for a, b, axes in ((self, other, headings), (other, self, other.heading)):
            local = 2 * (places - other.place) / axes
            met &= abs(local.real) < a.length_m + cos * b.length_m + sin * b.width_m
            met &= abs(local.imag) < a.width_m + sin * b.length_m + cos * b.width_m
        return met

    def face(self, direction: complex, step_s: float) -> None:
        """Turn on the spot, as fast as a person does."""
        most = _TURN_RAD_S * step_s
        self.heading *= cmath.rect(1, min(max(cmath.phase(direction / self.heading), -most), most))


def roll(agent: Agent, steer: float, step_s: float) -> None:
    """Advance by the bicycle model: the rear axle follows the front. Left is positive."""
    wheelbase, distance = WHEELBASE_SHARE * agent.length_m, agent.speed_mps * step_s
    agent.steer_rad = steer * MOST_STEER_RAD
    half_turn = cmath.rect(1, distance * math.tan(agent.steer_rad) / wheelbase / 2)
    rear = agent.place + agent.heading * (distance * half_turn - wheelbase / 2)
    agent.heading *= half_turn**2
    agent.place = rear + agent.heading * wheelbase / 2
    agent.travelled_m += distance


@dataclass(frozen=True)
class VehicleControl:
    throttle: float
    brake: float
    steer: float
    reverse: bool = False

    def move(self, agent: Agent, step_s: float) -> None:
        pull = _PULL_MPS2 * self.throttle * (-1 if self.reverse else 1)
        speed = agent.speed_mps + (pull - _DRAG_PER_S * agent.speed_mps) * step_s
        most = _BRAKE_MPS2 * self.brake * step_s
        agent.speed_mps = speed - min(max(speed, -most), most)
        agent.braking = self.brake > 0
        roll(agent, self.steer, step_s)


@dataclass(frozen=True)
class WalkerControl:
    """Walks one way."""

    direction: complex
    speed_mps: float

    def move(self, agent: Agent, step_s: float) -> None:
        agent.face(self.direction, step_s)
        agent.speed_mps = self.speed_mps
        agent.place += self.direction * self.speed_mps * step_s
        agent.travelled_m += self.speed_mps * step_s
