"""Build a bounding volume hierarchy over boxes, by the binned surface area heuristic.

One builder serves both levels: a mesh's triangles, and a scene's bodies. A node has up to eight
links. One that is not negative is a node; any other is ~(first << 2 | count), a leaf of triangles.
"""

import numpy as np
from numba import njit

from nameframe_core.runtimes.builtin.simd import WIDTH
from nameframe_core.runtimes.builtin.vectors import inner

_BINS = 16
_DEEPEST_UNEVEN_SPLIT = 32  # halving from here on bounds the depth, and so a ray's stack
STACK_SIZE = 2 * WIDTH * (_DEEPEST_UNEVEN_SPLIT + 32)
_NO_LINK = ~0


def build_bvh(boxes: np.ndarray, leaf_size: int) -> tuple[np.ndarray, np.ndarray]:
    """For boxes (n x 6, low corner then high): each node's links, and the order of the leaves.

    Node 0 is the root, and children come after their parents. A leaf holds at most three.
    """
    if not len(boxes):
        return np.full((1, WIDTH), _NO_LINK, np.int32), np.zeros(0, np.int32)
    nodes = np.empty((2 * len(boxes), 6), np.float32)
    pairs = np.empty((2 * len(boxes), 3), np.int32)
    order = np.arange(len(boxes), dtype=np.int32)
    scratch = np.empty((_BINS + 2, 8), np.float32)
    _build(np.ascontiguousarray(boxes, np.float32), leaf_size, nodes, pairs, order, scratch)
    links = np.empty((len(boxes), WIDTH), np.int32)
    count = _widen(nodes, pairs, links, np.zeros(len(boxes), np.int32))
    return links[:count].copy(), order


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
    """A binary tree. A link with a count of 0 is the parent of nodes `first` and `first + 1`."""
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


@njit(cache=True, nogil=True, error_model="numpy")
def _widen(nodes: np.ndarray, pairs: np.ndarray, links: np.ndarray, sources: np.ndarray) -> int:
    """Gather a binary tree into wide nodes, always opening the largest box."""
    node, count = 0, 1
    while node < count:
        links[node, 0], used = sources[node], 1
        while used < WIDTH:
            largest, area = -1, -1.0
            for slot in range(used):
                if pairs[links[node, slot], 1] == 0 and _area(nodes, links[node, slot]) > area:
                    largest, area = slot, _area(nodes, links[node, slot])
            if largest < 0:
                break
            first = pairs[links[node, largest], 0]
            links[node, largest], links[node, used] = first, first + 1
            used += 1
        for slot in range(WIDTH):
            source = links[node, slot]
            if slot >= used:
                links[node, slot] = _NO_LINK
            elif pairs[source, 1]:
                links[node, slot] = ~(pairs[source, 0] << 2 | pairs[source, 1])
            else:
                links[node, slot], sources[count] = count, source
                count += 1
        node += 1
    return count


@njit(cache=True, nogil=True, error_model="numpy")
def fit_bvh(
    shape: np.ndarray,
    vertices: np.ndarray,
    faces: np.ndarray,
    first_node: int,
    first_triangle: int,
    first_vertex: int,
    boxes: np.ndarray,
    links: np.ndarray,
    triangles: np.ndarray,
    corners: np.ndarray,
) -> None:
    """Write a mesh into the last four arrays, with boxes that fit its vertices as they now are."""
    for face in range(len(faces)):
        row = np.uint64(first_triangle + face)
        for corner in range(3):
            vertex = np.uint64(faces[face, corner])
            corners[row, corner] = first_vertex + faces[face, corner]
            for axis in range(3):
                triangles[row, 3 * corner + axis] = vertices[vertex, axis]
    for node in range(len(shape) - 1, -1, -1):
        at = np.uint64(first_node + node)
        for slot in range(WIDTH):
            link = shape[node, slot]
            first, count = first_triangle + (~link >> 2), ~link & 3
            links[at, slot] = first_node + link if link >= 0 else ~(first << 2 | count)
            for axis in range(3):
                low, high = np.float32(np.inf), np.float32(-np.inf)
                if link >= 0:
                    child = np.uint64(first_node + link)
                    for other in range(WIDTH):
                        low = min(low, boxes[child, axis * WIDTH + other])
                        high = max(high, boxes[child, (axis + 3) * WIDTH + other])
                elif count:
                    for triangle in range(first, first + count):
                        for corner in range(3):
                            value = triangles[np.uint64(triangle), 3 * corner + axis]
                            low, high = min(low, value), max(high, value)
                    # A little more, so that rounding a ray to float32 cannot let it slip past.
                    margin = np.float32(1e-6) * max(abs(low), abs(high)) + np.float32(1e-30)
                    low, high = low - margin, high + margin
                boxes[at, axis * WIDTH + slot], boxes[at, (axis + 3) * WIDTH + slot] = low, high
