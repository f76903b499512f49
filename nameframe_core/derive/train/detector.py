"""The whole detector: the head's proposals, as the refiner corrects them."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from nameframe_core.derive.train.backbone import PATCH, Backbone
from nameframe_core.derive.train.layers import VISIBLE, Found, overlap
from nameframe_core.derive.train.network import Head, as_bytes, centred, merged
from nameframe_core.derive.train.pyramid import ZOOMS, pooled, zoomed
from nameframe_core.derive.train.refiner import TIGHT, WIDE, Refiner

_LEAST_SCORE = 0.005  # of a proposal that is worth a second look
_OF_HEAD = 0.15  # its share in a score
_LEAN = 1.5  # how soon two looks that disagree give way to the larger


def reconciled(a: Tensor, b: Tensor) -> Tensor:
    """Their mean, or nearer their hull: a look more often loses a piece than makes one up."""
    mean = (a + b) / 2
    outwards = (a - b).abs() / 2 * a.new_tensor([-1, -1, 1, 1] * 2)
    agreement = overlap((mean + outwards)[:, VISIBLE], (mean - outwards)[:, VISIBLE])[0]
    return mean + outwards * (_LEAN * (1 - agreement[:, None])).clamp(max=1)


def refined(refiner: Refiner, image: Tensor, proposals: Found) -> Found:
    """As many as there were, in the order of their new scores. Those that it drops score 0."""
    boxes, scores, classes = proposals
    count = (scores > _LEAST_SCORE).sum().clamp(min=2).item()
    torch._check(count >= 2)  # the exporter must know this of a size that the data decides
    torch._check(count <= len(scores))
    wide, first = refiner.look(image, boxes[:count], classes[:count], WIDE)
    tight, second = refiner.look(image, wide, classes[:count], TIGHT)
    better = reconciled(wide, tight)
    quality = functional.pad((first * second).sqrt(), (0, len(scores) - count))
    scores, order = (scores**_OF_HEAD * quality ** (1 - _OF_HEAD)).topk(len(scores))
    return merged(torch.cat([better, boxes[count:]])[order], scores, classes[order])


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
