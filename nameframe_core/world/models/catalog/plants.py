"""Trees, bushes and groves. Their tint gives the season."""

from dataclasses import replace
from functools import cache

import numpy as np

from nameframe_core.world.models.catalog.builder import MeshBuilder, grid, unit
from nameframe_core.world.models.catalog.textures import pattern_material
from nameframe_core.world.models.meshes import Material, Mesh, join_meshes

STREET_TREES = 4  # the first trees, whose crowns clear a bus
TREES, BUSHES, GROVES = 8, 3, 3
_LEAF = Material(roughness=0.65, porous=True)
_BARK, _GREEN = (84, 70, 58), np.array([92, 126, 52])


def _foliage(
    builder: MeshBuilder,
    random: np.random.Generator,
    clumps: np.ndarray,
    radius_m: float,
    leaves: int,
    green: np.ndarray = _GREEN,
) -> None:
    """Leaves round a dark core, at each of the clumps. The fewer they are, the larger."""
    shades = green * random.uniform(0.75, 1.15, (len(clumps), 1))
    for clump, shade in zip(clumps, shades, strict=True):
        radii = np.array([0.62, 0.62, 0.5]) * radius_m
        builder.ellipsoid(clump, radii, shade * 0.7, pattern_material("leaves", True), sides=6)
    spray, along, across = unit(random.normal(size=(3, len(clumps), leaves, 1, 3)))
    spray *= random.uniform(0.55, 1, (len(clumps), leaves, 1, 1)) * radius_m * np.array([1, 1, 0.8])
    half = np.concatenate([along, across * 0.65], axis=2) * 2 * radius_m / leaves**0.5
    blades = clumps[:, None, None] + spray + np.concatenate([half, -half], axis=2)
    builder.quads(
        blades, shades[:, None] * random.uniform(0.8, 1.25, (len(clumps), leaves, 1)), _LEAF
    )


@cache
def tree(number: int, leaves: int = 110) -> Mesh:
    """After the street trees come two broad ones, a poplar and a conifer."""
    random, builder = np.random.default_rng([31, number]), MeshBuilder()
    shapes = {
        4: (3.3, 3, 6.2, 1.4),
        5: (2.8, 2.4, 4.4, 1.2),
        6: (0.9, 5.5, 7.5, 1.0),
        7: (2.6, 5, 6.4, 1.0),
    }
    wide, tall, middle, radius = shapes.get(number, (2.0, random.uniform(1.9, 2.6), 5.9, 0.9))
    builder.tube(
        [(0, 0, -1), (0.02, 0, 0.4), (0, 0.05, middle / 2), (0, 0, middle)],
        [0.26, 0.15, 0.12, 0.04],
        _BARK,
    )
    clumps = (
        unit(random.normal(size=(22, 3))) * random.uniform(0.45, 0.85, (22, 1)) * (wide, wide, tall)
    )
    if number >= 6:
        up = np.linspace(0, 1, 22) ** (1 + 0.5 * (number == 7))
        out = wide * (0.7 * (1 - up) if number == 7 else 0.5) * np.exp(2.4j * np.arange(22))
        clumps = grid(out.real, out.imag, tall * (2 * up - 1))
    clumps += (0, 0, middle)
    for clump in clumps[:: 1 if number < 6 else 22]:
        builder.tube(
            [(0, 0.05, middle * random.uniform(0.48, 0.68)), clump], [0.06, 0.015], _BARK, sides=4
        )
    _foliage(
        builder,
        random,
        clumps,
        radius,
        leaves,
        _GREEN * (0.5, 0.65, 0.9) if number == 7 else _GREEN,
    )
    return builder.mesh()


@cache
def bush(number: int) -> Mesh:
    random, builder = np.random.default_rng([32, number]), MeshBuilder()
    clumps = random.uniform((-0.55, -0.55, 0.25), (0.55, 0.55, 0.8 + 0.3 * number), (6, 3))
    _foliage(builder, random, clumps, 0.6, 120, _GREEN * random.uniform(0.7, 1, 3) ** 0.7)
    return builder.mesh()


@cache
def grove(number: int) -> Mesh:
    """Trees with their undergrowth, within 12 m of its middle."""
    random, plants = np.random.default_rng([33, number]), []
    for n in range(9):
        own = tree(int(random.choice([4, 4, 5, 6, 7] if number else [7, 7, 4])), 28)
        at, size = 3.1 * n**0.5 * np.exp(2.4j * n), random.uniform(0.9, 1.6)
        vertices = own.vertices * size + (at.real, at.imag, -1.6 * size * (n > 3))
        plants.append(replace(own, vertices=vertices, colors=own.colors * random.uniform(0.6, 1.1)))
    return join_meshes(plants)
