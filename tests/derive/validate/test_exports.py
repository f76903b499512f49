"""What only a NameFrame export has: several formats, semantic masks and provenance."""

import shutil

import numpy as np
import pytest

from nameframe_core.derive.validate.stage import validate
from nameframe_core.dump import images
from tests.support.datasets import (
    BOX,
    COLORS,
    IMAGE,
    LABEL,
    checks,
    edit_json,
    load,
    origins,
    replace,
    save,
    save_lines,
    write_export,
    write_semantic,
)

EVERY_FORMAT = ("semantic", "yolo-pose", "yolo", "yolo-seg", "coco", "kitti")


def test_every_format_is_graded_or_listed_and_each_image_is_decoded_once(tmp_path, monkeypatch):
    decoded, decode = [], images.decode_roughly
    monkeypatch.setattr(images, "decode_roughly", lambda *a: decoded.append(1) or decode(*a))
    result = validate(write_export(tmp_path, EVERY_FORMAT))
    assert (result.findings, result.not_graded, len(result.formats)) == ((), ("kitti",), 5)
    assert result.images == len(decoded) == 11


def test_an_export_with_nothing_to_grade_passes_no_gate(tmp_path):
    for folder in (write_export(tmp_path, ("mot",)), tmp_path / "mot"):
        result = validate(folder, tmp_path / "out")
        assert (result.score, result.not_graded) == (0, ("mot",))


def move_to_val(root):
    for file in (IMAGE, LABEL):
        (root / "yolo" / file).rename(root / "yolo" / str(file).replace("train", "val"))


def drop_a_row(root):
    save(root / "yolo" / LABEL, (root / "yolo" / LABEL).read_text().partition("\n")[2])


@pytest.mark.parametrize(
    ("plant", "check"),
    [
        (drop_a_row, "formats_disagree"),
        (lambda root: save(root / "yolo" / LABEL, BOX), "formats_disagree"),
        (
            lambda root: replace(root / "yolo/data.yaml", "crate, cone", "cone, crate"),
            "formats_disagree",
        ),
        (
            lambda root: save(root / "coco" / IMAGE, load(root / "coco" / IMAGE)[::-1]),
            "formats_disagree",
        ),
        (move_to_val, "formats_disagree"),
        (move_to_val, "changed_export"),
        (lambda root: (root / "yolo" / LABEL).unlink(), "lost_labels"),
        (lambda root: shutil.rmtree(root / "coco"), "unreadable_file"),
        (lambda root: (root / "yolo/data.yaml").unlink(), "unreadable_file"),
        (lambda root: (root / "coco/annotations/instances_val.json").unlink(), "empty_split"),
    ],
)
def test_a_changed_export_is_caught(tmp_path, plant, check):
    plant(write_export(tmp_path))
    result = validate(tmp_path)
    assert check in checks(result)
    assert result.grade != "A"
    assert str(tmp_path) not in result.model_dump_json()


@pytest.mark.parametrize(("val_frac", "check"), [(0, "no_held_out_split"), (0.2, "empty_split")])
def test_an_empty_val_is_an_error_unless_it_was_asked_for(tmp_path, val_frac, check):
    write_export(tmp_path, ("yolo",), val_frac)
    save_lines(tmp_path / "provenance.jsonl", origins()[:8])
    for file in tmp_path.glob("yolo/*/val/*"):
        file.unlink()
    assert checks(validate(tmp_path)) == checks(validate(tmp_path / "yolo")) == {check}


def test_frames_of_one_instant_leak_once_in_however_many_formats(tmp_path):
    lines = origins()
    lines[9]["group"] = lines[2]["group"]
    save_lines(write_export(tmp_path) / "provenance.jsonl", lines)
    assert validate(tmp_path).leaks == (("yolo/images/train/tr2.png", "yolo/images/val/va1.png"),)
    assert validate(tmp_path / "coco").leaks == (("images/train/tr2.png", "images/val/va1.png"),)


def test_neighbours_in_a_sequence_leak_unless_a_guard_was_dropped_between(tmp_path):
    lines = [line | {"sequence": "s"} for line in origins()]
    save_lines(write_export(tmp_path, ("yolo",)) / "provenance.jsonl", lines)
    assert validate(tmp_path).leaks == (("yolo/images/train/tr7.png", "yolo/images/val/va0.png"),)
    lines.insert(8, {"stem": "guard", "split": "dropped", "sequence": "s", "group": "guard"})
    save_lines(tmp_path / "provenance.jsonl", lines)
    assert validate(tmp_path).findings == ()


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_clean_semantic_masks_of_either_depth(tmp_path, dtype):
    result = validate(write_semantic(tmp_path, dtype))
    assert result.findings == ()
    assert result.formats[0].instances["ball"] == {"train": 8, "val": 3}


def paint(name, value):
    def plant(root):
        pixels = load(root / name)
        pixels[-1, -1] = value
        save(root / name, pixels)

    return plant


def legend(change):
    return lambda root: edit_json(root / "classes.json", change)


@pytest.mark.parametrize(
    ("plant", "check", "file"),
    [
        (paint("mask/tr1.png", (219, 60, 40)), "colors_outside_legend", "mask/tr1.png"),
        (paint("mask/tr1.png", COLORS[0]), "mask_round_trip", "index/tr1.png"),
        (paint("index/tr1.png", 77), "mask_round_trip", "index/tr1.png"),
        (
            legend(lambda c: c.append(c[0] | {"id": 3, "name": "x"})),
            "mask_round_trip",
            "classes.json",
        ),
        (legend(lambda c: c[0].pop("rgb")), "unreadable_file", "classes.json"),
        (lambda root: (root / "mask/va0.png").unlink(), "missing_mask", "mask/va0.png"),
        (lambda root: (root / "rgb/va0.png").unlink(), "missing_image", "rgb/va0.png"),
        (lambda root: save(root / "index/va0.png", b"x"), "corrupt_image", "index/va0.png"),
        (
            lambda root: save(root / "mask/x.png", load(root / "mask/va0.png")),
            "orphan_label",
            "mask/x.png",
        ),
        (
            lambda root: save(root / "mask/va0.png", load(root / "mask/va0.png")[1:]),
            "image_size",
            "mask/va0.png",
        ),
    ],
)
def test_a_semantic_fault_is_named(tmp_path, plant, check, file):
    plant(write_semantic(tmp_path))
    result = validate(tmp_path)
    assert (result.findings[0].check, result.findings[0].files) == (check, (file,))
    assert result.score < 60
