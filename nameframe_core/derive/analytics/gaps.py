"""The gaps in the coverage, widest first, each with what would fill it."""

import polars as pl

from nameframe_core.derive.analytics.columns import FEW_LABELS, GAPS
from nameframe_core.derive.analytics.queries import CONDITION
from nameframe_core.derive.metadata.bins import INDOOR, TIMES_OF_DAY, UNKNOWN

_KEYS = ("class", "size", *CONDITION)
_LEVELS = (["class"], CONDITION, ["class", *CONDITION], ["class", "size"], list(_KEYS))
_WEATHER = {
    "dry": "rain: 0",
    "light rain": "rain: 0.3",
    "heavy rain": "rain: 0.8",
    "fog": "fog: 0.5",
}
_FOR_SIZE = {
    "small": "Place it further from the camera, or widen `camera.fov_deg`",
    "medium": "Widen its `region` along the line of sight",
    "large": "Place it nearer to the camera, or raise `camera.resolution`",
}


def find_gaps(coverage: pl.DataFrame) -> pl.DataFrame:
    """A class that is missing altogether is one gap, and not one for each size and weather."""
    wider: list[tuple[list[str], pl.LazyFrame]] = []
    for keys in _LEVELS:
        thin = (
            coverage.lazy()
            .group_by(keys, maintain_order=True)
            .agg(pl.col("labels").sum())
            .filter(pl.col("labels") < FEW_LABELS)
        )
        if "weather" in keys:  # nobody can capture more of a condition that has no name
            thin = thin.filter(pl.any_horizontal(pl.col(CONDITION) != UNKNOWN))
        for wide_keys, wide in wider:
            if set(wide_keys) < set(keys):
                thin = thin.join(wide, on=wide_keys, how="anti", maintain_order="left")
        wider.append((keys, thin.sort("labels", maintain_order=True)))
    found = pl.concat([thin for _, thin in wider], how="diagonal").collect()
    advice = [_advice(*row) for row in found.select(_KEYS).rows()]
    return found.with_columns(advice=pl.Series(advice, dtype=pl.String)).select(list(GAPS.columns))


def _advice(name: str | None, size: str | None, weather: str | None, time: str | None) -> str:
    """`backticks` mark settings, so users' text is never repeated."""
    settings = []
    if time == INDOOR:
        settings.append("`environment.indoor`")
    elif time and time != UNKNOWN:
        settings.append(f"`time_of_day: {time}`" if time in TIMES_OF_DAY else "that time of day")
    if weather and weather != UNKNOWN:
        settings.append(f"`{_WEATHER[weather]}`" if weather in _WEATHER else "that weather")
    where = " and ".join(settings)
    if name is None:
        return f"Capture frames with {where}."
    change = _FOR_SIZE[size] if size else "Raise its `count`, or bring its `region` into view"
    return f"With {where}: {change[0].lower()}{change[1:]}." if where else f"{change}."
