"""Motion, as snapshots of the world at several instants give it, whatever it is that moves."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

import cv2
import numpy as np

from nameframe_core.dump.camera import rigid, transform
from nameframe_core.dump.records import Actor
from nameframe_core.world.draws import outcomes
from nameframe_core.world.plan import Plan
from nameframe_core.world.snapshot import Body, Exposure, Snapshot, View

_ROW_GUESSES = 6


class Timeline:
    """Plays a simulation ahead of the recorded step, for flow and for an open shutter.

    `observe` takes it on to a step, and gives each camera's snapshot there. `offsets` are
    the steps, counted from a recorded one, that a frame needs.
    """

    def __init__(
        self,
        observe: Callable[[int], list[Snapshot]],
        stride: int,
        offsets: Collection[int],
    ) -> None:
        self._observe = observe
        self._stride, self._offsets = stride, sorted({0, *offsets})
        self._seen: dict[int, list[Snapshot]] = {}

    def around(self, recorded: int) -> dict[int, list[Snapshot]]:
        """By offset; there is none before step 0. `recorded` must not decrease."""
        now = recorded * self._stride
        needed = {now + offset for offset in self._offsets if now + offset >= 0}
        # What the next frame needs cannot be gone back to.
        soon = {now + self._stride + offset for offset in self._offsets}
        steps = sorted(needed | {step for step in soon if 0 <= step < max(needed)})
        self._seen = {step: seen for step, seen in self._seen.items() if step >= steps[0]}
        for step in (step for step in steps if step not in self._seen):
            self._seen[step] = self._observe(step)
        return {step - now: self._seen[step] for step in needed}


def frame_offsets(plan: Plan) -> set[int]:
    """The steps around a recorded one that its frames need."""
    flow = {plan.stride} if "flow" in plan.modalities else set()
    return flow | ({-1, 1} if shutter_reach_s(plan) else set())


def shutter_reach_s(plan: Plan) -> float:
    """The longest time by which any camera takes light after its frame's own."""
    exposures = (camera.exposure for camera in (plan.camera, *plan.cameras))
    spans = (sum(max(outcomes(e.get(n, 0))) for n in ("time_s", "readout_s")) for e in exposures)
    return max(spans) / 2


def with_motion(
    plan: Plan, around: dict[int, Snapshot], exposure: dict[str, float], step_s: float
) -> Snapshot:
    """The one at offset 0, with what its exposure and its flow need of the others."""
    moves = exposure.get("time_s") or exposure.get("readout_s")
    neighbours = {side * step_s: around[side] for side in (-1, 1) if moves and side in around}
    is_open = moves or exposure.get("aperture_m")
    return replace(
        around[0],
        exposure=Exposure(**exposure, neighbours=neighbours) if is_open else None,
        following=around[plan.stride] if "flow" in plan.modalities else None,
    )


def counterparts(bodies: Sequence[Body], other: Snapshot) -> list[Body | None]:
    """Each body at the other instant, or None if it does not exist then."""
    by_id = {body.actor.id: body for body in other.bodies}
    return [by_id.get(body.actor.id) for body in bodies]


def deforms(body: Body, other: Body) -> bool:
    """Whether the other's vertices are the same ones, in other places."""
    mine, theirs = body.mesh.vertices, other.mesh.vertices
    return mine is not theirs and mine.shape == theirs.shape


def _between(
    start: np.ndarray, end: np.ndarray, pivot: np.ndarray
) -> Callable[[float], np.ndarray]:
    """Poses that turn at an even rate, while the point `pivot` moves in a straight line."""
    turn = cv2.Rodrigues(end[:3, :3] @ np.linalg.inv(start[:3, :3]))[0]
    first, last = transform(start, pivot), transform(end, pivot)

    def at(share: float) -> np.ndarray:
        linear = cv2.Rodrigues(share * turn)[0] @ start[:3, :3]
        return rigid(linear, first + share * (last - first) - linear @ pivot)

    return at


class _Path:
    """From one body to the same at another instant."""

    def __init__(self, body: Body, other: Body, step_s: float) -> None:
        self._body, self._other, self._step_s = body, other, step_s
        pivot = (body.mesh.rest or body.mesh).bounds.mean(axis=0)
        self._pose = _between(body.mesh_to_world, other.mesh_to_world, pivot)

    def at(self, offset_s: float) -> Body:
        share, mesh, other = offset_s / self._step_s, self._body.mesh, self._other.mesh
        if deforms(self._body, self._other):
            vertices = mesh.vertices + np.float32(share) * (other.vertices - mesh.vertices)
            mesh = replace(mesh, vertices=vertices, rest=mesh.rest or mesh)
        return replace(self._body, mesh=mesh, mesh_to_world=self._pose(share))


class Interpolation:
    """The world while a snapshot's shutter is open. It always has that one's bodies, in order.

    On each side of the snapshot, things move evenly towards where they are at the step on that
    side. What does not exist there, as before the first step, keeps the motion of the other side.
    """

    def __init__(self, snapshot: Snapshot) -> None:
        self._now = snapshot
        exposure = snapshot.exposure
        self._sides = exposure.neighbours if exposure else {}
        others = {at_s: counterparts(snapshot.bodies, n) for at_s, n in self._sides.items()}
        self._paths: dict[float, dict[int, _Path]] = {}
        for side_s in self._sides:
            self._paths[side_s] = {}
            for number, body in enumerate(snapshot.bodies):
                at_s = side_s if others[side_s][number] or -side_s not in others else -side_s
                if (other := others[at_s][number]) and _moves(body, other):
                    self._paths[side_s][number] = _Path(body, other, at_s)

    @property
    def is_still(self) -> bool:
        pose = self._now.view.world_to_camera
        views = (other.view.world_to_camera for other in self._sides.values())
        return not any(self._paths.values()) and all(np.array_equal(pose, v) for v in views)

    def _side_s(self, offset_s: float) -> float:
        return min(self._sides, key=lambda at_s: abs(at_s - offset_s))

    def view(self, offset_s: float) -> View:
        view, side_s = self._now.view, self._side_s(offset_s)
        start, end = (np.linalg.inv(v.world_to_camera) for v in (view, self._sides[side_s].view))
        pose = _between(start, end, np.zeros(3))(offset_s / side_s)
        return replace(view, world_to_camera=np.linalg.inv(pose))

    def at(self, offset_s: float) -> Snapshot:
        """Only the view and the bodies' shapes and poses are of that moment."""
        if not offset_s:
            return self._now
        bodies = list(self._now.bodies)
        for number, path in self._paths[self._side_s(offset_s)].items():
            bodies[number] = path.at(offset_s)
        return replace(self._now, view=self.view(offset_s), bodies=tuple(bodies))


def _moves(body: Body, other: Body) -> bool:
    if body is other:
        return False
    return deforms(body, other) or not np.array_equal(body.mesh_to_world, other.mesh_to_world)


def actors_as_read_out(snapshot: Snapshot) -> tuple[Actor, ...]:
    """Under a rolling shutter, with their bones as the camera has each when it reads its row."""
    exposure, view = snapshot.exposure, snapshot.view
    if not (exposure and exposure.readout_s):
        return tuple(body.actor for body in snapshot.bodies)
    others = {at_s: counterparts(snapshot.bodies, n) for at_s, n in exposure.neighbours.items()}
    actors = []
    for number, actor in enumerate(body.actor for body in snapshot.bodies):
        if not actor.bones:
            actors.append(actor)
            continue
        seen = now = transform(view.world_to_camera, np.array(list(actor.bones.values())))
        speeds = {}
        for at_s, bodies in others.items():
            if (other := bodies[number]) and other.actor.bones:
                pose = exposure.neighbours[at_s].view.world_to_camera
                then = transform(pose, np.array(list(other.actor.bones.values())))
                speeds[at_s] = (then - now) / at_s
        for _ in range(_ROW_GUESSES if speeds else 0):
            rows, visible = np.full(len(now), 0.5), view.camera.sees(seen)
            rows[visible] = view.camera.project(seen[visible])[:, 1] / view.height
            offsets_s = exposure.readout_s * (rows.clip(0, 1)[:, None] - 0.5)
            seen = now + offsets_s * np.where(
                offsets_s < 0, speeds[min(speeds)], speeds[max(speeds)]
            )
        bones = dict(zip(actor.bones, map(tuple, seen.round(6).tolist()), strict=True))
        actors.append(actor.model_copy(update={"bones_camera": bones}))
    return tuple(actors)
