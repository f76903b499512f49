"""Where the camera, and the vehicle that carries it, were in a frame."""

from typing import Any

import numpy as np

from nameframe_core.dump.reader import Frame


def frame_pose(frame: Frame) -> dict[str, Any]:
    """What the dump does not have is null."""
    record = frame.record
    K, world_to_camera = (getattr(record.camera, n, None) for n in ("K", "world_to_camera"))
    to_world = world_to_camera and (np.linalg.inv(world_to_camera).round(9) + 0.0).tolist()
    ego = next((actor for actor in record.actors if actor.ego and actor.actor_to_world), None)
    drive = record.environment or {}
    speed = {"speed_mps": drive["ego_speed_mps"]} if "ego_speed_mps" in drive else {}
    return {
        "time_s": record.time_s,
        "K": K,
        "world_to_camera": world_to_camera,
        "camera_to_world": to_world,
        "ego": ego and {"id": ego.id, "actor_to_world": ego.actor_to_world} | speed,
        "route": drive.get("route"),
    } | (record.camera.exported() if record.camera else {})
