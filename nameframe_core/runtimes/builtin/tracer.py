"""Render a snapshot: run the kernels on a device, and gather their work into Pixels."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import compress

import numpy as np

from nameframe_core.dump.camera import transform
from nameframe_core.dump.modalities import FLOW, FLOW_OCCLUSION, NORMALS
from nameframe_core.runtimes import srgb
from nameframe_core.runtimes.builtin import truth
from nameframe_core.runtimes.builtin.amodal import amodal_runs, encode_amodal
from nameframe_core.runtimes.builtin.camera import camera_rays
from nameframe_core.runtimes.builtin.color import Film, PathFilm
from nameframe_core.runtimes.builtin.deferred import Deferred, can_defer
from nameframe_core.runtimes.builtin.denoising import Denoiser
from nameframe_core.runtimes.builtin.device import Device
from nameframe_core.runtimes.builtin.environment import Environment
from nameframe_core.runtimes.builtin.exposure import Slice, slice_count, slices
from nameframe_core.runtimes.builtin.flow import near_outlines, pack_motion, project_flow
from nameframe_core.runtimes.builtin.layout import KernelInputs, Sky
from nameframe_core.runtimes.builtin.packing import Packer, world_corners
from nameframe_core.runtimes.builtin.pixels import encode, paint
from nameframe_core.runtimes.builtin.weather import add_weather
from nameframe_core.runtimes.contract import Pixels
from nameframe_core.world.instants import Interpolation
from nameframe_core.world.snapshot import Body, Exposure, Snapshot, View

Prepared = tuple[list[Body], np.ndarray, KernelInputs]

_FLOW_ROWS_PER_TASK = 32
_NO_HINTS = np.zeros((0, 0, 2), np.int32)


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
    def empty(
        cls, device: Device, view: View, normals: bool = False, points: bool = False
    ) -> "_Hits":
        height, width = shape = view.height, view.width
        return cls(
            device.empty(shape, np.int32),
            device.empty(shape, np.float32),
            device.empty((height * normals, width, 3), np.float32),
            device.empty((height * points, width, 3), np.float64),
        )


class Tracer:
    def __init__(
        self, modalities: Collection[str], samples: int, device: Device | int, quality: str = "fast"
    ) -> None:
        """A number for `device` is that of the CPU's cores."""
        self._modalities, self._samples = modalities, samples
        self._device = device = device if isinstance(device, Device) else Device(device)
        is_realistic = quality == "realistic" and "rgb" in modalities
        self._denoiser = Denoiser(device) if is_realistic else None
        self._packer, self._environment = Packer(device), Environment(device, is_realistic)
        self._deferred, self._to_bytes = Deferred(device, samples), device.put(srgb.TO_BYTES)
        self._latest: tuple[Snapshot, Prepared] | None = None

    def close(self) -> None:
        self._device.close()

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
        camera = self._device.put(camera_rays(snapshot.view))
        inputs = *self._packer.pack(bodies, corners[matters]), camera
        self._latest = snapshot, (bodies, patches[matters], inputs)
        return self._latest[1]

    def primary(self, view: View, inputs: KernelInputs) -> tuple[np.ndarray, np.ndarray]:
        """The body (-1 for none) and the depth at the centre of each pixel."""
        device, hits = self._device, _Hits.empty(self._device, view)
        outputs = hits.owners, hits.depth
        device.run(
            truth.trace_primary, range(view.height), view.width, *inputs, _NO_HINTS, *outputs
        )
        return device.get(hits.owners), device.get(hits.depth)

    def _trace(
        self,
        snapshot: Snapshot,
        hits: _Hits,
        rows: range,
        then: Snapshot | None,
        hints: np.ndarray = _NO_HINTS,
    ) -> None:
        """Fill some rows. `then` is the instant of the `points`."""
        (bodies, _, inputs), view, run = self.prepare(snapshot), snapshot.view, self._device.run
        if not (then or len(hits.normals)):
            return run(
                truth.trace_primary, rows, view.width, *inputs, hints, hits.owners, hits.depth
            )
        firsts, outputs = self._packer.first_vertex, vars(hits).values()
        motion = pack_motion(snapshot, bodies if then else (), firsts, then or snapshot)
        return run(
            truth.trace_surfaces, rows, view.width, *inputs, _rotation(view), motion, *outputs
        )

    def _film(self, sky: Sky, shape: tuple[int, ...], is_blurred: bool) -> Film | PathFilm | None:
        """None if the frame is left to deferred shading."""
        if self._denoiser:
            return PathFilm(self._device, sky, shape, self._samples, self._denoiser)
        if not is_blurred and can_defer(self._device, sky, self._samples, shape):
            return None
        wanted = self._device.put(np.ones(shape, np.uint8))
        return Film(self._device, sky, wanted, self._samples, is_blurred)

    def render(self, snapshot: Snapshot) -> Pixels:
        wants, view, device = self._modalities, snapshot.view, self._device
        then = snapshot.following if FLOW.name in wants else None
        hits = _Hits.empty(device, view, NORMALS.name in wants, then is not None)
        shape, is_blurred = hits.owners.shape, snapshot.exposure is not None
        sky = self._environment.sky(snapshot) if "rgb" in wants else None
        film, image, runs = self._film(sky, shape, is_blurred) if sky else None, None, []
        for moment, part in self._slices(snapshot):
            bodies, patches, inputs = self.prepare(moment)
            hints = self._deferred.cover(inputs, *shape) if sky and not film else _NO_HINTS
            if part.read:
                self._trace(moment, hits, part.read, then, hints)
            if part.read and "amodal" in wants:
                band = patches.copy()
                band[:, 1::2] = band[:, 1::2].clip(part.read.start, part.read.stop)
                runs.append(amodal_runs(device, bodies, band, inputs, hits.owners))
            if film:
                film.expose(inputs, part.shutter, part.exposed)
        if film:
            image = device.empty((*shape, 3), np.float32)
            image = film.develop(camera_rays(view), hits.owners, hits.depth, image)
        elif sky:
            image = self._deferred.render(inputs, sky, hits.owners, hits.depth)
        (identity, visible), depth = self._identity(bodies, hits.owners), device.get(hits.depth)
        extra = {NORMALS.name: device.get(hits.normals)} if len(hits.normals) else {}
        return Pixels(
            identity=identity,
            rgb=None if image is None else self._rgb(image, depth, snapshot),
            depth=depth if "depth" in wants else None,
            amodal=encode_amodal(bodies, runs, shape) if runs else None,
            visible_actors=visible,
            extra=extra | (self._flow(then, bodies, hits) if then else {}),
        )

    def _identity(self, bodies: list[Body], owners: np.ndarray) -> tuple[np.ndarray, int]:
        """The image, and the number of bodies that show in it."""
        device, (height, width) = self._device, owners.shape
        colors = np.array([(0, 0, 0), *(body.actor.color for body in bodies)], np.uint8)
        image, seen = (
            device.empty((height, width, 3), np.uint8),
            device.put(np.zeros(len(colors), np.uint8)),
        )
        device.run(paint, range(height), width, owners, colors, image, seen)
        return device.get(image), int(device.get(seen)[1:].sum())

    def _rgb(self, image: np.ndarray, depth: np.ndarray, snapshot: Snapshot) -> np.ndarray:
        device, light, (height, width) = self._device, snapshot.light, depth.shape
        if light.fog_per_m or light.glare or light.rain:
            add_weather(image := device.get(image), depth, snapshot)
        rgb = device.empty(image.shape, np.uint8)
        device.run(encode, range(height), width, image, self._to_bytes, rgb)
        return device.get(rgb)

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
        hits = _Hits.empty(self._device, snapshot.view, points=True)
        self._trace(snapshot, hits, range(snapshot.view.height), then)
        flow, leaves = project_flow(then.view, self._device.get(hits.points), 0)
        return float(snapshot.view.width if leaves.all() else np.hypot(*flow[~leaves].T).max())

    def _flow(self, then: Snapshot, bodies: list[Body], hits: _Hits) -> dict[str, np.ndarray]:
        (later, _, inputs), device = self.prepare(then), self._device
        points, owners = device.get(hits.points), device.get(hits.owners)
        flow, hidden = np.empty((*owners.shape, 2), np.float32), np.empty(owners.shape, bool)

        def project(top: int, bottom: int) -> None:
            flow[top:bottom], hidden[top:bottom] = project_flow(then.view, points[top:bottom], top)

        def occluded(ends: np.ndarray, own: np.ndarray, known: np.ndarray) -> np.ndarray:
            given, known = (*inputs, _rotation(then.view), ends, own), device.put(known)
            device.run(truth.trace_occlusion, range(len(known)), known.shape[1], *given, known)
            return device.get(known)

        device.by_rows(range(len(owners)), project, _FLOW_ROWS_PER_TASK)
        hidden = occluded(hits.points, owners[:0], hidden)
        places, centres = near_outlines(then.view, points, flow, owners, hidden)
        numbers = {body.actor.id: number for number, body in enumerate(later)}
        renumbered = np.array([*(numbers.get(body.actor.id, -1) for body in bodies), -1], np.int32)
        own, unknown = (
            renumbered[owners.flat[places]].reshape(1, len(places)),
            np.zeros((1, len(places)), bool),
        )
        hidden.flat[places] = occluded(centres.reshape(1, len(places), 3), own, unknown)[0]
        return {FLOW.name: flow, FLOW_OCCLUSION.name: hidden}

    def amodal(
        self, bodies: list[Body], patches: np.ndarray, inputs: KernelInputs, owners: np.ndarray
    ) -> dict[int, str]:
        runs = amodal_runs(self._device, bodies, patches, inputs, owners)
        return encode_amodal(bodies, [runs], owners.shape)
