"""Whole images between sRGB bytes and linear light, by table. The round trip is exact."""

import cv2
import numpy as np

from nameframe_core.dump.colors import linear_to_srgb, srgb_to_linear

_STEPS = 1 << 14
_ENCODED = 255 * linear_to_srgb(np.arange(_STEPS + 1) / _STEPS)
_TO_LEVELS, TO_BYTES = _ENCODED.astype(np.float32), np.rint(_ENCODED).astype(np.uint8)
_TO_LINEAR = srgb_to_linear(np.arange(256) / 255).astype(np.float32)


def to_linear(image: np.ndarray) -> np.ndarray:
    return cv2.LUT(image, _TO_LINEAR)


def to_bytes(light: np.ndarray) -> np.ndarray:
    return _look_up(TO_BYTES, light)


def to_levels(light: np.ndarray) -> np.ndarray:
    """From 0 to 255, and not yet rounded."""
    return _look_up(_TO_LEVELS, light)


def _look_up(table: np.ndarray, light: np.ndarray) -> np.ndarray:
    steps = light * _STEPS
    steps += 0.5
    return table.take(steps.astype(np.intp), mode="clip")
