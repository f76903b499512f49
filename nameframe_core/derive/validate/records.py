"""What validation.json holds."""

from typing import Literal

from pydantic import Field

from nameframe_core.derive.gap.records import Gap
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
