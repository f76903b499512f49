"""The `verify` stage: run every check over a dump, and gather the findings."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from nameframe_core.base.errors import CheckFailed
from nameframe_core.base.hashing import hash_value
from nameframe_core.base.processes import process_map
from nameframe_core.base.work import track
from nameframe_core.derive.verify.findings import (
    CHECKS,
    ONLY_IF_PRESENT,
    Finding,
    FindingLog,
    Verification,
)
from nameframe_core.derive.verify.flow import with_following
from nameframe_core.derive.verify.frames import FrameResult, check_frame
from nameframe_core.derive.verify.history import CrossFrameChecks
from nameframe_core.derive.verify.spawns import check_job
from nameframe_core.dump.models import read_model_file
from nameframe_core.dump.reader import BadIndex, Dump, Frame
from nameframe_core.dump.records import Entry, JobRecord

VERSION = 6
_CHANCE_A_FRAME = 0.01
_MAX_LISTED = 500  # of each check and severity


def verification_stamp(dump: Dump) -> str:
    return hash_value(["verify", VERSION, dump.fingerprint])


def verify(dump: Path | str | Dump, *, workers: int | None = None) -> Verification:
    """Check that a dump's images, masks, depth and 3D boxes are consistent.

    Parameters
    ----------
    dump : path
        The dump's folder. Every frame is read.
    workers : int, optional
        The number of cores to use. By default, all.

    Returns
    -------
    Verification
        `ok`, the state of each of the `checks`, and the `findings`. A fault raises nothing.

    Raises
    ------
    InputError
        If `dump` is not a dump that this release can read.

    Examples
    --------
    >>> verify("dump").ok
    True
    """
    source = Dump.open(dump)
    source.require_frames()
    ran: set[str] = set()
    listed: list[Finding] = []
    counts: Counter[tuple[str, str]] = Counter()
    frames = 0
    for log in _check_all(source, workers):
        ran |= log.ran
        frames += "hashes" in log.ran
        for finding in log.findings:
            counts[finding.check, finding.severity] += 1
            if counts[finding.check, finding.severity] <= _MAX_LISTED:
                listed.append(finding)
    for place in _by_chance(listed, frames):
        listed[place] = listed[place].model_copy(update={"severity": "warning"})
        counts += Counter({("rgb", "warning"): 1})
        counts -= Counter({("rgb", "error"): 1})
    failed = {check for check, severity in counts if severity == "error"}
    return Verification(
        ok=not failed,
        frames=frames,
        checks={
            c: "failed" if c in failed else "passed" if c in ran else "skipped"
            for c in CHECKS
            if c in ran or c not in ONLY_IF_PRESENT
        },
        findings=tuple(sorted(listed, key=lambda finding: finding.severity)),
        omitted=counts.total() - len(listed),
    )


def _by_chance(findings: list[Finding], frames: int) -> list[int]:
    """The places of errors of single things in the image, if they are as rare as coincidences.

    Among thousands of things, one will be white on white. One that is not drawn recurs.
    """
    own = [n for n, f in enumerate(findings) if (f.check, f.severity) == ("rgb", "error")]
    things = [n for n in own if findings[n].actor is not None]
    return things if len(own) < min(_CHANCE_A_FRAME * frames, _MAX_LISTED) else []


def _check_all(dump: Dump, workers: int | None) -> Iterator[FindingLog]:
    whole = FindingLog(None)
    whole.ran |= {"complete", "index"}
    if not dump.header.complete:
        whole.error(
            "complete", "the dump is incomplete. Run the command that began it again to finish it."
        )
    job = check_job(dump, whole)
    for key in dump.header.models or ():
        try:
            read_model_file(dump, key)
        except CheckFailed as error:
            whole.error("hashes", str(error).replace(f"{dump.place}/", ""))

    def indexed() -> Iterator[Frame]:
        try:
            yield from dump.frames()
        except BadIndex as error:
            whole.error("index", str(error).replace(f"{dump.layout.index.parent}/", ""))

    history = CrossFrameChecks(_readable_entries(dump))
    numbered = enumerate(with_following(indexed()))
    results = process_map(partial(_check_numbered, job), numbered, workers, dump.header.frames)
    for frame in track(results, f"Verifying {dump.name}", dump.header.frames):
        history.add(frame)
        yield frame.log
    history.check_cuts(whole)
    yield whole
    yield from history.changed_tracks
    yield from history.blank_masks.findings()
    for name in _unlisted_folders(dump):
        log = FindingLog(name)
        log.error("index", "its folder exists, but it is not in the index. List or remove it.")
        yield log


def _check_numbered(
    job: JobRecord | None, numbered: tuple[int, tuple[Frame, Frame | None]]
) -> FrameResult:
    number, (frame, following) = numbered
    return check_frame(frame, number, job, following)


def _readable_entries(dump: Dump) -> Iterator[Entry]:
    """The index, as far as it can be read."""
    with suppress(BadIndex):
        yield from dump.entries()


def _unlisted_folders(dump: Dump) -> list[str]:
    """It holds hashes and not names, so that a long dump needs little memory."""
    listed = np.sort(
        np.fromiter((hash(entry.frame) for entry in _readable_entries(dump)), np.int64)
    )

    def is_listed(name: str) -> bool:
        return hash(name) in listed[listed.searchsorted(hash(name)) :][:1]

    return sorted(n for n in dump.layout.frame_folders() if n[0] != "." and not is_listed(n))
