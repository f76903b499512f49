"""The capture loop: play the world, render each snapshot, and write it to the dump."""

import time
from collections import Counter
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from heapq import merge
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any, cast

from nameframe_core.base.documents import YamlFile, to_json
from nameframe_core.base.errors import CheckFailed, InputError
from nameframe_core.base.names import dump_name
from nameframe_core.base.settings import Settings, field_name
from nameframe_core.base.work import ordered_map, prefetched, track, worker_count
from nameframe_core.dump import records
from nameframe_core.dump.models import write_models
from nameframe_core.dump.reader import Dump
from nameframe_core.dump.records import Header, SpawnManifest
from nameframe_core.dump.writer import DumpResult, holds_dump, writing_dump
from nameframe_core.runtimes.contract import (
    RUNTIMES,
    Engine,
    EngineRuntime,
    LevelRuntime,
    Pixels,
    Runtime,
)
from nameframe_core.runtimes.devices import chosen_device, is_from, start_runtime
from nameframe_core.runtimes.frames import (
    as_listed,
    frame_entry,
    frame_files,
    plan_to_render,
    required_features,
)
from nameframe_core.runtimes.pieces import Rendered, rendered_frames, written_frames
from nameframe_core.runtimes.unreal.settings import UnrealSettings
from nameframe_core.scenario.compiler import compile_file
from nameframe_core.scenario.job import CaptureJob
from nameframe_core.world.models.stored import stored_models
from nameframe_core.world.placement.outcome import check_placed, refusal_causes, refusal_notes
from nameframe_core.world.scenes.registry import first_spawns, play
from nameframe_core.world.snapshot import Snapshot

_FRAMES_ENCODED_AT_ONCE = 4


class OtherRelease(InputError):
    """A capture was begun by another release of its engine than `release`, the installed one."""

    release: str | None = None


def compile_scenario(
    scenario: Path | str | Mapping[str, Any], *, runtime: str = "builtin", seed: int | None = None
) -> CaptureJob:
    """Check a scenario against a runtime, and resolve it into a job. Nothing is rendered.

    Parameters
    ----------
    scenario : path or dict
        The scenario's YAML file, or its fields, whose paths then start from the current folder.
    runtime : str, optional
        The renderer: "builtin", "blender", "unreal", or the name of a plug-in.
    seed : int, optional
        Replaces the scenario's own seed, and is appended to the job's name.

    Returns
    -------
    CaptureJob
        The job's `name`, its number of `frames`, its `job_hash`, and warnings in `diagnostics`.

    Raises
    ------
    InputError
        If the scenario or a file that it names is invalid, or the runtime cannot render it.

    Examples
    --------
    >>> compile_scenario("yard.yaml", seed=3).name
    'yard-3'
    """
    return compile_file(_file(scenario), RUNTIMES.load(runtime.lower()).capabilities, seed)


def _file(scenario: object) -> YamlFile:
    if isinstance(scenario, Mapping):
        return YamlFile.of(scenario, "scenario")
    if not isinstance(scenario, str | PathLike):
        raise InputError(f"A scenario is a file's path or a dict; found {scenario!r:.60}.")
    return YamlFile.read(Path(scenario))


def capture(
    scenario: Path | str | Mapping[str, Any] | CaptureJob,
    dump: Path | str,
    *,
    runtime: str = "builtin",
    workers: int | None = None,
    device: str | None = None,
    unreal: UnrealSettings = UnrealSettings(),
) -> DumpResult:
    """Render a scenario into a dump, or resume an interrupted capture of it.

    Parameters
    ----------
    scenario : path, dict or CaptureJob
        The scenario's YAML file, its fields, or a job from `compile_scenario`, which has its own
        runtime. A dict with no `name` is named after `dump`.
    dump : path
        A new or empty folder, or a dump of the same job. A complete dump is left unchanged.
    runtime : str, optional
        The renderer: "builtin", "blender", "unreal", or the name of a plug-in.
    workers : int, optional
        The number of cores to use. By default, all.
    device : str, optional
        "cpu", or "cuda" for an NVIDIA card. By default "cpu", but Blender picks its own.
    unreal : UnrealSettings, optional
        Where the "unreal" runtime connects to.

    Returns
    -------
    DumpResult
        The dump's `path`, its number of `frames`, how many were `written` now, and `notes`.

    Raises
    ------
    InputError
        If the scenario is invalid, none of a group of actors can be placed, `dump` holds anything
        else or was begun on the other device, or the card or Unreal cannot be used.
    NameFrameError
        If Blender crashes or hangs. Calling again resumes the capture.

    Examples
    --------
    >>> capture("yard.yaml", "dump").frames
    40
    """
    if not isinstance(scenario, CaptureJob):
        if isinstance(scenario, Mapping) and "name" not in map(field_name, scenario):
            scenario = {"name": dump_name(Path(dump)), **scenario}
        scenario = compile_scenario(scenario, runtime=runtime)
    return capture_job(scenario, Path(dump), workers, settings=unreal, device=device)


def capture_job(
    job: CaptureJob,
    path: Path,
    workers: int | None,
    earlier: Dump | None = None,
    settings: Settings | None = None,
    *,
    pieces: Sequence[tuple[int, Dump]] = (),
    span: range | None = None,
    device: str | None = None,
) -> DumpResult:
    """The frames of `earlier`, a dump of the same world, and of `pieces` are copied, not rendered.

    `settings` are for the runtime's engine. With `span`, it makes the piece that has those frames.
    """
    span = range(job.frames) if span is None else span
    device, found = chosen_device(RUNTIMES.load(job.runtime), device), holds_dump(path)
    if found and not job.is_job_of(found.source):
        raise InputError(
            f"{path} holds a dump of another job, and dumps never change. Name a new folder, "
            "or use `nameframe run`, which sets the old dump aside."
        )
    if found and found.complete:
        return DumpResult(path, len(span), 0)
    if found and getattr(found.source, "runtime_version", None) != job.runtime_version:
        raise InputError(
            f"{path} was begun by another version of the {job.runtime} runtime or of the world. "
            "Finish it with that version, or capture into a new folder."
        )
    moving = None
    if found and not is_from(found.source, device):
        (moving := partial(_refuse_to_move, path))(found)

    if job.plan.actors and not (found or job.plan.level):
        check_placed(job.plan, first_spawns(job.plan, job.models))

    cores, rendered, reused, refused = worker_count(workers), 0, 0, Counter[str]()
    with ExitStack() as stack:
        # First, so that an engine that is unreachable, or lacks a class, leaves no dump behind.
        runtime, engine = stack.enter_context(_opened(job, cores, settings, device))
        if found:
            engine = _resuming(Dump.open(path), engine)
        copied = [
            rendered_frames(first, dump, timed=dump is not earlier)
            for first, dump in (*pieces, *([(0, earlier)] if earlier else ()))
            if dump.header.source.engine == engine.release
            and is_from(dump.header.source, device)
            and not _other_level(dump, engine)
        ]
        header = dump_header(job, engine).model_copy(update={"frames": len(span)})
        meshes: dict[str, bytes] = {}
        if not (job.plan.level or (found and not found.models)):  # as it was begun
            listed, meshes = stored_models(job.plan, job.models)
            header = header.model_copy(update={"models": listed or None})
        writer = stack.enter_context(writing_dump(path, header, job.as_captured(), make_way=moving))
        write_models(path, meshes)
        old_frames, left = merge(*copied, key=lambda each: each[0]), span[writer.done :]
        frames = _render_frames(job, left, cores, old_frames, runtime, bool(engine.card))
        stack.enter_context(closing(frames))
        encoded = ordered_map(
            lambda s: _encode(job, s), frames, min(cores, _FRAMES_ENCODED_AT_ONCE)
        )
        for frame, files in track(encoded, f"Capturing {job.name}", len(left)):
            writer.add(frame_entry(span[writer.done], frame.snapshot), files, frame.seconds)
            rendered += isinstance(frame.content, Pixels)
            reused += not isinstance(frame.content, Pixels)
            if not (frame.snapshot.group and frame.snapshot.step):  # once for all its views
                refused.update(refusal_causes(job.plan, frame.snapshot.spawns))
    return DumpResult(path, len(span), rendered, refusal_notes(refused), reused)


@contextmanager
def _opened(
    job: CaptureJob, cores: int, settings: Settings | None, device: str | None
) -> Iterator[tuple[Runtime | None, Engine]]:
    """A runtime that has no engine, and needs nothing else, is left until a frame needs it."""
    has_engine = RUNTIMES.load(job.runtime).capabilities.features & {"engine", "level"}
    if not (has_engine or _may_lack(job, device)):
        yield None, Engine(device=device)
        return
    runtime, card = new_runtime(job, cores, device)
    with closing(runtime):
        engine = cast(EngineRuntime, runtime).open(settings) if has_engine else Engine()
        if has_engine and device == "cuda" and not (card or job.plan.level):
            runtime.render(next(play(job.plan, job.models)))  # it looks for its card only then
        yield runtime, replace(engine, device=device, card=card)


def _may_lack(job: CaptureJob, device: str | None) -> bool:
    """Whether it needs a card, a denoiser or an HDRI."""
    return device == "cuda" or job.plan.quality != "fast" or job.plan.hdri is not None


def require_runtime(job: CaptureJob, settings: Settings | None, device: str | None) -> None:
    if _may_lack(job, device):
        with _opened(job, 1, settings, device):
            pass


def new_runtime(
    job: CaptureJob, cores: int, device: str | None = None
) -> tuple[Runtime, str | None]:
    """The runtime, and its card's name."""
    kind = RUNTIMES.load(job.runtime)
    plan = plan_to_render(job.plan, kind.capabilities.modalities)
    return start_runtime(kind, plan, cores, device)


def _refuse_to_move(path: Path, found: Header) -> None:
    """Only a dump that has no frame yet may go on with the other device."""
    if any(written_frames(Dump.open(path))):
        how = "with" if found.source.device == "cuda" else "without"
        raise InputError(
            f"{path} was begun {how} `--device cuda`, and a card's colours differ slightly. "
            f"Finish it {how} that, or capture into a new folder."
        )


def _resuming(dump: Dump, engine: Engine) -> Engine:
    """Refuse another engine than began the dump. One that names no release goes on naming none."""
    began = dump.header.source.engine
    if began not in (None, engine.release):
        refusal = OtherRelease(
            f"{dump.path} was begun by {began}, and this is {engine.release}. Finish it with "
            "that release, or capture into a new folder."
        )
        refusal.release = engine.release
        raise refusal
    if other := _other_level(dump, engine):
        raise InputError(
            f"{dump.path} was begun in {other}, and another level is now open, or other objects "
            "match the patterns. Open that level as it was, or name a new folder."
        )
    if is_from(source := dump.header.source, engine.device):  # any model of card may go on
        engine = replace(engine, device=source.device, card=source.card)
    return replace(engine, release=began)


def _other_level(dump: Dump, engine: Engine) -> str | None:
    """The name of the level that the dump shows, if that is not the engine's."""
    for frame in written_frames(dump) if engine.level else ():
        with suppress(CheckFailed):
            recorded = frame.record.environment or {}
            return None if engine.level.items() <= recorded.items() else str(recorded.get("level"))
    return None


def dump_header(job: CaptureJob, engine: Engine) -> Header:
    source = {
        "kind": "capture",
        "job": job.job_hash,
        "runtime": job.runtime,
        "runtime_version": job.runtime_version,
        "engine": engine.release,
        "device": engine.device,
        "card": engine.card,
    }
    return Header(
        format_version=records.FORMAT_VERSION,
        name=job.name,
        complete=False,
        frames=job.frames,
        source=records.Source.model_validate(source),
        classes=job.plan.classes,
        requires=required_features((job.plan.camera, *job.plan.cameras)),
    )


@dataclass(frozen=True)
class _Rendered:
    snapshot: Snapshot
    content: Pixels | dict[str, bytes]  # new pixels, or the files of an earlier dump's frame
    seconds: dict[str, float]


def _render_frames(
    job: CaptureJob,
    span: range,
    cores: int,
    old_frames: Iterator[Rendered],
    runtime: Runtime | None,
    on_card: bool,
) -> Generator[_Rendered, None, None]:
    first_frame, old_place, old_frame, old_seconds = span.start, (-1, -1), None, dict[str, float]()
    if job.plan.level:
        snapshots = cast(LevelRuntime, runtime).play(first_frame)
    else:
        snapshots = play(job.plan, job.models, first_frame)
    with ExitStack() as stack:
        if on_card:  # the world takes its next step while the card renders
            snapshots = stack.enter_context(closing(prefetched(islice(snapshots, len(span)))))
        began = time.perf_counter()
        for number, snapshot in zip(span, snapshots, strict=False):
            place = divmod(number, job.steps)
            while old_place < place:
                old_place, old_frame, old_seconds = next(old_frames, ((job.takes, 0), None, {}))
            files = None
            if old_frame and old_place == place:
                with suppress(CheckFailed):  # a damaged frame is rendered again
                    files = {name: old_frame.read(name) for name in old_frame.entry.files}
            if files:
                yield _Rendered(snapshot, files, old_seconds)
            else:
                posed = time.perf_counter()
                if runtime is None:
                    runtime = stack.enter_context(closing(new_runtime(job, cores)[0]))
                pixels = runtime.render(snapshot)
                seconds = {"world_s": posed - began, "render_s": time.perf_counter() - posed}
                yield _Rendered(snapshot, pixels, seconds)
            began = time.perf_counter()


def _encode(job: CaptureJob, frame: _Rendered) -> tuple[_Rendered, dict[str, bytes]]:
    snapshot, pixels = frame.snapshot, frame.content
    if not isinstance(pixels, Pixels):
        return frame, pixels
    began = time.perf_counter()
    files = encoded_files(job, snapshot, pixels)
    return replace(frame, seconds=frame.seconds | {"encode_s": time.perf_counter() - began}), files


def encoded_files(job: CaptureJob, snapshot: Snapshot, pixels: Pixels) -> dict[str, bytes]:
    snapshot = as_listed(snapshot, pixels)
    files = frame_files(snapshot, pixels, "depth" in job.plan.modalities)
    return files | {records.SPAWNS: to_json(_manifest(job, snapshot))}


def _manifest(job: CaptureJob, snapshot: Snapshot) -> SpawnManifest:
    outcome = dict.fromkeys(("position", "yaw_deg", "drawn", "reason"))
    return SpawnManifest(
        world_hash=job.world_hash,
        take=snapshot.episode,
        step=snapshot.step,
        requested=tuple(spawn.model_copy(update=outcome) for spawn in snapshot.spawns),
        placed=tuple(spawn for spawn in snapshot.spawns if spawn.reason is None),
        refused=tuple(spawn for spawn in snapshot.spawns if spawn.reason is not None),
    ).signed()
