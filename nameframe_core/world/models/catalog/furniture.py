"""Lamps, signals and other street furniture. Each faces +x, from its foot."""

from dataclasses import replace
from functools import cache

import numpy as np

from nameframe_core.world.models.catalog.builder import (
    GLASS,
    MATT,
    METAL,
    MeshBuilder,
    grid,
)
from nameframe_core.world.models.meshes import Mesh, Switch

LAMP_HEAD = (2.0, 0.0, 7.2)

_IRON, _ZINC, _PALE = (44, 48, 50), (138, 142, 146), (238, 238, 234)


@cache
def street_lamp() -> Mesh:
    builder, (x, _, z) = MeshBuilder(), LAMP_HEAD
    builder.tube(grid(0, 0, np.array([0, 1, 1.1, z - 0.4])), [0.11, 0.1, 0.075, 0.05], _ZINC, METAL)
    builder.tube([(0, 0, z - 0.45), (0.5, 0, z + 0.1), (x - 0.3, 0, z + 0.28)], 0.04, _ZINC, METAL)
    builder.ellipsoid((x, 0, z + 0.27), (0.42, 0.17, 0.08), _ZINC, METAL, 0.6)
    bulb = replace(MATT, emission=(30.0, 22.0, 12.0), switches=("dark",))
    builder.ellipsoid((x, 0, z + 0.2), (0.28, 0.13, 0.08), _PALE, bulb)
    return builder.mesh()


@cache
def post(height_m: float, arm_m: float = 0.0) -> Mesh:
    """The arm reaches out along -y."""
    builder, radius = MeshBuilder(), 0.085 if arm_m else 0.04
    builder.tube([(0, 0, -0.1), (0, 0, height_m)], radius, _IRON if arm_m else _ZINC, METAL)
    if arm_m:
        builder.tube(
            [(0, 0, height_m - 0.4), (0, -arm_m, height_m - 0.1)], [0.07, 0.045], _IRON, METAL
        )
    return builder.mesh()


@cache
def signal_head(for_walkers: bool) -> Mesh:
    red, amber, green = (4.0, 0.1, 0.05), (4.0, 1.5, 0.05), (0.05, 3.0, 1.0)
    lenses: dict[Switch, tuple[float, float, float]] = {"green": green, "amber": amber, "red": red}
    if for_walkers:
        lenses = {"walk": green, "wait": red}
    builder, pitch = MeshBuilder(), 0.24 if for_walkers else 0.31
    height = pitch * len(lenses)
    builder.boxes((0.17, 0, height / 2), (0.2, pitch, height + 0.04), (26, 28, 28))
    if not for_walkers:
        builder.boxes((0.1, 0, height / 2), (0.02, 0.52, height + 0.24), (22, 22, 22))
    for number, (switch, glow) in enumerate(lenses.items()):
        z, lens = (number + 0.5) * pitch, replace(MATT, emission=glow, switches=(switch,))
        builder.ellipsoid(
            (0.27, 0, z), (0.03, pitch * 0.36, pitch * 0.36), np.multiply(glow, 10) + 20, lens
        )
        builder.boxes((0.34, 0, z + pitch * 0.42), (0.16, pitch * 0.8, 0.015), (22, 22, 22))
    return builder.mesh()


@cache
def prop(name: str) -> Mesh:
    builder, wood = MeshBuilder(), (136, 96, 60)

    def turned(profile: list[tuple[float, float]], color: tuple, y: float = 0) -> None:
        z, radii = np.array(profile).T
        builder.tube(grid(0, y, z), radii, color, METAL, 12)

    if name == "bench":
        builder.boxes(grid(np.array([-0.14, 0, 0.14]), 0, 0.45), (0.12, 1.7, 0.04), wood)
        builder.boxes(grid(-0.22, 0, np.array([0.62, 0.78])), (0.04, 1.7, 0.12), wood)
        builder.boxes(grid(-0.02, np.array([-0.7, 0.7]), 0.22), (0.42, 0.05, 0.44), _IRON)
        builder.boxes(grid(-0.25, np.array([-0.7, 0.7]), 0.6), (0.04, 0.05, 0.5), _IRON)
    elif name == "trash can":
        turned([(0, 0.22), (0.85, 0.26), (0.9, 0.28), (1.0, 0.16), (1.02, 0)], (40, 74, 56))
    elif name == "fire hydrant":
        turned(
            [(0, 0.15), (0.06, 0.1), (0.55, 0.1), (0.58, 0.14), (0.72, 0.06), (0.78, 0)],
            (180, 34, 28),
        )
        builder.tube([(0, -0.18, 0.45), (0, 0.18, 0.45)], 0.055, (180, 34, 28), METAL)
    elif name == "mailbox":
        builder.boxes((0, 0, 0.3), (0.12, 0.12, 0.6), _IRON)
        builder.ellipsoid((0, 0, 0.92), (0.2, 0.27, 0.36), (226, 176, 24), METAL, 0.3, 12)
    elif name == "bus shelter":
        builder.boxes(grid(-0.3, np.array([-1.6, 0, 1.6]), 1.2), (0.07, 0.07, 2.4), _IRON)
        builder.boxes((0, 0, 2.42), (1.0, 3.5, 0.08), _ZINC, METAL)
        builder.boxes((-0.3, 0.8, 1.3), (0.03, 1.5, 1.8), (120, 140, 146), GLASS)
        builder.boxes((-0.1, -0.8, 0.5), (0.32, 1.4, 0.05), wood)
    elif name == "utility box":
        builder.boxes((0, 0, 0.6), (0.38, 0.95, 1.2), (168, 170, 164))
        builder.boxes((0, 0, 1.22), (0.44, 1.0, 0.05), _ZINC)
        builder.boxes((0.19, 0, 0.65), (0.01, 0.015, 1.0), _IRON)
    elif name == "column":
        turned([(0, 0.45), (0.3, 0.42), (2.5, 0.42), (2.55, 0.5), (2.85, 0)], (60, 84, 72))
        for z, color in ((0.5, (214, 190, 70)), (1.15, (190, 60, 70)), (1.8, _PALE)):
            builder.tube(grid(0, 0, z + np.array([0, 0.6])), 0.43, color, sides=12)
    else:
        for y in (-1.2, 0, 1.2):
            turned([(0, 0.06), (0.8, 0.055), (0.86, 0.07), (0.93, 0)], _IRON, y)
    return builder.mesh()
