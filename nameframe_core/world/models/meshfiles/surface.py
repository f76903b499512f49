"""What each reader gives: triangles of one material, and the mesh that they make."""

from dataclasses import dataclass, replace

import numpy as np
import trimesh

from nameframe_core.dump.colors import srgb_to_linear
from nameframe_core.world.models.alpha import without_cut_faces
from nameframe_core.world.models.meshes import Material, Mesh

DEFAULT_MATERIAL = Material((0.8, 0.8, 0.8))
_CREASE_COS = 0.8  # faces that meet more sharply than this keep their edge


@dataclass(frozen=True)
class Surface:
    """Each triangle has corners of its own, so that it can have its own colour and edges."""

    corners: np.ndarray  # three rows to a triangle, as in the other arrays
    material: Material = DEFAULT_MATERIAL
    srgb: np.ndarray | None = None  # from 0 to 1
    uv: np.ndarray | None = None  # v runs up the image
    normal_uv: np.ndarray | None = None  # where the material has `separate_uv`

    def mesh(self, origin: np.ndarray) -> Mesh:
        corners = (self.corners - origin).astype(np.float32)
        if not np.isfinite(corners).all():
            raise ValueError("a vertex is not a finite number")
        colors, uv = np.ones_like(corners), np.zeros((len(corners), 2))
        if self.srgb is not None:
            colors = srgb_to_linear(np.nan_to_num(self.srgb).clip(0, 1)).astype(np.float32)
        if self.uv is not None:
            uv = _from_top(self.uv)
        faces = np.arange(len(corners)).reshape(-1, 3)
        first = np.zeros(len(faces), np.int32)
        mesh = Mesh(corners, _normals(corners), uv, colors, faces, first, (self.material,))
        if self.normal_uv is not None:
            mesh = replace(mesh, other_uv=np.tile(_from_top(self.normal_uv), 3))
        return without_cut_faces(mesh)


def _from_top(uv: np.ndarray) -> np.ndarray:
    return np.nan_to_num(uv) * (1, -1) + (0, 1)


def at(vertices: np.ndarray, indices: np.ndarray) -> np.ndarray:
    if ((indices < 0) | (indices >= len(vertices))).any():
        raise ValueError("a face names a vertex that does not exist")
    return vertices[indices]


def is_one_grey(srgb: np.ndarray) -> bool:
    """Programs write this where there is no colour to write."""
    return not np.ptp(srgb)


def _normals(corners: np.ndarray) -> np.ndarray:
    """Smooth over a curved surface, and flat at a crease."""
    welded = trimesh.Trimesh(corners, np.arange(len(corners)).reshape(-1, 3), process=False)
    welded.apply_scale(1 / (welded.scale or 1))
    welded.merge_vertices()
    flat, around = welded.face_normals.repeat(3, axis=0), welded.faces.ravel()
    weighted = flat * np.nan_to_num(welded.face_angles).reshape(-1, 1)
    smooth = np.stack([np.bincount(around, part) for part in weighted.T], axis=1)[around]
    smooth /= np.maximum(np.linalg.norm(smooth, axis=1, keepdims=True), 1e-30)
    gentle = (smooth * flat).sum(axis=1, keepdims=True) > _CREASE_COS
    return np.where(gentle, smooth, flat).astype(np.float32)
