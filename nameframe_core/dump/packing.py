"""Write a dump as a few large files, and as its own files again."""

import io
from collections.abc import Iterator
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO, cast

import numpy as np

from nameframe_core.base.documents import parse_json, to_json
from nameframe_core.base.errors import CheckFailed, InputError
from nameframe_core.base.hashing import hash_bytes, hash_file
from nameframe_core.base.outputs import flush_folder, locked, refuse_inside_dump
from nameframe_core.base.storage import Bucket, Folder, Storage, storage_at
from nameframe_core.base.work import ordered_map, track
from nameframe_core.dump import layouts, records
from nameframe_core.dump.compression import compress
from nameframe_core.dump.layouts import Pack, Packed, Part
from nameframe_core.dump.reader import Dump, Frame

PART_BYTES = 256 << 20
_MARK = ".nameframe-pack"  # there until the copy is whole, with the fingerprint of its dump
_OURS = ".nameframe-"
_IN_EMPTY_FOLDERS = (".DS_Store", "Thumbs.db")

_File = tuple[str, bytes]  # its name in the dump, and its content


@dataclass(frozen=True)
class PackResult:
    """What `pack` or `unpack` did."""

    place: str
    frames: int
    files: int
    size_bytes: int
    unpacked_bytes: int | None  # None if the copy was there already


def pack(dump: Path | str, out: Path | str, *, workers: int | None = None) -> PackResult:
    """Write a dump as a few large, losslessly compressed files, which every command reads in place.

    The copy has the dump's fingerprint. An interrupted call is resumed by calling again.

    Parameters
    ----------
    dump : path or URL
        A complete dump. It is only read.
    out : path or URL
        A new or empty folder, or a prefix in a bucket, such as "s3://bucket/dumps/yard".
    workers : int, optional
        The number of cores to use. By default, all.

    Returns
    -------
    PackResult
        The copy's `place`, its number of `files`, its `size_bytes`, and the `unpacked_bytes`.

    Raises
    ------
    InputError
        If `out` holds anything else.
    CheckFailed
        If the dump is incomplete, or a file does not match its hash.

    Examples
    --------
    >>> pack("dump", "packed").frames
    40
    """
    return _copy(Dump.open(dump).require_complete(), storage_at(out), True, workers)


def unpack(dump: Path | str, out: Path | str, *, workers: int | None = None) -> PackResult:
    """Restore a packed dump's files, byte for byte.

    Parameters
    ----------
    dump : path or URL
        A complete dump. It is only read.
    out : path or URL
        A new or empty folder.
    workers : int, optional
        The number of cores to use. By default, all.

    Returns
    -------
    PackResult
        The copy's `place`, its number of `files`, and its `size_bytes`.

    Raises
    ------
    InputError
        If `out` holds anything else.
    CheckFailed
        If a file does not match its hash.

    Examples
    --------
    >>> unpack("s3://bucket/dumps/yard", "yard").frames
    40
    """
    return _copy(Dump.open(dump).require_complete(), storage_at(out), False, workers)


def _copy(dump: Dump, out: Storage, packs: bool, workers: int | None) -> PackResult:
    if isinstance(out, Folder):
        refuse_inside_dump(out.root)
        if out.root.is_file():
            raise InputError(f"{out} is a file. Name a new or empty folder.")
    elif str(out).startswith(f"{dump.place}/"):
        raise InputError(f"{out} is inside the dump {dump.place}. Choose a place outside it.")
    unpacked = None
    if not _is_there(dump, out, packs):
        out.put(_MARK, io.BytesIO(dump.fingerprint.encode()))
        is_local = isinstance(out, Folder)
        with locked(out.root / f"{_MARK}-lock", out.root) if is_local else nullcontext():  # type: ignore[union-attr]
            header, unpacked = (_write_pack if packs else _write_loose)(dump, out, workers)
            with dump.layout.index.open("rb") as index:
                out.put(records.INDEX, index)
            out.put(records.HEADER, io.BytesIO(header))  # last, as it makes the rest a dump
    out.delete(_MARK)
    count = size = 0
    for _, own in out.files():
        count, size = count + 1, size + own
    return PackResult(str(out), dump.header.frames, count, size, unpacked)


def _is_there(dump: Dump, out: Storage, packs: bool) -> bool:
    """Raises InputError unless `out` is empty, or holds this copy or the start of it."""
    if out.stat(records.HEADER):
        there = Dump.open(str(out))
        if (there.fingerprint, isinstance(there.layout, Packed)) != (dump.fingerprint, packs):
            raise InputError(f"{out} holds a dump, and dumps never change. Name a new place.")
        return True
    if out.stat(_MARK):
        if out.read(_MARK).decode(errors="replace") != dump.fingerprint:
            raise InputError(f"{out} holds the start of another dump's copy. Name a new place.")
    elif any(_OURS not in n and n not in _IN_EMPTY_FOLDERS for n, _ in out.files()):
        raise InputError(f"{out} holds other files. Name a new or empty place.")
    return False


def _own_header(dump: Dump) -> bytes:
    layout = dump.layout
    return (
        layout.pack.header.encode()
        if isinstance(layout, Packed)
        else layout.home.read(records.HEADER)
    )


def _other_files(dump: Dump) -> Iterator[_File]:
    """All that the index does not list, such as job.json, the models, and a person's notes."""
    if isinstance(dump.layout, Packed):
        yield from ((name, dump.read(name)) for name in dump.layout.pack.files)
        return
    names = (f"{records.FRAMES}/{e.frame}/{name}" for e in dump.entries() for name in e.files)
    listed = np.sort(np.fromiter(map(hash, names), np.int64))  # less to hold than the names
    for name, _ in dump.layout.storage.files():
        place = listed.searchsorted(hash(name))
        is_listed = place < len(listed) and listed[place] == hash(name)
        if not (is_listed or name in (records.HEADER, records.INDEX) or _OURS in name):
            yield name, dump.read(name)


def _frame_files(frame: Frame) -> list[_File]:
    return [
        (f"{records.FRAMES}/{frame.name}/{name}", frame.read(name)) for name in frame.entry.files
    ]


def _write_loose(dump: Dump, out: Storage, workers: int | None) -> tuple[bytes, int]:
    sent = dict(out.files()) if isinstance(out, Bucket) else {}

    def write(files: list[_File]) -> int:
        for name, data in files:
            if isinstance(out, Folder):  # all are flushed at once, before dump.json is written
                (out.root / name).parent.mkdir(parents=True, exist_ok=True)
                (out.root / name).write_bytes(data)
            elif sent.get(name) != len(data):
                out.put(name, io.BytesIO(data))
        return sum(len(data) for _, data in files)

    written = ordered_map(lambda frame: write(_frame_files(frame)), dump.frames(), workers)
    total = sum(track(written, f"Unpacking {dump.name}", dump.header.frames))
    total += sum(write([file]) for file in _other_files(dump))
    if isinstance(out, Folder):
        (out.root / records.FRAMES).mkdir(exist_ok=True)
        flush_folder(out.root)
    return _own_header(dump), total


class _Parts:
    """Files of a kind lie together in parts, so that a reader of one kind fetches no other."""

    def __init__(self, out: Storage, stack: ExitStack) -> None:
        self._out, self._stack = out, stack
        self._open: dict[str, tuple[int, BinaryIO]] = {}  # by stream, with the part's number
        self.parts: list[Part | None] = []
        self.rows, self.unpacked = bytearray(), 0

    def add(self, name: str, digest: str, size: int, codec: int, data: bytes) -> None:
        file_name = name.rpartition("/")[2]
        stream = "arrays" if name.endswith(".npy") else layouts.SMALL_FILES
        stream = (
            "images"
            if file_name in records.IMAGES
            else "models"
            if name.endswith(".ply")
            else stream
        )
        if stream not in self._open:
            scratch = self._out.root if isinstance(self._out, Folder) else None
            new = self._stack.enter_context(TemporaryFile(dir=scratch))  # noqa: SIM115
            self._open[stream] = len(self.parts), cast(BinaryIO, new)
            self.parts.append(None)
        number, file = self._open[stream]
        row = layouts.key_of(digest), file.tell(), number, len(data), size, codec
        self.rows += np.array(row, layouts.ROW).tobytes()
        self.unpacked += size
        file.write(data)
        if file.tell() >= PART_BYTES:
            self._close(stream)

    def _close(self, stream: str) -> None:
        """A part that an interrupted run has sent already is known by its name."""
        number, file = self._open.pop(stream)
        size, digest = file.tell(), sha256()
        file.seek(0)
        while block := file.read(1 << 20):
            digest.update(block)
        part = self.parts[number] = Part(
            name=f"{stream}-{number:05}-{digest.hexdigest()[:12]}.pack", size=size
        )
        if not ((found := self._out.stat(part.name)) and found.size == size):
            self._out.put(part.name, file)
        file.close()

    def finish(self) -> bytes:
        """The table."""
        for stream in list(self._open):
            self._close(stream)
        rows = np.frombuffer(self.rows, layouts.ROW)
        return rows[rows["key"].argsort(kind="stable")].tobytes()


def _write_pack(dump: Dump, out: Storage, workers: int | None) -> tuple[bytes, int]:
    def squeezed(frame: Frame) -> list[tuple[str, str, int, int, bytes]]:
        files = ((name, digest, frame.read(name)) for name, digest in frame.entry.files.items())
        return [(name, digest, len(data), *compress(name, data)) for name, digest, data in files]

    others: dict[str, str] = {}
    with ExitStack() as stack:
        parts = _Parts(out, stack)
        frames = ordered_map(squeezed, dump.frames(), workers)
        try:
            for files in track(frames, f"Packing {dump.name}", dump.header.frames):
                for file in files:
                    parts.add(*file)
        except CheckFailed as fault:
            raise CheckFailed(f"{dump.place} cannot be packed. {fault}") from None
        for name, data in _other_files(dump):
            others[name] = hash_bytes(data)
            parts.add(name, others[name], len(data), *compress(name, data))
        table = parts.finish()
    out.put(layouts.TABLE, io.BytesIO(table))
    header = _own_header(dump)
    packed = Pack(
        version=layouts.PACK_VERSION,
        header=header.decode(),
        index=hash_file(dump.layout.index),
        table=hash_bytes(table),
        parts=tuple(filter(None, parts.parts)),
        files=others,
    )
    own = {"requires": [*(dump.header.requires or ()), layouts.PACKED], "pack": packed}
    total = parts.unpacked + len(header) + dump.layout.index.stat().st_size
    return to_json(parse_json(header) | own, indent=True), total
