"""One entry in the table takes a modality from the runtime through `verify` and `augment`."""

from dataclasses import replace

import numpy as np
import pytest

import nameframe_core as nf
from nameframe_core.dump.modalities import MODALITIES, array_modality
from nameframe_core.dump.reader import Dump
from nameframe_core.runtimes.builtin.runtime import BuiltinRuntime
from tests.support import scenes
from tests.support.augment import write_video
from tests.support.foreign import rehash

ALBEDO = array_modality("albedo", "linear RGB", channels=(3,))


@pytest.fixture
def dump(tmp_path, monkeypatch):
    render = BuiltinRuntime.render

    def with_albedo(runtime, snapshot):
        return replace(render(runtime, snapshot), extra={"albedo": np.ones((36, 64, 3))})

    monkeypatch.setitem(MODALITIES, "albedo", ALBEDO)
    monkeypatch.setattr(BuiltinRuntime, "render", with_albedo)
    return scenes.captured(tmp_path, scenes.yard(1, (64, 36)))


def test_it_is_stored_and_is_unknown_under_an_overlay(dump, tmp_path):
    video = write_video(tmp_path / "v.mp4", [np.zeros((32, 32, 3), np.uint8)])
    nf.augment(dump, tmp_path / "covered", nf.AugmentSettings(overlay_video_path=video))
    [frame] = Dump.open(tmp_path / "covered").frames()
    x, y, w, h = frame.record.overlay.box
    expected = np.ones((36, 64, 3), np.float32)
    expected[y : y + h, x : x + w] = np.nan
    assert np.array_equal(np.load(frame.on_disk("albedo.npy")), expected, equal_nan=True)


@pytest.mark.parametrize(("shape", "check"), [((36, 64), "images"), ((18, 32, 3), "sizes")])
def test_verify_checks_its_shape(dump, shape, check):
    assert nf.verify(dump).ok
    np.save(next(dump.glob("frames/*/albedo.npy")), np.ones(shape, np.float32))
    rehash(dump)
    assert [f.check for f in nf.verify(dump).findings if f.severity == "error"] == [check]
