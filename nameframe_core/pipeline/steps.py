"""The derived steps of a partition. Each does its work only if its stamp is out of date."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel

from nameframe_core.base.documents import read_record, to_json
from nameframe_core.base.outputs import is_whole, read_stamp, staged, tidy
from nameframe_core.derive.augment.stage import augment
from nameframe_core.derive.export import stage as export_stage
from nameframe_core.derive.export import summary as export_summary
from nameframe_core.derive.export.classes import for_one_of_many
from nameframe_core.derive.export.settings import DatasetSettings
from nameframe_core.derive.label import ledger
from nameframe_core.derive.label.settings import LabelRules
from nameframe_core.derive.label.stage import label, label_stamp
from nameframe_core.derive.metadata import stage as metadata_stage
from nameframe_core.derive.report import stage as report_stage
from nameframe_core.derive.report.settings import ReportSettings
from nameframe_core.derive.similar.memory import remembering
from nameframe_core.derive.validate.settings import ValidateSettings
from nameframe_core.derive.validate.stage import Validation, validate, validation_stamp
from nameframe_core.derive.verify.findings import Verification
from nameframe_core.derive.verify.stage import verification_stamp, verify
from nameframe_core.dump.reader import Dump
from nameframe_core.dump.writer import DumpResult
from nameframe_core.pipeline import twins
from nameframe_core.pipeline.outcome import NotReady, Outcome
from nameframe_core.pipeline.status import note_failure
from nameframe_core.pipeline.workspace import Partition

M = TypeVar("M", bound=BaseModel)

VERIFICATION = "verification.json"


def derive(folder: Path, stamp: str, model: type[M], work: Callable[[], M]) -> Outcome[M]:
    """Do the work unless `folder` has the stamp. An output's summary is named after its folder."""
    tidy(folder)
    fresh = read_stamp(folder) == stamp and is_whole(folder)
    result = read_record(folder / f"{folder.name}.json", model) if fresh else work()
    return Outcome(result, folder, stamp, fresh)


def verification(partition: Partition, workers: int | None) -> Outcome[Verification]:
    def work() -> Verification:
        with staged(folder, "verify", stamp) as new:
            result = verify(dump, workers=workers)
            (new / VERIFICATION).write_bytes(to_json(result, indent=True))
        return result

    with partition.locked():
        dump, folder = partition.dump(), partition.folder / "verification"
        stamp = verification_stamp(dump)
        outcome = derive(folder, stamp, Verification, work)
        if outcome.fresh and not outcome.result.ok:  # the files may have been mended since
            outcome = Outcome(work(), folder, stamp, fresh=False)
    if not outcome.result.ok:
        note_failure(partition, "verification", str(outcome.result.findings[0]))
    return outcome


def _verified(partition: Partition) -> Dump:
    """The gate. It is here, and not in Dagster, so that no choice of assets can go round it."""
    dump, folder = partition.dump(), partition.folder / "verification"
    if read_stamp(folder) != verification_stamp(dump):
        raise NotReady(f"{partition.key} has not been verified. Materialise verification first.")
    if not read_record(folder / VERIFICATION, Verification).ok:
        raise NotReady(f"{partition.key} failed verification. See {folder / VERIFICATION}.")
    return dump


def _labelled(partition: Partition) -> tuple[Dump, Path, LabelRules]:
    dump, folder = _verified(partition), partition.folder / "labels"
    if read_stamp(folder):
        rules = read_record(folder / ledger.SUMMARY, ledger.LabelSummary).rules
        if read_stamp(folder) == label_stamp(dump, rules):
            return dump, folder, rules
    raise NotReady(f"{partition.key} has no labels for its dump. Materialise labels first.")


def labels(
    partition: Partition, rules: LabelRules, workers: int | None
) -> Outcome[ledger.LabelSummary]:
    with partition.locked():
        dump, folder = _verified(partition), partition.folder / "labels"
        return derive(
            folder,
            label_stamp(dump, rules),
            ledger.LabelSummary,
            lambda: label(dump, folder, rules, workers=workers),
        )


def report(
    partition: Partition, settings: ReportSettings, workers: int | None
) -> Outcome[report_stage.ReportSummary]:
    with partition.locked(), remembering(partition.workspace.cache):
        (dump, made, rules), folder = _labelled(partition), partition.folder / "report"
        verdict = read_record(partition.folder / "verification" / VERIFICATION, Verification)
        return derive(
            folder,
            report_stage.report_stamp(dump.name, read_stamp(made), settings),
            report_stage.ReportSummary,
            lambda: report_stage.report(
                dump,
                folder,
                settings,
                rules=rules,
                labels=made,
                verification=verdict,
                workers=workers,
            ),
        )


def metadata(partition: Partition, workers: int | None) -> Outcome[metadata_stage.MetadataSummary]:
    with partition.locked():
        (dump, made, rules), folder = _labelled(partition), partition.folder / "metadata"
        return derive(
            folder,
            metadata_stage.metadata_stamp(dump.name, read_stamp(made)),
            metadata_stage.MetadataSummary,
            lambda: metadata_stage.metadata(
                dump, folder, rules=rules, labels=made, workers=workers
            ),
        )


def dataset(
    partition: Partition, settings: DatasetSettings, workers: int | None
) -> Outcome[export_summary.DatasetSummary]:
    with partition.locked(), remembering(partition.workspace.cache):
        (dump, made, rules), folder = _labelled(partition), partition.folder / "dataset"
        settings = partition.workspace.anchored(settings)  # a launchpad's path may be relative
        own = for_one_of_many(dump, settings)
        outcome = derive(
            folder,
            export_stage.dataset_stamp({dump.name: read_stamp(made)}, own),
            export_summary.DatasetSummary,
            lambda: export_stage.export(
                [dump], folder, own, rules=rules, labels=[made], workers=workers, reuse=True
            ),
        )
    unmet = ", ".join(name for name, value in own if value != getattr(settings, name))
    note = (
        f"For this dump alone, some of dataset's {unmet} did not apply. The collection has it all."
    )
    return replace(outcome, notes=(note,) if unmet else ())


def validation(
    partition: Partition, settings: ValidateSettings, workers: int | None
) -> Outcome[Validation]:
    with partition.locked(), remembering(partition.workspace.cache):
        return grade(partition.folder, settings, workers)


def grade(home: Path, settings: ValidateSettings, workers: int | None) -> Outcome[Validation]:
    """Validate the dataset of a partition, or of the collection."""
    exported, folder = home / "dataset", home / "validation"
    if read_stamp(exported) is None:
        raise NotReady(f"{home.name} has no dataset yet. Materialise that first.")
    outcome = derive(
        folder,
        validation_stamp(read_stamp(exported)),
        Validation,
        lambda: validate(exported, folder, settings, workers=workers),
    )
    # The gate is no part of the stamp: moving it grades nothing again.
    passed = outcome.result.score >= settings.fail_under
    return replace(outcome, result=outcome.result.model_copy(update={"passed": passed}))


def overlay_dump(partition: Partition, workers: int | None) -> Outcome[DumpResult] | None:
    """Write the dump's twin, if the settings give it one."""
    settings, dump = partition.workspace.settings().augment, _verified(partition)
    if not settings or not twins.is_chosen(dump, settings):
        return None
    twin, options = twins.twin_of(partition), twins.options(partition.workspace, settings)
    with partition.locked(), twin.locked():
        result = augment(dump, twin.dump_path, options, workers=workers)
        return Outcome(result, result.path, twin.dump().fingerprint, not result.written)
