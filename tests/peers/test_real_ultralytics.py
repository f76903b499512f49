"""Ultralytics must read from our val split what it reads from the photographs' own set."""

import shutil
from pathlib import Path

import numpy as np
from PIL import Image

import nameframe_core as nf
from tests.support.foreign import rectangles, tree_bytes, write_dump


def labels(data_yaml, split):
    from ultralytics.cfg import get_cfg
    from ultralytics.data import build_yolo_dataset, utils

    data = utils.check_det_dataset(data_yaml, autodownload=False)
    loaded = build_yolo_dataset(get_cfg(), data[split], 2, data, mode="val")
    return {
        Path(label["im_file"]).stem: (data["names"][int(label["cls"][0, 0])], label)
        for label in loaded.labels
    }


def test_val_is_the_sample_as_ultralytics_reads_it(shared, tmp_path):
    real = shutil.copytree(shared / "samples/real_photos", tmp_path / "real")
    first, second = sorted(real.glob("images/val/*"))[:2]
    first.write_bytes(first.read_bytes() + b"trailer")  # Ultralytics rewrites such a file
    exif = Image.Exif()
    exif[274] = 6
    Image.open(second).rotate(90, expand=True).save(second, exif=exif)
    dump = write_dump(tmp_path / "dump", [rectangles(n) for n in range(4)], ("bench", "Driller"))
    before = tree_bytes(real)
    nf.dataset(dump, tmp_path / "out", nf.DatasetSettings(real=real, link=True))
    ours = labels(tmp_path / "out/yolo/data.yaml", "val")
    assert len(labels(tmp_path / "out/yolo/data.yaml", "train")) == 4
    assert tree_bytes(real) == before

    theirs = labels(real / "data.yaml", "val")
    assert len(ours) == len(theirs) == 100
    for stem, (name, label) in theirs.items():
        our_name, our_label = ours[f"real_{stem}"]
        assert (name, our_name, our_label["shape"]) == ("driller", "Driller", label["shape"])
        np.testing.assert_allclose(our_label["bboxes"], label["bboxes"], atol=1e-6)
