"""The checksums of an output that people may edit, and whether it is still as it was written."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

import orjson

from nameframe_core.base.hashing import hash_bytes, hash_file
from nameframe_core.base.outputs import MARKER, files_in, is_cache, written_files
from nameframe_core.base.work import ordered_map

CHECKSUMS = ".checksums"  # as `sha256sum --check` reads them
# Images, and arrays of their size, are shared by hard links. Making one changes a file's ctime.
IMAGES = (
    ".png",
    ".jpg",
    ".jpeg",
    ".bmp",
    ".webp",
    ".tif",
    ".tiff",
    ".avif",
    ".jp2",
    ".npy",
    ".flo",
)
_CLOCK_SLACK_S = 1.0


def read_checksums(folder: Path) -> dict[str, str]:
    """By file. There are none in an export of 0.1.0."""
    try:
        lines = (folder / CHECKSUMS).read_bytes().splitlines()
    except FileNotFoundError:
        return {}
    return {os.fsdecode(line[66:]): line[:64].decode(errors="replace") for line in lines}


def add_checksums(
    folder: Path, workers: int | None, names: Iterable[str] = (), intact: Path | None = None
) -> str:
    """Record those of `names`, or else of all files, and return a hash of the whole list.

    Images that are hard links into the folder `intact` are not read.
    """
    known = read_checksums(intact) if intact else {}

    def line(name: str) -> bytes:
        is_shared = intact and name in known and name.endswith(IMAGES)
        is_shared = is_shared and intact and (folder / name).samefile(intact / name)
        return os.fsencode(f"{known[name] if is_shared else hash_file(folder / name)}  {name}\n")

    listed = list(names or files_in(folder))
    with (folder / CHECKSUMS).open("ab") as file:
        for lines in ordered_map(lambda some: b"".join(map(line, some)), _batches(listed), workers):
            file.write(lines)
    return hash_file(folder / CHECKSUMS)


class Integrity:
    """Finds edits to a stamped folder. A file is read only if its size or its times are new.

    The sizes and times that were last seen are kept in the folder `cache`, if there is one.
    """

    def __init__(self, folder: Path, cache: Path | None = None) -> None:
        self.folder, self._file = folder, None
        self._seen: dict[str, str | None] = {}  # a state of the files -> what was wrong in it
        if cache:
            place = os.path.relpath(folder.resolve(), cache.resolve())
            self._file = cache / "checked" / hash_bytes(os.fsencode(place))[:32]
            with suppress(OSError, ValueError, TypeError):
                self._seen = dict(orjson.loads(self._file.read_bytes()))

    def first_edit(self) -> str | None:
        """Such as "yolo/labels/train/a.txt was changed". None for a folder that has no stamp."""
        names = written_files(self.folder)
        try:
            states = self._states(names)
        except (FileNotFoundError, NotADirectoryError) as error:
            return f"{Path(os.path.relpath(error.filename, self.folder)).as_posix()} was removed"
        if added := self._first_added(names):
            return f"{added} was added"
        if new := {state: some for state, some in states.items() if state not in self._seen}:
            checksums = read_checksums(self.folder)
            found = {state: self._first_changed(some, checksums) for state, some in new.items()}
            self._remember({state: (self._seen | found)[state] for state in states})
        return next(filter(None, (self._seen[state] for state in states)), None)

    def accept(self) -> None:
        """The folder has just been written."""
        with suppress(OSError):
            self._remember(dict.fromkeys(self._states(written_files(self.folder))))

    def _states(self, names: list[str]) -> dict[str, list[str]]:
        """The images and the other files, each by a hash of their sizes and times."""
        groups, prefix = defaultdict(list), f"{self.folder}{os.sep}"
        facts: dict[bool, list[int]] = defaultdict(list)
        for name in names:
            found, is_image = os.stat(prefix + name), name.endswith(IMAGES)  # noqa: PTH116
            groups[is_image].append(name)
            facts[is_image] += (
                found.st_size,
                found.st_mtime_ns,
                0 if is_image else found.st_ctime_ns,
            )
        if names:  # a new list of checksums makes every file unknown
            listed = (self.folder / MARKER).stat().st_mtime_ns
        return {hash_bytes(repr((listed, facts[k])).encode()): groups[k] for k in sorted(groups)}

    def _first_added(self, names: list[str]) -> str | None:
        """A file that a loader would take for one of ours. A trainer's own output is none."""
        by_folder = defaultdict(set)
        for name in names:
            parent, _, own = name.rpartition("/")
            by_folder[parent].add(own)
        by_folder.pop("", None)
        for parent, ours in by_folder.items():
            if others := set(os.listdir(self.folder / parent)) - ours:  # noqa: PTH208
                kinds = {Path(name).suffix for name in ours}
                kinds |= set(IMAGES) if kinds & set(IMAGES) else set()
                for name in sorted(others):
                    is_ours = Path(name).suffix.lower() in kinds - {"", ".yaml"}
                    if is_ours and not name.startswith(".") and not is_cache(f"{parent}/{name}"):
                        return f"{parent}/{name}"
        return None

    def _first_changed(self, names: list[str], checksums: Mapping[str, str]) -> str | None:
        written_s = (self.folder / MARKER).stat().st_mtime + _CLOCK_SLACK_S
        for name in names:
            file = self.folder / name
            if not checksums:  # 0.1.0 kept none, but it wrote the stamp last
                is_changed = file.stat().st_mtime > written_s
            else:
                is_changed = name != CHECKSUMS and (
                    not file.is_file() or hash_file(file) != checksums.get(name)
                )
            if is_changed:
                return f"{name} was changed"
        return None

    def _remember(self, seen: dict[str, str | None]) -> None:
        self._seen = seen
        if self._file:
            with suppress(OSError):  # a cache that cannot be written only costs time
                self._file.parent.mkdir(parents=True, exist_ok=True)
                self._file.write_bytes(orjson.dumps(seen))


def _batches(names: list[str]) -> Iterable[list[str]]:
    return (names[start : start + 64] for start in range(0, len(names), 64))
