"""What the camera adds to the traced image: glare round bright lamps, and falling rain."""

import zlib

import cv2
import numpy as np

from nameframe_core.world.snapshot import Snapshot

_DROPS_PER_COLUMN = 6.5  # in the heaviest rain. A streak is a pixel wide at any size of image
_NEAREST_M, _FARTHEST_M = 1.5, 22.0
_FAR_PX = 1e6  # within what OpenCV draws
_FALL_M = 0.3  # while the shutter is open


def add_glare(image: np.ndarray, excess: np.ndarray) -> None:
    """`excess` is the light that was too bright to show."""
    width = image.shape[1]
    for share, strength in ((0.003, 0.12), (0.014, 0.1)):
        image += strength * cv2.GaussianBlur(excess, (0, 0), share * width)


def add_rain(image: np.ndarray, depth: np.ndarray, snapshot: Snapshot) -> None:
    """Streaks that slant with the world's down, and hide behind whatever is nearer."""
    view, light = snapshot.view, snapshot.light
    moment = view.world_to_camera.tobytes() + repr((snapshot.episode, snapshot.time_s)).encode()
    random = np.random.default_rng(zlib.crc32(moment))
    count = int(_DROPS_PER_COLUMN * view.width * light.rain**1.5)
    z = _NEAREST_M + (_FARTHEST_M - _NEAREST_M) * random.random(count) ** 0.8
    pixels = random.uniform((0, -0.05 * view.height), (view.width, view.height), (count, 2))
    starts = view.camera.rays(pixels) * z[:, None]
    falls = (random.normal((0.12, 0.08, -1), 0.03, (count, 3))) @ view.world_to_camera[:3, :3].T
    ends = starts + _FALL_M * falls
    ends = view.camera.project(np.where(view.camera.sees(ends)[:, None], ends, starts))
    ends = ends.clip(-_FAR_PX, _FAR_PX)
    lines = (np.c_[pixels, ends] * 16).astype(int)
    x, y = pixels.clip(0).astype(int).T
    streaks = np.zeros(depth.shape, np.uint8)
    for n in np.argsort(-z, kind="stable").tolist():
        if z[n] < depth[y[n], x[n]]:
            x0, y0, x1, y1 = lines[n].tolist()
            cv2.line(streaks, (x0, y0), (x1, y1), (255 / z[n] ** 0.6,), 1, cv2.LINE_AA, 4)
    # A drop shows the sky and whatever is bright about it.
    around = cv2.blur(image, (view.width // 16 + 1,) * 2)
    shine = 0.55 * np.array(light.horizon, np.float32) + 0.9 * around
    image += (streaks * np.float32(0.42 / 255))[..., None] * (shine - image)
