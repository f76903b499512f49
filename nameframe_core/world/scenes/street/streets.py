"""One street: its cross-section, and its middle line from junction to junction."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from nameframe_core.world.agents.roads import Junction

KERB_RADIUS_M, BAY_LENGTH_M, VERGE_M = 3.0, 6.0, 1.5
_MARGIN_M = 2.3  # between the lanes and the kerb: parking bays, or a shoulder
_TIGHTEST_M = 62.0  # the radius of a bend, round which a bus still keeps its lane


@dataclass(frozen=True)
class Section:
    """What all the streets of a town share. Distances are from the middle line."""

    lanes: int  # in each direction
    lane_m: float
    sidewalk_m: float
    kerb_height_m: float

    def lane_middle_m(self, number: int) -> float:
        return (number + 0.5) * self.lane_m

    @cached_property
    def edge_m(self) -> float:
        return self.lanes * self.lane_m

    @cached_property
    def kerb_m(self) -> float:
        return self.edge_m + _MARGIN_M

    @cached_property
    def furniture_m(self) -> float:
        return self.kerb_m + 0.55

    @cached_property
    def footway_m(self) -> float:
        """Also from the middle of a junction to its crossings."""
        return self.kerb_m + 2.4

    @cached_property
    def frontage_m(self) -> float:
        return self.kerb_m + self.sidewalk_m

    @cached_property
    def stop_m(self) -> float:
        """From the middle of a junction."""
        return self.kerb_m + 5.7

    def rise_m(self, away_m: Any) -> Any:
        """Of the surface above the road's. Behind the sidewalk, a verge slopes down again."""
        sloping = 1 - (away_m - self.frontage_m) / VERGE_M
        share = (1 + abs(sloping) - abs(sloping - 1)) / 2
        return self.kerb_height_m * share * (away_m > self.kerb_m)


@dataclass(frozen=True, eq=False)
class Street:
    """In one direction. A place on it is so far `along` the line between its ends, and `right`."""

    start: Junction
    end: Junction
    straight_m: float  # at each end
    bulge: float = 0.0  # to the left, from -1 to 1
    swerve: float = 0.0  # to the left and then to the right

    @cached_property
    def length_m(self) -> float:
        return abs(self.end.centre - self.start.centre)

    @cached_property
    def way(self) -> complex:
        return (self.end.centre - self.start.centre) / self.length_m

    @property
    def is_straight(self) -> bool:
        return not (self.bulge or self.swerve)

    def reversed(self) -> "Street":
        return Street(self.end, self.start, self.straight_m, -self.bulge, self.swerve)

    def _middle(self, along_m: Any) -> tuple[Any, Any]:
        """Its offset to the left, and its direction relative to `way`."""
        if self.is_straight:
            return 0.0, 1.0
        span = self.length_m - 2 * self.straight_m
        most = min(span**2 / (2 * math.pi**2 * _TIGHTEST_M), 0.13 * span)
        turn = math.pi * np.clip((along_m - self.straight_m) / span, 0, 1)
        sin, cos = np.sin(turn), np.cos(turn)
        side = self.bulge + self.swerve * cos
        slope = most * math.pi / span * sin * (2 * cos * side - self.swerve * sin**2)
        return most * sin**2 * side, (1 + 1j * slope) / np.hypot(1, slope)

    def at(self, along_m: Any, right_m: Any = 0.0) -> Any:
        left_m, heading = self._middle(along_m)
        return self.start.centre + self.way * (along_m + 1j * (left_m - heading * right_m))

    def heading(self, along_m: float) -> complex:
        return complex(self.way * self._middle(along_m)[1])

    def distance_m(self, place: complex) -> float:
        """From its middle line."""
        local = (place - self.start.centre) / self.way
        along_m, offset = local.real, 1j * local.imag
        for _ in range(0 if self.is_straight else 3):
            left_m, heading = self._middle(along_m)
            offset = (local - along_m - 1j * left_m) / heading
            along_m += offset.real * heading.real
        return float(abs(offset.imag))
