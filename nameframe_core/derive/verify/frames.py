"""Examine one frame: read each of its files once, and run every check that has its input."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import numpy as np

from nameframe_core.base.hashing import hash_value
from nameframe_core.derive.label.instances import label_frame, label_identity
from nameframe_core.derive.label.settings import LabelRules
from nameframe_core.derive.verify.cuts import Footing, bounds
from nameframe_core.derive.verify.depth import check_depth
from nameframe_core.derive.verify.findings import FindingLog
from nameframe_core.derive.verify.flow import check_flow
from nameframe_core.derive.verify.frame_data import FrameData
from nameframe_core.derive.verify.normals import check_normals
from nameframe_core.derive.verify.overlays import check_overlay
from nameframe_core.derive.verify.projection import check_amodal, check_presence, check_projection
from nameframe_core.derive.verify.rgb import check_rgb
from nameframe_core.derive.verify.spawns import check_spawns
from nameframe_core.dump import records
from nameframe_core.dump.faults import BadFrame
from nameframe_core.dump.modalities import (
    FLOW,
    FLOW_OCCLUSION,
    IDENTITY,
    MODALITIES,
    NORMALS,
    modality_files,
)
from nameframe_core.dump.png import Identity
from nameframe_core.dump.reader import Frame
from nameframe_core.dump.records import Entry, JobRecord

T = TypeVar("T")
_LABELLED_TWICE = 32  # one frame in so many: it costs as much as all the other checks


@dataclass(frozen=True)
class FrameResult:
    """A frame's findings, and what the checks across frames need of it."""

    entry: Entry
    log: FindingLog
    actors: tuple[tuple[int, str], ...] = ()  # ids and classes
    layout: str | None = None  # a hash of where its things are, whatever their colours
    solid_layout: str | None = None  # the same, of those that stand out in depth
    bounds: tuple[int, ...] = ()  # of what its mask holds
    cut: tuple[int, int] | None = None
    footing: Footing | None = None


def check_frame(
    frame: Frame, number: int, job: JobRecord | None, following: Frame | None = None
) -> FrameResult:
    """`following` is the frame that its flow leads to."""
    is_sampled = number % _LABELLED_TWICE == 0
    if not (is_sampled or following):  # along a flow, each record is shared with another frame
        frame = replace(frame, keeps_bones=False)
    log = FindingLog(frame.name)
    log.ran |= {"index", "hashes", "records"}

    def attempt(read: Callable[[], T]) -> T | None:
        try:
            return read()
        except BadFrame as fault:
            log.error(fault.check, fault.problem)
            return None

    if (names := frame.dump.layout.names_in(frame.folder)) is None:
        log.error("index", "it is in the index, but its folder is missing. Restore it from a copy.")
        return FrameResult(frame.entry, log)
    for file in sorted({*modality_files(), records.SPAWNS} - frame.entry.files.keys()):
        if file in names:
            log.error("index", f"{file} is in its folder, but not in the index. List or remove it.")
    record = attempt(lambda: frame.record)
    if record is None:
        return FrameResult(frame.entry, log)

    actors = tuple((actor.id, actor.class_name) for actor in record.actors)
    log.ran |= {"images", "sizes"}
    given = frame.dump.header.has_given_labels
    identity = None if given else attempt(frame.inflated_identity)
    present = [each for each in MODALITIES.values() if frame.file_of(each) and each is not IDENTITY]
    loaded = {each.name: attempt(partial(frame.load, each)) for each in present}
    rgb, depth, amodal = map(loaded.get, ("rgb", "depth", "amodal"))
    if job:
        attempt(lambda: check_spawns(frame, number, job, log))
    read = {records.FRAME, records.SEG, *map(frame.file_of, present)}
    for file in sorted(frame.entry.files.keys() - read - ({records.SPAWNS} if job else set())):
        attempt(partial(frame.read, file))
    if given:
        attempt(partial(label_frame, frame, LabelRules()))
    runs = None if identity is None else attempt(lambda: frame.runs(identity, things_only=False))
    if identity is None or runs is None:
        return FrameResult(frame.entry, log, actors)

    log.ran.add("colors")
    try:
        data = FrameData(record, frame.dump.header.things, runs)
    except np.linalg.LinAlgError:
        log.error("records", "a matrix in frame.json has no inverse. Write whole poses and K.")
        return FrameResult(frame.entry, log, actors)
    if frame.dump.header.source.overlay:
        check_overlay(data, loaded, log)
    misplaced = check_projection(data, amodal, log)
    check_presence(data, depth, log)
    if amodal is not None:
        check_amodal(data, amodal, log)
    solid = [] if depth is None else check_depth(data, depth, misplaced, log)
    if (normals := loaded.get(NORMALS.name)) is not None:
        check_normals(data, normals, depth, log)
    if (flow := loaded.get(FLOW.name)) is not None:
        check_flow(data, flow, loaded.get(FLOW_OCCLUSION.name), depth, following, log)
    cut = None if rgb is None else check_rgb(data, rgb, log)
    if is_sampled and not any(finding.severity == "error" for finding in log.findings):
        attempt(lambda: _check_determinism(frame, identity, log))
    things = [owner for owner in data.areas if data.is_thing[owner]]
    layouts = [hash_value(sorted(data.boxes_xywh[n] for n in each)) for each in (things, solid)]
    footing = None if rgb is None else Footing.of(data, rgb)
    return FrameResult(frame.entry, log, actors, layouts[0], layouts[1], bounds(data), cut, footing)


def _check_determinism(frame: Frame, identity: Identity, log: FindingLog) -> None:
    log.ran.add("determinism")
    first, second = (label_identity(frame, identity, LabelRules()).serialize() for _ in range(2))
    if not first.equals(second):
        message = (
            "labelling it twice gave different bytes. Test this machine's memory, or report a bug."
        )
        log.error("determinism", message)
