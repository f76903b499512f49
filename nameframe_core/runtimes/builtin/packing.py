"""Lay a snapshot's bodies out as flat arrays. Each mesh and texture is prepared only once."""

from collections.abc import Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

import cv2
import numpy as np

from nameframe_core.dump.camera import box_corners, transform
from nameframe_core.dump.colors import linear_to_srgb, srgb_to_linear
from nameframe_core.runtimes.builtin.bvh import build_bvh
from nameframe_core.runtimes.builtin.layout import BODY_LEAF, WRAPS, Geometry, Paint
from nameframe_core.world.meshes import Material, Mesh, Texture
from nameframe_core.world.snapshot import Body

_TRIANGLES_PER_LEAF = 3
_BYTES = np.arange(256) / 255
_TO_LINEAR = np.array([_BYTES, srgb_to_linear(_BYTES)])


class _Tree(NamedTuple):
    """One mesh's hierarchy, with its triangles in the order of the leaves."""

    boxes: np.ndarray
    links: np.ndarray
    triangles: np.ndarray
    corners: np.ndarray
    materials: np.ndarray


_trees: WeakKeyDictionary[Mesh, _Tree] = WeakKeyDictionary()
_mipmaps: WeakKeyDictionary[Texture, list[np.ndarray]] = WeakKeyDictionary()


def _tree(mesh: Mesh) -> _Tree:
    if mesh not in _trees:
        points = mesh.vertices[mesh.faces]
        bounds = np.hstack([points.min(axis=1), points.max(axis=1)])
        boxes, links, order = build_bvh(bounds, _TRIANGLES_PER_LEAF)
        faces, uv = mesh.faces[order], np.pad(mesh.uv, ((0, 0), (0, 1)))
        parts = [values[faces].reshape(-1, 9) for values in (mesh.normals, mesh.colors, uv)]
        corners = np.hstack(parts, dtype=np.float32)
        triangles = points[order].reshape(-1, 9)
        _trees[mesh] = _Tree(boxes, links, triangles, corners, mesh.face_materials[order])
    return _trees[mesh]


def _levels(texture: Texture) -> list[np.ndarray]:
    """The texture at full size, half size and so on, averaged in linear light."""
    if texture not in _mipmaps:
        levels = [texture.rgba]
        light = _TO_LINEAR[int(texture.srgb)].astype(np.float32)[texture.rgba]
        while max(light.shape[:2]) > 1:
            size = max(light.shape[1] // 2, 1), max(light.shape[0] // 2, 1)
            light = cv2.resize(light, size, interpolation=cv2.INTER_AREA)
            stored = linear_to_srgb(light) if texture.srgb else light
            levels.append(np.rint(255 * stored).astype(np.uint8))
        _mipmaps[texture] = levels
    return _mipmaps[texture]


def world_corners(body: Body) -> np.ndarray:
    low, high = body.mesh.bounds
    corners = box_corners(high - low) + np.append((low + high)[:2] / 2, low[2])
    return transform(body.mesh_to_world, corners)


def pack_bodies(bodies: Sequence[Body], corners: np.ndarray) -> tuple[Geometry, Paint]:
    """`corners` holds `world_corners` of each body."""
    boxes, links, order = build_bvh(np.hstack([corners.min(axis=1), corners.max(axis=1)]), 1)
    leaves = links[:, 1] > 0
    links[leaves, 0], links[leaves, 1] = order[links[leaves, 0]], BODY_LEAF

    meshes = list(dict.fromkeys(body.mesh for body in bodies))
    trees = [_tree(mesh) for mesh in meshes]
    materials: dict[Material, int] = {}
    roots, all_links, triangle_materials = {}, [links], []
    first_node, first_triangle = len(links), 0
    for mesh, tree in zip(meshes, trees, strict=True):
        roots[mesh] = first_node
        shifted = tree.links.copy()
        shifted[:, 0] += np.where(shifted[:, 1] > 0, first_triangle, first_node)
        all_links.append(shifted)
        numbers = [materials.setdefault(material, len(materials)) for material in mesh.materials]
        triangle_materials.append(np.array(numbers, np.int32)[tree.materials])
        first_node, first_triangle = first_node + len(shifted), first_triangle + len(tree.corners)

    paint = _paint(trees, np.concatenate(triangle_materials), list(materials))
    to_mesh = np.linalg.inv([body.mesh_to_world for body in bodies])
    tints = np.array([body.tint for body in bodies])
    poses = [to_mesh[:, :3, :3].reshape(-1, 9), to_mesh[:, :3, 3], tints]
    cutoffs = np.array([m.alpha_cutoff if m.color_texture else 0 for m in materials], np.float32)
    geometry = Geometry(
        np.concatenate([boxes, *(tree.boxes for tree in trees)]),
        np.concatenate(all_links),
        np.concatenate([tree.triangles for tree in trees]),
        np.hstack(poses),
        np.array([roots[body.mesh] for body in bodies], np.int32),
        cutoffs[paint.triangle_materials],
    )
    return geometry, paint


def _paint(trees: list[_Tree], triangle_materials: np.ndarray, materials: list[Material]) -> Paint:
    numbers: dict[Texture, int] = {}
    rows = []
    for m in materials:
        maps = m.color_texture, m.roughness_metallic_texture, m.emission_texture
        slots = [numbers.setdefault(t, len(numbers)) if t else -1 for t in maps]
        rows.append([*m.color, *m.emission, m.roughness, m.metallic, *slots])
    textures: list[list[int]] = []
    levels: list[list[int]] = []
    texels, first_texel = [np.zeros((0, 4), np.uint8)], 0
    for texture in numbers:
        mipmap = _levels(texture)
        textures.append([len(levels), len(mipmap), *map(WRAPS.index, texture.wrap), texture.srgb])
        for level in mipmap:
            levels.append([first_texel, level.shape[1], level.shape[0]])
            texels.append(level.reshape(-1, 4))
            first_texel += len(texels[-1])
    return Paint(
        np.concatenate([tree.corners for tree in trees]),
        triangle_materials,
        np.array(rows, np.float64),
        np.array(textures, np.int64).reshape(-1, 5),
        np.array(levels, np.int64).reshape(-1, 3),
        np.concatenate(texels),
        _TO_LINEAR,
    )
