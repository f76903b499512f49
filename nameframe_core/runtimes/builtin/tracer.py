"""Render a snapshot: spread the kernels over the cores, and gather their work into Pixels."""

import math
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import compress

import numpy as np

from nameframe_core.dump.camera import transform
from nameframe_core.dump.rle import encode_runs
from nameframe_core.dump.runs import Runs
from nameframe_core.runtimes.builtin import kernels
from nameframe_core.runtimes.builtin.effects import add_glare, add_rain
from nameframe_core.runtimes.builtin.layout import (
    CELL_M,
    CELLS,
    EXCESS,
    CameraRays,
    Geometry,
    MaterialBuffers,
    Sky,
)
from nameframe_core.runtimes.builtin.packing import Packer, world_corners
from nameframe_core.runtimes.builtin.sampling import FIRST_SAMPLES, further_samples
from nameframe_core.runtimes.contract import Pixels, paint_identity
from nameframe_core.runtimes.srgb import to_bytes, to_linear
from nameframe_core.world.environment.light import Lamp, Light
from nameframe_core.world.snapshot import Body, Snapshot, View

KernelInputs = tuple[Geometry, MaterialBuffers, CameraRays]

_ROWS_PER_TASK = 8
_AMODAL_TASKS = 8


def _camera_rays(view: View) -> CameraRays:
    camera_to_world = np.linalg.inv(view.world_to_camera)
    right, down, corner = (camera_to_world[:3, :3] @ view.camera.ray_basis()).T
    return CameraRays(*(tuple(v.tolist()) for v in (camera_to_world[:3, 3], corner, right, down)))


def _lamp_cells(lamps: Sequence[Lamp]) -> tuple[np.ndarray, np.ndarray]:
    """Sky's `lamps` and `cell_starts`."""
    rows, cells = [], [np.zeros(0, np.int64)]
    for lamp in lamps:
        cone, reach = math.cos(math.radians(lamp.cone_deg)), lamp.reach_m
        rows.append((*lamp.position, *lamp.direction, *lamp.color, cone, reach**2))
        # The sphere through the tip and the rim of a narrow beam holds all of it.
        lead = reach / (2 * cone) if cone > 0.71 else 0.0
        centre = complex(*lamp.position[:2]) + lead * complex(*lamp.direction[:2])
        radius = lead or reach
        span = np.arange(min(math.ceil(2 * radius / CELL_M) + 1, CELLS))
        x, y = (math.floor((c - radius) / CELL_M) + span for c in (centre.real, centre.imag))
        apart = abs((x[:, None] + 0.5 + 1j * (y + 0.5)) * CELL_M - centre)
        reached = (apart < radius + 0.71 * CELL_M) | (len(span) == CELLS)
        cells.append((x[:, None] % CELLS * CELLS + y % CELLS)[reached])
    table = np.array(rows, np.float64).reshape(-1, 11).repeat([len(c) for c in cells[1:]], axis=0)
    cell = np.concatenate(cells)
    order = np.argsort(cell, kind="stable")
    return table[order], np.searchsorted(cell[order], np.arange(CELLS**2 + 1))


def _sky(light: Light, backdrop: np.ndarray | None) -> Sky:
    return Sky(
        light.to_sun,
        light.sun,
        light.sun_radius_rad,
        light.zenith,
        light.horizon,
        light.ground,
        float(light.clouds),
        float(light.rain),
        float(light.darkness),
        *_lamp_cells(light.lamps),
        np.zeros((0, 0, 3), np.float32) if backdrop is None else to_linear(backdrop),
    )


def _screen_bounds(view: View, corners: np.ndarray) -> np.ndarray:
    """Left, top, right and bottom (half-open) of the pixels that each box may touch."""
    return view.camera.box_bounds(transform(view.world_to_camera, corners), view.width, view.height)


class Tracer:
    def __init__(self, modalities: Collection[str], samples: int, workers: int) -> None:
        self._modalities, self._samples = modalities, samples
        self._pool = ThreadPoolExecutor(workers)
        self._packer = Packer()

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def _by_rows(self, height: int, work: Callable[[int, int], None]) -> None:
        tops = range(0, height, _ROWS_PER_TASK)
        list(self._pool.map(lambda top: work(top, min(top + _ROWS_PER_TASK, height)), tops))

    def prepare(self, snapshot: Snapshot) -> tuple[list[Body], np.ndarray, KernelInputs]:
        """The bodies that can matter, the pixels that each may touch, and the kernels' input."""
        corners = world_corners(snapshot.bodies)
        patches = _screen_bounds(snapshot.view, corners)
        # What is out of view still casts shadows, and shows in glass.
        matters = ((patches[:, 2:] - patches[:, :2]).min(axis=1) > 0) | ("rgb" in self._modalities)
        bodies = list(compress(snapshot.bodies, matters))
        inputs = *self._packer.pack(bodies, corners[matters]), _camera_rays(snapshot.view)
        return bodies, patches[matters], inputs

    def primary(self, view: View, inputs: KernelInputs) -> tuple[np.ndarray, np.ndarray]:
        """The body (-1 for none) and the depth at the centre of each pixel."""
        owners = np.empty((view.height, view.width), np.int32)
        depth = np.empty(owners.shape, np.float32)
        self._by_rows(view.height, lambda a, b: kernels.trace_primary(*inputs, a, b, owners, depth))
        return owners, depth

    def render(self, snapshot: Snapshot) -> Pixels:
        bodies, patches, inputs = self.prepare(snapshot)
        owners, depth = self.primary(snapshot.view, inputs)
        seen = np.zeros(len(bodies) + 1, bool)
        seen[owners] = True
        wants = self._modalities
        return Pixels(
            identity=paint_identity(bodies, owners),
            rgb=self._rgb(snapshot, inputs, owners, depth) if "rgb" in wants else None,
            depth=depth if "depth" in wants else None,
            amodal=self.amodal(bodies, patches, inputs, owners) if "amodal" in wants else None,
            visible_actors=int(seen[:-1].sum()),
        )

    def amodal(
        self, bodies: list[Body], patches: np.ndarray, inputs: KernelInputs, owners: np.ndarray
    ) -> dict[int, str]:
        is_thing = np.array([body.is_thing for body in bodies], bool)
        things = np.c_[np.arange(len(bodies)), patches][is_thing]
        shares = np.array_split(things, _AMODAL_TASKS)
        found = self._pool.map(lambda share: kernels.trace_amodal(*inputs, share, owners), shares)
        body, x, top, bottom = np.concatenate(list(found)).reshape(-1, 4).T.astype(np.int32)
        masks = encode_runs(Runs(owners.shape[1], owners.shape[0], body, x, top, bottom))
        return {bodies[n].actor.id: m for n, m in zip(np.unique(body).tolist(), masks, strict=True)}

    def _rgb(
        self, snapshot: Snapshot, inputs: KernelInputs, owners: np.ndarray, depth: np.ndarray
    ) -> np.ndarray:
        light, shape = snapshot.light, depth.shape
        sky = _sky(light, snapshot.backdrop)
        total = np.zeros((*shape, EXCESS + (3 if light.darkness else 0)), np.float32)
        counts, variance = np.zeros(shape, np.float32), np.empty(shape, np.float32)

        def add(samples: np.ndarray, wanted: np.ndarray) -> None:
            self._by_rows(
                shape[0],
                lambda a, b: kernels.trace_color(
                    *inputs, sky, a, b, samples, wanted, total, variance
                ),
            )
            np.add(counts, len(samples), out=counts, where=wanted)

        add(FIRST_SAMPLES, np.ones(shape, bool))
        for samples, wanted in further_samples(variance, self._samples):
            add(samples, wanted)
        image = np.empty((*shape, 3), np.float32)
        self._by_rows(
            shape[0],
            lambda a, b: kernels.resolve(inputs[2], a, b, owners, depth, counts, total, image),
        )
        if light.darkness:
            add_glare(image, total[..., EXCESS:] / counts[..., None])
        if light.rain:
            add_rain(image, depth, snapshot)
        return to_bytes(image)
