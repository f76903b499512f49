"""evaluation.json"""

from typing import Any

from pydantic import Field

from nameframe_core.derive.gap.records import Gap
from nameframe_core.dump.records import Record

EVALUATION, NEXT_SCENARIO = "evaluation.json", "next.yaml"
Interval = tuple[float, float]  # 95%


class ClassScore(Record):
    labels: int
    ap: float | None = None  # None if it has no label
    ap50: float | None = None


class Slice(Record):
    """The labels for which `by` has one value, or lies in one range."""

    by: str
    name: str
    value: str | bool | None = None
    low: float | None = None
    high: float | None = None
    labels: int
    images: int
    ap: float
    ap50: float
    ap_interval: Interval
    ap50_interval: Interval
    rest_ap: float | None = None
    weak: bool = False
    trained_share: float | None = None  # of the training labels, where those are known

    @property
    def title(self) -> str:
        return f"{self.by} {self.name}"


class Evaluation(Record):
    ap: float
    ap50: float
    ap75: float
    ap_interval: Interval
    ap50_interval: Interval
    split: str
    images: int
    labels: int
    version: str | None = None  # of the dataset
    classes: dict[str, ClassScore]
    threshold: float  # the confidence with the best F1, at which these are counted
    errors: dict[str, int]
    confusions: dict[str, dict[str, int]]  # by the true class, then the detected one
    slices: tuple[Slice, ...]
    gap: Gap | None = None
    changes: tuple[str, ...] = ()  # those that next.yaml makes, each with its reason
    notes: tuple[str, ...] = ()
    passed: bool = Field(default=True, exclude=True)  # the gate's verdict

    @property
    def weak(self) -> list[Slice]:
        """The weakest first."""
        return sorted((s for s in self.slices if s.weak), key=lambda s: s.ap - (s.rest_ap or 0))

    def gated(self, settings: Any) -> "Evaluation":
        return self.model_copy(
            update={"passed": getattr(self, settings.metric) >= settings.fail_under}
        )
