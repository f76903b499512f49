"""What is kept of an image to find its near-duplicates: a thumbnail, and local features.

A feature is an extremum of the Hessian's determinant, described by the angular harmonics of four
rings around it. Unlike ORB's corners these exist in blurred and smooth images, and the mirror
image's descriptor is the complex conjugate, so it need not be computed or stored.
"""

from dataclasses import dataclass, field

import cv2
import numpy as np
from numpy.typing import ArrayLike

from nameframe_core.formats.images import ImageInfo

# Raised whenever an image would get another signature. Records of splits store views, each with its
# version in the first byte, so `View.from_bytes` must then make the old ones anew from their JPEGs.
VERSION = 2

GRID = 16
COSINES = 18  # a descriptor's first values, which a mirror leaves alone. It negates the others

_THUMBNAIL_PIXELS, _MIN_PIXELS = 176 * 132, 96 * 64
_MIN_SIDE_PX, _MAX_ASPECT = 32, 8
_JPEG = [cv2.IMWRITE_JPEG_QUALITY, 88]
GRID_LENGTH = 1024  # short enough for float32 to hold every dot product exactly
_FEATURES_BY_LEVEL = (72, 56, 42, 30, 20)
_LEVEL_STEP = 0.74
_MIN_RESPONSE = 0.15
_HESSIAN = [
    np.array(kernel, np.float32)
    for kernel in ([[1, -2, 1]], [[1], [-2], [1]], np.outer([1, 0, -1], [1, 0, -1]) / 4)
]
_PEAK_WINDOW = np.ones((5, 5), np.uint8)

_HEAD = np.dtype(
    [("grid", "<i2", (GRID, GRID)), ("size_wh", "<u2", 2), ("features", "<u2"), ("spread", "u1")]
)
_FEATURE = np.dtype([("xy", "<f2", 2), ("angle", "u1"), ("descriptor", "i1", 32)])

_RINGS = np.outer([2, 4, 6.2, 8.6], np.exp(2j * np.pi * np.arange(16) / 16)).astype("c8").ravel()
# Neighbouring rings are correlated, and a cosine transform across them undoes most of that.
_ACROSS_RINGS = np.cos(np.pi * np.outer(np.arange(4), np.arange(4) + 0.5) / 4)
_ORDER, _HARMONIC = np.divmod([5, 10, 15, 1, 6, 11, 16, 2, 7, 12, 17, 3, 8, 13, 4, 9, 14, 18], 5)
_WHITENING = np.maximum(_HARMONIC, 1) ** 0.9 * (1 + 0.5 * _ORDER)
_WAVES = (
    _ACROSS_RINGS[_ORDER, :, None]
    * np.exp(-2j * np.pi * np.outer(_HARMONIC, np.arange(16)) / 16)[:, None]
    * _WHITENING[:, None, None]
).reshape(COSINES, -1)
_BASIS = np.ascontiguousarray(_WAVES.T, np.complex64).view(np.float32)
_GRADIENT = 3  # the coefficient whose phase is the feature's angle


class Signature:
    """All that is kept of an image's pixels: about 15 kB, in one block."""

    __slots__ = ("_stored",)

    def __init__(self, stored: bytes) -> None:
        self._stored = stored

    @property
    def stored(self) -> bytes:
        """The head, the features, and the thumbnail as a JPEG."""
        return self._stored

    @property
    def _head(self) -> np.void:
        return np.frombuffer(self.stored, _HEAD, 1)[0]

    @property
    def grid(self) -> np.ndarray:
        """The coarse layout in grey, with zero mean and a fixed length."""
        return self._head["grid"]

    @property
    def size_wh(self) -> np.ndarray:
        """The thumbnail's, in whose pixels the features are."""
        return self._head["size_wh"].astype(float)

    @property
    def spread(self) -> int:
        """From darkest to brightest, in the channel where that is most."""
        return int(self._head["spread"])

    @property
    def features(self) -> np.ndarray:
        return np.frombuffer(self.stored, _FEATURE, self._head["features"], _HEAD.itemsize)

    def thumbnail(self) -> np.ndarray:
        start = _HEAD.itemsize + self.features.nbytes
        return np.asarray(cv2.imdecode(np.frombuffer(self.stored, np.uint8, -1, start), 1))


@dataclass(frozen=True, slots=True, eq=False)
class View:
    """An image as the leak search sees it: its signature, and its boxes if it has any."""

    signature: Signature
    _boxes: bytes = field(default=b"", repr=False)

    @classmethod
    def labelled(
        cls, signature: Signature, classes: ArrayLike, boxes_xywh: ArrayLike, size_wh: ArrayLike
    ) -> "View":
        """Boxes are in pixels of an image of `size_wh`, as it is stored.

        Classes are integers that mean the same in all the views of a search.
        """
        boxes = np.asarray(boxes_xywh, float).reshape(-1, 2, 2).cumsum(axis=1) / size_wh
        rows = np.column_stack([np.asarray(classes, float), boxes.clip(0, 1).reshape(-1, 4)])
        rows = rows[(rows[:, 3:] > rows[:, 1:3]).all(axis=1)]
        return cls(signature, rows.astype(np.float32).tobytes())

    @property
    def boxes(self) -> np.ndarray:
        """Rows of class, left, top, right and bottom, as shares of the image's size."""
        return np.frombuffer(self._boxes, np.float32).reshape(-1, 5)

    def to_bytes(self) -> bytes:
        return bytes([VERSION]) + len(self._boxes).to_bytes(4) + self._boxes + self.signature.stored

    @classmethod
    def from_bytes(cls, data: bytes) -> "View":
        end = 5 + int.from_bytes(data[1:5])
        return cls(Signature(data[end:]), data[5:end])


def image_view(info: ImageInfo, classes: ArrayLike, boxes_xywh: ArrayLike) -> View | None:
    """Boxes are in pixels of the upright image."""
    if not (info.signature and info.size_wh):
        return None
    boxes = info.stored_boxes(np.array(boxes_xywh, float).reshape(-1, 2, 2))
    return View.labelled(info.signature, np.asarray(classes)[: len(boxes)], boxes, info.size_wh)


def signature(rgb: np.ndarray) -> Signature:
    height, width = rgb.shape[:2]
    aspect = min(max(width / height, 1 / _MAX_ASPECT), _MAX_ASPECT)

    def size(pixels: int) -> tuple[int, int]:
        across, down = (pixels * aspect) ** 0.5, (pixels / aspect) ** 0.5
        return max(round(across), _MIN_SIDE_PX), max(round(down), _MIN_SIDE_PX)

    thumbnail = _resized(rgb, size(min(max(width * height, _MIN_PIXELS), _THUMBNAIL_PIXELS)))
    grey = cv2.transform(thumbnail.astype(np.float32), np.full((1, 3), 1 / 3))
    levels = [cv2.GaussianBlur(grey, (7, 7), 1.25)]
    while len(levels) < len(_FEATURES_BY_LEVEL):
        smaller = cv2.resize(levels[-1], None, fx=_LEVEL_STEP, fy=_LEVEL_STEP)
        levels.append(cv2.GaussianBlur(smaller, (5, 5), 0.85))
    grid = _resized(levels[2], (GRID, GRID)).astype(float)
    grid -= grid.mean()
    grid *= GRID_LENGTH / np.sqrt(np.square(grid).sum() + 1)
    if width * height < _MIN_PIXELS:  # its size tells a comparison how sharp it is
        thumbnail = _resized(rgb, size(width * height))
    size_wh = thumbnail.shape[1], thumbnail.shape[0]
    features = _features(levels, size_wh)
    spread = max(high - low for low, high, *_ in map(cv2.minMaxLoc, cv2.split(thumbnail)))
    head = np.array([(np.rint(grid), size_wh, len(features), spread)], _HEAD)
    jpeg = cv2.imencode(".jpg", thumbnail, _JPEG)[1]
    return Signature(head.tobytes() + features.tobytes() + jpeg.tobytes())


def product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """`a @ b`, in pieces so small that BLAS wakes no threads, which would cost more than it."""
    result, columns = np.empty((len(a), b.shape[1]), np.float32), 2**14 // len(b)
    rows = 2**18 // b[:, :columns].size
    for y in range(0, len(a), rows):
        for x in range(0, b.shape[1], columns):
            result[y : y + rows, x : x + columns] = a[y : y + rows] @ b[:, x : x + columns]
    return result


def _resized(image: np.ndarray, size_wh: tuple[int, int]) -> np.ndarray:
    # Halving is many times quicker than averaging over cells that cut through pixels.
    while image.shape[1] >= 2 * size_wh[0] and image.shape[0] >= 2 * size_wh[1]:
        image = cv2.resize(image, (image.shape[1] // 2, image.shape[0] // 2))
    if image.shape[1] > 1.3 * size_wh[0] or image.shape[0] > 1.3 * size_wh[1]:
        image = cv2.GaussianBlur(image, (3, 3), 0.6)
    return cv2.resize(image, size_wh)


def _features(levels: list[np.ndarray], size_wh: tuple[int, int]) -> np.ndarray:
    places = [np.empty((0, 2))]
    rings: list[np.ndarray] = [np.empty((0, _RINGS.size), np.float32)]
    for level, count in zip(levels, _FEATURES_BY_LEVEL, strict=True):
        if len(xy := _blobs(level, count)):
            around = (xy.view(np.complex64) + _RINGS).view(np.float32).reshape(len(xy), -1, 2)
            rings.append(cv2.remap(level, around, None, 1, None, cv2.BORDER_REPLICATE))
            places.append((xy + 0.5) * (size_wh[0] / level.shape[1], size_wh[1] / len(level)) - 0.5)
    harmonics = product(np.concatenate(rings), _BASIS).view(np.complex64)
    gradients = harmonics[:, _GRADIENT]
    angles, turn = np.angle(gradients), gradients.conj() / (np.abs(gradients) + 1e-6)
    harmonics *= np.vander(turn, 5, increasing=True)[:, _HARMONIC]
    values = np.hstack([harmonics.real, harmonics.imag[:, _GRADIENT + 1 :]])
    values[:, _GRADIENT] /= 2  # always positive, so it tells less than the others
    features = np.empty(len(values), _FEATURE)
    features["xy"] = np.concatenate(places)
    features["angle"] = np.rint(angles * 128 / np.pi).astype(int) % 256
    features["descriptor"] = np.rint(127 * values / (np.linalg.norm(values, axis=1)[:, None] + 1))
    return features


def _blobs(level: np.ndarray, count: int) -> np.ndarray:
    """The x and y of the strongest blobs and saddles, to a fraction of a pixel."""
    xx, yy, xy = (cv2.filter2D(level, -1, kernel) for kernel in _HESSIAN)
    response = cv2.absdiff(xx * yy, xy * xy)
    flat, steps = response.ravel(), np.array([1, level.shape[1]])
    peaks = response >= cv2.dilate(response, _PEAK_WINDOW)
    peaks[:3] = peaks[-3:] = peaks[:, :3] = peaks[:, -3:] = False
    at = peaks.ravel().nonzero()[0]
    at = at[flat[at] > _MIN_RESPONSE]
    at = at[(-flat[at]).argsort(kind="stable")[:count], None]
    centre, before, after = flat[at], flat[at - steps], flat[at + steps]
    offsets = (after - before) / (4 * centre - 2 * (before + after) + 1e-6)
    return (at // steps % (steps[1], len(level)) + offsets).astype(np.float32)
