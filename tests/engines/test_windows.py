"""The refiner's windows, against where a drawn object really is."""

import numpy as np
import pytest
import torch

from nameframe_core.derive.train import augment, refiner, windows
from nameframe_core.derive.train.backbone import PATCH
from nameframe_core.derive.train.layers import PADDING
from nameframe_core.derive.train.loss import IGNORED, NOTHING

SIDE = refiner.COARSE * PATCH


def extent(mask):
    rows, columns = np.nonzero(mask)
    return np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], np.float32)


@pytest.mark.parametrize("seed", range(20))
def test_a_turned_and_hidden_object_is_where_its_window_says(seed, monkeypatch):
    monkeypatch.setattr(windows, "recolored", lambda pixels, *_: pixels)
    monkeypatch.setattr(augment, "shadowed", lambda pixels, *_: pixels)
    monkeypatch.setattr(augment, "photographed", lambda pixels, _: pixels)
    random = np.random.default_rng(seed)
    (left, top), (width, height) = random.integers(0, 150, 2), random.integers(30, 240, 2)
    mask = np.zeros((400, 400), bool)
    mask[top : top + height, left : left + width] = True
    canvas = np.dstack([mask.view(np.uint8) * 255] * 3)
    monkeypatch.setattr(windows, "PADDING", 0)

    kinds, patches = np.where(mask, 3, NOTHING).astype(np.int16), (8, 10)[seed % 2]
    patch = windows._patch(canvas, kinds, np.tile(extent(mask), 2), mask, random)
    patch = windows._varied(patch, [np.zeros_like(patch.pixels)], 1.5, random)
    pixels, box, outline, kinds = windows._window(patch, patches, random)

    assert box[:4] * len(pixels) == pytest.approx(extent(pixels[..., 0] > 127), abs=3)
    assert outline.mean() == pytest.approx(pixels.mean() / 255, abs=0.01)
    centres = pixels[3::7, 3::7, 0]
    assert (kinds[centres == 255] == 3).all() and (kinds[centres == 0] == NOTHING).all()


@pytest.mark.parametrize("seed", range(20))
def test_a_windows_amodal_box_takes_in_what_a_wall_hides(seed, monkeypatch):
    monkeypatch.setattr(augment, "photographed", lambda pixels, _: pixels)
    monkeypatch.setattr(windows, "PADDING", 0)
    random = np.random.default_rng(seed)
    whole, (width, height) = np.zeros((400, 400), bool), random.integers(60, 240, 2)
    whole[90 : 90 + height, 70 : 70 + width] = True
    shown = whole & (np.arange(400) < 70 + width // 2)
    canvas = np.dstack([each.view(np.uint8) * 255 for each in (shown, whole, whole)])

    kinds = shown.astype(np.int16)
    patch = windows._patch(canvas, kinds, np.r_[extent(shown), extent(whole)], shown, random)
    pixels, boxes, *_ = windows._window(patch, refiner.COARSE, random)

    true = np.r_[extent(pixels[..., 0] > 127), extent(pixels[..., 1] > 127)]
    assert boxes.clip(0, 1) * SIDE == pytest.approx(true, abs=2)


@pytest.mark.parametrize("window", [(20, 30, 60, 80), (-40, 10, 290, 200)])
def test_a_window_samples_a_ramp_at_its_pixels_centres(window):
    columns, rows = np.meshgrid(np.arange(300) + 0.5, np.arange(220) + 0.5)
    image = torch.tensor(np.stack([columns, rows, 0 * rows]), dtype=torch.float32)
    [pixels] = refiner.sampled(image, torch.tensor([window], dtype=torch.float32), SIDE).numpy()
    shares = (np.arange(SIDE) + 0.5) / SIDE
    x, y = (window[n] + shares * (window[n + 2] - window[n]) for n in range(2))
    inside = x > 4
    assert pixels[0, 60, inside] == pytest.approx(x[inside], abs=0.1)
    assert pixels[1, :, 60] == pytest.approx(y, abs=0.1)
    assert pixels[0, 60, x < -4] == pytest.approx(PADDING)


def test_an_outline_in_two_pieces_gives_one_box():
    logits = torch.full((1, 48, 48), -20.0)
    logits[0, 9:18, 6:12] = logits[0, 27:45, 30:36] = 20
    [box] = (refiner.outline_boxes(logits) * 48).tolist()
    assert box == pytest.approx([6, 9, 36, 45], abs=0.01)


def test_a_label_with_no_mask_leaves_its_box_unknown():
    masks = np.zeros((20, 30), np.uint8)
    masks[2:6, 2:8] = 1
    truth = np.array([[2, 2, 8, 6] * 2 + [1], [10, 5, 20, 15] * 2 + [0]], np.float32)
    kinds = windows._kinds(masks, truth)
    assert extent(kinds == 1).tolist() == [2, 2, 8, 6]
    assert extent(kinds == IGNORED).tolist() == [10, 5, 20, 15]
    assert (kinds == NOTHING).sum() == 600 - 24 - 100


def test_labels_are_chosen_as_often_as_they_are_worth():
    worths, random = np.array([0, 3, 1, 0, 4.0]), np.random.default_rng(0)
    chosen = np.concatenate([windows._true(worths, random) for _ in range(500)])
    assert np.bincount(chosen) / len(chosen) == pytest.approx(worths / 8, abs=0.02)
    assert windows._true(np.zeros(2), random) == windows._true(np.zeros(0), random) == []
