"""Make a frame's colour image, in linear light: by forward shading, or by tracing paths."""

import numpy as np

from nameframe_core.runtimes.builtin import forward, paths
from nameframe_core.runtimes.builtin.denoising import Denoiser
from nameframe_core.runtimes.builtin.device import Device
from nameframe_core.runtimes.builtin.effects import add_glare
from nameframe_core.runtimes.builtin.layout import (
    COUNT,
    EXCESS,
    CameraRays,
    KernelInputs,
    Paths,
    Shutter,
    Sky,
)
from nameframe_core.runtimes.builtin.microfacets import albedo_table
from nameframe_core.runtimes.builtin.sampling import sample_sets


class Film:
    """The light of the pixels where `wanted` is 1. Under an exposure, each takes all samples."""

    def __init__(
        self, device: Device, sky: Sky, wanted: np.ndarray, samples: int, is_blurred: bool = False
    ) -> None:
        self._device, self._sky, self._choices = device, sky, wanted
        self._sets = device.put(sample_sets(samples, is_blurred))
        self._total = device.zeros((*wanted.shape, EXCESS + (3 if sky.darkness else 0)), np.float32)
        self._variance = device.zeros(wanted.shape, np.float32)

    def expose(self, inputs: KernelInputs, shutter: Shutter, rows: range) -> None:
        run, sets, choices = self._device.run, self._sets, self._choices
        given = *inputs, self._sky, shutter, sets, choices, self._total, self._variance
        run(forward.trace_color, rows, choices.shape[1], *given)
        if len(sets.spreads):
            run(forward.choose_further, rows, choices.shape[1], sets, self._variance, choices)
            run(forward.trace_color, rows, choices.shape[1], *given)

    def develop(
        self, camera: CameraRays, owners: np.ndarray, depth: np.ndarray, image: np.ndarray
    ) -> np.ndarray:
        """Only the wanted pixels of `image` are written. With glare, it gives the host's copy."""
        device, (height, width) = self._device, owners.shape
        device.run(forward.resolve, range(height), width, camera, owners, depth, self._total, image)
        if self._sky.darkness:
            image, total = device.get(image), device.get(self._total)
            add_glare(image, total[..., EXCESS:] / total[..., COUNT, None])
        return image


class PathFilm:
    """A `Film` for the realistic quality."""

    def __init__(
        self, device: Device, sky: Sky, shape: tuple[int, ...], samples: int, denoise: Denoiser
    ) -> None:
        self._device, self._sky, self._samples, self._denoise = device, sky, samples, denoise
        self._paths = Paths(*(device.zeros((*shape, n), np.float32) for n in (3, 3, 3, 2)))

    def expose(self, inputs: KernelInputs, shutter: Shutter, rows: range) -> None:
        given = *inputs, self._sky, shutter, albedo_table(), self._samples, self._paths
        self._device.run(paths.trace_paths, rows, self._paths.color.shape[1], *given)

    def develop(
        self, camera: CameraRays, owners: np.ndarray, depth: np.ndarray, image: np.ndarray
    ) -> np.ndarray:
        denoised, (height, width) = self._denoise(self._paths), owners.shape
        self._device.run(paths.develop, range(height), width, self._paths, denoised, image)
        if self._sky.darkness:
            image = self._device.get(image)
            add_glare(image, (denoised - 1).clip(0, 12))
        return image
