"""index.html: the scores, the slices, and the worst mistakes on their pictures."""

from itertools import groupby

import numpy as np

from nameframe_core.base.names import printable
from nameframe_core.derive.drawing import Mark, annotate
from nameframe_core.derive.evaluate.mistakes import KINDS, Mistake
from nameframe_core.derive.evaluate.predictions import overlaps
from nameframe_core.derive.evaluate.records import Evaluation
from nameframe_core.derive.evaluate.truth import Truth
from nameframe_core.derive.pages import data_uri, render_page
from nameframe_core.derive.scoring import Boxes
from nameframe_core.formats.images import upright_pixels

_SHOWN, _SIDE_PX, _LEAST_CROP_PX = 18, 280, 96
_LABEL, _DETECTION = (60, 220, 90), (255, 120, 20)


def evaluation_page(
    name: str, result: Evaluation, truth: Truth, found: list[Boxes], mistakes: list[Mistake]
) -> bytes:
    def picture(mistake: Mistake) -> tuple[str, str, str]:
        image, marks, words = truth.images[mistake.image], [], []
        for boxes, place, color in (
            (truth.boxes[mistake.image], mistake.label, _LABEL),
            (found[mistake.image], mistake.detection, _DETECTION),
        ):
            if place is not None:
                marks.append((boxes.xywh[place], color))
                own = printable(truth.classes[boxes.classes[place]])
                words.append(
                    own if color == _LABEL else f"detected as {own} ({boxes.scores[place]:.2f})"
                )
        if len(marks) == 2:
            words.append(f"IoU {overlaps(marks[0][0][None], marks[1][0][None]).item():.2f}")
        crop = _around(upright_pixels(image.path, image.info), marks)
        return data_uri(crop), ", ".join(words), truth.dataset.name_of(image.path)

    worst = sorted(mistakes, key=lambda mistake: -mistake.weight)
    shown = {k: [picture(m) for m in [m for m in worst if m.kind == k][:_SHOWN]] for k in KINDS}
    facets = [(by, list(own)) for by, own in groupby(result.slices, lambda each: each.by)]
    return render_page("evaluation.html", name=name, result=result, shown=shown, facets=facets)


def _around(rgb: np.ndarray, marks: list[tuple[np.ndarray, tuple[int, int, int]]]) -> np.ndarray:
    """A square with room round the boxes."""
    corners = np.reshape([box for box, _ in marks], (-1, 2, 2)).cumsum(axis=1).reshape(-1, 2)
    sides = np.array(rgb.shape[1::-1])
    corners = corners.clip(0, sides)
    size = np.minimum(max(1.8 * np.ptp(corners, axis=0).max(), _LEAST_CROP_PX), sides).astype(int)
    middle = (corners.min(axis=0) + corners.max(axis=0)) / 2
    left, top = (middle - size / 2).clip(0, sides - size).astype(int)
    drawn = [
        Mark(tuple((box - (left, top, 0, 0)).clip(-1e5, 1e5)), "", color) for box, color in marks
    ]
    return annotate(rgb[top : top + size[1], left : left + size[0]], drawn, _SIDE_PX, line_px=4)
