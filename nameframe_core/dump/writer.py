"""Write a dump one frame at a time, so that an interrupted run loses nothing and can be resumed."""

import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from nameframe_core.base.documents import to_json
from nameframe_core.base.errors import InputError
from nameframe_core.base.hashing import hash_bytes, hash_file
from nameframe_core.base.outputs import locked, refuse_inside_dump, write_atomically, write_durably
from nameframe_core.base.storage import as_url
from nameframe_core.dump import records
from nameframe_core.dump.reader import is_dump, read_header
from nameframe_core.dump.records import Entry, Header

_LOCK = ".nameframe-lock"
_ASIDE = ".nameframe-frame"
_IN_EMPTY_FOLDERS = (".DS_Store", "Thumbs.db", "lost+found")


@dataclass(frozen=True)
class DumpResult:
    """What a capture, an import or an augmentation did."""

    path: Path
    frames: int
    written: int  # made by this call
    notes: tuple[str, ...] = ()
    reused: int = 0  # copied from an earlier dump of the same world


class DumpWriter:
    """Appends frames to an unfinished dump. `done` counts those that are on disk."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.done = self._keep_valid_frames()
        self._keep_complete_timings()

    def _keep_valid_frames(self) -> int:
        """Truncate the index at a partial line, or at a frame that was not completely written."""
        count = length = 0
        with (self._path / records.INDEX).open("a+b") as index:
            index.seek(0)
            for line in index:
                if not self._is_on_disk(line):
                    break
                count, length = count + 1, length + len(line)
            index.truncate(length)
        return count

    def _keep_complete_timings(self) -> None:
        """A partial last line would corrupt the next one too."""
        with suppress(FileNotFoundError), (self._path / records.TIMINGS).open("r+b") as timings:
            timings.truncate(sum(len(line) for line in timings if line.endswith(b"\n")))

    def _is_on_disk(self, line: bytes) -> bool:
        try:
            entry = Entry.model_validate_json(line)
            folder = self._path / records.FRAMES / entry.frame
            hashes = {name: hash_file(folder / name) for name in entry.files}
        except (ValueError, FileNotFoundError):
            return False
        return line.endswith(b"\n") and hashes == entry.files

    def add(
        self, entry: Entry, files: Mapping[str, bytes], seconds: Mapping[str, float] | None = None
    ) -> None:
        aside, place = self._path / _ASIDE, self._path / records.FRAMES / entry.frame
        for unlisted in (aside, place):  # left by a run that was interrupted before its index line
            shutil.rmtree(unlisted, ignore_errors=True)
        aside.mkdir()
        for name, data in files.items():
            write_durably(aside / name, data)
        aside.rename(place)
        hashes = {name: hash_bytes(data) for name, data in sorted(files.items())}
        self._append(records.INDEX, to_json(entry.model_copy(update={"files": hashes})))
        if seconds:
            rounded = {step: round(value, 4) for step, value in seconds.items()}
            self._append(records.TIMINGS, to_json({"frame": entry.frame, **rounded}))
        self.done += 1

    def _append(self, name: str, line: bytes) -> None:
        write_durably(self._path / name, line, "ab")


def holds_dump(path: Path) -> Header | None:
    """The header of the dump at `path`, or None if one may be begun there."""
    if url := as_url(path):
        raise InputError(
            f"A dump is made in a folder. Then send it to {url} with `nameframe pack`."
        )
    refuse_inside_dump(path)
    if is_dump(path):
        return read_header(path)
    if path.is_file():
        raise InputError(f"{path} is a file. Name a new or empty folder for the dump.")
    # Before dump.json exists, an interrupted run can only have left our own scratch files.
    names = (child.name for child in path.iterdir()) if path.exists() else ()
    if any(".nameframe-" not in name and name not in _IN_EMPTY_FOLDERS for name in names):
        raise InputError(f"{path} holds other files. Name a new or empty folder for the dump.")
    return None


@contextmanager
def writing_dump(
    path: Path,
    header: Header,
    job: bytes | None = None,
    *,
    make_way: Callable[[Header], None] | None = None,
    open_ended: bool = False,
) -> Iterator[DumpWriter]:
    """Begin or resume the dump that `header` describes. It is complete when the block ends.

    Another dump at `path` is refused, unless `make_way` takes its frames and its index away.
    If `open_ended`, the dump has as many frames as were added by the end.
    """
    holds_dump(path)
    path.mkdir(parents=True, exist_ok=True)
    unfinished = header.model_copy(update={"complete": False})
    with locked(path / _LOCK, path):
        found = holds_dump(path)
        if found and found.model_copy(update={"name": header.name}) != unfinished:
            if make_way is None:
                raise InputError(f"{path} already holds another dump. Name a new or empty folder.")
            make_way(found)
        write_atomically(path / records.HEADER, to_json(unfinished, indent=True))
        if job:
            write_atomically(path / records.JOB, job)
        (path / records.FRAMES).mkdir(exist_ok=True)
        writer = DumpWriter(path)
        yield writer
        if writer.done != header.frames and not open_ended:
            raise RuntimeError(f"{writer.done} frames were written, of {header.frames} planned")
        finished = header.model_copy(update={"complete": True, "frames": writer.done})
        write_atomically(path / records.HEADER, to_json(finished, indent=True))
