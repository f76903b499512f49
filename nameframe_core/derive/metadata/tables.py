"""Stream a labelled dump into the tables, and scan them lazily."""

import io
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

import orjson
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from nameframe_core.base.work import track
from nameframe_core.derive.label.ledger import ClassCount, Labels, LabelSummary, Row
from nameframe_core.derive.metadata.columns import FRAMES, INSTANCES, TABLES, TIMINGS, TRACKS, Table
from nameframe_core.derive.metadata.rows import LEDGER_COLUMNS, frame_rows
from nameframe_core.dump import records
from nameframe_core.dump.faults import good_results, map_frames
from nameframe_core.dump.reader import Dump

_ROWS_PER_GROUP = 16_384

IS_KEPT = pl.col("rejected").is_null()
# Of the timings. Whole microseconds add up alike in any order, and floats do not.
MICROSECONDS = (pl.col("seconds") * 1e6).round().cast(pl.Int64)


class MetadataSummary(LabelSummary):
    """metadata.json. The counts are those of the tables."""

    rows: dict[str, int]  # by table


def scan(folder: Path, table: Table) -> pl.LazyFrame:
    # A folder's name may hold brackets or an equals sign, and is still only a name.
    return pl.scan_parquet((folder / table.file).absolute(), glob=False, hive_partitioning=False)


def write_table(folder: Path, table: Table, rows: pl.DataFrame) -> None:
    """Through Arrow, which keeps the columns' descriptions and writes alike on any core count."""
    content = rows.select(list(table.columns)).rechunk().to_arrow().cast(table.schema)
    pq.write_table(content, folder / table.file, compression="zstd")


class _Writer:
    def __init__(self, folder: Path, table: Table, dump: str) -> None:
        self._schema, self._dump = table.schema, dump
        self._file = pq.ParquetWriter(folder / table.file, self._schema, compression="zstd")
        self._rows: list[Row] = []

    def add(self, rows: Iterable[Row]) -> None:
        for row in rows:
            row["dump"] = self._dump
            self._rows.append(row)
            if len(self._rows) == _ROWS_PER_GROUP:
                self._flush()

    def _flush(self) -> None:
        self._file.write_table(pa.Table.from_pylist(self._rows, self._schema))
        self._rows.clear()

    def close(self) -> None:
        with self._file:
            if self._rows:
                self._flush()


def write_tables(
    labels: Labels, folder: Path, skip_bad: bool, workers: int | None
) -> MetadataSummary:
    """No image is decoded: the tables come from the ledger and each frame's JSON files."""
    dump, skipped = labels.dump, dict(labels.summary.skipped)
    written: set[str] = set()
    results = map_frames(
        partial(frame_rows, check_image=skip_bad),
        labels.by_frame(LEDGER_COLUMNS),
        workers,
        skip_bad=skip_bad,
        length=labels.summary.frames,
    )
    with ExitStack() as stack:
        writers = {
            table.name: stack.enter_context(closing(_Writer(folder, table, dump.name)))
            for table in TABLES
            if table is not TRACKS
        }
        results = track(results, f"Tabulating {dump.name}", labels.summary.frames)
        for result in good_results(results, skipped):
            (frame,) = result[FRAMES.name]
            frame["number"] = len(written)
            written.add(frame["frame"])
            for name, rows in result.items():
                writers[name].add(rows)
        writers[TIMINGS.name].add(_timings(dump, written))
    write_table(folder, TRACKS, _tracks(folder).collect())
    return _summary(labels, folder, skipped)


def _timings(dump: Dump, frames: set[str]) -> Iterator[Row]:
    """timings.jsonl is optional and has no hash, so a line that cannot be parsed is skipped."""
    if not dump.has(records.TIMINGS):
        return
    latest: dict[str, dict[str, object]] = {}  # a resumed capture may time a frame twice
    with io.BytesIO(dump.read(records.TIMINGS)) as file:
        for line in file:
            try:
                seconds = orjson.loads(line)
                if seconds["frame"] in frames:
                    latest[seconds["frame"]] = seconds
            except (ValueError, TypeError, KeyError):
                continue
    for frame, seconds in latest.items():
        for key, value in seconds.items():
            if key.endswith("_s") and isinstance(value, int | float) and 0 <= value < 1e9:
                yield {"frame": frame, "stage": key.removesuffix("_s"), "seconds": float(value)}


def _tracks(folder: Path) -> pl.LazyFrame:
    stream = ["sequence", "camera"]
    frames = (
        scan(folder, FRAMES)
        .filter(pl.col("sequence").is_not_null())
        .sort("step", "number")
        .select("frame", *stream, "number", "time_s", place=pl.int_range(pl.len()).over(stream))
    )
    place = pl.col("place")
    return (
        scan(folder, INSTANCES)
        .filter(~pl.col("inferred"), pl.col("area") > 0)
        .join(frames, on="frame")
        .group_by("dump", *stream, "actor_id", "class")
        .agg(
            first_frame=pl.col("frame").sort_by(place).first(),
            last_frame=pl.col("frame").sort_by(place).last(),
            visible=pl.len(),
            kept=IS_KEPT.sum(),
            breaks=(place.sort().diff() > 1).sum(),
            duration_s=(pl.col("time_s").max() - pl.col("time_s").min()).round(6),
            max_area=pl.col("area").max(),
            min_distance_m=pl.col("distance_m").min(),
        )
        .sort(*stream, "actor_id", "class")
    )


def _summary(labels: Labels, folder: Path, skipped: dict[str, str]) -> MetadataSummary:
    rows = {table.name: pq.read_metadata(folder / table.file).num_rows for table in TABLES}
    instances = scan(folder, INSTANCES)
    by_class = instances.group_by("class").agg(kept=IS_KEPT.sum(), lost=(~IS_KEPT).sum()).collect()
    counts = {name: ClassCount(kept=kept, rejected=lost) for name, kept, lost in by_class.rows()}
    by_rule = instances.filter(~IS_KEPT).group_by("rejected").len().sort("rejected").collect()
    empty = scan(folder, FRAMES).select((pl.col("kept") == 0).sum()).collect().item()
    none = ClassCount(kept=0, rejected=0)
    return MetadataSummary(
        dump=labels.dump.name,
        fingerprint=labels.summary.fingerprint,
        rules=labels.summary.rules,
        frames=rows[FRAMES.name],
        empty_frames=empty,
        visible=rows[INSTANCES.name],
        kept=sum(count.kept for count in counts.values()),
        rejected=dict(by_rule.rows()),
        classes={name: counts.get(name, none) for name in labels.dump.header.things},
        skipped=skipped,
        rows=rows,
    )
