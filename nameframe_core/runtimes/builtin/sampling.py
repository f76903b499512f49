"""Where in a pixel its samples fall, and how many it takes."""

from functools import cache

import numpy as np

from nameframe_core.runtimes.builtin.layout import SampleSets

# Every pixel gets these: x and y on a rotated grid, then two numbers for the light's directions.
FIRST_SAMPLES = np.array([[1, 5, 1, 3], [3, 1, 5, 1], [5, 7, 7, 5], [7, 3, 3, 7]]) / 8
_SHARES = (0.25, 0.5, 0.75, 1.0)  # of all the samples, that a pixel can end with
_FULL_SPREAD = 0.072  # a pixel takes them all if its first ones differ by this, black to white
_STEPS = 0.8566748839, 0.7338918566, 0.6287067210, 0.5385972572
_CANDIDATES = (np.arange(8192)[:, None] + 0.5) * _STEPS % 1


def _discrepancy(others: np.ndarray) -> np.ndarray:
    """What each candidate adds to the discrepancy of a set, beside another sample of it.

    The light's two numbers wrap round, since each pixel shifts them. The pixel's edges do not.
    """
    apart = abs(_CANDIDATES - others)
    each = apart * apart - apart + 1 / 6
    each[:, :2] += 2 * (_CANDIDATES[:, :2] - 0.5) * (others[..., :2] - 0.5)
    return (1 + each).prod(axis=1)


@cache
def _fill_gaps(count: int) -> np.ndarray:
    """Samples that lie evenly among the first ones. A small set has each placed again in turn."""
    cost = _discrepancy(_CANDIDATES) / 2 + sum(map(_discrepancy, FIRST_SAMPLES))
    chosen: list[np.ndarray] = []
    for _ in range(max(count, min(6 * count, 96))):
        if len(chosen) == count:
            cost -= _discrepancy(chosen.pop(0))
        chosen.append(_CANDIDATES[cost.argmin()])
        cost += _discrepancy(chosen[-1])
    return np.array(chosen)


def all_samples(count: int) -> np.ndarray:
    """For a pixel that takes them all, as every one does where the image is blurred."""
    return np.vstack([FIRST_SAMPLES, _fill_gaps(count - len(FIRST_SAMPLES)).reshape(-1, 4)])


@cache
def sample_sets(most: int, is_blurred: bool) -> SampleSets:
    first, enough = len(FIRST_SAMPLES), _FULL_SPREAD * min(16 / most, 1)
    counts = np.unique([first, *(max(round(most * s), first) for s in _SHARES)])
    sets = [FIRST_SAMPLES, *(_fill_gaps(count - first) for count in counts[1:].tolist())]
    spreads = (counts[1:] + counts[:-1]) / 2 / most * enough  # more samples lower the threshold
    if is_blurred:
        sets, spreads = [all_samples(most)], spreads[:0]
    return SampleSets(np.vstack(sets), np.cumsum([0, 0, *map(len, sets)]), spreads)
