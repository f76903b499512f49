"""The Dagster instance of a workspace. It holds history alone, and can be deleted at any time."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import dagster as dg
from filelock import FileLock
from sqlalchemy.exc import OperationalError

from nameframe_assets.wrapping import DUMPS
from nameframe_core.base.errors import InputError
from nameframe_core.base.outputs import write_whole
from nameframe_core.pipeline.collection import WorkspaceStatus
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
"""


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
                write_whole(home / "dagster.yaml", _CONFIG.encode())
            instance = dg.DagsterInstance.from_config(str(home))
        with instance:
            yield instance
    except OperationalError as error:
        raise InputError(
            f"Dagster cannot use its database, set up in {home} ({error.orig}). The disk may be "
            "full. Mend that and run the command again; nothing is lost."
        ) from None


def add_partitions(instance: dg.DagsterInstance, keys: list[str]) -> None:
    instance.add_dynamic_partitions(str(DUMPS.name), keys)


def sync_partitions(instance: dg.DagsterInstance, now: WorkspaceStatus) -> set[str]:
    """Adopt what has arrived whole, and retire what is gone. Gives the partitions that remain."""
    known = set(instance.get_dynamic_partitions(str(DUMPS.name)))
    present = {dump.name for dump in now.dumps if dump.name in known or not dump.arriving}
    add_partitions(instance, sorted(present - known))
    for key in known - present:
        instance.delete_dynamic_partition(str(DUMPS.name), key)
    return present
