"""`label` as a stage."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from nameframe_core.base.documents import read_json, read_record
from nameframe_core.base.errors import InputError
from nameframe_core.base.outputs import read_stamp
from nameframe_core.derive.contract import Context, Stage, differences
from nameframe_core.derive.label.ledger import SUMMARY, LabelSummary
from nameframe_core.derive.label.settings import LabelRules
from nameframe_core.derive.label.stage import VERSION, label, label_stamp
from nameframe_core.dump.modalities import AMODAL


def rules_of(labels: Path) -> LabelRules:
    """The rules that a folder of labels was made by, which a launchpad may have given."""
    return read_record(labels / SUMMARY, LabelSummary).rules


class LabelStage(Stage):
    """Boxes, areas and masks, with the ledger of what was rejected."""

    command = "label"
    version = VERSION
    settings = LabelRules
    summary = LabelSummary

    def stamp(self, context: Context) -> str:
        return label_stamp(context.dump, context.settings)

    def build(self, context: Context) -> LabelSummary:
        return label(context.dump, context.out, context.settings, workers=context.workers)

    def is_gate(self, settings: LabelRules) -> bool:
        return True

    def is_usable(self, context: Context) -> bool:
        try:
            return read_stamp(context.out) == label_stamp(context.dump, rules_of(context.out))
        except InputError:
            return False

    def preflight(self, context: Context) -> None:
        dump = context.dump
        if context.settings.min_visibility and any(
            AMODAL.file not in e.files for e in dump.entries()
        ):
            raise InputError(
                f"--min-visibility needs amodal masks, which {dump.name} lacks. Add `amodal` "
                "to the scenario's `modalities`, or leave the rule at 0."
            )

    def changes(self, context: Context) -> Iterator[str]:
        made = read_json(context.out / SUMMARY)
        if made["fingerprint"] != context.dump.fingerprint:
            return iter(["the dump changed"])
        rules = context.settings.applied_to(context.dump.header)
        return differences(made["rules"], rules.model_dump(mode="json"))

    def warnings(self, summary: LabelSummary) -> list[str]:
        return [f"Skipped {name}: {why}" for name, why in summary.skipped.items()]

    def facts(self, summary: LabelSummary, out: Path) -> dict[str, Any]:
        return {
            "frames": summary.frames,
            "kept": summary.kept,
            "rejected": summary.visible - summary.kept,
            "empty_frames": summary.empty_frames,
            "classes": [
                {"class": name, "kept": count.kept, "rejected": count.rejected}
                for name, count in summary.classes.items()
            ],
            "rejections": [{"rule": rule, "count": n} for rule, n in summary.rejected.items()],
        }
