"""Read data.yaml as Ultralytics does, and find each split's images."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from nameframe_core.base import limits
from nameframe_core.base.documents import YamlFile, read_bytes
from nameframe_core.base.errors import InputError
from nameframe_core.base.files import read_file
from nameframe_core.base.settings import field_name
from nameframe_core.derive.validate.folders import (
    Spellings,
    files_under,
    is_file,
    is_folder,
    is_image,
    split_named,
    subfolders,
    tidy,
)
from nameframe_core.derive.validate.samples import SPLITS, Notes

_KEYS = ("path", *SPLITS, "validation", "names", "nc", "kpt_shape", "flip_idx")
_MOST_CLASSES = 100_000


@dataclass
class YoloConfig:
    names: list[str] | None = None  # None when they cannot be told
    keypoint_shape: tuple[int, int] | None = None
    images: dict[str, list[Path]] = field(default_factory=dict)
    folders: list[tuple[str, Path]] = field(default_factory=list)  # those taken whole, by split


def read_config(file: Path, wants_val: bool, notes: Notes) -> YoloConfig:
    values = _values(file, notes)
    config = YoloConfig(_names(values, file, notes), _keypoint_shape(values, file, notes))
    entries = {split: _entries(values, split, file, notes) for split in SPLITS}
    base = _base(
        values.get("path"), [e for listed in entries.values() for e in listed], file, notes
    )
    for split, listed in entries.items():
        found = [(entry, _locate(entry, base, file, notes)) for entry in listed]
        for entry, place in found:
            if place is None:
                # Training never opens `test`, and Roboflow names it whether or not it exists.
                if split != "test":
                    text = f"gives {_shown(entry)} for `{split}`, which does not exist"
                    notes.on_whole("bad_config", file, text)
            elif is_folder(place):
                _add_folder(config, split, place)
            else:
                config.images.setdefault(split, []).extend(_listed_images(place, base, notes))
        is_empty = any(place for _, place in found) and not config.images[split]
        if is_empty and (split == "train" or (split == "val" and wants_val)):
            notes.on_whole("empty_split", file, f"has no images in `{split}`")
    return config


def guess_config(root: Path, notes: Notes) -> YoloConfig:
    """The layout of a folder that has images and labels, and no data.yaml."""
    notes.on_whole("unportable_config", root / "data.yaml", "does not exist")
    config = YoloConfig()
    for folder in subfolders(root / "images") + subfolders(root):
        images = folder if folder.parent != root else folder / "images"
        if (split := split_named(folder.name)) and images.is_dir():
            _add_folder(config, split, images)
    if not config.images:
        _add_folder(config, "train", root / "images")
    for file in (root / "classes.txt", root / "labels/classes.txt"):
        if file.is_file():
            text = read_bytes(file, limits.TABLE_BYTES).decode("utf-8-sig", errors="replace")
            config.names = [line.strip() for line in text.splitlines() if line.strip()]
    return config


def label_path(image: Path) -> Path:
    """Where Ultralytics looks: the last `images` becomes `labels`, or else beside the image."""
    return label_folder(image.parent) / f"{image.stem}.txt"


def label_folder(images: Path) -> Path:
    return Path(
        f"{os.sep}labels{os.sep}".join(f"{images}{os.sep}".rsplit(f"{os.sep}images{os.sep}", 1))
    )


def _add_folder(config: YoloConfig, split: str, folder: Path) -> None:
    config.folders.append((split, folder))
    config.images.setdefault(split, []).extend(filter(is_image, files_under(folder)))


def _values(file: Path, notes: Notes) -> dict[str, Any]:
    given = YamlFile.read(file).value
    if not isinstance(given, dict) or not any(field_name(key) in _KEYS[1:] for key in given):
        raise InputError(f"{file} is not a YOLO data.yaml: it has no `train`, `val` or `names`.")
    values = {key: None if value == "None" else value for key, value in given.items()}
    for key in given:
        meant = "val" if field_name(key) == "valid" else field_name(key)
        if meant in _KEYS and meant not in values:
            notes.on_whole("bad_config", file, f"has `{key}`, which must be spelt `{meant}`")
            values[meant] = values[key]
    if "val" not in values:
        values["val"] = values.get("validation")
    return values


def _names(values: dict[str, Any], file: Path, notes: Notes) -> list[str] | None:
    def refuse(text: str) -> None:
        notes.on_whole("bad_config", file, text)

    names, count = values.get("names"), _whole(values.get("nc"))
    if values.get("nc") is not None and (count is None or not 0 < count <= _MOST_CLASSES):
        refuse(f"has `nc: {values['nc']}`, which is not a number of classes")
        count = None
    if names is None and count:
        return [f"class_{index}" for index in range(count)]
    if isinstance(names, dict):
        by_index = {_whole(key): name for key, name in names.items()}
        if set(by_index) != set(range(len(names))):
            refuse(f"must number its {len(names)} `names` from 0 to {len(names) - 1}")
            return None
        names = [by_index[index] for index in range(len(names))]
    if not names or not isinstance(names, list):
        refuse("needs `names`, as a list of the classes or as `0: name` lines")
        return None
    if count not in (None, len(names)):
        refuse(f"has `nc: {count}` and {len(names)} `names`")
    return ["" if name is None else str(name) for name in names]


def _whole(value: Any) -> int | None:
    try:
        return int(float(value)) if float(value).is_integer() else None
    except (TypeError, ValueError, OverflowError):
        return None


def _keypoint_shape(values: dict[str, Any], file: Path, notes: Notes) -> tuple[int, int] | None:
    match values.get("kpt_shape"):
        case None:
            return None
        case [int(count), int(numbers)] if count > 0 and numbers in (2, 3):
            flip = values.get("flip_idx")
        case other:
            text = f"has `kpt_shape: {other}`, and needs [keypoints, 2 or 3]"
            notes.on_whole("bad_config", file, text)
            return None
    if not flip:
        notes.on_whole("no_flip_idx", file, "has `kpt_shape` and no `flip_idx`")
    elif not isinstance(flip, list) or len(flip) != count:
        notes.on_whole("bad_config", file, f"needs {count} numbers in `flip_idx`")
    elif {_whole(index) for index in flip} != set(range(count)):
        text = f"must have each number from 0 to {count - 1} once in `flip_idx`"
        notes.on_whole("bad_keypoints", file, text)
    return count, numbers


def _entries(values: dict[str, Any], split: str, file: Path, notes: Notes) -> list[str]:
    given = values.get(split)
    entries = given if isinstance(given, list) else [given] if given else []
    if not all(isinstance(entry, str) and "\0" not in entry for entry in entries):
        notes.on_whole("bad_config", file, f"must give `{split}` as a path or a list of paths")
        return []
    if not entries and split != "test":
        notes.on_whole("bad_config", file, f"has no `{split}`")
    return entries


def _base(given: Any, entries: list[str], file: Path, notes: Notes) -> Path:
    """The folder that the splits are relative to."""
    if not given:
        return file.parent
    # Ultralytics takes a relative `path` from the current folder or from its own datasets folder.
    # Neither is known here, so try those from which it would work.
    path = str(given).replace("\\", "/")
    for start in (file.parent, *file.parents[1:3]):
        base = tidy(start / path)
        if any(is_folder(base / entry) or is_file(base / entry) for entry in entries):
            return base
    if _is_absolute(path):
        text = "has a `path` that does not exist here, so its own folder was used: remove `path`"
        notes.on_whole("unportable_config", file, text)
    return file.parent


def _locate(entry: str, base: Path, file: Path, notes: Notes) -> Path | None:
    def exact(text: str) -> list[Path]:
        return [tidy(base / text), tidy(base / text.removeprefix("../"))]  # Roboflow's `../`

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
        found = f"gives {_shown(entry)}, which does not exist here; {notes.name(place)} was used"
        notes.on_whole("unportable_config", file, found)
        return tidy(place)
    return None


def _listed_images(listing: Path, base: Path, notes: Notes) -> list[Path]:
    try:
        lines = read_file(listing).decode("utf-8-sig").splitlines()
    except (OSError, ValueError):
        notes.on_whole("unreadable_file", listing, "is not a list of images in UTF-8")
        return []
    images = []
    for line in filter(str.strip, lines):
        places = [tidy(start / line) for start in (listing.parent, base, base.parent)]
        if is_image(places[0]):
            images.append(next(filter(is_file, places), places[0]))
        else:
            text = f"lists {_shown(line)}, which does not end in an image's suffix"
            notes.on_stray("missing_image", listing, text, ("", line, 0))
    return images


def _is_absolute(path: str) -> bool:
    return path.startswith(("/", "\\", "~")) or path[1:2] == ":"


def _shown(entry: str) -> str:
    """An entry in quotes. An absolute one loses its start, as outputs hold no absolute path."""
    tail = "/".join(entry.replace("\\", "/").split("/")[-2:])
    return f'".../{tail}"' if _is_absolute(entry) else f'"{entry}"'
