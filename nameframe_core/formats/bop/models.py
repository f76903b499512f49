"""BOP's `models` folder: each object's mesh in millimetres, and its entry of models_info.json."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from nameframe_core.dump.camera import quaternion_rotation, rigid
from nameframe_core.dump.models import StoredMesh
from nameframe_core.dump.records import Actor, Symmetry

MM_PER_M = 1000
_MOST_SYMMETRIES = 720


class Shape(NamedTuple):
    """A model at one size. BOP has no scale in a pose, so each size is an object of its own."""

    model: str
    scale: tuple[float, ...]

    @classmethod
    def of(cls, actor: Actor) -> "Shape":
        assert actor.model and actor.model_scale
        return cls(actor.model, tuple(float(f"{side:.9g}") for side in actor.model_scale))


def in_millimetres(mesh: StoredMesh, scale_mm: np.ndarray) -> StoredMesh:
    normals = mesh.normals / scale_mm
    normals /= np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-30)
    return replace(mesh, vertices=mesh.vertices * scale_mm, normals=normals)


def model_info(
    mesh: StoredMesh, symmetries: Sequence[Symmetry], scale_mm: np.ndarray
) -> dict[str, Any]:
    """`mesh` is in millimetres, and `symmetries` in its file's units."""
    low, size = mesh.vertices.min(axis=0), np.ptp(mesh.vertices, axis=0)
    info: dict[str, Any] = {"diameter": short(_diameter(mesh.vertices), 4)}
    for name, values in (("min", low), ("size", size)):
        info |= {f"{name}_{axis}": short(v, 4) for axis, v in zip("xyz", values, strict=True)}
    if discrete := _rotations([s for s in symmetries if s.order], scale_mm):
        info["symmetries_discrete"] = [short(matrix.ravel(), 9) for matrix in discrete]
    if continuous := [s for s in symmetries if not s.order]:
        info["symmetries_continuous"] = [
            {"axis": s.axis, "offset": short(s.through * scale_mm, 6)} for s in continuous
        ]
    return info


def short(values: Any, digits: int) -> Any:
    return (np.round(values, digits) + 0.0).tolist()


def _diameter(vertices: np.ndarray) -> float:
    """The greatest distance between two vertices."""
    from scipy.spatial import ConvexHull, distance

    points = vertices - vertices.mean(axis=0)
    if len(points) > 1000:
        points = points[ConvexHull(points, qhull_options="QJ").vertices]
    blocks = np.array_split(points, len(points) // 256 + 1)
    return max(float(distance.cdist(block, points).max()) for block in blocks)


def _rotations(symmetries: Sequence[Symmetry], scale_mm: np.ndarray) -> list[np.ndarray]:
    """All that the given ones make together but the identity, as bop_toolkit combines none."""
    steps, group = [], [np.eye(4)]
    for each in symmetries:
        half, through = math.pi / (each.order or 1), each.through * scale_mm
        turn = quaternion_rotation(
            np.append(np.multiply(each.axis, math.sin(half)), math.cos(half))
        )
        steps.append(rigid(turn, through - turn @ through))
    for known in group:  # which grows
        for product in (step @ known for step in steps):
            gaps = abs(np.array(group)[:, :3, :3] - product[:3, :3]).max(axis=(1, 2))
            if gaps.min() > 5e-3 and len(group) < _MOST_SYMMETRIES:
                group.append(product)
    return group[1:]
