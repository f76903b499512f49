"""The trained part of the detector, and the way from its cells to boxes.

The backbone's patches say what is there. A few convolutions of the image itself say exactly where
its edges are. Each cell, of half a patch, gives a score for each class and one box, which the
refiner then corrects.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from nameframe_core.derive.train.backbone import Backbone
from nameframe_core.derive.train.layers import CELL, FINE, convolution, overlap
from nameframe_core.derive.train.refiner import Refiner, outline_boxes, views, windows_round

STEPS_PER_DEVIATION = 32  # features are kept as bytes
MOST_DETECTIONS = 100
_CANDIDATES, _SAME_OBJECT = 1000, 0.55
_WIDE, _LOOKS = 160, 2


class Cells(NamedTuple):
    logits: Tensor  # images x cells x classes
    boxes: Tensor  # as corners, in pixels
    centres: Tensor
    fine: Tensor  # images x channels x rows x columns


class Head(nn.Module):
    def __init__(self, channels: int, classes: int) -> None:
        super().__init__()
        self.narrow = nn.Sequential(nn.Dropout2d(0.2), convolution(channels, _WIDE, 1))
        self.context = nn.ModuleList(convolution(_WIDE, _WIDE, gap=gap) for gap in (1, 2, 1))
        self.spread = nn.Conv2d(_WIDE, 4 * FINE, 1)
        self.edges = nn.Sequential(
            convolution(3, 32, 4, 4), convolution(32, 32), convolution(32, FINE, 2, 2)
        )
        self.detail = nn.ModuleList(convolution(FINE, FINE, gap=gap) for gap in (1, 2))
        self.coarse_scores = nn.Conv2d(_WIDE, classes, 1)
        self.scores, self.sides = nn.Conv2d(FINE, classes, 1), nn.Conv2d(FINE, 4, 3, padding=1)
        self.refiner = Refiner(classes)
        nn.init.constant_(self.scores.bias, -5.0)
        nn.init.constant_(self.sides.bias, 1.0)
        nn.init.zeros_(self.sides.weight)

    def forward(self, features: Tensor, images: Tensor) -> Cells:
        state = self.narrow(features.permute(0, 3, 1, 2) / STEPS_PER_DEVIATION)
        for block in self.context:
            state = state + block(state)
        rows, columns = 2 * state.shape[2], 2 * state.shape[3]
        pixels = functional.interpolate(images / 64 - 2, (8 * rows, 8 * columns), mode="bilinear")
        fine = functional.pixel_shuffle(self.spread(state), 2) + self.edges(pixels)
        for block in self.detail:
            fine = fine + block(fine)
        logits = self.scores(fine) + functional.interpolate(
            self.coarse_scores(state), scale_factor=2.0
        )
        with torch.autocast(fine.device.type, enabled=False):
            reach = CELL * self.sides(fine.float()).flatten(2).mT.clamp(max=6).exp()
        y, x = torch.meshgrid(torch.arange(rows), torch.arange(columns), indexing="ij")
        centres = CELL * (torch.stack([x, y], dim=2).flatten(0, 1).to(reach) + 0.5)
        boxes = torch.cat([centres - reach[..., :2], centres + reach[..., 2:]], dim=2)
        return Cells(logits.flatten(2).mT.float(), boxes, centres, fine)

    def detect(self, features: Tensor, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The boxes, scores and classes of one image."""
        cells = self(features, images)
        boxes, scores, classes = proposals(cells.logits[0], cells.boxes[0])
        for _ in range(_LOOKS):
            windows = windows_round(boxes)
            outlines, logits = self.refiner(*views(cells.fine[0], images[0], windows), classes)
            boxes = outline_boxes(outlines, windows)
        scores, order = (scores * logits.sigmoid()).sqrt().topk(len(scores))
        boxes, classes = boxes[order], classes[order]
        shared = overlap(boxes[:, None], boxes)[0] * (classes[:, None] == classes)
        return boxes, scores * (shared.triu(1).amax(dim=0) < _SAME_OBJECT), classes


def proposals(logits: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """One image's boxes, scores and classes. The cells that find one object vote on its box."""
    count = logits.shape[1]
    scores, chosen = logits.flatten().sigmoid().topk(min(_CANDIDATES, logits.numel()))
    boxes, classes = boxes[chosen // count], chosen % count
    shared = overlap(boxes[:, None], boxes)[0] * (classes[:, None] == classes)
    is_first = shared.triu(1).amax(dim=0) < _SAME_OBJECT
    kept_scores, kept = (scores * is_first).topk(min(MOST_DETECTIONS, len(scores)))
    votes = (shared[kept] > _SAME_OBJECT) * shared[kept] ** 2 * scores**2 + 1e-30
    return votes @ boxes / votes.sum(dim=1, keepdim=True), kept_scores, classes[kept]


def as_bytes(features: Tensor, deviations: Tensor) -> Tensor:
    return (features * (STEPS_PER_DEVIATION / deviations)).round().clamp(-127, 127)


class Detector(nn.Module):
    """All of it, for one image of the size that it was trained at."""

    def __init__(self, backbone: Backbone, deviations: Tensor, head: Head) -> None:
        super().__init__()
        self.backbone, self.head = backbone, head
        self.register_buffer("deviations", deviations)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return self.head.detect(as_bytes(self.backbone(images), self.deviations), images)
