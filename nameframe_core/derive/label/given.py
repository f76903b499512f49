"""Ledger rows from labels that a dataset gave. Only an overlay changes them."""

from typing import Any

import cv2
import numpy as np

from nameframe_core.derive.label.keypoints import listed_keypoints
from nameframe_core.dump.faults import BadFrame
from nameframe_core.dump.reader import Frame
from nameframe_core.dump.records import Actor, PixelBox
from nameframe_core.dump.rle import decode_mask, encode_empty, encode_patch, mask_area

Row = dict[str, Any]


def given_rows(frame: Frame) -> list[Row]:
    """A row for each thing, with `too_hidden` in place of `rejected`."""
    things = set(frame.dump.header.things)
    return [_row(frame, actor) for actor in frame.record.actors if actor.class_name in things]


def region_rows(frame: Frame) -> list[Row]:
    """A row for each region to ignore that is of no thing's class."""
    things = frame.dump.header.things
    regions = (a for a in frame.record.actors if a.ignore and a.class_name not in things)
    marks = {"rejected": "ignore", "occlusion": None, "amodal_bbox": None}
    return [_row(frame, actor) | marks for actor in regions]


def _row(frame: Frame, actor: Actor) -> Row:
    assert actor.box
    (width, height), (x, y, w, h) = frame.record.size, actor.box
    if min(w, h, x + w, y + h, width - x, height - y) <= 0:
        problem = f"actor {actor.id} has a box with no area in the image. Import the dataset again."
        raise BadFrame("records", frame.name, problem)
    try:
        area = mask_area(actor.polygons, actor.rle, frame.record.size)
    except ValueError as error:
        raise BadFrame("records", frame.name, f"actor {actor.id}'s mask: {error}.") from None
    row = {
        "frame": frame.name,
        "actor_id": actor.id,
        "class": actor.class_name,
        **dict(zip("xywh", actor.box, strict=True)),
        "area": actor.area or area or w * h,
        "crowd": bool(actor.crowd),
        "truncated": min(x, y, width - x - w, height - y - h) < 0.5,
        "keypoints": listed_keypoints(frame, actor, actor.keypoints_2d),
        "rle": actor.rle,
        "polygons": actor.polygons or (),
        "actor": actor,
        "too_hidden": False,
    }
    return row | _under_overlay(frame, row) if frame.record.overlay else row


def _under_overlay(frame: Frame, row: Row) -> Row:
    """What the overlay changes. Visibility is the uncovered share of the box, within the image."""
    recipe = frame.dump.header.source.overlay
    overlay, size = frame.record.overlay, frame.record.size
    assert recipe and overlay
    x, y, w, h = row["actor"].box
    box = np.clip([(x, y), (x + w, y), (x + w, y + h), (x, y + h)], 0, size)
    covered = np.clip([overlay.box[:2], np.add(overlay.box[:2], overlay.box[2:])], box[0], box[2])
    share = 1 - np.ptp(covered, axis=0).prod() / np.ptp(box, axis=0).prod()
    if share == 1:
        return {}
    changed: Row = {"area": row["area"] * share}
    if row["rle"] is not None:
        mask = decode_mask(row["rle"], size)
        left, top, across, down = overlay.box
        mask[top : top + down, left : left + across] = False
        changed |= {"rle": encode_patch(mask, 0, 0, *size) or encode_empty(*size)}
        changed |= {"area": int(mask.sum())}
    elif row["polygons"]:
        rings = (np.reshape(polygon, (-1, 2)) for polygon in row["polygons"])
        pieces = [piece.ravel().tolist() for r in rings for piece in _outside(r, overlay.box)]
        changed |= {"polygons": pieces, "area": mask_area(pieces, None, size)}
    if recipe.boxes == "visible" and (visible := _outside(box, overlay.box)):
        corners = np.concatenate(visible)
        changed |= dict(zip("xywh", [*corners.min(axis=0), *np.ptp(corners, axis=0)], strict=True))
    return changed | {"too_hidden": not changed["area"] or share < recipe.visibility_threshold}


def _outside(ring: np.ndarray, box_xywh: PixelBox) -> list[np.ndarray]:
    """The parts of a polygon that lie left of, right of, above and below a box."""
    x, y, w, h = box_xywh
    between = _clip(_clip(ring, 0, x, 1), 0, x + w, -1)
    parts = [_clip(ring, 0, x, -1), _clip(ring, 0, x + w, 1)]
    parts += [_clip(between, 1, y, -1), _clip(between, 1, y + h, 1)]
    return [part for part in parts if len(part) > 2 and cv2.contourArea(part.astype(np.float32))]


def _clip(ring: np.ndarray, axis: int, line: float, side: int) -> np.ndarray:
    """The part on one side of a level or upright line, by Sutherland and Hodgman's method."""
    kept = []
    for a, b in zip(ring, np.roll(ring, -1, axis=0), strict=True):
        here, there = side * (a[axis] - line), side * (b[axis] - line)
        if here >= 0:
            kept.append(a)
        if here * there < 0:
            kept.append(a + (b - a) * here / (here - there))
            kept[-1][axis] = line
    return np.reshape(kept, (-1, 2))
