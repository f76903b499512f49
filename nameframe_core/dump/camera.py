"""Poses and boxes, and the axes that they are in.

World: metres, x east, y north, z up. Actor: x forward, y left, z up, origin at the bottom centre
of its box. Camera: x right, y down, z forward. Pixel (i, j) covers [i, i+1) x [j, j+1).
"""

import math
from itertools import product

import numpy as np

_UNIT_BOX = np.array(list(product((-0.5, 0.5), (-0.5, 0.5), (0.0, 1.0))))
NEAR_M = 1e-6
# Takes a point in the axes of an actor to those of a camera that it carries, looking forward.
FROM_BODY = np.array([[0.0, -1, 0, 0], [0, 0, -1, 0], [1, 0, 0, 0], [0, 0, 0, 1]])


def look_at(position: np.ndarray, target: np.ndarray, roll_deg: float = 0.0) -> np.ndarray:
    """world_to_camera. Looking straight down, north is up. Roll lowers the camera's right side."""
    forward = (target - position) / np.linalg.norm(target - position)
    right = np.array([forward[1], -forward[0], 0.0])
    length = np.linalg.norm(right)
    right = right / length if length > 1e-9 else np.array([1.0, 0.0, 0.0])
    down = np.cross(forward, right)
    cos, sin = math.cos(math.radians(roll_deg)), math.sin(math.radians(roll_deg))
    rotation = np.stack([cos * right + sin * down, cos * down - sin * right, forward])
    return rigid(rotation, -rotation @ position)


def rigid(rotation: np.ndarray, translation: np.ndarray) -> np.ndarray:
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = rotation, translation
    return matrix


def yaw_rotation(yaw_deg: float) -> np.ndarray:
    cos, sin = math.cos(math.radians(yaw_deg)), math.sin(math.radians(yaw_deg))
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])


def body_rotation(yaw_deg: float, pitch_deg: float, roll_deg: float) -> np.ndarray:
    """Pitch lifts the nose, and roll lowers the right side."""
    pitch, roll = math.radians(pitch_deg), math.radians(roll_deg)
    cp, sp, cr, sr = math.cos(pitch), math.sin(pitch), math.cos(roll), math.sin(roll)
    lift = np.array([[cp, 0, -sp], [0, 1, 0], [sp, 0, cp]])
    return yaw_rotation(yaw_deg) @ lift @ np.array([[1, 0, 0], [0, cr, -sr], [0, sr, cr]])


def quaternion_rotation(xyzw: np.ndarray) -> np.ndarray:
    x, y, z, w = xyzw / np.linalg.norm(xyzw)
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    return np.eye(3) + 2 * w * cross + 2 * cross @ cross


def transform(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    return points @ matrix[:3, :3].T + matrix[:3, 3]


def box_corners(size: np.ndarray) -> np.ndarray:
    """The eight corners of an actor's box, in its own axes."""
    return _UNIT_BOX * size


def box_crossings(
    origin: np.ndarray, rays: np.ndarray, size: np.ndarray, axis: int = -1
) -> tuple[np.ndarray, np.ndarray]:
    """Where rays enter and leave an actor's box, in multiples of each ray.

    All is in the actor's axes, with x, y and z along `axis`. A ray from inside enters at 0, and
    one that misses leaves before it enters.
    """
    shape = (3,) + (1,) * (-1 - axis)
    low, high = (_UNIT_BOX[corner].reshape(shape) * size - origin for corner in (0, -1))
    rays = np.where(rays == 0, 1e-30, rays)
    a, b = low / rays, high / rays
    return np.minimum(a, b).max(axis=axis).clip(0), np.maximum(a, b).min(axis=axis)


def pixel_bounds(points: np.ndarray, width: int, height: int) -> tuple[int, int, int, int]:
    """Left, top, right and bottom (half-open) of the pixels that image points may touch."""
    if not len(points):
        return 0, 0, 0, 0
    left, top = np.floor(points.min(axis=0)).clip(0, (width, height))
    right, bottom = np.ceil(points.max(axis=0)).clip(0, (width, height))
    return int(left), int(top), int(right), int(bottom)
