"""What every asset is given: the workspace, the cores to use, and someone to tell."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import dagster as dg
from filelock import FileLock, Timeout

from nameframe_core.base.outputs import locked
from nameframe_core.pipeline.outcome import Outcome
from nameframe_core.pipeline.workspace import Workspace

WORKSPACE_TAG = "nameframe/workspace"
# On a run whose launcher holds its life sign, from before it is created until after it has ended.
SIGN_TAG = "nameframe/life_sign"


@dataclass(frozen=True)
class Site:
    workspace: Workspace
    workers: int | None = None
    # Hears of each step as it ends. Where there is one, it also shows the progress.
    listener: Callable[[Outcome[object]], None] | None = None


def _life_sign(workspace: Workspace, run_id: str) -> Path:
    return workspace.root.absolute() / ".runs" / f"{run_id}.lock"


@contextmanager
def showing_life(workspace: Workspace, run_id: str) -> Iterator[Path]:
    """Hold a lock for as long as the run lives, which a killed process lets go."""
    sign = _life_sign(workspace, run_id)
    sign.parent.mkdir(parents=True, exist_ok=True)
    with locked(sign, sign):
        yield sign


def _launcher_shows_life(workspace: Workspace, run: dg.DagsterRun) -> bool:
    """The tag names the run and the workspace, as a run that is repeated inherits tags."""
    return run.tags.get(SIGN_TAG) == str(_life_sign(workspace, run.run_id))


def site_resource(site: Site) -> dg.ResourceDefinition:
    @dg.resource
    def held(context: dg.InitResourceContext) -> Iterator[Site]:
        if (run := context.run) is None or _launcher_shows_life(site.workspace, run):
            yield site
            return
        named = run.tags.get(WORKSPACE_TAG)
        here = replace(site, workspace=Workspace(Path(named))) if named else site
        with showing_life(here.workspace, run.run_id):
            yield here

    return held


def is_abandoned(workspace: Workspace, run: dg.DagsterRun) -> bool:
    """Whether the run began here, and no process on any machine is carrying it on."""
    sign = _life_sign(workspace, run.run_id)
    if not sign.exists():
        return _launcher_shows_life(workspace, run)  # any other may not have begun yet
    try:
        with FileLock(sign).acquire(blocking=False):
            return True
    except Timeout:
        return False
