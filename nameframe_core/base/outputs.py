"""Derived folders: built in a sibling folder, stamped, and renamed into place atomically."""

import ctypes
import os
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from itertools import count, islice
from pathlib import Path, PurePosixPath

import orjson
from filelock import FileLock, Timeout

from nameframe_core.base.errors import InputError
from nameframe_core.base.storage import as_url

# The first line holds the command and the stamp. Each further line names a file that we wrote.
MARKER = ".nameframe"
# Caches of our own files, left by file managers and by Ultralytics. They go with those files:
# a label cache that outlived its labels would feed a trainer the old ones.
_CACHES = (".DS_Store", "Thumbs.db", "labels/*.cache", "yolo*/images/*/*.npy")
_FILES_FLUSHED_SINGLY = 20
_REPLACED = ("old", "edited")  # what an output is called while another takes its place


def read_stamp(folder: Path) -> str | None:
    """The stamp of the complete output in `folder`, if there is one."""
    return _header(folder).get("stamp")


def is_complete(folder: Path, *, deep: bool = True) -> bool:
    """Whether all that was written to a stamped folder is still there, or only its top level."""
    with (folder / MARKER).open("rb") as file:
        lines = (line[:-1] for line in islice(file, 1, None))
        names = lines if deep else {line.partition(b"/")[0] for line in lines}
        return all((folder / os.fsdecode(name)).exists() for name in names)


def written_files(folder: Path) -> list[str]:
    """What was written to a stamped folder."""
    if read_stamp(folder) is None:
        return []
    return os.fsdecode((folder / MARKER).read_bytes()).split("\n")[1:-1]


def is_cache(name: str) -> bool:
    return any(map(PurePosixPath(name).match, _CACHES))


def first_foreign_file(folder: Path) -> str | None:
    ours = set(written_files(folder))
    return next((n for n in files_in(folder) if n not in ours and not is_cache(n)), None)


def share_file(source: Path, target: Path) -> None:
    """Hard-link a file that we wrote, or copy it where the file system has no hard links."""
    try:
        target.hardlink_to(source)
    except OSError:
        shutil.copy2(source, target)


def share_tree(
    source: Path, target: Path, names: Iterable[str], only: tuple[str, ...] = ("",)
) -> None:
    """Files whose names end in one of `only` are shared, and the rest are copied.

    Empty folders come too, but none that holds only files which are not among `names`.
    """
    for parent, folders, files in os.walk(source):
        if not folders and all(is_cache(Path(parent, name).as_posix()) for name in files):
            (target / Path(parent).relative_to(source)).mkdir(parents=True, exist_ok=True)
    made = cache(lambda parent: (target / parent).mkdir(parents=True, exist_ok=True))
    for name in names:
        made(name.rpartition("/")[0])
        (share_file if name.endswith(only) else shutil.copyfile)(source / name, target / name)


def _header(folder: Path) -> dict[str, str]:
    try:
        with (folder / MARKER).open("rb") as file:
            return dict(orjson.loads(file.readline()))
    except (OSError, ValueError, TypeError):
        return {}


def files_in(folder: Path) -> Iterator[str]:
    for parent, folders, files in os.walk(folder):
        folders.sort()
        prefix = "".join(f"{part}/" for part in Path(parent).relative_to(folder).parts)
        links = [name for name in folders if Path(parent, name).is_symlink()]
        yield from (prefix + name for name in sorted(files + links) if prefix + name != MARKER)


def refuse_inside_dump(path: Path) -> None:
    for folder in path.resolve().parents:
        if (folder / "dump.json").is_file() and (folder / "index.jsonl").is_file():
            raise InputError(f"{path} is inside the dump {folder}. Choose a place outside it.")


def check_output(out: Path, command: str, *, whole: bool = True) -> None:
    """Refuse `out` unless it is new, empty, or nothing but an earlier output of `command`.

    Without `whole`, such an output may hold other files too.
    An output that a killed run left aside is put back first: an export reuses its splits.
    """
    if url := as_url(out):
        raise InputError(f"{url} is a bucket, and `{command}` writes to a folder. Name one.")
    refuse_inside_dump(out)
    place = out.resolve()
    if os.path.ismount(place):
        raise InputError(f"{out} is a mount point, which cannot be replaced. Name a folder in it.")
    if not place.exists() and any(_sibling(place, use).exists() for use in _REPLACED):
        tidy(out)
    if not out.exists():
        return
    if not out.is_dir():
        raise InputError(f"{out} is a file. Name a new or empty folder for the output.")
    if (out / "dump.json").exists():
        raise InputError(f"{out} is a dump, and dumps never change. Name another folder.")
    made_by = _header(out).get("command")
    if made_by not in (None, command):
        raise InputError(f"{out} holds the output of `{made_by}`. Name another folder.")
    if name := (whole or not made_by) and first_foreign_file(out):
        raise InputError(
            f"{out} holds {name}, which `{command}` did not write. "
            "Move it away, or name another folder."
        )


def _line(name: str) -> bytes:
    return os.fsencode(name) + b"\n"


@contextmanager
def locked(lock: Path, guarded: Path) -> Iterator[None]:
    """Be the only writer of `guarded`. The lock ends with the process, however that ends."""
    try:
        held = FileLock(lock).acquire(blocking=False)
    except Timeout:
        raise InputError(f"{guarded} is being written by another run. Wait for it.") from None
    with held:
        try:
            yield
        finally:
            with suppress(OSError):  # Windows cannot remove an open file
                lock.unlink()


@contextmanager
def staged(
    out: Path, command: str, stamp: str, is_edited: Callable[[], object] = bool
) -> Iterator[Path]:
    """Yield an empty folder to fill, which replaces `out` if the block succeeds.

    If `is_edited` is then true, the old folder is not deleted, but moved to `aside_for(out)`.
    """
    check_output(out, command, whole=not is_edited())
    place = out.resolve()
    if Path.cwd().is_relative_to(place):
        raise InputError(f"{out} holds the current folder. Name a folder inside or beside it.")
    place.parent.mkdir(parents=True, exist_ok=True)
    new = _sibling(place, "new")
    with locked(_sibling(place, "lock"), out):
        try:
            _finish_swap(place)
            new.mkdir()
            yield new
            with (new / MARKER).open("wb") as marker:
                marker.write(orjson.dumps({"command": command, "stamp": stamp}) + b"\n")
                marker.writelines(map(_line, files_in(new)))
            flush_folder(new)
            if place.exists():
                edited = is_edited()
                check_output(out, command, whole=not edited)  # files may have arrived meanwhile
                place.rename(_sibling(place, "edited" if edited else "old"))
            new.rename(place)
        finally:
            _finish_swap(place)


def flush_folder(folder: Path) -> None:
    """Put a folder's files on the disk, or a power cut could leave its stamp on empty ones.

    For many files, flushing their whole file system is far quicker. For a few it is not worth
    the wait for what other programs have written.
    """
    has_many = any(islice(files_in(folder), _FILES_FLUSHED_SINGLY, None))
    if has_many and _flush_file_system(folder):
        return
    for name in (MARKER, *files_in(folder)):
        # Windows flushes only what is open for writing, which a link into a dump may not be.
        mode = "r+b" if sys.platform == "win32" else "rb"
        with suppress(PermissionError, FileNotFoundError), (folder / name).open(mode) as file:
            os.fsync(file.fileno())


def _flush_file_system(folder: Path) -> bool:
    if sys.platform == "linux":
        handle = os.open(folder, os.O_RDONLY)
        try:
            return ctypes.CDLL(None).syncfs(handle) == 0
        finally:
            os.close(handle)
    return False


def tidy(out: Path) -> None:
    """Finish or undo what a killed run left beside `out`."""
    place = out.resolve()
    if any(_sibling(place, use).exists() for use in (*_REPLACED, "new")):
        with locked(_sibling(place, "lock"), out):
            _finish_swap(place)


def aside_for(out: Path) -> Path:
    """Where an output that someone has edited is kept."""
    names = (out.with_name(f"{out.name}.edited-{number}") for number in count(1))
    return next(name for name in names if not os.path.lexists(name))


def _sibling(place: Path, use: str) -> Path:
    return place.with_name(f".{place.name}.nameframe-{use}")


def _finish_swap(place: Path) -> None:
    """Leave the latest complete output in `place`, and nothing beside it."""
    new, old, edited = (_sibling(place, use) for use in ("new", *_REPLACED))
    if edited.exists():
        edited.rename(aside_for(place) if place.exists() else place)
    if old.exists() and not place.exists():
        old.rename(place)
    shutil.rmtree(new, ignore_errors=True)
    if old.exists():
        # Deleted under the other name, so that whatever is called old is complete.
        shutil.rmtree(old.rename(new), ignore_errors=True)


def write_atomically(path: Path, data: bytes) -> None:
    """Replace one file so that a reader sees the old bytes or the new ones, never a part."""
    aside = _sibling(path, "new")
    try:
        write_durably(aside, data)
        aside.replace(path)
    finally:
        aside.unlink(missing_ok=True)


def write_durably(path: Path, data: bytes, mode: str = "wb") -> None:
    with path.open(mode) as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
