"""Open Image Denoise, which gives the same bytes on any number of cores."""

from contextlib import suppress

import numpy as np

from nameframe_core.base.extras import import_extra
from nameframe_core.runtimes.builtin.device import Device
from nameframe_core.runtimes.builtin.layout import Paths


class Denoiser:
    def __init__(self, device: Device) -> None:
        self._oidn = oidn = import_extra("mitsuba_oidn", "realistic", "`quality: realistic`")
        self._device, self._own = device, None
        if device.name:
            with suppress(oidn.Error):  # the CPU does as well, if more slowly
                (card := oidn.Device(oidn.DeviceType.CUDA)).commit()
                self._own = card
        if self._own is None:
            self._own = oidn.Device(oidn.DeviceType.CPU)
            self._own.num_threads = device.workers
            self._own.commit()

    def __call__(self, paths: Paths) -> np.ndarray:
        images = [self._device.get(image) for image in paths[:3]]
        how = {"hdr": True, "input_scale": 1.0, "quality": self._oidn.Quality.Fast}
        with self._device.errors():
            return np.array(self._oidn.denoise(*images, device=self._own, **how))
