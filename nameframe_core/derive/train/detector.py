"""The whole detector: the head's proposals, as the refiner corrects them."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from nameframe_core.derive.train.backbone import PATCH, Backbone
from nameframe_core.derive.train.layers import AMODAL, OUTWARDS, VISIBLE, Found, overlap
from nameframe_core.derive.train.network import SAME_OBJECT, Head, as_bytes, centred
from nameframe_core.derive.train.pyramid import ZOOMS, pooled, zoomed
from nameframe_core.derive.train.refiner import FINE, TIGHT, WIDE, Look, Refiner

_FIRST_LOOK, _SECOND_LOOK = 0.012, 0.15  # the least scores that are worth one
_OF_HEAD = 0.15  # its share in a score
_LEAN = 3.0  # how soon two looks that disagree give way to the larger
_SAME_PIXELS, _SHARPNESS, _ROUNDS = 0.5, 6, 4


def reconciled(a: Tensor, b: Tensor) -> Tensor:
    """Their mean, or nearer their hull: a look more often loses a piece than makes one up."""
    mean = (a + b) / 2
    outwards = (a - b).abs() / 2 * a.new_tensor(OUTWARDS * 2)
    agreement = overlap((mean + outwards)[:, VISIBLE], (mean - outwards)[:, VISIBLE])[0]
    return mean + outwards * (_LEAN * (1 - agreement[:, None])).clamp(max=1)


def distinct(look: Look, classes: Tensor, by_masks: bool) -> Found:
    """Those of one class that claim the same amodal box, or the same pixels, are one object.

    All but the surest score 0. They vote on its box, with the same lean as `reconciled`.
    """
    (boxes, scores, masks), numbers = look, torch.arange(classes.shape[0], device=classes.device)
    is_same = overlap(boxes[:, None, AMODAL], boxes[:, AMODAL])[0] > SAME_OBJECT
    if by_masks:
        with torch.autocast(masks.device.type, enabled=False):
            shared = masks.flatten(1) @ masks.flatten(1).T
        areas = masks.square().sum(dim=(1, 2))
        is_same = is_same | (shared > _SAME_PIXELS * torch.minimum(areas[:, None], areas))
    is_same = is_same & (classes[:, None] == classes)
    is_tied = (scores[:, None] == scores) & (numbers[:, None] < numbers)
    beats = (is_same & ((scores[:, None] > scores) | is_tied)).float()
    stays = torch.ones_like(scores)
    for _ in range(_ROUNDS):  # one that is itself beaten, such as a box round two, beats no other
        stays = 1 - (beats * stays[:, None]).amax(dim=0)
    ratios = (scores / scores[:, None].clamp(min=1e-6)).clamp(max=1)
    votes = (beats * ratios**_SHARPNESS + (numbers[:, None] == numbers))[..., None]
    votes, outwards = votes / votes.sum(dim=1, keepdim=True), boxes.new_tensor(OUTWARDS * 2)
    means = (votes * boxes).sum(dim=1)
    beyond = (votes * ((boxes - means[:, None]) * outwards).clamp(min=0)).sum(dim=1)
    return means + outwards * beyond, scores * stays, classes


def refined(refiner: Refiner, image: Tensor, proposals: Found, patches: int = FINE) -> Found:
    """As many as there were, in the order of their new scores. Those that it drops score 0."""
    boxes, scores, classes = proposals
    most = len(scores)

    def surest(values: Tensor, least: float) -> Tensor:
        values, order = functional.pad(values, (0, most - values.shape[0]), value=-1).topk(most)
        count = (values > least).sum().clamp(min=2).item()
        torch._check(count >= 2)  # the exporter must know this of a size that the data decides
        torch._check(count <= most)
        return order[:count]

    rows = surest(scores, _FIRST_LOOK)
    wide = refiner.look(image, boxes[rows], classes[rows], WIDE, patches)
    kept = surest(scores[rows] ** _OF_HEAD * wide.scores ** (1 - _OF_HEAD), _SECOND_LOOK)
    rows, wide = rows[kept], Look(*(each[kept] for each in wide))
    tight = refiner.look(image, wide.boxes, classes[rows], TIGHT, patches)
    both = Look(
        reconciled(wide.boxes, tight.boxes),
        scores[rows] ** _OF_HEAD * (wide.scores * tight.scores) ** ((1 - _OF_HEAD) / 2),
        (wide.masks + tight.masks) / 2,
    )
    better, scores, _ = distinct(both, classes[rows], refiner.has_masks)
    scores, order = scores.new_zeros(most).index_put((rows,), scores).topk(most)
    return boxes.index_put((rows,), better)[order], scores, classes[order]


class Detector(nn.Module):
    """For one image of the size that it was trained at."""

    def __init__(
        self, backbone: Backbone, deviations: Tensor, head: Head, refiner: Refiner | None
    ) -> None:
        super().__init__()
        self.backbone, self.head, self.refiner = backbone, head, refiner
        self.register_buffer("deviations", deviations)

    def forward(self, images: Tensor) -> Found:
        """Its boxes have only the corners of what shows."""
        whole, levels = (images.shape[2] // PATCH, images.shape[3] // PATCH), []
        for grid in (zoomed(whole, zoom) for zoom in ZOOMS):
            size = grid[0] * PATCH, grid[1] * PATCH
            pixels = functional.interpolate(images, size, mode="bilinear", antialias=True)
            features = as_bytes(centred(self.backbone(pixels)), self.deviations)
            levels.append((grid, self.head.detect(features, pixels)))
        found = pooled(levels, whole)
        boxes, scores, classes = refined(self.refiner, images[0], found) if self.refiner else found
        return boxes[:, VISIBLE], scores, classes
