"""An augmented frame against what it records of its overlay and of its parent."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from nameframe_core.derive.verify.findings import FindingLog
from nameframe_core.derive.verify.frame_data import FrameData
from nameframe_core.dump.records import Actor, PixelBox

_ADVICE = "Remove the augmented dump, and run `augment` again."


def check_overlay(data: FrameData, loaded: Mapping[str, Any], log: FindingLog) -> None:
    """`loaded` has the frame's modalities by name."""
    overlay = data.record.overlay
    if overlay is None or data.overlay_owner is None:
        log.error("records", f"frame.json lacks its overlay, or the overlay's actor. {_ADVICE}")
        return
    x, y, w, h = box = overlay.box
    if (
        data.boxes_xywh.get(data.overlay_owner) != list(box)
        or data.areas[data.overlay_owner] != w * h
    ):
        log.error("records", f"the overlay does not fill {list(box)} in seg.png. {_ADVICE}")
        return
    for name, noun in (("depth", "depths"), ("normals", "normals"), ("flow", "flow")):
        if (values := loaded.get(name)) is not None and not np.isnan(
            values[y : y + h, x : x + w]
        ).all():
            log.error(name, f"{name}.npy has {noun} under the overlay, not NaN. {_ADVICE}")
    for owner, actor in enumerate(data.actors):
        if owner != data.overlay_owner and not _follows(actor, data, owner, box):
            message = (
                f"has pixels that do not follow from its parent_area and parent_box. {_ADVICE}"
            )
            log.error("records", message, actor)
        points = (actor.keypoints_2d or {}).values()
        if any(state == 2 and x <= u < x + w and y <= v < y + h for u, v, state in points):
            log.error("records", f"has a visible keypoint under the overlay. {_ADVICE}", actor)


def _follows(actor: Actor, data: FrameData, owner: int, overlay: PixelBox) -> bool:
    """It gained nothing, and lost no more than the overlay could take from its box."""
    if actor.parent_area is None or actor.parent_box is None:
        return owner not in data.areas and actor.parent_area is None
    if owner in data.areas:
        _, _, w, h = now = data.boxes_xywh[owner]
        if _shared_area(tuple(now), actor.parent_box) != w * h:
            return False
    lost = actor.parent_area - data.areas.get(owner, 0)
    return 0 <= lost <= _shared_area(overlay, actor.parent_box)


def _shared_area(a: tuple[int, ...], b: tuple[int, ...]) -> int:
    width, height = (min(a[n] + a[n + 2], b[n] + b[n + 2]) - max(a[n], b[n]) for n in (0, 1))
    return max(width, 0) * max(height, 0)
