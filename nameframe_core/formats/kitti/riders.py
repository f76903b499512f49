"""KITTI labels a rider and the cycle as one object."""

import numpy as np

from nameframe_core.dump.camera import box_corners, rigid, transform
from nameframe_core.dump.reader import Frame
from nameframe_core.dump.records import Actor


def cycle_owner(frame: Frame, rider: Actor) -> int | None:
    """The place, among the frame's actors, of what it `rides`."""
    rides = (rider.attributes or {}).get("rides")
    owners = (n for n, actor in enumerate(frame.record.actors) if str(actor.id) == rides)
    return next(owners, None) if rides else None


def with_cycle(
    frame: Frame, rider: Actor, box_xywh: list[int], owner: int, is_amodal: bool
) -> tuple[Actor, list[int]]:
    """The rider, with its 3D box and its box in the image grown to hold the cycle."""
    cycle, boxes = frame.record.actors[owner], [box_xywh]
    if is_amodal and cycle.id in (amodal := frame.amodal()).numbers:
        boxes.append(amodal.masks.boxes_xywh()[amodal.numbers[cycle.id]].tolist())
    elif not is_amodal:
        runs = frame.runs(frame.inflated_identity())
        boxes += runs.boxes_xywh()[runs.owners == owner].tolist()
    corners = np.reshape(boxes, (-1, 2, 2)).cumsum(axis=1).reshape(-1, 2)
    box_xywh = [*corners.min(axis=0).tolist(), *np.ptp(corners, axis=0).tolist()]
    if not (rider.actor_to_world and rider.size and cycle.actor_to_world and cycle.size):
        return rider, box_xywh
    pose = np.array(cycle.actor_to_world)
    seated = transform(
        np.linalg.inv(pose) @ rider.actor_to_world, box_corners(np.array(rider.size))
    )
    points = np.r_[box_corners(np.array(cycle.size)), seated]
    low, high = points.min(axis=0), points.max(axis=0)
    foot = rigid(np.eye(3), np.append((low + high)[:2] / 2, low[2]))
    both = {"actor_to_world": (pose @ foot).tolist(), "size": (high - low).tolist()}
    return rider.model_copy(update=both), box_xywh
