"""Work out a BOP scene's units. The format says millimetres, but writers use others too."""

import math
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

import cv2
import numpy as np

from nameframe_core.base.errors import CheckFailed
from nameframe_core.importers.formats.bop_files import Pose

_NEAREST_M = 0.02  # no camera is closer to its objects
_UNCHECKED_M = 0.2  # nearer than this, poses that nothing confirms are more likely in centimetres
_FIT = (0.4, 2.4)  # by_size over by_pose, for the object that fills its box best
_NAMES = {10: "centimetres", 100: "decimetres", 1000: "metres"}


class Units(NamedTuple):
    """How many millimetres a stated one really is."""

    poses: float = 1
    depth: float = 1
    models: float = 1

    def notes(self) -> list[str]:
        return [
            f"The {what} are in {_NAMES[round(factor)]}, and not BOP's millimetres, as the rest of "
            "the data show. They were converted."
            for what, factor in zip(("poses", "depth values", "models"), self, strict=True)
            if factor != 1
        ]


class Distances(NamedTuple):
    """How far one object is, in metres, if all were in millimetres."""

    by_pose: float
    by_depth: float | None
    by_size: float | None  # too far for an object that is partly hidden


def distance_by_size(mask: np.ndarray, K: np.ndarray, pose: Pose, size_m: np.ndarray) -> float:
    """How far away the model's box would span its mask."""
    t = np.array(pose.cam_t_m2c)
    # The image's derivative by the model's axes, times the distance.
    slopes = K[:2, :2] @ np.c_[np.eye(2), -t[:2] / t[2]] @ np.reshape(pose.cam_R_m2c, (3, 3))
    return float((abs(slopes) @ size_m / cv2.boundingRect(mask.view(np.uint8))[2:]).min())


def infer_units(objects: Sequence[Distances], scene: object) -> Units:
    """A unit changes only where no other reading fits all the sources."""
    if not objects:
        return Units()
    pose = median(o.by_pose for o in objects)
    depths = [o.by_depth / o.by_pose for o in objects if o.by_depth]
    sizes = [o.by_size / o.by_pose for o in objects if o.by_size]
    # Powers of ten by which depth and size put the objects farther than their poses do.
    depth = round(math.log10(median(depths))) if depths else None
    size = math.floor(math.log10(min(sizes) / _FIT[0])) if sizes else None
    if size and size < 0 and median(sizes) > 0.3:
        size = 0  # one mask with stray pixels
    poses = values = 0
    if depth is None:
        poses = max(size or 0, 0)  # no model is in a unit smaller than millimetres
    elif depth > 0 and (pose < _NEAREST_M or size == depth):
        poses = depth
    elif depth < 0 and pose * 10**depth < _NEAREST_M:
        values = -depth
    models = max(0, poses - size) if size is not None else 0
    if depth is not None:
        is_unclear = depth != poses - values
        shown = f", and the depth images {pose * median(depths):.3g} m"
    elif sizes:
        is_unclear = pose * 10**poses < _NEAREST_M or (
            poses > 0 and min(sizes) / 10**poses > _FIT[1]
        )
        shown = f", and the sizes of their masks {pose * min(sizes):.3g} m"
    else:
        is_unclear = pose < _UNCHECKED_M
        shown = ", which neither depth nor cam_K and models/models_info.json are there to confirm"
    if is_unclear or max(poses, values, models) > 3:
        raise CheckFailed(
            f"{scene}: the poses put the objects {pose:.3g} m away{shown}. A unit seems wrong: "
            "cam_t_m2c, cam_t_w2c, the models and depth times depth_scale must be in millimetres."
        )
    return Units(10**poses, 10**values, 10**models)
