"""The Dagster instance of a workspace. It holds history alone, and can be deleted at any time."""

import os
from pathlib import Path

import dagster as dg
from filelock import FileLock

from nameframe_assets.assets import DUMPS
from nameframe_core.pipeline.workspace import Workspace

_CONFIG = """\
telemetry:
  enabled: false
nux:
  enabled: false
"""


def dagster_home(workspace: Workspace) -> Path:
    if home := os.environ.get("DAGSTER_HOME"):
        return Path(home).expanduser()
    return (workspace.root / ".dagster").absolute()


def open_instance(workspace: Workspace) -> dg.DagsterInstance:
    """The instance, with a partition for everything that the workspace holds."""
    home = dagster_home(workspace)
    home.mkdir(parents=True, exist_ok=True)
    with FileLock(home / ".nameframe-lock"):  # two first runs would both create the tables
        if not any(path.suffix == ".yaml" for path in home.iterdir()):
            (home / "dagster.yaml").write_text(_CONFIG)
        instance = dg.DagsterInstance.from_config(str(home))
        keys = [partition.key for partition in workspace.survey()[0]]
        instance.add_dynamic_partitions(str(DUMPS.name), keys)
    return instance
