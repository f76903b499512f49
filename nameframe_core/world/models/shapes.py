"""The `builtin:` shapes. Each fills the unit box, with its origin at the bottom centre."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from itertools import product

import numpy as np

from nameframe_core.dump.camera import quaternion_rotation, yaw_rotation
from nameframe_core.world.models.catalog.builder import grid
from nameframe_core.world.models.meshes import Material, Mesh, join_meshes, simple_mesh
from nameframe_core.world.models.surfaces import surface_material

_AROUND = 96  # a multiple of four, so that round shapes touch their box
_COARSELY_AROUND = 20
_TAPER = 0.08  # by how much a bin is narrower at its floor


def sheet(points: np.ndarray, normals: np.ndarray, uv: np.ndarray, material: Material) -> Mesh:
    """Triangles over a grid of points (rows x columns x 3)."""
    index = np.arange(points[..., 0].size).reshape(points.shape[:2])
    a, b, c, d = index[:-1, :-1], index[:-1, 1:], index[1:, 1:], index[1:, :-1]
    faces = np.stack([a, b, c, a, c, d], axis=-1).reshape(-1, 3)
    normals = np.broadcast_to(normals, points.shape)
    return simple_mesh(
        points.reshape(-1, 3), normals.reshape(-1, 3), uv.reshape(-1, 2), faces, material
    )


def rectangle(
    centre: np.ndarray, across: np.ndarray, up: np.ndarray, material: Material, repeats: float = 1
) -> Mesh:
    steps = np.stack(np.meshgrid((-0.5, 0.5), (-0.5, 0.5)), axis=-1)
    points = centre + steps[..., :1] * across + steps[..., 1:] * up
    return sheet(points, np.zeros(3), steps * (repeats, -repeats) + 0.5, material)


def _box(material: Material, around: int) -> Mesh:
    x, y, z = np.eye(3)
    sides = [(x, y, z), (-x, -y, z), (y, -x, z), (-y, x, z), (z, x, y), (-z, -x, y)]
    return join_meshes([rectangle((z + n) / 2, across, up, material) for n, across, up in sides])


def lathe(profile: np.ndarray, material: Material, around: int) -> Mesh:
    """Turn rows of (radius, z, normal's outward part, normal's z) about the z axis."""
    radius, z, outward, rise = profile.T[..., None]
    turn = np.arange(around + 1) / around
    cos, sin = np.cos(2 * np.pi * (turn % 1)), np.sin(2 * np.pi * (turn % 1))

    points, normals = grid(radius * cos, radius * sin, z), grid(outward * cos, outward * sin, rise)
    is_lid = np.ptp(z) == 0
    return sheet(points, normals, points[..., :2] if is_lid else grid(2 * turn, 1 - z), material)


def _turned(*profiles: list[tuple[float, ...]]) -> Callable[[Material, int], Mesh]:
    return lambda *how: join_meshes([lathe(np.array(p), *how) for p in profiles])


def _sphere(material: Material, around: int) -> Mesh:
    angle = np.linspace(0, np.pi, around // 2 + 1)
    outward, rise = np.sin(angle).round(12), -np.cos(angle)
    return lathe(np.stack([outward / 2, (rise + 1) / 2, outward, rise], axis=1), material, around)


def bin_slabs(abutting: bool = False) -> list[np.ndarray]:
    """A tote as convex solids of eight corners each: a floor, tapered walls, a lip and ribs.

    They overlap, so that no part catches in a seam. To be drawn they are `abutting`, as Cycles
    shows two faces in one plane as black.
    """

    def slab(low: tuple[float, ...], high: tuple[float, ...], z: tuple[float, float]) -> np.ndarray:
        corners = np.array(list(product(*zip(low, high, strict=True), z)))
        corners[:, :2] *= 1 - _TAPER * (1 - corners[:, 2:])
        return corners

    end, top, lip, lip_end = (0.465, 0.93, 0.465, 0.465) if abutting else (0.48, 1, 0.47, 0.5)
    slabs = [slab((-end, -end), (end, end), (0, 0.04))]
    side = [slab((0.465, -0.48), (0.48, end), (0, top))]
    side += [slab((lip, -0.5), (0.5, lip_end), (0.93, 1))]
    side += [slab((0.47, y - 0.01), (0.495, y + 0.01), (0, 0.93)) for y in (-0.3, -0.1, 0.1, 0.3)]
    turns = (yaw_rotation(angle).round() for angle in (0, 90, 180, 270))
    return slabs + [corners @ turn.T for turn in turns for corners in side]


def _bin(material: Material, around: int) -> Mesh:
    quads = [(0, 1, 3, 2), (4, 6, 7, 5), (0, 4, 5, 1), (2, 3, 7, 6), (0, 2, 6, 4), (1, 5, 7, 3)]
    sheets = np.array(bin_slabs(abutting=True))[:, np.array(quads)[:, [[0, 1], [3, 2]]]].reshape(
        -1, 2, 2, 3
    )
    return join_meshes([sheet(p, np.zeros(3), p[..., :2] + p[..., 2:], material) for p in sheets])


_BASE: list[tuple[float, ...]] = [(0, 0, 0, -1), (0.5, 0, 0, -1)]
CONVEX_SHAPES: dict[str, Callable[[Material, int], Mesh]] = {
    "builtin:box": _box,
    "builtin:sphere": _sphere,
    "builtin:cylinder": _turned(
        _BASE, [(0.5, 0, 1, 0), (0.5, 1, 1, 0)], [(0.5, 1, 0, 1), (0, 1, 0, 1)]
    ),
    "builtin:cone": _turned(_BASE, [((1 - z) / 2, z, 1, 0.5) for z in (0, 0.5, 0.8, 0.95, 1)]),
}
BIN, CLUTTER = "builtin:bin", "builtin:clutter"
SHAPES = CONVEX_SHAPES | {BIN: _bin}


@cache
def shape_mesh(shape: str, surface: str) -> Mesh:
    return SHAPES[shape](surface_material(surface), _AROUND)


@cache
def coarse_shape(shape: str) -> Mesh:
    return SHAPES[shape](Material(), _COARSELY_AROUND)


def clutter_mesh(look: int, material: Material) -> Mesh:
    """A few shapes stuck together, some darker than the rest: an object of no known kind."""
    random, parts = np.random.default_rng(look), []
    for number in range(random.integers(1, 5)):
        part = coarse_shape(random.choice(list(CONVEX_SHAPES), p=(0.4, 0.2, 0.3, 0.1)))
        size = random.uniform(0.25, 1, 3) * (0.8 if number else 1)
        turn = quaternion_rotation(random.normal(size=4)) if number else np.eye(3)
        centre = random.uniform(-0.35, 0.35, 3) * bool(number)
        shade = random.choice((1, 1, 0.5, 0.06)) if number else 1
        vertices = (part.vertices - (0, 0, 0.5)) * size @ turn.T + centre
        normals, colors = part.normals / size @ turn.T, part.colors * shade
        parts.append(replace(part, vertices=vertices, normals=normals, colors=colors))
    mesh = in_unit_box(join_meshes(parts))
    return replace(mesh, materials=(material,) * len(mesh.materials))


def in_unit_box(mesh: Mesh) -> Mesh:
    low, extent = mesh.bounds[0], np.ptp(mesh.bounds, axis=0)
    normals = mesh.normals * extent
    return replace(
        mesh,
        vertices=((mesh.vertices - low) / extent - (0.5, 0.5, 0)).astype(np.float32),
        normals=normals / np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-30),
    )
