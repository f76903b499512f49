"""What a real camera does to an image. Only RGB passes through here, and no pixel moves."""

from collections.abc import Mapping

import cv2
import numpy as np

from nameframe_core.dump.images import encode_jpeg
from nameframe_core.dump.png import encode_png
from nameframe_core.dump.records import IMAGES
from nameframe_core.runtimes.srgb import to_levels, to_linear
from nameframe_core.world.environment.light import black_body

_MIDDLE_GREY = 0.18


def image_file(rgb: np.ndarray, effects: Mapping[str, float]) -> tuple[str, bytes]:
    """The name and the content of a frame's image, as its camera would save it."""
    image = _develop(rgb, effects) if effects else rgb
    if "jpeg_quality" in effects:
        return IMAGES[1], encode_jpeg(image, int(effects["jpeg_quality"]))
    return IMAGES[0], encode_png(image)


def _develop(rgb: np.ndarray, effects: Mapping[str, float]) -> np.ndarray:
    light = to_linear(rgb)
    if blur_px := effects.get("blur_px"):
        light = cv2.GaussianBlur(light, (0, 0), blur_px)
    if vignette := effects.get("vignette"):
        height, width, _ = rgb.shape
        down, across = (
            (np.arange(n, dtype=np.float32) + 0.5 - n / 2) ** 2 for n in (height, width)
        )
        off_axis = (down[:, None] + across) / ((height**2 + width**2) / 4)
        light *= (1 - vignette * off_axis)[..., None]
    if contrast := effects.get("contrast"):
        light = _MIDDLE_GREY * cv2.pow(light / _MIDDLE_GREY, contrast)
    gain = 2 ** effects.get("exposure_ev", 0) / black_body(effects.get("white_balance_k", 6500))
    levels = to_levels(cv2.transform(light, np.diag(gain)))
    if noise := effects.get("noise"):
        random = np.random.default_rng(int(effects["noise_seed"]))
        levels += noise * random.standard_normal(rgb.shape, np.float32)
    return np.rint(levels).clip(0, 255).astype(np.uint8)
