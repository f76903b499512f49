"""A built-in vehicle's wheels: their shape, and their poses as they roll and steer."""

import cmath
import math
from dataclasses import dataclass, replace

import numpy as np

from nameframe_core.world.models.catalog.builder import METAL, MeshBuilder, circle, grid
from nameframe_core.world.models.meshes import Mesh

SPOKES = 5
STEEL = (196, 198, 202)
_TYRE_M = 0.24


@dataclass(frozen=True)
class Wheel:
    """Where it is in a mesh. Its spokes are its last vertices; the rest looks alike as it rolls."""

    vertices: slice
    spokes: slice
    middle: complex  # on the ground
    radius_m: float
    steers: bool


def add_wheel(
    builder: MeshBuilder,
    x: float,
    face_y: float,
    radius: float,
    steers: bool,
    rim: tuple,
    spoke: float,
) -> Wheel:
    """`rim` is a colour, and `spoke` half the width of one, as a share of the radius."""
    first, side, outside = builder.vertex_count, math.copysign(1, face_y), abs(face_y)
    depths = np.array([_TYRE_M, _TYRE_M, 0.04, 0, 0, 0.03])
    radii = np.array([0, 1, 1, 0.92, 0.7, 0.66])
    builder.tube(grid(x, side * (outside - depths), radius), radii * radius, (26, 26, 27), sides=16)
    for inset, shares, color in (
        ((0.035, 0.04), (0.68, 0), (14, 14, 14)),
        ((-0.002, 0.012), (0.7, 0.61), rim),
        ((0.004, -0.01), (0.2, 0), rim),
    ):
        path = grid(x, side * (outside - np.array(inset)), radius)
        builder.tube(path, np.array(shares) * radius, color, METAL, 16)
    first_spoke = builder.vertex_count
    cos, sin = (values[:, None] for values in circle(SPOKES))
    out, across = np.array([0.1, 0.62, 0.62, 0.1]), np.array([-0.11, -spoke, spoke, 0.11])
    forward, up = radius * (out * cos - across * sin), radius * (out * sin + across * cos)
    builder.quads(grid(x + forward, side * (outside - 0.008), radius + up), rim, METAL)
    end, middle = builder.vertex_count, complex(x, side * (outside - _TYRE_M / 2))
    return Wheel(slice(first, end), slice(first_spoke, end), middle, radius, steers)


def _turn(rows: np.ndarray, other_axis: int, angle: float, about: complex = 0j) -> None:
    """In place, from x towards the other axis."""
    turned = (rows[:, 0] + 1j * rows[:, other_axis] - about) * cmath.rect(1, angle) + about
    rows[:, 0], rows[:, other_axis] = turned.real, turned.imag


def turn_wheels(rest: Mesh, wheels: tuple[Wheel, ...], roll_rad: float, steer_rad: float) -> Mesh:
    """A steered wheel draws in if it must, so that the vehicle's box keeps its size."""
    vertices, normals = rest.vertices.copy(), rest.normals.copy()
    right, left = rest.bounds[:, 1]
    for wheel in wheels:
        _turn(vertices[wheel.spokes], 2, -roll_rad, complex(wheel.middle.real, wheel.radius_m))
        if wheel.steers and steer_rad:
            _turn(vertices[wheel.vertices], 1, steer_rad, wheel.middle)
            _turn(normals[wheel.vertices], 1, steer_rad)
            y = vertices[wheel.vertices, 1]
            y -= max(y.max() - left, 0) + min(y.min() - right, 0)
            y.clip(right, left, out=y)
    return replace(rest, vertices=vertices, normals=normals, rest=rest)
