"""What the detector's parts share."""

from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from nameframe_core.derive.train.backbone import PATCH

PADDING = 114  # the grey beyond an image's edges
CELL = PATCH / 2  # pixels

# One image's boxes, scores and classes. A box has 8 numbers: the corners of what shows of the
# object, and those of its amodal box, which takes in what is hidden.
Found = tuple[Tensor, Tensor, Tensor]
VISIBLE, AMODAL, CLASS = slice(0, 4), slice(4, 8), 8  # a label is such a box, and its class
OUTWARDS = (-1, -1, 1, 1)  # for each side of a box
_Array = TypeVar("_Array", Tensor, np.ndarray)


def convolution(
    inputs: int, outputs: int, side: int = 3, stride: int = 1, gap: int = 1
) -> nn.Module:
    padding = gap * (side - 1) // 2 if side % 2 else 0
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, side, stride, padding, gap, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


def reached(centres: Tensor, reaches: Tensor) -> Tensor:
    """Boxes, from how far their sides are from points: left, up, right, down, and so on again."""
    count = reaches.shape[-1]
    return centres.tile(count // 2) + reaches * reaches.new_tensor(OUTWARDS * (count // 4))


def overlap(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """The intersection over the union of boxes that broadcast, and that union."""
    shared = (torch.minimum(a[..., 2:], b[..., 2:]) - torch.maximum(a[..., :2], b[..., :2])).clamp(
        min=0
    )
    both = shared[..., 0] * shared[..., 1]
    union = area(a) + area(b) - both + 1e-6
    return both / union, union


def area(boxes: _Array) -> _Array:
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])
