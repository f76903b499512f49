"""The labels folder: Parquet parts with a row for each visible thing, and their summary."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, groupby, islice, pairwise
from operator import itemgetter
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from nameframe_core.base.documents import read_record
from nameframe_core.base.errors import InputError
from nameframe_core.derive.label.given import region_rows
from nameframe_core.derive.label.instances import SCHEMA
from nameframe_core.derive.label.settings import LabelRules
from nameframe_core.dump.reader import Dump, Frame
from nameframe_core.dump.records import Record

SUMMARY = "labels.json"
_FRAMES_PER_PART = 1000
_BYTES_PER_GROUP = 4 << 20

Row = dict[str, Any]


class ClassCount(Record):
    kept: int
    rejected: int


class LabelSummary(Record):
    """labels.json. Always, visible = kept + the sum of rejected."""

    dump: str
    fingerprint: str
    rules: LabelRules
    frames: int
    empty_frames: int
    visible: int
    kept: int
    rejected: dict[str, int]  # by rule
    classes: dict[str, ClassCount]
    skipped: dict[str, str]  # frame -> what is wrong with it


def write_ledger(folder: Path, batches: Iterable[pa.RecordBatch]) -> None:
    """Stream a batch per frame into parts. There is always a part, so that the glob matches."""
    (folder / "instances").mkdir()
    stream = iter(batches)
    first = next(stream, pa.RecordBatch.from_pylist([], SCHEMA))
    number = 0
    while first is not None:
        part = folder / "instances" / f"part-{number:05}.parquet"
        _write_part(part, first.schema, chain([first], islice(stream, _FRAMES_PER_PART - 1)))
        first, number = next(stream, None), number + 1


def _write_part(path: Path, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    with pq.ParquetWriter(
        path,
        schema,
        compression="lz4",
        use_dictionary=["frame", "class", "rejected"],
        write_statistics=["frame", "class", "actor_id", "area"],
    ) as writer:
        group, size = [], 0
        for batch in batches:
            group.append(batch)
            size += batch.get_total_buffer_size()
            if size >= _BYTES_PER_GROUP:
                writer.write_table(pa.Table.from_batches(group))
                group, size = [], 0
        if group:
            writer.write_table(pa.Table.from_batches(group))


@dataclass(frozen=True)
class Labels:
    """A dump together with the labels that were derived from it."""

    dump: Dump
    path: Path
    summary: LabelSummary

    @classmethod
    def open(cls, dump: Dump, path: Path) -> "Labels":
        summary = read_record(path / SUMMARY, LabelSummary)
        if summary.fingerprint != dump.fingerprint:
            raise InputError(f"{path} holds the labels of another dump than {dump.place}.")
        return cls(dump, path, summary)

    def by_frame(self, columns: Sequence[str]) -> Iterator[tuple[Frame, list[Row]]]:
        """Each labelled frame in order, with its rows, the rejected ones too."""
        if self.dump.header.has_given_labels and "rle" in columns and "polygons" not in columns:
            columns = [*columns, "polygons"]  # a given mask is in the one or the other
        groups = groupby(self._rows(["frame", "rejected", *columns]), itemgetter("frame"))
        name, rows = next(groups, (None, iter(())))
        for frame in self.dump.frames():
            if frame.name == name:
                yield frame, list(rows)
                name, rows = next(groups, (None, iter(())))
            elif frame.name not in self.summary.skipped:
                yield frame, []

    def classless_regions(self, frame: Frame, class_names: Iterable[str]) -> list[Row]:
        """A given region to ignore that has no class, as KITTI's DontCare, is one for each."""
        rows = region_rows(frame)
        return [row | {"class": name} for name in class_names for row in rows]

    def _rows(self, columns: list[str]) -> Iterator[Row]:
        count = 0
        for part in sorted((self.path / "instances").glob("part-*.parquet")):
            try:
                with pq.ParquetFile(part) as file:
                    for batch in file.iter_batches(256, columns=columns, use_threads=False):
                        count += len(batch)
                        yield from _python_rows(batch)
            except (pa.ArrowException, OSError):
                break
        if count != self.summary.visible:
            raise InputError(f"{self.path} is damaged. Remove it and run `label` again.")


def _python_rows(batch: pa.RecordBatch) -> Iterator[Row]:
    names = batch.schema.names
    columns = [
        _polygon_arrays(batch[name]) if name == "polygons" else batch[name].to_pylist()
        for name in names
    ]
    return (dict(zip(names, values, strict=True)) for values in zip(*columns, strict=True))


def _polygon_arrays(column: pa.ListArray) -> list[list[Any]]:
    """Polygons as views into one array: a Python number for each coordinate would be slow."""
    xy, cuts = column.values.values.to_numpy(), column.values.offsets.to_pylist()
    rows = column.offsets.to_pylist()
    return [[xy[cuts[i] : cuts[i + 1]] for i in range(a, b)] for a, b in pairwise(rows)]
