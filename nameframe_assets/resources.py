"""What every asset is given: the workspace, and the lock that shows its run to be alive.

Dagster's run monitoring cannot replace that lock. It needs the daemon, its default launcher cannot
tell whether a run's process lives, and Celery goes on reporting a killed worker's task as started.
"""

from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, Self

import dagster as dg
from filelock import FileLock, Timeout
from pydantic import Field

from nameframe_core.base.errors import InputError
from nameframe_core.base.outputs import locked
from nameframe_core.derive.split.turns import holding
from nameframe_core.pipeline.versions import Version, versions
from nameframe_core.pipeline.workspace import Workspace

WORKSPACE, VERSIONS = "workspace", "versions"  # the keys of the resources
WORKSPACE_TAG = "nameframe/workspace"
# On a run whose launcher holds its lock, from before it is created until after it has ended.
RUN_LOCK_TAG = "nameframe/run_lock"
TURN_TAG = "nameframe/turn"  # its place in the order in which a backfill's runs split their frames


class WorkspaceResource(dg.ConfigurableResource):
    """The workspace that a run works in."""

    root: str = Field(description="The workspace's folder.")
    workers: int | None = Field(default=None, ge=1, description="How many cores to use; else all.")
    device: str | None = Field(
        default=None, description="cpu or cuda; else as nameframe.yaml says."
    )

    @property
    def workspace(self) -> Workspace:
        return Workspace(Path(self.root))

    @contextmanager
    def yield_for_execution(self, context: dg.InitResourceContext) -> Generator[Self, None, None]:
        if (run := context.run) is None or _launcher_holds_lock(self.workspace, run):
            yield self
        else:
            turn = Path(run.tags.get(TURN_TAG, ""))
            is_ours = turn.parent.parent == _run_lock(self.workspace, "").parent
            with holding(turn if is_ours else None), ExitStack() as stack:
                # Where steps have processes of their own, another step may hold it.
                with suppress(InputError):
                    stack.enter_context(hold_run_lock(self.workspace, run.run_id))
                yield self


class VersionLoader(dg.ConfigurableIOManager):
    """Gives an asset that reads `published` its version, whose folder never changes."""

    root: str = Field(description="The workspace's folder.")

    def handle_output(self, context: dg.OutputContext, obj: Any) -> None:
        """The stage has stored it."""

    def load_input(self, context: dg.InputContext) -> Version:
        found = next(
            (each for each in versions(Path(self.root).absolute()) if each.is_published), None
        )
        if not found or found.edit:
            problem = f"its version was edited: {found.edit}" if found else "nothing is published"
            raise dg.Failure(f"In {self.root}, {problem}. Materialise `published` first.")
        return found


def _run_lock(workspace: Workspace, run_id: str) -> Path:
    return workspace.root.absolute() / ".runs" / f"{run_id}.lock"


@contextmanager
def hold_run_lock(workspace: Workspace, run_id: str) -> Iterator[Path]:
    """Hold a lock for as long as the run lives. A process that is killed releases it.

    Only such a process leaves the mark behind. The lock is also free just before and after a run.
    """
    lock = _run_lock(workspace, run_id)
    lock.parent.mkdir(parents=True, exist_ok=True)
    with locked(lock, lock):
        (mark := lock.with_suffix(".running")).touch()
        try:
            yield lock
        finally:
            mark.unlink(missing_ok=True)


def _launcher_holds_lock(workspace: Workspace, run: dg.DagsterRun) -> bool:
    """The tag names the run and the workspace, as a run that is re-executed inherits tags."""
    return run.tags.get(RUN_LOCK_TAG) == str(_run_lock(workspace, run.run_id))


def is_abandoned(workspace: Workspace, run: dg.DagsterRun) -> bool:
    """Whether the run began here, and no process on any machine is still executing it."""
    lock = _run_lock(workspace, run.run_id)
    if not (mark := lock.with_suffix(".running")).exists():
        return _launcher_holds_lock(workspace, run)  # any other may not have begun yet
    try:
        with FileLock(lock).acquire(blocking=False):
            return mark.exists()
    except Timeout:
        return False
