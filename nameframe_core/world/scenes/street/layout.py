"""The town's plan: a grid of two-way streets, with a signalled junction at the origin."""

from bisect import bisect
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, product

import numpy as np

from nameframe_core.world.agents.roads import CYCLE_S, Crossing, Footways, Junction, Lane, Roads
from nameframe_core.world.scenes.street.relief import Relief
from nameframe_core.world.scenes.street.streets import BAY_LENGTH_M, KERB_RADIUS_M, Section, Street

WAYS = (1, 1j, -1, -1j)
OPEN_M = 29.0  # about the origin stand only poles, so that a camera there has a view in any town
STALL_M, STALL_DEPTH_M = 2.7, 7.0  # of a driveway, or a place in a car park
_TURNING_MPS, _FOOTWAY_LEG_M = 5.0, 8.0


@dataclass(frozen=True)
class District:
    blocks_m: tuple[int, int]  # the least and the most from junction to junction
    speed_mps: float
    sidewalk_m: float
    lot_m: tuple[float, float]  # along the street, and back from it
    uses: dict[str, float]  # the share of the lots for each
    is_rural: bool = False  # it has shoulders and paths in place of bays, kerbs and sidewalks


DISTRICTS = {
    "downtown": District((62, 86), 9.5, 4.5, (15.5, 13), {"terrace": 0.94, "car park": 0.06}),
    "suburb": District(
        (85, 120), 9.0, 4.0, (17, 19), {"house": 0.72, "green": 0.16, "car park": 0.12}
    ),
    "country": District(
        (170, 230),
        10.5,
        3.8,
        (26, 22),
        {"wood": 0.42, "field": 0.33, "green": 0.15, "house": 0.1},
        True,
    ),
}


@dataclass(frozen=True)
class Character:
    """A town's drawn values, as a scenario's `town` names them."""

    district: str = "downtown"
    lanes: int = 1
    lane_width: float = 3.5
    bends: float = 0.0
    slope: float = 0.0
    wear: float = 0.3


@dataclass(frozen=True)
class Lot:
    """A plot on the right of a street."""

    street: Street
    start_m: float
    end_m: float
    use: str

    @property
    def stalls_m(self) -> list[float]:
        """Along the street, to the middle of each place in which a car can park."""
        count = {"house": 1, "car park": int((self.end_m - self.start_m - 1) / STALL_M)}
        return [self.start_m + 0.5 + (n + 0.5) * STALL_M for n in range(count.get(self.use, 0))]


class Town:
    def __init__(self, random: np.random.Generator, character: Character) -> None:
        self.character, self.district = character, DISTRICTS[character.district]
        district, bends = self.district, character.bends
        kerb_height_m = 0.0 if district.is_rural else 0.14
        self.section = Section(
            character.lanes, character.lane_width, district.sidewalk_m, kerb_height_m
        )
        room_m = 2 * self.section.edge_m - 7 + (0 if district.is_rural else 45 * bends)
        blocks = random.integers(*district.blocks_m, (2, 3)) + float(round(room_m))
        # Of the streets that run north and south, and of those that run east and west.
        self.xs, self.ys = ((-a, 0.0, b, b + c) for a, b, c in blocks.tolist())
        centres = enumerate(complex(x, y) for y, x in product(self.ys, self.xs))
        self.junctions = tuple(Junction(n, at, random.uniform(0, CYCLE_S)) for n, at in centres)
        self.streets: dict[tuple[Junction, complex], Street] = {}  # by start and way
        straight_m = self.section.frontage_m + district.lot_m[1]
        for a, way in product(self.junctions, WAYS[:2]):
            if b := self.neighbour(a, way):
                bend = bends * random.choice([-1, 1]) * random.uniform(0.5, 1)
                shape = (bend, 0.0) if random.random() < 0.65 else (0.0, 0.85 * bend)
                self.streets[a, way] = street = Street(a, b, straight_m, *shape)
                self.streets[b, -way] = street.reversed()
        corners = self.junctions[0].centre, self.junctions[-1].centre
        self.relief = Relief.drawn(*corners, character.slope, random)
        self.lots = [lot for street in self.streets.values() for lot in self._lots(street, random)]

    def neighbour(self, junction: Junction, way: complex) -> Junction | None:
        row, column = divmod(junction.number, len(self.xs))
        row, column = row + round(way.imag), column + round(way.real)
        inside = 0 <= row < len(self.ys) and 0 <= column < len(self.xs)
        return self.junctions[row * len(self.xs) + column] if inside else None

    def is_inner(self, street: Street) -> bool:
        """Whether a block lies on its right, and not the open land."""
        return (street.start, street.way * -1j) in self.streets

    def _lots(self, street: Street, random: np.random.Generator) -> list[Lot]:
        """At a corner, the plot belongs to the street that runs east and west."""
        (width_m, depth_m), uses = self.district.lot_m, self.district.uses
        start_m = end_m = self.section.frontage_m + depth_m * bool(street.way.imag)
        if not self.is_inner(street):
            beyond_m = self.section.frontage_m + depth_m * bool(street.way.real)
            start_m = 0 if self.neighbour(street.start, -street.way) else -beyond_m
            end_m = 0 if self.neighbour(street.end, street.way) else -beyond_m
        length_m = street.length_m - start_m - end_m
        shares = random.uniform(0.85, 1.15, max(round(length_m / width_m), 1))
        ends = start_m + np.r_[0, shares.cumsum()] / shares.sum() * length_m
        lots = []
        for start, end in pairwise(ends.tolist()):
            use = str(random.choice(list(uses), p=list(uses.values())))
            is_central = abs(street.at((start + end) / 2)) < OPEN_M + width_m
            lots.append(Lot(street, start, end, next(iter(uses)) if is_central else use))
        return lots

    def away_m(self, place: complex) -> float:
        """From the middle of the nearest street, by a measure that rounds the kerb's corners."""
        x, y, count = place.real, place.imag, len(self.xs)
        column, row = (
            min(range(count), key=lambda n: abs(at - lines[n]))
            for at, lines in ((x, self.xs), (y, self.ys))
        )
        west, south, gaps = bisect(self.xs, x) - 1, bisect(self.ys, y) - 1, []
        if 0 <= west < count - 1:
            gaps.append(self.streets[self.junctions[row * count + west], 1].distance_m(place))
        if 0 <= south < count - 1:
            gaps.append(self.streets[self.junctions[south * count + column], 1j].distance_m(place))
        if not gaps:
            return max(abs(x - self.xs[column]), abs(y - self.ys[row]))
        inset = self.section.kerb_m + KERB_RADIUS_M
        if len(gaps) == 1 or max(gaps) > inset:
            return min(gaps)
        return inset - abs(complex(inset - gaps[0], inset - gaps[1]))

    def height_m(self, place: complex) -> float:
        return float(self.relief.height_m(place) + self.section.rise_m(self.away_m(place)))

    def bays_m(self, street: Street) -> list[float]:
        """Along it, to the middle of each parking bay."""
        first_m, middle_m = self.section.stop_m + 7.5, street.length_m / 2
        count = int(2 * (middle_m - first_m) / BAY_LENGTH_M) + 1
        every = 4 if self.district.is_rural else 1
        return [middle_m + (n - (count - 1) / 2) * BAY_LENGTH_M for n in range(0, count, every)]

    def _bays(self) -> tuple[tuple[complex, complex], ...]:
        section = self.section
        bays = [
            (complex(street.at(along_m, section.edge_m + 1.2)), street.heading(along_m))
            for street in self.streets.values()
            for along_m in self.bays_m(street)
        ]
        behind_m = section.frontage_m + STALL_DEPTH_M - 2.9
        for lot in self.lots:
            for along_m in lot.stalls_m:
                inwards = lot.street.heading(along_m) * (1j if int(along_m) % 3 == 0 else -1j)
                bays.append((complex(lot.street.at(along_m, behind_m)), inwards))
        return tuple(bays)

    @cached_property
    def roads(self) -> Roads:
        """Traffic keeps its lane's number through a junction."""
        section, speed_mps = self.section, self.district.speed_mps
        crossings = {(a, way): Crossing(a, int(not way.imag)) for a, way in self.streets}
        lanes = {}
        for street, number in product(self.streets.values(), range(section.lanes)):
            along = np.linspace(
                section.stop_m, street.length_m - section.stop_m, 2 if street.is_straight else 400
            )
            lane = Lane.through(street.at(along, section.lane_middle_m(number)), speed_mps)
            lanes[street.start, street.way, number], lane.junction = lane, street.end
        for (a, way, number), lane in lanes.items():
            b = self.streets[a, way].end
            for turn, onward in (("left", way * 1j), ("straight", way), ("right", way * -1j)):
                if beyond := lanes.get((b, onward, number)):
                    link = _link(lane, way, beyond, onward)
                    link.source, link.turn, link.exits = lane, turn, {"straight": beyond}
                    link.crossings = crossings[b, -way], crossings[b, onward]
                    link.is_usual = number == {"left": 0, "right": section.lanes - 1}.get(
                        turn, number
                    )
                    lane.exits[turn] = link
        return Roads(tuple(lanes.values()), self.junctions, self._bays(), self._footways(crossings))

    def _footways(self, crossings: dict[tuple[Junction, complex], Crossing]) -> Footways:
        ways: Footways = {}
        footway_m = self.section.footway_m

        def corner(junction: Junction, way: complex, x: int, y: int) -> complex:
            return junction.centre + way * complex(x, y) * footway_m

        def join(a: complex, b: complex, crossing: Crossing | None) -> None:
            ways.setdefault(a, {})[b] = ways.setdefault(b, {})[a] = crossing

        for junction, way in product(self.junctions, WAYS):
            join(
                corner(junction, way, 1, -1),
                corner(junction, way, 1, 1),
                crossings.get((junction, way)),
            )
        for (a, way), street in self.streets.items():
            end_m = street.length_m - street.straight_m
            count = (
                0 if street.is_straight else int((end_m - street.straight_m) / _FOOTWAY_LEG_M) + 2
            )
            bend = street.at(np.linspace(street.straight_m, end_m, count), footway_m).tolist()
            for start, end in pairwise(
                [corner(a, way, 1, -1), *bend, corner(street.end, way, -1, -1)]
            ):
                join(start, end, None)
        return ways


def _link(lane: Lane, way: complex, beyond: Lane, onward: complex) -> Lane:
    start, end = lane.points[-1], beyond.points[0]
    if way == onward:
        return Lane.through(np.array([start, end]), lane.speed_mps)
    centre = start + onward * ((end - start) / onward).real
    quarter = np.exp(np.linspace(0, 1, 60) * np.log(complex(onward / way)))
    return Lane.through(centre + (start - centre) * quarter, _TURNING_MPS)
