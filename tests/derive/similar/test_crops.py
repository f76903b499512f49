"""Thumbnails that share pixels with a photograph."""

import cv2
import numpy as np

from nameframe_core.derive.similar.crops import find_crops
from nameframe_core.dump.images import decode_grey, thumbnail


def test_each_copy_is_matched_to_its_own_photograph_and_nothing_else_is():
    noise = np.random.default_rng(0).integers(0, 256, (3, 36, 48), np.uint8)
    first, whole, other = (cv2.resize(n, (640, 480), interpolation=cv2.INTER_CUBIC) for n in noise)
    blanks = [np.full(shape, 90, np.uint8) for shape in ((1, 1), (2, 900), (480, 640))]
    photographs = [first, whole[60:420, 140:500], *blanks]
    copies = [first[300:440, 40:230], first[50:350, 100:600].T, np.pad(first[::-1], 60), whole]
    thumbnails = [decode_grey(thumbnail(image)) for image in (*copies, other, *blanks)]
    found = find_crops(thumbnails, [each.copy for each in photographs], 1)
    assert set(found) == {(0, 0), (1, 0), (2, 0), (3, 1)}
