"""Depth against the 3D boxes, against flat surfaces, and against the edges of identity."""

import cv2
import numpy as np

from nameframe_core.derive.verify.evidence import Box, Evidence
from nameframe_core.derive.verify.findings import Notes

_UNITS = {100: "centimetres", 1000: "millimetres", 1 / 0.3048: "feet", 0.001: "kilometres"}
_ALONG_THE_RAY = (
    "depth.npy is measured along the ray, not along the view axis. Divide it by the length of "
    "each pixel's ray."
)
_OTHER_FRAME = "Check that depth.npy is this frame's, from the same instant as the mask."
_STRAY_SHARE = 0.3


def check_depth(seen: Evidence, depth: np.ndarray, misplaced: set[int], notes: Notes) -> None:
    if np.isnan(depth).all():
        notes.warn("depth", "depth.npy is all NaN, which means unknown. Check the depth camera.")
        notes.ran.discard("depth")
        return
    notes.ran.add("depth")
    with np.errstate(all="ignore"):
        problem = _impossible(seen, depth) or _along_the_ray(seen, depth) or _edges(seen, depth)
        if problem:
            notes.error("depth", problem)
        else:
            _check_boxes(seen, depth, misplaced, notes)


def _impossible(seen: Evidence, depth: np.ndarray) -> str | None:
    on_things = depth[seen.is_thing[seen.owners]]
    many = 0.2 * sum(area for owner, area in seen.parent_areas.items() if seen.is_thing[owner])
    if (depth <= 0).sum() > 0.01 * depth.size or (on_things <= 0).sum() > many > 0:
        return "depth.npy holds zero or negative depths. Write +inf for sky and NaN for unknown."
    if (infinite := np.isinf(on_things).sum()) > max(many, 20):
        share = infinite / len(on_things)
        return f"{share:.0%} of the things' pixels have sky's depth. {_OTHER_FRAME}"
    return None


def _along_the_ray(seen: Evidence, depth: np.ndarray) -> str | None:
    """Across a flat surface, 1 / depth runs in a straight line. With the ray's length it bends."""
    if seen.K is None or min(depth.shape) < 32:
        return None
    step = max(depth.shape) // 32
    y, x = np.ogrid[: depth.shape[0] : step, : depth.shape[1] : step]
    K = seen.K
    length = np.sqrt(
        1 + ((x + 0.5 - K[0, 2]) / K[0, 0]) ** 2 + ((y + 0.5 - K[1, 2]) / K[1, 1]) ** 2
    )
    inverse = 1 / depth[y, x].astype(float)

    def straight(values: np.ndarray) -> float:
        bend = abs(values[:, :-8] - 2 * values[:, 4:-4] + values[:, 8:]) / values[:, 4:-4]
        return float((bend < 3e-4).mean()) if bend.size else 0.0

    return _ALONG_THE_RAY if straight(inverse * length) > 0.04 + 5 * straight(inverse) else None


def _edges(seen: Evidence, depth: np.ndarray) -> str | None:
    """Wrong only if things lack steps in depth, and depth has its steps elsewhere: a thing may be
    flat on a surface, and scenery may have no label."""
    inverse = np.nan_to_num(1 / depth, posinf=0)
    things = np.where(seen.is_thing[seen.owners], seen.owners, -1)
    steps, outline, borders = (np.zeros(depth.shape, np.uint8) for _ in range(3))
    for axes in ((0, 1), (1, 0)):
        near, known = inverse.transpose(axes), ~np.isnan(depth.transpose(axes))
        change = abs(np.diff(near, axis=0))
        usual = 3 * np.minimum(change[:-2], change[2:]) + 0.03 * np.maximum(near[1:-2], near[2:-1])
        known = known[1:-2] & known[2:-1]
        steps.transpose(axes)[1:-2] |= (change[1:-1] > usual) & known
        for marks, ids in ((outline, things), (borders, seen.owners)):
            marks.transpose(axes)[1:-2] |= (np.diff(ids.transpose(axes), axis=0) != 0)[1:-1] & known
    if min(outline.sum(), steps.sum()) < 60 or seen.things_uncovered() < 0.5:
        return None
    around = np.ones((3, 3), np.uint8)
    stepped = np.logical_and(outline, cv2.dilate(steps, around)).sum() / outline.sum()
    explained = np.logical_and(steps, cv2.dilate(borders, around)).sum() / steps.sum()
    if stepped < 0.3 and explained < 0.4 and steps.sum() > 0.2 * outline.sum():
        return (
            f"only {stepped:.0%} of the things' outlines have a step in depth, and its steps lie "
            f"elsewhere. {_OTHER_FRAME}"
        )
    return None


def _stray(box: Box, rays: np.ndarray, depths: np.ndarray) -> float:
    """The share of these surface points that lie outside the box."""
    slack = 0.03 * np.linalg.norm(box.size) + 0.004 * depths
    return float((box.distance_outside(rays * depths[:, None]) > slack).mean())


def _check_boxes(seen: Evidence, depth: np.ndarray, misplaced: set[int], notes: Notes) -> None:
    wrong: list[tuple[Box, np.ndarray, np.ndarray]] = []
    for box in seen.boxes:
        if box.owner in seen.areas and box.owner not in misplaced:
            x, y = seen.sample(box.owner)
            known = ~np.isnan(depth[y, x])
            rays, depths = seen.rays(x[known], y[known]), depth[y, x][known].clip(max=1e12)
            left = seen.uncovered(box.owner)
            if len(rays) >= 8 and _stray(box, rays, depths) * left > _STRAY_SHARE:
                wrong.append((box, rays, depths))
    if not wrong:
        return
    if all(_stray(b, r, d / np.linalg.norm(r, axis=1)) < 0.05 for b, r, d in wrong):
        notes.error("depth", _ALONG_THE_RAY)
        return
    for factor, unit in _UNITS.items():
        if all(_stray(box, rays, depths / factor) < _STRAY_SHARE for box, rays, depths in wrong):
            notes.error("depth", f"depth.npy is in {unit}, by the 3D boxes. Convert it to metres.")
            return
    for box, _, depths in wrong:
        near, far = box.corners[:, 2].min(), box.corners[:, 2].max()
        notes.error(
            "depth",
            f"lies {np.median(depths):.3g} m away by depth.npy, outside its 3D box ({near:.3g} to "
            f"{far:.3g} m). Check its pose and the depth's units. {_OTHER_FRAME}",
            box.actor,
        )
