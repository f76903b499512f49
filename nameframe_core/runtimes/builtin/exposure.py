"""An exposure as a series of slices of time, in each of which the world stands still."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from nameframe_core.dump.runs import Runs
from nameframe_core.runtimes.builtin.layout import Shutter
from nameframe_core.world.snapshot import Exposure

_SLICE_PX = 0.5  # the most that the image should move from one slice to the next
_FEWEST_SLICES, _MOST_SLICES = 5, 129


@dataclass(frozen=True)
class Slice:
    offset_s: float  # of its middle, from the frame's time
    shutter: Shutter
    read: range  # the rows whose own middle of the exposure is in it
    exposed: range  # the rows that may take light in it


def slice_count(motion_px: float) -> int:
    """For that much motion while any row is exposed. It is odd, so one is the frame's own."""
    return min(max(math.ceil(motion_px / _SLICE_PX), _FEWEST_SLICES), _MOST_SLICES) | 1


def slices(exposure: Exposure, count: int, height: int) -> Iterator[Slice]:
    span_s = (exposure.time_s + exposure.readout_s) / count
    edges = [-math.inf, *((np.arange(1, count) - count / 2) * span_s).tolist(), math.inf]
    rows_s = exposure.readout_s * ((np.arange(height) + 0.5) / height - 0.5)
    margin_s = exposure.time_s / 2 + 1e-9
    for number in range(count):
        start_s, end_s = edges[number : number + 2]
        shutter = Shutter(
            exposure.time_s,
            exposure.readout_s,
            start_s,
            end_s,
            exposure.aperture_m,
            exposure.focus_m,
        )
        read = range(*np.searchsorted(rows_s, (start_s, end_s)))
        exposed = range(*np.searchsorted(rows_s, (start_s - margin_s, end_s + margin_s)))
        yield Slice((number - count // 2) * span_s, shutter, read, exposed)


def joined_runs(width: int, height: int, rows: np.ndarray) -> Runs:
    """From rows of body, column, top and bottom that several bands of the image gave."""
    body, x, top, bottom = rows[np.lexsort(rows.T[2::-1])].T.astype(np.int32)
    starts = np.ones(len(body), bool)
    starts[1:] = (body[1:] != body[:-1]) | (x[1:] != x[:-1]) | (top[1:] != bottom[:-1])
    return Runs(width, height, body[starts], x[starts], top[starts], bottom[np.roll(starts, -1)])
