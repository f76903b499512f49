"""The part of an object's silhouette that lies outside the image, which no dump's mask holds."""

import numpy as np

from nameframe_core.dump.camera import NEAR_M
from nameframe_core.dump.camera_models import CameraModel

_SPANS_AT_ONCE = 1 << 20


def beyond_image(
    vertices: np.ndarray, faces: np.ndarray, camera: CameraModel, size_wh: tuple[int, int]
) -> tuple[int, np.ndarray]:
    """The number of such pixels, and the least and the greatest x and y of them, if there are any.

    `vertices` are in the camera's axes. As in bop_toolkit, the canvas is three images wide and
    high. A triangle that reaches behind the camera is left out.
    """
    size, ahead, none = np.array(size_wh), vertices[:, 2] > NEAR_M, (0, np.empty((0, 2), int))
    points = np.zeros((len(vertices), 2))
    points[ahead] = camera.project(vertices[ahead])
    sides = (np.c_[points < 0, points > size] & ahead[:, None]).any(axis=1)
    triangles = points[faces[sides[faces].any(axis=1) & ahead[faces].all(axis=1)]]
    if not len(triangles):
        return none
    low = np.floor(triangles.min(axis=(0, 1))).clip(-size, 2 * size).astype(int)
    high = np.ceil(triangles.max(axis=(0, 1))).clip(-size, 2 * size).astype(int)
    mask = _filled(triangles - low, *(high - low).tolist())
    (left, top), (right, bottom) = (-low).clip(0), (size - low).clip(0)
    mask[top:bottom, left:right] = False
    if not mask.any():
        return none
    x, y = np.flatnonzero(mask.any(axis=0)), np.flatnonzero(mask.any(axis=1))
    return int(mask.sum()), np.c_[x[[0, -1]], y[[0, -1]]] + low


def _filled(triangles: np.ndarray, width: int, height: int) -> np.ndarray:
    """The pixels whose centres any triangle covers."""
    triangles = np.take_along_axis(triangles, triangles[..., 1].argsort(axis=1)[..., None], axis=1)
    first, last = np.ceil(triangles[:, ::2, 1] - 0.5).clip(0, height).astype(int).T
    edges = np.zeros((height, width + 1), np.int32)
    for block in np.array_split(np.arange(len(first)), (last - first).sum() // _SPANS_AT_ONCE + 1):
        counts = (last - first)[block]
        rows = np.arange(counts.sum()) + (first[block] - counts.cumsum() + counts).repeat(counts)
        top, middle, bottom = (triangles[block.repeat(counts), n] for n in range(3))
        is_upper = (rows + 0.5 < middle[:, 1])[:, None]
        start, end = np.where(is_upper, [top, middle], [middle, bottom])
        crossings = [
            a[:, 0] + (rows + 0.5 - a[:, 1]) / (b[:, 1] - a[:, 1]) * (b[:, 0] - a[:, 0])
            for a, b in ((top, bottom), (start, end))
        ]
        left, right = np.ceil(np.sort(crossings, axis=0) - 0.5).clip(0, width).astype(int)
        np.add.at(edges, (rows, left), 1)
        np.add.at(edges, (rows, right), -1)
    return edges.cumsum(axis=1, dtype=np.int32)[:, :-1] > 0
