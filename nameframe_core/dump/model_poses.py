"""An actor's pose in its model's own frame, as exports and tables give it."""

from typing import Any

import numpy as np

from nameframe_core.dump.records import Actor, FrameRecord


def model_pose(record: FrameRecord, actor: Actor) -> dict[str, Any] | None:
    """formats.md lists the keys. None for an actor that has no such pose."""
    if not actor.model_to_world:
        return None
    pose: dict[str, Any] = {
        "model": actor.model,
        "scale": actor.model_scale,
        "model_to_world": actor.model_to_world,
    }
    if record.camera and record.camera.world_to_camera:
        to_camera = np.array(record.camera.world_to_camera) @ np.array(actor.model_to_world)
        pose["model_to_camera"] = (to_camera.round(13) + 0.0).tolist()
    return pose
