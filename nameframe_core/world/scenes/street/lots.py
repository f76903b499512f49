"""What stands behind the sidewalks: terraces, houses with gardens, car parks, woods and fields."""

from collections import defaultdict
from typing import Any

import numpy as np

from nameframe_core.world.models.catalog.builder import METAL, MeshBuilder, grid, pick
from nameframe_core.world.models.catalog.buildings import DEPTH_M, WIDTHS_M, Building, building
from nameframe_core.world.models.catalog.houses import HOUSE_DEPTH_M, HOUSES, house
from nameframe_core.world.models.catalog.textures import pattern_material
from nameframe_core.world.models.meshes import Material
from nameframe_core.world.scenes.street.builder import TownBuilder
from nameframe_core.world.scenes.street.layout import STALL_DEPTH_M, STALL_M, Lot

_FENCES = ((226, 224, 216), (104, 76, 52), (44, 48, 50), (48, 78, 56))
_WALLS = (("brick", (150, 88, 68)), ("stone", (168, 162, 150)), ("plaster", (214, 208, 194)))


def add_building(
    scene: TownBuilder,
    design: Building,
    place: complex,
    facing: complex,
    depth_m: float,
    width_m: float = 0,
) -> None:
    """Its front is towards the right of `facing`."""
    scale = (width_m / design.width_m or 1, 1.0, scene.random.uniform(0.96, 1.06))
    color = pick(scene.random, design.colors)
    scene.put("building", design.mesh, place, 0.1, facing=facing, scale=scale, color=color)
    scene.solid((width_m or design.width_m, depth_m, design.mesh.bounds[1, 2] * scale[2]))


class Lots:
    def __init__(self, scene: TownBuilder) -> None:
        self._scene, self._random, self._section = scene, scene.random, scene.town.section
        self._boundaries: dict[str, MeshBuilder] = defaultdict(MeshBuilder)

    def build(self) -> None:
        for lot in self._scene.town.lots:
            getattr(self, f"_{lot.use.replace(' ', '_')}")(lot)
        for name, builder in self._boundaries.items():
            self._scene.put(name, builder.mesh())

    def _at(self, lot: Lot, along_m: Any, behind_m: Any) -> Any:
        return lot.street.at(along_m, self._section.frontage_m + behind_m)

    def _anywhere(self, lot: Lot, behind_m: tuple[float, float], skipped_m: float = 1.5) -> complex:
        along_m = self._random.uniform(lot.start_m + skipped_m, lot.end_m - 1.5)
        return complex(self._at(lot, along_m, self._random.uniform(*behind_m)))

    def _terrace(self, lot: Lot) -> None:
        start, end = (self._at(lot, along_m, 0) for along_m in (lot.start_m, lot.end_m))
        width_m = abs(end - start)
        way, fitting = (end - start) / width_m, np.argsort(abs(np.array(WIDTHS_M) - width_m))
        place = (start + end) / 2 - 1j * way * (DEPTH_M / 2 + self._random.uniform(0, 0.25))
        design = building(int(fitting[self._random.integers(14)]))
        add_building(self._scene, design, complex(place), complex(-way), DEPTH_M, width_m)

    def _house(self, lot: Lot) -> None:
        random, garden_m = self._random, self._random.uniform(4.2, 7.5)
        middle_m = (lot.start_m + STALL_M + lot.end_m) / 2 + 0.3
        place = complex(self._at(lot, middle_m, garden_m + HOUSE_DEPTH_M / 2))
        design, room_m = house(int(random.integers(HOUSES))), lot.end_m - lot.start_m - STALL_M - 2
        facing = -lot.street.heading(middle_m)
        add_building(self._scene, design, place, facing, HOUSE_DEPTH_M, min(design.width_m, room_m))
        self._boundary(lot, lot.start_m + STALL_M + 0.8)
        for _ in range(random.integers(3)):
            self._scene.bush(self._anywhere(lot, (2.3, garden_m - 1.2), STALL_M + 3))
        self._scene.tree(self._anywhere(lot, (17.5, 21)))
        if garden_m > 6:
            self._scene.tree(complex(self._at(lot, lot.end_m - 1.2, 4)))

    def _car_park(self, lot: Lot) -> None:
        self._boundary(lot, lot.start_m, STALL_DEPTH_M + 0.5)
        self._scene.tree(self._anywhere(lot, (11.5, 12.5)))

    def _green(self, lot: Lot) -> None:
        self._boundary(lot, lot.start_m)
        for _ in range(3):
            self._scene.tree(self._anywhere(lot, (5, 17)))
            self._scene.bush(self._anywhere(lot, (2.3, 6)))

    def _wood(self, lot: Lot) -> None:
        for along_m in np.linspace(lot.start_m + 9, lot.end_m - 9, 2).tolist():
            self._scene.grove(complex(self._at(lot, along_m, self._random.uniform(15, 18))))
        for _ in range(4):
            self._scene.bush(self._anywhere(lot, (2.3, 5)))

    def _field(self, lot: Lot) -> None:
        along = np.linspace(lot.start_m, lot.end_m, 10)
        if self._random.random() < 0.6:
            rail = [(0.2, 0.45), (0.12, 0.52), (0.2, 0.6), (0.12, 0.68), (0.2, 0.75)]
            self._swept("guard rail", lot, along, rail, (170, 174, 178), METAL)
            self._posts("guard rail", lot, along, 0.26, (0.08, 0.08, 0.7), (140, 144, 148))

    def _points(self, lot: Lot, along_m: Any, behind_m: Any, z: Any) -> np.ndarray:
        places = self._at(lot, along_m, behind_m)
        foot = self._scene.town.relief.height_m(places)
        return grid(places.real, places.imag, foot + z)

    def _swept(
        self,
        name: str,
        lot: Lot,
        along: np.ndarray,
        profile: list,
        color: Any,
        material: Material,
        rough_m: float = 0,
    ) -> None:
        """`profile` has places behind the frontage and above the land. Its ends are closed."""
        behind, z = np.array(profile).T
        points = self._points(lot, along[:, None], behind, z)
        points += self._random.normal(0, rough_m, points.shape)
        caps = points[[0, -1]].mean(axis=1, keepdims=True).repeat(len(z), axis=1)
        round_m = np.r_[0, np.hypot(np.diff(behind), np.diff(z)).cumsum()]
        uv = grid(np.r_[along[0] - 0.4, along, along[-1] + 0.4][:, None], round_m) / 4
        rings, flat = np.r_[caps[:1], points, caps[1:]], None if rough_m else np.zeros(3)
        self._boundaries[name].loft(rings, color, material, False, flat, uv)

    def _posts(
        self, name: str, lot: Lot, along: np.ndarray, behind_m: float, size: tuple, color: Any
    ) -> None:
        self._boundaries[name].boxes(self._points(lot, along, behind_m, size[2] / 2), size, color)

    def _boundary(self, lot: Lot, start_m: float, behind_m: float = 0.15) -> None:
        """A hedge, a wall or a fence, or else nothing."""
        random, near = self._random, behind_m
        kind, top = (
            pick(random, ("hedge", "wall", "fence", "hedge", "fence", "")),
            random.uniform(0.9, 1.7),
        )
        along = np.linspace(
            start_m, lot.end_m, max(int((lot.end_m - start_m) / (0.7 if kind == "hedge" else 2)), 2)
        )
        if kind == "hedge":
            profile = [
                (near + d, z * (top + 0.3))
                for d, z in ((0.2, 0), (0.1, 0.45), (0.2, 0.9), (0.6, 1), (1, 0.9), (1.1, 0))
            ]
            color = self._scene.grass * random.uniform(0.6, 0.85)
            self._swept("hedge", lot, along, profile, color, pattern_material("leaves"), 0.05)
        elif kind == "wall":
            surface, tone = pick(random, _WALLS)
            profile = [(near, -0.1), (near, top), (near + 0.28, top), (near + 0.28, -0.1)]
            self._swept("wall", lot, along, profile, tone, pattern_material(surface))
        elif kind == "fence":
            paint, wide = pick(random, _FENCES), pick(random, (0.025, 0.09, 0.13))
            self._posts("fence", lot, along, near + 0.06, (0.08, 0.08, top + 0.05), paint)
            slats = np.arange(start_m, lot.end_m - wide, 0.17)[:, None] + np.array(
                [0, wide, wide, 0]
            )
            rails = np.c_[along[:-1], along[1:], along[1:], along[:-1]]
            for x, z, back in (
                (slats, (0.2, top), 0),
                (rails, (0.35, 0.42), 0.01),
                (rails, (top - 0.2, top - 0.13), 0.01),
            ):
                self._boundaries["fence"].quads(
                    self._points(lot, x, near + back, np.repeat(z, 2)), paint
                )
