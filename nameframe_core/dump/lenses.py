"""Camera models that bend straight lines: OpenCV's distortion, and its fisheye.

Both are polynomials, which turn back at some angle from the axis. Beyond that `limit_rad` they
would put a point that is out of view into the image, so such a point has no image here.
"""

import math
from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property, lru_cache
from itertools import dropwhile

import numpy as np
from numpy.typing import ArrayLike

from nameframe_core.dump.camera import NEAR_M, box_corners
from nameframe_core.dump.camera_models import BOX_EDGES, CameraModel, Pinhole

DISTORTION_LENGTHS = (4, 5, 8, 12, 14)
_STEPS = 2048  # angles from the axis, at which the curve is tabulated
_NEWTON_STEPS, _SOLVED, _NUDGE = 24, 1e-12, 1e-7
_TOLERANCE_PX = 0.002
_NODES = 65  # along each side of the image, between which rays are interpolated
_SMALL_RAD = 0.15  # the angular radius of a box whose edges hardly bend
_EDGE_STEPS = 16


def _series(coefficients: Sequence[float], squared: np.ndarray) -> np.ndarray:
    """1 + a x + b x ** 2 + ..."""
    total = np.zeros_like(squared)
    for coefficient in dropwhile(lambda value: not value, coefficients[::-1]):
        total = (total + coefficient) * squared
    return total + 1


def _lengths(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("...i,...i", vectors, vectors))


def _off_axis_rad(points: np.ndarray) -> np.ndarray:
    return np.arctan2(_lengths(points[..., :2]), points[..., 2])


def _directions(across: np.ndarray, off_axis_rad: np.ndarray) -> np.ndarray:
    """Unit vectors that lean from the axis towards `across` (..., 2)."""
    scale = np.sin(off_axis_rad) / np.maximum(_lengths(across), 1e-300)
    return np.concatenate([across * scale[..., None], np.cos(off_axis_rad)[..., None]], axis=-1)


class Lens(CameraModel):
    """A lens defines `bend`, from points to the plane that K maps to the image, and its inverse."""

    def __init__(self, K: ArrayLike, coefficients: Sequence[float]) -> None:
        super().__init__(K)
        self.coefficients = tuple(map(float, coefficients))

    @abstractmethod
    def bend(self, points: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def unbend(self, plane: np.ndarray) -> np.ndarray:
        """Rays of one metre of depth. Beyond what the lens can reach, they stop at its limit."""

    @abstractmethod
    def _find_limit(self) -> float: ...

    @cached_property
    def limit_rad(self) -> float:
        """The angle from the axis up to which no two directions share an image."""
        return _limit(type(self), self.coefficients)

    def project(self, points: np.ndarray) -> np.ndarray:
        return self.bend(points) @ self.K[:2, :2].T + self.K[:2, 2]

    def rays(self, xy: np.ndarray) -> np.ndarray:
        return self.unbend((xy - self.K[:2, 2]) @ np.linalg.inv(self.K[:2, :2]).T)

    def sees(self, points: np.ndarray) -> np.ndarray:
        lengths = _lengths(points)
        return (points[..., 2] >= lengths * math.cos(self.limit_rad)) & (lengths >= NEAR_M)

    def covers(self, width: int, height: int) -> bool:
        """Whether every pixel has one ray. If not, the image folds over itself."""
        border = _border(width, height)
        with np.errstate(all="ignore"):
            return bool(abs(self.project(self.rays(border)) - border).max() < _TOLERANCE_PX)

    def with_fov(self, width: int, height: int, fov_deg: float) -> "Lens | None":
        """With square pixels and this angle from edge to edge, or None if it is not so wide."""
        if (half := math.radians(fov_deg) / 2) >= self.limit_rad:
            return None
        left, right = self.bend(_directions(np.array([[-1.0, 0], [1, 0]]), np.full(2, half)))[:, 0]
        focal = float(width / (right - left))
        K = (focal, 0.0, width / 2), (0.0, focal, height / 2), (0.0, 0.0, 1.0)
        return _shared(type(self), K, self.coefficients)

    def ray_table(self, width: int, height: int) -> np.ndarray:
        """`pixel_rays` of the whole image, as float32. It is cached, and must not be changed."""
        return _ray_table(self, width, height)

    def project_box(self, corners: np.ndarray) -> np.ndarray:
        """Points along the images of its edges."""
        points = _along_edges(corners, 2 * _EDGE_STEPS)
        return self.project(points[self.sees(points)])

    def project_edges(self, corners: np.ndarray, steps: int = _EDGE_STEPS) -> np.ndarray:
        """For boxes (..., 8, 3), each edge as a line (..., 12, steps + 1, 2); NaN where unseen."""
        points = _along_edges(corners, steps)
        with np.errstate(all="ignore"):
            return np.where(self.sees(points)[..., None], self.project(points), np.nan)

    def box_bounds(self, boxes: np.ndarray, width: int, height: int) -> np.ndarray:
        """They may be wider than the images, and are never narrower."""
        view_rad, size = _view_rad(self, width, height), (width, height)
        centres = (boxes[:, 0] + boxes[:, -1]) / 2
        radii, away = _lengths(boxes[:, :4] - centres[:, None]).max(axis=1), _lengths(centres)
        spread = np.where(radii < away, np.arcsin(radii / np.maximum(away, radii + 1e-30)), np.pi)
        angles = _off_axis_rad(centres)
        near_view = angles - spread <= view_rad
        small = near_view & (spread < _SMALL_RAD) & (angles + spread < self.limit_rad)
        bounds, large = np.zeros((len(boxes), 4)), near_view & ~small
        bounds[small] = self._small_bounds(boxes[small])
        bounds[large] = self._large_bounds(boxes[large], view_rad)
        low, high = np.floor(bounds[:, :2]), np.ceil(bounds[:, 2:])
        return np.hstack([low.clip(0, size), high.clip(0, size)]).astype(np.int64)

    def _small_bounds(self, boxes: np.ndarray) -> np.ndarray:
        """Those of the corners, widened by how far the middles of the edges stray."""
        corners, (first, second) = np.ascontiguousarray(boxes.swapaxes(0, 1)), BOX_EDGES.T
        xy, middles = self.project(corners), self.project(corners[first] + corners[second])
        sag = abs(middles - (xy[first] + xy[second]) / 2).max(axis=0)
        return np.hstack([xy.min(axis=0) - 2 * sag, xy.max(axis=0) + 2 * sag])

    def _large_bounds(self, boxes: np.ndarray, view_rad: float) -> np.ndarray:
        """What is out of view is drawn in to a circle round the image, where the lens holds."""
        points = _along_edges(boxes, _EDGE_STEPS)
        angles = _off_axis_rad(points)
        # Edges that are all well out of view bound nothing, unless they go round the axis.
        shows = angles.min(axis=(1, 2)) < view_rad + np.pi / 2 / _EDGE_STEPS
        shows |= _on_axis(boxes, 1)
        xy = self.project(_directions(points[shows, ..., :2], np.minimum(angles[shows], view_rad)))
        sag = _lengths(np.diff(xy, 2, axis=2)).max(axis=(1, 2))[:, None] / 2
        across = np.ascontiguousarray(xy.reshape(len(xy), 12 * (_EDGE_STEPS + 1), 2).swapaxes(1, 2))
        bounds = np.zeros((len(boxes), 4))
        bounds[shows] = np.hstack([across.min(axis=2) - sag, across.max(axis=2) + sag])
        # The edges of a box that is right behind the camera have its image outside them.
        bounds[shows & _on_axis(boxes, -1)] = 0, 0, np.inf, np.inf
        return bounds


class Distortion(Lens):
    """k1, k2, p1, p2, k3, k4, k5, k6, s1, s2, s3, s4, tau_x and tau_y. Those left out are 0."""

    def __init__(self, K: ArrayLike, coefficients: Sequence[float]) -> None:
        super().__init__(K, coefficients)
        k1, k2, p1, p2, k3, k4, k5, k6, s1, s2, s3, s4, tau_x, tau_y = [*coefficients, *[0.0] * 14][
            :14
        ]
        self._over, self._under = (k1, k2, k3), (k4, k5, k6)
        self._tangential, self._prism = (p1, p2), (complex(s1, s3), complex(s2, s4))
        self._tilt = _tilt(tau_x, tau_y) if tau_x or tau_y else None

    def _distort(self, ideal: np.ndarray) -> np.ndarray:
        """A point on the plane z = 1 is x + iy."""
        (p1, p2), (first, second) = self._tangential, self._prism
        squared = ideal.real**2 + ideal.imag**2
        scale = _series(self._over, squared) / _series(self._under, squared)
        bent = ideal * (scale + 2 * (p2 * ideal.real + p1 * ideal.imag))
        bent = bent + squared * (complex(p2, p1) + first + second * squared)
        if self._tilt is None:
            return bent
        x, y, z = (a * bent.real + b * bent.imag + c for a, b, c in self._tilt)
        return (x + 1j * y) / z

    def _slopes(self, ideal: np.ndarray, bent: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        across, down = ((self._distort(ideal + way * _NUDGE) - bent) / _NUDGE for way in (1, 1j))
        return across, down

    def bend(self, points: np.ndarray) -> np.ndarray:
        bent = self._distort((points[..., 0] + 1j * points[..., 1]) / points[..., 2])
        return np.stack([bent.real, bent.imag], axis=-1)

    def unbend(self, plane: np.ndarray) -> np.ndarray:
        """By Newton's method, from where the radial terms alone would put it."""
        wanted = (plane[..., 0] + 1j * plane[..., 1]).reshape(-1)
        radii = np.tan(np.linspace(0, self.limit_rad, _STEPS))
        reached = radii * _series(self._over, radii**2) / _series(self._under, radii**2)
        start = np.interp(abs(wanted), np.maximum.accumulate(reached), radii)
        ideal, active = wanted * start / np.maximum(abs(wanted), 1e-300), np.arange(len(wanted))
        for _ in range(_NEWTON_STEPS):
            bent = self._distort(ideal[active])
            unsolved = abs(wanted[active] - bent) > _SOLVED
            if not unsolved.any():
                break
            active, bent = active[unsolved], bent[unsolved]
            (across, down), miss = self._slopes(ideal[active], bent), wanted[active] - bent
            step = (miss.conj() * down).imag + 1j * (across.conj() * miss).imag
            moved = ideal[active] + step / np.maximum((across.conj() * down).imag, 1e-12)
            ideal[active] = moved / np.maximum(abs(moved) / max(radii[-1], 1e-300), 1)
        rays = np.stack([ideal.real, ideal.imag, np.ones(len(ideal))], axis=-1)
        return rays.reshape(*plane.shape[:-1], 3)

    def _find_limit(self) -> float:
        angles = np.linspace(0, math.radians(89.9), _STEPS)
        ideal = np.tan(angles)[:, None] * np.exp(2j * np.pi * np.arange(32) / 32)
        with np.errstate(all="ignore"):
            across, down = self._slopes(ideal, self._distort(ideal))
            holds = ((across.conj() * down).imag > 0).all(axis=1)
        for terms in (self._over, self._under):
            holds &= _series(terms, np.tan(angles) ** 2) > 0
        return _last_before_failure(angles, holds)


class Fisheye(Lens):
    """Kannala and Brandt's k1 to k4. It can see behind itself, so its depth is along the ray."""

    def _radii(self, angles: np.ndarray) -> np.ndarray:
        return angles * _series(self.coefficients, angles**2)

    def _slopes(self, angles: np.ndarray) -> np.ndarray:
        return _series([(2 * n + 3) * k for n, k in enumerate(self.coefficients)], angles**2)

    def depths(self, points: np.ndarray) -> np.ndarray:
        return _lengths(points)

    def bend(self, points: np.ndarray) -> np.ndarray:
        aside = _lengths(points[..., :2])
        scale = self._radii(np.arctan2(aside, points[..., 2])) / np.maximum(aside, 1e-300)
        return points[..., :2] * scale[..., None]

    def unbend(self, plane: np.ndarray) -> np.ndarray:
        radii, known = _lengths(plane), np.linspace(0, self.limit_rad, _STEPS)
        angles = np.interp(radii, self._radii(known), known)
        for _ in range(3):
            angles = (angles + (radii - self._radii(angles)) / self._slopes(angles)).clip(
                0, known[-1]
            )
        return _directions(plane, angles)

    def _find_limit(self) -> float:
        angles = np.linspace(0, math.radians(179.9), _STEPS)
        return _last_before_failure(angles, self._slopes(angles) > 0)


def camera_model(
    K: ArrayLike, distortion: Sequence[float] | None, fisheye: Sequence[float] | None
) -> CameraModel:
    """The model that a scenario's or a frame's fields describe."""
    if not (fisheye or distortion):
        return Pinhole(K)
    rows = tuple(map(tuple, np.asarray(K, float).tolist()))
    return _shared(Fisheye if fisheye else Distortion, rows, tuple(fisheye or distortion or ()))


def lens_fields(model: CameraModel) -> dict[str, tuple[float, ...]]:
    """What `camera_model` needs beside K."""
    if not isinstance(model, Lens):
        return {}
    return {"fisheye" if isinstance(model, Fisheye) else "distortion": model.coefficients}


@lru_cache(maxsize=64)
def _shared(kind: type[Lens], K: tuple[tuple[float, ...], ...], terms: tuple[float, ...]) -> Lens:
    """One object for equal lenses, so that what is cached by the object is found again."""
    return kind(K, terms)


@lru_cache(maxsize=64)
def _limit(kind: type[Lens], coefficients: tuple[float, ...]) -> float:
    return kind(np.eye(3), coefficients)._find_limit()


def _last_before_failure(angles: np.ndarray, holds: np.ndarray) -> float:
    return float(angles[-1 if holds.all() else max(int(holds.argmin()) - 1, 0)])


def _tilt(tau_x: float, tau_y: float) -> np.ndarray:
    """The homography onto a sensor that is turned about x, and then about y."""
    cx, sx, cy, sy = math.cos(tau_x), math.sin(tau_x), math.cos(tau_y), math.sin(tau_y)
    turn = np.array([[cy, sx * sy, -cx * sy], [0, cx, sx], [sy, -sx * cy, cx * cy]])
    x, y, z = turn[:, 2]
    return np.array([[z, 0, -x], [0, z, -y], [0, 0, 1]]) @ turn


def _border(width: int, height: int) -> np.ndarray:
    along, ends = np.meshgrid(np.linspace(0, 1, 33), (0, 1))
    return np.stack([np.r_[along, ends], np.r_[ends, along]], axis=-1) * (width, height)


@lru_cache(maxsize=64)
def _view_rad(lens: Lens, width: int, height: int) -> float:
    """The angle from the axis that holds the whole image."""
    return min(float(_off_axis_rad(lens.rays(_border(width, height))).max()) + 1e-3, lens.limit_rad)


def _along_edges(corners: np.ndarray, steps: int) -> np.ndarray:
    """Directions (..., 12, steps + 1, 3) at even angles along each edge."""
    ways = corners / np.maximum(_lengths(corners), 1e-300)[..., None]
    points = ways[..., BOX_EDGES, :]
    while points.shape[-2] <= steps:
        halved = points.repeat(2, axis=-2)[..., :-1, :]
        middles = points[..., :-1, :] + points[..., 1:, :]
        halved[..., 1::2, :] = middles / np.maximum(_lengths(middles), 1e-300)[..., None]
        points = halved
    return points


_BOX_AXES = np.linalg.pinv(box_corners(np.ones(3)) - (0, 0, 0.5))


def _on_axis(boxes: np.ndarray, way: int) -> np.ndarray:
    """Whether the ray from the camera along z (1), or against it (-1), meets each box."""
    centres = boxes.mean(axis=1)
    sides = _BOX_AXES @ (boxes - centres[:, None])
    normals = np.cross(sides[:, [1, 2, 0]], sides[:, [2, 0, 1]])
    half = abs(np.einsum("nij,nij->ni", normals, sides)) / 2 + 1e-12
    middle, rate = np.einsum("nij,nj->ni", normals, centres), way * normals[..., 2]
    rate[rate == 0] = 1e-30
    a, b = (middle - half) / rate, (middle + half) / rate
    return np.minimum(a, b).max(axis=1).clip(0) <= np.maximum(a, b).min(axis=1)


@lru_cache(maxsize=16)
def _ray_table(lens: Lens, width: int, height: int) -> np.ndarray:
    """Interpolated, as a drawn field of view needs a table for each image, unless that is off."""
    if min(width, height) > _NODES:
        x, y = np.meshgrid(np.linspace(0, width - 1, _NODES), np.linspace(0, height - 1, _NODES))
        nodes = lens.pixel_rays(x, y).astype(np.float32)
        table = _cubic(
            np.ascontiguousarray(_cubic(nodes.swapaxes(0, 1), width).swapaxes(0, 1)), height
        )
        places = np.stack([x, y], axis=-1)
        between = np.rint((places[:-1:3, :-1:3] + places[1::3, 1::3]) / 2).astype(int)
        landed = lens.project(table[between[..., 1], between[..., 0]].astype(float))
        if abs(landed - 0.5 - between).max() < _TOLERANCE_PX:
            return table
    table = np.empty((height, width, 3), np.float32)
    for top in range(0, height, 16):
        rows, columns = np.mgrid[top : min(top + 16, height), :width]
        table[top : top + 16] = lens.pixel_rays(columns, rows)
    return table


def _cubic(nodes: np.ndarray, count: int) -> np.ndarray:
    """`count` rows from the first node to the last, each on the cubic through the nearest four."""
    places = np.linspace(0, len(nodes) - 1, count)
    first = (places.astype(int) - 1).clip(0, len(nodes) - 4)
    t = (places - first)[:, None, None]
    a, b, c, d = t, t - 1, t - 2, t - 3
    weights = (-b * c * d / 6, a * c * d / 2, -a * b * d / 2, a * b * c / 6)
    total = np.zeros((count, *nodes.shape[1:]), np.float32)
    for start in np.unique(first).tolist():
        rows = slice(*np.searchsorted(first, (start, start + 1)))
        for node, weight in zip(nodes[start : start + 4], weights, strict=True):
            total[rows] += weight[rows].astype(np.float32) * node
    return total
