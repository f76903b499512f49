"""What hides an instance, judged from depth, 3D boxes and neighbours rather than amodal masks."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nameframe_core.dump import records
from nameframe_core.dump.camera import box_corners, box_crossings, pixel_bounds, transform
from nameframe_core.dump.modalities import DEPTH
from nameframe_core.dump.reader import Frame
from nameframe_core.dump.runs import Runs

SIDES_YX = (((0, -1), (0, 1)), ((-1, 0), (1, 0)))  # steps across the x axis, and across the y axis
_NEARER = 1.02  # the ratio of depths from which a neighbour is in front
_RAYS_PER_SIDE = 64


@dataclass(frozen=True)
class Border:
    """What lies beyond each pixel of an instance's outline, in one direction."""

    at_edge: np.ndarray
    neighbour: np.ndarray  # the thing there, as an index into the frame's actors, or -1
    nearer: np.ndarray | None  # by depth; None without it


def projected_box(record: records.FrameRecord, actor: records.Actor) -> np.ndarray | None:
    """The low and the high corner of the image of an actor's 3D box, not clipped to the image."""
    if (pose := _actor_to_camera(record, actor)) is None:
        return None
    assert record.camera_model
    points = record.camera_model.project_box(transform(pose, box_corners(np.array(actor.size))))
    return np.stack([points.min(axis=0), points.max(axis=0)]) if len(points) else None


def _actor_to_camera(record: records.FrameRecord, actor: records.Actor) -> np.ndarray | None:
    camera = record.camera
    is_posed = actor.actor_to_world and actor.size
    if is_posed and camera and camera.world_to_camera and record.camera_model:
        return np.array(camera.world_to_camera) @ actor.actor_to_world
    return None


class Occluders:
    """The evidence in one frame. An owner is an index into its actors. Buffers load on demand."""

    def __init__(self, frame: Frame, runs: Runs) -> None:
        self.frame, self._runs = frame, runs

    @cached_property
    def owners(self) -> np.ndarray:
        return self._runs.paint()

    @cached_property
    def boxes(self) -> dict[int, list[int]]:
        return dict(zip(self._runs.owners.tolist(), self._runs.boxes_xywh().tolist(), strict=True))

    @cached_property
    def depth(self) -> np.ndarray | None:
        return self.frame.depth() if self.frame.has(DEPTH.file) else None

    def border(self, owner: int, step_yx: Sequence[int]) -> Border:
        x, y, w, h = self.boxes[owner]
        mask = np.pad(self.owners[y : y + h, x : x + w] == owner, 1)
        here = (
            np.argwhere(mask & ~np.roll(mask, np.negative(step_yx), (0, 1))) + np.array([y, x]) - 1
        )
        last = np.subtract(self.owners.shape, 1)
        own, beside, beyond = (
            tuple((here + np.multiply(step_yx, n)).clip(0, last).T) for n in range(3)
        )
        neighbour, nearer = self.owners[beside], None
        if self.depth is not None:
            with np.errstate(divide="ignore", invalid="ignore"):
                a, b, c = (1 / self.depth[at] for at in (own, beside, beyond))
                # Inverse depth is linear on a plane, so the ground that it rests on extends to it.
                nearer = np.minimum(b, 2 * b - c) > _NEARER * a
        return Border(neighbour == owner, np.where(neighbour == owner, -1, neighbour), nearer)

    def hidden_share(self, owner: int) -> float | None:
        """An estimate from 0 to 1, or None if it is unknown which of two things is in front.

        It is the hidden share of the 3D box, or without one the share of the outline that runs
        along something nearer.
        """
        if (share := self._hidden_share_of_box(owner)) is not None:
            return share
        borders = [self.border(owner, step) for sides in SIDES_YX for step in sides]
        if self.depth is not None:
            return float(np.hstack([b.nearer for b in borders if b.nearer is not None]).mean())
        order = self._order(owner, np.concatenate([border.neighbour for border in borders]))
        hidden, unknown = float((order > 0).mean()), (order == 0).mean()
        return None if unknown > max(hidden, 0.1) else hidden

    def _hidden_share_of_box(self, owner: int) -> float | None:
        record, actor = self.frame.record, self.frame.record.actors[owner]
        pose, bounds = _actor_to_camera(record, actor), projected_box(record, actor)
        if pose is None or bounds is None:
            return None
        assert record.camera_model
        left, top, right, bottom = pixel_bounds(bounds, record.width, record.height)
        step = max(1, min(right - left, bottom - top) // _RAYS_PER_SIDE)
        y, x = np.mgrid[top:bottom:step, left:right:step]
        to_actor = np.linalg.pinv(pose)
        rays = record.camera_model.pixel_rays(x, y) @ to_actor[:3, :3].T
        enters, leaves = box_crossings(to_actor[:3, 3], rays, np.array(actor.size))
        if not (hit := enters <= leaves).any():
            return None
        at = y[hit], x[hit]
        if self.depth is None:
            return float((self._order(owner, self.owners[at]) > 0).mean())
        return float(((self.depth[at] * 1.002 < enters[hit]) & (self.owners[at] != owner)).mean())

    def _order(self, owner: int, others: np.ndarray) -> np.ndarray:
        """For each of `others`: 1 if it is in front of the owner, 0 if unknown, and else -1."""
        listed, place = np.unique(others, return_inverse=True)
        signs = [-1 if o in (-1, owner) else self._compare(o, owner) for o in listed.tolist()]
        return np.array(signs)[place]

    def _compare(self, *pair: int) -> float:
        record = self.frame.record
        first, second = (_actor_to_camera(record, record.actors[owner]) for owner in pair)
        if first is not None and second is not None:
            return np.sign(np.linalg.norm(second[:3, 3]) - np.linalg.norm(first[:3, 3]))
        # Of two things on the ground, the nearer reaches lower in the image.
        (_, y, _, h), (_, other_y, _, other_h) = (self.boxes[owner] for owner in pair)
        return np.sign(y + h - other_y - other_h)


def truncation(record: records.FrameRecord, actor: records.Actor) -> float | None:
    """The share of its projected 3D box's bounds that lies outside the image."""
    if (whole := projected_box(record, actor)) is None or not np.ptp(whole, axis=0).all():
        return None
    inside = np.ptp(whole.clip(0, record.size), axis=0).prod()
    return float(1 - inside / np.ptp(whole, axis=0).prod())
