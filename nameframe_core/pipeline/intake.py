"""Incoming data: dumps that are being copied in, and simulators' folders."""

import glob
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, takewhile
from pathlib import Path

from nameframe_core.base.errors import InputError, NameFrameError
from nameframe_core.base.hashing import hash_value
from nameframe_core.base.names import to_name
from nameframe_core.dump.layouts import Packed
from nameframe_core.dump.models import model_file
from nameframe_core.dump.reader import ELSEWHERE, Dump
from nameframe_core.dump.records import JOB

_COPY_STALLED_S = 600


def check_reachable(path: Path) -> None:
    """A link to nothing could be a dump that is gone, or a share that is down. Never guess."""
    for place in (path.parent, path):
        try:
            place.stat()
        except FileNotFoundError:
            if place.is_symlink():
                raise InputError(
                    f"{place} links to {place.readlink()}, which cannot be reached. Mount it, or "
                    "remove the link to retire the dump."
                ) from None
        except OSError as error:
            raise InputError(f"{place} cannot be reached: {error.strerror}.") from None


def _stats(folder: Path) -> Iterator[tuple[str, os.stat_result]]:
    for parent, folders, files in os.walk(folder):
        folders.sort()
        for path in (Path(parent), *(Path(parent, name) for name in sorted(files))):
            with suppress(FileNotFoundError):  # a copying tool's scratch file, say
                yield path.relative_to(folder).as_posix(), path.stat()


def tree_state(folder: Path) -> tuple[str, float]:
    """A hash that changes when any file does, and the seconds since one did. No file is opened."""
    listing = [(name, stat.st_size, stat.st_mtime) for name, stat in _stats(folder)]
    if folder.is_file():
        listing = [("", folder.stat().st_size, folder.stat().st_mtime)]
    return hash_value(listing), time.time() - max((changed for *_, changed in listing), default=0)


def first_lacking(dump: Dump) -> str | None:
    """A file that it should have, and has not. No frame is read."""
    layout = dump.layout
    if isinstance(layout, Packed):
        return layout.lacking(dict(layout.storage.files()))
    has = layout.exists if layout.on_disk("") else dict(layout.storage.files()).__contains__
    names = (f"{frame.folder}/{name}" for frame in dump.frames() for name in frame.entry.files)
    beside = [] if layout.on_disk("") else [*map(model_file, dump.header.models or ())]
    beside += [JOB] * bool(dump.header.source.job and not layout.on_disk(""))
    return next((name for name in chain(beside, names) if not has(name)), None)


def copy_in_progress(path: Path) -> str | None:
    """What a dump lacks, if it may be a copy in progress. A copy that has stalled is not."""
    try:
        is_here = not (path / ELSEWHERE).exists()  # or it was whole when it was adopted
        lack = first_lacking(Dump.open(path)) if is_here else None
        lack = lack and f"{lack} is not there yet"
    except NameFrameError:
        lack = "dump.json or index.jsonl is not complete yet"
    # The time of the last change of any kind: copying tools set the other one to the original's.
    if lack and any(time.time() - stat.st_ctime < _COPY_STALLED_S for _, stat in _stats(path)):
        return lack
    return None


def matching_folders(root: Path, pattern: str) -> dict[Path, str]:
    """What a glob of `sources` matches, each with a name made of the parts that it varies."""
    whole = root / Path(pattern).expanduser()
    fixed = Path(
        *takewhile(lambda part: not glob.has_magic(part), Path(pattern).expanduser().parts)
    )
    base = root / fixed
    if not base.exists():
        raise InputError(
            f"sources: {base} cannot be reached. Mount it, or remove it from the list."
        )
    if base == whole:
        return {base: to_name(base.name)}
    found = sorted(base.glob(str(whole.relative_to(base))))
    named = {path: path.relative_to(base).parts for path in found}
    return {
        path: to_name("_".join(parts))
        for path, parts in named.items()
        if not any(part.startswith(".") for part in parts)
        and (path.is_dir() or whole.suffix == ".json")
    }
