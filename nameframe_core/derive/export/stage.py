"""The `dataset` stage: labelled dumps to a split training set."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from nameframe_core.base.documents import to_json
from nameframe_core.base.errors import InputError
from nameframe_core.base.hashing import hash_value
from nameframe_core.base.outputs import check_output, is_complete, read_stamp, share_tree, staged
from nameframe_core.derive.export.classes import merge_classes
from nameframe_core.derive.export.contract import FORMATS
from nameframe_core.derive.export.needs import check_chosen_classes, check_needs, lack_images
from nameframe_core.derive.export.real import guard
from nameframe_core.derive.export.real.selection import (
    RealSplit,
    check_apart,
    check_real,
    select_real_split,
)
from nameframe_core.derive.export.real.source import fingerprint_of
from nameframe_core.derive.export.settings import DatasetSettings
from nameframe_core.derive.export.summary import (
    SUMMARY,
    DatasetSource,
    DatasetSummary,
    PreviousExport,
    SplitCount,
    write_splits,
)
from nameframe_core.derive.export.survey import Survey, survey
from nameframe_core.derive.export.writing import write_samples
from nameframe_core.derive.label.ledger import Labels
from nameframe_core.derive.label.settings import LabelRules
from nameframe_core.derive.label.stage import labels_of
from nameframe_core.derive.similar import View
from nameframe_core.derive.split import strategies
from nameframe_core.derive.split.grouped import grouped_split
from nameframe_core.derive.split.items import DROPPED, SplitResult
from nameframe_core.derive.split.source import source_split
from nameframe_core.dump.images import opencv_on_one_thread
from nameframe_core.dump.reader import Dump
from nameframe_core.formats.classes import ClassTable
from nameframe_core.formats.writer import FORMAT_OPTIONS, Format

VERSION = 5

DumpLike = Path | str | Dump


def dataset_stamp(label_stamps: Mapping[str, str | None], settings: DatasetSettings) -> str:
    """`label_stamps` is by the name that the export gives each dump."""
    versions = {name: FORMATS.load(name).version for name in settings.format}
    changed = settings.model_dump(exclude_defaults=True)
    if settings.real:  # by what they hold, and not by where they are
        changed["real"] = fingerprint_of(settings.real)
    return hash_value(["dataset", VERSION, versions, changed, list(label_stamps.items())])


def dataset(
    dumps: DumpLike | Sequence[DumpLike],
    out: Path | str,
    settings: DatasetSettings = DatasetSettings(),
    *,
    rules: LabelRules = LabelRules(),
    labels: Sequence[Path | str] | None = None,
    workers: int | None = None,
) -> DatasetSummary:
    """Split the dumps' frames, and export them to `out` in each format.

    Parameters
    ----------
    dumps
        One dump or several, whose classes merge by name.
    out
        A new or empty folder, or an earlier export, whose frames keep their splits.
    settings
        The formats, the split and the classes.
    rules
        Which visible things become labels. The others are ignore regions.
    labels
        For each dump, a folder that `label` wrote, to use in place of `rules`.
    workers
        How many cores to use; all by default.

    Returns
    -------
    DatasetSummary
        What dataset.json holds: counts by split and class, rejections, and notes.

    Raises
    ------
    InputError
        A format needs what a dump lacks, or a chosen class would get no boxes.
    CheckFailed
        A frame is damaged, unless `rules.skip_bad_frames` is set.

    Examples
    --------
    >>> summary = nf.dataset("dump", "dataset", nf.DatasetSettings(format="coco,kitti"))
    >>> summary.counts["train"].images
    """
    opened = _open(dumps)
    return export(
        opened, Path(out), settings, rules=rules, labels=labels, workers=workers, whole=True
    )


@opencv_on_one_thread()
def export(
    opened: Sequence[Dump],
    out: Path,
    settings: DatasetSettings,
    *,
    rules: LabelRules,
    labels: Sequence[Path | str] | None,
    workers: int | None,
    reuse: bool = False,
    keep_ids: bool = False,
    whole: bool = False,
) -> DatasetSummary:
    """With `reuse`, formats and images in `out` that would come out the same are kept.

    With `keep_ids`, its classes keep their order, and new ones come after them. With `whole`, these
    are all the dumps that the settings are for, so each class that they choose must have a label.
    """
    if real_set := check_real(settings):
        check_apart(real_set, out)
    check_output(out, "dataset")
    earlier = PreviousExport.read(out)
    order = earlier.summary.all_classes if keep_ids and earlier.summary else ()
    classes = merge_classes(opened, settings, order)
    all_classes = tuple(c.name for c in classes.classes)
    formats = {name: FORMATS.load(name) for name in settings.format}
    check_needs(formats, opened, classes, settings)
    real = select_real_split(real_set, classes, settings, workers) if real_set else None
    photographs = real.photographs if real else []
    if real:
        guard.refuse_ingredients(opened, photographs, workers)
    ready = [None] * len(opened) if labels is None else labels
    with ExitStack() as stack:
        sources = [
            stack.enter_context(labels_of(dump, made, rules, workers))
            for dump, made in zip(opened, ready, strict=True)
        ]
        found = survey(sources, classes, settings, rules.skip_bad_frames, workers)
        if whole:
            check_chosen_classes(settings, classes, found.items)
        if real:
            guard.check_file_names(found, photographs)
            guard.drop_copies(found, opened, photographs, classes, workers)
        split = _split(found, settings, earlier.assignments(settings), workers)
        inputs = {source.dump.name: read_stamp(source.path) for source in sources}
        assignments = {
            item.name: assigned for item, assigned in zip(found.items, split.splits, strict=True)
        }
        basis = hash_value([VERSION, list(inputs.items()), list(assignments.items()), all_classes])
        basis += real.source.fingerprint if real else ""
        stamps = {
            name: _format_stamp(name, kind, settings, basis) for name, kind in formats.items()
        }
        folder = stack.enter_context(staged(out, "dataset", dataset_stamp(inputs, settings)))
        before = earlier.summary.stamps if reuse and earlier.summary and is_complete(out) else {}
        writers = []
        for name, kind in formats.items():
            if before.get(name) == stamps[name]:
                share_tree(out / name, folder / name)
            else:
                writers.append(kind(folder / name, classes, _as_split(settings, split)))
                writers[-1].earlier = out / name if reuse else None
                stack.enter_context(writers[-1].open_files)
                if real_set:
                    writers[-1].add_photographs(photographs, real_set.dataset.credit)
        counts, rejected = write_samples(
            sources, assignments, classes, writers, settings.drop_rejected, workers
        )
        counts |= {"val": _count(real, classes)} if real else {}
        write_splits(folder, found.items, split.splits, photographs)
        earlier.write_absent(folder, inputs, settings)
        summary = DatasetSummary(
            formats=settings.format,
            versions={name: kind.version for name, kind in formats.items()},
            stamps=stamps,
            sources=tuple(map(_describe, sources)),
            real=real.source if real else None,
            settings=settings.recorded(),
            labels_only=lack_images(opened),
            classes=tuple(c.name for c in classes.things),
            all_classes=all_classes,
            counts=counts,
            rejected=rejected,
            unmarked=tuple(n for n, kind in formats.items() if not _marks_rejected(kind, settings)),
            dropped=split.splits.count(DROPPED),
            skipped=found.skipped,
            notes=(*split.notes, *(real.notes if real else ())),
        )
        (folder / SUMMARY).write_bytes(to_json(summary, indent=True))
    by_key = {item.key: assigned for item, assigned in zip(found.items, split.splits, strict=True)}
    return summary.model_copy(
        update={"notes": (*summary.notes, *earlier.warnings(summary, by_key))}
    )


def _marks_rejected(kind: type[Format], settings: DatasetSettings) -> bool:
    return kind.per_pixel or ("drop_rejected" in kind.options and not settings.drop_rejected)


def _format_stamp(name: str, kind: type[Format], settings: DatasetSettings, basis: str) -> str:
    unread = {"format", "real", *FORMAT_OPTIONS} - set(kind.options)
    options = settings.model_dump(exclude=unread, exclude_defaults=True)
    return hash_value([name, kind.version, options, basis])


def _open(dumps: DumpLike | Sequence[DumpLike]) -> list[Dump]:
    listed = [dumps] if isinstance(dumps, DumpLike) else dumps
    opened = [Dump.open(dump).require_complete() for dump in listed]
    by_name: dict[str, Dump] = {}
    for dump in opened:
        if (other := by_name.setdefault(dump.name.casefold(), dump)) is not dump:
            raise InputError(
                f'{other.path} and {dump.path} are both named "{dump.name}", so their files would '
                "clash. Give each scenario or import its own name."
            )
    return opened


def _describe(labels: Labels) -> DatasetSource:
    dump = labels.dump
    return DatasetSource(
        name=dump.name,
        fingerprint=dump.fingerprint,
        parent=dump.header.source.parent,
        rules=labels.summary.rules,
    )


def _split(
    found: Survey, settings: DatasetSettings, earlier: Mapping[str, str], workers: int | None
) -> SplitResult:
    items, fractions, strategy = found.items, settings.fractions, settings.split_strategy
    if not items:
        raise InputError("There are no frames to export.")
    if strategy == "source":
        return source_split(items, found.views, workers)
    if strategy == "grouped":
        views = found.views
        if settings.format == ("semantic",):  # it has no boxes, so `validate` will see none
            views = [view and View(view.signature) for view in views]
        split = grouped_split(items, views, fractions, earlier, workers)
    else:
        split = strategies.BY_NAME_ALONE[strategy](items, fractions)
    notes = strategies.shortfalls(items, split.splits, fractions, strategy)
    return SplitResult(split.splits, (*split.notes, *notes))


def _as_split(settings: DatasetSettings, split: SplitResult) -> DatasetSettings:
    """For the writers, which make the splits that the settings name."""
    if settings.split_strategy != "source":
        return settings
    shares = {f"{s}_frac": split.splits.count(s) / len(split.splits) for s in ("val", "test")}
    return settings.model_copy(update=shares)


def _count(real: RealSplit, classes: ClassTable) -> SplitCount:
    found = Counter(n.class_name for each in real.photographs for n in each.labels if not n.crowd)
    instances = {c.name: found[c.name] for c in classes.things}
    return SplitCount(images=len(real.photographs), instances=instances)
