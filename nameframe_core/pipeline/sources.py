"""The stages that give a partition its dump. Only these render or import, and none loses a dump."""

import os
import shutil
import socket
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count, cycle
from pathlib import Path
from typing import Any, ClassVar

from filelock import FileLock, Timeout
from pydantic import RootModel

from nameframe_core.base.documents import YamlFile, to_json
from nameframe_core.base.errors import InputError
from nameframe_core.base.hashing import hash_value
from nameframe_core.base.names import to_name
from nameframe_core.base.outputs import write_atomically
from nameframe_core.derive.contract import Outcome, Stage
from nameframe_core.dump import records
from nameframe_core.dump.reader import Dump, is_dump
from nameframe_core.dump.records import Header, JobRecord
from nameframe_core.dump.writer import DumpResult
from nameframe_core.importers.settings import ImportSettings
from nameframe_core.importers.stage import import_source, open_source
from nameframe_core.pipeline.intake import tree_state
from nameframe_core.pipeline.workspace import Origin, Partition, Workspace
from nameframe_core.runtimes import capture
from nameframe_core.runtimes.contract import RUNTIMES
from nameframe_core.runtimes.devices import chosen_device, is_from
from nameframe_core.runtimes.pieces import (
    is_alike,
    piece_path,
    piece_span,
    pieces_in,
    serves,
    written_frames,
)
from nameframe_core.scenario.changes import changes
from nameframe_core.scenario.compiler import compile_file
from nameframe_core.scenario.job import CaptureJob

SUPERSEDED = "superseded"
_IMPORTED, _PIECES = ".imported", ".pieces"
_LATER_OPTIONS = ("repair",)  # count only where they are set, so that stored marks stay current


@dataclass(frozen=True)
class Request:
    """What one run asks of a source."""

    workers: int | None = None
    # Checks a job before it is rendered. None in a run that may not render.
    preflight: Callable[[CaptureJob], None] | None = None
    values: Mapping[str, Any] = field(default_factory=dict)  # that replace the scenario's own
    device: str | None = None  # in place of the workspace's


class StillGrowing(Exception):
    """What a dump is to be made from has not stopped changing."""


class Source(Stage):
    """A stage above the dump. It has no stamped folder, and takes the partition's lock itself."""

    inputs: ClassVar[tuple[str, ...]] = ()
    group: ClassVar[str] = "sources"
    unattended: ClassVar[bool] = True  # whether schedules and backfills may run it
    takes_scenario: ClassVar[bool] = False  # whether a launchpad may give it a scenario's fields

    def serves(self, origin: Origin) -> bool:
        return True

    def pending(self, partition: Partition, origin: Origin) -> str | None:
        """Why a schedule or a backfill should run it. May raise StillGrowing."""
        return None

    def state(self, origin: Origin) -> str | None:
        """A hash of its input, if a failure is to be remembered until that changes."""
        return None

    def produce(self, partition: Partition, request: Request) -> Outcome:
        raise NotImplementedError

    def facts(self, summary: Any, out: Path) -> dict[str, Any]:
        return dump_facts(summary)

    def warnings(self, summary: Any) -> Iterable[str]:
        return summary.notes


def dump_facts(dump: DumpResult) -> dict[str, Any]:
    return {"frames": dump.frames, "new_frames": dump.written}


class CompileStage(Source):
    """The partition's scenario, compiled."""

    unattended = False
    takes_scenario = True

    def serves(self, origin: Origin) -> bool:
        return origin.scenario is not None

    def produce(self, partition: Partition, request: Request) -> Outcome:
        job, notes = compile_origin(partition, request.values), []
        assert job
        if is_dump(partition.dump_path) and _job_of(partition.dump()):
            old = partition.dump().job(RootModel[Any]).root
            if different := changes(old, job.model_dump(mode="json", exclude_none=True)):
                notes.append(f"The scenario changed: {'; '.join(different)}.")
        path, content = partition.folder / records.JOB, to_json(job, indent=True)
        with partition.locked():
            fresh = path.is_file() and path.read_bytes() == content
            if not fresh:
                write_atomically(path, content)
        return Outcome(job, path, job.job_hash, fresh, tuple(notes))

    def facts(self, summary: CaptureJob, out: Path) -> dict[str, Any]:
        return {"job_hash": summary.job_hash, "frames": summary.frames}

    def warnings(self, summary: CaptureJob) -> Iterable[str]:
        return map(str, summary.diagnostics)


class ImportStage(Source):
    """The partition's capture from another simulator, imported."""

    def serves(self, origin: Origin) -> bool:
        return origin.source is not None

    def pending(self, partition: Partition, origin: Origin) -> str | None:
        if origin.settle_s is None:  # only what `sources` names is imported unasked
            return None
        (state, quiet_s), mark = _source_state(origin), partition.folder / _IMPORTED
        if is_dump(partition.dump_path) and mark.is_file() and mark.read_bytes() == state.encode():
            return None
        if quiet_s < origin.settle_s:
            raise StillGrowing(f"{origin.source} is still growing")
        return f"{origin.source} is new or has changed"

    def state(self, origin: Origin) -> str:
        return _source_state(origin)[0]

    def produce(self, partition: Partition, request: Request) -> Outcome:
        origin, workers = partition.origin(), request.workers
        assert origin.source
        state = self.state(origin)
        source = open_source(origin.source, origin.options or ImportSettings(), workers)
        with partition.locked():
            if is_dump(partition.dump_path) and partition.dump().header.source.kind != "import":
                raise InputError(
                    f"{origin.source} and {partition.dump_path} have one name. Rename one."
                )
            notes = _supersede(partition, lambda header: header.source == source.identity)
            result = import_source(source, partition.dump_path, partition.key, workers)
            if origin.settle_s is not None:
                write_atomically(partition.folder / _IMPORTED, state.encode())
        return _outcome(partition, replace(result, notes=notes + result.notes))


class DumpStage(Source):
    """The durable record: pixels, made once. No schedule or sensor renders it, nor `derive`."""

    inputs = ("capture_job", "source_import")
    group = "boundary"
    folder = "dump"
    takes_scenario = True

    def produce(self, partition: Partition, request: Request) -> Outcome:
        if request.preflight and (job := compile_origin(partition, request.values)):
            if (origin := partition.origin()).seed is not None:  # which only its key may have told
                partition.set_origin(origin)
            return _outcome(partition, _render(partition, job, request, request.preflight))
        if request.values:
            raise InputError(
                f"This run sets the scenario's {', '.join(request.values)}, but renders nothing. "
                "Launch `generate` for one partition that has a scenario."
            )
        frames = partition.dump().require_complete().header.frames
        return _outcome(partition, DumpResult(partition.dump_path, frames, 0))


def compile_origin(partition: Partition, values: Mapping[str, Any] = {}) -> CaptureJob | None:
    origin, runtime = partition.origin(), partition.workspace.settings().capture.runtime
    if origin.scenario is None:
        return None
    if origin.seed is not None and "seed" in values:
        raise InputError(
            f"{partition.key} is seed {origin.seed}. Add a partition for another seed."
        )
    file = YamlFile.read(origin.scenario)
    file = file.with_values(values) if values else file
    return compile_file(file, RUNTIMES.load(runtime).capabilities, origin.seed)


def _source_state(origin: Origin) -> tuple[str, float]:
    """A hash of a foreign capture's files and options, and the seconds since a file changed."""
    options = dict(origin.options or ImportSettings())
    for name in _LATER_OPTIONS:
        if options[name] == ImportSettings.model_fields[name].default:
            del options[name]
    trees = [tree_state(p) for p in (origin.source, *options.values()) if isinstance(p, Path)]
    plain = {name: str(value) for name, value in options.items() if not isinstance(value, Path)}
    return hash_value([[state for state, _ in trees], plain]), min(quiet for _, quiet in trees)


def device_in(workspace: Workspace, asked: str | None) -> str | None:
    settings = workspace.settings().capture
    return chosen_device(RUNTIMES.load(settings.runtime), asked or settings.device)


def _render(
    partition: Partition, job: CaptureJob, request: Request, check: Callable[[CaptureJob], None]
) -> DumpResult:
    settings, notes = partition.workspace.settings().capture, tuple[str, ...]()
    fits = partial(serves, job, device := device_in(partition.workspace, request.device))

    def is_done() -> bool:
        header = partition.dump().header if is_dump(partition.dump_path) else None
        return header is not None and header.complete and fits(header)

    with partition.locked():
        if not is_done():
            check(job)
        if is_dump(partition.dump_path) and not fits(old := partition.dump().header):
            can_return = any(d.header.complete and fits(d.header) for d in superseded(partition))
            if not can_return:
                capture.require_runtime(job, settings, device)  # before that dump is set aside
            if job.is_job_of(old.source) and not is_from(old.source, device):
                notes = ("The unfinished dump was begun on another device, so it is not resumed.",)
        notes += _supersede(partition, fits)
        alike = [
            dump
            for dump in superseded(partition)
            if is_alike(job, device, dump.header)
            and getattr(_job_of(dump), "world_hash", None) == job.world_hash
        ]
        earlier = max(alike, key=lambda d: (d.header.complete, d.header.frames), default=None)
        with nullcontext() if is_done() else _capture_slot(partition.workspace):
            given = job, partition.dump_path, request.workers, earlier, settings
            pieces = pieces_in(partition.folder / _PIECES, job, device)
            render = partial(capture.capture_job, *given, pieces=pieces, device=device)
            try:
                result = render()
            except capture.OtherRelease as refusal:  # known only once the engine has started
                resumable = None, refusal.release
                notes += _supersede(partition, lambda h: fits(h) and h.source.engine in resumable)
                result = render()
        for piece in (partition.folder / _PIECES).glob(f"{job.job_hash[:12]}-*"):
            shutil.rmtree(piece)
        with suppress(OSError):
            (partition.folder / _PIECES).rmdir()
    return replace(result, notes=notes + result.notes)


def render_piece(
    partition: Partition, number: int, count: int, workers: int | None, device: str | None = None
) -> int:
    """Render one piece of its capture, for `raw_dump` to join. Returns the new frames."""
    if not (job := compile_origin(partition)):
        raise InputError(f"{partition.key} has no scenario, so there is nothing to render.")
    if not 0 <= number < count:
        raise InputError(f"There is no piece {number} of {count}. They count from 0.")
    span, workspace = piece_span(job, number, count), partition.workspace
    dumps = [*superseded(partition), *([partition.dump()] if is_dump(partition.dump_path) else ())]
    device = device_in(workspace, device)
    own = [dump for dump in dumps if serves(job, device, dump.header)]
    span = range(max([span.start, *(sum(1 for _ in written_frames(d)) for d in own)]), span.stop)
    if not span:
        return 0
    path = piece_path(partition.folder / _PIECES, job, span, device)
    if is_dump(path) and path not in (dump.path for _, dump in pieces_in(path.parent, job, device)):
        shutil.rmtree(path)  # another version of the runtime began it
    with _capture_slot(workspace):
        unreal = workspace.settings().capture
        return capture.capture_job(
            job, path, workers, None, unreal, span=span, device=device
        ).written


@contextmanager
def _capture_slot(workspace: Workspace) -> Iterator[None]:
    """Wait for one of this machine's `capture.at_once` slots.

    They are file locks, so a run that is killed frees its own. A slot in one of Dagster's
    concurrency pools stays taken until a daemon frees it, and `run` has no daemon.
    """
    folder = workspace.root / ".captures" / to_name(socket.gethostname())
    folder.mkdir(parents=True, exist_ok=True)
    for slot in cycle(range(workspace.settings().capture.at_once)):
        try:
            held = FileLock(folder / f"{slot}.lock").acquire(timeout=0.1)
        except Timeout:
            continue
        with held:
            yield
        return


def _outcome(partition: Partition, result: DumpResult) -> Outcome:
    fresh = not result.written and not result.reused
    return Outcome(result, result.path, partition.dump().fingerprint, fresh)


def _job_of(dump: Dump) -> JobRecord | None:
    with suppress(InputError):
        return dump.job(JobRecord)
    return None


def superseded(partition: Partition) -> list[Dump]:
    folders = sorted((partition.folder / SUPERSEDED).glob("*"))
    return [Dump.open(folder) for folder in folders if is_dump(folder)]


def _supersede(partition: Partition, fits: Callable[[Header], bool]) -> tuple[str, ...]:
    """Set aside a dump that does not fit, and bring back an earlier one that does."""
    place, notes = partition.dump_path, []
    if is_dump(place) and not fits((old := partition.dump()).header):
        archive = partition.folder / SUPERSEDED
        archive.mkdir(exist_ok=True)
        names = (old.fingerprint[:12] + (f"-{n}" if n else "") for n in count())
        aside = next(archive / name for name in names if not os.path.lexists(archive / name))
        _move_dump(partition.workspace, place, aside)
        notes.append(f"The old dump is kept in {aside}.")
    if not place.exists() and (back := [d for d in superseded(partition) if fits(d.header)]):
        back.sort(key=lambda dump: not dump.header.complete)
        _move_dump(partition.workspace, back[0].path, place)
        notes.append(f"An earlier dump of the same input came back from {back[0].path}.")
    return tuple(notes)


def _move_dump(workspace: Workspace, old: Path, new: Path) -> None:
    if old.is_symlink():  # a relative link would break if it were moved
        workspace.link(new, old)
        old.unlink()
    else:
        old.rename(new)
