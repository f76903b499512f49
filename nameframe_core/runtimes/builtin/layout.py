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
    flags: np.ndarray  # each triangle's SINGLE_SIDED, CUT_OUT and CLEAR bits


class MaterialBuffers(NamedTuple):
    """What is needed to colour a hit."""

    corners: np.ndarray  # triangles x three vertices
    normals: np.ndarray
    colors: np.ndarray
    uv: np.ndarray
    alpha: np.ndarray  # this and the next are set only where a material reads them
    other_uv: np.ndarray
    triangle_materials: np.ndarray  # counted from a body's FIRST_MATERIAL
    materials: np.ndarray  # materials x the columns from COLOR to OPACITY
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


KernelInputs = tuple[Geometry, MaterialBuffers, CameraRays]


class SampleSets(NamedTuple):
    """Set 0 is empty, a pixel takes set 1 first, and then it may take one of the others."""

    samples: np.ndarray  # rows of x and y in the pixel, and two numbers for the light's directions
    starts: np.ndarray  # each set's first row, and the last one's end
    spreads: np.ndarray  # of the first samples, over which each further set is taken


class Effort(NamedTuple):
    """How much deferred shading does. Rays are counted for a probe or for a whole pixel."""

    fragments: int
    sky_rays: float  # of a probe, where the sky's light varies
    lone_sky_rays: float  # of a fragment that no probe can speak for
    soft_rays: int
    sharp_rays: float
    mirror_shots: float  # further times that a fragment is shaded
    texture_shots: float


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
    haze_per_m: float
    lamps: (
        np.ndarray
    )  # rows of position, direction, colour, the cone's cosine, reach squared, radius
    cell_starts: np.ndarray  # each cell's first row. A lamp has a row in every cell that it reaches
    backdrop: np.ndarray  # rows x columns x linear RGB, seen in the sky's place; or empty
    panorama: np.ndarray  # likewise: an HDRI, or the backdrop all round
    blurred: np.ndarray  # three small copies of it, from glossy to matt
    chances: np.ndarray  # by which paths are aimed at an HDRI; see environment.py
    heading: float  # the azimuth of the panorama's middle
    has_hdri: bool


class Paths(NamedTuple):
    """The means of each pixel's paths."""

    color: np.ndarray
    albedo: np.ndarray
    normal: np.ndarray
    shares: np.ndarray  # of what takes no tone curve; then 0 if no path met a lit surface


# Distances to a body are scaled by its bias.
TRANSLATION, TINT, SWITCHES, BIAS, FIRST_MATERIAL = 9, 12, 15, 16, 17
RIGID = 1 << 62
UNKNOWN = -2  # in place of a body
AIM, GLOW, CONE, REACH, RADIUS = 3, 6, 9, 10, 11
CELLS, CELL_M = 64, 8.0  # the ground is a grid of cells, which repeats
DARK = 1  # the bit of the first switch
COLOR, EMISSION, ROUGHNESS, METALLIC, COLOR_MAP = 0, 3, 6, 7, 8
MAPS = 4  # of colour, of roughness and metal, of emission, and of normals
TINTED, POROUS, SWITCHED_BY, UNLIT, SEPARATE_UV, LINEAR_ALPHA, VERTEX_ALPHA, CUTOFF = range(12, 20)
NORMAL_SCALE, TRANSMISSION, IOR, SOLID, BLENDS, OPACITY = range(20, 26)
SINGLE_SIDED, CUT_OUT, CLEAR = 1, 2, 4
# Which side of a single-sided face stops a ray. Light is stopped by the side that a camera in its
# place would see, so a ray that is cast towards the light is stopped by the back.
FRONT, BACK = 1.0, -1.0
# A pixel's sums over its samples: colour, what the sky's light adds to that where nothing hides the
# sky, how much of that is hidden, their number, and after dark the light too bright to show.
SKY_LIGHT, HIDDEN, COUNT, EXCESS = 3, 6, 7, 8
WRAPS = ("repeat", "clamp", "mirror")
