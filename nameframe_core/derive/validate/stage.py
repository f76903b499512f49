"""Read a dataset, run every check on it, and write the grade."""

from pathlib import Path

from nameframe_core.base.documents import to_json
from nameframe_core.base.hashing import hash_value
from nameframe_core.base.names import printable
from nameframe_core.base.outputs import check_output, read_stamp, staged
from nameframe_core.base.work import worker_count
from nameframe_core.derive.gap.measures import measure_gap
from nameframe_core.derive.validate import page, score
from nameframe_core.derive.validate.agreement import check_agreement
from nameframe_core.derive.validate.conditions import check_conditions
from nameframe_core.derive.validate.distribution import (
    check_distribution,
    check_labelled,
    summarise,
)
from nameframe_core.derive.validate.export import check_against_origins, check_rejections
from nameframe_core.derive.validate.index import Domains, FaultLog, domains_of
from nameframe_core.derive.validate.leakage import find_leaks
from nameframe_core.derive.validate.reading import read_all
from nameframe_core.derive.validate.records import PAGE, VALIDATION, Validation
from nameframe_core.derive.validate.repair import repair_commands
from nameframe_core.derive.validate.settings import ValidateSettings
from nameframe_core.dump.images import opencv_on_one_thread
from nameframe_core.formats.discovery import Layout, discover

__all__ = ["Validation", "validate", "validation_stamp"]

VERSION = 8
_NAMED_DUMPS = 3


def validation_stamp(dataset_stamp: str | None) -> str:
    return hash_value(["validate", VERSION, dataset_stamp])


@opencv_on_one_thread()
def validate(
    dataset: Path | str,
    out: Path | str | None = None,
    settings: ValidateSettings = ValidateSettings(),
    *,
    workers: int | None = None,
) -> Validation:
    """Grade a dataset from its files alone, without changing it.

    Parameters
    ----------
    dataset
        A NameFrame export, or a dataset in a format that the manual lists: its folder, its
        data.yaml or one of its COCO files.
    out
        A folder for validation.json and index.html. Without one, nothing is written.
    settings
        The gate, `fail_under`.
    workers
        How many cores to use; all by default.

    Returns
    -------
    Validation
        The score, the grade, the findings and the leaks. A score under the gate raises nothing: it
        makes `passed` false.

    Raises
    ------
    InputError
        `dataset` is no dataset, nothing in it can be read, or `out` holds someone else's files.

    Examples
    --------
    >>> result = nf.validate("dataset", "grade", nf.ValidateSettings(fail_under=80))
    >>> result.passed, [finding.check for finding in result.findings]
    """
    workers = worker_count(workers)
    layout = discover(Path(dataset))
    if out is not None:
        check_output(Path(out), "validate")
    log = FaultLog(layout.root)
    origins = layout.export.origins if layout.export else tuple  # read anew, and never held
    datasets = read_all(layout, log, workers)

    for each in datasets:
        check_against_origins(each, origins() if each.kind != "kitti" else (), log)
        check_labelled(each, log)
    check_agreement(datasets, layout.export, log)
    if layout.export:
        check_conditions(layout.export, log)
        if elsewhere := [split for split in layout.export.elsewhere if split != "test"]:
            text = f"leaves {' and '.join(elsewhere)} to the other dumps of its workspace"
            log.on_whole("split_elsewhere", layout.export.root / "dataset.json", text)
        check_rejections(layout.export, [*(d.name for d in datasets), *layout.not_graded], log)
    leakage = find_leaks(datasets, origins, workers)
    leaks = leakage.leaks
    for leak in (*leaks, *leakage.shared_scenes):
        text = f"({leak.held_out.split}) {leak.relation} {log.name(leak.source.path)}"
        log.on_image(leak.check, leak.held_out, f"{text} ({leak.source.split})")
    images = {sample.key for each in datasets for sample in each.samples}
    held_out = sum(split != "train" for split, _, _ in images)
    real_stems = layout.export.real_stems if layout.export else frozenset()
    domains: Domains = domains_of(datasets[0], real_stems) if datasets and real_stems else ([], [])
    reserved = layout.export.reserved if layout.export else ()
    if datasets:
        # The formats agree, or that is a finding, so one of them can speak for all.
        check_distribution(datasets[0], real_stems, reserved, log)
        measurable = any(
            s.split == "val" or (s.split == "test" and len(s.classes)) for s in datasets[0].samples
        )
        if not measurable and not log.by_check.keys() & {
            "empty_split",
            "bad_config",
            "split_elsewhere",
        }:
            text = "has no labelled images in val or test, and Ultralytics needs some in val"
            text = text if datasets[0].kind == "yolo" else text.partition(",")[0]
            log.on_whole("no_held_out_split", datasets[0].file, text)

    findings = score.to_findings(log, len(images), held_out)
    points = score.remaining(findings)
    validation = Validation(
        score=points,
        grade=score.grade(points),
        parts=score.part_scores(findings),
        images=len(images),
        held_out=held_out,
        formats=tuple(map(summarise, datasets)),
        not_graded=tuple(map(printable, layout.not_graded)),
        findings=findings,
        leaks=tuple((log.name(k.source.path), log.name(k.held_out.path)) for k in leaks),
        gap=measure_gap(domains, datasets[0].class_name, workers) if all(domains) else None,
        passed=points >= settings.fail_under,
    )
    if out is not None:
        with staged(Path(out), "validate", validation_stamp(read_stamp(layout.root))) as folder:
            (folder / VALIDATION).write_bytes(to_json(validation, indent=True))
            (folder / PAGE).write_bytes(
                page.render(_name(layout), validation, datasets, leaks, domains, log)
            )
    repair = repair_commands(Path(dataset), layout, validation)
    return validation.model_copy(update={"repair": repair})


def _name(layout: Layout) -> str:
    """An export goes by its dumps, since in a workspace every folder is called "dataset"."""
    if not (export := layout.export):
        return printable(layout.root.resolve().name)
    names = [str(source.get("name")) for source in export.sources if isinstance(source, dict)]
    more = f" and {len(names) - _NAMED_DUMPS:,} more" * bool(names[_NAMED_DUMPS:])
    return printable(", ".join(names[:_NAMED_DUMPS]) + more)
