"""What the report counts from the metadata tables: its charts and its ledger."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from nameframe_core.derive.metadata import bins
from nameframe_core.derive.metadata.columns import FRAMES, INSTANCES, SPAWNS, TIMINGS, TRACKS
from nameframe_core.derive.metadata.tables import IS_KEPT, MICROSECONDS, MetadataSummary, scan
from nameframe_core.derive.report.charting import Chart
from nameframe_core.derive.report.records import Spawned

_MAP_COLUMNS, _MAP_ROWS = 16, 9
_MAX_BARS = 20
_MAX_REASONS = 5


def charts(tables: Path, counts: MetadataSummary) -> list[Chart]:
    """Those of labels have a part for each class, in the dump's order, for the class filter."""
    classes, frames = list(counts.classes), scan(tables, FRAMES)
    kept = scan(tables, INSTANCES).filter(IS_KEPT)
    tracks = scan(tables, TRACKS).filter(pl.col("kept") > 0)

    def histogram(
        name: str, title: str, note: str, scale: bins.Bins, lack: str = "", of: str = "labels"
    ) -> Chart:
        rows = tracks if of == "tracks" else kept
        parts = _by_class(rows, classes, scale.index, len(scale.labels))
        return Chart(
            name,
            title,
            note,
            "columns",
            scale.labels,
            {of: parts.sum(axis=0).tolist()},
            parts=parts[:, None].tolist(),
            edges=() if scale.whole else scale.edges,
            missing=lack if lack and counts.kept else Chart.missing,
        )

    return [
        _classes(counts),
        histogram("size", "Box size", "Labels by √(width · height), in pixels.", bins.BOX_SIZE),
        histogram("aspect", "Box aspect", "Labels by width over height.", bins.ASPECT),
        _positions(kept, classes),
        histogram(
            "occlusion",
            "Occlusion",
            "Labels by the percentage that is hidden.",
            bins.OCCLUSION,
            "It needs amodal masks.",
        ),
        histogram(
            "distance",
            "Distance",
            "Labels by metres from the camera.",
            bins.DISTANCE,
            "It needs the poses of the camera and the actors.",
        ),
        _per_frame(frames),
        histogram(
            "tracks",
            "Track length",
            "Tracks by their number of labelled frames.",
            _count_bins(tracks),
            "It needs sequences with lasting ids.",
            of="tracks",
        ),
        _weather(frames),
        _time(scan(tables, TIMINGS)),
    ]


def _count_bins(rows: pl.LazyFrame) -> bins.Bins:
    """At most 24 bins of one width, for the whole numbers in `kept`."""
    most = rows.select(pl.col("kept").max()).collect().item() or 1
    width = most // 24 + 1
    return bins.Bins(pl.col("kept"), tuple(range(width, most + width + 1, width)), whole=True)


def _by_class(rows: pl.LazyFrame, classes: list[str], index: pl.Expr, size: int) -> np.ndarray:
    found = np.zeros((len(classes), size), int)
    place = {name: number for number, name in enumerate(classes)}
    counted = rows.select("class", bin=index).drop_nulls().group_by("class", "bin").len()
    for name, number, count in counted.collect().rows():
        found[place[name], number] = count
    return found


def _classes(counts: MetadataSummary) -> Chart:
    ranked = sorted(counts.classes.items(), key=lambda item: -item[1].kept)
    if len(ranked) > _MAX_BARS:
        ranked = [item for item in ranked if item[1].kept or item[1].rejected][:_MAX_BARS]
    cut = len(ranked) < len(counts.classes)
    return Chart(
        "classes",
        "Classes",
        "The most common. The ledger lists all." if cut else "Visible things by class.",
        "rows",
        [name for name, _ in ranked],
        {"kept": [c.kept for _, c in ranked], "rejected": [c.rejected for _, c in ranked]},
    )


def _positions(kept: pl.LazyFrame, classes: list[str]) -> Chart:
    column = (pl.col("center_x") * _MAP_COLUMNS).cast(pl.Int64).clip(0, _MAP_COLUMNS - 1)
    row = (pl.col("center_y") * _MAP_ROWS).cast(pl.Int64).clip(0, _MAP_ROWS - 1)
    parts = _by_class(kept, classes, row * _MAP_COLUMNS + column, _MAP_ROWS * _MAP_COLUMNS)
    parts = parts.reshape(-1, _MAP_ROWS, _MAP_COLUMNS)
    return Chart(
        "position",
        "Position",
        "Labels by where their centre lies in the image.",
        "map",
        [str(number) for number in range(_MAP_COLUMNS)],
        {str(number): line for number, line in enumerate(parts.sum(axis=0).tolist())},
        parts=parts.tolist(),
    )


def _per_frame(frames: pl.LazyFrame) -> Chart:
    scale = _count_bins(frames)
    found = dict(frames.group_by(scale.index).len().collect().rows())
    values = [found.get(number, 0) for number in range(len(scale.labels))]
    return Chart(
        "per_frame",
        "Labels per frame",
        "Frames by their number of labels.",
        "columns",
        scale.labels,
        {"frames": values},
        missing="There are no frames.",
    )


def _weather(frames: pl.LazyFrame) -> Chart:
    keys = pl.col("time_of_day", "weather").fill_null(bins.UNKNOWN)
    found = {(t, w): n for t, w, n in frames.group_by(keys).len().collect().rows()}
    if set(found) == {(bins.UNKNOWN, bins.UNKNOWN)}:
        found = {}
    times, weathers = (sorted({k[n] for k in found}, key=bins.in_usual_order) for n in (0, 1))
    times, weathers = times[:_MAX_BARS], weathers[:_MAX_BARS]
    series = {weather: [found.get((time, weather), 0) for time in times] for weather in weathers}
    left_out = sum(found.values()) - sum(map(sum, series.values()))
    return Chart(
        "weather",
        "Weather",
        "Frames by time of day and weather."
        + (f" {left_out:,} have further values." if left_out else ""),
        "grid",
        times,
        series,
        missing="The frames record no weather and no time of day.",
    )


def _time(timings: pl.LazyFrame) -> Chart:
    stages = (
        timings.group_by("stage")
        .agg(seconds=(MICROSECONDS.sum() / pl.len() / 1e6).round(6))
        .sort("seconds", "stage", descending=[True, False])
        .head(_MAX_BARS)
        .collect()
    )
    return Chart(
        "time",
        "Time per stage",
        "Mean seconds that the capture spent on a frame.",
        "rows",
        stages["stage"].to_list(),
        {"seconds": stages["seconds"].to_list()},
        missing="Only captures record their timings.",
    )


@dataclass(frozen=True)
class SpawnOutcomes:
    total: Spawned
    by_class: dict[str, Spawned]
    reasons: list[tuple[str, int]]  # why spawns were refused, the most common first


def spawn_outcomes(tables: Path, counts: MetadataSummary) -> SpawnOutcomes | None:
    if not counts.rows[SPAWNS.name]:
        return None
    spawns = scan(tables, SPAWNS)
    found = {(c, o): n for c, o, n in spawns.group_by("class", "outcome").len().collect().rows()}

    def of(names: list[str]) -> Spawned:
        refused, unseen, rejected, kept = (
            sum(found.get((name, outcome), 0) for name in names)
            for outcome in ("refused", "unseen", "rejected", "kept")
        )
        visible = sum(counts.classes[name].kept + counts.classes[name].rejected for name in names)
        return Spawned(
            requested=refused + unseen + rejected + kept,
            refused=refused,
            placed=unseen + rejected + kept,
            unseen=unseen,
            unrequested=visible - rejected - kept,
        )

    # A reason reads "kind: details", and the details name the actor that was in the way.
    kind = pl.col("reason").fill_null("no reason given").str.split(":").list.first()
    reasons = spawns.filter(outcome="refused").group_by(kind).len()
    return SpawnOutcomes(
        of(list(counts.classes)),
        {name: of([name]) for name in counts.classes},
        reasons.sort("len", "reason", descending=[True, False]).head(_MAX_REASONS).collect().rows(),
    )
