"""`diff` on datasets that NameFrame did not write."""

import shutil

import nameframe_core as nf
from tests.support.outside import SHARED, needs


def test_each_edit_to_a_real_dataset_is_found_and_nothing_else(tmp_path):
    first = SHARED / "samples/handheld_video"
    needs(first.exists(), "the hand-held video sample")
    second = shutil.copytree(first, tmp_path / "copy", copy_function=shutil.copyfile)
    assert nf.diff(first, second).is_same
    labels = [f for f in sorted(second.glob("train/labels/*")) if f.read_text().strip()]
    gone, moved, emptied = labels[:3]
    for label in (gone, moved):
        image = next(second.glob(f"train/images/{label.stem}.*"))
        for file in (image, label):
            to = second / "test" / file.parent.name if label == moved else tmp_path
            file.rename(to / file.name)
    lost = len(emptied.read_text().strip().splitlines())
    emptied.write_text("")
    found = nf.diff(first, second)
    assert (found.added, found.removed) == ((), (gone.stem,))
    assert (found.moved, found.relabelled) == ({"train to test": (moved.stem,)}, (emptied.stem,))
    assert sum(counts["removed"] for counts in found.labels.values()) == lost
