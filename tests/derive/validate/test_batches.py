"""Checks that take many rows at once, against the plain way of doing the same."""

import numpy as np
import pytest
from pycocotools import mask as coco_mask

from nameframe_core.derive.validate import yolo_labels
from nameframe_core.derive.validate.quality import _repeats


@pytest.mark.parametrize("seed", range(5))
def test_repeated_boxes_are_those_of_a_comparison_of_all_pairs(seed):
    random = np.random.default_rng(seed)
    boxes = random.uniform(-2, 100, (100, 4))[random.integers(100, size=300)]
    boxes += random.normal(0, 1, boxes.shape) * random.choice([0, 0.3, 2], (300, 1))
    expected = np.tril(coco_mask.iou(boxes, boxes, [0] * 300) > 0.95, -1).any(axis=1)
    assert 0 < expected.sum() < 200
    assert _repeats(boxes).tolist() == expected.tolist()


@pytest.mark.parametrize("word", ["0", "1", "0.3", "1.5", "3", "-0.5", "1.01", "nan", "1e99", "x"])
def test_a_file_read_in_one_go_is_read_as_row_by_row(monkeypatch, word):
    rows = [["1", ".5", ".4", ".2", ".1"] for _ in range(5)]
    for place, row in enumerate(rows):
        row[place] = word
    files = [f"0 .1 .2 .1 .1\n\n{' '.join(row)}\n".encode() for row in rows]
    quickly = [yolo_labels.read_rows(file, 3, None) for file in files]
    monkeypatch.setattr(yolo_labels, "_sound_boxes", lambda lines, classes: None)
    assert quickly == [yolo_labels.read_rows(file, 3, None) for file in files]
