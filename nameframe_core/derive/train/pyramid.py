"""The head looks at an image at several zooms, since it is best at objects of a few patches."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from nameframe_core.derive.train.backbone import PATCH
from nameframe_core.derive.train.layers import AMODAL, Found, area
from nameframe_core.derive.train.network import merged

ZOOMS = (1, 0.5**0.5, 0.5, 0.5**1.5)
BEST_PX, _OCTAVES = 5 * PATCH, 0.7  # the size that it is best at, and how far that holds
_OF_FINEST = 0.4  # much of what that level finds is a part of something larger

Grid = tuple[int, int]  # rows and columns of patches


def zoomed(grid: Grid, zoom: float) -> Grid:
    rows, columns = np.round(np.multiply(grid, zoom)).clip(2)
    return int(rows), int(columns)


def pooled(levels: Sequence[tuple[Grid, Found]], whole: Grid) -> Found:
    """What was found on each grid, from the finest on, in the pixels of the `whole` one.

    A proposal counts for less where another level shows it at a better size.
    """
    parts: list[Found] = []
    for number, (grid, (boxes, scores, classes)) in enumerate(levels):
        off = (area(boxes[:, AMODAL]).clamp(min=1).sqrt() / BEST_PX).log2() / _OCTAVES
        too_small, too_large = number > 0, number < len(levels) - 1
        off = too_small * off.clamp(max=0) + too_large * off.clamp(min=0)
        scale: Tensor = boxes.new_tensor([whole[1] / grid[1], whole[0] / grid[0]] * 4)
        weights = (-0.5 * off**2).exp() * (_OF_FINEST if too_large and not too_small else 1)
        parts.append((boxes * scale, scores * weights, classes))
    if len(parts) == 1:
        return parts[0]
    boxes, scores, classes = map(torch.cat, zip(*parts, strict=True))
    scores, order = scores.topk(len(scores))
    return merged(boxes[order], scores, classes[order])
