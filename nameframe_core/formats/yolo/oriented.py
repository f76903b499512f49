"""YOLO's oriented boxes: the four corners of the least rectangle round each mask."""

import numpy as np

from nameframe_core.base.errors import InputError
from nameframe_core.formats.images import Size
from nameframe_core.formats.records import Label
from nameframe_core.formats.rectangles import label_outline, least_rectangle, row_outline
from nameframe_core.formats.writer import Photograph, Row, Sample
from nameframe_core.formats.yolo.writer import Yolo


class YoloObb(Yolo):
    columns = ("rle", "polygons")

    def numbers(self, sample: Sample, row: Row) -> str:
        return _corners(row_outline(sample, row), sample.record.size)

    def label_numbers(self, photograph: Photograph, label: Label) -> str:
        if (points := label_outline(label, photograph.size_wh)) is None:
            raise InputError(
                f'The yolo-obb format needs masks or corners, and a "{label.class_name}" in the '
                f"photograph {photograph.name} has only a box. Use yolo or coco with these."
            )
        return _corners(points, photograph.size_wh)


def _corners(points: np.ndarray, size_wh: Size) -> str:
    """A corner may lie outside the image, but Ultralytics drops one whose box would not fit it."""
    corners = least_rectangle(points) / size_wh
    low, high = corners.min(axis=0), corners.max(axis=0)
    if (high - low).max() > 1 or abs(low + high - 1).max() > 1:
        (left, top), (right, bottom) = np.clip([points.min(axis=0), points.max(axis=0)], 0, size_wh)
        corners = np.array([(left, top), (right, top), (right, bottom), (left, bottom)]) / size_wh
    return " ".join(f"{value:z.7f}" for value in corners.ravel().tolist())
