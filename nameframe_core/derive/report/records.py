"""The records of report.json."""

from typing import Literal

from nameframe_core.derive.label.ledger import LabelSummary
from nameframe_core.dump.records import Record

State = Literal["passed", "failed", "skipped"]


class Gate(Record):
    state: State
    threshold: float
    value: float | None = None  # absent if the gate was skipped
    message: str  # what was measured, or why nothing was
    advice: str | None = None  # what to change, if it failed
    warning: str | None = None  # what the grade will deduct for, if it passed


class Spawned(Record):
    """Things, counted once in each frame. requested = refused + placed.

    And placed - unseen + unrequested = visible.
    """

    requested: int
    refused: int
    placed: int
    unseen: int  # placed, but hidden or out of view
    unrequested: int  # visible, but in no spawn manifest


class ReportSummary(LabelSummary):
    """report.json"""

    verification: State  # skipped, if the report was given none
    gates: dict[str, Gate]  # by the setting that holds the threshold
    failed_gates: tuple[str, ...]  # a sentence for each, and for a failed verification
    spawns: Spawned | None = None  # absent unless frames have spawn manifests
    sampled: int  # the images that were judged for exposure and near-duplicates
    previews: tuple[str, ...]  # the frames that the page shows
