"""What the head's cells and the refiner's windows should say, and how far they are from it."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from nameframe_core.derive.train.layers import AMODAL, CELL, CLASS, VISIBLE, area, overlap
from nameframe_core.derive.train.network import Cells
from nameframe_core.derive.train.refiner import Seen, shadows

IGNORED = -1  # in place of a class: a region in which nothing is right or wrong
NOTHING = -2  # likewise: a pixel of no class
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
    is_object = truth[:, CLASS] != IGNORED
    counts[inside[~is_object].any(dim=0) & ~inside[is_object].any(dim=0)] = 0
    truth, inside = truth[is_object], inside[is_object]
    if not len(truth):
        return wanted, boxes, counts
    classes = truth[:, CLASS].long()
    shared = overlap(truth[:, None, AMODAL], boxes[:, AMODAL])[0] * inside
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
    return wanted, truth[owners, :CLASS], counts


def cell_loss(cells: Cells, truths: list[Tensor]) -> Tensor:
    """`truths` has each image's labels."""
    logits, boxes, centres = cells
    assigned = (
        _assign(*each[:2], centres, each[2]) for each in zip(logits, boxes, truths, strict=True)
    )
    wanted, targets, counts = map(torch.stack, zip(*assigned, strict=True))
    wrong = functional.binary_cross_entropy_with_logits(logits, wanted, reduction="none")
    weights = wanted.amax(dim=2)
    own, true, weights = boxes[weights > 0], targets[weights > 0], weights[weights > 0]
    loose = 2 * _looseness(own[:, VISIBLE], true[:, VISIBLE])
    loose = loose + 5 * _looseness(own[:, AMODAL], true[:, AMODAL])
    total = (wrong * counts[..., None]).sum() + (loose * weights).sum()
    return total / weights.sum().clamp(min=1)


def _looseness(own: Tensor, true: Tensor) -> Tensor:
    """One less the generalised IoU."""
    shared, union = overlap(own, true)
    hull = torch.cat([torch.minimum(own, true)[..., :2], torch.maximum(own, true)[..., 2:]], -1)
    return 2 - shared - union / area(hull)


class Wanted(NamedTuple):
    """Of each window."""

    boxes: Tensor  # as shares of its sides; all zero where it has no object
    outlines: Tensor  # all zero where the object has no mask
    is_absent: Tensor  # for each class
    kinds: Tensor  # the class at each sample


def window_loss(seen: Seen, classes: Tensor, wanted: Wanted) -> Tensor:
    """A class's score should be the mean IoU of the two boxes."""
    cross_entropy, logits = functional.binary_cross_entropy_with_logits, seen.logits
    is_right, is_known = area(wanted.boxes) > 0, (wanted.kinds != IGNORED)[:, None]
    shown = wanted.kinds[:, None] == torch.arange(logits.shape[1]).to(wanted.kinds)[:, None, None]
    of_kinds = cross_entropy(seen.kinds, shown.float(), is_known.float(), reduction="none")
    seen = Seen(*(each[is_right] for each in seen))
    true, masks = wanted.boxes[is_right], wanted.outlines[is_right]
    shared = overlap(seen.boxes().unflatten(1, (2, 4)), true.unflatten(1, (2, 4)))[0].mean(dim=1)
    side = masks.shape[1]
    ends = torch.arange(side, device=true.device) - side * true[:, VISIBLE, None]
    covered = (ends[:, :2] + 1).clamp(0, 1) - (ends[:, 2:] + 1).clamp(0, 1)
    of_masks = cross_entropy(seen.outlines, masks, reduction="none").mean(dim=(1, 2))
    of_boxes = cross_entropy(shadows(seen.outlines), covered, reduction="none").mean(dim=(1, 2))
    voters = functional.avg_pool2d(masks[:, None], 2).flatten(1) + seen.weights
    apart = (seen.votes - true[:, None, AMODAL]).abs().sum(dim=2)
    of_votes = (voters * apart).sum(dim=1) / voters.sum(dim=1)
    of_each = 8 * of_masks * (masks.amax(dim=(1, 2)) > 0) + 3 * (of_boxes + of_votes + 1 - shared)
    quality = logits.new_zeros(len(logits), 1).index_put((is_right,), shared.detach()[:, None])
    own = functional.one_hot(classes, logits.shape[1])
    counts = own + (1 - own) * wanted.is_absent * min(2 / logits.shape[1], 0.5)
    of_scores = cross_entropy(logits, own * quality, counts, reduction="sum") / len(logits)
    return of_each.sum() / max(len(of_each), 1) + 2.5 * of_scores + 6 * of_kinds.sum(dim=1).mean()
