"""What the head's cells and the refiner's windows should say, and how far they are from it."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from nameframe_core.derive.train.layers import CELL, area, overlap
from nameframe_core.derive.train.network import Cells
from nameframe_core.derive.train.refiner import OUTLINE, outline_boxes, shadows

IGNORED = -1  # in place of a class: a region in which nothing is right or wrong
_CELLS_PER_OBJECT = 13


@torch.no_grad()
def _assign(
    logits: Tensor, boxes: Tensor, centres: Tensor, truth: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Each cell's wanted scores and box, and whether it counts.

    An object goes to the cells in its box that already find it best (task-aligned assignment), so
    one whose middle is hidden is found from the parts that show.
    """
    wanted, counts = torch.zeros_like(logits), torch.ones_like(logits[:, 0])
    middles, halves = (truth[:, 2:4] + truth[:, :2]) / 2, (truth[:, 2:4] - truth[:, :2]) / 2
    inside = ((centres - middles[:, None]).abs() < halves.clamp(min=CELL * 0.6)[:, None]).all(dim=2)
    is_object = truth[:, 4] != IGNORED
    counts[inside[~is_object].any(dim=0) & ~inside[is_object].any(dim=0)] = 0
    truth, inside = truth[is_object], inside[is_object]
    if not len(truth):
        return wanted, boxes, counts
    classes, shared = truth[:, 4].long(), overlap(truth[:, None, :4], boxes)[0] * inside
    fit = logits.sigmoid()[:, classes].T.sqrt() * shared**4
    best = fit.topk(min(_CELLS_PER_OBJECT, len(boxes)), dim=1).indices
    chosen = torch.zeros_like(inside).scatter_(1, best, True) & (shared > 0)
    owners = (shared * chosen).argmax(dim=0)
    chosen &= owners == torch.arange(len(truth), device=owners.device)[:, None]
    fit = fit * chosen
    quality = (
        fit / (fit.amax(dim=1, keepdim=True) + 1e-20) * (shared * chosen).amax(dim=1, keepdim=True)
    )
    wanted.scatter_(1, classes[owners, None], quality.amax(dim=0)[:, None])
    return wanted, truth[owners, :4], counts


def cell_loss(cells: Cells, truths: list[Tensor]) -> Tensor:
    """`truths` has, for each image, rows of four corners and a class."""
    logits, boxes, centres = cells
    assigned = (
        _assign(*each[:2], centres, each[2]) for each in zip(logits, boxes, truths, strict=True)
    )
    wanted, targets, counts = map(torch.stack, zip(*assigned, strict=True))
    wrong = functional.binary_cross_entropy_with_logits(logits, wanted, reduction="none")
    weights = wanted.amax(dim=2)
    own, true, weights = boxes[weights > 0], targets[weights > 0], weights[weights > 0]
    shared, union = overlap(own, true)
    hull = torch.cat([torch.minimum(own, true)[:, :2], torch.maximum(own, true)[:, 2:]], dim=1)
    loose = 2 - shared - union / area(hull)
    return ((wrong * counts[..., None]).sum() + 6 * (loose * weights).sum()) / weights.sum().clamp(
        min=1
    )


class Wanted(NamedTuple):
    """Of each window."""

    boxes: Tensor  # as shares of its sides; all zero where it has no object
    outlines: Tensor  # all zero where the object has no mask
    is_absent: Tensor  # for each class


def window_loss(outlines: Tensor, logits: Tensor, classes: Tensor, wanted: Wanted) -> Tensor:
    """A class's score should be the IoU of the box that the outline gives."""
    cross_entropy, is_right = functional.binary_cross_entropy_with_logits, area(wanted.boxes) > 0
    outlines, true, masks = outlines[is_right], wanted.boxes[is_right], wanted.outlines[is_right]
    shared = overlap(outline_boxes(outlines, true.new_tensor([[0, 0, 1, 1]])), true)[0]
    ends = torch.arange(OUTLINE, device=true.device) - OUTLINE * true[..., None]
    covered = (ends[:, :2] + 1).clamp(0, 1) - (ends[:, 2:] + 1).clamp(0, 1)
    of_masks = cross_entropy(outlines, masks, reduction="none").mean(dim=(1, 2))
    of_boxes = cross_entropy(shadows(outlines), covered, reduction="none").mean(dim=(1, 2))
    of_each = 8 * of_masks * (masks.amax(dim=(1, 2)) > 0) + 3 * of_boxes + 2 * (1 - shared)
    quality = logits.new_zeros(len(logits), 1).index_put((is_right,), shared.detach()[:, None])
    own = functional.one_hot(classes, logits.shape[1])
    counts = own + (1 - own) * wanted.is_absent * min(2 / logits.shape[1], 0.5)
    of_scores = cross_entropy(logits, own * quality, counts, reduction="sum") / len(logits)
    return of_each.sum() / max(len(of_each), 1) + 2 * of_scores
