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

_BLANK_RANGE = 6  # grey levels
_BLANK_TOLERANCE = 2
_MIN_RANGE = 120  # a fainter picture is not amplified further, as that would amplify noise
_MIN_NOISE = 7  # grey levels
_NOISE_SHARE = 0.05  # of the picture's range
_RANK_SLACK = 6  # of 254
_DETAIL_GAIN = 1.5
_DETAIL_SLACK = 12  # of 254
_CLIPPED_BELOW, _CLIPPED_FROM = 4, 248
_MAX_CLIPPED_SHARE = 0.9  # beyond this, black or white is the ground and hides nothing
_ANY = 255  # the tone of a clipped cell, whose true rank is lost

_BASE_STRAYS = 5
_STILL_PROBES = 3
_STRAYS_PER_MOVED_PROBE = 1
# An even scatter of cells over the three rank planes, which tells how much of the picture moved.
PROBES = np.arange(384) * 1013 % (_THUMBNAIL_WH[0] * _THUMBNAIL_WH[1]) * 4 + np.arange(384) % 3

_NEIGHBOURS = np.ones((3, 3), np.uint8)


@dataclass(frozen=True, slots=True, eq=False)
class Signature:
    """All that is kept of a picture: about 8 kB."""

    thumbnail: np.ndarray
    outline: np.ndarray  # the coarse layout, as a vector of fixed length
    color: np.ndarray  # the mean
    blank: bool


@dataclass(frozen=True, slots=True, eq=False)
class Envelope:
    """Bounds on tones. Cells run along the first axis; a second axis may list pictures."""

    low: np.ndarray
    high: np.ndarray
    still_low: np.ndarray  # at the probes, with no move allowed
    still_high: np.ndarray


def signature(rgb: np.ndarray) -> Signature:
    thumbnail = cv2.resize(rgb, _THUMBNAIL_WH, interpolation=cv2.INTER_AREA)
    smooth = cv2.blur(thumbnail.astype(np.float32), (3, 3))
    coarse = cv2.resize(smooth, _OUTLINE_WH, interpolation=cv2.INTER_AREA).reshape(-1, 3)
    color = coarse.mean(axis=0, dtype=np.float64)
    outline = np.append(coarse - color, _OUTLINE_NOISE * np.sqrt(coarse.size))
    outline *= _OUTLINE_LENGTH / np.sqrt(np.square(outline).sum())
    return Signature(
        thumbnail,
        np.rint(outline).astype(np.int16),
        np.rint(color).astype(np.int16),
        _range(thumbnail) <= _BLANK_RANGE,
    )


def alike(a: Signature, b: Signature) -> bool:
    """The relation itself. To search many pictures, use the functions of `search`."""
    return bool(
        Outlines([a]).match(Outlines([b]))[0, 0]
        and fits(tones(a), envelope(b))
        and fits(tones(b), envelope(a))
    )


class Outlines:
    """The coarse layouts of many pictures, which rule out unrelated ones in one product."""

    def __init__(self, signatures: list[Signature]) -> None:
        self._vectors = np.array([s.outline for s in signatures], np.float32)
        self._colors = np.array([s.color for s in signatures])
        self._blank = np.array([s.blank for s in signatures])

    def distances(self, picture: Signature, places: np.ndarray) -> np.ndarray:
        return np.square(self._vectors[places] - picture.outline).sum(axis=1)

    def match(self, others: "Outlines") -> np.ndarray:
        found = self._vectors @ others._vectors.T >= int(_MIN_CORRELATION * _OUTLINE_LENGTH**2)
        # A blank picture has nothing but its colour, so for it brightness counts.
        if self._blank.any() or others._blank.any():
            apart = np.zeros_like(found)
            for ours, theirs in zip(self._colors.T, others._colors.T, strict=True):
                apart |= np.abs(ours[:, None] - theirs) > _BLANK_TOLERANCE
            found &= ~(apart & (self._blank[:, None] | others._blank))
        return found


def tones(picture: Signature) -> np.ndarray:
    thumbnail = picture.thumbnail
    below = _share_below(thumbnail)
    ranks = np.where(_clipped(below), _ANY, (below[:-1] + below[1:]) / 2)
    return _planes(_look_up(thumbnail, ranks), _detail(thumbnail))


def envelope(picture: Signature) -> Envelope:
    thumbnail = picture.thumbnail
    below, levels = _share_below(thumbnail), np.arange(256)
    noise = max(round(_NOISE_SHARE * _range(thumbnail)), _MIN_NOISE)
    low = _look_up(thumbnail, np.maximum(below[np.maximum(levels - noise, 0)] - _RANK_SLACK, 0))
    high = _look_up(thumbnail, below[np.minimum(levels + noise, 255) + 1] + _RANK_SLACK)
    detail = _detail(thumbnail) * _DETAIL_GAIN + _DETAIL_SLACK
    detail[_greatest_channel(_look_up(thumbnail, _clipped(below))) > 0] = (
        255  # clipping may have wiped it out
    )
    most_detail = np.minimum(detail, 255).astype(np.uint8)
    no_detail = np.zeros_like(most_detail)
    return Envelope(
        _planes(cv2.erode(low, _NEIGHBOURS), no_detail),
        _planes(cv2.dilate(high, _NEIGHBOURS), cv2.dilate(most_detail, _NEIGHBOURS)),
        _planes(low, no_detail)[PROBES],
        _planes(high, most_detail)[PROBES],
    )


def strays(values: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    return ((values < low) | (values > high)) & (values != _ANY)


def allowance(moved_probes: np.ndarray | int) -> np.ndarray:
    """How many strays are forgiven. A moving camera uncovers things; a still one does not."""
    moved = np.maximum(moved_probes, _STILL_PROBES) - _STILL_PROBES
    return _BASE_STRAYS + _STRAYS_PER_MOVED_PROBE * moved


def fits(values: np.ndarray, bounds: Envelope) -> bool:
    moved = np.count_nonzero(strays(values[PROBES], bounds.still_low, bounds.still_high))
    return bool(np.count_nonzero(strays(values, bounds.low, bounds.high)) <= allowance(int(moved)))


def _range(thumbnail: np.ndarray) -> int:
    return max(int(plane.max()) - int(plane.min()) for plane in cv2.split(thumbnail))


def _share_below(thumbnail: np.ndarray) -> np.ndarray:
    """For levels 0 to 256 and each channel, the share of cells below that level, out of 254."""
    counts = [np.bincount(plane.ravel(), minlength=256) for plane in cv2.split(thumbnail)]
    below = np.zeros((257, 3))
    below[1:] = np.cumsum(counts, axis=1).T
    return below * (254 / below[-1, 0])


def _clipped(below: np.ndarray) -> np.ndarray:
    clipped = np.zeros((256, 3), bool)
    clipped[:_CLIPPED_BELOW] = below[_CLIPPED_BELOW] < 254 * _MAX_CLIPPED_SHARE
    clipped[_CLIPPED_FROM:] = below[_CLIPPED_FROM] > 254 * (1 - _MAX_CLIPPED_SHARE)
    return clipped


def _look_up(thumbnail: np.ndarray, table: np.ndarray) -> np.ndarray:
    return cv2.LUT(thumbnail, np.minimum(table, 255).astype(np.uint8).reshape(1, 256, 3))


def _detail(thumbnail: np.ndarray) -> np.ndarray:
    """How far each cell stands out. Ranks alone miss a small thing on a plain ground."""
    contrast = _greatest_channel(cv2.absdiff(thumbnail, cv2.blur(thumbnail, (5, 5))))
    scale = 254 / max(_range(thumbnail), _MIN_RANGE)
    return (contrast * scale).astype(np.uint8)


def _greatest_channel(image: np.ndarray) -> np.ndarray:
    red, green, blue = cv2.split(image)
    return np.maximum(np.maximum(red, green), blue)


def _planes(ranks: np.ndarray, detail: np.ndarray) -> np.ndarray:
    return cv2.merge([*cv2.split(ranks), detail]).ravel()
