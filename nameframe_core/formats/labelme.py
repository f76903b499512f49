"""Read LabelMe: a JSON file of shapes for each image. One label in one group is an object."""

import base64
import math
import re
from collections import defaultdict
from typing import Any

import cv2
import numpy as np
from pydantic import BaseModel, Field, FiniteFloat

from nameframe_core.base import limits
from nameframe_core.base.documents import parse_record
from nameframe_core.dump.images import decode_image, image_size
from nameframe_core.dump.rle import encode_patch
from nameframe_core.formats.per_image import LabelFiles, polygon_label
from nameframe_core.formats.records import IGNORED_CLASS, Fault, Label, LabelledImage

LABELME_FILES = LabelFiles(".json", re.compile(rb'"imagePath"\s*:'))

_CIRCLE = np.exp(2j * np.pi * np.arange(32) / 32)
_OUTLINES = ("polygon", "rectangle", "oriented_rectangle", "rotation")


class _Shape(BaseModel, coerce_numbers_to_str=True):
    label: str
    points: list[tuple[FiniteFloat, FiniteFloat]]
    shape_type: str | None = None  # early versions have only polygons
    group_id: int | str | None = None
    mask: str | None = None  # a PNG in base64, whose corner is the first point

    def outline(self) -> list[float]:
        """Empty for a line or a point."""
        kind, points = self.shape_type or "polygon", self.points
        if len(points) == 2 and kind in ("rectangle", "mask", "circle"):
            (x0, y0), (x1, y1) = points
            if kind == "circle":
                rim = complex(x0, y0) + math.dist(*points) * _CIRCLE
                return rim.view(float).tolist()
            grown = kind == "mask"  # its second point is its last pixel
            return [x0, y0, x1 + grown, y0, x1 + grown, y1 + grown, x0, y1 + grown]
        return [v for point in points for v in point] * (kind in _OUTLINES and len(points) > 2)


class _File(BaseModel):
    shapes: list[_Shape]
    imagePath: str = ""
    imageWidth: int | None = Field(default=None, le=limits.IMAGE_SIDE_PX)
    imageHeight: int | None = Field(default=None, le=limits.IMAGE_SIDE_PX)


def parse_labelme(image: LabelledImage, text: str) -> str:
    try:
        content = parse_record(text.encode(), _File)
    except ValueError as error:
        raise ValueError(f": {error}") from None
    if content.imageWidth and content.imageHeight:
        image.size_wh = content.imageWidth, content.imageHeight
    objects: dict[Any, list[tuple[int, _Shape]]] = defaultdict(list)
    others = []
    for key, shape in enumerate(content.shapes, 1):
        if shape.outline() and shape.label != "_background_":
            group = key if shape.group_id is None else (shape.label, shape.group_id)
            objects[group].append((key, shape))
        else:
            others.append((key, shape))
    keypoints: dict[Any, dict[str, tuple[float, ...]]] = defaultdict(dict)
    for key, shape in others:
        owners = [g for g in objects if isinstance(g, tuple) and g[1] == shape.group_id]
        if shape.shape_type == "point" and len(owners) == len(shape.points) == 1:
            keypoints[owners[0]][shape.label] = (*shape.points[0], 2)
        else:
            what = f'{image.place(key)} is a {shape.shape_type} named "{shape.label}"'
            image.faults.append(Fault("shape_without_box", image.label_file, what))
    image.labels = [
        _label(shapes[0][0], [shape for _, shape in shapes], image)._replace(keypoints=keypoints[g])
        for g, shapes in objects.items()
    ]
    return content.imagePath


def _label(key: int, shapes: list[_Shape], image: LabelledImage) -> Label:
    label = polygon_label(shapes[0].label, key, [shape.outline() for shape in shapes])
    if label.class_name == "__ignore__":
        label = label._replace(class_name=IGNORED_CLASS, crowd=True)
    if all(shape.shape_type == "rectangle" for shape in shapes):
        return label._replace(polygons=())  # a box, and no mask
    if all(shape.shape_type != "mask" for shape in shapes):
        return label
    if image.size_wh is None or min(image.size_wh) < 1:
        raise ValueError(f"needs `imageWidth` and `imageHeight` for the mask of shape {key}")
    whole = np.zeros(image.size_wh[::-1], np.uint8)
    for shape, ring in zip(shapes, label.rings(), strict=True):
        if shape.shape_type != "mask":
            cv2.fillPoly(whole, [(ring - 0.5).round().clip(-1e6, 1e6).astype(np.int32)], 1)
            continue
        x, y = map(int, shape.points[0])
        try:
            data = base64.b64decode(shape.mask or "")
            width, height = image_size(data)
            place = whole[y : y + height, x : x + width]
            if min(x, y) < 0 or place.shape != (height, width):
                raise ValueError("leaves the image")
            place |= decode_image(data).any(axis=2)
        except ValueError as error:
            raise ValueError(f": the mask of shape {key} {error}") from None
    return label._replace(polygons=(), rle=encode_patch(whole > 0, 0, 0, *image.size_wh))
