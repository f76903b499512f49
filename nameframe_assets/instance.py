"""The Dagster instance of a workspace. It holds history alone, and can be deleted at any time."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import dagster as dg
from filelock import FileLock
from sqlalchemy.exc import OperationalError

from nameframe_assets.assets import DUMPS, asset_key
from nameframe_assets.resources import is_abandoned
from nameframe_core.base.errors import InputError
from nameframe_core.base.outputs import write_atomically
from nameframe_core.pipeline.status import WorkspaceStatus
from nameframe_core.pipeline.workspace import Workspace

_CONFIG = """\
telemetry:
  enabled: false
nux:
  enabled: false
compute_logs:  # steps print nothing, and capturing that costs two processes a run
  module: dagster._core.storage.noop_compute_log_manager
  class: NoOpComputeLogManager
concurrency:
  runs:
    max_concurrent_runs: 4
    tag_concurrency_limits:  # a second run of a partition waits in the queue, and not on its lock
      - {key: dagster/partition, value: {applyLimitPerUniqueValue: true}, limit: 1}
run_monitoring:  # the daemon ends runs that never start, or never finish cancelling
  enabled: true
"""
PARTITION_TAG = "dagster/partition"
_UNFINISHED = [
    dg.DagsterRunStatus[name]
    for name in ("QUEUED", "NOT_STARTED", "STARTING", "STARTED", "CANCELING")
]


def dagster_home(workspace: Workspace) -> Path:
    if home := os.environ.get("DAGSTER_HOME"):
        return Path(home).expanduser()
    return (workspace.root / ".dagster").absolute()


@contextmanager
def open_instance(workspace: Workspace) -> Iterator[dg.DagsterInstance]:
    home = dagster_home(workspace)
    home.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(home / ".nameframe-lock"):  # two first runs would both create the tables
            if not (home / "dagster.yaml").exists():
                write_atomically(home / "dagster.yaml", _CONFIG.encode())
            instance = dg.DagsterInstance.from_config(str(home))
        with instance:
            yield instance
    except OperationalError as error:
        raise InputError(
            f"Dagster cannot use its database, set up in {home} ({error.orig}). The disk may be "
            "full. Fix that and run the command again; nothing is lost."
        ) from None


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


def add_partitions(instance: dg.DagsterInstance, keys: list[str]) -> None:
    instance.add_dynamic_partitions(str(DUMPS.name), keys)


def sync_partitions(
    instance: dg.DagsterInstance, workspace: Workspace, now: WorkspaceStatus
) -> set[str]:
    """Add partitions for complete dumps, retire missing ones, and return those that remain."""
    known = set(instance.get_dynamic_partitions(str(DUMPS.name)))
    present = {dump.name for dump in now.dumps if dump.name in known or not dump.arriving}
    add_partitions(instance, sorted(present - known))
    made = instance.get_materialized_partitions(asset_key("raw_dump")) if known - present else ()
    for key in known - present:
        if key in made or not _is_asked_for(workspace, key):
            instance.delete_dynamic_partition(str(DUMPS.name), key)
    return present


def _is_asked_for(workspace: Workspace, key: str) -> bool:
    """Whether a key that has no folder yet names a seed of a scenario."""
    try:
        return workspace.partition(key).origin().seed is not None
    except InputError:
        return False
