"""What is fresh, stale or failed in a workspace, and why. It reads stamps, and opens no frame."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from nameframe_core.base.documents import read_json, read_record, to_json
from nameframe_core.base.errors import InputError, NameFrameError
from nameframe_core.base.outputs import is_whole, read_stamp, write_whole
from nameframe_core.derive.augment.stage import twin_is_current
from nameframe_core.derive.export.classes import for_one_of_many
from nameframe_core.derive.export.contract import FORMATS
from nameframe_core.derive.export.real.album import fingerprint_of
from nameframe_core.derive.validate.records import VALIDATION
from nameframe_core.dump.reader import Dump, is_dump
from nameframe_core.dump.records import Record
from nameframe_core.pipeline import intake, sources, twins
from nameframe_core.pipeline.settings import WorkspaceSettings
from nameframe_core.pipeline.stamps import FOLLOWS, expected_stamps
from nameframe_core.pipeline.workspace import Origin, Partition

# blocked: a stage above it failed. waiting: there is no whole dump yet.
State = Literal["fresh", "stale", "failed", "blocked", "waiting", "unreachable"]


class StageStatus(Record):
    state: State
    reason: str | None = None


class DumpStatus(Record):
    name: str
    state: State
    reason: str | None = None
    arriving: bool = False  # it is being copied in, or its source is still growing
    grade: str | None = None
    score: float | None = None
    stages: dict[str, StageStatus] = Field(default_factory=dict)

    def to_derive(self, *, retry: bool) -> list[str]:
        """The stages that a run should take. With `retry`, also those that an error stopped."""
        stages = self.stages
        stopped = {n for n, s in stages.items() if s.state == "failed" and isinstance(s, _Stopped)}
        again = stopped if retry else set()
        for name, stage in stages.items():
            if stage.state == "blocked" and _ABOVE.get(name) in again:
                again.add(name)
        return [name for name, stage in stages.items() if stage.state == "stale" or name in again]


class _Stopped(StageStatus):
    """Failed by an error, whose cause may have gone since. A verdict would come out the same."""


class _Failure(Record):
    inputs: str
    files: str
    message: str


_FRESH = StageStatus(state="fresh")
_ABOVE = FOLLOWS | {"verification": "source_import", "overlay_dump": "labels"}


def _stale(reason: str) -> StageStatus:
    return StageStatus(state="stale", reason=reason)


def _failure_file(partition: Partition, stage: str) -> Path:
    return partition.folder / f".{stage}-failed.json"


def _inputs(partition: Partition, stage: str, settings: WorkspaceSettings) -> tuple[str, str]:
    """What a stage's outcome depends on: its stamp, and the state of the files that it reads."""
    if stage == "source_import":
        return sources.source_state(partition.origin())[0], ""
    stamps = expected_stamps(partition.dump(), settings)
    stamp = stamps.get(stage) or stamps["labels"] + to_json(settings.augment).decode()
    return stamp, intake.tree_state(partition.dump_path)[0]


def note_failure(partition: Partition, stage: str, message: str) -> None:
    """Remember a failure, so that schedules leave it alone until its inputs change."""
    if stage in _ABOVE or stage == "source_import":
        with suppress(NameFrameError):  # with no readable dump or settings, `status` says so itself
            inputs, files = _inputs(partition, stage, partition.workspace.settings())
            with partition.locked():
                failure = _Failure(inputs=inputs, files=files, message=message)
                write_whole(_failure_file(partition, stage), to_json(failure))


def _failure(partition: Partition, stage: str, settings: WorkspaceSettings) -> str | None:
    """The message of the stage's last failure, if nothing that it depends on has changed since."""
    file = _failure_file(partition, stage)
    if not file.is_file():
        return None
    failure = read_record(file, _Failure)
    same = (failure.inputs, failure.files) == _inputs(partition, stage, settings)
    return failure.message if same else None


def dump_status(partition: Partition, origin: Origin, settings: WorkspaceSettings) -> DumpStatus:
    def whole(state: State, reason: object) -> DumpStatus:
        arriving = state == "waiting" and not (origin.scenario or origin.source)
        return DumpStatus(name=partition.key, state=state, reason=str(reason), arriving=arriving)

    try:
        intake.check_reachable(partition.dump_path)
    except InputError as error:
        return whole("unreachable", error)
    if origin.settle_s is not None and (status := _import_status(partition, origin, settings)):
        return status
    if not is_dump(partition.dump_path):
        return whole(
            "waiting", "it is not captured yet" if origin.scenario else "it has no dump.json"
        )
    unverified = read_stamp(partition.folder / "verification") is None
    if unverified and (lack := intake.still_arriving(partition.dump_path)):
        return whole("waiting", f"it is still being written or copied: {lack}")
    try:
        dump = partition.dump()
    except InputError as error:
        return whole("failed", error)
    if not dump.header.complete:
        return whole("waiting", "its capture or import is not finished")

    stages: dict[str, StageStatus] = {}
    for name, stage in _own_states(partition, dump, settings):
        above = stages.get(_ABOVE[name] or "", _FRESH)
        if above.state in ("failed", "blocked"):
            stage = StageStatus(state="blocked", reason=f"{_ABOVE[name]} is not sound")
        elif stage.state == "stale" and (message := _failure(partition, name, settings)):
            stage = _Stopped(state="failed", reason=message)
        stages[name] = stage
    return _summed(partition, stages)


def _summed(partition: Partition, stages: dict[str, StageStatus]) -> DumpStatus:
    graded = {}
    if (
        (stage := stages.get("validation"))
        and type(stage) is StageStatus
        and stage.state in ("fresh", "failed")
    ):
        result = read_json(partition.folder / "validation" / VALIDATION)
        graded = {"grade": result["grade"], "score": result["score"]}
    for state in ("failed", "stale"):
        if name := next((name for name, stage in stages.items() if stage.state == state), None):
            reason = f"{name}: {stages[name].reason}"
            return DumpStatus(
                name=partition.key, state=state, reason=reason, stages=stages, **graded
            )
    return DumpStatus(name=partition.key, state="fresh", stages=stages, **graded)


def _import_status(
    partition: Partition, origin: Origin, settings: WorkspaceSettings
) -> DumpStatus | None:
    """None if the folder that `sources` names has been imported as it now is."""
    state, quiet_s = sources.source_state(origin)
    if sources.is_imported(partition, state):
        return None
    if quiet_s < (origin.settle_s or 0):
        reason = f"{origin.source} is still growing"
        return DumpStatus(name=partition.key, state="waiting", reason=reason, arriving=True)
    first = _stale(f"{origin.source} is new or has changed")
    rest = _stale("its dump is to be imported")
    if message := _failure(partition, "source_import", settings):
        first, rest = _Stopped(state="failed", reason=message), StageStatus(state="blocked")
    return _summed(partition, {"source_import": first} | dict.fromkeys(FOLLOWS, rest))


def _own_states(
    partition: Partition, dump: Dump, settings: WorkspaceSettings
) -> Iterator[tuple[str, StageStatus]]:
    stamps = expected_stamps(dump, settings)
    found = {name: read_stamp(partition.folder / name) for name in FOLLOWS}
    for name, above in FOLLOWS.items():
        folder = partition.folder / name
        if found[name] is None:
            yield name, _stale("it has not been made")
        elif found[name] != stamps[name]:
            follows = above not in (None, "verification") and found[above] != stamps[above]
            yield (
                name,
                _stale(f"{above} changed" if follows else _why(name, folder, dump, settings)),
            )
        elif not is_whole(folder, deep=False):
            yield name, _stale("some of its files are gone")
        else:
            yield name, _verdict(partition, name, settings)
    if settings.augment and twins.is_chosen(dump, settings.augment):
        try:
            options = twins.options(partition.workspace, settings.augment)
            current = twin_is_current(dump, twins.twin_of(partition).dump_path, options)
            yield (
                "overlay_dump",
                _FRESH if current else _stale("its twin is missing or out of date"),
            )
        except InputError as error:
            yield "overlay_dump", _Stopped(state="failed", reason=str(error))


def _verdict(partition: Partition, stage: str, settings: WorkspaceSettings) -> StageStatus:
    """Whether an output that is up to date says yes."""
    file, problem = partition.folder / stage / f"{stage}.json", None
    if stage == "verification" and not (result := read_json(file))["ok"]:
        if not _failure(partition, stage, settings):
            return _stale("it failed, and the dump's files have changed since")
        first = result["findings"][0]
        problem = (f"frame {first['frame']}: " if first.get("frame") else "") + first["message"]
    elif stage == "validation" and (gate := settings.validation.fail_under):
        score = read_json(file)["score"]
        problem = f"the score {score:g} is below the gate of {gate:g}" if score < gate else None
    elif stage == "report" and settings.report.strict:
        problem = next(iter(read_json(file)["failed_gates"]), None)
    return StageStatus(state="failed", reason=problem) if problem else _FRESH


def _why(stage: str, folder: Path, dump: Dump, settings: WorkspaceSettings) -> str:
    """Why an output is stale, though the one that it follows is not."""
    changed: list[str] = []
    with suppress(InputError, KeyError):
        summary = read_json(folder / f"{stage}.json")
        if stage == "labels":
            if summary["fingerprint"] != dump.fingerprint:
                return "the dump changed"
            changed = _differences(summary["rules"], settings.label.model_dump(mode="json"))
        elif stage == "dataset":
            versions = {name: FORMATS.load(name).version for name in summary["versions"]}
            own = for_one_of_many(dump, settings.dataset)
            changed = _differences(summary["settings"], own.recorded())
            if summary.get("real", {}).get("fingerprint") != fingerprint_of(own.real):
                changed.append("the photographs changed")
            changed += [f"the version of {c}" for c in _differences(summary["versions"], versions)]
    return "; ".join(changed) or "its input, its settings or its version changed"


def _differences(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    return [
        f"{key} changed from {old[key]} to {new[key]}"
        for key in new
        if old.get(key, new[key]) != new[key]
    ]
