"""One instant of the world: all that a runtime needs to make a frame."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from nameframe_core.dump.camera_models import CameraModel
from nameframe_core.dump.colors import identity_color
from nameframe_core.dump.records import Actor, Spawn
from nameframe_core.world.environment.light import Light
from nameframe_core.world.models.meshes import Mesh, Rgb, Switch

SCENE_GROUP = -1  # in a spawn manifest: the scene's own, and not of the scenario's `actors`


@dataclass(frozen=True)
class View:
    width: int
    height: int
    camera: CameraModel
    world_to_camera: np.ndarray
    rig: str | None = None  # as the dump's `Camera` has these
    rig_to_camera: np.ndarray | None = None

    @property
    def K(self) -> np.ndarray:
        return self.camera.K


@dataclass(frozen=True)
class Body:
    """An actor as the dump will record it, and the triangles that draw it."""

    actor: Actor
    is_thing: bool
    mesh: Mesh
    mesh_to_world: np.ndarray
    tint: Rgb
    switches: tuple[Switch, ...] = ()  # those that are on, beside the light's own "dark"
    is_fixture: bool = False  # one of a town's thousands: a frame lists only those in its view

    @cached_property
    def as_ignored(self) -> "Body":
        return replace(self, actor=self.actor.model_copy(update={"ignore": True}))


@dataclass(frozen=True)
class Exposure:
    """The snapshot is of the middle of the exposure of the image's middle row."""

    time_s: float = 0.0  # for which each row takes light
    readout_s: float = 0.0  # from the top row to the bottom one
    aperture_m: float = 0.0  # the diameter of the entrance pupil
    focus_m: float = 0.0  # the depth that is sharp
    neighbours: "dict[float, Snapshot]" = field(default_factory=dict)  # by seconds after this one


@dataclass(frozen=True)
class Snapshot:
    episode: int
    step: int
    time_s: float | None
    view: View
    light: Light
    bodies: tuple[Body, ...]
    environment: dict[str, Any]  # every drawn value
    spawns: tuple[Spawn, ...]  # every actor that was asked for, placed or refused
    camera: str | None = None  # its name, where there are several
    group: str | None = None  # shared by the views of one arrangement
    hdri: Path | None = None  # an equirectangular image, which stands in for the sun and the sky
    backdrop: np.ndarray | None = None  # sRGB, shown where no surface is hit
    effects: dict[str, float] = field(default_factory=dict)  # the camera's; no runtime applies them
    exposure: Exposure | None = None
    following: "Snapshot | None" = None  # for flow: this camera's next recorded instant


def new_actor(actor_id: int, class_name: str, **fields: Any) -> Actor:
    """In the colour that follows from its id."""
    own = {"id": actor_id, "class": class_name, "color": identity_color(actor_id)}
    return Actor.model_validate(own | fields)


def spawn_of(actor: Actor, **fields: Any) -> Spawn:
    position = actor.actor_to_world and [row[3] for row in actor.actor_to_world[:3]]
    return Spawn.model_validate(
        {"id": actor.id, "class": actor.class_name, "position": position, **fields}
    )
