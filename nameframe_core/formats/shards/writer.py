"""What the sharded formats share: a record for each image, a seeded order, and bounded files."""

import os
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import numpy as np
import orjson

from nameframe_core.base.documents import read_bytes, to_json
from nameframe_core.base.hashing import hash_value
from nameframe_core.dump.polygons import given_mask
from nameframe_core.dump.reader import Dump, Frame
from nameframe_core.dump.records import Entry
from nameframe_core.dump.rle import encode_patch
from nameframe_core.formats.classes import ClassTable
from nameframe_core.formats.records import SPLITS
from nameframe_core.formats.writer import Format, Photograph, Row, Sample, WriterSettings

Json = dict[str, Any]
Example = tuple[Json, bytes]  # a record, and its image's file
OBJECT_KEYS = ("id", "category", "bbox", "area", "rle", "occlusion", "truncated", "keypoints")
_PADDING_BYTES = 4096  # the most that a container adds for an example
_CLOSING_BYTES = 16_384


class Sharded(Format):
    """Records wait on disk, so memory holds 16 bytes for each image."""

    options = ("drop_rejected", "shard_mb", "shuffle_seed")
    columns = ("rle", "polygons", "occlusion", "truncated", "keypoints")
    takes_photographs = True
    _collecting = ("_dumps", "_waiting", "_order")

    def __init__(self, folder: Path, classes: ClassTable, settings: WriterSettings) -> None:
        super().__init__(folder, classes, settings)
        folder.mkdir()
        self._waiting = self.open_files.enter_context(TemporaryFile(dir=folder))  # noqa: SIM115
        self._order: dict[str, array[int]] = defaultdict(lambda: array("q"))  # rank, offset, ...
        self._dumps: dict[str, Dump] = {}

    def write_shard(self, split: str, number: int, examples: Iterator[Example]) -> Path:
        raise NotImplementedError

    def describe(self, shards: Mapping[str, Sequence[Path]], counts: Mapping[str, int]) -> None:
        raise NotImplementedError

    def write(self, sample: Sample) -> Json:
        frame, size = sample.frame, sample.frame.record.size
        regions = [*(row for row in sample.instances if row["crowd"]), *sample.ignore_regions()]
        objects = (self._object(row, size) for row in sample.instances if not row["crowd"])
        ignored = (self._object(row, size) for row in regions)
        origin = frame.dump.name, frame.name, frame.entry.sequence, frame.entry.step
        return _record(sample.image_name, size, origin, objects, ignored)

    def _object(self, row: Row, size_wh: tuple[int, int]) -> Json:
        return {
            "id": row["actor_id"],
            "category": self.classes.thing_index[row["class"]],
            "bbox": [float(row[key]) for key in "xywh"],
            "area": float(row["area"]),
            "rle": _rle(row["rle"], row["polygons"] or (), size_wh),
            "occlusion": row["occlusion"],
            "truncated": row["truncated"],
            "keypoints": list(row["keypoints"] or ()),
        }

    def collect(self, sample: Sample, written: Json) -> None:
        dump, entry = sample.frame.dump, sample.frame.entry
        self._dumps[dump.name] = dump
        files = {name: digest for name, digest in entry.files.items() if name == entry.image}
        self._add(sample.split, written, [dump.name, entry.frame, files])

    def add_photographs(self, photographs: Sequence[Photograph], credit: Mapping[str, Any]) -> None:
        for photograph in photographs:
            found: dict[bool, list[Json]] = {False: [], True: []}
            for number, label in enumerate(photograph.labels, 1):
                names = self.classes.things[self.thing_number(label)].keypoints
                points = label.points(names.names, photograph.size_wh) if names else []
                own = {"id": number, "category": self.thing_number(label), "bbox": [*label.box]}
                own["rle"] = _rle(label.rle, label.polygons, photograph.size_wh)
                own["keypoints"] = [float(value) for point in points for value in point]
                found[label.crowd].append(own | {"area": float(label.covered(photograph.size_wh))})
            origin = "real", photograph.name, None, None
            record = _record(photograph.image_name, photograph.size_wh, origin, *found.values())
            self._add("val", record, bytes(photograph.path).hex())

    def _add(self, split: str, record: Json, image: str | list[Any]) -> None:
        """`image` is a photograph's path in hex, or the dump, the frame and its file."""
        rank = int(hash_value([self.settings.shuffle_seed, record["file_name"]])[:15], 16)
        self._order[split].extend((rank, self._waiting.tell()))
        self._waiting.write(to_json([record, image]))

    def _image(self, place: str | list[Any]) -> bytes:
        if isinstance(place, str):
            return read_bytes(Path(os.fsdecode(bytes.fromhex(place))))
        entry = Entry(frame=place[1], files=place[2])
        return Frame(self._dumps[place[0]], entry).read(str(entry.image))

    def _numbered(self, split: str) -> Iterator[tuple[int, Example]]:
        """With the number of its shard. Only a single example can exceed the bound."""
        order = np.frombuffer(self._order[split], np.int64).reshape(-1, 2)
        number, filled, room = 0, 0, self.settings.shard_mb * 1e6 - _CLOSING_BYTES
        for offset in order[order[:, 0].argsort(kind="stable"), 1]:
            self._waiting.seek(offset)
            record, place = orjson.loads(self._waiting.readline())
            image = self._image(place)
            size = len(image) + len(to_json(record)) + _PADDING_BYTES
            if filled and filled + size > room:
                number, filled = number + 1, 0
            filled += size
            yield number, (record, image)

    def finish(self) -> None:
        shards = {
            split: [
                self.write_shard(split, number, (example for _, example in own))
                for number, own in groupby(self._numbered(split), lambda each: each[0])
            ]
            for split in SPLITS
            if split in self._order
        }
        self.describe(shards, {split: len(self._order[split]) // 2 for split in shards})


def _record(
    name: str,
    size_wh: tuple[int, int],
    origin: tuple[Any, ...],
    objects: Iterable[Json],
    ignored: Iterable[Json],
) -> Json:
    """Objects are a list for each key, as Hugging Face's detection datasets have them."""
    record = {"file_name": name, "width": size_wh[0], "height": size_wh[1]}
    record |= dict(zip(("dump", "frame", "sequence", "step"), origin, strict=True))
    for key, rows in (("objects", list(objects)), ("ignore_regions", list(ignored))):
        record[key] = {column: [row.get(column) for row in rows] for column in OBJECT_KEYS}
    return record


def _rle(
    rle: str | list[int] | None, polygons: Sequence[Sequence[float]], size_wh: tuple[int, int]
) -> str | None:
    if isinstance(rle, str):
        return rle
    mask = given_mask(rle, polygons, size_wh)
    return None if mask is None else encode_patch(mask, 0, 0, *size_wh)
