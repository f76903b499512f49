"""List superseded dumps and old versions, and delete them when a person has confirmed it."""

import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from nameframe_core.base.errors import CheckFailed
from nameframe_core.base.outputs import first_foreign_file, written_files
from nameframe_core.derive.export.history import VERSIONS, WorkspaceHistory
from nameframe_core.dump import records
from nameframe_core.dump.layouts import TABLE, Packed
from nameframe_core.dump.models import model_file
from nameframe_core.dump.reader import Dump, is_dump
from nameframe_core.pipeline.sources import SUPERSEDED, superseded
from nameframe_core.pipeline.versions import Version, publication_file, versions
from nameframe_core.pipeline.workspace import Partition, Workspace, folder_lock

_OWN_FILES = {records.HEADER, records.INDEX, records.JOB, records.TIMINGS}
_BEING_DELETED = ".pruning"


@dataclass(frozen=True)
class Superseded:
    path: Path
    frames: int
    size_bytes: int  # 0 for a link, whose target is never deleted
    foreign_file: Path | None  # a file of yours, or one that you edited, which keeps it
    kind: Literal["dump", "version"] = "dump"


def prune(
    workspace: Path | str | None = None,
    *,
    confirm: Callable[[Sequence[Superseded]], bool] = lambda _: False,
    keep_versions: int = 0,
) -> list[Superseded]:
    """List a workspace's superseded dumps and old versions, and delete them if `confirm` agrees.

    Parameters
    ----------
    workspace : path, optional
        By default `$NAMEFRAME_WORKSPACE`, or else `_out`.
    confirm : callable, optional
        Takes that list, and returns whether to delete them. By default, no.
    keep_versions : int, optional
        How many of the latest old versions to leave out of it. The published one always stays.

    Returns
    -------
    list of Superseded
        Those that remain, each with its `kind`, `path`, `frames` and `size_bytes`. One that holds
        a file of yours, or one that you edited, is never deleted, and names it in `foreign_file`.

    Raises
    ------
    InputError
        If the dump.json of a superseded dump cannot be read.

    Examples
    --------
    >>> prune("_out", confirm=lambda dumps: True)
    []
    """
    home = Workspace.at(workspace)
    partitions = [Partition(home, f.parent.name) for f in sorted(home.root.glob(f"*/{SUPERSEDED}"))]
    for partition in (p for p in partitions if (p.folder / _BEING_DELETED).exists()):
        with partition.locked():  # its deletion was confirmed, and then interrupted
            shutil.rmtree(partition.folder / _BEING_DELETED, ignore_errors=True)
    in_use = {place.resolve() for place in home.root.glob("*/dump")}  # by a link to it
    found = {
        _describe(dump): partition
        for partition in partitions
        for dump in superseded(partition)
        if dump.path.is_symlink() or dump.path.resolve() not in in_use
    }
    if (scratch := home.root / VERSIONS / _BEING_DELETED).exists():
        with folder_lock(home.collection):
            shutil.rmtree(scratch, ignore_errors=True)
    old = [_describe_version(version) for version in _old_versions(home, keep_versions)]
    listed = [*found, *old]
    if not listed or not confirm(listed):
        return listed
    if old:
        # The record must first know what they trained on.
        with folder_lock(home.collection), WorkspaceHistory(home.root).opened():
            for each in map(_describe_version, _old_versions(home, keep_versions)):
                if each.path in (asked.path for asked in old) and not each.foreign_file:
                    shutil.rmtree(each.path.rename(scratch))
                    publication_file(each.path).unlink(missing_ok=True)
    for each, partition in found.items():
        with partition.locked():
            if each.path.is_symlink():
                each.path.unlink()
            # Looked at again, as a file may have arrived while the question was open.
            elif is_dump(each.path) and not _describe(Dump.open(each.path)).foreign_file:
                # Moved away first, so that a half-deleted dump can never be restored.
                shutil.rmtree(each.path.rename(partition.folder / _BEING_DELETED))
    return [each for each in listed if each.path.exists()]


def _old_versions(workspace: Workspace, kept: int) -> list[Version]:
    old = [version for version in versions(workspace.root) if not version.is_published]
    return old[: max(len(old) - kept, 0)]


def _describe_version(version: Version) -> Superseded:
    """Its size is that of the files that it shares with nothing else."""
    stats = (
        file.stat()
        for name in written_files(version.path)
        if (file := version.path / name).exists()
    )
    size = sum(found.st_size for found in stats if found.st_nlink == 1)
    own = version.edit.rpartition(" was ")[0] if version.edit else first_foreign_file(version.path)
    frames = sum(count.images for count in version.counts.values())
    return Superseded(version.path, frames, size, version.path / own if own else None, "version")


def _describe(dump: Dump) -> Superseded:
    if dump.path.is_symlink():
        return Superseded(dump.path, dump.header.frames, 0, None)
    own = {dump.path / name for name in (*_OWN_FILES, *map(model_file, dump.header.models or ()))}
    with suppress(CheckFailed):  # the index of an interrupted dump may end in a partial line
        own.update(dump.path / f.folder / name for f in dump.frames() for name in f.entry.files)
    if isinstance(dump.layout, Packed):
        own.update(dump.path / name for name in (TABLE, *(p.name for p in dump.layout.pack.parts)))
    files = [file for file in sorted(dump.path.rglob("*")) if file.is_file()]
    foreign = (
        f for f in files if f not in own and ".nameframe-" not in str(f.relative_to(dump.path))
    )
    size = sum(file.stat().st_size for file in files)
    return Superseded(dump.path, dump.header.frames, size, next(foreign, None))
