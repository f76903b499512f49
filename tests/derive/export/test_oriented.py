"""YOLO OBB and DOTA: the least rectangle round each mask."""

import cv2
import numpy as np
import pytest

import nameframe_core as nf
from nameframe_core.dump.rle import encode_patch
from nameframe_core.formats.records import Label
from nameframe_core.formats.rectangles import label_outline, least_rectangle
from tests.support.parts import from_above
from tests.support.scenes import box, captured


def rectangle_of(mask):
    label = Label("a", (0, 0, 0, 0), rle=encode_patch(mask, 0, 0, *mask.shape[::-1]))
    return least_rectangle(label_outline(label, mask.shape[::-1]))


def test_an_upright_mask_gets_its_half_open_box_clockwise():
    mask = np.zeros((5, 6), bool)
    mask[1:3, 2:5] = True
    assert rectangle_of(mask).tolist() == [[2, 1], [5, 1], [5, 3], [2, 3]]


@pytest.mark.parametrize("seed", range(20))
def test_it_holds_every_pixel_and_no_angle_gives_less(seed):
    random, mask = np.random.default_rng(seed), np.zeros((40, 50), np.uint8)
    for _ in range(seed % 3 + 1):
        cv2.line(mask, *random.integers(0, 40, (2, 2)).tolist(), 1, int(random.integers(1, 6)))
    corners = rectangle_of(mask > 0) @ (1, 1j)
    pixels = ((np.argwhere(mask) @ (1j, 1))[:, None] + (0, 1, 1j, 1 + 1j)).ravel()
    for a, b in zip(corners, np.roll(corners, -1), strict=True):
        assert ((pixels - a) / (b - a)).imag.min() > -1e-9
    turned = pixels * np.exp(1j * np.radians(np.arange(0, 90, 0.25)))[:, None]
    least = (np.ptp(turned.real, axis=1) * np.ptp(turned.imag, axis=1)).min()
    assert abs((corners[1] - corners[0]) * (corners[2] - corners[1])) <= least + 1e-6


def test_a_turned_plate_has_its_true_corners_in_both_formats(tmp_path):
    plate = box([0, 0, 0], (1, 0.4, 0.001), yaw_deg=30) | {"class": "steel plate"}
    speck, across = box([0, 0.7, 0], (0.03, 0.03, 0.001)), box([0, -0.65, 0], (3, 0.05, 0.001))
    camera = {"resolution": [200, 160], "fov_deg": 90, "position": [0, 0, 1], "look_at": [0, 0, 0]}
    scenario = from_above(plate, speck, across | {"yaw_deg": 2}) | {"camera": camera}
    settings = nf.DatasetSettings(format="yolo-obb,dota", val_frac=0)
    nf.dataset(
        captured(tmp_path, scenario), tmp_path / "out", settings, rules=nf.LabelRules(min_size=8)
    )
    rows = np.loadtxt(tmp_path / "out/yolo-obb/labels/train/dump_plugin_000000.txt")
    text = (tmp_path / "out/dota/train/labelTxt/dump_plugin_000000.txt").read_text()
    lines = [line.split() for line in text.splitlines()]
    assert [line[8:] for line in lines] == [["steel-plate", "0"], ["crate", "0"], ["crate", "1"]]
    true = (
        np.array([-50 - 20j, 50 - 20j, 50 + 20j, -50 + 20j]) * np.exp(-1j * np.pi / 6) + 100 + 80j
    )
    for corners in (rows[0, 1:].reshape(4, 2) * (200, 160), np.reshape(lines[0][:8], (4, 2))):
        assert abs(corners.astype(float) @ (1, 1j) - true).max() < 1.2
    assert np.ptp(rows[1, 1::2]) <= 1  # or Ultralytics would drop the image
