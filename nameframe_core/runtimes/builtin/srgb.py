"""Whole pictures between sRGB bytes and linear light, by table. The round trip is exact."""

import cv2
import numpy as np

from nameframe_core.dump.colors import linear_to_srgb, srgb_to_linear

_LEVELS = 1 << 14
_TO_BYTES = np.rint(255 * linear_to_srgb(np.arange(_LEVELS + 1) / _LEVELS)).astype(np.uint8)
_TO_LIGHT = srgb_to_linear(np.arange(256) / 255).astype(np.float32)


def to_light(picture: np.ndarray) -> np.ndarray:
    return cv2.LUT(picture, _TO_LIGHT)


def to_bytes(light: np.ndarray) -> np.ndarray:
    return _TO_BYTES.take((light * _LEVELS + 0.5).astype(np.int32), mode="clip")
