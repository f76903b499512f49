"""Lazy queries over metadata folders. Each dump is reduced to counts, and only those are held."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from nameframe_core.derive.metadata import bins
from nameframe_core.derive.metadata.columns import FRAMES, INSTANCES, TIMINGS
from nameframe_core.derive.metadata.tables import IS_KEPT, MICROSECONDS, scan

CONDITION = ["weather", "time_of_day"]
_MAX_CROSSED = 400  # with more, the words are free text, and their pairs mean nothing


def _named(scale: bins.Bins) -> pl.Expr:
    return scale.index.replace_strict(dict(enumerate(scale.labels)), return_dtype=pl.String)


_OF_LABELS = {
    "class": pl.col("class"),
    "size": pl.col("size"),
    "aspect": _named(bins.ASPECT),
    "occlusion": _named(bins.OCCLUSION),
    "distance": _named(bins.DISTANCE),
}
_OF_FRAMES = {
    "labels per frame": _named(bins.LABELS_PER_FRAME),
    "weather": pl.col("weather"),
    "time of day": pl.col("time_of_day"),
}
FEATURES = (*_OF_LABELS, *_OF_FRAMES)


@dataclass(frozen=True)
class Counts:
    """Of one dump or of several. Every table has a `dump` column."""

    conditions: pl.DataFrame  # frames by weather and time of day
    cells: pl.DataFrame  # labels by class, size, weather and time of day
    features: pl.DataFrame  # counts by feature and bin
    cost: pl.DataFrame

    @classmethod
    def of(cls, name: str, folder: Path) -> "Counts":
        frames, labels = scan(folder, FRAMES), scan(folder, INSTANCES).filter(IS_KEPT)
        conditions = frames.select("frame", pl.col(CONDITION).fill_null(bins.UNKNOWN))
        queries = [
            conditions.group_by(CONDITION).len("frames"),
            labels.join(conditions, on="frame").group_by("class", "size", *CONDITION).len("labels"),
            pl.concat([_histograms(labels, _OF_LABELS), _histograms(frames, _OF_FRAMES)]),
            _cost(frames, scan(folder, TIMINGS)),
        ]
        return cls(*pl.collect_all(query.with_columns(dump=pl.lit(name)) for query in queries))

    @classmethod
    def together(cls, parts: Sequence["Counts"]) -> "Counts":
        return cls(*(pl.concat(vars(p)[table] for p in parts) for table in vars(parts[0])))


def _histograms(rows: pl.LazyFrame, features: dict[str, pl.Expr]) -> pl.LazyFrame:
    return (
        rows.select(**features)
        .unpivot(variable_name="feature", value_name="bin")
        .drop_nulls()
        .group_by("feature", "bin")
        .agg(count=pl.len().cast(pl.Int64))
    )


def _cost(frames: pl.LazyFrame, timings: pl.LazyFrame) -> pl.LazyFrame:
    timed = pl.col("micros").is_not_null()
    return (
        frames.join(
            timings.group_by("frame").agg(micros=MICROSECONDS.sum()), on="frame", how="left"
        )
        .select(
            frames=pl.len(),
            labels=pl.col("kept").sum(),
            timed_frames=timed.sum(),
            timed_labels=pl.col("kept").filter(timed).sum(),
            seconds=pl.when(timed.any()).then(pl.col("micros").sum() / 1e6),
        )
        .with_columns(
            seconds_per_label=pl.when(pl.col("timed_labels") > 0).then(
                pl.col("seconds") / pl.col("timed_labels")
            )
        )
    )


def coverage(counts: Counts, classes: Sequence[str]) -> pl.DataFrame:
    """Each weather that occurs is crossed with each time of day that does, if out of doors."""
    seen = set(counts.conditions.select(CONDITION).rows())
    weathers, times = ({pair[n] for pair in seen} - {bins.UNKNOWN, bins.INDOOR} for n in (0, 1))
    if len(weathers) * len(times) <= _MAX_CROSSED:
        seen |= {(weather, time) for weather in weathers for time in times}
    pairs = sorted(seen, key=lambda pair: [bins.in_usual_order(word) for word in pair])
    keys = ["class", "size", *CONDITION]
    grid = [(name, size, *pair) for name in classes for size in bins.SIZES for pair in pairs]
    labels = counts.cells.lazy().group_by(keys).agg(pl.col("labels").cast(pl.Int64).sum())
    frames = counts.conditions.lazy().group_by(CONDITION).agg(pl.col("frames").sum())
    return (
        pl.LazyFrame(grid, dict.fromkeys(keys, pl.String), orient="row")
        .join(labels, on=keys, how="left", maintain_order="left")
        .join(frames, on=CONDITION, how="left", maintain_order="left")
        .with_columns(pl.col("labels", "frames").fill_null(0))
        .collect()
    )


def drift(counts: Counts) -> pl.DataFrame:
    """Each dump against all the others together, so that the work grows in step with the dumps."""
    own, count = counts.features.lazy(), pl.col("count")
    totals = own.group_by("dump", "feature").agg(total=count.sum())
    overall = (
        own.group_by("feature", "bin")
        .agg(overall=count.sum())
        .with_columns(grand=pl.col("overall").sum().over("feature"))
    )
    total, others = pl.col("total"), pl.col("grand") - pl.col("total")
    elsewhere = pl.col("overall") - count
    # The difference of the shares, over their common denominator, stays a whole number.
    apart = pl.col("apart")

    def most_apart(value: pl.Expr) -> pl.Expr:
        return value.sort_by(-apart.abs(), -apart, "bin").first()

    return (
        totals.join(overall, on="feature")
        .join(own, on=["dump", "feature", "bin"], how="left")
        .with_columns(count.fill_null(0))
        .filter(others > 0)
        .with_columns(apart=count * others - elsewhere * total)
        .group_by("dump", "feature")
        .agg(
            drift=apart.abs().sum() / (2 * total.first() * others.first()),
            count=total.first(),
            bin=most_apart(pl.col("bin")),
            share=most_apart(count / total),
            share_elsewhere=most_apart(elsewhere / others),
        )
        .sort("dump", pl.col("feature").cast(pl.Enum(FEATURES)))
        .collect()
    )
