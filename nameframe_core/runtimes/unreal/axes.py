"""Between our axes and Unreal's: centimetres, left-handed, with x forward, y right and z up.

Unreal's x is our east, and its y is our south. An actor's own y flips in the same way.
"""

import math
from dataclasses import dataclass

import numpy as np

from nameframe_core.dump.camera import FROM_BODY, body_rotation
from nameframe_core.dump.records import Vector3
from nameframe_core.world.snapshot import View

CM_PER_M = 100.0
_FLIP = np.array([1.0, -1.0, 1.0])


@dataclass(frozen=True)
class Transform:
    """As the plug-in takes it."""

    location: Vector3
    rotation: Vector3  # pitch, yaw and roll, in degrees
    scale: Vector3 | None = None  # a camera has none


def bounds_in_metres(bounds: np.ndarray) -> np.ndarray:
    """Unreal's six numbers as our lowest and highest corner."""
    return np.sort(bounds.reshape(2, 3) * _FLIP / CM_PER_M + 0.0, axis=0)


def to_transform(to_world: np.ndarray, own_scale: Vector3 | None = None) -> Transform:
    """Of an actor whose axes are `to_world`, which scales it further from `own_scale`."""
    scale = np.linalg.norm(to_world[:3, :3], axis=0)
    forward, right, up = (_FLIP[:, None] * to_world[:3, :3] / scale * _FLIP).T
    yaw = math.atan2(forward[1], forward[0])
    level_right = np.array([-math.sin(yaw), math.cos(yaw), 0])
    pitch = math.atan2(forward[2], math.hypot(*forward[:2]))
    roll = math.atan2(up @ level_right, right @ level_right)
    return Transform(
        tuple((to_world[:3, 3] * _FLIP * CM_PER_M).tolist()),
        tuple(np.degrees([pitch, yaw, roll]).tolist()),
        own_scale and tuple((scale * own_scale).tolist()),
    )


def camera_transform(view: View) -> Transform:
    return to_transform(np.linalg.inv(view.world_to_camera) @ FROM_BODY)


def to_rotation(rotator: np.ndarray | Vector3) -> np.ndarray:
    """Unreal's pitch, yaw and roll as a rotation in our axes."""
    pitch_deg, yaw_deg, roll_deg = rotator
    return body_rotation(-yaw_deg, pitch_deg, roll_deg)
