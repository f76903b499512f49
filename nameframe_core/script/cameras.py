"""A script's cameras: what they see at a step, and the recording of that in a dump."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from nameframe_core.base.errors import InputError
from nameframe_core.derive.label.instances import label_identity
from nameframe_core.derive.label.settings import LabelRules
from nameframe_core.dump import records
from nameframe_core.dump.lenses import lens_fields
from nameframe_core.dump.reader import Dump, Frame
from nameframe_core.dump.records import Entry, Header, ObjectClass
from nameframe_core.dump.rle import decode_mask
from nameframe_core.dump.writer import DumpWriter
from nameframe_core.runtimes.contract import Pixels, Runtime
from nameframe_core.runtimes.frames import frame_entry, frame_files, required_features
from nameframe_core.script import arguments
from nameframe_core.script.actors import Actor
from nameframe_core.script.arguments import Point
from nameframe_core.world.cameras import CameraRig
from nameframe_core.world.plan import CameraPlan
from nameframe_core.world.simulation import Simulation
from nameframe_core.world.snapshot import Snapshot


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
class Label:
    """One visible thing, as `nameframe label` would keep it.

    Attributes
    ----------
    actor_id, class_name : Of the `Actor`.
    box_xywh, area : Of its visible pixels.
    occlusion : Its occluded fraction, or None if the runtime has no amodal masks.
    truncated : Whether the image's edge cuts it.
    keypoints : Rows of x, y and COCO's visibility, or None.
    """

    actor_id: int
    class_name: str
    box_xywh: tuple[int, int, int, int]
    area: int
    occlusion: float | None  # the share of it that is hidden
    truncated: bool
    keypoints: np.ndarray | None = field(repr=False, compare=False)  # rows of x, y and visibility
    _counts: str = field(repr=False)
    _size: tuple[int, int] = field(repr=False)

    @property
    def mask(self) -> np.ndarray:
        """Booleans, the size of the image."""
        return decode_mask(self._counts, self._size)


@dataclass(frozen=True)
class _FrameInMemory(Frame):
    files: dict[str, bytes]

    def read(self, file: str) -> bytes:
        return self.files[file]


class Shot:
    """All that a camera saw at one instant, from `Camera.read`. Images are height x width.

    Attributes
    ----------
    rgb : uint8, with three channels.
    depth : Metres along the view axis, or a fisheye's ray, with inf for sky.
    class_names : The classes that `semantic` indexes.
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
        self._snapshot, self._pixels = snapshot, pixels
        lens = lens_fields(snapshot.view.camera)
        self._header = script_header("shot", classes, ()).model_copy(update={"requires": (*lens,)})
        self.time_s: float = snapshot.time_s
        self.K: np.ndarray = snapshot.view.K
        self.distortion: tuple[float, ...] | None = lens.get("distortion")
        self.fisheye: tuple[float, ...] | None = lens.get("fisheye")
        self.world_to_camera: np.ndarray = snapshot.view.world_to_camera
        self.rgb: np.ndarray = pixels.rgb
        self.depth: np.ndarray | None = pixels.depth
        self.class_names: list[str] = [known.name for known in classes]

    @cached_property
    def _frame(self) -> _FrameInMemory:
        files = frame_files(self._snapshot, replace(self._pixels, rgb=None))
        entry = Entry(frame="shot", files=dict.fromkeys(files, ""))
        return _FrameInMemory(Dump(Path(), self._header, "shot"), entry, files)

    def _painted(self, values: list[int], nothing: int) -> np.ndarray:
        owners = self._frame.runs(self._pixels.identity, things_only=False).paint()
        return np.array([*values, nothing], np.int32)[owners]

    @cached_property
    def instance(self) -> np.ndarray:
        """The id of the actor or the piece of scenery at each pixel; 0 for sky."""
        return self._painted([body.actor.id for body in self._snapshot.bodies], 0)

    @cached_property
    def semantic(self) -> np.ndarray:
        """Each pixel's index in `class_names`."""
        names = self.class_names
        sky = names.index("sky" if "sky" in names else "background")
        return self._painted([names.index(b.actor.class_name) for b in self._snapshot.bodies], sky)

    @cached_property
    def labels(self) -> list[Label]:
        """The things in view that pass the default label rules."""
        view = self._snapshot.view
        return [
            Label(
                row["actor_id"],
                row["class"],
                (row["x"], row["y"], row["w"], row["h"]),
                row["area"],
                row["occlusion"],
                row["truncated"],
                np.reshape(row["keypoints"], (-1, 3)) if row["keypoints"] else None,
                row["rle"],
                (view.width, view.height),
            )
            for row in label_identity(self._frame, self._pixels.identity, LabelRules()).to_pylist()
            if row["rejected"] is None
        ]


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
        self._rig = CameraRig.drawn(plan, simulation.plan.seed, 0, f"cameras.{plan.name}")
        self.name: str = plan.name

    def place(self, position: Point, look_at: Point) -> None:
        """Move it. Both points are (x, y, z), in its carrier's axes if it has one."""
        fields = arguments.aim(position, look_at)
        plan, _ = arguments.compiled(self._runtime().capabilities, camera=fields)
        moved = self._rig.plan.model_copy(update={"path": plan.camera.path})
        self._rig = CameraRig.drawn(moved, self._simulation.plan.seed, 0, f"cameras.{self.name}")

    def _on_rig(self) -> CameraRig:
        if self._parent is None:
            return replace(self._rig, rig=self.name if self._carries else None)
        parent = self._parent._on_rig()
        return replace(self._rig, parent=parent, rig=parent.rig)

    def read(self) -> Shot:
        """Render the present step. Raises `InputError` if its carrier has been destroyed."""
        simulation, carrier = self._simulation, self._carrier._state if self._carrier else None
        snapshot = simulation.snapshot(self._on_rig(), carrier, simulation.steps)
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
