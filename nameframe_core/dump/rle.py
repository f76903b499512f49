"""COCO's compressed run-length encoding, for all the masks of a frame at once."""

from itertools import pairwise

import numpy as np

from nameframe_core.dump.runs import Runs, differs


def encode_runs(runs: Runs) -> list[str]:
    """The `counts` string of each owner, as pycocotools would write it."""
    if not len(runs.owner):
        return []
    counts, first = _counts(runs)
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


def decode_counts(counts: str | list[int], width: int, height: int) -> np.ndarray:
    """The lengths of gap, run, gap... in either form of `counts`.

    Raises ValueError unless they cover the image exactly. pycocotools trusts them instead, and
    reads past its buffers.
    """
    lengths = _values(counts) if isinstance(counts, str) else np.array(counts, np.int64)
    if lengths.ndim != 1 or (lengths < 0).any() or lengths.sum() != width * height:
        raise ValueError(f"its runs do not add up to {width} x {height} pixels")
    return lengths


def _values(text: str) -> np.ndarray:
    groups = np.frombuffer(text.encode(), np.uint8).astype(np.int64) - 48
    if not len(groups) or groups[-1] & 32 or groups.min() < 0 or groups.max() > 63:
        raise ValueError("it is not COCO's compressed RLE")
    last = np.flatnonzero(groups < 32)
    first = np.append(0, last[:-1] + 1)
    shift = 5 * (np.arange(len(groups)) - np.repeat(first, last - first + 1))
    groups[last] -= (groups[last] & 16) * 2  # the last group carries the sign
    values = np.add.reduceat(np.where(groups > 31, groups - 32, groups) << shift, first)
    values[1::2] = np.cumsum(values[1::2])
    values[2::2] = np.cumsum(values[2::2])
    return values


def area_and_box(lengths: np.ndarray, height: int) -> tuple[int, tuple[int, int, int, int]]:
    """The area and the `[x, y, w, h]` box of a mask, from `decode_counts`."""
    sizes = lengths[1::2]
    last = np.cumsum(lengths)[1::2][sizes > 0] - 1
    if not len(last):
        return 0, (0, 0, 0, 0)
    first = last - sizes[sizes > 0] + 1
    wraps = (first // height != last // height).any()
    top, bottom = (0, height) if wraps else ((first % height).min(), (last % height).max() + 1)
    left, right = first[0] // height, last[-1] // height + 1
    return int(sizes.sum()), (int(left), int(top), int(right - left), int(bottom - top))


def to_mask(lengths: np.ndarray, width: int, height: int) -> np.ndarray:
    return np.repeat(np.arange(len(lengths)) % 2 == 1, lengths).reshape(width, height).T
