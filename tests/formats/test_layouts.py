"""Darknet, Pascal VOC, KITTI, LabelMe, classification folders and Ultralytics' masks."""

import base64
import io
import shutil
from collections import Counter

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco_mask

import nameframe_core as nf
from nameframe_core.formats.discovery import read_dataset
from nameframe_core.formats.images import ImageInspector
from nameframe_core.formats.records import inspected
from tests.support.datasets import HEIGHT, NAMES, WIDTH, checks, frames, load, save, write_yolo
from tests.support.layouts import LAYOUTS, kitti_text, labelme_content, voc_text


def read(root):
    images = inspected(read_dataset(root).images(), ImageInspector(), 1)
    return {image.path.stem: image for image in images}


def validate(root):
    return nf.validate(root, workers=1)


@pytest.mark.parametrize("write", LAYOUTS.values(), ids=LAYOUTS)
def test_each_layout_gives_the_same_boxes_and_splits(tmp_path, write):
    images = read(write(tmp_path))
    assert len(images) == 11
    for split, stem, _, rows in frames():
        found = [(NAMES.index(label.class_name), *label.box) for label in images[stem].labels]
        np.testing.assert_allclose(found, rows, atol=1e-3)
        assert (images[stem].split, images[stem].faults) == (split, [])
    assert validate(tmp_path).findings == ()


XML, TXT, JSON = "Annotations/tr0.xml", "training/label_2/tr0.txt", "train/tr0.json"
ROW = [(0, 5, 5, 20, 20)]
LINE = {"label": "lane", "points": [[0, 0], [9, 9]], "shape_type": "line"}


@pytest.mark.parametrize(
    ("layout", "file", "content", "check"),
    [
        ("voc", XML, "", "malformed_annotation"),
        ("voc", XML, voc_text(ROW).replace("25", "nan"), "malformed_annotation"),
        ("voc", XML, voc_text(ROW).replace(str(WIDTH), "99"), "image_size"),
        ("voc", XML, voc_text([(0, 30, 5, -20, 20)]), "degenerate_box"),
        ("voc", XML, None, "missing_label"),
        ("voc", "JPEGImages/tr0.png", None, "missing_image"),
        ("voc", "JPEGImages/tr0.webp", "another", "duplicate_id"),
        ("voc", "ImageSets/Main/val.txt", "va0\nva1", "unlisted_image"),
        ("voc", "ImageSets/Main/val.txt", "va0\nva1\nva2\nva3", "missing_image"),
        ("voc", "ImageSets/Main/val.txt", "va0\nva1\nva2\ntr0", "exact_duplicate_leak"),
        ("voc", "ImageSets/Main/cone_val.txt", "tr0 -1", None),
        ("voc", "ImageSets/Main/trainval.txt", "tr0\nva0", None),
        ("voc", "SegmentationClass/tr0.png", "a mask", None),
        ("kitti", TXT, "crate 0 0 -10 5 5 25 25", "malformed_annotation"),
        ("kitti", TXT, kitti_text(ROW).replace("\n", " 0.9\r\n\r\n").encode("utf-8-sig"), None),
        ("kitti", "training/calib/tr0.txt", "P2: " + "1.0 " * 12, None),
        ("labelme", JSON, labelme_content(ROW, LINE), "shape_without_box"),
        ("labelme", JSON, labelme_content(ROW, {"label": "a"}), "malformed_annotation"),
        ("labelme", "train/tr0.png", None, "missing_image"),
        ("darknet", "obj.names", "crate\ncone\nball\nmug", "bad_config"),
        ("darknet", "obj/tr0.txt", "3 .5 .5 .1 .1", "unknown_class"),
        ("darknet", "obj/new.png", "unlisted", "unlisted_image"),
    ],
)
def test_a_fault_is_named(tmp_path, layout, file, content, check):
    path = LAYOUTS[layout](tmp_path) / file
    path.unlink() if content is None else save(path, content)
    assert checks(validate(tmp_path)) - {"unused_class"} == ({check} if check else set())


def test_kittis_testing_folder_numbers_its_images_anew(tmp_path):
    save(LAYOUTS["kitti"](tmp_path) / "ImageSets/test.txt", "tr0")
    save(tmp_path / "testing/image_2/tr0.png", np.zeros((HEIGHT, WIDTH, 3), np.uint8))
    result = validate(tmp_path)
    assert (result.findings, result.formats[0].images) == ((), {"train": 8, "val": 3, "test": 1})


def test_vocs_parts_are_no_objects_and_difficult_ones_are_ignored(tmp_path):
    part = "<part><name>hand</name><bndbox><xmin>9</xmin></bndbox></part><difficult>1</difficult>"
    save(LAYOUTS["voc"](tmp_path) / XML, voc_text(ROW, more=part))
    (label,) = read(tmp_path)["tr0"].labels
    assert (label.class_name, label.box, label.crowd) == ("crate", (5, 5, 20, 20), True)


def test_labelmes_groups_circles_masks_and_points(tmp_path):
    def shape(label, kind, points, **more):
        return {"label": label, "shape_type": kind, "points": points, **more}

    patch, png = np.tri(4, 5, dtype=np.uint8), io.BytesIO()
    Image.fromarray(patch).save(png, "PNG")
    shapes = [
        shape("cone", "polygon", [[0, 0], [9, 0], [9, 9]], group_id=0),
        shape("ball", "circle", [[50, 50], [53, 54]]),
        shape("cone", "polygon", [[20, 0], [30, 0], [30, 12]], group_id=0),
        shape("tip", "point", [[9, 1]], group_id=0),
        shape("crate", "mask", [[7, 20], [11, 23]], mask=base64.b64encode(png.getvalue()).decode()),
    ]
    save(LAYOUTS["labelme"](tmp_path) / JSON, labelme_content([], *shapes))
    cone, ball, crate = read(tmp_path)["tr0"].labels
    assert (cone.box, len(cone.polygons), cone.keypoints) == ((0, 0, 30, 12), 2, {"tip": (9, 1, 2)})
    assert (ball.box, crate.box) == (pytest.approx((45, 45, 10, 10)), (7, 20, 5, 4))
    mask = coco_mask.decode({"size": [HEIGHT, WIDTH], "counts": crate.rle})
    assert np.array_equal(mask[20:24, 7:12], patch) and mask.sum() == patch.sum()


def test_the_kitti_sample_has_the_objects_that_its_source_counts(shared):
    dataset = read_dataset(shared / "samples/kitti_street")
    found = Counter(label.class_name for image in dataset.images() for label in image.labels)
    assert found == {
        "Car": 103,
        "Van": 13,
        "Pedestrian": 13,
        "Cyclist": 5,
        "Truck": 3,
        "Tram": 3,
        "Misc": 1,
        "DontCare": 99,
    }
    assert set(dataset.class_names) == set(found) - {"DontCare"}


def test_classification_folders_are_graded(tmp_path):
    for number, (split, stem, image, _) in enumerate(frames()):
        save(tmp_path / split / NAMES[number % 2] / f"{stem}.png", image)
    result = validate(tmp_path)
    assert (result.findings, result.formats[0].instances["cone"]) == ((), {"train": 4, "val": 1})
    save(tmp_path / "val/cone/copy.png", (tmp_path / "train/cone/tr1.png").read_bytes())
    save(tmp_path / "val/mug/cut.png", b"")
    assert checks(validate(tmp_path)) == {
        "exact_duplicate_leak",
        "corrupt_image",
        "class_missing_from_train",
    }
    with pytest.raises(nf.InputError, match="no format that has boxes"):
        read_dataset(tmp_path)


def test_ultralytics_semantic_masks_are_graded(tmp_path):
    shutil.rmtree(write_yolo(tmp_path) / "labels")
    for split, stem, _, rows in frames():
        ids = np.full((HEIGHT, WIDTH), 255, np.uint8)
        for label, x, y, w, h in rows:
            ids[y : y + h, x : x + w] = label
        save(tmp_path / f"masks/{split}/{stem}.png", ids)
    assert validate(tmp_path).findings == ()
    save(tmp_path / "masks/train/tr0.png", ids + 1)
    save(tmp_path / "masks/train/tr1.png", load(tmp_path / "masks/train/tr1.png")[1:])
    (tmp_path / "masks/train/tr2.png").unlink()
    assert checks(validate(tmp_path)) == {"unknown_class", "image_size", "missing_mask"}
