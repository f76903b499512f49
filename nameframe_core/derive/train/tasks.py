"""The order in which the detector's networks are trained, what each learns from, and its score."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from nameframe_core.base.work import track
from nameframe_core.derive.scoring import Boxes, Scored
from nameframe_core.derive.train.backbone import Backbone
from nameframe_core.derive.train.detector import Detector, refined
from nameframe_core.derive.train.examples import BATCH, Examples
from nameframe_core.derive.train.fitting import History, Task, autocast, fit, number_type
from nameframe_core.derive.train.layers import CLASS, VISIBLE, Found
from nameframe_core.derive.train.loss import IGNORED, Wanted, cell_loss, window_loss
from nameframe_core.derive.train.network import Head
from nameframe_core.derive.train.pyramid import pooled
from nameframe_core.derive.train.refiner import Refiner
from nameframe_core.derive.train.settings import TrainSettings
from nameframe_core.derive.train.windows import IMAGES_AT_ONCE, window_batches

_RATE, _OF_REFINER, _OF_BACKBONE = 2e-3, 1e-3, 6e-5
_SCORED = 0.05  # fainter proposals would take most of the time of scoring an epoch


def trained(
    files: tuple[Path, Path],
    examples: Examples,
    settings: TrainSettings,
    device: torch.device,
    saves: tuple[Path, Path],
) -> tuple[Detector, History, History]:
    """The detector, and the history of its head and of its refiner, which `saves` keep."""
    seed, frozen = settings.seed, Backbone(files).to(device, number_type(device))
    deviations = examples.extract(frozen)
    torch.manual_seed(seed)
    head = Head(frozen.channels, examples.classes)
    refiner = Refiner(files, examples.classes) if settings.refiner_epochs else None
    first = fit(_head_task(head, examples, device), settings.epochs, seed, saves[0])
    second: History = []
    if refiner:
        count = len(examples.truths)
        found = [
            _proposed(head, examples, n, device) for n in track(range(count), "Proposing", count)
        ]
        task = _refiner_task(refiner, examples, found, device)
        second = fit(task, settings.refiner_epochs, seed, saves[1])
    helps = any(each["ap"] >= max(alone["ap"] for alone in first) for each in second)
    return Detector(Backbone(files), deviations, head, refiner if helps else None), first, second


def _head_task(head: Head, examples: Examples, device: torch.device) -> Task:
    numbers, kind = (
        sorted(set(range(len(examples.truths))) - set(examples.held_out)),
        number_type(device),
    )

    def losses(random: np.random.Generator) -> Iterator[Tensor]:
        for features, images, truths in examples.batches(numbers, random):
            with autocast(device):
                cells = head(features.to(device, kind), images.to(device, kind))
            yield cell_loss(cells, [truth.to(device) for truth in truths])

    def score(mean: Head) -> dict[str, float]:
        found = [_proposed(mean, examples, number, device) for number in examples.held_out]
        return _scores(found, examples)

    head.to(device, memory_format=torch.channels_last)
    return Task("head", head, lambda _: _RATE, -(-len(numbers) // BATCH), losses, score)


def _refiner_task(
    refiner: Refiner,
    examples: Examples,
    proposals: Sequence[Found],
    device: torch.device,
) -> Task:
    own = {
        number: found for number, found in enumerate(proposals) if number not in examples.held_out
    }

    def losses(random: np.random.Generator) -> Iterator[Tensor]:
        for pixels, classes, wanted in window_batches(examples, own, random):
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
                found.append(
                    refined(
                        mean, image.permute(2, 0, 1), (boxes, scores * (scores > _SCORED), classes)
                    )
                )
        return _scores(found, examples)

    def rate(name: str) -> float:
        return _OF_BACKBONE if name.startswith("backbone.") else _OF_REFINER

    return Task("refiner", refiner.to(device), rate, -(-len(own) // IMAGES_AT_ONCE), losses, score)


@torch.no_grad()
def _proposed(head: Head, examples: Examples, number: int, device: torch.device) -> Found:
    levels = []
    for view in examples.views(number):
        features, pixels = (
            torch.from_numpy(each)[None].to(device, number_type(device))
            for each in examples.read(view)
        )
        with autocast(device):
            boxes, scores, classes = head.detect(features, pixels.permute(0, 3, 1, 2))
        grid = features.shape[1], features.shape[2]
        levels.append((grid, (boxes.cpu(), scores.cpu(), classes.cpu())))
    return pooled(levels, examples.grid)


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
