"""A dataset goes in with its own labels, and comes out with them."""

import json
import shlex
import shutil
from pathlib import Path

import cv2
import numpy as np
import polars as pl
import pytest
from PIL import Image, ImageOps
from pycocotools import mask as coco_masks

import nameframe_core as nf
from nameframe_core.dump.reader import Dump
from nameframe_core.importers.stage import formats_of
from tests.support import import_writers
from tests.support.augment import flat_video
from tests.support.datasets import NAMES, frames
from tests.support.layouts import LAYOUTS

FROZEN = Path(__file__).parents[1] / "frozen" / "given_labels"
WIDTH, HEIGHT = 96, 64
ROWS = "0 {x}001 0.4 0.15 0.333\n1 {x}5 0.45 0.1 0.3\n0 0.9 0.9 0.01 0.02\n"  # two overlap; a speck
AS_GIVEN = nf.DatasetSettings(split_strategy="source")


def save_image(path, seed, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    cells = np.random.default_rng(seed).integers(0, 256, (8, 12, 3), np.uint8)
    image = Image.fromarray(cv2.resize(cells, (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC))
    image.convert(options.pop("mode", "RGB")).save(path, **options)


def yolo(root, images, rows=ROWS, more=""):
    """`images` gives Pillow's options by `<split>/<name>`."""
    for seed, (name, options) in enumerate(images.items()):
        save_image(root / "images" / name, seed, **options)
        label = (root / "labels" / name).with_suffix(".txt")
        label.parent.mkdir(parents=True, exist_ok=True)
        label.write_text(rows.format(x=f"0.{seed + 1}"))
    (root / "data.yaml").write_text(f"train: images/train\nval: images/val\nnames: [a, b]\n{more}")
    return root


def plain(root, **more):
    return yolo(root, {"train/x.jpg": {}, "train/y.jpg": {}, "val/z.jpg": {}}, **more)


def coco(root, annotations):
    save_image(root / "train" / "one.jpg", 0)
    common = {"image_id": 1, "category_id": 1, "iscrowd": 0}
    content = {
        "images": [{"id": 1, "file_name": "one.jpg", "width": WIDTH, "height": HEIGHT}],
        "categories": [{"id": 1, "name": "a"}],
        "annotations": [common | {"id": n} | each for n, each in enumerate(annotations, 1)],
    }
    (root / "train" / "_annotations.coco.json").write_text(json.dumps(content))
    return root


def imported(source, **settings):
    return nf.import_capture(source, source.with_name("d"), nf.ImportSettings(**settings)).path


def labels_by_image(folder):
    """By each image's bytes: its split, and its rows of numbers."""
    return {
        image.read_bytes(): (image.parent.name, np.loadtxt(label, ndmin=2))
        for image in folder.glob("images/*/*")
        for label in [folder / "labels" / image.parent.name / f"{image.stem}.txt"]
    }


def annotations_of(out):
    return json.loads((out / "coco/annotations/instances_train.json").read_text())["annotations"]


def test_images_keep_their_bytes_their_splits_and_every_box(tmp_path):
    turned = Image.Exif()
    turned[274] = 6
    kinds = {"train/a.jpg": {"exif": turned}, "train/b.png": {"mode": "L"}, "train/c.bmp": {}}
    source = yolo(tmp_path / "set", kinds | {"train/d.tif": {}, "val/a.jpg": {}, "val/e.webp": {}})
    dump = imported(source)
    assert nf.verify(dump).ok
    assert not list(dump.glob("frames/*/seg.png"))
    nf.dataset(dump, tmp_path / "out", AS_GIVEN)
    given, written = labels_by_image(source), labels_by_image(tmp_path / "out" / "yolo")
    assert given.keys() == written.keys()
    for image, (split, rows) in given.items():
        assert written[image][0] == split
        assert written[image][1] == pytest.approx(rows, abs=1e-7)
    upright = ImageOps.exif_transpose(Image.open(source / "images/train/a.jpg"))
    frame = next(f for f in Dump.open(dump).frames() if f.record.orientation)
    assert np.abs(frame.rgb().astype(int) - upright).max() <= 2
    assert not [f for f in nf.validate(tmp_path / "out").findings if f.severity == "error"]


@pytest.mark.parametrize("layout", ["voc", "kitti", "labelme", "darknet"])
def test_each_format_is_recognised_and_keeps_its_boxes(tmp_path, layout):
    source = LAYOUTS[layout](tmp_path / "set")
    assert formats_of(source) == [layout]
    found = {frame.name: frame for frame in Dump.open(imported(source)).frames()}
    for split, stem, _, rows in frames():
        actors = [(NAMES.index(a.class_name), *a.box) for a in found[stem].record.actors]
        np.testing.assert_allclose(actors, rows, atol=1e-3)
        assert found[stem].entry.split == split


def test_a_region_of_no_class_is_ignored_for_every_class(tmp_path):
    source = LAYOUTS["kitti"](tmp_path / "set")
    with (source / "training/label_2/tr0.txt").open("a") as file:
        file.write("DontCare -1 -1 -10 1.5 2 11.5 12 -1 -1 -1 -1000 -1000 -1000 -10\n")
    summary = nf.dataset(imported(source), tmp_path / "out", nf.DatasetSettings(val_frac=0))
    assert sorted(summary.classes) == sorted(NAMES)
    regions = [
        (a["category_id"], a["bbox"]) for a in annotations_of(tmp_path / "out") if a["iscrowd"]
    ]
    assert regions == [(n, [1.5, 2, 10, 10]) for n in (1, 2, 3)]


def test_a_box_among_polygons_is_kept_and_every_bad_row_is_listed(tmp_path):
    rows = "0 0.1 0.1 0.5 0.1 0.1 0.5\n1 0.5 0.5 0.2 0.2\n"
    assert nf.label(imported(plain(tmp_path / "a/set", rows=rows)), tmp_path / "labels").kept == 6
    source = plain(tmp_path / "b/set", rows=f"{rows}7 0.5 0.5 0.2 0.2\n0 nan 0.5 0.2 0.2\n")
    assert len(Dump.open(imported(source, repair=True)).header.source.repairs) == 6


def test_a_size_rule_applies_only_when_it_is_set(tmp_path):
    dump = imported(plain(tmp_path / "set"))
    assert nf.label(dump, tmp_path / "all").rejected == {}
    assert nf.label(dump, tmp_path / "big", nf.LabelRules(min_size=3)).rejected == {"min_size": 3}


def test_masks_and_crowds_keep_their_form(tmp_path):
    pixels = np.zeros((HEIGHT, WIDTH), np.uint8, order="F")
    pixels[10:30, 20:50] = 1
    rle = {"size": [HEIGHT, WIDTH], "counts": coco_masks.encode(pixels)["counts"].decode()}
    triangle = [[10.5, 10, 40.5, 10, 10.5, 30.25]]
    given = [
        {"bbox": [10.5, 10, 30, 20.25], "area": 303.75, "segmentation": triangle},
        {"bbox": [20, 10, 30, 20], "area": 600, "segmentation": rle},
        {"bbox": [60, 5, 20, 20], "area": 400, "iscrowd": 1},
    ]
    dump = imported(coco(tmp_path / "set", given))
    nf.dataset(dump, tmp_path / "out", nf.DatasetSettings(format="coco,yolo-seg", val_frac=0))
    for ours, theirs in zip(annotations_of(tmp_path / "out"), given, strict=True):
        assert ours == ours | theirs
        assert ("segmentation" in ours) == ("segmentation" in theirs)
    row = next((tmp_path / "out/yolo-seg/labels/train").iterdir()).read_text().splitlines()[0]
    assert np.array(row.split()[1:], float) * np.tile((WIDTH, HEIGHT), 3) == pytest.approx(
        triangle[0], abs=1e-4
    )
    assert nf.report(dump, tmp_path / "report").kept == 3


def test_keypoints_keep_their_order_and_their_mirror_pairs(tmp_path):
    rows = "0 0.5 0.5 1 1 0.25 0.5 2 1 0.75 1 0 0 0\n"
    source = plain(tmp_path / "set", rows=rows, more="kpt_shape: [3, 3]\nflip_idx: [2, 1, 0]\n")
    settings = nf.DatasetSettings(format="yolo-pose", val_frac=0)
    nf.dataset(imported(source), tmp_path / "out", settings)
    assert "flip_idx: [2, 1, 0]" in (tmp_path / "out/yolo-pose/data.yaml").read_text()
    for _, written in labels_by_image(tmp_path / "out/yolo-pose").values():
        assert written[0].tolist() == list(map(float, rows.split()))


@pytest.mark.parametrize(
    ("format", "lack"),
    [
        ("yolo-seg", "a mask"),
        ("semantic", "every pixel"),
        ("kitti", "camera"),
        ("sensors", "depth"),
    ],
)
def test_a_format_says_what_it_lacks_before_it_writes(tmp_path, format, lack):
    with pytest.raises(nf.InputError, match=f"The {format} format needs .*{lack}"):
        nf.dataset(FROZEN, tmp_path / "out", nf.DatasetSettings(format=format))
    assert not list(tmp_path.iterdir())


def test_the_printed_commands_repair_a_dataset(tmp_path, nameframe):
    names = [f"train/t{letter}.jpg" for letter in "abc"] + [f"val/v{c}.jpg" for c in "abcd"]
    source = yolo(tmp_path / "Bo's $et", {name: {} for name in names})
    shutil.copy(source / "images/train/ta.jpg", source / "images/val/va.jpg")
    (source / "images/train/tb.jpg").write_bytes(b"\xff\xd8 cut short")
    (source / "labels/train/tc.txt").write_text(
        ROWS.format(x=0.3) + "1 0.5 0.5 -0.2 0.1\n0 0.5 0.5 0 0.1\n"
    )
    stopped = nameframe("import", source, "d")
    assert stopped.code == 2
    assert "tb.jpg" in stopped.err
    assert "--repair" in stopped.err
    assert not (tmp_path / "d").exists()

    lines = nameframe("validate", source).out.splitlines()
    commands = [shlex.split(line)[1:] for line in lines if line.startswith("  nameframe ")]
    assert [nameframe(*words).code for words in commands] == [0, 0]
    dump, out = map(Path, commands[1][1:3])
    repairs = json.loads((dump / "dump.json").read_text())["source"]["repairs"]
    assert [line.split()[3] for line in repairs] == ["image:", "label:", "label:"]
    kept = labels_by_image(out / "yolo").values()
    assert (
        sorted((split, len(rows)) for split, rows in kept) == [("train", 3)] * 2 + [("val", 3)] * 3
    )
    result = nf.validate(out)
    assert not result.repair
    assert not [finding for finding in result.findings if finding.severity == "error"]


@pytest.mark.parametrize("lossless", [False, True])
def test_an_overlay_takes_its_share_of_each_box_and_mask(tmp_path, lossless):
    boxes = [(x, y, 30, 20) for x in (0, 22, 44, 66) for y in (0, 22, 44)]
    given = [
        {"bbox": box, "area": 600, "segmentation": [[x, y, x + 30, y, x + 30, y + 20, x, y + 20]]}
        for box in boxes
        for x, y in [box[:2]]
    ]
    dump, video = imported(coco(tmp_path / "set", given)), flat_video(tmp_path / "v.avi")
    settings = nf.AugmentSettings(
        overlay_video_path=video, overlay_scale=0.4, seed=1, lossless=lossless
    )
    covered = nf.augment(dump, tmp_path / "covered", settings).path
    assert nf.verify(covered).ok
    (before,), (after,) = (Dump.open(each).frames() for each in (dump, covered))
    x, y, w, h = after.record.overlay.box
    shows = np.ones((HEIGHT, WIDTH), bool)
    shows[y : y + h, x : x + w] = False
    assert after.entry.image == ("rgb.png" if lossless else "rgb.jpg")
    assert np.median(np.abs(after.rgb().astype(int) - before.rgb())[shows]) <= (
        0 if lossless else 4
    )

    nf.label(covered, tmp_path / "labels")
    rows = pl.read_parquet(tmp_path / "labels/instances").to_dicts()
    assert {row["rejected"] for row in rows} == {None, "overlay"}
    for row, (x, y, w, h) in zip(rows, boxes, strict=True):
        left = shows[y : y + h, x : x + w]
        assert (row["area"], bool(row["rejected"])) == (left.sum(), left.mean() < 0.3)
        if left.any():
            u, v, across, down = cv2.boundingRect(left.astype(np.uint8))
            assert [row[key] for key in "xywh"] == [x + u, y + v, across, down]


def test_photographs_and_rendered_frames_train_together(tmp_path):
    rendered = FROZEN.with_name("format_1") / "tiny" / "dump"
    dump = imported(plain(tmp_path / "set"))
    summary = nf.dataset([rendered, dump], tmp_path / "out", AS_GIVEN)
    assert (summary.counts["train"].images, summary.counts["val"].images) == (4, 1)
    assert summary.counts["train"].instances["a"] == 4
    assert nf.analytics([rendered, dump], tmp_path / "analytics").dumps


def test_a_stored_dump_of_given_labels_opens(tmp_path):
    assert Dump.open(FROZEN).header.requires == ("given_labels",)
    assert nf.verify(FROZEN).ok
    assert nf.metadata(FROZEN, tmp_path / "tables").kept == 2
    nf.dataset(FROZEN, tmp_path / "out", nf.DatasetSettings(format="coco", val_frac=0))
    boxes = [each["bbox"] for each in annotations_of(tmp_path / "out")]
    assert boxes == [[10.5, 10, 30, 20.25], [20, 10, 1.5, 20]]


def test_a_simulators_format_comes_before_a_dataset_beside_it(tmp_path):
    import_writers.solo(source := tmp_path / "set")
    coco(source, [{"bbox": [1, 2, 30, 20], "area": 600}])
    assert formats_of(source) == ["solo"]
    assert Dump.open(imported(source, format="coco")).header.has_given_labels


def test_classification_folders_are_pointed_to_validate(tmp_path):
    for seed, name in enumerate(("train/cat", "train/dog", "val/cat")):
        save_image(tmp_path / "pets" / name / "one.jpg", seed)
    with pytest.raises(nf.InputError, match="is read only by validate"):
        imported(tmp_path / "pets")


@pytest.mark.parametrize(
    ("layout", "missing", "is_background"),
    [
        ("darknet from roboflow", 1, True),
        ("darknet from roboflow", -1, False),
        ("labelme", 1, False),
    ],
)
def test_an_image_with_no_label_file_is_background_only_where_that_is_meant(
    tmp_path, layout, missing, is_background
):
    root = LAYOUTS[layout](tmp_path / "photos")
    count = len(list(root.rglob("*.png")))
    lost = sorted(f for f in root.glob("train/*") if f.suffix in (".txt", ".json"))[:missing]
    for file in lost:
        file.unlink()
    result = nf.import_capture(root, tmp_path / "dump")
    assert result.frames == count - len(lost) * (not is_background)
    assert ("as background" if is_background else "left out as unlabelled") in " ".join(
        result.notes
    )
