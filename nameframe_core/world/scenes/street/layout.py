"""The town's plan: a grid of two-way streets, with a signalled junction at the origin."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, product

import numpy as np

from nameframe_core.world.agents.roads import CYCLE_S, Crossing, Footways, Junction, Lane, Roads

# Metres from the middle of a street.
LANE_M, LANE_EDGE_M, BAY_M, KERB_M, FOOTWAY_M, FRONTAGE_M = 1.75, 3.5, 4.7, 5.8, 8.2, 10.3
STOP_LINE_M = 11.5  # from the middle of a junction
KERB_HEIGHT_M, KERB_RADIUS_M = 0.14, 3.0
BAY_LENGTH_M = 6.0
WAYS = (1, 1j, -1, -1j)
_SPEED_MPS, _TURNING_MPS = 9.5, 5.0
_FIRST_BAY_M = 19.0


@dataclass(frozen=True)
class Town:
    xs: tuple[float, ...]  # of the streets that run north and south
    ys: tuple[float, ...]
    junctions: tuple[Junction, ...]

    @classmethod
    def drawn(cls, random: np.random.Generator) -> "Town":
        xs, ys = (
            (-a, 0.0, b, b + c)
            for a, b, c in random.integers(62, 86, (2, 3)).astype(float).tolist()
        )
        centres = enumerate(complex(x, y) for y, x in product(ys, xs))
        return cls(xs, ys, tuple(Junction(n, at, random.uniform(0, CYCLE_S)) for n, at in centres))

    def neighbour(self, junction: Junction, way: complex) -> Junction | None:
        row, column = divmod(junction.number, len(self.xs))
        row, column = row + round(way.imag), column + round(way.real)
        inside = 0 <= row < len(self.ys) and 0 <= column < len(self.xs)
        return self.junctions[row * len(self.xs) + column] if inside else None

    @cached_property
    def streets(self) -> list[tuple[Junction, Junction, complex]]:
        """Each in both directions: from, to and which way."""
        pairs = ((a, self.neighbour(a, way), way) for a in self.junctions for way in WAYS)
        return [(a, b, way) for a, b, way in pairs if b]

    def blocks(self) -> list[tuple[complex, complex]]:
        """The junctions at the south-west and the north-east of each."""
        spans = product(pairwise(self.xs), pairwise(self.ys))
        return [(complex(x0, y0), complex(x1, y1)) for (x0, x1), (y0, y1) in spans]

    def height_m(self, place: complex) -> float:
        x, y = place.real, place.imag
        outside = max(self.xs[0] - x, x - self.xs[-1], self.ys[0] - y, y - self.ys[-1])
        if outside > 0:
            return KERB_HEIGHT_M if KERB_M < outside < KERB_M + 20 else 0.0
        inset = KERB_M + KERB_RADIUS_M
        dx, dy = min([abs(x - each) for each in self.xs]), min([abs(y - each) for each in self.ys])
        raised = abs(complex(max(inset - dx, 0), max(inset - dy, 0))) < KERB_RADIUS_M
        return KERB_HEIGHT_M if raised else 0.0

    @cached_property
    def roads(self) -> Roads:
        crossings = {(a, way): Crossing(a, int(not way.imag)) for a, _, way in self.streets}
        lanes, bays = {}, []
        for a, b, way in self.streets:
            start = a.centre + way * complex(STOP_LINE_M, -LANE_M)
            end = b.centre + way * complex(-STOP_LINE_M, -LANE_M)
            lanes[a, way] = Lane.through(np.array([start, end]), _SPEED_MPS)
            lanes[a, way].junction = b
            bays += [(a.centre + way * complex(s, -BAY_M), way) for s in bay_centres(a, b)]
        for a, b, way in self.streets:
            lane = lanes[a, way]
            for turn, onward in (("left", way * 1j), ("straight", way), ("right", way * -1j)):
                if beyond := lanes.get((b, onward)):
                    link = _link(lane.points[-1], way, beyond.points[0], onward)
                    link.source, link.turn, link.exits = lane, turn, {"straight": beyond}
                    link.crossings = crossings[b, -way], crossings[b, onward]
                    lane.exits[turn] = link
        return Roads(tuple(lanes.values()), self.junctions, tuple(bays), self._footways(crossings))

    def _footways(self, crossings: dict[tuple[Junction, complex], Crossing]) -> Footways:
        ways: Footways = {}

        def corner(junction: Junction, way: complex, x: int, y: int) -> complex:
            return junction.centre + way * complex(x, y) * FOOTWAY_M

        for junction, way, side in product(self.junctions, WAYS, (-1, 1)):
            here = ways.setdefault(corner(junction, way, 1, side), {})
            here[corner(junction, way, 1, -side)] = crossings.get((junction, way))
            if other := self.neighbour(junction, way):
                here[corner(other, way, -1, side)] = None
        return ways


def bay_centres(a: Junction, b: Junction) -> list[float]:
    """Metres from `a` towards `b`."""
    length = abs(b.centre - a.centre)
    count = int((length - 2 * _FIRST_BAY_M) / BAY_LENGTH_M) + 1
    return [length / 2 + (n - (count - 1) / 2) * BAY_LENGTH_M for n in range(count)]


def _link(start: complex, way: complex, end: complex, onward: complex) -> Lane:
    if way == onward:
        return Lane.through(np.array([start, end]), _SPEED_MPS)
    centre = start + onward * ((end - start) / onward).real
    quarter = np.exp(np.linspace(0, 1, 60) * np.log(complex(onward / way)))
    return Lane.through(centre + (start - centre) * quarter, _TURNING_MPS)
