"""Checks that take many rows at once, against the plain way of doing the same."""

import numpy as np
import pytest
from pycocotools import mask as coco_mask

from nameframe_core.derive.validate.quality import _repeats


@pytest.mark.parametrize("seed", range(5))
def test_repeated_boxes_are_those_of_a_comparison_of_all_pairs(seed):
    random = np.random.default_rng(seed)
    boxes = random.uniform(-2, 100, (100, 4))[random.integers(100, size=300)]
    boxes += random.normal(0, 1, boxes.shape) * random.choice([0, 0.3, 2], (300, 1))
    expected = np.tril(coco_mask.iou(boxes, boxes, [0] * 300) > 0.95, -1).any(axis=1)
    assert 0 < expected.sum() < 200
    assert _repeats(boxes, lambda a, b: True).tolist() == expected.tolist()
