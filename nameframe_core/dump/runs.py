"""An identity buffer as column runs. Boxes, areas, RLE and outlines all follow from these."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nameframe_core.dump.colors import pack
from nameframe_core.dump.png import Differences, Identity, sum_down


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

    def paint(self, dtype: type[np.signedinteger] = np.int32) -> np.ndarray:
        """The owner of each pixel, or -1."""
        steps = np.zeros((self.height + 1, self.width), dtype)
        steps[self.top, self.x] = self.owner + 1
        steps[self.bottom, self.x] -= self.owner + 1
        steps[0] -= 1
        return sum_down(steps[:-1])


def differs(values: np.ndarray) -> np.ndarray:
    """True at the first value, and wherever a value is not the one before it."""
    changed = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=changed[1:])
    return changed


def find_runs(identity: Identity, colors: np.ndarray, wanted: np.ndarray) -> Runs:
    """The runs of the `wanted` rows of `colors` (n x 3) in an RGB buffer. Owners index `colors`."""
    height, width, _ = identity.shape
    if isinstance(identity, Differences):
        top, x = _run_tops(_nonzero_bytes(identity), width)
        codes = pack(_summed_colors(identity, top, x))
    else:
        top, x = _run_tops(_changed_bytes(identity), width)
        codes = pack(identity.reshape(-1, 3).take(top * width + x, axis=0))
    slot = _look_up(codes, pack(colors))
    bottom = np.append(top[1:], np.int32(0))
    bottom[bottom == 0] = height
    kept = np.flatnonzero(np.append(wanted, False)[slot])
    kept = kept[np.argsort(slot[kept], kind="stable")]
    return Runs(width, height, slot[kept].astype(np.int32), x[kept], top[kept], bottom[kept])


def _changed_bytes(identity: np.ndarray) -> list[np.ndarray]:
    """The indices of the bytes that differ from the row above, in order."""
    data, stride = identity.reshape(-1), identity.shape[1] * 3
    band = max(1, (1 << 18) // stride) * stride  # compared in the processor's cache
    found = []
    for start in range(stride, len(data), band):
        rows = data[start : start + band]
        above = data[start - stride : start - stride + len(rows)]
        found.append((rows != above).nonzero()[0] + start)
    return found


def _nonzero_bytes(identity: Differences) -> list[np.ndarray]:
    """The same indices. Nearly all differences are zero, so eight are looked at in one go."""
    data, stride = identity.rows.reshape(-1), identity.rows.shape[1]
    words = data[: len(data) & ~7].view(np.uint64)
    marked = np.flatnonzero(words != 0).astype(np.int32)
    within = np.flatnonzero(words[marked].view(np.uint8) != 0).astype(np.int32)
    rest = np.flatnonzero(data[words.nbytes :]).astype(np.int32) + words.nbytes
    places = np.append(marked[within >> 3] << 3 | within & 7, rest)
    row = places // stride
    return [(places - row - 1)[(row > 0) & (places != row * stride)]]  # less the filter's bytes


def _run_tops(changed: list[np.ndarray], width: int) -> tuple[np.ndarray, np.ndarray]:
    """Rows and columns, by column, of the top row's pixels and of those with a changed byte."""
    places = [np.arange(0, width * 3, 3), *changed]
    pixels = np.concatenate(places, dtype=np.int32, casting="unsafe") // 3
    pixels = pixels[differs(pixels)]
    y = pixels // width
    x = pixels - y * width
    by_column = np.argsort(x.astype(np.uint16), kind="stable")  # for 16 bits, a radix sort
    return y[by_column], x[by_column]


def _summed_colors(identity: Differences, top: np.ndarray, x: np.ndarray) -> np.ndarray:
    """The colour of each run, from the changes down its column. Bytes wrap, as they do in PNG."""
    places = top * identity.rows.shape[1] + 3 * x + np.arange(1, 4)[:, None]
    changes, first = identity.rows.take(places), np.flatnonzero(top == 0)
    changes[:, first[1:]] -= np.add.reduceat(changes, first, axis=1, dtype=np.uint8)[:, :-1]
    return changes.cumsum(axis=1, dtype=np.uint8).T


def _look_up(codes: np.ndarray, listed: np.ndarray) -> np.ndarray:
    """The index of each code in `listed`. Black comes after them all."""
    table = np.append(listed, np.int32(0))
    order = np.argsort(table, kind="stable")
    slots = order[np.searchsorted(table[order], codes).clip(max=len(listed))]
    if (table[slots] != codes).any():
        raise UnlistedColors
    return slots.astype(np.uint16 if len(listed) < 1 << 16 else np.uint32)
