"""The colours that Unreal draws its mask in. The dump has each actor's own colour instead.

A mask can come back a few levels off, and very dark channels can come back as 0. So these
colours lie on a coarse lattice that leaves out the dark end, and each is known by its number.
"""

import numpy as np

from nameframe_core.dump.records import Color

TOLERANCE = 3
SKY, UNKNOWN = 0, -1  # the numbers of black, and of a colour that is off the lattice
_LOWEST, _STEP, _LEVELS = 32, 8, 28
COLORS = _LEVELS**3  # numbered from 1
_SCATTER = 7919  # keeps the colours in use far apart, so that a distorted one is seldom another
_NUMBERS = np.argsort(np.arange(1, COLORS + 1) * _SCATTER % COLORS).astype(np.int32) + 1
_LATTICE = _LOWEST + _STEP * np.arange(_LEVELS)
_OFF = abs(np.arange(256)[:, None] - _LATTICE)
# Far enough below zero that the sum over a pixel's channels stays there.
_LEVEL = np.where(_OFF.min(axis=1) <= TOLERANCE, _OFF.argmin(axis=1), -COLORS).astype(np.int32)


def mask_color(number: int) -> Color:
    if number == SKY:
        return 0, 0, 0
    place = np.unravel_index(number * _SCATTER % COLORS, (_LEVELS,) * 3)
    red, green, blue = _LATTICE[list(place)].tolist()
    return red, green, blue


def numbers_of(mask: np.ndarray) -> np.ndarray:
    """The number of each pixel's colour."""
    red, green, blue = np.moveaxis(mask, -1, 0)
    place = (_LEVEL[red] * _LEVELS + _LEVEL[green]) * _LEVELS + _LEVEL[blue]
    numbers = np.where(place < 0, UNKNOWN, _NUMBERS.take(place, mode="clip"))
    numbers[np.maximum(np.maximum(red, green), blue) <= TOLERANCE] = SKY
    return numbers
