"""The whole detector: the head's proposals, as the refiner corrects them."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from nameframe_core.derive.train.backbone import Backbone
from nameframe_core.derive.train.layers import Found, overlap
from nameframe_core.derive.train.network import Head, as_bytes, centred, merged
from nameframe_core.derive.train.refiner import TIGHT, WIDE, Refiner

_LEAST_SCORE = 0.005  # of a proposal that is worth a second look
_OF_HEAD = 0.15  # its share in a score
_AGREEMENT = 0.8  # the IoU of two looks, under which the tight one may have lost a piece


def refined(refiner: Refiner, image: Tensor, proposals: Found) -> Found:
    """As many as there were, in the order of their new scores. Those that it drops score 0."""
    boxes, scores, classes = proposals
    count = (scores > _LEAST_SCORE).sum().clamp(min=2).item()
    torch._check(count >= 2)  # the exporter must know this of a size that the data decides
    torch._check(count <= len(scores))
    whole, first = refiner.look(image, boxes[:count], classes[:count], WIDE)
    close, second = refiner.look(image, whole, classes[:count], TIGHT)
    better = torch.where(overlap(whole, close)[0][:, None] > _AGREEMENT, close, (whole + close) / 2)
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
        features = as_bytes(centred(self.backbone(images)), self.deviations)
        found = self.head.detect(features, images)
        return refined(self.refiner, images[0], found) if self.refiner else found
