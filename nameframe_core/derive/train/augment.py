"""Ways in which a photograph differs from a frame: colours, cameras, and things in the way."""

import cv2
import numpy as np

from nameframe_core.derive.train.layers import PADDING

_LUMA = np.array([0.299, 0.587, 0.114])
_LEAST_VISIBLE = 0.15  # of what showed before an occluder was pasted
_TRIES = 12


def recolored(rgb: np.ndarray, random: np.random.Generator, strength: float = 1) -> np.ndarray:
    """A scan's colours are never quite the real ones, and nor are a camera's."""
    grey = np.outer(np.ones(3), _LUMA)
    mix = grey + np.exp(random.normal(0.1, 0.2 * strength)) * (np.eye(3) - grey)
    mix = cv2.Rodrigues(np.full(3, random.normal(0, 0.05 * strength)))[0] @ mix
    cast = 0.04 * strength  # which gives a hue to what a scan has as grey
    gains = np.exp(strength * (random.normal(0.03, 0.11) + random.normal(0, 0.04, 3)))
    powers = np.exp(strength * (random.normal(0.04, 0.13) + random.normal(0, cast, 3)))
    black = random.uniform(-0.04, 0.06)  # cameras add contrast
    levels = ((np.linspace(0, 1, 256)[:, None] - black) / (1 - 2 * black)).clip(0)
    curves = 255 * (gains * levels**powers).clip(0, 1)
    return cv2.LUT(cv2.transform(rgb, mix), curves.round().astype(np.uint8)[None])


def exposed(rgb: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Its levels, moved towards the whole range, as a camera's own exposure would move them."""
    dark, light = np.percentile(rgb[::8, ::8], [0.5, 99])
    share = min(random.uniform(0, 1.5), 1)
    black, white = 0.6 * share * dark, max(255 + share * (1.08 * light - 255), 128)
    levels = (np.arange(256) - black) * 255 / max(min(white, 255) - black, 96)
    return cv2.LUT(rgb, levels.clip(0, 255).round().astype(np.uint8))


def photographed(pixels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A square, from farther off, by a camera that shakes, sharpens and compresses."""
    pixels, full = recolored(pixels, random, 0.7), len(pixels)
    if random.random() < 0.15:
        streak, reach = np.zeros((7, 7), np.float32), random.integers(-3, 4, 2)
        cv2.line(streak, (3 - reach).tolist(), (3 + reach).tolist(), (1,))
        pixels = cv2.filter2D(pixels, -1, streak / streak.sum())
    if random.random() < 0.5:
        return pixels
    side, sharpening = int(random.integers(int(0.6 * full), full)), random.uniform(0, 1)
    small = cv2.resize(pixels, (side, side), interpolation=cv2.INTER_AREA)
    small = cv2.addWeighted(
        small, 1 + sharpening, cv2.GaussianBlur(small, (0, 0), 1.2), -sharpening, 0
    )
    noisy = (small + random.normal(0, random.uniform(0, 4), small.shape)).clip(0, 255)
    quality = [cv2.IMWRITE_JPEG_QUALITY, int(random.integers(70, 98))]
    stored = cv2.imdecode(
        cv2.imencode(".jpg", noisy.astype(np.uint8), quality)[1], cv2.IMREAD_COLOR
    )
    assert stored is not None
    return cv2.resize(stored, (full, full))


def scenery(
    canvas: np.ndarray, boxes: np.ndarray, side: int, random: np.random.Generator
) -> np.ndarray:
    """A square from a busy part of the image that none of the boxes touches, or else a grey one."""
    best, most = np.full((1, 1, 3), PADDING, np.uint8), 0.0
    for _ in range(_TRIES):
        size = max(int(min(canvas.shape[:2]) * random.uniform(0.2, 0.45)), 1)
        left, top = start = random.integers(0, np.subtract(canvas.shape[1::-1], size - 1))
        if not ((boxes[:, :2] < start + size) & (boxes[:, 2:] > start)).all(axis=1).any():
            square = canvas[top : top + size, left : left + size]
            if (detail := square[::8, ::8].std(axis=(0, 1)).sum() * random.random()) > most:
                best, most = square, detail
    return cv2.resize(best, (side, side))


def occluder(box: np.ndarray, side: int, random: np.random.Generator) -> np.ndarray:
    """A square mask of rods, rings and lumps across the box."""
    shape, size = np.zeros((side, side), np.uint8), float(max(box[2:] - box[:2]))
    for _ in range(random.integers(1, 3)):
        through, angle = random.uniform(box[:2], box[2:]), random.uniform(0, 2 * np.pi)
        is_filled = random.random() < 0.4
        radii = size * random.uniform(0.2, (0.6, 1.0) if is_filled else (0.8, 3.0))
        middle = through + radii[0] * random.uniform(0.7, 1) * np.array(
            [np.cos(angle), np.sin(angle)]
        )
        outline = cv2.ellipse2Poly(
            middle.astype(int).tolist(), radii.astype(int).tolist(), int(np.degrees(angle)), 0, 360,
            int(random.choice([10, 10, 60, 90])),
        )  # fmt: skip
        if is_filled:
            cv2.fillPoly(shape, [np.asarray(outline)], (255,))
        else:
            width = 1 + int(size * random.uniform(0.05, 0.6))
            cv2.polylines(shape, [np.asarray(outline)], True, (255,), width)
    return cv2.GaussianBlur(shape, (0, 0), 0.9)


def left_of(mask: np.ndarray, shape: np.ndarray) -> np.ndarray | None:
    """What shows of the mask behind the shape, unless that is too little."""
    rest = cv2.multiply(mask, 255 - shape, scale=1 / 255)
    is_enough = np.count_nonzero(rest > 127) > _LEAST_VISIBLE * np.count_nonzero(mask > 127)
    return rest if is_enough else None


def shadowed(pixels: np.ndarray, shape: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """In the shadow of what is about to be pasted in that shape."""
    reach = len(shape) * random.uniform(0.01, 0.05)
    moved = np.roll(shape, (reach * random.normal([0.7, 0], 0.7)).astype(int), (0, 1))
    soft = cv2.blur(moved, (2 * int(reach) + 1,) * 2) * random.uniform(0, 0.65)
    return blended(pixels, np.zeros_like(pixels), soft)


def blended(behind: np.ndarray, front: np.ndarray, mask: np.ndarray) -> np.ndarray:
    share = mask.astype(np.float32) / 255
    return cv2.blendLinear(front, behind, share, 1 - share)


def extent(mask: np.ndarray) -> np.ndarray:
    left, top, width, height = cv2.boundingRect((mask > 127).view(np.uint8))
    return np.array([left, top, left + width, top + height], np.float32)
