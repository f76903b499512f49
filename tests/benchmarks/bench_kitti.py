"""Does a detector that has seen only our street find the cars in KITTI's photographs?

It renders the example `street_drive`, trains on it, and scores by KITTI's rules. That takes
about an hour of one core. What is done is kept, with its CPU time, so a second run goes on
from there.

python -m tests.benchmarks.bench_kitti [SCENARIO]
"""

import contextlib
import io
import json
import sys
from importlib.resources import files
from pathlib import Path

import numpy as np
import onnxruntime
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from tests.benchmarks.timing import CACHE, cpu_minutes
from tests.support.outside import SHARED

SAMPLE = SHARED / "samples/kitti_street/training"
DRIVE = files("nameframe_core.scenario") / "examples/street_drive.yaml"
# Each class, with those that count neither for it nor against it.
CLASSES = {"Car": ("Van", "DontCare"), "Pedestrian": ("Person_sitting", "DontCare")}
LEAST_HEIGHT_PX, TARGET, MOST_MINUTES = 25, 0.6, 120


def truth(photographs, kind):
    notes = []
    for number, photograph in enumerate(photographs):
        rows = (SAMPLE / f"label_2/{photograph.stem}.txt").read_text().splitlines()
        for name, *values in map(str.split, rows):
            left, top, right, bottom = map(float, values[3:7])
            if name in (kind, *CLASSES[kind]):
                box = [left, top, right - left, bottom - top]
                ignored = name != kind or box[3] <= LEAST_HEIGHT_PX
                own = {"id": len(notes) + 1, "image_id": number, "category_id": 1, "bbox": box}
                notes.append(own | {"area": box[2] * box[3], "iscrowd": int(ignored)})
    images = [{"id": number} for number in range(len(photographs))]
    coco = COCO()
    coco.dataset = {"info": {}, "images": images, "annotations": notes, "categories": [{"id": 1}]}
    coco.createIndex()
    return coco


def detections(model, photographs):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model / "model.onnx", options)
    names = json.loads(session.get_modelmeta().custom_metadata_map["classes"])
    for number, photograph in enumerate(photographs):
        found = session.run(None, {"image": np.asarray(Image.open(photograph).convert("RGB"))})
        for (left, top, right, bottom), score, kind in zip(
            *(a.tolist() for a in found), strict=True
        ):
            if score > 0 and bottom - top > LEAST_HEIGHT_PX:
                box = [left, top, right - left, bottom - top]
                own = {"image_id": number, "category_id": 1, "bbox": box, "score": score}
                yield own | {"name": names[kind]}


def scores(photographs, found, kind):
    """AP50, AP at KITTI's own IoU of 0.7, and the number of objects."""
    with contextlib.redirect_stdout(io.StringIO()):
        coco = truth(photographs, kind)
        scoring = COCOeval(coco, coco.loadRes([n for n in found if n["name"] == kind]), "bbox")
        scoring.evaluate()
        scoring.accumulate()
    precision = scoring.eval["precision"][:, :, 0, 0, -1].mean(axis=1)
    return precision[0], precision[4], sum(not n["iscrowd"] for n in coco.anns.values())


def main(scenario=DRIVE):
    (home := CACHE / f"kitti-{Path(scenario).stem}").mkdir(parents=True, exist_ok=True)
    steps = {
        "capture": (Path(scenario).absolute(), "dump"),
        "dataset": (
            *("dump", "dataset", "--format", "kitti", "--amodal-boxes", "--val-frac", 0),
            *("--classes", "car,person", "--min-visibility", 0.15, "--min-size", 6),
        ),
        "train": ("dataset", "model", "--size", 938),
    }
    file = home / "minutes.json"
    minutes = json.loads(file.read_text()) if file.exists() else {}
    for command, words in steps.items():
        if command not in minutes:
            minutes[command] = cpu_minutes(home, command, *words, "--workers", 1)
            file.write_text(json.dumps(minutes))
        print(f"{command}: {minutes[command]:.1f} CPU minutes")
    photographs = sorted((SAMPLE / "image_2").iterdir())
    found = list(detections(home / "model", photographs))
    (home / "detections.json").write_text(json.dumps(found))
    results = {kind: scores(photographs, found, kind) for kind in CLASSES}
    for kind, (ap50, ap70, count) in results.items():
        print(f"{kind}: AP50 {ap50:.3f}, AP70 {ap70:.3f}, of {count}")
    return results["Car"][0] >= TARGET and sum(minutes.values()) <= MOST_MINUTES


if __name__ == "__main__":
    sys.exit(int(not main(*sys.argv[1:])))
