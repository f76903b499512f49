"""The `dataset` stage: labelled dumps to a split training set."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from nameframe_core.base.checksums import Integrity, add_checksums
from nameframe_core.base.documents import read_record, to_json
from nameframe_core.base.errors import InputError
from nameframe_core.base.hashing import hash_value
from nameframe_core.base.outputs import (
    aside_for,
    check_output,
    read_stamp,
    share_tree,
    staged,
    written_files,
)
from nameframe_core.derive.export.classes import merge_classes
from nameframe_core.derive.export.contract import FORMATS
from nameframe_core.derive.export.history import VERSIONS, FolderHistory, History
from nameframe_core.derive.export.needs import check_chosen_classes, check_needs, lack_images
from nameframe_core.derive.export.numbering import decide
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
    SplitCount,
    write_splits,
)
from nameframe_core.derive.export.survey import survey
from nameframe_core.derive.export.writing import write_samples
from nameframe_core.derive.label.ledger import Labels
from nameframe_core.derive.label.settings import LabelRules
from nameframe_core.derive.label.stage import labels_of
from nameframe_core.derive.split.items import DROPPED, HELD_OUT
from nameframe_core.dump.images import opencv_on_one_thread
from nameframe_core.dump.reader import Dump
from nameframe_core.formats.classes import ClassTable
from nameframe_core.formats.writer import FORMAT_OPTIONS, Format

VERSION = 6

DumpLike = Path | str | Dump


def dataset_stamp(
    label_stamps: Mapping[str, str | None], settings: DatasetSettings, revisions: Mapping[str, int]
) -> str:
    """Both mappings are by the name that the export gives each dump."""
    versions = {name: FORMATS.load(name).version for name in settings.format}
    changed = settings.model_dump(exclude_defaults=True)
    if settings.real:  # by what they hold, and not by where they are
        changed["real"] = fingerprint_of(settings.real)
    return hash_value(["dataset", VERSION, versions, changed, [*label_stamps.items()], revisions])


def dataset(
    dumps: DumpLike | Sequence[DumpLike],
    out: Path | str,
    settings: DatasetSettings = DatasetSettings(),
    *,
    rules: LabelRules = LabelRules(),
    labels: Sequence[Path | str] | None = None,
    resplit: bool = False,
    workers: int | None = None,
) -> DatasetSummary:
    """Split the dumps' frames, and export them to `out` in each format.

    Parameters
    ----------
    dumps
        One dump or several, whose classes merge by name.
    out
        A new or empty folder, or an earlier export, whose splits and class ids are kept. One that
        was edited by hand is moved to `<out>.edited-1`.
    settings
        The formats, the split and the classes.
    rules
        Which visible things become labels. The others are ignore regions.
    labels
        For each dump, a folder that `label` wrote, to use in place of `rules`.
    resplit
        Forget the earlier export's splits and class ids. The notes say what that spoils.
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
    opened, place = _open(dumps), Path(out)
    if VERSIONS in place.resolve().parts:
        raise InputError(f"{out} is a published version, which never changes. Name another folder.")
    if real_set := check_real(settings):
        check_apart(real_set, place)
    check_output(place, "dataset")
    with closing(FolderHistory(place, resplit)) as history:
        return export(opened, place, settings, history, rules=rules, labels=labels, workers=workers)


@opencv_on_one_thread()
def export(
    opened: Sequence[Dump],
    out: Path,
    settings: DatasetSettings,
    history: History,
    *,
    rules: LabelRules,
    labels: Sequence[Path | str] | None,
    workers: int | None,
    order: Sequence[str] = (),
    cache: Path | None = None,
) -> DatasetSummary:
    """With a workspace's `cache`, formats and images in `out` that would be the same are kept.

    `order` is the list of classes that a workspace asks for, of which one dump may have a part.
    """
    if real_set := check_real(settings):
        check_apart(real_set, out)
    integrity = Integrity(out, cache)
    check_output(out, "dataset", whole=not integrity.first_edit())
    own = merge_classes(opened, settings)
    formats = {name: FORMATS.load(name) for name in settings.format}
    check_needs(formats, opened, own, settings)
    real = select_real_split(real_set, own, settings, workers) if real_set else None
    photographs = real.photographs if real else []
    unchecked = guard.refuse_ingredients(opened, photographs, workers) if real else []
    ready = [None] * len(opened) if labels is None else labels
    with ExitStack() as stack:
        sources = [
            stack.enter_context(labels_of(dump, made, rules, workers))
            for dump, made in zip(opened, ready, strict=True)
        ]
        needs_views = history.needs_views(opened, settings)
        found = survey(sources, own, settings, rules.skip_bad_frames, needs_views, workers)
        if not history.is_partial:
            check_chosen_classes(settings, own, found.items)
        if real:
            guard.check_file_names(found, photographs)
            guard.drop_copies(found, opened, photographs, workers)
        decision = decide(found, own, order or settings.classes, settings, history, workers)
        classes, splits = decision.classes, decision.splits
        inputs = {source.dump.name: read_stamp(source.path) for source in sources}
        assignments = {item.name: split for item, split in zip(found.items, splits, strict=True)}
        things = tuple(c.name for c in classes.things)
        basis = hash_value(
            [VERSION, [*inputs.items()], [*assignments.items()], classes.names, things]
        )
        basis += real.source.fingerprint if real else ""
        stamps = {
            name: _format_stamp(name, kind, settings, basis) for name, kind in formats.items()
        }
        stamp, aside = dataset_stamp(inputs, settings, decision.revisions), aside_for(out.resolve())
        folder = stack.enter_context(staged(out, "dataset", stamp, integrity.first_edit))
        edit = integrity.first_edit()
        intact = out if cache and not edit and read_stamp(out) else None
        before = read_record(out / SUMMARY, DatasetSummary).stamps if intact else {}
        writers = []
        for name, kind in formats.items():
            if before.get(name) == stamps[name]:
                files = (n.partition("/") for n in written_files(out))
                share_tree(out / name, folder / name, (n for top, _, n in files if top == name))
            else:
                writers.append(kind(folder / name, classes, _as_split(settings, splits)))
                writers[-1].earlier = out / name if intact else None
                stack.enter_context(writers[-1].open_files)
                if real_set:
                    writers[-1].add_photographs(photographs, real_set.dataset.credit)
        counts, rejected = write_samples(
            sources, assignments, found.abridged, classes, writers, settings.drop_rejected, workers
        )
        for writer in writers:
            writer.open_files.close()
        counts |= {"val": _count(real, classes)} if real else {}
        write_splits(folder, found.items, splits, photographs)
        history.write(folder, found)
        notes = (*decision.notes, *(real.notes if real else ()), *unchecked)
        if edit:
            notes += (f"The last export was edited ({edit}), so it is kept in {aside.name}.",)
        summary = DatasetSummary(
            formats=settings.format,
            versions={name: kind.version for name, kind in formats.items()},
            stamps=stamps,
            revisions=decision.revisions,
            sources=tuple(map(_describe, sources)),
            real=real.source if real else None,
            settings=settings.recorded(),
            labels_only=lack_images(opened),
            classes=things,
            all_classes=classes.names,
            reserved=classes.reserved,
            elsewhere=decision.elsewhere,
            counts=counts,
            rejected=rejected,
            unmarked=tuple(n for n, kind in formats.items() if not _marks_rejected(kind, settings)),
            dropped=splits.count(DROPPED),
            skipped=found.skipped,
            notes=notes,
        )
        summary = _seal(folder, summary, intact, workers)
    integrity.accept()
    return summary


def _seal(
    folder: Path, summary: DatasetSummary, intact: Path | None, workers: int | None
) -> DatasetSummary:
    """Write the checksums, and dataset.json with the version that follows from them."""
    described = summary.model_dump(mode="json", exclude={"notes", "stamps", "revisions"})
    version = hash_value([add_checksums(folder, workers, intact=intact), described])[:12]
    summary = summary.model_copy(update={"version": version})
    (folder / SUMMARY).write_bytes(to_json(summary, indent=True))
    add_checksums(folder, 1, [SUMMARY])
    return summary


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
                f'{other.place} and {dump.place} are both named "{dump.name}", so their files '
                "would clash. Give each scenario or import its own name."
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


def _as_split(settings: DatasetSettings, splits: list[str]) -> DatasetSettings:
    """For the writers, which make the splits that the settings name."""
    if settings.split_strategy != "source":
        return settings
    return settings.model_copy(
        update={f"{s}_frac": splits.count(s) / len(splits) for s in HELD_OUT}
    )


def _count(real: RealSplit, classes: ClassTable) -> SplitCount:
    found = Counter(n.class_name for each in real.photographs for n in each.labels if not n.crowd)
    instances = {c.name: found[c.name] for c in classes.things}
    return SplitCount(images=len(real.photographs), instances=instances)
