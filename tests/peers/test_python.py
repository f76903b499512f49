"""Frames in supervision, and the loader in torchvision."""

import numpy as np
import supervision as sv

import nameframe_core as nf
from tests.support import docs


def test_supervision_reads_from_our_export_what_a_frame_gives_it(yard_dump, tmp_path):
    nf.dataset(yard_dump, tmp_path, nf.DatasetSettings(val_frac=0, masks="rle", drop_rejected=True))
    files = tmp_path / "coco/images/train", tmp_path / "coco/annotations/instances_train.json"
    read = sv.DetectionDataset.from_coco(*map(str, files), force_masks=True)
    for frame, (_, _, theirs) in zip(nf.open_dump(yard_dump), read, strict=True):
        ours = frame.to_supervision()
        for name in ("xyxy", "class_id", "mask"):
            np.testing.assert_array_equal(getattr(ours, name), getattr(theirs, name))
        assert list(ours["class_name"]) == [read.classes[n] for n in theirs.class_id]
        assert (sv.MaskAnnotator().annotate(frame.rgb.copy(), ours) != frame.rgb).any()


def test_the_guide_trains_mask_rcnn_for_a_step(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    reading, training = docs.blocks("notebooks.md", "python")
    exec(reading, {})
    nf.dataset("cones", "dataset")
    exec(training, names := {})
    assert 0 < names["loss"].item() < np.inf
