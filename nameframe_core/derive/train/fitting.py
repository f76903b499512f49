"""The training loop. It saves its state after each epoch, and goes on from there."""

import copy
import io
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from nameframe_core.base.outputs import write_atomically
from nameframe_core.base.work import track

_DECAY, _WARM_UP = 0.05, 0.05
_MEMORY = 0.08  # the share of all steps over which the weights are averaged

History = list[dict[str, float]]  # each epoch's loss and scores


def number_type(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware has it. Emulated, it is far slower than float32."""
    if device.type == "cuda":
        has_it = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        has_it = getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()
    return torch.bfloat16 if has_it else torch.float32


def autocast(device: torch.device) -> torch.autocast:
    kind = number_type(device)
    return torch.autocast(device.type, kind, enabled=kind != torch.float32)


@dataclass(frozen=True)
class Task:
    """One network's training."""

    name: str
    model: nn.Module
    rate: Callable[[str], float]  # the learning rate of a parameter, by its name
    steps: int  # in an epoch
    losses: Callable[[np.random.Generator], Iterator[Tensor]]  # of each batch of an epoch
    score: Callable[[Any], dict[str, float]]  # of a copy of the model, on the held-out images


def best_epoch(history: History) -> int:
    """The one whose weights `fit` keeps, from 1."""
    return max((each["ap"], epoch) for epoch, each in enumerate(history, 1))[1]


def fit(task: Task, epochs: int, seed: int, file: Path) -> History:
    """Leaves the model with the weights that score best."""
    model, mean = task.model.train(), copy.deepcopy(task.model).eval()
    rates: dict[float, list[Tensor]] = {}
    for name, parameter in model.named_parameters():
        rates.setdefault(task.rate(name), []).append(parameter)
    groups = [{"params": each} for each in rates.values()]
    optimiser = torch.optim.AdamW(groups, weight_decay=_DECAY, fused=True)
    parts: dict[str, Any] = {"model": model, "mean": mean, "optimiser": optimiser}
    state: dict[str, Any] = torch.load(file, "cpu") if file.exists() else {"history": []}
    for name in parts.keys() & state.keys():
        parts[name].load_state_dict(state[name])
    history, total = state["history"], task.steps * epochs
    for epoch in range(len(history), epochs):
        torch.manual_seed(seed * 10_007 + epoch)
        losses, errors = task.losses(np.random.default_rng([seed, epoch])), []
        doing = f"Training the {task.name}, epoch {epoch + 1} of {epochs}"
        for step, error in enumerate(track(losses, doing, task.steps), epoch * task.steps):
            done = (step + 1) / total
            for group, rate in zip(optimiser.param_groups, rates, strict=True):
                group["lr"] = rate * min(done / _WARM_UP, math.cos(1.5 * done))
            optimiser.zero_grad()
            error.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 10.0)
            optimiser.step()
            errors.append(error.item())
            share = max(min(1 / (_MEMORY * total), 1), 8 / (step + 8))
            for old, new in zip(
                mean.state_dict().values(), model.state_dict().values(), strict=True
            ):
                if old.is_floating_point():
                    old.lerp_(new, share)
        scores = task.score(mean)
        if scores["ap"] >= max((each["ap"] for each in history), default=0):
            state["best"] = copy.deepcopy(mean.state_dict())
        history.append({"loss": round(float(np.mean(errors)), 4)} | scores)
        torch.save(
            state | {n: part.state_dict() for n, part in parts.items()}, saved := io.BytesIO()
        )
        write_atomically(file, saved.getvalue())
    model.load_state_dict(state["best"])
    model.eval()
    return history
