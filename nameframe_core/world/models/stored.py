"""A plan's rigid models as a dump stores them, so that exports need no file but the dump."""

from collections.abc import Iterator, Mapping
from functools import lru_cache

import numpy as np

from nameframe_core.base.hashing import hash_bytes, hash_value
from nameframe_core.dump.camera import transform
from nameframe_core.dump.colors import linear_to_srgb, srgb_to_linear
from nameframe_core.dump.models import StoredMesh
from nameframe_core.dump.records import ModelRecord, Symmetry
from nameframe_core.world.models.assemblies import components
from nameframe_core.world.models.meshes import Mesh
from nameframe_core.world.models.model import Model
from nameframe_core.world.models.shapes import SHAPES, shape_mesh
from nameframe_core.world.plan import Plan


@lru_cache(maxsize=4096)
def model_key(name: str, symmetries: tuple[Symmetry, ...]) -> str:
    """`name` is a model's hash, or that of a built-in shape."""
    return hash_value([name, [symmetry.model_dump() for symmetry in symmetries]])[:16]


def stored_models(
    plan: Plan, models: Mapping[str, Model]
) -> tuple[dict[str, ModelRecord], dict[str, bytes]]:
    """dump.json's `models`, and their files by the same keys."""
    listed, files = {}, {}
    for name, symmetries, mesh, to_mesh in _rigid_models(plan, models):
        if (key := model_key(name, symmetries)) not in listed:
            data = files[key] = _in_file_axes(mesh, to_mesh).ply()
            listed[key] = ModelRecord(sha256=hash_bytes(data), symmetries=symmetries or None)
    return listed, files


def _rigid_models(
    plan: Plan, models: Mapping[str, Model]
) -> Iterator[tuple[str, tuple[Symmetry, ...], Mesh, np.ndarray]]:
    for group in (member for each in plan.actors for member in each.members):
        if not group.labelled or group.animation is not None:
            continue
        if group.model in SHAPES:
            yield group.model, group.symmetries, shape_mesh(group.model, "plain"), np.eye(4)
        elif model := models.get(group.model):
            for each in [c.model for c in components(model)] if group.parts else [model]:
                yield each.content_hash, group.symmetries, each.rest.mesh, each.file_to_actor


def corner_colors(mesh: Mesh) -> np.ndarray:
    """Faces x 3 x 3, in linear light. A texture is read at each corner."""
    colors = mesh.colors[mesh.faces].astype(np.float32)
    for number, material in enumerate(mesh.materials):
        own = mesh.face_materials == number
        colors[own] *= material.color
        if texture := material.color_texture:
            uv, size = mesh.uv[mesh.faces[own]], np.array(texture.rgba.shape[1::-1])
            uv += (uv.mean(axis=1, keepdims=True) - uv) * 1e-3  # off the seam, where it wraps
            x, y = np.minimum(uv % 1 * size, size - 1).astype(int).transpose(2, 0, 1)
            colors[own] *= srgb_to_linear(texture.rgba[y, x, :3] / 255)
    return colors


def _in_file_axes(mesh: Mesh, to_mesh: np.ndarray) -> StoredMesh:
    """With one vertex at each place, whose normal is the mean of its faces' by their areas."""
    corners = np.ascontiguousarray(mesh.vertices[mesh.faces.ravel()] + 0.0, np.float32)
    _, first, faces = np.unique(corners.view("V12").ravel(), return_index=True, return_inverse=True)
    vertices = transform(np.linalg.inv(to_mesh), mesh.vertices[mesh.faces.ravel()[first]])
    triangles = faces.reshape(-1, 3)
    a, b, c = vertices[triangles.T]
    normals = np.stack([np.bincount(faces, n.repeat(3)) for n in np.cross(b - a, c - a).T], axis=1)
    normals = normals / np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-30)
    srgb = linear_to_srgb(corner_colors(mesh).reshape(-1, 3)[first].clip(0, 1))
    whole = (triangles != np.roll(triangles, 1, axis=1)).all(axis=1)
    return StoredMesh(vertices, normals, np.rint(255 * srgb).astype(np.uint8), triangles[whole])
