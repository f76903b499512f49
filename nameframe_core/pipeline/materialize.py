"""Bring one stage of a workspace up to date: under its lock, and only after its inputs."""

from dataclasses import replace
from functools import cache, partial
from typing import Any

from nameframe_core.base.documents import to_json
from nameframe_core.base.errors import InputError, NameFrameError
from nameframe_core.base.outputs import write_atomically
from nameframe_core.base.storage import Unreachable
from nameframe_core.derive.contract import NotReady, Outcome, Stage
from nameframe_core.derive.similar.signature_cache import caching_signatures
from nameframe_core.dump.reader import Dump
from nameframe_core.pipeline.outdated import Scenarios
from nameframe_core.pipeline.registry import stages
from nameframe_core.pipeline.runner import Overrides, PlannedDump, Runner, preflight_dump
from nameframe_core.pipeline.sources import Request, Source, compile_origin
from nameframe_core.pipeline.status import Membership, WorkspaceStatus, note_failure, status
from nameframe_core.pipeline.workspace import Partition, Workspace, folder_lock
from nameframe_core.scenario.job import CaptureJob


def materialize(
    workspace: Workspace,
    name: str,
    key: str | None = None,
    *,
    workers: int | None = None,
    device: str | None = None,
    overrides: Overrides | None = None,
    render: bool | None = None,
) -> Outcome | None:
    """Run a stage for the partition `key`, or for the collection. None where it does not apply.

    With `render`, the dump must be what its scenario now describes. If that is true, it is rendered
    where it is not; if false, that is an error.
    """
    stage = stages()[name]
    options: dict[str, Any] = {"workers": workers, "overrides": overrides or {}}
    if key is None:
        return _for_collection(workspace, stage, options)
    partition = workspace.partition(key)
    try:
        if isinstance(stage, Source):
            check = partial(_preflight if render else _refuse_to_render, partition, overrides)
            given = (
                v for name, v in (overrides or {}).items() if isinstance(stages()[name], Source)
            )
            values = {field: value for each in given for field, value in each.items()}
            request = Request(workers, None if render is None else check, values, device)
            return stage.produce(partition, request) if stage.serves(partition.origin()) else None
        runner = Runner.of_dump(partition, workspace.settings(), **options)
        outcome = _run(runner, stage)
    except NameFrameError as error:
        if not isinstance(error, NotReady | Unreachable) and not overrides:
            note_failure(partition, stage, str(error))
        raise
    if stage.rechecks and outcome and outcome.verdict and not outcome.verdict.passed:
        note_failure(partition, stage, outcome.verdict.message)
    return outcome


def _run(runner: Runner, stage: Stage) -> Outcome | None:
    assert runner.workspace
    with folder_lock(runner.home), caching_signatures(runner.workspace.cache):
        if not runner.applies(stage):
            return None
        runner.require_inputs(stage)
        return runner.run(stage)


def _for_collection(workspace: Workspace, stage: Stage, options: dict[str, Any]) -> Outcome | None:
    read = [name for name in stage.inputs if stages()[name].scope == "dump"]

    @cache
    def ready() -> WorkspaceStatus:
        now = status(workspace.root)
        waits = list(now.membership.pending.items())
        for dump in (dump for dump in now.dumps if dump.name in now.membership.members):
            stale = (n for n in read if n in dump.stages and dump.stages[n].state != "fresh")
            waits += [(dump.name, f"its {name} is stale") for name in stale]
        for name, reason in waits:
            raise NotReady(
                f"The collection waits for {name}: {reason}. `nameframe backfill` updates it."
            )
        if not now.membership.members:
            raise NotReady("No dump is ready for the collection. `nameframe status` says why.")
        return now

    runner = Runner.of_collection(
        workspace, workspace.settings(), lambda: ready().membership.members, **options
    )
    outcome = _run(runner, stage)
    if not (outcome and read):
        return outcome
    write_members(workspace, membership := ready().membership)
    left_out = (f"{name} is left out: {why}" for name, why in membership.excluded.items())
    return replace(outcome, notes=(*outcome.notes, *left_out))


def write_members(workspace: Workspace, membership: Membership) -> None:
    file, content = workspace.collection / "members.json", to_json(membership, indent=True)
    if file.parent.is_dir() and not (file.is_file() and file.read_bytes() == content):
        with folder_lock(file.parent):
            write_atomically(file, content)


def _refuse_to_render(partition: Partition, _: Overrides | None, job: CaptureJob) -> None:
    scenarios = Scenarios(partition.workspace, job.runtime)
    reason = scenarios.outdated(partition.dump().require_complete(), partition.origin())
    raise NotReady(
        f"{partition.key} is outdated, and only a person's run of `generate` renders. Launch "
        f"that. What changed: {reason}"
    )


def _preflight(partition: Partition, overrides: Overrides | None, job: CaptureJob) -> None:
    workspace = partition.workspace
    preflight_dump(workspace, job, overrides)
    runner = Runner.of_collection(workspace, workspace.settings(), list)
    dumps: list[Dump] = [PlannedDump.of(job)]
    try:
        runner.preflight(runner.stages(), dumps)
    except InputError:  # the others may have what this one lacks, and are opened only now
        try:
            for other in (p for p in workspace.listing().partitions if p != partition):
                planned = compile_origin(other)
                dumps.append(PlannedDump.of(planned) if planned else other.dump())
        except InputError:
            return  # one is broken or not imported yet, so what it will hold is unknown
        runner.preflight(runner.stages(), dumps)
