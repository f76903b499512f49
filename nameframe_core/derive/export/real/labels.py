"""Photographs and their labels, in one form whichever format they came in."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from nameframe_core.dump.rle import Masks, encode_patch

Size = tuple[int, int]
Box = tuple[float, float, float, float]  # left, top, width, height

# By EXIF orientation, the way from stored pixels to upright ones: whether x and y are exchanged,
# and then whether each runs backwards.
_TURNS = {
    2: (False, True, False),
    3: (False, True, True),
    4: (False, False, True),
    5: (True, False, False),
    6: (True, True, False),
    7: (True, True, True),
    8: (True, False, True),
}


@dataclass(frozen=True)
class Label:
    class_name: str
    box: Box
    crowd: bool = False
    polygons: tuple[np.ndarray, ...] = ()  # rows of x and y
    rle: str | list[int] | None = None
    area: float | None = None  # if its file states one
    keypoints: dict[str, tuple[float, ...]] = field(default_factory=dict)  # x, y and visibility

    def points(self, names: Sequence[str], size_wh: Size) -> list[list[float]]:
        """x, y and visibility for each of `names`. Zeros for one that is not in the picture."""
        found = (self.keypoints.get(name, (0, 0, 0)) for name in names)
        return [
            [x, y, state] if state and 0 <= x <= size_wh[0] and 0 <= y <= size_wh[1] else [0, 0, 0]
            for x, y, state in found
        ]

    def covered(self, size_wh: Size) -> float:
        """The area that its file states, or else that of its mask, or else that of its box."""
        if self.area:
            return self.area
        if self.rle is not None:
            return int(Masks.decode([self.rle], *size_wh).areas()[0])
        areas = [cv2.contourArea(ring.astype(np.float32)) for ring in self.polygons]
        return sum(areas) or self.box[2] * self.box[3]

    def mapped(self, matrix: np.ndarray) -> "Label":
        """With each point moved by a 2 x 3 matrix that keeps boxes level."""

        def move(points: Any) -> np.ndarray:
            return np.asarray(points, float) @ matrix[:, :2].T + matrix[:, 2]

        x, y, w, h = self.box
        (left, top), (right, bottom) = np.sort(move([(x, y), (x + w, y + h)]), axis=0).tolist()
        return replace(
            self,
            box=(left, top, right - left, bottom - top),
            polygons=tuple(map(move, self.polygons)),
            keypoints={
                name: (*move(point[:2]).tolist(), point[2])
                for name, point in self.keypoints.items()
            },
        )

    def turned(self, orientation: int, stored_wh: Size) -> "Label":
        """From the picture as it is stored to the picture as its EXIF tag shows it."""
        exchanged, *backwards = _TURNS[orientation]
        matrix = np.eye(2, 3)[::-1] if exchanged else np.eye(2, 3)
        width, height = stored_wh[::-1] if exchanged else stored_wh
        for axis in np.flatnonzero(backwards):
            matrix[axis] = (0, 0, (width, height)[axis]) - matrix[axis]
        if self.rle is None:
            return self.mapped(matrix)
        mask = Masks.decode([self.rle], *stored_wh).patch(0, (0, 0, *stored_wh))
        mask = np.flip(mask.T if exchanged else mask, tuple(np.flatnonzero(backwards[::-1])))
        return replace(self.mapped(matrix), rle=encode_patch(mask, 0, 0, width, height))


@dataclass(frozen=True)
class Listed:
    """A photograph as its dataset lists it. The image has not been opened."""

    path: Path
    split: str
    label_file: Path
    labels: tuple[Label, ...] | None  # None if it has no label file
    stated_wh: Size | None = None  # if None, the labels are in fractions of the upright picture
    license: Any = None


@dataclass
class Listing:
    kind: str  # yolo or coco
    photographs: list[Listed] = field(default_factory=list)
    class_names: list[str] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)  # that define it, besides images and labels
    credit: dict[str, Any] = field(default_factory=dict)  # COCO's `info` and `licenses`
