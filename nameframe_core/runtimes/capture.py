"""The capture loop: play the world, render each snapshot, and land it in the dump."""

import time
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

from nameframe_core.base.documents import read_record, to_json
from nameframe_core.base.errors import CheckFailed, InputError
from nameframe_core.base.work import ordered_map, track, worker_count
from nameframe_core.dump import records
from nameframe_core.dump.reader import Dump, Frame
from nameframe_core.dump.records import Header, JobRecord, SpawnManifest
from nameframe_core.dump.writer import DumpResult, holds_dump, writing_dump
from nameframe_core.runtimes.contract import RUNTIMES, LevelRuntime, Pixels, Runtime
from nameframe_core.runtimes.frames import frame_entry, frame_files
from nameframe_core.runtimes.unreal.settings import UnrealSettings
from nameframe_core.scenario.compiler import compile_file
from nameframe_core.scenario.job import CaptureJob
from nameframe_core.world.scenes import play
from nameframe_core.world.snapshot import Snapshot

_FRAMES_ENCODED_AT_ONCE = 4


def compile_scenario(
    scenario: Path | str, *, runtime: str = "builtin", seed: int | None = None
) -> CaptureJob:
    """Check a scenario against a runtime and resolve it into a job. Nothing is rendered."""
    return compile_file(Path(scenario), RUNTIMES.load(runtime.lower()).capabilities, seed)


def capture(
    scenario: Path | str | CaptureJob,
    dump: Path | str,
    *,
    runtime: str = "builtin",
    workers: int | None = None,
    unreal: UnrealSettings = UnrealSettings(),
) -> DumpResult:
    """Render a scenario into `dump`, or finish a capture of it that was cut off."""
    if not isinstance(scenario, CaptureJob):
        scenario = compile_scenario(scenario, runtime=runtime)
    return capture_job(scenario, Path(dump), workers, unreal=unreal)


def capture_job(
    job: CaptureJob,
    path: Path,
    workers: int | None,
    earlier: Dump | None = None,
    unreal: UnrealSettings = UnrealSettings(),
) -> DumpResult:
    """`earlier` is a dump of the same world, whose frames are copied and not rendered again."""
    found = holds_dump(path)
    if found and found.source.job != job.job_hash:
        raise InputError(
            f"{path} holds a dump of another job, and dumps never change. Name a new folder, "
            "or use `nameframe run`, which sets the old dump aside."
        )
    if found and found.complete:
        return DumpResult(path, job.frames, 0)
    if found and getattr(found.source, "runtime_version", None) != job.runtime_version:
        raise InputError(
            f"{path} was begun by another version of the {job.runtime} runtime. Finish it with "
            "that version, or capture into a new folder."
        )

    cores, rendered, reused, refused = worker_count(workers), 0, 0, 0
    with (
        # First, so that an engine that is out of reach, or lacks a class, leaves no dump behind.
        _level(job, path, cores, earlier, unreal) as (level, earlier),
        writing_dump(path, _header(job), to_json(job, indent=True)) as writer,
        closing(_shoot(job, writer.done, cores, earlier, level)) as shots,
    ):
        encoded = ordered_map(lambda s: _encode(job, s), shots, min(cores, _FRAMES_ENCODED_AT_ONCE))
        for shot, files in track(encoded, f"Capturing {job.name}", job.frames - writer.done):
            writer.add(frame_entry(writer.done, shot.snapshot), files, shot.seconds)
            rendered += isinstance(shot.content, Pixels)
            reused += not isinstance(shot.content, Pixels)
            refused += sum(spawn.reason is not None for spawn in shot.snapshot.spawns)
    note = (
        f"{refused:,} spawns were refused for want of room; each frame's spawn_manifest.json says "
        "why. Widen `region`, or lower `count`."
    )
    return DumpResult(path, job.frames, rendered, (note,) if refused else (), reused)


@contextmanager
def _level(
    job: CaptureJob, path: Path, cores: int, earlier: Dump | None, unreal: UnrealSettings
) -> Iterator[tuple[LevelRuntime | None, Dump | None]]:
    """The open runtime of a job that has a level, and `earlier` unless it shows another level."""
    if job.plan.level is None:
        yield None, earlier
        return
    with closing(cast(LevelRuntime, RUNTIMES.load(job.runtime)(job.plan, cores))) as runtime:
        facts = runtime.open(unreal)
        if holds_dump(path) and (other := _other_level(Dump.open(path), facts)):
            raise InputError(
                f"{path} was begun in {other}, and Unreal now has another level open, or other "
                "objects that match the patterns. Open that level as it was, or name a new folder."
            )
        yield runtime, None if earlier and _other_level(earlier, facts) else earlier


def _other_level(dump: Dump, facts: dict[str, str]) -> str | None:
    """The name of the level that the dump shows, if that is not the one with these facts."""
    for frame in _landed_frames(dump):
        with suppress(CheckFailed):
            recorded = frame.record.environment or {}
            return None if facts.items() <= recorded.items() else str(recorded.get("level"))
    return None


def _header(job: CaptureJob) -> Header:
    source = {
        "kind": "capture",
        "job": job.job_hash,
        "runtime": job.runtime,
        "runtime_version": job.runtime_version,
    }
    return Header(
        format_version=records.FORMAT_VERSION,
        name=job.name,
        complete=False,
        frames=job.frames,
        source=records.Source.model_validate(source),
        classes=job.plan.classes,
    )


@dataclass(frozen=True)
class _Shot:
    snapshot: Snapshot
    content: Pixels | dict[str, bytes]  # new pixels, or the files of an earlier dump's frame
    seconds: dict[str, float]


def _shoot(
    job: CaptureJob, first_frame: int, cores: int, earlier: Dump | None, level: LevelRuntime | None
) -> Generator[_Shot, None, None]:
    old_frames = _earlier_frames(earlier)
    old_place, old_frame = (-1, -1), None
    runtime: Runtime | None = level
    snapshots = level.play(first_frame) if level else play(job.plan, job.models, first_frame)
    with ExitStack() as stack:
        began = time.perf_counter()
        for number, snapshot in enumerate(snapshots, first_frame):
            place = divmod(number, job.steps)
            while old_place < place:
                old_place, old_frame = next(old_frames, ((job.takes, 0), None))
            files = None
            if old_frame and old_place == place:
                with suppress(CheckFailed):  # a damaged frame is rendered again
                    files = {name: old_frame.read(name) for name in old_frame.entry.files}
            if files:
                yield _Shot(snapshot, files, {})
            else:
                posed = time.perf_counter()
                if runtime is None:
                    runtime = stack.enter_context(
                        closing(RUNTIMES.load(job.runtime)(job.plan, cores))
                    )
                pixels = runtime.render(snapshot)
                seconds = {"world_s": posed - began, "render_s": time.perf_counter() - posed}
                yield _Shot(snapshot, pixels, seconds)
            began = time.perf_counter()


def _earlier_frames(earlier: Dump | None) -> Iterator[tuple[tuple[int, int], Frame | None]]:
    """Each frame with its take, and its place in that."""
    if earlier:
        steps = read_record(earlier.path / records.JOB, JobRecord).steps
        for number, frame in enumerate(_landed_frames(earlier)):
            yield divmod(number, steps), frame


def _landed_frames(dump: Dump) -> Iterator[Frame]:
    with suppress(CheckFailed):  # a cut-off dump may have no index yet, or a torn last line
        yield from dump.frames()


def _encode(job: CaptureJob, shot: _Shot) -> tuple[_Shot, dict[str, bytes]]:
    snapshot, pixels = shot.snapshot, shot.content
    if not isinstance(pixels, Pixels):
        return shot, pixels
    began = time.perf_counter()
    files = frame_files(snapshot, pixels) | {records.SPAWNS: to_json(_manifest(job, snapshot))}
    return replace(shot, seconds=shot.seconds | {"encode_s": time.perf_counter() - began}), files


def _manifest(job: CaptureJob, snapshot: Snapshot) -> SpawnManifest:
    outcome = dict.fromkeys(("position", "yaw_deg", "drawn", "reason"))
    return SpawnManifest(
        world_hash=job.world_hash,
        take=snapshot.take,
        step=snapshot.step,
        requested=tuple(spawn.model_copy(update=outcome) for spawn in snapshot.spawns),
        placed=tuple(spawn for spawn in snapshot.spawns if spawn.reason is None),
        refused=tuple(spawn for spawn in snapshot.spawns if spawn.reason is not None),
    ).signed()
