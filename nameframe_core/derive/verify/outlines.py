"""How well a mask's outlines line up with an image's edges.

A point scores by its contrast relative to that a few pixels to either side, so darkness and haze
cancel out. The baseline is the same outline with each point moved along its normal: a rigid move
would slide straight parts along their own edges.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from nameframe_core.derive.verify.frame_data import FrameData

_MARGIN = 20  # pixels, the furthest move
_SIDE = 3  # pixels from a point to the contrast that it is compared with
_MOVES = np.arange(-_MARGIN, _MARGIN + 1)
_DISTANCES = abs(_MOVES[_SIDE:-_SIDE])
_ROUNDING = 2  # contrast that 8-bit values have by chance, summed over the channels
_BAND_PX = 1 << 16  # filtered at once, in the processor's cache


def edge_map(rgb: np.ndarray, overlay_xywh: list[int] | None) -> np.ndarray:
    """Contrast across each horizontal and each vertical pixel border, smoothed along it.

    A margin repeats the outermost values, so that a moved outline needs no clipping.
    """
    height, width, _ = rgb.shape
    edges = np.empty((2, height + 2 * _MARGIN, width + 2 * _MARGIN), np.float32)
    inside = edges[:, _MARGIN:-_MARGIN, _MARGIN:-_MARGIN]
    across, along = np.array([-0.3, -0.7, 0.7, 0.3]), np.array([1, 2, 2, 2, 1]) / 8
    rows = max(_BAND_PX // width, 32)
    for top in range(0, height, rows):
        above = min(top, 2)
        band = rgb[top - above : top + rows + 2]
        for plane, x, y in zip(inside, (along, across), (across, along), strict=True):
            step = cv2.sepFilter2D(band, cv2.CV_32F, x, y)[above : above + rows]
            cv2.transform(np.abs(step, out=step), np.ones((1, 3)), plane[top : top + rows])
    if overlay_xywh:  # its video says nothing of the scene
        left, top, w, h = overlay_xywh
        inside[:, top : top + h + 1, left : left + w + 1] = np.nan
        rest = inside[:, ::3, ::3]
        np.nan_to_num(inside, copy=False, nan=np.median(np.append(rest[~np.isnan(rest)], 0)))
    for lines in (edges, edges.swapaxes(1, 2)):
        lines[:, :_MARGIN] = lines[:, _MARGIN, None]
        lines[:, -_MARGIN:] = lines[:, -_MARGIN - 1, None]
    return edges


@dataclass(frozen=True)
class Fit:
    lift: float  # of the mean score over the baseline: 0 by chance, about 0.5 for a sharp edge
    error: float  # its standard error

    @property
    def z(self) -> float:
        return self.lift / self.error

    def shortfall(self, expected: float) -> float:
        """In standard errors, how much nearer the lift is to chance than to `expected`."""
        return (expected - 2 * max(self.lift, 0)) / self.error


@dataclass(frozen=True)
class Outline:
    """Points between two pixels: (y, x) and the one above it (axis 0), or left of it (axis 1)."""

    axis: np.ndarray
    y: np.ndarray
    x: np.ndarray
    owners: np.ndarray  # of the two pixels

    @classmethod
    def of(cls, data: FrameData) -> "Outline":
        axis = np.repeat([0, 1], [len(places) for places in data.borders])
        places = np.concatenate(data.borders)
        y = places // data.runs.width  # far quicker than divmod
        x = places - y * data.runs.width
        before = np.concatenate([data.borders[0] - data.runs.width, data.borders[1] - 1])
        return cls(axis, y, x, data.owners.take([places, before]))

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, at: np.ndarray | slice) -> "Outline":
        """`at` is a slice or a mask."""
        if isinstance(at, slice):
            return Outline(self.axis[at], self.y[at], self.x[at], self.owners[:, at])
        chosen = np.flatnonzero(at)
        return Outline(*(column.take(chosen, axis=-1) for column in vars(self).values()))

    def thinned(self, most: int) -> "Outline":
        return self[:: len(self) // most + 1]

    def contrast(self, edges: np.ndarray, moves: np.ndarray | int = 0) -> np.ndarray:
        """Across each point, for each move along its normal."""
        places, normal = self._places(edges), np.where(self.axis, 1, edges.shape[2])
        steps = np.reshape(moves, np.shape(moves) + (1,) * places.ndim) * normal
        return edges.take(places + steps)

    def _places(self, edges: np.ndarray) -> np.ndarray:
        _, height, width = edges.shape
        return (self.axis * height + _MARGIN + self.y) * width + _MARGIN + self.x

    def scores(self, edges: np.ndarray) -> np.ndarray:
        return _score(*self.contrast(edges, np.array([-_SIDE, 0, _SIDE])))

    def fit(self, edges: np.ndarray) -> Fit:
        return _fit(self.thinned(3000)._profiles(edges), 0.3)

    def _profiles(self, edges: np.ndarray) -> np.ndarray:
        """`contrast` for all of `_MOVES`, with an index for each point and not for each value."""
        flat, profiles = edges.reshape(-1), np.empty((len(self), len(_MOVES)), np.float32)
        places = self._places(edges)
        for axis, normal in enumerate((edges.shape[2], 1)):
            shape = len(flat) - 2 * _MARGIN * normal, len(_MOVES)
            lines = np.ndarray(shape, flat.dtype, flat, 0, (flat.itemsize, flat.itemsize * normal))
            chosen = np.flatnonzero(self.axis == axis)
            profiles[chosen] = lines[places[chosen] - _MARGIN * normal]
        return np.ascontiguousarray(profiles.T)

    def signed_fit(self, rgb: np.ndarray) -> Fit:
        """A slower fit that sees through noise: it averages signed steps over 32 px cells."""
        some, (height, width, _) = self.thinned(3000), rgb.shape
        moves = np.arange(-_MARGIN - 2, _MARGIN + 2)[:, None]
        y, x = some.y + moves * (1 - some.axis), some.x + moves * some.axis
        line = rgb[y.clip(0, height - 1), x.clip(0, width - 1)].astype(np.float32)
        steps = line[2:-1] + line[3:] - line[1:-2] - line[:-3]
        keys = np.stack([some.y // 32, some.x // 32, *some.owners])
        _, cell, counts = np.unique(keys, axis=1, return_inverse=True, return_counts=True)
        sums = np.zeros((len(counts), len(_MOVES), 3), np.float32)
        np.add.at(sums, cell.ravel(), steps.swapaxes(0, 1))
        return _fit((abs(sums).sum(axis=2).T / counts)[:, counts >= min(8, counts.max())], 0.15)


def strongest_fit(edges: np.ndarray) -> float:
    """The lift of the image's strongest edges, which blur lowers; 0 if they are only noise."""
    some = edges[:, _MARGIN:-_MARGIN:2, _MARGIN:-_MARGIN:2]
    typical, strong = np.percentile(some, [50, 99.8])
    if strong <= 3.5 * typical + 3:
        return 0
    axis, y, x = np.nonzero(some >= strong)
    return Outline(axis, 2 * y, 2 * x, np.stack([axis, axis])).fit(edges).lift


def _fit(profile: np.ndarray, scatter: float) -> Fit:
    """`profile` is the contrast of each point (columns) at each move (rows), and `scatter`
    the least standard deviation of one point's score."""
    scores = _score(profile[: -2 * _SIDE], profile[_SIDE:-_SIDE], profile[2 * _SIDE :]).mean(axis=1)
    here, baseline = scores[_DISTANCES <= 1], scores[_DISTANCES > _SIDE]  # renderers differ by 1 px
    error = np.hypot(baseline.std(), scatter / np.sqrt(profile.shape[1]))
    baseline.sort()  # `np.median` is far slower
    median = (baseline[len(baseline) // 2] + baseline[(len(baseline) - 1) // 2]) / 2
    return Fit(float(here.max() - median), float(error))


def _score(before: np.ndarray, here: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Saturates at 1, so that a few strong edges cannot speak for a whole outline."""
    total = before + after
    total *= 0.5
    total += here
    total += _ROUNDING
    return np.divide(here, total, out=total)
