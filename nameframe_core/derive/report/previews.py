"""A frame with its labels drawn on it."""

from collections.abc import Sequence

import numpy as np

from nameframe_core.derive.drawing import Mark, annotate
from nameframe_core.derive.label.ledger import Row
from nameframe_core.dump.colors import class_color
from nameframe_core.dump.reader import Frame
from nameframe_core.dump.records import Color, Header
from nameframe_core.dump.rle import Masks

COLUMNS = ("class", "x", "y", "w", "h", "rle", "keypoints")
_REJECTED = (150, 150, 150)
_MOST_CAPTIONS = 30


def thing_colors(header: Header) -> dict[str, Color]:
    """Not the dump's own class colours, which may be too dark to see, or nearly alike."""
    return {name: class_color(number) for number, name in enumerate(header.things)}


def preview(frame: Frame, rows: Sequence[Row]) -> np.ndarray:
    """Kept things take their class's colour. Rejected ones are grey, and name their rule."""
    colors, size = thing_colors(frame.dump.header), (frame.record.width, frame.record.height)
    picture = (frame.rgb() if frame.entry.image else frame.identity()).copy()
    marks = []
    masks = Masks.decode([row["rle"] for row in rows], *size)
    limbs = {c.name: c.keypoints.skeleton for c in frame.dump.header.classes if c.keypoints}
    for number, row in enumerate(rows):
        color = _REJECTED if row["rejected"] else colors[row["class"]]
        x, y, w, h = box = row["x"], row["y"], row["w"], row["h"]
        covered = masks.patch(number, box)
        patch = picture[y : y + h, x : x + w]
        patch[covered] = patch[covered] * 0.75 + np.array(color) * 0.25
        caption = row["rejected"] or row["class"]
        caption = caption if len(rows) <= _MOST_CAPTIONS else ""
        keypoints, skeleton = row["keypoints"] or (), limbs.get(row["class"], ())
        marks.append(Mark(box, caption, color, keypoints=keypoints, skeleton=skeleton))
    return annotate(picture, marks)
