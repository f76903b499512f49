"""Read Cycles' passes, and tone-map its linear light."""

from pathlib import Path
from types import ModuleType

import cv2
import numpy as np

from nameframe_core.base.extras import import_extra
from nameframe_core.dump.colors import linear_to_srgb, srgb_to_linear
from nameframe_core.runtimes.blender.inside import protocol
from nameframe_core.runtimes.blender.precision import depth_scales
from nameframe_core.runtimes.builtin.effects import add_glare
from nameframe_core.runtimes.builtin.weather import add_weather
from nameframe_core.world.snapshot import Snapshot

_INDEX = ("Object Index.X", "IndexOB.X")  # before Blender 5, the second


def openexr() -> ModuleType:
    return import_extra("OpenEXR", "importers", "The blender runtime")


def _channels(file: Path, snapshot: Snapshot) -> dict[str, np.ndarray]:
    """Blender renders at least 4 x 4 pixels, so a smaller frame is cut from the corner."""
    parts, view = openexr().File(str(file), separate_channels=True).parts, snapshot.view
    return {
        name.partition(".")[2]: channel.pixels[: view.height, : view.width].copy()
        for part in parts
        for name, channel in part.channels.items()
    }


def _index(channels: dict[str, np.ndarray]) -> np.ndarray:
    return next(channels[name] for name in _INDEX if name in channels).astype(np.int32)


class Passes:
    def __init__(self, folder: Path, snapshot: Snapshot) -> None:
        self._snapshot, self._channels = snapshot, _channels(folder / protocol.FRAME, snapshot)
        index = _index(self._channels)
        if len(snapshot.bodies) >= protocol.INDEX_BASE:
            high = _index(_channels(folder / protocol.HIGH_DIGITS, snapshot))
            index += protocol.INDEX_BASE * high
        self.owners = index - 1  # the body at each pixel's centre, or -1
        scales = np.r_[1, depth_scales(snapshot)].astype(np.float32)[index]
        self.depth = np.where(index > 0, self._channels["Depth.Z"] / scales, np.float32(np.inf))

    def rgb(self) -> np.ndarray:
        snapshot, light = self._snapshot, self._snapshot.light
        rgba = np.stack([self._channels[f"Combined.{name}"] for name in "RGBA"], axis=2)
        rgba = np.nan_to_num(rgba).clip(0, 1e6)
        cover = rgba[..., 3:].clip(max=1)
        if snapshot.backdrop is not None:
            # Colour is denoised and cover is not, so at an edge only their local means agree.
            at_edge = cv2.erode(cover, np.ones((3, 3)))[..., None] < 0.99
            rgba = np.where(at_edge, cv2.GaussianBlur(rgba, (5, 5), 0), rgba)
        linear = rgba[..., :3] / rgba[..., 3:].clip(1e-3)
        # The tracer's curve, so that a scenario is as bright in one runtime as in the other.
        toned = np.where(linear > 0.6, 1 - 0.16 / (linear.clip(0.6) - 0.2), linear)
        unlit = self._channels[f"{protocol.UNLIT}.X"][..., None].clip(0, 1)
        image = cover * (toned + unlit * (linear.clip(max=1) - toned))
        if snapshot.backdrop is not None:
            image += (1 - cover) * srgb_to_linear(snapshot.backdrop / np.float32(255))
        if light.darkness:
            add_glare(image, cover * (linear - 1).clip(0, 12))
        add_weather(image, self.depth, snapshot)
        return np.rint(255 * linear_to_srgb(image.clip(0, 1))).astype(np.uint8)
