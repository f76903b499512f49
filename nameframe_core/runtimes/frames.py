"""A rendered snapshot as a dump holds it: its line of the index, and its files."""

from nameframe_core.base.documents import to_json
from nameframe_core.dump import records
from nameframe_core.dump.modalities import encode_modalities
from nameframe_core.dump.records import Entry, FrameRecord
from nameframe_core.runtimes.contract import Pixels
from nameframe_core.runtimes.effects import image_file
from nameframe_core.world.snapshot import Snapshot


def frame_entry(number: int, snapshot: Snapshot) -> Entry:
    timed = snapshot.time_s is not None
    return Entry(
        frame=f"plugin_{number:06}",
        sequence=f"s{snapshot.episode}" if timed else None,
        step=snapshot.step if timed else None,
        camera=snapshot.camera,
        group=snapshot.camera and f"s{snapshot.episode}_{snapshot.step}",
    )


def frame_files(snapshot: Snapshot, pixels: Pixels) -> dict[str, bytes]:
    values = {"identity": pixels.identity, "depth": pixels.depth, "amodal": pixels.amodal}
    files = encode_modalities(
        values | dict(pixels.extra), (snapshot.view.width, snapshot.view.height)
    )
    files[records.FRAME] = to_json(_frame_record(snapshot, pixels))
    if pixels.rgb is not None:
        name, content = image_file(pixels.rgb, snapshot.effects)
        files[name] = content
    return files


def _frame_record(snapshot: Snapshot, pixels: Pixels) -> FrameRecord:
    view, counted = snapshot.view, pixels.visible_actors
    return FrameRecord(
        width=view.width,
        height=view.height,
        time_s=snapshot.time_s,
        camera=records.Camera(K=view.K.tolist(), world_to_camera=view.world_to_camera.tolist()),
        actors=tuple(body.actor for body in snapshot.bodies),
        environment=snapshot.environment,
        validation=None if counted is None else {"visible_actors": counted},
    )
