"""The `verify` stage: run every check over a dump, and gather the findings."""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from nameframe_core.base.hashing import hash_value
from nameframe_core.base.processes import process_map
from nameframe_core.base.work import track
from nameframe_core.derive.verify.findings import CHECKS, Finding, Notes, Verification
from nameframe_core.derive.verify.frames import Examined, examine
from nameframe_core.derive.verify.history import History
from nameframe_core.derive.verify.spawns import check_job
from nameframe_core.dump import records
from nameframe_core.dump.reader import BadIndex, Dump, Frame
from nameframe_core.dump.records import Entry, JobRecord

VERSION = 4
_MOST_LISTED = 500  # of each check and severity


def verification_stamp(dump: Dump) -> str:
    return hash_value(["verify", VERSION, dump.fingerprint])


def verify(dump: Path | str | Dump, *, workers: int | None = None) -> Verification:
    """Examine a dump in full. Faults are findings, which make `ok` false, and not exceptions."""
    source = Dump.open(dump)
    ran: set[str] = set()
    listed: list[Finding] = []
    counts: Counter[tuple[str, str]] = Counter()
    frames = 0
    for notes in _examine_all(source, workers):
        ran |= notes.ran
        frames += "hashes" in notes.ran
        for finding in notes.findings:
            counts[finding.check, finding.severity] += 1
            if counts[finding.check, finding.severity] <= _MOST_LISTED:
                listed.append(finding)
    failed = {check for check, severity in counts if severity == "error"}
    return Verification(
        ok=not failed,
        frames=frames,
        checks={
            c: "failed" if c in failed else "passed" if c in ran else "skipped" for c in CHECKS
        },
        findings=tuple(sorted(listed, key=lambda finding: finding.severity)),
        omitted=counts.total() - len(listed),
    )


def _examine_all(dump: Dump, workers: int | None) -> Iterator[Notes]:
    whole = Notes(None)
    whole.ran |= {"complete", "index"}
    if not dump.header.complete:
        whole.error(
            "complete", "the dump is incomplete. Run the command that began it again to finish it."
        )
    job = check_job(dump, whole)

    def indexed() -> Iterator[tuple[int, Frame]]:
        try:
            yield from enumerate(dump.frames())
        except BadIndex as error:
            whole.error("index", str(error).replace(f"{dump.path}/", ""))

    history = History(_sound_entries(dump))
    examined = process_map(partial(_examine, job), indexed(), workers, dump.header.frames)
    for frame in track(examined, f"Verifying {dump.name}", dump.header.frames):
        history.add(frame)
        yield frame.notes
    history.check_cuts(whole)
    yield whole
    yield from history.changed_tracks
    for name in _unlisted_folders(dump):
        notes = Notes(name)
        notes.error("index", "its folder exists, but it is not in the index. List or remove it.")
        yield notes


def _examine(job: JobRecord | None, numbered: tuple[int, Frame]) -> Examined:
    return examine(numbered[1], numbered[0], job)


def _sound_entries(dump: Dump) -> Iterator[Entry]:
    """The index, as far as it can be read."""
    with suppress(BadIndex):
        yield from dump.entries()


def _unlisted_folders(dump: Dump) -> list[str]:
    """Names are gathered only if the counts differ, so that a sound dump needs no memory."""
    frames = dump.path / records.FRAMES

    def folders() -> Iterator[str]:
        with suppress(OSError), os.scandir(frames) as found:
            yield from (each.name for each in found if each.name[0] != "." and each.is_dir())

    def listed() -> Iterator[str]:
        return (entry.frame for entry in _sound_entries(dump) if entry.frame[0] != ".")

    if sum(1 for _ in folders()) == sum((frames / name).is_dir() for name in listed()):
        return []
    return sorted(set(folders()).difference(listed()))
