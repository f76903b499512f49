"""Execute a run in this process, and learn how it ended."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from uuid import uuid4

import dagster as dg

from nameframe_assets.assets import EXIT_CODE, WARNINGS, Listener, listener, own_checks
from nameframe_assets.graph import build_definitions
from nameframe_assets.pieces import OP
from nameframe_assets.resources import RUN_LOCK_TAG, WORKSPACE, hold_run_lock
from nameframe_core.pipeline.workspace import Workspace

_QUIET: dict[str, Any] = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


@dataclass(frozen=True)
class RunSpec:
    job: str
    key: str | None  # the partition; None for the collection
    assets: Sequence[dg.AssetKey]
    piece: tuple[int, int] | None = None  # which one of how many, in place of assets
    device: str | None = None

    def config(self, root: Path, workers: int | None = None) -> dict[str, Any]:
        resource = {"root": str(root), "workers": workers, "device": self.device}
        given = {key: value for key, value in resource.items() if value}
        config = {"resources": {WORKSPACE: {"config": given}}}
        if not self.piece:
            return config
        own = {"partition": self.key, "number": self.piece[0], "count": self.piece[1]}
        return config | {"ops": {OP: {"config": own}}}


@dataclass(frozen=True)
class RunResult:
    exit_code: int
    problem: str | None = None  # None for a failed check, whose outcome says why
    warnings: tuple[str, ...] = ()  # of the outputs that it made
    version: str | None = None  # that it published
    dumps: tuple[str, ...] = ()  # the partitions whose dumps it made, or found
    is_remote: bool = False  # it ran on a worker, so it had no listener
    printed: str = ""  # by its listener, in another process


def execute(
    workspace: Workspace,
    instance: dg.DagsterInstance,
    spec: RunSpec,
    workers: int | None = None,
    tell: Listener | None = None,
) -> RunResult:
    job, run_id = (
        build_definitions(workspace).resolve_job_def(spec.job),
        str(uuid4()),
    )
    if spec.assets:
        checks = {*own_checks(spec.assets)}
        job = job.get_subset(asset_selection={*spec.assets}, asset_check_selection=checks)
    token = listener.set(tell)
    try:
        with hold_run_lock(workspace, run_id) as lock:
            done = job.execute_in_process(
                _QUIET | spec.config(workspace.root, workers),
                instance,
                None if spec.piece else spec.key,
                raise_on_error=False,
                run_id=run_id,
                tags={RUN_LOCK_TAG: str(lock)},
            )
    finally:
        listener.reset(token)
    return run_result(done.success, done.all_events)


def run_result(success: bool, events: Sequence[dg.DagsterEvent]) -> RunResult:
    warnings, version, dumps = list[str](), None, []
    for event in (event for event in events if event.is_step_materialization):
        made = event.step_materialization_data.materialization
        if isinstance(table := made.metadata.get(WARNINGS), dg.TableMetadataValue):
            is_new = not made.metadata["was_fresh"].value
            warnings += [str(row.data["warning"]) for row in table.records if is_new]
        if made.asset_key.path[-1] == "published" and "version" in made.metadata:
            version = str(made.metadata["version"].value)
        if isinstance(path := made.metadata.get("path"), dg.PathMetadataValue):
            dumps += [
                place.parent.name for place in [Path(str(path.value))] if place.name == "dump"
            ]
    ending = _ending(success, events)
    return replace(ending, warnings=tuple(warnings), version=version, dumps=tuple(dumps))


def _ending(success: bool, events: Iterable[dg.DagsterEvent]) -> RunResult:
    check_failed = False
    for event in events:
        if event.is_step_failure:
            failure = event.step_failure_data
            said, error = failure.user_failure_data, failure.error
            if said and EXIT_CODE in said.metadata:
                return RunResult(int(str(said.metadata[EXIT_CODE].value)), said.description)
            if error and error.cls_name == "DagsterExecutionInterruptedError":
                raise KeyboardInterrupt
            if error and error.cls_name != "DagsterAssetCheckFailedError":
                bug = (error.cause or error).message.strip()
                return RunResult(1, f"{event.step_key} met a bug; the UI has its traceback: {bug}")
            check_failed = True
        elif event.is_job_failure and not check_failed:
            return RunResult(1, event.message)
    return RunResult(0 if success else 1)
