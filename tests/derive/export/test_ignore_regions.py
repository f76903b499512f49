"""What the label rules reject is marked, counted and graded, and never silently background."""

import json

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import nameframe_core as nf
from tests.support.foreign import edit_json, rehash, write_dump

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")

CAMERA = {"K": [[50, 0, 48], [0, 50, 32], [0, 0, 1]], "world_to_camera": np.eye(4).tolist()}


@pytest.fixture
def dump(tmp_path):
    """Persons: 1 a speck, 3 whole, 5 stray pixels in two places. Cars: 2 a speck, 4 the ego."""
    ids = np.zeros((64, 96), int)
    ids[2:4, 2:4], ids[2:4, 10:12], ids[10:40, 20:40], ids[56:, 30:70] = 1, 2, 3, 4
    ids[10:14, 2:6] = ids[50:54, 90:94] = 5
    lines = [{"sequence": "s", "step": 7, "camera": "front"}]
    dump = write_dump(tmp_path / "dump", [ids], ("car", "person"), lines=lines)

    def mark(record):
        record.update(camera=CAMERA, environment={"weather": "rain"})
        record["actors"][3]["ego"] = record["actors"][4]["ignore"] = True

    edit_json(dump / "frames/f0000/frame.json", mark)
    rehash(dump)
    return dump


def export(dump, **settings):
    settings = nf.DatasetSettings(**{"val_frac": 0} | settings)
    return nf.dataset(dump, dump.with_name("out"), settings)


@pytest.mark.parametrize(("drop", "precision"), [(False, 1), (True, 0.5)])
def test_pycocotools_counts_no_false_positive_on_a_rejected_thing(dump, tmp_path, drop, precision):
    export(dump, format="coco", drop_rejected=drop)
    truth = COCO(tmp_path / "out/coco/annotations/instances_train.json")
    guesses = [
        {"image_id": 1, "category_id": 2, "bbox": box, "score": score}
        for box, score in (([2, 2, 2, 2], 0.9), ([20, 10, 20, 30], 0.8))
    ]
    scoring = COCOeval(truth, truth.loadRes(guesses), "bbox")
    scoring.evaluate()
    scoring.accumulate()
    scoring.summarize()
    assert scoring.stats[0] == pytest.approx(precision)


def test_each_format_marks_them_in_its_own_way(dump, tmp_path):
    summary = export(dump, format="yolo,coco,kitti,mot")
    out = tmp_path / "out"
    assert summary.rejected == {
        "car": {"ego": 1, "min_size": 1},
        "person": {"ignore": 1, "min_size": 1},
    }
    assert summary.unmarked == ("yolo",)
    truth = COCO(out / "coco/annotations/instances_train.json")
    crowds = [a for a in truth.anns.values() if a["iscrowd"]]
    regions = [[2, 2, 2, 2], [10, 2, 2, 2], [2, 10, 4, 4], [90, 50, 4, 4]]
    assert [a["bbox"] for a in crowds] == regions
    for (x, y, w, h), crowd in zip(regions, crowds, strict=True):
        assert truth.annToMask(crowd)[y : y + h, x : x + w].sum() == crowd["area"] == w * h
    lines = (out / "kitti/training/label_2/000000.txt").read_text().splitlines()
    assert [line.split()[0] for line in lines] == ["Pedestrian"] + ["DontCare"] * 4
    assert lines[1] == "DontCare -1 -1 -10 2.00 2.00 4.00 4.00 -1 -1 -1 -1000 -1000 -1000 -10"
    rows = np.loadtxt(out / "mot/train/foreign_s_front/gt/gt.txt", delimiter=",")
    assert rows[:, [1, 6, 7]].tolist() == [[3, 1, 1], [1, 0, 8], [2, 0, 8], [5, 0, 8]]
    assert not [f for f in nf.validate(out).findings if f.severity == "error"]


def test_coco_images_say_how_they_were_taken(dump, tmp_path):
    export(dump, format="coco")
    file = tmp_path / "out/coco/annotations/instances_train.json"
    [image] = json.loads(file.read_text())["images"]
    assert (image["sequence"], image["step"], image["environment"]) == ("s", 7, {"weather": "rain"})
    assert image["camera"] == {"name": "front"} | CAMERA


@pytest.mark.parametrize(
    ("settings", "folder", "is_charged"),
    [
        ({"format": "yolo,coco"}, "", True),
        ({"format": "yolo,coco"}, "yolo", True),
        ({"format": "yolo,coco"}, "coco", False),
        ({"format": "coco,semantic"}, "", False),
        ({"format": "coco", "drop_rejected": True}, "", True),
    ],
)
def test_a_class_that_became_background_gets_no_a(dump, tmp_path, settings, folder, is_charged):
    export(dump, **settings)
    result = nf.validate(tmp_path / "out" / folder)
    found = [f for f in result.findings if f.check == "class_mostly_rejected"]
    assert len(found) == is_charged
    if is_charged:
        assert (found[0].cost > 10, found[0].count) == (True, 1)  # half the persons are left
        assert '1 of 1 visible "car" were rejected by `min_size`' in found[0].message


def test_a_chosen_class_must_get_boxes(dump, tmp_path):
    with pytest.raises(nf.InputError, match='"car", which gets no boxes'):
        export(dump, classes="person,car")
    edit_json(dump / "dump.json", lambda header: header["classes"][0].update(kind="stuff"))
    with pytest.raises(nf.InputError, match='"car", which is stuff'):
        export(dump, classes="person,car")
    assert list(tmp_path.iterdir()) == [dump]
    assert export(dump, classes="person,car", format="yolo,semantic").classes == ("person",)
