"""Make a frame's colour image, by deferred shading or by sampling each pixel."""

from collections.abc import Callable
from functools import partial

import numpy as np

from nameframe_core.runtimes.builtin import deferred, kernels, layout
from nameframe_core.runtimes.builtin.effects import add_glare
from nameframe_core.runtimes.builtin.layout import (
    EXCESS,
    CameraRays,
    Centres,
    Geometry,
    MaterialBuffers,
    Shutter,
    Sky,
)
from nameframe_core.runtimes.builtin.sampling import FIRST_SAMPLES, all_samples, further_samples

KernelInputs = tuple[Geometry, MaterialBuffers, CameraRays]
ByRows = Callable[[range, Callable[[int, int], None]], None]

_MOST_DEFERRED_PIXELS = 9_000_000  # at 150 bytes each
_EDGE_CONTRASTS = np.array([0.03, 0.08])  # over each, an edge takes four more samples


def can_defer(sky: Sky, samples: int, shape: tuple[int, int]) -> bool:
    """It is about as exact as four samples are, except on wet ground and under a night's lamps."""
    is_small = samples == len(FIRST_SAMPLES) and shape[0] * shape[1] <= _MOST_DEFERRED_PIXELS
    return is_small and not (sky.rain or sky.darkness)


class Film:
    """The light that the `wanted` pixels gather. Under an exposure, each takes all samples."""

    def __init__(
        self, sky: Sky, wanted: np.ndarray, samples: int, by_rows: ByRows, is_blurred: bool = False
    ) -> None:
        self._sky, self._wanted, self._samples = sky, wanted, samples
        self._by_rows, self._is_blurred = by_rows, is_blurred
        self._total = np.zeros((*wanted.shape, EXCESS + (3 if sky.darkness else 0)), np.float32)
        self._counts = wanted * np.float32(samples if is_blurred else len(FIRST_SAMPLES))
        self._variance = np.zeros(wanted.shape, np.float32)

    def expose(self, inputs: KernelInputs, shutter: Shutter, rows: range) -> None:
        def add(samples: np.ndarray, wanted: np.ndarray) -> None:
            given, outputs = (*inputs, self._sky, shutter), (self._total, self._variance)
            self._by_rows(
                rows, lambda a, b: kernels.trace_color(*given, a, b, samples, wanted, *outputs)
            )

        if self._is_blurred:
            add(all_samples(self._samples), self._wanted)
            return
        add(FIRST_SAMPLES, self._wanted)
        for samples, more in further_samples(self._variance, self._samples):
            add(samples, more := more & self._wanted)
            np.add(self._counts, len(samples), out=self._counts, where=more)

    def develop(
        self, camera: CameraRays, owners: np.ndarray, depth: np.ndarray, image: np.ndarray
    ) -> None:
        """Only the wanted pixels of `image` are written."""
        given = owners, depth, self._counts, self._total, image
        self._by_rows(range(len(image)), lambda a, b: kernels.resolve(camera, a, b, *given))
        if self._sky.darkness:
            add_glare(image, self._total[..., EXCESS:] / self._counts[..., None])


class Deferred:
    """Keeps its buffers from frame to frame."""

    def __init__(self, by_rows: ByRows) -> None:
        self._by_rows = by_rows
        self._buffers: list[np.ndarray] = []
        self._edge_samples = np.zeros((len(_EDGE_CONTRASTS), 4 * len(_EDGE_CONTRASTS), 4))
        for level, own in enumerate(self._edge_samples, 1):
            own[: 4 * level] = all_samples(4 * level)

    def _centres(self, owners: np.ndarray, depth: np.ndarray) -> Centres:
        height, width = shape = owners.shape
        if not self._buffers or self._buffers[0].shape[:2] != shape:
            halved = (height + 1) // 2, (width + 1) // 2
            shapes = (*shape, 9), (*shape, 12), (*halved, 10), (*shape, 4), (*shape, 3)
            self._buffers = [np.empty((*shape, 3), np.int32), *(np.empty(s, "f4") for s in shapes)]
        return Centres(owners, depth, *self._buffers)

    def render(
        self, inputs: KernelInputs, sky: Sky, owners: np.ndarray, depth: np.ndarray
    ) -> np.ndarray:
        """Linear light. It also fills `owners` and `depth`, exactly as the primary pass does."""
        centres, rows = self._centres(owners, depth), range(len(owners))
        given = *inputs, sky, centres
        self._by_rows(rows, partial(deferred.light_centres, *given))
        self._by_rows(rows, partial(deferred.find_visibility, *given))
        self._by_rows(rows, partial(deferred.compose, inputs[2], centres))
        if (mirrors := centres.keys[..., layout.KIND] == layout.SAMPLED).any():
            film = Film(sky, mirrors, len(FIRST_SAMPLES), self._by_rows)
            film.expose(inputs, Shutter(), rows)
            film.develop(inputs[2], owners, depth, centres.shown)
        image, edges = np.empty_like(centres.shown), (self._edge_samples, _EDGE_CONTRASTS)
        self._by_rows(rows, lambda a, b: deferred.antialias(*given, *edges, a, b, image))
        return image
