"""Does the street look like one to a detector that has seen only photographs?

Needs `pip install torch transformers timm`, and downloads facebook/detr-resnet-50.

python -m tests.benchmarks.bench_detector [TOWNS]
"""

import sys
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow.parquet as pq
import torch
from PIL import Image
from transformers import DetrForObjectDetection

import nameframe_core as nf
from tests.support import scenes

LEAST_HEIGHT_PX, LEAST_IOU, LEAST_SCORE, MOST_HIDDEN = 40, 0.5, 0.5, 0.05
TARGETS = {"car": 0.7, "person": 0.6}
RESOLUTION = [960, 540]
FIRST_SEED = 100


def town(seed):
    """One daytime still from above a sidewalk, and one from a car in the traffic."""
    scenario = scenes.junction(RESOLUTION, seed=seed, frames=1, sequence=None)
    hero = {"class": "car", "model": "builtin:sedan", "name": "hero", "autopilot": True}
    riding = {"attach_to": "hero", "position": [1.2, 0, 1.6], "look_at": [20, 0, 1]}
    return scenario | {
        "render": {"samples": 16},
        "environment": {"time_of_day": "day"},
        "actors": [*scenario["actors"], hero],
        "cameras": [riding | {"resolution": RESOLUTION, "fov_deg": 70}],
    }


def detector():
    model = DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50").eval()

    def detect(image):
        """The class and the box (left, top, right, bottom) of each detection, surest first."""
        values = (np.array(image) / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
        with torch.no_grad():
            found = model(torch.tensor(values, dtype=torch.float32).permute(2, 0, 1)[None])
        scores, classes = found.logits[0].softmax(-1)[:, :-1].max(-1)
        centres, sizes = (
            found.pred_boxes[0].numpy().reshape(-1, 2, 2).transpose(1, 0, 2) * image.size
        )
        boxes = np.c_[centres - sizes / 2, centres + sizes / 2]
        sure = [n for n in scores.argsort(descending=True).tolist() if scores[n] >= LEAST_SCORE]
        return [(model.config.id2label[int(classes[n])], boxes[n]) for n in sure]

    return detect


def iou(box, row):
    other = np.array([row["x"], row["y"], row["x"] + row["w"], row["y"] + row["h"]])
    shared = (np.minimum(box[2:], other[2:]) - np.maximum(box[:2], other[:2])).clip(0).prod()
    return shared / ((box[2:] - box[:2]).prod() + row["w"] * row["h"] - shared)


def matched(detections, rows):
    """The ids that are found. Each detection can find only one."""
    found = set()
    for name, box in detections:
        free = [row for row in rows if row["class"] == name and row["actor_id"] not in found]
        best = max(free, key=lambda row: iou(box, row), default=None)
        if best and iou(box, best) >= LEAST_IOU:
            found.add(best["actor_id"])
    return found


def groups(row):
    """The counts to which a labelled thing belongs."""
    clear, tall = row["occlusion"] <= MOST_HIDDEN, row["h"] > LEAST_HEIGHT_PX
    wanted = {"unoccluded, over 40 px": clear and tall, "unoccluded": clear, "over 40 px": tall}
    return [(row["class"], name) for name, belongs in wanted.items() if belongs]


def main(towns=8):
    detect, present, found = detector(), Counter(), Counter()
    for seed in range(FIRST_SEED, FIRST_SEED + towns):
        with TemporaryDirectory() as folder:
            dump = scenes.captured(Path(folder), town(seed))
            nf.label(dump, Path(folder, "labels"))
            ledger = pq.read_table(Path(folder, "labels/instances")).to_pylist()
            for frame in sorted((dump / "frames").iterdir()):
                rows = [r for r in ledger if r["frame"] == frame.name and not r["rejected"]]
                hits = matched(detect(Image.open(frame / "rgb.png")), rows)
                for row in rows:
                    present.update(groups(row))
                    found.update(groups(row) if row["actor_id"] in hits else ())
    for (name, group), count in sorted(present.items()):
        if name in TARGETS:
            hits, target = found[name, group], TARGETS[name]
            print(f"{name}, {group}: {hits} of {count}, {hits / count:.0%} (target {target:.0%})")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
