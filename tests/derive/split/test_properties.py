"""What holds for any frames, however they are tied together."""

from collections import defaultdict
from itertools import pairwise
from random import Random

import pytest

from nameframe_core.derive.similar import Search
from nameframe_core.derive.split.grouped import MOST_DROPPED_AS_LAST_RESORT, grouped_split
from nameframe_core.derive.split.items import DROPPED, Item
from nameframe_core.derive.split.strategies import BY_NAME_ALONE


def random_items(random, dumps):
    """Stills and sequences, from one camera or two, of which a few share their layout."""
    items = []
    for dump in dumps:
        sequences, cameras = random.choice([0, 1, 1, 3]), random.choice([1, 1, 2])
        for take in range(sequences or 1):
            for step in range(random.choice([1, 2, 7, 30, 60])):
                for camera in range(cameras):
                    name, instant = f"{dump}/{take}_{step}_{camera}", f"{dump}/{take}_{step}"
                    layout = f"layout {random.randrange(6)}" if random.random() < 0.03 else None
                    place = (f"{dump}/{take}/{camera}", step) if sequences else (None, None)
                    classes = frozenset(c for c in ("a", "b", "c") if random.random() < 0.3)
                    items.append(Item(name, name, dump, instant, layout, *place, classes))
    return items


def random_fractions(random):
    held = random.choice([{"val": 0.2}, {"val": 0.5}, {"val": 0.1, "test": 0.2}, {"test": 0.3}])
    return {"train": 1 - sum(held.values()), **held}


def split(items, fractions, earlier=None):
    assigned = grouped_split(items, Search([None] * len(items), 1), fractions, earlier or {}).splits
    return {item.key: split_name for item, split_name in zip(items, assigned, strict=True)}


def splits_by(tie, items, assigned):
    found = defaultdict(list)
    for item in items:
        if getattr(item, tie):
            found[getattr(item, tie)].append(assigned[item.key])
    return found.values()


def assert_no_leak(items, assigned, fractions):
    assert set(assigned.values()) <= {*fractions, DROPPED}
    assert list(assigned.values()).count(DROPPED) <= MOST_DROPPED_AS_LAST_RESORT * len(items)
    assert all(len(set(tied)) == 1 for tied in splits_by("instant", items, assigned))
    assert all(len(set(tied) - {DROPPED}) <= 1 for tied in splits_by("layout", items, assigned))
    for run in splits_by("sequence", items, assigned):
        assert all(a == b or DROPPED in (a, b) for a, b in pairwise(run))


def test_grouped_never_leaks_repeats_itself_and_never_holds_out_what_it_trained_on():
    cuts = 0
    for seed in range(60):
        random = Random(seed)
        items, fractions = (
            random_items(random, "pq"[: random.randint(1, 2)]),
            random_fractions(random),
        )
        first = split(items, fractions)
        assert_no_leak(items, first, fractions)
        assert "train" in first.values(), seed
        assert split(items, fractions, first) == first, seed
        cuts += DROPPED in first.values()

        more = items + random_items(random, "r")
        later = split(more, fractions, first)
        assert_no_leak(more, later, fractions)
        assert all(
            later[key] == "train" for key, split_name in first.items() if split_name == "train"
        ), seed
    assert cuts >= 5


@pytest.mark.parametrize("strategy", BY_NAME_ALONE)
def test_no_strategy_parts_an_instant_or_drops_a_frame(strategy):
    for seed in range(20):
        random = Random(seed)
        items, fractions = random_items(random, "pqr"), random_fractions(random)
        given = BY_NAME_ALONE[strategy](items, fractions).splits
        assigned = {item.key: split_name for item, split_name in zip(items, given, strict=True)}
        assert set(given) <= set(fractions)
        whole = "origin" if strategy == "by_dump" else "instant"
        assert all(len(set(tied)) == 1 for tied in splits_by(whole, items, assigned))


def test_a_guard_frame_does_not_part_the_frames_that_share_its_layout():
    items = [Item(n, n, "p", n, "same" * (n < "3"), None, None, frozenset()) for n in "0123456789"]
    earlier = dict.fromkeys("03456789", "train") | {"1": DROPPED}
    assert split(items, {"train": 0.8, "val": 0.2}, earlier)["2"] == "train"
