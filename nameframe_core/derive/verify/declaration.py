"""`verify` as a stage."""

from pathlib import Path
from typing import Any

from nameframe_core.derive.contract import Context, Stage, Verdict
from nameframe_core.derive.verify.findings import Verification
from nameframe_core.derive.verify.stage import VERSION, verification_stamp, verify


class VerifyStage(Stage):
    """Whether the dump agrees with itself. Nothing is labelled until it does."""

    inputs = ("raw_dump",)
    command = "verify"
    version = VERSION
    summary = Verification
    check_name = "agrees_with_itself"
    rechecks = True

    def stamp(self, context: Context) -> str:
        return verification_stamp(context.dump)

    def run(self, context: Context) -> Verification:
        return verify(context.dump, workers=context.workers)

    def check(self, summary: Verification, settings: None) -> Verdict:
        """Verification found no error."""
        return Verdict(summary.ok, next(map(str, summary.findings), "No findings."))

    def warnings(self, summary: Verification) -> list[str]:
        return list(map(str, summary.findings))

    def facts(self, summary: Verification, out: Path) -> dict[str, Any]:
        return {
            "ok": summary.ok,
            "errors": sum(finding.severity == "error" for finding in summary.findings),
            "warnings": sum(finding.severity == "warning" for finding in summary.findings),
            "findings": [finding.model_dump() for finding in summary.findings],
            "checks": [{"check": name, "result": state} for name, state in summary.checks.items()],
        }
