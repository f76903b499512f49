"""Labels that a trainer accepts, and that are still wrong or useless."""

from collections import Counter

import numpy as np

from nameframe_core.derive.validate.samples import Format, Notes, Sample

_TINY_SIDE_PX = 1.9  # under the 2 px that Ultralytics keeps, less what rounding takes off
_TINY_LONG_SIDE_PX = 2.9
_OVERHANG_SHARE = 0.01
_DUPLICATE_IOU = 0.95
_KEYPOINT_MARGIN_SHARE = 0.25  # of the box's longer side
_KEYPOINT_MARGIN_PX = 4
_ROWS_AT_ONCE = 64


def check_quality(dataset: Format, notes: Notes) -> None:
    for name, count in Counter(dataset.class_names).items():
        if count > 1 or not name.strip():
            notes.on_whole("class_names", dataset.file, f'has {count} class(es) named "{name}"')
    for sample in dataset.samples:
        if sample.sound and sample.size_wh and len(sample.boxes_xywh):
            _check_boxes(sample, np.array(sample.size_wh), dataset, notes)
            if sample.picture.signature and not sample.picture.signature.spread:
                notes.on_image("blank_image", sample, "is one flat colour, and has labels")


def _check_boxes(sample: Sample, size: np.ndarray, dataset: Format, notes: Notes) -> None:
    start, sides = sample.boxes_xywh[:, :2], sample.boxes_xywh[:, 2:]
    end, slack = start + sides, 1 + _OVERHANG_SHARE * size
    flat = (sides <= 0).any(axis=1)
    away = ~flat & ((end <= 0) | (start >= size)).any(axis=1)
    real = ~flat & ~away
    tiny = (sides.min(axis=1) < _TINY_SIDE_PX) | (sides.max(axis=1) < _TINY_LONG_SIDE_PX)
    overhangs = ((start < -slack) | (end > size + slack)).any(axis=1)
    for check, wrong, text in (
        ("degenerate_box", flat, "has no area"),
        ("degenerate_box", away, "lies wholly outside the picture"),
        ("box_outside_image", real & overhangs, "reaches outside the picture"),
        ("tiny_box", real & tiny, "is tiny"),
        ("duplicate_box", real & _repeats(sample.boxes_xywh), "repeats another box"),
    ):
        if wrong.any():
            rows = np.flatnonzero(wrong).tolist()
            x, y, w, h = sample.boxes_xywh[rows[0]]
            name = dataset.class_name(sample.classes[rows[0]])
            what = f"the {name} of {w:.4g} x {h:.4g} px at ({x:.0f}, {y:.0f})"
            where = f" in {sample.path.name}" if dataset.kind == "coco" else ""
            notes.on_image(check, sample, f": {what}{where} {text}", sample.label_file, tuple(rows))


def _repeats(boxes_xywh: np.ndarray) -> np.ndarray:
    """Which boxes all but coincide with an earlier one, of any class."""
    order = np.argsort(boxes_xywh[:, 0])
    start, sides = boxes_xywh[order, :2], boxes_xywh[order, 2:]
    end, area = start + sides, sides[:, 0] * sides[:, 1]
    # A box that begins further to the right than this cannot cover enough of one.
    reach = np.searchsorted(
        start[:, 0], start[:, 0] + (1.01 - _DUPLICATE_IOU) * sides[:, 0], "right"
    )
    found = np.zeros(len(area), bool)
    for first in range(0, len(area), _ROWS_AT_ONCE):
        rows = slice(first, first + _ROWS_AT_ONCE)
        near = slice(first, reach[rows].max())
        low = np.maximum(start[rows, None], start[near])
        overlap = np.maximum(np.minimum(end[rows, None], end[near]) - low, 0)
        shared = overlap[..., 0] * overlap[..., 1]
        same = (shared > 0) & (shared > _DUPLICATE_IOU * (area[rows, None] + area[near] - shared))
        a, b = np.nonzero(np.triu(same, 1))
        found[np.maximum(order[first + a], order[first + b])] = True
    return found


def keypoint_fault(
    points_px: np.ndarray, flags: np.ndarray, box_xywh: np.ndarray, size_wh: tuple[int, int]
) -> tuple[str, str] | None:
    """The check that one instance's keypoints fail, and what to say."""
    if len(odd := flags[(flags != 0) & (flags != 1) & (flags != 2)]):
        return "bad_keypoints", f"has a keypoint of visibility {odd[0]:g}, not 0, 1 or 2"
    # A hidden keypoint may lie anywhere: the box holds only what can be seen.
    seen = points_px[flags == 2]
    if ((seen < -1) | (seen > np.add(size_wh, 1))).any():
        return "bad_keypoints", "has a visible keypoint outside the picture"
    margin = _KEYPOINT_MARGIN_PX + _KEYPOINT_MARGIN_SHARE * box_xywh[2:].max()
    if ((seen < box_xywh[:2] - margin) | (seen > box_xywh[:2] + box_xywh[2:] + margin)).any():
        return "keypoint_off_object", "has a visible keypoint far outside its box"
    return None
