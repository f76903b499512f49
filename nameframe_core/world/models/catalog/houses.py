"""Detached houses. The front faces -y, and the body's tint is the walls'."""

from functools import cache

import numpy as np

from nameframe_core.world.models.catalog.builder import WHITE, MeshBuilder, grid, pick
from nameframe_core.world.models.catalog.buildings import WALLS, Building, Style, add_windows
from nameframe_core.world.models.catalog.textures import pattern_material

HOUSES, HOUSE_DEPTH_M = 14, 8.5
_TILES = ((140, 70, 48), (112, 60, 46), (70, 72, 78), (96, 78, 66))


@cache
def house(number: int) -> Building:
    random, builder = np.random.default_rng([34, number]), MeshBuilder()
    wall, width = pick(random, ("plaster", "plaster", "brick")), random.uniform(8, 11.5)
    window, trim = (random.uniform(1, 1.5), random.uniform(1.2, 1.5)), (232, 230, 222)
    storeys, material = pick(random, (1, 2, 2, 3)), pattern_material(wall, tinted=True)
    style = Style(material, storeys, 2.8, 2.7, window, trim, False, storeys > 2, 0.3)
    eaves, sides = 0.5 + storeys * style.storey_m, np.array([width, HOUSE_DEPTH_M])
    builder.boxes((0, 0, eaves / 2), (*sides, eaves), WHITE, material)
    builder.boxes((0, 0, -1), (*sides + 0.06, 3), (120, 118, 114), pattern_material("stone"))
    for quarter in range(4):
        first, (across, deep) = builder.vertex_count, np.roll(sides, quarter)
        add_windows(builder, random, style, across, -deep / 2, plain=quarter == 2)
        builder.turn(first, quarter)
    door = (width / 2 - 0.75, -HOUSE_DEPTH_M / 2, 1.35)
    builder.boxes(door, (1, 0.4, 2.1), pick(random, ((70, 48, 34), (30, 66, 50), trim)))
    builder.boxes(np.add(door, (0, -0.3, 1.2)), (1.5, 0.9, 0.1), trim)

    # The ridge runs along x, or else towards the street. A hip draws its ends in.
    first, quarter = builder.vertex_count, int(random.integers(2))
    (long, wide), hip = np.roll(sides, quarter) / 2, pick(random, (0, 0, 3))
    ridge, tiles = eaves + wide * random.uniform(0.55, 1.05), pick(random, _TILES)
    for side in (-1, 1):
        x = np.array([-1, 1, 1, -1]) * (long + 0.4 - np.array([0, 0, hip, hip]))
        slope = grid(
            x, side * (wide + 0.45) * np.array([1, 1, 0, 0]), [eaves - 0.25] * 2 + [ridge] * 2
        )
        uv = grid(x, [0, 0, 5, 5]) / 3
        builder.quads(slope, tiles, pattern_material("paving"), uv)
        if hip:
            y, x = (wide + 0.45) * np.array([-1, 1, 0, 0]), side * abs(x)
            builder.quads(
                grid(x, y, slope[:, 2]), tiles, pattern_material("paving"), grid(y / 3, uv[:, 1])
            )
        else:
            gable = grid(
                side * long, wide * np.array([-1, 1, 0, 0]), [eaves] * 2 + [ridge - 0.05] * 2
            )
            builder.quads(gable, WHITE, material)
    builder.boxes((random.uniform(-1, 1), 0.8, ridge - 0.3), (0.55, 0.55, 1.9), (140, 110, 96))
    builder.turn(first, quarter)
    return Building(
        builder.mesh(), width, (*WALLS[wall], *[(240, 238, 230)] * 3 * (wall != "brick"))
    )
