import shutil

import pytest
from PIL import Image

from nameframe_core.base.errors import InputError
from nameframe_core.derive.validate.stage import validate
from tests.support.datasets import (
    BOX,
    IMAGE,
    LABEL,
    POLYGON,
    YOLO_CONFIGS,
    YOLO_FILES,
    checks,
    link_images_from_elsewhere,
    load,
    replace,
    save,
    write_yolo,
)


def losses(validation):
    return [f for f in validation.findings if (f.part, f.severity) == ("integrity", "error")]


@pytest.mark.parametrize("form", ["box", "seg", "pose"])
def test_a_clean_dataset_has_no_finding(tmp_path, form):
    result = validate(write_yolo(tmp_path, form))
    assert (result.score, result.grade, result.findings, result.leaks) == (100, "A", (), ())
    assert result.formats[0].instances["cone"] == {"train": 8, "val": 3}


@pytest.mark.parametrize(("form", "plant", "check"), YOLO_FILES.values(), ids=YOLO_FILES)
def test_a_file_that_ultralytics_loses_is_named_and_no_other(tmp_path, capfd, form, plant, check):
    plant(write_yolo(tmp_path, form))
    result = validate(tmp_path)
    assert [finding.check for finding in losses(result)] == ([check] if check else [])
    if check:
        (file,) = losses(result)[0].files
        assert "/train/tr0." in file
        assert result.score < 60
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(("form", "plant", "check"), YOLO_CONFIGS.values(), ids=YOLO_CONFIGS)
def test_a_config_that_stops_ultralytics_is_named(tmp_path, form, plant, check):
    plant(write_yolo(tmp_path, form))
    result = validate(tmp_path)
    assert checks(result) == ({check} if check else set())
    assert result.formats[0].images["train"] == 8
    assert "/gone" not in result.model_dump_json()


@pytest.mark.parametrize(
    ("form", "rows", "check"),
    [
        ("box", "0 0.5 0.5 0 0.2", "degenerate_box"),
        ("box", "0 0.5 0.5 0.005 0.2", "tiny_box"),
        ("box", "0 0.95 0.5 0.3 0.2", "box_outside_image"),
        ("box", BOX + BOX, "duplicate_box"),
        ("box", BOX + "1 0.501 0.5 0.2 0.2", "duplicate_box"),
        ("seg", "0 0.1 0.1 0.2 0.1 0.3 0.1", "degenerate_box"),
        ("pose", "0 .5 .5 .2 .2 .5 .5 3 0 0 0", "bad_keypoints"),
        ("pose", "0 .5 .5 .2 .2 .9 .9 2 0 0 0", "keypoint_off_object"),
    ],
)
def test_a_poor_label_is_named(tmp_path, form, rows, check):
    save(write_yolo(tmp_path, form) / LABEL, rows)
    (finding,) = validate(tmp_path).findings
    assert (finding.check, finding.files) == (check, (LABEL.as_posix(),))


def test_the_message_gives_the_line_and_the_cause(tmp_path):
    save(write_yolo(tmp_path) / LABEL, BOX + "\n0 80 50 20 20\n")
    assert validate(tmp_path).findings[0].message == (
        "labels/train/tr0.txt:3 has the coordinate 80, outside 0 to 1: these look like pixels, "
        "not fractions of the image. Ultralytics drops the whole image."
    )


def test_an_image_without_a_label_file_is_a_warning_and_a_split_without_any_is_an_error(tmp_path):
    (write_yolo(tmp_path) / LABEL).unlink()
    assert checks(validate(tmp_path)) == {"missing_label"}
    shutil.rmtree(tmp_path / "labels/val")
    assert "no_labels" in checks(validate(tmp_path))


def test_roboflows_layout_where_a_name_alone_is_no_leak(tmp_path):
    source, root = write_yolo(tmp_path / "source"), tmp_path / "Mes données v2"
    for number, file in enumerate(sorted(source.glob("images/*/*"))):
        split = {"train": "train", "val": "valid"}[file.parent.name]
        stem = f"{file.stem.replace('va2', 'tr5')}_jpg.rf.{number:032x}"
        save(root / split / "images" / f"{stem}.png", file.read_bytes())
        label = source / "labels" / file.parent.name / f"{file.stem}.txt"
        save(root / split / "labels" / f"{stem}.txt", label.read_bytes())
    config = "train: ../train/images\nval: ../valid/images\ntest: ../test/images\nnc: 3\n"
    save(root / "data.yaml", config + "names: ['a', 'b', 'c']\nroboflow:\n  version: 2\n")
    result = validate(root)
    assert (checks(result), result.images) == (set(), number + 1)


def test_a_link_may_lead_to_the_dataset_but_not_away_from_its_labels(tmp_path):
    (tmp_path / "link").symlink_to(write_yolo(tmp_path / "data"), target_is_directory=True)
    assert validate(tmp_path / "link").findings == ()
    link_images_from_elsewhere(tmp_path / "data")
    assert checks(validate(tmp_path / "data")) == {"lost_labels"}


def test_splits_as_lists_of_files(tmp_path):
    write_yolo(tmp_path)
    names = [f"./images/train/tr{index}.png" for index in (0, 1, 2, 99)]
    save(tmp_path / "train.txt", "\ufeff" + "\r\n".join(names) + "\r\n\r\n")
    replace(tmp_path / "data.yaml", "images/train", "train.txt")
    (finding,) = losses(validate(tmp_path))
    assert (finding.check, finding.files) == ("missing_image", ("images/train/tr99.png",))


def test_a_config_kept_apart_from_its_data(tmp_path):
    root = write_yolo(tmp_path / "datasets/yard")
    save(tmp_path / "cfg/yard.yml", "path: ../datasets/yard\n" + (root / "data.yaml").read_text())
    assert validate(tmp_path / "cfg/yard.yml").score == 100


def test_folders_without_a_config_are_still_graded(tmp_path):
    (write_yolo(tmp_path) / "data.yaml").unlink()
    save(tmp_path / "classes.txt", "crate\r\ncone\r\nball\r\n")
    result = validate(tmp_path)
    assert checks(result) == {"unportable_config"}
    assert result.formats[0].instances["ball"] == {"train": 8, "val": 3}


def test_what_file_managers_and_labelling_tools_leave_is_ignored(tmp_path):
    write_yolo(tmp_path)
    for name in ("images/train/._tr0.png", "images/val/Thumbs.db", "labels/train/classes.txt"):
        save(tmp_path / name, "junk")
    assert validate(tmp_path).findings == ()


def test_a_download_script_is_not_run(tmp_path):
    script = f"download: open({str(tmp_path / 'ran')!r}, 'w')\nval: absent"
    replace(write_yolo(tmp_path) / "data.yaml", "val: images/val", script)
    assert "bad_config" in checks(validate(tmp_path))
    assert not (tmp_path / "ran").exists()


def test_boxes_are_measured_on_the_image_as_exif_turns_it(tmp_path):
    pixels, exif = load(write_yolo(tmp_path) / IMAGE), Image.Exif()
    exif[274] = 6
    (tmp_path / IMAGE).unlink()
    Image.fromarray(pixels).save((tmp_path / IMAGE).with_suffix(".jpg"), exif=exif)
    save(tmp_path / LABEL, "0 0.5 0.5 0.01 0.5")
    assert "1 x 80 px" in validate(tmp_path, tmp_path / "out").findings[0].message


@pytest.mark.parametrize("text", ["", "[1, 2]", "train: [", "seed: 7", b"names: [\xe9]"])
def test_a_config_that_cannot_be_read_is_one_error(tmp_path, text):
    save(write_yolo(tmp_path) / "data.yaml", text)
    with pytest.raises(InputError, match=r"data\.yaml"):
        validate(tmp_path)


def test_a_val_split_with_no_object_fails(tmp_path):
    for file in write_yolo(tmp_path).glob("labels/val/*"):
        save(file, "")
    result = validate(tmp_path)
    assert (result.findings[0].check, result.score < 80) == ("no_labels", True)


@pytest.mark.parametrize(("form", "row"), [("box", POLYGON), ("seg", BOX)])
def test_boxes_and_polygons_in_different_files_are_a_warning(tmp_path, form, row):
    save(write_yolo(tmp_path, form) / LABEL, row)
    (finding,) = validate(tmp_path).findings
    assert (finding.check, finding.severity) == ("mixed_labels", "warning")


def test_oriented_boxes_that_cross_are_two_objects(tmp_path):
    down, up = "0 .1 .15 .15 .1 .9 .85 .85 .9\n", "0 .85 .1 .9 .15 .15 .9 .1 .85\n"
    save(write_yolo(tmp_path, "seg") / LABEL, down + up)
    assert validate(tmp_path).findings == ()
    save(tmp_path / LABEL, down + up + down)
    assert checks(validate(tmp_path)) == {"duplicate_box"}


def test_each_fault_of_a_config_is_spelt_out(tmp_path):
    save(write_yolo(tmp_path) / "data.yaml", "train: images/train\nnc: 4\nnames: [a, b, c]")
    message = validate(tmp_path).findings[0].message
    assert "`nc: 4`" in message and "has no `val`" in message
