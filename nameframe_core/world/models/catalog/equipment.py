"""What sets some kinds of vehicle apart: loads, signs, stripes and beacons."""

from dataclasses import replace

import numpy as np

from nameframe_core.world.models.catalog.builder import GLASS, METAL, WHITE, MeshBuilder, grid, pick
from nameframe_core.world.models.catalog.shells import (
    BLACK,
    GLOSS,
    HEADLAMP,
    PAINT,
    TAIL_LAMP,
    Shell,
)
from nameframe_core.world.models.catalog.textures import SHOPS, lettered
from nameframe_core.world.models.catalog.wheels import STEEL

_BEACON = replace(GLOSS, emission=(0.05, 0.3, 3.0), switches=("lights",))
_PANE, _PALE, _GREY = (52, 62, 68), (232, 232, 228), (110, 112, 116)


def _board(builder: MeshBuilder, word: str, centre: tuple, across: tuple, height: float) -> None:
    right, up = np.array(across) / 2, np.array([0, 0, height / 2])
    corners = np.array([-right - up, right - up, right + up, up - right]) + centre
    builder.quads(corners, (236, 236, 226), *lettered(word, dark_letters=True))


def add_equipment(
    builder: MeshBuilder, shell: Shell, kind: str, random: np.random.Generator
) -> None:
    design = shell.design
    length, width, height = design.size
    if design.load:
        _add_load(builder, shell, kind)
    words = {"police": "POLICE", "ambulance": "AMBULANCE", "school_bus": "SCHOOL BUS"}
    word = (words | {"truck": pick(random, SHOPS)}).get(kind)
    for side in (-1, 1) if word else ():
        at, long = (0.05, side * (width / 2 + 0.014), 0.66 * design.waist_m), 0.32 * length
        if design.load:
            at, long = (-0.17 * length, side * (width / 2 + 0.035), 2.1), 0.5 * length
        _board(builder, str(word), at, (-side * long, 0, 0), long / 6)
    if kind == "taxi":
        builder.boxes((-0.3, 0, height + 0.05), (0.14, 0.5, 0.14), (250, 226, 120), HEADLAMP)
        for way in (-1, 1):
            _board(builder, "TAXI", (-0.3 + way * 0.075, 0, height + 0.06), (0, way * 0.5, 0), 0.11)
    if kind in ("police", "ambulance", "fire_engine"):
        at = (shell.x(design.cabin[2]) - 0.4, 0, height + 0.03)
        builder.ellipsoid(at, (0.13, width * 0.3, 0.07), (20, 60, 220), _BEACON, 0.4)
    if kind == "police":
        shell.on_side(np.linspace(-0.95, 1, 5), [[0.36], [0.48]], ((20, 50, 150), GLOSS))
    if kind == "pickup":
        builder.boxes(
            (-0.335 * length, 0, design.waist_m * 1.02), (0.27 * length, width - 0.4, 0.05), BLACK
        )
    if kind == "offroader":
        spare = grid(-length / 2 - np.array([-0.05, 0.14, 0.14]), 0.1, 0.95)
        builder.tube(spare, [0.36, 0.36, 0], BLACK, sides=16)
    if kind in ("suv", "estate", "minivan", "offroader") and random.random() < 0.6:
        rails = grid(shell.cabin_m - 0.1, np.array([-0.29, 0.29]) * width, height - 0.01)
        builder.boxes(rails, (0.33 * length, 0.035, 0.06), pick(random, (BLACK, STEEL)), METAL)
    if kind == "bus":
        builder.ellipsoid((-1, 0, height + 0.02), (1.3, 0.8, 0.16), _PALE, GLOSS, 0.3, 12)
        doors = grid(np.array([-0.5, 4.25]), 0.03 - width / 2, 1.45)
        builder.boxes(doors, (1.15, 0.1, 2.1), _PANE, GLASS)


def _add_load(builder: MeshBuilder, shell: Shell, kind: str) -> None:
    design = shell.design
    assert design.load
    (length, width, _), top, floor = design.size, design.load[1], design.wheel_m * 2.3
    long = design.load[0] * length
    x, z, tall = (long - length) / 2, (top + floor) / 2, top - floor
    if kind == "tanker":
        along = x + long * np.array([-0.5, -0.49, -0.45, 0.45, 0.49, 0.5])
        builder.tube(
            grid(along, 0, z), np.array([0, 0.6, 1, 1, 0.6, 0]) * tall / 2, STEEL, METAL, 16
        )
    elif kind in ("camper", "refuse_truck"):
        radii = long / 2, width / 2 + 0.04, tall / 2 + 0.04
        builder.ellipsoid((x, 0, z), radii, WHITE, PAINT, 0.18, 16)
    else:
        paint = {"truck": (_PALE, GLOSS), "flatbed": (STEEL, METAL), "tipper": (_GREY, METAL)}
        builder.boxes((x, 0, z), (long, width + 0.06, tall), *paint.get(kind, (WHITE, PAINT)))
        rails = grid(x, 0, np.array([floor, top - 0.05]))
        builder.boxes(rails, (long + 0.03, width + 0.09, 0.08), (150, 152, 156), METAL)
        doors = grid(-length / 2, np.array([-0.48, -0.12, 0, 0.12, 0.48]) * width, z)
        builder.boxes(doors, (0.04, 0.035, tall), _GREY, METAL)
    lamps = grid(0.02 - length / 2, np.array([-0.38, 0.38]) * width, floor + 0.15)
    builder.boxes(lamps, (0.1, 0.2, 0.12), (150, 12, 14), TAIL_LAMP)
    if kind in ("flatbed", "tipper"):
        builder.boxes((x, 0, top), (long - 0.15, width - 0.1, 0.02), (46, 42, 38))
        ribs = grid(x + np.linspace(-0.4, 0.4, 5) * long, 0, z)
        builder.boxes(ribs, (0.08, width + 0.12, tall - 0.02), _GREY, METAL)
    if kind == "camper":
        builder.ellipsoid((1.15, 0, 2.5), (0.8, width / 2, 0.36), WHITE, PAINT, 0.45, 12)
        panes = grid(np.array([-2.0, -0.3]), 0, 1.95)
        builder.boxes(panes, (0.9, width + 0.1, 0.5), _PANE, GLASS)
    if kind == "refuse_truck":
        builder.boxes((0.2 - length / 2, 0, 1.7), (0.5, width - 0.5, 1.1), BLACK)
    if kind == "ambulance":
        builder.boxes((x, 0, 1.35), (long + 0.02, width + 0.08, 0.24), (214, 40, 24), GLOSS)
    if kind == "fire_engine":
        shutters = grid(np.array([-2.7, -1.05, 0.6]), 0, 1.9)
        builder.boxes(shutters, (1.4, width + 0.1, 1.15), STEEL, METAL)
        builder.boxes(grid(-0.7, np.array([-0.3, 0.3]), 2.85), (5.4, 0.06, 0.12), STEEL, METAL)
        builder.boxes(grid(np.arange(-3.2, 2, 0.35), 0, 2.85), (0.04, 0.6, 0.04), STEEL, METAL)
