import copy
import json
import shutil

import numpy as np
import pytest
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from nameframe_core.base.errors import InputError
from nameframe_core.derive.validate.stage import validate
from tests.support.datasets import HEIGHT, WIDTH, checks, edit_json, load, save, write_coco

TRAIN = "annotations/instances_train.json"


def first(key, **values):
    """Set fields of the first entry under `key`. None removes one."""

    def change(content):
        content[key][0] = {k: v for k, v in (content[key][0] | values).items() if v is not None}

    return change


def as_rle(compressed, size=(HEIGHT, WIDTH), shift=0):
    def change(content):
        x, y, w, h = content["annotations"][0]["bbox"]
        mask = np.zeros(size, np.uint8, "F")
        mask[y : y + h, x : x + w] = 1
        mask = np.asfortranarray(np.roll(mask, shift, axis=1))
        edges = np.flatnonzero(np.diff(mask.ravel("F"), prepend=0, append=2))
        counts = np.diff(edges, prepend=0).tolist()
        counts = coco_mask.encode(mask)["counts"].decode() if compressed else counts
        content["annotations"][0]["segmentation"] = {"size": size, "counts": counts}

    return change


def pycocotools_keeps_everything(root, clean):
    """Whether it loads every image and mask, and finds all the clean boxes to be right."""
    try:
        truth = COCO(root / TRAIN)
        for image in truth.loadImgs(truth.getImgIds()):
            shape = load(root / "images/train" / image["file_name"]).shape[:2]
            for annotation in truth.loadAnns(truth.getAnnIds(image["id"])):
                rle = truth.annToRLE(annotation)
                assert tuple(rle["size"]) == shape
                assert coco_mask.area(rle) > 0
        found = truth.loadRes([a | {"score": 1} for a in copy.deepcopy(clean["annotations"])])
        evaluation = COCOeval(truth, found, "bbox")
        evaluation.params.areaRng, evaluation.params.maxDets = [[0, 1e10]], [100]
        evaluation.evaluate()
        matched = sum((e["dtMatches"][-1] > 0).sum() for e in evaluation.evalImgs if e)
    except Exception:
        return False
    return matched == len(clean["annotations"])


def image_id_as_text(content):
    content["images"][0]["id"] = "1"
    for annotation in content["annotations"][:3]:
        annotation["image_id"] = "1"


LOSSES = {
    "clean": (lambda content: None, None),
    "compressed rle": (as_rle(True), None),
    "plain rle": (as_rle(False), None),
    "unknown fields": (first("annotations", occlusion=0.5, attributes={"a": 1}), None),
    "no bbox": (first("annotations", bbox=None), "malformed_annotation"),
    "three numbers": (first("annotations", bbox=[1, 2, 3]), "malformed_annotation"),
    "nan": (first("annotations", bbox=[1, 2, 3, float("nan")]), "malformed_annotation"),
    "no area": (first("annotations", area=None), "malformed_annotation"),
    "no iscrowd": (first("annotations", iscrowd=None), "malformed_annotation"),
    "two points": (first("annotations", segmentation=[[1, 1, 9, 9]]), "malformed_annotation"),
    "flat list": (first("annotations", segmentation=[1, 1, 9, 1, 9, 9]), "malformed_annotation"),
    "rle of another size": (as_rle(True, (WIDTH, WIDTH)), "malformed_annotation"),
    "unlisted category": (first("annotations", category_id=9), "unknown_class"),
    "category as text": (first("annotations", category_id="1"), "unknown_class"),
    "unlisted image": (first("annotations", image_id=99), "orphan_label"),
    "annotation id twice": (first("annotations", id=21), "duplicate_id"),
    "no annotation id": (first("annotations", id=None), "unreadable_file"),
    "image id twice": (first("images", id=2), "duplicate_id"),
    "absent file": (first("images", file_name="gone.png"), "missing_image"),
    "letter case": (first("images", file_name="TR0.png"), "missing_image"),
    "no file name": (first("images", file_name=None), "missing_image"),
    "wrong size": (first("images", width=WIDTH * 2), "image_size"),
    "ids of two types": (image_id_as_text, "malformed_annotation"),
    "dead folders": (first("images", file_name="C:\\set\\tr0.png"), "missing_image"),
    "masks and no size": (first("images", width=None), "image_size"),
    "no categories": (lambda content: content.pop("categories"), "unreadable_file"),
}


@pytest.mark.parametrize(("change", "check"), LOSSES.values(), ids=LOSSES)
def test_a_loss_is_reported_exactly_when_pycocotools_suffers_one(tmp_path, change, check):
    clean = json.loads((write_coco(tmp_path) / TRAIN).read_text())
    edit_json(tmp_path / TRAIN, change)
    result = validate(tmp_path)
    assert pycocotools_keeps_everything(tmp_path, clean) == (check is None)
    assert (check in checks(result) and result.score < 60) if check else result.findings == ()


@pytest.mark.parametrize(("encoding", "cause"), [("utf-8-sig", "byte-order"), ("utf-16", "UTF-8")])
def test_an_encoding_that_stops_pycocotools_is_the_only_finding(tmp_path, encoding, cause):
    text = (write_coco(tmp_path) / TRAIN).read_text()
    save(tmp_path / TRAIN, text.encode(encoding))
    assert not pycocotools_keeps_everything(tmp_path, json.loads(text))
    (finding,) = validate(tmp_path).findings
    assert cause in finding.message


@pytest.mark.parametrize(
    ("change", "check"),
    [
        (as_rle(True, shift=12), "mask_box_mismatch"),
        (first("annotations", segmentation=[[1, 1, 5, 1, 5, 5]]), "mask_box_mismatch"),
        (first("annotations", segmentation=[]), "partial_masks"),
        (
            first("annotations", segmentation={"size": [HEIGHT, WIDTH], "counts": [5]}),
            "malformed_annotation",
        ),
        (first("annotations", area=1e6), "wrong_area"),
        (first("annotations", keypoints=[1, 1, 2]), "malformed_annotation"),
        (first("annotations", keypoints=[900, 1, 2, 0, 0, 0]), "bad_keypoints"),
        (first("annotations", keypoints=None), "bad_keypoints"),
        (first("annotations", num_keypoints=2), "bad_keypoints"),
        (
            first("annotations", bbox=[5, 5, -3, 9], segmentation=None, keypoints=None),
            "degenerate_box",
        ),
        (
            first("annotations", bbox=[500, 5, 20, 20], segmentation=None, keypoints=None),
            "degenerate_box",
        ),
        (first("annotations", id=0), "coco_convention"),
        (first("categories", name="other"), "formats_disagree"),
    ],
)
def test_a_poor_annotation_is_named(tmp_path, change, check):
    edit_json(write_coco(tmp_path) / TRAIN, change)
    assert check in checks(validate(tmp_path))


@pytest.mark.parametrize("key", [0, "text"])
def test_the_id_of_an_orphan_is_no_second_fault(tmp_path, key):
    def add_orphan(content):
        content["annotations"].append(content["annotations"][0] | {"id": key, "image_id": 99})

    clean = json.loads((write_coco(tmp_path) / TRAIN).read_text())
    edit_json(tmp_path / TRAIN, add_orphan)
    assert pycocotools_keeps_everything(tmp_path, clean)
    assert checks(validate(tmp_path)) == {"orphan_label"}


@pytest.mark.parametrize(
    ("annotations", "images"),
    [
        ("annotations/instances_{}2017.json", "{}2017"),
        ("annotations/instances_{}2017.json", "images/{}2017"),
        ("{}/_annotations.coco.json", "{}"),
        ("{}/labels.json", "{}/data"),
        ("{}.json", "images"),
        ("Annotations/{}.JSON", "JPEGImages"),
    ],
)
def test_common_layouts_from_the_folder_or_from_one_file(tmp_path, annotations, images):
    source, root = write_coco(tmp_path / "source"), tmp_path / "jeu d'été"
    for split in ("train", "val"):
        content = (source / f"annotations/instances_{split}.json").read_bytes()
        save(root / annotations.format(split), content)
        shutil.copytree(source / "images" / split, root / images.format(split), dirs_exist_ok=True)
    result = validate(root)
    assert (result.findings, result.formats[0].images) == ((), {"train": 8, "val": 3})
    assert validate(root / annotations.format("val")) == result


def test_roboflows_heading_category_is_no_class(tmp_path):
    def add_heading(content):
        content["categories"] = [c | {"supercategory": "things"} for c in content["categories"]]
        content["categories"].insert(0, {"id": 0, "name": "things", "supercategory": "none"})

    edit_json(write_coco(tmp_path) / TRAIN, add_heading)
    assert validate(tmp_path).findings == ()


def test_one_broken_file_is_a_finding_and_nothing_readable_is_an_error(tmp_path):
    save(write_coco(tmp_path) / TRAIN, '{"images": [')
    finding = validate(tmp_path).findings[0]
    assert finding.message.startswith(f"{TRAIN} is not valid JSON")
    (tmp_path / "annotations/instances_val.json").unlink()
    with pytest.raises(InputError, match="is not valid JSON"):
        validate(tmp_path)


def test_no_value_of_any_field_raises(tmp_path):
    clean = json.loads((write_coco(tmp_path) / "annotations/instances_val.json").read_text())
    (tmp_path / TRAIN).unlink()
    values = [None, True, -1, 10**400, float("inf"), "", "\ud800\0", "x" * 300, [[]], [[{}]], {}]
    for key in ("images", "annotations", "categories"):
        for field in clean[key][0]:
            content = copy.deepcopy(clean)
            content[key] += [
                content[key][0] | {"id": 500 + n, field: v} for n, v in enumerate(values)
            ]
            save(tmp_path / "annotations/instances_val.json", content)
            assert validate(tmp_path, tmp_path / "out", workers=1).score < 100


def test_blenderprocs_own_export_is_valid(shared):
    assert checks(validate(shared / "samples/bop_blenderproc/coco_data")) == {"no_held_out_split"}


def test_a_name_that_looks_the_same_in_two_files_is_one_class(tmp_path):
    root = write_coco(tmp_path / "set")
    for split, name in (("train", "piéton"), ("val", " pie\u0301ton ")):
        file = root / f"annotations/instances_{split}.json"
        edit_json(file, lambda coco, name=name: coco["categories"][0].update(name=name))
    assert validate(root).findings == validate(write_coco(tmp_path / "clean")).findings


def test_boxes_need_neither_masks_nor_sizes(tmp_path):
    def strip(content):
        for annotation in content["annotations"]:
            annotation["segmentation"] = [[]]
        del content["images"][0]["width"]

    edit_json(write_coco(tmp_path) / TRAIN, strip)
    truth = COCO(tmp_path / TRAIN)
    found = truth.loadRes([a | {"score": 1} for a in copy.deepcopy(truth.dataset["annotations"])])
    evaluation = COCOeval(truth, found, "bbox")
    evaluation.evaluate(), evaluation.accumulate(), evaluation.summarize()
    assert evaluation.stats[0] == 1
    assert [f.severity for f in validate(tmp_path).findings] == ["warning"]


def test_the_terminal_says_that_no_file_name_leads_to_its_image(tmp_path, nameframe):
    def spoil(content):
        for image in content["images"]:
            image["file_name"] = "..\\media\\" + image["file_name"]
        del content["info"]
        content["annotations"][0]["id"] = 0

    edit_json(write_coco(tmp_path / "set") / TRAIN, spoil)
    out = " ".join(nameframe("validate", "set").out.split())
    assert "no `file_name` leads to its image" in out and "Grade A" not in out
    assert "no `info`" in out and "id 0" in out and " more" not in out


@pytest.mark.parametrize(("shift", "repeats"), [(0, True), (10, False)])
def test_masks_tell_objects_that_share_a_box_from_repeats(tmp_path, shift, repeats):
    def cross(content):
        mask = np.zeros((HEIGHT, WIDTH), np.uint8, "F")
        mask[:10, :10] = mask[10:20, 10:20] = 1
        for annotation, by in zip(content["annotations"], (0, shift), strict=False):
            mask[:20, :20] = np.roll(mask[:20, :20], by, axis=1)
            rle = {"size": mask.shape, "counts": coco_mask.encode(mask)["counts"].decode()}
            annotation.update(bbox=[0, 0, 20, 20], area=200, segmentation=rle)

    edit_json(write_coco(tmp_path) / TRAIN, cross)
    assert ("duplicate_box" in checks(validate(tmp_path))) == repeats


def test_a_panoptic_file_is_pointed_to_import(tmp_path):
    save(tmp_path / "panoptic.json", {"images": [], "annotations": [{"segments_info": []}]})
    for given in (tmp_path, tmp_path / "panoptic.json"):
        with pytest.raises(InputError, match="nameframe import"):
            validate(given)
