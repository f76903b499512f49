"""Lay a snapshot's bodies out as flat arrays. What stands still is laid out only once."""

from collections.abc import Sequence
from typing import NamedTuple, get_args
from weakref import WeakKeyDictionary

import cv2
import numpy as np

from nameframe_core.dump.colors import linear_to_srgb, srgb_to_linear
from nameframe_core.runtimes.builtin.bvh import build_bvh, fit_bvh
from nameframe_core.runtimes.builtin.layout import WRAPS, Geometry, Paint
from nameframe_core.runtimes.builtin.simd import WIDTH
from nameframe_core.world.meshes import Material, Mesh, Switch, Texture
from nameframe_core.world.snapshot import Body

_TRIANGLES_PER_LEAF = 2
_SPARE_TRIANGLES = 1_000_000  # that are kept for meshes which may come back
_BYTES = np.arange(256) / 255
_TO_LINEAR = np.array([_BYTES, srgb_to_linear(_BYTES)])
_SWITCH_BITS = {name: 1 << number for number, name in enumerate(get_args(Switch))}
_CORNERS = np.indices((2, 2, 2)).reshape(3, -1).T  # in the order of `box_corners`


class _Tree(NamedTuple):
    """The shape of a mesh's hierarchy, which serves all its poses. Faces are in leaf order."""

    links: np.ndarray
    faces: np.ndarray
    materials: np.ndarray


_trees: WeakKeyDictionary[Mesh, _Tree] = WeakKeyDictionary()
_mipmaps: WeakKeyDictionary[Texture, list[np.ndarray]] = WeakKeyDictionary()


def _tree(mesh: Mesh) -> _Tree:
    if mesh not in _trees:
        a, b, c = mesh.vertices[mesh.faces.T]
        bounds = np.hstack([np.minimum(np.minimum(a, b), c), np.maximum(np.maximum(a, b), c)])
        links, order = build_bvh(bounds, _TRIANGLES_PER_LEAF)
        _trees[mesh] = _Tree(links, mesh.faces[order].astype(np.int32), mesh.face_materials[order])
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


def _bits(switches: Sequence[Switch]) -> int:
    return sum(_SWITCH_BITS[name] for name in switches) if switches else 0


def world_corners(bodies: Sequence[Body]) -> np.ndarray:
    """Bodies x 8 x 3: the corners of each mesh's bounds."""
    bounds = np.array([body.mesh.bounds for body in bodies])
    to_world = np.array([body.mesh_to_world for body in bodies])
    turned = bounds[:, _CORNERS, range(3)] @ to_world[:, :3, :3].transpose(0, 2, 1)
    return turned + to_world[:, None, :3, 3]


class _Table:
    """Arrays that grow together, a row at a time."""

    def __init__(self, *columns: tuple[tuple[int, ...], type]) -> None:
        self.arrays: list[np.ndarray] = [np.empty((0, *shape), kind) for shape, kind in columns]
        self.used = 0

    def take(self, count: int) -> slice:
        rows = slice(self.used, self.used + count)
        if rows.stop > len(self.arrays[0]):
            for number, old in enumerate(self.arrays):
                self.arrays[number] = np.empty((2 * rows.stop, *old.shape[1:]), old.dtype)
                self.arrays[number][: self.used] = old[: self.used]
        self.used = rows.stop
        return rows


class Packer:
    """Keeps the meshes of earlier frames in place. Poses and the top level go after them."""

    def __init__(self) -> None:
        self._nodes = _Table(((6 * WIDTH,), np.float32), ((WIDTH,), np.int32))
        self._triangles = _Table(
            ((9,), np.float32), ((3,), np.int32), ((), np.int32), ((), np.float32)
        )
        self._vertices = _Table(((3,), np.float32), ((3,), np.float32), ((2,), np.float32))
        self._forget()

    def _forget(self) -> None:
        self._kept = (0, 0, 0)
        self._roots: dict[Mesh, int] = {}
        self._materials: dict[Material, int] = {}
        self._finishes: dict[Mesh, tuple[np.ndarray, np.ndarray]] = {}
        self._library = _library([])

    def _fit(self, links: np.ndarray, vertices: np.ndarray, faces: np.ndarray) -> tuple[int, slice]:
        """Its root, and its triangles. Their corners count from the next vertex to be taken."""
        nodes, rows = self._nodes.take(len(links)), self._triangles.take(len(faces))
        points = np.ascontiguousarray(vertices, np.float32)
        tables = *self._nodes.arrays, *self._triangles.arrays[:2]
        fit_bvh(links, points, faces, nodes.start, rows.start, self._vertices.used, *tables)
        return nodes.start, rows

    def _add(self, mesh: Mesh) -> int:
        rest = mesh.rest or mesh
        tree = _tree(rest)
        if rest not in self._finishes:
            numbers = [self._materials.setdefault(m, len(self._materials)) for m in rest.materials]
            cutoffs = [m.alpha_cutoff if m.color_texture else 0 for m in rest.materials]
            self._finishes[rest] = (
                np.array(numbers, np.int32)[tree.materials],
                np.array(cutoffs, np.float32)[tree.materials],
            )
        root, rows = self._fit(tree.links, mesh.vertices, tree.faces)
        for table, values in zip(self._triangles.arrays[2:], self._finishes[rest], strict=True):
            table[rows] = values
        rows, attributes = self._vertices.take(len(mesh.uv)), (mesh.normals, mesh.colors, mesh.uv)
        for table, values in zip(self._vertices.arrays, attributes, strict=True):
            table[rows] = values
        return root

    def pack(self, bodies: Sequence[Body], corners: np.ndarray) -> tuple[Geometry, Paint]:
        """`corners` holds their `world_corners`. The arrays hold good until the next call."""
        meshes = dict.fromkeys(body.mesh for body in bodies)
        if self._kept[1] > _SPARE_TRIANGLES + 2 * sum(len(mesh.faces) for mesh in meshes):
            self._forget()
        tables = self._nodes, self._triangles, self._vertices
        self._nodes.used, self._triangles.used, self._vertices.used = self._kept
        for mesh in meshes:
            if mesh.rest is None and mesh not in self._roots:
                self._roots[mesh] = self._add(mesh)
        self._kept = tables[0].used, tables[1].used, tables[2].used
        roots = self._roots | {mesh: self._add(mesh) for mesh in meshes if mesh.rest}
        if len(self._library[0]) != len(self._materials):
            self._library = _library(list(self._materials))

        # To the top level, a body is a flat triangle from one corner of its box to the other.
        bounds = np.hstack([corners.min(axis=1), corners.max(axis=1)])
        links, order = build_bvh(bounds, 1)
        faces = (2 * order[:, None] + (0, 1, 1)).astype(np.int32)
        top, rows = self._fit(links, bounds.reshape(-1, 3), faces)
        triangles, corner_numbers, materials, cutoffs = self._triangles.arrays
        corner_numbers[rows, 0] = order

        to_mesh = np.linalg.inv([body.mesh_to_world for body in bodies])
        looks = np.array([(*body.tint, _bits(body.switches)) for body in bodies])
        poses = np.hstack([to_mesh[:, :3, :3].reshape(-1, 9), to_mesh[:, :3, 3], looks])
        body_roots = np.array([roots[body.mesh] for body in bodies], np.int32)
        boxes, all_links = self._nodes.arrays
        normals, colors, uv = self._vertices.arrays
        return (
            Geometry(top, boxes, all_links, triangles, corner_numbers, poses, body_roots, cutoffs),
            Paint(corner_numbers, normals, colors, uv, materials, *self._library, _TO_LINEAR),
        )


def _library(materials: list[Material]) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Paint's materials, textures, levels and texels."""
    numbers: dict[Texture, int] = {}
    rows = []
    for m in materials:
        maps = m.color_texture, m.roughness_metallic_texture, m.emission_texture
        slots = [numbers.setdefault(t, len(numbers)) if t else -1 for t in maps]
        flags = m.tinted, m.porous, _bits(m.switches)
        rows.append([*m.color, *m.emission, m.roughness, m.metallic, *slots, *flags])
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
    return (
        np.array(rows, np.float64),
        np.array(textures, np.int64).reshape(-1, 5),
        np.array(levels, np.int64).reshape(-1, 3),
        np.concatenate(texels),
    )
