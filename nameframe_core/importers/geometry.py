"""Conversions that several formats need, to the axes of `dump.camera`."""

import math

import numpy as np

from nameframe_core.dump.camera import rigid, yaw_rotation

# Each takes a point in another camera's axes to ours: x right, y down, z forward.
FROM_OPENGL = np.diag([1.0, -1.0, -1.0, 1.0])  # y up, looking along -z
FROM_BODY = rigid(np.array([[0, -1, 0], [0, 0, -1], [1, 0, 0]]), np.zeros(3))  # x forward, z up


def body_rotation(yaw_deg: float, pitch_deg: float, roll_deg: float) -> np.ndarray:
    """Pitch lifts the nose, and roll lowers the right side."""
    pitch, roll = math.radians(pitch_deg), math.radians(roll_deg)
    cp, sp, cr, sr = math.cos(pitch), math.sin(pitch), math.cos(roll), math.sin(roll)
    lift = np.array([[cp, 0, -sp], [0, 1, 0], [sp, 0, cp]])
    return yaw_rotation(yaw_deg) @ lift @ np.array([[1, 0, 0], [0, cr, -sr], [0, sr, cr]])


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


def from_opencv(K: object) -> np.ndarray:
    """OpenCV puts the first pixel's centre at (0, 0), where ours is at (0.5, 0.5)."""
    return np.reshape(np.array(K, float), (3, 3)) + np.array([[0, 0, 0.5], [0, 0, 0.5], [0, 0, 0]])
