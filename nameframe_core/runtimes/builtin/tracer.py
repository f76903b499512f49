"""Render a snapshot: spread the kernels over the cores, and gather their work into Pixels."""

from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np

from nameframe_core.dump.camera import pixel_bounds, project_box, transform
from nameframe_core.dump.colors import linear_to_srgb
from nameframe_core.dump.rle import encode_patch
from nameframe_core.runtimes.builtin import kernels
from nameframe_core.runtimes.builtin.layout import Geometry, Lens, Paint, Sky
from nameframe_core.runtimes.builtin.packing import pack_bodies, world_corners
from nameframe_core.runtimes.contract import Pixels
from nameframe_core.world.snapshot import Snapshot, View

_ROWS_PER_TASK = 8
# Every pixel gets these: x and y on a rotated grid, then two numbers for the light's directions.
_FIRST_SAMPLES = np.array([[1, 5, 1, 3], [3, 1, 5, 1], [5, 7, 7, 5], [7, 3, 3, 7]]) / 8
_LEVELS = 1 << 14
_TO_SRGB = np.rint(255 * linear_to_srgb(np.arange(_LEVELS + 1) / _LEVELS)).astype(np.uint8)


def _further_samples(count: int) -> np.ndarray:
    """Evenly spread samples, for pixels at the edge of an object or a shadow."""
    n = np.arange(count) + 0.5
    steps = [n / max(count, 1), n * 0.6180339887, n * 0.7548776662, n * 0.5698402910]
    return np.stack(steps, axis=1) % 1


def _lens(view: View) -> Lens:
    camera_to_world = np.linalg.inv(view.world_to_camera)
    right, down, corner = (camera_to_world[:3, :3] @ np.linalg.inv(view.K)).T
    return Lens(*(tuple(v.tolist()) for v in (camera_to_world[:3, 3], corner, right, down)))


class Tracer:
    def __init__(self, modalities: Collection[str], samples: int, workers: int) -> None:
        self._modalities, self._samples = modalities, samples
        self._pool = ThreadPoolExecutor(workers)

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def _by_rows(self, height: int, work: Callable[[int, int], None]) -> None:
        tops = range(0, height, _ROWS_PER_TASK)
        list(self._pool.map(lambda top: work(top, min(top + _ROWS_PER_TASK, height)), tops))

    def render(self, snapshot: Snapshot) -> Pixels:
        view = snapshot.view
        corners = np.array([world_corners(body) for body in snapshot.bodies])
        setting = *pack_bodies(snapshot.bodies, corners), _lens(view)
        bodies = np.empty((view.height, view.width), np.int32)
        depth = np.empty(bodies.shape, np.float32)
        self._by_rows(view.height, lambda a, b: kernels.primary(*setting, a, b, bodies, depth))
        colors = np.array([*(body.actor.color for body in snapshot.bodies), (0, 0, 0)], np.uint8)
        seen = np.zeros(len(colors), bool)
        seen[bodies] = True
        wants = self._modalities
        return Pixels(
            identity=colors.take(bodies, axis=0),  # no body is -1, which takes the last: black
            rgb=self._rgb(snapshot, setting) if "rgb" in wants else None,
            depth=depth if "depth" in wants else None,
            amodal=self._amodal(snapshot, setting, corners, bodies) if "amodal" in wants else None,
            visible_actors=int(seen[:-1].sum()),
        )

    def _amodal(
        self,
        snapshot: Snapshot,
        setting: tuple[Geometry, Paint, Lens],
        corners: np.ndarray,
        bodies: np.ndarray,
    ) -> dict[int, str]:
        view = snapshot.view

        def mask(body: int) -> str | None:
            outline = project_box(view.K, transform(view.world_to_camera, corners[body]))
            left, top, right, bottom = pixel_bounds(outline, view.width, view.height)
            patch = np.empty((bottom - top, right - left), bool)
            kernels.alone(*setting, body, left, top, bodies, patch)
            return encode_patch(patch, left, top, view.width, view.height)

        things = [number for number, body in enumerate(snapshot.bodies) if body.is_thing]
        masks = zip(things, self._pool.map(mask, things), strict=True)
        return {snapshot.bodies[number].actor.id: counts for number, counts in masks if counts}

    def _rgb(self, snapshot: Snapshot, setting: tuple[Geometry, Paint, Lens]) -> np.ndarray:
        light, shape = snapshot.light, (snapshot.view.height, snapshot.view.width)
        sky = Sky(
            light.to_sun,
            light.sun,
            light.sun_radius_rad,
            light.zenith,
            light.horizon,
            light.ground,
            float(light.clouds),
        )
        total, uneven = np.zeros((*shape, 3), np.float32), np.zeros(shape, np.uint8)

        def add(samples: np.ndarray, wanted: np.ndarray) -> None:
            self._by_rows(
                shape[0],
                lambda a, b: kernels.colour(*setting, sky, a, b, samples, wanted, total, uneven),
            )

        add(_FIRST_SAMPLES, np.ones(shape, np.uint8))
        # Neighbours too: a few samples can agree by chance in a soft shadow, and leave a speck.
        refined = cv2.dilate(uneven, np.ones((3, 3), np.uint8))
        add(_further_samples(self._samples - len(_FIRST_SAMPLES)), refined)
        gain = np.where(refined, _LEVELS / self._samples, _LEVELS / len(_FIRST_SAMPLES))
        return _TO_SRGB.take((total * gain.astype(np.float32)[..., None] + 0.5).astype(np.uint16))
