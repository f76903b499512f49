"""The Dagster instance of a workspace. It holds history alone, and can be deleted at any time."""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import dagster as dg
from filelock import FileLock
from sqlalchemy.exc import OperationalError

from nameframe_assets.names import PLAIN, Names
from nameframe_assets.resources import WORKSPACE_TAG, is_abandoned
from nameframe_core.base.documents import read_json, to_json
from nameframe_core.base.errors import InputError
from nameframe_core.base.outputs import write_atomically
from nameframe_core.pipeline.status import WorkspaceStatus
from nameframe_core.pipeline.workspace import Workspace, folder_lock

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
_PARTITIONS = ".runs/partitions.json"
DIED = "Its process died. The next run completes its work."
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


def in_flight(
    instance: dg.DagsterInstance, workspace: Workspace, names: Names = PLAIN
) -> list[dg.DagsterRun]:
    """The workspace's unfinished runs. One whose process has died is marked as failed."""
    living, root = [], str(workspace.root.resolve())
    for run in filter(names.owns, instance.get_runs(dg.RunsFilter(statuses=_UNFINISHED))):
        if run.tags.get(WORKSPACE_TAG, root) != root:
            continue
        if not is_abandoned(workspace, run):
            living.append(run)
        # Asked for again, as it may have come to its end since it was listed.
        elif (now := instance.get_run_by_id(run.run_id)) and not now.is_finished:
            instance.report_run_failed(now, DIED)
    return living


def add_partitions(
    instance: dg.DagsterInstance, workspace: Workspace, keys: Collection[str], names: Names = PLAIN
) -> None:
    instance.add_dynamic_partitions(names("dump"), sorted(keys))
    _note_partitions(workspace, _own_partitions(workspace) | {*keys})


def sync_partitions(
    instance: dg.DagsterInstance, workspace: Workspace, now: WorkspaceStatus, names: Names = PLAIN
) -> set[str]:
    """Add partitions for complete dumps, retire missing ones, and return those that remain.

    Only what this workspace has had is retired. Other keys are another workspace's, or a person's.
    """
    known = set(instance.get_dynamic_partitions(names("dump")))
    present = {dump.name for dump in now.dumps if dump.name in known or not dump.arriving}
    instance.add_dynamic_partitions(names("dump"), sorted(present - known))
    for key in known & _own_partitions(workspace) - present:
        instance.delete_dynamic_partition(names("dump"), key)
    _note_partitions(workspace, present)
    return present


def _own_partitions(workspace: Workspace) -> set[str]:
    with suppress(InputError):
        return set(read_json(workspace.root / _PARTITIONS))
    return set()


def _note_partitions(workspace: Workspace, keys: set[str]) -> None:
    if keys != _own_partitions(workspace):
        file = workspace.root / _PARTITIONS
        with suppress(OSError), folder_lock(file.parent):  # without it, a key only stays too long
            write_atomically(file, to_json(sorted(keys)))
