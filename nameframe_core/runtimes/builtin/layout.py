"""The flat arrays that compiled code reads, and the meaning of their columns."""

from typing import NamedTuple

import numpy as np

from nameframe_core.runtimes.builtin.vectors import Vec


class Geometry(NamedTuple):
    """What a ray needs to find its hit."""

    top: int  # the root of the hierarchy over the bodies
    boxes: np.ndarray  # nodes x (low x, y, z, high x, y, z) x 8
    links: np.ndarray  # nodes x 8; see bvh.py
    triangles: np.ndarray  # triangles x 9, in their mesh's axes
    leaf_bodies: np.ndarray  # column 0 has the body that a triangle of the top level stands for
    body_poses: np.ndarray  # bodies x (world to mesh 3 x 3, then TRANSLATION to FIRST_MATERIAL)
    body_roots: np.ndarray  # the root node of each body's mesh
    flags: np.ndarray  # each triangle's SINGLE_SIDED and CUT_OUT bits


class MaterialBuffers(NamedTuple):
    """What is needed to colour a hit."""

    corners: np.ndarray  # triangles x three vertices
    normals: np.ndarray
    colors: np.ndarray
    uv: np.ndarray
    alpha: np.ndarray  # this and the next are set only where a material reads them
    other_uv: np.ndarray
    triangle_materials: np.ndarray  # counted from a body's FIRST_MATERIAL
    materials: np.ndarray  # materials x the columns from COLOR to CUTOFF
    textures: np.ndarray  # textures x (first level, levels, wrap u, wrap v, table, nearest)
    levels: np.ndarray  # mipmap levels x (first texel, width, height)
    texels: np.ndarray  # texels x RGBA
    to_linear: np.ndarray  # 2 x 256: for plain bytes, and for sRGB


class CameraRays(NamedTuple):
    """The ray through (x, y) runs along corner + x * right + y * down, a metre of depth a unit.

    Through a lens, those three are the camera's z, x and y axes, and `table` has the rays in them.
    """

    origin: Vec
    corner: Vec
    right: Vec
    down: Vec
    table: np.ndarray  # rows x columns x 3, at the pixels' centres; empty for a pinhole
    pixel_rad: float  # of a lens
    is_fisheye: bool


class Shutter(NamedTuple):
    """An exposure, and the slice of it that is traced. Times count from the frame's own."""

    time_s: float = 0.0
    readout_s: float = 0.0
    start_s: float = -np.inf
    end_s: float = np.inf
    aperture_m: float = 0.0
    focus_m: float = 0.0


class Motion(NamedTuple):
    """Where the packed bodies are at another instant, in the axes that the camera then has."""

    poses: np.ndarray  # bodies x (mesh to camera 3 x 3, then TRANSLATION); NaN if it is gone
    shifts: np.ndarray  # from a body's packed vertices to its rows of `vertices`, or RIGID
    vertices: np.ndarray
    sky_camera: CameraRays  # whose ray through a pixel is the direction of the sky that it shows
    to_camera: np.ndarray  # 1 x 9: the rotation from the world's axes


class Centres(NamedTuple):
    """What is known of the surface at each pixel's centre. All are rows x columns x channels."""

    owners: np.ndarray  # the body, or -1; this and the next have no channels
    depth: np.ndarray
    keys: np.ndarray  # TRIANGLE, MATERIAL and KIND
    geometry: np.ndarray  # POINT from the camera, the FLAT normal and the smooth NORMAL
    light: np.ndarray  # OWN, and what SUN, LAMPS and AMBIENT add where nothing hides them
    probes: np.ndarray  # for every second row and column: the visibility, then POINT and NORMAL
    visibility: np.ndarray  # of TO_SUN, TO_LAMPS and TO_SKY, and the PENUMBRA's width in pixels
    shown: np.ndarray  # the colour


class Sky(NamedTuple):
    to_sun: Vec
    sun: Vec
    sun_radius: float
    zenith: Vec
    horizon: Vec
    ground: Vec
    clouds: float
    rain: float
    darkness: float
    lamps: np.ndarray  # rows of position, direction, colour, cosine of the cone, reach squared
    cell_starts: np.ndarray  # each cell's first row. A lamp has a row in every cell that it reaches
    backdrop: np.ndarray  # rows x columns x linear RGB, seen in the sky's place; or empty


# Distances to a body are scaled by its bias.
TRANSLATION, TINT, SWITCHES, BIAS, FIRST_MATERIAL = 9, 12, 15, 16, 17
RIGID = 1 << 62
AIM, GLOW, CONE, REACH = 3, 6, 9, 10
CELLS, CELL_M = 64, 8.0  # the ground is a grid of cells, which repeats
DARK = 1  # the bit of the first switch
COLOR, EMISSION, ROUGHNESS, METALLIC, COLOR_MAP, METAL_MAP, EMISSION_MAP = 0, 3, 6, 7, 8, 9, 10
TINTED, POROUS, SWITCHED_BY, UNLIT, SEPARATE_UV, LINEAR_ALPHA, VERTEX_ALPHA, CUTOFF = range(11, 19)
SINGLE_SIDED, CUT_OUT = 1, 2
# Which side of a single-sided face stops a ray. Light is stopped by the side that a camera in its
# place would see, so a ray that is cast towards the light is stopped by the back.
FRONT, BACK = 1.0, -1.0
# A pixel's sums over its samples: colour, what the sky's light adds to that where nothing hides the
# sky, how much of that is hidden, and after dark the light that was too bright to show.
SKY_LIGHT, HIDDEN, EXCESS = 3, 6, 7
TRIANGLE, MATERIAL, KIND = range(3)
# A pixel's kind. FINAL takes no tone curve. A MIRROR's reflection is faint; if not, it is SAMPLED.
LIT, MIRROR, SAMPLED, SKY, FINAL = range(5)
POINT, FLAT, NORMAL = 0, 3, 6
OWN, SUN, LAMPS, AMBIENT = 0, 3, 6, 9
TO_SUN, TO_LAMPS, TO_SKY, PENUMBRA, PROBE_POINT, PROBE_NORMAL = 0, 1, 2, 3, 4, 7
WRAPS = ("repeat", "clamp", "mirror")
