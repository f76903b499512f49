"""Render a snapshot: spread the kernels over the cores, and gather their work into Pixels."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import compress

import numpy as np

from nameframe_core.dump.camera import transform
from nameframe_core.dump.modalities import FLOW, FLOW_OCCLUSION, NORMALS
from nameframe_core.dump.rle import encode_runs
from nameframe_core.dump.runs import Runs
from nameframe_core.runtimes.builtin import kernels
from nameframe_core.runtimes.builtin.camera import camera_rays
from nameframe_core.runtimes.builtin.color import Deferred, Film, KernelInputs, can_defer
from nameframe_core.runtimes.builtin.exposure import Slice, joined_runs, slice_count, slices
from nameframe_core.runtimes.builtin.flow import near_outlines, pack_motion, project_flow
from nameframe_core.runtimes.builtin.layout import (
    CELL_M,
    CELLS,
    Sky,
)
from nameframe_core.runtimes.builtin.packing import Packer, world_corners
from nameframe_core.runtimes.builtin.weather import add_weather
from nameframe_core.runtimes.contract import Pixels, paint_identity
from nameframe_core.runtimes.srgb import to_bytes, to_linear
from nameframe_core.world.environment.light import Lamp, Light
from nameframe_core.world.instants import Interpolation
from nameframe_core.world.snapshot import Body, Exposure, Snapshot, View

Prepared = tuple[list[Body], np.ndarray, KernelInputs]

_ROWS_PER_TASK = 8
_AMODAL_TASKS = 8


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


def _rotation(view: View) -> np.ndarray:
    return view.world_to_camera[:3, :3].reshape(1, 9).copy()


@dataclass(frozen=True)
class _Hits:
    """What the ray through each pixel's centre finds. An array that is not wanted is empty."""

    owners: np.ndarray  # the body, or -1
    depth: np.ndarray
    normals: np.ndarray
    points: np.ndarray  # where it is at another instant, in the axes that the camera then has

    @classmethod
    def empty(cls, view: View, normals: bool = False, points: bool = False) -> "_Hits":
        height, width = shape = view.height, view.width
        return cls(
            np.empty(shape, np.int32),
            np.empty(shape, np.float32),
            np.empty((height * normals, width, 3), np.float32),
            np.empty((height * points, width, 3)),
        )


class Tracer:
    def __init__(self, modalities: Collection[str], samples: int, workers: int) -> None:
        self._modalities, self._samples = modalities, samples
        self._pool = ThreadPoolExecutor(workers)
        self._packer, self._deferred = Packer(), Deferred(self._by_rows)
        self._latest: tuple[Snapshot, Prepared] | None = None

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def _by_rows(
        self, rows: range, work: Callable[[int, int], None], step: int = _ROWS_PER_TASK
    ) -> None:
        list(self._pool.map(lambda top: work(top, min(top + step, rows.stop)), rows[::step]))

    def prepare(self, snapshot: Snapshot) -> Prepared:
        """The bodies that can matter, the pixels that each may touch, and the kernels' input.

        They are valid until another snapshot is prepared. Flow prepares the next frame's early.
        """
        if self._latest:
            latest, prepared = self._latest
            if latest.bodies is snapshot.bodies and latest.view is snapshot.view:
                return prepared
        self._latest, corners = None, world_corners(snapshot.bodies)
        patches = _screen_bounds(snapshot.view, corners)
        # What is out of view still casts shadows, and shows in glass.
        matters = ((patches[:, 2:] - patches[:, :2]).min(axis=1) > 0) | ("rgb" in self._modalities)
        bodies = list(compress(snapshot.bodies, matters))
        inputs = *self._packer.pack(bodies, corners[matters]), camera_rays(snapshot.view)
        self._latest = snapshot, (bodies, patches[matters], inputs)
        return self._latest[1]

    def primary(self, view: View, inputs: KernelInputs) -> tuple[np.ndarray, np.ndarray]:
        """The body (-1 for none) and the depth at the centre of each pixel."""
        hits = _Hits.empty(view)
        self._primary(inputs, hits, range(view.height))
        return hits.owners, hits.depth

    def _primary(self, inputs: KernelInputs, hits: _Hits, rows: range) -> None:
        outputs = hits.owners, hits.depth
        self._by_rows(rows, lambda a, b: kernels.trace_primary(*inputs, a, b, *outputs))

    def _trace(self, snapshot: Snapshot, hits: _Hits, rows: range, then: Snapshot | None) -> None:
        """Fill some rows. `then` is the instant of the `points`."""
        bodies, _, inputs = self.prepare(snapshot)
        if not (then or len(hits.normals)):
            return self._primary(inputs, hits, rows)
        firsts, outputs = self._packer.first_vertex, vars(hits).values()
        motion = pack_motion(snapshot, bodies if then else (), firsts, then or snapshot)
        given = *inputs, _rotation(snapshot.view), motion
        return self._by_rows(rows, lambda a, b: kernels.trace_surfaces(*given, a, b, *outputs))

    def render(self, snapshot: Snapshot) -> Pixels:
        wants, view = self._modalities, snapshot.view
        then = snapshot.following if FLOW.name in wants else None
        hits = _Hits.empty(view, NORMALS.name in wants, then is not None)
        shape, is_blurred = hits.owners.shape, snapshot.exposure is not None
        sky = _sky(snapshot.light, snapshot.backdrop) if "rgb" in wants else None
        film, image, runs = None, None, []
        if sky and (is_blurred or not can_defer(sky, self._samples, shape)):
            film = Film(sky, np.ones(shape, bool), self._samples, self._by_rows, is_blurred)
        elif sky:
            inputs = self.prepare(snapshot)[2]
            image = self._deferred.render(inputs, sky, hits.owners, hits.depth)
        for moment, part in self._slices(snapshot):
            bodies, patches, inputs = self.prepare(moment)
            if part.read and (then or len(hits.normals) or image is None):
                self._trace(moment, hits, part.read, then)
            if part.read and "amodal" in wants:
                band = patches.copy()
                band[:, 1::2] = band[:, 1::2].clip(part.read.start, part.read.stop)
                runs.append(self._amodal_runs(bodies, band, inputs, hits.owners))
            if film:
                film.expose(inputs, part.shutter, part.exposed)
        seen = np.zeros(len(bodies) + 1, bool)
        seen[hits.owners] = True
        if film:
            image = np.empty((*shape, 3), np.float32)
            film.develop(camera_rays(view), hits.owners, hits.depth, image)
        if image is not None:
            add_weather(image, hits.depth, snapshot)
        extra = {NORMALS.name: hits.normals} if len(hits.normals) else {}
        return Pixels(
            identity=paint_identity(bodies, hits.owners),
            rgb=None if image is None else to_bytes(image),
            depth=hits.depth if "depth" in wants else None,
            amodal=_encode_amodal(bodies, runs, hits.owners) if runs else None,
            visible_actors=int(seen[:-1].sum()),
            extra=extra | (self._flow(then, bodies, hits) if then else {}),
        )

    def _slices(self, snapshot: Snapshot) -> Iterator[tuple[Snapshot, Slice]]:
        """The world in each slice of the exposure. There is only one if nothing moves."""
        exposure, view = snapshot.exposure or Exposure(), snapshot.view
        world = Interpolation(snapshot)
        count = 1
        if "rgb" in self._modalities and not world.is_still:
            half_s = (exposure.time_s + exposure.readout_s) / 2
            count = slice_count(
                sum(self._motion_px(snapshot, world.at(s)) for s in (-half_s, half_s))
            )
        return ((world.at(part.offset_s), part) for part in slices(exposure, count, view.height))

    def _motion_px(self, snapshot: Snapshot, then: Snapshot) -> float:
        """How far the fastest pixel goes, of those that stay in the image; or else any way."""
        hits = _Hits.empty(snapshot.view, points=True)
        self._trace(snapshot, hits, range(snapshot.view.height), then)
        flow, leaves = project_flow(then.view, hits.points, 0)
        return float(snapshot.view.width if leaves.all() else np.hypot(*flow[~leaves].T).max())

    def _flow(self, then: Snapshot, bodies: list[Body], hits: _Hits) -> dict[str, np.ndarray]:
        (later, _, inputs), points, shape = self.prepare(then), hits.points, hits.owners.shape
        flow, hidden = np.empty((*shape, 2), np.float32), np.empty(shape, bool)
        occlude = partial(kernels.trace_occlusion, *inputs, _rotation(then.view))

        def fill(top: int, bottom: int) -> None:
            rows = slice(top, bottom)
            flow[rows], hidden[rows] = project_flow(then.view, points[rows], top)
            occlude(points[rows], hits.owners[:0], hidden[rows])

        self._by_rows(range(shape[0]), fill, 4 * _ROWS_PER_TASK)
        places, centres = near_outlines(then.view, points, flow, hits.owners, hidden)
        numbers = {body.actor.id: number for number, body in enumerate(later)}
        renumbered = np.array([*(numbers.get(body.actor.id, -1) for body in bodies), -1], np.int32)
        covered = np.zeros((1, len(places)), bool)
        occlude(centres[None], renumbered[hits.owners.flat[places]][None], covered)
        hidden.flat[places] = covered[0]
        return {FLOW.name: flow, FLOW_OCCLUSION.name: hidden}

    def amodal(
        self, bodies: list[Body], patches: np.ndarray, inputs: KernelInputs, owners: np.ndarray
    ) -> dict[int, str]:
        return _encode_amodal(bodies, [self._amodal_runs(bodies, patches, inputs, owners)], owners)

    def _amodal_runs(
        self, bodies: list[Body], patches: np.ndarray, inputs: KernelInputs, owners: np.ndarray
    ) -> np.ndarray:
        is_thing = np.array([body.is_thing for body in bodies], bool)
        things = np.c_[np.arange(len(bodies)), patches][is_thing]
        shares = np.array_split(things, _AMODAL_TASKS)
        found = self._pool.map(lambda share: kernels.trace_amodal(*inputs, share, owners), shares)
        return np.concatenate(list(found)).reshape(-1, 4)


def _encode_amodal(
    bodies: list[Body], bands: list[np.ndarray], owners: np.ndarray
) -> dict[int, str]:
    height, width = owners.shape
    if len(bands) > 1:
        runs = joined_runs(width, height, np.concatenate(bands))
    else:
        runs = Runs(width, height, *bands[0].T.astype(np.int32))
    ids = [bodies[number].actor.id for number in np.unique(runs.owner).tolist()]
    return dict(zip(ids, encode_runs(runs), strict=True))
