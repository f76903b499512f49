"""A dump as a sequence of frames, for scripts and notebooks."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, overload

import numpy as np

from nameframe_core.derive.label.settings import LabelRules
from nameframe_core.derive.pages import data_uri, render_page
from nameframe_core.dump.modalities import DEPTH, FLOW, NORMALS, RGB, Modality
from nameframe_core.dump.reader import Dump, Frame
from nameframe_core.dump.records import Camera
from nameframe_core.script.labelled import LabelledImage

_SHOWN = 6


class DumpFrame(LabelledImage):
    """One frame of `open_dump`. Each file is read when it is first needed, and checked by its hash.

    What the dump does not have is None. Images are height x width.

    Attributes
    ----------
    name, sequence, step, camera : Its name, its place in a video, and its camera's name.

    Raises
    ------
    CheckFailed
        From any attribute whose file is damaged.
    """

    def __init__(self, frame: Frame, rules: LabelRules) -> None:
        self._frame, self._rules = frame, rules
        self.name: str = frame.name
        self.sequence, self.step = frame.entry.sequence, frame.entry.step
        self.camera = frame.entry.camera

    def _loaded(self, modality: Modality[np.ndarray]) -> np.ndarray | None:
        return self._frame.load(modality) if self._frame.file_of(modality) else None

    @cached_property
    def rgb(self) -> np.ndarray | None:
        """uint8, with three channels."""
        return self._loaded(RGB)

    @cached_property
    def depth(self) -> np.ndarray | None:
        """Metres along the view axis, or a fisheye's ray, with inf for sky."""
        return self._loaded(DEPTH)

    @cached_property
    def normals(self) -> np.ndarray | None:
        """Unit vectors in the camera's axes."""
        return self._loaded(NORMALS)

    @cached_property
    def flow(self) -> np.ndarray | None:
        """Pixels to the same camera's next frame."""
        return self._loaded(FLOW)

    @property
    def _camera(self) -> Camera:
        return self._frame.record.camera or Camera()

    @property
    def K(self) -> np.ndarray | None:
        """The 3 x 3 intrinsics."""
        return np.array(self._camera.K) if self._camera.K else None

    @property
    def world_to_camera(self) -> np.ndarray | None:
        """The 4 x 4 pose: x right, y down, z forward."""
        return np.array(pose) if (pose := self._camera.world_to_camera) else None

    @property
    def distortion(self) -> tuple[float, ...] | None:
        """OpenCV's coefficients of its lens."""
        return self._camera.distortion

    @property
    def fisheye(self) -> tuple[float, ...] | None:
        """OpenCV's coefficients of its fisheye lens."""
        return self._camera.fisheye

    @property
    def time_s(self) -> float | None:
        """Its time in its sequence."""
        return self._frame.record.time_s

    @property
    def environment(self) -> dict[str, Any]:
        """The values that the scenario drew for it."""
        return dict(self._frame.record.environment or {})

    def __repr__(self) -> str:
        return f"<DumpFrame {self._frame.dump.name}/{self.name}>"


class DumpFrames(Sequence[DumpFrame]):
    """The frames of `open_dump`. An index can be a number, a slice or a frame's name."""

    def __init__(self, dump: Dump, rules: LabelRules, offsets: np.ndarray) -> None:
        self._dump, self._rules, self._offsets = dump, rules, offsets
        self.name: str = dump.name

    def __len__(self) -> int:
        return len(self._offsets)

    @overload
    def __getitem__(self, index: int | str) -> DumpFrame: ...
    @overload
    def __getitem__(self, index: slice) -> "DumpFrames": ...
    def __getitem__(self, index: int | str | slice) -> "DumpFrame | DumpFrames":
        if isinstance(index, slice):
            return DumpFrames(self._dump, self._rules, self._offsets[index])
        if isinstance(index, str):
            if not (found := next((frame for frame in self if frame.name == index), None)):
                raise KeyError(index)
            return found
        return DumpFrame(self._dump.frame_at(int(self._offsets[index])), self._rules)

    def __iter__(self) -> Iterator[DumpFrame]:
        return (self[number] for number in range(len(self)))

    def __repr__(self) -> str:
        return f"<DumpFrames {self.name}: {len(self):,} frames>"

    def _repr_html_(self) -> str:
        spread = np.linspace(0, len(self) - 1, min(len(self), _SHOWN)).round().astype(int)
        shown = {n: data_uri(self[n]._drawn()) for n in spread.tolist()}
        return render_page("frames.html", name=self.name, count=len(self), shown=shown).decode()


def open_dump(dump: Path | str, rules: LabelRules = LabelRules()) -> DumpFrames:
    """Open a dump as a sequence of frames, each with its images, camera and labels.

    Parameters
    ----------
    dump : path
        A complete dump's folder. It is only read.
    rules : LabelRules, optional
        Which visible things become labels.

    Returns
    -------
    DumpFrames
        It has a length, and gives a `DumpFrame` for a number or a name.

    Raises
    ------
    InputError
        If `dump` is no dump.
    CheckFailed
        If it is incomplete, or its index is damaged.

    Examples
    --------
    >>> frame = open_dump("dump")[0]
    >>> [(label.class_name, frame.depth[label.mask].min()) for label in frame.labels]
    """
    opened = Dump.open(dump).require_complete()
    return DumpFrames(opened, rules, opened.offsets())
