"""An augmented dump's labels, against an oracle that blanks the rectangle and counts again."""

from fractions import Fraction

import numpy as np
import pytest
from pycocotools import mask as coco_mask
from scipy import ndimage

import nameframe_core as nf
from tests.support.augment import augmented_from, covered, folders, ledger, read, rectangles_of
from tests.support.foreign import edit_json, rehash, write_dump
from tests.support.gltf import PUPPET_BONES, puppet
from tests.support.scenes import captured, staged


def bounds(mask):
    y, x = np.nonzero(mask)
    return [x.min(), y.min(), x.max() + 1 - x.min(), y.max() + 1 - y.min()]


def rle(mask):
    return coco_mask.encode(np.asfortranarray(mask, np.uint8))["counts"].decode()


def blobs(random):
    height, width = random.integers(20, 70, 2)
    field = ndimage.gaussian_filter(random.random((14, height, width)), (0, 3, 3))
    return field.argmax(axis=0)


@pytest.mark.parametrize("seed", range(10))
def test_labels_equal_the_oracles(tmp_path, clip, seed):
    random = np.random.default_rng(seed)
    id_maps = [blobs(random) for _ in range(5)]
    threshold, boxes = ["0.3", "0", "1", "0.65", "0.3"][seed % 5], ["visible", "original"][seed % 2]
    parent = write_dump(tmp_path / "parent", id_maps)
    settings = {"seed": seed, "visibility_threshold": threshold, "boxes": boxes}
    augmented = augmented_from(parent, tmp_path / "with_overlay", clip, **settings)
    expected = []
    for ids, folder in zip(id_maps, folders(augmented), strict=True):
        for actor in np.unique(ids[ids > 0]):
            before = ids == actor
            now = before & ~covered(folder)
            kept = now.any() and Fraction(int(now.sum()), int(before.sum())) >= Fraction(threshold)
            box = bounds(now if now.any() and boxes == "visible" else before)
            pieces = ndimage.label(now, np.ones((3, 3)))[1]
            verdict = None if kept else "overlay"
            expected.append([folder.name, actor, *box, now.sum(), rle(now), pieces, verdict])
    rows = ledger(augmented, tmp_path / "labels")
    keys = ("frame", "actor_id", *"xywh", "area", "rle", "fragments", "rejected")
    assert [[row[key] for key in keys] for row in rows] == expected
    for row in rows:
        height, width = id_maps[int(row["frame"][1:])].shape
        if row["area"]:
            filled = coco_mask.merge(coco_mask.frPyObjects(row["polygons"], height, width))
            assert filled["counts"].decode() == row["rle"]
        else:
            assert row["polygons"] == []
    summary = read(tmp_path / "labels/labels.json")
    hidden = summary["rejected"].get("overlay", 0)
    assert summary["visible"] == len(expected) == summary["kept"] + hidden
    assert nf.verify(augmented).ok


def place_of_overlay(tmp_path, clip, **settings):
    probe = write_dump(tmp_path / "probe", [np.zeros((64, 96), int)])
    return covered(folders(augmented_from(probe, tmp_path / "probed", clip, **settings))[0])


@pytest.mark.parametrize("threshold, least", [(0.3, 30), (0.07, 7), (0.555, 56), (1, 100), (0, 1)])
def test_one_pixel_decides_at_the_threshold(tmp_path, clip, threshold, least):
    under = place_of_overlay(tmp_path, clip, seed=0)
    inside, outside = (iter(np.flatnonzero(mask)) for mask in (under, ~under))
    ids = np.zeros(under.shape, int)
    for actor, showing in enumerate((least - 1, least, min(least + 1, 100)), 1):
        ids.flat[[next(outside if n < showing else inside) for n in range(100)]] = actor
    parent = write_dump(tmp_path / "parent", [ids])
    augmented = augmented_from(
        parent, tmp_path / "with_overlay", clip, seed=0, visibility_threshold=threshold
    )
    assert [row["rejected"] for row in ledger(augmented, tmp_path / "out")] == [
        "overlay",
        None,
        None,
    ]


def test_an_overlay_over_everything_leaves_the_parents_rows_as_hidden(tmp_path, parent, clip):
    augmented = augmented_from(
        parent, tmp_path / "with_overlay", clip, overlay_scale=1, overlay_aspect_ratio="3:2"
    )
    keys = ("frame", "actor_id", *"xywh", "truncated")
    before, after = (ledger(dump, tmp_path / f"{dump.name}.labels") for dump in (parent, augmented))
    assert [[row[k] for k in keys] for row in after] == [[row[k] for k in keys] for row in before]
    assert {(row["area"], row["rejected"]) for row in after} == {(0, "overlay")}
    assert nf.verify(augmented).findings == ()
    assert nf.report(augmented, tmp_path / "report").empty_frames == 7


def test_only_the_rectangle_changes_and_occlusion_follows(tmp_path, yard_dump, clip):
    augmented = augmented_from(yard_dump, tmp_path / "with_overlay", clip, seed=3)
    rows = ledger(augmented, tmp_path / "labels")
    for old, new in zip(folders(yard_dump), folders(augmented), strict=True):
        under = covered(new)
        for file in ("rgb.png", "seg.png", "depth.npy"):
            assert np.array_equal(read(old / file)[~under], read(new / file)[~under])
        assert np.isnan(read(new / "depth.npy")[under]).all()
        colors = {actor["id"]: actor["color"] for actor in read(old / "frame.json")["actors"]}
        seg, amodal = read(old / "seg.png"), read(old / "amodal.json")
        for row in (row for row in rows if row["frame"] == new.name):
            left = ((seg == colors[row["actor_id"]]).all(axis=2) & ~under).sum()
            whole = coco_mask.area(amodal[str(row["actor_id"])])
            assert row["occlusion"] == pytest.approx(1 - left / whole, abs=1e-6)
    assert {0, 1} < {row["occlusion"] for row in rows}


def test_joints_under_the_overlay_are_hidden(tmp_path, clip):
    puppet(tmp_path / "puppet.glb")
    person = {"class": "person", "model": "puppet.glb", "keypoints": PUPPET_BONES}
    scenario = staged(person | {"position": [-6, 0, 0], "yaw_deg": 180}, frames=6)
    scenario["camera"]["resolution"] = [96, 64]
    parent = captured(tmp_path, scenario)
    augmented = augmented_from(parent, tmp_path / "with_overlay", clip, seed=3, overlay_scale=0.3)
    before, after = (ledger(dump, tmp_path / f"{dump.name}.labels") for dump in (parent, augmented))
    states = set()
    for old, new, folder in zip(before, after, folders(augmented), strict=True):
        joints = np.reshape(old["keypoints"], (-1, 3))
        assert (joints[:, 2] == 2).all()
        joints[:, 2] -= covered(folder)[joints[:, 1].astype(int), joints[:, 0].astype(int)]
        assert new["keypoints"] == joints.ravel().tolist()
        states |= set(joints[:, 2])
    assert states == {1, 2}


def test_given_keypoints_under_the_overlay_are_hidden(tmp_path, clip):
    x, y, w, h = bounds(place_of_overlay(tmp_path, clip, seed=0))
    x, y, w, h = map(int, (x, y, w, h))
    points = {"a": [x, y, 2], "b": [x + w - 0.01, y, 2], "c": [x + w, y, 2], "d": [x, y, 0]}
    parent = write_dump(tmp_path / "parent", [np.ones((64, 96), int)])
    names = {"keypoints": {"names": list(points)}}
    edit_json(parent / "dump.json", lambda header: header["classes"][0].update(names))
    extra = {"keypoints_2d": points, "mood": "calm"}
    edit_json(folders(parent)[0] / "frame.json", lambda r: r["actors"][0].update(extra))
    rehash(parent)
    augmented = augmented_from(parent, tmp_path / "with_overlay", clip, seed=0)
    assert rectangles_of(augmented) == [[x, y, w, h]]
    assert ledger(augmented, tmp_path / "labels")[0]["keypoints"][2::3] == [1, 1, 2, 0]
    assert read(folders(augmented)[0] / "frame.json")["actors"][0]["mood"] == "calm"
