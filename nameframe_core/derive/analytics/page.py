"""The analytics page: what its charts and tables show."""

from typing import Any

import polars as pl

from nameframe_core.derive.analytics.columns import FEW_LABELS
from nameframe_core.derive.analytics.queries import CONDITION, FEATURES
from nameframe_core.derive.metadata.bins import SIZES
from nameframe_core.derive.report.charting import Chart, charted_page

_MAX_GAPS = 200
_MAX_DRIFTS = 5
_MAX_CONDITIONS = 16
_MAX_BARS = 30


def analytics_page(tables: dict[str, pl.DataFrame], **values: Any) -> bytes:
    coverage, drift, cost = tables["coverage"], tables["drift"], tables["cost"]
    by_dump: dict[str, dict[str, Any]] = {}
    for row in drift.rows(named=True):
        by_dump.setdefault(row["dump"], {})[row["feature"]] = row
    timed = cost.drop_nulls("seconds_per_label")
    slowest = timed.sort("seconds_per_label", "dump", descending=[True, False]).head(_MAX_BARS)
    charts = [
        *_coverage_charts(coverage),
        Chart(
            "cost",
            "Seconds per label",
            "The slowest dumps first.",
            "rows",
            slowest["dump"].to_list(),
            {"seconds": slowest["seconds_per_label"].to_list()},
            missing="No dump has timings: only captures record them.",
        ),
    ]
    return charted_page(
        "analytics.html",
        charts,
        few=FEW_LABELS,
        features=FEATURES,
        sizes=SIZES,
        gaps=tables["gaps"].head(_MAX_GAPS).rows(named=True),
        drift=by_dump,
        greatest=drift.filter(pl.col("drift") > 0)
        .sort("drift", descending=True, maintain_order=True)
        .unique("feature", keep="first", maintain_order=True)
        .head(_MAX_DRIFTS)
        .rows(named=True),
        cost=cost.rows(named=True),
        **values,
    )


def _coverage_charts(coverage: pl.DataFrame) -> list[Chart]:
    """Coverage is a full grid in the order of class, size and condition, so it can be reshaped."""
    classes = coverage["class"].unique(maintain_order=True).to_list()
    pairs = coverage.select(*CONDITION, "frames").unique(maintain_order=True).rows()
    shown = sorted(sorted(range(len(pairs)), key=lambda n: -pairs[n][2])[:_MAX_CONDITIONS])
    conditions = [" \N{MIDDLE DOT} ".join(dict.fromkeys(pairs[n][:2])) for n in shown]
    grid = coverage["labels"].to_numpy().reshape(len(classes), len(SIZES), len(pairs))[..., shown]
    note = "Labels." if len(shown) == len(pairs) else "Labels, in the most common conditions."
    totals, rows = grid.sum(axis=(1, 2)), list(range(len(classes)))
    if len(rows) > _MAX_BARS:
        rows = sorted((n for n in rows if totals[n]), key=lambda n: -totals[n])[:_MAX_BARS]
    cut = " Only the most common classes are here." if len(rows) < len(classes) else ""
    missing = "The dumps have no frames, or no classes of things."
    return [
        Chart(
            "classes",
            "Classes by weather and time of day",
            note + cut,
            "grid",
            conditions,
            {classes[n]: grid[n].sum(axis=0).tolist() for n in rows},
            parts=[grid[rows, size].tolist() for size in range(len(SIZES))],
            missing=missing,
        ),
        Chart(
            "sizes",
            "Sizes by weather and time of day",
            f"{note} Small is under 32² visible pixels, and large is from 96².",
            "grid",
            conditions,
            dict(zip(SIZES, grid.sum(axis=0).tolist(), strict=True)),
            missing=missing,
        ),
    ]
