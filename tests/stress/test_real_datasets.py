"""Public datasets, imported and exported again."""

import json

import numpy as np
import pytest

import nameframe_core as nf


def given_boxes(root):
    """By each image's bytes: its boxes, in the source's own units."""
    found = {}
    for label in root.glob("*/labels/*.txt"):
        rows = np.array(label.read_text().split(), float).reshape(-1, 5)
        found[(label.parents[1] / "images" / f"{label.stem}.jpg").read_bytes()] = rows[:, 1:]
    for file in root.glob("*/_annotations.coco.json"):
        found |= coco_boxes(file, file.parent)
    return found


def coco_boxes(file, folder):
    content = json.loads(file.read_text())
    return {
        (folder / image["file_name"]).read_bytes(): np.reshape(
            [each["bbox"] for each in content["annotations"] if each["image_id"] == image["id"]],
            (-1, 4),
        )
        for image in content["images"]
    }


@pytest.mark.parametrize("name", ["handheld_video", "fixed_camera"])
def test_a_dataset_comes_out_with_no_leak_and_every_box(shared, tmp_path, name):
    source, dump = shared / "samples" / name, tmp_path / "dump"
    given, kind = given_boxes(source), "yolo" if name == "handheld_video" else "coco"
    nf.import_capture(source, dump)
    for strategy in ("grouped", "source"):
        out = tmp_path / strategy
        summary = nf.dataset(dump, out, nf.DatasetSettings(split_strategy=strategy))
        assert not nf.validate(out).leaks
        written = {}
        for split in ("train", "val"):
            folder = out / kind / "images" / split
            if kind == "coco":
                written |= coco_boxes(out / f"coco/annotations/instances_{split}.json", folder)
            for label in (out / kind).glob(f"labels/{split}/*.txt"):
                rows = np.array(label.read_text().split(), float).reshape(-1, 5)
                written[(folder / f"{label.stem}.jpg").read_bytes()] = rows[:, 1:]
        assert len(written) == len(given) - summary.dropped
        for image, boxes in written.items():
            assert boxes == pytest.approx(given[image], abs=1e-6)
    assert summary.dropped == len(nf.validate(source).leaks)
