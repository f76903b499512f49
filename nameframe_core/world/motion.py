"""Actors that a scenario moves: at a steady velocity and spin, or along key frames."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from nameframe_core.dump.camera import quaternion_rotation, rigid, transform, yaw_rotation
from nameframe_core.dump.records import Spawn
from nameframe_core.world.placement.specs import ActorSpec
from nameframe_core.world.snapshot import Body

# From a time to the rigid move, in the world's axes, of an actor from where it was placed.
Motion = Callable[[float], np.ndarray]


def motion_of(spec: ActorSpec) -> Motion | None:
    placement, drawn = spec.placement, spec.drawn
    if placement and "path" in drawn:
        keys = np.array(
            [(key["time_s"], *key["position"], key["yaw_deg"]) for key in drawn["path"]]
        )

        def along_path(time_s: float) -> np.ndarray:
            *position, yaw_deg = (np.interp(time_s, keys[:, 0], values) for values in keys.T[1:])
            turn = yaw_rotation(yaw_deg - placement.yaw_deg)
            return rigid(turn, np.array(position) - turn @ placement.position)

        return along_path
    if placement and drawn.keys() & {"velocity", "spin_deg_s"}:
        middle = placement.position + np.array([0, 0, placement.size[2] / 2])
        return steady(drawn.get("velocity", (0, 0, 0)), drawn.get("spin_deg_s", (0, 0, 0)), middle)
    return None


def steady(velocity: tuple[float, ...], spin_deg_s: tuple[float, ...], pivot: np.ndarray) -> Motion:
    def at(time_s: float) -> np.ndarray:
        half = np.radians(spin_deg_s) * time_s / 2
        angle = np.linalg.norm(half)
        turn = quaternion_rotation(np.append(half * np.sinc(angle / np.pi), np.cos(angle)))
        return rigid(turn, pivot + np.multiply(velocity, time_s) - turn @ pivot)

    return at


def _rounded(rows: np.ndarray, digits: int = 9) -> tuple[tuple[float, ...], ...]:
    return tuple(map(tuple, (rows.round(digits) + 0.0).tolist()))


def moved(body: Body, spawn: Spawn, move: np.ndarray) -> tuple[Body, Spawn]:
    actor, changed = body.actor, {}
    for name, digits in (("actor_to_world", 9), ("model_to_world", 13)):
        if pose := getattr(actor, name):
            changed[name] = _rounded(move @ pose, digits)
    if actor.bones:
        points = _rounded(transform(move, np.array(list(actor.bones.values()))))
        actor = actor.model_copy(update={"bones": dict(zip(actor.bones, points, strict=True))})
    x, y, _ = move[:3, :3] @ yaw_rotation(spawn.yaw_deg or 0)[:, 0]
    place = {
        "position": tuple(row[3] for row in changed["actor_to_world"][:3]),
        "yaw_deg": round(float(np.degrees(np.arctan2(y, x))), 9) + 0.0,
    }
    actor, to_world = actor.model_copy(update=changed), move @ body.mesh_to_world
    return replace(body, actor=actor, mesh_to_world=to_world), spawn.model_copy(update=place)
