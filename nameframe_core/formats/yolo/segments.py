"""YOLO segmentation: one polygon for each instance, shaped for the way Ultralytics fills it."""

import cv2
import numpy as np

from nameframe_core.base.errors import InputError
from nameframe_core.dump.rle import Masks
from nameframe_core.formats.images import Size
from nameframe_core.formats.records import Label
from nameframe_core.formats.writer import Photograph, Row, Sample
from nameframe_core.formats.yolo.writer import Yolo

_INSET = 0.01
_MAX_PAIRS = 1 << 18


class YoloSeg(Yolo):
    columns = ("rle",)

    def numbers(self, sample: Sample, row: Row) -> str:
        size, frame = sample.record.size, sample.frame
        if frame.dump.header.has_given_labels:
            label = Label(row["class"], (0, 0, 0, 0), polygons=row["polygons"], rle=row["rle"])
            return _given(label, size, f"{frame.dump.name}/{frame.name}")
        box = [row[key] for key in "xywh"]
        points = _polygon(Masks.decode([row["rle"]], *size).patch(0, box)) + box[:2]
        return _fractions(points, size)

    def label_numbers(self, photograph: Photograph, label: Label) -> str:
        return _given(label, photograph.size_wh, photograph.name)


def _given(label: Label, size: Size, image_name: str) -> str:
    if label.polygons:
        return _fractions(_bridged(label.rings()).clip(0, size), size)
    mask = Masks.decode([] if label.rle is None else [label.rle], *size)
    if label.rle is None or not mask.areas()[0]:
        raise InputError(
            f'The yolo-seg format needs masks, and a "{label.class_name}" in the photograph '
            f"{image_name} has only a box. Use yolo or coco with these photographs."
        )
    box = mask.boxes_xywh()[0].tolist()
    return _fractions(_polygon(mask.patch(0, box)) + box[:2], size)


def _fractions(points: np.ndarray, size_wh: Size) -> str:
    return " ".join(f"{value:.7f}" for value in (points / size_wh).ravel().tolist())


def _polygon(patch: np.ndarray) -> np.ndarray:
    """Ultralytics fills every pixel that a polygon touches, so this runs through pixel centres.

    It also takes the box from the polygon. Points on the outermost pixels therefore move to the
    far side of those pixels, or every box would be one pixel short.
    """
    size = np.array(patch.shape[::-1])
    if size.min() == 1:
        return np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * (size - 2 * _INSET) + _INSET
    mask = np.ascontiguousarray(patch).view(np.uint8)
    rings = cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
    pixels = _bridged([ring[:, 0].astype(np.int64) for ring in rings])
    pixels = np.pad(pixels, ((0, max(0, 3 - len(pixels))), (0, 0)), mode="edge")
    return np.select([pixels == 0, pixels == size - 1], [_INSET, size - _INSET], pixels + 0.5)


def _bridged(rings: list[np.ndarray]) -> np.ndarray:
    """Join fragments and holes into one ring, each by the shortest way there and back."""
    joined, *others = sorted(rings, key=len, reverse=True)
    others.sort(key=lambda ring: ((joined - ring[0]) ** 2).sum(axis=1).min())
    for ring in others:
        step = int(np.sqrt(len(joined) * len(ring) / _MAX_PAIRS)) + 1
        gaps = ((joined[::step, None] - ring[None, ::step]) ** 2).sum(axis=2)
        a, b = (step * int(n) for n in np.unravel_index(gaps.argmin(), gaps.shape))
        joined = np.concatenate([joined[: a + 1], ring[b:], ring[: b + 1], joined[a:]])
    return joined
