"""Pages with charts. Python counts; Plotly, which is written into the page, draws."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Literal

from markupsafe import Markup

from nameframe_core.derive.pages import render_page


@dataclass(frozen=True)
class Chart:
    """`columns` and `rows` stack their series. A `grid` and a `map` have a series for each row."""

    name: str
    title: str
    note: str
    kind: Literal["columns", "rows", "grid", "map"]
    labels: Sequence[str]
    series: dict[str, Any]
    # For each choice of the page's filter, the values that take the place of the series' own.
    parts: Sequence[Any] = field(default=(), kw_only=True)
    edges: Sequence[float] = field(default=(), kw_only=True)  # between a histogram's columns
    missing: str = field(default="There are no labels.", kw_only=True)  # said if it has no data

    @property
    def is_empty(self) -> bool:
        if self.kind == "grid":
            return not (self.labels and self.series)
        return not any(any(values) for values in self.series.values())


@cache
def _plotly() -> Markup:
    from plotly.offline import get_plotlyjs  # type: ignore[import-untyped]

    return Markup(get_plotlyjs())


def charted_page(template: str, charts: Sequence[Chart], **values: Any) -> bytes:
    drawn = [
        {
            "name": chart.name,
            "kind": chart.kind,
            "labels": list(chart.labels),
            "edges": list(chart.edges),
            "series": list(chart.series),
            "values": list(chart.series.values()),
            "parts": list(chart.parts),
        }
        for chart in charts
        if not chart.is_empty
    ]
    named = {chart.name: chart for chart in charts}
    return render_page(template, charts=named, drawn=drawn, plotly=_plotly(), **values)
