"""An export writes from an abridged frame.json where most actors are out of view."""

import json
import math

import numpy as np
import pytest

import nameframe_core as nf
from nameframe_core.derive.export import survey
from tests.support.foreign import color_of, rehash, tree_bytes, write_dump


@pytest.mark.parametrize("fog", [0.25, math.inf])
def test_the_files_are_those_of_the_whole_record(tmp_path, monkeypatch, fog):
    dump = write_dump(tmp_path / "dump", [np.kron([[0, 1], [2, 0]], np.ones((8, 8), int))])
    record = json.loads((file := dump / "frames/f0000/frame.json").read_text())
    record["actors"] += [{"id": n, "class": "thing", "color": color_of(n)} for n in range(3, 40)]
    for actor in record["actors"]:
        actor |= {"size": [1, 2, actor["id"] / 3], "actor_to_world": np.eye(4).tolist()}
        actor |= {"attributes": {"state": "é"}, "bones": {"head": [0, 0, 1]}}
    file.write_text(json.dumps(record | {"time_s": 1e-7, "environment": {"fog": fog}}))
    rehash(dump)
    settings = nf.DatasetSettings(val_frac=0)
    nf.dataset(dump, tmp_path / "abridged", settings, workers=1)
    monkeypatch.setattr(survey, "_ABRIDGED_BYTES", 0)
    nf.dataset(dump, tmp_path / "whole", settings, workers=1)
    assert tree_bytes(tmp_path / "abridged") == tree_bytes(tmp_path / "whole")
    coco = json.loads((tmp_path / "abridged/coco/annotations/instances_train.json").read_text())
    assert [each["bbox_3d"]["size"][2] for each in coco["annotations"]] == [1 / 3, 2 / 3]
    assert coco["images"][0]["environment"] == {"fog": fog}


def test_bones_that_are_not_kept_are_still_checked(tmp_path):
    dump = write_dump(tmp_path / "dump", [np.eye(8, dtype=int)] * 2)
    record = json.loads((file := dump / "frames/f0001/frame.json").read_text())
    record["actors"][0]["bones"] = {"head": [0, 0, "up"]}
    file.write_text(json.dumps(record))
    rehash(dump)
    [finding] = [each for each in nf.verify(dump, workers=1).findings if each.check == "records"]
    assert "actors[0].bones.head[2]" in finding.message
