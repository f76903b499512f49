"""What every asset is given: the workspace, the cores to use, and someone to tell."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import dagster as dg
from filelock import FileLock, Timeout

from nameframe_core.base.outputs import locked
from nameframe_core.pipeline.outcome import Outcome
from nameframe_core.pipeline.workspace import Workspace

WORKSPACE_TAG = "nameframe/workspace"


@dataclass(frozen=True)
class Site:
    workspace: Workspace
    workers: int | None = None
    # Hears of each step as it ends. Where there is one, it also shows the progress.
    listener: Callable[[Outcome[object]], None] | None = None


def _life_sign(workspace: Workspace, run_id: str) -> Path:
    return workspace.root / ".runs" / f"{run_id}.lock"


def site_resource(site: Site) -> dg.ResourceDefinition:
    """It also holds a lock for as long as its run lives, which a killed worker lets go."""

    @dg.resource
    def held(context: dg.InitResourceContext) -> Iterator[Site]:
        if context.run is None:
            yield site
            return
        named = context.run.tags.get(WORKSPACE_TAG)
        here = replace(site, workspace=Workspace(Path(named))) if named else site
        sign = _life_sign(here.workspace, context.run.run_id)
        sign.parent.mkdir(parents=True, exist_ok=True)
        with locked(sign, sign):
            yield here

    return held


def is_abandoned(workspace: Workspace, run_id: str) -> bool:
    """Whether the run began here, and no process on any machine is carrying it on."""
    sign = _life_sign(workspace, run_id)
    if not sign.exists():
        return False
    try:
        with FileLock(sign).acquire(blocking=False):
            return True
    except Timeout:
        return False
