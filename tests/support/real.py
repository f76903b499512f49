"""The truth of a small set of photographs, and how `--real` exports are read back."""

import numpy as np
from PIL import Image, ImageOps

from tests.support import datasets
from tests.support.datasets import NAMES
from tests.support.foreign import rectangles

OURS = ("ball", "crate", "cone")  # not the photographs' order
TRUTH = {
    f"real_{stem}.png": sorted((NAMES[label], *box) for label, *box in rows)
    for _, stem, _, rows in datasets.frames()
}


def map_list(count=6):
    return [rectangles(seed) for seed in range(count)]


def yolo_boxes(out, names=OURS):
    found = {}
    for image in out.glob("yolo/images/val/*"):
        size = np.tile(ImageOps.exif_transpose(Image.open(image)).size, 2)
        rows = (out / f"yolo/labels/val/{image.stem}.txt").read_text().splitlines()
        found[image.name] = []
        for label, *values in map(str.split, rows):
            x, y, w, h = np.array(values, float) * size
            found[image.name].append((names[int(label)], *map(round, (x - w / 2, y - h / 2, w, h))))
    return {name: sorted(boxes) for name, boxes in found.items()}
