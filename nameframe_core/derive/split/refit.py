"""Fit the frames that were held out to new fractions. Frames that have trained never move."""

from collections import Counter
from collections.abc import Mapping, Sequence

from nameframe_core.derive.split.items import HELD_OUT, Item


def pinned_split(items: Sequence[Item], earlier: Mapping[str, str]) -> str | None:
    """The split that a group must stay in. What has trained is never held out, so a mix trains."""
    before = Counter(earlier[item.key] for item in items if item.key in earlier)
    return "train" if "train" in before else max(before, key=before.__getitem__, default=None)


def refit(
    groups: Sequence[Sequence[Item]],
    earlier: Mapping[str, str],
    fractions: Mapping[str, float],
    former: Mapping[str, float] | None,
) -> dict[str, str]:
    """`earlier`, with as few whole groups moved as the change from the `former` fractions needs.

    A group leaves a held-out split that has too many frames for the other, if that has too few. It
    goes to train only if its own split's fraction was lowered.
    """
    pins = [pinned_split(group, earlier) for group in groups]
    sizes: Counter[str | None] = Counter()
    for group, pin in zip(groups, pins, strict=True):
        sizes[pin] += len(group)
    asked = {split: fractions.get(split, 0) * sizes.total() for split in HELD_OUT}
    never_trained = sizes[None] + sum(sizes[split] for split in HELD_OUT)
    reachable = min(1, never_trained / max(sum(asked.values()), 1e-9))
    moved = dict(earlier)
    for group, split in zip(reversed(groups), reversed(pins), strict=True):
        if split not in HELD_OUT:
            continue
        is_wanted, half = split in fractions, len(group) / 2
        if is_wanted and (not former or sizes[split] == len(group)):
            continue
        [other] = set(HELD_OUT) - {split}
        has_spare = not is_wanted or sizes[split] - reachable * asked[split] >= half
        is_needed = reachable * asked[other] - sizes[other] >= half
        is_lowered = former and fractions.get(split, 0) < former.get(split, 0)
        if other in fractions and ((has_spare and is_needed) or not (sizes[other] or sizes[None])):
            target = other
        elif not is_wanted or (is_lowered and sizes[split] - asked[split] >= half):
            target = "train"
        else:
            continue
        sizes.update({split: -len(group), target: len(group)})
        moved |= {item.key: target for item in group if item.key in earlier}
    # What is left of a split that is no longer wanted belongs to a group that is mostly elsewhere.
    unwanted, rest = set(HELD_OUT) - set(fractions), max(fractions, key=HELD_OUT.__contains__)
    return {key: rest if split in unwanted else split for key, split in moved.items()}
