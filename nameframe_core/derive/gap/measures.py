"""How an export's training frames differ from its photographs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, TypeVar

import numpy as np

from nameframe_core.base.names import printable
from nameframe_core.base.work import ordered_map, track
from nameframe_core.derive.gap import advice
from nameframe_core.derive.gap.image_stats import TRAINING_SIDE_PX, ImageStats, image_stats
from nameframe_core.derive.gap.records import Difference, Gap, Spread
from nameframe_core.formats.images import ImageInfo, upright_pixels

_MAX_IMAGES = 300  # of each domain: their quantiles hardly move beyond that
_ENOUGH = 10  # values on each domain
_MIN_COVERED = 2 / 3  # two samples of one distribution give about 0.9
_MOST_BEYOND = 0.85  # and about 0.5 of this
_BINS = 24


class Sample(Protocol):
    @property
    def path(self) -> Path: ...

    @property
    def info(self) -> ImageInfo: ...

    @property
    def size_wh(self) -> tuple[int, int] | None: ...

    @property
    def classes(self) -> np.ndarray: ...

    @property
    def boxes_xywh(self) -> np.ndarray: ...


S = TypeVar("S")


@dataclass(frozen=True)
class _Measure:
    unit: str
    advise: Callable[[advice.Comparison], str]
    slack: float  # a difference that is too small to matter
    is_scale: bool = False  # its slack is a share of the value, and its bins grow
    shift: tuple[tuple[str, str], str] | None = None  # less and more of it, and its field


_MEASURES = {
    "box_size": _Measure("px", advice.box_size, 0.1, True, (("smaller", "larger"), "camera.orbit")),
    "box_shape": _Measure("width / height", advice.box_shape, 0.1, is_scale=True),
    "position_x": _Measure("% across", advice.position, 3),
    "position_y": _Measure("% down", advice.position, 3),
    "brightness": _Measure(
        "of 255", advice.brightness, 5, shift=(("darker", "brighter"), "camera.effects.exposure_ev")
    ),
    "contrast": _Measure(
        "of 255", advice.contrast, 5, shift=(("flatter", "richer in contrast"), "photos")
    ),
    "warmth": _Measure(
        "% more red than blue",
        advice.warmth,
        4,
        shift=(("bluer", "redder"), "camera.effects.white_balance_k"),
    ),
    "sharpness": _Measure(
        "px of blur",
        advice.sharpness,
        0.2,
        shift=(("sharper", "blurrier"), "camera.effects.blur_px"),
    ),
    "noise": _Measure(
        "of 255", advice.noise, 0.5, shift=(("cleaner", "grainier"), "camera.effects.noise")
    ),
}


def relative_boxes(samples: Sequence[Sample]) -> tuple[np.ndarray, np.ndarray]:
    """Each box's centre, as fractions of its image, and its size in a 640-pixel image."""
    centres, sizes = [np.zeros((0, 2))], [np.zeros(0)]
    for sample in samples:
        if sample.size_wh and len(boxes := sample.boxes_xywh):
            centres.append((boxes[:, :2] + boxes[:, 2:] / 2) / sample.size_wh)
            scale = TRAINING_SIDE_PX / max(sample.size_wh)
            sizes.append(np.sqrt(np.abs(boxes[:, 2] * boxes[:, 3])) * scale)
    return np.concatenate(centres), np.concatenate(sizes)


def evenly(samples: Sequence[S], most: int) -> list[S]:
    count = min(most, len(samples))
    return [samples[number * len(samples) // count] for number in range(count)]


def measure_gap(
    domains: tuple[Sequence[Sample], Sequence[Sample]],
    class_name: Callable[[int], str],
    workers: int | None,
) -> Gap:
    """`domains` are the training frames and the photographs."""
    scale = float(np.median([max(s.size_wh or (1,)) for s in domains[0]]))
    classes = [np.concatenate([s.classes for s in domain]) for domain in domains]
    boxes = [_box_values(domain) for domain in domains]
    images = [_image_values(domain, workers) for domain in domains]
    shared = np.intersect1d(classes[0], classes[1]).tolist()
    differences = []
    for name in _MEASURES:
        if name in ImageStats._fields:
            differences.append(_compare(name, None, [domain[name] for domain in images], scale))
            continue
        # A class has a size and a shape of its own. Where things lie is up to the camera.
        for group in [[index] for index in shared] if name.startswith("box") else [shared]:
            values = [b[name][np.isin(c, group)] for b, c in zip(boxes, classes, strict=True)]
            is_one = name.startswith("box")
            own = printable(class_name(group[0])) if is_one else None
            differences.append(_compare(name, own, values, scale))
    return Gap(
        synthetic_images=len(domains[0]),
        real_images=len(domains[1]),
        measures=tuple(filter(None, differences)),
    )


def _box_values(samples: Sequence[Sample]) -> dict[str, np.ndarray]:
    centres, sizes = relative_boxes(samples)
    widths, heights = np.concatenate([s.boxes_xywh[:, 2:] for s in samples]).clip(1).T
    x, y = 100 * centres.T
    return {
        "box_size": sizes.clip(1),
        "box_shape": widths / heights,
        "position_x": x,
        "position_y": y,
    }


def _image_values(samples: Sequence[Sample], workers: int | None) -> dict[str, np.ndarray]:
    chosen = evenly(samples, _MAX_IMAGES)
    measured = ordered_map(lambda s: image_stats(upright_pixels(s.path, s.info)), chosen, workers)
    table = np.array(list(track(measured, "Comparing images", len(chosen))))
    return {
        name: row[~np.isnan(row)] for name, row in zip(ImageStats._fields, table.T, strict=True)
    }


def _compare(
    name: str, class_name: str | None, values: list[np.ndarray], frame_side_px: float
) -> Difference | None:
    if not all(map(len, values)):
        return None
    measure = _MEASURES[name]
    first, last = _extent(values, measure)
    edges = (np.geomspace if measure.is_scale else np.linspace)(first, last, _BINS + 1)
    synthetic, real = (_spread(domain, edges) for domain in values)
    low, high = _widened(synthetic.low, synthetic.high, measure)
    covered = float(np.mean((values[1] >= low) & (values[1] <= high)))
    differs = covered < _MIN_COVERED if min(map(len, values)) >= _ENOUGH else None
    comparison = advice.Comparison(synthetic, real, real.low < low, real.high > high, frame_side_px)
    said = measure.advise(comparison) if differs else None
    middle = float(np.median(values[1]))
    beyond = float(max(np.mean(values[0] > middle), np.mean(values[0] < middle)))
    least, most = _widened(real.median, real.median, measure)
    is_off = beyond >= _MOST_BEYOND and not least <= synthetic.median <= most
    if differs is False and is_off and measure.shift:
        differs, said = True, advice.shift(comparison, *measure.shift, beyond)
    return Difference(
        measure=name,
        class_name=class_name,
        unit=measure.unit,
        synthetic=synthetic,
        real=real,
        histogram_range=(round(first, 2), round(last, 2)),
        covered=round(covered, 3),
        beyond=round(beyond, 3),
        differs=differs,
        advice=said,
    )


def _widened(low: float, high: float, measure: _Measure) -> tuple[float, float]:
    if measure.is_scale:
        return low / (1 + measure.slack), high * (1 + measure.slack)
    return low - measure.slack, high + measure.slack


def _extent(values: list[np.ndarray], measure: _Measure) -> tuple[float, float]:
    """Of the histograms. A few far values are counted in the end bins."""
    lows, highs = np.transpose([np.quantile(domain, (0.01, 0.99)) for domain in values])
    low, high = _widened(float(lows.min()), float(highs.max()), measure)
    return (max(low, 0) if lows.min() >= 0 else low), high


def _spread(values: np.ndarray, edges: np.ndarray) -> Spread:
    low, median, high = np.quantile(values, (0.05, 0.5, 0.95)).round(2).tolist()
    counts = np.histogram(values.clip(edges[0], edges[-1]), edges)[0]
    return Spread(count=len(values), low=low, median=median, high=high, histogram=counts.tolist())
