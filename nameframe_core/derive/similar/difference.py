"""Measure where two aligned thumbnails differ, whatever their colours, sharpness and parallax."""

from functools import cached_property

import cv2
import numpy as np

Boxes = np.ndarray | tuple[()]

_MAX_FLOW_PX = 5.0
_NOISE = 1.5  # grey levels of detail that mean nothing
_FREE_CONTRAST = 1.5
_NEIGHBOURS = np.ones((3, 3), np.uint8)
_MEAN = np.full((1, 3), 1 / 3)
_CELLS = np.array([(x, y, x + 1, y + 1) for y in range(8) for x in range(8)]) / 8
_SHIFTS = np.array([(y, x) for y in range(-3, 4) for x in range(-3, 4)])
_CORE_ERROR = 3 * 12**2
_MAX_SHIFTED_PIXELS = 200


class Detail:
    """How far the fine detail of two images differs: from 0 (alike) to 1 (unrelated) and over."""

    def __init__(self, a: np.ndarray, b: np.ndarray, inside: np.ndarray) -> None:
        self.a, self.b, self.inside = a, b, inside
        a, b = (cv2.copyTo(image - cv2.blur(image, (9, 9)), inside) for image in (a, b))
        self._products: list[np.ndarray] = [a * a, b * b, a * b]
        if a.ndim == 3:
            self._products = [cv2.transform(each, _MEAN) for each in self._products]
        self._sums = cv2.integral(cv2.merge([*self._products, inside.astype(np.float32)]))
        self._limits = np.array(inside.shape[::-1] * 2)
        cells = _CELLS * self._limits
        difference, strength, _ = self.within(np.vstack([cells, (0, 0, *self._limits[:2])]))
        detailed = strength[:-1] > 1
        self.whole, self.strength = float(difference[-1]), float(strength[-1])
        # Those cells of an 8 x 8 grid that have any detail, and the difference in each.
        self.cells_xyxy, self.cells = cells[detailed], difference[:-1][detailed]
        self.typical = float(np.sort(self.cells)[len(self.cells) // 2]) if detailed.any() else 1.0

    def within(self, boxes_xyxy: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each box: the difference, the detail in units of noise, and the area compared."""
        x0, y0, x1, y1 = np.minimum(np.maximum(np.rint(boxes_xyxy), 0), self._limits).astype(int).T
        sums = self._sums
        aa, bb, ab, area = (sums[y1, x1] - sums[y0, x1] - sums[y1, x0] + sums[y0, x0]).T
        aa, bb = np.abs(aa), np.abs(bb)
        scale = np.maximum(np.sqrt(aa * bb), np.maximum(aa, bb) / _FREE_CONTRAST)
        strength = np.sqrt((aa + bb) / (2 * _NOISE**2 * np.maximum(area, 1)))
        return 1 - (ab + 0.01) / (scale + 0.01), strength, area

    def changed(self, ignored_xyxy: Boxes = ()) -> float:
        """The share of the pixels whose colour no nearby pixel of the other image explains."""
        a, b = cv2.convertScaleAbs(cv2.max(self.a, 0)), cv2.convertScaleAbs(cv2.max(self.b, 0))
        spreads = cv2.meanStdDev(b, mask=self.inside)[1].ravel()
        limit = np.full(len(spreads), 7 + 0.25 * spreads.max())
        over = cv2.max(*(cv2.subtract(p, cv2.dilate(q, _NEIGHBOURS)) for p, q in ((a, b), (b, a))))
        under = cv2.max(*(cv2.subtract(cv2.erode(q, _NEIGHBOURS), p) for p, q in ((a, b), (b, a))))
        fits = cv2.inRange(cv2.max(over, under), 0 * limit, limit)
        changed = _without(cv2.bitwise_not(fits) & self.inside, ignored_xyxy)
        return cv2.countNonZero(changed) / max(cv2.countNonZero(self.inside), 1)

    def replaced(self, ignored_xyxy: Boxes) -> float:
        """The share of the pixels that differ far more than is typical, and not by a small move."""
        aa, bb, ab = self._products
        energy = cv2.blur(aa + bb, (5, 5))
        error = energy - 2 * cv2.blur(ab, (5, 5))
        noise = np.median(error[::4, ::4])
        odd = error > min(0.07 + 6 * self.typical, 0.6) * energy + 4 * noise + 12
        odd = _without(odd.view(np.uint8) & self.inside, ignored_xyxy)
        total, left = max(cv2.countNonZero(self.inside), 1), cv2.countNonZero(odd)
        if 0 < left <= total / 8:
            count, regions = cv2.connectedComponents(cv2.dilate(odd, _NEIGHBOURS, iterations=2))
            at, a, b = np.flatnonzero(odd), self.a.reshape(-1, 3), self.b.reshape(-1, 3)
            region, ones = regions.ravel(), np.ones(3, np.float32)
            # The edge of a region is background, which did not move with the object.
            core = at[np.square(a[at] - b[at]) @ ones > _CORE_ERROR]
            core = core[:: len(core) // _MAX_SHIFTED_PIXELS + 1]
            shifts = (_SHIFTS @ (odd.shape[1], 1))[:, None]
            errors = np.square(a.take(core + shifts, axis=0, mode="clip") - b[core])
            errors += np.square(b.take(core - shifts, axis=0, mode="clip") - a[core])
            errors = errors @ ones @ (region[core, None] == np.arange(count))
            moved = errors.min(axis=0) < 0.25 * errors[len(_SHIFTS) // 2]
            left -= int(moved[region[at]].sum())
        return left / total


class Overlay:
    """Two thumbnails in the pixels of the second, which should be the coarser one."""

    def __init__(
        self, source: np.ndarray, target: np.ndarray, matrix: np.ndarray, hidden_xyxy: Boxes = ()
    ) -> None:
        size, areas = target.shape[1::-1], abs(np.linalg.det(matrix[:, :2]))
        ours, theirs = _content(source, target), _content(target, source)
        if areas < 0.7:
            source = cv2.GaussianBlur(source, (0, 0), 0.45 * (1 / areas - 1) ** 0.5)
        self._source = cv2.warpAffine(source, matrix, size, borderMode=cv2.BORDER_REPLICATE)
        self._target = target
        inside = cv2.warpAffine(ours, matrix, size, flags=cv2.INTER_NEAREST) & theirs
        smaller = min(cv2.countNonZero(ours) * areas, cv2.countNonZero(theirs))
        self.overlap = cv2.countNonZero(inside) / max(smaller, 1)  # of the smaller view
        inside = _without(inside, hidden_xyxy)
        self._inside = cv2.erode(inside, _NEIGHBOURS, None, (-1, -1), 2, cv2.BORDER_CONSTANT, (0,))

        greys = [cv2.transform(image, _MEAN) for image in (self._source, target)]
        (mean, spread), (wanted_mean, wanted) = (
            [value.item() for value in cv2.meanStdDev(grey, mask=self._inside)] for grey in greys
        )
        gain = (wanted + 1) / (spread + 1)
        levelled = cv2.addWeighted(greys[0], gain, greys[0], 0, wanted_mean - gain * mean)
        self._greys = cv2.copyTo(levelled, self._inside, greys[1].copy()), greys[1]
        self.recoloured = False  # known once `fine` has been read

    @cached_property
    def rough(self) -> Detail:
        """In grey, and by the transform alone."""
        a, b = (cv2.blur(grey.astype(np.float32), (3, 3)) for grey in self._greys)
        return Detail(a, b, self._inside)

    @cached_property
    def fine(self) -> Detail:
        """In matched colours, and after optical flow has followed small motions and parallax."""
        moved = self._source
        if self.rough.typical > 0.015:
            dis = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
            dis.setFinestScale(1)
            flow = dis.calc(self._greys[1], self._greys[0], None)  # type: ignore[call-overload]
            flow = flow.clip(-_MAX_FLOW_PX, _MAX_FLOW_PX)
            mode = cv2.INTER_LINEAR | cv2.WARP_RELATIVE_MAP
            moved = cv2.remap(moved, flow, None, mode, None, cv2.BORDER_REPLICATE)
        a, b = (cv2.GaussianBlur(i, (3, 3), 0).astype(np.float32) for i in (moved, self._target))
        a, b, self.recoloured = _same_colours(a, b, self._inside)
        return Detail(cv2.copyTo(a, self._inside, b.copy()), b, self._inside)


def _without(mask: np.ndarray, boxes_xyxy: Boxes) -> np.ndarray:
    for x0, y0, x1, y1 in np.rint(boxes_xyxy).clip(0).astype(int):
        mask[y0:y1, x0:x1] = 0
    return mask


def _content(image: np.ndarray, other: np.ndarray) -> np.ndarray:
    """1, except in the flat fill that a rotation leaves in the corners of one image alone."""
    height, width = image.shape[:2]
    mask = np.zeros((height + 2, width + 2), np.uint8)
    if _has_fill(image) and not _has_fill(other):
        for corner in ((0, 0), (width - 1, 0), (0, height - 1), (width - 1, height - 1)):
            flags = cv2.FLOODFILL_MASK_ONLY | cv2.FLOODFILL_FIXED_RANGE | 4
            cv2.floodFill(image, mask, corner, (0,), (12,) * 3, (12,) * 3, flags)
        if mask.mean() > 0.55:  # a plain background
            mask[:] = 0
    return 1 - mask[1:-1, 1:-1]


def _has_fill(image: np.ndarray) -> bool:
    corners = image[:: len(image) - 1, :: image.shape[1] - 1]
    return int(corners.max()) - int(corners.min()) <= 12


def _same_colours(
    a: np.ndarray, b: np.ndarray, inside: np.ndarray
) -> tuple[np.ndarray, np.ndarray, bool]:
    """Map one image's colours to the other's, in the direction that loses less.

    The map is linear in colour and cubic in brightness, which covers grey, hue, gamma and clipping.
    Also tells whether the hues differed.
    """
    at = np.flatnonzero(inside)[::17]
    samples = [image.reshape(-1, 3)[at].astype(float) for image in (a, b)]
    ridge = np.diag([1, 1, 1, 0.1, 0.1, 1e-6]) * (len(at) + 1)
    fits = []
    for ours, theirs in (samples, samples[::-1]):
        grey = ours @ np.full(3, 1 / 765)
        squared = 255 * grey * grey
        terms = np.column_stack([ours, squared, squared * grey, np.full(len(at), 255)])
        weights = np.linalg.solve(terms.T @ terms + ridge, terms.T @ theirs + ridge[:, :3])
        variance = np.square(theirs).sum() - np.square(theirs.sum(axis=0)).sum() / max(len(at), 1)
        fits.append((np.square(terms @ weights - theirs).sum() / (variance + 1), weights))
    if fits[1][0] < fits[0][0]:
        a, b, fits = b, a, fits[::-1]
    weights, levels = fits[0][1], np.arange(256)[:, None] / 255
    curve = 255 * (levels**2 * weights[3] + levels**3 * weights[4] + weights[5])
    grey = cv2.cvtColor(cv2.convertScaleAbs(cv2.transform(a, _MEAN)), cv2.COLOR_GRAY2BGR)
    mapped = cv2.transform(a, weights[:3].T) + cv2.LUT(grey, curve[None].astype(np.float32))
    p, q = ((each @ (np.eye(3) - 1 / 3)).ravel() for each in samples)
    least, most = sorted((p @ p, q @ q))
    is_turned = p @ q < 0.85 * (least * most) ** 0.5 - len(p)
    is_greyed = most > 30 * least + 9 * len(p)
    return mapped, b, bool(is_turned or is_greyed)
