"""The head's examples: views of the images, with the frozen backbone's features, on disk."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from nameframe_core.base.errors import InputError
from nameframe_core.base.outputs import write_atomically
from nameframe_core.base.work import track
from nameframe_core.derive.train import augment
from nameframe_core.derive.train.backbone import PATCH, Backbone
from nameframe_core.derive.train.examples import Examples
from nameframe_core.derive.train.layers import AMODAL, CLASS, PADDING, VISIBLE, area
from nameframe_core.derive.train.loss import IGNORED
from nameframe_core.derive.train.network import as_bytes, centred
from nameframe_core.derive.train.pyramid import BEST_PX, ZOOMS, Grid, zoomed

BATCH = 8
_CROP = 22, 26  # the most patches that a view has
_LEAST_ZOOM = 0.4
_SAVED_EVERY = 25
_MEASURED = 24  # views, over which each feature's deviation is taken
_OF_OBJECTS = 1.4  # times as much as a whole image's colours are changed
_HIDDEN = 0.3  # the share of whole objects that get an occluder
_LEAST_LEFT = 0.35  # of a box that a crop cuts, for it to count
_ROW = 4 * (CLASS + 1)  # bytes, for a label

Batch = tuple[Tensor, Tensor, list[Tensor]]  # features, images and labels


class View(NamedTuple):
    """A part of an image at some zoom, in patches."""

    number: int
    whole: Grid
    start: Grid
    size: Grid

    def shift(self) -> np.ndarray:
        """From a box in it to one in the whole, in pixels."""
        return np.tile(self.start[::-1], 4).astype(np.float32) * PATCH


class Views:
    """Files in `folder` hold them, so memory does not grow with their number.

    Those to train on come first: crops, in other colours and with more occluders, at zooms that
    suit their objects. A held-out image is seen whole, at each level of the pyramid.
    """

    def __init__(self, examples: Examples, seed: int, folder: Path) -> None:
        self._examples, self._seed, self._folder = examples, seed, folder
        random = np.random.default_rng(seed)
        count = max(round(np.prod(examples.grid) / np.prod(_CROP) / 2), 2)  # of each image
        self.all = [self._crop(n, random) for n in examples.trained_on for _ in range(count)]
        self.trained_on = len(self.all)
        grids = [zoomed(examples.grid, zoom) for zoom in ZOOMS]
        self.all += [View(n, grid, (0, 0), grid) for n in examples.held_out for grid in grids]
        self._numbers = np.array([view.number for view in self.all])

    def _crop(self, number: int, random: np.random.Generator) -> View:
        """Mostly round an object and its neighbours."""
        truth, grid = self._examples.truths[number], self._examples.grid
        boxes = truth[truth[:, CLASS] != IGNORED, AMODAL].reshape(-1, 2, 2)[..., ::-1]
        zoom, middle, aside = 0.5 ** random.random(), random.random(2), np.zeros(2)
        if len(boxes) and random.random() < 0.85:
            box = boxes[random.integers(len(boxes))]
            zoom = BEST_PX / max(np.ptp(box, axis=0).prod() ** 0.5, 1) * 2 ** random.normal(0, 0.4)
            middle = box.mean(axis=0) / PATCH / grid
            aside = (boxes.mean(axis=(0, 1)) / PATCH / grid - middle) / 2
            aside += random.normal(0, 0.05, 2)
        whole = zoomed(grid, float(np.clip(zoom, _LEAST_ZOOM, 1)))
        size = np.minimum(whole, _CROP)
        middle = middle * whole + (aside * whole).clip(-0.45 * size, 0.45 * size)
        top, left = (middle - size / 2).round().clip(0, whole - size).astype(int).tolist()
        return View(number, whole, (top, left), (int(size[0]), int(size[1])))

    def of(self, number: int) -> list[int]:
        return np.flatnonzero(self._numbers == number).tolist()

    def _made(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        """A view's pixels and labels. A box that the crop cuts is cut as the image's edge would."""
        view, examples = self.all[index], self._examples
        canvas, truth = examples.canvas(view.number), examples.truths[view.number].copy()
        if index < self.trained_on:
            self._vary(view.number, canvas, truth, np.random.default_rng([self._seed, index]))
        (top, left), (rows, columns) = np.multiply([view.start, view.size], PATCH)
        whole_wh = np.multiply(view.whole[::-1], PATCH)
        pixels = cv2.resize(canvas, whole_wh.tolist(), interpolation=cv2.INTER_AREA)
        boxes = truth[:, :CLASS] * np.tile(whole_wh / canvas.shape[1::-1], 4) - view.shift()
        truth[:, :CLASS] = boxes.clip(0, [columns, rows] * 4)
        least = np.minimum(_LEAST_LEFT * area(boxes[:, VISIBLE]), BEST_PX**2)
        truth[area(truth[:, VISIBLE]) <= least, CLASS] = IGNORED
        return np.ascontiguousarray(pixels[top : top + rows, left : left + columns]), truth

    def _vary(
        self, number: int, canvas: np.ndarray, truth: np.ndarray, random: np.random.Generator
    ) -> None:
        masks, (width, height) = self._examples.masks(number), self._examples.fitted_wh(number)
        image, masks = canvas[:height, :width], masks[:height, :width]
        image[:] = augment.exposed(image, random)
        for row in range(1, int(masks.max()) + 1):
            if (own := masks == row).any():
                image[own] = augment.recolored(image[own][None], random, _OF_OBJECTS)[0]
        chances = _HIDDEN * self._examples.shown[number] ** 2 * self._examples.has_masks
        for row in np.flatnonzero(random.random(len(truth)) < chances).tolist():
            _hide(image, masks, truth, row, random)
        image[:] = augment.recolored(np.ascontiguousarray(image), random, 0.8)

    @torch.no_grad()
    def extract(self, backbone: Backbone) -> Tensor:
        """Go on from where an earlier run stopped. Returns each feature's deviation."""

        def seen(pixels: np.ndarray) -> Tensor:
            batch = torch.from_numpy(pixels).permute(2, 0, 1)[None].to(backbone.mean.device)
            return centred(backbone(batch))[0].cpu()

        count, file, mark = len(self.all), self._folder / "examples", self._folder / "done"
        done = int(mark.read_bytes()) if mark.exists() else 0
        each, truths = backbone.channels + 3 * PATCH**2, self._examples.truths  # bytes, for a patch
        sizes = [each * np.prod(view.size) + _ROW * len(truths[view.number]) for view in self.all]
        self._starts = np.cumsum([0, *sizes])
        if (needed := self._starts[-1] - self._starts[done]) > shutil.disk_usage(self._folder).free:
            raise InputError(
                f"Training needs {needed / 1e9:,.1f} GB more in {self._folder.parent} than "
                "is in use now. Make room, or lower --size."
            )
        if not done:
            some = range(0, self.trained_on, -(-self.trained_on // _MEASURED))
            sample = [seen(self._made(index)[0]).flatten(0, 1) for index in some]
            torch.save(torch.cat(sample).std(dim=0) + 1e-4, self._folder / "deviations")
        deviations = torch.load(self._folder / "deviations")
        with file.open("r+b" if done else "wb") as out:
            out.seek(self._starts[done])
            for index in track(range(done, count), "Extracting features", count - done):
                pixels, truth = self._made(index)
                features = as_bytes(seen(pixels), deviations).to(torch.int8).numpy()
                out.writelines(part.tobytes() for part in (truth, pixels, features))
                if (index + 1) % _SAVED_EVERY == 0 or index + 1 == count:
                    out.flush()
                    os.fsync(out.fileno())
                    write_atomically(mark, str(index + 1).encode())
        return deviations

    def read(self, index: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Its features, pixels and labels."""
        view, (start, end) = self.all[index], self._starts[index : index + 2]
        (rows, columns), labels = view.size, len(self._examples.truths[view.number])
        data = np.fromfile(self._folder / "examples", np.uint8, end - start, offset=start)
        truth, pixels, features = np.split(
            data, np.cumsum([_ROW * labels, 3 * rows * columns * PATCH**2])
        )
        return (
            features.view(np.int8).reshape(rows, columns, -1),
            pixels.reshape(rows * PATCH, columns * PATCH, 3),
            truth.view(np.float32).reshape(labels, CLASS + 1),
        )

    def batches(self, random: np.random.Generator) -> Iterator[Batch]:
        """One epoch. A last batch that is short is filled up with other views."""
        order = np.resize(random.permutation(self.trained_on), (self.steps(), BATCH))
        for chosen in order.tolist():
            features, pixels, truths = zip(*(self._padded(n, random) for n in chosen), strict=True)
            images = torch.from_numpy(np.stack(pixels)).permute(0, 3, 1, 2)
            yield torch.from_numpy(np.stack(features)), images, list(map(torch.from_numpy, truths))

    def steps(self) -> int:
        return -(-self.trained_on // BATCH)

    def _padded(self, index: int, random: np.random.Generator) -> tuple[np.ndarray, ...]:
        features, pixels, truth = self.read(index)
        short = np.minimum(self._examples.grid, _CROP) - features.shape[:2]
        lacking = np.c_[[0, 0, 0], [*short, 0]]
        pixels = np.pad(augment.recolored(pixels, random), lacking * PATCH, constant_values=PADDING)
        return np.pad(features, lacking), pixels, truth[area(truth[:, VISIBLE]) > 0]


def _hide(
    image: np.ndarray, masks: np.ndarray, truth: np.ndarray, row: int, random: np.random.Generator
) -> None:
    """Paste an occluder on that label, unless it would hide nearly all of some object."""
    box = truth[row, VISIBLE]
    side = int(min(2 * max(box[2:] - box[:2]) + 2, *masks.shape))
    start = (
        ((box[:2] + box[2:] - side) / 2).clip(0, np.subtract(masks.shape[::-1], side)).astype(int)
    )
    part = slice(start[1], start[1] + side), slice(start[0], start[0] + side)
    shape = np.zeros_like(masks)
    shape[part] = augment.occluder(box - np.tile(start, 2), side, random)
    covered = np.unique(masks[shape > 127])
    rests = {n: augment.left_of((masks == n).view(np.uint8) * 255, shape) for n in covered if n}
    if row + 1 not in rests or any(rest is None for rest in rests.values()):
        return
    front = augment.recolored(augment.scenery(image, truth[:, VISIBLE], side, random), random, 2)
    behind = augment.shadowed(np.ascontiguousarray(image[part]), shape[part], random)
    image[part] = augment.blended(behind, front, shape[part])
    for n, rest in rests.items():
        assert rest is not None
        if (
            np.abs(augment.extent((masks == n).view(np.uint8) * 255) - truth[n - 1, VISIBLE]).max()
            < 3
        ):
            truth[n - 1, VISIBLE] = augment.extent(rest)
    masks[shape > 127] = 0
