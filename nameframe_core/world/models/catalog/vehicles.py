"""The built-in vehicles. Each faces +x and stands on z = 0, and its body's tint is its paint.

A kind has variants, which differ in proportions, lamps, trim, wheels, finish and dirt.
"""

import zlib
from dataclasses import replace
from functools import cache, lru_cache
from itertools import pairwise

import numpy as np

from nameframe_core.world.models.catalog.builder import MATT, METAL, WHITE, MeshBuilder, grid, pick
from nameframe_core.world.models.catalog.designs import VEHICLES, Design
from nameframe_core.world.models.catalog.equipment import add_equipment
from nameframe_core.world.models.catalog.shells import (
    BLACK,
    GLOSS,
    HEADLAMP,
    PAINT,
    TAIL_LAMP,
    Shell,
    rounded_grid,
)
from nameframe_core.world.models.catalog.textures import PLATES, cabin_glass, lettered
from nameframe_core.world.models.catalog.wheels import SPOKES, STEEL, Wheel, add_wheel, turn_wheels
from nameframe_core.world.models.meshes import Mesh

_BRAKE_LAMP = replace(GLOSS, emission=(3.0, 0.06, 0.03), switches=("brake",))
_TRIM, _PLASTIC = (BLACK, GLOSS), ((38, 38, 40), MATT)
_NOTCHES = 90  # in a full turn: wheels roll and steer by these
_NOTCH_RAD = 2 * np.pi / _NOTCHES


def variants(kind: str) -> int:
    """The commoner a kind is, the more it has."""
    return min(1 + int(VEHICLES[kind].share / 2), 6)


def vehicle_mesh(kind: str, variant: int = 0) -> Mesh:
    return _built(kind, variant)[0]


def driven_mesh(kind: str, variant: int, rolled_m: float, steer_rad: float) -> Mesh:
    """A pose of its mesh. Vehicles share such poses."""
    roll = round(rolled_m / VEHICLES[kind].wheel_m / _NOTCH_RAD) % (_NOTCHES // SPOKES)
    return _driven(kind, variant, roll, round(steer_rad / _NOTCH_RAD))


@lru_cache(maxsize=512)
def _driven(kind: str, variant: int, roll: int, steer: int) -> Mesh:
    rest, wheels = _built(kind, variant)
    return (
        turn_wheels(rest, wheels, roll * _NOTCH_RAD, steer * _NOTCH_RAD) if roll or steer else rest
    )


@cache
def _built(kind: str, variant: int) -> tuple[Mesh, tuple[Wheel, ...]]:
    random, builder = np.random.default_rng([zlib.crc32(kind.encode()), variant]), MeshBuilder()
    design = _varied(VEHICLES[kind], random) if variant else VEHICLES[kind]
    shell, dirt = Shell(design), random.random() ** 2
    paint = replace(PAINT, roughness=0.1 + 0.17 * dirt, metallic=pick(random, (0.05, 0.25, 0.45)))
    shell.add_body(builder, paint, dirt)
    _glaze(shell, random)
    _nose(shell, random)
    _tail(shell, random)
    _flanks(builder, shell, random)
    add_equipment(builder, shell, kind, random)
    shell.add_patches(builder)
    rim = pick(random, (STEEL, STEEL, (150, 152, 156), (62, 62, 66))), random.uniform(0.05, 0.3)
    wheels = [
        add_wheel(
            builder,
            shell.x(axle),
            side * (design.size[1] / 2 - 0.015),
            design.wheel_m,
            axle > 0.5,
            *rim,
        )
        for side in (-1, 1)
        for axle in design.axles
    ]
    return builder.mesh(), tuple(wheels)


def _varied(design: Design, random: np.random.Generator) -> Design:
    """It is no larger than the first variant."""
    if design.class_name != "car":
        return design
    rear, front, tall = (
        random.uniform(-0.015, 0.02),
        random.uniform(-0.02, 0.02),
        random.uniform(0.96, 1),
    )
    a, b, c, d = design.cabin
    return replace(
        design,
        size=(
            design.size[0] * random.uniform(0.95, 1),
            design.size[1] * random.uniform(0.95, 1),
            design.size[2] * tall,
        ),
        waist_m=design.waist_m * tall * random.uniform(0.97, 1.04),
        cabin=(a, b + rear, c + front, d),
        nose=design.nose * random.uniform(0.94, 1.06),
        round_m=design.round_m * random.uniform(0.7, 1.25),
    )


def _glaze(shell: Shell, random: np.random.Generator) -> None:
    design, glass = (
        shell.design,
        (np.array((84, 98, 102)) * random.uniform(0.55, 1.3), cabin_glass()),
    )
    height, waist = design.size[2], design.waist_m
    inset_m, foot = 0.3 * design.round_m + (0.2 if shell.is_tall else 0.03), waist + 0.03
    pillars = np.array([shell.x(share) for share in design.windows])
    along = np.linspace(pillars[0], pillars[-1], 200)
    pillars = pillars.clip(*along[shell.roof_line(along, inset_m) > foot + 0.04][[0, -1]])

    def pane(start: float, end: float, edge_m: float, look: tuple, layer: int) -> None:
        u, v = rounded_grid(int(4 + 3.5 * min(end - start, 3)), 3, 0.08)
        x = start + edge_m + (end - start - 2 * edge_m) * u
        low, high = foot + edge_m / 2, shell.roof_line(x, inset_m + edge_m / 2)
        shell.on_side(x, low + (high - low).clip(0) * v, look, layer, grid(0.5 * u, 1 - v))

    pane(pillars[0], pillars[-1], 0, _TRIM, 0)
    for start, end in pairwise(pillars):
        pane(start, end, 0.04, glass, 2)
    for end in (1, -1)[: 1 if design.load or (len(design.windows) < 3 and shell.is_tall) else 2]:
        top = height - (0.3 if shell.is_tall else 0.085 + 0.03 * (end < 0))
        low = waist * 1.04 + (0.04 if end > 0 else 0.09)
        for edge_m, look, layer in ((0, _TRIM, 0), (0.03, glass, 2)):
            u, v = rounded_grid(8, 5, 0.12)
            z = low + edge_m / 2 + (top - low - edge_m - 0.035 * (2 * u - 1) ** 2) * v
            y = (2 * u - 1) * (
                shell.half_width(z) - 0.3 * design.round_m - 0.045 - edge_m - 0.04 * (end < 0)
            )
            origins = grid(shell.cabin_m if design.size[0] < 8 else 0, y, z)
            shell.patch(origins, (end, 0, 0), look, layer, False, grid(u, 1 - v))


def _plate(shell: Shell, end: int, z: float, random: np.random.Generator) -> None:
    material, uv = lettered(pick(random, PLATES), dark_letters=True)
    color, half = (
        pick(random, ((244, 244, 238),) * 4 + ((240, 206, 50),)),
        0.23 / shell.half_width_m,
    )
    shell.on_end(end, (-half, half), (z, z + 0.115), (color, material), 4, 0, uv=uv)


def _nose(shell: Shell, random: np.random.Generator) -> None:
    design, sill, uniform = shell.design, shell.sill_m, random.uniform
    high = min(design.waist_m * design.nose - 0.035, 1.0)
    low, inner = high - uniform(0.1, 0.16), uniform(0.42, 0.58)
    lamp = (inner, uniform(0.95, 1.25)), (low, high)
    shape = uniform(0.2, 0.9), uniform(0, 0.07)
    shell.on_end(1, *lamp, ((96, 102, 110), METAL), 0, *shape)
    lens = (inner + 0.07, lamp[0][1] - 0.1), (low + 0.02, high - 0.015)
    shell.on_end(1, *lens, ((226, 232, 238), HEADLAMP), 2, 0.9, 0.7 * shape[1])
    grille, deep = (0.05 - inner, inner - 0.05), uniform(-0.03, 0.14)
    shell.on_end(1, grille, (low - deep, high - 0.02), (BLACK, MATT), 1, uniform(0.1, 0.6))
    for z in np.arange(high - 0.06, low - deep + 0.02, -0.055):
        shell.on_end(1, (0.1 - inner, inner - 0.1), (z, z + 0.012), (STEEL, METAL), 3, 0)
    intake = uniform(0.45, 0.85)
    shell.on_end(1, (-intake, intake), (sill + 0.04, sill + uniform(0.12, 0.2)), (BLACK, MATT), 1)
    shell.on_end(1, (0.72, 0.92), (sill + 0.07, sill + 0.16), _TRIM, 0, 0.8)
    _plate(shell, 1, sill + 0.16, random)


def _tail(shell: Shell, random: np.random.Generator) -> None:
    design, sill, uniform = shell.design, shell.sill_m, random.uniform
    high = min(design.waist_m * 0.95, design.wheel_m * 2.1 if design.load else 1.3)
    is_upright = design.cabin[0] < 0.06 and (shell.is_tall or random.random() < 0.5)
    inner, tall = (
        (uniform(0.7, 0.78), uniform(0.22, 0.3))
        if is_upright
        else (uniform(0.4, 0.62), uniform(0.12, 0.19))
    )
    across, red = (inner, uniform(1, 1.25)), (uniform(105, 175), 12, 14)
    shell.on_end(-1, across, (high - tall, high), (red, TAIL_LAMP), 1, uniform(0.1, 0.7))
    inset = inner + 0.04, 0.93
    shell.on_end(-1, inset, (high - 0.06, high - 0.02), ((186, 22, 20), _BRAKE_LAMP), 3)
    shell.on_end(
        -1,
        inset,
        (high - 0.11, high - 0.08),
        (pick(random, ((210, 205, 200), (214, 130, 40))), GLOSS),
        3,
    )
    shell.on_end(-1, (-1.05, 1.05), (sill + 0.02, sill + uniform(0.08, 0.2)), _PLASTIC, 0, 0.05)
    shell.on_end(-1, (-0.75, 0.75), (sill + 0.39, sill + 0.402), (BLACK, MATT), 0, 0)
    _plate(shell, -1, pick(random, (sill + 0.2, high - 0.2)), random)


def _flanks(builder: MeshBuilder, shell: Shell, random: np.random.Generator) -> None:
    """Mirrors, the doors' seams and handles, and on some a rubbing strip all round."""
    design, waist = shell.design, shell.design.waist_m
    axles, arch = [shell.x(axle) for axle in design.axles], design.wheel_m * 1.25
    for side in (-1, 1):
        mirror = (
            shell.x(design.windows[-1]) - 0.28,
            side * (design.size[1] / 2 + 0.02),
            waist + 0.09,
        )
        builder.ellipsoid(mirror, (0.05, 0.1, 0.06 if waist < 1.19 else 0.16), WHITE, PAINT, 0.6)
    for x in map(shell.x, design.windows[-3:]):
        x = min(x, axles[1] - arch) if x < axles[1] else x
        low = (
            2 * arch if min(abs(x - axle) for axle in axles) < arch - 0.01 else shell.sill_m + 0.08
        )
        shell.on_side(
            [x, x + 0.012], np.linspace(min(low, waist), waist, 5)[:, None], (BLACK, MATT)
        )
    for x in map(shell.x, design.windows[-3:-1]):
        shell.on_side(
            [x + 0.08, x + 0.26], [[waist - 0.15], [waist - 0.12]], ((70, 70, 74), METAL), 3
        )
    if random.random() < 0.4:
        z = shell.bumper_m - 0.02, shell.bumper_m + random.uniform(0.03, 0.07)
        shell.on_side(
            np.linspace(axles[0] + arch, axles[1] - arch, 4), np.array(z)[:, None], _PLASTIC, 1
        )
        for end in (-1, 1):
            shell.on_end(end, (-1.15, 1.15), (z[0] - 0.04, z[1] - 0.04), _PLASTIC, 2, 0)
