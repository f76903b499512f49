"""Camera effects, measured on the images that they give."""

import io

import numpy as np
import pytest
from PIL import Image

import nameframe_core as nf
from nameframe_core.dump.colors import srgb_to_linear
from nameframe_core.dump.reader import Dump
from nameframe_core.runtimes.effects import image_file
from tests.support.scenes import captured, yard

GREY = np.full((120, 160, 3), 128, np.uint8)


def shot(rgb, **effects):
    return np.asarray(Image.open(io.BytesIO(image_file(rgb, effects)[1])))


def light(rgb):
    return srgb_to_linear(rgb / 255)


def test_neutral_settings_change_no_level():
    levels = np.arange(256, dtype=np.uint8).repeat(3).reshape(16, 16, 3)
    assert (shot(levels, exposure_ev=0, white_balance_k=6500, blur_px=0, noise=0) == levels).all()


def test_a_stop_doubles_the_light_and_a_vignette_takes_its_share_from_the_corners():
    assert light(shot(GREY, exposure_ev=1)) / light(GREY) == pytest.approx(2, rel=0.01)
    kept = light(shot(GREY, vignette=0.4)) / light(GREY)
    assert (kept[60, 80, 0], kept[0, 0, 0]) == pytest.approx((1, 0.6), abs=0.015)


def test_blur_spreads_a_line_by_its_pixels_and_does_not_move_it():
    line = np.zeros_like(GREY)
    line[:, 80] = 255
    spread, x = light(shot(line, blur_px=2))[60, :, 0], np.arange(160)
    assert np.average(x, weights=spread) == pytest.approx(80)
    assert np.average((x - 80) ** 2, weights=spread) ** 0.5 == pytest.approx(2, abs=0.03)


def test_noise_has_its_spread():
    noisy = shot(GREY, noise=5, noise_seed=1)
    assert (noisy.mean(), noisy.std()) == pytest.approx((128, 5), abs=0.1)


def test_effects_touch_rgb_alone_are_recorded_and_pass_verify(tmp_path):
    effects = {
        "exposure_ev": {"uniform": [-1.5, 1.5]},
        "white_balance_k": {"uniform": [3000, 9000]},
        "blur_px": {"uniform": [0.5, 2]},
        "noise": {"uniform": [2, 12]},
        "vignette": 0.6,
        "jpeg_quality": {"uniform": [30, 90]},
    }
    scenario = yard(6)
    clean = captured(tmp_path, scenario, "clean")
    scenario["camera"]["effects"] = effects
    dump, again = captured(tmp_path, scenario), captured(tmp_path, scenario, "again", workers=1)
    assert nf.verify(dump).ok
    for before, after, same in zip(
        *(Dump.open(d).frames() for d in (clean, dump, again)), strict=True
    ):
        assert after.entry.files == same.entry.files
        assert after.entry.image == "rgb.jpg"
        assert set(effects) < set(after.record.environment)
        for name in ("seg.png", "depth.npy", "amodal.json"):
            assert before.read(name) == after.read(name)
