"""What every asset is given: the workspace, the cores to use, and someone to tell."""

from collections.abc import Callable
from dataclasses import dataclass

from nameframe_core.pipeline.outcome import Outcome
from nameframe_core.pipeline.workspace import Workspace


@dataclass(frozen=True)
class Site:
    workspace: Workspace
    workers: int | None = None
    # Hears of each step as it ends. Where there is one, it also shows the progress.
    listener: Callable[[Outcome[object]], None] | None = None
