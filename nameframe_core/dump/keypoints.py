"""Project actors' bones into the image, and tell whether each is visible (2) or hidden (1)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain, compress, repeat

import numpy as np

from nameframe_core.dump import records
from nameframe_core.dump.camera import transform
from nameframe_core.dump.camera_models import CameraModel
from nameframe_core.dump.png import Identity
from nameframe_core.dump.records import Actor, FrameRecord

# A joint is visible this many joint radii under its actor's surface, as rays meet limbs at a slant.
_TOLERANCE_RADII = 1.6
_MIN_TOLERANCE_SHARE = 0.015  # of the actor's greatest dimension
_DEFAULT_TOLERANCE_SHARE = 0.12  # the same, where the dump does not say how deep joints lie
_BESIDE = np.indices((3, 3)).reshape(2, -1) - 1


@dataclass(frozen=True)
class _Joints:
    """The joints that fall inside the image, of all the actors together."""

    actors: list[Actor]  # for each joint
    names: list[str]
    xy: np.ndarray
    z: np.ndarray


def project_bones(
    record: FrameRecord,
    actors: Sequence[Actor],
    identity: Identity | np.ndarray,
    read_depth: Callable[[], np.ndarray | None],
) -> dict[int, dict[str, records.Vector3]]:
    """By id, for the actors that have bones and no keypoints of their own."""
    camera, has_bones = record.camera, any(actor.bones for actor in actors)
    if not (has_bones and camera and camera.world_to_camera and (model := record.camera_model)):
        return {}
    depth = read_depth()
    boned = [actor for actor in actors if actor.bones and not actor.keypoints_2d]
    if not boned:
        return {}
    joints = _joints(model, np.array(camera.world_to_camera), boned, record.size)
    seen = _are_visible(joints, np.asarray(identity), depth, model.focal_px[0]).tolist()
    points: dict[int, dict[str, records.Vector3]] = {actor.id: {} for actor in boned}
    for actor, name, (x, y), is_seen in zip(
        joints.actors, joints.names, joints.xy.tolist(), seen, strict=True
    ):
        points[actor.id][name] = (x, y, 2.0 if is_seen else 1.0)
    return points


def with_keypoints(record: FrameRecord, identity: np.ndarray, depth: np.ndarray) -> FrameRecord:
    """For a dump that keeps no depth, without which a joint behind its own body seems visible."""
    points = project_bones(record, record.actors, identity, lambda: depth)
    actors = (
        actor.model_copy(update={"keypoints_2d": own}) if (own := points.get(actor.id)) else actor
        for actor in record.actors
    )
    return record.model_copy(update={"actors": tuple(actors)})


def _joints(
    model: CameraModel, world_to_camera: np.ndarray, actors: list[Actor], size: tuple[int, int]
) -> _Joints:
    bones, parts = list[tuple[Actor, str]](), []
    for actor in actors:  # one product for all would round an actor's joints by its company
        own = actor.bones_camera or actor.bones or {}
        points = np.fromiter(chain.from_iterable(own.values()), float).reshape(-1, 3)
        parts.append(points if actor.bones_camera else transform(world_to_camera, points))
        bones += zip(repeat(actor), own)
    ahead = model.sees(places := np.concatenate(parts))
    bones = list(compress(bones, ahead.tolist()))
    xy, z = model.project(places[ahead]), model.depths(places[ahead])
    inside = ((xy >= 0) & (xy < size)).all(axis=1)
    kept = [bones[n] for n in np.flatnonzero(inside).tolist()]
    return _Joints([actor for actor, _ in kept], [name for _, name in kept], xy[inside], z[inside])


def _are_visible(
    joints: _Joints, identity: np.ndarray, depth: np.ndarray | None, focal_px: float
) -> np.ndarray:
    height, width, _ = identity.shape
    (x, y), z = joints.xy.astype(int).T, joints.z
    channels = chain.from_iterable(actor.color for actor in joints.actors)
    colors = np.fromiter(channels, np.uint8).reshape(-1, 1, 3)
    rows = (y[:, None] + _BESIDE[0]).clip(0, height - 1)
    columns = (x[:, None] + _BESIDE[1]).clip(0, width - 1)
    beside = (identity[rows, columns] == colors).all(axis=2)
    is_own = beside[:, 4]
    if depth is None:
        return is_own
    surface = depth[y, x]
    tolerance = np.array(list(map(_depth_tolerance_m, joints.actors, joints.names)))
    # A thin limb can miss the pixel's centre, but some of it must show beside that.
    by_depth = np.where(
        is_own, z - surface <= tolerance + z / focal_px, (z <= surface) & beside.any(axis=1)
    )
    return np.where(np.isnan(surface), is_own, by_depth)


def _depth_tolerance_m(actor: Actor, name: str) -> float:
    """How far behind the actor's own surface a joint can lie, and still be what is seen there."""
    extent = max(actor.size) if actor.size else np.inf
    if actor.bone_radii and name in actor.bone_radii:
        return max(_TOLERANCE_RADII * actor.bone_radii[name], _MIN_TOLERANCE_SHARE * extent)
    return _DEFAULT_TOLERANCE_SHARE * extent
