"""The best overlap of each box, against pycocotools."""

import tracemalloc

import numpy as np
import pytest
from pycocotools import mask

from nameframe_core.derive.similar.overlaps import best_ious


def drawn(count, random):
    xywh = random.uniform(1, 30, (count, 4))
    return (
        xywh,
        xywh.reshape(-1, 2, 2).cumsum(axis=1).reshape(-1, 4),
        random.integers(3, size=count),
    )


@pytest.mark.parametrize("counts", [(1, 1), (64, 3), (150, 70), (0, 5), (5, 0)])
def test_each_box_gets_its_best_overlap_in_its_class_and_in_any(counts):
    random = np.random.default_rng(sum(counts))
    (a_xywh, *a), (b_xywh, *b) = (drawn(count, random) for count in counts)
    ious = np.reshape(mask.iou(a_xywh, b_xywh, [0] * counts[1]), counts)
    for found, true in zip(best_ious(*a, *b), (ious * (a[1][:, None] == b[1]), ious), strict=True):
        assert found == pytest.approx(np.r_[true.max(1, initial=0), true.max(0, initial=0)])


def test_crowded_frames_take_little_memory():
    _, *boxes = drawn(3000, np.random.default_rng(0))
    tracemalloc.start()
    try:
        best_ious(*boxes, *boxes)
        assert tracemalloc.get_traced_memory()[1] < 20e6  # a matrix of all pairs has 72 MB
    finally:
        tracemalloc.stop()
