"""Conversions that several formats need, to the axes of `dump.camera`."""

import numpy as np

from nameframe_core.dump.camera import rigid
from nameframe_core.dump.camera_models import Pinhole

# Takes a point in the axes of a camera that has y up and looks along -z to ours.
FROM_OPENGL = np.diag([1.0, -1.0, -1.0, 1.0])


def centred_box(centre_to_world: np.ndarray, size: np.ndarray) -> dict[str, np.ndarray]:
    """An actor's fields, from a pose whose origin is in the middle of its box."""
    down = rigid(np.eye(3), np.array([0, 0, -size[2] / 2]))
    return {"actor_to_world": centre_to_world @ down, "size": size}


def from_projection(rows: np.ndarray, width: int, height: int) -> np.ndarray:
    """K from an OpenGL projection, which maps the view onto the square from -1 to 1."""
    return np.array(
        [
            [rows[0, 0] * width / 2, 0, (1 - rows[0, 2]) * width / 2],
            [0, rows[1, 1] * height / 2, (1 + rows[1, 2]) * height / 2],
            [0, 0, 1],
        ]
    )


def ray_lengths(K: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    y, x = np.ogrid[: shape[0], : shape[1]]
    return Pinhole(K).ray_lengths(x, y)


def median_depth(metres: np.ndarray) -> float | None:
    """Of the values that are measurements."""
    measured = metres[np.isfinite(metres) & (metres > 0)]
    return float(np.median(measured)) if len(measured) else None


def from_opencv(K: object) -> np.ndarray:
    """OpenCV puts the first pixel's centre at (0, 0), where ours is at (0.5, 0.5)."""
    return np.reshape(np.array(K, float), (3, 3)) + np.array([[0, 0, 0.5], [0, 0, 0.5], [0, 0, 0]])
