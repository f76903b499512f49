"""How an image looks, in a few numbers, at the size at which a detector sees it."""

from typing import NamedTuple

import cv2
import numpy as np

TRAINING_SIDE_PX = 640
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_SLOPE_MASK = np.array([[-0.5, 0.5], [-0.5, 0.5]], np.float32)
_CREST, _SURROUNDINGS = (np.ones((side, side), np.uint8) for side in (3, 13))
_MIN_HEIGHT = 30  # grey levels
_FAINT_NOISE, _MAX_SMOOTHING = 1.5, 1.5
_SHARPEST_PX = 0.4  # a step from one pixel to the next
_SHARPEST_SHARE = 0.1  # of the edges


class ImageStats(NamedTuple):
    brightness: float  # mean luma, from 0 to 255
    contrast: float  # its standard deviation
    warmth: float  # mean red less mean blue, as a percentage of their mean
    sharpness: float  # the Gaussian blur of its sharpest edges, in pixels; NaN if it has none
    noise: float  # the standard deviation of white noise in luma


def image_stats(rgb: np.ndarray) -> ImageStats:
    scale = TRAINING_SIDE_PX / max(rgb.shape)
    if scale != 1:
        size = [max(1, round(side * scale)) for side in rgb.shape[1::-1]]
        rgb = cv2.resize(rgb, size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR)
    luma = cv2.transform(rgb.astype(np.float32), _LUMA[None])
    red, _, blue, _ = cv2.mean(rgb)
    mean, deviation = (value.item() for value in cv2.meanStdDev(luma))
    warmth = 200 * (red - blue) / max(red + blue, 1)
    noise = _noise(luma)
    return ImageStats(mean, deviation, warmth, _edge_blur(luma, noise), noise)


def _noise(luma: np.ndarray) -> float:
    from skimage.restoration import estimate_sigma  # slow to import

    # It skips exact zeros, so without this it would measure only the edges of a flat render.
    dithered = luma.copy()
    dithered[::2, ::2] += 0.001
    return float(estimate_sigma(dithered))


def _edge_blur(luma: np.ndarray, noise: float) -> float:
    """An edge of height h under a Gaussian blur b rises by h / (b sqrt(2 pi)) at its steepest.

    Shadows and haze are soft in any camera, so only the sharpest edges tell of the camera itself.
    scikit-image's `blur_effect` has no unit to give advice in, and takes noise for sharpness: it
    rates photographs with 2 px of blur and noise of 8 levels sharper than with 1 px and none.
    """
    # Grain would pass for sharp edges. The smoothing is taken off again below.
    smoothing = min(np.sqrt(noise / 5), _MAX_SMOOTHING) if noise > _FAINT_NOISE else 0
    luma = cv2.GaussianBlur(luma, (0, 0), smoothing) if smoothing else luma
    across, down = (cv2.filter2D(luma, -1, mask) for mask in (_SLOPE_MASK, _SLOPE_MASK.T))
    slope = cv2.magnitude(across, down)
    height = cv2.morphologyEx(luma, cv2.MORPH_GRADIENT, _SURROUNDINGS)
    crests = (slope == cv2.dilate(slope, _CREST)) & (height >= _MIN_HEIGHT) & (slope > 1)
    if not crests.any():
        return float("nan")
    # Of the crests near an edge, most are the grain beside it.
    crests &= slope >= cv2.dilate(slope, _SURROUNDINGS) / 2
    steepness = np.quantile(slope[crests] / height[crests], 1 - _SHARPEST_SHARE)
    variance = 1 / (2 * np.pi * steepness**2) - smoothing**2
    return float(np.sqrt(max(variance, _SHARPEST_PX**2)))
