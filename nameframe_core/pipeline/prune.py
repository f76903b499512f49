"""List superseded dumps, and delete them when a person has confirmed it."""

import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from nameframe_core.base.errors import CheckFailed
from nameframe_core.dump import records
from nameframe_core.dump.reader import Dump, is_dump
from nameframe_core.pipeline.sources import SUPERSEDED, superseded
from nameframe_core.pipeline.workspace import Partition, Workspace

_OWN_FILES = {records.HEADER, records.INDEX, records.JOB, records.TIMINGS}
_BEING_DELETED = ".pruning"


@dataclass(frozen=True)
class Superseded:
    path: Path
    frames: int
    size_bytes: int  # 0 for a link, whose target is never deleted
    foreign_file: Path | None  # a file that is no part of the dump, which keeps it from deletion


def prune(
    workspace: Path | str | None = None,
    *,
    confirm: Callable[[Sequence[Superseded]], bool] = lambda _: False,
) -> list[Superseded]:
    """List a workspace's superseded dumps, and delete them if `confirm` agrees.

    Parameters
    ----------
    workspace : path, optional
        By default `$NAMEFRAME_WORKSPACE`, or else `_out`.
    confirm : callable, optional
        Takes the list of superseded dumps, and returns whether to delete them. By default, no.

    Returns
    -------
    list of Superseded
        The dumps that remain, each with its `path`, `frames` and `size_bytes`. A dump that holds
        a file of yours is never deleted, and names it in `foreign_file`.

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
    if not found or not confirm(list(found)):
        return list(found)
    for each, partition in found.items():
        with partition.locked():
            if each.path.is_symlink():
                each.path.unlink()
            # Looked at again, as a file may have arrived while the question was open.
            elif is_dump(each.path) and not _describe(Dump.open(each.path)).foreign_file:
                # Moved away first, so that a half-deleted dump can never be restored.
                shutil.rmtree(each.path.rename(partition.folder / _BEING_DELETED))
    return [each for each in found if each.path.exists()]


def _describe(dump: Dump) -> Superseded:
    if dump.path.is_symlink():
        return Superseded(dump.path, dump.header.frames, 0, None)
    own = {dump.path / name for name in _OWN_FILES}
    with suppress(CheckFailed):  # the index of an interrupted dump may end in a partial line
        own.update(frame.path / name for frame in dump.frames() for name in frame.entry.files)
    files = [file for file in sorted(dump.path.rglob("*")) if file.is_file()]
    foreign = (
        f for f in files if f not in own and ".nameframe-" not in str(f.relative_to(dump.path))
    )
    size = sum(file.stat().st_size for file in files)
    return Superseded(dump.path, dump.header.frames, size, next(foreign, None))
