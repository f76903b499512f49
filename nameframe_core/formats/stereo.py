"""Find the rectified stereo pairs among the cameras of a rig."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, permutations
from typing import TypeVar

import numpy as np

from nameframe_core.dump.camera_models import Pinhole
from nameframe_core.dump.faults import BadFrame
from nameframe_core.dump.reader import Frame
from nameframe_core.dump.records import FrameRecord

T = TypeVar("T")


@dataclass(frozen=True)
class Stereo:
    other: Frame
    baseline_m: float  # to the other camera: positive if that is on the right

    @property
    def is_left(self) -> bool:
        return self.baseline_m > 0

    def disparity(self, frame: Frame) -> np.ndarray:
        """Pixels from a point's column in the left image to that in the right. The sky has 0."""
        camera = frame.record.camera_model
        assert camera
        with np.errstate(divide="ignore"):
            return (camera.focal_px[0] * abs(self.baseline_m) / frame.depth()).astype(np.float32)


def with_stereo(items: Iterable[tuple[Frame, T]]) -> Iterator[tuple[Frame, T, Stereo | None]]:
    """For the frames of one dump, in its order. Each gets the other of its pair, if it has one."""
    has_rig: bool | None = None  # the first instant tells, so that other dumps' frames stay unread
    for group, run in groupby(items, lambda item: item[0].entry.group):
        pairs: dict[str, Stereo] = {}
        members: Iterable[tuple[Frame, T]] = run
        if group is not None and has_rig is not False:
            members = list(members)
            rigged = [frame for frame, _ in members if _is_on_rig(frame)]
            has_rig = has_rig or bool(rigged)
            for _, instant in groupby(_rounds(rigged), lambda each: each[0]):
                pairs |= _pairs([frame for _, frame in instant])
        yield from ((frame, item, pairs.get(frame.name)) for frame, item in members)


def _is_on_rig(frame: Frame) -> bool:
    try:
        return bool((camera := frame.record.camera) and camera.rig)
    except BadFrame:  # it is skipped, or stops the export, in its turn
        return False


def _rounds(frames: Sequence[Frame]) -> Iterator[tuple[int, Frame]]:
    """A group may hold several views of an arrangement. Each camera comes once in each."""
    number, seen = 0, set[str | None]()
    for frame in frames:
        if frame.entry.camera in seen:
            number, seen = number + 1, set()
        seen.add(frame.entry.camera)
        yield number, frame


def _pairs(frames: Sequence[Frame]) -> dict[str, Stereo]:
    """A camera pairs with the nearest on its right, or failing that the nearest on its left."""
    found = [(a, b, _baseline_m(a.record, b.record)) for a, b in permutations(frames, 2)]
    ranked = sorted((f for f in found if f[2]), key=lambda f: (f[2] > 0, -abs(f[2])))
    return {frame.name: Stereo(other, baseline_m) for frame, other, baseline_m in ranked}


def _baseline_m(record: FrameRecord, other: FrameRecord) -> float:
    """0 unless they are like pinholes of one rig, which differ by a step along the rows."""
    a, b = record.camera, other.camera
    if not (a and b and a.rig_to_camera and b.rig_to_camera):
        return 0
    alike = (a.rig, a.K, a.readout_s, record.size) == (b.rig, b.K, b.readout_s, other.size)
    if not (alike and all(isinstance(each.camera_model, Pinhole) for each in (record, other))):
        return 0
    offset = np.array(a.rig_to_camera) @ np.linalg.pinv(b.rig_to_camera) - np.eye(4)
    baseline_m, offset[0, 3] = round(float(offset[0, 3]), 9), 0
    return baseline_m if abs(offset).max() < 1e-7 else 0
