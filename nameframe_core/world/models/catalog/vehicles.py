"""The built-in vehicles. Each faces +x and stands on z = 0, and its body's tint is its paint."""

from dataclasses import dataclass, replace
from functools import cache, lru_cache
from itertools import pairwise

import numpy as np

from nameframe_core.world.models.catalog.builder import GLASS, MATT, METAL, WHITE, MeshBuilder, grid
from nameframe_core.world.models.catalog.textures import lettered
from nameframe_core.world.models.catalog.wheels import SPOKES, STEEL, Wheel, add_wheel, turn_wheels
from nameframe_core.world.models.meshes import Material, Mesh

_PAINT = Material(roughness=0.14, metallic=0.2)
_GLOSS = Material(roughness=0.2, tinted=False)
_HEADLAMP = replace(_GLOSS, emission=(9.0, 8.4, 7.0), switches=("lights",))
_TAIL_LAMP = replace(_GLOSS, emission=(1.6, 0.03, 0.02), switches=("lights", "brake"))
_BRAKE_LAMP = replace(_GLOSS, emission=(3.0, 0.06, 0.03), switches=("brake",))
_BEACON = replace(_GLOSS, emission=(0.05, 0.3, 3.0), switches=("lights",))
_BLACK, _PANE = (22, 22, 24), (52, 62, 68)
_NOTCHES = 90  # in a full turn: wheels roll and steer by these
_NOTCH_RAD = 2 * np.pi / _NOTCHES

_PAINTS = (
    *[(236, 236, 232), (180, 184, 188), (24, 25, 28), (104, 108, 114)] * 2,
    *[(160, 24, 26), (28, 56, 122), (70, 110, 156), (38, 72, 54), (176, 160, 130), (96, 24, 34)],
)
_FLEET = ((238, 238, 234), (238, 238, 234), (176, 180, 184), (36, 70, 140), (200, 150, 30))


@dataclass(frozen=True)
class Design:
    """Places along the vehicle are shares of its length, from the tail."""

    class_name: str
    size: tuple[float, float, float]  # of the shell, without mirrors and signs
    waist_m: float
    cabin: tuple[float, float, float, float]  # rear window's foot and top; windscreen's top, foot
    windows: tuple[float, ...]  # the pillars between which the sides are glazed
    axles: tuple[float, ...] = (0.2, 0.81)
    wheel_m: float = 0.33
    load: tuple[float, float] | None = None  # a box from the tail to here, and its height
    paints: tuple[tuple[int, int, int], ...] = _PAINTS
    share: float = 0.0  # of ambient traffic


_SEDAN = Design("car", (4.65, 1.8, 1.44), 0.95, (0.12, 0.29, 0.56, 0.74), (0.21, 0.44, 0.7))
_VAN = Design("car", (5.2, 1.96, 2.15), 1.2, (0.005, 0.03, 0.72, 0.86), (0.6, 0.83), wheel_m=0.35)
_TRUCK = Design(
    "truck", (7.2, 2.3, 2.6), 1.6, (0.73, 0.735, 0.95, 0.99), (0.8, 0.97), (0.24, 0.84), 0.47
)
_BUS_PILLARS = tuple(np.linspace(0.04, 0.97, 8).tolist())
VEHICLES = {
    "sedan": replace(_SEDAN, share=24),
    "hatchback": Design(
        "car",
        (4.1, 1.76, 1.48),
        0.96,
        (0.02, 0.16, 0.55, 0.76),
        (0.15, 0.42, 0.72),
        (0.17, 0.8),
        share=22,
    ),
    "suv": Design(
        "car",
        (4.6, 1.88, 1.7),
        1.1,
        (0.015, 0.12, 0.58, 0.73),
        (0.09, 0.26, 0.47, 0.7),
        wheel_m=0.37,
        share=18,
    ),
    "estate": Design(
        "car", (4.7, 1.8, 1.48), 0.96, (0.02, 0.12, 0.57, 0.74), (0.1, 0.27, 0.47, 0.7), share=8
    ),
    "coupe": Design("car", (4.4, 1.84, 1.3), 0.88, (0.08, 0.34, 0.52, 0.7), (0.25, 0.66), share=5),
    "taxi": replace(_SEDAN, paints=((240, 186, 20),), share=6),
    "police": replace(_SEDAN, paints=((236, 236, 236),), share=1.5),
    "van": replace(_VAN, paints=_FLEET, share=6),
    "truck": replace(_TRUCK, load=(0.715, 3.3), paints=_FLEET, share=4),
    "ambulance": replace(
        _VAN,
        class_name="truck",
        size=(6.0, 2.1, 2.2),
        windows=(0.65, 0.83),
        load=(0.62, 2.65),
        paints=((240, 240, 236),),
        share=1,
    ),
    "fire_engine": replace(_TRUCK, load=(0.715, 2.7), paints=((186, 22, 20),), share=0.7),
    "bus": Design(
        "bus",
        (10.4, 2.45, 3.0),
        1.3,
        (0.002, 0.012, 0.975, 0.998),
        _BUS_PILLARS,
        (0.25, 0.78),
        0.48,
        paints=((184, 30, 30), (30, 96, 170), (226, 226, 220), (40, 130, 84)),
        share=3,
    ),
}


@cache
def _built(kind: str) -> tuple[Mesh, tuple[Wheel, ...]]:
    design, builder, wheels = VEHICLES[kind], MeshBuilder(), []
    _shell(builder, design)
    _cabin(builder, design)
    _ends(builder, design)
    for side in (-1, 1):
        _flank(builder, design, side)
        face_y = side * (design.size[1] / 2 - 0.015)
        for axle in design.axles:
            wheels.append(add_wheel(builder, _x(design, axle), face_y, design.wheel_m, axle > 0.5))
    _equipment(builder, design, kind)
    return builder.mesh(), tuple(wheels)


def vehicle_mesh(kind: str) -> Mesh:
    return _built(kind)[0]


def driven_mesh(kind: str, rest: Mesh, rolled_m: float, steer_rad: float) -> Mesh:
    """A pose of `rest`, which is the kind's mesh in any materials. Vehicles share such poses."""
    roll = round(rolled_m / VEHICLES[kind].wheel_m / _NOTCH_RAD) % (_NOTCHES // SPOKES)
    steer = round(steer_rad / _NOTCH_RAD)
    return _driven(kind, rest, roll, steer) if roll or steer else rest


@lru_cache(maxsize=512)
def _driven(kind: str, rest: Mesh, roll: int, steer: int) -> Mesh:
    return turn_wheels(rest, _built(kind)[1], roll * _NOTCH_RAD, steer * _NOTCH_RAD)


def _x(design: Design, share: float) -> float:
    return (share - 0.5) * design.size[0]


def _half_width(design: Design, x: np.ndarray) -> np.ndarray:
    """The plan view, which rounds off towards both ends."""
    length, width, _ = design.size
    into_end = (1 - (length / 2 - abs(x)) / 0.6).clip(0, 1)
    return width / 2 - (0.2 if design.waist_m < 1.25 else 0.08) * into_end**3


def _deck(design: Design, x: np.ndarray) -> np.ndarray:
    """The height of the boot, the waist and the bonnet."""
    if design.waist_m > 1.25:
        return np.full_like(x, design.waist_m)
    nose, tail, screen = _x(design, 1), _x(design, 0), _x(design, design.cabin[3])
    places = (tail, tail + 0.06, tail + 0.25, screen, nose - 0.45, nose - 0.12, nose)
    return design.waist_m * np.interp(x, places, (0.9, 0.98, 1.02, 1, 0.91, 0.83, 0.74))


def _shell(builder: MeshBuilder, design: Design) -> None:
    """All below the windows, with arches cut for the wheels."""
    length, width, _ = design.size
    arch, sill = design.wheel_m * 1.17, design.wheel_m * 0.62
    axles = np.array([_x(design, axle) for axle in design.axles])
    about = arch * np.r_[np.cos(np.linspace(0, np.pi, 11)), 1.03, -1.03]
    ends = length / 2 - np.array([0, 0.03, 0.1, 0.22])
    x = np.unique(np.r_[ends, -ends, (axles[:, None] + about).ravel(), -0.4, 0, 0.4])
    gap = abs(x[:, None] - axles).min(axis=1)
    cut = design.wheel_m + np.sqrt((arch**2 - gap**2).clip(0))
    floor, deck = np.where(gap < arch * 1.01, cut, sill)[:, None], _deck(design, x)[:, None]
    rises = np.array([0, 0.12, 0.45, 0.72, 0.86, 0.96, 1.0, 1.025, 1.04])
    widths = np.array([0.95, 0.975, 1, 1, 0.985, 0.95, 0.89, 0.6, 0.2])
    z = np.maximum(sill + (deck - sill) * rises, floor)
    y = _half_width(design, x)[:, None] * widths
    rings = grid(x[:, None], np.c_[y, -y[:, ::-1]], np.c_[z, z[:, ::-1]])
    grime = np.interp(rings[..., 2:], (sill, sill + 0.2), (170, 255))
    builder.loft(rings, grime, _PAINT, closed=False)
    for ring in (rings[0], rings[-1]):
        back = ring[::-1]
        builder.quads(np.stack([ring[:8], ring[1:9], back[1:9], back[:8]], axis=1), WHITE, _PAINT)
    builder.boxes((0, 0, sill + 0.24), (length - 0.3, width - 0.42, 0.56), (10, 10, 10))


def _cabin(builder: MeshBuilder, design: Design) -> None:
    """Roof, pillars and glass: strips of one surface, each painted or glazed."""
    rear_foot, rear_top, front_top, front_foot = design.cabin
    post = 0.045 / design.size[0]
    pillars = [place + side * post for place in design.windows for side in (-1, 1)]
    roof = np.linspace(rear_top, front_top, 5)
    shares = np.unique(np.r_[design.cabin, pillars, roof].round(5))
    x = (shares - 0.5) * design.size[0]
    rise = np.interp(shares, [rear_foot, *roof, front_foot], [0, 0.93, 0.985, 1, 0.985, 0.93, 0])
    foot = _deck(design, x)[:, None] - 0.02
    tall = design.size[2] > 2
    z_shares = np.array([0, 0.08, 0.76 if tall else 0.84, 0.95, 0.975, 0.995, 1])
    z = foot + (design.size[2] - foot) * rise[:, None] * z_shares + [0, 0, 0, 0, 0.01, 0.03, 0.03]
    lean = (0.05 if tall else 0.2) * rise[:, None] * np.minimum(z_shares, 0.95)
    y = (_half_width(design, x)[:, None] * 0.945 - lean) * [1, 1, 1, 0.95, 0.87, 0.45, 0]
    bow = 0 if tall else 0.14 * np.interp(shares, design.cabin, (-0.5, -0.5, 1, 1))[:, None]
    rings = grid(x[:, None] + bow * np.array([0, 0, 0, 0.1, 0.25, 0.8, 1]), y, z)

    def strip(start: float, end: float, rows: slice, color: tuple, material: Material) -> None:
        part = rings[(shares >= start - 2e-5) & (shares <= end + 2e-5), rows]
        for side in (1, -1):
            if len(part) > 1:
                builder.loft(part * (1, side, 1), color, material, closed=False)

    strip(0, 1, slice(0, 2), WHITE, _PAINT)
    strip(0, 1, slice(2, 5), WHITE, _PAINT)
    strip(rear_top, front_top, slice(4, 7), WHITE, _PAINT)
    strip(front_top, 1, slice(4, 7), _PANE, GLASS)
    strip(0, rear_top, slice(4, 7), *((WHITE, _PAINT) if tall else (_PANE, GLASS)))
    for number, (start, end) in enumerate(pairwise([0, *pillars[1:-1], 1])):
        start, end = max(start, pillars[1]), min(end, pillars[-2])
        strip(start, end, slice(1, 3), *((_BLACK, _GLOSS) if number % 2 else (_PANE, GLASS)))
    strip(0, pillars[1], slice(1, 3), WHITE, _PAINT)
    strip(pillars[-2], 1, slice(1, 3), WHITE, _PAINT)
    if tall and not design.load:
        middle = design.waist_m + 0.55 * (design.size[2] - design.waist_m)
        at = (_x(design, rear_top) - 0.04, 0, middle)
        builder.boxes(at, (0.1, design.size[1] * 0.68, 0.5), _PANE, GLASS)


def _board(builder: MeshBuilder, word: str, centre: tuple, across: tuple, height: float) -> None:
    right, up = np.array(across) / 2, np.array([0, 0, height / 2])
    corners = np.array([-right - up, right - up, right + up, up - right]) + centre
    builder.quads(corners, (236, 236, 226), *lettered(word, dark_letters=True))


def _ends(builder: MeshBuilder, design: Design) -> None:
    """Lamps, grille, bumpers and plates."""
    length, width, _ = design.size
    nose, sill = length / 2, design.wheel_m * 0.62
    front, back = min(design.waist_m * 0.7, 0.9), min(design.waist_m * 0.83, 1.0)
    for side in (-1, 1):
        y = side * (width / 2 - 0.33)
        at = (nose - 0.13, y, front)
        builder.ellipsoid((nose - 0.14, y, front), (0.16, 0.235, 0.085), _BLACK, _GLOSS, 0.5, 12)
        builder.ellipsoid(at, (0.165, 0.21, 0.062), (226, 232, 238), _HEADLAMP, 0.5, 12)
        at = (0.12 - nose, y, back)
        builder.ellipsoid(at, (0.15, 0.235, 0.075), (150, 12, 14), _TAIL_LAMP, 0.45, 12)
        builder.boxes((-nose - 0.025, y, back), (0.02, 0.16, 0.06), (170, 20, 18), _BRAKE_LAMP)
        builder.boxes((nose, y * 0.98, sill + 0.13), (0.03, 0.2, 0.08), _BLACK)
    builder.ellipsoid(
        (nose - 0.02, 0, front - 0.04), (0.05, width * 0.2, 0.085), _BLACK, MATT, 0.4, 12
    )
    bars = grid(nose + 0.03, 0, front - np.array([0, 0.07]))
    builder.boxes(bars, (0.012, width * 0.35, 0.014), STEEL, METAL)
    builder.boxes((nose, 0, sill + 0.09), (0.04, width * 0.46, 0.14), _BLACK)
    builder.ellipsoid(
        (0.1 - nose, 0, sill + 0.06), (0.14, width * 0.45, 0.09), _BLACK, MATT, 0.4, 12
    )
    builder.boxes((-nose, 0, sill + 0.28), (0.01, width - 0.42, 0.012), _BLACK)
    _board(builder, "NF 204 K", (nose + 0.035, 0, sill + 0.2), (0, 0.5, 0), 0.11)
    _board(builder, "NF 204 K", (-nose - 0.02, 0, back - 0.12), (0, -0.5, 0), 0.11)


def _flank(builder: MeshBuilder, design: Design, side: int) -> None:
    """A mirror, and the doors' seams and handles."""
    y, waist = side * design.size[1] / 2, design.waist_m
    mirror = (_x(design, design.windows[-1]) - 0.12, y + side * 0.02, waist + 0.08)
    builder.ellipsoid(mirror, (0.05, 0.1, 0.065 if waist < 1.15 else 0.17), WHITE, _PAINT, 0.6)
    for place in design.windows[-2:]:
        x = _x(design, place)
        if min(abs(x - _x(design, axle)) for axle in design.axles) > design.wheel_m * 1.2:
            builder.boxes((x, y - side * 0.008, waist * 0.58), (0.014, 0.02, waist * 0.52), _BLACK)
    for place in design.windows[-3:-1]:
        at = (_x(design, place) + 0.2, y - side * 0.005, waist * 0.86)
        builder.boxes(at, (0.17, 0.04, 0.03), STEEL, METAL)


def _equipment(builder: MeshBuilder, design: Design, kind: str) -> None:
    """Loads, signs, stripes and beacons."""
    length, width, height = design.size
    if design.load:
        long, top, floor = design.load[0] * length, design.load[1], design.wheel_m * 2.3
        middle = (long - length) / 2
        paint = ((232, 232, 228), _GLOSS) if kind == "truck" else (WHITE, _PAINT)
        builder.boxes((middle, 0, (top + floor) / 2), (long, width + 0.06, top - floor), *paint)
        rails = grid(middle, 0, np.array([floor, top]))
        builder.boxes(rails, (long + 0.03, width + 0.09, 0.08), (150, 152, 156), METAL)
        doors = grid(
            -length / 2, np.array([-0.48, -0.12, 0, 0.12, 0.48]) * width, (top + floor) / 2
        )
        builder.boxes(doors, (0.04, 0.035, top - floor), (110, 112, 116), METAL)
    word = {"police": "POLICE", "ambulance": "AMBULANCE", "truck": "MARKET"}.get(kind)
    for side in (-1, 1) if word else ():
        at, long = (0.05, side * (width / 2 + 0.012), 0.62), 1.5
        if design.load:
            at, long = (-0.17 * length, side * (width / 2 + 0.035), 2.1), 0.5 * length
        _board(builder, str(word), at, (-side * long, 0, 0), long / 6)
    if kind == "taxi":
        builder.boxes((-0.3, 0, height + 0.08), (0.14, 0.5, 0.14), (250, 226, 120), _HEADLAMP)
        for way in (-1, 1):
            _board(builder, "TAXI", (-0.3 + way * 0.075, 0, height + 0.09), (0, way * 0.5, 0), 0.11)
    if kind in ("police", "ambulance", "fire_engine"):
        at = (_x(design, design.cabin[2]) - 0.4, 0, height + 0.06)
        builder.ellipsoid(at, (0.13, width * 0.3, 0.07), (20, 60, 220), _BEACON, 0.4)
    if kind == "police":
        builder.boxes((0.02, 0, 0.44), (1.95, width + 0.012, 0.12), (20, 50, 150), _GLOSS)
    if kind == "ambulance":
        builder.boxes((-0.19 * length, 0, 1.35), (3.74, width + 0.08, 0.24), (214, 40, 24), _GLOSS)
    if kind == "fire_engine":
        shutters = grid(np.array([-2.7, -1.05, 0.6]), 0, 1.9)
        builder.boxes(shutters, (1.4, width + 0.1, 1.15), STEEL, METAL)
        builder.boxes(grid(-0.7, np.array([-0.3, 0.3]), 2.85), (5.4, 0.06, 0.12), STEEL, METAL)
        builder.boxes(grid(np.arange(-3.2, 2, 0.35), 0, 2.85), (0.04, 0.6, 0.04), STEEL, METAL)
    if kind == "bus":
        builder.ellipsoid(
            (-1, 0, height + 0.04), (1.3, 0.8, 0.16), (220, 220, 216), _GLOSS, 0.3, 12
        )
        doors = grid(np.array([-0.5, 4.25]), 0.03 - width / 2, 1.45)
        builder.boxes(doors, (1.15, 0.1, 2.1), _PANE, GLASS)
        sign = grid(length / 2 - 0.12, np.array([-0.8, 0.8, 0.8, -0.8]), [2.55, 2.55, 2.8, 2.8])
        builder.quads(sign, (255, 190, 60), *lettered("MARKET"))
