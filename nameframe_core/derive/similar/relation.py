"""When two pictures are near-duplicates: each shows nothing that the other does not.

A thumbnail is read as *tones*: each cell's rank within its colour channel, which no change of
brightness, contrast or gamma alters, and how far the cell stands out from those around it. Its
*envelope* is the range of tones that each cell could take after noise and a move of one cell.
A tone outside the other picture's envelope is a *stray*. All comparisons are of integers, so the
answer is the same alone and in a batch.
"""

from dataclasses import dataclass

import cv2
import numpy as np

_THUMBNAIL_WH = (64, 40)
_OUTLINE_WH = (12, 8)
_OUTLINE_LENGTH = 1024  # short enough for float32 to hold every dot product exactly
_OUTLINE_NOISE = 0.25  # grey levels; an outline fainter than this has no direction
_MIN_CORRELATION = 0.85

_BLANK_SPREAD = 6  # grey levels
_BLANK_TOLERANCE = 2
_MIN_SPREAD = 120  # a fainter picture is not amplified further, as that would amplify noise
_MIN_NOISE = 7  # grey levels
_NOISE_SHARE = 0.05  # of the picture's spread
_RANK_SLACK = 6  # of 254
_DETAIL_GAIN = 1.5
_DETAIL_SLACK = 12  # of 254
_CLIPPED_BELOW, _CLIPPED_FROM = 4, 248
_MAX_CLIPPED_SHARE = 0.9  # beyond this, black or white is the ground and hides nothing
_ANY = 255  # a tone that cannot stray, such as that of a clipped cell, whose true rank is lost

_BASE_STRAYS = 5
_STILL_PROBES = 3
_STRAYS_PER_MOVED_PROBE = 1
# An even scatter of cells over the three rank planes, which tells how much of the picture moved.
PROBES = np.arange(384) * 1013 % (_THUMBNAIL_WH[0] * _THUMBNAIL_WH[1]) * 4 + np.arange(384) % 3

VERSION = 1  # raised whenever a picture would get another signature
_LAYOUT = np.dtype(
    [
        ("outline", "<i2", 3 * _OUTLINE_WH[0] * _OUTLINE_WH[1] + 1),  # a vector of fixed length
        ("color", "<i2", 3),  # the mean
        ("spread", "<i2"),  # from darkest to brightest, in the channel where that is most
    ]
)
STORED = np.dtype([("thumbnail", "u1", (*_THUMBNAIL_WH[::-1], 3)), *_LAYOUT.descr])

_LEVELS = np.arange(256)
_NEIGHBOURS = np.ones((3, 3), np.uint8)


@dataclass(frozen=True, slots=True, eq=False)
class Signature:
    """All that is kept of a picture: about 8 kB, in one block."""

    stored: bytes  # one record of STORED

    @property
    def thumbnail(self) -> np.ndarray:
        return np.frombuffer(self.stored, STORED)["thumbnail"][0]

    @property
    def spread(self) -> int:
        return int(np.frombuffer(self.stored, STORED)["spread"][0])


@dataclass(frozen=True, slots=True, eq=False)
class Envelope:
    """Bounds on tones. Cells run along the first axis; a second axis may list pictures."""

    low: np.ndarray
    high: np.ndarray
    still_low: np.ndarray  # at the probes, with no move allowed
    still_high: np.ndarray


Profile = tuple[np.ndarray, Envelope]


def signature(rgb: np.ndarray) -> Signature:
    thumbnail = _shrink(rgb)
    smooth = cv2.blur(thumbnail.astype(np.float32), (3, 3))
    coarse = cv2.resize(smooth, _OUTLINE_WH, interpolation=cv2.INTER_AREA).reshape(-1, 3)
    color = coarse.sum(axis=0, dtype=np.float64) / len(coarse)
    outline = np.append(coarse - color, _OUTLINE_NOISE * np.sqrt(coarse.size))
    outline *= _OUTLINE_LENGTH / np.sqrt(np.square(outline).sum())
    spread = max(high - low for low, high, *_ in map(cv2.minMaxLoc, cv2.split(thumbnail)))
    record = thumbnail, np.rint(outline), np.rint(color), spread
    return Signature(np.array([record], STORED).tobytes())


def _shrink(rgb: np.ndarray) -> np.ndarray:
    # Halving is many times quicker than averaging over cells that cut through pixels.
    size = rgb.shape[1::-1]
    while all(n % 2 == 0 and n >= 4 * cells for n, cells in zip(size, _THUMBNAIL_WH, strict=True)):
        size = size[0] // 2, size[1] // 2
        rgb = cv2.resize(rgb, size, interpolation=cv2.INTER_AREA)
    return cv2.resize(rgb, _THUMBNAIL_WH, interpolation=cv2.INTER_AREA)


def alike(a: Signature, b: Signature) -> bool:
    """The relation itself. To search many pictures, use the functions of `search`."""
    return bool(Outlines([a]).match(Outlines([b]))[0, 0]) and agree(profile(a), profile(b))


class Outlines:
    """The coarse layouts of many pictures, which rule out unrelated ones in one product."""

    def __init__(self, signatures: list[Signature]) -> None:
        layouts = np.frombuffer(
            b"".join(s.stored[-_LAYOUT.itemsize :] for s in signatures), _LAYOUT
        )
        self._vectors = layouts["outline"].astype(np.float32)
        self._squares = np.square(self._vectors).sum(axis=1)
        self._colors = layouts["color"].copy()
        self._blank = layouts["spread"] <= _BLANK_SPREAD

    def distances(self, picture: Signature, places: np.ndarray) -> np.ndarray:
        """How far the outline at each of the places is from the picture's, squared."""
        outline = np.frombuffer(picture.stored, STORED)["outline"][0].astype(np.float32)
        return self._squares[places] + outline @ outline - 2 * (self._vectors[places] @ outline)

    def match(self, others: "Outlines") -> np.ndarray:
        found = self._vectors @ others._vectors.T >= int(_MIN_CORRELATION * _OUTLINE_LENGTH**2)
        # A blank picture has nothing but its colour, so for it brightness counts.
        if self._blank.any() or others._blank.any():
            apart = np.zeros_like(found)
            for ours, theirs in zip(self._colors.T, others._colors.T, strict=True):
                apart |= np.abs(ours[:, None] - theirs) > _BLANK_TOLERANCE
            found &= ~(apart & (self._blank[:, None] | others._blank))
        return found


def profile(picture: Signature) -> Profile:
    """A picture's tones and its envelope. Each cell has four: three ranks, then its detail."""
    thumbnail, spread = picture.thumbnail, picture.spread
    below = _share_below(thumbnail)
    clipped = np.zeros((256, 3), bool)
    clipped[:_CLIPPED_BELOW] = below[_CLIPPED_BELOW] < 254 * _MAX_CLIPPED_SHARE
    clipped[_CLIPPED_FROM:] = below[_CLIPPED_FROM] > 254 * (1 - _MAX_CLIPPED_SHARE)
    noise = max(round(_NOISE_SHARE * spread), _MIN_NOISE)
    least = below[np.maximum(_LEVELS - noise, 0)] - _RANK_SLACK
    most = below[np.minimum(_LEVELS + noise, 255) + 1] + _RANK_SLACK

    # Ranks alone miss a small thing on a plain ground, and its detail does not.
    contrast = _greatest_channel(cv2.absdiff(thumbnail, cv2.blur(thumbnail, (5, 5))))
    detail = np.minimum(_LEVELS * (254 / max(spread, _MIN_SPREAD)), 254)
    cells = cv2.merge([thumbnail, contrast])
    tones = _look_up(cells, np.where(clipped, _ANY, (below[:-1] + below[1:]) / 2), detail)
    low = _look_up(cells, least, 0)
    high = _look_up(cells, most, detail * _DETAIL_GAIN + _DETAIL_SLACK)
    high[..., 3][_greatest_channel(tones) == _ANY] = 255  # clipping may have wiped detail out
    tones[[0, -1]] = tones[:, [0, -1]] = _ANY  # a move of one cell brings new things in here
    return tones.ravel(), Envelope(
        cv2.erode(low, _NEIGHBOURS).ravel(),
        cv2.dilate(high, _NEIGHBOURS).ravel(),
        low.ravel()[PROBES],
        high.ravel()[PROBES],
    )


def strays(values: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    return ((values < low) | (values > high)) & (values != _ANY)


def allowance(moved_probes: np.ndarray | int) -> np.ndarray:
    """How many strays are forgiven. A moving camera uncovers things; a still one does not."""
    moved = np.maximum(moved_probes, _STILL_PROBES) - _STILL_PROBES
    return _BASE_STRAYS + _STRAYS_PER_MOVED_PROBE * moved


def agree(a: Profile, b: Profile) -> bool:
    return _fits(a[0], b[1]) and _fits(b[0], a[1])


def _fits(values: np.ndarray, bounds: Envelope) -> bool:
    moved = np.count_nonzero(strays(values[PROBES], bounds.still_low, bounds.still_high))
    return bool(np.count_nonzero(strays(values, bounds.low, bounds.high)) <= allowance(int(moved)))


def _share_below(thumbnail: np.ndarray) -> np.ndarray:
    """For levels 0 to 256 and each channel, the share of cells below that level, out of 254."""
    below = np.zeros((257, 3))
    for channel in range(3):
        below[1:, channel] = cv2.calcHist([thumbnail], [channel], None, [256], [0, 256]).ravel()
    return below.cumsum(axis=0) * (254 / (thumbnail.size // 3))


def _look_up(cells: np.ndarray, ranks: np.ndarray, detail: np.ndarray | int) -> np.ndarray:
    table = np.empty((1, 256, 4))
    table[..., :3], table[..., 3] = ranks, detail
    return cv2.LUT(cells, np.minimum(np.maximum(table, 0), 255).astype(np.uint8))


def _greatest_channel(image: np.ndarray) -> np.ndarray:
    red, green, blue, *_ = cv2.split(image)
    return np.maximum(np.maximum(red, green), blue)
