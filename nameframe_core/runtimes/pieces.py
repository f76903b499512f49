"""A capture in pieces. Each is a dump of some of its frames, until they are joined."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import orjson

from nameframe_core.base.errors import CheckFailed, InputError
from nameframe_core.dump import records
from nameframe_core.dump.reader import Dump, Frame, is_dump
from nameframe_core.dump.records import JobRecord
from nameframe_core.scenario.job import CaptureJob

# A frame that need not be rendered: its episode and its index in that, and the time that it took.
Rendered = tuple[tuple[int, int], Frame, dict[str, float]]


def piece_span(job: CaptureJob, number: int, count: int) -> range:
    """Cuts fall between episodes where there are enough, as each is simulated from its start."""
    unit = job.steps if job.takes >= count else 1
    first, last = (job.frames // unit * n // count * unit for n in (number, number + 1))
    return range(first, last)


def piece_path(folder: Path, job: CaptureJob, span: range) -> Path:
    return folder / f"{job.job_hash[:12]}-{span.start:08}-{span.stop:08}"


def pieces_in(folder: Path, job: CaptureJob) -> list[tuple[int, Dump]]:
    """Those of this job and this version of its runtime, each after its first frame's number."""
    found = []
    for path in filter(is_dump, sorted(folder.glob(f"{job.job_hash[:12]}-*-*"))):
        source = (dump := Dump.open(path)).header.source
        if getattr(source, "runtime_version", None) == job.runtime_version:
            found.append((int(path.name.split("-")[1]), dump))
    return found


def rendered_frames(first: int, dump: Dump, *, timed: bool) -> Iterator[Rendered]:
    """`first` is the number of its first frame in the whole capture."""
    steps, seconds = dump.job(JobRecord).steps, dict[str, dict[str, float]]()
    with suppress(InputError, ValueError):
        for line in map(orjson.loads, dump.read(records.TIMINGS).splitlines() if timed else ()):
            seconds[line.pop("frame")] = line
    for number, frame in enumerate(written_frames(dump), first):
        yield divmod(number, steps), frame, seconds.get(frame.name, {})


def written_frames(dump: Dump) -> Iterator[Frame]:
    with suppress(CheckFailed):  # an interrupted dump may have no index yet, or a partial last line
        yield from dump.frames()
