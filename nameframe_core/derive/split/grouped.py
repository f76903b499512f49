"""The `grouped` split: frames that would leak into each other stay on one side."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

from nameframe_core.derive.similar import Signature, clusters, near_duplicates
from nameframe_core.derive.split.balance import Group, deal
from nameframe_core.derive.split.blocks import Cut, cut_block
from nameframe_core.derive.split.items import DROPPED, Item, Split, gather

MOST_DROPPED = 0.15
_MOST_CUTS = 4
_NEAR_ENOUGH = 0.05


def grouped_split(
    items: Sequence[Item],
    signatures: Sequence[Signature | None],
    fractions: Mapping[str, float],
    earlier: Mapping[str, str],
    workers: int | None,
) -> Split:
    """`earlier` gives, by key, the sides of the last export, which are kept if they can be."""
    guarded = {item.instant for item in items if earlier.get(item.key) == DROPPED}
    if sum(item.instant in guarded for item in items) > MOST_DROPPED * len(items):
        guarded, earlier = set(), {}
    groups = _groups(items, signatures, guarded, workers)

    def describe(members: list[int]) -> Group:
        before = Counter(earlier[items[n].key] for n in members if items[n].key in earlier)
        # What was trained on can never be held out again, so a mixed group trains.
        pinned = "train" if "train" in before else max(before, key=before.__getitem__, default=None)
        return Group(len(members), frozenset().union(*(items[n].classes for n in members)), pinned)

    def cut(members: list[int], frames: float) -> Cut | None:
        pictured = [k for k, n in enumerate(members) if signatures[n] is not None]
        pairs = near_duplicates(_present(signatures, members), workers=workers)
        return cut_block(
            [items[n] for n in members],
            ((pictured[a], pictured[b]) for a, b in pairs),
            [items[n].key not in earlier for n in members],
            frames / len(members),
            int(MOST_DROPPED * len(items)) - (len(items) - sum(map(len, groups))),
        )

    dealt = deal([describe(members) for members in groups], fractions)
    for _ in range(_MOST_CUTS):
        kept = sum(map(len, groups))
        lack = {side: fraction * kept for side, fraction in fractions.items()}
        for members, side in zip(groups, dealt, strict=True):
            lack[side] -= len(members)
        # Whole groups are better than exact fractions: cut only for a side that has under half
        # its share, or to carry on an earlier cut.
        needy = [
            frames
            for side, frames in lack.items()
            if frames > fractions[side] * kept / 2 or (guarded and frames > _NEAR_ENOUGH * kept)
        ]
        richest = min(lack, key=lack.__getitem__)
        source = max((g for g, s in zip(groups, dealt, strict=True) if s == richest), key=len)
        if not needy or not (made := cut(source, max(needy))):
            break
        gone = {*made.block, *made.guards}
        groups.append([source[k] for k in made.block])
        source[:] = [n for k, n in enumerate(source) if k not in gone]
        dealt = deal([describe(members) for members in groups], fractions)

    sides = [DROPPED] * len(items)
    for members, side in zip(groups, dealt, strict=True):
        for n in members:
            sides[n] = side
    return Split(sides, tuple(_notes(items, sides, earlier)))


def _present(signatures: Sequence[Signature | None], places: list[int]) -> list[Signature]:
    return [signature for n in places if (signature := signatures[n]) is not None]


def _groups(
    items: Sequence[Item],
    signatures: Sequence[Signature | None],
    guarded: set[str],
    workers: int | None,
) -> list[list[int]]:
    """Frames that are joined by an instant, a layout, a stretch of a sequence, or likeness."""
    root = list(range(len(items)))

    def find(n: int) -> int:
        while root[n] != n:
            root[n] = root[root[n]]
            n = root[n]
        return n

    kept = [n for n, item in enumerate(items) if item.instant not in guarded]
    pictured = [n for n in kept if signatures[n] is not None]
    firsts = clusters(_present(signatures, pictured), workers=workers)
    links = [(n, pictured[first]) for n, first in zip(pictured, firsts, strict=True)]
    # A guard frame parts a sequence, but the frames that share its layout are still alike.
    for tie, among in (("instant", kept), ("layout", kept), ("sequence", range(len(items)))):
        runs = gather(getattr(items[n], tie) or n for n in among)
        links += [(among[a], among[b]) for run in runs for a, b in pairwise(run)]
    for a, b in links:
        if items[a].instant not in guarded and items[b].instant not in guarded:
            root[find(a)] = find(b)
    return [[kept[k] for k in members] for members in gather(map(find, kept))]


def _notes(items: Sequence[Item], sides: list[str], earlier: Mapping[str, str]) -> Iterator[str]:
    if dropped := sides.count(DROPPED):
        yield (
            f"A long run of frames was cut into blocks, and {dropped:,} guard frame(s) between "
            "them were dropped. splits.json lists them."
        )
    moved = [
        f"{item.name} ({earlier[item.key]} to {side})"
        for item, side in zip(items, sides, strict=True)
        if earlier.get(item.key, side) != side
    ]
    if moved:
        yield (
            f"{len(moved):,} frame(s) were forced to move, because new frames tie them to another "
            f"side: {', '.join(moved[:10])}{', ...' * (len(moved) > 10)}. Scores from before and "
            "after are not comparable."
        )
