"""One frame, decoded once, in the forms that the checks ask about."""

from dataclasses import dataclass

import cv2
import numpy as np

from nameframe_core.dump.camera import box_corners, project_box, transform
from nameframe_core.dump.records import Actor, FrameRecord
from nameframe_core.dump.runs import Runs

_MOST_SAMPLES = 400


@dataclass(frozen=True)
class Box:
    """An actor's 3D box, as the camera sees it."""

    owner: int  # the actor's place in the frame's list
    actor: Actor
    size: np.ndarray
    camera_to_actor: np.ndarray
    corners: np.ndarray  # in camera axes
    outline: np.ndarray  # the convex hull of its image; empty if it is behind the camera

    def distance_outside(self, points: np.ndarray) -> np.ndarray:
        """Metres from the box to points in camera axes; 0 within it."""
        local = transform(self.camera_to_actor, points) - (0, 0, self.size[2] / 2)
        return np.linalg.norm(np.maximum(abs(local) - self.size / 2, 0), axis=1)

    def crossing(self, rays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Depths at which rays (with z = 1) enter and leave it. A miss leaves before it enters."""
        origin = self.camera_to_actor[:3, 3] - (0, 0, self.size[2] / 2)
        direction = rays @ self.camera_to_actor[:3, :3].T
        direction[direction == 0] = 1e-30
        planes = (np.stack([-self.size / 2, self.size / 2])[:, None] - origin) / direction
        return planes.min(axis=0).max(axis=1).clip(0), planes.max(axis=0).min(axis=1)


class Evidence:
    def __init__(self, record: FrameRecord, things: list[str], runs: Runs) -> None:
        self.record, self.runs = record, runs
        self.actors = record.actors
        # One more than the actors: an owner of -1, which is black, takes the last.
        self.is_thing = np.array([*(a.class_name in things for a in self.actors), False])
        self.owners = runs.paint()
        self.areas = dict(zip(runs.owners.tolist(), runs.areas().tolist(), strict=True))
        self.boxes_xywh = dict(zip(runs.owners.tolist(), runs.boxes_xywh().tolist(), strict=True))
        self._spans = dict(zip(self.areas, zip(runs.starts, runs.ends, strict=True), strict=True))
        # In a twin, the owner of the overlay's pixels. What it hides is evidence for nothing.
        self.screen = None
        self.parent_areas = self.areas
        if record.overlay:
            owner_of = {actor.id: owner for owner, actor in enumerate(self.actors)}
            self.screen = owner_of.get(record.overlay.actor)
            had = {n: a.parent_area for n, a in enumerate(self.actors) if a.parent_area}
            self.parent_areas = {n: a for n, a in self.areas.items() if n != self.screen} | had
        camera = record.camera
        self.K = np.array(camera.K) if camera and camera.K else None
        self.boxes: list[Box] = []
        if self.K is not None and camera and camera.world_to_camera:
            self._from_image = np.linalg.inv(self.K)
            self.boxes = _boxes(record, self.K, np.array(camera.world_to_camera))

    def uncovered(self, owner: int) -> float:
        """The share of an actor's pixels that an overlay leaves: 1 where there is none.

        It scales a share of stray pixels, since a few strays can be all that is left to see.
        """
        return self.areas[owner] / self.parent_areas.get(owner, self.areas[owner])

    def things_uncovered(self) -> float:
        """The same share, of all the things together."""
        now, before = (
            sum(area for owner, area in areas.items() if self.is_thing[owner])
            for areas in (self.areas, self.parent_areas)
        )
        return now / before if before else 1.0

    def sample(self, owner: int) -> tuple[np.ndarray, np.ndarray]:
        """Columns and rows of pixels that are spread evenly over all that an actor owns."""
        start, end = self._spans[owner]
        top = self.runs.top[start:end]
        lengths = self.runs.bottom[start:end] - top
        ends, count = np.cumsum(lengths), min(self.areas[owner], _MOST_SAMPLES)
        picks = ((np.arange(count) + np.arange(count) * 0.618034 % 1) * ends[-1] / count).astype(
            int
        )
        run = np.searchsorted(ends, picks, side="right")
        return self.runs.x[start:end][run], top[run] + picks - (ends - lengths)[run]

    def rays(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Through the centres of pixels, in camera axes, with z = 1."""
        return np.stack([x + 0.5, y + 0.5, np.ones(len(x))], axis=1) @ self._from_image.T


def _boxes(record: FrameRecord, K: np.ndarray, world_to_camera: np.ndarray) -> list[Box]:
    boxes = []
    for owner, actor in enumerate(record.actors):
        if actor.actor_to_world and actor.size:
            size, to_camera = np.array(actor.size), world_to_camera @ actor.actor_to_world
            corners = transform(to_camera, box_corners(size))
            points = project_box(K, corners)
            if len(points):
                hull = cv2.convexHull(points.astype(np.float32), returnPoints=False)
                points = points[hull.ravel().astype(int)]
            boxes.append(Box(owner, actor, size, np.linalg.inv(to_camera), corners, points))
    return boxes
