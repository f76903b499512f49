"""The built-in bicycle, motorcycle and scooter, and their riders. Each faces +x."""

import cmath
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise

import numpy as np

from nameframe_core.world.models.catalog.builder import (
    MATT,
    METAL,
    WHITE,
    MeshBuilder,
    circle,
    grid,
)
from nameframe_core.world.models.catalog.people import riding_pose
from nameframe_core.world.models.catalog.shells import BLACK, HEADLAMP, PAINT, TAIL_LAMP
from nameframe_core.world.models.catalog.wheels import STEEL
from nameframe_core.world.models.meshes import Material, Mesh
from nameframe_core.world.models.model import Pose

RIDER = "rider"
_PEDALLED_M = 4.4  # in a turn of the cranks


@dataclass(frozen=True)
class Cycle:
    """Places are x + iz."""

    class_name: str
    hip: complex
    lean_rad: float
    feet: complex
    hands: complex
    astride_m: float
    crank_m: float = 0.0
    top_speed_mps: float = np.inf
    keeps_right_m: float = 0.0  # of the middle of its lane


CYCLES = {
    "bicycle": Cycle(
        "bicycle", -0.27 + 1.0j, 0.5, -0.15 + 0.38j, 0.34 + 1.03j, 0.03, 0.16, 5.2, 0.75
    ),
    "motorcycle": Cycle("motorcycle", -0.25 + 0.93j, 0.35, -0.2 + 0.42j, 0.36 + 1.06j, 0.15),
    "scooter": Cycle("motorcycle", -0.26 + 0.87j, 0.1, 0.1 + 0.38j, 0.32 + 1.05j, 0.04),
}
RIDDEN = {"cyclist": "bicycle", "motorcyclist": "motorcycle", "scooter_rider": "scooter"}


def cycle_of(kind: str | None) -> Cycle | None:
    """With a rider or without."""
    return CYCLES.get(RIDDEN.get(kind, kind)) if kind else None


def rider_pose(cycle: Cycle, look: int, ridden_m: float = 0.0) -> Pose:
    crank = cmath.rect(cycle.crank_m, look - ridden_m / _PEDALLED_M * 2 * np.pi)
    ankles = cycle.feet + crank, cycle.feet - crank
    return riding_pose(look, cycle.hip, cycle.lean_rad, ankles, cycle.hands, cycle.astride_m)


def _wheel(builder: MeshBuilder, x: float, radius: float, tyre_m: float, spokes: int) -> None:
    (cos, sin), (out, across) = (c[:, None] for c in circle(20)), circle(6)
    for middle, thick, color in (
        (radius - tyre_m, tyre_m, BLACK),
        (radius - 2.3 * tyre_m, tyre_m / 2, STEEL),
    ):
        reach = middle + thick * out
        rings = grid(x + reach * cos, thick * across, radius + reach * sin)
        builder.loft(np.r_[rings, rings[:1]], color, MATT)
    for turn in np.exp(1j * np.pi * np.arange(spokes) / spokes) * (radius - 2 * tyre_m):
        ends = x + 1j * radius + turn * np.array([-1, 1])
        builder.tube(grid(ends.real, 0, ends.imag), 0.02 / spokes + tyre_m / 12, STEEL, METAL, 3)


def _bars(
    builder: MeshBuilder,
    joints: list[complex],
    radius: float,
    y: float = 0,
    look: tuple = (WHITE, PAINT),
) -> None:
    """From joint to joint. Off the middle, there is one on each side."""
    for start, end in pairwise(joints):
        for side in dict.fromkeys((y, -y)):
            path = [(start.real, side, start.imag), (end.real, side, end.imag)]
            builder.tube(path, radius, look[0], look[1], 6)


@cache
def cycle_mesh(kind: str) -> Mesh:
    builder, cycle, dark = MeshBuilder(), CYCLES[kind], (BLACK, MATT)

    def lump(at: complex, radii: tuple, color: tuple = WHITE, material: Material = PAINT) -> None:
        builder.ellipsoid((at.real, 0, at.imag), radii, color, material, 0.75, 12)

    radius, axle, tyre_m = {"bicycle": (0.34, 0.53, 0.022), "scooter": (0.24, 0.64, 0.05)}.get(
        kind, (0.31, 0.7, 0.06)
    )
    rear, front, grips = complex(-axle, radius), complex(axle, radius), cycle.hands
    for x in (-axle, axle):
        _wheel(builder, x, radius, tyre_m, 7 if kind == "bicycle" else 3)
    builder.tube([(grips.real, y, grips.imag) for y in (-0.31, 0.31)], 0.016, *dark)
    if kind == "bicycle":
        cranks, seat, head = -0.1 + 0.29j, -0.25 + 0.8j, 0.36 + 0.84j
        _bars(builder, [cranks, seat, head, cranks], 0.02)
        _bars(builder, [seat, rear, cranks], 0.01, 0.035)
        _bars(builder, [head, front], 0.013, 0.035)
        _bars(builder, [head, grips], 0.016, look=(STEEL, METAL))
        _bars(builder, [seat, -0.28 + 0.9j], 0.014, look=(STEEL, METAL))
        lump(-0.28 + 0.9j, (0.13, 0.07, 0.025), *dark)
        lump(cranks - 0.02, (0.1, 0.05, 0.1), *dark)
        return builder.mesh()
    _bars(builder, [grips, front], 0.022, 0.08, (STEEL, METAL))
    lump(front + 1j * radius * 0.85, (0.2, 0.075, 0.07))
    lump(cycle.hip - 0.13 - 0.14j, (0.36, 0.14, 0.06), *dark)
    lump(grips + 0.15 - 0.1j, (0.07, 0.1, 0.07), (226, 232, 238), HEADLAMP)
    lump(rear - 0.2 + 0.42j, (0.04, 0.07, 0.03), (150, 12, 14), TAIL_LAMP)
    for y in (-0.27, 0.27):
        builder.ellipsoid((grips.real, y, grips.imag + 0.15), (0.015, 0.06, 0.04), *dark)
    _bars(builder, [grips, grips + 0.14j], 0.007, 0.25, dark)
    if kind == "scooter":
        lump(-0.45 + 0.53j, (0.42, 0.19, 0.2))
        lump(0.42 + 0.62j, (0.1, 0.22, 0.38))
        lump(0.1 + 0.25j, (0.36, 0.2, 0.045), *dark)
    else:
        lump(0.14 + 0.84j, (0.27, 0.16, 0.13))
        lump(-0.6 + 0.72j, (0.3, 0.12, 0.07))
        lump(0.02 + 0.47j, (0.3, 0.17, 0.24), (58, 58, 62), replace(METAL, roughness=0.5))
        _bars(builder, [0j + 0.3j, rear - 0.1 + 0.08j], 0.045, 0.15, (STEEL, METAL))
    return builder.mesh()
