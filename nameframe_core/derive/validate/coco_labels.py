"""Read the annotations of one image of a COCO file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from nameframe_core.derive.validate.coco_annotations import Box, Fault, faults, read_box
from nameframe_core.derive.validate.coco_stream import Place, fetch, is_id

# An image's annotations, its size if that is known, and whether it is overlaid.
Listed = tuple[list[Place], tuple[int, int] | None, bool]


class Labels(NamedTuple):
    classes: list[int]
    boxes_xywh: list[Box]
    faults: list[tuple[Any, Fault, tuple[int, ...]]]  # with the annotation's id, and its box's row


def read_labels(
    file: Path, categories: Mapping[Any, tuple[int, int]], has_masks: bool, image: Listed
) -> Labels:
    """`categories` gives, by id, a class's index and how many keypoints it has."""
    places, size_wh, overlaid = image
    labels = Labels([], [], [])
    for annotation in fetch(file, places):
        category = annotation.get("category_id")
        index, keypoints = categories.get(category if is_id(category) else None, (-1, 0))
        found = list(faults(annotation, size_wh, keypoints, overlaid))
        if index < 0:
            found.append(("unknown_class", f"has the unlisted category {category!r:.40}"))
        if has_masks and not annotation.get("segmentation"):
            found.append(("partial_masks", "has no mask, and most others have"))
        rows: tuple[int, ...] = ()
        if (box := read_box(annotation)) and annotation.get("iscrowd") != 1:
            rows = (len(labels.boxes_xywh),)
            labels.classes.append(index)
            labels.boxes_xywh.append(box)
        labels.faults.extend((annotation["id"], fault, rows) for fault in found)
    return labels
