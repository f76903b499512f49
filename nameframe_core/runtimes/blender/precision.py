"""Keep Cycles' 32-bit floats from speckling a face that lies on the ground."""

from dataclasses import replace

import numpy as np

from nameframe_core.dump.camera import rigid
from nameframe_core.world.models.meshes import Mesh
from nameframe_core.world.snapshot import Snapshot

_THING_SCALE = 1 - 5e-5
_LARGE_M, _FINEST_M, _GROWTH = 64, 0.5, 4


def depth_scales(snapshot: Snapshot) -> np.ndarray:
    """By which each body is shrunk towards the camera. That changes its depth, and no pixel."""
    return np.array([_THING_SCALE if body.is_thing else 1 for body in snapshot.bodies])


def poses(snapshot: Snapshot) -> np.ndarray:
    """Each body's mesh to the world, with things just in front of the stuff that they lie on."""
    eye = np.linalg.inv(snapshot.view.world_to_camera)[:3, 3]
    pairs = zip(snapshot.bodies, depth_scales(snapshot), strict=True)
    return np.array([rigid(k * np.eye(3), (1 - k) * eye) @ body.mesh_to_world for body, k in pairs])


def graded(mesh: Mesh) -> Mesh:
    """A large rectangle as a grid that is fine in its middle. Any other mesh stays as it is.

    A ray meets a triangle only as exactly as the far corners of that are known.
    """
    if len(mesh.vertices) != 4 or len(mesh.faces) != 2 or np.ptp(mesh.face_materials):
        return mesh
    a, b, c, d = (mesh.rest or mesh).vertices.astype(float)
    side_m = np.linalg.norm([b - a, c - a], axis=1).max()
    is_plain = mesh.alpha is None and mesh.other_uv is None
    if side_m < _LARGE_M or not (is_plain and np.allclose(a + d, b + c)):
        return mesh
    rings = 0.5 / _GROWTH ** np.arange(np.log(side_m / _FINEST_M) / np.log(_GROWTH))
    steps = 0.5 + np.r_[-rings, rings[::-1]]
    v, u = (each.ravel() for each in np.meshgrid(steps, steps, indexing="ij"))
    weights = np.c_[(1 - u) * (1 - v), u * (1 - v), (1 - u) * v, u * v]
    count = len(steps)
    firsts = np.arange(count**2).reshape(count, count)[:-1, :-1].reshape(-1, 1, 1)
    faces = (firsts + np.array([0, 1, count, count + 1])[mesh.faces]).reshape(-1, 3)
    return replace(
        mesh,
        vertices=weights @ mesh.vertices,
        normals=weights @ mesh.normals,
        uv=weights @ mesh.uv,
        colors=weights @ mesh.colors,
        faces=faces,
        face_materials=mesh.face_materials[:1].repeat(len(faces)),
    )
