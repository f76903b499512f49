"""Check the photographs, and give them our classes, file names, and labels in upright pixels."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from nameframe_core.base.errors import InputError
from nameframe_core.base.names import printable, to_name
from nameframe_core.base.work import track
from nameframe_core.derive.export.contract import FORMATS
from nameframe_core.derive.export.real.matching import match_classes
from nameframe_core.derive.export.real.source import RealDataset, open_real_dataset
from nameframe_core.derive.export.settings import DatasetSettings
from nameframe_core.derive.export.summary import RealSource
from nameframe_core.derive.similar.signature_cache import signature_of
from nameframe_core.formats.classes import ClassTable
from nameframe_core.formats.images import ImageInspector
from nameframe_core.formats.records import IGNORED_CLASS, LabelledImage, inspected
from nameframe_core.formats.unlabelled import unfinished_splits
from nameframe_core.formats.writer import Photograph

_ROUNDING_PX = 0.01
_NAMES_SHOWN = 8


@dataclass(frozen=True)
class RealSplit:
    photographs: list[Photograph]
    source: RealSource
    notes: list[str]


def check_real(settings: DatasetSettings) -> RealDataset | None:
    """What can be refused before any dump exists."""
    if settings.real is None:
        return None
    for name in settings.format:
        if not FORMATS.load(name).takes_photographs:
            able = [other for other in FORMATS.names() if FORMATS.load(other).takes_photographs]
            raise InputError(
                f"The {name} format needs more than labelled photographs hold, so --real cannot "
                f"fill its val split. Export it apart, and use --real with {', '.join(able)}."
            )
    return open_real_dataset(settings.real)


def check_apart(real_set: RealDataset, out: Path) -> None:
    place = out.resolve()
    images = {listed.path.parent.resolve() for listed in real_set.images}
    if any(place.is_relative_to(f) or f.is_relative_to(place) for f in images):
        raise InputError(
            f"{out} overlaps the photographs, which are only read. Name another folder."
        )


def select_real_split(
    real_set: RealDataset, classes: ClassTable, settings: DatasetSettings, workers: int | None
) -> RealSplit:
    things = [thing.name for thing in classes.things]
    matched = match_classes(real_set.class_names, things, settings.rename)
    if not real_set.class_names:
        raise InputError(f"--real: no photograph in {settings.real} has a label.")
    if not matched:
        raise InputError(
            f"--real: the photographs show {_some(real_set.class_names)}, and the export has "
            f"{_some(things)}. Match them by name, as in --rename "
            f"{printable(real_set.class_names[0])}={things[0]}."
        )
    remarks: dict[str, list[str]] = {}
    listed = _deduplicate(real_set, remarks)
    opened = inspected(listed, ImageInspector(signature_of), workers)
    listed = list(track(opened, "Reading photographs", len(listed)))
    if faults := [fault for each in listed for fault in each.faults if fault.blocking]:
        more = f" {len(faults) - 1:,} more cannot be used." if faults[1:] else ""
        raise InputError(f"{faults[0].sentence(str(faults[0].file))}{more} Replace or remove it.")

    photographs, left_out = [], Counter[str]()
    for each, stem in zip(listed, _stems(listed, real_set), strict=True):
        name, labels = real_set.name(each.path), []
        assert each.size_wh
        for label in each.labels or ():
            if label.crowd and label.class_name == IGNORED_CLASS:
                # COCO's regions to ignore each have a class.
                if inside := label.clipped(each.size_wh):
                    labels += [inside._replace(class_name=thing) for thing in things]
            elif label.class_name not in matched:
                left_out[label.class_name] += 1
            elif (inside := label.clipped(each.size_wh)) is None:
                remarks.setdefault("have a box with no area, which is left out", []).append(name)
            else:
                labels.append(inside._replace(class_name=matched[label.class_name]))
                if not np.allclose(inside.box, label.box, 0, _ROUNDING_PX):
                    remarks.setdefault("have a box that is clipped to them", []).append(name)
        if each.labels is None:
            remarks.setdefault("have no label file, and count as empty", []).append(name)
        photographs.append(
            Photograph(each.path, name, stem, each.info, tuple(labels), each.license)
        )

    notes = [
        f"{len(set(names)):,} photograph(s), such as {names[0]}, {remark}."
        for remark, names in remarks.items()
    ]
    notes += _notes(listed, left_out, [t for t in things if t not in matched.values()], settings)
    source = RealSource(
        format=real_set.dataset.kind,
        fingerprint=real_set.fingerprint,
        photographs=len(photographs),
        classes=matched,
        left_out={printable(name): count for name, count in left_out.items()},
    )
    return RealSplit(photographs, source, notes)


def _some(names: Sequence[str]) -> str:
    more = f" and {len(names) - _NAMES_SHOWN:,} more" if names[_NAMES_SHOWN:] else ""
    return ", ".join(f'"{printable(name)}"' for name in names[:_NAMES_SHOWN]) + more


def _deduplicate(real_set: RealDataset, remarks: dict[str, list[str]]) -> list[LabelledImage]:
    """Those of labelled splits, in the order of their names. A repeat would count twice."""
    listed = real_set.images
    labelled = {each.split for each in listed if each.labels}
    has_files = ((each.split, each.labels is not None) for each in listed)
    unfinished = unfinished_splits(real_set.dataset.kind, has_files)
    kept: dict[object, LabelledImage] = {}
    for each in sorted(listed, key=lambda each: (not each.labels, real_set.name(each.path))):
        if each.split not in labelled:
            remark = f"are left out, as {each.split} has no labels at all"
        elif each.labels is None and each.split in unfinished:
            remark = "have no label file, and are left out as unlabelled"
        elif kept.setdefault(real_set.digests.get(each.path, each.path), each).path != each.path:
            remark = "are copies of others, and are left out"
        else:
            continue
        remarks.setdefault(remark, []).append(real_set.name(each.path))
    return sorted(kept.values(), key=lambda each: real_set.name(each.path))


def _stems(listed: Sequence[LabelledImage], real_set: RealDataset) -> list[str]:
    stems = [f"real_{to_name(each.path.stem)}" for each in listed]
    counts = Counter(map(str.casefold, stems))
    return [
        stem if counts[stem.casefold()] == 1 else f"{stem}-{real_set.digests[each.path][:8]}"
        for stem, each in zip(stems, listed, strict=True)
    ]


def _notes(
    listed: Sequence[LabelledImage],
    left_out: Mapping[str, int],
    unseen: Sequence[str],
    settings: DatasetSettings,
) -> Iterator[str]:
    if len(splits := Counter(each.split for each in listed)) > 1:
        parts = ", ".join(f"{count:,} of {split}" for split, count in splits.items())
        yield (
            f"Val has the photographs of every split ({parts}). For one alone, give --real its "
            "folder of images, or its COCO file."
        )
    if left_out:
        yield (
            f"{sum(left_out.values()):,} label(s) of {_some(list(left_out))} are left out of the "
            "photographs, as the export has no such class. --rename can match them."
        )
    if unseen:
        yield f"No photograph has a label of {_some(unseen)}, so val cannot measure that."
    if settings.val_frac not in (0, DatasetSettings().val_frac):
        yield "--val-frac has no effect beside --real. --test-frac holds out synthetic frames."
