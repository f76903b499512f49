"""What the air adds to a finished image: fog, the glare of a low sun, and falling rain."""

import cv2
import numpy as np

from nameframe_core.runtimes.builtin.effects import add_rain
from nameframe_core.world.snapshot import Snapshot

_SKY_M = 900.0  # of fog, between the camera and the sky
_EDGE_PX = 0.55  # depth is of a pixel's centre, and its colour of all of it


def add_weather(image: np.ndarray, depth: np.ndarray, snapshot: Snapshot) -> None:
    light, view = snapshot.light, snapshot.view
    if light.fog_per_m or light.glare:
        rays = view.camera.pixel_rays(*np.meshgrid(np.arange(view.width), np.arange(view.height)))
        rays = np.nan_to_num(rays, nan=1.0)
        lengths = np.linalg.norm(rays, axis=2)
        if light.glare and snapshot.backdrop is None and snapshot.hdri is None:
            cosines = rays @ (view.world_to_camera[:3, :3] @ light.to_sun) / lengths
            _add_sun(image, np.isinf(depth), np.arccos(cosines.clip(-1, 1)), snapshot)
        if light.fog_per_m:
            clear = np.exp(-light.fog_per_m * np.fmin(depth * lengths, _SKY_M)).astype(np.float32)
            hidden = 1 - cv2.GaussianBlur(clear, (3, 3), _EDGE_PX)[..., None]
            image += hidden * (np.minimum(light.horizon, 0.8).astype(np.float32) - image)
    if light.rain:
        add_rain(image, depth, snapshot)


def _add_sun(
    image: np.ndarray, is_sky: np.ndarray, off_rad: np.ndarray, snapshot: Snapshot
) -> None:
    """Its disc and halo in the sky, and a veil over all as far as it shines into the lens."""
    light, near = snapshot.light, np.exp(-off_rad / 0.06)
    shows = (near * is_sky).sum() / near.sum() * np.exp(-off_rad.min() / 0.2)
    halo = 5 * np.exp(-((off_rad / 0.025) ** 2)) + 1.2 * np.exp(-off_rad / 0.13)
    sky = cv2.GaussianBlur(is_sky.astype(np.float32), (3, 3), _EDGE_PX)
    glare = light.glare * (halo * sky + 0.8 * shows * np.exp(-off_rad / 0.22))
    color = np.sqrt(np.divide(light.sun, max(light.sun)))
    image += (1 - image).clip(0) * (1 - np.exp(-glare[..., None] * color)).astype(np.float32)
