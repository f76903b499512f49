"""The score, leaks, distribution, and the files that are written."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from nameframe_core.base.documents import read_record
from nameframe_core.base.errors import InputError
from nameframe_core.base.outputs import read_stamp
from nameframe_core.derive.validate.checks import CHECKS
from nameframe_core.derive.validate.index import FaultLog
from nameframe_core.derive.validate.score import grade, remaining, to_findings
from nameframe_core.derive.validate.settings import ValidateSettings
from nameframe_core.derive.validate.stage import Validation, validate, validation_stamp
from nameframe_core.formats.records import Fault
from tests.support.datasets import (
    BOX,
    IMAGE,
    LABEL,
    checks,
    jpeg,
    load,
    replace,
    save,
    write_export,
    write_yolo,
)


def score_with(check, touched, images=10_000, held_out=2_000):
    log = FaultLog(Path("/data"))
    for index in range(touched):
        log.add(Fault(check, Path(f"/data/{index}"), "is wrong", image=("val", str(index), 0)))
    return remaining(to_findings(log, images, held_out))


@pytest.mark.parametrize("check", [name for name, check in CHECKS.items() if check.loses_data])
def test_any_loss_keeps_the_score_below_80_and_one_in_a_hundred_below_60(check):
    assert 80 > score_with(check, 1) > score_with(check, 99) >= 60 > score_with(check, 100)


def test_leakage_in_one_held_out_image_of_a_hundred_keeps_the_score_below_80():
    scores = [score_with("near_duplicate_leak", count) for count in (1, 19, 20, 2_000)]
    assert scores == [97.5, 88.5, 78.4, 20]


def test_grades_change_at_90_80_70_and_60():
    assert "".join(map(grade, (90, 89.9, 80, 79.9, 70, 69.9, 60, 59.9))) == "ABBCCDDF"


def test_the_docs_list_every_check_with_its_weight():
    docs = (Path(__file__).parents[3] / "docs/reference/validation.md").read_text()
    rows = dict(re.findall(r"^\| `(\w+)` \|(.*)", docs, re.M))
    for name, check in CHECKS.items():
        assert not check.weight or rows[name].startswith(f" {check.weight:g}"), name
        assert name in rows


@pytest.fixture
def faulty(tmp_path):
    root = write_yolo(tmp_path / "data")
    save(root / "images/val/va0.png", (root / IMAGE).read_bytes())
    save(root / "images/val/va1.png", jpeg(load(root / "images/train/tr4.png"), 60))
    save(root / LABEL, BOX + BOX + "1 0.1 0.1 0.001 0.001")
    return root


def test_copies_and_near_copies_are_paired_with_their_sources(faulty):
    result = validate(faulty)
    assert result.leaks == (
        ("images/train/tr0.png", "images/val/va0.png"),
        ("images/train/tr4.png", "images/val/va1.png"),
    )
    assert checks(result) >= {"exact_duplicate_leak", "near_duplicate_leak"}
    assert result.score == pytest.approx(100 - sum(f.cost for f in result.findings))
    assert result.parts["integrity"] == 100 > result.parts["annotations"] > result.parts["leakage"]


def test_val_leaks_into_test(tmp_path):
    write_yolo(tmp_path, counts={"train": 4, "val": 2, "test": 2})
    save(tmp_path / "images/test/te1.png", load(tmp_path / "images/val/va0.png") + 20)
    assert validate(tmp_path).leaks == (("images/val/va0.png", "images/test/te1.png"),)


def test_one_folder_for_both_splits_is_wholly_leaked(shared):
    result = validate(shared / "samples/real_photos")
    assert (len(result.leaks), result.held_out, result.grade) == (100, 100, "F")


def test_the_files_are_the_same_for_any_workers_place_or_gate(faulty, tmp_path):
    passed = validate(faulty, tmp_path / "a", workers=1)
    (tmp_path / "elsewhere").mkdir()
    moved = faulty.rename(tmp_path / "elsewhere" / faulty.name)
    failed = validate(moved, tmp_path / "b", ValidateSettings(fail_under=90), workers=3)
    assert (passed.passed, failed.passed) == (True, False)
    for name in ("validation.json", "index.html", ".nameframe"):
        assert (tmp_path / "a" / name).read_bytes() == (tmp_path / "b" / name).read_bytes()
    assert read_record(tmp_path / "b/validation.json", Validation) == passed.model_copy(
        update={"repair": ()}
    )
    assert "passed" not in json.loads((tmp_path / "b/validation.json").read_text())


def test_a_score_equal_to_the_gate_passes(tmp_path):
    assert validate(write_yolo(tmp_path), settings=ValidateSettings(fail_under=100)).passed


def test_the_stamp_follows_the_datasets(tmp_path):
    save(write_export(tmp_path / "data") / ".nameframe", '{"command":"dataset","stamp":"abc"}\n')
    validate(tmp_path / "data", tmp_path / "out")
    assert read_stamp(tmp_path / "out") == validation_stamp("abc") != validation_stamp(None)


def test_the_page_shows_leaks_and_labels_and_keeps_users_text_as_text(faulty, tmp_path):
    replace(faulty / "data.yaml", "cone", '"<script>é</script>"')
    validate(faulty, tmp_path / "out")
    page = (tmp_path / "out/index.html").read_text("utf-8")
    assert page.count("<img") == 2 * 2 + 2
    assert "<script" not in page
    assert "&lt;script&gt;é" in page


@pytest.mark.parametrize(
    ("name", "message"),
    [("absent", "does not exist"), (".", "Did you mean .*data"), ("notes.txt", "is not a dataset")],
)
def test_what_is_no_dataset_is_one_error(faulty, tmp_path, name, message):
    save(tmp_path / "notes.txt", "hello")
    with pytest.raises(InputError, match=message):
        validate(tmp_path / name, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def spread(label, side=0.1, count=5):
    return "".join(f"{label} {0.1 + 0.2 * i} 0.5 {side} {side}\n" for i in range(count))


ALL = "".join(f"{label} 0.5 {0.1 + 0.3 * label} 0.1 0.1\n" for label in range(3))
NEAR = "".join(f"{i % 3} {0.5 + i / 100} 0.5 0.1 0.1\n" for i in range(3))


@pytest.mark.parametrize(
    ("train", "val", "check"),
    [
        (ALL, BOX + "1 .1 .1 .1 .1", "class_missing_from_split"),
        (BOX + "1 .1 .1 .1 .1", ALL, "class_missing_from_train"),
        (spread(0) + BOX.replace("0 ", "1 ", 1), spread(0) + "1 .1 .1 .1 .1", "unused_class"),
        (ALL + spread(0, 0.05, 5) + spread(0, 0.15) + spread(0, 0.17), ALL, "class_imbalance"),
        (NEAR, NEAR, "position_bias"),
        (ALL, ALL + spread(0, 0.25, 4) + spread(1, 0.3, 4), "size_shift"),
    ],
)
def test_a_poor_distribution_is_a_cheap_warning(tmp_path, train, val, check):
    for file in write_yolo(tmp_path, counts={"train": 10, "val": 3}).glob("labels/*/*"):
        save(file, train if file.parent.name == "train" else val)
    result = validate(tmp_path)
    assert check in checks(result)
    assert result.parts["distribution"] >= 90


def test_empty_blank_repeated_and_distant_images(tmp_path):
    write_yolo(tmp_path)
    for index in range(4, 8):
        save(tmp_path / f"labels/train/tr{index}.txt", "")
    save(tmp_path / IMAGE, np.zeros((100, 160, 3), np.uint8))
    save(tmp_path / "images/train/tr1.png", (tmp_path / "images/train/tr2.png").read_bytes())
    specks = "".join(f"{i % 3} {i / 40 + 0.1} 0.5 0.005 0.005\n" for i in range(30))
    save(tmp_path / "labels/train/tr3.txt", specks)
    expected = {"empty_images", "blank_image", "repeated_image", "small_objects"}
    assert checks(validate(tmp_path)) >= expected


def test_importing_is_light():
    code = (
        "import sys, nameframe_core.derive.validate.settings\n"
        "assert not {'cv2', 'numpy'} & set(sys.modules)\n"
        "import nameframe_core.derive.validate.stage\n"
        "assert not {'numba', 'dagster', 'pyarrow'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
