"""Labels that a trainer accepts, and that are still wrong or useless."""

from collections.abc import Callable, Iterator

import cv2
import numpy as np

from nameframe_core.dump.rle import decode_mask
from nameframe_core.formats.records import Fault, Label, LabelledImage

_TINY_SIDE_PX = 1.9  # under the 2 px that Ultralytics keeps, less what rounding takes off
_TINY_LONG_SIDE_PX = 2.9
_OVERHANG_SHARE = 0.01
_DUPLICATE_IOU = 0.95
_DUPLICATE_MASK_IOU, _SHAPE_GRID = 0.7, 64
_KEYPOINT_MARGIN_SHARE = 0.25  # of the box's longer side
_KEYPOINT_MARGIN_PX = 4
_ROWS_AT_ONCE = 64


def label_faults(image: LabelledImage, labels: list[Label], boxes: np.ndarray) -> Iterator[Fault]:
    """`labels` are the image's own, less crowds, and the faults' rows count those."""
    if image.size_wh is None:
        return
    if image.info.signature and not image.info.signature.spread:
        yield Fault("blank_image", image.path, "is one flat colour, and has labels")
    for row, label in enumerate(labels):
        if label.keypoints and (found := _keypoint_fault(label, image.size_wh)):
            text = f"{image.place(label.key)} {found[1]}"
            yield Fault(found[0], image.label_file, text, rows=(row,))
    start, sides, size = boxes[:, :2], boxes[:, 2:], np.array(image.size_wh)
    end, slack = start + sides, 1 + _OVERHANG_SHARE * size
    flat = (sides <= 0).any(axis=1)
    away = ~flat & ((end <= 0) | (start >= size)).any(axis=1)
    real = ~flat & ~away
    tiny = (sides.min(axis=1) < _TINY_SIDE_PX) | (sides.max(axis=1) < _TINY_LONG_SIDE_PX)
    overhangs = ((start < -slack) | (end > size + slack)).any(axis=1)
    size_wh = image.size_wh
    repeats = _repeats(boxes, lambda a, b: _have_one_shape(labels[a], labels[b], size_wh))
    for check, wrong, text in (
        ("degenerate_box", flat, "has no area"),
        ("degenerate_box", away, "lies wholly outside the image"),
        ("box_outside_image", real & overhangs, "reaches outside the image"),
        ("tiny_box", real & tiny, "is tiny"),
        ("duplicate_box", real & repeats, "repeats another box"),
    ):
        if wrong.any():
            rows = np.flatnonzero(wrong).tolist()
            (x, y, w, h), name = boxes[rows[0]], labels[rows[0]].class_name
            what = f"the {name} of {w:.4g} x {h:.4g} px at ({x:.0f}, {y:.0f})"
            where = f" in {image.path.name}" * (image.label_file.stem != image.path.stem)
            yield Fault(check, image.label_file, f": {what}{where} {text}", rows=tuple(rows))


def _repeats(boxes_xywh: np.ndarray, confirm: Callable[[int, int], bool]) -> np.ndarray:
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
        for earlier, later in np.sort([order[first + a], order[first + b]], axis=0).T.tolist():
            found[later] = found[later] or confirm(earlier, later)
    return found


def _have_one_shape(a: Label, b: Label, size_wh: tuple[int, int]) -> bool:
    """Objects that cross, as two oriented boxes can, share their box and little else."""
    if not all(label.polygons or label.rle is not None for label in (a, b)):
        return True
    corner, sides = np.array(a.box[:2]), np.array(a.box[2:])
    masks = np.zeros((2, _SHAPE_GRID, _SHAPE_GRID), np.uint8)
    for mask, label in zip(masks, (a, b), strict=True):
        for ring in label.rings():
            points = ((ring - corner) / sides * _SHAPE_GRID).clip(-1e4, 1e4)
            cv2.fillPoly(mask, [points.astype(np.int32)], 1)
        if label.rle is not None:
            whole = decode_mask(label.rle, size_wh)
            cells = corner + (np.arange(_SHAPE_GRID)[:, None] + 0.5) / _SHAPE_GRID * sides
            x, y = cells.clip(0, np.subtract(size_wh, 1)).astype(int).T
            mask[:] = whole[np.ix_(y, x)]
    return bool(masks.all(axis=0).sum() >= _DUPLICATE_MASK_IOU * masks.any(axis=0).sum())


def _keypoint_fault(label: Label, size_wh: tuple[int, int]) -> tuple[str, str] | None:
    """The check that its keypoints fail, and what to say."""
    points = label.keypoints.values()
    if odd := [flag for _, _, flag in points if flag not in (0, 1, 2)]:
        return "bad_keypoints", f"has a keypoint of visibility {odd[0]:g}, not 0, 1 or 2"
    # A hidden keypoint may lie anywhere: the box holds only what can be seen.
    seen = [(x, y) for x, y, flag in points if flag == 2]
    if any(not (-1 <= x <= size_wh[0] + 1 and -1 <= y <= size_wh[1] + 1) for x, y in seen):
        return "bad_keypoints", "has a visible keypoint outside the image"
    left, top, w, h = label.box
    margin = _KEYPOINT_MARGIN_PX + _KEYPOINT_MARGIN_SHARE * max(w, h)
    if any(max(left - x, x - left - w, top - y, y - top - h) > margin for x, y in seen):
        return "keypoint_off_object", "has a visible keypoint far outside its box"
    return None
