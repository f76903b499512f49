"""One frame of an augmented dump: the parent's files, with the overlay in each of them."""

from itertools import count
from typing import Any

import numpy as np

from nameframe_core.base.documents import parse_json, to_json
from nameframe_core.derive.augment.video import fill
from nameframe_core.dump import png, records
from nameframe_core.dump.colors import identity_color
from nameframe_core.dump.images import encode_like, is_jpeg
from nameframe_core.dump.modalities import FLOW, FLOW_OCCLUSION, IDENTITY, MODALITIES, RGB
from nameframe_core.dump.reader import Frame
from nameframe_core.dump.records import Actor, Overlay, PixelBox

_JPEG = "rgb.jpg"
_ACTOR_ID = 2_000_000_000  # far from real ids, as it is a track and has to be free in every frame


def paint(
    frame: Frame,
    box_xywh: PixelBox,
    video_frame: int,
    bgr: np.ndarray,
    class_name: str,
    lossless: bool,
) -> dict[str, bytes]:
    x, y, w, h = box_xywh
    covered, files = np.s_[y : y + h, x : x + w], {}
    # Edited as plain JSON, so that fields which we do not know are kept.
    content = _with_hidden_keypoints(frame, box_xywh)
    content["overlay"] = overlay = Overlay(box=box_xywh, video_frame=video_frame)
    if frame.dump.header.has_given_labels:  # `label` takes the overlay from each of them
        content.pop("orientation", None)
    else:
        inflated, screen = frame.inflated_identity(), _new_actor(frame, class_name)
        _note_parents(frame, inflated, content["actors"])
        content["actors"].append(screen)
        content["overlay"] = overlay.model_copy(update={"actor": screen.id})
        identity = np.require(inflated, None, "W")
        identity[covered] = np.tile(np.array(screen.color, np.uint8), (w, 1))  # quicker by rows
        files[IDENTITY.file] = IDENTITY.encode(identity, frame.record.size)
    for modality in (m for m in MODALITIES.values() if frame.file_of(m) and m is not IDENTITY):
        if modality.overlay == "unchanged":
            files[modality.file] = frame.read(modality.file)
            continue
        values = np.require(frame.load(modality), None, "W")
        values[covered] = modality.unknown if modality.overlay == "unknown" else fill(bgr, w, h)
        if modality is RGB and not lossless and is_jpeg(stored := frame.image_bytes()):
            files[_JPEG] = encode_like(values, stored)
        else:
            files[modality.file] = modality.encode(values, frame.record.size)
    return files | {records.FRAME: to_json(content)}


def occluded_flow(frame: Frame, box_xywh: PixelBox, next_xywh: PixelBox) -> dict[str, bytes]:
    """The mask of the flow, if there is one, with what goes under the next frame's overlay."""
    if not (frame.has(FLOW.file) and frame.has(FLOW_OCCLUSION.file)):
        return {}
    hidden, (x, y, w, h) = frame.load(FLOW_OCCLUSION), box_xywh
    hidden[y : y + h, x : x + w] = True
    ends = frame.load(FLOW) + np.moveaxis(np.indices(hidden.shape)[::-1], 0, -1) + 0.5
    hidden |= ((ends >= next_xywh[:2]) & (ends < np.add(next_xywh[:2], next_xywh[2:]))).all(axis=2)
    return {FLOW_OCCLUSION.file: FLOW_OCCLUSION.encode(hidden, frame.record.size)}


def written_files() -> set[str]:
    return {records.FRAME, _JPEG, *(modality.file for modality in MODALITIES.values())}


def check_frame(frame: Frame) -> None:
    """Raise what `paint` would, without its cost."""
    if not frame.dump.header.has_given_labels:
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


def _note_parents(frame: Frame, identity: png.Identity, listed: list[dict[str, Any]]) -> None:
    runs = frame.runs(identity, things_only=False)
    measures = runs.owners.tolist(), runs.areas().tolist(), runs.boxes_xywh().tolist()
    for actor in listed:
        for stale in ("parent_area", "parent_box"):  # of a parent that another program derived
            actor.pop(stale, None)
    for owner, area, box in zip(*measures, strict=True):
        listed[owner] |= {"parent_area": area, "parent_box": box}


def _with_hidden_keypoints(frame: Frame, box_xywh: PixelBox) -> dict[str, Any]:
    """Bones need nothing: they are tested against identity when they are labelled."""
    actors, content = frame.record.actors, parse_json(frame.read(records.FRAME))
    x, y, w, h = box_xywh
    for actor, fields in zip(actors, content["actors"], strict=True):
        for name, (across, down, state) in (actor.keypoints_2d or {}).items():
            if state == 2 and x <= across < x + w and y <= down < y + h:
                fields["keypoints_2d"][name] = [across, down, 1]
    return content
