"""Runs on another launcher's workers. Only this module uses Dagster's private API.

Dagster has no public way to hand a run to a launcher without its web server or its daemon.
"""

import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import dagster as dg
from dagster._core.code_pointer import ModuleCodePointer
from dagster._core.origin import JobPythonOrigin, RepositoryPythonOrigin

from nameframe_assets.assets import CODE_TAG, EXIT_CODE, code_version
from nameframe_assets.graph import build_definitions
from nameframe_assets.instance import DIED, PARTITION_TAG, in_flight
from nameframe_assets.launch import RunResult, RunSpec, run_result
from nameframe_assets.names import GENERATE, RENDER
from nameframe_assets.resources import TURN_TAG
from nameframe_core.pipeline.workspace import Workspace

_POLL_S = 0.5
_READ = {
    dg.DagsterEventType[name] for name in ("STEP_FAILURE", "RUN_FAILURE", "ASSET_MATERIALIZATION")
}


def run_on_workers(
    specs: list[RunSpec], tickets: list[Path], workspace: Workspace, instance: dg.DagsterInstance
) -> Iterator[tuple[RunSpec, RunResult]]:
    """A run that renders is launched once more if its worker dies, and goes on from there."""
    definitions, waiting = build_definitions(workspace), dict[str, tuple[RunSpec, Path | None]]()
    code = ModuleCodePointer("nameframe_assets.definitions", "defs", None)
    no_web_server: Any = None

    def launch(spec: RunSpec, ticket: Path | None) -> None:
        tags = {PARTITION_TAG: spec.key, TURN_TAG: str(ticket or "")} if spec.key else {}
        run = instance.create_run_for_job(
            definitions.resolve_job_def(spec.job),
            run_config=spec.config(workspace.root.absolute()),
            asset_selection=set(spec.assets) or None,
            tags={} if spec.piece else tags,
            job_code_origin=JobPythonOrigin(spec.job, RepositoryPythonOrigin(sys.executable, code)),
        )
        waiting[instance.launch_run(run.run_id, no_web_server).run_id] = spec, ticket

    for spec, first_ticket in zip(specs, tickets, strict=True):
        launch(spec, first_ticket)
    while waiting:
        time.sleep(_POLL_S)
        for run_id in waiting.keys() - {run.run_id for run in in_flight(instance, workspace)}:
            [run] = instance.get_runs(dg.RunsFilter(run_ids=[run_id]))
            logs = instance.all_logs(run_id, of_type=_READ)
            events = [entry.dagster_event for entry in logs if entry.dagster_event]
            spec, ticket = waiting.pop(run_id)
            result = run_result(run.is_success, events)
            if ticket:
                ticket.unlink(missing_ok=True)  # in case its process died
            if ticket and result.problem == DIED and spec.job in (GENERATE, RENDER):
                launch(spec, None)
            else:
                yield spec, replace(result, is_remote=True)


def refuse_other_code(context: dg.AssetExecutionContext | dg.OpExecutionContext) -> None:
    """A worker keeps the code that it imported. The run's snapshot has that of its launcher."""
    if not context.run.job_code_origin or not context.run.job_snapshot_id:
        return
    snapshot = context.instance.get_job_snapshot(context.run.job_snapshot_id)
    asked = {op.tags.get(CODE_TAG) for op in snapshot.node_defs_snapshot.op_def_snaps}
    if asked - {None, code_version()}:
        raise dg.Failure(
            "This worker runs another version of NameFrame than the one that launched the run. "
            "Install the same one everywhere, and restart the workers and the UI.",
            {EXIT_CODE: 1},
        )
