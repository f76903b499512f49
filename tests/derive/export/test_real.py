"""`dataset --real`: labelled photographs as the validation split."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image, ImageOps
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import nameframe_core as nf
from tests.support import datasets, scenes
from tests.support.datasets import HEIGHT, NAMES, WIDTH, save, write_coco, write_yolo
from tests.support.foreign import tree_bytes, write_dump
from tests.support.layouts import LAYOUTS, kitti_text
from tests.support.real import OURS, TRUTH, map_list, yolo_boxes


@pytest.fixture(scope="module")
def dump(tmp_path_factory):
    return write_dump(tmp_path_factory.mktemp("real") / "made", map_list(), OURS)


def export(dump, out, real, **settings):
    return nf.dataset(dump, out, nf.DatasetSettings(real=real, **settings), workers=1)


def coco_boxes(out):
    coco = COCO(out / "coco/annotations/instances_val.json")
    return {
        image["file_name"]: sorted(
            (coco.cats[a["category_id"]]["name"], *map(round, a["bbox"]))
            for a in coco.imgToAnns[key]
        )
        for key, image in coco.imgs.items()
    }


def edit(file, change):
    content = json.loads(file.read_text("utf-8"))
    change(content)
    save(file, content)


def labelimg(root):
    """Labels beside the images, as Windows saves them."""
    for _, stem, image, rows in datasets.frames():
        save(root / f"{stem}.png", image)
        text = "".join(datasets.yolo_row("box", *row) + "\n" for row in rows)
        save(root / f"{stem}.TXT", text.replace("\n", "\r\n").encode("utf-8-sig"))
    save(root / "classes.txt", "\r\n".join(map(str.title, NAMES)).encode("utf-8-sig"))


def cvat(root):
    labelimg(root / "obj_train_data")
    (root / "obj_train_data/classes.txt").rename(root / "obj.names")


def roboflow(root):
    for split, stem, image, rows in datasets.frames():
        folder = root / split.replace("val", "valid")
        save(folder / f"images/{stem}.png", image)
        save(folder / f"labels/{stem}.txt", "".join(datasets.yolo_row("box", *r) for r in rows))
    splits = "train: ../train/images\nval: ../valid/images\ntest: ../test/images"
    save(root / "data.yaml", f"{splits}\nnames: {NAMES}")


def label_studio(root):
    """One file, with categories from 0, another machine's paths, and no masks or areas."""
    images, annotations = [], []
    for number, (_, stem, image, rows) in enumerate(datasets.frames()):
        save(root / f"images/{stem}.png", image)
        name = f"C:\\upload\\{stem}.png"
        images.append({"id": number, "file_name": name, "width": WIDTH, "height": HEIGHT})
        annotations += [
            {"id": 0, "image_id": number, "category_id": label, "bbox": box, "segmentation": []}
            for label, *box in rows
        ]
    categories = [{"id": number, "name": name} for number, name in enumerate(NAMES)]
    content = {"images": images, "annotations": annotations, "categories": categories}
    save(root / "result.json", json.dumps(content).encode("utf-8-sig"))


@pytest.mark.parametrize(
    "write",
    [
        write_yolo,
        write_coco,
        labelimg,
        cvat,
        roboflow,
        label_studio,
        *map(LAYOUTS.get, ("voc", "kitti", "labelme")),
    ],
)
def test_each_layout_gives_the_same_val_split(dump, tmp_path, write):
    real, out = tmp_path / "mes photos é", tmp_path / "out"
    write(real)
    before = tree_bytes(real)
    summary = export(dump, out, real)
    assert coco_boxes(out) == yolo_boxes(out) == TRUTH
    assert [summary.counts[split].images for split in ("train", "val")] == [6, 11]
    assert summary.counts["val"].instances == dict.fromkeys(OURS, 11)
    assert not list(out.glob("*/images/train/real_*"))
    images = {path.read_bytes() for path in real.rglob("*.png")}
    assert {path.read_bytes() for path in out.glob("*/images/val/*")} == images
    assert tree_bytes(real) == before
    assert not any(str(tmp_path).encode() in data for data in tree_bytes(out).values())
    assert nf.validate(out, workers=1).findings == ()


def test_the_sample_scores_full_marks_against_its_own_labels(shared, nameframe, tmp_path):
    real = shared / "samples/real_photos"
    made = write_dump(tmp_path / "made", map_list(), ("bench", "driller"))
    done = nameframe("dataset", made, "out", "--real", real)
    assert "6 train, 100 val" in done.out
    coco = COCO(tmp_path / "out/coco/annotations/instances_val.json")
    found = []
    for key, image in coco.imgs.items():
        name = image["file_name"].removeprefix("real_").replace(".jpg", ".txt")
        _, x, y, w, h = np.loadtxt(real / "labels/val" / name) * (1, 640, 480, 640, 480)
        box = [x - w / 2, y - h / 2, w, h]
        found.append({"image_id": key, "category_id": 2, "bbox": box, "score": 1})
    scoring = COCOeval(coco, coco.loadRes(found), "bbox")
    scoring.evaluate(), scoring.accumulate(), scoring.summarize()
    assert (len(found), scoring.stats[0]) == (100, 1)


def test_a_split_can_be_named_alone(dump, tmp_path):
    yolo, coco = write_yolo(tmp_path / "a"), write_coco(tmp_path / "b")
    roboflow(tmp_path / "c")
    assert "every split (8 of train, 3 of val)" in export(dump, tmp_path / "out", yolo).notes[0]
    for part in (
        yolo / "images/val",
        coco / "annotations/instances_val.json",
        tmp_path / "c/valid",
    ):
        export(dump, tmp_path / "out", part)
        assert sorted(coco_boxes(tmp_path / "out")) == [f"real_va{n}.png" for n in range(3)]


def test_classes_match_by_name_and_the_rest_is_reported(dump, tmp_path):
    real, out = write_yolo(tmp_path / "real"), tmp_path / "out"
    save(real / "data.yaml", "val: images/val\nnames: [CRATE, pylon, mug]")
    summary = export(dump, out, real)
    assert summary.real.classes == {"CRATE": "crate"}
    assert summary.real.left_out == {"pylon": 3, "mug": 3}
    assert '6 label(s) of "pylon", "mug" are left out' in summary.notes[0]
    assert 'No photograph has a label of "ball", "cone"' in summary.notes[1]
    assert [f.check for f in nf.validate(out).findings] == ["class_missing_from_split"]

    out = tmp_path / "renamed"
    export(dump, out, real, rename="pylon=cone,crate=box", classes="cone,box")
    assert yolo_boxes(out, ("cone", "crate"))["real_va0.png"] == TRUTH["real_va0.png"][1:]
    with pytest.raises(nf.InputError, match=r'show "CRATE", .* as in --rename CRATE=ball'):
        export(dump, out, real, classes="ball")


def test_masks_crowds_and_credit_are_carried_over(dump, tmp_path):
    real, out = write_coco(tmp_path / "real"), tmp_path / "out"
    file = real / "annotations/instances_val.json"
    theirs = COCO(file)
    masks = [theirs.annToMask(a) for a in theirs.dataset["annotations"]]

    def change(content):
        for annotation, mask in zip(content["annotations"][:2], masks, strict=False):
            rle = coco_mask.encode(mask)
            annotation["segmentation"] = rle | {"counts": rle["counts"].decode()}
        content["annotations"][0]["iscrowd"] = content["images"][0]["license"] = 1
        content.update(info={"contributor": "Zoë"}, licenses=[{"id": 1, "name": "CC BY"}])

    edit(file, change)
    summary = export(dump, out, file, format="yolo,yolo-seg,coco")
    ours = COCO(out / "coco/annotations/instances_val.json")
    assert np.array_equal([ours.annToMask(a) for a in ours.dataset["annotations"]], masks)
    assert [a["iscrowd"] for a in ours.dataset["annotations"][:2]] == [1, 0]
    rows = [
        r for f in sorted(out.glob("yolo-seg/labels/val/*")) for r in f.read_text().splitlines()
    ]
    for row, annotation in zip(rows, theirs.dataset["annotations"][1:], strict=True):
        points = np.array(row.split()[1:], float).reshape(-1, 2) * (WIDTH, HEIGHT)
        box = [*points.min(axis=0), *np.ptp(points, axis=0)]
        np.testing.assert_allclose(box, annotation["bbox"], atol=0.03)
    assert ours.dataset["info"]["source"] == {"contributor": "Zoë"}
    assert ours.dataset["licenses"][0]["id"] == ours.dataset["images"][0]["license"]
    for text in (
        summary.real.credit,
        str(ours.dataset["info"]),
        (out / "yolo/data.yaml").read_text(),
    ):
        assert "not made by NameFrame" in text
    assert nf.validate(out).findings == ()


def test_yolo_polygons_become_coco_masks(dump, tmp_path):
    export(dump, tmp_path / "out", write_yolo(tmp_path / "real", "seg"), format="coco,yolo-seg")
    coco = COCO(tmp_path / "out/coco/annotations/instances_val.json")
    for annotation in coco.anns.values():
        assert annotation["area"] == pytest.approx(coco.annToMask(annotation).sum(), rel=0.01)
        assert annotation["area"] == pytest.approx(np.prod(annotation["bbox"][2:]), rel=1e-3)


@pytest.mark.parametrize("form", ["yolo", "coco"])
def test_keypoints_match_by_name(dump, tmp_path, form):
    posed, out = shutil.copytree(dump, tmp_path / "made"), tmp_path / "out"
    keypoints = {"keypoints": {"names": ["c", "b", "a"]}}
    edit(posed / "dump.json", lambda header: [c.update(keypoints) for c in header["classes"]])
    real = (write_coco if form == "coco" else lambda root: write_yolo(root, "pose"))(tmp_path / "r")
    if form == "yolo":
        with pytest.raises(nf.InputError, match="photographs have none named c, b, a"):
            export(posed, out, real, format="yolo-pose")
        with (real / "data.yaml").open("a") as file:
            file.write("kpt_names: {0: [a, b], 1: [a, b], 2: [a, b]}")
    export(posed, out, real, format="yolo-pose,coco")
    _, x, y, w, h = TRUTH["real_tr0.png"][2]
    point = (x + 2, y + 2) if form == "coco" else (x + w / 2, y + h / 2)
    row = np.loadtxt(out / "yolo-pose/labels/val/real_tr0.txt")[0, 5:] * np.tile(
        (WIDTH, HEIGHT, 1), 3
    )
    first = COCO(out / "coco/annotations/instances_val.json").anns[1]
    np.testing.assert_allclose([row, first["keypoints"]], [[0] * 6 + [*point, 2]] * 2, atol=0.01)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_labels_follow_a_photograph_that_exif_turns(dump, tmp_path, orientation):
    stored = np.zeros((40, 60), np.uint8)
    stored[5:15, 10:40], stored[15:20, 10:12] = 255, 255
    exif, real, out = Image.Exif(), tmp_path / "real", tmp_path / "out"
    exif[274] = orientation
    real.mkdir()
    Image.fromarray(stored).save(real / "a.JPG", exif=exif, quality=100)
    upright = np.array(ImageOps.exif_transpose(Image.open(real / "a.JPG"))) > 127
    # Where the size tells that the labels are of the stored pixels, they are turned too.
    labelled = stored > 0 if orientation >= 5 else upright
    rle = coco_mask.encode(np.asfortranarray(labelled, np.uint8))
    annotation = {"id": 1, "image_id": 1, "category_id": 1, "bbox": coco_mask.toBbox(rle).tolist()}
    content = {
        "images": [{"id": 1, "file_name": "a.jpg", "width": 60, "height": 40}],
        "categories": [{"id": 1, "name": "ball"}],
        "annotations": [annotation | {"segmentation": rle | {"counts": rle["counts"].decode()}}],
    }
    save(real / "labels.json", content)
    export(dump, out, real)
    box = coco_mask.toBbox(coco_mask.encode(np.asfortranarray(upright, np.uint8))).tolist()
    assert yolo_boxes(out) == coco_boxes(out) == {"real_a.jpg": [("ball", *box)]}
    coco = COCO(out / "coco/annotations/instances_val.json")
    assert np.array_equal(coco.annToMask(coco.anns[1]), upright)


def test_a_photograph_that_nobody_labelled_is_not_scored_as_empty(dump, tmp_path):
    real = LAYOUTS["voc"](tmp_path / "real")
    (real / "Annotations/va1.xml").unlink()
    assert "left out as unlabelled" in " ".join(export(dump, tmp_path / "out", real).notes)
    boxes = yolo_boxes(tmp_path / "out")
    assert "real_va0.png" in boxes and "real_va1.png" not in boxes


def test_odd_photographs_are_handled_and_reported(dump, tmp_path):
    real, out = (
        write_yolo(tmp_path / "real", counts={"train": 2, "val": 4, "test": 1}),
        tmp_path / "out",
    )
    shutil.rmtree(real / "labels/test")
    shutil.copy(real / "images/val/va0.png", real / "images/val/copy.png")
    (real / "labels/val/va1.txt").unlink()
    save(real / "labels/val/va2.txt", "0 0.95 0.5 0.2 0.2\n1 0.5 0.5 0 0.2\n")
    for kind, suffix in (("images", "png"), ("labels", "txt")):
        (real / f"{kind}/train/tr0.{suffix}").rename(real / f"{kind}/train/VA3.{suffix}")
    notes = " ".join(export(dump, out, real, val_frac=0.5).notes)
    for words in (
        "te0.png, are left out, as test has no labels",
        "copy.png, are copies of others",
        "va1.png, have no label file",
        "va2.png, have a box that is clipped",
        "va2.png, have a box with no area",
        "--val-frac has no effect",
    ):
        assert words in notes
    boxes = yolo_boxes(out)
    assert (boxes["real_va1.png"], boxes["real_va2.png"]) == ([], [("crate", 136, 40, 24, 20)])
    assert len({name.lower() for name in boxes}) == 6


def resized(real):
    save(real / "images/val/va0.png", np.zeros((50, 80, 3), np.uint8))


def annotated(**values):
    file = "annotations/instances_val.json"
    return lambda real: edit(real / file, lambda c: c["annotations"][0].update(values))


@pytest.mark.parametrize(
    ("write", "damage", "form", "message"),
    [
        *((write_yolo, str, f, f"The {f} format needs more") for f in ("kitti", "mot", "semantic")),
        (write_yolo, str, "yolo-seg", "tr0.png has only a box"),
        (write_yolo, shutil.rmtree, "yolo", "does not exist"),
        (write_yolo, lambda r: (r / "data.yaml").unlink(), "yolo", "Add a classes.txt"),
        (write_yolo, lambda r: save(r / "data.yaml", "val: images\nnc: 3"), "yolo", "no `names`"),
        (write_yolo, lambda r: shutil.rmtree(r / "images/val"), "yolo", "`val`, which does not"),
        (write_yolo, lambda r: shutil.rmtree(r / "labels"), "yolo", "has a label"),
        (
            write_yolo,
            lambda r: save(r / "labels/val/va0.txt", "7 0 0 1 1"),
            "yolo",
            "txt:1 has class 7",
        ),
        (write_yolo, lambda r: save(r / "images/val/va0.png", b""), "yolo", "va0.png is empty"),
        (labelimg, lambda r: (r / "classes.txt").unlink(), "yolo", "Add a classes.txt"),
        (
            write_coco,
            lambda r: (r / "images/val/va0.png").unlink(),
            "yolo",
            "va0.png does not exist",
        ),
        (write_coco, resized, "yolo", "is 80 x 50, and instances_val.json lists it as 160 x 100"),
        (write_coco, annotated(bbox=[1, 2]), "coco", "90 of va0.png needs a `bbox`"),
        (write_coco, annotated(category_id=9), "coco", "90 of va0.png has the unlisted category"),
        (write_coco, annotated(segmentation=[[1, 2]]), "coco", "bad `segmentation`"),
    ],
)
def test_what_cannot_be_used_is_refused(dump, nameframe, tmp_path, write, damage, form, message):
    write(tmp_path / "real")
    damage(tmp_path / "real")
    done = nameframe("dataset", dump, "out", "--real", "real", "--format", form)
    assert (done.code, message in done.err) == (2, True), done.err
    assert not (tmp_path / "out").exists()


def test_the_photographs_are_never_written_to(dump, tmp_path):
    real = write_yolo(tmp_path / "real")
    export(dump, tmp_path / "out", real, link=True)
    assert {path.stat().st_nlink for path in real.rglob("*.png")} == {1}
    for out, photographs in ((real / "images/val/out", real), (tmp_path / "out",) * 2):
        with pytest.raises(nf.InputError, match="overlaps the photographs"):
            export(dump, out, photographs)


@pytest.mark.parametrize(("strategy", "suffix"), [("hash", ".png"), ("grouped", ".jpg")])
def test_a_frame_that_repeats_a_photograph_is_not_trained_on(dump, tmp_path, strategy, suffix):
    real, [image] = write_yolo(tmp_path / "real"), dump.glob("frames/f0002/rgb*")
    (real / "images/val/va0.png").unlink()
    if suffix == ".png":
        shutil.copy(image, real / "images/val/va0.png")
    else:
        Image.open(image).save(real / "images/val/va0.jpg", quality=95)
    summary = export(dump, tmp_path / "out", real, split_strategy=strategy)
    assert summary.skipped == {"foreign/f0002": "it repeats one of the photographs"}
    assert summary.counts["train"].images == 5


def test_a_dump_that_shows_a_photograph_as_its_backdrop_is_refused(tmp_path):
    real = write_yolo(tmp_path / "real")
    scenario = scenes.staged(scenes.box([0, 0, 0]), camera={"resolution": [64, 40]})
    scenario |= {"photos": "real/images/val", "environment": {"backdrop": "photo"}}
    with pytest.raises(nf.InputError, match="rendered with the photograph images/val/va"):
        export(scenes.captured(tmp_path, scenario), tmp_path / "out", real)


def test_a_resized_copy_among_the_backdrops_is_refused_and_the_empty_scene_is_not(tmp_path):
    empty = Image.fromarray(np.random.default_rng(0).integers(0, 160, (9, 12, 3), np.uint8))
    empty = empty.resize((640, 480))
    desk, real, photos = empty.copy(), tmp_path / "real", tmp_path / "photos"
    desk.paste((250, 250, 250), (400, 200, 425, 225))
    real.mkdir(), photos.mkdir()
    desk.save(real / "desk.jpg")
    (real / "desk.txt").write_text("0 0.645 0.443 0.04 0.052\n")
    (real / "classes.txt").write_text("thing\n")
    scenario = scenes.staged(scenes.box([0, 0, 0]), camera={"resolution": [64, 40]})
    scenario |= {"photos": "photos", "environment": {"backdrop": "photo"}}
    settings = nf.DatasetSettings(real=real, rename={"crate": "thing"})
    empty.resize((300, 300)).save(photos / "a.jpg")
    nf.dataset(scenes.captured(tmp_path, scenario, "a"), tmp_path / "out", settings)
    ImageOps.mirror(desk).resize((300, 300)).save(photos / "b.jpg")
    with pytest.raises(nf.InputError, match=r"rendered with the photograph desk\.jpg"):
        nf.dataset(scenes.captured(tmp_path, scenario, "b"), tmp_path / "out", settings)


def test_a_crop_among_the_backdrops_is_refused_and_the_empty_scene_is_not(tmp_path):
    empty, other = (
        Image.fromarray(noise).resize((640, 480))
        for noise in np.random.default_rng(0).integers(0, 160, (2, 36, 48, 3), np.uint8)
    )
    desk, real, photos = empty.copy(), tmp_path / "real", tmp_path / "photos"
    desk.paste((250, 250, 250), (400, 200, 425, 225))
    real.mkdir(), photos.mkdir()
    desk.save(real / "desk.jpg")
    (real / "desk.txt").write_text("0 0.645 0.443 0.04 0.052\n")
    (real / "classes.txt").write_text("crate\n")
    scenario = scenes.staged(scenes.box([0, 0, 0]), camera={"resolution": [64, 40]})
    scenario |= {"photos": "photos", "environment": {"backdrop": "photo"}}
    part = (270, 90, 560, 330)
    empty.crop(part).save(photos / "empty.png")
    other.save(photos / "other.png")
    assert not export(scenes.captured(tmp_path, scenario, "a"), tmp_path / "out", real).skipped
    ImageOps.mirror(desk.crop(part)).resize((200, 200)).save(photos / "part.jpg", quality=50)
    dump = scenes.captured(tmp_path, scenario, "b")
    with pytest.raises(nf.InputError, match=r"photograph desk\.jpg or a copy of it \(part\.jpg in"):
        export(dump, tmp_path / "out", real)
    edit(dump / "job.json", lambda job: job.pop("thumbnails"))
    assert "such as b, keep no thumbnails" in export(dump, tmp_path / "old", real).notes[-1]


def test_frames_that_trained_beside_photographs_are_not_held_out_when_those_go(dump, tmp_path):
    real, out = write_yolo(tmp_path / "real"), tmp_path / "out"
    for photographs, counts in ((None, [4, 1, 1]), (real, [5, 11, 1]), (None, [5, 0, 1])):
        summary = export(dump, out, photographs, test_frac=0.17)
        assert [count.images for count in summary.counts.values()] == counts


def test_a_photograph_that_is_moved_to_train_fails_the_gate(dump, tmp_path):
    export(dump, out := tmp_path / "out", write_yolo(tmp_path / "real"), format="yolo")
    for file in out.glob("yolo/*/val/real_va0.*"):
        file.rename(file.parent.with_name("train") / file.name)
    result = nf.validate(out, settings=nf.ValidateSettings(fail_under=80))
    assert (result.findings[0].check, result.passed) == ("photograph_in_train", False)


def test_kittis_dont_care_is_ignored_for_every_class(dump, tmp_path):
    real, out = LAYOUTS["kitti"](tmp_path / "real"), tmp_path / "out"
    with (real / "training/label_2/va0.txt").open("a") as file:
        file.write(kitti_text([(0, 1, 2, 3, 4)]).replace("crate", "DontCare"))
    summary = export(dump, out, real)
    annotations = COCO(out / "coco/annotations/instances_val.json").anns.values()
    ignored = [(a["category_id"], a["bbox"]) for a in annotations if a["iscrowd"]]
    assert ignored == [(n, [1, 2, 3, 4]) for n in (1, 2, 3)]
    assert (yolo_boxes(out), summary.counts["val"].instances) == (TRUTH, dict.fromkeys(OURS, 11))


def test_a_change_to_a_list_of_images_is_noticed(dump, tmp_path):
    real, out = LAYOUTS["voc"](tmp_path / "real"), tmp_path / "out"
    assert export(dump, out, real).counts["val"].images == 11
    save(real / "ImageSets/Main/val.txt", "va0")
    assert export(dump, out, real).counts["val"].images == 9
