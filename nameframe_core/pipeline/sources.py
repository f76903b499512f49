"""The steps that give a partition its dump. Only these render or import, and none loses a dump."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import partial
from itertools import count, cycle
from pathlib import Path

from filelock import FileLock, Timeout

from nameframe_core.base.documents import read_record, to_json
from nameframe_core.base.errors import InputError
from nameframe_core.base.hashing import hash_value
from nameframe_core.base.outputs import write_whole
from nameframe_core.dump import records
from nameframe_core.dump.reader import Dump, is_dump
from nameframe_core.dump.records import Header, JobRecord
from nameframe_core.dump.writer import DumpResult
from nameframe_core.importers.settings import ImportSettings
from nameframe_core.importers.stage import import_source, open_source
from nameframe_core.pipeline.intake import tree_state
from nameframe_core.pipeline.outcome import Outcome
from nameframe_core.pipeline.workspace import Origin, Partition, Workspace
from nameframe_core.runtimes import capture
from nameframe_core.scenario.job import CaptureJob, changes

SUPERSEDED = "superseded"
_IMPORTED = ".imported"


def _compile(partition: Partition) -> CaptureJob | None:
    origin, runtime = partition.origin(), partition.workspace.settings().capture.runtime
    if origin.scenario is None:
        return None
    return capture.compile_scenario(origin.scenario, runtime=runtime, seed=origin.seed)


def capture_job(partition: Partition) -> Outcome[CaptureJob] | None:
    """Compile the partition's scenario, if it has one, and say how it differs from the dump."""
    job = _compile(partition)
    if job is None:
        return None
    notes = []
    if is_dump(partition.dump_path) and (old := _job_of(partition.dump())):
        different = changes(
            old.plan | {"runtime": old.runtime}, job.plan.stored() | {"runtime": job.runtime}
        )
        if different:
            notes.append(f"The scenario changed: {'; '.join(different)}.")
    path, content = partition.folder / records.JOB, to_json(job, indent=True)
    with partition.locked():
        fresh = path.is_file() and path.read_bytes() == content
        if not fresh:
            write_whole(path, content)
    return Outcome(job, path, job.job_hash, fresh, tuple(notes))


def source_state(origin: Origin) -> tuple[str, float]:
    """A hash of a foreign capture's files and options, and the seconds since a file changed."""
    options = dict(origin.options or ImportSettings())
    trees = [tree_state(p) for p in (origin.source, *options.values()) if isinstance(p, Path)]
    plain = {name: str(value) for name, value in options.items() if not isinstance(value, Path)}
    return hash_value([[state for state, _ in trees], plain]), min(quiet for _, quiet in trees)


def is_imported(partition: Partition, state: str) -> bool:
    mark = partition.folder / _IMPORTED
    return is_dump(partition.dump_path) and mark.is_file() and mark.read_text("utf-8") == state


def source_import(partition: Partition, workers: int | None) -> Outcome[DumpResult] | None:
    """Import the partition's foreign capture, if it has one."""
    origin = partition.origin()
    if origin.source is None:
        return None
    state, _ = source_state(origin)
    source = open_source(origin.source, origin.options or ImportSettings(), workers)
    with partition.locked():
        if is_dump(partition.dump_path) and partition.dump().header.source.kind != "import":
            raise InputError(
                f"{origin.source} and {partition.dump_path} have one name. Rename one."
            )
        notes = _make_way(partition, lambda header: header.source == source.identity)
        result = import_source(source, partition.dump_path, partition.key, workers)
        if origin.settle_s is not None:
            write_whole(partition.folder / _IMPORTED, state.encode())
    return _landed(partition, replace(result, notes=notes + result.notes))


def raw_dump(partition: Partition, workers: int | None, *, render: bool) -> Outcome[DumpResult]:
    """Capture the partition's scenario if it has one, and `render`. Else take the dump as it is."""
    job = _compile(partition) if render else None
    if job is None:
        frames = partition.dump().whole().header.frames
        return _landed(partition, DumpResult(partition.dump_path, frames, 0))

    def by_this_runtime(header: Header) -> bool:
        return getattr(header.source, "runtime_version", None) == job.runtime_version

    def fits(header: Header) -> bool:
        return job.is_job_of(header.source) and (header.complete or by_this_runtime(header))

    with partition.locked():
        notes = _make_way(partition, fits)
        alike = [
            dump
            for dump in superseded(partition)
            if by_this_runtime(dump.header)
            and getattr(_job_of(dump), "world_hash", None) == job.world_hash
        ]
        earlier = max(alike, key=lambda d: (d.header.complete, d.header.frames), default=None)
        is_done = is_dump(partition.dump_path) and partition.dump().header.complete
        with nullcontext() if is_done else _turn_to_capture(partition.workspace):
            unreal = partition.workspace.settings().capture
            shoot = partial(capture.capture_job, job, partition.dump_path, workers, earlier, unreal)
            try:
                result = shoot()
            except capture.OtherRelease as refusal:  # known only once the engine has started
                resumable = None, refusal.release
                notes += _make_way(partition, lambda h: fits(h) and h.source.engine in resumable)
                result = shoot()
    return _landed(partition, replace(result, notes=notes + result.notes))


@contextmanager
def _turn_to_capture(workspace: Workspace) -> Iterator[None]:
    """Wait for a place in the pool of captures.

    The places are locks, so a run that is killed gives its own back. A slot in one of Dagster's
    pools would stay taken until a daemon noticed.
    """
    folder = workspace.root / ".captures"
    folder.mkdir(exist_ok=True)
    for place in cycle(range(workspace.settings().capture.at_once)):
        try:
            held = FileLock(folder / f"{place}.lock").acquire(timeout=0.1)
        except Timeout:
            continue
        with held:
            yield
        return


def _landed(partition: Partition, result: DumpResult) -> Outcome[DumpResult]:
    fresh = not result.written and not result.reused
    return Outcome(result, result.path, partition.dump().fingerprint, fresh)


def _job_of(dump: Dump) -> JobRecord | None:
    with suppress(InputError):
        return read_record(dump.path / records.JOB, JobRecord)
    return None


def superseded(partition: Partition) -> list[Dump]:
    folders = sorted((partition.folder / SUPERSEDED).glob("*"))
    return [Dump.open(folder) for folder in folders if is_dump(folder)]


def _make_way(partition: Partition, fits: Callable[[Header], bool]) -> tuple[str, ...]:
    """Set aside a dump that does not fit, and bring back an earlier one that does."""
    place, notes = partition.dump_path, []
    if is_dump(place) and not fits((old := partition.dump()).header):
        shelf = partition.folder / SUPERSEDED
        shelf.mkdir(exist_ok=True)
        names = (old.fingerprint[:12] + (f"-{n}" if n else "") for n in count())
        aside = next(shelf / name for name in names if not os.path.lexists(shelf / name))
        if place.is_symlink():  # a relative link would break if it were moved
            aside.symlink_to(place.resolve(), target_is_directory=True)
            place.unlink()
        else:
            place.rename(aside)
        notes.append(f"The old dump is kept in {aside}.")
    if not place.exists() and (back := [d for d in superseded(partition) if fits(d.header)]):
        back[0].path.rename(place)
        notes.append(f"An earlier dump of the same input came back from {back[0].path}.")
    return tuple(notes)
