"""The camera of one episode, at any moment of it."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nameframe_core.base.errors import InputError
from nameframe_core.dump.camera import look_at, quaternion_rotation, rigid, yaw_rotation
from nameframe_core.dump.camera_models import Pinhole
from nameframe_core.world.draws import draw, generator
from nameframe_core.world.plan import CameraPlan
from nameframe_core.world.snapshot import View


@dataclass(frozen=True)
class CameraRig:
    plan: CameraPlan
    fov_deg: float
    roll_deg: float
    keys: np.ndarray  # key frames x (position, target) x 3
    orbit: dict[str, Any] = field(default_factory=dict)  # its drawn values
    effects: dict[str, float] = field(default_factory=dict)

    @classmethod
    def drawn(
        cls, plan: CameraPlan, seed: int, episode: int, prefix: str = "camera"
    ) -> "CameraRig":
        def value(purpose: str, drawn: Any) -> Any:
            return draw(drawn, generator(seed, episode, f"{prefix}.{purpose}"))

        positions = value("position", [key.position for key in plan.path])
        targets = value("look_at", [key.look_at for key in plan.path])
        orbit = {name: value(f"orbit.{name}", drawn) for name, drawn in plan.orbit or ()}
        if orbit:
            anywhere = {"uniform": [-orbit["off_center"], orbit["off_center"]]}
            orbit["off_center"] = value("orbit.aim", [anywhere] * 2)
            up = math.radians(orbit["elevation_deg"])
            way = yaw_rotation(orbit["azimuth_deg"]) @ (math.cos(up), 0, math.sin(up))
            positions = targets + orbit["distance"] * way[None]
        keys = np.stack([positions, targets], axis=1)
        fov_deg = value("fov_deg", plan.fov_deg)
        if plan.K:
            fov_deg = Pinhole(plan.K).fov_deg(plan.width)
        effects = {name: value(f"effects.{name}", drawn) for name, drawn in plan.effects.items()}
        return cls(plan, fov_deg, value("roll_deg", plan.roll_deg), keys, orbit, effects)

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
        position, target = self.position_and_target(time_s)
        if np.array_equal(position, target):
            raise InputError(
                f"camera.position and camera.look_at are both {position.tolist()}, so the camera "
                "has no direction. Keep them apart."
            )
        width, height = self.plan.width, self.plan.height
        camera = (
            Pinhole(self.plan.K) if self.plan.K else Pinhole.from_fov(width, height, self.fov_deg)
        )
        to_camera = look_at(position, target, self.roll_deg)
        if self.orbit:  # turn aside, so that the target shows at the drawn pixel
            pixel = (np.array(self.orbit["off_center"]) + 1) / 2 * (width, height)
            x, y, z = ray = camera.rays(pixel)
            aside = quaternion_rotation(np.array([-y, x, 0, z + np.linalg.norm(ray)]))
            to_camera = rigid(aside, np.zeros(3)) @ to_camera
        if carrier_to_world is not None:
            to_camera = to_camera @ np.linalg.inv(carrier_to_world)
        return View(width, height, camera, to_camera)
