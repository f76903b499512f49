"""Which runs are in flight, and which assets a run should take."""

from collections.abc import Iterable
from functools import cache

import dagster as dg

from nameframe_assets.assets import COLLECT, GENERATE, JOBS
from nameframe_assets.resources import is_abandoned
from nameframe_core.pipeline.workspace import Workspace

PARTITION_TAG = "dagster/partition"
_STATUS = dg.DagsterRunStatus
_UNFINISHED = [
    _STATUS.QUEUED,
    _STATUS.NOT_STARTED,
    _STATUS.STARTING,
    _STATUS.STARTED,
    _STATUS.CANCELING,
]


def in_flight(instance: dg.DagsterInstance, workspace: Workspace) -> list[dg.DagsterRun]:
    """Unfinished runs. One whose process has died is marked failed, or it would stay for ever."""
    living = []
    for run in instance.get_runs(dg.RunsFilter(statuses=_UNFINISHED)):
        if not is_abandoned(workspace, run):
            living.append(run)
        # Asked for again, as it may have come to its end since it was listed.
        elif (now := instance.get_run_by_id(run.run_id)) and not now.is_finished:
            instance.report_run_failed(now, "Its process died. The next run completes its work.")
    return living


def selection(stages: Iterable[str]) -> list[dg.AssetKey]:
    """raw_dump comes before verification, so that a dump that was never rendered here shows too."""
    names = list(stages)
    return list(_joined_up((*names, *["raw_dump"] * ("verification" in names))))


@cache
def _joined_up(names: tuple[str, ...]) -> tuple[dg.AssetKey, ...]:
    """With the assets that lie between them, without which Dagster would run them in any order."""
    chosen = dg.AssetSelection.assets(*names)
    joined = chosen.upstream() & chosen.downstream()
    return tuple(sorted(joined.resolve([*JOBS[GENERATE], *JOBS[COLLECT]])))
