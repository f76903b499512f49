"""One record of splits and class ids serves every export of a workspace."""

import json
import shutil
from pathlib import Path

import pytest

import nameframe_core as nf
from tests.support import scenes
from tests.support.archive import add_dump, configure, splits_of
from tests.support.augment import augmented_from, busy_video
from tests.support.foreign import rectangles, tree_bytes, write_dump

pytestmark = pytest.mark.usefixtures("history_in_memory")
ONE = ("backfill", "--workers", "1")
FROZEN = Path(__file__).parents[1] / "frozen"


@pytest.fixture
def root(tmp_path):
    return tmp_path / "_out"


def described(folder):
    return json.loads((folder / "dataset.json").read_text())


def test_a_frame_has_one_split_and_a_new_fraction_takes_none_that_trained(nameframe, root):
    for number in range(2):
        add_dump(root, number, 10)
    assert nameframe(*ONE).code == 0
    before = splits_of(root / "published")
    assert splits_of(root / "d00/dataset") | splits_of(root / "d01/dataset") == before
    assert [*before.values()].count("val") == 4

    configure(root, dataset={"test_frac": 0.2})
    done = nameframe(*ONE)
    after = splits_of(root / "published")
    assert {frame for frame in before if before[frame] == "train"} == {
        frame for frame in after if after[frame] == "train"
    }
    assert {*after.values()} == {"train", "val", "test"}
    assert splits_of(root / "d00/dataset") | splits_of(root / "d01/dataset") == after
    short = "The test split has 2 frame(s), 2 short of 20%"
    assert (done.code, short in done.out) == (0, True)
    assert any(short in note for note in described(root / "published")["notes"])

    done = nameframe(*ONE, "--resplit")
    assert "Any of the 16 frame(s) that have trained may now be held out" in done.out
    afresh = splits_of(root / "published")
    assert [[*afresh.values()].count(split) for split in ("val", "test")] == [4, 4]
    spoiled = sum(before[frame] == "train" != afresh[frame] for frame in before)
    assert f"collection: {spoiled} frame(s) that an earlier export trained on" in done.out


def test_a_scenario_under_other_clouds_keeps_its_layouts_splits(nameframe, root):
    def render(**environment):
        scenario = scenes.yard(6, (64, 36), name="yard", environment=environment)
        assert nameframe("run", scenes.write(root / "scenarios/yard.yaml", scenario)).code == 0
        return splits_of(root / "yard/dataset"), tree_bytes(root / "yard/dataset/yolo/images")

    before, images = render(clouds=0)
    # Without the record, these fractions would hold out other frames.
    configure(root, dataset={"split_strategy": "sequential", "val_frac": 0.5})
    after, others = render(clouds=1)
    assert (after, "val" in after.values()) == (before, True)
    assert not {*images.values()} & {*others.values()}


def test_a_class_keeps_its_id_when_its_dump_goes(nameframe, root):
    for number, (name, classes) in enumerate({"a": ("cat", "dog"), "b": ("dog", "fox")}.items()):
        write_dump(root / name / "dump", [rectangles(10 * number + n) for n in range(5)], classes)
    assert nameframe(*ONE).code == 0
    labels = {f.name: f.read_text() for f in root.glob("published/yolo/labels/*/b_*")}
    assert {f.name: f.read_text() for f in root.glob("b/dataset/yolo/labels/*/b_*")} == labels
    shutil.rmtree(root / "a")
    done = nameframe(*ONE)
    assert (done.code, "No frame has cat now" in done.out) == (0, True)
    assert described(root / "published")["classes"] == ["cat", "dog", "fox"]
    assert {f.name: f.read_text() for f in root.glob("published/yolo/labels/*/*")} == labels


def test_a_lost_record_is_read_back_from_the_exports(nameframe, root):
    add_dump(root, 0, 10)
    nameframe(*ONE)
    before = splits_of(root / "published")
    (root / ".splits/record.sqlite").write_bytes(b"damaged" * 100)
    configure(root, dataset={"split_strategy": "hash", "val_frac": 0.5})
    done = nameframe(*ONE)
    assert (done.code, "record.sqlite is damaged" in done.out) == (1, True)
    shutil.rmtree(root / ".splits")
    assert nameframe(*ONE).code == 0
    assert splits_of(root / "published") == before


def test_a_stored_record_still_decides(nameframe, root):
    """It is all that is left of a workspace in which the second frame was val."""
    shutil.copytree(FROZEN / "published_workspace/tiny/dump", root / "tiny/dump")
    configure(root, dataset={"split_strategy": "hash", "val_frac": 0.01})
    shutil.copytree(FROZEN / "splits_1", root / ".splits")
    assert nameframe(*ONE).code == 0
    held = splits_of(root / "published")
    assert held == {"tiny_plugin_000000": "train", "tiny_plugin_000001": "val"}


def test_a_plain_folder_keeps_the_same_promises(tmp_path):
    def export(*dumps, resplit=False, **settings):
        summary = nf.dataset(
            dumps, tmp_path / "out", nf.DatasetSettings(**settings), resplit=resplit
        )
        return summary, splits_of(tmp_path / "out")

    layouts = [rectangles(seed) for seed in range(10)]
    first = write_dump(tmp_path / "first", layouts, ("cat", "dog"), name="first")
    _, before = export(first)
    trained = [int(frame[-4:]) for frame, split in before.items() if split == "train"]
    # The same layouts in other colours, in another order, without the dump that had them.
    lit = [(200 - 40 * ids[..., None].repeat(3, 2)).astype("uint8") for ids in layouts[::-1]]
    second = write_dump(tmp_path / "second", layouts[::-1], ("fox", "dog"), "second", images=lit)
    summary, after = export(second, val_frac=0.5)
    assert {after[f"second_f{9 - n:04}"] for n in trained} == {"train"}
    assert summary.classes == ("cat", "dog", "fox")
    summary, _ = export(second, val_frac=0.5, resplit=True)
    assert (summary.classes, summary.counts["val"].images) == (("fox", "dog"), 5)
    assert any("an earlier export trained on are now held out" in note for note in summary.notes)


def test_the_overlay_of_a_relit_layout_follows_the_layout_that_trained(tmp_path):
    """The relit dump itself is never exported."""

    def render(name, **environment):
        return scenes.captured(tmp_path, scenes.yard(6, (64, 36), environment=environment), name)

    def export(dump, **settings):
        nf.dataset(dump, tmp_path / "out", nf.DatasetSettings(**settings), workers=1)
        return {stem[-6:]: split for stem, split in splits_of(tmp_path / "out").items()}

    before = export(render("day", time_of_day="day"))
    night, video = render("night", time_of_day="night"), busy_video(tmp_path / "busy.avi")
    augmented_from(night, tmp_path / "covered", video, overlay_scale=0.35)
    assert (export(tmp_path / "covered", val_frac=0.5), "val" in before.values()) == (before, True)


def test_an_export_that_an_upgrade_renumbers_says_so(nameframe, root):
    """0.1.0 numbered the classes of each export by themselves, as plain folders still do."""
    for number, (name, classes) in enumerate({"a": ("cat", "dog"), "b": ("dog", "fox")}.items()):
        layouts = [rectangles(10 * number + n) for n in range(5)]
        nf.dataset(write_dump(root / name / "dump", layouts, classes), root / name / "dataset")
    done = nameframe(*ONE)
    assert described(root / "b/dataset")["classes"] == ["cat", "dog", "fox"]
    [said] = [line for line in done.out.splitlines() if "Class ids differ" in line]
    assert said.startswith("warning: b: ")
    assert "dog (0 to 1), fox (1 to 2)" in said
