"""Each actor's 3D box against the pixels that claim it, and against their absence."""

from itertools import product

import numpy as np

from nameframe_core.derive.verify.boxes import Boxes, batches
from nameframe_core.derive.verify.findings import FindingLog
from nameframe_core.derive.verify.frame_data import FrameData, PixelSamples
from nameframe_core.dump.lenses import Lens
from nameframe_core.dump.modalities import Amodal
from nameframe_core.dump.records import Actor

# Other simulators' boxes leave out mirrors and swinging arms, so a few outliers prove nothing.
_SLACK_PX, _SLACK_SHARE = 2.0, 0.04
_OUTLIER_ERROR, _OUTLIER_WARNING = 0.2, 0.04
_THINNEST_PX = 2
_SMALL_PX = 40
_STRAIGHT_RAD = 0.5
_PLAIN_VIEW_PX = 12
_SHORT_WARNING, _SHORT_ERROR = 0.8, 0.5  # a part thinner than a pixel can take up the rest
_GRID = (np.indices((20, 20)).reshape(2, -1) + 0.5) / 20
_FACES = [
    [n for n in range(8) if bool(n & bit) == high] for bit, high in product((1, 2, 4), (0, 1))
]
_POSE_ADVICE = "Check that poses, camera and mask come from one instant, in one set of axes."


def check_projection(data: FrameData, amodal: Amodal | None, log: FindingLog) -> set[int]:
    """Gives the owners whose boxes do not fit, of which depth can then tell nothing new."""
    misplaced: set[int] = set()
    if not data.boxes:
        return misplaced
    log.ran.add("projection")
    whole, numbers = (amodal.masks.boxes_xywh().tolist(), amodal.numbers) if amodal else ([], {})
    for boxes in data.boxes[data.are_visible(data.boxes.owners)].batches():
        samples = data.samples(boxes.owners)
        outliers = samples.shares(_outside(boxes, samples, data)).tolist()
        extents = _min_extents(data, boxes).tolist()
        for owner, outlier, least in zip(boxes.owners.tolist(), outliers, extents, strict=True):
            actor, outlier = data.actors[owner], outlier * data.uncovered(owner)
            message = (
                f"has {outlier:.0%} of its pixels outside its projected 3D box. {_POSE_ADVICE}"
            )
            if outlier > _OUTLIER_ERROR:
                log.error("projection", message, actor)
                misplaced.add(owner)
            elif outlier > _OUTLIER_WARNING:
                log.warn("projection", message, actor)
            elif actor.id in numbers:
                _check_extent(actor, _extent_ratio(whole[numbers[actor.id]], least), log)
    return misplaced


def _outside(boxes: Boxes, samples: PixelSamples, data: FrameData) -> np.ndarray:
    if isinstance(data.camera, Lens):  # the outline is not convex, so each pixel's ray is tried
        away = np.linalg.norm(boxes.corners, axis=2).max(axis=1)
        margins = _SLACK_PX * away / data.camera.focal_px[0] + _SLACK_SHARE * boxes.sizes.max(
            axis=1
        )
        enters, leaves = boxes.grown(margins).crossings(data.rays(samples.x, samples.y))
        return enters > leaves
    points, outlines = np.stack([samples.x, samples.y], axis=1) + 0.5, boxes.outlines()
    low, high = (each[..., None] for each in _bounds(outlines))
    slack = _SLACK_PX + _SLACK_SHARE * np.minimum((high - low).max(axis=1), data.runs.width)
    edges = np.roll(outlines, -1, axis=1) - outlines
    lengths = np.maximum(np.hypot(edges[..., :1], edges[..., 1:]), 1e-12)
    outwards = edges[..., ::-1] * (1, -1) / lengths
    beyond = outwards @ points
    beyond -= (outlines * outwards).sum(axis=2, keepdims=True)
    far = np.maximum(low - points, points - high).max(axis=1)
    return ~(np.maximum(beyond.max(axis=1), far) <= slack)  # and all of a box that has no image


def _bounds(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The least and the greatest of each box's points. numpy is slow along a short middle axis."""
    by_point = np.ascontiguousarray(points.swapaxes(0, 1))
    return by_point.min(axis=0), by_point.max(axis=0)


def _min_extents(data: FrameData, boxes: Boxes) -> np.ndarray:
    """The least width and height that a shape in each box can have in the image.

    However hollow it is, it touches all six faces. Zeros unless the box is wholly in view, and
    too thick to slip between the pixels' centres.
    """
    assert data.camera
    extents, ahead = np.zeros((len(boxes), 2)), boxes.ahead
    if isinstance(data.camera, Lens):  # the corners of a face bound it only while it hardly bends
        away = np.linalg.norm(boxes.corners, axis=2).min(axis=1)
        ahead = ahead & (np.linalg.norm(boxes.sizes, axis=1) < _STRAIGHT_RAD * away)
    corners = boxes.corners[ahead]
    points = data.camera.project(corners)
    in_view = ((points >= 0) & (points <= (data.runs.width, data.runs.height))).all(axis=(1, 2))
    farthest = data.camera.depths(corners).max(axis=1)
    thinnest_px = boxes.sizes[ahead].min(axis=1) * data.camera.focal_px[0] / farthest
    faces = points[:, _FACES]
    spans = faces.min(axis=2).max(axis=1) - faces.max(axis=2).min(axis=1)
    extents[ahead] = np.where((in_view & (thinnest_px >= _THINNEST_PX))[:, None], spans, 0)
    return extents


def _extent_ratio(whole_xywh: list[int], least_wh: list[float]) -> float:
    """`whole_xywh` bounds what the actor would cover with nothing in front of it.

    Of a small one, posts and spokes can slip between the pixels, so both sides must fall short.
    """
    ratios = [(whole_xywh[2 + n] + 4) / least for n, least in enumerate(least_wh) if least > 0]
    return (min if max(least_wh) >= _SMALL_PX else max)(ratios, default=np.inf)


def _check_extent(actor: Actor, ratio: float, log: FindingLog) -> None:
    if ratio < _SHORT_WARNING:
        log.add(
            "projection",
            "error" if ratio < _SHORT_ERROR else "warning",
            f"spans only {ratio:.0%} of what its 3D box demands. Check that `size` is in "
            "metres, and fits the actor.",
            actor,
        )


def check_presence(data: FrameData, depth: np.ndarray | None, log: FindingLog) -> None:
    """Actors that should show, and do not."""
    counted = (data.record.validation or {}).get("visible_actors")
    things_seen = int(data.is_thing[list(data.parent_areas)].sum())
    if isinstance(counted, int):
        log.ran.add("presence")
        if counted not in (len(data.parent_areas), things_seen):
            log.error(
                "presence",
                f"the runtime counted {counted} visible actors, but seg.png shows "
                f"{len(data.parent_areas)}. Check that it is this frame's whole mask.",
            )
    if not data.boxes:
        return
    actors = (data.actors[owner] for owner in data.boxes.owners.tolist())
    judged = data.boxes[np.array([not (actor.ego or actor.ignore) for actor in actors])]
    if judged:
        log.ran.add("presence")
    if depth is None and counted == len(data.parent_areas):
        return  # the mask has all that the runtime drew, and the rest may be behind a wall
    short = {} if depth is None else _undersized(data, judged, log)
    odd = [owner in short or owner not in data.parent_areas for owner in judged.owners.tolist()]
    # Without depth, scenery may be behind a wall, which has no box.
    is_told = data.is_thing[judged.owners] | (depth is not None)
    views = _views(data, judged[np.array(odd, bool) & is_told], depth)
    plain = [share >= 0.85 and side_px >= _PLAIN_VIEW_PX for _, share, side_px in views]
    # Without depth, something that has no label could hide one actor, but hardly all of several.
    can_tell = depth is not None or (not data.parent_areas and sum(plain) > 1)
    for (owner, open_share, side_px), is_plain in zip(views, plain, strict=True):
        if owner in short:
            if open_share == 1:
                _check_extent(data.actors[owner], short[owner], log)
        elif open_share >= 0.6 and side_px >= _PLAIN_VIEW_PX / 2:
            log.add(
                "presence",
                "error" if can_tell and is_plain else "warning",
                f"is in plain view ({open_share:.0%} of its 3D box) but has no pixels. Check that "
                "it was drawn into the mask, with its listed colour.",
                data.actors[owner],
            )


def _undersized(data: FrameData, boxes: Boxes, log: FindingLog) -> dict[int, float]:
    """The extent ratio of each owner whose pixels span too little, if nothing hides it."""
    doubted = {finding.actor for finding in log.findings}
    boxes = boxes[data.are_visible(boxes.owners)]
    ratios = {
        owner: _extent_ratio(data.boxes_xywh[owner], least)
        for owner, least in zip(
            boxes.owners.tolist(), _min_extents(data, boxes).tolist(), strict=True
        )
        if data.areas.get(owner, 0) == data.parent_areas.get(owner)
        and data.actors[owner].id not in doubted
    }
    return {owner: ratio for owner, ratio in ratios.items() if ratio < _SHORT_WARNING}


def _views(
    data: FrameData, boxes: Boxes, depth: np.ndarray | None
) -> list[tuple[int, float, float]]:
    """For each box that reaches into the image: its owner, its open share and its shorter side."""
    size = data.runs.width, data.runs.height
    low, high = _bounds(boxes.points)
    sides_px = (np.ceil(high).clip(0, size) - np.floor(low).clip(0, size)).min(axis=1)
    in_view = (sides_px > 0) & boxes.ahead
    shares = [
        share
        for part in boxes[in_view].batches()
        for share in _unoccluded_shares(data, part, depth)
    ]
    return list(zip(boxes.owners[in_view].tolist(), shares, sides_px[in_view], strict=True))


def _unoccluded_shares(data: FrameData, boxes: Boxes, depth: np.ndarray | None) -> list[float]:
    """The share of each box's image that is in view with nothing in front."""
    width, height = data.runs.width, data.runs.height
    low, high = (each[..., None] for each in _bounds(boxes.points))
    x, y = np.floor(low + _GRID * (high - low)).astype(int).swapaxes(0, 1)
    enters, leaves = boxes.crossings(data.rays(x, y))
    on_box = enters < leaves
    is_open = on_box & (x >= 0) & (x < width) & (y >= 0) & (y < height)
    x, y = x.clip(0, width - 1), y.clip(0, height - 1)
    owner = data.owners[y, x]
    if data.overlay_owner is not None:
        is_open &= owner != data.overlay_owner
    is_own = owner == boxes.owners[:, None]
    other_thing = data.is_object[owner] & ~is_own
    if depth is None:
        is_open &= ~other_thing
    else:
        # Another thing inside the box, as a bowl around an apple, can hide the actor too.
        clear_to = np.where(other_thing, leaves, enters * 0.999)
        is_open &= is_own | (depth[y, x] > clear_to)
    return (is_open.sum(axis=1) / np.maximum(on_box.sum(axis=1), 1)).tolist()


def check_amodal(data: FrameData, amodal: Amodal, log: FindingLog) -> None:
    """What an actor shows must lie within what it would cover."""
    log.ran.add("amodal")
    advice = "Check that amodal.json and seg.png come from one instant."
    outliers = _outside_amodal(data, amodal)
    for owner, actor in enumerate(data.actors):
        if actor.id not in amodal.numbers:
            if owner in data.parent_areas and data.is_thing[owner]:
                log.error("amodal", f"is visible but has no amodal mask. {advice}", actor)
        elif owner in outliers:
            outlier = outliers[owner]
            if outlier * data.uncovered(owner) > 0.1 and outlier * data.areas[owner] > 4:
                message = f"has {outlier:.0%} of its pixels outside its amodal mask. {advice}"
                log.error("amodal", message, actor)


def _outside_amodal(data: FrameData, amodal: Amodal) -> dict[int, float]:
    """By owner, the share of its pixels that its amodal mask lacks."""
    masks = amodal.masks
    owners = np.array([owner for owner in data.areas if data.actors[owner].id in amodal.numbers])
    starts = np.arange(len(masks.first) - 1) * masks.width * masks.height  # laid end to end
    edges = masks.spans.ravel() + np.repeat(starts, 2 * np.diff(masks.first))
    outliers: list[float] = []
    for rows in batches(len(owners)):
        samples = data.samples(owners[rows])
        numbers = [amodal.numbers[data.actors[owner].id] for owner in owners[rows].tolist()]
        places = starts[numbers, None] + samples.x * masks.height + samples.y
        outliers += samples.shares(np.searchsorted(edges, places, side="right") & 1 == 0).tolist()
    return dict(zip(owners.tolist(), outliers, strict=True))
