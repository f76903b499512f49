"""Scenarios as dicts, and dumps and datasets as Python sequences, against pycocotools."""

import io
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import nameframe_core as nf
from nameframe_core.dump.polygons import given_mask
from tests.support import scenes
from tests.support.foreign import rectangles, tree_bytes, write_dump
from tests.support.meshfiles import text_stl
from tests.support.report import ODD_FRAME, exported


def test_a_dict_is_the_job_of_its_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("part.stl").write_bytes(text_stl())
    part = {"class": "part", "model": "part.stl", "height": 1, "position": [0, 0, 0]}
    fields = {"frames": 2, "camera": {"resolution": [48, 32]}, "actors": [part]}
    loose = fields | {"frames": np.int64(2), "camera": {"resolution": np.array([48, 32])}}
    loose["actors"] = (part | {"model": Path("part.stl"), "position": (0, 0, 0)},)
    nf.capture(scenes.write(tmp_path / "s.yaml", fields), "a")
    nf.capture(loose, "b")
    assert tree_bytes(Path("a/frames")) == tree_bytes(Path("b/frames"))
    assert nf.open_dump("b").name == "b"
    assert Image.open(io.BytesIO(nf.preview(loose)._repr_png_())).width == 2 * 320 + 4
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "b", "part.stl", "s.yaml"]
    with pytest.raises(nf.InputError, match=r'^scenario: frame is not a field.*"frames"'):
        nf.compile_scenario(fields | {"frame": 3})
    with pytest.raises(nf.InputError, match="a file's path or a dict"):
        nf.capture([fields], "c")


def test_frames_have_the_labels_and_the_camera_of_the_export(yard_dump, tmp_path):
    coco = exported(yard_dump, tmp_path, min_size=6)
    frames = nf.open_dump(yard_dump, nf.LabelRules(min_size=6))
    assert [frame.name for frame in frames] == [image["frame"] for image in coco.imgs.values()]
    for frame, image in zip(frames, coco.imgs.values(), strict=True):
        assert frame.K.tolist() == image["camera"]["K"]
        assert (frame.rgb == Image.open(tmp_path / "coco/images/train" / image["file_name"])).all()
        for label, truth in zip(frame.labels, coco.imgToAnns[image["id"]], strict=True):
            assert (label.class_name, [*label.box_xywh]) == (truth["class"], truth["bbox"])
            assert (label.mask == coco.annToMask(truth)).all()
            assert (label.mask == (frame.instance == label.actor_id)).all()
            assert np.isfinite(frame.depth[label.mask]).all()
    assert frames[-1].name == frames[1::4][-1].name == frames["plugin_000009"].name
    assert (frames[0].flow, frames._repr_html_().count("<img")) == (None, 6)
    with pytest.raises(IndexError):
        frames[10]


def test_a_bare_dump_shows_itself_and_keeps_names_as_text(tmp_path):
    frames = nf.open_dump(write_dump(tmp_path / "d", [rectangles(0)], name=ODD_FRAME, images=False))
    assert (frames[0].rgb, frames[0].depth, frames[0].K) == (None, None, None)
    assert frames[0].semantic.min() == -1
    assert "<i>" not in frames._repr_html_()


def test_the_loader_gives_the_masks_that_pycocotools_decodes(yard_dump, tmp_path):
    coco = exported(yard_dump, tmp_path / "rle")
    nf.dataset(yard_dump, tmp_path / "polygons", nf.DatasetSettings(val_frac=0))
    frames = nf.DetectionDataset(tmp_path / "polygons", masks=True)
    for (image, target), number in zip(frames, coco.imgs, strict=True):
        truth = coco.imgToAnns[number]
        assert (image.shape, image.dtype, image.max() <= 1) == ((3, 144, 256), np.float32, True)
        assert target["labels"].tolist() == [each["category_id"] for each in truth]
        assert target["boxes"].tolist() == [
            [x, y, x + w, y + h] for x, y, w, h in (t["bbox"] for t in truth)
        ]
        assert (target["masks"] == [coco.annToMask(each) for each in truth]).all()
    with pytest.raises(nf.InputError, match="no labelled image in val"):
        nf.DetectionDataset(tmp_path / "polygons", "val")


def test_real_boxes_come_through_the_loader_and_through_an_import(shared, tmp_path):
    real = shared / "samples/real_photos"
    frames, file = nf.DetectionDataset(real, "val"), min(real.glob("labels/val/*.txt"))
    x, y, w, h = np.loadtxt(file)[1:] * (640, 480, 640, 480)
    box = pytest.approx([x - w / 2, y - h / 2, x + w / 2, y + h / 2], abs=0.01)
    assert (len(frames), frames[0][1]["boxes"][0].tolist()) == (100, box)
    with pytest.raises(nf.InputError, match="no mask"):
        nf.DetectionDataset(real, "val", masks=True)
    nf.import_capture(real / "images/val", tmp_path / "dump")
    frame = nf.open_dump(tmp_path / "dump")[0]
    assert (frame.labels[0].box_xywh[2], frame.labels[0].mask) == (pytest.approx(w, abs=0.01), None)
    assert frame._repr_png_().startswith(b"\x89PNG")


def test_a_polygon_holds_the_pixels_whose_centres_are_inside():
    from skimage.measure import points_in_poly

    random, centres = np.random.default_rng(0), np.indices((20, 30))[::-1].reshape(2, -1).T + 0.5
    for corners in random.uniform(-8, 38, (30, 7, 2)):
        inside = points_in_poly(centres, corners).reshape(20, 30)
        assert (given_mask(None, [corners.ravel()], (30, 20)) == inside).all()
