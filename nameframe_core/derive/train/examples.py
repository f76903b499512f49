"""The training images and their labels, at the size of the detector's input."""

from collections.abc import Sequence

import cv2
import numpy as np
from PIL import Image

from nameframe_core.derive.train.backbone import PATCH
from nameframe_core.derive.train.layers import AMODAL, CLASS, PADDING, area
from nameframe_core.derive.train.loss import IGNORED
from nameframe_core.derive.train.pyramid import Grid
from nameframe_core.dump.polygons import given_mask
from nameframe_core.formats.images import upright_pixels
from nameframe_core.formats.records import Label, LabelledImage


def input_grid(images: Sequence[LabelledImage], size: int) -> Grid:
    """In the usual proportions of the images."""
    sides = np.array([image.size_wh for image in images], float)[:, ::-1]
    shape = np.median(sides / sides.max(axis=1, keepdims=True), axis=0)
    rows, columns = np.ceil(shape / shape.max() * round(size / PATCH) - 0.05).clip(2)
    return int(rows), int(columns)


class Examples:
    """`truths` has each image's labels, and `shown` how much shows of each, from 0 to 1."""

    def __init__(
        self,
        images: Sequence[LabelledImage],
        classes: Sequence[str],
        grid: Grid,
        held_out: Sequence[int],
    ) -> None:
        self._images, self.grid, self.classes, self.held_out = images, grid, len(classes), held_out
        self.trained_on = sorted(set(range(len(images))) - set(held_out))
        self._shape = grid[0] * PATCH, grid[1] * PATCH
        numbers = {name: number for number, name in enumerate(classes)}
        self.truths = [self._truth(image, numbers) for image in images]
        self.shown = self._shares_shown()
        masked = [bool(n.polygons or n.rle) for image in images for n in image.labels or ()]
        self.has_masks = 2 * sum(masked) > len(masked)

    def _scale(self, image: LabelledImage) -> float:
        assert image.size_wh
        return PATCH * min(self.grid[0] / image.size_wh[1], self.grid[1] / image.size_wh[0])

    def fitted_wh(self, number: int) -> tuple[int, int]:
        """The part of the canvas that the image fills."""
        image = self._images[number]
        assert image.size_wh
        width, height = (max(round(side * self._scale(image)), 1) for side in image.size_wh)
        return width, height

    def _truth(self, image: LabelledImage, numbers: dict[str, int]) -> np.ndarray:
        """Where a label states no amodal box, its box serves."""
        assert image.size_wh
        labels = _within(image)
        both = np.reshape([(n.box, n.amodal_box or n.box) for n in labels], (-1, 2, 2, 2))
        corners = both.cumsum(axis=2).clip(0, image.size_wh) * self._scale(image)
        amodal = np.c_[corners[:, :, 0].min(axis=1), corners[:, :, 1].max(axis=1)]
        classes = [IGNORED if n.crowd else numbers.get(n.class_name, IGNORED) for n in labels]
        return np.c_[corners[:, 0].reshape(-1, 4), amodal, classes].astype(np.float32)

    def _shares_shown(self) -> list[np.ndarray]:
        """How well each fills its amodal box, beside the fuller ones of its class."""
        truths = np.concatenate(self.truths)
        covered = np.array([
            label._replace(area=None).covered(image.size_wh) * self._scale(image) ** 2
            for image in self._images for label in _within(image) if image.size_wh
        ])  # fmt: skip
        fills = (covered + 1) / (area(truths[:, AMODAL]) + 1)
        for kind in np.unique(truths[:, CLASS]):
            own = truths[:, CLASS] == kind
            fills[own] /= np.quantile(fills[own], 0.7)
        return np.split(fills.clip(max=1), np.cumsum([len(each) for each in self.truths])[:-1])

    def canvas(self, number: int) -> np.ndarray:
        """The image as the detector is given it."""
        image, canvas = self._images[number], np.full((*self._shape, 3), PADDING, np.uint8)
        rgb, (width, height) = upright_pixels(image.path, image.info), self.fitted_wh(number)
        canvas[:height, :width] = np.asarray(
            Image.fromarray(rgb).resize((width, height), Image.Resampling.BILINEAR)
        )
        return canvas

    def masks(self, number: int) -> np.ndarray:
        """One more than the row of the label whose mask each pixel is in."""
        image, canvas = self._images[number], np.zeros(self._shape, np.uint8)
        assert image.size_wh
        rows = np.zeros(image.size_wh[::-1], np.uint8)
        for row, label in enumerate(_within(image)[:255], 1):
            if (mask := given_mask(label.rle, label.polygons, image.size_wh)) is not None:
                rows[mask] = row
        width, height = size = self.fitted_wh(number)
        canvas[:height, :width] = cv2.resize(rows, size, interpolation=cv2.INTER_NEAREST_EXACT)
        return canvas


def _within(image: LabelledImage) -> list[Label]:
    assert image.size_wh
    return [label for label in image.labels or () if label.clipped(image.size_wh)]
