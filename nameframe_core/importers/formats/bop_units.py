"""Work out a BOP scene's units. The format says millimetres, but writers use others too."""

import math
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from nameframe_core.base.errors import CheckFailed

_NEAREST_M = 0.02  # no camera is closer to its objects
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
    by_size: float | None  # from its model's diagonal and its mask's; an upper bound


def infer_units(objects: Sequence[Distances], scene: object) -> Units:
    """A unit changes only if two sources agree against a third, or a distance is impossible."""
    if not objects:
        return Units()
    pose = median(o.by_pose for o in objects)
    depths = [o.by_depth / o.by_pose for o in objects if o.by_depth]
    sizes = [o.by_size / o.by_pose for o in objects if o.by_size]
    # Powers of ten by which depth and size put the objects farther than their poses do.
    depth = round(math.log10(median(depths))) if depths else None
    size = math.floor(math.log10(min(sizes) / 0.6)) if sizes else None
    if size and size < 0 and median(sizes) > 0.3:
        size = 0  # one mask with stray pixels
    poses = values = 0
    if depth is None:
        poses = (size or 0) if pose < _NEAREST_M else 0
    elif depth > 0 and (pose < _NEAREST_M or size == depth):
        poses = depth
    elif depth < 0 and pose * 10**depth < _NEAREST_M:
        values = -depth
    models = max(0, poses - size) if size is not None else 0
    is_unclear = pose * 10**poses < _NEAREST_M if depth is None else depth != poses - values
    if is_unclear or max(poses, values, models) > 3:
        shown = f", and the depth images {pose * median(depths):.3g} m" if depths else ""
        raise CheckFailed(
            f"{scene}: the poses put the objects {pose:.3g} m away{shown}, so a unit is wrong. "
            "cam_t_m2c, cam_t_w2c, the models and depth times depth_scale must be in millimetres."
        )
    return Units(10**poses, 10**values, 10**models)
