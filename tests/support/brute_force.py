"""A ray caster with no acceleration structure, as an oracle for the tracer."""

import numpy as np


def brute_force_depth(snapshot):
    """Every ray against every triangle, by Moeller and Trumbore's test."""
    view, triangles = snapshot.view, []
    for body in snapshot.bodies:
        to_camera = view.world_to_camera @ body.mesh_to_world
        triangles.append(
            body.mesh.vertices[body.mesh.faces] @ to_camera[:3, :3].T + to_camera[:3, 3]
        )
    a, b, c = np.concatenate(triangles).transpose(1, 0, 2)
    y, x = np.mgrid[: view.height, : view.width].reshape(2, -1) + 0.5
    rays = np.c_[x, y, np.ones(len(x))] @ np.linalg.inv(view.K).T
    normal = np.cross(b - a, c - a)
    with np.errstate(all="ignore"):
        slant = rays @ normal.T
        u, v = rays @ np.cross(c, a).T / slant, rays @ np.cross(a, b).T / slant
        depth = (a * normal).sum(axis=1) / slant
        depth = np.where((u >= 0) & (v >= 0) & (u + v <= 1) & (depth > 0), depth, np.inf)
    return depth.min(axis=1).reshape(view.height, view.width)
