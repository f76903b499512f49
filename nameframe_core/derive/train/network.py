"""The trained part of the detector, and the way from its cells to boxes.

The backbone's patches say what is there. A few convolutions of the image itself say exactly where
its edges are. Each cell, of half a patch, gives a score for each class and one box.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from nameframe_core.derive.train.backbone import PATCH, Backbone

CELL = PATCH / 2
STEPS_PER_DEVIATION = 32  # features are kept as bytes
MOST_DETECTIONS = 100
_CANDIDATES, _SAME_OBJECT = 1000, 0.55
_WIDE, _FINE = 160, 64


def _convolution(
    inputs: int, outputs: int, side: int = 3, stride: int = 1, gap: int = 1
) -> nn.Module:
    padding = gap * (side - 1) // 2 if side % 2 else 0
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, side, stride, padding, gap, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


class Head(nn.Module):
    def __init__(self, channels: int, classes: int) -> None:
        super().__init__()
        self.narrow = nn.Sequential(nn.Dropout2d(0.2), _convolution(channels, _WIDE, 1))
        self.context = nn.ModuleList(_convolution(_WIDE, _WIDE, gap=gap) for gap in (1, 2, 1))
        self.spread = nn.Conv2d(_WIDE, 4 * _FINE, 1)
        self.edges = nn.Sequential(
            _convolution(3, 32, 4, 4), _convolution(32, 32), _convolution(32, _FINE, 2, 2)
        )
        self.detail = nn.ModuleList(_convolution(_FINE, _FINE, gap=gap) for gap in (1, 2))
        self.coarse_scores = nn.Conv2d(_WIDE, classes, 1)
        self.scores, self.sides = nn.Conv2d(_FINE, classes, 1), nn.Conv2d(_FINE, 4, 3, padding=1)
        nn.init.constant_(self.scores.bias, -5.0)
        nn.init.constant_(self.sides.bias, 1.0)
        nn.init.zeros_(self.sides.weight)

    def forward(self, features: Tensor, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Logits, boxes as corners in pixels, and each cell's centre."""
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
        return logits.flatten(2).mT.float(), boxes, centres


def overlap(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """The intersection over the union of boxes that broadcast, and that union."""
    shared = (torch.minimum(a[..., 2:], b[..., 2:]) - torch.maximum(a[..., :2], b[..., :2])).clamp(
        min=0
    )
    both = shared[..., 0] * shared[..., 1]
    union = area(a) + area(b) - both + 1e-6
    return both / union, union


def area(boxes: Tensor) -> Tensor:
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def detections(logits: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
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
        logits, boxes, _ = self.head(as_bytes(self.backbone(images), self.deviations), images)
        return detections(logits[0], boxes[0])
