"""Which cells must find each object, and how far they are from it."""

import torch
from torch import Tensor
from torch.nn import functional

from nameframe_core.derive.train.layers import CELL, area, overlap
from nameframe_core.derive.train.network import Cells
from nameframe_core.derive.train.refiner import (
    SIDE,
    Refiner,
    outline_boxes,
    sampled,
    shadows,
    views,
    windows_round,
)

IGNORED = -1  # in place of a class: a region in which nothing is right or wrong
_CELLS_PER_OBJECT = 13
_RIGHT_WINDOWS, _WRONG_WINDOWS = 4, 2  # in each image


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
    logits, boxes, centres, _ = cells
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


@torch.no_grad()
def _windows(logits: Tensor, boxes: Tensor, truth: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Boxes near objects, and the surest that are near none of their class.

    With the class of each, and its object's row, or -1.
    """
    rows = torch.nonzero(truth[:, 4] != IGNORED)[:, 0]
    rows = rows[torch.randperm(len(rows))].repeat(2)[:_RIGHT_WINDOWS]
    sizes = (truth[rows, 2:4] - truth[rows, :2]).repeat(1, 2)
    near = truth[rows, :4] + sizes * (
        torch.randn_like(sizes) * 0.2 * torch.rand_like(sizes[:, :1])
    ).clamp(-0.35, 0.35)
    scores, classes = logits.max(dim=1)
    scores = scores + torch.randn_like(scores)
    scores, best = scores.topk(min(300, len(scores)))
    if len(truth):
        is_alike = (truth[:, 4, None] == classes[best]) | (truth[:, 4, None] == IGNORED)
        best = best[(overlap(truth[:, None, :4], boxes[best])[0] * is_alike).amax(dim=0) < 0.15]
    best = best[:: max(len(best) // 8, 1)][:_WRONG_WINDOWS]
    kinds = torch.cat([truth[rows, 4].long(), classes[best]])
    return torch.cat([near, boxes[best]]), kinds, torch.cat([rows, torch.full_like(best, -1)])


def window_loss(
    refiner: Refiner, cells: Cells, images: Tensor, masks: Tensor, truths: list[Tensor]
) -> Tensor:
    """`masks` has, for each pixel, one more than the row of the object whose mask it is in."""
    parts = []
    for n, truth in enumerate(truths):
        boxes, classes, rows = _windows(cells.logits[n], cells.boxes[n], truth)
        if not len(boxes):
            continue
        windows = windows_round(boxes).reshape(-1, 2, 2)
        true = torch.cat([truth[:, :4], truth.new_zeros(1, 4)])[rows].reshape(-1, 2, 2)
        is_mirrored = torch.rand_like(windows[:, :1]) < 0.5
        windows, true = (torch.where(is_mirrored, each.flip(1), each) for each in (windows, true))
        true = ((true - windows[:, :1]) / (windows[:, 1:] - windows[:, :1])).flatten(1)
        windows = windows.flatten(1)
        with torch.autocast(images.device.type, enabled=False):
            planes = [(masks[n] == row + 1).float()[..., None] for row in rows.tolist() if row >= 0]
            outlines = [
                sampled(p, windows[k, None], 1, 2 * SIDE)[:, 0] for k, p in enumerate(planes)
            ]
        outlines += [truth.new_zeros(int((rows < 0).sum()), 2 * SIDE, 2 * SIDE)]
        parts.append(
            (
                *views(cells.fine[n], images[n], windows),
                classes,
                rows >= 0,
                true,
                torch.cat(outlines),
            )
        )
    if not parts:
        return cells.logits.new_zeros(())
    seen, pixels, classes, is_right, true, wanted = map(torch.cat, zip(*parts, strict=True))
    outlines, logits = refiner(seen, pixels, classes)
    outlines, true, wanted = outlines[is_right], true[is_right].clamp(0, 1), wanted[is_right]
    boxes = outline_boxes(outlines, true.new_tensor([[0, 0, 1, 1]]))
    shared, quality = overlap(boxes, true)[0], torch.zeros_like(logits)
    quality[is_right] = shared.detach()
    ends = torch.arange(2 * SIDE, device=true.device) - 2 * SIDE * true[..., None]
    covered = (ends[:, :2] + 1).clamp(0, 1) - (ends[:, 2:] + 1).clamp(0, 1)
    cross_entropy = functional.binary_cross_entropy_with_logits
    of_masks = cross_entropy(outlines, wanted, reduction="none").mean(dim=(1, 2))
    of_boxes = cross_entropy(shadows(outlines), covered, reduction="none").mean(dim=(1, 2))
    of_each = 8 * of_masks * (wanted.amax(dim=(1, 2)) > 0) + 3 * of_boxes + 2 * (1 - shared)
    return of_each.sum() / max(len(of_each), 1) + 2 * cross_entropy(logits, quality)
