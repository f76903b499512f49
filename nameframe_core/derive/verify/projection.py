"""Each actor's 3D box against the pixels that claim it, and against their absence."""

from itertools import product

import numpy as np

from nameframe_core.derive.verify.evidence import Box, Evidence
from nameframe_core.derive.verify.findings import Notes
from nameframe_core.dump.camera import pixel_bounds, project
from nameframe_core.dump.reader import Amodal

# Other simulators' boxes leave out mirrors and swinging arms, so a few strays prove nothing.
_SLACK_PX, _SLACK_SHARE = 2.0, 0.04
_STRAY_ERROR, _STRAY_WARNING = 0.2, 0.04
_THINNEST_PX = 2
_PLAIN_VIEW_PX = 12
_FACES = [
    [n for n in range(8) if bool(n & bit) == high] for bit, high in product((1, 2, 4), (0, 1))
]
_POSE_ADVICE = "Check that poses, camera and mask come from one instant, in one set of axes."


def check_projection(seen: Evidence, amodal: Amodal | None, notes: Notes) -> set[int]:
    """Gives the owners whose boxes do not fit, of which depth can then tell nothing new."""
    misplaced = set()
    whole = amodal.masks.boxes_xywh().tolist() if amodal else []
    for box in seen.boxes:
        notes.ran.add("projection")
        if box.owner not in seen.areas:
            continue
        x, y = seen.sample(box.owner)
        stray = float(_outside(box, np.stack([x, y], axis=1) + 0.5, seen).mean())
        stray *= seen.uncovered(box.owner)
        message = f"has {stray:.0%} of its pixels outside its projected 3D box. {_POSE_ADVICE}"
        if stray > _STRAY_ERROR:
            notes.error("projection", message, box.actor)
            misplaced.add(box.owner)
        elif stray > _STRAY_WARNING:
            notes.warn("projection", message, box.actor)
        elif amodal and box.actor.id in amodal.numbers:
            _check_reach(seen, box, whole[amodal.numbers[box.actor.id]], notes)
    return misplaced


def _outside(box: Box, points: np.ndarray, seen: Evidence) -> np.ndarray:
    if not len(box.outline):
        return np.ones(len(points), bool)
    low, high = box.outline.min(axis=0), box.outline.max(axis=0)
    slack = _SLACK_PX + _SLACK_SHARE * min((high - low).max(), seen.runs.width)
    edges = np.roll(box.outline, -1, axis=0) - box.outline
    outwards = edges[:, ::-1] * (1, -1) / np.maximum(np.hypot(*edges.T), 1e-12)[:, None]
    beyond = (points @ outwards.T - (box.outline * outwards).sum(axis=1)).max(axis=1)
    return (beyond > slack) | ((points < low - slack) | (points > high + slack)).any(axis=1)


def _least_extent(seen: Evidence, box: Box) -> np.ndarray | None:
    """The least width and height that a shape in the box can have in the image.

    However hollow it is, it touches all six faces. None unless the box is wholly in view.
    """
    assert seen.K is not None
    if (box.corners[:, 2] <= 0).any():
        return None
    points = project(seen.K, box.corners)
    if (points < 0).any() or (points > (seen.runs.width, seen.runs.height)).any():
        return None
    if box.size.min() * seen.K[0, 0] / box.corners[:, 2].max() < _THINNEST_PX:
        return None  # it can slip between the pixels' centres
    faces = points[_FACES]
    return faces.min(axis=1).max(axis=0) - faces.max(axis=1).min(axis=0)


def _check_reach(seen: Evidence, box: Box, whole_xywh: list[int], notes: Notes) -> None:
    """`whole_xywh` bounds what the actor would cover with nothing in front of it."""
    least = _least_extent(seen, box)
    if least is not None:
        reached = ((np.array(whole_xywh[2:]) + 4) / np.maximum(least, 1e-9)).min()
        if reached < 0.8:  # a part thinner than a pixel, such as an aerial, can take up the rest
            notes.add(
                "projection",
                "error" if reached < 0.5 else "warning",
                f"spans only {reached:.0%} of what its 3D box demands. Check that `size` is in "
                "metres, and fits the actor.",
                box.actor,
            )


def check_presence(seen: Evidence, depth: np.ndarray | None, notes: Notes) -> None:
    """Actors that should show, and do not."""
    counted = (seen.record.validation or {}).get("visible_actors")
    things_seen = int(seen.is_thing[list(seen.parent_areas)].sum())
    if isinstance(counted, int):
        notes.ran.add("presence")
        if counted not in (len(seen.parent_areas), things_seen):
            notes.error(
                "presence",
                f"the runtime counted {counted} visible actors, but seg.png shows "
                f"{len(seen.parent_areas)}. Check that it is this frame's whole mask.",
            )
    judged = [box for box in seen.boxes if not (box.actor.ego or box.actor.ignore)]
    views = [_openness(seen, box, depth) for box in judged]
    plain = [share >= 0.85 and side_px >= _PLAIN_VIEW_PX for share, side_px in views]
    # Without depth, something that has no label could hide one actor, but hardly all of several.
    can_tell = depth is not None or (not seen.parent_areas and sum(plain) > 1)
    doubted = {finding.actor for finding in notes.findings}
    for box, (open_share, side_px), is_plain in zip(judged, views, plain, strict=True):
        notes.ran.add("presence")
        if box.owner in seen.parent_areas:
            whole = seen.areas.get(box.owner) == seen.parent_areas[box.owner]
            if depth is not None and open_share == 1 and whole and box.actor.id not in doubted:
                _check_reach(seen, box, seen.boxes_xywh[box.owner], notes)
        elif open_share >= 0.6 and side_px >= _PLAIN_VIEW_PX / 2:
            notes.add(
                "presence",
                "error" if can_tell and is_plain else "warning",
                f"is in plain view ({open_share:.0%} of its 3D box) but has no pixels. Check that "
                "it was drawn into the mask, with its listed colour.",
                box.actor,
            )


def _openness(seen: Evidence, box: Box, depth: np.ndarray | None) -> tuple[float, float]:
    """The share of the box's image that is in view with nothing in front, and its shorter side."""
    width, height = seen.runs.width, seen.runs.height
    left, top, right, bottom = pixel_bounds(box.outline, width, height)
    if left == right or top == bottom or (box.corners[:, 2] <= 0).any():
        return 0.0, 0.0
    low, high = box.outline.min(axis=0), box.outline.max(axis=0)
    grid = low + (np.indices((20, 20)).reshape(2, -1).T + 0.5) / 20 * (high - low)
    x, y = np.floor(grid).astype(int).T
    enters, leaves = box.crossing(seen.rays(x, y))
    on_box = enters < leaves
    is_open = on_box & (x >= 0) & (x < width) & (y >= 0) & (y < height)
    x, y = x.clip(0, width - 1), y.clip(0, height - 1)
    owner = seen.owners[y, x]
    if seen.screen is not None:
        is_open &= owner != seen.screen
    other_thing = seen.is_thing[owner] & (owner != box.owner)
    if depth is None:
        is_open &= ~other_thing
    else:
        # Another thing inside the box, as a bowl around an apple, can hide the actor too.
        clear_to = np.where(other_thing, leaves, enters * 0.999)
        is_open &= (owner == box.owner) | (depth[y, x] > clear_to)
    return is_open.sum() / max(on_box.sum(), 1), min(right - left, bottom - top)


def check_amodal(seen: Evidence, amodal: Amodal, notes: Notes) -> None:
    """What an actor shows must lie within what it would cover."""
    notes.ran.add("amodal")
    advice = "Check that amodal.json and seg.png come from one instant."
    height = seen.runs.height
    for owner, actor in enumerate(seen.actors):
        if actor.id not in amodal.numbers:
            if owner in seen.parent_areas and seen.is_thing[owner]:
                notes.error("amodal", f"is visible but has no amodal mask. {advice}", actor)
        elif owner in seen.areas:
            x, y = seen.sample(owner)
            edges = amodal.masks.of(amodal.numbers[actor.id]).ravel()
            run = np.searchsorted(edges, x * height + y, side="right")
            stray = float((run % 2 == 0).mean())
            if stray * seen.uncovered(owner) > 0.1 and stray * seen.areas[owner] > 4:
                message = f"has {stray:.0%} of its pixels outside its amodal mask. {advice}"
                notes.error("amodal", message, actor)
