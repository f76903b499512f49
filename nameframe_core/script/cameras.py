"""A script's cameras: what they see at a step, and the recording of that in a dump."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from nameframe_core.base.errors import InputError
from nameframe_core.dump import records
from nameframe_core.dump.images import decode_image
from nameframe_core.dump.lenses import lens_fields
from nameframe_core.dump.reader import Dump, Frame
from nameframe_core.dump.records import Entry, Header, ObjectClass
from nameframe_core.dump.writer import DumpWriter
from nameframe_core.runtimes.contract import Pixels, Runtime
from nameframe_core.runtimes.effects import image_file
from nameframe_core.runtimes.frames import as_listed, frame_entry, frame_files, required_features
from nameframe_core.script import arguments
from nameframe_core.script.actors import Actor
from nameframe_core.script.arguments import Point
from nameframe_core.script.labelled import LabelledImage
from nameframe_core.world.cameras import CameraRig
from nameframe_core.world.framing import framed
from nameframe_core.world.instants import with_motion
from nameframe_core.world.plan import CameraPlan
from nameframe_core.world.simulation import Simulation
from nameframe_core.world.snapshot import Snapshot

_Step = tuple[Snapshot, np.ndarray | None]  # with the pose of the camera's carrier


def script_header(
    name: str, classes: tuple[ObjectClass, ...], cameras: Sequence[CameraPlan]
) -> Header:
    return Header(
        format_version=records.FORMAT_VERSION,
        name=name,
        complete=False,
        frames=0,
        source=records.Source(kind="script"),
        classes=classes,
        requires=required_features(cameras),
    )


@dataclass(frozen=True)
class _FrameInMemory(Frame):
    files: dict[str, bytes]

    def read(self, file: str) -> bytes:
        return self.files[file]


class Shot(LabelledImage):
    """All that a camera saw at one instant, from `Camera.read`. Images are height x width.

    Attributes
    ----------
    rgb : uint8, with three channels.
    depth : Metres along the view axis, or a fisheye's ray, with inf for sky.
    K, world_to_camera : The 3 x 3 intrinsics and the 4 x 4 pose: x right, y down, z forward.
    distortion, fisheye : The coefficients of the camera's lens, or None.
    time_s : The world's time.

    Examples
    --------
    >>> shot = camera.read()
    >>> distances = [np.median(shot.depth[label.mask]) for label in shot.labels]
    """

    def __init__(
        self, snapshot: Snapshot, pixels: Pixels, classes: tuple[ObjectClass, ...]
    ) -> None:
        assert snapshot.time_s is not None and pixels.rgb is not None
        self._snapshot, self._pixels = as_listed(snapshot, pixels), pixels
        lens = lens_fields(snapshot.view.camera)
        features = {"requires": (*lens, records.ROLLING_SHUTTER)}
        self._header = script_header("shot", classes, ()).model_copy(update=features)
        self.time_s: float = snapshot.time_s
        self.K: np.ndarray = snapshot.view.K
        self.distortion: tuple[float, ...] | None = lens.get("distortion")
        self.fisheye: tuple[float, ...] | None = lens.get("fisheye")
        self.world_to_camera: np.ndarray = snapshot.view.world_to_camera
        self.rgb: np.ndarray = pixels.rgb
        if snapshot.effects:
            self.rgb = decode_image(image_file(pixels.rgb, snapshot.effects)[1])
        self.depth: np.ndarray | None = pixels.depth

    @cached_property
    def _frame(self) -> Frame:  # type: ignore[override]
        files = frame_files(self._snapshot, replace(self._pixels, rgb=None))
        entry = Entry(frame="shot", files=dict.fromkeys(files, ""))
        return _FrameInMemory(Dump(Path(), self._header, "shot"), entry, files)

    def _drawn(self, rgb: np.ndarray | None = None) -> np.ndarray:
        return super()._drawn(self.rgb)


class Camera:
    """A camera, from `World.camera`. `name` is its stream's in a recording.

    Examples
    --------
    >>> camera.place((9, 0, 6), look_at=(0, 0, 0))
    >>> rgb = camera.read().rgb
    """

    def __init__(
        self,
        simulation: Simulation,
        runtime: Callable[[], Runtime],
        plan: CameraPlan,
        carrier: "Actor | Camera | None",
        optics: Mapping[str, Any],
    ) -> None:
        self._simulation, self._runtime, self._optics = simulation, runtime, optics
        self._parent: Camera | None = None
        self._carrier: Actor | None
        self._carries = False
        if isinstance(carrier, Camera):
            self._parent, self._carrier, carrier._carries = carrier, carrier._carrier, True
        else:
            self._carrier = carrier
        seed = simulation.plan.seed
        self._rig = framed(CameraRig.drawn(plan, seed, 0, f"cameras.{plan.name}"), simulation, seed)
        self._steps: dict[int, _Step] = {}  # the last two, if its shutter is open for a time
        self.name: str = plan.name

    def place(self, position: Point, look_at: Point) -> None:
        """Move it. Both points are (x, y, z), in its carrier's axes if it has one."""
        fields = arguments.aim(position, look_at)
        plan, _ = arguments.compiled(self._runtime().capabilities, camera=fields)
        moved = self._rig.plan.model_copy(update={"path": plan.camera.path, "orbit": None})
        self._rig = CameraRig.drawn(moved, self._simulation.plan.seed, 0, f"cameras.{self.name}")

    def _on_rig(self) -> CameraRig:
        if self._parent is None:
            return replace(self._rig, rig=self.name if self._carries else None)
        parent = self._parent._on_rig()
        own = {"effects": self._rig.effects, "exposure": self._rig.exposure}
        taken: dict[str, Any] = {name: v or getattr(parent, name) for name, v in own.items()}
        return replace(self._rig, parent=parent, rig=parent.rig, **taken)

    def _observe(self) -> _Step:
        simulation, carrier = self._simulation, self._carrier._state if self._carrier else None
        snapshot = simulation.snapshot(self._on_rig(), carrier, simulation.steps)
        return snapshot, carrier.to_world_at(simulation.time_s) if carrier else None

    def _note_step(self) -> None:
        """Called on both sides of a tick's last step, whose motion an open shutter shows."""
        exposure, now = self._on_rig().exposure, self._simulation.steps
        if exposure.keys() & {"time_s", "readout_s"} and (not self._carrier or self._carrier.alive):
            self._steps = {n: s for n, s in self._steps.items() if n == now - 1}
            self._steps[now] = self._observe()

    def _step_before(self, now: Snapshot) -> Snapshot:
        """What was put somewhere at once since the tick, an actor or this camera, did not move."""
        simulation = self._simulation
        ticked = self._steps.get(simulation.steps)
        if not (ticked and (found := self._steps.get(simulation.steps - 1))):
            simulation.steps -= 1  # only what has a velocity or a path was elsewhere then
            try:
                return self._observe()[0]
            finally:
                simulation.steps += 1
        before, carried = found
        then = {body.actor.id: body.mesh_to_world for body in ticked[0].bodies}
        jumped = {
            b.actor.id
            for b in now.bodies
            if not np.array_equal(b.mesh_to_world, then.get(b.actor.id, 0))
        }
        if self._carrier and self._carrier.id in jumped:
            carried = self._observe()[1]
        return replace(
            before,
            view=self._on_rig().view(before.time_s or 0, carried),
            bodies=tuple(body for body in before.bodies if body.actor.id not in jumped),
        )

    def read(self) -> Shot:
        """Render the present step. Raises `InputError` if its carrier has been destroyed."""
        simulation, rig = self._simulation, self._on_rig()
        around, effects = {0: self._observe()[0]}, dict(rig.effects)
        if rig.exposure.keys() & {"time_s", "readout_s"}:
            around[-1] = self._step_before(around[0])
        if "noise" in effects:
            random = simulation.random(f"noise.{self.name}.{simulation.steps}")
            effects["noise_seed"] = int(random.integers(2**31))
        drawn = rig.orbit | effects | {f"exposure_{k}": v for k, v in rig.exposure.items()}
        snapshot = with_motion(simulation.plan, around, rig.exposure, simulation.plan.step_s or 0)
        snapshot = replace(snapshot, effects=effects, environment=snapshot.environment | drawn)
        return Shot(snapshot, self._runtime().render(snapshot), simulation.plan.classes)


class Recording:
    """A dump that `World.record` is writing: one sequence, with a stream for each camera."""

    def __init__(self, writer: DumpWriter, header: Header, cameras: Sequence[Camera]) -> None:
        self._writer, self._header, self._cameras = writer, header, cameras
        self._open = True

    def add(self) -> list[Shot]:
        """Store what each camera sees now, and return the shots in the cameras' order.

        Raises `InputError` after the `with` block, or if a new class was spawned within it.
        """
        if not self._open:
            raise InputError("The recording has ended. Call add() inside its `with` block.")
        step, shots = self._writer.done // len(self._cameras), [c.read() for c in self._cameras]
        if new := [c for c in shots[0]._header.classes if c not in self._header.classes]:
            raise InputError(
                f'The class "{new[0].name}" is new since the recording began. Spawn one before.'
            )
        for camera, shot in zip(self._cameras, shots, strict=True):
            name = camera.name if len(shots) > 1 else None
            entry = frame_entry(self._writer.done, replace(shot._snapshot, step=step, camera=name))
            self._writer.add(entry, frame_files(shot._snapshot, shot._pixels))
        return shots
