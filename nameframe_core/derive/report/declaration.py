"""`report` as a stage."""

from pathlib import Path
from typing import Any

from nameframe_core.base.documents import read_record
from nameframe_core.derive.contract import Context, Stage, Verdict
from nameframe_core.derive.label.declaration import rules_of
from nameframe_core.derive.report.settings import ReportSettings
from nameframe_core.derive.report.stage import PREVIEW, VERSION, ReportSummary, report, report_stamp
from nameframe_core.derive.verify.findings import Verification


class ReportStage(Stage):
    """A page that shows the dump with its labels, and says what to change."""

    inputs = ("labels",)
    version = VERSION
    settings = ReportSettings
    summary = ReportSummary
    check_name = "quality_gates"

    def stamp(self, context: Context) -> str:
        return report_stamp(context.dump.name, context.input_stamp("labels"), context.settings)

    def build(self, context: Context) -> ReportSummary:
        labels = context.input("labels")
        verified = context.input("verification") / "verification.json"
        return report(
            context.dump,
            context.out,
            context.settings,
            rules=rules_of(labels),
            labels=labels,
            # `capture` verifies only when asked.
            verification=read_record(verified, Verification) if verified.exists() else None,
            workers=context.workers,
        )

    def check(self, summary: ReportSummary, settings: ReportSettings) -> Verdict:
        """Warns of a failed gate, or fails with report.strict."""
        failed = summary.failed_gates
        return Verdict(not failed, " ".join(failed) or "No gate failed.")

    def is_gate(self, settings: ReportSettings) -> bool:
        return settings.strict

    def facts(self, summary: ReportSummary, out: Path) -> dict[str, Any]:
        return {"preview": (out / PREVIEW).read_bytes()} if summary.previews else {}
