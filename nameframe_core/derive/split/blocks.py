"""Cut a block off a long run of frames, and drop guard frames so that nothing leaks across."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from nameframe_core.derive.split.items import Item, gather

_MIN_GUARD_SHARE = 0.03  # of the sequence: neighbours are alike in ways that pixels do not show
_MIN_GUARD_CAP = 30


@dataclass(frozen=True)
class Cut:
    """Places in the list of items that was cut."""

    block: list[int]
    guards: list[int]


def cut_block(
    items: Sequence[Item],
    alike: Iterable[tuple[int, int]],
    free: Sequence[bool],
    share: float,
    most_guards: int,
) -> Cut | None:
    """Cut `share` of the items, all of them `free`, off one end. None if any cut would leak."""
    in_time = [n for run in gather(item.sequence for item in items) for n in run]
    instants = [[in_time[k] for k in ks] for ks in gather(items[n].instant for n in in_time)]
    moment = np.empty(len(items), int)
    for number, members in enumerate(instants):
        moment[members] = number
    earliest, latest = np.arange(len(instants)), np.arange(len(instants))
    copies = gather(item.layout or n for n, item in enumerate(items))
    same = ((end, n) for run in copies for end in (run[0], run[-1]) for n in run)
    for pairs in (alike, same, _neighbours(items)):
        for pair in pairs:
            a, b = sorted(moment[list(pair)])
            earliest[b], latest[a] = min(earliest[b], a), max(latest[a], b)

    sizes = np.bincount(moment)
    pinned = np.bincount(moment, np.logical_not(free)) > 0
    backwards = len(instants) - 1 - latest[::-1]
    ends = [
        (instants, earliest, _best_start(sizes, earliest, pinned, share, most_guards)),
        (
            instants[::-1],
            backwards,
            _best_start(sizes[::-1], backwards, pinned[::-1], share, most_guards),
        ),
    ]
    order, reach, (cost, start) = min(ends, key=lambda end: end[2][0])
    if cost == np.inf:
        return None
    tail = [(n, reach[k] < start) for k in range(start, len(order)) for n in order[k]]
    return Cut([n for n, guard in tail if not guard], [n for n, guard in tail if guard])


def _neighbours(items: Sequence[Item]) -> Iterable[tuple[int, int]]:
    for run in gather(item.sequence for item in items):
        if items[run[0]].sequence is not None:
            gap = min(max(1, round(_MIN_GUARD_SHARE * len(run))), _MIN_GUARD_CAP)
            for k, n in enumerate(run):
                yield run[max(k - gap, 0)], n
                yield n, run[min(k + gap, len(run) - 1)]


def _best_start(
    sizes: np.ndarray, earliest: np.ndarray, pinned: np.ndarray, share: float, most_guards: int
) -> tuple[float, int]:
    """The cost and the place of the best cut. Moments after it that reach before it are guards."""
    change = np.zeros(len(sizes) + 1)
    np.add.at(change, earliest + 1, sizes)
    change[1:] -= sizes
    guards = np.cumsum(change)[:-1]
    block = np.cumsum(sizes[::-1])[::-1] - guards
    cost = abs(block - share * (sizes.sum() - guards)) + guards / 4
    takes_pinned = np.cumsum(pinned[::-1])[::-1] > 0
    cost[(guards > most_guards) | (block == 0) | takes_pinned] = np.inf
    cost[0] = np.inf
    return float(cost.min()), int(cost.argmin())
