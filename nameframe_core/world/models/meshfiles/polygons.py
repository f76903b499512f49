"""Cut polygons into triangles that cover them and no more. A fan would fill in a notch."""

import numpy as np


def triangulate(corners: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`corners` has the points of each polygon in turn, and `sizes` says how many those are.

    Gives triangles as rows of indices into `corners`, and the polygon of each.
    """
    starts, counts = np.cumsum(sizes) - sizes, np.maximum(sizes - 2, 0)
    owners, firsts = np.repeat(np.arange(len(sizes)), counts), np.cumsum(counts) - counts
    second = starts[owners] + np.arange(len(owners)) - firsts[owners] + 1
    triangles = np.stack([starts[owners], second, second + 1], axis=1)
    if sizes.max(initial=0) <= 3:
        return triangles, owners
    a, b, c = corners.astype(float)[triangles.T]
    sides = np.cross(b - a, c - a)
    normals = np.stack([np.bincount(owners, part, len(sizes)) for part in sides.T], axis=1)
    for n in np.unique(owners[(sides * normals[owners]).sum(axis=1) < 0]).tolist():
        ears = _ears(corners[starts[n] : starts[n] + sizes[n]], normals[n])
        cut = triangles[firsts[n] : firsts[n] + counts[n]]
        cut[:] = -1  # corners in a straight line can leave fewer triangles than a fan has
        cut[: len(ears)] = ears + starts[n]
    kept = triangles[:, 0] >= 0
    return triangles[kept], owners[kept]


def _ears(outline: np.ndarray, normal: np.ndarray) -> np.ndarray:
    from mapbox_earcut import triangulate_float64  # few models need it

    flat = np.delete(outline, abs(normal).argmax(), axis=1).astype(float, order="C")
    ears = triangulate_float64(flat, np.array([len(flat)], np.uint32)).reshape(-1, 3).astype(int)
    a, b, c = outline[ears.T]
    return np.where((np.cross(b - a, c - a) @ normal < 0)[:, None], ears[:, ::-1], ears)
