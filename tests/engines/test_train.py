"""The reference detector, with real PyTorch, DINOv2 and onnxruntime, at a small size."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import dagster as dg
import numpy as np
import onnxruntime
import pytest
from PIL import Image

import nameframe_core as nf
from nameframe_assets.instance import open_instance
from nameframe_core.derive.train import onnx_file, tasks
from nameframe_core.pipeline.workspace import Workspace
from tests.support import scenes
from tests.support.archive import configure

GUIDE = Path(__file__).parents[2] / "docs/guides/detector.md"
SMALL = {"size": 112, "epochs": 8, "refiner_epochs": 2}


def shapes(frames, **fields):
    place = {"count": 1, "region": [[-2.5, -2.5], [2.5, 2.5]], "height": {"uniform": [1.3, 2]}}
    actors = [place | {"class": name, "model": f"builtin:{name}"} for name in ("sphere", "cone")]
    camera = {"resolution": [128, 96], "position": [-6, 0, 5], "look_at": [0, 0, 0], "fov_deg": 65}
    return scenes.staged(*actors, camera=camera, frames=frames, **fields)


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    """A workspace that has been through `backfill`, with other frames as its photographs."""
    folder = tmp_path_factory.mktemp("loop")
    root, other = folder / "work", shapes(12, seed=9)
    other["camera"]["resolution"] = [300, 200]
    nf.capture(scenes.write(root / "scenarios/shapes.yaml", shapes(80)), root / "shapes/dump")
    settings = nf.DatasetSettings(format=["yolo"], val_frac=0.8, split_strategy="sequential")
    nf.dataset([scenes.captured(folder, other)], folder / "photos", settings)
    configure(root, train=SMALL, evaluate={"dataset": "../photos", "fail_under": 0.7})
    command = [Path(sys.executable).with_name("nameframe"), "backfill", "--workspace", root]
    done = subprocess.run([*command, "--workers", "1"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return root


def test_a_workspace_trains_and_scores_each_version(work, nameframe):
    result = json.loads((work / "collection/evaluation/evaluation.json").read_text())
    assert (
        result["ap50"] > 0.7 and result["ap"] > 0.4 and set(result["classes"]) == {"sphere", "cone"}
    )
    model = json.loads((work / "collection/model/model.json").read_text())
    assert model["refiner_epoch"] and model["ap"] > max(each["ap"] for each in model["history"])
    with open_instance(Workspace(work)) as instance:
        [event] = instance.get_latest_materialization_events([dg.AssetKey("evaluation")]).values()
    facts = event.asset_materialization.metadata
    assert facts["ap50"] == dg.FloatMetadataValue(result["ap50"])  # which Dagster plots
    assert facts["version"].value == nf.versions(work)[-1].version

    configure(work, train=SMALL, evaluate={"dataset": "../photos", "metric": "ap", "fail_under": 1})
    now = nf.status(work).collection
    assert (now["model"].state, now["evaluation"].state) == ("fresh", "failed")
    configure(work, evaluate={"fail_under": 0.5})
    assert "Add `train: {}`" in nameframe("status", "--workspace", work).err
    configure(work)
    assert not {"model", "evaluation"} & nf.status(work).collection.keys()


def test_the_manuals_example_runs_it_with_onnxruntime_alone(work, tmp_path):
    [example] = re.findall(r"```python\n(.*?onnxruntime.*?)```", GUIDE.read_text(), re.S)
    assert len(example.splitlines()) <= 10
    shutil.copytree(work / "collection/model", tmp_path / "model")
    image = min(work.parent.glob("photos/yolo/images/val/*"))
    shutil.copy(image, tmp_path / "photo.jpg")
    guard = "\nimport sys; assert not {'torch', 'nameframe_core'} & {*sys.modules}"
    done = subprocess.run(
        [sys.executable, "-c", example + guard], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    rows = (work.parent / f"photos/yolo/labels/val/{image.stem}.txt").read_text().splitlines()
    for kind, x, y, *_ in (map(float, row.split()) for row in rows):
        line = next(
            line
            for line in done.stdout.splitlines()
            if line.startswith(("sphere", "cone")[int(kind)])
        )
        left, top, right, bottom = map(float, re.findall(r"[\d.]+", line)[-4:])
        assert ((left + right) / 2, (top + bottom) / 2) == pytest.approx((300 * x, 200 * y), abs=10)
    assert str(GUIDE.parents[2]).encode() not in (tmp_path / "model/model.onnx").read_bytes()


def test_the_onnx_file_gives_numbers_for_every_row(work):
    session = onnxruntime.InferenceSession(work / "collection/model/model.onnx")
    for file in work.parent.glob("photos/yolo/images/val/*"):
        outputs = session.run(None, {"image": np.asarray(Image.open(file).convert("RGB"))})
        assert all(np.isfinite(each).all() for each in outputs)


def test_an_interrupted_run_resumes_to_the_same_weights_and_never_opens_val(
    work, tmp_path, monkeypatch
):
    def weights(detector, *_):
        return b"".join(each.numpy().tobytes() for each in detector.state_dict().values())

    monkeypatch.setattr(onnx_file, "to_onnx", weights)
    dataset = shutil.copytree(work / "published/yolo", tmp_path / "boxes")
    for image in sorted(dataset.glob("images/train/*"))[14:]:
        image.unlink()
        (dataset / f"labels/train/{image.stem}.txt").unlink()
    for image in dataset.glob("images/val/*"):
        image.write_bytes(b"not to be read")
    settings = nf.TrainSettings(size=56, epochs=3, refiner_epochs=2, device="cpu")
    score, epochs = tasks._scores, []

    def stopping(*given):
        epochs.append(given)
        if len(epochs) in (2, 6, 8):  # in the head, in the refiner, and in its decoder
            raise KeyboardInterrupt
        return score(*given)

    whole = nf.train(dataset, tmp_path / "whole", settings, workers=1)
    monkeypatch.setattr(tasks, "_scores", stopping)
    for _ in range(3):
        with pytest.raises(KeyboardInterrupt):
            nf.train(dataset, tmp_path / "resumed", settings, workers=1)
    assert nf.train(dataset, tmp_path / "resumed", settings, workers=1) == whole
    assert nf.train(dataset, tmp_path / "resumed", settings, workers=1) == whole
    assert len(epochs) == 9 and len(whole.refiner_history) == 3
    assert (
        len({(tmp_path / each / "model.onnx").read_bytes() for each in ("whole", "resumed")}) == 1
    )
    assert sorted(each.name for each in tmp_path.iterdir()) == ["boxes", "resumed", "whole"]


def test_what_cannot_be_trained_or_scored_is_said(work, nameframe, tmp_path):
    (tmp_path / "empty").mkdir()
    published, model = work / "published", work / "collection/model"
    for words, said in (
        (["train", work.parent / "photos", "m"], "Training needs 10 images"),
        (["train", published, "m", "--backbone", "empty"], "config.json cannot be read"),
        (["train", published, published / "m"], "inside the dataset"),
        (["evaluate", published, "--model", "empty"], "--predictions"),
    ):
        done = nameframe(*words)
        assert done.code == 2 and said in done.err
    result = nf.evaluate(published, settings=nf.EvaluateSettings(split="train"), model=model)
    assert "was trained on" in result.notes[0]
