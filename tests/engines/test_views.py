"""The head's views, against where drawn objects really are."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from nameframe_core.derive.train import augment, views
from nameframe_core.derive.train.examples import Examples
from nameframe_core.derive.train.layers import AMODAL, CLASS, OUTWARDS, VISIBLE
from nameframe_core.formats.labelled import opened, read_split


@pytest.fixture
def examples(tmp_path):
    """A red and a blue rectangle on black. In the first image, half of the red one is hidden."""
    (folder := tmp_path / "train").mkdir()
    random, images, labels = np.random.default_rng(0), [], []
    for number in range(30):
        rgb = np.zeros((480, 640, 3), np.uint8)
        for kind in (0, 2):
            x, y, w, h = random.integers([0, 0, 50, 50], [150, 300, 160, 160]).tolist()
            x += 160 * kind
            whole, w = [x, y, w, h], w // 2 if number == kind == 0 else w
            rgb[y : y + h, x : x + w, kind] = 255
            labels.append(
                {"id": len(labels), "image_id": number, "category_id": kind, "bbox": [x, y, w, h]}
                | {"segmentation": [[x, y, x + w, y, x + w, y + h, x, y + h]], "amodal_bbox": whole}
                | {"area": (1, -1)[number % 2]}  # placeholders
            )
        Image.fromarray(rgb).save(folder / f"{number:02}.png")
        images.append({"id": number, "file_name": f"{number:02}.png", "width": 640, "height": 480})
    kinds = [{"id": 0, "name": "red"}, {"id": 2, "name": "blue"}]
    content = {"images": images, "annotations": labels, "categories": kinds}
    (folder / "_annotations.coco.json").write_text(json.dumps(content))
    return Examples(opened(read_split(tmp_path, "train")[1], 1), ["red", "blue"], (44, 58), [29])


def test_the_share_that_shows_follows_from_the_mask_and_the_amodal_box(examples):
    assert np.concatenate(examples.shown) == pytest.approx([0.5] + [1] * 59, abs=0.02)


def test_a_cropped_and_hidden_object_is_where_its_view_says(examples, monkeypatch, tmp_path):
    for name in ("recolored", "exposed", "shadowed"):
        monkeypatch.setattr(augment, name, lambda pixels, *_: pixels)
    made, hidden = views.Views(examples, 0, tmp_path), 0
    for index in range(len(made.all)):
        pixels, truth = made._made(index)
        for label in truth[truth[:, CLASS] >= 0]:
            own = pixels[..., 2 * int(label[CLASS])].astype(int) - pixels[..., 1]
            (height, width), box = own.shape, label[VISIBLE]
            # The box lies between that of its pure pixels and that of all that have a trace of it.
            inner, outer = (augment.extent((own > n).view(np.uint8) * 255) for n in (200, 10))
            assert ((box - inner) * OUTWARDS > -2).all()
            if ((box - [0, 0, width, height]) * OUTWARDS < 0).all():
                assert ((outer - box) * OUTWARDS > -3).all()
            hidden += np.abs(label[VISIBLE] - label[AMODAL]).max() > 5
    assert hidden > 4


def test_scenery_shows_no_labelled_object():
    random = np.random.default_rng(0)
    canvas = random.integers(0, 100, (300, 400, 3), np.uint8)
    canvas[100:180, 150:260] = 255
    squares = [
        augment.scenery(canvas, np.array([[150, 100, 260, 180]]), 64, random) for _ in range(100)
    ]
    assert all(each.max() < 100 for each in squares)
    assert np.ptp(augment.scenery(canvas, np.array([[0, 0, 400, 300]]), 64, random)) == 0


@pytest.mark.parametrize("grid", [(44, 58), (110, 146)])
def test_most_small_objects_are_in_some_view_at_any_size(grid, tmp_path):
    starts = np.random.default_rng(0).uniform(0, 14 * np.array(grid[::-1]) - 20, (100, 5, 2))
    truths = [np.c_[each, each + 20, each, each + 20, np.zeros(5)] for each in starts]
    given = SimpleNamespace(grid=grid, truths=truths, trained_on=range(100), held_out=[])
    seen = np.zeros((100, 5), bool)
    for number, whole, start, size in views.Views(given, 0, tmp_path).all:
        places = (starts[number, :, ::-1] + 10) / 14 * whole / grid - start
        seen[number] |= ((places > 0) & (places < size)).all(axis=1)
    assert seen.mean() > 0.6
