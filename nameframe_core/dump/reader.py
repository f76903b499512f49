"""Open a dump and stream its frames. Every file is checked against the index as it is read."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np
from pydantic import BaseModel

from nameframe_core.base import limits
from nameframe_core.base.documents import as_record, parse_json, parse_record
from nameframe_core.base.errors import CheckFailed, InputError
from nameframe_core.base.hashing import hash_bytes
from nameframe_core.base.storage import Folder, Storage, as_url, storage_at
from nameframe_core.dump import images, records
from nameframe_core.dump.colors import explain_unlisted
from nameframe_core.dump.faults import BadFrame
from nameframe_core.dump.layouts import PACK_VERSION, PACKED, Layout, Loose, Pack, Packed
from nameframe_core.dump.modalities import (
    AMODAL,
    DEPTH,
    IDENTITY,
    RESTORE,
    RGB,
    Amodal,
    BadFile,
    Modality,
    Size,
    checked_image,
)
from nameframe_core.dump.png import Identity
from nameframe_core.dump.records import Actor, Color, Entry, FrameRecord, Header
from nameframe_core.dump.runs import Runs, UnlistedColors, find_runs

M = TypeVar("M", bound=BaseModel)
T = TypeVar("T")

ELSEWHERE = ".nameframe-archived"  # marks a folder with only the dump.json and index of a dump
_LINE_BYTES = limits.TABLE_BYTES
_NOWHERE = Loose(*[Folder(Path(os.devnull))] * 2)


class BadIndex(CheckFailed):
    """index.jsonl is missing, or does not agree with dump.json or with itself."""


def is_dump(path: Path) -> bool:
    return (path / records.HEADER).is_file()


def read_header(path: Path) -> Header:
    return _opened(Folder(path), None)[0]


def _opened(home: Storage, frames: Storage | None) -> tuple[Header, Layout]:
    """`frames` holds the rest, if `home` has only a copy of dump.json and the index."""
    if not home.stat(records.HEADER):
        reason, hint = (
            "has no dump.json",
            "Make one with `nameframe capture` or `nameframe import`.",
        )
        if isinstance(home, Folder) and not home.root.is_dir():
            reason = "is not a folder" if home.root.exists() else "does not exist"
        if (inner := home.below("dump")).stat(records.HEADER):
            hint = f"Did you mean {inner}?"
        raise InputError(f"{home} is not a dump: it {reason}. {hint}")
    where = f"{home}/{records.HEADER}"
    content = _parsed(lambda: home.read(records.HEADER), where)
    layout: Layout = Loose(frames or home, home)
    if isinstance(content, dict) and "pack" in content and PACKED in str(content.get("requires")):
        pack = content["pack"]
        _check_version(home, pack, "version", PACK_VERSION)
        layout = Packed(frames or home, home, pack := as_record(pack, Pack, where))
        content = _parsed(pack.header.encode, where)
    _check_version(home, content, "format_version", records.FORMAT_VERSION)
    header = as_record(content, Header, where)
    if unknown := [name for name in header.requires or () if name not in records.FEATURES]:
        raise InputError(
            f"{home} requires {', '.join(unknown)}, which this release does not know. "
            "Upgrade NameFrame."
        )
    return header, layout


def _parsed(read: Callable[[], bytes], where: str) -> Any:
    try:
        return parse_json(read())
    except OSError as error:
        raise InputError(f"{where} cannot be read: {error.strerror}.") from None
    except ValueError as error:
        raise InputError(f"{where} is not valid JSON ({error}).") from None


def _check_version(home: Storage, content: Any, key: str, latest: int) -> None:
    version = content.get(key) if isinstance(content, dict) else None
    if isinstance(version, int) and version > latest:
        raise InputError(
            f"{home} has {key} {version}, and this release reads up to {latest}. Upgrade NameFrame."
        )


def _read_index(index: Path) -> Iterator[tuple[int, Entry]]:
    """Each entry, with the number of its line."""
    if not index.is_file():
        raise BadIndex(f"{index} is missing. {RESTORE}")
    with index.open("rb") as file:
        for number, line in enumerate(iter(partial(file.readline, _LINE_BYTES), b""), 1):
            if len(line) == _LINE_BYTES:
                raise BadIndex(f"{index}:{number} is over {_LINE_BYTES:,} bytes long. {RESTORE}")
            if line.strip():
                try:
                    yield number, parse_record(line, Entry)
                except ValueError as error:
                    raise BadIndex(f"{index}:{number}: {error}") from None


def _first_repeat(index: Path) -> int:
    """The first line whose frame was listed before, or 0. It holds hashes, and not the names."""

    def names() -> Iterator[tuple[int, str]]:
        with suppress(BadIndex):  # the caller comes to that line in its turn
            yield from ((number, entry.frame) for number, entry in _read_index(index))

    hashes = np.fromiter((hash(name) for _, name in names()), np.int64)
    hashes.sort()
    shared, seen = set(hashes[1:][hashes[1:] == hashes[:-1]].tolist()), set()
    for number, name in names() if shared else ():
        if name in seen:
            return number
        if hash(name) in shared:
            seen.add(name)
    return 0


@dataclass(frozen=True)
class Dump:
    path: Path
    header: Header
    name: str  # what exports call it: its key in a workspace, or else its own name
    layout: Layout = _NOWHERE  # of one that is only planned, or is in memory

    @classmethod
    def open(
        cls, path: "Path | str | Dump", name: str | None = None, frames: Storage | None = None
    ) -> "Dump":
        """`path` may be a URL. `frames` is where a workspace's archived dump has its files."""
        if isinstance(path, Dump):
            return path
        header, layout = _opened(storage_at(path), frames)
        return cls(Path(path), header, name or header.name, layout)

    @property
    def place(self) -> str:
        """Its folder or its URL, for messages."""
        return as_url(self.path) or str(self.path)

    def read(self, name: str) -> bytes:
        """A file that the index does not list, such as job.json. Raises InputError."""
        try:
            data = self.layout.read(name)
        except OSError as error:
            raise InputError(f"{self.place}/{name} cannot be read: {error.strerror}.") from None
        if isinstance(self.layout, Packed) and hash_bytes(data) != self.layout.pack.files[name]:
            raise InputError(f"{self.place}/{name} cannot be read: the pack is damaged.")
        return data

    def has(self, name: str) -> bool:
        return self.layout.exists(name)

    def job(self, model: type[M]) -> M:
        where = f"{self.place}/{records.JOB}"
        return as_record(_parsed(lambda: self.read(records.JOB), where), model, where)

    def require_complete(self) -> "Dump":
        """This dump, unless its capture was interrupted, or its frames are not to be had."""
        self.require_frames()
        if not self.header.complete:
            raise CheckFailed(
                f"{self.place} is incomplete. Run the command that began it again to finish it."
            )
        return self

    @cached_property
    def fingerprint(self) -> str:
        """A hash of all the content, since the index holds the hash of every frame's files."""
        return hash_bytes("".join(self.layout.hashes()).encode())

    def require_frames(self) -> None:
        if self.layout.storage == self.layout.home and (self.path / ELSEWHERE).exists():
            raise InputError(
                f"{self.place} only stands for a dump in a bucket. Give that one's URL, or name "
                "its prefix as `archive.dumps` in nameframe.yaml."
            )

    def entries(self) -> Iterator[Entry]:
        """The lines of the index. Raises BadIndex as soon as it is seen to be wrong."""
        index = self.layout.index
        count, last, repeat = 0, "", None
        for number, entry in _read_index(index):
            if repeat is None and entry.frame <= last:  # names that ascend cannot repeat
                repeat = _first_repeat(index)
            if number == repeat:
                raise BadIndex(f"{index}:{number}: frame {entry.frame} is listed twice.")
            count, last = count + 1, entry.frame
            yield entry
        if self.header.complete and count != self.header.frames:
            raise BadIndex(
                f"{index} lists {count} frames, but dump.json says {self.header.frames}. {RESTORE}"
            )

    def frames(self) -> Iterator["Frame"]:
        return (Frame(self, entry) for entry in self.entries())

    def offsets(self) -> np.ndarray:
        """Where each frame's line starts in the index, for `frame_at`. The index is checked."""
        count = sum(1 for _ in self.entries())
        with self.layout.index.open("rb") as file:
            starts = (file.tell() - len(line) for line in file if line.strip())
            return np.fromiter(starts, np.int64, count)

    def frame_at(self, offset: int) -> "Frame":
        with self.layout.index.open("rb") as file:
            file.seek(offset)
            return Frame(self, parse_record(file.readline(), Entry))


@dataclass(frozen=True)
class Frame:
    """One frame's files. Each method reads its file anew, and raises BadFrame if it is wrong."""

    dump: Dump
    entry: Entry
    keeps_bones: bool = field(default=True, kw_only=True)  # in its record

    @property
    def name(self) -> str:
        return self.entry.frame

    @property
    def folder(self) -> str:
        """Its name in the dump."""
        return f"{records.FRAMES}/{self.name}"

    def on_disk(self, file: str) -> Path | None:
        """None if the dump is packed, or in a bucket."""
        return self.dump.layout.on_disk(f"{self.folder}/{file}")

    def has(self, file: str) -> bool:
        return file in self.entry.files

    def read(self, file: str) -> bytes:
        if not self.has(file):
            raise BadFrame("index", self.name, f"the index lists no {file} for it. {RESTORE}")
        try:
            data = self.dump.layout.read(f"{self.folder}/{file}", self.entry.files[file])
        except OSError as error:
            problem = f"{file} is in the index but cannot be read ({error.strerror}). {RESTORE}"
            raise BadFrame("hashes", self.name, problem) from None
        if hash_bytes(data) != self.entry.files[file].lower():
            problem = f"{file} does not match its hash: it changed after it was written. {RESTORE}"
            raise BadFrame("hashes", self.name, problem)
        return data

    def parse(self, file: str, model: type[M], check: str, data: bytes | None = None) -> M:
        """`data` is the file's, if it was read already."""
        try:
            return parse_record(data or self.read(file), model)
        except ValueError as error:
            raise BadFrame(check, self.name, f"{file}: {error}") from None

    @property
    def record(self) -> FrameRecord:
        # Not a cached_property, whose lock is shared by all frames in Python 3.11.
        if "_record" not in self.__dict__:
            self.__dict__["_record"] = self._read_record()
        return self.__dict__["_record"]

    def _read_record(self) -> FrameRecord:
        model = FrameRecord if self.keeps_bones else records.BonelessRecord
        record = self.parse(records.FRAME, model, "records")
        known = {c.name: c.keypoints for c in self.dump.header.classes}
        given = self.dump.header.has_given_labels
        if record.orientation and not given:  # a mask fits the stored pixels alone
            record = record.model_copy(update={"orientation": None})
        for feature in record.camera.features if record.camera else ():
            if feature not in (self.dump.header.requires or ()):
                problem = f'its camera needs "{feature}" in dump.json\'s `requires`. List it there.'
                raise BadFrame("records", self.name, problem)
        for number, actor in enumerate(record.actors):
            if not (actor.box if given else any(actor.color) or "color" in actor.model_fields_set):
                problem = f"frame.json: actors[{number}].{'box' if given else 'color'} is required."
                raise BadFrame("records", self.name, problem)
            if actor.class_name not in known:
                problem = (
                    f"actor {actor.id} has the class {actor.class_name!r}, which dump.json does "
                    "not list. List every class there."
                )
                raise BadFrame("records", self.name, problem)
            if not (actor.keypoints_2d and (listed := known[actor.class_name])):
                continue
            for name, (_, _, state) in actor.keypoints_2d.items():
                if name not in listed.names or state not in (0, 1, 2):
                    problem = (
                        f"actor {actor.id} has the keypoint {name!r} with visibility {state:g}. "
                        "Use its class's names from dump.json, and a visibility of 0, 1 or 2."
                    )
                    raise BadFrame("records", self.name, problem)
        return record

    def file_of(self, modality: Modality[Any]) -> str | None:
        return next(filter(self.has, modality.files), None)

    def load(self, modality: Modality[T]) -> T:
        return cast(T, self.rgb()) if modality is RGB else self._decode(modality, modality.decode)

    def _decode(
        self,
        modality: Modality[Any],
        decode: Callable[[bytes, str, Size], T],
        data: bytes | None = None,
    ) -> T:
        file = self.file_of(modality) or modality.file
        try:
            return decode(data or self.read(file), file, self.record.size)
        except BadFile as error:
            check, problem = error.args
            raise BadFrame(check, self.name, problem) from None

    def _image(self, decode: Callable[[bytes], T], data: bytes | None = None) -> T:
        checked = partial(checked_image, decode, orientation=self.record.orientation)
        return self._decode(RGB, checked, data)

    def image_bytes(self) -> bytes:
        """The colour image as it is stored, with its size checked but nothing decoded."""
        return self._image(bytes)

    def rgb(self) -> np.ndarray:
        """The colour image, upright."""
        pixels = self._image(images.decode_image)
        return np.ascontiguousarray(images.upright(pixels, self.record.orientation or 1))

    def rough_rgb(self, data: bytes | None = None) -> np.ndarray:
        """The colour image as stored, perhaps scaled down. `data` is from `image_bytes`."""
        return self._image(partial(images.decode_roughly, size_wh=self.record.size), data)

    def identity(self) -> np.ndarray:
        return self.load(IDENTITY)

    def inflated_identity(self) -> Identity:
        """Quicker than `identity`, where only its runs are wanted."""
        return self._decode(IDENTITY, partial(checked_image, images.inflate_identity))

    def runs(self, identity: Identity, *, things_only: bool = True) -> Runs:
        """The pixels of each actor. An owner is a place in `record.actors`."""
        actors = self.record.actors
        colors = [actor.color for actor in actors]
        if len({*colors, (0, 0, 0)}) <= len(colors):
            self._check_collisions(actors)
        things = set(self.dump.header.things)
        wanted = np.array([not things_only or a.class_name in things for a in actors], bool)
        try:
            return find_runs(identity, np.fromiter(chain(*colors), np.uint8).reshape(-1, 3), wanted)
        except UnlistedColors:
            problem = f"in seg.png, {explain_unlisted(np.asarray(identity), colors)}"
            raise BadFrame("colors", self.name, problem) from None

    def _check_collisions(self, actors: tuple[Actor, ...]) -> None:
        owners: dict[Color, Actor] = {}
        for actor in actors:
            other = owners.setdefault(actor.color, actor)
            if other is not actor:
                problem = (
                    f"actors {other.id} and {actor.id} collide on the colour {actor.color}, so "
                    "their pixels cannot be told apart. Give each actor its own 24-bit colour."
                )
                raise BadFrame("colors", self.name, problem)
        black = owners.get((0, 0, 0))
        if black and black.class_name in self.dump.header.things:
            problem = (
                f"actor {black.id} has the colour black, which collides with empty pixels. "
                "Give it another colour."
            )
            raise BadFrame("colors", self.name, problem)

    def depth(self) -> np.ndarray:
        return self.load(DEPTH)

    def amodal(self) -> Amodal:
        return self.load(AMODAL)
