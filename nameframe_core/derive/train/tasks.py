"""The order in which the detector's networks are trained, what each learns from, and its score."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from nameframe_core.base.work import track
from nameframe_core.derive.scoring import Boxes, Scored
from nameframe_core.derive.train.backbone import Backbone
from nameframe_core.derive.train.detector import Detector, refined
from nameframe_core.derive.train.examples import Examples
from nameframe_core.derive.train.fitting import (
    History,
    Task,
    autocast,
    best_epoch,
    fit,
    number_type,
)
from nameframe_core.derive.train.layers import CLASS, VISIBLE, Found
from nameframe_core.derive.train.loss import IGNORED, Wanted, cell_loss, window_loss
from nameframe_core.derive.train.network import Head
from nameframe_core.derive.train.pyramid import pooled
from nameframe_core.derive.train.refiner import COARSE, FINE, Refiner
from nameframe_core.derive.train.settings import TrainSettings
from nameframe_core.derive.train.views import Views
from nameframe_core.derive.train.windows import IMAGES_AT_ONCE, window_batches

_RATE, _OF_REFINER, _OF_BACKBONE, _OF_DECODER = 2e-3, 1e-3, 6e-5, 5e-4
_RELAXED = 0.35
_SCORED = 0.05  # fainter proposals would take most of the time of scoring an epoch


class Trained(NamedTuple):
    detector: Detector
    of_head: History
    of_refiner: History  # the last epoch is its decoder's
    scores: dict[str, float]  # of the detector, on the held-out images


def trained(
    files: tuple[Path, Path],
    examples: Examples,
    views: Views,
    settings: TrainSettings,
    device: torch.device,
    saves: tuple[Path, Path],
) -> Trained:
    """`saves` keep the state of the head and of the refiner."""
    seed, frozen = settings.seed, Backbone(files).to(device, number_type(device))
    deviations, published = views.extract(frozen), Backbone(files)
    torch.manual_seed(seed)
    head = Head(frozen.channels, examples.classes)
    first = fit(_head_task(head, examples, views, device), settings.epochs, seed, saves[0])
    alone = Trained(
        Detector(published, deviations, head, None), first, [], first[best_epoch(first) - 1]
    )
    if not settings.refiner_epochs:
        return alone
    found = [
        _proposed(head, examples, views, number, device)
        for number in track(range(len(examples.truths)), "Proposing", len(examples.truths))
    ]
    torch.manual_seed(seed)
    refiner = Refiner(files, examples.classes, examples.has_masks)
    task = _refiner_task(refiner, examples, found, device, COARSE)
    second = fit(task, settings.refiner_epochs, seed, saves[1])
    refiner.relax(published, _RELAXED)
    task = _refiner_task(refiner, examples, found, device, FINE)
    task = replace(task, name="refiner's decoder", rate=lambda _: _OF_DECODER)
    [last] = fit(task, 1, seed + 1, saves[1].with_suffix(".decoder"))
    if last["ap"] < alone.scores["ap"]:
        return alone._replace(of_refiner=[*second, last])
    return Trained(Detector(published, deviations, head, refiner), first, [*second, last], last)


def _head_task(head: Head, examples: Examples, views: Views, device: torch.device) -> Task:
    kind = number_type(device)

    def losses(random: np.random.Generator) -> Iterator[Tensor]:
        for features, images, truths in views.batches(random):
            with autocast(device):
                cells = head(features.to(device, kind), images.to(device, kind))
            yield cell_loss(cells, [truth.to(device) for truth in truths])

    def score(mean: Head) -> dict[str, float]:
        found = [_proposed(mean, examples, views, number, device) for number in examples.held_out]
        return _scores(found, examples)

    head.to(device, memory_format=torch.channels_last)
    return Task("head", head, lambda _: _RATE, views.steps(), losses, score)


def _refiner_task(
    refiner: Refiner,
    examples: Examples,
    proposals: Sequence[Found],
    device: torch.device,
    patches: int,
) -> Task:
    own = {
        number: found for number, found in enumerate(proposals) if number not in examples.held_out
    }

    def losses(random: np.random.Generator) -> Iterator[Tensor]:
        for pixels, classes, wanted in window_batches(examples, own, patches, random):
            classes, wanted = classes.to(device), Wanted(*(each.to(device) for each in wanted))
            with autocast(device):
                seen = refiner(pixels.to(device, torch.float32), classes)
            yield window_loss(seen, classes, wanted)

    @torch.no_grad()
    def score(mean: Refiner) -> dict[str, float]:
        found = []
        for number in examples.held_out:
            image = torch.from_numpy(examples.canvas(number)).to(device, torch.float32)
            with autocast(device):
                boxes, scores, classes = (each.to(device) for each in proposals[number])
                strong = boxes, scores * (scores > _SCORED), classes
                found.append(refined(mean, image.permute(2, 0, 1), strong, patches))
        return _scores(found, examples)

    def rate(name: str) -> float:
        return _OF_BACKBONE if name.startswith("backbone.") else _OF_REFINER

    return Task("refiner", refiner.to(device), rate, -(-len(own) // IMAGES_AT_ONCE), losses, score)


@torch.no_grad()
def _proposed(
    head: Head, examples: Examples, views: Views, number: int, device: torch.device
) -> Found:
    levels = []
    for index in views.of(number):
        features, pixels = (
            torch.from_numpy(each)[None].to(device, number_type(device))
            for each in views.read(index)[:2]
        )
        with autocast(device):
            boxes, scores, classes = head.detect(features, pixels.permute(0, 3, 1, 2))
        view = views.all[index]
        boxes = boxes.cpu() + torch.from_numpy(view.shift())
        levels.append((view.whole, (boxes, scores.cpu(), classes.cpu())))
    return pooled(sorted(levels, key=lambda level: level[0], reverse=True), examples.grid)


def _scores(found: Sequence[Found], examples: Examples) -> dict[str, float]:
    truths = [examples.truths[number] for number in examples.held_out]
    arrays = ([each.cpu().numpy() for each in parts] for parts in found)
    scored = Scored(
        [
            Boxes.from_corners(t[:, VISIBLE], t[:, CLASS], is_crowd=t[:, CLASS] == IGNORED)
            for t in truths
        ],
        [Boxes.from_corners(b[:, VISIBLE], classes, scores=s) for b, s, classes in arrays],
        examples.classes,
    )
    return {"ap": round(scored.ap or 0, 4), "ap50": round(scored.ap50 or 0, 4)}
