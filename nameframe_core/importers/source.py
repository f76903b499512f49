"""Open a source: choose its importer, survey it, and work out what identifies the import."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic_core import to_jsonable_python

from nameframe_core.base import limits
from nameframe_core.base.errors import InputError, suggest
from nameframe_core.base.files import check_file
from nameframe_core.base.hashing import hash_file, hash_value
from nameframe_core.base.names import to_name
from nameframe_core.base.work import ordered_map, track
from nameframe_core.dump.reader import is_dump
from nameframe_core.dump.records import ObjectClass, Source
from nameframe_core.importers.contract import DATASET_FORMATS, IMPORTERS, Importer, Shot
from nameframe_core.importers.convert import FrameConverter
from nameframe_core.importers.datasets import dataset_format
from nameframe_core.importers.files import (
    IMAGE_SUFFIXES,
    find_shallow,
    fold_name,
    is_glob,
    name_key,
)
from nameframe_core.importers.settings import ImportSettings

_COMMON_OPTIONS = frozenset({"format", "name", "things", "unlisted", "snap", "fov_deg"})
# Paths count by what is in them, and a dump's name is no part of its frames.
_NOT_IDENTITY = {"format", "name", "images", "depth", "colors"}


@dataclass(frozen=True)
class ImportSource:
    importer: Importer
    shots: Sequence[Shot]
    converter: FrameConverter
    notes: tuple[str, ...]
    identity: Source  # equal for two imports that would give the same frames


def formats_of(source: Path) -> list[str]:
    """The formats that `source` certainly holds. A simulator's says more than a dataset's."""
    found = [name for name in IMPORTERS.names() if IMPORTERS.load(name).recognises(source)]
    return found or [kind for kind in [dataset_format(source)] if kind in DATASET_FORMATS]


def open_source(source: Path, settings: ImportSettings, workers: int | None = None) -> ImportSource:
    if not source.exists() and not is_glob(source):
        raise InputError(f"{source} does not exist.")
    if is_dump(source):
        raise InputError(f"{source} is a dump already. Give it to verify, label, dataset or run.")
    name = settings.format or _recognise(source, settings)
    kind = IMPORTERS.load(name)
    if not kind.loose and not source.exists():
        raise InputError(f"{source} does not exist.")
    if option := min(_format_options(settings) - kind.options, default=None):
        supporting = [
            other for other in IMPORTERS.names() if option in IMPORTERS.load(other).options
        ]
        flag = ImportSettings.model_fields[option].alias or option.replace("_", "-")
        raise InputError(f"--{flag} is for {', '.join(supporting)}, and not {name}. Leave it out.")
    importer = kind(source, settings.model_copy(update={"format": name}))
    importer.workers = workers
    survey = importer.survey
    if not 0 < len(survey.shots) <= limits.FRAMES:
        raise InputError(
            f"{source} has {len(survey.shots):,} frames with masks, and a dump holds from 1 to "
            f"{limits.FRAMES:,}."
        )
    shots = list(
        _with_unique_names([shot for shot in survey.shots if "image" in shot.files] or survey.shots)
    )
    notes = list(survey.notes)
    if survey.unmasked:
        notes.append(f"{survey.unmasked:,} images have no mask, and were left out.")
    if len(shots) < len(survey.shots):
        example = next(shot.name for shot in survey.shots if "image" not in shot.files)
        notes.append(
            f"{len(survey.shots) - len(shots):,} masks have no image, such as {example}, and were "
            "left out."
        )
    inferred = _things(settings.things, survey.classes)
    classes = [
        c.model_copy(update={"kind": "thing"}) if c.name in inferred else c for c in survey.classes
    ]
    if not any(c.kind == "thing" for c in classes):
        notes.append("Every class is stuff, which gets no boxes. --things names some as things.")
    notes += _similar_name_notes(classes)
    options = settings.model_copy(update={"things": tuple(sorted(inferred))}).model_dump(
        mode="json", by_alias=True, exclude_defaults=True, exclude=_NOT_IDENTITY
    )
    identity = {"kind": "import", "format": name, "digest": _digest(importer, shots, workers)}
    more: dict[str, object] = {"options": options} if options else {}
    more |= {key: value for key, value in survey.provenance.items() if value}
    more |= {"version": survey.version} if survey.version > 1 else {}
    return ImportSource(
        importer,
        shots,
        FrameConverter(classes, inferred, settings),
        tuple(notes),
        Source.model_validate(identity | more),
    )


def _format_options(settings: ImportSettings) -> set[str]:
    """The settings that were given, of those that only some formats take."""
    return settings.model_dump(exclude_defaults=True, by_alias=False).keys() - _COMMON_OPTIONS


def _recognise(source: Path, settings: ImportSettings) -> str:
    certain, asked = formats_of(source), _format_options(settings)
    fitting = [name for name in certain if asked <= IMPORTERS.load(name).options]
    if not fitting:  # options for masks say that those are meant, and not a dataset beside them
        certain = [name for name in certain if name not in DATASET_FORMATS or asked == {"sequence"}]
    if len(fitting or certain) == 1:
        return (fitting or certain)[0]
    if certain:
        raise InputError(
            f"{source} holds several formats. Choose one with --format: {', '.join(certain)}."
        )
    images = f".*({'|'.join(map(re.escape, IMAGE_SUFFIXES))})"
    if (
        is_glob(source)
        or source.suffix.lower() in IMAGE_SUFFIXES
        or any(find_shallow(source, images))
    ):
        loose = [name for name in IMPORTERS.names() if IMPORTERS.load(name).loose]
        fitting = [name for name in loose if asked <= IMPORTERS.load(name).options]
        if len(fitting) == 1:
            return fitting[0]
        panoptic = next(find_shallow(source, r".*panoptic.*\.json"), None)
        hint = " For coco-panoptic, name the JSON file and not its folder." if panoptic else ""
        hint = hint or " A dataset with no boxes, as for classification, is read only by validate."
        raise InputError(
            f"The format of {source} is not certain. Give --format; the candidates are: "
            f"{', '.join(loose)}.{hint}"
        )
    raise InputError(
        f"The format of {source} is not recognised. Name a dataset's or a simulator's folder, "
        f"or give --format, out of: {', '.join(IMPORTERS.names())}."
    )


def _with_unique_names(shots: Sequence[Shot]) -> Iterator[Shot]:
    """The shots under names that are safe as folders, and differ on any file system."""
    taken: set[str] = set()
    for number, shot in enumerate(shots):
        name = to_name(shot.name)
        while fold_name(name) in taken:
            name = f"{name}-{number}"
        taken.add(fold_name(name))
        yield shot if name == shot.name else replace(shot, name=name)


def _similar_name_notes(classes: Sequence[ObjectClass]) -> Iterator[str]:
    first: dict[str, str] = {}
    for name in (c.name for c in classes):
        if (other := first.setdefault(name_key(name), name)) != name:
            yield f'The source has both "{other}" and "{name}", which were kept as two classes.'


def _things(asked: Sequence[str], classes: Sequence[ObjectClass]) -> frozenset[str]:
    def bare(name: str) -> str:
        return re.sub(r"[-_ ]", "", name_key(name))

    names, things = [c.name for c in classes], set()
    for word in asked:
        alike = [word] if word in names else [n for n in names if bare(n) == bare(word)]
        if not alike:
            raise InputError(f'--things: the source has no class "{word}". {suggest(word, names)}')
        things.update(alike)
    return frozenset(things)


def _hash(file: Path) -> str:
    check_file(file)  # first, since to hash an endless file is no quicker than to read it
    return hash_file(file)


def _digest(importer: Importer, shots: Sequence[Shot], workers: int | None) -> str:
    """A hash of all that is read. Sizes and dates would miss an edit, or change in a copy."""

    def hash_shot(shot: Shot) -> str:
        place = [shot.name, shot.sequence, shot.step, shot.camera, shot.group, shot.detail]
        try:
            return hash_value([place, sorted(shot.files), *map(_hash, importer.inputs(shot))])
        except FileNotFoundError as error:
            raise InputError(
                f"{error.filename} is missing, and frame {shot.name} needs it. Copy the whole "
                "capture."
            ) from None

    shared = to_jsonable_python(
        [list(importer.survey.classes), importer.survey.facts], exclude_none=True
    )
    digest = hashlib.sha256(hash_value(shared).encode())
    for part in track(ordered_map(hash_shot, shots, workers), "Reading the source", len(shots)):
        digest.update(part.encode())
    return digest.hexdigest()
