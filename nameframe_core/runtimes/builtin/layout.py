"""The flat arrays that compiled code reads, and the meaning of their columns."""

from typing import NamedTuple

import numpy as np

from nameframe_core.runtimes.builtin.vectors import Vec


class Geometry(NamedTuple):
    """What a ray needs to find its hit. Node 0 is the root over the bodies."""

    boxes: np.ndarray  # nodes x 6
    links: np.ndarray  # nodes x (first, count); a count of BODY_LEAF makes `first` a body
    triangles: np.ndarray  # triangles x 9, in their mesh's axes
    body_poses: np.ndarray  # bodies x (world to mesh 3 x 3, its translation, tint)
    body_roots: np.ndarray  # the root node of each body's mesh
    cutoffs: np.ndarray  # each triangle's alpha cutoff


class Paint(NamedTuple):
    """What is needed to colour a hit."""

    corners: np.ndarray  # triangles x (three normals, three colours, three of (u, v, 0))
    triangle_materials: np.ndarray
    materials: np.ndarray  # materials x (colour, emission, roughness, metallic, three textures)
    textures: np.ndarray  # textures x (first level, levels, wrap u, wrap v, table)
    levels: np.ndarray  # mipmap levels x (first texel, width, height)
    texels: np.ndarray  # texels x RGBA
    to_linear: np.ndarray  # 2 x 256: for plain bytes, and for sRGB


class Lens(NamedTuple):
    """The ray through (x, y) runs along corner + x * right + y * down, a metre of depth a unit."""

    origin: Vec
    corner: Vec
    right: Vec
    down: Vec


class Sky(NamedTuple):
    to_sun: Vec
    sun: Vec
    sun_radius: float
    zenith: Vec
    horizon: Vec
    ground: Vec
    clouds: float


BODY_LEAF = -1
TRANSLATION, TINT = 9, 12
NORMALS, COLORS, UVS = 0, 9, 18
COLOR, EMISSION, ROUGHNESS, METALLIC, COLOR_MAP, METAL_MAP, EMISSION_MAP = 0, 3, 6, 7, 8, 9, 10
WRAPS = ("repeat", "clamp", "mirror")
