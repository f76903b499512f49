"""Keep upright boxes from overlapping."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from nameframe_core.dump.camera import yaw_rotation

_TOUCHING_M = 1e-6  # boxes may touch, so that one can stand on another
_HEADWAY_M, _CAR_M = 2.0, 1.7


@dataclass(frozen=True)
class Placement:
    """Where an actor's box stands: its bottom centre, its yaw and its size."""

    position: np.ndarray
    yaw_deg: float
    size: np.ndarray
    gradient: complex = 0j  # of the ground, with which it leans

    @property
    def rotation(self) -> np.ndarray:
        turn = yaw_rotation(self.yaw_deg)
        if not self.gradient:
            return turn
        (x, y, _), east, north = turn[:, 0].tolist(), self.gradient.real, self.gradient.imag
        z = east * x + north * y
        left = -north * z - y, x + east * z, north * x - east * y
        axes = np.array([(x, y, z), left, (-east, -north, 1)])
        return axes.T / np.linalg.norm(axes, axis=1)

    @property
    def place(self) -> complex:
        return complex(self.position[0], self.position[1])

    def with_headway(self) -> "Placement":
        """With the room that a vehicle leaves before and behind it. A cycle has a car's width."""
        length, width, height = self.size.tolist()
        return replace(self, size=np.array([length + 2 * _HEADWAY_M, max(width, _CAR_M), height]))

    @property
    def axes(self) -> np.ndarray:
        """Forward and left on the ground, as rows."""
        return yaw_rotation(self.yaw_deg)[:2, :2].T

    def holds(self, point: np.ndarray) -> bool:
        offset = point - self.position
        inside = abs(self.axes @ offset[:2]) <= self.size[:2] / 2
        return bool(inside.all() and 0 <= offset[2] <= self.size[2])

    def distances_m(self, places: np.ndarray) -> np.ndarray:
        """From its footprint to each place."""
        offsets = places - self.place
        local = abs(np.stack([offsets.real, offsets.imag], axis=-1) @ self.axes.T)
        return np.linalg.norm((local - self.size[:2] / 2).clip(0), axis=-1)

    def overlaps(self, other: "Placement") -> bool:
        """True unless a gap shows along the vertical, or along a side of either box."""
        offset = other.position - self.position
        if not -other.size[2] + _TOUCHING_M < offset[2] < self.size[2] - _TOUCHING_M:
            return False
        directions = np.concatenate([self.axes, other.axes])
        reach = sum(abs(directions @ box.axes.T) @ box.size[:2] / 2 for box in (self, other))
        return bool((abs(directions @ offset[:2]) < reach - _TOUCHING_M).all())


class CollisionIndex:
    """The boxes that have been placed so far."""

    def __init__(self, obstacles: Iterable[tuple[int, Placement]] = ()) -> None:
        self.cameras: list[np.ndarray] = []  # where each one starts
        self.kerbside_cameras: list[np.ndarray] = []  # of those, the ones at a site of the scene's
        # Those that ride on an actor, by its name and in its axes, until it is placed.
        self.mounted_cameras: dict[str | None, list[np.ndarray]] = {}
        self.expert_line = np.empty(0, complex)  # on the track; scattered actors keep off it
        self._circles = np.empty((64, 3))  # x, y and radius, to find neighbours at once
        self.placements: list[tuple[int, Placement]] = []
        for actor_id, placement in obstacles:
            self.add(actor_id, placement)

    def add(self, actor_id: int, placement: Placement) -> None:
        if len(self.placements) == len(self._circles):
            self._circles = np.concatenate([self._circles, self._circles])
        self._circles[len(self.placements)] = (
            *placement.position[:2],
            np.hypot(*placement.size[:2]) / 2,
        )
        self.placements.append((actor_id, placement))

    def holds_camera(self, placement: Placement) -> bool:
        return any(map(placement.holds, self.cameras))

    def blocker(self, placement: Placement) -> int | None:
        """The id of an actor that is in the way, if any is."""
        x, y, radius = self._circles[: len(self.placements)].T
        gap = np.hypot(x - placement.position[0], y - placement.position[1]) - radius
        near = (self.placements[i] for i in np.flatnonzero(gap < np.hypot(*placement.size[:2]) / 2))
        return next((actor_id for actor_id, other in near if other.overlaps(placement)), None)
