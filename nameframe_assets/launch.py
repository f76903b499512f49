"""Launch one run, in this process or on the instance's workers, and learn how it ended."""

import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any
from uuid import uuid4

import dagster as dg

# Dagster has no public way to hand a run to a launcher without a web server.
from dagster._core.code_pointer import ModuleCodePointer
from dagster._core.origin import JobPythonOrigin, RepositoryPythonOrigin

from nameframe_assets.graph import build_definitions
from nameframe_assets.resources import SIGN_TAG, WORKSPACE_TAG, Site, showing_life
from nameframe_assets.runs import PARTITION_TAG
from nameframe_assets.wrapping import EXIT_CODE

_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


@dataclass(frozen=True)
class Order:
    """What one run is to do."""

    job: str
    key: str | None  # None for the collection
    assets: Sequence[dg.AssetKey]


@dataclass(frozen=True)
class Ending:
    exit_code: int
    problem: str | None = None  # None for a failed check, whose outcome says why


def execute(site: Site, instance: dg.DagsterInstance, order: Order) -> Ending:
    job, run_id = build_definitions(site).resolve_job_def(order.job), str(uuid4())
    with showing_life(site.workspace, run_id) as sign:
        done = job.execute_in_process(
            _QUIET,
            instance,
            order.key,
            raise_on_error=False,
            asset_selection=order.assets,
            run_id=run_id,
            tags={SIGN_TAG: str(sign)},
        )
    return _ending(done.success, done.all_events)


def submit(site: Site, instance: dg.DagsterInstance, order: Order) -> str:
    """Hand the run to the instance's launcher, with no need of a daemon. Gives its id."""
    code = ModuleCodePointer("nameframe_assets.definitions", "defs", None)
    tags = {WORKSPACE_TAG: str(site.workspace.root.absolute())}
    run = instance.create_run_for_job(
        build_definitions(site).resolve_job_def(order.job),
        asset_selection=set(order.assets),
        tags=tags | ({PARTITION_TAG: order.key} if order.key else {}),
        job_code_origin=JobPythonOrigin(order.job, RepositoryPythonOrigin(sys.executable, code)),
    )
    no_web_server: Any = None
    return instance.launch_run(run.run_id, no_web_server).run_id


def ending_of(instance: dg.DagsterInstance, run: dg.DagsterRun) -> Ending:
    kinds = {dg.DagsterEventType.STEP_FAILURE, dg.DagsterEventType.RUN_FAILURE}
    logs = instance.all_logs(run.run_id, of_type=kinds)
    return _ending(run.is_success, [entry.dagster_event for entry in logs if entry.dagster_event])


def _ending(success: bool, events: Iterable[dg.DagsterEvent]) -> Ending:
    check_failed = False
    for event in events:
        if event.is_step_failure:
            failure = event.step_failure_data
            said, error = failure.user_failure_data, failure.error
            if said and EXIT_CODE in said.metadata:
                return Ending(int(str(said.metadata[EXIT_CODE].value)), said.description)
            if error and error.cls_name == "DagsterExecutionInterruptedError":
                raise KeyboardInterrupt
            if error and error.cls_name != "DagsterAssetCheckFailedError":
                bug = (error.cause or error).message.strip()
                return Ending(1, f"{event.step_key} met a bug; the UI has its traceback: {bug}")
            check_failed = True
        elif event.is_job_failure and not check_failed:
            return Ending(1, event.message)
    return Ending(0 if success else 1)
