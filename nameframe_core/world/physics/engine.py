"""Let rigid bodies fall among static ones until they rest. This is the one user of MuJoCo.

Lengths are scaled so that the smallest body is 1 across. A screw then falls as a crate does, and
one time step serves both.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nameframe_core.base.extras import import_extra
from nameframe_core.dump.camera import quaternion_rotation, rigid, transform
from nameframe_core.world.physics.convex import Pieces

FELL, RESTLESS = "fell", "restless"
INSIDE = 0.75  # of a container's height: what reaches lower has gone in

_FASTEST = 3.0  # lengths a second. Faster, a body would pass through a thin one in one step
_CHECK_S = 0.2
_STILL = 0.004  # the most that a resting body's surface moves between checks, over its length
_DEEPEST = 0.003  # to which it may be pressed into another
_SETTLE_S = 8.0
_MOST_STEPS = 20_000
_DROPS = 4  # for each body, if it falls out
_TRIES = 24
_DOWN = np.array([0.0, 0, -1])
_AROUND = np.array([(math.cos(a), math.sin(a), 0) for a in np.arange(0.1, math.tau, math.pi / 8)])
_ONLY_GROUP_1 = np.array([0, 1, 0, 0, 0, 0], np.uint8)


@dataclass(frozen=True)
class Target:
    """Where bodies are let go, and where they must come to rest. In metres."""

    to_world: np.ndarray  # of the middle of a level rectangle, at the height that they start above
    half: np.ndarray  # of its sides
    lowest_m: float | None  # a body that lies lower, or beyond the rectangle, has fallen
    name: str | None = None  # of the actor, which need not fill the rectangle
    into: bool = False


@dataclass(frozen=True)
class Falling:
    pieces: Pieces  # in metres, about the middle of its box. Like bodies share one tuple
    target: Target
    rotation: np.ndarray  # at which it is let go


@dataclass(frozen=True)
class Surroundings:
    """What stands still, in the world's axes."""

    pieces: Pieces
    taken: np.ndarray  # the lowest and the highest corner of each box in which no body may start
    floor_m: float | None  # the z of an endless floor
    owners: dict[str | None, slice]  # each named actor's pieces


def radius_m(pieces: Pieces) -> float:
    return float(np.linalg.norm(np.concatenate(pieces), axis=1).max())


def settle(
    bodies: Sequence[Falling], around: Surroundings, random: np.random.Generator
) -> list[np.ndarray | str]:
    """Each body's pose at rest, or else FELL or RESTLESS."""
    pile = _Pile(bodies, around, random)
    pile.run()
    return [pile.lost.get(n) or pile.pose(n) for n in range(len(bodies))]


class _Pile:
    def __init__(
        self, bodies: Sequence[Falling], around: Surroundings, random: np.random.Generator
    ) -> None:
        self._mujoco = import_extra("mujoco", "physics", "`drop`")
        self._bodies, self._random = bodies, random
        radii = np.array([radius_m(body.pieces) for body in bodies])
        self._unit_m, self._origin = 2 * radii.min(), bodies[0].target.to_world[:3, 3]
        self._radii = radii / self._unit_m
        self._model = self._compiled(around.pieces, around.floor_m)
        self._taken = self._scaled(around.taken)
        self._data = self._mujoco.MjData(self._model)
        self._mujoco.mj_kinematics(self._model, self._data)
        self._owners = around.owners
        self._poses, self._speeds = self._data.qpos.reshape(-1, 7), self._data.qvel.reshape(-1, 6)
        self._active, self._drops = np.zeros(len(bodies), bool), np.zeros(len(bodies), int)
        self.lost: dict[int, str] = {}

    def _compiled(self, static: Pieces, floor_m: float | None) -> Any:
        mujoco, spec = self._mujoco, self._mujoco.MjSpec()
        shapes = {id(body.pieces): body.pieces for body in self._bodies}
        thinnest = min(map(_thickness_m, shapes.values())) / self._unit_m
        spec.option.timestep = step_s = np.clip(thinnest / 2, 0.008, 0.03) / _FASTEST
        spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
        spec.option.solver, spec.option.iterations = mujoco.mjtSolver.mjSOL_NEWTON, 100
        spec.option.tolerance = 1e-5
        spec.memory = (64 + 2 * len(self._bodies)) << 20
        spec.default.geom.type = mujoco.mjtGeom.mjGEOM_MESH
        spec.default.geom.density = 1
        spec.default.geom.friction = 0.4, 0.005, 0.0001
        spec.default.geom.solref = 3 * step_s, 1
        spec.default.geom.solimp = 0.95, 0.99, 0.001, 0.5, 2

        def mesh(corners: np.ndarray) -> str:
            name = str(len(spec.meshes))
            spec.add_mesh(name=name, uservert=(corners / self._unit_m).ravel())
            return name

        for corners in static:  # about its own middle, as a mesh holds 32-bit floats
            middle = corners.mean(axis=0)
            spec.worldbody.add_geom(meshname=mesh(corners - middle), pos=self._scaled(middle))
        if floor_m is not None:
            at = 0, 0, (floor_m - self._origin[2]) / self._unit_m
            spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=(0, 0, 1), pos=at)
        names = {key: list(map(mesh, pieces)) for key, pieces in shapes.items()}
        for number, falling in enumerate(self._bodies):
            body = spec.worldbody.add_body(pos=self._parking(number))
            body.add_freejoint()
            for name in names[id(falling.pieces)]:
                body.add_geom(meshname=name)
        return spec.compile()

    def _scaled(self, point_m: np.ndarray) -> np.ndarray:
        return (point_m - self._origin) / self._unit_m

    def _parking(self, number: int) -> tuple[float, float, float]:
        """Far above everything, for a body that takes no part."""
        return 4 * self._radii.max() * number, 0, 1e4 * self._radii.max()

    def pose(self, number: int) -> np.ndarray:
        place, (w, x, y, z) = np.split(self._poses[number], [3])
        turn = quaternion_rotation(np.array([x, y, z, w]))
        return rigid(turn, place * self._unit_m + self._origin)

    def _release(self, number: int) -> None:
        """At the lowest of some places over its target, with its sphere clear of all else."""
        body, radius = self._bodies[number], self._radii[number]
        target = body.target
        reach = abs(np.concatenate(body.pieces) @ body.rotation.T @ target.to_world[:3, :2])
        room = target.half - (reach.max(axis=0) + 0.05 * target.half if target.name else 0)
        spots = self._random.uniform(-1, 1, (_TRIES, 3)) * (*room.clip(0), 0)
        spots = self._scaled(transform(target.to_world, spots))
        others, radii = self._poses[self._active, :3], self._radii[self._active]
        across = np.linalg.norm(spots[:, None, :2] - others[:, :2], axis=2)
        clear = (radii + radius) ** 2 - across**2
        heights = np.where(clear > 0, others[:, 2] + np.sqrt(clear.clip(0)), -np.inf)
        spots[:, 2] = np.maximum(spots[:, 2] + 1.02 * radius, heights.max(axis=1, initial=-np.inf))
        low, high = self._taken[:, 0] - radius, self._taken[:, 1] + radius
        while (met := ((spots[:, None] > low) & (spots[:, None] < high)).all(axis=2)).any():
            spots[:, 2] = np.where(met, high[:, 2], spots[:, 2:]).max(axis=1)
        spots = spots[spots[:, 2].argsort(kind="stable")]
        self._poses[number, :3] = next((s for s in spots if self._is_over(body, s)), spots[0])
        self._mujoco.mju_mat2Quat(self._poses[number, 3:], body.rotation.ravel())
        self._speeds[number], self._active[number] = 0, True
        self._drops[number] += 1

    def _reach(self, target: Target, start: np.ndarray, way: np.ndarray) -> float:
        """The length of a ray to the target's own surface, or -1 if it misses."""
        groups, found = self._model.geom_group, np.zeros(1, np.int32)
        groups[:], groups[self._owners[target.name]] = 0, 1
        return self._mujoco.mj_ray(self._model, self._data, start, way, _ONLY_GROUP_1, 1, -1, found)

    def _is_walled_in(self, target: Target, point: np.ndarray) -> bool:
        """As by a container that has no floor of its own."""
        return target.into and sum(self._reach(target, point, way) >= 0 for way in _AROUND) > 13

    def _is_over(self, body: Falling, spot: np.ndarray) -> bool:
        target = body.target
        if target.lowest_m is None:
            return True
        low, top = (
            np.array([target.lowest_m, target.to_world[2, 3]]) - self._origin[2]
        ) / self._unit_m
        if (fall := self._reach(target, spot, _DOWN)) < 0:
            return self._is_walled_in(target, np.append(spot[:2], (low + top) / 2))
        return not target.into or spot[2] - fall < low + INSIDE * (
            top - low
        )  # and no rim or handle

    def _is_beside(self, number: int) -> bool:
        """Whether it lies on what its target stands on, as next to a bowl or under a table."""
        target, contacts = self._bodies[number].target, self._data.contact
        assert target.lowest_m is not None
        mine = np.sort(self._model.geom_bodyid[contacts.geom]) == (0, number + 1)
        mine = mine.all(axis=1) & (abs(contacts.frame[:, 2]) > 0.5)
        heights, static = contacts.pos[mine, 2], contacts.geom[mine].min(axis=1)
        own, centre = self._owners[target.name], self._data.xipos[number + 1]
        is_own = (own.start <= static) & (static < own.stop)
        base = (target.lowest_m - self._origin[2]) / self._unit_m + 0.05 * self._radii[number]
        if (heights[is_own] < centre[2]).any() or not (heights[~is_own] < base).any():
            return False
        # A sheet may lie so flat on the ground that the ground bears the load.
        return self._reach(target, centre, _DOWN) < 0 and not self._is_walled_in(target, centre)

    def _has_fallen(self, number: int) -> bool:
        target, place = self._bodies[number].target, self._data.xipos[number + 1]
        place = place * self._unit_m + self._origin
        x, y, z = transform(np.linalg.inv(target.to_world), place)
        if target.lowest_m is None:  # only off the edge of the world
            return bool(z < -target.to_world[2, 3] - 8 * self._radii[number] * self._unit_m)
        is_beyond = place[2] < target.lowest_m or (abs(np.array([x, y])) > target.half).any()
        return bool(is_beyond) or self._is_beside(number)

    def _advance(self, steps: int, drag: float) -> None:
        """`drag` is the share of its speed that a body loses in a second, as rolling costs none."""
        kept = math.exp(-drag * self._model.opt.timestep)
        linear, angular = self._speeds[:, :3], self._speeds[:, 3:]
        for _ in range(steps):
            self._mujoco.mj_step(self._model, self._data)
            fastest = np.maximum(
                np.linalg.norm(linear, axis=1), np.linalg.norm(angular, axis=1) * self._radii
            )
            self._speeds *= (self._active * kept / np.maximum(fastest / _FASTEST, 1))[:, None]

    def _is_restless(self, before: np.ndarray, slack: float = 1) -> np.ndarray:
        """Whether each moved since `before`, or is jammed into something."""
        moved = np.linalg.norm(self._poses[:, :3] - before[:, :3], axis=1)
        turned = 2 * np.linalg.norm(self._poses[:, 3:] - before[:, 3:], axis=1)
        restless = moved + turned * self._radii > slack * _STILL * 2 * self._radii
        contacts = self._data.contact
        pairs = self._model.geom_bodyid[contacts.geom] - 1
        least = np.append(self._radii, np.inf)[pairs].min(axis=1, initial=np.inf)
        restless[pairs[contacts.dist < -_DEEPEST * 2 * least].max(axis=1, initial=0)] = True
        return restless & self._active

    def _remove(self, number: int, why: str) -> None:
        self._active[number], self.lost[number] = False, why
        self._poses[number, :3], self._speeds[number] = self._parking(number), 0

    def run(self) -> None:
        step_s = self._model.opt.timestep
        steps, began_s, deadline_s = round(_CHECK_S / step_s), 0.0, 0.0
        waiting = self._random.permutation(len(self._bodies)).tolist()
        for check in range(_MOST_STEPS // steps):
            now_s = check * _CHECK_S
            for number in waiting:
                self._release(number)
                floor = self._bodies[number].target.lowest_m or 0
                height = self._poses[number, 2] + (self._origin[2] - floor) / self._unit_m
                began_s = max(began_s, now_s + height / _FASTEST)
                deadline_s = began_s + _SETTLE_S * math.sqrt(2 * self._radii.max())
            before = self._poses.copy()
            self._advance(steps, drag=min(max(now_s - began_s, 0) * 6, 12))
            restless, waiting = self._is_restless(before), []
            for number in filter(self._has_fallen, np.flatnonzero(self._active).tolist()):
                self._remove(number, FELL)
                restless[:] = True
                if self._drops[number] < _DROPS:
                    waiting.append(number)
                    del self.lost[number]
            if not restless.any():
                return
            if now_s > deadline_s and not waiting:
                if not (restless := self._is_restless(before, slack=4)).any():
                    return  # contacts can tremble for ever
                # What they held up must now settle too.
                deadline_s = now_s + _SETTLE_S / 4
                for number in np.flatnonzero(restless).tolist():
                    self._remove(number, RESTLESS)
        for number in [*np.flatnonzero(self._active).tolist(), *waiting]:
            self._remove(number, RESTLESS)


def _thickness_m(pieces: Pieces) -> float:
    points = np.concatenate(pieces)
    spread = points - points.mean(axis=0)
    return float(np.ptp(spread @ np.linalg.eigh(spread.T @ spread)[1], axis=0).min())
