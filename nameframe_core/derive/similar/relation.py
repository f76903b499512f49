"""When two images are near-duplicates: they show the same objects in the same arrangement.

One is laid over the other. Then each box must show the same thing in both, which its label and its
pixels decide together, and what lies outside the boxes must not have been replaced.
"""

from collections.abc import Iterator
from enum import IntEnum
from functools import cached_property

import cv2
import numpy as np

from nameframe_core.derive.similar.alignment import (
    feature_transform,
    frame_transform,
    layout_correlations,
)
from nameframe_core.derive.similar.difference import Overlay
from nameframe_core.derive.similar.overlaps import best_ious
from nameframe_core.derive.similar.signatures import View

_SLACK = 1.5  # by which every tolerance widens for a likely match
_MIN_OVERLAP = 0.6
_SCENE_INLIERS, _COPY_INLIERS = 12, 40
_BLANK_SPREAD, _BLANK_TOLERANCE = 6, 2  # grey levels
# Differences of detail, from 0 for alike to 1 for unrelated.
_RIGID, _STILL, _ALIKE, _MAX_TYPICAL, _MAX_WHOLE = 0.03, 0.06, 0.15, 0.35, 0.45
_MIN_IOU, _TOUCHING_IOU = 0.5, 0.2
_OTHER_BOXES, _OTHER_BOXES_IF_FIXED = 0.25, 0.15  # the share of the boxes that may disagree
_MANY_BOXES = 3
_SPECKS, _MAX_CHANGED = 0.00045, 0.06  # shares of the pixels
_BACKGROUND_CELLS, _LONE_SHAPE_CELLS = 6, 36  # of 64
_GROW = np.array([-1, -1, 1, 1])
_TINY_PX, _SMALL_PX = 3, 12  # of a thumbnail
_SPECK_AREA = 20


class Match(IntEnum):
    """How closely two images are related. Each level includes those below it."""

    NONE = 0
    SCENE = 1  # one background, or one place from another viewpoint
    LIKELY = 2  # a near-duplicate if something else, such as the file names, says so too
    SAME = 3


def compare(a: View, b: View) -> Match:
    """The relation itself, which is symmetric. To search many images, use `search`."""
    if (b.signature.stored, b.boxes.tobytes()) < (a.signature.stored, a.boxes.tobytes()):
        a, b = b, a
    if a.signature.stored == b.signature.stored and not (len(a.boxes) and len(b.boxes)):
        return Match.SAME
    images = a.signature.thumbnail(), b.signature.thumbnail()
    blank = [view.signature.spread <= _BLANK_SPREAD for view in (a, b)]
    if any(blank):  # it has nothing but its colour, so for it brightness counts
        apart = np.abs(np.subtract(cv2.mean(images[0]), cv2.mean(images[1]))).max()
        is_same = all(blank) and apart <= _BLANK_TOLERANCE and np.array_equal(a.boxes, b.boxes)
        return Match.SAME if is_same else Match.NONE
    best = Match.NONE
    for pair, floor in _alignments(a, b, images):
        best = max(best, floor, pair.verdict() if pair else floor)
        if best is Match.SAME:
            break
    return best


def contains(frame: View, photograph: View) -> bool:
    """Whether a copy of the photograph, with its objects, lies behind the frame's own objects."""
    matrix, inliers = feature_transform(photograph.signature, frame.signature)
    if matrix is None or inliers < _SCENE_INLIERS:
        return False
    images = photograph.signature.thumbnail(), frame.signature.thumbnail()
    return _Pair(photograph, frame, images, matrix).shows(photograph)


def labels_overlap(a: View, b: View) -> bool:
    """A quick screen: false if both have boxes, and few lie near a box of their class."""
    if not (len(a.boxes) and len(b.boxes)):
        return True
    grown = [view.boxes[:, 1:] + 0.02 * _GROW for view in (a, b)]
    is_near = best_ious(grown[0], a.boxes[:, 0], grown[1], b.boxes[:, 0])[0] > 0.4
    return bool(is_near.sum() >= 0.6 * len(is_near))


def _alignments(
    a: View, b: View, images: tuple[np.ndarray, np.ndarray]
) -> Iterator[tuple["_Pair | None", Match]]:
    """The ways in which b might lie on a, the likeliest first, with what each proves by itself."""
    correlations = layout_correlations(a.signature, b.signature)

    def framed(form: int) -> _Pair:
        return _Pair(a, b, images, frame_transform(a.signature, b.signature, form), form)

    same_boxes = len(a.boxes) == len(b.boxes) > 0
    unmoved = framed(0) if correlations[0] > 0.75 or same_boxes else None
    # A fixed camera rules out the rest, as a tiled floor or a chessboard would fit them too.
    if unmoved and correlations[0] > 0.8 and unmoved.is_fixed_camera:
        yield unmoved, Match.SCENE
        return
    form = int(correlations.argmax())
    if form and correlations[form] > 0.97:
        yield framed(form), Match.NONE
    matrix, inliers = feature_transform(a.signature, b.signature)
    if matrix is not None:
        pair = _Pair(a, b, images, matrix)
        # Only a close copy overrules its labels, and a close copy has many features in common.
        is_hopeless = inliers < _COPY_INLIERS and pair.labels_differ
        yield None if is_hopeless else pair, Match(inliers >= _SCENE_INLIERS)
    if unmoved and (correlations[0] > 0.88 or unmoved.has_same_layout):
        yield unmoved, Match.NONE
    if form and 0.88 < correlations[form] <= 0.97 and matrix is None:
        yield framed(form), Match.NONE


class _Pair:
    """Two views under one transform. `form` is given if that maps frame onto frame."""

    def __init__(
        self,
        a: View,
        b: View,
        images: tuple[np.ndarray, np.ndarray],
        matrix: np.ndarray,
        form: int | None = None,
    ) -> None:
        if abs(np.linalg.det(matrix[:, :2])) > 1:
            a, b, images, matrix = b, a, images[::-1], cv2.invertAffineTransform(matrix)
        self._a, self._b, self._images, self._matrix, self._form = a, b, images, matrix, form

    @cached_property
    def overlay(self) -> Overlay:
        return Overlay(*self._images, self._matrix)

    @cached_property
    def _boxes(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Both views' boxes in the overlay, and each one's best IoU in its class and in any."""
        a, b = (v.boxes[:, 1:] * np.tile(v.signature.size_wh, 2) for v in (self._a, self._b))
        linear, shift = self._matrix[:, :2], self._matrix[:, 2]
        centres = ((a[:, :2] + a[:, 2:]) / 2 - 0.5) @ linear.T + shift + 0.5
        # The box of the turned ellipse, since that of the turned box would be too large.
        halves = np.sqrt(np.square(a[:, 2:] - a[:, :2]) @ np.square(linear.T)) / 2
        a = np.hstack([centres - halves, centres + halves])
        in_class, in_any = best_ious(a + _GROW, self._a.boxes[:, 0], b + _GROW, self._b.boxes[:, 0])
        return np.vstack([a, b]), in_class, in_any

    @cached_property
    def is_fixed_camera(self) -> bool:
        cells = self.overlay.rough.cells if self._form == 0 else np.empty(0)
        return len(cells) >= 24 and (cells < 0.1).mean() >= 0.6

    @property
    def _is_resampled(self) -> bool:
        """Whether one was zoomed, turned or mirrored, so that fine detail cannot be the same."""
        return bool(np.abs(self._matrix[:, :2] - np.eye(2)).max() > 0.06)

    @property
    def labels_differ(self) -> bool:
        """Whether both have boxes, and most of those that both could show have no counterpart."""
        if not (len(self._a.boxes) and len(self._b.boxes)):
            return False
        paired = self._boxes[1] >= 0.2
        return bool(paired.sum() < 1.2 * min(len(self._a.boxes), len(self._b.boxes)))

    @property
    def has_same_layout(self) -> bool:
        return self._form == 0 and bool(len(ious := self._boxes[1])) and ious.min() >= 0.85

    @property
    def _is_unmoved(self) -> bool:
        return self._form == 0 and self._boxes[1].min() > 0.97

    def verdict(self) -> Match:
        if self._is_relit():
            return Match.SAME
        if self._is_refuted():
            return Match.NONE
        if self._is_plain_copy() or self._agrees(1):
            return Match.SAME
        return Match.LIKELY if self._agrees(_SLACK) else Match.NONE

    def shows(self, photograph: View) -> bool:
        """Whether the photograph's boxes, or all of it if it has none, are in the other view."""
        boxes, split = self._boxes[0], len(self._a.boxes)
        its, others = boxes[:split], boxes[split:]
        if photograph is not self._a:
            its, others = others, its
        fine = Overlay(*self._images, self._matrix, others + 2 * _GROW).fine
        if (fine.cells < 0.15).sum() < 8:
            return False
        if not len(its):
            return fine.typical < 0.1 and fine.changed() < 0.01
        difference, strength, area = fine.within(its)
        seen = (area > 0.5 * (its[:, 2:] - its[:, :2]).prod(axis=1)) & (strength > 1)
        close = difference[seen] <= min(0.02 + 2 * fine.typical, 0.15)
        return bool(seen.any() and close.mean() >= 0.75)

    def _is_refuted(self) -> bool:
        """By what is quick to see."""
        boxes, ious, _ = self._boxes
        if self.overlay.overlap < _MIN_OVERLAP or (
            self._form is None and self.overlay.rough.typical > 0.9
        ):
            return True
        (difference, strength, _), seen = self.overlay.rough.within(boxes), self._seen
        least, share = np.full(len(boxes), 0.5), 0.5
        if self.is_fixed_camera:  # nothing is out of line, so less tells more
            least[strength > 5], share = 0.08 + 3 * self.overlay.rough.typical, 0.3
        return bool(((ious < 0.13) & (difference > least))[seen].sum() > share * seen.sum())

    def _is_plain_copy(self) -> bool:
        """A mirrored, turned or zoomed copy whose labels agree needs no closer look."""
        rough = self.overlay.rough
        if not self._is_resampled or len(rough.cells) < 24 or rough.typical >= _RIGID:
            return False
        if rough.cells.max() > 2 * _ALIKE or (len(self._seen) and not self._seen.any()):
            return False
        return (
            bool((self._boxes[1][self._seen] >= _MIN_IOU).all()) and rough.changed() <= _SPECKS / 2
        )

    @cached_property
    def _seen(self) -> np.ndarray:
        """Which boxes lie mostly where the views overlap."""
        boxes = np.rint(self._boxes[0])
        areas = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)
        return self.overlay.rough.within(boxes)[2] >= 0.4 * areas

    def _is_relit(self) -> bool:
        """Whether the labels are the very same, and outline things that are there in both."""
        if not self.has_same_layout:
            return False
        rough, boxes = self.overlay.rough, self._boxes[0][: len(self._a.boxes)]
        difference, strength, area = rough.within(boxes)
        # Any one box may agree by chance, and a speck often does.
        if len(alike := 1 - difference[area >= _SPECK_AREA]) >= _MANY_BOXES:
            is_textured = (strength > rough.strength).mean() >= 0.5
            return bool(is_textured and np.median(alike) > max(len(alike) ** -0.5, 0.3))
        if area.max() < _SMALL_PX**2 or not self._is_unmoved:
            return False
        # Other objects of one size have much the same outline, and many are framed in the centre.
        is_centred = np.abs(self._a.boxes[:, 1:3] + self._a.boxes[:, 3:] - 1).max() < 0.04
        inner, detail, _ = rough.within(0.75 * boxes + 0.25 * np.roll(boxes, 2, axis=1))
        agrees = difference < np.where((inner < 0.5) & (detail > 1), 0.6, 0.3 * (detail <= 1))
        return bool(
            (agrees & (strength > 1.3 * rough.strength)).all()
            and (not is_centred or (max(inner[0], difference[0]) < 0.3 and detail[0] > 1))
            and rough.whole > 0.1
            and rough.typical > 0.05
        )

    @cached_property
    def _support(self) -> int:
        """How many cells of the background agree."""
        fine = self.overlay.fine
        centres = (fine.cells_xyxy[:, None, :2] + fine.cells_xyxy[:, None, 2:]) / 2
        boxes = self._boxes[0] + 6 * _GROW
        covered = ((centres > boxes[:, :2]) & (centres < boxes[:, 2:])).all(axis=2).any(axis=1)
        return int((fine.cells[~covered] < 0.3).sum())

    def _agrees(self, slack: float) -> bool:
        fine, (boxes, ious, _) = self.overlay.fine, self._boxes
        if fine.typical > _MAX_TYPICAL * slack or fine.whole > _MAX_WHOLE * slack:
            return False
        seen, paired = self._seen, ious >= _MIN_IOU / slack
        count = int((paired & seen).sum()) // 2
        agrees = self._agreeing_boxes(paired, count, slack)
        spare = slack * (_OTHER_BOXES_IF_FIXED if self.is_fixed_camera else _OTHER_BOXES)
        if (~agrees[seen]).sum() > spare * seen.sum() or not self._is_proven(count, slack):
            return False
        if np.array_equal(self._a.boxes, self._b.boxes) and count < _MANY_BOXES:
            count = 0  # placeholders, or a fixture: they say nothing that the pixels do not
        return self._rest_agrees(boxes[paired & agrees & bool(count)] + 3 * _GROW, count, slack)

    def _agreeing_boxes(self, paired: np.ndarray, count: int, slack: float) -> np.ndarray:
        fine, (boxes, ious, any_ious) = self.overlay.fine, self._boxes
        difference, strength, _ = fine.within(boxes)
        size = np.sqrt((boxes[:, 2:] - boxes[:, :2]).prod(axis=1))
        # Labels that agree need little from the pixels, and the more of them the less.
        tolerance = slack * (0.4 if count < _MANY_BOXES else 0.8)
        if self._support < _BACKGROUND_CELLS:
            tolerance = slack * _ALIKE
        elif self.overlay.recoloured and fine.changed() < 0.04:
            tolerance = 1  # a change of hue can reverse an object's contrast
        agrees = paired & ((difference <= tolerance) | (size < _SMALL_PX))
        agrees |= (ious >= _TOUCHING_IOU / slack) & (difference <= _ALIKE * slack)
        # Pixels that agree closely overrule a label that is missing, or even of another class.
        conflict = any_ious > np.maximum(ious, 0.3)
        close = np.where(conflict, 0.012 + 1.5 * fine.typical, 0.03 + 2 * fine.typical)
        is_copy, is_flat = difference <= np.minimum(close, 0.25), strength < 0.7
        return np.asarray(agrees | (size >= _TINY_PX) & (is_copy | (is_flat & ~conflict)))

    def _is_proven(self, count: int, slack: float) -> bool:
        """Whether enough bears the transform out. A few shapes on a plain ground fit by chance."""
        fine, seen, overlap = self.overlay.fine, self._seen, self.overlay.overlap
        # Optical flow can bend one lone shape into another, so these must fit without it.
        rough = self.overlay.rough
        across, down = self._matrix[:, :2].T / np.hypot(*self._matrix[:, :2])[:, None]
        is_still = self._form or abs(across @ down) > 0.05
        is_still = is_still or (self._is_unmoved if count else self._form == 0)
        if (
            is_still
            and len(fine.cells) < _LONE_SHAPE_CELLS
            and rough.whole > _STILL * slack
            and rough.changed() > _SPECKS
        ):
            return False
        if self._support >= _BACKGROUND_CELLS:
            is_distinct = count > 0 or self._support >= 2 * _BACKGROUND_CELLS
        elif seen.sum() < 0.8 * len(seen) and overlap < 0.95:
            return False
        else:
            is_distinct = count >= 2 and fine.whole <= 0.12 * slack
        is_distinct = is_distinct or ((fine.cells < 0.3).sum() >= 14 and fine.whole < 0.06)
        shows_objects = seen.any() or not len(seen) or overlap >= 0.9
        return bool(shows_objects and (is_distinct or self._form is not None))

    def _rest_agrees(self, ignored: np.ndarray, count: int, slack: float) -> bool:
        """Whether nothing was replaced outside the `count` pairs of boxes that agree."""
        fine, recoloured = self.overlay.fine, self.overlay.recoloured
        if (changed := fine.changed(ignored)) > _MAX_CHANGED * slack**2:
            return False
        if self._is_resampled and changed <= _SPECKS * slack + 0.01 * recoloured:
            return True
        # With no parallax to explain a difference, a small one tells.
        typical = min(self.overlay.rough.typical, 1.5 * fine.typical)
        is_rigid = self.is_fixed_camera or typical < _RIGID
        if count >= _MANY_BOXES or (count and not is_rigid):
            return True
        allowed = _SPECKS if is_rigid else 0.002 + 0.25 * fine.typical
        return fine.replaced(ignored) <= (allowed + 0.035 * recoloured + 0.01 * bool(count)) * slack
