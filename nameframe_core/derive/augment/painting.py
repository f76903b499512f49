"""One frame of a twin: the parent's files, with the overlay in each of them."""

from itertools import count
from typing import Any

import numpy as np

from nameframe_core.base.documents import parse_json, to_json
from nameframe_core.derive.augment.depth import blank_depth
from nameframe_core.derive.augment.video import fill
from nameframe_core.dump import png, records
from nameframe_core.dump.colors import identity_color
from nameframe_core.dump.reader import Frame
from nameframe_core.dump.records import Actor, Overlay, PixelBox

# Always a PNG: a second JPEG would alter the pixels that the overlay leaves alone.
_IMAGE = records.IMAGES[0]
FILES = frozenset({_IMAGE, records.SEG, records.DEPTH, records.AMODAL, records.FRAME})

_ACTOR_ID = 2_000_000_000  # far from real ids, as it is a track and has to be free in every frame


def paint(
    frame: Frame, box_xywh: PixelBox, video_frame: int, picture: np.ndarray, class_name: str
) -> dict[str, bytes]:
    x, y, w, h = box_xywh
    covered = np.s_[y : y + h, x : x + w]
    inflated = frame.inflated_identity()
    screen = _new_actor(frame, class_name)
    overlay = Overlay(box=box_xywh, actor=screen.id, video_frame=video_frame)
    files = {records.FRAME: to_json(_record(frame, inflated, screen, overlay))}
    identity = np.require(inflated, requirements="W")
    identity[covered] = np.tile(np.array(screen.color, np.uint8), (w, 1))  # by rows, for speed
    files[records.SEG] = png.encode_png(identity)
    if frame.entry.image:
        rgb = np.require(frame.rgb(), requirements="W")
        rgb[covered] = fill(picture, w, h)
        files[_IMAGE] = png.encode_png(rgb)
    if frame.has(records.DEPTH):
        files[records.DEPTH] = blank_depth(frame, covered)
    if frame.has(records.AMODAL):
        files[records.AMODAL] = frame.read(records.AMODAL)
    return files


def check_frame(frame: Frame) -> None:
    """Raise what `paint` would, without its cost."""
    frame.runs(frame.inflated_identity())
    if frame.entry.image:
        frame.rgb()
    if frame.has(records.DEPTH):
        frame.depth()
    if frame.has(records.AMODAL):
        frame.read(records.AMODAL)


def _new_actor(frame: Frame, class_name: str) -> Actor:
    ids = {actor.id for actor in frame.record.actors}
    colors = {(0, 0, 0), *(actor.color for actor in frame.record.actors)}
    return Actor.model_validate(
        {
            "id": next(n for n in count(_ACTOR_ID) if n not in ids),
            "class": class_name,
            "color": next(c for c in map(identity_color, count(_ACTOR_ID)) if c not in colors),
        }
    )


def _record(
    frame: Frame, identity: png.Identity, screen: Actor, overlay: Overlay
) -> dict[str, Any]:
    """Edited as plain JSON, so that fields which we do not know are kept."""
    runs = frame.runs(identity, things_only=False)
    content = parse_json(frame.read(records.FRAME))
    listed = content["actors"]
    measures = runs.owners.tolist(), runs.areas().tolist(), runs.boxes_xywh().tolist()
    for actor in listed:
        for stale in ("parent_area", "parent_box"):  # of a parent that another program derived
            actor.pop(stale, None)
    for owner, area, box in zip(*measures, strict=True):
        listed[owner] |= {"parent_area": area, "parent_box": box}
    x, y, w, h = overlay.box
    for actor, fields in zip(frame.record.actors, listed, strict=True):
        # Bones need nothing: they are tested against identity when they are labelled.
        for name, (across, down, state) in (actor.keypoints_2d or {}).items():
            if state == 2 and x <= across < x + w and y <= down < y + h:
                fields["keypoints_2d"][name] = [across, down, 1]
    return content | {"actors": [*listed, screen], "overlay": overlay}
