"""Whether train and a held-out split were rendered under wholly different conditions."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from nameframe_core.derive.validate.index import FaultLog
from nameframe_core.formats.provenance import HEADER, Export, Origin

_ENOUGH_FRAMES = 2
_MOST_SHARED = 0.1  # the overlap of the two splits' histograms
_MAX_WORDS = 12  # with more, a condition names its frames and does not class them
# A gap that changes the look, even if each split has only one draw.
_GAPS = {
    "rain": 0.3,
    "fog": 0.3,
    "clouds": 0.5,
    "sun_elevation_deg": 25,
    "fov_deg": 20,
    "exposure_ev": 2,
}
_BY_CHANCE = 1e-4  # for any other number: how seldom separate ranges could be luck


def check_conditions(export: Export, log: FaultLog) -> None:
    values, frames = _tally(export.origins())
    for split in (s for s in ("val", "test") if min(frames[s], frames["train"]) >= _ENOUGH_FRAMES):
        differing = []
        for name, by_split in values.items():
            train, held_out = by_split["train"], by_split[split]
            is_everywhere = all(by_split[s].total() >= 0.9 * frames[s] for s in ("train", split))
            if is_everywhere and _differs(name, train, held_out):
                differing.append(
                    f"`{name}` {_range(train)} in train and {_range(held_out)} in {split}"
                )
        if differing:
            log.on_whole("condition_shift", export.root / HEADER, f"has {'; '.join(differing)}")


def _tally(
    origins: Iterable[Origin],
) -> tuple[Mapping[str, Mapping[str, Counter[Any]]], Counter[str]]:
    """Frames by condition, split and value. A sequence counts as its first frame, one draw."""
    values: dict[str, dict[str, Counter[Any]]] = defaultdict(lambda: defaultdict(Counter))
    frames, first = Counter[str](), dict[str | None, dict[str, Any]]()
    for origin in (origin for origin in origins if not origin.photograph):
        frames[origin.split] += 1
        drawn = first.setdefault(origin.sequence, origin.conditions) if origin.sequence else None
        for name, value in (drawn or origin.conditions).items():
            values[name][origin.split][round(value, 3) if isinstance(value, float) else value] += 1
    return values, frames


def _differs(name: str, train: Counter[Any], held_out: Counter[Any]) -> bool:
    if not _are_numbers([*train, *held_out]):
        shared = sum(min(train[v] / train.total(), held_out[v] / held_out.total()) for v in train)
        return len(train | held_out) <= _MAX_WORDS and shared <= _MOST_SHARED
    gap = max(min(train) - max(held_out), min(held_out) - max(train))
    orders = math.comb(min(len(train), 100) + min(len(held_out), 100), min(len(train), 100))
    return gap >= _GAPS.get(name, math.inf) or (gap > 0 and 2 / orders < _BY_CHANCE)


def _are_numbers(values: Iterable[Any]) -> bool:
    return all(isinstance(value, int | float) and not isinstance(value, bool) for value in values)


def _range(values: Counter[Any]) -> str:
    if not _are_numbers(values):
        return " or ".join(f'"{value}"' for value, _ in values.most_common(4))
    return " to ".join(dict.fromkeys(f"{end:.3g}" for end in (min(values), max(values))))
