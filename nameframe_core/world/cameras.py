"""The camera of one episode, at any moment of it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from nameframe_core.base.errors import InputError
from nameframe_core.dump.camera import FROM_BODY, look_at, quaternion_rotation, rigid, yaw_rotation
from nameframe_core.dump.camera_models import CameraModel, Pinhole
from nameframe_core.dump.lenses import Lens, camera_model
from nameframe_core.world.draws import draw, generator
from nameframe_core.world.plan import CameraPlan
from nameframe_core.world.scenes.static import Site, StaticScene
from nameframe_core.world.snapshot import View


@dataclass(frozen=True)
class CameraRig:
    plan: CameraPlan
    fov_deg: float
    roll_deg: float
    keys: np.ndarray  # key frames x (position, target) x 3
    orbit: dict[str, Any] = field(default_factory=dict)  # its drawn values
    effects: dict[str, float] = field(default_factory=dict)
    exposure: dict[str, float] = field(default_factory=dict)
    parent: "CameraRig | None" = None  # the camera in whose axes the path lies
    rig: str | None = None  # the first camera's name, among those that are attached to each other
    site: Site | None = None

    @classmethod
    def drawn(
        cls,
        plan: CameraPlan,
        seed: int,
        episode: int,
        prefix: str = "camera",
        scene: StaticScene | None = None,
    ) -> "CameraRig":
        def value(purpose: str, drawn: Any) -> Any:
            return draw(drawn, generator(seed, episode, f"{prefix}.{purpose}"))

        positions = value("position", [key.position for key in plan.path])
        targets = value("look_at", [key.look_at for key in plan.path])
        site = None
        if scene and scene.draw_site and plan.place:
            plan = plan.model_copy(update={"place": value("place", plan.place)})
            site = scene.draw_site(plan.place, generator(seed, episode, f"{prefix}.site"))
            positions, targets = [site.position], [site.look_at]
            if site.car is not None:
                plan = plan.model_copy(update={"attach_to": f"the car of {prefix} {seed}"})
        if targets == [None]:
            targets = np.add(positions, (1, 0, 0))
        orbit = {
            n: value(f"orbit.{n}", drawn) for n, drawn in plan.orbit or () if drawn is not None
        }
        if orbit:
            anywhere = {"uniform": [-orbit["off_center"], orbit["off_center"]]}
            orbit["off_center"] = value("orbit.aim", [anywhere] * 2)
            up = math.radians(orbit["elevation_deg"])
            way = yaw_rotation(orbit["azimuth_deg"]) @ (math.cos(up), 0, math.sin(up))
            positions = targets + orbit.get("distance", 1) * way[None]  # or `framed` places it
        keys = np.stack([positions, targets], axis=1)
        fov_deg = value("fov_deg", plan.fov_deg)
        if plan.K:
            fov_deg = camera_model(plan.K, plan.distortion, plan.fisheye).fov_deg(plan.width)
        effects = {name: value(f"effects.{name}", drawn) for name, drawn in plan.effects.items()}
        exposure = {name: value(f"exposure.{name}", drawn) for name, drawn in plan.exposure.items()}
        roll_deg = value("roll_deg", plan.roll_deg)
        return cls(plan, fov_deg, roll_deg, keys, orbit, effects, exposure, site=site)

    @cached_property
    def model(self) -> CameraModel:
        plan = self.plan
        model = camera_model(plan.K or np.eye(3), plan.distortion, plan.fisheye)
        if plan.K:
            return model
        if not isinstance(model, Lens):
            return Pinhole.from_fov(plan.width, plan.height, self.fov_deg)
        lens = model.with_fov(plan.width, plan.height, self.fov_deg)
        if not (lens and lens.covers(plan.width, plan.height)):
            raise InputError(
                f"camera.fov_deg was drawn as {self.fov_deg:.4g}, at which the lens folds the "
                "image over itself. Narrow its range."
            )
        return lens

    @property
    def follows_actors(self) -> bool:
        """Whether it has a place only once they have theirs."""
        return "span" in self.orbit or bool(self.parent and self.parent.follows_actors)

    @property
    def start(self) -> np.ndarray:
        """Where it is at first, in the world's axes or else in its carrier's."""
        return np.linalg.inv(self._pose(0))[:3, 3] if self.parent else self.keys[0, 0]

    def position_and_target(self, time_s: float) -> np.ndarray:
        """On a smooth curve through the key frames, eased at the first and the last."""
        times = np.array([key.time_s for key in self.plan.path])
        after = int(np.searchsorted(times, time_s, side="right"))
        if after in (0, len(times)):
            return self.keys[max(after - 1, 0)]
        speeds = np.gradient(self.keys, times, axis=0)
        speeds[[0, -1]] = 0
        span = times[after] - times[after - 1]
        t = (time_s - times[after - 1]) / span
        start, end = self.keys[after - 1], self.keys[after]
        bend = span * t * (1 - t) * ((1 - t) * speeds[after - 1] - t * speeds[after])
        return start + (end - start) * t * t * (3 - 2 * t) + bend

    def view(self, time_s: float, carrier_to_world: np.ndarray | None = None) -> View:
        to_camera = self._pose(time_s)
        if carrier_to_world is not None:
            to_camera = to_camera @ np.linalg.inv(carrier_to_world)
        on_rig = self._on_rig(time_s).round(12) + 0.0 if self.rig else None
        return View(self.plan.width, self.plan.height, self.model, to_camera, self.rig, on_rig)

    def _pose(self, time_s: float) -> np.ndarray:
        own = self._own_pose(time_s)
        return own @ FROM_BODY.T @ self.parent._pose(time_s) if self.parent else own

    def _on_rig(self, time_s: float) -> np.ndarray:
        if not self.parent:
            return FROM_BODY
        return self._own_pose(time_s) @ FROM_BODY.T @ self.parent._on_rig(time_s)

    def _own_pose(self, time_s: float) -> np.ndarray:
        """To the camera, from the axes that its path is in."""
        position, target = self.position_and_target(time_s)
        if np.array_equal(position, target):
            raise InputError(
                f"camera.position and camera.look_at are both {position.tolist()}, so the camera "
                "has no direction. Keep them apart."
            )
        width, height = self.plan.width, self.plan.height
        to_camera = look_at(position, target, self.roll_deg)
        if self.orbit:  # turn aside, so that the target shows at the drawn pixel
            pixel = (np.array(self.orbit["off_center"]) + 1) / 2 * (width, height)
            x, y, z = ray = self.model.rays(pixel)
            aside = quaternion_rotation(np.array([-y, x, 0, z + np.linalg.norm(ray)]))
            to_camera = rigid(aside, np.zeros(3)) @ to_camera
        return to_camera


def draw_cameras(
    plans: Sequence[CameraPlan],
    seed: int,
    episode: int,
    scene: StaticScene,
    aim: Callable[[CameraRig], CameraRig] = lambda camera: camera,
) -> list[CameraRig]:
    """A scenario's cameras, the main one first, with those of a rig joined to each other."""
    prefixes = {plan.name: f"cameras.{plan.name}" for plan in plans} | {plans[0].name: "camera"}
    alone = {p.name: aim(CameraRig.drawn(p, seed, episode, prefixes[p.name], scene)) for p in plans}

    def joined(camera: CameraRig) -> CameraRig:
        plan = camera.plan
        if plan.parent is None:
            carries = any(other.parent == plan.name for other in plans)
            return replace(camera, rig=plan.name if carries else None)
        parent = joined(alone[plan.parent])
        return replace(
            camera,
            plan=plan.model_copy(update={"attach_to": parent.plan.attach_to}),
            fov_deg=parent.fov_deg if plan.shares_fov else camera.fov_deg,
            effects=camera.effects or parent.effects,
            exposure=camera.exposure or parent.exposure,
            parent=parent,
            rig=parent.rig,
        )

    return [joined(camera) for camera in alone.values()]
