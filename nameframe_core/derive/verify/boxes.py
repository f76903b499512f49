"""The 3D boxes of a frame's actors as the camera sees them, in arrays with a row for each.

Checks take them many at a time: a numpy call for each actor would cost more than its work, and
would hold up the other workers.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain

import cv2
import numpy as np

from nameframe_core.dump.camera import box_corners, box_crossings
from nameframe_core.dump.camera_models import CameraModel
from nameframe_core.dump.lenses import Lens
from nameframe_core.dump.records import Actor

_BATCH = 64  # with 400 points each, they stay in the processor's cache
_MAX_OUTLINE = 12  # points: six corners ahead of the camera, and six edges that are cut


@dataclass(frozen=True)
class Boxes:
    owners: np.ndarray  # the actors' places in the frame's list
    sizes: np.ndarray
    camera_to_actor: np.ndarray
    corners: np.ndarray  # in camera axes
    points: np.ndarray  # of the image, whose hull is the box's; NaN if it is behind the camera
    ahead: np.ndarray  # whether every corner has an image

    @classmethod
    def of(
        cls, actors: tuple[Actor, ...], camera: CameraModel, world_to_camera: np.ndarray
    ) -> "Boxes":
        owners = [n for n, actor in enumerate(actors) if actor.actor_to_world and actor.size]
        sizes = np.array([actors[n].size for n in owners]).reshape(-1, 3)
        rows = chain.from_iterable(actors[n].actor_to_world or () for n in owners)
        poses = np.fromiter(chain.from_iterable(rows), float).reshape(-1, 4, 4)
        to_camera = world_to_camera @ poses
        corners = box_corners(sizes[:, None]) @ to_camera[:, :3, :3].mT + to_camera[:, None, :3, 3]
        ahead = np.all(camera.sees(corners), axis=1)
        if isinstance(camera, Lens):  # its points only bound the image, and only if it is ahead
            points = camera.project_edges(corners, 2).reshape(len(owners), 36, 2)
            ahead &= ~np.isnan(points).any(axis=(1, 2))
        else:
            points = np.full((len(owners), _MAX_OUTLINE, 2), np.nan)
            points[ahead] = camera.project(corners[ahead])[:, np.arange(_MAX_OUTLINE) % 8]
            for row in np.flatnonzero(~ahead & (corners[:, :, 2].max(axis=1) > 0)):
                if len(part := camera.project_box(corners[row])):
                    points[row] = np.resize(part, (_MAX_OUTLINE, 2))
        return cls(np.array(owners, int), sizes, np.linalg.inv(to_camera), corners, points, ahead)

    def __len__(self) -> int:
        return len(self.owners)

    def __getitem__(self, rows: np.ndarray | slice) -> "Boxes":
        return Boxes(*(column[rows] for column in vars(self).values()))

    def batches(self) -> Iterator["Boxes"]:
        return (self[rows] for rows in batches(len(self)))

    def grown(self, margins_m: np.ndarray) -> "Boxes":
        """Only its crossings and distances are those of the larger boxes."""
        to_actor = self.camera_to_actor.copy()
        to_actor[:, 2, 3] += margins_m
        return replace(self, sizes=self.sizes + 2 * margins_m[:, None], camera_to_actor=to_actor)

    def outlines(self) -> np.ndarray:
        """The convex hulls of their images, each made up to one length with its last point."""
        order = np.zeros(self.points.shape[:2], int)
        points = self.points.astype(np.float32)
        for row in np.flatnonzero(~np.isnan(points[:, 0, 0])).tolist():
            hull = cv2.convexHull(points[row], returnPoints=False).ravel()
            order[row] = hull[-1]
            order[row, : len(hull)] = hull
        return np.take_along_axis(self.points, order[..., None], axis=1)

    def distances_outside(self, points: np.ndarray) -> np.ndarray:
        """Metres from each box to its points (box, axis, point) in camera axes; 0 within it."""
        local = self.camera_to_actor[:, :3, :3] @ points + self._camera()
        beyond = np.maximum(abs(local) - self.sizes[..., None] / 2, 0)
        return np.sqrt(np.square(beyond).sum(axis=1))

    def crossings(self, rays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Depths at which rays of depth 1 enter and leave. A miss leaves before it enters."""
        origin, turn = self.camera_to_actor[:, :3, 3:], self.camera_to_actor[:, :3, :3]
        return box_crossings(origin, turn @ rays, self.sizes[..., None], axis=-2)

    def _camera(self) -> np.ndarray:
        """Where the camera is, from the centre of each box and in its axes."""
        return (self.camera_to_actor[:, :3, 3] - self.sizes * (0, 0, 0.5))[..., None]


def batches(count: int) -> Iterator[slice]:
    return (slice(start, start + _BATCH) for start in range(0, count, _BATCH))
