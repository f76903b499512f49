"""List the photographs of a YOLO dataset, with their labels."""

from pathlib import Path
from typing import Any

import numpy as np

from nameframe_core.base.documents import YamlFile, read_bytes
from nameframe_core.base.errors import InputError
from nameframe_core.derive.export.real.labels import Label, Listed, Listing
from nameframe_core.derive.validate.folders import (
    Spellings,
    children,
    files_under,
    is_file,
    is_image,
    split_named,
)
from nameframe_core.derive.validate.samples import Notes
from nameframe_core.derive.validate.yolo_config import YoloConfig, label_path, read_config
from nameframe_core.derive.validate.yolo_labels import read_rows


def names_file(folder: Path) -> Path | None:
    """The list of classes that LabelImg, Label Studio, CVAT or Darknet leave for a data.yaml."""
    files = children(folder) + children(folder / "labels")
    named = (f for f in files if f.name.lower() == "classes.txt" or f.suffix.lower() == ".names")
    return next(filter(is_file, named), None)


def list_yolo(folder: Path, file: Path | None) -> Listing:
    """`file` is the data.yaml, if there is one."""
    config, file, keypoints = _configured(file) if file else _loose(folder)
    listing, spellings = Listing("yolo", [], config.names or [], [file]), Spellings()
    for split, paths in config.images.items():
        for path in paths:
            places = (label_path(path), path.with_suffix(".txt"))
            guesses = (*places, *(place.with_name(f"{path.name}.txt") for place in places))
            found = next(filter(None, map(spellings.find, guesses)), None)
            labels = _labels(found, config, keypoints) if found else None
            listing.photographs.append(Listed(path, split, found or places[0], labels))
    return listing


def _configured(file: Path) -> tuple[YoloConfig, Path, dict[int, list[str]]]:
    notes = Notes(file.parent)
    config = read_config(file, False, notes)
    values: dict[Any, Any] = YamlFile.read(file).value
    faults = [note.text for note in notes.by_check["bad_config"] + notes.by_check["missing_image"]]
    faults += [note.text for note in notes.by_check["unreadable_file"]]
    # A set for evaluation often has one split. One that is named and absent does matter.
    for text in (text for text in faults if " has no `" not in text and "spelt" not in text):
        raise InputError(f"{file.parent}: {text}")
    if not any(str(key).strip().lower() == "names" for key in values):
        raise InputError(f"{file} has no `names`, and classes are matched by name. Add them.")
    given = values.get("kpt_names")
    by_class = given if isinstance(given, dict) else {}
    keypoints = {
        int(key): [str(name) for name in names]
        for key, names in by_class.items()
        if str(key).isdecimal() and isinstance(names, list)
    }
    return config, file, keypoints


def _loose(folder: Path) -> tuple[YoloConfig, Path, dict[int, list[str]]]:
    file = names_file(folder)
    if file is None:
        raise InputError(
            f"{folder} does not name its classes, and they are matched by name. Add a classes.txt "
            "with one name on each line."
        )
    lines = read_bytes(file).decode("utf-8-sig", errors="replace").splitlines()
    config = YoloConfig([line.strip() for line in lines if line.strip()])
    for path in filter(is_image, files_under(folder)):
        place = path.parent.relative_to(folder)
        if "__MACOSX" not in place.parts:
            config.images.setdefault(split_named(place.as_posix()) or "train", []).append(path)
    return config, file, {}


def _labels(file: Path, config: YoloConfig, keypoints: dict[int, list[str]]) -> tuple[Label, ...]:
    data, names = read_bytes(file), config.names or []
    rows = read_rows(data, len(names), config.keypoint_shape)
    if rows.fault:
        text = rows.fault[1]
        raise InputError(f"{file}{'' if text.startswith(':') else ' '}{text}. Correct it.")
    lines, labels = data.decode("utf-8-sig").splitlines(), []
    for number, index in zip(rows.lines, rows.classes, strict=True):
        # Again, and not in float32, so that a box keeps the very digits that it was given.
        values = np.array(lines[number - 1].split()[1:], float)
        if rows.polygons:
            points = values.reshape(-1, 2)
            low, high = points.min(axis=0), points.max(axis=0)
            labels.append(Label(names[index], (*low, *(high - low)), polygons=(points,)))
            continue
        x, y, w, h = values[:4].tolist()
        named: dict[str, tuple[float, ...]] = {}
        if config.keypoint_shape:
            points = values[4:].reshape(config.keypoint_shape)
            for name, (px, py, *flag) in zip(keypoints.get(index, ()), points, strict=False):
                # With no flags, the custom is to put an absent keypoint at the origin.
                named[name] = (px, py, int(flag[0]) if flag else 2 * bool(px or py))
        labels.append(Label(names[index], (x - w / 2, y - h / 2, w, h), keypoints=named))
    return tuple(labels)
