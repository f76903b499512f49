"""The derived steps of a partition. Each does its work only if its stamp is out of date."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel

from nameframe_core.base.documents import read_record, to_json
from nameframe_core.base.errors import CheckFailed, InputError
from nameframe_core.base.outputs import is_whole, read_stamp, staged
from nameframe_core.derive.export import stage as export_stage
from nameframe_core.derive.export import summary as export_summary
from nameframe_core.derive.export.settings import DatasetSettings
from nameframe_core.derive.label import ledger
from nameframe_core.derive.label.settings import LabelRules
from nameframe_core.derive.label.stage import label, label_stamp
from nameframe_core.derive.report import stage as report_stage
from nameframe_core.derive.report.settings import ReportSettings
from nameframe_core.derive.validate.records import VALIDATION
from nameframe_core.derive.validate.settings import ValidateSettings
from nameframe_core.derive.validate.stage import Validation, validate, validation_stamp
from nameframe_core.derive.verify.findings import Verification
from nameframe_core.derive.verify.stage import verification_stamp, verify
from nameframe_core.dump.reader import Dump
from nameframe_core.pipeline.outcome import Outcome
from nameframe_core.pipeline.workspace import Partition

M = TypeVar("M", bound=BaseModel)

VERIFICATION = "verification.json"


def _derive(
    folder: Path, stamp: str, summary: str, model: type[M], work: Callable[[], M]
) -> Outcome[M]:
    fresh = read_stamp(folder) == stamp and is_whole(folder)
    return Outcome(read_record(folder / summary, model) if fresh else work(), folder, stamp, fresh)


def verification(partition: Partition, workers: int | None) -> Outcome[Verification]:
    def work() -> Verification:
        with staged(folder, "verify", stamp) as new:
            result = verify(dump, workers=workers)
            (new / VERIFICATION).write_bytes(to_json(result, indent=True))
        return result

    with partition.locked():
        dump, folder = partition.dump(), partition.folder / "verification"
        stamp = verification_stamp(dump)
        outcome = _derive(folder, stamp, VERIFICATION, Verification, work)
        if outcome.fresh and not outcome.result.ok:  # the files may have been mended since
            return Outcome(work(), folder, stamp, fresh=False)
        return outcome


def _verified(partition: Partition) -> Dump:
    """The gate. It is here, and not in Dagster, so that no choice of assets can go round it."""
    dump, folder = partition.dump(), partition.folder / "verification"
    if read_stamp(folder) != verification_stamp(dump):
        raise CheckFailed(f"{partition.key} has not been verified. Materialise verification first.")
    if not read_record(folder / VERIFICATION, Verification).ok:
        raise CheckFailed(f"{partition.key} failed verification. See {folder / VERIFICATION}.")
    return dump


def _labelled(partition: Partition) -> tuple[Dump, Path, LabelRules]:
    dump, folder = _verified(partition), partition.folder / "labels"
    if read_stamp(folder):
        rules = read_record(folder / ledger.SUMMARY, ledger.LabelSummary).rules
        if read_stamp(folder) == label_stamp(dump, rules):
            return dump, folder, rules
    raise InputError(f"{partition.key} has no labels for its dump. Materialise labels first.")


def labels(
    partition: Partition, rules: LabelRules, workers: int | None
) -> Outcome[ledger.LabelSummary]:
    with partition.locked():
        dump, folder = _verified(partition), partition.folder / "labels"
        return _derive(
            folder,
            label_stamp(dump, rules),
            ledger.SUMMARY,
            ledger.LabelSummary,
            lambda: label(dump, folder, rules, workers=workers),
        )


def report(
    partition: Partition, settings: ReportSettings, workers: int | None
) -> Outcome[report_stage.ReportSummary]:
    with partition.locked():
        (dump, made, rules), folder = _labelled(partition), partition.folder / "report"
        return _derive(
            folder,
            report_stage.report_stamp(dump.name, read_stamp(made), settings),
            report_stage.SUMMARY,
            report_stage.ReportSummary,
            lambda: report_stage.report(
                dump, folder, settings, rules=rules, labels=made, workers=workers
            ),
        )


def dataset(
    partition: Partition, settings: DatasetSettings, workers: int | None
) -> Outcome[export_summary.DatasetSummary]:
    with partition.locked():
        (dump, made, rules), folder = _labelled(partition), partition.folder / "dataset"
        return _derive(
            folder,
            export_stage.dataset_stamp({dump.name: read_stamp(made)}, settings),
            export_summary.SUMMARY,
            export_summary.DatasetSummary,
            lambda: export_stage.dataset(
                dump, folder, settings, rules=rules, labels=[made], workers=workers
            ),
        )


def validation(
    partition: Partition, settings: ValidateSettings, workers: int | None
) -> Outcome[Validation]:
    with partition.locked():
        exported, folder = partition.folder / "dataset", partition.folder / "validation"
        if read_stamp(exported) is None:
            raise InputError(f"{partition.key} has no dataset yet. Materialise dataset first.")
        outcome = _derive(
            folder,
            validation_stamp(read_stamp(exported)),
            VALIDATION,
            Validation,
            lambda: validate(exported, folder, settings, workers=workers),
        )
    # The gate is no part of the stamp: moving it grades nothing again.
    gated = outcome.result.model_copy(
        update={"passed": outcome.result.score >= settings.fail_under}
    )
    return replace(outcome, result=gated)
