"""From Unreal's mask and depth to the dump's identity and depth.

The mask has only static and skeletal meshes. A landscape or a brush is missing from it, and what
stands behind one shows through. Depth has them all, so it says where the mask is wrong.
"""

from collections.abc import Mapping

import numpy as np

from nameframe_core.dump.camera import box_corners, transform
from nameframe_core.world.snapshot import View

NOBODY = -1
_FAR_M = 655.04
# Bounds can be a little tight, and float16 rounds depth by up to 0.05%.
_SLACK_M, _SLACK_SHARE = 0.05, 0.005


def entry_depths(view: View, box_to_world: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The depth at which each pixel's ray enters a box; +inf where it misses."""
    to_box = np.linalg.inv(view.world_to_camera @ box_to_world)
    pixels = np.stack([x + 0.5, y + 0.5, np.ones(x.shape)], axis=-1)
    rays = pixels @ (to_box[:3, :3] @ np.linalg.inv(view.K)).T
    with np.errstate(divide="ignore", invalid="ignore"):
        low, high = (
            ((-0.5, -0.5, 0) - to_box[:3, 3]) / rays,
            ((0.5, 0.5, 1) - to_box[:3, 3]) / rays,
        )
    enters, leaves = np.fmin(low, high).max(axis=-1), np.fmax(low, high).min(axis=-1)
    return np.where((enters <= leaves) & (leaves > 0), enters, np.inf)


def missing_from_mask(
    view: View, owners: np.ndarray, depth_m: np.ndarray, boxes: Mapping[int, np.ndarray]
) -> np.ndarray:
    """The pixels where depth has a surface in front of the sky, or of the owner's whole box."""
    measured = (depth_m > 0) & (depth_m < _FAR_M)
    missing = measured & (owners == NOBODY)
    boxed = np.flatnonzero(measured & np.isin(owners, list(boxes)))
    boxed = boxed[np.argsort(owners.ravel()[boxed], kind="stable")]
    found, starts = np.unique(owners.ravel()[boxed], return_index=True)
    for owner, pixels in zip(found.tolist(), np.split(boxed, starts[1:]), strict=False):
        y, x = np.divmod(pixels, view.width)
        enters = entry_depths(view, boxes[owner], x, y)
        # A ray that just misses the box has no depth to go by but that of the nearest corner.
        corners = transform(view.world_to_camera @ boxes[owner], box_corners(np.ones(3)))
        enters[np.isinf(enters)] = corners[:, 2].min()
        missing[y, x] = depth_m[y, x] < enters * (1 - _SLACK_SHARE) - _SLACK_M
    return missing


def settled_depth(owners: np.ndarray, depth_m: np.ndarray) -> np.ndarray:
    """+inf for sky, and NaN for a surface that is too far for Unreal to measure."""
    known = (depth_m > 0) & np.isfinite(depth_m)
    return np.where(owners == NOBODY, np.inf, np.where(known, depth_m, np.nan)).astype(np.float32)
