"""Assemble a mesh from boxes, sheets, tubes and rounded forms. Colours are sRGB, from 0 to 255."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from nameframe_core.dump.colors import srgb_to_linear
from nameframe_core.world.models.meshes import Material, Mesh

T = TypeVar("T")
MATT = Material(roughness=0.85, tinted=False)
METAL = Material(roughness=0.4, metallic=0.5, tinted=False)
GLASS = Material(roughness=0.04, metallic=0.45, tinted=False)
WHITE = (255, 255, 255)

_CORNERS = np.array([[x, y, z] for x in (-0.5, 0.5) for y in (-0.5, 0.5) for z in (-0.5, 0.5)])
_SIDES = _CORNERS[
    [[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]]
]
_HALVES = np.array([[0, 1, 2], [0, 2, 3]])
_PATTERN_M = 4.0  # that a texture spans, unless a sheet gives its own coordinates


def circle(points: int, squareness: float = 1.0) -> tuple[np.ndarray, np.ndarray]:
    """Cosines and sines round a ring. A `squareness` below 1 pushes them towards a square."""
    turn = np.arange(points) * 2 * np.pi / points
    return _bulged(np.cos(turn), squareness), _bulged(np.sin(turn), squareness)


def _bulged(values: np.ndarray, squareness: float) -> np.ndarray:
    return np.sign(values) * abs(values.round(12)) ** squareness


def grid(*parts: ArrayLike) -> np.ndarray:
    """Points from x, y and z, which broadcast against each other."""
    return np.stack(np.broadcast_arrays(*parts), axis=-1).astype(float)


def _smooth_normals(points: np.ndarray, quads: np.ndarray) -> np.ndarray:
    a, b = (points[quads[:, n + 2]] - points[quads[:, n]] for n in (0, 1))
    facing = a[:, [1, 2, 0]] * b[:, [2, 0, 1]] - a[:, [2, 0, 1]] * b[:, [1, 2, 0]]
    normals = np.zeros_like(points)
    np.add.at(normals, quads, unit(facing)[:, None])
    return unit(normals)


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.sqrt(np.square(vectors).sum(axis=-1, keepdims=True)) + 1e-12)


def pick(random: np.random.Generator, options: Sequence[T]) -> T:
    return options[int(random.integers(len(options)))]


class MeshBuilder:
    def __init__(self) -> None:
        self._vertices: list[np.ndarray] = []  # position, normal, colour, uv
        self._faces: list[np.ndarray] = []  # three corners and a material
        self._materials: dict[Material, int] = {}
        self.vertex_count = 0

    def _add(self, columns: Sequence[ArrayLike], faces: np.ndarray, material: Material) -> None:
        rows = np.empty((*np.shape(columns[0])[:-1], 11), np.float32)
        rows[..., :3], rows[..., 3:6], rows[..., 6:9], rows[..., 9:] = columns
        number = self._materials.setdefault(material, len(self._materials))
        self._faces.append(np.c_[faces + self.vertex_count, np.full(len(faces), number)])
        self._vertices.append(rows.reshape(-1, 11))
        self.vertex_count += len(self._vertices[-1])

    def quads(
        self,
        corners: ArrayLike,
        color: ArrayLike,
        material: Material = MATT,
        uv: ArrayLike | None = None,
    ) -> None:
        """Flat quadrilaterals (any number x 4 x 3), with one colour or one for each."""
        points = np.reshape(np.asarray(corners, float), (-1, 4, 3))
        if uv is None:
            span = np.ptp(points, axis=1)[:, None]
            x, y, z = points.transpose(2, 0, 1)
            level = span[..., 2] <= span[..., :2].min(axis=-1)
            along = np.where(level | (span[..., 0] >= span[..., 1]), x, y)
            uv = grid(along, np.where(level, y, -z)) / _PATTERN_M
        faces = (4 * np.arange(len(points))[:, None, None] + _HALVES).reshape(-1, 3)
        self._add([points, 0, np.reshape(color, (-1, 1, 3)), uv], faces, material)

    def boxes(
        self, centres: ArrayLike, size: ArrayLike, color: ArrayLike, material: Material = MATT
    ) -> None:
        """One box, or one at each of many centres."""
        places, sizes = np.reshape(centres, (-1, 1, 1, 3)), np.reshape(size, (-1, 1, 1, 3))
        self.quads(places + _SIDES * sizes, color, material)

    def loft(
        self,
        rings: np.ndarray,
        color: ArrayLike,
        material: Material = MATT,
        closed: bool = True,
        normals: np.ndarray | None = None,
        uv: np.ndarray | None = None,
    ) -> None:
        """A smooth surface over rows of points. If `closed`, each row is a ring."""
        index = np.arange(rings[..., 0].size).reshape(rings.shape[:2])
        if closed:
            index = np.c_[index, index[:, 0]]
        a, b, c, d = index[:-1, :-1], index[:-1, 1:], index[1:, 1:], index[1:, :-1]
        quads = np.stack([a, b, c, d], axis=-1).reshape(-1, 4)
        if normals is None:
            normals = _smooth_normals(rings.reshape(-1, 3), quads).reshape(rings.shape)
        uv = rings[..., :2] / _PATTERN_M if uv is None else uv
        self._add([rings, normals, color, uv], quads[:, _HALVES].reshape(-1, 3), material)

    def tube(
        self,
        path: ArrayLike,
        radii: ArrayLike,
        color: ArrayLike,
        material: Material = MATT,
        sides: int = 8,
    ) -> None:
        """Rings about the points of a path that bends little. A radius of 0 closes an end."""
        points = np.asarray(path, float)
        axis = (points[-1] - points[0]) / np.linalg.norm(points[-1] - points[0])
        side = np.cross(axis, np.eye(3)[abs(axis).argmin()])
        side /= np.linalg.norm(side)
        cos, sin = circle(sides)
        ring = cos[:, None] * side + sin[:, None] * np.cross(axis, side)
        self.loft(points[:, None] + np.reshape(radii, (-1, 1, 1)) * ring, color, material)

    def ellipsoid(
        self,
        centre: ArrayLike,
        radii: ArrayLike,
        color: ArrayLike,
        material: Material = MATT,
        squareness: float = 1.0,
        sides: int = 8,
    ) -> None:
        """An ellipsoid, or with a `squareness` below 1 a rounded box."""
        cos, sin = circle(sides, squareness)
        rise = np.linspace(-np.pi / 2, np.pi / 2, sides // 2 + 2)[:, None]
        width, z = _bulged(np.cos(rise), squareness), _bulged(np.sin(rise), squareness)
        self.loft(grid(width * cos, width * sin, z) * radii + centre, color, material)

    def turn(self, since: int, quarters: int) -> None:
        """Turn about z all that was added since `vertex_count` was `since`."""
        first = self.vertex_count
        for rows in reversed(self._vertices):
            if first <= since:
                break
            first -= len(rows)
            for column in (0, 3):
                turned = (rows[:, column] + 1j * rows[:, column + 1]) * 1j**quarters
                rows[:, column], rows[:, column + 1] = turned.real, turned.imag

    def mesh(self) -> Mesh:
        rows, faces = np.concatenate(self._vertices), np.concatenate(self._faces, dtype=np.int32)
        return Mesh(
            vertices=rows[:, :3].copy(),
            normals=rows[:, 3:6].copy(),
            uv=rows[:, 9:].copy(),
            colors=srgb_to_linear(rows[:, 6:9].clip(0, 255) / 255),
            faces=faces[:, :3].copy(),
            face_materials=faces[:, 3].copy(),
            materials=tuple(self._materials),
        )
