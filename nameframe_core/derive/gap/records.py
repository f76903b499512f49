"""The measured gap, as validation.json and evaluation.json hold it."""

from pydantic import Field

from nameframe_core.dump.records import Record


class Spread(Record):
    """One domain's values of one measure."""

    count: int
    low: float  # the 5th percentile
    median: float
    high: float  # the 95th
    histogram: tuple[int, ...]


class Difference(Record):
    measure: str
    class_name: str | None = Field(
        default=None, serialization_alias="class", validation_alias="class"
    )
    unit: str
    synthetic: Spread
    real: Spread
    histogram_range: tuple[float, float]
    covered: float  # the share of the real values that lie in the synthetic range
    beyond: float = (
        0.5  # the share of the synthetic values on their commoner side of the real median
    )
    differs: bool | None = None  # None if a domain has too few values to tell
    advice: str | None = None

    @property
    def title(self) -> str:
        return self.measure.replace("_", " ") + (f" of {self.class_name}" * bool(self.class_name))


class Gap(Record):
    """How the training frames differ from the photographs in val. It costs no points."""

    synthetic_images: int
    real_images: int
    measures: tuple[Difference, ...]
