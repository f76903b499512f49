"""The part of a scene that stands still, and what moving things need to know of it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from nameframe_core.dump.camera import rigid
from nameframe_core.dump.colors import srgb_to_linear
from nameframe_core.dump.records import ObjectClass, Spawn, Vector3
from nameframe_core.world.agents.roads import Junction, Lane, Roads
from nameframe_core.world.environment.light import Lamp, to_rgb
from nameframe_core.world.models.meshes import Mesh, Rgb
from nameframe_core.world.placement.collisions import Placement
from nameframe_core.world.placement.scenery import SceneryIndex
from nameframe_core.world.snapshot import SCENE_GROUP, Body, new_actor, spawn_of

SKY = ObjectClass(name="sky", kind="stuff", color=(70, 130, 180))


def to_tint(color: Any) -> Rgb:
    return to_rgb(srgb_to_linear(np.array(color) / 255))


@dataclass(frozen=True)
class SignalHead:
    body: int  # its place among the static scene's bodies
    junction: Junction
    axis: int
    for_walkers: bool


@dataclass(frozen=True)
class Site:
    """Where a scene puts a camera."""

    position: Vector3
    look_at: Vector3
    busiest: complex  # where the ambient actors gather, so that it sees them
    car: complex | None = None  # where its carrier starts, in whose axes it then lies


@dataclass(frozen=True)
class StaticScene:
    bodies: tuple[Body, ...]  # their ids count from 1
    albedo: Rgb  # of the ground
    height_m: Callable[[complex], float] = lambda place: 0.0  # of the ground at x + iy
    roads: Roads = field(default_factory=Roads)
    lamps: tuple[Lamp, ...] = ()  # lit after dark
    signals: tuple[SignalHead, ...] = ()
    course: tuple[dict[str, Lane], ...] = ()  # a lap's stretches, each with its branches by name
    drawn: dict[str, Any] = field(default_factory=dict)
    # Where no actor is put, each with an actor's id.
    obstacles: tuple[tuple[int, Placement], ...] = ()
    walls: Rgb | None = None  # the albedo of a room's
    gradient: Callable[[complex], complex] = lambda place: 0j  # of the ground's height
    draw_site: Callable[[str, np.random.Generator], Site] | None = None

    @cached_property
    def spawns(self) -> list[Spawn]:
        return [spawn_of(body.actor, group=SCENE_GROUP) for body in self.bodies if body.is_thing]

    @cached_property
    def scenery(self) -> SceneryIndex:
        return SceneryIndex(self.bodies)


class SceneBuilder:
    """Gathers a static scene's bodies."""

    def __init__(self) -> None:
        self.bodies: list[Body] = []
        self.obstacles: list[tuple[int, Placement]] = []

    def scene(self, albedo: Rgb, **fields: Any) -> StaticScene:
        return StaticScene(tuple(self.bodies), albedo, obstacles=tuple(self.obstacles), **fields)

    def solid(self, size: tuple[float, float, float]) -> None:
        """Keep actors out of a box that stands where the last body does."""
        body = self.bodies[-1]
        (cos, sin, _), position = body.mesh_to_world[:3, [0, 3]].T
        yaw_deg = math.degrees(math.atan2(sin, cos))
        self.obstacles.append((body.actor.id, Placement(position, yaw_deg, np.array(size))))

    def add(
        self,
        class_name: str,
        mesh: Mesh,
        place: complex = 0j,
        z: float = 0.0,
        facing: complex = 1,
        scale: tuple[float, float, float] = (1.0, 1.0, 1.0),
        color: Any = (255, 255, 255),
        is_thing: bool = False,
        has_box: bool = False,
        **fields: Any,
    ) -> None:
        """Scenery that can hide an actor needs a 3D box, or `verify` would miss that actor."""
        cos, sin = facing.real, facing.imag
        placement = np.array(
            [[cos, -sin, 0, place.real], [sin, cos, 0, place.imag], [0, 0, 1, z], [0, 0, 0, 1]]
        )
        if is_thing or has_box:
            foot = np.append(mesh.bounds[:, :2].mean(axis=0), mesh.bounds[0, 2]) * scale
            fields["actor_to_world"] = (placement @ rigid(np.eye(3), foot)).round(9).tolist()
            fields["size"] = (np.ptp(mesh.bounds, axis=0) * scale).round(9).tolist()
        actor = new_actor(len(self.bodies) + 1, class_name, **fields)
        self.bodies.append(Body(actor, is_thing, mesh, placement * (*scale, 1), to_tint(color)))
