"""A joint's radius: its depth under the surface, by which labelling decides if it is occluded."""

import numpy as np

from nameframe_core.world.models.meshes import Mesh

_RAYS = 64
_NEAREST_TRIANGLES = 6000


def _directions() -> np.ndarray:
    """Evenly spread over the sphere."""
    z, turn = 1 - (2 * np.arange(_RAYS) + 1) / _RAYS, np.arange(_RAYS) * 2.399963
    return np.stack([np.sqrt(1 - z * z) * np.cos(turn), np.sqrt(1 - z * z) * np.sin(turn), z], 1)


def joint_radius(mesh: Mesh, joint: np.ndarray) -> float:
    """The median distance from a joint to the outer surface. It is 0 for a point on that."""
    corners = mesh.vertices[mesh.faces] - joint
    nearest = np.argsort(np.linalg.norm(corners, axis=2).min(axis=1), kind="stable")
    a, b, c = corners[nearest[:_NEAREST_TRIANGLES]].transpose(1, 0, 2)
    # A ray passes through a triangle if it turns the same way about all three edges.
    turns = np.stack([np.cross(a, b), np.cross(b, c), np.cross(c, a)]) @ _directions().T
    volumes = (a * np.cross(b, c)).sum(axis=1)
    radii = []
    for turn in turns.transpose(2, 0, 1):
        hit = (turn * volumes > 0).all(axis=0)
        distances = volumes[hit] / turn[:, hit].sum(axis=0)
        order = np.argsort(distances)
        # Parts overlap, as an arm in a sleeve. The ray is out when it has left as many as it will.
        left = np.cumsum(np.sign(volumes[hit][order]))
        inside = len(left) and left[-1]
        radii.append(distances[order][np.argmax(left == left[-1])] if inside else 0.0)
    return float(np.median(radii))
