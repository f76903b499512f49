"""The head on the frozen backbone, and the way from its cells to proposals.

The backbone's patches say what is there. A few convolutions of the image itself say exactly where
its edges are. Each cell, of half a patch, gives a score for each class, a box and an amodal box.
The pieces of an object that another cuts in two agree on its amodal box, and so are found as one.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from nameframe_core.derive.train.layers import AMODAL, CELL, Found, convolution, overlap, reached

STEPS_PER_DEVIATION = 32  # features are kept as bytes
MOST_DETECTIONS = 100
_CANDIDATES, SAME_OBJECT = 1000, 0.55
_WIDE, _FINE = 160, 64


class Cells(NamedTuple):
    logits: Tensor  # images x cells x classes
    boxes: Tensor  # as corners, in pixels
    centres: Tensor


class Head(nn.Module):
    def __init__(self, channels: int, classes: int) -> None:
        super().__init__()
        self.narrow = nn.Sequential(nn.Dropout2d(0.2), convolution(channels, _WIDE, 1))
        self.context = nn.ModuleList(convolution(_WIDE, _WIDE, gap=gap) for gap in (1, 4, 2))
        self.spread = nn.Conv2d(_WIDE, 4 * _FINE, 1)
        self.edges = nn.Sequential(
            convolution(3, 32, 4, 4), convolution(32, 32), convolution(32, _FINE, 2, 2)
        )
        self.detail = nn.ModuleList(convolution(_FINE, _FINE, gap=gap) for gap in (1, 2))
        self.coarse_scores = nn.Conv2d(_WIDE, classes, 1)
        self.coarse_sides = nn.Conv2d(_WIDE, 8, 1)
        self.scores, self.sides = nn.Conv2d(_FINE, classes, 1), nn.Conv2d(_FINE, 8, 3, padding=1)
        nn.init.constant_(self.scores.bias, -5.0)
        nn.init.constant_(self.sides.bias, 1.0)
        nn.init.zeros_(self.sides.weight)
        nn.init.zeros_(self.coarse_sides.weight)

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
            sides = self.sides(fine.float()) + functional.interpolate(
                self.coarse_sides(state.float()), scale_factor=2.0, mode="bilinear"
            )
            reach = CELL * sides.flatten(2).mT.clamp(max=6).exp()
        y, x = torch.meshgrid(torch.arange(rows), torch.arange(columns), indexing="ij")
        centres = CELL * (torch.stack([x, y], dim=2).flatten(0, 1).to(reach) + 0.5)
        return Cells(logits.flatten(2).mT.float(), reached(centres, reach), centres)

    def detect(self, features: Tensor, images: Tensor) -> Found:
        """The boxes, scores and classes of one image."""
        cells = self(features, images)
        logits, count = cells.logits[0].flatten(), cells.logits.shape[2]
        scores, chosen = logits.sigmoid().topk(min(_CANDIDATES, len(logits)))
        return merged(cells.boxes[0][chosen // count], scores, chosen % count)


def merged(boxes: Tensor, scores: Tensor, classes: Tensor) -> Found:
    """Those of one object vote on its box, and all but the first score 0. The best come first."""
    shared = overlap(boxes[:, None, AMODAL], boxes[:, AMODAL])[0] * (classes[:, None] == classes)
    is_first = shared.triu(1).amax(dim=0) < SAME_OBJECT
    kept_scores, kept = (scores * is_first).topk(min(MOST_DETECTIONS, len(scores)))
    is_own = kept[:, None] == torch.arange(len(scores), device=kept.device)  # even with no area
    alike = torch.maximum((shared[kept] > SAME_OBJECT) * shared[kept], is_own.float())
    votes = ((alike * scores) ** 2).clamp(min=1e-30)  # the ONNX optimiser would drop a tiny addend
    totals = (votes[..., None] * boxes).sum(dim=1)  # autocast would round a matrix product
    return totals / votes.sum(dim=1, keepdim=True), kept_scores, classes[kept]


def centred(features: Tensor) -> Tensor:
    """Much of what tells a render from a photograph is common to all of an image's patches."""
    return features - features.mean(dim=(1, 2), keepdim=True)


def as_bytes(features: Tensor, deviations: Tensor) -> Tensor:
    return (features * (STEPS_PER_DEVIATION / deviations)).round().clamp(-127, 127)
