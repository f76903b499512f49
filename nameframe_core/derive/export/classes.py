"""One list of classes for several dumps: merged by name, then renamed and chosen."""

from collections.abc import Sequence

from nameframe_core.base.errors import InputError, suggest
from nameframe_core.derive.export.real.matching import match_classes
from nameframe_core.derive.export.real.source import readable_real_dataset
from nameframe_core.derive.export.settings import DatasetSettings
from nameframe_core.dump.reader import Dump
from nameframe_core.dump.records import ObjectClass
from nameframe_core.formats.classes import ClassTable, all_keypoints, backdrop


def merge_classes(dumps: Sequence[Dump], settings: DatasetSettings) -> ClassTable:
    own_names = list(dict.fromkeys(c.name for dump in dumps for c in dump.header.classes))
    _check_known("--rename", list(settings.rename), [*own_names, *_real_names(settings)])
    new_name = {name: settings.rename.get(name, name) for name in own_names}
    chosen = list(dict.fromkeys(settings.classes or new_name.values()))
    _check_known("--classes", chosen, list(dict.fromkeys(new_name.values())))

    _check_known("--kitti-types", list(settings.kitti_types), chosen)

    merged: dict[str, ObjectClass] = {}
    for dump in dumps:
        for own in dump.header.classes:
            name = new_name[own.name]
            known = merged.setdefault(name, own.model_copy(update={"name": name}))
            # Only `semantic` has no boxes, so only there is the kind of no account.
            if name in chosen and known.kind != own.kind and set(settings.format) != {"semantic"}:
                raise InputError(
                    f'The class "{name}" is {known.kind} in one place and {own.kind} in '
                    f"{dump.name}, so some frames would lack its boxes. Export them apart, or list "
                    "the other classes in --classes, which is `dataset.classes` in nameframe.yaml."
                )
            if own.keypoints:
                merged[name] = known.model_copy(update={"keypoints": all_keypoints([known, own])})

    def index(listed: Sequence[ObjectClass]) -> dict[str, int]:
        place = {c.name: number for number, c in enumerate(listed)}
        return {own: place[new] for own, new in new_name.items() if new in place}

    classes = tuple(merged[name] for name in chosen)
    things = tuple(c for c in classes if c.kind == "thing")
    class_index = index(classes)
    has_void = len(class_index) < len(own_names) or not all(map(backdrop, dumps))
    return ClassTable(classes, things, class_index, index(things), has_void)


def for_one_of_many(dump: Dump, settings: DatasetSettings) -> DatasetSettings:
    """A workspace's settings are for all its dumps. These are what apply to one of them alone."""
    own = [c.name for c in dump.header.classes]
    new = {settings.rename.get(name, name) for name in own}
    classes = tuple(name for name in settings.classes if name in new)
    things = [settings.rename.get(c.name, c.name) for c in dump.header.classes if c.kind == "thing"]
    exported = [name for name in things if name in (classes or things)]
    theirs = _real_names(settings)
    # Photographs that cannot be read do apply, so that the export says what is wrong with them.
    shown = not theirs or match_classes(theirs, exported, settings.rename)
    renamed = [*own, *theirs] if shown else own
    applicable: dict[str, object] = {
        "real": settings.real if shown else None,
        "rename": {old: name for old, name in settings.rename.items() if old in renamed},
        "classes": classes,
        "kitti_types": {n: t for n, t in settings.kitti_types.items() if n in (classes or new)},
    }
    # Where the collection trains on these frames, so does this export.
    if settings.real and not shown:
        applicable |= {"val_frac": 0}
    if settings.split_strategy == "source" and not dump.header.has_given_labels:
        applicable |= {"split_strategy": "grouped", "val_frac": 0, "test_frac": 0}
    return settings.model_copy(update=applicable)


def _real_names(settings: DatasetSettings) -> Sequence[str]:
    real_set = readable_real_dataset(settings.real)
    return real_set.class_names if real_set else ()


def _check_known(flag: str, names: list[str], known: list[str]) -> None:
    for name in names:
        if name not in known:
            raise InputError(f'{flag} names "{name}", which is no class. {suggest(name, known)}')
