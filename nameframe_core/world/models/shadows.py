"""Drop the soft shadows that modellers paint on a quad under an object. They are no part of it."""

from dataclasses import replace

import numpy as np

from nameframe_core.dump.colors import srgb_to_linear
from nameframe_core.world.models.alpha import LEAST_OPACITY
from nameframe_core.world.models.meshes import Material, Mesh
from nameframe_core.world.models.model import Model

SHADOWS = "shadows that are painted on a plane under the model"
_FLAT, _LOW = 0.01, 0.05  # of its own length, and of the model's height
_DARK = 0.25  # linear light
_SAMPLES = np.random.default_rng(0).dirichlet((1, 1, 1), 64)  # points of a triangle


def without_shadows(model: Model) -> Model:
    """A shadow is a separate, level sheet at the model's foot that is dark and see-through."""
    if not any(_fades(material) for part in model.parts for material in part.mesh.materials):
        return model
    mesh = model.rest.mesh
    blended = [n for n, material in enumerate(mesh.materials) if _fades(material)]
    corners = mesh.vertices[mesh.faces]
    is_blended = np.isin(mesh.face_materials, blended)
    height = np.ptp(mesh.bounds[:, 2])
    level = np.ptp(corners[..., 2], axis=1) <= _FLAT * np.ptp(corners, axis=1).max(axis=1)
    if (may_be := is_blended & level).all() or not may_be.any():
        return model
    may_be &= corners[..., 2].max(axis=1) <= corners[~may_be, :, 2].min() + _LOW * height
    pieces = _pieces(mesh)
    sheets = np.setdiff1d(pieces[may_be], pieces[~may_be])
    shadows = [piece for piece in sheets if _looks_like_shadow(mesh, pieces == piece)]
    if not shadows:
        return model
    dropped = np.zeros(len(mesh.vertices), bool)
    dropped[mesh.faces[np.isin(pieces, shadows)]] = True
    parts, first = [], 0
    for part in model.parts:
        own, kept = part.mesh, ~dropped[first + part.mesh.faces].all(axis=1)
        own = replace(own, faces=own.faces[kept], face_materials=own.face_materials[kept])
        parts += [replace(part, mesh=own)] * bool(kept.any())
        first += len(own.vertices)
    return replace(model, parts=tuple(parts), not_drawn=(*model.not_drawn, SHADOWS))


def _fades(material: Material) -> bool:
    """An MTL's `d` blends with no cutoff. It is even all over, which a painted shadow is not."""
    return material.blends and material.alpha_cutoff > 0


def _pieces(mesh: Mesh) -> np.ndarray:
    """Each face's connected piece. Vertices in one place are joined, as at a bottle's base."""
    from scipy.sparse import coo_matrix, csgraph  # slow to load

    places, which = np.unique(mesh.vertices + 0.0, axis=0, return_inverse=True)
    faces = which.ravel()[mesh.faces]
    ends = faces[:, :2].ravel(), faces[:, 1:].ravel()
    edges = coo_matrix((np.ones(len(ends[0]), bool), ends), (len(places),) * 2)
    return csgraph.connected_components(edges, directed=False)[1][faces[:, 0]]


def _looks_like_shadow(mesh: Mesh, chosen: np.ndarray) -> bool:
    faces, material = mesh.faces[chosen], mesh.materials[mesh.face_materials[chosen][0]]
    colors = _SAMPLES @ mesh.colors[faces] * material.color
    alpha = np.full(colors.shape[:2], LEAST_OPACITY / material.alpha_cutoff)
    if material.vertex_alpha and mesh.alpha is not None:
        alpha *= mesh.alpha[faces] @ _SAMPLES.T
    if texture := material.color_texture:
        size = np.array(texture.rgba.shape[1::-1])
        x, y = np.moveaxis((_SAMPLES @ mesh.uv[faces] * size).astype(int) % size, -1, 0)
        colors *= srgb_to_linear(texture.rgba[y, x, :3] / 255)
        alpha *= texture.rgba[y, x, 3] / 255
    shown = alpha >= LEAST_OPACITY
    is_soft = 2 * (alpha[shown] < 1 - LEAST_OPACITY).sum() > shown.sum()
    return bool(is_soft and np.average(colors.max(axis=-1), weights=alpha) < _DARK)
