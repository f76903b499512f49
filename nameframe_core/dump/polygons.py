"""The pixels of a mask that is given as RLE or as polygons."""

from collections.abc import Sequence

import numpy as np

from nameframe_core.dump.rle import decode_mask


def given_mask(
    rle: str | list[int] | None, polygons: Sequence[Sequence[float]], size_wh: tuple[int, int]
) -> np.ndarray | None:
    """None if there is neither. A pixel is inside a polygon if its centre is."""
    if rle is not None:
        return decode_mask(rle, size_wh)
    if not len(polygons):
        return None
    width, height = size_wh
    mask = np.zeros((height, width), bool)
    for polygon in polygons:
        start = np.reshape(polygon, (-1, 2)).astype(float)
        end = np.roll(start, -1, axis=0)
        first, last = np.ceil(np.sort([start[:, 1], end[:, 1]], axis=0) - 0.5).clip(0, height)
        counts = (last - first).astype(int)
        rows = np.arange(counts.sum()) + (first.astype(int) - counts.cumsum() + counts).repeat(
            counts
        )
        (x0, y0), (x1, y1) = start.repeat(counts, axis=0).T, end.repeat(counts, axis=0).T
        columns = np.ceil(x0 + (rows + 0.5 - y0) / (y1 - y0) * (x1 - x0) - 0.5).clip(0, width)
        top, bottom = int(first.min()), int(last.max())
        crossed = np.zeros((bottom - top, width + 1), bool)
        np.logical_xor.at(crossed, (rows - top, columns.astype(int)), True)
        mask[top:bottom] |= np.logical_xor.accumulate(crossed, axis=1)[:, :-1]
    return mask
