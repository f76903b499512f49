"""Deal whole groups of frames to sides: near the asked fractions, with every class on each."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

# The cost of a deal is its distance from the fractions (0 to 2), plus these.
_EMPTY_SIDE = 10.0
_CLASS_NOT_TRAINED = 0.4
_CLASS_NOT_HELD_OUT = 0.15
_CANDIDATES_PER_SIDE = 40
_EXACT_SEARCH_BITS = 1 << 28


@dataclass(frozen=True)
class Group:
    size: int
    classes: frozenset[str]
    pinned: str | None = None  # the side that it had before, and keeps


def deal(groups: Sequence[Group], fractions: Mapping[str, float]) -> list[str]:
    """A side for each group. `fractions` holds only the sides that are wanted."""
    best = _Deal(groups, fractions, _in_turn(groups, fractions))
    if not best.is_exact() and len(groups) * best.total <= _EXACT_SEARCH_BITS:
        summed = _Deal(groups, fractions, _by_subset_sums(groups, fractions))
        best = min(best, summed, key=_Deal.cost)
    while best.improve():
        pass
    return best.sides


def _in_turn(groups: Sequence[Group], fractions: Mapping[str, float]) -> list[str]:
    """Give each group to the side that is furthest behind. Later groups change no earlier one."""
    sizes: Counter[str] = Counter()
    for group in groups:
        if group.pinned:
            sizes[group.pinned] += group.size
    sides = []
    for group in groups:
        side = group.pinned
        if side is None:
            total = sizes.total() + group.size
            side = max(fractions, key=lambda side: round(fractions[side] * total - sizes[side], 9))
            sizes[side] += group.size
        sides.append(side)
    return sides


def _by_subset_sums(groups: Sequence[Group], fractions: Mapping[str, float]) -> list[str]:
    """Fill each held-out side with the free groups whose sizes add up nearest to its share."""
    total = sum(group.size for group in groups)
    sides = [group.pinned or "train" for group in groups]
    for side in sorted(set(fractions) - {"train"}, key=lambda side: (fractions[side], side)):
        free = [n for n, group in enumerate(groups) if not group.pinned and sides[n] == "train"]
        held = sum(group.size for group in groups if group.pinned == side)
        reachable = [1]  # bit s of entry k: some of the first k groups add up to s
        for n in free:
            reachable.append(reachable[-1] | reachable[-1] << groups[n].size)
        sums = [s for s, bit in enumerate(reversed(f"{reachable[-1]:b}")) if bit == "1"]
        left = min(sums, key=lambda s: (held + s == 0, abs(held + s - fractions[side] * total)))
        for k in reversed(range(len(free))):
            if not reachable[k] >> left & 1:
                sides[free[k]], left = side, left - groups[free[k]].size
    return sides


class _Deal:
    def __init__(
        self, groups: Sequence[Group], fractions: Mapping[str, float], sides: list[str]
    ) -> None:
        self.groups, self.fractions, self.sides = groups, fractions, sides
        self.total = sum(group.size for group in groups)
        self.classes = frozenset().union(*{group.classes for group in groups})
        self.sizes = dict.fromkeys(fractions, 0)
        self.holders: dict[str, dict[str, int]] = {side: {} for side in fractions}
        for group, side in zip(groups, sides, strict=True):
            self._count(group, side, 1)

    def _count(self, group: Group, side: str, change: int) -> None:
        self.sizes[side] += change * group.size
        holders = self.holders[side]
        for name in group.classes:
            holders[name] = holders.get(name, 0) + change
            if not holders[name]:
                del holders[name]

    def is_exact(self) -> bool:
        return all(abs(self.sizes[s] - f * self.total) <= 0.5 for s, f in self.fractions.items())

    def cost(self) -> float:
        cost = 0.0
        for side, fraction in self.fractions.items():
            missing = len(self.classes) - len(self.holders[side])
            cost += abs(self.sizes[side] / self.total - fraction)
            cost += missing * (_CLASS_NOT_TRAINED if side == "train" else _CLASS_NOT_HELD_OUT)
            cost += (self.sizes[side] == 0) * _EMPTY_SIDE * (2 if side == "train" else 1)
        return round(cost, 9)

    def _apply(self, moves: dict[int, str]) -> dict[int, str]:
        """Move groups to other sides, and give the moves that undo this."""
        back = {number: self.sides[number] for number in moves}
        for number, side in moves.items():
            self._count(self.groups[number], back[number], -1)
            self._count(self.groups[number], side, 1)
            self.sides[number] = side
        return back

    def _candidates(self) -> Iterator[int]:
        """A few unlike groups of each side: the latest, and first those with a lacking class."""
        lacking = {c for held in self.holders.values() for c in self.classes if c not in held}
        for side in self.fractions:
            unlike = {g: n for n, g in enumerate(self.groups) if self.sides[n] == side}
            free = [n for group, n in unlike.items() if not group.pinned]
            free.sort(key=lambda n: (not self.groups[n].classes & lacking, -n))
            yield from free[:_CANDIDATES_PER_SIDE]

    def improve(self) -> bool:
        """Make the best move of one group, or else the best swap of two, if any lowers the cost."""
        numbers = list(self._candidates())
        moves = [{n: side} for n in numbers for side in self.fractions if side != self.sides[n]]
        swaps = (
            {a: self.sides[b], b: self.sides[a]}
            for a, b in combinations(numbers, 2)
            if self.sides[a] != self.sides[b]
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
