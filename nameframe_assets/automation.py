"""The sensors and the schedule: they register dumps and derive what is stale, and never render."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import dagster as dg

from nameframe_assets.assets import describe, own_checks
from nameframe_assets.freshness import check_events, observations
from nameframe_assets.instance import PARTITION_TAG, in_flight, sync_partitions
from nameframe_assets.names import COLLECT, DERIVE, Names
from nameframe_core.base.errors import NameFrameError
from nameframe_core.base.hashing import hash_value
from nameframe_core.base.storage import storage_patience
from nameframe_core.pipeline.archive import adopt_archive
from nameframe_core.pipeline.settings import Schedule
from nameframe_core.pipeline.sources import DumpStage, Request
from nameframe_core.pipeline.status import status
from nameframe_core.pipeline.workspace import Workspace

_RAW_DUMP = DumpStage("raw_dump")
_ADOPTED_IN_A_TICK, _PATIENCE_S = 200, 10


def _adopt_archive(workspace: Workspace) -> list[str]:
    """A tick has a minute, and the dumps on disk must not wait for a bucket."""
    try:
        with storage_patience(_PATIENCE_S):
            return adopt_archive(workspace)
    except NameFrameError as error:
        return [str(error)]


def discovery_sensor(workspace: Workspace, names: Names) -> dg.SensorDefinition:
    @dg.sensor(
        name=names("discover_partitions"),
        minimum_interval_seconds=15,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def discover_partitions(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        """Keeps a partition for each scenario, dump and source, and says which are stale."""
        in_flight(context.instance, workspace, names)  # a killed run must leave the queue
        left_out, now = _adopt_archive(workspace), status(workspace.root)
        for problem in (*left_out, *now.problems):
            context.log.warning(problem)
        keys = sync_partitions(context.instance, workspace, now, names)
        if lost := [str(dump.reason) for dump in now.dumps if dump.state == "unreachable"]:
            raise dg.Failure(" ".join(lost))
        known = context.instance.get_materialized_partitions(asset := names.key(_RAW_DUMP.name))
        whole = {d.name for d in now.dumps if d.stages and not d.stages.keys() & _RAW_DUMP.inputs}
        events: list[Any] = []
        for key in sorted(keys & whole - known)[:_ADOPTED_IN_A_TICK]:
            found = _RAW_DUMP.produce(workspace.partition(key), Request())
            facts, tags = (
                describe(workspace, _RAW_DUMP, found),
                {"dagster/data_version": found.stamp},
            )
            events.append(dg.AssetMaterialization(asset, "Adopted.", facts, key, tags))
        reported = json.loads(context.cursor or "{}")
        events += observations(now, reported, names)
        events += check_events(context.instance, now, names)
        return dg.SensorResult(
            asset_events=events,
            skip_reason=" ".join(now.problems) or None,
            cursor=json.dumps(reported),
        )

    return discover_partitions


def _tick_mark(workspace: Workspace) -> Path:
    """There from a tick of the schedule until all that it began has reached the collection."""
    return workspace.root / ".runs" / "scheduled"


def derive_schedule(workspace: Workspace, names: Names, when: Schedule) -> dg.ScheduleDefinition:
    state = dg.DefaultScheduleStatus.RUNNING if when.cron else dg.DefaultScheduleStatus.STOPPED

    @dg.schedule(
        cron_schedule=when.cron or "0 * * * *",
        execution_timezone=when.timezone,
        name=names("derive_stale"),
        job_name=names(DERIVE),
        default_status=state,
    )
    def derive_stale(context: dg.ScheduleEvaluationContext) -> Iterator[dg.RunRequest]:
        """Derives exactly what is stale, a run for each dump, unless one is in flight for it."""
        _tick_mark(workspace).parent.mkdir(parents=True, exist_ok=True)
        _tick_mark(workspace).touch()
        busy = {
            run.tags.get(PARTITION_TAG) for run in in_flight(context.instance, workspace, names)
        }
        _adopt_archive(workspace)
        now = status(workspace.root)
        sync_partitions(context.instance, workspace, now, names)
        for dump in now.dumps:
            if dump.name not in busy and (stages := dump.to_derive(retry=False)):
                assets = names.selection(stages)
                yield dg.RunRequest(
                    run_key=dump.name,
                    partition_key=dump.name,
                    asset_selection=assets,
                    asset_check_keys=own_checks(assets),
                )

    return derive_stale


def collection_sensor(workspace: Workspace, names: Names, when: Schedule) -> dg.SensorDefinition:
    state = dg.DefaultSensorStatus.RUNNING

    @dg.sensor(
        name=names("refresh_collection"),
        job_name=names(COLLECT),
        minimum_interval_seconds=30,
        default_status=state,
    )
    def refresh_collection(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        """Refreshes the collection once the dumps' runs have ended, if the schedule is on."""
        if not when.cron and not _tick_mark(workspace).exists():
            return dg.SkipReason("It follows the derive_stale schedule, which has not run since.")
        if in_flight(context.instance, workspace, names):
            return dg.SkipReason("Runs are in flight.")
        now = status(workspace.root)
        # One try for each state of the workspace, so that a failure is not repeated at every tick.
        tried = hash_value(
            [now.model_dump(mode="json"), workspace.settings().model_dump(mode="json")]
        )
        if not (stages := now.to_collect()) or tried == context.cursor:
            if not any(dump.to_derive(retry=False) for dump in now.dumps):
                _tick_mark(workspace).unlink(missing_ok=True)
            return dg.SkipReason("Nothing in the collection is due.")
        context.update_cursor(tried)
        return dg.RunRequest(asset_selection=names.selection(stages))

    return refresh_collection
