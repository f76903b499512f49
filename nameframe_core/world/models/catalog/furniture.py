"""Trees, lamps, signals, signs and other street furniture. Each faces +x, from its foot."""

from dataclasses import replace
from functools import cache

import numpy as np

from nameframe_core.world.models.catalog.builder import (
    GLASS,
    MATT,
    METAL,
    MeshBuilder,
    circle,
    grid,
)
from nameframe_core.world.models.meshes import Material, Mesh, Switch

TREES = 4
LAMP_HEAD = (2.0, 0.0, 7.2)
SIGNS = ("limit", "parking", "crossing", "priority")
PROPS = ("bench", "bin", "hydrant", "post_box", "shelter", "bollards")

_IRON, _ZINC, _PALE = (44, 48, 50), (138, 142, 146), (238, 238, 234)
_LEAF = Material(roughness=0.65, porous=True)


@cache
def tree(number: int) -> Mesh:
    random, builder = np.random.default_rng([31, number]), MeshBuilder()
    bark, crown = (84, 70, 58), np.array([2.0, 2.0, random.uniform(1.9, 2.6)])
    builder.tube(
        [(0, 0, 0), (0.02, 0, 0.4), (0, 0.05, 3.2), (0, 0, 6)], [0.2, 0.15, 0.12, 0.03], bark
    )
    for _ in range(22):
        way = random.normal(size=3)
        bough = way / np.linalg.norm(way) * crown * random.uniform(0.45, 0.85) + (0, 0, 5.9)
        builder.tube([(0, 0.05, random.uniform(2.8, 4)), bough], [0.06, 0.015], bark, sides=4)
        green = np.array([92, 126, 52]) * random.uniform(0.8, 1.15)
        builder.ellipsoid(bough, (0.5, 0.5, 0.4), green * 0.7, _LEAF, sides=6)
        spray, along, across = random.normal(size=(3, 110, 1, 3))
        spray *= random.uniform(0.5, 0.9, (110, 1, 1)) / np.linalg.norm(spray, axis=2)[..., None]
        along, across = (v / np.linalg.norm(v, axis=2)[..., None] for v in (along, across))
        blade = np.concatenate([along * 0.17, across * 0.11, along * -0.17, across * -0.11], axis=1)
        shades = green * random.uniform(0.8, 1.25, (110, 1))
        builder.quads(bough + spray * (1, 1, 0.8) + blade, shades, _LEAF)
    return builder.mesh()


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
    builder, radius = MeshBuilder(), 0.085 if arm_m else 0.035
    builder.tube([(0, 0, 0), (0, 0, height_m)], radius, _IRON if arm_m else _ZINC, METAL)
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
def sign(name: str) -> Mesh:
    builder, blue, red = MeshBuilder(), (24, 78, 168), (200, 28, 30)

    def plate(layer: int, sides: int, radius: float, color: tuple, turn_deg: float = 0) -> None:
        cos, sin = circle(sides)
        ring = (cos + 1j * sin) * np.exp(1j * np.radians(turn_deg)) * np.array([[0], [radius]])
        builder.loft(grid(0.04 + 0.004 * layer, ring.real, ring.imag), color)

    def strokes(*bars: tuple[float, float, float, float], color: tuple) -> None:
        for y, z, width, height in bars:
            builder.boxes((0.055, y, z), (0.004, width, height), color)

    shape = {"limit": (20, 0.32, 0), "priority": (4, 0.42, 0)}.get(name, (4, 0.42, 45))
    plate(0, *shape[:2], _ZINC, shape[2])
    plate(1, *shape[:2], {"limit": red, "priority": _PALE}.get(name, blue), shape[2])
    if name == "limit":
        plate(2, 20, 0.25, _PALE)
        three = [(-0.09, z, 0.12, 0.035) for z in (-0.1, 0, 0.1)] + [(-0.04, 0, 0.035, 0.23)]
        zero = [(0.09, z, 0.12, 0.035) for z in (-0.1, 0.1)]
        strokes(*three, *zero, *[(y, 0, 0.035, 0.23) for y in (0.04, 0.14)], color=_IRON)
    elif name == "priority":
        plate(2, 4, 0.28, (240, 190, 20))
    elif name == "crossing":
        plate(2, 3, 0.27, _PALE, 90)
        strokes((0, 0, 0.05, 0.2), (0, -0.11, 0.26, 0.025), color=_IRON)
    else:
        bowl = [(0, 0.17, 0.2, 0.06), (0, 0, 0.2, 0.06), (0.1, 0.085, 0.06, 0.19)]
        strokes((-0.09, 0, 0.07, 0.4), *bowl, color=_PALE)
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
    elif name == "bin":
        turned([(0, 0.22), (0.85, 0.26), (0.9, 0.28), (1.0, 0.16), (1.02, 0)], (40, 74, 56))
    elif name == "hydrant":
        turned(
            [(0, 0.15), (0.06, 0.1), (0.55, 0.1), (0.58, 0.14), (0.72, 0.06), (0.78, 0)],
            (180, 34, 28),
        )
        builder.tube([(0, -0.18, 0.45), (0, 0.18, 0.45)], 0.055, (180, 34, 28), METAL)
    elif name == "post_box":
        builder.boxes((0, 0, 0.3), (0.12, 0.12, 0.6), _IRON)
        builder.ellipsoid((0, 0, 0.92), (0.2, 0.27, 0.36), (226, 176, 24), METAL, 0.3, 12)
    elif name == "shelter":
        builder.boxes(grid(-0.3, np.array([-1.6, 0, 1.6]), 1.2), (0.07, 0.07, 2.4), _IRON)
        builder.boxes((0, 0, 2.42), (1.0, 3.5, 0.08), _ZINC, METAL)
        builder.boxes((-0.3, 0.8, 1.3), (0.03, 1.5, 1.8), (120, 140, 146), GLASS)
        builder.boxes((-0.1, -0.8, 0.5), (0.32, 1.4, 0.05), wood)
    else:
        for y in (-1.2, 0, 1.2):
            turned([(0, 0.06), (0.8, 0.055), (0.86, 0.07), (0.93, 0)], _IRON, y)
    return builder.mesh()
