"""Find the sky in BlenderProc's depth.

Blender's Z pass has 1e10 or the far plane there. With anti-aliasing the mist pass is used, which
stops at `antialiasing_distance_max` along the ray: 10 km by default, but any value in a script.
"""

import cv2
import numpy as np

from nameframe_core.importers.geometry import ray_lengths

_Z_PASS_SKY_M = 65504  # 1e10 in half floats
_FAR_PLANE_M = 999
_ROUNDING = 1e-3  # of half floats
_BLEND = np.ones((5, 5), np.uint8)  # the reach of the pixel filter


def with_infinite_sky(
    metres: np.ndarray, background: np.ndarray, K: np.ndarray | None, *, radial: bool
) -> np.ndarray:
    """Sky becomes +inf. Objects past the mist's end, or blended with the sky, become NaN."""
    if (sky := metres >= _Z_PASS_SKY_M).any():
        return np.where(sky, np.inf, metres)
    known = np.nan_to_num(metres, neginf=0)
    if radial:
        clipped = _plateau(known, background)
    else:
        lengths = _fitted_rays(known, background) if K is None else ray_lengths(K, known.shape)
        clipped = None if lengths is None else _plateau(known * lengths, background)
        if clipped is None and known.max() >= _FAR_PLANE_M:
            clipped = _plateau(known, background)
    if clipped is None:
        return metres
    edge = cv2.dilate(clipped.view(np.uint8), _BLEND) > 0
    clipped |= edge & (known > 1.5 * cv2.erode(known, _BLEND))
    return np.where(clipped, np.where(background, np.inf, np.nan), metres)


def _plateau(values: np.ndarray, background: np.ndarray) -> np.ndarray | None:
    """The pixels at the maximum, if the background piles up there as no surface would."""
    at_top, near_top = (values > values.max() * (1 - n * _ROUNDING) for n in (1, 2))
    piled, below = (at_top & background).sum(), (near_top & ~at_top & background).sum()
    return at_top if piled > 4 * below + 8 else None


def _fitted_rays(depth: np.ndarray, background: np.ndarray) -> np.ndarray | None:
    """Ray lengths with no K: at one distance, 1 / depth² is linear in the squared pixel radius."""
    y, x = np.indices(depth.shape)
    radius2 = (x - x.mean()) ** 2 + (y - y.mean()) ** 2
    far = (cv2.erode(background.view(np.uint8), _BLEND) > 0) & (depth > 0.3 * depth.max())
    step = far.sum() // 1000 + 1
    r2, inverse2 = radius2[far][::step], (depth.max() / depth[far][::step].astype(float)) ** 2
    if len(np.unique(r2)) < 3:
        return None
    slope, centre = np.polyfit(r2, inverse2, 1)
    error = np.median(abs(slope * r2 + centre - inverse2))
    is_sphere = centre > 0 and error < _ROUNDING and slope * np.ptp(r2) > 10 * _ROUNDING
    return np.sqrt(1 + slope / centre * radius2) if is_sphere else None
