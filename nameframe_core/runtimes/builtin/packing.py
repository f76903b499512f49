"""Lay a snapshot's bodies out as flat arrays. What stands still is laid out only once."""

from collections.abc import Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from nameframe_core.runtimes.builtin.bvh import build_bvh, fit_bvh
from nameframe_core.runtimes.builtin.device import Device
from nameframe_core.runtimes.builtin.layout import (
    CLEAR,
    CUT_OUT,
    SINGLE_SIDED,
    Geometry,
    MaterialBuffers,
)
from nameframe_core.runtimes.builtin.materials import MaterialPacker, switch_bits
from nameframe_core.runtimes.builtin.simd import WIDTH
from nameframe_core.runtimes.builtin.tables import Table
from nameframe_core.world.models.meshes import Mesh
from nameframe_core.world.snapshot import Body

_TRIANGLES_PER_LEAF = 2
_SPARE_TRIANGLES = 1_500_000  # that are kept for meshes which may come back
# A thing's face that lies on the ground wins over it, where rounding would give a speckled mask.
_THING_BIAS = 1 - 1e-9
_CORNERS = np.indices((2, 2, 2)).reshape(3, -1).T  # in the order of `box_corners`


class _Tree(NamedTuple):
    """The shape of a mesh's hierarchy, which serves all its poses. Faces are in leaf order."""

    links: np.ndarray
    faces: np.ndarray
    materials: np.ndarray


_trees: WeakKeyDictionary[Mesh, _Tree] = WeakKeyDictionary()


def _tree(mesh: Mesh) -> _Tree:
    if mesh not in _trees:
        a, b, c = mesh.vertices[mesh.faces.T]
        bounds = np.hstack([np.minimum(np.minimum(a, b), c), np.maximum(np.maximum(a, b), c)])
        links, order = build_bvh(bounds, _TRIANGLES_PER_LEAF)
        _trees[mesh] = _Tree(links, mesh.faces[order].astype(np.int32), mesh.face_materials[order])
    return _trees[mesh]


def _flags(mesh: Mesh) -> list[int]:
    return [
        SINGLE_SIDED * (not m.double_sided)
        + CUT_OUT * (m.alpha_cutoff > 0)
        + CLEAR * (m.blends or m.transmission > 0)
        for m in mesh.materials
    ]


def _shape(mesh: Mesh) -> Mesh:
    """The mesh whose packed triangles serve for it."""
    is_alike = mesh.like and not mesh.rest and _flags(mesh) == _flags(mesh.like)
    return mesh.like if mesh.like and is_alike else mesh


def _poses(bodies: Sequence[Body]) -> np.ndarray:
    return np.array([body.mesh_to_world for body in bodies]).reshape(-1, 4, 4)


def world_corners(bodies: Sequence[Body]) -> np.ndarray:
    """Bodies x 8 x 3: the corners of each mesh's bounds."""
    bounds = np.array([body.mesh.bounds for body in bodies]).reshape(-1, 2, 3)
    to_world = _poses(bodies)
    turned = bounds[:, _CORNERS, range(3)] @ to_world[:, :3, :3].transpose(0, 2, 1)
    return turned + to_world[:, None, :3, 3]


class Packer:
    """Keeps the meshes of earlier frames in place. Poses and the top level go after them."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._nodes = Table(((6 * WIDTH,), np.float32), ((WIDTH,), np.int32))
        self._triangles = Table(
            ((9,), np.float32), ((3,), np.int32), ((), np.int32), ((), np.uint8)
        )
        self._vertices = Table(*((shape, np.float32) for shape in ((3,), (3,), (2,), (), (6,))))
        self._materials = MaterialPacker()
        self._clear()

    def _clear(self) -> None:
        self._kept = (0, 0, 0)
        # Weakly, or a mesh of two triangles would keep its textures for good.
        self._roots: WeakKeyDictionary[Mesh, int] = WeakKeyDictionary()
        self._first_vertices: WeakKeyDictionary[Mesh, int] = WeakKeyDictionary()
        self._face_tables: WeakKeyDictionary[Mesh, tuple[np.ndarray, ...]] = WeakKeyDictionary()
        self._known_triangles = 0

    def _fit(self, links: np.ndarray, vertices: np.ndarray, faces: np.ndarray) -> tuple[int, slice]:
        """Its root, and its triangles. Their corners count from the next vertex to be taken."""
        nodes, rows = self._nodes.take(len(links)), self._triangles.take(len(faces))
        points = np.ascontiguousarray(vertices, np.float32)
        tables = *self._nodes.arrays, *self._triangles.arrays[:2]
        fit_bvh(links, points, faces, nodes.start, rows.start, self._vertices.used, *tables)
        return nodes.start, rows

    def _add(self, mesh: Mesh) -> int:
        rest = mesh.rest or mesh
        tree = _tree(rest.like or rest)
        if rest not in self._face_tables:
            self._known_triangles += len(rest.faces)
            self._face_tables[rest] = (
                tree.materials,
                np.array(_flags(rest), np.uint8)[tree.materials],
            )
        root, rows = self._fit(tree.links, mesh.vertices, tree.faces)
        for table, values in zip(self._triangles.arrays[2:], self._face_tables[rest], strict=True):
            table[rows] = values
        rows = self._vertices.take(len(mesh.uv))
        self._first_vertices[mesh] = rows.start
        attributes = mesh.normals, mesh.colors, mesh.uv, mesh.alpha, mesh.other_uv
        for table, attribute in zip(self._vertices.arrays, attributes, strict=True):
            if attribute is not None:
                table[rows] = attribute
        return root

    def first_vertex(self, mesh: Mesh) -> int:
        return self._first_vertices[_shape(mesh)]

    def pack(self, bodies: Sequence[Body], corners: np.ndarray) -> tuple[Geometry, MaterialBuffers]:
        """`corners` holds their `world_corners`. The arrays are valid until the next call."""
        shapes = {mesh: _shape(mesh) for mesh in dict.fromkeys(body.mesh for body in bodies)}
        meshes = dict.fromkeys(shapes.values())
        if self._known_triangles > _SPARE_TRIANGLES + 2 * sum(len(m.faces) for m in meshes):
            self._clear()
        self._materials.make_room([mesh.materials for mesh in shapes])
        firsts = {mesh: self._materials.first_number(mesh.materials) for mesh in shapes}
        tables = self._nodes, self._triangles, self._vertices
        self._nodes.used, self._triangles.used, self._vertices.used = self._kept
        for mesh in meshes:
            if mesh.rest is None and mesh not in self._roots:
                self._roots[mesh] = self._add(mesh)
        self._kept = tables[0].used, tables[1].used, tables[2].used
        roots = {mesh: self._add(mesh) if mesh.rest else self._roots[mesh] for mesh in meshes}

        # To the top level, a body is a flat triangle from one corner of its box to the other.
        bounds = np.hstack([corners.min(axis=1), corners.max(axis=1)])
        links, order = build_bvh(bounds, 1)
        faces = (2 * order[:, None] + (0, 1, 1)).astype(np.int32)
        top, rows = self._fit(links, bounds.reshape(-1, 3), faces)
        self._triangles.arrays[1][rows, 0] = order

        to_mesh = np.linalg.inv(_poses(bodies))
        own = [
            (*b.tint, switch_bits(b.switches), _THING_BIAS if b.is_thing else 1, firsts[b.mesh])
            for b in bodies
        ]
        looks = np.reshape(own, (-1, 6))
        poses = np.hstack([to_mesh[:, :3, :3].reshape(-1, 9), to_mesh[:, :3, 3], looks])
        body_roots = np.array([roots[shapes[body.mesh]] for body in bodies], np.int32)
        device = self._device
        triangles, corner_numbers, materials, flags = self._triangles.on(device)
        (boxes, all_links), own_arrays = self._nodes.on(device), device.put((poses, body_roots))
        attributes = *self._vertices.on(device), materials, *self._materials.on(device)
        return (
            Geometry(top, boxes, all_links, triangles, corner_numbers, *own_arrays, flags),
            MaterialBuffers(corner_numbers, *attributes),
        )
