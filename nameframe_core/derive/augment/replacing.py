"""Recognise a dump that `augment` made, and empty a stale one."""

import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from nameframe_core.base.documents import to_json
from nameframe_core.base.errors import InputError
from nameframe_core.base.outputs import write_atomically
from nameframe_core.derive.augment.painting import written_files
from nameframe_core.dump import records
from nameframe_core.dump.reader import BadIndex, Dump
from nameframe_core.dump.records import Header

_OF_FILE_MANAGERS = (".DS_Store", "Thumbs.db")


def is_augmented(header: Header) -> bool:
    return header.source.kind == "derived" and header.source.overlay is not None


def listed_frames(path: Path, header: Header) -> set[str] | None:
    """The frames of a dump, or None unless it is complete and its index is valid."""
    with suppress(BadIndex):
        if header.complete:
            return {entry.frame for entry in Dump.open(path).entries()}
    return None


def check_replaceable(path: Path, found: Header) -> None:
    """Refuse the dump at `path` unless `augment` wrote it, and all that is in it."""
    if not is_augmented(found):
        raise InputError(
            f"{path} holds a dump that `augment` did not make, and dumps never change. "
            "Name a new or empty folder."
        )
    for foreign in _foreign_files(path, found):
        raise InputError(
            f"{path} holds {foreign.relative_to(path).as_posix()}, which `augment` did not "
            "write. Move it away, or name another folder."
        )


def _foreign_files(path: Path, found: Header) -> Iterator[Path]:
    def children(folder: Path) -> Iterator[Path]:
        return (child for child in folder.iterdir() if child.name not in _OF_FILE_MANAGERS)

    def is_folder(child: Path) -> bool:
        return child.is_dir() and not child.is_symlink()

    ours, frames = written_files(), listed_frames(path, found)
    for child in children(path):
        if child.name == records.FRAMES and is_folder(child):
            for frame in children(child):
                if not is_folder(frame) or (frames is not None and frame.name not in frames):
                    yield frame
                else:
                    yield from (f for f in children(frame) if f.name not in ours or f.is_dir())
        elif child.name == records.MODELS and is_folder(child):
            named = (f for f in children(child) if ".nameframe-" not in f.name)
            yield from (
                f for f in named if f.suffix != ".ply" or f.stem not in (found.models or ())
            )
        elif child.name not in (records.HEADER, records.INDEX) and ".nameframe-" not in child.name:
            yield child


def clear(path: Path, found: Header) -> None:
    """Empty an augmented dump. If this is cut off, the dump is incomplete, and can be resumed."""
    check_replaceable(path, found)
    unfinished = found.model_copy(update={"complete": False})
    write_atomically(path / records.HEADER, to_json(unfinished, indent=True))
    (path / records.INDEX).unlink(missing_ok=True)
    for folder in (path / records.FRAMES, path / records.MODELS):
        if folder.exists():
            shutil.rmtree(folder)
