import numpy as np
import pytest
from pycocotools import mask as coco_mask

from nameframe_core.dump.rle import Masks, encode_patch


@pytest.mark.parametrize("seed", range(40))
def test_many_masks_decode_as_pycocotools_wrote_them(seed):
    random = np.random.default_rng(seed)
    height, width = random.integers(1, 14, 2)
    zoom = np.ones(random.integers(1, 60, 2), bool)
    masks = [
        np.kron(random.random((height, width)) < p, zoom)
        for p in random.choice([0, 0.1, 0.5, 0.95, 1], 6)
    ]
    height, width = masks[0].shape
    encoded = [coco_mask.encode(np.asfortranarray(mask)) for mask in masks]
    decoded = Masks.decode([each["counts"].decode() for each in encoded], width, height)
    assert decoded.areas().tolist() == [mask.sum() for mask in masks]
    assert decoded.boxes_xywh().tolist() == coco_mask.toBbox(encoded).tolist()
    for number, mask in enumerate(masks):
        x, y, w, h = box = decoded.boxes_xywh()[number]
        assert np.array_equal(decoded.patch(number, box), mask[y : y + h, x : x + w])
        again = encode_patch(mask[y : y + h, x : x + w], int(x), int(y), width, height)
        assert again == (encoded[number]["counts"].decode() if mask.any() else None)


def test_fragments_are_the_connected_regions_of_each_mask():
    regions = np.array([[1, 0, 0, 2, 2], [0, 1, 0, 0, 2], [0, 0, 0, 2, 0], [3, 3, 0, 0, 2]])

    def counts(mask):
        return coco_mask.encode(np.asfortranarray(mask))["counts"].decode()

    masks = Masks.decode([counts(regions > 0), counts(regions > 3), counts(regions == 2)], 5, 4)
    first, second, third = (
        (box, (regions == n).sum(), counts(regions == n))
        for n, box in enumerate(([0, 0, 2, 2], [3, 0, 2, 4], [0, 3, 2, 1]), 1)
    )
    found = masks.fragments([[0, 0, 5, 4], [1, 1, 2, 2], [3, 0, 2, 4]])
    assert found == [[first, second, third], [], [second]]


def test_counts_may_be_plain_numbers():
    assert Masks.decode([[1, 2, 3]], 3, 2).patch(0, (0, 0, 3, 2)).tolist() == [[0, 1, 0], [1, 0, 0]]


@pytest.mark.parametrize(
    "counts", ["", "1", "99", "o", "1é", "7O", "oooooooooooo0", [], [7, -1], [2, 2]]
)
def test_counts_that_do_not_cover_the_image_are_refused(counts):
    with pytest.raises(ValueError, match=r"runs|RLE"):
        Masks.decode(["6", counts], 3, 2)
