import cv2
import numpy as np
import pytest

import nameframe_core as nf
from tests.support.faults import blank_beyond
from tests.support.foreign import write_dump

SIDES = {"bottom": "below row", "top": "above row", "left": "left of", "right": "right of"}


def discs(seed, centers, radius=22):
    """The id map and the image of bright discs on a mottled, noisy ground."""
    random = np.random.default_rng(seed)
    ids = np.zeros((160, 160), np.uint8)
    for actor_id, center in enumerate(centers, 1):
        cv2.circle(ids, center, radius, actor_id, -1)
    ground = cv2.resize(random.uniform(0, 120, (6, 6, 3)), (160, 160))
    rgb = np.where(ids[..., None], random.uniform(160, 240, (9, 3))[ids], ground)
    return ids.astype(int), random.normal(rgb, 3).clip(0, 255).astype(np.uint8)


def findings(tmp_path, frames):
    ids, images = zip(*frames, strict=True)
    return nf.verify(write_dump(tmp_path / "dump", ids, images=list(images))).findings


@pytest.mark.parametrize("share", [0.15, 0.5, 0.8])
@pytest.mark.parametrize("side", SIDES)
def test_one_partly_blank_mask_is_found(tmp_path, side, share):
    frames = [discs(seed, [(27, 27), (80, 80), (133, 133)]) for seed in range(2)]
    blank_beyond(frames[1][0], side, share)
    [finding] = findings(tmp_path, frames)
    line = round(160 * (share if side in ("top", "left") else 1 - share))
    assert (finding.frame, finding.severity) == ("f0001", "error")
    assert SIDES[side] in finding.message and f" {line}," in finding.message


def test_a_cut_that_all_masks_share_is_a_fault_of_the_dump(tmp_path):
    frames = [discs(y, [(40, y), (110, 30)]) for y in (75, 85, 130)]
    found = findings(tmp_path, [(blank_beyond(ids, "bottom"), rgb) for ids, rgb in frames])
    by_frame = {finding.frame: finding for finding in found}
    assert by_frame.keys() == {"f0000", "f0001", None}
    assert by_frame[None].severity == "error"
    assert by_frame[None].message.startswith("every mask is blank below row 80")


def landscape(seed, sky_id):
    ids, rgb = discs(seed, [(40, 100), (110, 110)])
    ids[ids == 0] = 3
    ids[:50], rgb[:50] = sky_id, (130, 170, 230)
    return ids, rgb


@pytest.mark.parametrize("sky_id", [0, 4])
@pytest.mark.parametrize("rows", [1, 4, 30])
def test_a_cut_that_leaves_only_the_top_rows_is_found(tmp_path, rows, sky_id):
    frames = [landscape(seed, sky_id) for seed in range(4)]
    frames[1][0][rows:] = 0
    assert [(f.frame, f.severity) for f in findings(tmp_path, frames)] == [("f0001", "error")]


def test_a_view_of_the_sky_has_a_blank_mask(tmp_path):
    frames = [landscape(seed, 0) for seed in range(4)]
    frames[1][0][:], frames[1][1][:] = 0, np.linspace(130, 200, 160)[:, None, None]
    assert findings(tmp_path, frames) == ()


def test_objects_may_keep_to_one_part_of_the_image(tmp_path):
    assert findings(tmp_path, [discs(x, [(x, 40), (x + 60, 40)]) for x in range(25, 75, 5)]) == ()


def test_an_unlabelled_wall_may_hide_half_of_every_object(tmp_path):
    frames = [discs(x, [(x, 80), (x + 60, 75)]) for x in range(25, 75, 10)]
    for ids, rgb in frames:
        ids[80:], rgb[80:] = 0, 90
    assert findings(tmp_path, frames) == ()


@pytest.mark.parametrize(("top", "severity"), [(0, "warning"), (30, "error")])
def test_a_rim_at_the_border_that_does_not_show_is_only_a_warning(tmp_path, top, severity):
    ids = np.zeros((200, 320), int)
    ids[100:180, 20:140], ids[90:190, 180:300] = 1, 2
    image = np.dstack([60 + 80 * ids] * 3).astype(np.uint8)
    ids[top : top + 25, 100:200] = 3
    dump = write_dump(tmp_path / "dump", [ids], images=[image])
    assert [(f.actor, f.severity) for f in nf.verify(dump).findings] == [(3, severity)]
