"""How an actor lies, before it is turned by its yaw."""

from functools import lru_cache

import numpy as np

from nameframe_core.dump.camera import quaternion_rotation
from nameframe_core.world.models.meshes import Mesh

UPRIGHT, STABLE, ANY = POSES = ("upright", "stable", "any")
_HULL_DIRECTIONS = 600


def draw_tilt(pose: str, mesh: Mesh, scale: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A rotation of the scaled mesh."""
    if pose == ANY:
        return quaternion_rotation(random.normal(size=4))
    tilts, chances = resting_poses(mesh, tuple((scale / scale.max()).round(6).tolist()))
    return tilts[random.choice(len(tilts), p=chances)]


@lru_cache(maxsize=64)
def resting_poses(mesh: Mesh, scale: tuple[float, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Each way in which it comes to rest on a level floor, with how often a drop ends in it."""
    import trimesh  # slow to load

    points = mesh.vertices.astype(float) * scale
    solid = trimesh.Trimesh(points / np.ptp(points, axis=0).max(), mesh.faces)
    solid.remove_unreferenced_vertices()
    spread = solid.vertices - solid.vertices.mean(axis=0)
    thinnest = np.linalg.eigh(spread.T @ spread)[1][:, 0]
    if np.ptp(spread @ thinnest) < 1e-6:
        return np.array([_standing_on(thinnest), _standing_on(-thinnest)]), np.full(2, 0.5)
    # Toppling is followed from face to face, so a scan's hull is first cut down to its extremes.
    ways = np.random.default_rng(0).normal(size=(_HULL_DIRECTIONS, 3))
    corners = solid.convex_hull.vertices
    hull = trimesh.convex.convex_hull(corners[np.unique((corners @ ways.T).argmax(axis=0))])
    with np.errstate(all="ignore"):
        centre = (solid if solid.is_volume else hull).center_mass
    # A part that is inside out weighs less than nothing, and can pull the centre out of the hull,
    # where trimesh would search for ever.
    if not (((centre - hull.triangles_center) * hull.face_normals).sum(axis=1) < -1e-9).all():
        centre = hull.vertices.mean(axis=0)
    poses, chances = trimesh.poses.compute_stable_poses(hull, centre)
    ups = poses[:, 2, :3]
    order = np.lexsort(ups.round(6).T)  # whatever order the hull's faces came in
    return np.array([_standing_on(-up) for up in ups[order]]), chances[order] / chances.sum()


def _standing_on(down: np.ndarray) -> np.ndarray:
    """The least rotation that points `down` at the floor."""
    x, y, z = down
    upside_down = z > 1 - 1e-9
    return quaternion_rotation(np.array([1.0, 0, 0, 0] if upside_down else [-y, x, 0, 1 - z]))
