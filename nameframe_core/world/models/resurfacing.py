"""Put a generated surface on a model, in place of its own colours and textures."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from nameframe_core.world.models.meshes import Material, Mesh, simple_mesh

OWN = "own"  # the `surface` or `finish` that leaves a model as its file has it


def resurfaced(mesh: Mesh, material: Material) -> Mesh:
    bare = _box_mapped(mesh)
    return replace(bare, materials=(material,), like=bare)


def box_axes(corners: np.ndarray) -> np.ndarray:
    """For each triangle, the two axes across the one that it most nearly faces."""
    facing = abs(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]))
    return np.array([[1, 2], [0, 2], [0, 1]])[facing.argmax(axis=1)]


@lru_cache(maxsize=256)
def _box_mapped(mesh: Mesh) -> Mesh:
    """Each face takes the texture as it is projected along the axis that the face is nearest to."""
    corners = mesh.vertices[mesh.faces].astype(float)
    across = box_axes(corners)
    low, high = mesh.bounds
    uv = np.take_along_axis((corners - low) / (high - low).max(), across[:, None], axis=2)
    faces = np.arange(mesh.faces.size).reshape(-1, 3)
    normals = mesh.normals[mesh.faces].reshape(-1, 3)
    return simple_mesh(corners.reshape(-1, 3), normals, uv.reshape(-1, 2), faces, Material())
