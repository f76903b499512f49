"""Start a workspace's splits and class ids afresh."""

from nameframe_core.derive.export.history import WorkspaceHistory
from nameframe_core.derive.similar.signature_cache import caching_signatures
from nameframe_core.pipeline.versions import version_folders
from nameframe_core.pipeline.workspace import Workspace


def resplit(workspace: Workspace, workers: int | None = None) -> str:
    """Forget them, which makes every export stale. Returns a sentence on what that spoils."""
    with caching_signatures(workspace.cache):
        trained = WorkspaceHistory(workspace.root, None, workers).resplit()["train"]
    if not trained:
        return "No frame has trained yet, so the resplit spoils nothing."
    names = ", ".join(folder.name for folder in version_folders(workspace)[:5])
    export = f"an earlier export, such as {names}," if names else "an earlier export"
    return (
        f"The splits and class ids start afresh. Any of the {trained:,} frame(s) that have trained "
        f"may now be held out, so a model of {export} cannot be scored on a later one."
    )
