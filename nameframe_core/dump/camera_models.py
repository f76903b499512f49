"""Camera models. They own projection and rays: no other code multiplies by K.

Points are in camera axes: x right, y down, z forward. Pixel (i, j) covers [i, i+1) x [j, j+1).
"""

import math
from abc import ABC, abstractmethod
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from nameframe_core.dump.camera import NEAR_M, pixel_bounds

BOX_EDGES = np.array([(a, a | bit) for a in range(8) for bit in (1, 2, 4) if not a & bit])


class CameraModel(ABC):
    """A model defines `project` and `rays`. One that bends straight lines is a `Lens`."""

    def __init__(self, K: ArrayLike) -> None:
        self.K = np.array(K, float)

    @abstractmethod
    def project(self, points: np.ndarray) -> np.ndarray:
        """Image coordinates (..., 2) of points (..., 3) that it `sees`."""

    @abstractmethod
    def rays(self, xy: np.ndarray) -> np.ndarray:
        """Directions (..., 3) through image coordinates (..., 2), scaled to a depth of 1."""

    def sees(self, points: np.ndarray) -> np.ndarray:
        """Whether each point has image coordinates, which may still be outside the image."""
        return points[..., 2] >= NEAR_M

    def depths(self, points: np.ndarray) -> np.ndarray:
        """What depth.npy would hold for each point."""
        return points[..., 2]

    @property
    def focal_px(self) -> np.ndarray:
        """Pixels for each radian at the principal point, across and down."""
        return self.K.diagonal()[:2]

    def pixel_rays(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """`rays` through the centres of pixels."""
        return self.rays(np.stack([x, y], axis=-1) + 0.5)

    def ray_lengths(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """The distance along each pixel's ray that one metre of depth takes."""
        rays = self.pixel_rays(*np.broadcast_arrays(x, y))
        return np.sqrt(np.einsum("...i,...i", rays, rays))

    def fov_deg(self, width: int) -> float:
        """From the left edge to the right, through the principal point."""
        left, right = self.rays(np.array([[0, self.K[1, 2]], [width, self.K[1, 2]]]))[:, ::2]
        return math.degrees(math.atan2(*right) - math.atan2(*left))

    def project_box(self, corners: np.ndarray) -> np.ndarray:
        """Image points whose convex hull is the part of a box that is in front of the camera.

        `corners` are ordered as by `box_corners`. There are no points if all of it is behind.
        """
        ahead = corners[:, 2] >= NEAR_M
        if ahead.all():
            return self.project(corners)
        cut = BOX_EDGES[ahead[BOX_EDGES[:, 0]] != ahead[BOX_EDGES[:, 1]]]
        a, b = corners[cut[:, 0]], corners[cut[:, 1]]
        crossings = a + (b - a) * ((NEAR_M - a[:, 2:]) / (b[:, 2:] - a[:, 2:]))
        crossings[:, 2] = NEAR_M
        return self.project(np.concatenate([corners[ahead], crossings]))

    def box_bounds(self, boxes: np.ndarray, width: int, height: int) -> np.ndarray:
        """For boxes (n, 8, 3), `pixel_bounds` of each one's image, as (n, 4)."""
        bounds = [pixel_bounds(self.project_box(box), width, height) for box in boxes]
        return np.array(bounds, np.int64).reshape(-1, 4)


class Pinhole(CameraModel):
    @classmethod
    def from_fov(cls, width: int, height: int, fov_deg: float) -> Self:
        """With square pixels and a horizontal field of view."""
        focal = width / 2 / math.tan(math.radians(fov_deg) / 2)
        return cls(np.array([[focal, 0, width / 2], [0, focal, height / 2], [0, 0, 1]]))

    def project(self, points: np.ndarray) -> np.ndarray:
        return (points @ self.K.T)[..., :2] / points[..., 2:]

    def rays(self, xy: np.ndarray) -> np.ndarray:
        basis = self.ray_basis()
        return xy @ basis[:, :2].T + basis[:, 2]

    def ray_basis(self) -> np.ndarray:
        """Columns: a ray's change for a pixel across, and for one down; the ray at (0, 0)."""
        return np.linalg.inv(self.K)

    def normals(self, inverse_depth: np.ndarray) -> np.ndarray:
        """Surface normals of any length. On a plane, 1 / depth is linear in the image."""
        (dy, dx), (y, x) = np.gradient(inverse_depth), np.indices(inverse_depth.shape) + 0.5
        return np.stack([dx, dy, inverse_depth - x * dx - y * dy], axis=-1) @ self.K

    def box_bounds(self, boxes: np.ndarray, width: int, height: int) -> np.ndarray:
        """All at once, but for the few boxes that reach behind the camera and into its view."""
        scaled, size = boxes @ self.K.T, (width, height)
        xy, z = scaled[..., :2], scaled[..., 2:]
        beyond_planes = np.concatenate([xy < 0, xy > z * size, z <= 0], axis=2)
        outside = np.any(beyond_planes.all(axis=1), axis=1)
        points = xy / np.maximum(z, NEAR_M)
        low, high = np.floor(points.min(axis=1)), np.ceil(points.max(axis=1))
        bounds = np.hstack([low.clip(0, size), high.clip(0, size)]).astype(np.int64)
        bounds[outside] = 0
        clipped = ~outside & (z < NEAR_M).any(axis=(1, 2))
        bounds[clipped] = super().box_bounds(boxes[clipped], width, height)
        return bounds
