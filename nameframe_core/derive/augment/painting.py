"""One frame of an augmented dump: the parent's files, with the overlay in each of them."""

from itertools import count
from typing import Any

import numpy as np

from nameframe_core.base.documents import parse_json, to_json
from nameframe_core.derive.augment.video import fill
from nameframe_core.dump import png, records
from nameframe_core.dump.colors import identity_color
from nameframe_core.dump.modalities import IDENTITY, MODALITIES
from nameframe_core.dump.reader import Frame
from nameframe_core.dump.records import Actor, Overlay, PixelBox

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
    color_row = np.tile(np.array(screen.color, np.uint8), (w, 1))  # quicker than one pixel
    for modality in filter(frame.file_of, MODALITIES.values()):
        if modality.overlay == "unchanged":
            files[modality.file] = frame.read(modality.file)
            continue
        values = np.require(inflated if modality is IDENTITY else frame.load(modality), None, "W")
        if modality.overlay == "unknown":
            values[covered] = np.nan
        else:
            values[covered] = color_row if modality is IDENTITY else fill(picture, w, h)
        # A JPEG becomes a PNG: encoding it again would alter the pixels outside the overlay.
        files[modality.file] = modality.encode(values, frame.record.size)
    return files


def written_files() -> set[str]:
    return {records.FRAME, *(modality.file for modality in MODALITIES.values())}


def check_frame(frame: Frame) -> None:
    """Raise what `paint` would, without its cost."""
    frame.runs(frame.inflated_identity())
    for modality in filter(frame.file_of, MODALITIES.values()):
        if modality is not IDENTITY:
            frame.load(modality)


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
