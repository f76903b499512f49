"""An identity buffer as column runs. Boxes, areas, RLE and outlines all follow from these."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nameframe_core.dump.colors import pack


class UnlistedColors(Exception):
    """The buffer holds a colour that is neither black nor in the table."""


@dataclass(frozen=True)
class Runs:
    """Run i covers rows `top[i]` to `bottom[i]`, half-open, of column `x[i]`, for `owner[i]`.

    Runs are sorted by owner, column and row, which is the order of COCO's RLE.
    """

    width: int
    height: int
    owner: np.ndarray
    x: np.ndarray
    top: np.ndarray
    bottom: np.ndarray

    @cached_property
    def starts(self) -> np.ndarray:
        """The first run of each owner that has pixels. Per-owner results follow this order."""
        return np.flatnonzero(differs(self.owner))

    @cached_property
    def ends(self) -> np.ndarray:
        return np.append(self.starts, len(self.owner))[1:]

    @property
    def owners(self) -> np.ndarray:
        return self.owner[self.starts]

    def areas(self) -> np.ndarray:
        return np.add.reduceat(self.bottom - self.top, self.starts)

    def boxes_xywh(self) -> np.ndarray:
        left, right = self.x[self.starts], self.x[self.ends - 1] + 1
        top = np.minimum.reduceat(self.top, self.starts)
        bottom = np.maximum.reduceat(self.bottom, self.starts)
        return np.stack([left, top, right - left, bottom - top], axis=1)

    def paint(self) -> np.ndarray:
        """The owner of each pixel, or -1."""
        steps = np.zeros((self.height + 1, self.width), np.int32)
        steps[self.top, self.x] = self.owner + 1
        steps[self.bottom, self.x] -= self.owner + 1
        steps[0] -= 1
        for row in range(1, self.height):  # far quicker than cumsum down the columns
            steps[row] += steps[row - 1]
        return steps[:-1]


def differs(values: np.ndarray) -> np.ndarray:
    """True at the first value, and wherever a value is not the one before it."""
    changed = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=changed[1:])
    return changed


def find_runs(identity: np.ndarray, colors: np.ndarray, wanted: np.ndarray) -> Runs:
    """The runs of the `wanted` rows of `colors` (n x 3) in an RGB buffer. Owners index `colors`."""
    height, width, _ = identity.shape
    y, x, codes = _change_points(identity)
    slot = _look_up(codes, pack(colors))

    # Sorts of 16-bit keys are stable radix sorts: one pass by column, then one by owner.
    by_column = np.argsort(x.astype(np.uint16), kind="stable")
    top, slot = y[by_column], slot[by_column]
    bottom = np.append(top[1:], np.int32(0))
    bottom[bottom == 0] = height
    kept = np.flatnonzero(np.append(wanted, False)[slot])
    kept = kept[np.argsort(slot[kept], kind="stable")]
    return Runs(
        width, height, slot[kept].astype(np.int32), x[by_column[kept]], top[kept], bottom[kept]
    )


def _change_points(identity: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Row, column and colour of the top row's pixels, and of each that is not the one above."""
    width = identity.shape[1]
    data, stride = identity.reshape(-1), width * 3
    band = max(1, (1 << 18) // stride) * stride  # compared in the processor's cache
    found = [np.arange(0, stride, 3)]
    for start in range(stride, len(data), band):
        rows = data[start : start + band]
        above = data[start - stride : start - stride + len(rows)]
        found.append((rows != above).nonzero()[0] + start)
    pixels = np.concatenate(found, dtype=np.int32, casting="unsafe") // 3
    pixels = pixels[differs(pixels)]
    y = pixels // width
    return y, pixels - y * width, pack(identity.reshape(-1, 3).take(pixels, axis=0))


def _look_up(codes: np.ndarray, listed: np.ndarray) -> np.ndarray:
    """The place of each code in `listed`. Black comes after them all."""
    table = np.append(listed, np.int32(0))
    order = np.argsort(table, kind="stable")
    slots = order[np.searchsorted(table[order], codes).clip(max=len(listed))]
    if (table[slots] != codes).any():
        raise UnlistedColors
    return slots.astype(np.uint16 if len(listed) < 1 << 16 else np.uint32)
