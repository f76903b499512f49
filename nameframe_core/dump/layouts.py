"""How a dump's files lie in their storage: each on its own, or packed into a few large ones."""

import errno
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path, PurePosixPath
from tempfile import NamedTemporaryFile, TemporaryDirectory
from threading import Lock
from typing import Annotated

import numpy as np
from pydantic import AfterValidator

from nameframe_core.base import limits
from nameframe_core.base.hashing import hash_bytes, hash_file, hash_value
from nameframe_core.base.storage import Bucket, Folder, Storage
from nameframe_core.dump import records
from nameframe_core.dump.compression import decompress
from nameframe_core.dump.records import FileName, Record

PACKED = "packed"  # in a packed dump.json's `requires`, so that an older reader refuses it by name
PACK_VERSION = 1
TABLE = "pack.index"
SMALL_FILES = "records"  # the stream of parts that labelling reads
# A row for each file, sorted by `key`: the start of the hash that the dump's index has for it.
ROW = np.dtype(
    [
        ("key", "S16"),
        ("offset", "<u8"),
        ("part", "<u4"),
        ("stored", "<u4"),
        ("size", "<u4"),
        ("codec", "<u4"),
    ]
)
_BLOCK_BYTES = 1 << 20


def _stays_inside(name: str) -> str:
    for part in name.split("/"):
        if (
            part in ("", ".", "..")
            or "\\" in part
            or "\0" in part
            or (os.name == "nt" and ":" in part)
        ):
            raise ValueError(f"{name!r} must be a path inside the dump")
    return name


class Part(Record):
    name: FileName
    size: int


class Pack(Record):
    """`pack` in a packed dump's dump.json."""

    version: int
    header: str  # the text of the dump's own dump.json
    index: str  # the hash of index.jsonl
    table: str  # and that of pack.index
    parts: tuple[Part, ...]
    files: dict[Annotated[str, AfterValidator(_stays_inside)], str]  # those that the index lacks


def key_of(digest: str) -> bytes:
    with suppress(ValueError):
        return bytes.fromhex(digest)[:16]
    return b""


@dataclass(frozen=True)
class Loose:
    storage: Storage
    home: Storage  # holds dump.json and index.jsonl: the same, or a workspace's copy of those

    @property
    def index(self) -> Path:
        """index.jsonl, as a local file. It may be missing."""
        return _local(self.home, records.INDEX, None)

    def hashes(self) -> list[str]:
        """Of dump.json and index.jsonl."""
        files = _local(self.home, records.HEADER, None), self.index
        return [hash_file(file) for file in files if file.exists()]

    def read(self, name: str, digest: str | None = None) -> bytes:
        return self.storage.read(name)

    def exists(self, name: str) -> bool:
        return self.storage.stat(name) is not None

    def on_disk(self, name: str) -> Path | None:
        return self.storage.root / name if isinstance(self.storage, Folder) else None

    def names_in(self, folder: str) -> set[str] | None:
        """Of its files. None if it is not there."""
        if path := self.on_disk(folder):
            return set(os.listdir(path)) if path.is_dir() else None  # noqa: PTH208
        return {name for name, _ in self.storage.below(folder).files()} or None

    def frame_folders(self) -> Iterator[str]:
        if not (path := self.on_disk(records.FRAMES)):
            yield from self.storage.below(records.FRAMES).folders()
            return
        with suppress(OSError), os.scandir(path) as found:
            yield from (each.name for each in found if each.is_dir())


@dataclass(frozen=True)
class Packed:
    storage: Storage
    home: Storage
    pack: Pack = field(compare=False)

    @property
    def index(self) -> Path:
        return _local(self.home, records.INDEX, self.pack.index)

    def hashes(self) -> list[str]:
        is_here = isinstance(self.home, Folder) and self.index.exists()
        return [
            hash_bytes(self.pack.header.encode()),
            hash_file(self.index) if is_here else self.pack.index,
        ]

    def read(self, name: str, digest: str | None = None) -> bytes:
        """A frame's file is found by its `digest`."""
        table, key = (
            _table(self.storage, self.pack.table),
            key_of(digest or self.pack.files.get(name, "")),
        )
        place = int(table["key"].searchsorted(key))
        if place == len(table) or table["key"][place] != key.rstrip(b"\0"):
            raise FileNotFoundError(errno.ENOENT, f"{TABLE} does not list it")
        _, offset, number, stored, size, codec = table[place].item()
        try:
            part = self.pack.parts[number]
            if max(stored, size) > limits.FILE_BYTES or offset + stored > part.size:
                raise ValueError
            return decompress(codec, self._range(part, offset, stored), size)
        except FileNotFoundError:
            raise FileNotFoundError(errno.ENOENT, f"{part.name} is missing") from None
        except (ValueError, SyntaxError, IndexError, OSError) as error:
            raise OSError(
                errno.EIO, getattr(error, "strerror", None) or "the pack is damaged"
            ) from None

    def _range(self, part: Part, offset: int, length: int) -> bytes:
        """A request costs more than a few files do, so small ones are fetched by the block."""
        if not length:
            return b""
        if isinstance(self.storage, Folder) or not part.name.startswith(SMALL_FILES):
            return self.storage.read_range(part.name, offset, length)
        first, start = divmod(offset, _BLOCK_BYTES)
        numbers = range(first, (offset + length - 1) // _BLOCK_BYTES + 1)
        return b"".join(_block(self.storage, part, n) for n in numbers)[start : start + length]

    def exists(self, name: str) -> bool:
        return name in self.pack.files

    def on_disk(self, name: str) -> None:
        return None

    def names_in(self, folder: str) -> set[str]:
        """Only those that the index does not list."""
        return {path.name for path in self._others() if str(path.parent) == folder}

    def frame_folders(self) -> Iterator[str]:
        """Only those with a file that the index does not list."""
        return iter({p.parts[1] for p in self._others() if len(p.parts) > 2})

    def _others(self) -> Iterator[PurePosixPath]:
        return (PurePosixPath(n) for n in self.pack.files if n.startswith(f"{records.FRAMES}/"))

    def lacking(self, sizes: Mapping[str, int]) -> str | None:
        """A file that is not all there, given those that are."""
        whole = (part.name for part in self.pack.parts if sizes.get(part.name) != part.size)
        return next(whole, None) or next(
            (n for n in (TABLE, records.INDEX) if n not in sizes), None
        )


Layout = Loose | Packed


@lru_cache(maxsize=16)
def _block(bucket: Bucket, part: Part, number: int) -> bytes:
    """A part is named by its content, so a block never changes."""
    start = number * _BLOCK_BYTES
    return bucket.read_range(part.name, start, min(_BLOCK_BYTES, part.size - start))


def _table(storage: Storage, digest: str) -> np.ndarray:
    path = _local(storage, TABLE, digest)
    try:
        found = path.stat()
        return _mapped(path, found.st_size, found.st_mtime_ns)
    except (OSError, ValueError):
        raise OSError(errno.EIO, f"{TABLE} is missing or damaged") from None


@lru_cache(maxsize=64)
def _mapped(path: Path, size: int, _changed_ns: int) -> np.ndarray:
    return np.asarray(np.memmap(path, ROW, "r")) if size else np.empty(0, ROW)


_fetching = Lock()


@lru_cache(maxsize=1)
def _downloads() -> TemporaryDirectory[str]:
    """It goes when the process ends."""
    return TemporaryDirectory(prefix="nameframe-", ignore_cleanup_errors=True)


def _local(storage: Storage, name: str, digest: str | None) -> Path:
    """The file itself, or a copy of a bucket's. With no `digest`, its state is asked for."""
    if isinstance(storage, Folder):
        return storage.root / name
    state = digest or ((found := storage.stat(name)) and found.state)
    with _fetching:
        path = Path(_downloads().name, hash_value([storage.url, state])[:16], name)
        if state and not path.exists():
            path.parent.mkdir(exist_ok=True)
            with suppress(FileNotFoundError):
                with NamedTemporaryFile(dir=path.parent, delete=False) as file:
                    storage.copy_to(name, file.file)  # type: ignore[arg-type]
                if digest in (None, hash_file(Path(file.name))):
                    Path(file.name).rename(path)
    return path
