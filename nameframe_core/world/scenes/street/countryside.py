"""The land under the town and round it: fields, hills, woods and outlying houses."""

import cmath

import numpy as np

from nameframe_core.world.models.catalog.builder import MeshBuilder, grid
from nameframe_core.world.models.catalog.buildings import DEPTH_M, WIDTHS_M, building
from nameframe_core.world.models.catalog.houses import HOUSE_DEPTH_M, HOUSES, house
from nameframe_core.world.models.surfaces import surface_material
from nameframe_core.world.scenes.street.builder import TownBuilder
from nameframe_core.world.scenes.street.lots import add_building
from nameframe_core.world.scenes.street.paving import LAND_M
from nameframe_core.world.scenes.street.relief import LEVEL_RIM_M

_CROPS = np.array([(96, 124, 58), (74, 102, 50), (122, 136, 66), (176, 158, 92), (120, 98, 72)])
_FIELD_M = 90.0


def add_land(scene: TownBuilder) -> None:
    """Its cells are small in town, where roads lie just above them, and grow outwards."""
    town, random = scene.town, scene.random
    step_m = 8 if town.character.slope else 16
    outwards = np.cumsum(step_m * 1.13 ** np.arange(40))
    outwards = outwards[outwards < 4500]

    def lines(streets: tuple[float, ...]) -> np.ndarray:
        inner = np.arange(streets[0] - LEVEL_RIM_M, streets[-1] + LEVEL_RIM_M, step_m)
        return np.r_[inner[0] - outwards[::-1], inner, inner[-1] + outwards]

    places = lines(town.xs) + 1j * lines(town.ys)[:, None]
    askew = places * cmath.rect(1 / _FIELD_M, random.uniform(0, 2))
    sown = _CROPS[random.integers(len(_CROPS), size=(32, 32))] * random.uniform(
        0.85, 1.1, (32, 32, 1)
    )
    crops = sown[np.floor(askew.real).astype(int) % 32, np.floor(1.6 * askew.imag).astype(int) % 32]
    is_field = (town.relief.outside_m(places) > 45) | town.district.is_rural
    color = np.where(
        is_field[..., None], crops, scene.grass * random.normal(1, 0.05, (*places.shape, 1))
    )
    points = grid(places.real, places.imag, town.relief.height_m(places) + LAND_M)
    land = MeshBuilder()
    land.loft(points, color, surface_material("grass"), closed=False)
    scene.put("terrain", land.mesh())


def add_outskirts(scene: TownBuilder) -> None:
    """Hamlets, which are thickest near the town, and woods on the hills."""
    town, random, relief = scene.town, scene.random, scene.town.relief
    middle, half = (relief.low + relief.high) / 2, (relief.high - relief.low) / 2
    clear_m = town.section.frontage_m + town.district.lot_m[1] + 14 + 24 * town.character.bends

    def scattered(count: int, usual_m: float) -> np.ndarray:
        ways = np.exp(1j * random.uniform(0, 2 * np.pi, count))
        to_edge = 1 / np.maximum(
            abs(ways.real) / (half.real + clear_m), abs(ways.imag) / (half.imag + clear_m)
        )
        return middle + ways * (to_edge + random.exponential(usual_m, count))

    cells = scattered(40 if town.district.is_rural else 260, 45) / 24
    for cell in dict.fromkeys((np.trunc(cells.real) + 1j * np.trunc(cells.imag)).tolist()):
        place, facing = (
            24 * cell + complex(*random.uniform(-3, 3, 2)),
            1j ** int(random.integers(4)),
        )
        if relief.outside_m(place) < clear_m:
            continue
        if random.random() < 0.25:
            scene.tree(place)
        elif town.character.district == "downtown" and relief.outside_m(place) < clear_m + 35:
            add_building(
                scene, building(int(random.integers(len(WIDTHS_M)))), place, facing, DEPTH_M
            )
        else:
            add_building(scene, house(int(random.integers(HOUSES))), place, facing, HOUSE_DEPTH_M)
    for wood in scattered(36, 330).tolist():
        for x, y in random.normal(0, 1, (7, 2)).tolist():
            size = 1 + relief.outside_m(wood) / 450
            if relief.outside_m(place := wood + complex(x, y) * 22 * size) > clear_m + 10:
                scene.grove(place, (size, 1.3 * size), -size)
