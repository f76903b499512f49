"""Assign whole groups of frames to splits: near the asked shares of frames and of classes."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, combinations

from nameframe_core.derive.split.items import Item

# The cost of an assignment is its distance from the fractions (0 to 2), plus these.
_EMPTY_SPLIT = 10.0
_CLASS_NOT_TRAINED = 0.4
_CLASS_NOT_HELD_OUT = 0.15
_FAIR = 2 / 3  # of its fraction of a class's instances: a split with fewer pays part of that cost
_CANDIDATES_PER_SPLIT = 40
_EXACT_SEARCH_BITS = 1 << 28


@dataclass(frozen=True)
class Group:
    size: int
    instances: frozenset[tuple[str, int]]  # of each class
    pinned: str | None = None  # the split that it had before, and keeps

    @classmethod
    def of(cls, items: Iterable[Item], pinned: str | None = None) -> "Group":
        classes = [item.classes for item in items]
        return cls(len(classes), frozenset(Counter(chain(*classes)).items()), pinned)


def assign(groups: Sequence[Group], fractions: Mapping[str, float]) -> list[str]:
    """A split for each group. `fractions` holds only the splits that are wanted."""
    best = _Assignment(groups, fractions, _in_turn(groups, fractions))
    if not best.is_exact() and len(groups) * best.total <= _EXACT_SEARCH_BITS:
        summed = _Assignment(groups, fractions, _by_subset_sums(groups, fractions))
        best = min(best, summed, key=_Assignment.cost)
    while best.improve():
        pass
    return best.splits


def _in_turn(groups: Sequence[Group], fractions: Mapping[str, float]) -> list[str]:
    """Give each group to the split that is furthest behind. Later groups change no earlier one."""
    sizes: Counter[str] = Counter()
    for group in groups:
        if group.pinned:
            sizes[group.pinned] += group.size
    splits = []
    for group in groups:
        split = group.pinned
        if split is None:
            total = sizes.total() + group.size
            split = max(
                fractions, key=lambda split: round(fractions[split] * total - sizes[split], 9)
            )
            sizes[split] += group.size
        splits.append(split)
    return splits


def _by_subset_sums(groups: Sequence[Group], fractions: Mapping[str, float]) -> list[str]:
    """Fill each held-out split with the free groups whose sizes add up nearest to its share."""
    total = sum(group.size for group in groups)
    splits = [group.pinned or "train" for group in groups]
    for split in sorted(set(fractions) - {"train"}, key=lambda split: (fractions[split], split)):
        free = [n for n, group in enumerate(groups) if not group.pinned and splits[n] == "train"]
        held = sum(group.size for group in groups if group.pinned == split)
        reachable = [1]  # bit s of entry k: some of the first k groups add up to s
        for n in free:
            reachable.append(reachable[-1] | reachable[-1] << groups[n].size)
        sums = [s for s, bit in enumerate(reversed(f"{reachable[-1]:b}")) if bit == "1"]
        left = min(sums, key=lambda s: (held + s == 0, abs(held + s - fractions[split] * total)))
        for k in reversed(range(len(free))):
            if not reachable[k] >> left & 1:
                splits[free[k]], left = split, left - groups[free[k]].size
    return splits


class _Assignment:
    def __init__(
        self, groups: Sequence[Group], fractions: Mapping[str, float], splits: list[str]
    ) -> None:
        self.groups, self.fractions, self.splits = groups, fractions, splits
        self.total = sum(group.size for group in groups)
        self.sizes = dict.fromkeys(fractions, 0)
        self.held = {split: Counter[str]() for split in fractions}
        for group, split in zip(groups, splits, strict=True):
            self._count(group, split, 1)
        self.instances = sorted(sum(self.held.values(), Counter[str]()).items())

    def _count(self, group: Group, split: str, change: int) -> None:
        self.sizes[split] += change * group.size
        for name, count in group.instances:
            self.held[split][name] += change * count

    def _shortages(self, split: str) -> dict[str, float]:
        """The classes that a split has too few of, up to 1 for one that it lacks."""
        held, fair = self.held[split], _FAIR * self.fractions[split]
        return {c: 1 - held[c] / (fair * n) for c, n in self.instances if held[c] < fair * n}

    def is_exact(self) -> bool:
        return all(abs(self.sizes[s] - f * self.total) <= 0.5 for s, f in self.fractions.items())

    def cost(self) -> float:
        cost = 0.0
        for split, fraction in self.fractions.items():
            missing = sum(self._shortages(split).values())
            cost += abs(self.sizes[split] / self.total - fraction)
            cost += missing * (_CLASS_NOT_TRAINED if split == "train" else _CLASS_NOT_HELD_OUT)
            cost += (self.sizes[split] == 0) * _EMPTY_SPLIT * (2 if split == "train" else 1)
        return round(cost, 9)

    def _apply(self, moves: dict[int, str]) -> dict[int, str]:
        """Move groups to other splits, and give the moves that undo this."""
        back = {number: self.splits[number] for number in moves}
        for number, split in moves.items():
            self._count(self.groups[number], back[number], -1)
            self._count(self.groups[number], split, 1)
            self.splits[number] = split
        return back

    def _candidates(self) -> Iterator[int]:
        """A few unlike groups of each split: the latest, and first those that another needs."""
        for split in self.fractions:
            needed = {
                c for other in self.fractions if other != split for c in self._shortages(other)
            }
            unlike = {g: n for n, g in enumerate(self.groups) if self.splits[n] == split}
            free = [n for group, n in unlike.items() if not group.pinned]
            free.sort(key=lambda n: (needed.isdisjoint(dict(self.groups[n].instances)), -n))
            yield from free[:_CANDIDATES_PER_SPLIT]

    def improve(self) -> bool:
        """Make the best move of one group, or else the best swap of two, if any lowers the cost."""
        numbers = list(self._candidates())
        moves = [{n: split} for n in numbers for split in self.fractions if split != self.splits[n]]
        swaps = (
            {a: self.splits[b], b: self.splits[a]}
            for a, b in combinations(numbers, 2)
            if self.splits[a] != self.splits[b]
        )

        def cost_after(change: dict[int, str]) -> float:
            back = self._apply(change)
            cost = self.cost()
            self._apply(back)
            return cost

        for changes in (moves, swaps):
            change = min(changes, key=cost_after, default={})
            if cost_after(change) < self.cost():
                self._apply(change)
                return True
        return False
