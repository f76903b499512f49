"""Build a bounding volume hierarchy over boxes, by the binned surface area heuristic.

One builder serves both levels: a mesh's triangles, and a scene's bodies.
"""

import numpy as np
from numba import njit

from nameframe_core.runtimes.builtin.vectors import inner

_BINS = 16
_DEEPEST_UNEVEN_SPLIT = 32  # halving from here on bounds the depth, and so a ray's stack
STACK_SIZE = 2 * (_DEEPEST_UNEVEN_SPLIT + 32)


def build_bvh(boxes: np.ndarray, leaf_size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For boxes (n x 6, low corner then high): the nodes' boxes, their links, and an order.

    Node 0 is the root. A link `(first, count)` is a leaf of `order[first:first + count]`, or,
    with a count of 0, the parent of nodes `first` and `first + 1`.
    """
    # Outwards to float32, and a little more, so that rounding cannot let a ray slip past.
    margin = 1e-6 * abs(boxes).max(axis=1, keepdims=True) + 1e-30
    padded = np.hstack([boxes[:, :3] - margin, boxes[:, 3:] + margin]).astype(np.float32)
    nodes = np.empty((2 * len(boxes), 6), np.float32)
    links = np.empty((2 * len(boxes), 3), np.int32)
    order = np.arange(len(boxes), dtype=np.int32)
    scratch = np.empty((_BINS + 2, 8), np.float32)
    count = _build(padded, leaf_size, nodes, links, order, scratch)
    return nodes[:count].copy(), links[:count, :2].copy(), order


@inner
def _empty(table: np.ndarray, row: int) -> None:
    for axis in range(3):
        table[row, axis], table[row, axis + 3] = np.inf, -np.inf


@inner
def _grow(table: np.ndarray, row: int, boxes: np.ndarray, item: int) -> None:
    for axis in range(3):
        table[row, axis] = min(table[row, axis], boxes[item, axis])
        table[row, axis + 3] = max(table[row, axis + 3], boxes[item, axis + 3])


@inner
def _area(table: np.ndarray, row: int) -> float:
    x = np.float64(table[row, 3] - table[row, 0])
    y = np.float64(table[row, 4] - table[row, 1])
    z = np.float64(table[row, 5] - table[row, 2])
    return x * y + y * z + z * x


@inner
def _bin(boxes: np.ndarray, item: int, axis: int, low: float, high: float) -> int:
    centre = np.float64(boxes[item, axis] + boxes[item, axis + 3])
    return min(int(_BINS * (centre - low) / (high - low)), _BINS - 1)


@inner
def _best_split(
    boxes: np.ndarray, order: np.ndarray, first: int, end: int, bins: np.ndarray
) -> tuple[int, int, float, float]:
    """The axis (-1 if all centres are one), the last bin on the left, and the centres' range."""
    best, best_cost = (-1, 0, 0.0, 0.0), np.inf
    for axis in range(3):
        low, high = np.inf, -np.inf
        for i in range(first, end):
            centre = np.float64(boxes[order[i], axis] + boxes[order[i], axis + 3])
            low, high = min(low, centre), max(high, centre)
        if high <= low:
            continue
        # A row holds a bin's box, its count, and the cost of all from it rightwards.
        for row in range(_BINS + 2):
            _empty(bins, row)
            bins[row, 6] = 0
        for i in range(first, end):
            row = _bin(boxes, order[i], axis, low, high)
            _grow(bins, row, boxes, order[i])
            bins[row, 6] += 1
        on_left, on_right = 0.0, 0.0
        for row in range(_BINS - 1, 0, -1):
            _grow(bins, _BINS, bins, row)
            on_right += bins[row, 6]
            bins[row, 7] = on_right * _area(bins, _BINS)
        for row in range(_BINS - 1):
            _grow(bins, _BINS + 1, bins, row)
            on_left += bins[row, 6]
            cost = on_left * _area(bins, _BINS + 1) + bins[row + 1, 7]
            if cost < best_cost:
                best, best_cost = (axis, row, low, high), cost
    return best


@njit(cache=True, nogil=True, error_model="numpy")
def _build(
    boxes: np.ndarray,
    leaf_size: int,
    nodes: np.ndarray,
    links: np.ndarray,
    order: np.ndarray,
    scratch: np.ndarray,
) -> int:
    links[0, 0], links[0, 1], links[0, 2] = 0, len(boxes), 0  # first, count, depth
    node, count = 0, 1
    while node < count:
        first, end, depth = links[node, 0], links[node, 0] + links[node, 1], links[node, 2]
        _empty(nodes, node)
        for i in range(first, end):
            _grow(nodes, node, boxes, order[i])
        if end - first > leaf_size:
            axis, last_bin, low, high = _best_split(boxes, order, first, end, scratch)
            middle = (first + end) // 2
            if axis >= 0 and depth < _DEEPEST_UNEVEN_SPLIT:
                middle = first
                for i in range(first, end):
                    if _bin(boxes, order[i], axis, low, high) <= last_bin:
                        order[i], order[middle] = order[middle], order[i]
                        middle += 1
            links[node, 0], links[node, 1] = count, 0
            for start, stop in ((np.int64(first), middle), (middle, np.int64(end))):
                links[count, 0], links[count, 1], links[count, 2] = start, stop - start, depth + 1
                count += 1
        node += 1
    return count
