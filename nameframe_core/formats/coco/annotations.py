"""Read the annotations of one image, and say whether pycocotools would use them as meant."""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from operator import mul
from typing import Any, NamedTuple

from nameframe_core.dump.rle import Masks
from nameframe_core.formats.coco.stream import Place, fetch, id_text, is_number
from nameframe_core.formats.records import UNKNOWN_CLASS, Box, Fault, Label, LabelledImage

_Problem = tuple[str, str, bool]  # the check, what to say, and whether it is blocking
_Measured = dict[str, tuple[float, Box]]  # areas and boxes, by their masks' `counts`

_MASK_SLACK_PX = 2
_MASK_SLACK_SHARE = 0.1  # of the box's side: people draw the two separately
_AREA_RATIO = 1.5


class Category(NamedTuple):
    id: Any
    name: str
    keypoints: list[str]


def read_labels(
    categories: Mapping[str, Category],
    has_masks: bool,
    has_keypoints: bool,
    task: tuple[LabelledImage, Any, list[Place], bool],
) -> LabelledImage:
    """`task` is an image, its id, its annotations, and whether it is overlaid."""
    (image, image_id, places, overlaid), labels = task, list[Label]()
    annotations = list(fetch(image.label_file, places))
    measured = _measure_rles(annotations, image.size_wh)
    for annotation in annotations:
        given, count = annotation.get("category_id"), len(labels)
        category = categories.get(id_text(given)) or Category(None, UNKNOWN_CLASS, [])
        if not has_masks and annotation.get("segmentation") == [[]]:
            annotation = annotation | {"segmentation": None}  # what some tools write beside a box
        problems = list(_read(annotation, category, image.size_wh, overlaid, measured, labels))
        if category.id is None or category.id != given:
            text = f"has the unlisted category {given!r:.40}"
            problems.append(("unknown_class", text, category.id is None))
        if (owner := annotation.get("image_id")) != image_id:
            text = f"is for image {owner!r:.40}, and its id is {image_id!r:.40}"
            problems.append(("orphan_label", text, False))
        if has_masks and not annotation.get("segmentation"):
            problems.append(("partial_masks", "has no mask, and most others have", False))
        if has_keypoints and category.keypoints and not annotation.get("keypoints"):
            problems.append(("bad_keypoints", "has no `keypoints`, which evaluation reads", False))
        for check, text, blocking in problems:
            text, rows = f"{image.place(annotation.get('id'))} {text}", range(count, len(labels))
            image.faults.append(Fault(check, image.label_file, text, blocking, tuple(rows)))
    image.labels = labels or image.labels
    return image


def _read(
    annotation: dict[str, Any],
    category: Category,
    size_wh: tuple[int, int] | None,
    overlaid: bool,
    measured: _Measured,
    labels: list[Label],
) -> Iterator[_Problem]:
    """Add its label, if it has a box. In an `overlaid` image, a box only has to hold its mask."""
    malformed, given, area = "malformed_annotation", annotation.get("bbox"), annotation.get("area")
    if not (box := _box(given)):
        yield malformed, f"needs a `bbox` of four numbers, and has {given!r:.50}", True
        return
    if not is_number(area):
        yield malformed, "has no number for `area`, which evaluation reads", False
        area = None
    if annotation.get("iscrowd") not in (0, 1):
        yield malformed, "has no `iscrowd` of 0 or 1, which evaluation reads", False
    polygons, rle, keypoints, mask_area = [], None, {}, None
    if (mask := annotation.get("segmentation")) and size_wh:
        try:
            mask_area, mask_box = _measure(mask, size_wh, measured)
        except ValueError as error:
            yield malformed, f"has a bad `segmentation`: {error}", mask != [[]]
        else:
            rle = mask["counts"] if isinstance(mask, dict) else None
            polygons = [polygon for polygon in mask if len(polygon) >= 6] if rle is None else []
            is_empty = not mask_area and min(box[2:]) > _MASK_SLACK_PX
            if is_empty or (mask_area and _apart(box, mask_box, overlaid)):
                text = " and an empty mask" if is_empty else f", its mask {_shown(mask_box)}"
                yield "mask_box_mismatch", f"has the box {_shown(box)}{text}", False
                mask_area = None
    if area is not None and _is_wrong_area(area, box, mask_area):
        text = f"has `area` {area:g}, and covers {mask_area or box[2] * box[3]:g} pixels"
        yield "wrong_area", text, False
    if values := annotation.get("keypoints"):
        names = category.keypoints
        if not isinstance(values, list) or len(values) % 3 or not _are_numbers(values):
            yield malformed, "needs three numbers for each of its `keypoints`", True
        elif names and len(values) != 3 * len(names):
            yield malformed, f"has {len(values) // 3} keypoints, its category {len(names)}", True
        else:
            names = names or [f"keypoint_{n}" for n in range(len(values) // 3)]
            keypoints = {name: values[3 * n : 3 * n + 3] for n, name in enumerate(names)}
            count, stated = sum(map(bool, values[2::3])), annotation.get("num_keypoints", "missing")
            if stated != count:
                text = f"has {count} labelled keypoints, and `num_keypoints` is {stated}"
                yield "bad_keypoints", text, False
    key, crowd = annotation.get("id"), annotation.get("iscrowd") in (1, "1")
    if (amodal := _box(annotation.get("amodal_bbox"))) and min(amodal[2:]) <= 0:
        amodal = None  # a placeholder
    labels.append(Label(category.name, box, key, crowd, polygons, rle, area, keypoints, amodal))


def _box(given: Any) -> Box | None:
    is_box = isinstance(given, list) and len(given) == 4 and all(map(is_number, given))
    return tuple(given) if is_box else None


def _measure_rles(annotations: list[dict[str, Any]], size_wh: tuple[int, int] | None) -> _Measured:
    """All at once, which takes little longer than one. If any is broken, none is measured here."""
    masks = (annotation.get("segmentation") for annotation in annotations)
    texts = [m["counts"] for m in masks if isinstance(m, dict) and isinstance(m.get("counts"), str)]
    if texts and size_wh:
        with suppress(ValueError):
            decoded = Masks.decode(texts, *size_wh)
            areas, boxes = decoded.areas().tolist(), map(tuple, decoded.boxes_xywh().tolist())
            return dict(zip(texts, zip(areas, boxes, strict=True), strict=True))
    return {}


def _measure(segmentation: Any, size_wh: tuple[int, int], measured: _Measured) -> tuple[float, Box]:
    """The area and the box of a mask in any of COCO's three forms."""
    width, height = size_wh
    if isinstance(segmentation, dict):
        size, counts = segmentation.get("size"), segmentation.get("counts")
        if size != [height, width]:
            raise ValueError(f"its `size` is {size!r:.30}, and the image's is {[height, width]}")
        if isinstance(counts, str) and counts in measured:
            return measured[counts]
        is_list = isinstance(counts, list) and _are_numbers(counts)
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


def _are_numbers(values: list[Any]) -> bool:
    return set(map(type, values)) <= {int, float} and is_number(sum(map(abs, values)))


def _coordinates(polygon: list[Any]) -> tuple[list[float], list[float]]:
    """As lists: most polygons are too short to repay numpy's calls."""
    if not _are_numbers(polygon):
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


def _is_wrong_area(area: float, box: Box, mask_area: float | None) -> bool:
    # Many tools write the box's area even beside a mask, so anything between the two will do.
    box_area, edge = box[2] * box[3], 2 * (box[2] + box[3])
    least = mask_area / _AREA_RATIO - edge if mask_area else 0
    return min(box[2:]) > 0 and not max(least, 0) < area <= box_area * _AREA_RATIO + edge


def _shown(box: Box) -> str:
    return str([math.floor(value + 0.5) for value in box])
