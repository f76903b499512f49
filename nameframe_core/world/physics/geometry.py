"""Operations on bare triangles, for collision shapes."""

import numpy as np
from scipy.spatial import ConvexHull, QhullError

from nameframe_core.world.models.meshes import Mesh


def welded(mesh: Mesh, cell: float) -> tuple[np.ndarray, np.ndarray]:
    """Vertices and faces, with one vertex left in each cell of a grid. A large cell decimates."""
    corners = mesh.vertices[mesh.faces.ravel()]
    cells = np.rint((corners - mesh.bounds[0]) / cell).astype(np.int64)
    codes = np.ravel_multi_index(tuple(cells.T), cells.max(axis=0) + 1)
    _, first, faces = np.unique(codes, return_index=True, return_inverse=True)
    faces = faces.reshape(-1, 3)
    return corners[first].astype(float), faces[(faces != np.roll(faces, 1, axis=1)).all(axis=1)]


def diagonal(mesh: Mesh) -> float:
    return float(np.linalg.norm(np.ptp(mesh.bounds, axis=0)))


def area_vectors(triangles: np.ndarray) -> np.ndarray:
    """Each triangle's normal, as long as its area."""
    return np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0]) / 2


def surface_points(triangles: np.ndarray, count: int) -> np.ndarray:
    """Spread evenly by area, and always the same."""
    random, areas = np.random.default_rng(0), np.linalg.norm(area_vectors(triangles), axis=1)
    chosen = triangles[random.choice(len(areas), count, p=areas / areas.sum())]
    return np.einsum("ni,nij->nj", random.dirichlet(np.ones(3), count), chosen)


def rim_length(mesh: Mesh) -> float:
    """Of the edges that border a hole, over the mesh's diagonal. It is 0 for a closed mesh."""
    vertices, faces = welded(mesh, 1e-5 * diagonal(mesh))
    ends = np.sort([faces.ravel(), np.roll(faces, 1, axis=1).ravel()], axis=0)
    edges, uses = np.unique(ends[0] * len(vertices) + ends[1], return_counts=True)
    a, b = np.divmod(edges[uses == 1], len(vertices))
    return float(np.linalg.norm(vertices[a] - vertices[b], axis=1).sum()) / diagonal(mesh)


def solid_hull(points: np.ndarray, thinnest: float) -> ConvexHull:
    """The convex hull, made `thinnest` thick along each principal axis on which it is thinner."""
    spread = points - points.mean(axis=0)
    for axis in np.linalg.eigh(spread.T @ spread)[1].T:
        if (lack := thinnest - np.ptp(points @ axis)) > 0:
            points = np.concatenate([points - axis * lack / 2, points + axis * lack / 2])
    try:
        return ConvexHull(points)
    except QhullError:
        return ConvexHull(points, qhull_options="QJ")


def outside_by(hull: ConvexHull, points: np.ndarray) -> np.ndarray:
    """How far each point is beyond the hull's farthest plane; negative inside it."""
    planes = hull.equations
    blocks = np.array_split(points, len(points) * len(planes) // 2**21 + 1)
    return np.concatenate([(b @ planes[:, :3].T + planes[:, 3]).max(axis=1) for b in blocks])


def simplified_hull(points: np.ndarray, tolerance: float) -> np.ndarray:
    """Few corners, whose hull leaves no point outside by more than `tolerance`."""
    hull = solid_hull(points, tolerance)
    corners = hull.points[hull.vertices]
    spread = corners - corners.mean(axis=0)
    along = spread @ np.linalg.eigh(spread.T @ spread)[1]
    chosen = corners[np.unique([along.argmin(axis=0), along.argmax(axis=0)])]
    while True:
        hull = solid_hull(chosen, tolerance)
        gaps = outside_by(hull, corners)
        if not (outside := np.flatnonzero(gaps > tolerance)).size:
            return hull.points[hull.vertices]
        # Add the farthest, and on a large hull also others that lie well apart from each other.
        corners = corners[outside[np.argsort(-gaps[outside], kind="stable")]]
        added: list[np.ndarray] = []
        left, apart = corners, 2 * np.sqrt(gaps.max() * np.linalg.norm(np.ptp(chosen, axis=0)))
        while len(left) and len(added) <= len(chosen) // 4:
            added.append(left[0])
            left = left[np.linalg.norm(left - left[0], axis=1) > apart]
        chosen = np.concatenate([chosen, added])
