"""Run the graph for a partition in this process, as a run that the UI lists."""

from dataclasses import dataclass

import dagster as dg

from nameframe_assets.assets import DERIVED, EXIT_CODE, capture_job, raw_dump, source_import
from nameframe_assets.definitions import GENERATE, build_definitions
from nameframe_assets.resources import Site
from nameframe_core.pipeline.workspace import Partition

_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


@dataclass(frozen=True)
class RunResult:
    exit_code: int
    problem: str | None = None  # None for a failed check, whose outcome has said why


def run_partition(site: Site, instance: dg.DagsterInstance, partition: Partition) -> RunResult:
    origin = partition.origin()
    first = [capture_job] if origin.scenario else [source_import] if origin.source else []
    result = (
        build_definitions(site)
        .resolve_job_def(GENERATE)
        .execute_in_process(
            _QUIET,
            instance,
            partition.key,
            raise_on_error=False,
            asset_selection=[asset.key for asset in [*first, raw_dump, *DERIVED]],
        )
    )
    for event in result.get_step_failure_events():
        failure = event.step_failure_data
        said = failure.user_failure_data
        if said and EXIT_CODE in said.metadata:
            return RunResult(int(str(said.metadata[EXIT_CODE].value)), said.description)
        error = failure.error
        if error and error.cls_name == "DagsterExecutionInterruptedError":
            raise KeyboardInterrupt
        if error and error.cls_name != "DagsterAssetCheckFailedError":
            raise RuntimeError(f"{event.step_key} failed:\n{error.to_string()}")
    return RunResult(0 if result.success else 1)
