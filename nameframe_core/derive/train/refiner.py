"""A second look at each box: the object's outline in a window round it, and a new score.

The box follows from where the outline ends. It learns from boxes alone, and better from masks.
Windows are sampled at one size, so what it learns of a large object holds for a small one.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from nameframe_core.derive.train.layers import CELL, FINE, convolution

SIDE = 24  # of a window, in samples. Its outline has twice as many
_MARGIN, _LEAST_PX, _WIDTH = 1.5, 24.0, 48


def windows_round(boxes: Tensor) -> Tensor:
    middles, sizes = (boxes[:, :2] + boxes[:, 2:]) / 2, (boxes[:, 2:] - boxes[:, :2]) * _MARGIN
    sizes = torch.maximum(sizes, 0.4 * sizes.amax(dim=1, keepdim=True)).clamp(min=_LEAST_PX)
    return torch.cat([middles - sizes / 2, middles + sizes / 2], dim=1)


def sampled(planes: Tensor, windows: Tensor, step: float, side: int) -> Tensor:
    """From rows x columns x channels with `step` pixels between them. Outside is zero.

    A window whose corners are exchanged gives a mirror image.
    """
    weights = []
    for axis, length in enumerate(planes.shape[1::-1]):
        start, end = windows[:, axis, None] / step, windows[:, axis + 2, None] / step
        shares = (torch.arange(side, device=windows.device) + 0.5) / side
        reach = ((end - start).abs() / side).clamp(min=1)[..., None]
        places = torch.arange(length, device=windows.device) + 0.5
        apart = ((start + shares * (end - start))[..., None] - places).abs()
        weights.append(((1 - apart / reach).clamp(min=0) / reach).to(planes.dtype))
    rows = (weights[1].flatten(0, 1) @ planes.flatten(1)).reshape(
        len(windows), side, *planes.shape[1:]
    )
    return (weights[0][:, None] @ rows).permute(0, 3, 1, 2)


class Refiner(nn.Module):
    def __init__(self, classes: int) -> None:
        super().__init__()
        self.pixels, self.cells = nn.Conv2d(3, _WIDTH, 4, 2, 1), nn.Conv2d(FINE, _WIDTH, 1)
        self.kinds = nn.Embedding(classes, _WIDTH)
        self.places = nn.Conv2d(2, _WIDTH, 1)
        self.first = nn.Sequential(nn.BatchNorm2d(_WIDTH), nn.ReLU())
        self.blocks = nn.ModuleList(convolution(_WIDTH, _WIDTH, gap=gap) for gap in (1, 4, 2))
        self.outline = nn.Conv2d(_WIDTH, 4, 3, padding=1)
        self.score = nn.Sequential(
            nn.Linear(2 * _WIDTH + FINE, 128), nn.ReLU(), nn.Linear(128, classes)
        )

    def forward(self, cells: Tensor, pixels: Tensor, classes: Tensor) -> tuple[Tensor, Tensor]:
        """The logits of each window's outline, and of its score."""
        offsets = torch.linspace(-1, 1, SIDE, device=cells.device).square().to(cells.dtype)
        places = torch.stack(torch.meshgrid(offsets, offsets, indexing="ij"))[None]
        state = self.cells(cells) + self.pixels(pixels) + self.places(places)
        state = self.first(state + 0.3 * self.kinds(classes).to(state.dtype)[..., None, None])
        for block in self.blocks:
            state = state + block(state)
        outlines = functional.pixel_shuffle(self.outline(state), 2)[:, 0].float()
        inside = functional.avg_pool2d(outlines.detach().sigmoid()[:, None], 2) + 0.01
        own = (torch.cat([state, cells], dim=1) * inside).sum(dim=(2, 3)) / inside.sum(dim=(2, 3))
        scores = self.score(torch.cat([own, state.mean(dim=(2, 3)).to(own.dtype)], dim=1))
        return outlines, scores.float().gather(1, classes[:, None])[:, 0]


def views(fine: Tensor, image: Tensor, windows: Tensor) -> tuple[Tensor, Tensor]:
    """What the refiner is given of one image."""
    cells = sampled(fine.permute(1, 2, 0), windows, CELL, SIDE)
    return cells, sampled(image.permute(1, 2, 0) / 64 - 2, windows, 1, 2 * SIDE)


def shadows(outlines: Tensor) -> Tensor:
    """Windows x (across, down) x samples: the logit that each column or row lies within the box."""
    reached = torch.stack([outlines.amax(dim=1), outlines.amax(dim=2)], dim=1)
    before = torch.ones(2 * SIDE, 2 * SIDE, device=outlines.device).tril() > 0
    spread = (
        reached[:, :, None].masked_fill(~mask, -1e4).amax(dim=3) for mask in (before, before.T)
    )
    return torch.minimum(*spread)


def outline_boxes(outlines: Tensor, windows: Tensor) -> Tensor:
    within = shadows(outlines).sigmoid()
    within = within / (within.amax(dim=2, keepdim=True) + 1e-6)
    shares = (torch.arange(2 * SIDE, device=outlines.device) + 0.5) / (2 * SIDE)
    sizes = within.mean(dim=2)
    middles = (within * shares).mean(dim=2) / (sizes + 1e-6)
    starts, sides = windows[:, :2], windows[:, 2:] - windows[:, :2]
    return torch.cat(
        [starts + sides * (middles - sizes / 2), starts + sides * (middles + sizes / 2)], 1
    )
