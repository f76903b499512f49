"""`evaluate`, against pycocotools on the same files, and against mistakes that are planted."""

import json
import re

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import nameframe_core as nf
from nameframe_core.pipeline.materialize import materialize
from nameframe_core.pipeline.workspace import Workspace
from nameframe_core.world.scenes.registry import play
from tests.support import scenes

NAMES = {7: "cat", 3: "<b>dog</b>", 12: "unseen"}  # in the order of the file


def write_photos(folder, count=24):
    """Ids are not the stems, and nor are the categories' in order."""
    random, images, notes = np.random.default_rng(0), [], []
    (folder / "val").mkdir(parents=True)
    for number in range(count):
        name = f"{100 + number:06}.png"
        Image.fromarray(random.integers(255, size=(60, 80, 3), dtype="u1")).save(
            folder / "val" / name
        )
        images.append({"id": number + 1, "file_name": name, "width": 80, "height": 60})
        for x, category in ((4, 7), (44, 3)):
            box = [x, int(random.integers(12, 25)), 30, int(random.integers(12, 30))]
            note = {"image_id": number + 1, "category_id": category, "bbox": box, "iscrowd": 0}
            notes.append(note | {"id": len(notes) + 1, "area": box[2] * box[3]})
    categories = [{"id": key, "name": name} for key, name in NAMES.items()]
    content = {"info": {}, "images": images, "annotations": notes, "categories": categories}
    return scenes.write(folder / "val/_annotations.coco.json", content), content


def exact(content):
    return [
        {k: n[k] for k in ("image_id", "category_id", "bbox")} | {"score": 0.9}
        for n in content["annotations"]
    ]


def noisy(content, seed=1):
    random = np.random.default_rng(seed)
    return [
        each
        | {"bbox": abs(each["bbox"] + random.normal(0, 3, 4)).tolist(), "score": random.random()}
        for each in exact(content) * 2
        if random.random() < 0.7
    ]


def scored(tmp_path, found, **options):
    file = scenes.write(tmp_path / "found.json", found)
    return nf.evaluate(
        tmp_path / "photos", tmp_path / "out", predictions=file, workers=1, **options
    )


@pytest.mark.parametrize("seed", range(3))
def test_the_scores_are_those_of_pycocotools(tmp_path, seed):
    file, content = write_photos(tmp_path / "photos")
    content["annotations"][seed]["iscrowd"] = 1
    scenes.write(file, content)
    result = scored(tmp_path, found := noisy(content, seed))
    judge = COCOeval(truth := COCO(file), truth.loadRes(found), "bbox")
    judge.evaluate(), judge.accumulate(), judge.summarize()
    assert (result.ap, result.ap50, result.ap75) == pytest.approx(judge.stats[:3], abs=1e-6)
    saved = json.loads((tmp_path / "out/evaluation.json").read_text())
    assert saved["classes"]["cat"]["ap"] == pytest.approx(
        judge.eval["precision"][:, :, 1, 0, 2].mean(), abs=1e-6
    )
    assert saved["classes"]["unseen"] == {"labels": 0}
    assert result.ap_interval[0] < result.ap < result.ap_interval[1]
    for each in (each for each in result.slices if each.by == "class"):
        assert each.ap50 == pytest.approx(result.classes[each.value].ap50, abs=0.02)


def test_each_planted_mistake_is_counted_as_its_kind_and_shown(tmp_path):
    _, content = write_photos(tmp_path / "photos")
    found = exact(content)
    found[0]["category_id"] = 3
    found[2]["bbox"] = np.multiply(found[2]["bbox"], (1, 1, 0.6, 1)).tolist()
    found[4]["bbox"] = np.multiply(found[4]["bbox"], (1, 1, 0.3, 1)).tolist()
    found = [found[6] | {"bbox": [0, 0, 9, 9]}, *found[:-3]]
    result = scored(tmp_path, found)
    assert result.errors == {"misses": 3, "false_alarms": 1, "confusions": 1, "loose_boxes": 2}
    assert result.confusions == {"cat": {"<b>dog</b>": 1}}
    page = (tmp_path / "out/index.html").read_text()
    assert page.count("<figure>") == 7 and "<b>dog" not in page and "&lt;b&gt;dog" in page


def test_ultralytics_forms_give_the_score_of_cocos(tmp_path):
    _, content = write_photos(tmp_path / "photos")
    found = noisy(content)
    expected, order = scored(tmp_path, found).ap, list(NAMES)
    for first, named in ((1, True), (1, False), (0, False)):
        theirs = [
            each
            | {
                "image_id": 99 + each["image_id"],
                "category_id": order.index(each["category_id"]) + first,
            }
            | ({"file_name": f"{99 + each['image_id']:06}.png"} if named else {})
            for each in found
        ]
        assert scored(tmp_path, theirs).ap == expected
    (tmp_path / "run/labels").mkdir(parents=True)
    for each in found:
        x, y, w, h = np.divide(each["bbox"], (80, 60, 80, 60))
        with (tmp_path / f"run/labels/{99 + each['image_id']:06}.txt").open("a") as file:
            print(
                int(each["category_id"] == 7), x + w / 2, y + h / 2, w, h, each["score"], file=file
            )
    with pytest.raises(nf.InputError, match="numbers its classes differently"):
        nf.evaluate(tmp_path / "photos", predictions=tmp_path / "run")
    result = nf.evaluate(
        tmp_path / "photos", predictions=tmp_path / "run", classes=[NAMES[3], "Cat"]
    )
    assert result.ap == pytest.approx(expected)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda each: each | {"image_id": 999}, "detection 1 is for the image '999'"),
        (lambda each: each | {"category_id": 1}, "has the category '1'.*7, 3, 12"),
        (lambda each: each | {"score": None}, "detection 1 has no `score`"),
        (lambda each: each | {"bbox": [0.1, 0.1, 0.5, 0.5]}, "in fractions"),
        (lambda each: each | {"bbox": [1, 2, "3", 4]}, "four numbers"),
        (
            lambda e: e | {"bbox": np.reshape(e["bbox"], (2, 2)).cumsum(0).ravel().tolist()},
            "two corners",
        ),
    ],
)
def test_detections_that_would_be_misread_are_refused(tmp_path, change, said):
    _, content = write_photos(tmp_path / "photos")
    with pytest.raises(nf.InputError, match=said):
        scored(tmp_path, list(map(change, exact(content))))
    assert not (tmp_path / "out").exists()


def test_the_gate_is_the_exit_code(nameframe, tmp_path):
    _, content = write_photos(tmp_path / "photos", 6)
    scenes.write(tmp_path / "half.json", exact(content)[::2])
    scenes.write(tmp_path / "none.json", [])
    for file, gate, code in (("half", 0.5, 0), ("half", 0.51, 1), ("none", 0.01, 1)):
        done = nameframe(
            "evaluate", "photos", "--predictions", f"{file}.json", "--fail-under", gate
        )
        assert (done.code, "BELOW the gate" in done.out) == (code, bool(code))
    assert "not both" in nameframe("evaluate", "photos").err


@pytest.mark.parametrize(
    "low",
    [
        {"look_at": [0, 0, 0], "orbit": {"distance": 9, "elevation_deg": {"uniform": [10, 50]}}},
        {"look_at": [0, 0, 0], "position": {"uniform": [[-9, -3, 2], [-7, 3, 7]]}},
    ],
)
def test_a_planted_gap_is_named_and_the_next_scenario_fills_it(nameframe, tmp_path, low):
    """No frame from above is trained on, and the detector is one that finds what it has seen."""
    crates = {"class": "crate", "model": "builtin:box", "count": 3, "region": [[-2, -2], [2, 2]]}
    small = {"resolution": [64, 48], "effects": {"noise": {"uniform": [0, 3]}}}
    scenario = scenes.staged(crates, frames=8) | {"camera": small | low}
    work = Workspace(tmp_path / "work")
    scenes.write(work.root / "scenarios/low.yaml", scenario)
    for stage in ("raw_dump", "verification", "labels", "dataset"):
        materialize(work, stage, "low", workers=1, render=True)
    every = {"look_at": [0, 0, 0], "orbit": {"distance": 9, "elevation_deg": {"uniform": [10, 88]}}}
    test = scenes.captured(tmp_path, scenario | {"seed": 5, "frames": 60, "camera": small | every})
    settings = nf.DatasetSettings(format=["coco"], val_frac=0.9, split_strategy="hash")
    nf.dataset([test], tmp_path / "test", settings, workers=1)
    content = json.loads((tmp_path / "test/coco/annotations/instances_val.json").read_text())
    seen = {each["id"] for each in content["images"] if each["environment"]["elevation_deg"] < 60}
    scenes.write(
        tmp_path / "found.json", [each for each in exact(content) if each["image_id"] in seen]
    )

    done = nameframe(
        *("evaluate", "test", "--predictions", "found.json", "--out", "scores"),
        *("--trained-on", "work/low/dataset"),
    )
    assert done.code == 0, done.err
    weak = [
        s
        for s in json.loads((tmp_path / "scores/evaluation.json").read_text())["slices"]
        if s["weak"]
    ]
    assert {each["by"] for each in weak} == {"elevation_deg", "viewpoint_elevation"}
    assert all(each["low"] > 50 for each in weak)
    assert {each["trained_share"] for each in weak if each["by"] == "viewpoint_elevation"} == {0}
    assert re.search("weak: viewpoint_elevation 75 to 90", done.out)

    job = nf.compile_scenario(tmp_path / "scores/next.yaml")
    assert job.name.startswith("low-next-")
    longer = job.plan.model_copy(update={"takes": 80})
    heights = np.array([each.environment["elevation_deg"] for each in play(longer, job.models)])
    assert 0.55 < (heights > 60).mean() < 0.95 and heights.max() > 80 and heights.min() < 50


def test_a_finish_that_is_missed_is_named_and_drawn_more_often(tmp_path):
    finishes = ["painted", "plastic", "rubber"]
    crates = {"class": "crate", "model": "builtin:box", "count": 4, "finish": finishes}
    camera = {"resolution": [64, 48], "position": [-4, 0, 7], "look_at": [0, 0, 0]}
    scenario = scenes.staged(crates, frames=14, camera=camera)
    file = scenes.write(tmp_path / "crates.yaml", scenario)
    settings = nf.DatasetSettings(format=["coco"], val_frac=0.9, split_strategy="hash")
    nf.dataset([scenes.captured(tmp_path, scenario)], tmp_path / "photos", settings, workers=1)
    content = json.loads((tmp_path / "photos/coco/annotations/instances_val.json").read_text())
    seen = [n for n in content["annotations"] if n["attributes"]["finish"] != "rubber"]
    result = scored(tmp_path, exact({"annotations": seen}), scenario=file)
    assert [(each.by, each.value, each.ap) for each in result.weak] == [("finish", "rubber", 0)]
    job = nf.compile_scenario(tmp_path / "out/next.yaml")
    longer = job.plan.model_copy(update={"takes": 20})
    drawn = [spawn.drawn["finish"] for each in play(longer, {}) for spawn in each.spawns]
    assert 0.7 < drawn.count("rubber") / len(drawn) < 1
