"""Cut-outs. A pixel has one owner, so to masks and depth a surface is either there or not."""

from dataclasses import replace

import cv2
import numpy as np

from nameframe_core.world.models.meshes import Mesh, Texture

# A surface that is blended keeps its whole mask wherever it is at least this opaque.
LEAST_OPACITY = 0.01


def is_see_through(alpha: float) -> bool:
    return LEAST_OPACITY <= alpha < 1 - LEAST_OPACITY


def without_cut_faces(mesh: Mesh) -> Mesh:
    """Drop the faces that are cut out entirely, so that they count in no size or box.

    The mesh has one material.
    """
    [material] = mesh.materials
    if not material.alpha_cutoff or not len(mesh.faces):
        return mesh
    most = np.ones(len(mesh.faces)) if mesh.alpha is None else mesh.alpha[mesh.faces].max(axis=1)
    cutoff = material.alpha_cutoff - 1e-6
    if texture := material.color_texture:
        most *= texture.rgba[..., 3].max() / 255
        most *= _reaches(texture, cutoff, mesh.uv[mesh.faces], material.linear_alpha)
    kept = most >= cutoff
    return replace(mesh, faces=mesh.faces[kept], face_materials=mesh.face_materials[kept])


def _reaches(texture: Texture, cutoff: float, corners: np.ndarray, linear: bool) -> np.ndarray:
    """Whether a texel in the box round each triangle's coordinates may reach the cutoff."""
    solid = texture.rgba[..., 3] >= 255 * cutoff
    if solid.all():
        return np.ones(len(corners), bool)
    size, margin = np.array(solid.shape[::-1]), 0.5 if linear else 0
    low = np.floor(corners.min(axis=1) * size - margin)
    high = np.maximum(np.ceil(corners.max(axis=1) * size + margin), low + 1)
    wraps = (low < 0) | (high > size)
    x0, y0 = np.where(wraps, 0, low).astype(int).T
    x1, y1 = np.where(wraps, size, high).astype(int).T
    sums = cv2.integral(solid.view(np.uint8))
    return sums[y1, x1] - sums[y0, x1] - sums[y1, x0] + sums[y0, x0] > 0
