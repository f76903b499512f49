"""`evaluate` reads what Ultralytics' own validator saves, and gives about its score."""

import shutil

import pytest
import torch
import yaml
from ultralytics import YOLO
from ultralytics.models.yolo.detect import DetectionValidator
from ultralytics.nn.tasks import DetectionModel

import nameframe_core as nf


class Knowing(DetectionValidator):
    """In place of a network's detections, it has two of every three labels."""

    def preprocess(self, batch):
        self.known = super().preprocess(batch)
        return self.known

    def postprocess(self, found):
        truths = (self._prepare_batch(n, self.known) for n in range(len(self.known["img"])))
        kept = ((each, torch.arange(len(each["cls"])) % 3 > 0) for each in truths)
        return [
            {"bboxes": each["bboxes"][own], "cls": each["cls"][own], "conf": own[own] * 0.9}
            for each, own in kept
        ]


def test_its_json_and_its_text_files_give_its_score(exported, tmp_path):
    dataset = shutil.copytree(exported, tmp_path / "dataset")  # it leaves a cache in there
    model = YOLO("yolov8n.yaml")
    names = yaml.safe_load((dataset / "yolo/data.yaml").read_text())["names"]
    model.model = DetectionModel("yolov8n.yaml", nc=len(names), verbose=False)
    saving = {"save_json": True, "save_txt": True, "save_conf": True, "plots": False}
    theirs = model.val(
        Knowing, data=dataset / "yolo/data.yaml", imgsz=160, project=tmp_path, workers=0, **saving
    )
    [json] = tmp_path.glob("*/predictions.json")
    ours = [nf.evaluate(dataset, predictions=each) for each in (json, json.with_name("labels"))]
    assert 0.3 < ours[0].ap50 < 0.9
    for result in ours:
        assert result.errors["false_alarms"] == result.errors["confusions"] == 0
        assert result.ap == pytest.approx(ours[0].ap50, abs=0.01)
        assert result.ap50 == pytest.approx(theirs.box.map50, abs=0.03)
