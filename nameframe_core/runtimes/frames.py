"""A rendered snapshot as a dump holds it: its line of the index, and its files."""

from collections.abc import Container, Sequence
from dataclasses import replace

import numpy as np

from nameframe_core.base.documents import to_json
from nameframe_core.dump import records
from nameframe_core.dump.colors import pack
from nameframe_core.dump.keypoints import with_keypoints
from nameframe_core.dump.lenses import lens_fields
from nameframe_core.dump.modalities import encode_modalities
from nameframe_core.dump.records import Entry, FrameRecord
from nameframe_core.runtimes.contract import Pixels
from nameframe_core.runtimes.effects import image_file
from nameframe_core.world.instants import actors_as_read_out
from nameframe_core.world.plan import CameraPlan, Plan
from nameframe_core.world.snapshot import Snapshot


def required_features(cameras: Sequence[CameraPlan]) -> tuple[str, ...] | None:
    """What a reader must know to project into these cameras' frames: a header's `requires`."""
    used = {
        records.DISTORTION: any(camera.distortion for camera in cameras),
        records.FISHEYE: any(camera.fisheye for camera in cameras),
        records.ROLLING_SHUTTER: any(camera.exposure.get("readout_s") for camera in cameras),
    }
    return tuple(feature for feature, is_used in used.items() if is_used) or None


def frame_entry(number: int, snapshot: Snapshot) -> Entry:
    timed = snapshot.time_s is not None
    return Entry(
        frame=f"plugin_{number:06}",
        sequence=f"s{snapshot.episode}" if timed else None,
        step=snapshot.step if timed else None,
        camera=snapshot.camera,
        group=snapshot.group or (snapshot.camera and f"s{snapshot.episode}_{snapshot.step}"),
    )


def plan_to_render(plan: Plan, available: Container[str]) -> Plan:
    """Keypoints need depth to tell whether they are visible, even where the dump keeps none."""
    if "depth" not in available or not any(known.keypoints for known in plan.classes):
        return plan
    return plan.model_copy(update={"modalities": tuple(sorted({"depth", *plan.modalities}))})


def as_listed(snapshot: Snapshot, pixels: Pixels) -> Snapshot:
    """Without a town's scenery that is out of view, which would be most of each frame's record."""
    if not any(body.is_fixture for body in snapshot.bodies):
        return snapshot
    codes = pack(pixels.identity).ravel()
    seen = {*codes[1:][codes[1:] != codes[:-1]].tolist(), int(codes[0])}
    own = pack(np.array([body.actor.color for body in snapshot.bodies], np.uint8)).tolist()
    unlisted = {
        body.actor.id
        for body, code in zip(snapshot.bodies, own, strict=True)
        if body.is_fixture and not (code in seen or body.actor.id in (pixels.amodal or ()))
    }
    return replace(
        snapshot,
        bodies=tuple(body for body in snapshot.bodies if body.actor.id not in unlisted),
        spawns=tuple(spawn for spawn in snapshot.spawns if spawn.id not in unlisted),
    )


def frame_files(snapshot: Snapshot, pixels: Pixels, keeps_depth: bool = True) -> dict[str, bytes]:
    record, depth = _frame_record(snapshot, pixels), pixels.depth
    if depth is not None and not keeps_depth:
        record, depth = with_keypoints(record, pixels.identity, depth), None
    values = {"identity": pixels.identity, "depth": depth, "amodal": pixels.amodal}
    files = encode_modalities(
        values | dict(pixels.extra), (snapshot.view.width, snapshot.view.height)
    )
    files[records.FRAME] = to_json(record)
    if pixels.rgb is not None:
        name, content = image_file(pixels.rgb, snapshot.effects)
        files[name] = content
    return files


def _frame_record(snapshot: Snapshot, pixels: Pixels) -> FrameRecord:
    view, counted = snapshot.view, pixels.visible_actors
    camera = lens_fields(view.camera) | {
        "K": view.K.tolist(),
        "world_to_camera": view.world_to_camera.tolist(),
        "readout_s": (snapshot.exposure and snapshot.exposure.readout_s) or None,
        "rig": view.rig,
        "rig_to_camera": None if view.rig_to_camera is None else view.rig_to_camera.tolist(),
    }
    return FrameRecord(
        width=view.width,
        height=view.height,
        time_s=snapshot.time_s,
        camera=records.Camera.model_validate(camera),
        actors=actors_as_read_out(snapshot),
        environment=snapshot.environment,
        validation=None if counted is None else {"visible_actors": counted},
    )
