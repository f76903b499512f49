"""Read a dataset, run every check on it, and write the grade."""

from pathlib import Path

from nameframe_core.base.documents import to_json
from nameframe_core.base.errors import InputError
from nameframe_core.base.hashing import hash_value
from nameframe_core.base.outputs import check_output, read_stamp, staged
from nameframe_core.base.work import worker_count
from nameframe_core.derive.validate import page, score
from nameframe_core.derive.validate.agreement import check_agreement
from nameframe_core.derive.validate.coco import read_coco
from nameframe_core.derive.validate.discover import Layout, discover
from nameframe_core.derive.validate.distribution import (
    check_distribution,
    check_labelled,
    summarise,
)
from nameframe_core.derive.validate.export import check_against_origins, check_rejections
from nameframe_core.derive.validate.gap import Sides, measure_gap, sides_of
from nameframe_core.derive.validate.leakage import find_leaks
from nameframe_core.derive.validate.pictures import Pictures
from nameframe_core.derive.validate.quality import check_quality
from nameframe_core.derive.validate.records import PAGE, VALIDATION, Validation
from nameframe_core.derive.validate.samples import Format, Notes, printable
from nameframe_core.derive.validate.semantic import read_semantic
from nameframe_core.derive.validate.settings import ValidateSettings
from nameframe_core.derive.validate.yolo import read_yolo

__all__ = ["Validation", "validate", "validation_stamp"]

VERSION = 4

_READERS = {"yolo": read_yolo, "coco": read_coco, "semantic": read_semantic}


def validation_stamp(dataset_stamp: str | None) -> str:
    return hash_value(["validate", VERSION, dataset_stamp])


def validate(
    dataset: Path | str,
    out: Path | str | None = None,
    settings: ValidateSettings = ValidateSettings(),
    *,
    workers: int | None = None,
) -> Validation:
    """Grade a NameFrame export, or any YOLO or COCO dataset, given as its folder or its file.

    With `out`, write validation.json and index.html there. A score under the gate raises nothing:
    it makes `passed` false.
    """
    workers = worker_count(workers)
    layout = discover(Path(dataset))
    if out is not None:
        check_output(Path(out), "validate")
    notes = Notes(layout.root)
    origins = layout.export.origins if layout.export else tuple  # read anew, and never held
    labels_only = bool(layout.export and layout.export.labels_only)
    datasets = _read(layout, Pictures(workers, expected=not labels_only), notes)
    if labels_only:
        notes.on_whole("labels_only", layout.root / "dataset.json", "was exported without images")

    for each in datasets:
        check_against_origins(each, origins(), notes)
        check_labelled(each, notes)
        check_quality(each, notes)
    check_agreement(datasets, layout.export, notes)
    if layout.export:
        check_rejections(layout.export, [*(d.name for d in datasets), *layout.not_graded], notes)
    leakage = find_leaks(datasets, origins, workers)
    leaks = leakage.leaks
    for leak in (*leaks, *leakage.shared_scenes):
        text = f"({leak.held_out.split}) {leak.relation} {notes.name(leak.source.path)}"
        notes.on_image(leak.check, leak.held_out, f"{text} ({leak.source.split})")
    images = {sample.key for each in datasets for sample in each.samples}
    held_out = sum(split != "train" for split, _, _ in images)
    real_stems = layout.export.real_stems if layout.export else frozenset()
    sides: Sides = sides_of(datasets[0], real_stems) if datasets and real_stems else ([], [])
    if datasets:
        # The formats agree, or that is a finding, so one of them can speak for all.
        check_distribution(datasets[0], real_stems, notes)
        if not held_out and not notes.by_check.keys() & {"empty_split", "bad_config"}:
            text = "has no images in val or test, and Ultralytics needs some in val"
            text = text if datasets[0].kind == "yolo" else text.partition(",")[0]
            notes.on_whole("no_held_out_split", datasets[0].file, text)

    findings = score.price(notes, len(images), held_out)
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
        leaks=tuple((notes.name(k.source.path), notes.name(k.held_out.path)) for k in leaks),
        gap=measure_gap(datasets[0], sides, workers) if all(sides) else None,
        passed=points >= settings.fail_under,
    )
    if out is not None:
        with staged(Path(out), "validate", validation_stamp(read_stamp(layout.root))) as folder:
            (folder / VALIDATION).write_bytes(to_json(validation, indent=True))
            (folder / PAGE).write_bytes(page.render(validation, datasets, leaks, sides, notes))
    return validation


def _read(layout: Layout, pictures: Pictures, notes: Notes) -> list[Format]:
    """The formats that hold any image, with the one that says most about its boxes first."""
    datasets = []
    for source in layout.sources:
        try:
            datasets.append(_READERS[source.kind](source, layout.export, pictures, notes))
        except InputError as error:
            notes.on_refusal(source.files[0] if source.files else source.folder, error)
    datasets = [each for each in datasets if each.samples]
    if notes.refusals and not datasets:
        raise notes.refusals[0]
    for name in layout.absent:
        notes.on_whole("unreadable_file", layout.root / name, "is in dataset.json, and is missing")
    if not layout.sources and not layout.absent:
        text = f"holds only formats that are not graded: {', '.join(layout.not_graded)}"
        notes.on_whole("nothing_graded", layout.root, f": the dataset {text}")
    return sorted(datasets, key=lambda each: (each.kind == "semantic", each.name == "yolo-pose"))
