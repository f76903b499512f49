"""Gathers a town's scenery, which stands on its land."""

import cmath
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from nameframe_core.world.models.catalog import plants
from nameframe_core.world.models.catalog.builder import pick
from nameframe_core.world.models.meshes import Mesh
from nameframe_core.world.scenes.static import SceneBuilder
from nameframe_core.world.scenes.street import classes
from nameframe_core.world.scenes.street.layout import Town

_THINGS = {each.name for each in classes.FURTHER if each.kind == "thing"}
# The grass, and the least and the most tint of the leaves.
_SEASONS = (
    *[((92, 122, 56), (185, 205, 180), (255, 255, 255))] * 2,
    ((84, 104, 52), (150, 165, 160), (225, 225, 225)),
    ((128, 128, 70), (215, 165, 130), (255, 240, 220)),
)


class TownBuilder(SceneBuilder):
    def __init__(self, town: Town, random: np.random.Generator, taken: Collection[str]) -> None:
        """`taken` names the classes that the scenario uses for something else."""
        super().__init__()
        self.town, self.random, self._taken = town, random, taken
        grass, *self._leaves = pick(random, _SEASONS)
        self.grass = np.array(grass) * random.uniform(0.9, 1.1)

    def put(
        self, name: str, mesh: Mesh, place: complex | None = None, z: float = 0.0, **more: Any
    ) -> None:
        """So far above the land at a place. Without one, the mesh is in the world's axes."""
        is_thing = name in _THINGS and name not in self._taken
        if name in self._taken:
            name = classes.BROADER.get(name, "static")
        z += 0 if place is None else self.town.relief.height_m(place)
        self.add(name, mesh, complex(place or 0), z, is_thing=is_thing, **more)
        self.bodies[-1] = replace(self.bodies[-1], is_fixture=True)

    def plant(self, mesh: Mesh, place: complex, sizes: tuple[float, float], z: float = 0.0) -> None:
        size, turn = self.random.uniform(*sizes), self.random.uniform(0, 7)
        color = self.random.uniform(*self._leaves)
        self.put(
            "vegetation", mesh, place, z, facing=cmath.rect(1, turn), scale=(size,) * 3, color=color
        )

    def tree(self, place: complex) -> None:
        self.plant(plants.tree(int(self.random.integers(plants.TREES))), place, (0.8, 1.3))

    def bush(self, place: complex) -> None:
        self.plant(plants.bush(int(self.random.integers(plants.BUSHES))), place, (0.7, 1.6))

    def grove(
        self, place: complex, sizes: tuple[float, float] = (0.8, 1.1), z: float = 0.0
    ) -> None:
        self.plant(plants.grove(int(self.random.integers(plants.GROVES))), place, sizes, z)
