"""Formats of one dataset should hold the same images, in the same splits, with the same boxes."""

from copy import copy

import numpy as np

from nameframe_core.derive.validate.index import DatasetIndex, FaultLog, ImageEntry
from nameframe_core.formats.provenance import Export
from nameframe_core.formats.records import SPLITS, WITHOUT_BOXES

_SLACK_PX = 1.5  # tools differ by a pixel on where a box ends


def check_agreement(datasets: list[DatasetIndex], export: Export | None, log: FaultLog) -> None:
    """Compare each format with the first. Unless we wrote both, only what they share counts."""
    for other in datasets[1:]:
        if export or other.kind != datasets[0].kind:
            _compare(datasets[0], other, export, log)


def _compare(
    first: DatasetIndex, other: DatasetIndex, export: Export | None, log: FaultLog
) -> None:
    is_ours = export is not None
    shared = set(first.class_names) & set(other.class_names)
    has_boxes = other.kind not in WITHOUT_BOXES
    lone = sorted(set(first.class_names) ^ set(other.class_names))
    if is_ours and has_boxes and lone and other.name != "yolo-pose":
        text = f'and {log.name(first.file)} differ in their classes, such as "{lone[0]}"'
        log.on_whole("formats_disagree", other.file, text)
    by_key = {sample.key: sample for sample in first.samples}
    filled = {sample.split for sample in first.samples}
    lost = {fault.image for fault in log.by_check.get("orphan_label", [])}
    for sample in other.samples:
        counterpart = by_key.get(sample.key)
        if counterpart is None:
            elsewhere = (by_key.get((split, *sample.key[1:])) for split in reversed(SPLITS))
            moved = next(filter(None, elsewhere), None)
            if moved and (is_ours or moved.info.digest == sample.info.digest):
                text = f"is in {sample.split}, and in {first.name} it is in {moved.split}"
                log.on_image("formats_disagree", sample, text)
            elif is_ours and sample.split in filled and sample.key not in lost:
                log.on_image("formats_disagree", sample, f"is not in {first.name}")
        elif not (sample.valid and counterpart.valid):
            continue
        elif sample.info.digest != counterpart.info.digest:
            if is_ours:
                log.on_image(
                    "formats_disagree", sample, f"differs from {log.name(counterpart.path)}"
                )
        elif has_boxes and sample.size_wh and sample.size_wh == counterpart.size_wh:
            # yolo-seg has only masks, which an overlay can leave smaller than their boxes.
            from_masks = "yolo-seg" in (first.name, other.name)
            if from_masks and export and sample.stem in export.real_stems:
                continue  # its boxes and masks were drawn apart, and COCO's check compares them
            if from_masks and export and sample.stem in export.overlaid:
                if other.name == "yolo-seg":
                    sample = _widened(sample, counterpart)
                else:
                    counterpart = _widened(counterpart, sample)
            _compare_boxes((first, counterpart), (other, sample), shared, log)


def _widened(masks: ImageEntry, boxes: ImageEntry) -> ImageEntry:
    """The first, with the second's box in each row where that holds its own."""
    if len(masks.classes) != len(boxes.classes):
        return masks
    inside = ((_corners(masks) - _corners(boxes)) * (1, 1, -1, -1) >= -_SLACK_PX).all(axis=1)
    widened = copy(masks)
    widened.set_labels(masks.classes, np.where(inside[:, None], boxes.boxes_xywh, masks.boxes_xywh))
    return widened


def _compare_boxes(
    a: tuple[DatasetIndex, ImageEntry],
    b: tuple[DatasetIndex, ImageEntry],
    shared: set[str],
    log: FaultLog,
) -> None:
    for (dataset, sample), (other, counterpart) in ((a, b), (b, a)):
        names, others = (
            np.array([d.class_name(index) for index in s.classes.tolist()], object)
            for d, s in ((dataset, sample), (other, counterpart))
        )
        corners, theirs = _corners(sample), _corners(counterpart)
        if np.array_equal(names, others) and (np.abs(corners - theirs) <= _SLACK_PX).all():
            return
        rows = tuple(
            row
            for row, name in enumerate(names)
            if name in shared
            and not (np.abs(theirs[others == name] - corners[row]).max(axis=1) <= _SLACK_PX).any()
        )
        if rows:
            text = (
                f"has a {names[rows[0]]} in {sample.path.name} "
                f"that {log.name(counterpart.label_file)} does not have there"
            )
            log.on_image("formats_disagree", sample, text, sample.label_file, rows)
            text = f"lacks a {names[rows[0]]} that {dataset.name} has in {counterpart.path.name}"
            log.on_image("formats_disagree", counterpart, text, counterpart.label_file)
            return


def _corners(sample: ImageEntry) -> np.ndarray:
    start = sample.boxes_xywh[:, :2]
    return np.hstack([start, start + sample.boxes_xywh[:, 2:]])
