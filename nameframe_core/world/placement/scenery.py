"""Collision queries against the triangles of a scene's static bodies."""

from collections.abc import Iterator, Sequence

import numpy as np

from nameframe_core.dump.camera import transform, yaw_rotation
from nameframe_core.world.placement.collisions import Placement
from nameframe_core.world.snapshot import Body

STEP_M = 0.3  # anything lower, such as a kerb, is stepped or driven over
_STEEPEST_GROUND = 0.7  # the sine of its slope
_TOUCHING_M = 1e-3  # an actor may stand against a wall
_CORNERS = np.indices((2, 2, 2)).reshape(3, -1).T
# A point off the mesh's own grid, so that a ray from it meets no edge.
_NUDGE = np.array([1.1e-5, 2.3e-5, 3.7e-5])


class _Triangles:
    """One body's, in the world's axes."""

    def __init__(self, body: Body) -> None:
        self.corners = transform(body.mesh_to_world, body.mesh.vertices)[body.mesh.faces]
        a, b, c = self.corners.transpose(1, 0, 2)
        normals = np.cross(b - a, c - a)
        self.steep = np.hypot(*normals.T[:2]) > _STEEPEST_GROUND * np.linalg.norm(normals, axis=1)
        self._low, self._high = np.minimum(np.minimum(a, b), c), np.maximum(np.maximum(a, b), c)

    def within(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """The numbers of those whose bounds reach into a box."""
        near = np.flatnonzero((self._low[:, 0] < high[0]) & (self._high[:, 0] > low[0]))
        return near[((self._low[near] < high) & (self._high[near] > low)).all(axis=1)]

    def exits(self, point: np.ndarray, axis: int, sign: int) -> np.ndarray:
        """For each one that a ray along an axis meets: 1 from behind, and -1 from the front."""
        end = point.copy()
        end[axis] = sign * np.inf
        corners = self.corners[self.within(np.minimum(point, end), np.maximum(point, end))] - point
        across = corners[..., axis - 2] + 1j * corners[..., axis - 1]
        weights = (np.roll(across, -1, axis=1).conj() * np.roll(across, -2, axis=1)).imag
        facing = np.sign(weights.sum(axis=1))
        ahead = (weights * corners[..., axis]).sum(axis=1) * facing * sign > 0
        return sign * facing[ahead & (weights * facing[:, None] > 0).all(axis=1)]


class SceneryIndex:
    def __init__(self, bodies: Sequence[Body]) -> None:
        self._bodies, self._built = bodies, dict[int, _Triangles]()
        corners = [transform(b.mesh_to_world, b.mesh.bounds[_CORNERS, range(3)]) for b in bodies]
        boxes = np.reshape(corners, (-1, 8, 3))
        self._low, self._high = boxes.min(axis=1), boxes.max(axis=1)

    def _near(self, low: np.ndarray, high: np.ndarray) -> Iterator[tuple[int, _Triangles]]:
        around = ((self._low < high) & (self._high > low)).all(axis=1)
        for number in np.flatnonzero(around).tolist():
            if number not in self._built:
                self._built[number] = _Triangles(self._bodies[number])
            yield self._bodies[number].actor.id, self._built[number]

    def walls(self, low: np.ndarray, high: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        """Each body's id, and its steep triangles whose bounds reach into a box."""
        for actor_id, triangles in self._near(low, high):
            near = triangles.within(low, high)
            if len(walls := triangles.corners[near[triangles.steep[near]]]):
                yield actor_id, walls

    def touching(self, placement: Placement, step_m: float = STEP_M) -> set[int]:
        """The ids of the bodies that have a wall in a box, more than `step_m` above its bottom."""
        step_m = min(step_m, placement.size[2] / 2)
        half = (placement.size - (0, 0, step_m)) / 2
        centre = placement.position + np.array([0, 0, step_m + half[2]])
        turn, half = yaw_rotation(placement.yaw_deg), (half - _TOUCHING_M).clip(0)
        near = self.walls(centre - abs(turn) @ half, centre + abs(turn) @ half)
        return {actor_id for actor_id, walls in near if _cuts((walls - centre) @ turn, half)}

    def capping(self, placement: Placement) -> set[int]:
        """The ids of those with a surface through the middle of a box, as a low shelf has."""
        foot, top = (
            placement.position + _NUDGE + (0, 0, k * placement.size[2]) for k in (0.1, 0.99)
        )
        return {
            actor_id
            for actor_id, triangles in self._near(foot, top)
            if len(triangles.exits(foot, 2, 1)) != len(triangles.exits(top, 2, 1))
        }

    def enclosing(self, point: np.ndarray) -> set[int]:
        """The ids of those in which a point lies: rays leave them upwards and on all four sides."""
        point, rays = point + _NUDGE, ((2, 1), (0, 1), (0, -1), (1, 1), (1, -1))
        return {
            actor_id
            for actor_id, triangles in self._near(point, point)
            if all(triangles.exits(point, *ray).sum() > 0 for ray in rays)
        }


def _cuts(triangles: np.ndarray, half: np.ndarray) -> bool:
    """Whether any triangle enters a box about the origin: no axis of the 13 shows a gap."""
    edges = np.roll(triangles, 1, axis=1) - triangles
    across = np.cross(edges[:, :, None], np.eye(3)).reshape(-1, 9, 3)
    own = np.broadcast_to(np.eye(3), edges.shape)
    axes = np.concatenate([own, across, np.cross(edges[:, :1], edges[:, 1:2])], axis=1)
    along, reach = axes @ triangles.transpose(0, 2, 1), abs(axes) @ half
    return bool(((along.min(axis=2) <= reach) & (along.max(axis=2) >= -reach)).all(axis=1).any())
