"""Keypoints in the image: 2 visible, 1 hidden, 0 outside the image or behind the camera."""

from math import inf, nextafter

from nameframe_core.dump import records
from nameframe_core.dump.keypoints import project_bones
from nameframe_core.dump.modalities import DEPTH
from nameframe_core.dump.png import Identity
from nameframe_core.dump.reader import Frame
from nameframe_core.dump.records import Actor

_ABSENT = (0.0, 0.0, 0.0)


def frame_keypoints(
    frame: Frame, identity: Identity, actors: list[Actor]
) -> list[list[float] | None]:
    """For each actor: x, y and visibility of its class's keypoints in a row, or None."""
    projected = project_bones(
        frame.record, actors, identity, lambda: frame.depth() if frame.has(DEPTH.file) else None
    )
    return [listed_keypoints(frame, a, projected.get(a.id, a.keypoints_2d)) for a in actors]


def listed_keypoints(
    frame: Frame, actor: Actor, points: dict[str, records.Vector3] | None
) -> list[float] | None:
    header = frame.dump.header
    own = (c.keypoints for c in header.classes if c.name == actor.class_name)
    if points is None or not (keypoints := next(own)):
        return None
    width, height = map(float, frame.record.size)
    if header.has_given_labels:  # people put points on the image's very edge
        width, height = nextafter(width, inf), nextafter(height, inf)
    listed = (points.get(name, _ABSENT) for name in keypoints.names)
    inside = (p if p[2] and 0 <= p[0] < width and 0 <= p[1] < height else _ABSENT for p in listed)
    return [value for point in inside for value in point]
