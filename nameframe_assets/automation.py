"""The sensors and the schedule: they register dumps and derive what is stale, and never render."""

from collections.abc import Iterator

import dagster as dg

from nameframe_assets.assets import COLLECT, DERIVE, asset_key, describe, selection
from nameframe_assets.instance import PARTITION_TAG, in_flight, sync_partitions
from nameframe_core.base.hashing import hash_value
from nameframe_core.pipeline.settings import Schedule
from nameframe_core.pipeline.sources import DumpStage
from nameframe_core.pipeline.status import status
from nameframe_core.pipeline.workspace import Workspace

_RAW_DUMP = DumpStage("raw_dump")
_ADOPTED_IN_A_TICK = 200


def discovery_sensor(workspace: Workspace) -> dg.SensorDefinition:
    @dg.sensor(minimum_interval_seconds=15, default_status=dg.DefaultSensorStatus.RUNNING)
    def discover_partitions(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        """Keeps a partition for each scenario, dump and source. It launches nothing."""
        in_flight(context.instance, workspace)  # a killed run must not hold its place in the queue
        now = status(workspace.root)
        for problem in now.problems:
            context.log.warning(problem)
        keys = sync_partitions(context.instance, now)
        if lost := [str(dump.reason) for dump in now.dumps if dump.state == "unreachable"]:
            raise dg.Failure(" ".join(lost))
        known = context.instance.get_materialized_partitions(asset := asset_key(_RAW_DUMP.name))
        whole = {d.name for d in now.dumps if d.stages and not d.stages.keys() & _RAW_DUMP.inputs}
        events = []
        for key in sorted(keys & whole - known)[:_ADOPTED_IN_A_TICK]:
            found = _RAW_DUMP.produce(workspace.partition(key), None, None)
            facts, tags = describe(_RAW_DUMP, found), {"dagster/data_version": found.stamp}
            events.append(dg.AssetMaterialization(asset, "Adopted.", facts, key, tags))
        return dg.SensorResult(asset_events=events, skip_reason=" ".join(now.problems) or None)

    return discover_partitions


def derive_schedule(workspace: Workspace, when: Schedule) -> dg.ScheduleDefinition:
    state = dg.DefaultScheduleStatus.RUNNING if when.cron else dg.DefaultScheduleStatus.STOPPED

    @dg.schedule(
        cron_schedule=when.cron or "0 * * * *",
        execution_timezone=when.timezone,
        job_name=DERIVE,
        default_status=state,
    )
    def derive_stale(context: dg.ScheduleEvaluationContext) -> Iterator[dg.RunRequest]:
        """Derives exactly what is stale, a run for each dump, unless one is in flight for it."""
        busy = {run.tags.get(PARTITION_TAG) for run in in_flight(context.instance, workspace)}
        now = status(workspace.root)
        sync_partitions(context.instance, now)
        for dump in now.dumps:
            if dump.name not in busy and (stages := dump.to_derive(retry=False)):
                yield dg.RunRequest(
                    run_key=dump.name, partition_key=dump.name, asset_selection=selection(stages)
                )

    return derive_stale


def collection_sensor(workspace: Workspace, when: Schedule) -> dg.SensorDefinition:
    state = dg.DefaultSensorStatus.RUNNING if when.cron else dg.DefaultSensorStatus.STOPPED

    @dg.sensor(job_name=COLLECT, minimum_interval_seconds=30, default_status=state)
    def refresh_collection(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        """Refreshes the collection once the dumps' runs have ended."""
        if in_flight(context.instance, workspace):
            return dg.SkipReason("Runs are in flight.")
        now = status(workspace.root)
        # One try for each state of the workspace, so that a failure is not repeated at every tick.
        tried = hash_value(
            [now.model_dump(mode="json"), workspace.settings().model_dump(mode="json")]
        )
        if not (stages := now.to_collect()) or tried == context.cursor:
            return dg.SkipReason("Nothing in the collection is due.")
        context.update_cursor(tried)
        return dg.RunRequest(asset_selection=selection(stages))

    return refresh_collection
