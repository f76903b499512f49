"""The bins that tables, charts and comparisons share. Each holds its lower edge."""

from dataclasses import dataclass
from itertools import pairwise

import polars as pl

SIZES = ("small", "medium", "large")
UNKNOWN = "unknown"
TIMES_OF_DAY = ("day", "golden", "low_sun", "dusk", "night")  # those that a scenario can ask for
INDOOR = "indoor"  # the time of day of a frame that lamps light, which has no weather
_USUAL_ORDER = ("dry", "light rain", "heavy rain", "fog", *TIMES_OF_DAY)


@dataclass(frozen=True)
class Bins:
    value: pl.Expr
    edges: tuple[float, ...]  # between the bins; the first and the last bin are open
    unit: str = ""
    whole: bool = False  # whether the values are counts

    @property
    def index(self) -> pl.Expr:
        """Null where the value is."""
        passed = pl.sum_horizontal((self.value >= edge).cast(pl.Int64) for edge in self.edges)
        return pl.when(self.value.is_not_null()).then(passed)

    @property
    def labels(self) -> list[str]:
        spans = [(a, b - self.whole) for a, b in pairwise((0, *self.edges))]
        names = [f"{a:g}" if a == b else f"{a:g}\N{EN DASH}{b:g}" for a, b in spans]
        return [
            name + self.unit for name in (*names, f"\N{GREATER-THAN OR EQUAL TO}{self.edges[-1]:g}")
        ]


def in_usual_order(word: str) -> tuple[bool, int, str]:
    """A sort key for weathers and times of day."""
    place = _USUAL_ORDER.index(word) if word in _USUAL_ORDER else len(_USUAL_ORDER)
    return word == UNKNOWN, place, word


BOX_SIZE = Bins((pl.col("w") * pl.col("h")).sqrt(), (8, 12, 16, 24, 32, 48, 64, 96, 192, 384))
ASPECT = Bins(pl.col("w") / pl.col("h"), (0.25, 0.35, 0.5, 0.7, 0.9, 1.1, 1.4, 2, 2.8, 4))
OCCLUSION = Bins((pl.col("occlusion") * 100).round(4), tuple(range(10, 100, 10)), "%")
DISTANCE = Bins(pl.col("distance_m"), (1, 2, 4, 6, 8, 10, 15, 20, 30, 50, 100), " m")
LABELS_PER_FRAME = Bins(pl.col("kept"), (1, 2, 4, 8, 16, 32, 64, 128), whole=True)
