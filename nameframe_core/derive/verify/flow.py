"""Flow against the next frame's mask, and against the motion of the camera over the scenery."""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress

import numpy as np

from nameframe_core.derive.verify.findings import FindingLog
from nameframe_core.derive.verify.frame_data import FrameData
from nameframe_core.dump.camera import transform
from nameframe_core.dump.faults import BadFrame
from nameframe_core.dump.modalities import FLOW
from nameframe_core.dump.reader import Frame
from nameframe_core.dump.records import FrameRecord

_ADVICE = "Write x and y in pixels, from this frame to the same camera's next."
_MOST_CAMERAS = 256  # frames that may come between two of one camera
_BESIDE_YX = (np.indices((3, 3)).reshape(2, -1, 1)) - 1
_OUTLIER_SHARE, _MIN_SAMPLES = 0.1, 30
_SLACK_PX, _SLACK_SHARE = 0.5, 0.05


def with_following(frames: Iterable[Frame]) -> Iterator[tuple[Frame, Frame | None]]:
    """A frame that has flow comes with its camera's next one, if the dump has that."""
    waiting: deque[Frame] = deque()

    def first() -> tuple[Frame, Frame | None]:
        frame = waiting.popleft()
        if not frame.has(FLOW.file) or (step := frame.entry.step) is None:
            return frame, None
        wanted = frame.entry.sequence, frame.entry.camera, step + 1
        later = (f for f in waiting if (f.entry.sequence, f.entry.camera, f.entry.step) == wanted)
        return frame, next(later, None)

    for frame in frames:
        waiting.append(frame)
        while waiting and (len(waiting) > _MOST_CAMERAS or not waiting[0].has(FLOW.file)):
            yield first()
    while waiting:
        yield first()


def check_flow(
    data: FrameData,
    flow: np.ndarray,
    hidden: np.ndarray | None,
    depth: np.ndarray | None,
    following: Frame | None,
    log: FindingLog,
) -> None:
    if hidden is None:
        log.error("flow", "flow.npy has no flow_occlusion.png. Mark what becomes hidden in that.")
        return
    log.ran.add("flow")
    y, x = data.grid()
    ends = np.stack([x, y], axis=1) + 0.5 + flow[y, x]
    inside = ((ends >= -0.01) & (ends <= np.add(data.record.size, 0.01))).all(axis=1)
    if (lost := ~inside & ~hidden[y, x]).sum() > 0.001 * len(y):
        problem = f"{lost.mean():.1%} of flow.npy is unknown or leaves the image, and"
        log.error("flow", f"{problem} flow_occlusion.png has it stay visible. {_ADVICE}")
    elif following:
        with suppress(BadFrame, np.linalg.LinAlgError):  # which that frame's own checks report
            stay = inside & ~hidden[y, x]
            found = _lands_elsewhere(data, y[stay], x[stay], ends[stay], following)
            if not found and depth is not None:
                found = _scenery_is_off(data, y, x, ends, depth, following.record)
            if found:
                log.error("flow", f"flow.npy {found}. {_ADVICE}")


def _lands_elsewhere(
    data: FrameData, y: np.ndarray, x: np.ndarray, ends: np.ndarray, following: Frame
) -> str | None:
    """An outline may fall either side of a pixel's centre, so the pixels beside it count."""
    owners = following.runs(following.inflated_identity(), things_only=False).paint()
    ids, next_ids = (np.array([*(a.id for a in r.actors), -1]) for r in (data, following.record))
    rows = (ends[:, 1].astype(int) + _BESIDE_YX[0]).clip(0, owners.shape[0] - 1)
    columns = (ends[:, 0].astype(int) + _BESIDE_YX[1]).clip(0, owners.shape[1] - 1)
    own = data.owners[y, x]
    lands = (next_ids[owners[rows, columns]] == ids[own]).any(axis=0)
    for judged, what in ((np.ones(len(y), bool), "the"), (data.is_thing[own], "the things'")):
        if judged.sum() >= _MIN_SAMPLES and (off := 1 - lands[judged].mean()) > _OUTLIER_SHARE:
            return f"takes {off:.0%} of {what} pixels onto another actor in frame {following.name}"
    return None


def _scenery_is_off(
    data: FrameData,
    y: np.ndarray,
    x: np.ndarray,
    ends: np.ndarray,
    depth: np.ndarray,
    following: FrameRecord,
) -> str | None:
    """Stuff that has no pose stands still, so its flow follows from depth and the cameras."""
    pose, model = following.camera and following.camera.world_to_camera, following.camera_model
    if not (data.camera and data.world_to_camera is not None and pose and model):
        return None
    stands = np.array([*(not actor.actor_to_world for actor in data.actors), False])
    judged = (stands & ~data.is_thing)[data.owners[y, x]] & np.isfinite(depth[y, x])
    y, x, ends = y[judged], x[judged], ends[judged]
    points = data.camera.pixel_rays(x, y) * depth[y, x, None]
    points = transform(pose @ np.linalg.inv(data.world_to_camera), points)
    if (seen := model.sees(points)).sum() < _MIN_SAMPLES:
        return None
    expected = model.project(points[seen])
    moved = np.linalg.norm(expected - 0.5 - np.stack([x, y], axis=1)[seen], axis=1)
    off = (
        1
        - (np.linalg.norm(ends[seen] - expected, axis=1) <= _SLACK_PX + _SLACK_SHARE * moved).mean()
    )
    message = f"is not what depth and the camera's motion give, in {off:.0%} of the scenery"
    return message if off > 3 * _OUTLIER_SHARE else None
