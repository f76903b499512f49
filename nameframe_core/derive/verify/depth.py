"""Depth against the 3D boxes, against flat surfaces, and against the edges of identity."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from nameframe_core.derive.verify.boxes import Boxes
from nameframe_core.derive.verify.findings import FindingLog
from nameframe_core.derive.verify.frame_data import FrameData, PixelSamples
from nameframe_core.derive.verify.units import UNITS, wrong_unit
from nameframe_core.dump.camera_models import Pinhole

_ALONG_THE_RAY = (
    "depth.npy is measured along the ray, not along the view axis. Divide it by the length of "
    "each pixel's ray."
)
_ALONG_THE_AXIS = (
    "depth.npy is measured along the view axis, and a fisheye's is along the ray. Divide it by "
    "the cosine of each pixel's angle from the axis."
)
_OTHER_FRAME = "Check that depth.npy is this frame's, from the same instant as the mask."
_OUTLIER_SHARE = 0.3
_STEPPED_SHARE = 0.3
_MIN_SAMPLES = 8


def check_depth(
    data: FrameData, depth: np.ndarray, misplaced: set[int], log: FindingLog
) -> list[int]:
    """Returns the things that stand out in depth, so that it must change when they move."""
    if np.isnan(depth).all():
        log.warn("depth", "depth.npy is all NaN, which means unknown. Check the depth camera.")
        log.ran.discard("depth")
        return []
    log.ran.add("depth")
    with np.errstate(all="ignore"):
        stepped, outline = _outline_steps(data, depth)
        problem = _impossible(data, depth) or _along_the_ray(data, depth)
        problem = problem or _steps_elsewhere(data, depth, stepped.sum(), outline.sum())
        if not problem and data.boxes and (shown := data.are_visible(data.boxes.owners)).any():
            placed = ~np.isin(data.boxes.owners, list(misplaced))
            _check_boxes(data, data.boxes[shown & placed], depth, log)
        elif problem := problem or wrong_unit(data, depth):
            log.error("depth", problem)
    return np.flatnonzero(stepped > _STEPPED_SHARE * outline).tolist()


def _impossible(data: FrameData, depth: np.ndarray) -> str | None:
    def on_things(marked: np.ndarray) -> int:
        return int(np.count_nonzero(data.is_thing.take(data.owners[marked])))

    many = 0.2 * sum(area for owner, area in data.parent_areas.items() if data.is_thing[owner])
    behind = depth <= 0
    if np.count_nonzero(behind) > 0.01 * depth.size or on_things(behind) > many > 0:
        return "depth.npy holds zero or negative depths. Write +inf for sky and NaN for unknown."
    if (infinite := on_things(np.isinf(depth))) > max(many, 20):
        share = infinite / sum(area for owner, area in data.areas.items() if data.is_thing[owner])
        return f"{share:.0%} of the things' pixels have sky's depth. {_OTHER_FRAME}"
    return None


def _along_the_ray(data: FrameData, depth: np.ndarray) -> str | None:
    """Across a flat surface, 1 / depth runs in a straight line. With the ray's length it bends."""
    if not isinstance(data.camera, Pinhole) or min(depth.shape) < 32:
        return None
    step = max(depth.shape) // 32
    y, x = np.ogrid[: depth.shape[0] : step, : depth.shape[1] : step]
    length = data.camera.ray_lengths(x, y)
    inverse = 1 / depth[y, x].astype(float)

    def straight(values: np.ndarray) -> float:
        bend = abs(values[:, :-8] - 2 * values[:, 4:-4] + values[:, 8:]) / values[:, 4:-4]
        return float((bend < 3e-4).mean()) if bend.size else 0.0

    return _ALONG_THE_RAY if straight(inverse * length) > 0.04 + 5 * straight(inverse) else None


def _steps_elsewhere(data: FrameData, depth: np.ndarray, stepped: int, outline: int) -> str | None:
    """Wrong only if things lack steps in depth, and depth has its steps elsewhere: a thing may be
    flat on a surface, and scenery may have no label."""
    if outline < 60 or stepped > _STEPPED_SHARE * outline or data.things_uncovered() < 0.5:
        return None
    steps, borders = np.zeros((2, *depth.shape), np.uint8)
    for marks, values in ((steps, depth), (steps.T, depth.T)):
        marks[2:-1] |= _steps(values) & ~np.isnan(values[1:-2] + values[2:-1])
    borders.flat[np.concatenate(data.borders)] = 1
    near_step, near_border = (cv2.dilate(each, np.ones((3, 3))) for each in (steps, borders))
    share = near_step[(borders > 0) & data.is_thing[data.owners]].mean()  # renderers differ by 1 px
    unrelated = steps.sum() > max(60, 0.2 * outline) and near_border[steps > 0].mean() < 0.4
    message = f"only {share:.0%} of the things' outlines have a step in depth, and its steps lie"
    return f"{message} elsewhere. {_OTHER_FRAME}" if share < _STEPPED_SHARE and unrelated else None


def _steps(depth: np.ndarray) -> np.ndarray:
    """Along the first axis: whether it jumps after each of `depth[1:-2]`."""
    near = np.nan_to_num(1 / depth, posinf=0)
    change = abs(np.diff(near, axis=0))
    usual = 3 * np.minimum(change[:-2], change[2:]) + 0.03 * np.maximum(near[1:-2], near[2:-1])
    return change[1:-1] > usual


def _outline_steps(data: FrameData, depth: np.ndarray) -> np.ndarray:
    """By thing: how many points of its outline have a step in depth, and how many it has."""
    counts = np.zeros((2, len(data.actors)), int)
    for after, stride, length in zip(data.borders, (depth.shape[1], 1), depth.shape, strict=True):
        along = after // stride
        along -= along // length * length  # far quicker than %
        after = after[(along >= 2) & (along < length - 1)]
        around = depth.reshape(-1).take(after + stride * np.arange(-2, 2)[:, None])
        owners = data.owners.take([after - stride, after])
        known = data.is_thing.take(owners) & ~np.isnan(around[1:3]).any(axis=0)
        for row, chosen in zip(counts, (known & _steps(around), known), strict=True):
            row += np.bincount(owners[chosen], minlength=len(row))
    return counts


@dataclass(frozen=True)
class _Surfaces:
    """Where depth puts some pixels of each actor."""

    boxes: Boxes
    samples: PixelSamples  # those of unknown depth are not counted
    rays: np.ndarray
    depths: np.ndarray

    @classmethod
    def of(cls, data: FrameData, boxes: Boxes, depth: np.ndarray) -> "_Surfaces":
        samples = data.samples(boxes.owners)
        depths = depth[samples.y, samples.x].clip(max=1e12)
        samples = replace(samples, counted=samples.counted & ~np.isnan(depths))
        return cls(boxes, samples, data.rays(samples.x, samples.y), depths)

    def outliers(self, divisor: np.ndarray | float = 1) -> np.ndarray:
        """The share of each actor's points that lie outside its box."""
        depths = self.depths / divisor
        slack = 0.03 * np.linalg.norm(self.boxes.sizes, axis=1, keepdims=True) + 0.004 * depths
        outside = self.boxes.distances_outside(self.rays * depths[:, None]) > slack
        return self.samples.shares(outside)


def _check_boxes(data: FrameData, shown: Boxes, depth: np.ndarray, log: FindingLog) -> None:
    wrong: list[_Surfaces] = []
    for boxes in shown.batches():
        found = _Surfaces.of(data, boxes, depth)
        outliers = found.outliers() * list(map(data.uncovered, boxes.owners.tolist()))
        is_wrong = (outliers > _OUTLIER_SHARE) & (found.samples.counted.sum(axis=1) >= _MIN_SAMPLES)
        if is_wrong.any():
            wrong.append(_Surfaces.of(data, boxes[is_wrong], depth))
    if not wrong:
        return
    if all(found.outliers(np.linalg.norm(found.rays, axis=1)).max() < 0.05 for found in wrong):
        log.error("depth", _ALONG_THE_RAY)
        return
    if all(found.outliers(found.rays[:, 2]).max() < 0.05 for found in wrong):
        log.error("depth", _ALONG_THE_AXIS)
        return
    for factor, unit in UNITS.items():
        if all(found.outliers(factor).max() < _OUTLIER_SHARE for found in wrong):
            log.error("depth", f"depth.npy is in {unit}, by the 3D boxes. Convert it to metres.")
            return
    assert data.camera
    for found in wrong:
        for row, owner in enumerate(found.boxes.owners.tolist()):
            away = np.median(found.depths[row, found.samples.counted[row]])
            corners = data.camera.depths(found.boxes.corners[row])
            log.error(
                "depth",
                f"lies {away:.3g} m away by depth.npy, outside its 3D box ({corners.min():.3g} to "
                f"{corners.max():.3g} m). Check its pose and the depth's units. {_OTHER_FRAME}",
                data.actors[owner],
            )
