"""Formats of one dataset should hold the same images, in the same splits, with the same boxes."""

from copy import copy

import numpy as np

from nameframe_core.derive.validate.export import Export
from nameframe_core.derive.validate.samples import SPLITS, Format, Notes, Sample

_SLACK_PX = 1.5  # tools differ by a pixel on where a box ends


def check_agreement(datasets: list[Format], export: Export | None, notes: Notes) -> None:
    """Compare each format with the first. Unless we wrote both, only what they share counts."""
    for other in datasets[1:]:
        if export or other.kind != datasets[0].kind:
            _compare(datasets[0], other, export, notes)


def _compare(first: Format, other: Format, export: Export | None, notes: Notes) -> None:
    is_ours = export is not None
    shared = set(first.class_names) & set(other.class_names)
    has_boxes = other.kind != "semantic"
    lone = sorted(set(first.class_names) ^ set(other.class_names))
    if is_ours and has_boxes and lone and other.name != "yolo-pose":
        text = f'and {notes.name(first.file)} differ in their classes, such as "{lone[0]}"'
        notes.on_whole("formats_disagree", other.file, text)
    by_key = {sample.key: sample for sample in first.samples}
    filled = {sample.split for sample in first.samples}
    lost = {note.image for note in notes.by_check.get("orphan_label", [])}
    for sample in other.samples:
        twin = by_key.get(sample.key)
        if twin is None:
            elsewhere = (by_key.get((split, *sample.key[1:])) for split in reversed(SPLITS))
            moved = next(filter(None, elsewhere), None)
            if moved and (is_ours or moved.picture.digest == sample.picture.digest):
                text = f"is in {sample.split}, and in {first.name} it is in {moved.split}"
                notes.on_image("formats_disagree", sample, text)
            elif is_ours and sample.split in filled and sample.key not in lost:
                notes.on_image("formats_disagree", sample, f"is not in {first.name}")
        elif not (sample.sound and twin.sound):
            continue
        elif sample.picture.digest != twin.picture.digest:
            if is_ours:
                notes.on_image("formats_disagree", sample, f"differs from {notes.name(twin.path)}")
        elif has_boxes and sample.size_wh and sample.size_wh == twin.size_wh:
            # yolo-seg has only masks, which an overlay can leave smaller than their boxes.
            from_masks = "yolo-seg" in (first.name, other.name)
            if from_masks and export and sample.stem in export.real_stems:
                continue  # its boxes and masks were drawn apart, and COCO's check compares them
            if not (from_masks and export and sample.stem in export.overlaid):
                _compare_boxes((first, twin), (other, sample), shared, notes)
            elif other.name == "yolo-seg":
                _compare_boxes((first, twin), (other, _widened(sample, twin)), shared, notes)
            else:
                _compare_boxes((first, _widened(twin, sample)), (other, sample), shared, notes)


def _widened(masks: Sample, boxes: Sample) -> Sample:
    """The first, with the second's box in each row where that holds its own."""
    if len(masks.classes) != len(boxes.classes):
        return masks
    inside = ((_corners(masks) - _corners(boxes)) * (1, 1, -1, -1) >= -_SLACK_PX).all(axis=1)
    widened = copy(masks)
    widened.set_labels(masks.classes, np.where(inside[:, None], boxes.boxes_xywh, masks.boxes_xywh))
    return widened


def _compare_boxes(
    a: tuple[Format, Sample], b: tuple[Format, Sample], shared: set[str], notes: Notes
) -> None:
    for (dataset, sample), (other, twin) in ((a, b), (b, a)):
        names, others = (
            np.array([d.class_name(index) for index in s.classes.tolist()], object)
            for d, s in ((dataset, sample), (other, twin))
        )
        corners, theirs = _corners(sample), _corners(twin)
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
                f"that {notes.name(twin.label_file)} does not have there"
            )
            notes.on_image("formats_disagree", sample, text, sample.label_file, rows)
            text = f"lacks a {names[rows[0]]} that {dataset.name} has in {twin.path.name}"
            notes.on_image("formats_disagree", twin, text, twin.label_file)
            return


def _corners(sample: Sample) -> np.ndarray:
    start = sample.boxes_xywh[:, :2]
    return np.hstack([start, start + sample.boxes_xywh[:, 2:]])
