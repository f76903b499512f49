"""The relation as `validate`, the split and `--real` use it."""

import json

import cv2
import numpy as np
import pytest

import nameframe_core as nf
from tests.support.foreign import write_dump


@pytest.mark.parametrize(
    ("case", "leaks"),
    [("video-frames", 4), ("mirrored", 4), ("fixed-camera", 0), ("same-upload-name", 0)],
)
def test_the_cases(shared, case, leaks):
    result = nf.validate(shared / f"cases/leak-{case}")
    assert len(result.leaks) == leaks
    is_warned = "shared_scenes" in {finding.check for finding in result.findings}
    assert is_warned == (case == "fixed-camera")


def scenery(seed, size_wh):
    cells = np.random.default_rng(seed).integers(0, 256, (size_wh[1] // 8, size_wh[0] // 8, 3))
    return cv2.resize(cells.astype(np.uint8), size_wh, interpolation=cv2.INTER_CUBIC)


def test_videos_that_name_no_sequence_stay_whole(tmp_path):
    ids = np.zeros((64, 120), int)
    ids[20:40, 45:65] = 1
    windows = [(seed, slice(x, x + 96)) for seed in range(5) for x in (0, 8, 16, 24)]
    images = [scenery(seed, (120, 64))[:, part].copy() for seed, part in windows]
    masks = [ids[:, part].copy() for _, part in windows]
    for number, mask in enumerate(masks):
        mask[19, 40 + number // 4] = 1  # no two masks are the very same
    nf.dataset(write_dump(tmp_path / "a", masks, images=images), tmp_path / "out")
    val = json.loads((tmp_path / "out/splits.json").read_text())["val"]
    assert len(val) == 4
    assert len({int(name[-4:]) // 4 for name in val}) == 1
    assert nf.validate(tmp_path / "out").leaks == ()


@pytest.mark.parametrize("is_derived", [False, True])
def test_a_resized_photograph_is_found_as_a_backdrop(tmp_path, is_derived):
    photograph, real = scenery(0, (160, 120)), tmp_path / "real"
    real.mkdir()
    cv2.imwrite(str(real / "desk.jpg"), photograph[..., ::-1])
    (real / "desk.txt").write_text("0 0.7 0.5 0.25 0.3\n")
    (real / "classes.txt").write_text("thing\n")
    ids = np.zeros((96, 128), int)
    ids[20:60, 10:45] = 1
    images = [cv2.resize(photograph, (128, 96)), scenery(1, (128, 96))]
    for image in images:
        image[ids > 0] = 200
    dump = write_dump(tmp_path / "a", [ids, ids], images=images)
    settings = nf.DatasetSettings(real=real)
    if not is_derived:
        assert list(nf.dataset(dump, tmp_path / "out", settings).skipped) == ["foreign/f0000"]
        return
    header = json.loads((dump / "dump.json").read_text())
    header["source"] = {"kind": "derived", "parent": "0" * 64}
    (dump / "dump.json").write_text(json.dumps(header))
    with pytest.raises(nf.InputError, match=r"rendered with the photograph desk\.jpg"):
        nf.dataset(dump, tmp_path / "out", settings)
