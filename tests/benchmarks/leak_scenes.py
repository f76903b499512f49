"""Datasets of real images for the leak benchmark, each with the truth about its held-out images."""

import json
import re
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path

import cv2
import numpy as np

from tests.support.copies import ALTERATIONS

SAMPLES = Path(__file__).parents[3] / "shared/samples"
_NO_BOXES = np.empty((0, 5))


@dataclass
class Dataset:
    """Written as YOLO, with names that say nothing. Boxes are class and xywh, in fractions."""

    root: Path
    # For each held-out file: its kind, and whether it leaks. None may be judged either way.
    truth: dict = field(default_factory=dict)

    def add(self, split, image, boxes, kind="", leaks=None):
        data = image.read_bytes() if isinstance(image, Path) else cv2.imencode(".jpg", image)[1]
        stem = sha256(data).hexdigest()[:16]
        for folder in ("images", "labels"):
            (self.root / folder / split).mkdir(parents=True, exist_ok=True)
        (file := self.root / f"images/{split}/{stem}.jpg").write_bytes(data)
        rows = (f"{c:.0f} {x + w / 2} {y + h / 2} {w} {h}\n" for c, x, y, w, h in boxes.tolist())
        (self.root / f"labels/{split}/{stem}.txt").write_text("".join(rows))
        names = [f"class{n}" for n in range(14)]
        (self.root / "data.yaml").write_text(
            f"train: images/train\nval: images/val\nnames: {names}"
        )
        if split == "val":
            self.truth[file] = kind, leaks


def _yolo_boxes(image):
    text = Path(str(image).replace("/images/", "/labels/")).with_suffix(".txt").read_text()
    boxes = np.array(text.split(), float).reshape(-1, 5)
    boxes[:, 1:3] -= boxes[:, 3:] / 2
    return boxes


def _coco(folder):
    listed = json.loads(next(folder.glob("*.json")).read_text())
    for image in listed["images"]:
        size = [image["width"], image["height"]] * 2
        own = [a for a in listed["annotations"] if a["image_id"] == image["id"]]
        rows = [[a["category_id"], *np.divide(a["bbox"], size)] for a in own]
        yield folder / image["file_name"], np.reshape(rows, (-1, 5))


def handheld_video(dataset):
    """A held-out frame leaks if the frame before or after it is in train."""
    frames = {}
    for file in sorted((SAMPLES / "handheld_video").glob("*/images/*.jpg")):
        video, number = re.match(r"(.*)_mp4-(\d+)_", file.name).groups()
        frames[file] = video, int(number)
    trained = {frame for file, frame in frames.items() if file.parts[-3] == "train"}
    for file, (video, number) in frames.items():
        is_next = bool({(video, number - 1), (video, number + 1)} & trained)
        split = "train" if file.parts[-3] == "train" else "val"
        dataset.add(split, file, _yolo_boxes(file), "next frame", is_next or None)


def fixed_camera(dataset):
    """A board is clean if no training board has half of its pieces, in class and place."""
    train = list(_coco(SAMPLES / "fixed_camera/train"))
    for file, boxes in train:
        dataset.add("train", file, boxes)
    for file, boxes in _coco(SAMPLES / "fixed_camera/valid"):
        is_valid = len(boxes) and all(_shared(boxes, other) < 0.5 for _, other in train)
        dataset.add("val", file, boxes, "other pieces", False if is_valid else None)


def _shared(a, b):
    low = np.maximum(a[:, None, 1:3], b[:, 1:3])
    high = np.minimum(a[:, None, 1:3] + a[:, None, 3:], b[:, 1:3] + b[:, 3:])
    both = (high - low).clip(0).prod(axis=2)
    ious = both / (a[:, None, 3:].prod(axis=2) + b[:, 3:].prod(axis=1) - both)
    return ((ious > 0.5) & (a[:, :1] == b[:, 0])).any(axis=1).mean()


def copies(dataset):
    """Altered copies of photographs, with labels and without, and unrelated photographs."""
    unlabelled = sorted((SAMPLES / "backgrounds").glob("*.jpg"))
    desk = sorted((SAMPLES / "real_photos/images/val").glob("*.jpg"))[50:]
    rng = np.random.default_rng(1)
    photographs = [(f, _NO_BOXES) for f in unlabelled[20:]] + [(f, _yolo_boxes(f)) for f in desk]
    for number, (file, boxes) in enumerate(photographs):
        dataset.add("train", file, boxes)
        if number < 20 or number % 10 == 0:
            for kind, alter in ALTERATIONS.items():
                dataset.add("val", *alter(cv2.imread(str(file)), boxes, rng), kind, True)
    for file in unlabelled[:20]:
        dataset.add("val", file, _NO_BOXES, "unrelated", False)


DATASETS = handheld_video, fixed_camera, copies
