"""Read a dataset of boxes and masks for training. It suits a PyTorch DataLoader."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from nameframe_core.base.errors import InputError
from nameframe_core.dump.polygons import given_mask
from nameframe_core.formats.images import ImageInspector, upright_pixels
from nameframe_core.formats.labelled import read_split, refuse_faults

Target = dict[str, Any]


class DetectionDataset:
    """A map-style dataset of (image, target) pairs, as torchvision's detection models take them.

    The image is float32, 3 x height x width, from 0 to 1. The target has `boxes` (float32 rows of
    left, top, right and bottom), `labels` (int64, from 1, as 0 is the background) and `image_id`.
    Crowds and ignore regions are left out, and so is an image that was never labelled.

    Parameters
    ----------
    folder : An export, of which `coco` is read if it is there, or any dataset that has boxes.
    split : "train", "val" or "test".
    transform : Takes the image and the target, and returns what the dataset gives.
    masks : Adds `masks` to the target: uint8, with one height x width plane for each object.

    Attributes
    ----------
    classes : The names, of which label 1 is the first.

    Raises
    ------
    InputError
        If the split is empty, a label or an image is damaged, or an object lacks its mask.

    Examples
    --------
    >>> frames = DetectionDataset("dataset", masks=True)
    >>> loader = torch.utils.data.DataLoader(frames, 4, collate_fn=frames.collate)
    """

    def __init__(
        self,
        folder: Path | str,
        split: str = "train",
        transform: Callable[[np.ndarray, Target], Any] | None = None,
        *,
        masks: bool = False,
    ) -> None:
        dataset, self._images = read_split(Path(folder), split)
        for image in self._images if masks else ():
            if any(not (n.crowd or n.polygons or n.rle) for n in image.labels or ()):
                raise InputError(f"{image.path} has an object with no mask. Leave out `masks`.")
        self.classes: list[str] = dataset.class_names
        self._transform, self._masks = transform, masks

    def __len__(self) -> int:
        return len(self._images)

    def __getitem__(self, number: int) -> Any:
        listed = self._images[number]
        image = listed.with_info(ImageInspector(lambda *_: None, expected=False)(listed.path))
        refuse_faults(image)
        rgb = upright_pixels(image.path, image.info)
        size = rgb.shape[1], rgb.shape[0]
        labels = [inside for n in image.labels or () if not n.crowd and (inside := n.clipped(size))]
        boxes = np.array([label.box for label in labels], np.float32).reshape(-1, 2, 2)
        target: Target = {
            "boxes": boxes.cumsum(axis=1).reshape(-1, 4),
            "labels": np.array([self.classes.index(n.class_name) + 1 for n in labels], np.int64),
            "image_id": np.array(number % len(self)),
        }
        if self._masks:
            planes = [given_mask(label.rle, label.polygons, size) for label in labels]
            target["masks"] = np.array(planes, np.uint8).reshape(-1, *rgb.shape[:2])
        pair = rgb.transpose(2, 0, 1).astype(np.float32, order="C") / 255, target
        return self._transform(*pair) if self._transform else pair

    @staticmethod
    def collate(batch: Sequence[tuple[Any, Target]]) -> tuple[list[Any], list[Target]]:
        """For a DataLoader's `collate_fn`: a list of images and one of targets, all as tensors."""
        import torch

        targets = [{key: torch.as_tensor(v) for key, v in target.items()} for _, target in batch]
        return [torch.as_tensor(image) for image, _ in batch], targets
