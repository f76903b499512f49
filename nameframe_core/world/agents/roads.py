"""Lanes, junctions and footways. A place on the ground is the complex number x + iy."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np

Signal = Literal["green", "amber", "red"]
TURNS = ("left", "straight", "right")

_GREEN_S, _AMBER_S, _CLEAR_S = 16.0, 3.0, 1.0
_WALK_S = 4.0  # people set off only early in the green, so that turning traffic gets its turn
_PHASE_S = _GREEN_S + _AMBER_S + _CLEAR_S
CYCLE_S = 2 * _PHASE_S
_SPACING_M = 0.5


@dataclass(frozen=True, eq=False)
class Junction:
    """Its signals serve axis 0 (east and west), and then axis 1 (north and south)."""

    number: int
    centre: complex
    offset_s: float

    def _into_phase_s(self, axis: int, clock_s: float) -> float:
        return (clock_s + self.offset_s - axis * _PHASE_S) % CYCLE_S

    def signal(self, axis: int, clock_s: float) -> Signal:
        into = self._into_phase_s(axis, clock_s)
        return "green" if into < _GREEN_S else "amber" if into < _GREEN_S + _AMBER_S else "red"

    def may_walk(self, axis: int, clock_s: float) -> bool:
        return self._into_phase_s(axis, clock_s) < _WALK_S


@dataclass(frozen=True, eq=False)
class Crossing:
    junction: Junction
    axis: int  # along which people walk over it


@dataclass(eq=False)
class Lane:
    """A stretch of road in one direction, or a link: one way through a junction."""

    points: np.ndarray  # evenly spaced
    speed_mps: float
    exits: dict[str, "Lane"] = field(default_factory=dict)  # by turn
    junction: Junction | None = None  # at whose stop line it ends
    source: "Lane | None" = None  # of a link: the lane that leads into it
    turn: str = "straight"
    crossings: tuple[Crossing, ...] = ()  # that a link passes over
    is_usual: bool = True  # of a link: false for a turn from the far side of the road

    @classmethod
    def through(cls, points: np.ndarray, speed_mps: float) -> "Lane":
        along = np.r_[0, np.cumsum(abs(np.diff(points)))]
        even = np.linspace(0, along[-1], int(along[-1] / _SPACING_M) + 2)
        return cls(np.interp(even, along, points), speed_mps)

    @cached_property
    def along(self) -> np.ndarray:
        return np.r_[0, np.cumsum(abs(np.diff(self.points)))]

    @cached_property
    def length(self) -> float:
        return float(self.along[-1])

    @cached_property
    def _listed(self) -> list[complex]:
        return self.points.tolist()

    @cached_property
    def axis(self) -> int:
        heading = self.heading(self.length)
        return int(abs(heading.imag) > abs(heading.real))

    def at(self, along_m: float) -> complex:
        """Beyond either end, the lane runs straight on."""
        points = self._listed
        place = along_m / self.length * (len(points) - 1)
        before = min(max(int(place), 0), len(points) - 2)
        return points[before] + (points[before + 1] - points[before]) * (place - before)

    def heading(self, along_m: float) -> complex:
        step = self.at(along_m + 0.25) - self.at(along_m - 0.25)
        return step / abs(step)

    def nearest(self, place: complex) -> tuple[float, float]:
        """The distance to the lane, and how far along it that is."""
        number = int(abs(self.points - place).argmin())
        along_m = float(self.along[number])
        along_m += ((place - self._listed[number]) / self.heading(along_m)).real
        along_m = min(max(along_m, 0), self.length)
        return abs(place - self.at(along_m)), along_m


Footways = dict[complex, dict[complex, Crossing | None]]  # corner -> next corner -> what is crossed


@dataclass(frozen=True)
class Roads:
    lanes: tuple[Lane, ...] = ()  # without the links, which their exits lead to
    junctions: tuple[Junction, ...] = ()
    bays: tuple[tuple[complex, complex], ...] = ()  # to park in: place and heading
    footways: Footways = field(default_factory=dict)
    seats: tuple[tuple[complex, complex], ...] = ()  # likewise, to sit on
    stands: tuple[tuple[complex, complex], ...] = ()  # and to stand at, in twos

    def nearest_lane(self, place: complex, length_m: float) -> tuple[Lane, float]:
        """The nearest place at which a vehicle of this length is wholly in one lane."""
        lane = min(self.lanes, key=lambda lane: abs(lane.points - place).min())
        margin = length_m / 2 + 1
        return lane, min(max(lane.nearest(place)[1], margin), lane.length - margin)

    @cached_property
    def pavements(self) -> list[tuple[complex, complex]]:
        """Each footway that crosses no road, in both directions."""
        ways = self.footways
        return [(a, b) for a in ways for b, crossing in ways[a].items() if crossing is None]

    def nearest_pavement(self, place: complex) -> tuple[complex, complex, complex]:
        """Its two corners, with `place` to the right of the way between; and its nearest point."""
        start, end = np.array(self.pavements).T
        local = (place - start) / (end - start)
        foot = start + (end - start) * local.real.clip(0, 1)
        best = int((abs(foot - place) + 1e-6 * (local.imag > 0)).argmin())
        return *self.pavements[best], complex(foot[best])
