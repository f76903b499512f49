"""The `analytics` stage: the metadata of several dumps to tables and a page that compare them."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from nameframe_core.base.documents import read_record, to_json
from nameframe_core.base.errors import InputError
from nameframe_core.base.hashing import hash_value
from nameframe_core.base.outputs import check_output, read_stamp, staged
from nameframe_core.base.work import track
from nameframe_core.derive.analytics.columns import TABLES
from nameframe_core.derive.analytics.gaps import find_gaps
from nameframe_core.derive.analytics.page import analytics_page
from nameframe_core.derive.analytics.queries import Counts, coverage, drift
from nameframe_core.derive.label.settings import LabelRules
from nameframe_core.derive.metadata import stage as metadata_stage
from nameframe_core.derive.metadata.tables import MetadataSummary, write_table
from nameframe_core.dump.reader import Dump
from nameframe_core.dump.records import Record

VERSION = 2
SUMMARY = "analytics.json"
PAGE = "index.html"


class AnalyticsSummary(Record):
    """analytics.json"""

    dumps: tuple[str, ...]  # in the order of their names
    frames: int
    kept: int
    gaps: int
    skipped: dict[str, str]  # "<dump>/<frame>" -> what is wrong with it


def analytics_stamp(metadata_stamps: Mapping[str, str | None]) -> str:
    return hash_value(["analytics", VERSION, dict(metadata_stamps)])


def analytics(
    dumps: Path | str | Dump | Sequence[Path | str | Dump],
    out: Path | str,
    *,
    rules: LabelRules = LabelRules(),
    metadata: Sequence[Path | str] | None = None,
    workers: int | None = None,
) -> AnalyticsSummary:
    """Compare dumps: coverage by weather and time of day, its gaps, drift, and capture cost.

    Parameters
    ----------
    dumps : path or list of paths
        Complete dumps with different names. Their classes are merged by name.
    out : path
        A new or empty folder, or this function's last output.
    rules : LabelRules, optional
        Which visible instances count as labels.
    metadata : list of paths, optional
        For each dump, a folder that `metadata` wrote. Then `rules` is unused, and no frame is read.
    workers : int, optional
        The number of cores to use. By default, all.

    Returns
    -------
    AnalyticsSummary
        What analytics.json holds: the `dumps`, and the totals of `frames`, `kept` and `gaps`.

    Raises
    ------
    InputError
        If two dumps share a name, a metadata folder is another dump's, or `out` holds other files.
    CheckFailed
        If a dump is incomplete, or a frame is damaged and `rules.skip_bad_frames` is not set.

    Examples
    --------
    >>> analytics(["day", "night"], "analytics").dumps
    ('day', 'night')
    """
    sources = _open(dumps)
    if metadata is not None and len(metadata) != len(sources):
        raise InputError(
            f"There are {len(sources)} dumps and {len(metadata)} metadata folders. "
            "Name one folder for each dump."
        )
    check_output(Path(out), "analytics")
    made = [None] * len(sources) if metadata is None else [Path(each) for each in metadata]
    stamps, summaries, parts = {}, {}, []
    ordered = sorted(zip(sources, made, strict=True), key=lambda pair: pair[0].name)
    for dump, ready in ordered if metadata is None else track(ordered, "Comparing", len(ordered)):
        with _metadata_of(dump, ready, rules, workers) as folder:
            stamps[dump.name] = read_stamp(folder)
            summaries[dump.name], counts = _read(dump, folder)
            parts.append(counts)

    counts = Counts.together(parts)
    covered = coverage(counts, list({c: None for s in summaries.values() for c in s.classes}))
    tables = {
        "coverage": covered,
        "gaps": find_gaps(covered),
        "drift": drift(counts),
        "cost": counts.cost,
    }
    summary = AnalyticsSummary(
        dumps=tuple(summaries),
        frames=sum(each.frames for each in summaries.values()),
        kept=sum(each.kept for each in summaries.values()),
        gaps=len(tables["gaps"]),
        skipped={
            f"{name}/{frame}": problem
            for name, each in summaries.items()
            for frame, problem in each.skipped.items()
        },
    )
    with staged(Path(out), "analytics", analytics_stamp(stamps)) as folder:
        for table in TABLES:
            write_table(folder, table, tables[table.name])
        (folder / PAGE).write_bytes(analytics_page(tables, summary=summary))
        (folder / SUMMARY).write_bytes(to_json(summary, indent=True))
    return summary


def _open(dumps: Path | str | Dump | Sequence[Path | str | Dump]) -> list[Dump]:
    listed = [dumps] if isinstance(dumps, Path | str | Dump) else dumps
    sources = [Dump.open(dump).require_complete() for dump in listed]
    if not sources:
        raise InputError("There is nothing to compare. Name at least one dump.")
    name, count = Counter(dump.name for dump in sources).most_common(1)[0]
    if count > 1:
        paths = " and ".join(dump.place for dump in sources if dump.name == name)
        raise InputError(
            f'{paths} share the name "{name}". List each dump once, or put them in a workspace, '
            "where a dump takes its folder's name."
        )
    return sources


@contextmanager
def _metadata_of(
    dump: Dump, made: Path | None, rules: LabelRules, workers: int | None
) -> Iterator[Path]:
    if made is not None:
        yield made
        return
    with TemporaryDirectory(prefix="nameframe-") as scratch:
        folder = Path(scratch, "metadata")
        metadata_stage.metadata(dump, folder, rules=rules, workers=workers)
        yield folder


def _read(dump: Dump, folder: Path) -> tuple[MetadataSummary, Counts]:
    summary = read_record(folder / metadata_stage.SUMMARY, MetadataSummary)
    if summary.fingerprint != dump.fingerprint:
        raise InputError(f"{folder} holds the metadata of another dump than {dump.place}.")
    damaged = InputError(f"{folder} is damaged. Remove it and run `metadata` again.")
    try:
        counts = Counts.of(dump.name, folder)
    except (pl.exceptions.PolarsError, OSError):
        raise damaged from None
    if (counts.cost["frames"].item(), counts.cells["labels"].sum()) != (
        summary.frames,
        summary.kept,
    ):
        raise damaged
    return summary, counts
