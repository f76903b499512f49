"""The unit of depth in a frame with no 3D boxes: from poses, the ground, or the size of things."""

import re

import numpy as np

from nameframe_core.derive.verify.frame_data import FrameData

UNITS = {100: "centimetres", 1000: "millimetres", 1 / 0.3048: "feet", 0.001: "kilometres"}
_LARGEST_M, _NEAREST_M = 30, 10  # a view whose things and distances all exceed these is implausible
_LARGE_CLASS = re.compile(  # by the last word of its name
    "(?<![a-z])(building|house|roof|tower|bridge|crane|turbine|tree|field|ship|vessel|aircraft"
    "|(air)?plane|train)s?[^a-z]*$"
)
_LARGEST_OF_LARGE_M = 500


def wrong_unit(data: FrameData, depth: np.ndarray) -> str | None:
    if not data.camera:
        return None
    step = max(depth.shape) // 32 + 1
    y, x = np.mgrid[: depth.shape[0] : step, : depth.shape[1] : step].reshape(2, 1, -1)
    known = np.isfinite(depth[y, x])[0]
    rays, depths = data.rays(x, y)[0][:, known], depth[y, x][0, known]
    distances = _distances(data, depth)
    if data.world_to_camera is not None and known.any():
        for factor, unit in {1: None, **UNITS}.items():
            if _poses_agree(data, distances, factor):
                return unit and f"depth.npy is in {unit}, by the poses. Convert it to metres."
        # Simulators mostly put the ground at z = 0, so the camera's height is its distance.
        up, shift = data.world_to_camera[:3, 2], data.world_to_camera[:3, 3]
        ratios = (up @ rays) * depths / (up @ shift)
        for factor in (1, 100, 1000):
            if (abs(ratios / factor - 1) < 0.01).mean() > 0.1:
                message = "depth.npy is in {}, by the camera's height. Convert it to metres."
                return message.format(UNITS[factor]) if factor > 1 else None
    sizes, limits = [], []
    for owner, away in distances.items():
        sizes.append(away * max(np.divide(data.boxes_xywh[owner][2:], data.camera.focal_px)))
        is_large = _LARGE_CLASS.search(data.actors[owner].class_name.lower())
        limits.append(_LARGEST_OF_LARGE_M if is_large else _LARGEST_M)
    is_far = depths.min(initial=np.inf) > _NEAREST_M
    if sizes and is_far and np.median(np.divide(sizes, limits)) > 1:
        return (
            f"depth.npy makes a typical thing {np.median(sizes):.0f} m long, so it is in "
            "centimetres or millimetres. Convert it to metres. If the things are that large, give "
            "their poses."
        )
    return None


def _distances(data: FrameData, depth: np.ndarray) -> dict[int, float]:
    """The median depth of each of the largest things."""
    things = [owner for owner in data.areas if data.is_thing[owner]]
    if not (owners := sorted(things, key=data.areas.__getitem__)[-32:]):
        return {}
    samples = data.samples(np.array(owners))
    depths = depth[samples.y, samples.x]
    rows = zip(owners, depths, samples.counted & np.isfinite(depths), strict=True)
    return {owner: float(np.median(row[valid])) for owner, row, valid in rows if valid.any()}


def _poses_agree(data: FrameData, distances: dict[int, float], factor: float) -> bool:
    """Whether most posed things are about as far by depth / `factor` as their origins are."""
    assert data.camera and data.world_to_camera is not None
    ratios = [
        away / factor / data.camera.depths(data.world_to_camera[:3] @ np.array(pose)[:, 3])
        for owner, away in distances.items()
        if (pose := data.actors[owner].actor_to_world)
    ]
    return 2 * sum(0.7 < ratio < 1.3 for ratio in ratios) > len(ratios)
