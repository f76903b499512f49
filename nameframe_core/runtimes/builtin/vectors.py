"""Arithmetic on triples, for compiled code. Tuples stay in registers, where arrays would not."""

import math

import numpy as np
from numba import njit

Vec = tuple[float, float, float]
BLACK, WHITE = (0.0, 0.0, 0.0), (1.0, 1.0, 1.0)

# Inner functions allocate nothing, so they go without numba's reference counts, over which
# threads would contend. There is no fastmath: every core must give the same bits.
inner = njit(
    error_model="numpy",
    forceinline=True,
    _nrt=False,
    no_cpython_wrapper=True,
    no_cfunc_wrapper=True,
)


@inner
def times(a: float, b: float) -> float:
    """A product that a card must not fuse with a sum, so that its rays hit what the CPU's do."""
    return a * b


@inner
def floor(value: float) -> int:
    return math.floor(value)


@inner
def add(a: Vec, b: Vec) -> Vec:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2]


@inner
def sub(a: Vec, b: Vec) -> Vec:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@inner
def mul(a: Vec, b: Vec) -> Vec:
    return a[0] * b[0], a[1] * b[1], a[2] * b[2]


@inner
def scale(a: Vec, k: float) -> Vec:
    return times(a[0], k), times(a[1], k), times(a[2], k)


@inner
def along(a: Vec, b: Vec, k: float) -> Vec:
    return a[0] + times(b[0], k), a[1] + times(b[1], k), a[2] + times(b[2], k)


@inner
def mix(a: Vec, b: Vec, k: float) -> Vec:
    return along(a, sub(b, a), k)


@inner
def dot(a: Vec, b: Vec) -> float:
    return times(a[0], b[0]) + times(a[1], b[1]) + times(a[2], b[2])


@inner
def summed(a: Vec) -> float:
    return a[0] + a[1] + a[2]


@inner
def cross(a: Vec, b: Vec) -> Vec:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inner
def unit(a: Vec) -> Vec:
    return scale(a, 1 / math.sqrt(dot(a, a) + 1e-300))


@inner
def clamp(value: float) -> float:
    return min(max(value, 0.0), 1.0)


@inner
def triple(table: np.ndarray, row: int, column: int) -> Vec:
    at = np.uint64(row)  # or numba would test for a negative index
    return (
        np.float64(table[at, column]),
        np.float64(table[at, column + 1]),
        np.float64(table[at, column + 2]),
    )


@inner
def transform(table: np.ndarray, row: int, a: Vec) -> Vec:
    """Multiply by the 3 x 3 matrix whose rows begin `table[row]`."""
    return (
        dot(triple(table, row, 0), a),
        dot(triple(table, row, 3), a),
        dot(triple(table, row, 6), a),
    )


@inner
def transform_normal(table: np.ndarray, row: int, a: Vec) -> Vec:
    """Multiply by that matrix's transpose."""
    partial = along(scale(triple(table, row, 0), a[0]), triple(table, row, 3), a[1])
    return along(partial, triple(table, row, 6), a[2])


@inner
def around(axis: Vec, radius: float, angle: float) -> Vec:
    """The unit vector that leans `radius` (a sine) from `axis`, at `angle` about it."""
    side = unit(cross(axis, (0.0, 0.0, 1.0) if abs(axis[2]) < 0.9 else (1.0, 0.0, 0.0)))
    leaning = along(scale(axis, math.sqrt(1 - radius * radius)), side, radius * math.cos(angle))
    return along(leaning, cross(axis, side), radius * math.sin(angle))
