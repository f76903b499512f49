"""Masks that are blank beyond a row or a column, as a half-written buffer is.

A blank region proves nothing, since objects may stay out of it. The evidence is at its boundary:
the image has no edge there, and the outlines that end on it go on in the image.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from nameframe_core.derive.verify.findings import FindingLog, Severity
from nameframe_core.derive.verify.frame_data import FrameData
from nameframe_core.derive.verify.outlines import Outline

_SIDES = ("above row", "below row", "left of column", "right of column")
_MAX_BLANK = 500
_REACH_PX = 6  # how far an outline is extrapolated


@dataclass(frozen=True)
class Footing:
    """What tells a mask that was cut off in the sky, and so is blank, from a view of the sky."""

    is_blank: bool  # and nothing in its record says whether it should be
    has_ground: bool  # its bottom row is labelled
    detail: float  # the mean contrast in the lower half of the image

    @classmethod
    def of(cls, data: FrameData, rgb: np.ndarray) -> "Footing":
        lower = rgb[len(rgb) // 2 :: 4, ::4, 1].astype(np.int16)
        detail = abs(np.diff(lower)).sum() / lower.size
        is_blank = not (data.areas or data.boxes or data.actors)
        return cls(is_blank, bool((data.owners[-1] >= 0).mean() > 0.9), float(detail))


class BlankMasks:
    """Finds the few blank masks of a dump whose others all show ground, in images like theirs."""

    def __init__(self) -> None:
        self._blank: list[tuple[str, float]] = []
        self._others = self._with_ground = 0
        self._least_detail = np.inf

    def add(self, frame: str, footing: Footing) -> None:
        if not footing.is_blank:
            self._others += 1
            self._with_ground += footing.has_ground
            self._least_detail = min(self._least_detail, footing.detail)
        elif len(self._blank) < _MAX_BLANK:
            self._blank.append((frame, footing.detail))

    def findings(self) -> Iterator[FindingLog]:
        if self._others == self._with_ground > 2 * len(self._blank):
            for frame, detail in self._blank:
                if detail > self._least_detail / 2:
                    log = FindingLog(frame)
                    log.error(
                        "rgb",
                        "the mask is blank, though the image shows as much as those whose masks "
                        "reach the bottom row. Check that the whole mask is rendered before it is "
                        "saved.",
                    )
                    yield log


def bounds(data: FrameData) -> tuple[int, ...]:
    """The lines beyond which the mask is uniform, as -top, bottom, -left and right."""
    (y0, x0), (y1, x1) = (np.divmod(places, data.runs.width) for places in data.borders)
    lines = np.r_[-y0, -y1], np.r_[y0, y1 + 1], np.r_[-x0, -x1], np.r_[x0 + 1, x1]
    return tuple(int(each.max(initial=-(1 << 30))) for each in lines)


def cut_message(side: int, line: int) -> str:
    return (
        f"is blank {_SIDES[side]} {abs(line)}, though objects go on past it in the image. Check "
        "that the whole mask is rendered before it is saved."
    )


def check_cut(
    data: FrameData, outline: Outline, edges: np.ndarray, log: FindingLog
) -> tuple[int, int] | None:
    """Returns the side and the line of a cut, as `bounds` has them."""
    for side, line in enumerate(bounds(data)):
        if (evidence := _cut_z(data, outline, edges, side, line)) > 4:
            severity: Severity = "error" if evidence > 5 else "warning"
            log.add("rgb", severity, f"the mask {cut_message(side, line)}")
            return side, line
    return None


def _cut_z(data: FrameData, outline: Outline, edges: np.ndarray, side: int, line: int) -> float:
    """In standard errors: how faint the line is, plus how clearly outlines go on past it."""
    axis, is_far = divmod(side, 2)
    # Near the image's edge, only a blank that takes all the rest is told from a hazy horizon.
    length, is_blank = data.owners.shape[axis], data.owners[-is_far, -is_far] < 0
    beyond = length - line if is_far else -line
    if not _REACH_PX <= beyond <= length - (1 if is_blank else _REACH_PX):
        return 0
    across = outline.x if axis else outline.y
    on_line = (outline.axis == axis) & (across == abs(line))
    seam, rest = outline[on_line], outline[~on_line]
    if len(seam) < _REACH_PX:
        return 0
    if (fit := seam.fit(edges)).lift > 0.2:
        # A horizon beside a narrow seam lends it an edge, far weaker than the thing's own.
        if len(rest) < 10 * len(seam):
            return 0
        if np.median(seam.contrast(edges)) > 0.12 * np.median(rest.contrast(edges)):
            return 0
        fit = replace(fit, lift=0.0)
    # Haze can hide a horizon, but no other boundary of a scene is as long, straight and faint.
    spans_image = side > 0 and len(seam) > data.owners.shape[1 - axis] / 2 and fit.lift < 0.1
    if spans_image and (len(rest) < 100 or rest.fit(edges).z > 4):
        return np.inf
    if not len(rest) or (faintness := (rest.fit(edges).lift - max(fit.lift, 0)) / fit.error) < 1:
        return 0
    inward = line - 1 - across if is_far else across + line
    near = (outline.axis != axis) & (inward < _REACH_PX)
    onward = _continued(outline[near], inward[near], abs(line), data.owners.shape)
    clarity = max((each.fit(edges).z for each in onward), default=0)
    # One thing may well have a straight side that does not show, but hardly several in one line.
    coincidence = min(data.is_thing[np.unique(seam.owners)].sum() - 1, 2) * (len(seam) >= 40)
    # An unlabelled wall of their own colour does that too, but no outline goes on across it.
    return float(min(faintness, 3) + clarity + coincidence * (clarity > 1))


def _continued(ends: Outline, inward: np.ndarray, line: int, shape: tuple) -> Iterator[Outline]:
    """The ends of outlines, carried on past the line: straight on, and curving back."""
    if not (inward == 0).any():
        return
    across, along = (ends.y, ends.x) if ends.axis[0] else (ends.x, ends.y)
    corners = np.sort(along[inward == 0])
    corner = corners[np.searchsorted((corners[1:] + corners[:-1]) / 2, along)]
    for onward in (2 * corner - along, along):
        y, x = (2 * line - 1 - across, onward)[:: 1 if ends.axis[0] else -1]
        usable = (y >= 0) & (y < shape[0]) & (x >= 0) & (x < shape[1])
        usable &= (inward >= 2) & (abs(corner - along) <= 2 * inward)  # an edge is smeared by 2 px
        if usable.any():
            yield Outline(ends.axis, y, x, ends.owners)[usable]
