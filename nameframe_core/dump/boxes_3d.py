"""3D boxes in world and camera axes, and their corners in the image."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from nameframe_core.dump.camera import box_corners
from nameframe_core.dump.camera_models import CameraModel, Pinhole
from nameframe_core.dump.records import FrameRecord

_Image = tuple[list[Any], list[float] | None]  # of a box: its corners, and what bounds it


def boxes_3d(record: FrameRecord, actor_ids: Iterable[int]) -> dict[int, dict[str, Any]]:
    """By id, for the actors that have a pose and a size. formats.md lists the keys."""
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
    if "camera" in poses and (model := record.camera_model):
        pose = poses["camera"]
        corners = box_corners(sizes[:, None]) @ pose[:, :3, :3].mT + pose[:, None, :3, 3]
        seen = _in_image(model, corners, record.size)
        for box, in_camera, (in_image, bounds) in zip(boxes, _short(corners), seen, strict=True):
            box |= {"corners_camera": in_camera, "corners_2d": in_image, "projected_bbox": bounds}
    return {actor.id: box for actor, box in zip(posed, boxes, strict=True)}


def _short(values: np.ndarray, digits: int = 6) -> list[Any]:
    return (values.round(digits) + 0.0).tolist()


def _in_image(
    model: CameraModel, corners: np.ndarray, size_wh: tuple[int, int]
) -> Iterator[_Image]:
    """Boxes that are wholly ahead, which are nearly all, are projected together.

    Through a lens, the corners do not bound the image of the edges, so each is taken alone.
    """
    ahead = np.all(model.sees(corners), axis=1) & isinstance(model, Pinhole)
    points = model.project(corners[ahead])
    whole = zip(_short(points, 3), _bounds(points, size_wh), strict=True)
    for box, is_ahead in zip(corners, ahead, strict=True):
        yield next(whole) if is_ahead else _partly_in_image(model, box, size_wh)


def _partly_in_image(model: CameraModel, corners: np.ndarray, size_wh: tuple[int, int]) -> _Image:
    # A corner behind the camera has no image: dividing by its depth would mirror it.
    ahead = model.sees(corners)
    images, outline = iter(_short(model.project(corners[ahead]), 3)), model.project_box(corners)
    bounds = _bounds(outline, size_wh) if len(outline) else None
    return [next(images) if is_ahead else None for is_ahead in ahead], bounds


def _bounds(points: np.ndarray, size_wh: tuple[int, int]) -> list[Any]:
    """x, y, w and h around each set of points, within the image."""
    inside = points.clip(0, size_wh)
    return _short(np.concatenate([inside.min(axis=-2), np.ptp(inside, axis=-2)], axis=-1), 3)
