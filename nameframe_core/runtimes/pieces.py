"""A capture in pieces. Each is a dump of some of its frames, until they are joined."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import orjson

from nameframe_core.base.errors import CheckFailed, InputError
from nameframe_core.dump import records
from nameframe_core.dump.reader import Dump, Frame, is_dump
from nameframe_core.dump.records import Header, JobRecord
from nameframe_core.runtimes.devices import is_from
from nameframe_core.scenario.job import CaptureJob

# A frame that need not be rendered: its episode and its index in that, and the time that it took.
Rendered = tuple[tuple[int, int], Frame, dict[str, float]]


def piece_span(job: CaptureJob, number: int, count: int) -> range:
    """Cuts fall between episodes where there are enough, as each is simulated from its start."""
    unit = job.steps if job.takes >= count else 1
    first, last = (job.frames // unit * n // count * unit for n in (number, number + 1))
    return range(first, last)


def piece_path(folder: Path, job: CaptureJob, span: range, device: str | None) -> Path:
    name = f"{job.job_hash[:12]}-{span.start:08}-{span.stop:08}"
    return folder / (f"{name}-cuda" if device == "cuda" else name)


def is_alike(job: CaptureJob, device: str | None, header: Header) -> bool:
    """Whether a dump's frames are by this version of the job's runtime, on this kind of device."""
    version = getattr(header.source, "runtime_version", None)
    return version == job.runtime_version and is_from(header.source, device)


def serves(job: CaptureJob, device: str | None, header: Header) -> bool:
    """Whether a dump is the job's, and is complete or can be resumed."""
    return job.is_job_of(header.source) and (header.complete or is_alike(job, device, header))


def pieces_in(folder: Path, job: CaptureJob, device: str | None) -> list[tuple[int, Dump]]:
    """Those of this job, runtime version and device, each after its first frame's number."""
    found = []
    for path in filter(is_dump, sorted(folder.glob(f"{job.job_hash[:12]}-*-*"))):
        if is_alike(job, device, (dump := Dump.open(path)).header):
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
