"""`validate` as a stage, of a dump and of the collection."""

from pathlib import Path
from typing import Any, ClassVar

from nameframe_core.derive.contract import Context, Stage, Verdict
from nameframe_core.derive.validate.records import Validation
from nameframe_core.derive.validate.settings import ValidateSettings
from nameframe_core.derive.validate.stage import VERSION, validate, validation_stamp

_PASSING_SCORE = 80  # under this, a trainer would lose files or be scored on a leak


class ValidateStage(Stage):
    """The dataset's grade."""

    inputs: ClassVar[tuple[str, ...]] = ("dataset",)
    command = "validate"
    folder = "validation"
    version = VERSION
    settings = ValidateSettings
    summary = Validation
    check_name = "grade"

    def stamp(self, context: Context) -> str:
        return validation_stamp(context.input_stamp(self.inputs[0]))

    def build(self, context: Context) -> Validation:
        dataset = context.input(self.inputs[0])
        return validate(dataset, context.out, context.settings, workers=context.workers)

    def load(self, context: Context) -> Validation:
        # The gate is no part of the stamp: moving it grades nothing again.
        made = super().load(context)
        return made.model_copy(update={"passed": made.score >= context.settings.fail_under})

    def check(self, summary: Validation, settings: ValidateSettings) -> Verdict:
        """Fails under validate.fail_under. With no gate, it warns under 80."""
        grade, score, gate = summary.grade, summary.score, settings.fail_under
        message = f"Grade {grade}: {score:g} of 100."
        if score < gate:
            message = f"the score {score:g} is below the gate of {gate:g}"
        return Verdict(score >= (gate or _PASSING_SCORE), message, grade, score)

    def is_gate(self, settings: ValidateSettings) -> bool:
        return bool(settings.fail_under)

    def warnings(self, summary: Validation) -> list[str]:
        return [finding.message for finding in summary.findings]

    def facts(self, summary: Validation, out: Path) -> dict[str, Any]:
        findings, measures = summary.findings, summary.gap.measures if summary.gap else ()
        gap = [{"measure": m.title, "covered": m.covered, "advice": m.advice} for m in measures]
        return {
            "grade": summary.grade,
            "score": float(summary.score),
            "leaks": len(summary.leaks),
            "findings": [
                {"cost": f.cost, "check": f.check, "message": f.message} for f in findings
            ],
            **({"gap": gap} if summary.gap else {}),
        }


class CollectionValidateStage(ValidateStage):
    """The collection's grade."""

    scope = "collection"
    inputs = ("collection_dataset",)
    in_launchpad = False
