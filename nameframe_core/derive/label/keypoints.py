"""Keypoints in the image: 2 visible, 1 hidden, 0 outside the image or behind the camera."""

import numpy as np

from nameframe_core.dump import records
from nameframe_core.dump.camera import project, transform
from nameframe_core.dump.reader import Frame
from nameframe_core.dump.records import Actor

_ABSENT = (0.0, 0.0, 0.0)
# A joint counts as seen through this much of its own flesh: a limb is often met at a slant.
_RADII_SEEN_THROUGH = 1.6
_LEAST_SKIN_SHARE = 0.015  # of the actor's greatest dimension
_UNKNOWN_SKIN_SHARE = 0.12  # the same, where the dump does not say how deep joints lie


def frame_keypoints(
    frame: Frame, identity: np.ndarray, actors: list[Actor]
) -> list[list[float] | None]:
    """For each actor: x, y and visibility of its class's keypoints in a row, or None."""
    names = {c.name: c.keypoints.names for c in frame.dump.header.classes if c.keypoints}
    camera = frame.record.camera
    can_project = camera and camera.K and camera.world_to_camera
    depth = None
    if can_project and frame.has(records.DEPTH) and any(actor.bones for actor in actors):
        depth = frame.depth()
    height, width, _ = identity.shape
    rows: list[list[float] | None] = []
    for actor in actors:
        points = actor.keypoints_2d
        if not points and actor.bones and can_project:
            points = _projected(frame, actor, identity, depth)
        if points is None or actor.class_name not in names:
            rows.append(None)
            continue
        listed = (points.get(name, _ABSENT) for name in names[actor.class_name])
        inside = (
            p if p[2] and 0 <= p[0] < width and 0 <= p[1] < height else _ABSENT for p in listed
        )
        rows.append([value for point in inside for value in point])
    return rows


def _projected(
    frame: Frame, actor: Actor, identity: np.ndarray, depth: np.ndarray | None
) -> dict[str, records.Vector3]:
    assert frame.record.camera and actor.bones
    K, world_to_camera = (
        np.array(frame.record.camera.K),
        np.array(frame.record.camera.world_to_camera),
    )
    joints = transform(world_to_camera, np.array(list(actor.bones.values())))
    ahead = joints[:, 2] > 0
    names = [name for name, is_ahead in zip(actor.bones, ahead, strict=True) if is_ahead]
    points = {}
    for name, (x, y), z in zip(
        names, project(K, joints[ahead]).tolist(), joints[ahead, 2], strict=True
    ):
        if 0 <= x < identity.shape[1] and 0 <= y < identity.shape[0]:
            i, j = int(x), int(y)
            is_own = tuple(identity[j, i]) == actor.color
            surface = np.nan if depth is None else depth[j, i]
            if np.isnan(surface):
                seen = is_own
            elif is_own:
                seen = z - surface <= _skin_m(actor, name) + z / K[0, 0]
            else:  # a thin limb can miss the pixel's centre, but some of it must show beside that
                beside = identity[max(j - 1, 0) : j + 2, max(i - 1, 0) : i + 2]
                seen = z <= surface and (beside == actor.color).all(axis=2).any()
            points[name] = (x, y, 2.0 if seen else 1.0)
    return points


def _skin_m(actor: Actor, name: str) -> float:
    """How far behind the actor's own surface a joint can lie, and still be what is seen there."""
    extent = max(actor.size) if actor.size else np.inf
    if actor.bone_radii and name in actor.bone_radii:
        return max(_RADII_SEEN_THROUGH * actor.bone_radii[name], _LEAST_SKIN_SHARE * extent)
    return _UNKNOWN_SKIN_SHARE * extent
