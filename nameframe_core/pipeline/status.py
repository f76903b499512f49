"""What is fresh, stale or failed in a workspace, and why. It reads stamps, and opens no frame."""

from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import Field

from nameframe_core.base.documents import read_record, to_json
from nameframe_core.base.errors import InputError, NameFrameError
from nameframe_core.base.outputs import read_stamp, write_atomically
from nameframe_core.derive.contract import UNEXPLAINED, Stage, Verdict
from nameframe_core.dump.reader import is_dump
from nameframe_core.dump.records import Record
from nameframe_core.pipeline import intake
from nameframe_core.pipeline.outdated import Scenarios
from nameframe_core.pipeline.registry import stages, upstream
from nameframe_core.pipeline.runner import Runner
from nameframe_core.pipeline.settings import WorkspaceSettings
from nameframe_core.pipeline.sources import Source, StillGrowing
from nameframe_core.pipeline.workspace import Origin, Partition, Workspace

# blocked: a stage above it failed. waiting: there is no complete dump yet.
# outdated: the dump's scenario, or a file that this names, has changed since it was rendered.
State = Literal["fresh", "stale", "outdated", "failed", "blocked", "waiting", "unreachable"]
_EDITED = "it was edited by hand"
_NOT_CAPTURED = "it is not captured yet"


class StageStatus(Record):
    state: State
    reason: str | None = None
    # It failed by an error, whose cause may have gone since. A check would come out the same.
    retryable: bool = Field(default=False, exclude=True)
    verdict: Verdict | None = Field(default=None, exclude=True)


class DumpStatus(Record):
    name: str
    state: State
    reason: str | None = None
    arriving: bool = False  # it is being copied in, or its source is still growing
    outdated: str | None = None  # what changed, and the command that renders it
    grade: str | None = None
    score: float | None = None
    stages: dict[str, StageStatus] = Field(default_factory=dict)

    def to_derive(self, *, retry: bool) -> list[str]:
        """The stages that a run should take. With `retry`, also those that an error stopped."""
        again = {name for name, stage in self.stages.items() if retry and stage.retryable}
        stuck = {n for n, stage in self.stages.items() if stage.state == "failed"} - again
        return [
            name
            for name, stage in self.stages.items()
            if stage.state not in ("fresh", "waiting")
            and not any(above.name in stuck for above in upstream(name))
        ]


class Membership(Record):
    """collection/members.json"""

    members: tuple[str, ...]
    excluded: dict[str, str]  # name -> the reason
    pending: dict[str, str]  # would be members, but cannot be read now: the collection waits


class WorkspaceStatus(Record):
    """The output of `status --json`."""

    dumps: tuple[DumpStatus, ...]
    collection: dict[str, StageStatus]
    membership: Membership
    problems: tuple[str, ...]

    def to_collect(self) -> list[str]:
        """The collection's stages that are stale."""
        return [name for name, stage in self.collection.items() if stage.state == "stale"]


def status(workspace: Path | str | None = None) -> WorkspaceStatus:
    """Say what is fresh, stale, outdated or failed in a workspace, and why. No frame is opened.

    Parameters
    ----------
    workspace : path, optional
        By default `$NAMEFRAME_WORKSPACE`, or else `_out`.

    Returns
    -------
    WorkspaceStatus
        `dumps` has the state of each dump and of its stages, `collection` those of the
        collection's stages, and `membership` the dumps that it holds or leaves out. `problems`
        names what cannot be a partition.

    Raises
    ------
    InputError
        If nameframe.yaml, or a stage that another package adds, is not valid.

    Examples
    --------
    >>> [dump.name for dump in status("_out").dumps if dump.state != "fresh"]
    ['yard']
    """
    home = Workspace.at(workspace)
    settings, listing = home.settings(), home.listing()
    scenarios, partitions = Scenarios(home, settings.capture.runtime), listing.partitions.items()
    dumps = tuple(_dump_status(p, origin, settings, scenarios) for p, origin in partitions)
    membership = _membership(home, dumps, settings)
    return WorkspaceStatus(
        dumps=dumps,
        collection=_collection_status(home, membership, settings),
        membership=membership,
        problems=tuple(listing.problems),
    )


def _dump_status(
    partition: Partition, origin: Origin, settings: WorkspaceSettings, scenarios: Scenarios
) -> DumpStatus:
    def overall(state: State, reason: object, *, growing: bool = False) -> DumpStatus:
        arriving = growing or (state == "waiting" and not (origin.scenario or origin.source))
        return DumpStatus(name=partition.key, state=state, reason=str(reason), arriving=arriving)

    try:
        intake.check_reachable(partition.dump_path)
        partition.bucket()
    except InputError as error:
        return overall("unreachable", error)
    runner = Runner.of_dump(partition, settings)
    below = runner.stages()
    try:
        for stage in stages().values():
            if isinstance(stage, Source) and (reason := stage.pending(partition, origin)):
                first = _unless_failed(partition, stage, origin, runner, reason)
                rest = StageStatus(state="stale", reason="its dump is to be imported")
                rest = rest if first.state == "stale" else StageStatus(state="blocked")
                return _summarize(partition, {stage.name: first} | {s.name: rest for s in below})
    except StillGrowing as error:
        return overall("waiting", error, growing=True)
    if not is_dump(partition.dump_path):
        return overall("waiting", _NOT_CAPTURED if origin.scenario else "it has no dump.json")
    is_new = read_stamp(below[0].place(partition.folder)) is None
    if is_new and (lack := intake.copy_in_progress(partition.dump_path)):
        return overall("waiting", f"it is still being written or copied: {lack}")
    try:
        [dump] = runner.dumps
    except InputError as error:
        return overall("failed", error)
    if not dump.header.complete:
        return overall("waiting", "its capture or import is not finished")

    found = _stage_states(runner)
    for name, own in found.items():
        stage = stages()[name]
        if own.state == "stale":
            found[name] = _unless_failed(partition, stage, origin, runner, own.reason)
        elif (
            own.state == "failed"
            and stage.rechecks
            and not _last_failure(partition, stage, origin, runner)
        ):
            reason = "it failed, and the dump's files have changed since"
            found[name] = StageStatus(state="stale", reason=reason)
    summary = _summarize(partition, _with_blocked(found, "{} failed or is blocked"))
    if not (outdated := scenarios.outdated(dump, origin)):
        return summary
    overall_state = {} if summary.state == "failed" else {"state": "outdated", "reason": outdated}
    return summary.model_copy(update={"outdated": outdated, **overall_state})


def _stage_states(runner: Runner) -> dict[str, StageStatus]:
    """The state of each output by itself, against the stamp that it should have."""
    found, changed = {}, set[str]()
    for stage in filter(runner.applies, runner.stages()):
        context = runner.context(stage)
        runner.expected[stage.name] = stamp = stage.stamp(context)
        try:
            reason = stage.why_stale(context, stamp)
            verdict = None if reason else runner.verdict(stage)
        except InputError as error:  # its summary is damaged, which a run of it will report
            reason = str(error)
        if edit := stage.first_edit(context):
            # What was derived from it says nothing of its files as they now are.
            reason, runner.expected[stage.name] = f"{_EDITED}: {edit}", f"{stamp} edited"
        if reason:
            if reason == UNEXPLAINED:
                reason = next((f"{n} changed" for n in stage.inputs if n in changed), reason)
            changed |= {stage.name} if edit or read_stamp(context.out) != stamp else set()
            found[stage.name] = StageStatus(state="stale", reason=reason)
        elif verdict and runner.stops(stage, verdict):
            found[stage.name] = StageStatus(state="failed", reason=verdict.message, verdict=verdict)
        else:
            found[stage.name] = StageStatus(state="fresh", verdict=verdict)
    return found


def _with_blocked(found: dict[str, StageStatus], reason: str) -> dict[str, StageStatus]:
    for name in found:
        for above in stages()[name].inputs:
            if above in found and found[above].state in ("failed", "blocked"):
                found[name] = StageStatus(state="blocked", reason=reason.format(above))
    return found


def _summarize(partition: Partition, found: dict[str, StageStatus]) -> DumpStatus:
    verdicts = (stage.verdict for stage in found.values() if stage.verdict)
    graded = next(({"grade": v.grade, "score": v.score} for v in verdicts if v.grade), {})
    worst = (
        {"state": state, "reason": f"{name}: {stage.reason}"}
        for state in ("failed", "stale")
        for name, stage in found.items()
        if stage.state == state
    )
    overall = next(worst, {"state": "fresh"})
    return DumpStatus.model_validate({"name": partition.key, "stages": found, **graded, **overall})


def _membership(
    workspace: Workspace, dumps: tuple[DumpStatus, ...], settings: WorkspaceSettings
) -> Membership:
    members, excluded, pending = [], {}, {}
    collected = {n for s in stages().values() if s.scope == "collection" for n in s.inputs}
    every = Runner("dump", workspace.root, settings, list, workspace)
    gates = [stage for stage in every.stages() if stage.is_gate(every.settings_of(stage))]
    below = [stage for stage in every.stages() if type(stage).excludes is not Stage.excludes]
    for dump in dumps:
        runner = Runner.of_dump(Partition(workspace, dump.name), settings)
        # One that may be in the collection already must not drop out while it is updated.
        was_member = any(read_stamp(s.place(runner.home)) for s in gates if s.name in collected)
        if dump.reason == _NOT_CAPTURED:  # only a scenario, such as an example: nothing is lacking
            continue
        if dump.state == "unreachable":
            pending[dump.name] = str(dump.reason)
        elif dump.state == "failed":
            excluded[dump.name] = str(dump.reason)
        elif dump.state == "waiting":
            (pending if was_member and dump.arriving else excluded)[dump.name] = str(dump.reason)
        elif any(dump.stages[s.name].state != "fresh" for s in gates if s.name in dump.stages):
            stale = next(f"{n}: {s.reason}" for n, s in dump.stages.items() if s.state != "fresh")
            (pending if was_member else excluded)[dump.name] = f"it is stale ({stale})"
        elif reason := next(filter(None, (s.excludes(runner.context(s)) for s in below)), None):
            excluded[dump.name] = reason
        else:
            members.append(dump.name)
    return Membership(members=tuple(members), excluded=excluded, pending=pending)


def _collection_status(
    workspace: Workspace, membership: Membership, settings: WorkspaceSettings
) -> dict[str, StageStatus]:
    runner = Runner.of_collection(workspace, settings, lambda: membership.members)
    if membership.pending or not membership.members:
        reasons = (f"{name}: {why}" for name, why in membership.pending.items())
        waiting = StageStatus(state="waiting", reason=next(reasons, "no dump is ready"))
        return {stage.name: waiting for stage in runner.stages()}
    found = _stage_states(runner)
    for name in (name for name, stage in found.items() if stage.state == "stale"):
        # With the stamp in it, the status differs for each set of inputs, which a sensor relies on.
        reason = f"it is not yet made from the inputs {runner.expected[name][:12]}"
        reason = own if (own := str(found[name].reason)).startswith(_EDITED) else reason
        found[name] = StageStatus(state="stale", reason=reason)
    return _with_blocked(found, "the collection failed the gate")


class _Failure(Record):
    inputs: str
    files: str
    message: str


def _failure_file(partition: Partition, stage: Stage) -> Path:
    return partition.folder / f".{stage.name}-failed.json"


def _failure_inputs(stage: Stage, origin: Origin, runner: Runner) -> tuple[str | None, str]:
    """What a stage's outcome depends on: its stamp, and the state of the files that it reads."""
    if isinstance(stage, Source):
        return stage.state(origin), ""
    for each in upstream(stage.name):
        if each.name not in runner.expected and not isinstance(each, Source):
            runner.expected[each.name] = each.stamp(runner.context(each))
    return runner.expected[stage.name].removesuffix(" edited"), intake.tree_state(
        runner.dumps[0].path
    )[0]


def note_failure(partition: Partition, stage: Stage, message: str) -> None:
    """Remember a failure, so that schedules leave it alone until its inputs change."""
    with suppress(NameFrameError):  # with no readable dump or settings, `status` says so itself
        runner = Runner.of_dump(partition, partition.workspace.settings())
        inputs, files = _failure_inputs(stage, partition.origin(), runner)
        if inputs:
            failure = _Failure(inputs=inputs, files=files, message=message)
            with partition.locked():
                write_atomically(_failure_file(partition, stage), to_json(failure))


def _last_failure(partition: Partition, stage: Stage, origin: Origin, runner: Runner) -> str | None:
    """The message of the stage's last failure, if nothing that it depends on has changed since."""
    if (file := _failure_file(partition, stage)).is_file():
        failure = read_record(file, _Failure)
        if (failure.inputs, failure.files) == _failure_inputs(stage, origin, runner):
            return failure.message
    return None


def _unless_failed(
    partition: Partition, stage: Stage, origin: Origin, runner: Runner, why_stale: str | None
) -> StageStatus:
    if message := _last_failure(partition, stage, origin, runner):
        return StageStatus(state="failed", reason=message, retryable=True)
    return StageStatus(state="stale", reason=why_stale)
