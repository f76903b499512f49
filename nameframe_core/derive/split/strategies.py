"""The split strategies, and what to tell a person about the result of any of them."""

from collections.abc import Iterator, Mapping, Sequence

from nameframe_core.base.errors import InputError
from nameframe_core.base.hashing import hash_fraction
from nameframe_core.derive.split.balance import Group, assign
from nameframe_core.derive.split.items import Item, SplitResult, gather

_FAR_FROM_ASKED = 0.1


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


def by_dump_split(items: Sequence[Item], fractions: Mapping[str, float]) -> SplitResult:
    dumps = sorted(gather(item.origin for item in items), key=lambda run: items[run[0]].origin)
    check_dump_count(len(dumps), fractions)
    groups = [Group.of(items[n] for n in run) for run in dumps]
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


def shortfalls(
    items: Sequence[Item], splits: Sequence[str], fractions: Mapping[str, float], strategy: str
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
    for split, held in members.items():
        if not held:
            yield f"The {split} split is empty: {cause}, or choose another --split-strategy."
            continue
        if split != "train" and abs(len(held) / total - fractions[split]) > _FAR_FROM_ASKED:
            got, asked = len(held) / total, fractions[split]
            yield f"The {split} split has {got:.0%} of the frames, not {asked:.0%}: {cause}."
        if missing := sorted(classes.difference(*(item.classes for item in held))):
            yield f"The {split} split has no {', '.join(missing)}. Capture more frames with them."
