"""Meshes as convex pieces, which are all that MuJoCo collides. Each piece is its corners."""

import io
from collections.abc import Callable
from functools import lru_cache

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import ConvexHull, KDTree

from nameframe_core.base.cache import cached
from nameframe_core.base.extras import import_extra
from nameframe_core.world.models.meshes import Mesh
from nameframe_core.world.physics.geometry import (
    area_vectors,
    diagonal,
    outside_by,
    simplified_hull,
    solid_hull,
    surface_points,
    welded,
)

Pieces = tuple[np.ndarray, ...]

_VERSION = 1
_TOLERANCE = 0.002  # of a part's diagonal: how far its surface may stand out of its pieces
_MOST_PIECES = 24
_VOXELS = 200_000
_SAMPLES = 30_000
_MOST_PATCHES = 3000


def _stored(key: list[object], compute: Callable[[], Pieces]) -> Pieces:
    def encode() -> bytes:
        content = io.BytesIO()
        np.savez(content, *compute())
        return content.getvalue()

    return tuple(np.load(io.BytesIO(cached("convex", [_VERSION, *key], encode))).values())


@lru_cache(maxsize=64)
def convex_parts(mesh: Mesh, model_hash: str) -> Pieces:
    """Of a model that falls. They hold its whole surface, so that nothing sinks into it."""
    return _stored(["solid", model_hash], lambda: _decomposed(mesh))


def _decomposed(mesh: Mesh) -> Pieces:
    size = diagonal(mesh)
    tolerance = _TOLERANCE * size
    vertices, faces = welded(mesh, tolerance if len(mesh.faces) > 100_000 else tolerance / 100)
    whole = simplified_hull(vertices, tolerance)
    if not area_vectors(vertices[faces]).any():  # so thin that its triangles have closed up
        return (whole,)
    samples = surface_points(vertices[faces], _SAMPLES)
    if outside_by(ConvexHull(whole), samples).min() > -2 * tolerance and _covers(whole, samples):
        return (whole,)
    found = import_extra("vhacdx", "physics", "`drop`").compute_vhacd(
        vertices / size,
        np.hstack([np.full((len(faces), 1), 3), faces]).astype(np.uint32).ravel(),
        maxConvexHulls=_MOST_PIECES,
        resolution=_VOXELS,
        maxRecursionDepth=8,
        asyncACD=False,
    )
    # V-HACD works on voxels, so its hulls miss the surface by up to one. They only share it out.
    points = np.concatenate([vertices, samples])
    gaps = np.array([outside_by(solid_hull(c * size, tolerance), points) for c, _ in found])
    shares = [points[near] for near in gaps <= gaps.min(axis=0, initial=np.inf).clip(0) + tolerance]
    return tuple(simplified_hull(share, tolerance) for share in shares if len(share)) or (whole,)


def _covers(corners: np.ndarray, samples: np.ndarray) -> bool:
    """Whether a surface spans all of its hull, where an open cup or a flat ring does not."""
    on_hull = surface_points(corners[ConvexHull(corners).simplices], 2000)
    reach = 0.025 * np.linalg.norm(np.ptp(corners, axis=0))
    return bool(KDTree(samples).query(on_hull)[0].max() < reach)


@lru_cache(maxsize=64)
def convex_components(mesh: Mesh) -> Pieces:
    """Of a mesh whose connected pieces are known to be convex."""
    vertices, faces = welded(mesh, 1e-5 * diagonal(mesh))
    ends = faces.ravel(), np.roll(faces, 1, axis=1).ravel()
    count, labels = connected_components(
        coo_array((np.ones(faces.size), ends), (len(vertices),) * 2)
    )
    tolerance = _TOLERANCE * diagonal(mesh)
    return tuple(simplified_hull(vertices[labels == n], tolerance) for n in range(count))


@lru_cache(maxsize=64)
def convex_shell(mesh: Mesh, model_hash: str, tolerance: float) -> Pieces:
    """Of a model that stands still, which may be open, hollow or as thin as paper."""

    def compute() -> Pieces:
        cell = max(tolerance if len(mesh.faces) > 20_000 else 0, 1e-5 * diagonal(mesh))
        vertices, faces = welded(mesh, cell)
        return flat_patches(vertices[faces], tolerance)

    return _stored(["shell", model_hash, tolerance], compute)


def flat_patches(triangles: np.ndarray, tolerance: float) -> Pieces:
    """Thin plates that follow a surface within `tolerance`, or more where they would be many."""
    triangles = triangles[area_vectors(triangles).any(axis=1)]
    while (patches := _patches(triangles, tolerance)) is None:
        tolerance *= 2
    return tuple(simplified_hull(patch.reshape(-1, 3), tolerance) for patch in patches)


def _patches(triangles: np.ndarray, tolerance: float) -> list[np.ndarray] | None:
    patches: list[np.ndarray] = []
    waiting = [triangles] if len(triangles) else []
    while waiting:
        patch = waiting.pop()
        points, vectors = patch.reshape(-1, 3), area_vectors(patch)
        spread = points - points.mean(axis=0)
        along = spread @ np.linalg.eigh(spread.T @ spread)[1]
        thickness, width, _ = np.ptp(along, axis=0)
        areas = np.linalg.norm(vectors, axis=1)
        is_strip, is_flat = len(patch) == 1 or width <= 4 * tolerance, thickness <= tolerance
        if is_strip or (is_flat and _fills(along[:, 1:], vectors, areas, tolerance)):
            patches.append(patch)
        else:  # split by normal first, and then by place
            keys = vectors / areas[:, None]
            if np.linalg.norm(vectors.sum(axis=0)) > 0.9 * areas.sum():
                keys = patch.mean(axis=1)
            key = keys[:, np.ptp(keys, axis=0).argmax()]
            low = key < (key.min() + key.max()) / 2
            low = low if 0 < low.sum() < len(low) else np.arange(len(low)) < len(low) // 2
            waiting += [patch[low], patch[~low]]
        if len(patches) + len(waiting) > _MOST_PATCHES:
            return None
    return patches


def _fills(points: np.ndarray, vectors: np.ndarray, areas: np.ndarray, tolerance: float) -> bool:
    """Whether a flat patch fills its outline, so that its hull would close no hole."""
    outline = ConvexHull(points, qhull_options="QJ")
    one_side = areas[vectors @ vectors[areas.argmax()] > 0].sum()
    return bool(outline.volume - one_side <= max(tolerance * outline.area, 0.02 * one_side))
