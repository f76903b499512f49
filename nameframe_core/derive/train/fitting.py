"""The training loop. It saves its state after each epoch, and goes on from there."""

import copy
import io
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from nameframe_core.base.outputs import write_atomically
from nameframe_core.base.work import track
from nameframe_core.derive.scoring import Boxes, Scored
from nameframe_core.derive.train.examples import BATCH, Examples
from nameframe_core.derive.train.loss import IGNORED, cell_loss, window_loss
from nameframe_core.derive.train.network import Head
from nameframe_core.derive.train.settings import TrainSettings

_RATE, _DECAY, _WARM_UP = 2e-3, 0.05, 0.05
_MEMORY = 0.08  # the share of all steps over which the weights are averaged


def number_type(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware has it. Emulated, it is far slower than float32."""
    if device.type == "cuda":
        has_it = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        has_it = getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()
    return torch.bfloat16 if has_it else torch.float32


def fit(
    head: Head,
    examples: Examples,
    held_out: Sequence[int],
    settings: TrainSettings,
    device: torch.device,
    file: Path,
) -> list[dict[str, float]]:
    """Leaves `head` with the weights that score best on `held_out`. Returns each epoch's scores."""
    numbers = sorted(set(range(len(examples.truths))) - set(held_out))
    head.to(device, memory_format=torch.channels_last)
    mean, kind = copy.deepcopy(head).eval(), number_type(device)
    optimiser = torch.optim.AdamW(head.parameters(), weight_decay=_DECAY, fused=True)
    parts: dict[str, Any] = {"head": head, "mean": mean, "optimiser": optimiser}
    state: dict[str, Any] = torch.load(file, device) if file.exists() else {"history": []}
    for name in parts.keys() & state.keys():
        parts[name].load_state_dict(state[name])
    history, steps = state["history"], -(-len(numbers) // BATCH)
    total = steps * settings.epochs
    for epoch in range(len(history), settings.epochs):
        torch.manual_seed(settings.seed * 10_007 + epoch)
        batches, errors = (
            examples.batches(numbers, np.random.default_rng([settings.seed, epoch])),
            [],
        )
        doing = f"Training, epoch {epoch + 1} of {settings.epochs}"
        for step, (features, images, masks, truths) in enumerate(
            track(batches, doing, steps), epoch * steps
        ):
            done = (step + 1) / total
            optimiser.param_groups[0]["lr"] = _RATE * min(done / _WARM_UP, math.cos(1.5 * done))
            images, truths = images.to(device, kind), [truth.to(device) for truth in truths]
            with torch.autocast(device.type, kind, enabled=kind != torch.float32):
                cells = head(features.to(device, kind), images)
                error = window_loss(head.refiner, cells, images, masks.to(device), truths)
            error = error + cell_loss(cells, truths)
            optimiser.zero_grad()
            error.backward()
            torch.nn.utils.clip_grad_norm_(head.parameters(), 10.0)
            optimiser.step()
            errors.append(error.item())
            share = max(min(1 / (_MEMORY * total), 1), 8 / (step + 8))
            for old, new in zip(
                mean.state_dict().values(), head.state_dict().values(), strict=True
            ):
                if old.is_floating_point():
                    old.lerp_(new, share)
        scores = score(mean, examples, held_out, device)
        if scores["ap"] >= max((each["ap"] for each in history), default=0):
            state["best"] = copy.deepcopy(mean.state_dict())
        history.append({"loss": round(float(np.mean(errors)), 4)} | scores)
        torch.save(
            state | {n: part.state_dict() for n, part in parts.items()}, saved := io.BytesIO()
        )
        write_atomically(file, saved.getvalue())
    head.load_state_dict(state["best"])
    return history


@torch.no_grad()
def score(
    head: Head, examples: Examples, numbers: Sequence[int], device: torch.device
) -> dict[str, float]:
    kind, count, truths, found = number_type(device), head.scores.out_channels, [], []
    for number in numbers:
        features, pixels = (
            torch.from_numpy(a)[None].to(device, kind) for a in examples.read(number)
        )
        with torch.autocast(device.type, kind, enabled=kind != torch.float32):
            detected = head.detect(features, pixels.permute(0, 3, 1, 2))
        corners, scores, classes = (each.cpu().numpy() for each in detected)
        found.append(Boxes.from_corners(corners, classes, scores=scores))
        truth = examples.truths[number]
        truths.append(
            Boxes.from_corners(truth[:, :4], truth[:, 4], is_crowd=truth[:, 4] == IGNORED)
        )
    scored = Scored(truths, found, count)
    return {"ap": round(scored.ap or 0, 4), "ap50": round(scored.ap50 or 0, 4)}
