"""Parts for piles, and measurements of a pile on its true triangles, apart from the physics."""

import numpy as np
import trimesh
from scipy.spatial import KDTree

from nameframe_core.dump.camera import transform
from tests.support.gltf import cuboid


def solids(*boxes):
    """One mesh of boxes, each a centre and half its sides."""
    made = (cuboid(np.array(centre, float), half) for centre, half in boxes)
    meshes = [trimesh.Trimesh(vertices, np.reshape(faces, (-1, 3))) for vertices, faces in made]
    return trimesh.util.concatenate(meshes)


def bracket(path, offset=(300, -50, 20)):
    """An L of 80 x 30 x 50 mm, well away from its file's origin."""
    mesh = solids(((40, 15, 5), (40, 15, 5)), ((5, 15, 30), (5, 15, 20)))
    mesh.apply_translation(offset).export(path)
    return mesh


def bowl(path, radius=0.2):
    """Half a sphere, with no thickness: an open mesh."""
    ball = trimesh.creation.uv_sphere(radius, (17, 16))
    ball.update_faces(ball.vertices[ball.faces][..., 2].max(axis=1) < 1e-9)
    ball.remove_unreferenced_vertices()
    ball.export(path)


def tote(size=(0.4, 0.3, 0.2), **fields):
    own = {"class": "bin", "name": "bin", "model": "builtin:bin", "labelled": False}
    return own | {"size": size, "position": [0, 0, 0]} | fields


def from_above(*actors, height=0.7, resolution=(160, 120), **fields):
    camera = {"resolution": resolution, "position": [0, -0.1, height], "look_at": [0, 0, 0]}
    return {"frames": 1, "render": {"samples": 4}, "camera": camera, "actors": actors} | fields


def world_points(body):
    return transform(body.mesh_to_world, body.mesh.vertices[np.unique(body.mesh.faces)])


def gaps_and_depths(parts, others, samples=4000):
    """For each part, over its longest side: the gap to its nearest neighbour, and its deepest
    point inside one."""
    surfaces, known = [], {}
    for number, body in enumerate((*parts, *others)):
        scale = np.linalg.norm(body.mesh_to_world[:3, :3], axis=0)
        if (key := (body.mesh, *scale.round(9))) not in known:
            mesh = trimesh.Trimesh(body.mesh.vertices * scale, body.mesh.faces)
            count = samples * (8 if number < len(parts) else 50)
            points, faces = trimesh.sample.sample_surface(mesh, count, seed=0)
            probes = np.concatenate([points[:samples], mesh.vertices])
            known[key] = mesh, probes, faces, KDTree(points)
        surfaces.append((*known[key], body.mesh_to_world / (*scale, 1)))
    found = []
    for number, (mesh, probes, _, _, to_world) in enumerate(surfaces[: len(parts)]):
        size, gap, depth = mesh.extents.max(), np.inf, 0
        for other, _, faces, tree, other_to_world in surfaces[:number] + surfaces[number + 1 :]:
            points = transform(np.linalg.inv(other_to_world) @ to_world, probes)
            low, high = other.bounds + np.array([[-0.05], [0.05]]) * size
            points = points[((points > low) & (points < high)).all(axis=1)]
            apart, nearest = tree.query(points, distance_upper_bound=0.1 * size)
            points, near = points[apart < np.inf], faces[nearest[apart < np.inf]]
            if len(points):
                offsets = points - trimesh.triangles.closest_point(other.triangles[near], points)
                gap = min(gap, np.linalg.norm(offsets, axis=1).min())
                behind = (offsets * other.face_normals[near]).sum(axis=1)
                suspects = points[behind.argsort()[: min((behind < 0).sum(), 4)]]
                depth = max([depth, *(_depth_inside(other, point) for point in suspects)])
        found.append((gap / size, depth / size))
    return np.array(found).T


def _depth_inside(mesh, point):
    """By the winding number, which is the solid angle of all the triangles."""
    a, b, c = (mesh.triangles - point).transpose(1, 0, 2)
    la, lb, lc = (np.linalg.norm(side, axis=1) for side in (a, b, c))
    below = la * lb * lc + (a * b).sum(1) * lc + (b * c).sum(1) * la + (c * a).sum(1) * lb
    if np.arctan2((a * np.cross(b, c)).sum(axis=1), below).sum() < np.pi:
        return 0
    closest = trimesh.triangles.closest_point(mesh.triangles, np.tile(point, (len(a), 1)))
    return np.linalg.norm(closest - point, axis=1).min()
