"""Read data.yaml as Ultralytics does, and find each split's images."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from nameframe_core.base import limits
from nameframe_core.base.documents import YamlFile, read_text
from nameframe_core.base.errors import InputError
from nameframe_core.base.files import absolute_path
from nameframe_core.base.settings import field_name
from nameframe_core.formats.folders import (
    Spellings,
    children,
    files_under,
    is_file,
    is_folder,
    is_image,
    is_split,
    near_folders,
    split_lists,
    split_named,
    subfolders,
)
from nameframe_core.formats.per_image import LabelFiles
from nameframe_core.formats.records import SPLITS, Dataset

_KEYS = ("path", *SPLITS, "validation", "names", "nc", "kpt_shape", "flip_idx")
MOST_CLASSES = 100_000
YOLO_FILES = LabelFiles(".txt", re.compile(rb"(?m)\d(?:[ \t]+[01]?\.\d+){2}(?:[ \t]+[\d.]+){2}"))
YAML_SUFFIXES = (".yaml", ".yml")


@dataclass
class YoloConfig:
    names: list[str]
    is_counted: bool  # if not, `names` grows with the class numbers that are met
    keypoint_shape: tuple[int, int] | None = None
    values: dict[str, Any] = field(default_factory=dict)  # of data.yaml
    keypoint_names: dict[int, list[str]] = field(default_factory=dict)  # by class
    images: dict[str, list[str]] = field(default_factory=dict)  # as text, which takes less memory
    folders: list[tuple[str | None, Path]] = field(default_factory=list)  # those taken whole

    def name(self, index: int) -> str:
        self.names += [f"class_{n}" for n in range(len(self.names), index + 1)]
        return self.names[index]

    def add_folder(self, split: str | None, folder: Path) -> None:
        """With no split, each image's path tells its own."""
        self.folders.append((split, folder))
        for path in filter(is_image, files_under(folder)):
            own = split or split_named(path.parent.relative_to(folder).as_posix()) or "train"
            self.images.setdefault(own, []).append(str(path))


def read_config(dataset: Dataset) -> YoloConfig:
    if dataset.file.suffix.lower() not in YAML_SUFFIXES:
        return _without_yaml(dataset)
    values = _values(dataset)
    names, given = _names(values, dataset), values.get("kpt_names")
    config = YoloConfig(names or [], bool(names), _keypoint_shape(values, dataset), values)
    dataset.has_names = bool(values.get("names"))
    for key, points in given.items() if isinstance(given, dict) else ():
        if (index := whole_number(key)) is not None and isinstance(points, list):
            config.keypoint_names[index] = list(map(str, points))
    entries = {split: _entries(values, split, dataset) for split in SPLITS}
    base = _base(values.get("path"), [e for listed in entries.values() for e in listed], dataset)
    for split, listed in entries.items():
        found = [(entry, _locate(entry, base, dataset)) for entry in listed]
        for entry, place in found:
            if place is None:
                # Training never opens `test`, and Roboflow names it whether or not it exists.
                if split != "test":
                    _bad(dataset, f"gives {_shown(entry)} for `{split}`, which does not exist")
                continue
            is_stripped = entry.startswith("../") and place == absolute_path(base / entry[3:])
            if is_stripped and isinstance(values[split], list) and split != "test":
                text = f"has {_shown(entry)} in a list, where Ultralytics does not drop the `../`"
                dataset.report("unportable_config", dataset.file, text)
            if is_folder(place):
                config.add_folder(split, place)
            else:
                config.images.setdefault(split, []).extend(_listed_images(place, base, dataset))
        is_empty = any(place for _, place in found) and not config.images.get(split)
        if is_empty and split != "test" and (not dataset.export or dataset.export.wants(split)):
            dataset.report("empty_split", dataset.file, f"has no images in `{split}`")
    return config


def _without_yaml(dataset: Dataset) -> YoloConfig:
    root = dataset.folder
    lines = read_text(dataset.file, limits.TABLE_BYTES).splitlines() if dataset.files else []
    names = [line.strip() for line in lines if line.strip()]
    config, dataset.has_names = YoloConfig(names, bool(names)), bool(names)
    if dataset.kind == "yolo":
        dataset.report("unportable_config", root / "data.yaml", "does not exist")
        for split, folder in image_folders(root):
            config.add_folder(split, folder)
    elif lists := _darknet_lists(dataset, len(names)):
        for split, file in lists:
            config.images.setdefault(split, []).extend(_listed_images(file, root, dataset))
        listed = {file for files in config.images.values() for file in files}
        for folder in sorted({Path(file).parent for file in listed}):
            for path in (p for p in children(folder) if is_image(p) and str(p) not in listed):
                dataset.report("unlisted_image", path, "is in no list", image=("", path.stem, 0))
    else:
        config.add_folder(None, root)
    return config


def _darknet_lists(dataset: Dataset, classes: int) -> list[tuple[str, Path]]:
    """The lists that `obj.data` names, or else those that are named for a split."""
    root = dataset.folder
    file = next((f for f in children(root) if f.suffix.lower() == ".data" and is_file(f)), None)
    lists = []
    for line in read_text(file, limits.YAML_BYTES).splitlines() if file else ():
        assert file
        key, _, value = (part.strip() for part in line.partition("="))
        if key == "classes" and classes and whole_number(value) != classes:
            text = f"has `classes = {value}`, and {dataset.file.name} has {classes} names"
            dataset.report("bad_config", file, text, blocking=True)
        elif is_split(key) and (split := split_named(key)):
            # Its paths start from wherever Darknet is run.
            if is_file(place := root / Path(value.replace("\\", "/")).name):
                lists.append((split, place))
            elif split != "test":
                text = f"gives {_shown(value)} for `{key}`, which does not exist"
                dataset.report("bad_config", file, text)
    return lists or split_lists(root)


def image_folders(root: Path) -> list[tuple[str | None, Path]]:
    """`images`, and each `<split>/images`."""
    places = [(None, root), *((s, f) for f in subfolders(root) if (s := split_named(f.name)))]
    return [(split, place / "images") for split, place in places if is_folder(place / "images")]


def names_file(folder: Path) -> Path | None:
    """The list of classes that LabelImg, Label Studio, CVAT or Darknet leave for a data.yaml."""
    files = (file for near in near_folders(folder) for file in children(near))
    named = (
        f
        for f in files
        if f.name.lower().endswith((".names", ".labels")) or f.name.lower() == "classes.txt"
    )
    return next(filter(is_file, named), None)


def label_path(image: Path) -> Path:
    """Where Ultralytics looks: the last `images` becomes `labels`, or else beside the image."""
    return label_folder(image.parent) / f"{image.stem}.txt"


def label_folder(images: Path, name: str = "labels") -> Path:
    return Path(
        f"{os.sep}{name}{os.sep}".join(f"{images}{os.sep}".rsplit(f"{os.sep}images{os.sep}", 1))
    )


def _bad(dataset: Dataset, text: str, blocking: bool = True) -> None:
    dataset.report("bad_config", dataset.file, text, blocking=blocking)


def _values(dataset: Dataset) -> dict[str, Any]:
    given = YamlFile.read(file := dataset.file).value
    if not isinstance(given, dict) or not any(field_name(key) in _KEYS[1:] for key in given):
        raise InputError(f"{file} is not a YOLO data.yaml: it has no `train`, `val` or `names`.")
    values = {key: None if value == "None" else value for key, value in given.items()}
    for key in given:
        meant = "val" if field_name(key) == "valid" else field_name(key)
        if meant in _KEYS and meant not in values:
            _bad(dataset, f"has `{key}`, which must be spelt `{meant}`", blocking=False)
            values[meant] = values[key]
    for key, kind, noun in (("path", str, "text in quotes"), ("flip_idx", list, "a list")):
        if values.get(key) is not None and not isinstance(values[key], kind):
            _bad(dataset, f"must give `{key}` as {noun}", blocking=False)
    if values.get("nc", 0) is None:
        _bad(dataset, "has `nc` with no number", blocking=False)
    if "val" not in values:
        values["val"] = values.get("validation")
    return values


def _names(values: dict[str, Any], dataset: Dataset) -> list[str] | None:
    names, count = values.get("names"), whole_number(values.get("nc"))
    if values.get("nc") is not None and (count is None or not 0 < count <= MOST_CLASSES):
        _bad(dataset, f"has `nc: {values['nc']}`, which is not a number of classes")
        count = None
    if names is None and count:
        return [f"class_{index}" for index in range(count)]
    if isinstance(names, dict):
        by_index = {whole_number(key): name for key, name in names.items()}
        if set(by_index) != set(range(len(names))):
            _bad(dataset, f"must number its {len(names)} `names` from 0 to {len(names) - 1}")
            return None
        names = [by_index[index] for index in range(len(names))]
    if not names or not isinstance(names, list):
        _bad(dataset, "needs `names`, as a list of the classes or as `0: name` lines")
        return None
    if count not in (None, len(names)):
        _bad(dataset, f"has `nc: {count}` and {len(names)} `names`")
    return ["" if name is None else str(name) for name in names]


def whole_number(value: Any) -> int | None:
    try:
        return int(float(value)) if float(value).is_integer() else None
    except (TypeError, ValueError, OverflowError):
        return None


def _keypoint_shape(values: dict[str, Any], dataset: Dataset) -> tuple[int, int] | None:
    match values.get("kpt_shape"):
        case None:
            return None
        case [int(count), int(numbers)] if count > 0 and numbers in (2, 3):
            flip = values.get("flip_idx")
        case other:
            text = f"has `kpt_shape: {other}`, and needs [keypoints, 2 or 3]"
            _bad(dataset, text)
            return None
    if not flip:
        dataset.report("no_flip_idx", dataset.file, "has `kpt_shape` and no `flip_idx`")
    elif not isinstance(flip, list) or len(flip) != count:
        _bad(dataset, f"needs {count} numbers in `flip_idx`")
    elif {whole_number(index) for index in flip} != set(range(count)):
        text = f"must have each number from 0 to {count - 1} once in `flip_idx`"
        dataset.report("bad_keypoints", dataset.file, text)
    else:
        dataset.flip = [(a, b) for a, b in enumerate(int(float(n)) for n in flip) if a < b]
    return count, numbers


def _entries(values: dict[str, Any], split: str, dataset: Dataset) -> list[str]:
    given = values.get(split)
    entries = given if isinstance(given, list) else [given] if given else []
    if not all(isinstance(entry, str) and "\0" not in entry for entry in entries):
        _bad(dataset, f"must give `{split}` as a path or a list of paths")
        return []
    if not entries and split != "test":
        _bad(dataset, f"has no `{split}`", blocking=False)
    return entries


def _base(given: Any, entries: list[str], dataset: Dataset) -> Path:
    """The folder that the splits are relative to."""
    if not given or not entries:
        return dataset.file.parent
    # Ultralytics takes a relative `path` from the current folder or from its own datasets folder.
    # Neither is known here, so try those from which it would work.
    path = str(given).replace("\\", "/")
    for start in (dataset.file.parent, *dataset.file.parents[1:3]):
        base = absolute_path(start / path)
        places = [
            absolute_path(base / e) for entry in entries for e in (entry, entry.removeprefix("../"))
        ]
        if any(is_folder(place) or is_file(place) for place in places):
            return base
    text = (
        "has a `path` that does not lead to its splits, so its own folder was used: remove `path`"
    )
    dataset.report("unportable_config", dataset.file, text)
    return dataset.file.parent


def _locate(entry: str, base: Path, dataset: Dataset) -> Path | None:
    def exact(text: str) -> list[Path]:
        return [
            absolute_path(base / text),
            absolute_path(base / text.removeprefix("../")),
        ]  # Roboflow's `../`

    for place in exact(entry):
        if is_folder(place) or is_file(place):
            return place
    # It may have been written on another machine: with backslashes, in another letter case, or
    # as a path whose start is different here.
    text = entry.replace("\\", "/")
    parts = text.strip("/").split("/")
    tails = [base.joinpath(*parts[start:]) for start in range(1, len(parts))]
    tails = [tail for tail in tails if split_named(tail.relative_to(base).as_posix())]
    for place in filter(None, map(Spellings().find, exact(text) + tails)):
        found = (
            f"gives {_shown(entry)}, which does not exist here; {dataset.name_of(place)} was used"
        )
        dataset.report("unportable_config", dataset.file, found)
        return absolute_path(place)
    return None


def _listed_images(listing: Path, base: Path, dataset: Dataset) -> list[str]:
    try:
        lines = read_text(listing).splitlines()
    except InputError:
        dataset.report(
            "unreadable_file", listing, "is not a list of images in UTF-8", blocking=True
        )
        return []
    images, unportable = [], []
    for line in filter(str.strip, lines):
        if not is_image(Path(line)):
            text = f"lists {_shown(line)}, which does not end in an image's suffix"
            dataset.report("missing_image", listing, text, blocking=True, image=("", line, 0))
            continue
        # Ultralytics starts `./` from the list, and other relative paths from the current folder.
        path, parts = (
            absolute_path(listing.parent / line),
            line.strip().replace("\\", "/").split("/"),
        )
        is_exact = line.startswith("./") or Path(line).is_absolute()
        if not (is_exact and is_file(path)):
            tails = ("/".join(parts[n:]) for n in range(1 if is_exact and parts[0] else len(parts)))
            places = (
                absolute_path(s / t) for t in tails for s in (listing.parent, base, base.parent)
            )
            if found := next(filter(is_file, places), None):
                path = found
                unportable.append(line)
        images.append(str(path))
    if unportable and dataset.kind != "darknet":
        text = f"has {len(unportable):,} line(s) such as {_shown(unportable[0])}, which must start"
        dataset.report(
            "unportable_config", listing, f"{text} with ./ and lead from the list's folder"
        )
    return images


def _shown(entry: str) -> str:
    """An entry in quotes. An absolute one loses its start, as outputs hold no absolute path."""
    tail = "/".join(entry.replace("\\", "/").split("/")[-2:])
    is_absolute = entry.startswith(("/", "\\", "~")) or entry[1:2] == ":"
    return f'".../{tail}"' if is_absolute else f'"{entry}"'
