import json
import shutil
from itertools import pairwise, product

import cv2
import numpy as np
import pytest

import nameframe_core as nf
from nameframe_core.derive.split.balance import Group, assign
from nameframe_core.dump.reader import Dump
from tests.support import scenes
from tests.support.foreign import edit_json, rectangles, write_dump

STRATEGIES = ["grouped", "hash", "by_dump", "sequential"]


def stills(path, seeds, **options):
    return write_dump(path, [rectangles(seed) for seed in seeds], name=path.name, **options)


def split(dumps, out, **settings):
    """Each frame's split, and the notes."""
    summary = nf.dataset(dumps, out, nf.DatasetSettings(format=["yolo"], **settings))
    listed = json.loads((out / "splits.json").read_text())
    return {name: split_name for split_name, names in listed.items() for name in names}, " ".join(
        summary.notes
    )


def count(assigned, split_name):
    return list(assigned.values()).count(split_name)


@pytest.fixture(scope="module")
def pan(tmp_path_factory):
    """A camera that slides past a row of objects, and names no sequence."""
    cells = np.random.default_rng(0).integers(0, 256, (8, 87, 3), np.uint8)
    scenery = cv2.resize(cells, (696, 64), interpolation=cv2.INTER_CUBIC)
    ids = np.zeros((64, 696), int)
    for number, x in enumerate(range(5, 680, 37), 1):
        ids[10 + number : 30 + number, x : x + 16] = number
    windows = [slice(x, x + 96) for x in range(0, 600, 10)]
    masks, images = ([each[:, part].copy() for part in windows] for each in (ids, scenery))
    return write_dump(tmp_path_factory.mktemp("pan") / "a", masks, images=images)


def test_a_hash_split_of_a_slow_move_leaks_and_the_default_does_not(pan, tmp_path):
    split(pan, tmp_path / "hash", split_strategy="hash")
    hashed = nf.validate(tmp_path / "hash")
    assert hashed.leaks
    assert hashed.score < 80

    assigned, notes = split(pan, tmp_path / "grouped")
    assert nf.validate(tmp_path / "grouped").leaks == ()
    assert nf.validate(tmp_path / "grouped/yolo").leaks == ()  # by pixels alone
    assert 0 < count(assigned, "dropped") <= 0.15 * 60
    assert count(assigned, "val") / (60 - count(assigned, "dropped")) == pytest.approx(
        0.2, abs=0.04
    )
    assert "guard" in notes


def drifting(frames):
    """A sequence in which no two frames look alike, so that only time ties them."""
    return {"seeds": range(frames), "lines": [{"sequence": "s", "step": n} for n in range(frames)]}


def test_one_sequence_is_cut_into_guarded_blocks_for_three_splits(tmp_path):
    assigned, _ = split(stills(tmp_path / "a", **drifting(100)), tmp_path / "out", test_frac=0.1)
    in_time = [assigned[name] for name in sorted(assigned)]
    assert all("dropped" in pair for pair in pairwise(in_time) if pair[0] != pair[1])
    assert [count(assigned, split_name) for split_name in ("val", "test")] == pytest.approx(
        [19, 9], abs=2
    )
    assert count(assigned, "dropped") <= 15


def test_a_sequence_that_grows_keeps_its_earlier_splits(tmp_path):
    before, _ = split(stills(tmp_path / "1/a", **drifting(50)), tmp_path / "out")
    after, notes = split(stills(tmp_path / "2/a", **drifting(120)), tmp_path / "out")
    assert before.items() <= after.items()
    assert count(after, "val") == pytest.approx(23, abs=6)
    assert "forced" not in notes
    assert split(tmp_path / "2/a", tmp_path / "out")[0] == after


def test_sequences_stay_whole(tmp_path):
    lines = [{"sequence": f"s{n // 4}"} for n in range(20)]
    assigned, _ = split(stills(tmp_path / "a", range(20), lines=lines), tmp_path / "out")
    assert all(len({assigned[f"a/f{n:04}"] for n in range(s, s + 4)}) == 1 for s in range(0, 20, 4))
    assert (count(assigned, "val"), count(assigned, "dropped")) == (4, 0)


def test_near_duplicates_stay_together_across_dumps(tmp_path):
    dumps = [stills(tmp_path / "a", range(10)), stills(tmp_path / "b", range(9, -1, -1))]
    assigned, _ = split(dumps, tmp_path / "out")
    assert all(assigned[f"a/f{n:04}"] == assigned[f"b/f{9 - n:04}"] for n in range(10))
    assert count(assigned, "val") == 4


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_derived_frame_stays_with_its_parent(tmp_path, strategy):
    parent, other = stills(tmp_path / "a", range(20)), stills(tmp_path / "z", range(40, 50))
    lines = [{"parent": f"f{19 - n:04}"} for n in range(20)]
    augmented = stills(tmp_path / "b", range(20, 40), lines=lines)
    source = {"kind": "derived", "parent": Dump.open(parent).fingerprint}
    edit_json(augmented / "dump.json", lambda header: header.update(source=source))
    assigned, _ = split([parent, augmented, other], tmp_path / "out", split_strategy=strategy)
    assert all(assigned[f"b/f{n:04}"] == assigned[f"a/f{19 - n:04}"] for n in range(20))
    assert count(assigned, "val")


@pytest.mark.parametrize("strategy", ["grouped", "hash", "sequential"])
def test_cameras_of_one_instant_stay_together(tmp_path, strategy):
    lines = [{"group": f"g{n // 3}", "camera": f"c{n % 3}"} for n in range(45)]
    dump = stills(tmp_path / "a", range(45), lines=lines)
    assigned, _ = split(dump, tmp_path / "out", split_strategy=strategy)
    assert all(len({assigned[f"a/f{n + k:04}"] for k in range(3)}) == 1 for n in range(0, 45, 3))
    assert count(assigned, "val")


@pytest.mark.parametrize("strategy", ["grouped", "hash"])
@pytest.mark.parametrize("second_out", ["out", "elsewhere"])
def test_adding_frames_and_dumps_moves_nothing(tmp_path, strategy, second_out):
    before, _ = split(
        stills(tmp_path / "1/b", range(23)), tmp_path / "out", split_strategy=strategy
    )
    more = [stills(tmp_path / "2/b", range(40)), stills(tmp_path / "a", range(40, 60))]
    after, _ = split(more, tmp_path / second_out, split_strategy=strategy)
    assert before.items() <= after.items()


def test_a_forced_move_is_reported(tmp_path):
    first = stills(tmp_path / "a", range(10))
    before, _ = split(first, tmp_path / "out")
    held, trained = (
        next(n for n in range(10) if before[f"a/f{n:04}"] == s) for s in ("val", "train")
    )
    bridge = stills(tmp_path / "b", [held, trained], lines=[{"sequence": "s"}] * 2)
    after, notes = split([first, bridge], tmp_path / "out")
    assert [name for name in before if before[name] != after[name]] == [f"a/f{held:04}"]
    assert f"a/f{held:04} (val to train)" in notes


def test_a_rare_class_reaches_both_splits_or_is_reported(tmp_path):
    id_maps = [rectangles(seed, 1) for seed in range(20)]
    for number, actor_id in ((0, 2), (1, 2), (3, 3)):
        id_maps[number][-8:, -8:] = actor_id
    dump = write_dump(tmp_path / "a", id_maps, ("once", "common", "twice"), name="a")
    assigned, notes = split(dump, tmp_path / "out")
    assert {assigned["a/f0000"], assigned["a/f0001"]} == {"train", "val"}
    assert (assigned["a/f0003"], count(assigned, "val")) == ("train", 4)
    assert notes.startswith("The val split has no once.")


def test_fractions_are_as_near_as_brute_force_gets():
    random = np.random.default_rng(0)
    for _ in range(60):
        sizes, fraction = random.integers(1, 50, random.integers(2, 9)), random.uniform(0.1, 0.5)
        assigned = assign(
            [Group(int(n), frozenset()) for n in sizes], {"train": 1 - fraction, "val": fraction}
        )
        sums = {sizes @ picks for picks in product((0, 1), repeat=len(sizes))} - {0, sizes.sum()}
        best = min(abs(total - fraction * sizes.sum()) for total in sums)
        held = sizes[np.array(assigned) == "val"].sum()
        assert abs(held - fraction * sizes.sum()) == pytest.approx(best)


def test_val_gets_a_fair_share_of_each_class_where_groups_allow():
    counts = [1, 1, 1, 1, 30, 30, 30, 30, 30, 30] * 2
    groups = [Group(1, frozenset({("pawn", count), ("king", 1)})) for count in counts]
    for order in (groups, groups[2:] + groups[:2], sorted(groups, key=lambda g: max(g.instances))):
        splits = assign(order, {"train": 0.8, "val": 0.2})
        held = [max(g.instances)[1] for g, s in zip(order, splits, strict=True) if s == "val"]
        assert len(held) == 4
        assert 0.13 < sum(held) / sum(counts) < 0.35


def test_sequential_takes_the_ends(tmp_path):
    dump = stills(tmp_path / "a", range(10))
    assigned, _ = split(dump, tmp_path / "out", split_strategy="sequential", test_frac=0.1)
    assert [assigned[name] for name in sorted(assigned)] == ["train"] * 7 + ["val"] * 2 + ["test"]


def test_by_dump_keeps_dumps_whole_and_needs_enough(tmp_path):
    dumps = [stills(tmp_path / "a", range(2)), stills(tmp_path / "b", range(2, 10))]
    assigned, _ = split(dumps, tmp_path / "out", split_strategy="by_dump")
    assert {name[0] + split_name for name, split_name in assigned.items()} == {"aval", "btrain"}
    with pytest.raises(nf.InputError, match="a split would be empty"):
        split(dumps[0], tmp_path / "one", split_strategy="by_dump")
    assert not (tmp_path / "one").exists()


def test_frames_that_are_all_alike_leave_val_empty_and_say_so(tmp_path):
    assigned, notes = split(stills(tmp_path / "a", [0] * 12), tmp_path / "out")
    assert set(assigned.values()) == {"train"}
    assert "The val split is empty" in notes


def test_stride_counts_within_each_sequence(tmp_path):
    lines = [{"sequence": f"s{n // 5}"} for n in range(10)]
    assigned, _ = split(stills(tmp_path / "a", range(10), lines=lines), tmp_path / "out", stride=3)
    assert sorted(assigned) == ["a/f0000", "a/f0003", "a/f0005", "a/f0008"]


def test_two_dumps_of_one_name_are_refused(tmp_path):
    first = stills(tmp_path / "a", range(2))
    with pytest.raises(nf.InputError, match='both named "a"'):
        split([first, shutil.copytree(first, tmp_path / "b")], tmp_path / "out")


def test_one_scene_under_two_lights_stays_together_or_is_a_leak(tmp_path):
    fields = {"frames": 10, "resolution": (128, 72)}
    day = scenes.captured(tmp_path, scenes.yard(**fields), "day")
    dark = {"environment": {"time_of_day": "night"}, "ground": {"surface": "grass"}, "name": "dark"}
    night = scenes.captured(tmp_path, scenes.yard(**fields, **dark), "night")
    assigned, _ = split([day, night], tmp_path / "out", val_frac=0.35)
    assert all(assigned[name.replace("yard", "dark")] == assigned[name] for name in assigned)
    split([day, night], tmp_path / "apart", split_strategy="by_dump")
    assert len(nf.validate(tmp_path / "apart").leaks) == 10


@pytest.mark.parametrize("strategy", ["grouped", "hash", "sequential"])
@pytest.mark.parametrize("numbered", [True, False])
def test_cameras_of_one_step_stay_together_with_no_group(tmp_path, strategy, numbered):
    lines = [
        {"sequence": "s", "camera": "lr"[n % 2], "step": n // 2 if numbered else None}
        for n in range(40)
    ]
    assigned, _ = split(
        stills(tmp_path / "a", range(40), lines=lines), tmp_path / "out", split_strategy=strategy
    )
    assert all(assigned[f"a/f{n:04}"] == assigned[f"a/f{n + 1:04}"] for n in range(0, 40, 2))
    assert count(assigned, "val")


def test_a_dump_that_is_left_out_or_renamed_keeps_its_splits(tmp_path):
    first, second = stills(tmp_path / "b", range(20)), stills(tmp_path / "c", range(20, 27))
    before, _ = split([first, second], tmp_path / "out")
    for _ in range(2):
        split([second], tmp_path / "out")
    assert split([second, first], tmp_path / "out") == (before, "")
    after, _ = split([second, stills(tmp_path / "z", range(20))], tmp_path / "out")
    assert {name.replace("z/", "b/"): split_name for name, split_name in after.items()} == before
    after, notes = split([first, second], tmp_path / "out", test_frac=0.2)
    assert {n for n in after if after[n] == "train"} == {n for n in before if before[n] == "train"}
    assert "short of 20%" in notes


def test_a_damaged_earlier_export_is_named(tmp_path):
    dump = stills(tmp_path / "a", range(5))
    split(dump, tmp_path / "out")
    (tmp_path / "out/provenance.jsonl").write_text('{"key')
    with pytest.raises(nf.InputError, match="is damaged"):
        split(dump, tmp_path / "out")
