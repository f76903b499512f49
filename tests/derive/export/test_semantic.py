import json
import pickle
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import nameframe_core as nf
from tests.support.foreign import edit_json, write_dump

IDS = np.array([[0, 1, 1, 1], [0, 2, 1, 1]])


def export(dumps, out, **settings):
    nf.dataset(dumps, out, nf.DatasetSettings(format="semantic", val_frac=0, **settings))
    return out / "semantic"


@pytest.mark.parametrize(("classes", "black"), [(("a", "b"), 255), (("a", "b", "Sky"), 2)])
def test_masks_legend_weights_and_manifest(tmp_path, classes, black):
    folder = export(write_dump(tmp_path / "dump", [IDS], classes), tmp_path / "out")
    [line] = map(json.loads, (folder / "manifest.jsonl").read_text().splitlines())
    index, mask = (np.array(Image.open(folder / line[key])) for key in ("index", "mask"))
    second = 2 % len(classes)
    assert index.tolist() == [[black, 1, 1, 1], [black, second, 1, 1]]
    assert (line["split"], (folder / line["rgb"]).is_file()) == ("train", True)
    entries = json.loads((folder / "classes.json").read_text())
    assert mask[0, 1].tolist() == entries[1]["rgb"]
    assert [e["weight"] for e in entries] == pytest.approx(
        [3, 0.6] if black == 255 else [0, 0.8, 4 / 3]
    )
    found, unmapped = nf.Legend.load(folder).rgb_to_index(mask)
    assert (found.tolist(), unmapped) == (index.tolist(), 0)


def test_clashing_and_black_class_colours_stay_lossless(tmp_path):
    dump = write_dump(tmp_path / "dump", [np.array([[0, 1, 2, 3]])], ("a", "b", "c"))

    def paint(header):
        for each, color in zip(header["classes"], ([0, 0, 0], [9, 9, 9], [9, 9, 9]), strict=True):
            each["color"] = color

    edit_json(dump / "dump.json", paint)
    folder = export(dump, tmp_path / "out")
    mask = np.array(Image.open(folder / "mask/foreign_f0000.png"))
    assert nf.Legend.load(folder).rgb_to_index(mask)[0].tolist() == [[255, 1, 2, 0]]


def test_past_255_classes_indices_take_16_bits(tmp_path):
    dump = write_dump(tmp_path / "dump", [np.array([[0, 299]])], [f"c{n}" for n in range(300)])
    index = Image.open(export(dump, tmp_path / "out") / "index/foreign_f0000.png")
    assert np.array(index).tolist() == [[65535, 299]]


@pytest.mark.parametrize("count", [1, 19, 255, 256, 1000])
def test_a_legend_is_lossless_both_ways_and_counts_strays(count):
    random = np.random.default_rng(count)
    codes = random.choice(np.arange(2, 1 << 24, 2), count, replace=False)
    legend = nf.Legend(
        [f"c{n}" for n in range(count)], np.stack([codes >> 16, codes >> 8 & 255, codes & 255], 1)
    )
    indices = random.choice([*range(count), legend.void], (30, 40))
    rgb = legend.index_to_rgb(indices)
    assert np.array_equal(legend.rgb_to_index(rgb)[0], indices)
    rgb[0, :3] = (255, 255, 255), (0, 0, 1), (7, 7, 7)
    found, unmapped = legend.rgb_to_index(rgb)
    assert (found[0, :3].tolist(), unmapped) == ([legend.void] * 3, 3)


def test_a_legend_refuses_what_it_cannot_map():
    with pytest.raises(nf.InputError, match="no colour twice"):
        nf.Legend(["a", "b"], [(1, 2, 3), (1, 2, 3)])
    with pytest.raises(nf.InputError, match="index 7"):
        nf.Legend(["a"], [(1, 2, 3)]).index_to_rgb(np.array([0, 7]))


def test_the_dataset_class_pickles_and_imports_no_torch(tmp_path):
    export(write_dump(tmp_path / "dump", [IDS], ("a", "b")), tmp_path / "out")
    frames = pickle.loads(pickle.dumps(nf.SemanticDataset(tmp_path / "out")))
    image, mask = frames[0]
    assert (len(frames), image.shape, image.dtype, mask.dtype) == (
        1,
        (3, 2, 4),
        np.float32,
        np.int64,
    )
    assert (image[0, 0, 0], mask[0].tolist()) == (np.float32(60) / 255, [255, 1, 1, 1])
    code = "import sys, nameframe_core as nf; nf.SemanticDataset; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
