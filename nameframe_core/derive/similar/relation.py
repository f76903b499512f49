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
from nameframe_core.derive.similar.signatures import View

_SLACK = 1.5  # by which every tolerance widens for a likely match
_MIN_OVERLAP = 0.6
_SCENE_INLIERS, _COPY_INLIERS = 12, 40
_BLANK_SPREAD, _BLANK_TOLERANCE = 6, 2  # grey levels
_GROW = np.array([-1, -1, 1, 1])
_TINY_PX, _SMALL_PX = 3, 12  # of a thumbnail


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
    near = (_ious(*grown) > 0.4) & (a.boxes[:, :1] == b.boxes[:, 0])
    return bool(near.any(axis=0).sum() + near.any(axis=1).sum() >= 0.6 * sum(near.shape))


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
        ious = _ious(a + _GROW, b + _GROW)
        in_class = ious * (self._a.boxes[:, :1] == self._b.boxes[:, 0])
        best = (
            np.append(m.max(axis=1, initial=0), m.max(axis=0, initial=0)) for m in (in_class, ious)
        )
        return np.vstack([a, b]), next(best), next(best)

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

    def verdict(self) -> Match:
        if self._is_relit():
            return Match.SAME
        if self._is_refuted() or self.overlay.fine.typical > 0.35 * _SLACK:
            return Match.NONE
        if self._agrees(1):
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
        difference, _, area = self.overlay.rough.within(boxes)
        seen = area > 0.4 * (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)
        least, share = 0.5, 0.5
        if self.is_fixed_camera:  # nothing is out of line, so less tells more
            least, share = 0.08 + 3 * self.overlay.rough.typical, 0.3
        return bool(((ious < 0.13) & (difference > least))[seen].sum() > share * seen.sum())

    def _is_relit(self) -> bool:
        """Whether the labels are the very same, and outline things that are there in both."""
        if not self.has_same_layout:
            return False
        rough = self.overlay.rough
        difference, strength, _ = rough.within(self._boxes[0])
        if len(difference) >= 6:
            return bool(np.median(difference) < 0.7 and (strength > rough.strength).mean() >= 0.5)
        stands_out = (strength > 1.3 * rough.strength).all() and self._boxes[1].min() > 0.97
        return bool(
            stands_out and difference.max() < 0.6 and rough.whole > 0.1 and rough.typical > 0.05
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
        fine, (boxes, ious, any_ious) = self.overlay.fine, self._boxes
        if fine.typical > 0.35 * slack or fine.whole > 0.45 * slack:
            return False
        difference, strength, area = fine.within(boxes)
        sides = boxes[:, 2:] - boxes[:, :2]
        inner = np.rint(boxes[:, 2:]) - np.rint(boxes[:, :2])
        seen = area >= 0.4 * inner.prod(axis=1)
        size, has_background = np.sqrt(sides.prod(axis=1)), self._support >= 6

        # Labels that agree need little from the pixels, and the more of them the less.
        paired = ious >= 0.5 / slack
        count = int((paired & seen).sum()) // 2
        tolerance = slack * (0.15 if not has_background else 0.4 if count < 3 else 0.8)
        if has_background and self.overlay.recoloured and fine.changed() < 0.04:
            tolerance = 1  # a change of hue can reverse an object's contrast
        agrees = paired & ((difference <= tolerance) | (size < _SMALL_PX))
        agrees |= (ious >= 0.2 / slack) & (difference <= 0.15 * slack)
        # Pixels that agree closely overrule a label that is missing, or even of another class.
        conflict = any_ious > np.maximum(ious, 0.3)
        close = np.where(conflict, 0.012 + 1.5 * fine.typical, 0.03 + 2 * fine.typical)
        is_copy = difference <= np.minimum(close, 0.25)
        agrees |= (size >= _TINY_PX) & (is_copy | (~conflict & (strength < 0.7)))
        share = 0.85 if self.is_fixed_camera else 0.75
        if agrees[seen].sum() < (1 - (1 - share) * slack) * seen.sum():
            return False

        # One object on a plain ground can be laid over any other view of it.
        distinct = (fine.cells < 0.3).sum() >= 14 and fine.whole < 0.06
        if self._form is None and not (
            count >= 2 or distinct or self._support >= (6 if count else 12)
        ):
            return False
        # Nor do a few flat shapes prove a transform that leaves other objects out of view.
        if not has_background and seen.sum() < 0.8 * len(seen) and self.overlay.overlap < 0.95:
            return False
        if len(boxes) and not seen.any() and self.overlay.overlap < 0.9:
            return False

        if np.array_equal(self._a.boxes, self._b.boxes) and count < 3:
            count = 0  # placeholders, or a fixture: they say nothing that the pixels do not
        ignored = boxes[paired & agrees & bool(count)] + 3 * _GROW
        if (changed := fine.changed(ignored)) > 0.06 * slack**2:
            return False
        if self._is_resampled and changed <= 0.0005 * slack + 0.01 * self.overlay.recoloured:
            return True
        is_rigid = (
            self.is_fixed_camera or min(self.overlay.rough.typical, 1.5 * fine.typical) < 0.03
        )
        if count >= 3 or (count and not is_rigid):
            return True
        allowed = 0.0004 if is_rigid else 0.002 + 0.25 * fine.typical
        allowed += 0.035 * self.overlay.recoloured + 0.01 * bool(count)
        return fine.replaced(ignored) <= allowed * slack


def _ious(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    sides = np.minimum(a[:, None, 2:], b[:, 2:]) - np.maximum(a[:, None, :2], b[:, :2])
    shared = np.maximum(sides[..., 0], 0) * np.maximum(sides[..., 1], 0)
    areas = [(boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1]) for boxes in (a, b)]
    return shared / (areas[0][:, None] + areas[1] - shared)
