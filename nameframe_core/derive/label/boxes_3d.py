"""3D boxes in world and camera axes, and their corners in the image."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from nameframe_core.dump.camera import box_corners, project, project_box, transform
from nameframe_core.dump.records import FrameRecord


def boxes_3d(record: FrameRecord, actor_ids: Iterable[int]) -> dict[int, dict[str, Any]]:
    """By id, for the actors that have a pose and a size. docs/formats.md lists the keys."""
    wanted = set(actor_ids)
    posed = [a for a in record.actors if a.id in wanted and a.actor_to_world and a.size]
    if not posed:
        return {}
    sizes = np.array([actor.size for actor in posed])
    poses = {"world": np.array([actor.actor_to_world for actor in posed])}
    camera = record.camera
    if camera and camera.world_to_camera:
        poses["camera"] = np.array(camera.world_to_camera) @ poses["world"]
    boxes: list[dict[str, Any]] = [{"size": actor.size} for actor in posed]
    for axes, pose in poses.items():
        centres = pose[:, :3, 3] + pose[:, :3, 2] * sizes[:, 2:] / 2
        for box, centre, turn in zip(boxes, _short(centres), _short(pose[:, :3, :3]), strict=True):
            box[f"center_{axes}"], box[f"rotation_{axes}"] = centre, turn
    if "camera" in poses and camera and camera.K:
        K = np.array(camera.K)
        for box, pose, size in zip(boxes, poses["camera"], sizes, strict=True):
            box |= _in_image(K, transform(pose, box_corners(size)), record.width, record.height)
    return {actor.id: box for actor, box in zip(posed, boxes, strict=True)}


def _short(values: np.ndarray, digits: int = 6) -> list[Any]:
    return (values.round(digits) + 0.0).tolist()


def _in_image(K: np.ndarray, corners: np.ndarray, width: int, height: int) -> dict[str, Any]:
    # A corner behind the camera has no image: dividing by its depth would mirror it.
    ahead = corners[:, 2] > 0
    images = iter(_short(project(K, corners[ahead]), 3))
    outline, box = project_box(K, corners).clip(0, (width, height)), None
    if len(outline):
        box = _short(np.append(outline.min(axis=0), np.ptp(outline, axis=0)), 3)
    return {
        "corners_camera": _short(corners),
        "corners_2d": [next(images) if is_ahead else None for is_ahead in ahead],
        "projected_bbox": box,
    }
