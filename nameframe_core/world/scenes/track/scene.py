"""Build the course of a seed: a two-way loop, and four branches off its outer lane."""

from collections.abc import Mapping
from functools import cache, lru_cache

import numpy as np

from nameframe_core.dump.records import ObjectClass
from nameframe_core.world.agents.roads import Lane, Roads
from nameframe_core.world.draws import generator
from nameframe_core.world.environment.light import Lamp
from nameframe_core.world.models.catalog import furniture, plants
from nameframe_core.world.models.catalog.builder import MATT, METAL, MeshBuilder, grid
from nameframe_core.world.models.catalog.textures import SHOPS, lettered, pattern_material
from nameframe_core.world.models.meshes import Material, Mesh
from nameframe_core.world.models.model import Model
from nameframe_core.world.models.shapes import shape_mesh
from nameframe_core.world.models.surfaces import SURFACES
from nameframe_core.world.placement.collisions import Placement
from nameframe_core.world.placement.scenery import SceneryIndex
from nameframe_core.world.plan import Plan
from nameframe_core.world.scenes.ground import plain
from nameframe_core.world.scenes.static import SceneBuilder, StaticScene

CLASSES = (
    ObjectClass(name="road", kind="stuff", color=(128, 64, 128)),
    ObjectClass(name="lane", kind="stuff", color=(0, 255, 0)),
    ObjectClass(name="stop", kind="stuff", color=(255, 0, 0)),
    ObjectClass(name="lidar", kind="stuff", color=(127, 127, 127)),
    ObjectClass(name="vehicle", kind="thing", color=(0, 0, 142)),
    ObjectClass(name="obstacle", kind="thing", color=(135, 206, 250)),
    ObjectClass(name="adboard", kind="stuff", color=(69, 69, 69)),
    ObjectClass(name="tunnel", kind="stuff", color=(255, 127, 0)),
    ObjectClass(name="nondrivable", kind="stuff", color=(244, 35, 232)),
    ObjectClass(name="background", kind="stuff", color=(0, 0, 0)),
)
_HALF_LANE_M = 2.1
_SPEED_MPS = 9.0
# The loop has a point for each degree, counter-clockwise from the start.
_BRANCHES = ((6, 74), (78, 146), (196, 268), (272, 346))
_TUNNEL = (160, 186)
_PAINT = (232, 232, 224)


def build(plan: Plan, models: Mapping[str, Model], episode: int) -> StaticScene:
    return _build(plan.seed)


@cache
def lidar_mesh() -> Mesh:
    """The scanner on the expert's bonnet, in the car's axes."""
    builder, z = MeshBuilder(), np.array([0.72, 0.98, 0.98, 1.04, 1.04, 1.07, 1.07])
    shades = np.array([170, 170, 20, 20, 170, 170, 170])[:, None, None]
    builder.tube(grid(1.75, 0, z), [0.08, 0.08, 0.075, 0.075, 0.08, 0.08, 0], shades, METAL, 20)
    return builder.mesh()


def _beside(line: np.ndarray, right_m: float | np.ndarray) -> np.ndarray:
    steps = np.gradient(line)
    if abs(line[0] - line[-1]) < 1e-6:
        steps[[0, -1]] = line[1] - line[-2]
    return line - 1j * steps / abs(steps) * right_m


def _ribbon(line: np.ndarray, left_m: float, right_m: float, z: float) -> np.ndarray:
    a, b = _beside(line, left_m), _beside(line, right_m)
    corners = np.stack([a[:-1], b[:-1], b[1:], a[1:]], axis=1)
    return grid(corners.real, corners.imag, z)


def _distance(places: np.ndarray, *lines: np.ndarray) -> np.ndarray:
    return abs(places[..., None] - np.concatenate(lines)).min(axis=-1)


def _flat(quads: list[np.ndarray], color: tuple, material: Material) -> Mesh:
    builder = MeshBuilder()
    builder.quads(np.concatenate(quads), color, material)
    return builder.mesh()


@lru_cache(maxsize=2)
def _build(seed: int) -> StaticScene:
    random, builder = generator(seed, 0, "track"), SceneBuilder()
    turn, (first, second) = np.radians(np.arange(361)), random.uniform(0, 2 * np.pi, 2)
    radius = 52 * (1 + 0.13 * np.cos(2 * turn + first) + 0.07 * np.cos(3 * turn + second))
    middle, half = radius * np.exp(1j * turn), _HALF_LANE_M
    outer, inner = _beside(middle, half), _beside(middle, -half)[::-1]
    branches = [
        outer[a : b + 1]
        + random.uniform(9, 11)
        * np.sin(np.linspace(0, np.pi, b - a + 1)) ** 2
        * np.exp(1j * turn[a : b + 1])
        for a, b in _BRANCHES
    ]

    builder.add("nondrivable", plain("grass"), z=-0.01, color=SURFACES["grass"].color)
    asphalt = [_ribbon(middle, -2 * half - 0.3, 2 * half + 0.3, 0)]
    asphalt += [_ribbon(branch, -half - 0.3, half + 0.3, -0.002) for branch in branches]
    builder.add("road", _flat(asphalt, (88, 88, 92), pattern_material("asphalt")))
    _mark(builder, middle, outer, branches)
    builder.add("tunnel", _tunnel(middle[slice(*_TUNNEL)]))
    lamps = _add_roadside(builder, random, middle, branches)

    course, done = [], 0
    for (a, b), branch in zip(_BRANCHES, branches, strict=True):
        course += [{"on": outer[done : a + 1]}, {"straight": outer[a : b + 1], "right": branch}]
        done = b
    course.append({"on": outer[done:]})
    stretches = tuple({k: Lane.through(v, _SPEED_MPS) for k, v in each.items()} for each in course)
    there, back = Lane.through(inner[:181], _SPEED_MPS), Lane.through(inner[180:], _SPEED_MPS)
    there.exits, back.exits = {"straight": back}, {"straight": there}
    roads = Roads((there, back))  # all other traffic comes the other way
    return builder.scene((0.12, 0.16, 0.07), roads=roads, lamps=lamps, course=stretches)


def _mark(
    builder: SceneBuilder, middle: np.ndarray, outer: np.ndarray, branches: list[np.ndarray]
) -> None:
    def line(along: np.ndarray, right_m: float, clear_of: list[np.ndarray]) -> np.ndarray:
        """Left out where it would cross another lane."""
        quads = _ribbon(along, right_m - 0.08, right_m + 0.08, 0.004)
        gaps = _distance(_beside(along, right_m)[1:], *clear_of, np.array([np.inf]))
        return quads[gaps > _HALF_LANE_M - 0.05]

    half, dashes = _HALF_LANE_M, np.arange(360) % 6 < 3
    lines = [line(middle, 0, [])[dashes], line(middle, -2 * half, [])]
    lines.append(line(middle, 2 * half, branches))
    for branch in branches:
        lines += [line(branch, side * half, [outer, middle]) for side in (-1, 1)]
    builder.add("lane", _flat(lines, _PAINT, pattern_material("marking")))
    for lane, at in [(outer, 356), (outer, 150), *((b, len(b) // 2) for b in branches)]:
        bar = lane[at] + np.array([0, 0.6]) * (step := lane[at + 1] - lane[at]) / abs(step)
        stop = _ribbon(bar, 0.15 - half, half - 0.15, 0.005)
        builder.add("stop", _flat([stop], _PAINT, pattern_material("marking")))


def _tunnel(line: np.ndarray) -> Mesh:
    builder, arc = MeshBuilder(), np.linspace(0, np.pi, 13)
    shells = []
    for width, height in ((5.4, 5.2), (6.1, 5.9)):
        places = np.stack([_beside(line, width * np.cos(angle)) for angle in arc], axis=1)
        shells.append(grid(places.real, places.imag, height * np.sin(arc) ** 0.6))
        builder.loft(shells[-1], (168, 164, 156), pattern_material("stone"), closed=False)
    for end in (0, -1):
        builder.loft(np.stack([shell[end] for shell in shells]), (196, 120, 50), MATT, closed=False)
    return builder.mesh()


def _adboard(word: str, color: np.ndarray) -> Mesh:
    builder = MeshBuilder()
    builder.boxes((0, 0, 1.5), (0.1, 6.2, 1.5), color)
    builder.boxes(grid(-0.1, np.array([-2.4, 2.4]), 1), (0.1, 0.1, 2), (70, 72, 74), METAL)
    face = grid(0.06, np.array([-3, 3, 3, -3]), [1, 1, 2, 2])
    builder.quads(face, (250, 244, 226), *lettered(word))
    return builder.mesh()


def _add_roadside(
    builder: SceneBuilder,
    random: np.random.Generator,
    middle: np.ndarray,
    branches: list[np.ndarray],
) -> tuple[Lamp, ...]:
    """Boards, obstacles, lamps and trees, wherever they are clear of the road and each other."""
    taken = [middle[slice(*_TUNNEL)]]

    def spot(at: int, right_m: float, room_m: float) -> tuple[complex, complex] | None:
        place, step = _beside(middle, right_m)[at], middle[at + 1] - middle[at]
        gaps = [_distance(place, *lines) for lines in ([middle], branches, taken[:1])]
        gaps.append(_distance(place, np.array([np.inf]), *taken[1:]))
        if (np.array(gaps) < np.array([4.5, 2.4, 6.1, 1]) + room_m).any():
            return None
        taken.append(np.array([place]))
        return complex(place), complex(step / abs(step))

    lamps = [Lamp((p.real, p.imag, 4.8), (0, 0, -1), (12, 8, 3), 100, 14) for p in taken[0][4::8]]
    for at in range(3, 360, 24):
        if found := spot(at, -5.4, 0.3):
            builder.add("background", furniture.street_lamp(), found[0], facing=found[1] * -1j)
            head, z = found[0] + found[1] * -1j * furniture.LAMP_HEAD[0], furniture.LAMP_HEAD[2]
            lamps.append(Lamp((head.real, head.imag, z), (0, 0, -1), (34, 28, 20), 100, 26))
    for at in range(10, 360, 17):
        side = int(random.choice([-1, 1]))
        if found := spot(at, side * 9, 3.3):
            board = _adboard(SHOPS[at % len(SHOPS)], random.uniform(30, 220, 3))
            builder.add("adboard", board, found[0], facing=found[1] * (-0.8 + 0.6j * side))
    kinds = (
        (shape_mesh("builtin:cone", "stripes"), (0.45, 0.45, 0.75), (242, 96, 12)),
        (shape_mesh("builtin:cylinder", "plain"), (0.6, 0.6, 0.9), (30, 96, 176)),
        (shape_mesh("builtin:box", "planks"), (1.0, 0.9, 0.8), (186, 138, 86)),
    )
    boards = SceneryIndex(tuple(builder.bodies))
    for at in random.integers(0, 360, 60).tolist():
        mesh, size, color = kinds[random.integers(len(kinds))]
        if found := spot(at, random.choice([-1, 1]) * random.uniform(5.3, 6.5), 0.7):
            foot = np.array([found[0].real, found[0].imag, 0])
            if boards.touching(Placement(foot, np.angle(found[1], deg=True), np.array(size))):
                continue
            builder.add("obstacle", mesh, found[0], -0.01, found[1], size, color, is_thing=True)
            builder.solid(size)
    for at in random.integers(0, 360, 110).tolist():
        if found := spot(at, random.uniform(-25, 60), 6):
            size = (random.uniform(1, 1.8),) * 3
            builder.add(
                "background", plants.tree(at % plants.STREET_TREES), found[0], 0, found[1], size
            )
    return tuple(lamps)
