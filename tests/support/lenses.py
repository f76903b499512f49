"""Lenses for tests, and OpenCV's projection through them."""

import cv2
import numpy as np

_RATIONAL = [0.52, -0.03, 0.001, -0.0007, 0.002, 0.75, 0.02, 0.001]
LENSES = {
    "4 terms": {"distortion": [-0.28, 0.07, 0.0002, 0.00002]},
    "barrel": {"distortion": [-0.3, 0.12, 0.001, -0.002, -0.02]},
    "pincushion": {"distortion": [0.15, 0.02, -0.003, 0.001, 0]},
    "rational": {"distortion": _RATIONAL},
    "thin prism": {"distortion": [*_RATIONAL, 0.004, -0.001, 0.003, 0.001]},
    "tilted": {"distortion": [*_RATIONAL, 0.004, -0.001, 0.003, 0.001, 0.03, -0.04]},
    "fisheye": {"fisheye": [0.03, -0.01, 0.002, -0.0001]},
}


def opencv_projection(points, K, distortion=None, fisheye=None):
    """In our pixels, whose centres are at half-integers where OpenCV's are at integers."""
    theirs, zero = np.array(K, float) - [[0, 0, 0.5], [0, 0, 0.5], [0, 0, 0]], np.zeros(3)
    points = np.array(points, float).reshape(-1, 1, 3)
    if fisheye:
        found = cv2.fisheye.projectPoints(points, zero, zero, theirs, np.array(fisheye, float))
    else:
        found = cv2.projectPoints(
            points, zero, zero, theirs, np.array(distortion or [0] * 5, float)
        )
    return found[0].reshape(-1, 2) + 0.5


def pixel_centres(height, width):
    return np.dstack(np.indices((height, width))[::-1]) + 0.5


def warp_agreement(frame, following):
    """The share of the pixels that stay visible, which flow takes onto their own actor."""
    flow = np.load(frame.on_disk("flow.npy"))
    stay = cv2.imread(str(frame.on_disk("flow_occlusion.png")), cv2.IMREAD_GRAYSCALE) == 0
    ends = np.floor((pixel_centres(*stay.shape) + flow)[stay]).astype(int)
    x, y = ends.clip(0, np.subtract(stay.shape[::-1], 1)).T
    return (following.identity()[y, x] == frame.identity()[stay]).all(axis=1).mean()
