"""COCO's compressed run-length encoding, for all the masks of a frame at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np

from nameframe_core.dump.runs import Runs, differs


def encode_runs(runs: Runs) -> list[str]:
    """The `counts` string of each owner, as pycocotools would write it."""
    return _to_text(*_counts(runs)) if len(runs.owner) else []


def encode_empty(width: int, height: int) -> str:
    return _compress([width * height])


def _to_text(counts: np.ndarray, first: np.ndarray) -> list[str]:
    # From its fourth count on, a mask stores the difference from the count two before.
    values = counts.copy()
    values[2:] -= counts[:-2]
    head = (first[:, None] + np.arange(3)).ravel()
    head = head[head < len(counts)]
    values[head] = counts[head]
    text, ends = _characters(values)
    cuts = [0, *ends[first[1:] - 1].tolist(), len(text)]
    return [text[a:b] for a, b in pairwise(cuts)]


def _counts(runs: Runs) -> tuple[np.ndarray, np.ndarray]:
    """Lengths of gap, run, gap... for all owners in a row, and where each owner's begin."""
    total = runs.width * runs.height
    column = runs.x * runs.height
    start, stop, new_owner = column + runs.top, column + runs.bottom, differs(runs.owner)
    goes_on = ~new_owner[1:] & (start[1:] == stop[:-1])  # off the bottom, into the next column
    if goes_on.any():
        opens, closes = np.append(True, ~goes_on), np.append(~goes_on, True)
        start, stop, new_owner = start[opens], stop[closes], new_owner[opens]
    first = np.flatnonzero(new_owner)
    after = np.append(first[1:], len(start))
    counts = np.empty(2 * len(start), np.int32)
    counts[2::2] = start[1:] - stop[:-1]
    counts[2 * first] = start[first]
    counts[1::2] = stop - start
    rest = total - stop[after - 1]
    has_rest = rest > 0
    counts = np.insert(counts, 2 * after[has_rest], rest[has_rest])
    return counts, 2 * first + np.cumsum(has_rest) - has_rest


def _characters(values: np.ndarray) -> tuple[str, np.ndarray]:
    """Signed values in groups of five bits, low group first; and where each value ends."""
    magnitude = values ^ (values >> 31)
    long = np.flatnonzero(magnitude >= 16)
    lengths = np.ones(len(values), np.int32)
    lengths[long] = 1 + np.searchsorted(16 << 5 * np.arange(6), magnitude[long], side="right")
    ends = np.cumsum(lengths, dtype=np.int32)
    at = ends - lengths
    text = np.empty(ends[-1], np.uint8)
    text[at] = (values & 31) + 48
    while len(long):
        values, at, lengths = values[long] >> 5, at[long] + 1, lengths[long] - 1
        text[at - 1] += 32  # the mark that another group follows
        text[at] = (values & 31) + 48
        long = np.flatnonzero(lengths > 1)
    return text.tobytes().decode("ascii"), ends


def encode_patch(patch: np.ndarray, left: int, top: int, width: int, height: int) -> str | None:
    """The `counts` of an image that is empty but for the boolean `patch`. None if that is too."""
    edges = np.diff(np.pad(patch.T, ((0, 0), (1, 1))).view(np.int8), axis=1)
    x, y = (axis.astype(np.int32) for axis in np.nonzero(edges))
    runs = Runs(width, height, np.zeros_like(x[::2]), x[::2] + left, y[::2] + top, y[1::2] + top)
    return next(iter(encode_runs(runs)), None)


def decode_mask(counts: str | list[int], size_wh: tuple[int, int]) -> np.ndarray:
    """One mask as booleans, the size of its image."""
    return Masks.decode([counts], *size_wh).patch(0, (0, 0, *size_wh))


def mask_area(
    polygons: Sequence[Sequence[float]] | None,
    rle: str | list[int] | None,
    size_wh: tuple[int, int],
) -> float:
    """Of a mask in either form. With none, 0."""
    if rle is not None:
        return int(Masks.decode([rle], *size_wh).areas()[0])
    return sum(cv2.contourArea(np.array(p, np.float32).reshape(-1, 2)) for p in polygons or ())


@dataclass(frozen=True)
class Masks:
    """Several masks of one size, decoded together. Mask i has rows `first[i]` to `first[i + 1]`."""

    width: int
    height: int
    spans: np.ndarray  # rows of (start, stop), as places in the image read column by column
    first: np.ndarray

    @classmethod
    def decode(cls, counts: Sequence[str | list[int]], width: int, height: int) -> "Masks":
        """Raises ValueError unless each covers the image exactly.

        pycocotools trusts the counts instead, and reads past its buffers.
        """
        texts = [each if isinstance(each, str) else _compress(each) for each in counts]
        if not texts:
            return cls(width, height, np.empty((0, 2), np.int64), np.zeros(1, np.int64))
        pairs, first = _gaps_and_runs(texts)
        spans = _sums_within(pairs.ravel(), 2 * first).reshape(-1, 2)
        if pairs.min() < 0 or (spans[first[1:] - 1, 1] != width * height).any():
            raise ValueError(f"its runs do not add up to {width} x {height} pixels")
        return cls(width, height, spans, first)

    def of(self, number: int) -> np.ndarray:
        return self.spans[self.first[number] : self.first[number + 1]]

    def areas(self) -> np.ndarray:
        return np.add.reduceat(self.spans[:, 1] - self.spans[:, 0], self.first[:-1])

    def boxes_xywh(self) -> np.ndarray:
        """An empty mask gives zeros."""
        start, last, at = self.spans[:, 0], self.spans[:, 1] - 1, self.first[:-1]
        left, right = start // self.height, last // self.height
        top, bottom = start - left * self.height, last - right * self.height
        wraps, empty = right > left, last < start
        top[wraps], bottom[wraps] = 0, self.height - 1
        left[empty], top[empty], right[empty], bottom[empty] = self.width, self.height, -1, -1
        low = np.stack([np.minimum.reduceat(left, at), np.minimum.reduceat(top, at)], axis=1)
        high = np.stack([np.maximum.reduceat(right, at), np.maximum.reduceat(bottom, at)], axis=1)
        return np.hstack([low, high + 1 - low]) * (high[:, :1] >= 0)

    def patch(self, number: int, box_xywh: Sequence[int]) -> np.ndarray:
        """The mask within a box, as booleans."""
        x, y, w, h = box_xywh
        edges = (self.of(number).ravel() - x * self.height).clip(0, w * self.height)
        lengths = np.diff(edges, prepend=0, append=w * self.height)
        columns = np.repeat(np.arange(len(lengths)) % 2 == 1, lengths).reshape(w, self.height)
        return columns[:, y : y + h].T

    def fragments(self, boxes_xywh: list[list[int]]) -> list[list[tuple[list[int], int, str]]]:
        """For each mask, within its box: the box, area and `counts` of each connected region."""
        if not boxes_xywh:
            return []
        parts, firsts = [], [0]
        for number, (x, y, w, h) in enumerate(boxes_xywh):
            patch = self.patch(number, (x, y, w, h))
            count, regions, _, _ = cv2.connectedComponentsWithStats(patch.astype(np.uint8))
            columns = np.zeros((w, h + 2), bool)
            columns[:, 1:-1] = patch.T
            across, down = np.divmod(np.flatnonzero(columns[:, 1:] != columns[:, :-1]), h + 1)
            across, top, bottom = across[::2], down[::2], down[1::2]
            parts.append([regions[top, across] + firsts[-1], across + x, top + y, bottom + y])
            firsts.append(firsts[-1] + count - 1)
        table = np.concatenate(parts, axis=1).astype(np.int32)
        runs = Runs(self.width, self.height, *table[:, np.argsort(table[0], kind="stable")])
        boxes, areas = runs.boxes_xywh().tolist(), runs.areas().tolist()
        found = list(zip(boxes, areas, encode_runs(runs), strict=True))
        return [found[a:b] for a, b in pairwise(firsts)]


def _compress(lengths: list[int]) -> str:
    if not lengths or min(lengths) < 0 or max(lengths) >= 1 << 30:
        raise ValueError("its runs are not lengths")
    return _to_text(np.array(lengths, np.int32), np.zeros(1, np.int64))[0]


def _sums_within(values: np.ndarray, first: np.ndarray) -> np.ndarray:
    """Running sums that start again at each of `first`, whose last entry is the length."""
    values = values.copy()
    values[first[1:-1]] -= np.add.reduceat(values, first[:-1])[:-1]
    return np.cumsum(values, axis=0, out=values)


def _gaps_and_runs(texts: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Rows of (gap, run) for all the masks, and where each mask's begin."""
    groups = np.frombuffer("".join(texts).encode(), np.uint8) - np.uint8(48)
    text_ends = np.cumsum([len(text) for text in texts])
    if not all(texts) or groups.max() > 63 or (groups[text_ends - 1] > 31).any():
        raise ValueError("it is not COCO's compressed RLE")
    last = np.flatnonzero(groups < 32)
    values = (groups[last].astype(np.int64) ^ 16) - 16  # the last group carries the sign
    long = np.flatnonzero(groups[last - 1] > 31)
    at = last[long] - 1
    for _ in range(6):
        values[long] = values[long] << 5 | groups[at] & 31
        if not (more := groups[at - 1] > 31).any():
            break
        long, at = long[more], at[more] - 1

    ends = np.searchsorted(last, text_ends)
    odd = np.diff(ends, prepend=0) % 2 == 1
    pairs = np.insert(values, ends[odd], 0).reshape(-1, 2)
    first = np.append(0, (ends + np.cumsum(odd)) // 2)
    first_gaps = pairs[first[:-1], 0]
    pairs[first[:-1], 0] = 0  # the second gap is stored as is, and not as a difference
    pairs = _sums_within(pairs, first)
    pairs[first[:-1], 0] = first_gaps
    pairs[first[1:][odd] - 1, 1] = 0
    return pairs, first
