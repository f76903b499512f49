"""`--device` with Blender."""

import json
import shutil

import pytest

import nameframe_core as nf
from tests.support.scenes import box, staged

TINY = staged(box([0, 0, 0]), camera={"resolution": [32, 20]}, modalities=["depth"], frames=1)


def test_the_option_takes_the_place_of_the_variable(blender, tmp_path, monkeypatch):
    monkeypatch.setenv("NAMEFRAME_BLENDER_DEVICE", "oneapi")
    dump = blender.capture(tmp_path / "dump", TINY, workers=1, device="cpu").path
    assert json.loads((dump / "dump.json").read_text())["source"]["device"] == "cpu"


@pytest.mark.skipif(bool(shutil.which("nvidia-smi")), reason="there is a card")
def test_a_missing_card_leaves_no_dump(blender, tmp_path):
    with pytest.raises(nf.InputError, match="finds no CUDA device"):
        blender.capture(tmp_path / "dump", TINY, workers=1, device="cuda")
    assert not (tmp_path / "dump").exists()
