"""A second look at each proposal: the object's outline in a window round it, and a new score.

DINOv2 sees the window at one size, and is fine-tuned on it, so what it learns of a large object
holds for a small one. The box follows from where the outline ends, and each point of the outline
votes on the amodal box. It learns from boxes alone, and better from masks and amodal boxes.
"""

import math
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from nameframe_core.derive.train.backbone import PATCH, Backbone
from nameframe_core.derive.train.layers import AMODAL, PADDING, convolution, reached

COARSE, FINE = 8, 10  # a window's side, in patches: for most of the training, and after that
_SPREAD = 3
OUTLINE, CLASS_MAP = (
    2 * _SPREAD,
    2,
)  # samples along a patch: of the outline, and of the map of classes
WIDE, TIGHT = 2.0, 1.45  # a window's size, over that of the amodal box
_LEAST_PX, _WIDTH, _TUNED_LAYERS = 24.0, 48, 6
_MASK_STEP = 4  # pixels


def windows_round(boxes: Tensor, margin: float) -> Tensor:
    middles, sizes = (boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]
    sizes = margin * torch.maximum(sizes, 0.7 * sizes.amax(dim=1, keepdim=True)).clamp(
        min=_LEAST_PX
    )
    return torch.cat([middles - sizes / 2, middles + sizes / 2], dim=1)


def sampled(image: Tensor, windows: Tensor, side: int) -> Tensor:
    """Each window's pixels, as means over their areas, from channels x rows x columns."""
    weights = []
    for axis, length in enumerate(image.shape[:0:-1]):
        start, end = windows[:, axis, None], windows[:, axis + 2, None]
        shares = (torch.arange(side, device=windows.device) + 0.5) / side
        reach = ((end - start) / side).clamp(min=1)[..., None]
        places = torch.arange(length, device=windows.device) + 0.5
        apart = ((start + shares * (end - start))[..., None] - places).abs()
        weights.append(((reach + 1) / 2 - apart).clamp(0, 1) / reach)
    rows = weights[1].flatten(0, 1) @ (image - PADDING).transpose(0, 1).flatten(1)
    pixels = rows.reshape(-1, 3 * side, image.shape[2]) @ weights[0].mT
    return pixels.unflatten(1, (side, 3)).transpose(1, 2) + PADDING


class Seen(NamedTuple):
    """In each window. Places are shares of its sides."""

    outlines: Tensor  # logits
    votes: Tensor  # an amodal box, from each square of 2 x 2 samples
    weights: Tensor  # of those, which add up to 1
    logits: Tensor  # of each class
    kinds: Tensor  # a map of logits for each class

    def boxes(self) -> Tensor:
        amodal = (self.weights[..., None] * self.votes).sum(dim=1)
        return torch.cat([outline_boxes(self.outlines), amodal], dim=1)


class Look(NamedTuple):
    """At each proposal, in the whole image."""

    boxes: Tensor
    scores: Tensor
    masks: Tensor


class Refiner(nn.Module):
    def __init__(self, files: tuple[Path, Path], classes: int, has_masks: bool) -> None:
        super().__init__()
        self.has_masks = has_masks  # without them, only the extent of an outline means anything
        self.backbone = Backbone(files, _TUNED_LAYERS)
        self.narrow = nn.Sequential(nn.Dropout(0.1), nn.Linear(self.backbone.channels, 256))
        self.sought = nn.Embedding(classes, 256)
        self.spread = nn.Sequential(nn.GELU(), nn.Linear(256, _SPREAD**2 * _WIDTH))
        self.pixels = nn.Conv2d(3, _WIDTH, 4, 2, 1)
        self.alike = nn.Conv2d(1, _WIDTH, 1)
        self.places = nn.Conv2d(2, _WIDTH, 1)
        self.first = nn.Sequential(nn.BatchNorm2d(_WIDTH), nn.ReLU())
        self.blocks = nn.ModuleList(convolution(_WIDTH, _WIDTH, gap=gap) for gap in (1, 4, 2))
        self.outline = nn.Conv2d(_WIDTH, 4, 3, padding=1)
        self.segments = nn.Sequential(nn.GELU(), nn.Linear(256, CLASS_MAP**2 * classes))
        nn.init.constant_(self.segments[1].bias, -3 - math.log(max(classes / 4, 1)))
        self.sides = nn.Conv2d(_WIDTH, 4, 1)
        self.coarse_sides = nn.Sequential(nn.GELU(), nn.Linear(256, 4))
        for layer in (self.sides, self.coarse_sides[1]):
            for each in layer.parameters():
                nn.init.zeros_(each)
        self.score = nn.Sequential(
            nn.LayerNorm(self.backbone.channels + _WIDTH),
            nn.Linear(self.backbone.channels + _WIDTH, 256),
            nn.GELU(),
            nn.Linear(256, classes),
        )

    @torch.no_grad()
    def relax(self, published: Backbone, share: float) -> None:
        """Move the backbone that share of the way back to its published weights, and freeze it.

        Fine-tuning on frames makes it forget some of what it knew of photographs (Wortsman et al.,
        2022).
        """
        for name, weights in self.backbone.named_parameters():
            weights.requires_grad_(False).lerp_(published.get_buffer(name).to(weights), share)

    def forward(self, pixels: Tensor, classes: Tensor) -> Seen:
        features = self.backbone(pixels)
        narrow = self.narrow(features)
        kinds = functional.pixel_shuffle(
            self.segments(narrow).permute(0, 3, 1, 2), CLASS_MAP
        ).float()
        narrow = narrow + 0.5 * self.sought(classes)[:, None, None]
        alike = kinds.gather(1, classes[:, None, None, None].expand(-1, 1, *kinds.shape[2:]))
        side = _SPREAD * features.shape[1]
        offsets = torch.linspace(-1, 1, side, device=pixels.device).square()
        state = (
            functional.pixel_shuffle(self.spread(narrow).permute(0, 3, 1, 2), _SPREAD)
            + self.pixels(functional.interpolate(pixels / 64 - 2, 2 * side, mode="bilinear"))
            + self.alike(functional.interpolate(alike.sigmoid(), side, mode="bilinear"))
            + self.places(torch.stack(torch.meshgrid(offsets, offsets, indexing="ij"))[None])
        )
        state = self.first(state)
        for block in self.blocks:
            state = state + block(state)
        outlines = functional.pixel_shuffle(self.outline(state), 2).float()
        mask = outlines.detach().sigmoid()
        inside = functional.avg_pool2d(mask, 2 * _SPREAD).flatten(2) + 0.01
        own = (inside / inside.sum(dim=2, keepdim=True) @ features.flatten(1, 2))[:, 0]
        logits = self.score(torch.cat([own, state.mean(dim=(2, 3)).to(own.dtype)], dim=1))
        weights = functional.avg_pool2d(mask, 2).flatten(1).square() + 1e-6
        weights = weights / weights.sum(dim=1, keepdim=True)
        return Seen(outlines[:, 0], self._votes(narrow, state), weights, logits.float(), kinds)

    def _votes(self, narrow: Tensor, state: Tensor) -> Tensor:
        with torch.autocast(state.device.type, enabled=False):
            coarse = self.coarse_sides(narrow.float()).permute(0, 3, 1, 2)
            sides = self.sides(state.float()) + functional.interpolate(
                coarse, scale_factor=_SPREAD, mode="bilinear"
            )
        shares = (torch.arange(state.shape[2], device=state.device) + 0.5) / state.shape[2]
        centres = torch.stack(torch.meshgrid(shares, shares, indexing="xy"), dim=2).flatten(0, 1)
        return reached(centres, 0.25 + 0.15 * sides.flatten(2).mT)

    def look(
        self, image: Tensor, boxes: Tensor, classes: Tensor, margin: float, patches: int
    ) -> Look:
        windows = windows_round(boxes[:, AMODAL], margin)
        seen = self(sampled(image, windows, patches * PATCH).float(), classes)
        starts, sides = windows[:, :2].tile(4), (windows[:, 2:] - windows[:, :2]).tile(4)
        scores = seen.logits.gather(1, classes[:, None])[:, 0].sigmoid()
        masks = placed(seen.outlines.sigmoid(), windows, (image.shape[1], image.shape[2]))
        return Look(starts + sides * seen.boxes(), scores, masks)


def placed(masks: Tensor, windows: Tensor, shape: tuple[int, int]) -> Tensor:
    """Each window's mask, on a coarse grid over an image of that height and width."""
    weights, samples = [], torch.arange(masks.shape[1], device=masks.device) + 0.5
    for axis, length in enumerate(shape[::-1]):
        start, end = windows[:, axis, None], windows[:, axis + 2, None]
        places = torch.arange(_MASK_STEP / 2, length, _MASK_STEP, device=masks.device)
        apart = ((places - start) / (end - start) * len(samples))[..., None] - samples
        weights.append((1 - apart.abs()).clamp(min=0))
    return (weights[1] @ masks @ weights[0].mT).float()


def shadows(outlines: Tensor) -> Tensor:
    """Windows x (across, down) x samples: the logit that each column or row lies within the box."""
    peaks = torch.stack([outlines.amax(dim=1), outlines.amax(dim=2)], dim=1)
    before = torch.ones(outlines.shape[1:], device=outlines.device).tril() > 0
    spread = (peaks[:, :, None].masked_fill(~mask, -1e4).amax(dim=3) for mask in (before, before.T))
    return torch.minimum(*spread)


def outline_boxes(outlines: Tensor) -> Tensor:
    within = shadows(outlines).sigmoid()
    within = within / (within.amax(dim=2, keepdim=True) + 1e-6)
    shares = (torch.arange(within.shape[2], device=outlines.device) + 0.5) / within.shape[2]
    sizes = within.mean(dim=2)
    middles = (within * shares).mean(dim=2) / (sizes + 1e-6)
    return torch.cat([middles - sizes / 2, middles + sizes / 2], dim=1)
