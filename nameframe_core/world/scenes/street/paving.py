"""What lies flat in the town: roads with their markings and wear, kerbs, sidewalks and parking."""

from collections import defaultdict
from itertools import pairwise
from typing import Any

import numpy as np

from nameframe_core.world.models.catalog.builder import METAL, MeshBuilder, grid, pick
from nameframe_core.world.models.catalog.textures import pattern_material
from nameframe_core.world.models.meshes import Material, Mesh
from nameframe_core.world.models.surfaces import surface_material
from nameframe_core.world.scenes.street.layout import STALL_DEPTH_M, STALL_M, Lot, Town
from nameframe_core.world.scenes.street.streets import BAY_LENGTH_M, KERB_RADIUS_M, VERGE_M, Street

LAND_M = -0.03  # the height of the land under all this
_PAINT_M = 0.007
_DUST = np.array([0.2, 0.1, -0.08])  # what dirt adds to a grey


class Paver:
    def __init__(self, town: Town, random: np.random.Generator, grass: np.ndarray) -> None:
        self._town, self._section, self._random, self._grass = town, town.section, random, grass
        self._builders: dict[str, MeshBuilder] = defaultdict(MeshBuilder)
        self._wear = wear = town.character.wear
        self._grey = (random.uniform(76, 112) + 22 * wear) * (
            1 + random.uniform(-0.1, 0.25) * _DUST
        )
        worn = "worn " * (wear > 0.5)
        self._asphalt, self._paint = (pattern_material(worn + n) for n in ("asphalt", "marking"))
        self._white = np.array([226, 224, 214]) - 45 * wear
        self._centre_line = self._white * pick(random, ((1, 1, 1),) * 4 + ((1, 0.82, 0.25),))
        self._slabs = pattern_material(
            pick(random, ("paving", "paving", "stone", "brick", "asphalt"))
        )
        self._has_bay_lines = not town.district.is_rural and random.random() < 0.6

    def meshes(self) -> dict[str, Mesh]:
        """By class."""
        town, reach_m = self._town, self._section.kerb_m + KERB_RADIUS_M + 0.3
        disc = np.linspace(0, reach_m, 7)[:, None] * np.exp(1j * np.linspace(0, 2 * np.pi, 25))
        for junction in town.junctions:
            self._sheet("road", junction.centre + disc, -0.008, self._grey, self._asphalt)
        for street in town.streets.values():
            self._carriageway(street)
            self._margins(street)
            self._markings(street)
        for lot in town.lots:
            self._parking(lot)
        return {name: builder.mesh() for name, builder in self._builders.items()}

    def _points(self, places: np.ndarray, z: Any) -> np.ndarray:
        return grid(places.real, places.imag, self._town.relief.height_m(places) + z)

    def _sheet(self, name: str, places: np.ndarray, z: Any, color: Any, material: Material) -> None:
        """Shaded flat. The land's slopes are too gentle for its facets to show."""
        points = self._points(places, z)
        self._builders[name].loft(points, color, material, False, np.zeros(3))

    def _edges(self, street: Street, right_m: Any) -> np.ndarray:
        """A column of places for each distance, as far as where the next street's begin."""
        town, right_m, length_m = self._town, np.asarray(right_m, float), street.length_m
        inset = np.maximum(self._section.kerb_m + KERB_RADIUS_M, right_m) * town.is_inner(street)
        step_m = 2.5 if town.character.slope or not street.is_straight else 6
        share = np.linspace(0, 1, int(length_m / step_m))[:, None]
        side = street.at(inset + share * (length_m - 2 * inset), right_m)
        if town.is_inner(street):
            arc = (inset - right_m) * 1j * np.exp(-0.5j * np.pi * np.linspace(0, 1, 8)[1:, None])
            corner = arc - inset * (1 + 1j)
        elif town.neighbour(street.end, street.way):
            return side
        else:
            corner = right_m * np.array([0.5 - 1j, 1 - 1j, 1 - 0.5j, 1])[:, None]
        return np.r_[side, street.end.centre + street.way * corner]

    def _carriageway(self, street: Street) -> None:
        """Tyres polish two bands of a lane, oil darkens the strip between, and dirt the gutter."""
        section, random, wear = self._section, self._random, self._wear
        across = (np.arange(section.lanes)[:, None] + (0, 0.27, 0.5, 0.73)).ravel() * section.lane_m
        tones = [*(0, 0.07, -0.1, 0.07) * section.lanes, 0, -0.08, -0.02, -0.2]
        margin = [0, 0.2, 0.35, 0.5] if self._town.district.is_rural else [0, 1.2, 1.85, 2.3]
        places = self._edges(street, np.r_[across, section.edge_m + np.array(margin)])
        blotches = random.normal(0, 0.012 + 0.045 * wear, places.shape) + tones * np.full(
            1, 0.5 + wear
        )
        blotches[:, 0] = blotches[[0, -1]] = blotches[-8:] = 0
        color = self._grey * (1 + blotches[..., None])
        color[:, -1] *= 1 + wear * _DUST * random.uniform(0, 2, (len(places), 1))
        self._sheet("road", places, 0, color, self._asphalt)
        first_m, last_m = section.stop_m + 2, street.length_m - section.stop_m - 2
        for layer in range(round(wear * street.length_m / 12)):
            long, wide = random.uniform(1, 9), random.uniform(0.6, 2.2)
            start, left = (
                random.uniform(first_m, last_m - long),
                random.uniform(0.2, section.edge_m - wide),
            )
            patch = street.at(
                np.linspace(start, start + long, 5)[:, None], np.array([left, left + wide])
            )
            tone = self._grey * random.uniform(0.7, 1.15)
            self._sheet(
                "road", patch, 0.003 + 0.0002 * (layer % 10), tone, pattern_material("asphalt")
            )
        if not self._town.district.is_rural:
            cover = street.at(random.uniform(first_m, last_m - 9), random.uniform(0.8, 2.6))
            rings = cover + np.array([[0.36], [0.3], [0]]) * np.exp(
                1j * np.linspace(0, 2 * np.pi, 13)
            )
            self._sheet(
                "manhole", rings, np.array([[0.006], [0.012], [0.013]]), (64, 60, 58), METAL
            )

    def _margins(self, street: Street) -> None:
        section, top = self._section, self._section.kerb_height_m
        kerb_m, back_m, grass = section.kerb_m, section.frontage_m, surface_material("grass")
        stone = (
            np.array([166, 161, 152]) * self._random.uniform(0.8, 1.08) * (1 - 0.15 * self._wear)
        )
        bands: list[tuple[str, list[float], Any, Any, Material]] = [
            (
                "curb",
                [kerb_m, kerb_m, kerb_m + 0.2],
                np.array([-0.01, top, top]),
                stone * 1.08,
                pattern_material("stone"),
            ),
            ("sidewalk", [kerb_m + 0.2, section.footway_m, back_m], top, stone, self._slabs),
        ]
        if self._town.district.is_rural:
            path_m = section.footway_m - 1.3
            bands = [
                (
                    "ground",
                    [section.edge_m + 0.5, kerb_m],
                    0,
                    (140, 126, 104),
                    pattern_material("gravel"),
                ),
                ("terrain", [kerb_m, path_m], 0, self._grass, grass),
                ("sidewalk", [path_m, back_m], 0, stone * 0.85, self._asphalt),
            ]
        bands.append(
            (
                "terrain",
                [back_m, back_m + VERGE_M],
                np.array([top, LAND_M - 0.005]),
                self._grass,
                grass,
            )
        )
        for name, right_m, z, color, material in bands:
            places = self._edges(street, right_m)
            stains = self._random.normal(1, 0.05 * self._wear, (*places.shape, 1))
            self._sheet(name, places, z, stains * color, material)

    def _stripes(
        self, name: str, street: Street, marks: Any, color: Any, z: float = _PAINT_M
    ) -> None:
        """Each mark is its start and end along the street, and its two sides to the right."""
        marks = np.reshape(marks, (-1, 4))
        if not len(marks):
            return
        corners = street.at(marks[:, [0, 1, 1, 0]], marks[:, [2, 2, 3, 3]])
        self._builders[name].quads(self._points(corners, z), color, self._paint)

    def _markings(self, street: Street) -> None:
        """On its right half."""
        section, length_m = self._section, street.length_m
        first_m, line_m = section.stop_m, length_m - section.stop_m

        def line(
            right_m: float, half_m: float, start_m: float, end_m: float, every: int = 1
        ) -> list:
            ends = np.linspace(start_m, end_m, max(round((end_m - start_m) / 3), 1) + 1)
            sides = right_m - half_m, right_m + half_m
            return [(*ends[n : n + 2], *sides) for n in range(every - 1, len(ends) - 1, every)]

        centre = line(0.16, 0.06, first_m, line_m)
        if section.lanes == 1:
            centre = line(0, 0.07, line_m - 9, line_m) + line(0, 0.07, length_m / 2, line_m - 9, 2)
        self._stripes("lane marking", street, centre, self._centre_line)
        ends = np.linspace(0, section.edge_m, 5)
        stop = [(line_m, line_m + 0.45, *sides) for sides in pairwise(ends)]
        self._stripes("stop line", street, stop, self._white)
        marks = []
        for number in range(1, section.lanes):
            marks += line(number * section.lane_m, 0.06, first_m, line_m, 3)
        if self._town.district.is_rural:
            marks += line(section.edge_m, 0.07, first_m, line_m)
        elif self._has_bay_lines:
            bays = np.array(self._town.bays_m(street))
            ends = np.r_[bays[0] - BAY_LENGTH_M / 2, bays + BAY_LENGTH_M / 2]
            marks += line(section.edge_m, 0.055, ends[0], ends[-1])
            marks += [
                (x - 0.05, x + 0.05, section.edge_m + 0.06, section.kerb_m - 0.15) for x in ends
            ]
        for number in range(section.lanes if self._town.neighbour(street.end, street.way) else 0):
            x, y = line_m - 6, section.lane_middle_m(number)
            self._stripes(
                "arrow marking", street, (x - 1.2, x + 1.2, y - 0.08, y + 0.08), self._white
            )
            head = street.at(
                x + 1.2 + np.array([0, 1.5, 1.5, 0]), y + np.array([-0.35, 0, 0, 0.35])
            )
            self._builders["arrow marking"].quads(
                self._points(head, _PAINT_M), self._white, self._paint
            )
        self._stripes("lane marking", street, marks, self._white)
        across = np.arange(
            0.5, (section.edge_m + 0.5 if self._town.district.is_rural else section.kerb_m) - 0.2
        )
        middles = section.footway_m, length_m - section.footway_m
        zebra = [(x - 1.5, x + 1.5, y - 0.25, y + 0.25) for x in middles for y in across]
        self._stripes("crosswalk", street, zebra, self._white)

    def _parking(self, lot: Lot) -> None:
        if not (stalls := lot.stalls_m):
            return
        section = self._section
        along = np.r_[stalls, stalls[-1] + STALL_M][:, None] - STALL_M / 2
        right = section.frontage_m + np.array([0, VERGE_M, 4.2, STALL_DEPTH_M])
        surface = pattern_material(pick(self._random, ("asphalt", "paving", "gravel")))
        tone = self._random.uniform(105, 165) * (1 + 0.2 * _DUST)
        self._sheet(
            "parking", lot.street.at(along, right), section.rise_m(right) + 0.002, tone, surface
        )
        if len(stalls) > 1:
            lines = [(x - 0.05, x + 0.05, *right[n : n + 2]) for x in along.ravel() for n in (1, 2)]
            self._stripes("lane marking", lot.street, lines, self._white, 0.01)
