"""Terraced buildings. The front faces -y, and the body's tint is the walls'."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from nameframe_core.dump.records import Color
from nameframe_core.world.models.catalog.builder import GLASS, MATT, METAL, WHITE, MeshBuilder, grid
from nameframe_core.world.models.catalog.textures import (
    SHOPS,
    lettered,
    pattern_material,
    shop_window,
)
from nameframe_core.world.models.meshes import Material, Mesh

DEPTH_M = 13.0
WIDTHS_M = tuple(np.linspace(11, 21, 30).tolist())  # of each design
_SHOP_M = 4.2
_LIT = [
    replace(GLASS, emission=glow, switches=("dark",))
    for glow in ((0.9, 0.56, 0.22), (0.36, 0.2, 0.07), (0.42, 0.5, 0.56))
]
_BLIND = Material(roughness=0.2, tinted=False)
WALLS: dict[str, tuple[Color, ...]] = {
    "brick": ((150, 84, 64), (128, 72, 58), (170, 118, 84), (186, 160, 122), (112, 88, 80)),
    "plaster": (
        (226, 214, 186),
        (216, 186, 140),
        (204, 204, 198),
        (206, 164, 144),
        (170, 186, 190),
    ),
    "stone": ((198, 188, 168), (168, 166, 160), (214, 204, 186)),
}
_SHOP_COLORS = (
    (30, 66, 50),
    (116, 28, 32),
    (28, 44, 84),
    (40, 40, 42),
    (176, 120, 40),
    (70, 48, 34),
)


@dataclass(frozen=True)
class Building:
    mesh: Mesh
    width_m: float
    colors: tuple[Color, ...]  # that suit its walls


@dataclass(frozen=True)
class Style:
    wall: Material
    storeys: int
    storey_m: float
    bay_m: float
    window: tuple[float, float]
    trim: Color
    office: bool
    balconies: bool
    foot_m: float = _SHOP_M  # of the lowest storey that has windows


@cache
def building(number: int) -> Building:
    random, width_m = np.random.default_rng([35, number]), WIDTHS_M[number]
    wall = str(random.choice(["brick", "brick", "plaster", "plaster", "stone"]))
    office, bay_m = wall == "stone" and random.random() < 0.6, random.uniform(2.5, 3.1)
    style = Style(
        wall=pattern_material(wall, tinted=True),
        storeys=int(random.integers(5, 9) if office else random.integers(2, 5)),
        storey_m=random.uniform(3.0, 3.4),
        bay_m=bay_m,
        window=(bay_m - 0.5, 2.1) if office else (random.uniform(1.1, 1.5), random.uniform(1.6, 2)),
        trim=(70, 74, 80) if office else (228, 224, 214),
        office=office,
        balconies=not office and random.random() < 0.35,
    )
    builder, height = MeshBuilder(), _SHOP_M + style.storeys * style.storey_m + 0.6
    builder.boxes((0, 0, height / 2), (width_m, DEPTH_M, height), WHITE, style.wall)
    for z, proud, thick in ((-0.9, 0.05, 3.0), (_SHOP_M, 0.12, 0.22), (height - 0.2, 0.3, 0.3)):
        size = (width_m + 2 * proud, DEPTH_M + 2 * proud, thick)
        builder.boxes(
            (0, 0, z), size, (120, 118, 114) if z < 1 else style.trim, pattern_material("plaster")
        )
    _roof(builder, random, width_m, height, pitched=not office and random.random() < 0.5)
    for quarter in range(4):
        first = builder.vertex_count
        across, deep = (DEPTH_M, width_m) if quarter % 2 else (width_m, DEPTH_M)
        add_windows(builder, random, style, across, -deep / 2, plain=quarter == 2)
        if quarter != 2:
            _shops(builder, random, across, -deep / 2)
        builder.turn(first, quarter)
    return Building(builder.mesh(), width_m, WALLS[wall])


def _upright(centres: np.ndarray, width: float, height: float) -> np.ndarray:
    """Corners of rectangles that face -y."""
    corners = np.array([(-1, 0, -1), (1, 0, -1), (1, 0, 1), (-1, 0, 1)]) * (width, 0, height) / 2
    return np.reshape(centres, (-1, 1, 3)) + corners


def _roof(
    builder: MeshBuilder, random: np.random.Generator, width: float, z: float, pitched: bool
) -> None:
    if pitched:
        eaves = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * (width / 2, DEPTH_M / 2)
        low, high = np.c_[eaves, [z] * 4], np.c_[eaves - 2.4 * np.sign(eaves), [z + 2.6] * 4]
        slopes = np.stack([low, np.roll(low, -1, 0), np.roll(high, -1, 0), high], axis=1)
        tiles = (134, 72, 52) if random.random() < 0.5 else (72, 76, 84)
        builder.quads([*slopes, high], tiles, pattern_material("paving"))
    else:
        builder.boxes(
            (0, 0, z), (width - 0.6, DEPTH_M - 0.6, 0.06), (96, 96, 98), pattern_material("asphalt")
        )
    for x in random.uniform(-0.4, 0.4, 2) * width:
        size = (0.7, 1.1, 3.6) if pitched else (2.2, 2.6, 1.8)
        builder.boxes((x, random.uniform(-4, 3), z + size[2] / 2), size, (150, 132, 120))


def add_windows(
    builder: MeshBuilder,
    random: np.random.Generator,
    style: Style,
    across: float,
    y: float,
    plain: bool,
) -> None:
    bays, (width, height) = int((across - 0.6) / style.bay_m), style.window
    x = (np.arange(bays) - (bays - 1) / 2) * (across - 0.6) / bays
    z = style.foot_m + (np.arange(style.storeys)[:, None] + 0.55) * style.storey_m
    at = grid(x, y, z).reshape(-1, 3)

    def moved(x: float, out: float, z: float, chosen: np.ndarray = at) -> np.ndarray:
        return chosen + np.array([x, -out, z])

    glazing = random.choice(4, len(at), p=(0.6, 0.17, 0.15, 0.08))
    pane = np.array((112, 138, 156) if style.office else (70, 80, 90))
    for number, material in enumerate([GLASS, *_LIT]):
        if len(chosen := at[glazing == number]):
            shades = pane * random.uniform(0.65, 1.2, (len(chosen), 1))
            builder.quads(_upright(moved(0, 0.015, 0, chosen), width, height), shades, material)
    builder.quads(_upright(moved(0, 0.04, 0), 0.07, height), style.trim)
    if plain:
        return
    builder.quads(_upright(moved(0, 0.042, height * 0.2), width, 0.06), style.trim)
    if len(shaded := at[random.random(len(at)) < 0.3]):
        blinds = _upright(moved(0, 0.025, height * 0.3, shaded), width, height * 0.4)
        builder.quads(blinds, (176, 170, 156), _BLIND)
    jambs = np.r_[moved(-width / 2, 0, 0), moved(width / 2, 0, 0)]
    builder.boxes(jambs, (0.1, 0.18, height), style.trim)
    ledges = np.r_[moved(0, 0, -height / 2 - 0.05), moved(0, 0, height / 2 + 0.05)]
    builder.boxes(ledges, (width + 0.3, 0.16 if style.office else 0.34, 0.14), style.trim)
    if style.balconies:
        floors = moved(0, 0.4, -height / 2 - 0.15, at[np.arange(len(at)) % bays % 2 == 1])
        builder.boxes(floors, (width + 0.8, 0.8, 0.12), style.trim)
        builder.boxes(moved(0, 0.38, 1, floors), (width + 0.8, 0.04, 0.05), (36, 36, 38))
        for x in np.linspace(-0.5, 0.5, 13) * (width + 0.76):
            builder.quads(_upright(moved(x, 0.38, 0.5, floors), 0.035, 1), (36, 36, 38))


def _shops(builder: MeshBuilder, random: np.random.Generator, across: float, y: float) -> None:
    count = max(round(across / 7), 1)
    width = across / count - 1.1
    for x in (np.arange(count) - (count - 1) / 2) * across / count:
        color = _SHOP_COLORS[random.integers(len(_SHOP_COLORS))]
        uv = np.array([(0, 1), (1, 1), (1, 0), (0, 0)]) * (width / 3, 1) + (random.random(), 0)
        glass = shop_window(lit=random.random() < 0.8)
        builder.quads(_upright(grid(x, y - 0.06, 1.7), width, 2.9), WHITE, glass, uv)
        posts = grid(x + np.array([-0.5, -0.1, 0.28, 0.5]) * width, y, 1.65)
        builder.boxes(posts, (0.12, 0.3, 3.1), color)
        builder.boxes((x - 0.11 * width, y, 0.4), (0.78 * width, 0.26, 0.6), color)
        builder.boxes((x, y, 3.5), (width + 0.3, 0.4, 0.8), color)
        builder.boxes((x + 0.32 * width, y - 0.12, 1.2), (0.03, 0.06, 0.5), (200, 200, 200), METAL)
        sign = _upright(grid(x, y - 0.21, 3.52), min(width, 3.8), 0.62)
        builder.quads(sign, (250, 240, 214), *lettered(SHOPS[random.integers(len(SHOPS))]))
        if random.random() < 0.4:
            edges, striped = x + np.linspace(-0.5, 0.5, 16) * width, random.random() < 0.5
            stripes = [(222, 216, 202) if n % 2 and striped else color for n in range(15)]
            sides = np.c_[edges[:-1], edges[1:], edges[1:], edges[:-1]]
            for out, z in (((0.2, 1.3), (3.1, 2.65)), ((1.3, 1.3), (2.65, 2.45))):
                builder.quads(grid(sides, y - np.repeat(out, 2), np.repeat(z, 2)), stripes, MATT)
