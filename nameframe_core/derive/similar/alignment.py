"""Find the affine transform that lays one image over another."""

import cv2
import numpy as np

from nameframe_core.derive.similar.retrieval import forms
from nameframe_core.derive.similar.signatures import COSINES, GRID_LENGTH, Signature, product

_MIN_INLIERS = 8
_MIN_SCORE = 0.78 * 127**2
_INLIER_PX = 2.5
_MAX_ZOOM, _MAX_STRETCH = 4.0, 2.0


def frame_transform(a: Signature, b: Signature, form: int = 0) -> np.ndarray:
    """From a's pixels to b's, if b is all of a, resized and in one of the eight forms."""
    unit = np.diag([-1.0 if form & 1 else 1.0, -1.0 if form & 2 else 1.0])
    linear = b.size_wh[:, None] * (unit[::-1] if form & 4 else unit) / a.size_wh
    return np.column_stack([linear, (b.size_wh - 1) / 2 - linear @ (a.size_wh - 1) / 2])


def layout_correlations(a: Signature, b: Signature) -> np.ndarray:
    """For each of the eight forms."""
    return forms(a.grid.astype(float)).reshape(8, -1) @ b.grid.ravel() / GRID_LENGTH**2


def feature_transform(a: Signature, b: Signature) -> tuple[np.ndarray | None, int]:
    """The affine transform from a's pixels to b's that most features agree on, and their number."""
    ours, theirs = a.features, b.features
    if min(len(ours), len(theirs)) < _MIN_INLIERS:
        return None, 0
    p, q = (features["descriptor"].astype(np.float32) for features in (ours, theirs))
    even, odd = (product(p[:, part], q[:, part].T) for part in np.s_[:COSINES, COSINES:])
    found, rows = [], np.arange(len(p))
    for sign, scores in ((1, even + odd), (-1, even - odd)):
        match = scores.argmax(axis=1)
        score = scores[rows, match]
        mutual = rows[(score >= scores.max(axis=0)[match]) & (score > _MIN_SCORE)]
        turn = theirs["angle"][match[mutual]] - sign * ours["angle"][mutual].astype(int)
        agreeing = (turn - np.arange(0, 256, 8)[:, None] + 18) % 256 <= 36
        kept = mutual[agreeing[agreeing.sum(axis=1).argmax()]]
        found.append((kept, match[kept], scores))
    best: tuple[np.ndarray | None, int] = None, 0
    source, target = ours["xy"].astype(np.float32), theirs["xy"].astype(np.float32)
    for i, j, scores in sorted(found, key=lambda each: -len(each[0])):
        if len(i) < max(_MIN_INLIERS, 2 * best[1]):
            break
        matrix, inliers = _fit(source[i], target[j])
        if matrix is not None and inliers > best[1]:
            # Repeated patterns hide true matches, which the first fit can now point out.
            i, j = np.divmod(np.flatnonzero(scores > _MIN_SCORE), len(target))
            apart = np.abs(source[i] @ matrix[:, :2].T + matrix[:, 2] - target[j])
            near = np.maximum(apart[:, 0], apart[:, 1]) < 3 * _INLIER_PX
            refitted, _ = _fit(source[i[near]], target[j[near]])
            best = matrix if refitted is None else refitted, inliers
    return best


def _fit(source: np.ndarray, target: np.ndarray) -> tuple[np.ndarray | None, int]:
    if len(source) >= _MIN_INLIERS:
        matrix, inliers = cv2.estimateAffine2D(source, target, None, cv2.RANSAC, _INLIER_PX, 150)
        if matrix is not None and inliers.sum() >= _MIN_INLIERS and np.isfinite(matrix).all():
            most, least = np.linalg.svd(matrix[:, :2], compute_uv=False)
            if most < min(_MAX_ZOOM, _MAX_STRETCH * least) and least > 1 / _MAX_ZOOM:
                return matrix, int(inliers.sum())
    return None, 0
