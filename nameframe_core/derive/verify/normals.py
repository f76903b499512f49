"""Normals against the mask, and against the slopes of depth."""

import numpy as np

from nameframe_core.derive.verify.findings import FindingLog
from nameframe_core.derive.verify.frame_data import FrameData

_ADVICE = "Write this frame's unit normals in camera axes: x right, y down and z forward."
_CROSS_YX = np.array([(0, 0), (-1, 0), (1, 0), (0, -1), (0, 1)]).T[..., None]
_MIN_COSINE = 0.75  # smooth shading turns a normal from its triangle's
_OUTLIER_SHARE, _MIN_SAMPLES = 0.3, 50


def check_normals(
    data: FrameData, normals: np.ndarray, depth: np.ndarray | None, log: FindingLog
) -> None:
    log.ran.add("normals")
    y, x = data.grid(margin=1)
    known = ~np.isnan(normals[y, x]).any(axis=1)
    y, x = y[known], x[known]
    given, owners = normals[y, x].astype(float), data.owners[y, x]
    with np.errstate(all="ignore"):
        lengths = np.linalg.norm(given, axis=1)
        is_unit = abs(lengths - 1) < 0.02
        wrong = ~is_unit & ((lengths != 0) | data.is_thing[owners])
        if depth is not None:
            wrong |= np.where(is_unit, np.isposinf(depth[y, x]), np.isfinite(depth[y, x]))
        if wrong.sum() > 0.01 * len(wrong):
            problem = (
                f"{wrong.mean():.0%} of normals.npy is not of length 1 on surfaces and 0 in sky"
            )
            log.error("normals", f"{problem}. {_ADVICE}")
        elif depth is not None and data.camera:
            rows, columns = y + _CROSS_YX[0], x + _CROSS_YX[1]
            points = data.camera.pixel_rays(columns, rows) * depth[rows, columns, None]
            centre, above, below, left, right = points
            slopes = np.cross(below - above, right - left)
            agree = (slopes * given).sum(axis=1) > _MIN_COSINE * np.linalg.norm(slopes, axis=1)
            smooth = is_unit & _in_line(above, centre, below) & _in_line(left, centre, right)
            for judged in (smooth, smooth & data.is_thing[owners]):
                if (
                    judged.sum() >= _MIN_SAMPLES
                    and (off := 1 - agree[judged].mean()) > _OUTLIER_SHARE
                ):
                    problem = f"normals.npy is at odds with the slope of depth in {off:.0%} of"
                    where = "the smooth pixels" if judged is smooth else "the things' smooth pixels"
                    log.error("normals", f"{problem} {where}. {_ADVICE}")
                    return


def _in_line(a: np.ndarray, b: np.ndarray, c: np.ndarray) -> np.ndarray:
    return np.linalg.norm(a - 2 * b + c, axis=1) < 0.05 * np.linalg.norm(c - a, axis=1)
