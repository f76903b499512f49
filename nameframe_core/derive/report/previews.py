"""A frame with its labels drawn on it."""

from collections.abc import Sequence

import cv2
import numpy as np

from nameframe_core.derive.drawing import Mark, annotate
from nameframe_core.derive.label.ledger import Row
from nameframe_core.dump.colors import class_color
from nameframe_core.dump.reader import Frame
from nameframe_core.dump.records import Color, Header
from nameframe_core.dump.rle import Masks, decode_mask

COLUMNS = ("class", "x", "y", "w", "h", "rle", "keypoints")
_REJECTED = (150, 150, 150)
_MAX_CAPTIONS = 30


def thing_colors(header: Header) -> dict[str, Color]:
    """Not the dump's own class colours, which may be too dark to see, or nearly alike."""
    return {name: class_color(number) for number, name in enumerate(header.things)}


def mask_owners(frame: Frame, rows: Sequence[Row]) -> np.ndarray:
    """For each pixel, its row's place from 1, or 0. Given masks may overlap, or be absent."""
    width, height = size = frame.record.size
    if frame.dump.header.has_given_labels:
        owners = np.zeros((height, width), np.int32)
        for number, row in sorted(enumerate(rows, 1), key=lambda n: -n[1]["w"] * n[1]["h"]):
            if row["rle"]:
                owners[decode_mask(row["rle"], size)] = number
            for polygon in row["polygons"]:
                cv2.fillPoly(owners, [polygon.reshape(-1, 2).astype(np.int32)], (number,))
        return owners
    masks = Masks.decode([row["rle"] for row in rows], width, height)
    numbers = np.repeat(np.arange(1, len(rows) + 1, dtype=np.int32), np.diff(masks.first))
    steps = np.zeros(width * height + 1, np.int32)
    np.add.at(steps, masks.spans[:, 0], numbers)
    np.subtract.at(steps, masks.spans[:, 1], numbers)
    return steps[:-1].cumsum(dtype=np.int32).reshape(width, height).T


def preview(frame: Frame, rows: Sequence[Row], rgb: np.ndarray | None = None) -> np.ndarray:
    """Kept things take their class's colour. Rejected ones are grey, and name their rule."""
    colors, owners = thing_colors(frame.dump.header), mask_owners(frame, rows)
    if rgb is None:
        rgb = frame.rgb() if frame.entry.image else frame.identity()
    rgb, marks = rgb.copy(), []
    limbs = {c.name: c.keypoints.skeleton for c in frame.dump.header.classes if c.keypoints}
    for row in rows:
        color = _REJECTED if row["rejected"] else colors[row["class"]]
        box = row["x"], row["y"], row["w"], row["h"]
        caption = row["rejected"] or row["class"]
        caption = caption if len(rows) <= _MAX_CAPTIONS else ""
        keypoints, skeleton = row["keypoints"] or (), limbs.get(row["class"], ())
        marks.append(Mark(box, caption, color, keypoints=keypoints, skeleton=skeleton))
    tints, covered = np.reshape([mark.color for mark in marks], (-1, 3)), owners > 0
    rgb[covered] = rgb[covered] * 0.75 + tints[owners[covered] - 1] * 0.25
    return annotate(rgb, marks)
