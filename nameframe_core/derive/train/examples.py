"""The training images with their backbone's features, on disk, and batches of crops of them."""

import os
import shutil
from collections.abc import Iterator, Sequence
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
from nameframe_core.derive.train.loss import IGNORED
from nameframe_core.derive.train.network import as_bytes
from nameframe_core.dump.polygons import given_mask
from nameframe_core.formats.images import upright_pixels
from nameframe_core.formats.records import LabelledImage

PADDING = 114  # the grey beside an image that has other proportions than the input
BATCH = 8
_CROP = 26  # patches
_SAVED_EVERY = 25
_MEASURED = 12  # images, over which each feature's deviation is taken
_OF_OBJECTS = 1.6  # times as much as a whole image's colours are changed
_LUMA = np.array([0.299, 0.587, 0.114])

Batch = tuple[Tensor, Tensor, Tensor, list[Tensor]]  # features, images, masks and labels


def input_grid(images: Sequence[LabelledImage], size: int) -> tuple[int, int]:
    """Rows and columns of patches, in the usual proportions of the images."""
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
    curves = 255 * (gains * np.linspace(0, 1, 256)[:, None] ** powers).clip(0, 1)
    return cv2.LUT(cv2.transform(rgb, mix), curves.round().astype(np.uint8)[None])


class Examples:
    """Files in `folder` hold them, so memory does not grow with their number."""

    def __init__(
        self,
        images: Sequence[LabelledImage],
        classes: Sequence[str],
        grid: tuple[int, int],
        channels: int,
        folder: Path,
    ) -> None:
        self._images, self._folder, self._grid = images, folder, grid
        self._shapes = (*grid, channels), (grid[0] * PATCH, grid[1] * PATCH, 3)
        self.truths = [
            self._truth(image, {n: k for k, n in enumerate(classes)}) for image in images
        ]

    def _scale(self, image: LabelledImage) -> float:
        assert image.size_wh
        return PATCH * min(self._grid[0] / image.size_wh[1], self._grid[1] / image.size_wh[0])

    def _truth(self, image: LabelledImage, numbers: dict[str, int]) -> np.ndarray:
        assert image.size_wh
        labels = [
            inside for label in image.labels or () if (inside := label.clipped(image.size_wh))
        ]
        boxes = np.reshape([label.box for label in labels], (-1, 2, 2)).cumsum(axis=1)
        classes = [IGNORED if n.crowd else numbers.get(n.class_name, IGNORED) for n in labels]
        return np.c_[boxes.reshape(-1, 4) * self._scale(image), classes].astype(np.float32)

    def _pixels(self, number: int, seed: int) -> np.ndarray:
        image, canvas = self._images[number], np.full(self._shapes[1], PADDING, np.uint8)
        rgb = upright_pixels(image.path, image.info)
        height, width = (max(round(side * self._scale(image)), 1) for side in rgb.shape[:2])
        canvas[:height, :width] = np.asarray(
            Image.fromarray(rgb).resize((width, height), Image.Resampling.BILINEAR)
        )
        random, masks = np.random.default_rng([seed, number]), self._masks(number)
        for row in range(1, int(masks.max()) + 1):
            if (own := masks == row).any():
                canvas[own] = recolored(canvas[own][None], random, _OF_OBJECTS)[0]
        canvas[:height, :width] = recolored(np.ascontiguousarray(canvas[:height, :width]), random)
        return canvas

    def _masks(self, number: int) -> np.ndarray:
        """One more than the row of the label whose mask each pixel is in."""
        image, canvas = self._images[number], np.zeros(self._shapes[1][:2], np.uint8)
        assert image.size_wh
        rows = np.zeros(image.size_wh[::-1], np.uint8)
        labels = [label for label in image.labels or () if label.clipped(image.size_wh)]
        for row, label in enumerate(labels[:255], 1):
            if (mask := given_mask(label.rle, label.polygons, image.size_wh)) is not None:
                rows[mask] = row
        width, height = size = [max(round(side * self._scale(image)), 1) for side in image.size_wh]
        canvas[:height, :width] = cv2.resize(rows, size, interpolation=cv2.INTER_NEAREST_EXACT)
        return canvas

    @torch.no_grad()
    def extract(self, backbone: Backbone, seed: int) -> Tensor:
        """Go on from where an earlier run stopped. Returns each feature's deviation."""

        def seen(number: int) -> tuple[Tensor, np.ndarray]:
            pixels = self._pixels(number, seed)
            batch = torch.from_numpy(pixels).permute(2, 0, 1)[None].to(backbone.mean.device)
            return backbone(batch)[0].cpu(), pixels

        count, file, mark = len(self._images), self._folder / "examples", self._folder / "done"
        done = int(mark.read_bytes()) if mark.exists() else 0
        each = sum(int(np.prod(shape)) for shape in self._shapes)
        if (needed := each * (count - done)) > shutil.disk_usage(self._folder).free:
            raise InputError(
                f"Training needs {needed / 1e9:,.1f} GB more in {self._folder.parent} than "
                "is in use now. Make room, or lower --size."
            )
        if not done:
            sample = [seen(n)[0] for n in range(0, count, -(-count // _MEASURED))]
            torch.save(torch.stack(sample).std(dim=(0, 1, 2)) + 1e-4, self._folder / "deviations")
        deviations = torch.load(self._folder / "deviations")
        with file.open("r+b" if done else "wb") as out:
            out.seek(each * done)
            for number in track(range(done, count), "Extracting features", count - done):
                features, pixels = seen(number)
                out.write(as_bytes(features, deviations).to(torch.int8).numpy().tobytes())
                out.write(pixels.tobytes())
                if (number + 1) % _SAVED_EVERY == 0 or number + 1 == count:
                    out.flush()
                    os.fsync(out.fileno())
                    write_atomically(mark, str(number + 1).encode())
        return deviations

    def read(self, number: int) -> tuple[np.ndarray, np.ndarray]:
        first, second = (int(np.prod(shape)) for shape in self._shapes)
        size = first + second
        data = np.fromfile(self._folder / "examples", np.uint8, size, offset=size * number)
        return data[:first].view(np.int8).reshape(self._shapes[0]), data[first:].reshape(
            self._shapes[1]
        )

    def batches(self, numbers: Sequence[int], random: np.random.Generator) -> Iterator[Batch]:
        """One epoch. A last batch that is short is filled up with other crops."""
        order = np.resize(random.permutation(numbers), (-(-len(numbers) // BATCH), BATCH))
        for chosen in order.tolist():
            features, pixels, masks, truths = zip(
                *(self._crop(n, random) for n in chosen), strict=True
            )
            images = torch.from_numpy(np.stack(pixels)).permute(0, 3, 1, 2)
            yield (
                torch.from_numpy(np.stack(features)),
                images,
                torch.from_numpy(np.stack(masks)),
                list(map(torch.from_numpy, truths)),
            )

    def _crop(self, number: int, random: np.random.Generator) -> tuple[np.ndarray, ...]:
        """Mostly round an object. A box that the crop cuts keeps its full size."""
        (features, pixels), truth = self.read(number), self.truths[number]
        grid = np.array(self._grid[::-1])
        size, middle = np.minimum(grid, _CROP), random.uniform(0, grid)
        if len(objects := truth[truth[:, 4] != IGNORED]) and random.random() < 0.75:
            middle = objects[random.integers(len(objects)), :4].reshape(2, 2).mean(axis=0) / PATCH
            middle = middle + random.uniform(-0.35, 0.35, 2) * size
        left, top = corner = (middle - size / 2).round().clip(0, grid - size).astype(int)
        right, bottom = corner + size
        truth = truth - np.array([*corner * PATCH, *corner * PATCH, 0], np.float32)
        corners = truth[:, :4].reshape(-1, 2, 2)
        within = np.ptp(corners.clip(0, size * PATCH), axis=1).prod(axis=1)
        is_cut = (within < 0.4 * np.ptp(corners, axis=1).prod(axis=1)) & (
            within < 0.3 * size.prod() * PATCH**2
        )
        truth[is_cut, 4] = IGNORED
        part = slice(top * PATCH, bottom * PATCH), slice(left * PATCH, right * PATCH)
        pixels = recolored(np.ascontiguousarray(pixels[part]), random)
        return features[top:bottom, left:right], pixels, self._masks(number)[part], truth
