"""What validation.json holds."""

from typing import Literal

from pydantic import Field

from nameframe_core.dump.records import Record

VALIDATION = "validation.json"
PAGE = "index.html"

Part = Literal["integrity", "leakage", "annotations", "distribution"]
Severity = Literal["error", "warning"]


class Finding(Record):
    """All that one check found."""

    check: str
    part: Part
    severity: Severity
    message: str
    cost: float  # points; the score is 100 less the costs, and at least 0
    count: int
    examples: tuple[str, ...]
    files: tuple[str, ...]  # relative to the dataset's folder


class FormatSummary(Record):
    name: str
    images: dict[str, int]  # by split
    instances: dict[str, dict[str, int]]  # by class, then split; for `semantic`, images with it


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


class Validation(Record):
    score: float
    grade: Literal["A", "B", "C", "D", "F"]
    parts: dict[Part, float]  # each is 100 less the costs of its own findings
    images: int
    held_out: int
    formats: tuple[FormatSummary, ...]
    not_graded: tuple[str, ...]
    findings: tuple[Finding, ...]  # the costliest first
    leaks: tuple[tuple[str, str], ...]  # for each leaked held-out image: its source, then itself
    gap: Gap | None = None
    # The commands that make a valid copy. They hold paths, so the file does not keep them.
    repair: tuple[str, ...] = Field(default=(), exclude=True)
    # The gate's verdict, which the file does not keep.
    passed: bool = Field(default=True, exclude=True)

    def _repr_html_(self) -> str:
        from nameframe_core.derive.pages import render_page

        return render_page("grade.html", validation=self).decode()
