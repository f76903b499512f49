"""How well the boxes of one image lie on those of another."""

import numpy as np

_ROWS_AT_ONCE = 64  # all pairs of 5,000 boxes at once would take a gigabyte


def best_ious(
    a: np.ndarray, classes_a: np.ndarray, b: np.ndarray, classes_b: np.ndarray
) -> np.ndarray:
    """For the boxes of `a` and then of `b`: a row of best IoUs in their class, and one in any."""
    best = np.zeros((2, len(a) + len(b)), np.result_type(a, b))
    for start in range(0, len(a), _ROWS_AT_ONCE):
        rows = slice(start, min(start + _ROWS_AT_ONCE, len(a)))
        ious = _ious(a[rows], b)
        for own, each in zip(
            best, (ious * (classes_a[rows, None] == classes_b), ious), strict=True
        ):
            own[rows] = each.max(axis=1, initial=0)
            np.maximum(own[len(a) :], each.max(axis=0), out=own[len(a) :])
    return best


def _ious(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    across, down = (
        np.minimum(a[:, n + 2, None], b[:, n + 2]) - np.maximum(a[:, n, None], b[:, n])
        for n in (0, 1)
    )
    shared = np.maximum(across, 0) * np.maximum(down, 0)
    areas = [(boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1]) for boxes in (a, b)]
    return shared / (areas[0][:, None] + areas[1] - shared)
