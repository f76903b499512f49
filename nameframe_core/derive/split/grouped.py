"""The `grouped` split: frames that would leak into each other stay in one split."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

from nameframe_core.derive.similar import Match, Search, components
from nameframe_core.derive.similar.names import named_leaks
from nameframe_core.derive.similar.search import Pair
from nameframe_core.derive.split.balance import Group, assign
from nameframe_core.derive.split.blocks import Cut, cut_block
from nameframe_core.derive.split.items import DROPPED, SPLITS, Item, SplitResult, gather
from nameframe_core.derive.split.refit import pinned_split, refit

MOST_DROPPED = 0.15
MOST_DROPPED_AS_LAST_RESORT = 0.5  # when a split would otherwise be empty
_MAX_CUTS = 4
_NEAR_ENOUGH = 0.05
_MAX_PLANS = 4
_VIDEO_WINDOW = 4  # pairs of frames before and after a doubtful one


def grouped_split(
    items: Sequence[Item],
    search: Search,
    fractions: Mapping[str, float],
    earlier: Mapping[str, str],
    former: Mapping[str, float] | None = None,
    is_alone: bool = True,
) -> SplitResult:
    """`earlier` gives, by key, the splits that frames have, and keep if they can.

    `former` are the fractions that they were given by, if those differ. Unless the frames are
    alone, other dumps can fill a split, which is better than to drop many guards for it.
    The result is searched for leaks as `validate` will search it, and amended until it has none.
    """
    guarded = {item.instant for item in items if earlier.get(item.key) == DROPPED}
    if sum(item.instant in guarded for item in items) > MOST_DROPPED_AS_LAST_RESORT * len(items):
        guarded, earlier = set(), {k: split for k, split in earlier.items() if split != DROPPED}
    views, everything = search.views, range(len(items))
    items = _with_videos(items, search)
    ties = _ties(items, guarded)
    named = named_leaks(search, views, [item.stem for item in items], everything, everything)
    links = [(a, b) for a, b, _ in named]
    links += [p for run in gather(i.arrangement or i.name for i in items) for p in pairwise(run)]
    links += search.links(everything, ties + links, quick=True)
    groups = _groups(items, ties + links, guarded)
    earlier = refit([[items[n] for n in group] for group in groups], earlier, fractions, former)
    for plan in range(_MAX_PLANS):
        for share in (MOST_DROPPED, MOST_DROPPED_AS_LAST_RESORT)[: 1 + is_alone]:
            most_dropped = int(share * len(items))
            groups, splits = _plan(items, ties, links, guarded, fractions, earlier, most_dropped)
            if fractions.keys() <= set(splits):
                break
        if not (leaks := _leaks(splits, search)):
            break
        links += leaks + _reach(items, leaks, search)
        if plan == 0:
            links += search.links(everything, ties + links)
    while leaks:
        _withdraw({n for n, _ in leaks}, items, groups, splits, most_dropped)
        leaks = _leaks(splits, search)
    note = (
        f"{(dropped := splits.count(DROPPED)):,} guard frame(s) were dropped, which lie between "
        "frames of different splits. splits.json lists them."
    )
    return SplitResult(splits, (note,) if dropped else ())


def _with_videos(items: Sequence[Item], search: Search) -> list[Item]:
    """Give a sequence to the frames whose pixels show that they follow one another."""
    found = list(items)
    for run in gather(item.may_be_video and item.name.partition("/")[0] for item in items):
        if not items[run[0]].may_be_video:
            continue
        matches = search.matches(pairwise(run))
        for k, (a, b) in enumerate(pairwise(run)):
            # Blur or a jolt may hide one step of a video, among others that are plain to see.
            around = matches[max(k - _VIDEO_WINDOW, 0) : k + _VIDEO_WINDOW + 1]
            in_video = sum(match >= Match.LIKELY for match in around) > 0.6 * len(around)
            if matches[k] >= (Match.SCENE if in_video else Match.LIKELY):
                found[a] = replace(found[a], sequence=found[a].sequence or found[a].name)
                found[b] = replace(found[b], sequence=found[a].sequence)
    return found


def _ties(items: Sequence[Item], guarded: set[str]) -> list[Pair]:
    """Frames that are joined by an instant, a layout, or a stretch of a sequence."""
    kept = [n for n, item in enumerate(items) if item.instant not in guarded]
    ties = []
    # A guard frame parts a sequence, but the frames that share its layout are still alike.
    for tie, among in (("instant", kept), ("layout", kept), ("sequence", range(len(items)))):
        runs = gather(getattr(items[n], tie) or n for n in among)
        ties += [(among[a], among[b]) for run in runs for a, b in pairwise(run)]
    return ties


def _groups(items: Sequence[Item], pairs: list[Pair], guarded: set[str]) -> list[list[int]]:
    is_kept = [item.instant not in guarded for item in items]
    cluster = components(len(items), (p for p in pairs if is_kept[p[0]] and is_kept[p[1]]))
    return [members for members in gather(cluster) if is_kept[members[0]]]


def _plan(
    items: Sequence[Item],
    ties: list[Pair],
    links: list[Pair],
    guarded: set[str],
    fractions: Mapping[str, float],
    earlier: Mapping[str, str],
    most_dropped: int,
) -> tuple[list[list[int]], list[str]]:
    """The groups, and each frame's split."""
    groups = _groups(items, ties + links, guarded)

    def describe(members: list[int]) -> Group:
        own = [items[n] for n in members]
        return Group.of(own, pinned_split(own, earlier))

    def cut(members: list[int], frames: float) -> Cut | None:
        place = {n: k for k, n in enumerate(members)}
        return cut_block(
            [items[n] for n in members],
            ((place[a], place[b]) for a, b in links if a in place and b in place),
            [items[n].key not in earlier for n in members],
            frames / len(members),
            most_dropped - (len(items) - sum(map(len, groups))),
        )

    assigned = assign([describe(members) for members in groups], fractions)
    for _ in range(_MAX_CUTS):
        kept = sum(map(len, groups))
        lack = {split: fraction * kept for split, fraction in fractions.items()}
        for members, split in zip(groups, assigned, strict=True):
            lack[split] -= len(members)
        # Whole groups are better than exact fractions: cut only for a split that has under half
        # its share, or to carry on an earlier cut.
        needy = [
            frames
            for split, frames in lack.items()
            if frames > fractions[split] * kept / 2 or (guarded and frames > _NEAR_ENOUGH * kept)
        ]
        richest = min(lack, key=lack.__getitem__)
        source = max((g for g, s in zip(groups, assigned, strict=True) if s == richest), key=len)
        if not needy or not (made := cut(source, max(needy))):
            break
        gone = {*made.block, *made.guards}
        groups.append([source[k] for k in made.block])
        source[:] = [n for k, n in enumerate(source) if k not in gone]
        assigned = assign([describe(members) for members in groups], fractions)

    splits = [DROPPED] * len(items)
    for members, split in zip(groups, assigned, strict=True):
        for n in members:
            splits[n] = split
    return groups, splits


def _leaks(splits: list[str], search: Search) -> list[Pair]:
    """Held-out frames with their sources. Likely ones count, as exported boxes are rounded."""
    train, val, test = ([n for n, s in enumerate(splits) if s == split] for split in SPLITS)
    found = search.closest(val, train, Match.LIKELY) | search.closest(
        test, train + val, Match.LIKELY
    )
    return [(n, source) for n, (source, match) in found.items() if match >= Match.LIKELY]


def _reach(items: Sequence[Item], leaks: list[Pair], search: Search) -> list[Pair]:
    """Where a cut leaked, link all the sequence's frames as far apart as they still match there."""
    links = []
    for run in gather(item.sequence for item in items):
        place = {n: k for k, n in enumerate(run)}
        inside = [(place[a], place[b]) for a, b in leaks if a in place and b in place]
        if items[run[0]].sequence is None or not inside:
            continue
        start, source = min(inside, key=lambda pair: abs(pair[0] - pair[1]))
        onward = run[start:] if source > start else run[start::-1]
        gap, step = 0, 1  # the step doubles while frames match, and then halves
        while step:
            further = onward[gap + step : gap + step + 1]
            if further and search.match(onward[0], further[0]) >= Match.LIKELY:
                gap, step = gap + step, 2 * step
            else:
                step //= 2
        links += [(n, run[min(k + gap, len(run) - 1)]) for k, n in enumerate(run)]
        links += [(run[0], n) for n in run[:gap]]
    return links


def _withdraw(
    leaked: set[int],
    items: Sequence[Item],
    groups: list[list[int]],
    splits: list[str],
    most_dropped: int,
) -> None:
    """Make guards of the leaked frames of a block, while there is room. Other groups train."""
    cut = {items[n].sequence for n, split in enumerate(splits) if split == DROPPED} - {None}
    room = most_dropped - splits.count(DROPPED)
    for group in groups:
        members = [n for n in group if splits[n] != DROPPED]
        instants = {items[n].instant for n in members if n in leaked}
        guards = [n for n in members if items[n].instant in instants]
        if len(guards) <= room and any(items[n].sequence in cut for n in guards):
            room -= len(guards)
            for n in guards:
                splits[n] = DROPPED
        elif guards:
            for n in members:
                splits[n] = "train"
    if set(splits) <= {"train", DROPPED}:  # nothing is left to guard
        splits[:] = ["train"] * len(splits)
