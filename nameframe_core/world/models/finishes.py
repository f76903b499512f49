"""Named finishes for industrial parts. A finish changes how a mesh looks, and never its mask."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, lru_cache

import cv2
import numpy as np

from nameframe_core.dump.records import Color
from nameframe_core.world.models.meshes import Material, Mesh, Texture
from nameframe_core.world.models.resurfacing import box_axes
from nameframe_core.world.models.surfaces import noise

TILE_M = 0.064  # the side of each relief
_ROUGHNESS_MEAN = 0.75  # leaves room above the mean in an 8-bit texture
_SCALES_PER_OCTAVE = 3

# A height field of any unit, and how the roughness varies about 1. It must not cross 0.3, where the
# fast quality stops reflecting objects.
Relief = tuple[np.ndarray, np.ndarray]


def _milled() -> Relief:
    """Passes of a face mill along u, 16 mm wide, each with an arc for every millimetre of feed."""
    grain = noise(21, 0.6)
    v, u = (np.indices(grain.shape) + 0.5) * TILE_M / len(grain)
    number, across = np.divmod(v, 0.016)
    along = u + np.sqrt(0.01**2 - (across - 0.008) ** 2) * (-1) ** number
    marks = np.random.default_rng(22).normal(size=(4, 64))
    mark = marks[number.astype(int), np.floor(along / 0.001).astype(int) % 64]
    height = np.cos(2 * np.pi * along / 0.001) * (1 + 0.3 * mark) + 0.1 * grain
    return height, 1 + 0.06 * (-1) ** number + 0.06 * mark.clip(-2, 2)


def _brushed() -> Relief:
    """Scratches along u, a few tenths of a millimetre wide and some centimetres long."""
    return noise(23, 1.0, stretch=120), 1 + 0.07 * noise(24, 0.9, stretch=60).clip(-2, 2)


def _sand_cast() -> Relief:
    """Grains of about a millimetre, on a gently uneven skin."""
    grains = cv2.GaussianBlur(np.pad(noise(25, 0.3), 16, "wrap"), (0, 0), 3)[16:-16, 16:-16]
    return grains / grains.std() + 2 * noise(26, 2.0), 1 + 0.08 * noise(27, 1.0)


@dataclass(frozen=True)
class Finish:
    roughness: float
    metallic: float
    color: Color | None = None  # of an actor that is given none. None: it comes in any colour
    relief: Callable[[], Relief] | None = None
    slope: float = 0.0  # the RMS slope of its relief
    transmission: float = 0.0


FINISHES = {
    "machined": Finish(0.25, 1.0, (226, 227, 229), _milled, 0.08),
    "brushed": Finish(0.35, 1.0, (205, 204, 200), _brushed, 0.14),
    "cast": Finish(0.6, 1.0, (165, 165, 163), _sand_cast, 0.3),
    "anodised": Finish(0.42, 1.0),
    "painted": Finish(0.25, 0.0),
    "plastic": Finish(0.42, 0.0),
    "rubber": Finish(0.85, 0.0, (42, 42, 44)),
    "glass": Finish(0.0, 0.0, (250, 253, 252), transmission=1.0),
    "frosted": Finish(0.35, 0.0, (250, 253, 252), transmission=1.0),
}


def rounded_scale(scale: np.ndarray) -> np.ndarray:
    """To within an eighth, so that actors of drawn sizes share a few meshes."""
    return 2 ** (np.rint(np.log2(scale) * _SCALES_PER_OCTAVE) / _SCALES_PER_OCTAVE)


@lru_cache(maxsize=256)
def has_colors(mesh: Mesh) -> bool:
    """Whether it is other than one grey, which is what a file without colours gets."""
    factors = [material.color for material in mesh.materials]
    is_textured = any(material.color_texture for material in mesh.materials)
    return bool(is_textured or np.ptp(factors) or np.ptp(mesh.colors))


def with_finish(mesh: Mesh, finish: Finish, scale: np.ndarray, whitened: bool) -> Mesh:
    """`scale` takes the mesh to metres. One that is `whitened` shows its body's tint alone."""
    rest = mesh.rest or mesh
    base, sources = rest.like or rest, None
    is_solid = bool(finish.transmission) and _is_closed(base)
    if whitened:
        base = _without_vertex_colors(base)
    if finish.relief:
        base, sources = _projected(base, tuple(scale.tolist()))
    finished = _variant(base, rest.materials, finish, whitened, is_solid)
    if not mesh.rest:
        return finished
    own = slice(None) if sources is None else sources
    vertices, normals = mesh.vertices[own], mesh.normals[own]
    return replace(finished, vertices=vertices, normals=normals, rest=finished, like=None)


@lru_cache(maxsize=256)
def _variant(
    base: Mesh, materials: tuple[Material, ...], finish: Finish, whitened: bool, is_solid: bool
) -> Mesh:
    own = (_whitened(material) if whitened else material for material in materials)
    return replace(base, materials=tuple(_finished(m, finish, is_solid) for m in own), like=base)


def _finished(material: Material, finish: Finish, is_solid: bool) -> Material:
    material = replace(
        material,
        roughness=finish.roughness,
        metallic=finish.metallic,
        roughness_metallic_texture=None,
        emission=(0.0, 0.0, 0.0),
        emission_texture=None,
        unlit=False,
        porous=False,
        blends=False,
        opacity=1.0,
        transmission=finish.transmission,
        ior=Material.ior,
        solid=is_solid,
    )
    if not finish.relief:
        return material
    normals, roughness = _textures(finish.relief, finish.slope)
    return replace(
        material,
        roughness=min(finish.roughness / _ROUGHNESS_MEAN, 1),
        roughness_metallic_texture=roughness,
        normal_texture=normals,
        normal_scale=1.0,
        separate_uv=True,
    )


def _whitened(material: Material) -> Material:
    texture = material.color_texture if material.alpha_cutoff else None
    cut_out = texture and _alpha_alone(texture)
    return replace(material, color=(1.0, 1.0, 1.0), color_texture=cut_out, tinted=True)


@lru_cache(maxsize=16)
def _alpha_alone(texture: Texture) -> Texture:
    return replace(texture, rgba=texture.rgba | np.array([255, 255, 255, 0], np.uint8))


@lru_cache(maxsize=256)
def _without_vertex_colors(mesh: Mesh) -> Mesh:
    return mesh if (mesh.colors == 1).all() else replace(mesh, colors=np.ones_like(mesh.colors))


@lru_cache(maxsize=256)
def _is_closed(mesh: Mesh) -> bool:
    """Whether it holds a volume, with its faces outwards. If not, glass is a thin wall."""
    a, b, c = mesh.vertices[mesh.faces.T] - mesh.bounds.mean(axis=0)
    areas = np.cross(b - a, c - a)
    area, length = np.linalg.norm(areas, axis=1).sum(), np.ptp(mesh.bounds, axis=0).max()
    has_no_hole = np.linalg.norm(areas.sum(axis=0)) < 1e-3 * area
    return bool(has_no_hole and (a * areas).sum() > 1e-5 * area * length)


@lru_cache(maxsize=128)
def _projected(mesh: Mesh, scale: tuple[float, ...]) -> tuple[Mesh, np.ndarray]:
    """With box-projected `other_uv` in tiles, and the vertex from which each of its own comes."""
    points = (mesh.vertices - mesh.bounds[0]) * scale
    across = box_axes(points[mesh.faces])
    # A vertex is split where its faces are projected along different axes.
    keys = 4 * mesh.faces.astype(np.int64) + across.sum(axis=1, keepdims=True)
    _, first, faces = np.unique(keys, return_index=True, return_inverse=True)
    sources = mesh.faces.ravel()[first]
    uv = np.take_along_axis(points[sources], across[first // 3], axis=1) / TILE_M
    projected = replace(
        mesh,
        vertices=mesh.vertices[sources],
        normals=mesh.normals[sources],
        uv=mesh.uv[sources],
        colors=mesh.colors[sources],
        faces=faces.reshape(-1, 3),
        alpha=None if mesh.alpha is None else mesh.alpha[sources],
        other_uv=np.tile(uv.astype(np.float32), 3),
    )
    return projected, sources


@cache
def _textures(relief: Callable[[], Relief], slope: float) -> tuple[Texture, Texture]:
    """The normal map, and the roughness and metal."""
    height, roughness = relief()
    down, right = (np.roll(height, -1, axis) - np.roll(height, 1, axis) for axis in (0, 1))
    gain, ones = slope / np.sqrt(np.mean(down**2 + right**2)), np.ones_like(height)
    normals = np.dstack([-gain * right, gain * down, ones])
    normals /= np.linalg.norm(normals, axis=2, keepdims=True)

    def stored(*channels: np.ndarray) -> Texture:
        rgba = np.dstack([*channels, ones]).clip(0, 1)
        return Texture(np.rint(255 * rgba).astype(np.uint8), srgb=False)

    return stored((normals + 1) / 2), stored(ones, _ROUGHNESS_MEAN * roughness, ones)
