"""Read one COCO annotation, and say whether pycocotools would use it as meant."""

import math
from collections.abc import Iterator
from operator import mul
from typing import Any

import numpy as np

from nameframe_core.derive.validate.quality import keypoint_fault
from nameframe_core.dump.rle import Masks

Box = tuple[float, float, float, float]
Fault = tuple[str, str]  # the check, and what to say

_MASK_SLACK_PX = 2
_MASK_SLACK_SHARE = 0.1  # of the box's side: people draw the two separately
_AREA_RATIO = 1.5


def is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < 1e15  # which no NaN is


def read_box(annotation: dict[str, Any]) -> Box | None:
    box = annotation.get("bbox")
    if isinstance(box, list) and len(box) == 4 and all(map(is_number, box)):
        return box[0], box[1], box[2], box[3]
    return None


def faults(
    annotation: dict[str, Any], size_wh: tuple[int, int] | None, keypoints: int, overlaid: bool
) -> Iterator[Fault]:
    """What is wrong with an annotation whose category declares `keypoints` keypoints.

    In an `overlaid` image, a box only has to hold its mask.
    """
    box = read_box(annotation)
    if box is None:
        given = annotation.get("bbox")
        yield "malformed_annotation", f"needs a `bbox` of four numbers, and has {given!r:.50}"
        return
    if not is_number(annotation.get("area")):
        yield "malformed_annotation", "has no number for `area`, which evaluation reads"
    if annotation.get("iscrowd") not in (0, 1):
        yield "malformed_annotation", "has no `iscrowd` of 0 or 1, which evaluation reads"
    if size_wh is None:
        return
    mask_area = None
    if segmentation := annotation.get("segmentation"):
        try:
            mask_area, mask_box = _measure(segmentation, size_wh)
        except ValueError as error:
            yield "malformed_annotation", f"has a bad `segmentation`: {error}"
            return
        if not mask_area and min(box[2:]) > _MASK_SLACK_PX:
            yield "mask_box_mismatch", f"has the box {_shown(box)} and an empty mask"
            return
        if mask_area and _apart(box, mask_box, overlaid):
            yield "mask_box_mismatch", f"has the box {_shown(box)}, its mask {_shown(mask_box)}"
            return
    yield from _area_faults(annotation.get("area"), box, mask_area)
    if annotation.get("keypoints"):
        yield from _keypoint_faults(annotation, box, size_wh, keypoints)


def _measure(segmentation: Any, size_wh: tuple[int, int]) -> tuple[float, Box]:
    """The area and the box of a mask in any of COCO's three forms."""
    width, height = size_wh
    if isinstance(segmentation, dict):
        size, counts = segmentation.get("size"), segmentation.get("counts")
        if size != [height, width]:
            raise ValueError(f"its `size` is {size!r:.30}, and the image's is {[height, width]}")
        is_list = isinstance(counts, list) and all(map(is_number, counts))
        if not is_list and not isinstance(counts, str):
            raise ValueError("its `counts` are neither a string nor a list of numbers")
        mask = Masks.decode([segmentation["counts"]], width, height)
        return int(mask.areas()[0]), tuple(mask.boxes_xywh()[0].tolist())
    if not isinstance(segmentation, list) or not all(isinstance(p, list) for p in segmentation):
        raise ValueError("it must be RLE, or a list of polygons that are each a list")
    if len(segmentation[0]) < 6:  # pycocotools tells the form from the first one alone
        raise ValueError("its first polygon has fewer than three points")
    area, xs, ys = 0.0, [], []
    for x, y in map(_coordinates, segmentation):
        if len(x) > 2:
            area += abs(sum(map(mul, x, y[1:] + y[:1])) - sum(map(mul, y, x[1:] + x[:1]))) / 2
        xs += x
        ys += y
    left, top = min(xs), min(ys)
    return area, (left, top, max(xs) - left, max(ys) - top)


def _coordinates(polygon: list[Any]) -> tuple[list[float], list[float]]:
    """As lists: most polygons are too short to repay numpy's calls."""
    if not set(map(type, polygon)) <= {int, float} or not is_number(sum(map(abs, polygon))):
        raise ValueError("a polygon must be a flat list of numbers")
    if len(polygon) % 2:
        raise ValueError("a polygon has an odd number of coordinates")
    return polygon[::2], polygon[1::2]


def _apart(box: Box, mask_box: Box, may_be_larger: bool) -> bool:
    for axis in (0, 1):
        slack = max(_MASK_SLACK_PX, _MASK_SLACK_SHARE * box[axis + 2])
        start = box[axis] - mask_box[axis]
        end = start + box[axis + 2] - mask_box[axis + 2]
        if (max(start, -end) if may_be_larger else max(abs(start), abs(end))) > slack:
            return True
    return False


def _area_faults(area: Any, box: Box, mask_area: float | None) -> Iterator[Fault]:
    if not is_number(area) or min(box[2:]) <= 0:
        return
    # Many tools write the box's area even beside a mask, so anything between the two will do.
    box_area, edge = box[2] * box[3], 2 * (box[2] + box[3])
    least = mask_area / _AREA_RATIO - edge if mask_area else 0
    if area <= max(least, 0) or area > box_area * _AREA_RATIO + edge:
        yield "wrong_area", f"has `area` {area:g}, and covers {mask_area or box_area:g} pixels"


def _keypoint_faults(
    annotation: dict[str, Any], box: Box, size_wh: tuple[int, int], declared: int
) -> Iterator[Fault]:
    values = annotation["keypoints"]
    if not isinstance(values, list) or len(values) % 3 or not all(map(is_number, values)):
        yield "malformed_annotation", "needs three numbers for each of its `keypoints`"
        return
    if declared and len(values) != 3 * declared:
        yield "malformed_annotation", f"has {len(values) // 3} keypoints, its category {declared}"
        return
    points = np.array(values, float).reshape(-1, 3)
    labelled = int(np.count_nonzero(points[:, 2]))
    if fault := keypoint_fault(points[:, :2], points[:, 2], np.array(box), size_wh):
        yield fault
    elif annotation.get("num_keypoints") != labelled:
        given = annotation.get("num_keypoints", "missing")
        yield "bad_keypoints", f"has {labelled} labelled keypoints, and `num_keypoints` is {given}"


def _shown(box: Box) -> str:
    return str([math.floor(value + 0.5) for value in box])
