"""TrackEval and FiftyOne on our tracks, by the code in the docs."""

import json
import os
import shutil
import subprocess

import pytest

import nameframe_core as nf
from tests.support import scenes
from tests.support.docs import ROOT, blocks
from tests.support.outside import needs
from tests.support.services import free_port, is_listening, serving, wait_for

CLASSES = ("car", "person", "crate")


def example(module):
    [code] = [code for code in blocks("formats.md", "python") if f"import {module}" in code]
    return code


@pytest.fixture(scope="module")
def dump(tmp_path_factory):
    """A camera passes things that hide each other in turn."""
    region = {"count": 6, "region": [[-3, -4], [3, 4]]}
    actors = [
        {"class": name, "model": "builtin:box", "size": [0.6, 0.8, 1.8]} | region
        for name in CLASSES
    ]
    scenario = scenes.slow_pan(6, 1, actors=actors) | {"sequence": {"count": 2, "step_s": 1}}
    return scenes.captured(tmp_path_factory.mktemp("tracks"), scenario)


def export(dump, **settings):
    settings = nf.DatasetSettings(
        format="coco,mot", val_frac=0.5, split_strategy="sequential", **settings
    )
    nf.dataset(dump, "dataset", settings, rules=nf.LabelRules(min_visibility=0.7))


def coco(folder, split):
    return json.loads((folder / f"dataset/coco/annotations/instances_{split}.json").read_text())


def track(folder, truth, name):
    """Write a perfect tracker's result from the COCO boxes. It finds rejected things too."""
    found = [a for a in truth["annotations"] if a["category_id"] == CLASSES.index(name) + 1]
    images = {image["id"]: image for image in truth["images"]}
    (folder / "trackers/ours/data").mkdir(parents=True)
    for sequence in (folder / "dataset/mot/val").iterdir():
        frames = (sequence / "frames.txt").read_text().split()
        with (folder / f"trackers/ours/data/{sequence.name}.txt").open("w") as file:
            for annotation in found:
                if (frame := images[annotation["image_id"]]["frame"]) in frames:
                    x, y, w, h = annotation["bbox"]
                    number, track_id = frames.index(frame) + 1, annotation["instance_id"] + 100
                    file.write(f"{number},{track_id},{x + 1},{y + 1},{w},{h},1,-1,-1,-1\n")
    return found


def scores(file):
    scope = {}
    exec(example("trackeval").replace("gt/gt.txt", f"gt/{file}"), scope)
    return scope["results"]["MotChallenge2DBox"]["ours"]["COMBINED_SEQ"]["pedestrian"]


@pytest.mark.parametrize(
    ("name", "file"),
    [("person", "gt.txt"), *((n, f"class_{i}_{n}.txt") for i, n in enumerate(CLASSES, 1))],
)
def test_trackeval_scores_our_tracks_as_perfect(dump, tmp_path, monkeypatch, name, file):
    monkeypatch.chdir(tmp_path)
    export(dump)
    found = track(tmp_path, coco(tmp_path, "val"), name)
    result = scores(file)
    assert result["CLEAR"]["CLR_TP"] == sum(not a["iscrowd"] for a in found) > 0
    perfect = result["CLEAR"]["MOTA"], result["Identity"]["IDF1"], result["HOTA"]["HOTA"].mean()
    assert perfect == pytest.approx((1, 1, 1))


def test_only_a_distractor_spares_the_tracker_a_false_positive(dump, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    export(dump)
    found = track(tmp_path, coco(tmp_path, "val"), "person")
    export(dump, drop_rejected=True)
    assert scores("gt.txt")["CLEAR"]["CLR_FP"] == sum(a["iscrowd"] for a in found) > 0


READ_BACK = """
frames.reload()
rows = [
    [s.coco_id, s.clip, s.step, d.label, d.index, d.occlusion, d.iscrowd, str(d.instance.id)]
    for clip in clips.iter_dynamic_groups() for s in clip for d in s.detections.detections
]
Path("rows.json").write_text(json.dumps(rows))
"""


def test_fiftyone_opens_an_export_with_tracks_and_occlusion(dump, tmp_path, monkeypatch):
    python, port = ROOT / ".venv-fiftyone/bin/python", free_port()
    needs(python.exists(), "FiftyOne in .venv-fiftyone")
    mongod = [needs(shutil.which("mongod"), "mongod on PATH"), "--nounixsocket"]
    mongod += ["--bind_ip", "127.0.0.1", "--port", port, "--dbpath", tmp_path / "db"]
    monkeypatch.chdir(tmp_path)
    nf.dataset(dump, "dataset", nf.DatasetSettings(format="coco", val_frac=0))
    (tmp_path / "db").mkdir()
    (tmp_path / "example.py").write_text(example("fiftyone") + READ_BACK)
    environment = os.environ | {"HOME": str(tmp_path), "FIFTYONE_DO_NOT_TRACK": "true"}
    environment["FIFTYONE_DATABASE_URI"] = f"mongodb://127.0.0.1:{port}"
    with serving(mongod, tmp_path / "mongod.log"):
        wait_for(lambda: is_listening(port))
        subprocess.run([python, "example.py"], env=environment, check=True)
    rows, truth = json.loads((tmp_path / "rows.json").read_text()), coco(tmp_path, "train")
    expected = [
        [
            a["image_id"],
            CLASSES[a["category_id"] - 1],
            a["instance_id"],
            a["occlusion"],
            a["iscrowd"],
        ]
        for a in truth["annotations"]
    ]
    assert sorted([row[0], *row[3:7]] for row in rows) == sorted(expected)
    assert any(row[5] > 0 for row in rows)
    tracks = {(row[1], row[4]) for row in rows}
    assert len(tracks) == len({row[7] for row in rows}) < len(rows) / 2
    assert len(tracks) == len({(row[1], row[4], row[7]) for row in rows})
    for clip in {row[1] for row in rows}:
        steps = [row[2] for row in rows if row[1] == clip]
        assert steps == sorted(steps)
