"""The training images with their backbone's features, on disk, and batches of crops of them."""

import os
import shutil
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path

import cv2
import numpy as np
import torch
from PIL import Image
from torch import Tensor

from nameframe_core.base.errors import InputError
from nameframe_core.base.outputs import write_atomically
from nameframe_core.base.work import track
from nameframe_core.derive.train.backbone import PATCH, Backbone
from nameframe_core.derive.train.layers import CLASS, PADDING, VISIBLE
from nameframe_core.derive.train.loss import IGNORED
from nameframe_core.derive.train.network import as_bytes, centred
from nameframe_core.derive.train.pyramid import ZOOMS, Grid, zoomed
from nameframe_core.dump.polygons import given_mask
from nameframe_core.formats.images import upright_pixels
from nameframe_core.formats.records import LabelledImage

BATCH = 8
_CROP = 26  # patches
_SAVED_EVERY = 25
_MEASURED = 12  # images, over which each feature's deviation is taken
_OF_OBJECTS = 1.6  # times as much as a whole image's colours are changed
_LUMA = np.array([0.299, 0.587, 0.114])

Batch = tuple[Tensor, Tensor, list[Tensor]]  # features, images and labels


def input_grid(images: Sequence[LabelledImage], size: int) -> Grid:
    """In the usual proportions of the images."""
    sides = np.array([image.size_wh for image in images], float)[:, ::-1]
    shape = np.median(sides / sides.max(axis=1, keepdims=True), axis=0)
    rows, columns = np.ceil(shape / shape.max() * round(size / PATCH) - 0.05).clip(2)
    return int(rows), int(columns)


def recolored(rgb: np.ndarray, random: np.random.Generator, strength: float = 1) -> np.ndarray:
    """A scan's colours are never quite the real ones, and nor are a camera's."""
    grey = np.outer(np.ones(3), _LUMA)
    mix = grey + np.exp(random.normal(0.1, 0.2 * strength)) * (np.eye(3) - grey)
    mix = cv2.Rodrigues(np.full(3, random.normal(0, 0.05 * strength)))[0] @ mix
    cast = 0.04 * strength  # which gives a hue to what a scan has as grey
    gains = np.exp(strength * (random.normal(0.03, 0.11) + random.normal(0, 0.04, 3)))
    powers = np.exp(strength * (random.normal(0.04, 0.13) + random.normal(0, cast, 3)))
    black = random.uniform(-0.04, 0.06)  # cameras add contrast
    levels = ((np.linspace(0, 1, 256)[:, None] - black) / (1 - 2 * black)).clip(0)
    curves = 255 * (gains * levels**powers).clip(0, 1)
    return cv2.LUT(cv2.transform(rgb, mix), curves.round().astype(np.uint8)[None])


class Examples:
    """Files in `folder` hold them, so memory does not grow with their number.

    A view is an image at one zoom. Each training image has one, at a random zoom, with the image's
    own number. A held-out image has one for each level of the pyramid.
    """

    def __init__(
        self,
        images: Sequence[LabelledImage],
        classes: Sequence[str],
        grid: Grid,
        held_out: Sequence[int],
        seed: int,
        folder: Path,
    ) -> None:
        self._images, self._folder, self.grid = images, folder, grid
        self.classes, self.held_out, self._seed = len(classes), held_out, seed
        zooms = min(ZOOMS) ** np.random.default_rng(seed).random(len(images))
        zooms[held_out] = ZOOMS[0]
        views = [*enumerate(zooms), *product(held_out, ZOOMS[1:])]
        self._shown = np.array([number for number, _ in views])
        self._grids = np.array([zoomed(grid, zoom) for _, zoom in views])
        self._shape = grid[0] * PATCH, grid[1] * PATCH
        self.truths = [
            self._truth(image, {n: k for k, n in enumerate(classes)}) for image in images
        ]

    def _scale(self, image: LabelledImage) -> float:
        assert image.size_wh
        return PATCH * min(self.grid[0] / image.size_wh[1], self.grid[1] / image.size_wh[0])

    def _fitted_wh(self, image: LabelledImage) -> tuple[int, int]:
        assert image.size_wh
        width, height = (max(round(side * self._scale(image)), 1) for side in image.size_wh)
        return width, height

    def _truth(self, image: LabelledImage, numbers: dict[str, int]) -> np.ndarray:
        """Where a label states no amodal box, its box serves."""
        assert image.size_wh
        labels = [label for label in image.labels or () if label.clipped(image.size_wh)]
        both = np.reshape([(n.box, n.amodal_box or n.box) for n in labels], (-1, 2, 2, 2))
        corners = both.cumsum(axis=2).clip(0, image.size_wh) * self._scale(image)
        amodal = np.c_[corners[:, :, 0].min(axis=1), corners[:, :, 1].max(axis=1)]
        classes = [IGNORED if n.crowd else numbers.get(n.class_name, IGNORED) for n in labels]
        return np.c_[corners[:, 0].reshape(-1, 4), amodal, classes].astype(np.float32)

    def canvas(self, number: int) -> np.ndarray:
        """The image as the detector is given it."""
        image, canvas = self._images[number], np.full((*self._shape, 3), PADDING, np.uint8)
        rgb, (width, height) = upright_pixels(image.path, image.info), self._fitted_wh(image)
        canvas[:height, :width] = np.asarray(
            Image.fromarray(rgb).resize((width, height), Image.Resampling.BILINEAR)
        )
        return canvas

    def _pixels(self, view: int) -> np.ndarray:
        number = int(self._shown[view])
        canvas, masks = self.canvas(number), self.masks(number)
        width, height = self._fitted_wh(self._images[number])
        random = np.random.default_rng([self._seed, number])
        for row in range(1, int(masks.max()) + 1):
            if (own := masks == row).any():
                canvas[own] = recolored(canvas[own][None], random, _OF_OBJECTS)[0]
        canvas[:height, :width] = recolored(np.ascontiguousarray(canvas[:height, :width]), random)
        size = (self._grids[view, ::-1] * PATCH).tolist()
        return cv2.resize(canvas, size, interpolation=cv2.INTER_AREA)

    def views(self, number: int) -> list[int]:
        return np.flatnonzero(self._shown == number).tolist()

    def masks(self, number: int) -> np.ndarray:
        """One more than the row of the label whose mask each pixel is in."""
        image, canvas = self._images[number], np.zeros(self._shape, np.uint8)
        assert image.size_wh
        rows = np.zeros(image.size_wh[::-1], np.uint8)
        labels = [label for label in image.labels or () if label.clipped(image.size_wh)]
        for row, label in enumerate(labels[:255], 1):
            if (mask := given_mask(label.rle, label.polygons, image.size_wh)) is not None:
                rows[mask] = row
        width, height = size = self._fitted_wh(image)
        canvas[:height, :width] = cv2.resize(rows, size, interpolation=cv2.INTER_NEAREST_EXACT)
        return canvas

    @torch.no_grad()
    def extract(self, backbone: Backbone) -> Tensor:
        """Go on from where an earlier run stopped. Returns each feature's deviation."""

        def seen(view: int) -> tuple[Tensor, np.ndarray]:
            pixels = self._pixels(view)
            batch = torch.from_numpy(pixels).permute(2, 0, 1)[None].to(backbone.mean.device)
            return centred(backbone(batch))[0].cpu(), pixels

        count, file, mark = len(self._grids), self._folder / "examples", self._folder / "done"
        done = int(mark.read_bytes()) if mark.exists() else 0
        each = backbone.channels + 3 * PATCH**2  # bytes, for a patch
        self._starts = each * np.r_[0, self._grids.prod(axis=1).cumsum()]
        if (needed := self._starts[-1] - self._starts[done]) > shutil.disk_usage(self._folder).free:
            raise InputError(
                f"Training needs {needed / 1e9:,.1f} GB more in {self._folder.parent} than "
                "is in use now. Make room, or lower --size."
            )
        if not done:
            some = range(0, len(self._images), -(-len(self._images) // _MEASURED))
            sample = [seen(view)[0].flatten(0, 1) for view in some]
            torch.save(torch.cat(sample).std(dim=0) + 1e-4, self._folder / "deviations")
        deviations = torch.load(self._folder / "deviations")
        with file.open("r+b" if done else "wb") as out:
            out.seek(self._starts[done])
            for view in track(range(done, count), "Extracting features", count - done):
                features, pixels = seen(view)
                out.write(as_bytes(features, deviations).to(torch.int8).numpy().tobytes())
                out.write(pixels.tobytes())
                if (view + 1) % _SAVED_EVERY == 0 or view + 1 == count:
                    out.flush()
                    os.fsync(out.fileno())
                    write_atomically(mark, str(view + 1).encode())
        return deviations

    def read(self, view: int) -> tuple[np.ndarray, np.ndarray]:
        (rows, columns), (start, end) = self._grids[view], self._starts[view : view + 2]
        data = np.fromfile(self._folder / "examples", np.uint8, end - start, offset=start)
        features, pixels = np.split(data, [len(data) - 3 * rows * columns * PATCH**2])
        return (
            features.view(np.int8).reshape(rows, columns, -1),
            pixels.reshape(rows * PATCH, columns * PATCH, 3),
        )

    def batches(self, numbers: Sequence[int], random: np.random.Generator) -> Iterator[Batch]:
        """One epoch. A last batch that is short is filled up with other crops."""
        order = np.resize(random.permutation(numbers), (-(-len(numbers) // BATCH), BATCH))
        for chosen in order.tolist():
            features, pixels, truths = zip(*(self._crop(n, random) for n in chosen), strict=True)
            images = torch.from_numpy(np.stack(pixels)).permute(0, 3, 1, 2)
            yield (
                torch.from_numpy(np.stack(features)),
                images,
                list(map(torch.from_numpy, truths)),
            )

    def _crop(self, number: int, random: np.random.Generator) -> tuple[np.ndarray, ...]:
        """Mostly round an object. A box that the crop cuts keeps its full size."""
        (features, pixels), grid = self.read(number), self._grids[number, ::-1]
        truth = self.truths[number] * np.append(np.tile(grid / self.grid[::-1], 4), 1).astype("f4")
        whole = np.minimum(self.grid[::-1], _CROP)
        size, middle = np.minimum(grid, whole), random.uniform(0, grid)
        if len(objects := truth[truth[:, CLASS] != IGNORED]) and random.random() < 0.75:
            box = objects[random.integers(len(objects)), VISIBLE]
            middle = box.reshape(2, 2).mean(axis=0) / PATCH + random.uniform(-0.35, 0.35, 2) * size
        left, top = corner = (middle - size / 2).round().clip(0, grid - size).astype(int)
        right, bottom = corner + size
        truth = truth - np.append(np.tile(corner * PATCH, 4), 0).astype(np.float32)
        corners = truth[:, VISIBLE].reshape(-1, 2, 2)
        within = np.ptp(corners.clip(0, size * PATCH), axis=1).prod(axis=1)
        is_cut = (within < 0.4 * np.ptp(corners, axis=1).prod(axis=1)) & (
            within < 0.3 * size.prod() * PATCH**2
        )
        truth[is_cut, CLASS] = IGNORED
        part = slice(top * PATCH, bottom * PATCH), slice(left * PATCH, right * PATCH)
        pixels = recolored(np.ascontiguousarray(pixels[part]), random)
        lacking = np.c_[[0, 0, 0], [*(whole - size)[::-1], 0]]
        features = np.pad(features[top:bottom, left:right], lacking)
        return features, np.pad(pixels, lacking * PATCH, constant_values=PADDING), truth
