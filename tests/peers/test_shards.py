"""The sharded formats in `webdataset` and in Hugging Face's `datasets`, with real photographs."""

import os

import numpy as np
import pytest

import nameframe_core as nf
from tests.support import docs, scenes

os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1", HF_DATASETS_OFFLINE="1")


def test_both_libraries_read_every_frame_and_photograph(shared, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HF_HOME", str(tmp_path / "home"))
    import datasets
    import webdataset

    drills = {"class": "driller", "model": "builtin:cone", "count": {"uniform": [0, 3]}}
    dump = scenes.captured(tmp_path, scenes.yard(12, name="v1.2", actors=[drills]))
    real = shared / "samples/real_photos/images/val"
    settings = nf.DatasetSettings(format="webdataset,parquet", shard_mb=0.3, real=real)
    nf.dataset(dump, "dataset", settings)
    [code] = [code for code in docs.blocks("formats.md", "python") if "webdataset" in code]
    exec(code, shown := {})
    assert shown["example"]["image"].size == shown["image"].size == (256, 144)

    hub, frames = datasets.load_dataset("dataset/parquet", cache_dir="cache"), nf.open_dump(dump)
    assert hub.num_rows == {"train": 12, "validation": 100}
    assert hub["train"].features["objects"]["category"].feature.names == ["driller"]
    tars = webdataset.WebDataset(shown["shards"], shardshuffle=False).decode("pil")
    pairs = [*tars.to_tuple("png", "json"), *((row["image"], row) for row in hub["train"])]
    assert len(pairs) == 24
    for image, record in pairs:
        frame = frames[record["frame"]]
        assert (np.array(image) == frame.rgb).all()
        assert record["objects"]["bbox"] == [[*label.box_xywh] for label in frame.labels]
    for row in hub["validation"]:
        label = real.parents[1] / "labels/val" / f"{row['frame'].split('/')[-1][:-4]}.txt"
        x, y, w, h = np.loadtxt(label)[1:] * (row["image"].size * 2)
        assert row["objects"]["bbox"] == [pytest.approx([x - w / 2, y - h / 2, w, h], abs=0.01)]
