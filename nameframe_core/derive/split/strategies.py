"""The split strategies, and what to tell a person about the result of any of them."""

from collections.abc import Iterator, Mapping, Sequence

from nameframe_core.base.errors import InputError
from nameframe_core.base.hashing import hash_fraction
from nameframe_core.derive.split.balance import Group, assign
from nameframe_core.derive.split.items import Item, SplitResult, gather
from nameframe_core.derive.split.refit import pinned_split, refit

_FAR_FROM_ASKED = 0.1
_NEARLY_ALL = 0.9


def hash_split(items: Sequence[Item], fractions: Mapping[str, float]) -> SplitResult:
    """Each frame's split follows from its name alone, so no other frame can ever move it."""

    def split(item: Item) -> str:
        place = hash_fraction(item.instant)
        if place < fractions.get("val", 0):
            return "val"
        return "test" if place >= 1 - fractions.get("test", 0) else "train"

    return SplitResult([split(item) for item in items])


def check_dump_count(count: int, fractions: Mapping[str, float]) -> None:
    if count < len(fractions):
        raise InputError(
            f"The by_dump split needs a dump for each of {', '.join(fractions)}, but has "
            f"{count}, so a split would be empty. Add dumps, or choose another --split-strategy."
        )


def by_dump_split(
    items: Sequence[Item], fractions: Mapping[str, float], earlier: Mapping[str, str] | None = None
) -> SplitResult:
    dumps = sorted(gather(item.origin for item in items), key=lambda run: items[run[0]].origin)
    members = ([items[n] for n in run] for run in dumps)
    groups = [Group.of(own, pinned_split(own, earlier or {})) for own in members]
    splits = dict(
        zip((items[run[0]].origin for run in dumps), assign(groups, fractions), strict=True)
    )
    return SplitResult([splits[item.origin] for item in items])


def sequential_split(items: Sequence[Item], fractions: Mapping[str, float]) -> SplitResult:
    """Of each dump, the first frames train, the next validate and the last test."""
    splits: dict[str, str] = {}
    for run in gather(item.origin for item in items):
        instants = list(dict.fromkeys(items[n].instant for n in run))
        for split in ("test", "val"):
            if split in fractions:
                count = max(1, round(fractions[split] * len({items[n].instant for n in run})))
                splits |= {instants.pop(): split for _ in range(min(count, len(instants) - 1))}
    return SplitResult([splits.get(item.instant, "train") for item in items])


BY_NAME_ALONE = {"hash": hash_split, "by_dump": by_dump_split, "sequential": sequential_split}


def split_by_name(
    strategy: str,
    items: Sequence[Item],
    fractions: Mapping[str, float],
    earlier: Mapping[str, str],
    former: Mapping[str, float] | None,
) -> SplitResult:
    """The strategy places only the instants that have no `earlier` split."""
    instants = [[items[n] for n in run] for run in gather(item.instant for item in items)]
    pins = {i.key: pin for own in instants if (pin := pinned_split(own, earlier)) for i in own}
    units = gather(
        (i.origin if strategy == "by_dump" else i.instant, pins.get(i.key)) for i in items
    )
    pins = refit([[items[n] for n in run] for run in units], pins, fractions, former)
    if strategy == "by_dump":
        given = by_dump_split(items, fractions, {k: s for k, s in pins.items() if s in fractions})
    else:
        given = BY_NAME_ALONE[strategy](items, fractions)
    return SplitResult([pins.get(i.key, s) for i, s in zip(items, given.splits, strict=True)])


def is_short(frames: int, asked: float) -> bool:
    return frames <= round(asked, 6) - 1 and frames < _NEARLY_ALL * asked


def shortfalls(
    items: Sequence[Item],
    splits: Sequence[str],
    fractions: Mapping[str, float],
    strategy: str,
    has_history: bool,
) -> Iterator[str]:
    """Where the split is not what was asked for."""
    members: dict[str, list[Item]] = {split: [] for split in fractions}
    for item, split in zip(items, splits, strict=True):
        members.get(split, []).append(item)
    total = sum(map(len, members.values()))
    classes = frozenset().union(*(item.classes for item in items))
    cause = {
        "grouped": "too few frames can be parted without leaking. Capture more varied frames",
        "by_dump": "dumps are kept whole. Add more of them",
    }.get(strategy, "there are too few frames. Add more")
    advice = ", or choose another --split-strategy"
    if has_history:
        cause = "groups stay whole, and frames that have trained are never held out. Add new frames"
        advice = ", or start afresh with --resplit"
    for split, held in members.items():
        if not held:
            yield f"The {split} split is empty: {cause}{advice}."
            continue
        got, asked = len(held) / total, fractions[split]
        if split != "train" and has_history and is_short(len(held), asked * total):
            short = (
                f"{len(held):,} frame(s), {round(asked * total) - len(held):,} short of {asked:.0%}"
            )
            yield f"The {split} split has {short}: {cause}{advice}."
        elif split != "train" and not has_history and abs(got - asked) > _FAR_FROM_ASKED:
            yield f"The {split} split has {got:.0%} of the frames, not {asked:.0%}: {cause}."
        if missing := sorted(classes.difference(*(item.classes for item in held))):
            yield f"The {split} split has no {', '.join(missing)}. Capture more frames with them."
