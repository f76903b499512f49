"""Examine one frame: read each of its files once, and run every check that has its input."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np

from nameframe_core.base.hashing import hash_value
from nameframe_core.derive.label.instances import label_identity
from nameframe_core.derive.label.settings import LabelRules
from nameframe_core.derive.verify.cuts import bounds
from nameframe_core.derive.verify.depth import check_depth
from nameframe_core.derive.verify.evidence import Evidence
from nameframe_core.derive.verify.findings import Notes
from nameframe_core.derive.verify.overlays import check_overlay
from nameframe_core.derive.verify.projection import check_amodal, check_presence, check_projection
from nameframe_core.derive.verify.rgb import check_rgb
from nameframe_core.derive.verify.spawns import check_spawns
from nameframe_core.dump import records
from nameframe_core.dump.faults import BadFrame
from nameframe_core.dump.modalities import (
    IDENTITY,
    MODALITIES,
    modality_files,
)
from nameframe_core.dump.png import Identity
from nameframe_core.dump.reader import Frame
from nameframe_core.dump.records import Entry, JobRecord

T = TypeVar("T")


@dataclass(frozen=True)
class Examined:
    """A frame's findings, and what the checks across frames need of it."""

    entry: Entry
    notes: Notes
    actors: tuple[tuple[int, str], ...] = ()  # ids and classes
    layout: str | None = None  # a hash of where its things are, whatever their colours
    solid_layout: str | None = None  # the same, of those that stand out in depth
    bounds: tuple[int, ...] = ()  # of what its mask holds
    cut: tuple[int, int] | None = None


def examine(frame: Frame, number: int, job: JobRecord | None) -> Examined:
    notes = Notes(frame.name)
    notes.ran |= {"index", "hashes", "records"}

    def attempt(read: Callable[[], T]) -> T | None:
        try:
            return read()
        except BadFrame as fault:
            notes.error(fault.check, fault.problem)
            return None

    if not frame.path.is_dir():
        notes.error(
            "index", "it is in the index, but its folder is missing. Restore it from a copy."
        )
        return Examined(frame.entry, notes)
    for file in sorted({*modality_files(), records.SPAWNS} - frame.entry.files.keys()):
        if (frame.path / file).exists():
            notes.error(
                "index", f"{file} is in its folder, but not in the index. List or remove it."
            )
    record = attempt(lambda: frame.record)
    if record is None:
        return Examined(frame.entry, notes)

    actors = tuple((actor.id, actor.class_name) for actor in record.actors)
    notes.ran |= {"images", "sizes"}
    identity = attempt(frame.inflated_identity)
    present = [each for each in MODALITIES.values() if frame.file_of(each) and each is not IDENTITY]
    loaded = {each.name: attempt(partial(frame.load, each)) for each in present}
    rgb, depth, amodal = map(loaded.get, ("rgb", "depth", "amodal"))
    if job:
        attempt(lambda: check_spawns(frame, number, job, notes))
    read = {records.FRAME, records.SEG, *map(frame.file_of, present)}
    for file in sorted(frame.entry.files.keys() - read - ({records.SPAWNS} if job else set())):
        attempt(partial(frame.read, file))
    runs = None if identity is None else attempt(lambda: frame.runs(identity, things_only=False))
    if identity is None or runs is None:
        return Examined(frame.entry, notes, actors)

    notes.ran.add("colors")
    try:
        seen = Evidence(record, frame.dump.header.things, runs)
    except np.linalg.LinAlgError:
        notes.error("records", "a matrix in frame.json has no inverse. Write whole poses and K.")
        return Examined(frame.entry, notes, actors)
    if frame.dump.header.source.overlay:
        check_overlay(seen, depth, notes)
    misplaced = check_projection(seen, amodal, notes)
    check_presence(seen, depth, notes)
    if amodal is not None:
        check_amodal(seen, amodal, notes)
    solid = [] if depth is None else check_depth(seen, depth, misplaced, notes)
    cut = None if rgb is None else check_rgb(seen, rgb, notes)
    if not any(finding.severity == "error" for finding in notes.findings):
        attempt(lambda: _check_determinism(frame, identity, notes))
    things = [owner for owner in seen.areas if seen.is_thing[owner]]
    layouts = [hash_value(sorted(seen.boxes_xywh[n] for n in each)) for each in (things, solid)]
    return Examined(frame.entry, notes, actors, layouts[0], layouts[1], bounds(seen), cut)


def _check_determinism(frame: Frame, identity: Identity, notes: Notes) -> None:
    notes.ran.add("determinism")
    first, second = (label_identity(frame, identity, LabelRules()).serialize() for _ in range(2))
    if not first.equals(second):
        message = (
            "labelling it twice gave different bytes. Test this machine's memory, or report a bug."
        )
        notes.error("determinism", message)
