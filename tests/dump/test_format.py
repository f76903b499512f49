import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import nameframe_core as nf
from nameframe_core.dump.reader import Dump
from tests.support.foreign import (
    edit_json,
    read_index,
    rectangles,
    rehash,
    tree_bytes,
    write_dump,
    write_index,
)

FROZEN = Path(__file__).parents[1] / "frozen" / "format_1"


@pytest.fixture
def dump(tmp_path):
    return write_dump(tmp_path / "dump", [rectangles(seed) for seed in range(10)], ("cat", "dog"))


def test_a_dump_with_only_the_required_fields_goes_through_every_stage(dump, nameframe):
    before = tree_bytes(dump)
    for command in (
        "verify dump",
        "label dump l",
        "report dump r",
        "dataset dump d",
        "validate d",
        "run dump",
    ):
        done = nameframe(*command.split())
        assert (done.code, done.err) == (0, ""), command
    assert "foreign: grade A" in done.out
    assert tree_bytes(dump) == before


def test_the_frozen_format_1_workspace_opens_in_full(tmp_path, nameframe):
    shutil.copytree(FROZEN, tmp_path / "_out")
    frozen = Dump.open(tmp_path / "_out/tiny/dump")
    assert frozen.fingerprint == "0ee63fdd394054d4b81cbabc51d97c14b4def3ca294608b4aa126bde4c656dab"
    done = nameframe("run", "_out/scenarios/tiny.yaml")
    assert (done.code, "(0 new)" in done.out) == (0, True)
    assert set(nf.verify(frozen).checks.values()) == {"passed"}
    coco = json.loads(
        (tmp_path / "_out/tiny/dataset/coco/annotations/instances_train.json").read_text()
    )
    assert [a["bbox"] for a in coco["annotations"]] == [[12, 8, 8, 8]] * 2


def test_unknown_fields_and_other_line_ends_are_passed_over(dump, tmp_path):
    expected = nf.label(dump, tmp_path / "plain").classes
    edit_json(dump / "dump.json", lambda header: header.update(note="hi", requires=[]))
    edit_json(dump / "frames/f0000/frame.json", lambda frame: frame["actors"][0].update(mood=3))
    for file in (dump / "dump.json", dump / "frames/f0001/frame.json"):
        file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes())
    rehash(dump)
    lines = [json.dumps(line | {"lens": 1}) for line in read_index(dump)]
    (dump / "index.jsonl").write_text("\ufeff" + "\r\n\r\n".join(lines), encoding="utf-8")
    assert nf.label(dump, tmp_path / "other").classes == expected


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"format_version": 2, "classes": "anything"}, "format_version 2"),
        ({"requires": ["lidar"]}, "requires lidar"),
        ({"name": "../up"}, "plain file name"),
        ({"classes": [{"name": "a", "kind": "thing"}] * 2}, "listed 2 times"),
        ({"classes": [{"name": "a"}]}, r"classes\[0\].kind is required"),
    ],
)
def test_a_header_that_cannot_be_honoured_is_refused_by_name(dump, change, words):
    edit_json(dump / "dump.json", lambda header: header.update(change))
    with pytest.raises(nf.InputError, match=words):
        nf.verify(dump)


@pytest.mark.parametrize(
    "line", [{"frame": "../x", "files": {}}, {"frame": "f", "files": {"/etc/x": ""}}]
)
def test_names_never_lead_out_of_the_dump(dump, tmp_path, line):
    write_index(dump, [line])
    with pytest.raises(nf.CheckFailed, match="plain file name"):
        nf.label(dump, tmp_path / "labels")


def test_nothing_is_unpickled(dump):
    np.save(dump / "frames/f0000/depth.npy", np.full((64, 96), 1.0, object), allow_pickle=True)
    rehash(dump)
    assert ["array of floats" in finding.message for finding in nf.verify(dump).findings] == [True]
