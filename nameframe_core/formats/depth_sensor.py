"""Depth as a depth camera measures it, from a frame's exact depth and its image."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

import cv2
import numpy as np

from nameframe_core.base.errors import suggest
from nameframe_core.base.settings import field_name
from nameframe_core.dump import records
from nameframe_core.dump.camera_models import CameraModel
from nameframe_core.dump.colors import srgb_to_linear
from nameframe_core.dump.modalities import DEPTH, NORMALS
from nameframe_core.dump.reader import Frame
from nameframe_core.dump.surfaces import depth_normals, image_rays

EXACT = "exact"
_LINEAR = srgb_to_linear(np.arange(256) / 255).astype(np.float32)
_USUAL_REFLECTANCE = 0.2  # taken for the median surface, since the sensor brings its own light
_USUAL_FINISH: dict[str, Any] = {"roughness": 0.6, "metallic": 0, "color": [255]}
_CLEAR_FINISHES = ("glass", "frosted")  # they lose readings as a mirror does
_GLINT = 250  # the level, in every channel, from which a pixel is a highlight
_SOFT_DEG = 3.0  # the spread of the angle at which a reading is lost


@dataclass(frozen=True)
class DepthSensor:
    """The figures that `depth_sensor_options` can change. formats.md explains them."""

    min_m: float
    max_m: float
    baseline_m: float  # to the projector, which is on the right
    focal_px: float  # of the sensor's own imager, so that its errors do not depend on resolution
    disparity_noise_px: float
    disparity_step_px: float
    noise_m: float
    noise_share: float  # of the depth
    max_angle_deg: float
    min_reflectance: float
    shiny_loss: float  # the share of the readings that a mirror loses

    def measure(self, frame: Frame) -> np.ndarray:
        """NaN where there is no reading. The noise follows from the frame, and so repeats."""
        camera, exact = frame.record.camera_model, frame.depth()
        assert camera
        seed = [int(frame.entry.files[DEPTH.file][:16], 16), *frame.name.encode()]
        random = np.random.default_rng(seed)
        rays = image_rays(camera, *frame.record.size)
        with np.errstate(all="ignore"):
            depth = np.where(np.isfinite(exact) & (exact > 0), exact, np.nan).astype(np.float32)
            points = rays * depth[..., None]
            normals = frame.load(NORMALS) if frame.has(NORMALS.file) else depth_normals(points)
            facing = abs(np.einsum("...i,...i", normals, rays)) / np.linalg.norm(rays, axis=-1)
            angle_deg = np.degrees(np.arccos(facing.clip(0, 1)))
            lost = self._in_shadow(camera, points) | self._badly_lit(frame, random)
            if self.max_angle_deg < 90:
                lost |= angle_deg + _SOFT_DEG * _blotches(random, depth.shape) > self.max_angle_deg
            measured = self._with_noise(depth, random)
            in_range = (measured >= self.min_m) & (measured <= self.max_m)
            return np.where(in_range & ~lost, measured, np.nan).astype(np.float32)

    def _with_noise(self, depth: np.ndarray, random: np.random.Generator) -> np.ndarray:
        own = random.standard_normal(depth.shape, np.float32)
        depth = depth + own * (self.noise_m + self.noise_share * depth)
        if not (scale := self.focal_px * self.baseline_m):
            return depth
        disparity = scale / depth + self.disparity_noise_px * _blotches(random, depth.shape)
        if step := self.disparity_step_px:
            disparity = np.rint(disparity / step) * step
        return scale / disparity

    def _in_shadow(self, camera: CameraModel, points: np.ndarray) -> np.ndarray:
        """Where, to the projector, something further along the row has moved in front."""
        columns = camera.project(points - (self.baseline_m, 0, 0))[..., 0]
        columns += np.arange(points.shape[1]) - camera.project(points)[..., 0]
        leftmost = np.fmin.accumulate(columns[:, ::-1], axis=1)[:, ::-1]
        return columns > leftmost + 0.25

    def _badly_lit(self, frame: Frame, random: np.random.Generator) -> np.ndarray:
        """Where too little light comes back, or a shiny surface sends it elsewhere."""
        shape, (reflectance, shine) = frame.record.size[::-1], _finishes(frame)
        if frame.entry.image:
            rgb = frame.rgb()
            light, surface = _LINEAR[rgb.max(axis=2)], np.isfinite(frame.depth())
            usual = max(float(np.median(light[surface])), 1e-4) if surface.any() else 1.0
            reflectance = np.minimum(reflectance, light * max(_USUAL_REFLECTANCE / usual, 1))
            shine = np.maximum(shine, rgb.min(axis=2) >= _GLINT)
        lost = reflectance < self.min_reflectance * np.exp(0.3 * _blotches(random, shape))
        chance = 1 / (1 + np.exp(-1.702 * _blotches(random, shape)))  # nearly uniform
        return lost | (chance < self.shiny_loss * shine)


def _blotches(random: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """Standard normal noise that neighbours share, as they share a matcher's window."""
    kernel = np.array([1, 4, 6, 4, 1], np.float32) / 70**0.5
    white = random.standard_normal((shape[0] + 4, shape[1] + 4), np.float32)
    return cv2.sepFilter2D(white, -1, kernel, kernel)[2:-2, 2:-2]


def _finishes(frame: Frame) -> np.ndarray:
    """Each pixel's reflectance and shine, from 0 to 1, as far as the scenario set its actor's."""
    by_id, unknown = {}, (1.0, 0.0)
    if frame.has(records.SPAWNS):
        for spawn in frame.parse(records.SPAWNS, records.SpawnManifest, "spawns").placed:
            finish = _USUAL_FINISH | (spawn.drawn or {})
            smoothness = max(1 - finish["roughness"] / 0.6, 0)
            shine = smoothness * (0.3 + 0.7 * finish["metallic"])
            if finish.get("finish") in _CLEAR_FINISHES:
                shine = 1
            by_id[spawn.id] = _LINEAR[max(finish["color"])], shine
    if not by_id:
        return np.array(unknown)
    table = np.array([*(by_id.get(actor.id, unknown) for actor in frame.record.actors), unknown])
    return table.T[:, frame.runs(frame.inflated_identity(), things_only=False).paint()]


PRESETS = {
    "structured_light": DepthSensor(0.5, 5, 0.075, 580, 0.07, 1 / 8, 0, 0, 75, 0.01, 0.9),
    "active_stereo": DepthSensor(0.2, 10, 0.05, 425, 0.08, 1 / 32, 0, 0, 82, 0.004, 0.5),
    "time_of_flight": DepthSensor(0.3, 6, 0.02, 0, 0, 0, 0.001, 0.001, 78, 0.02, 0.8),
}


def depth_sensor(preset: str, options: Mapping[str, float]) -> DepthSensor | None:
    """None for exact depth. Raises ValueError for options that describe no sensor."""
    changed = {field_name(name): value for name, value in options.items()}
    if preset == EXACT:
        if changed:
            raise ValueError("depth_sensor_options needs a depth_sensor to change. Choose one")
        return None
    known = [field.name for field in fields(DepthSensor)]
    for name, value in changed.items():
        if name not in known:
            raise ValueError(f'depth_sensor_options has no "{name}". {suggest(name, known)}')
        most = {"max_angle_deg": 90, "min_reflectance": 1, "shiny_loss": 1}.get(name, 1e6)
        if not 0 <= value <= most:
            raise ValueError(f"depth_sensor_options has {name}={value:g}; give 0 to {most:,.0f}")
    sensor = replace(PRESETS[preset], **changed)
    if sensor.min_m >= sensor.max_m:
        raise ValueError("depth_sensor_options leaves no range. Set max_m above min_m")
    return sensor
