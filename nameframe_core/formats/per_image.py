"""What Pascal VOC, KITTI and LabelMe share: a label file for each image, paired with it by name."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from nameframe_core.base.documents import read_text
from nameframe_core.base.errors import InputError
from nameframe_core.base.work import track
from nameframe_core.formats.folders import (
    IMAGE_FOLDERS,
    LABEL_FOLDERS,
    children,
    contains,
    files_under,
    folded,
    is_image,
    split_lists,
    split_named,
)
from nameframe_core.formats.records import IGNORED_CLASS, Dataset, Fault, Label, LabelledImage

# Fills an image from its file's text, and gives the image's path if that names one.
Parser = Callable[[LabelledImage, str], str | None]
_Key = tuple[str, ...]  # the folders that tell images apart, and the stem

# Folders of masks and of other sensors, whose files are named as the images are.
_NOT_IMAGES = re.compile(r"segmentation.*|masks?|depth|instance|semantic.*|image_[013]|prev_\d")


@dataclass(frozen=True)
class LabelFiles:
    suffix: str
    pattern: re.Pattern[bytes]  # that such a file holds

    def holds(self, file: Path) -> bool:
        return file.suffix.lower() == self.suffix and contains(file, self.pattern)


def read_per_image(
    kind: LabelFiles, parse: Parser, dataset: Dataset, workers: int | None
) -> Iterator[LabelledImage]:
    pairs, unpaired = _pairs(dataset, kind)
    splits, known = _Splits(dataset), {IGNORED_CLASS}
    for file, path in track(pairs, f"Reading {dataset.name}", len(pairs)):
        image, named = LabelledImage(path or file, "train", file, []), None
        try:
            named = parse(image, read_text(file))
        except (InputError, ValueError) as error:
            text = str(error).removeprefix(str(file)).rstrip(".").lstrip()
            image.faults.append(Fault("malformed_annotation", file, text, blocking=True))
        if path is None:
            name = Path((named or "").replace("\\", "/"))
            found = unpaired.pop((*_key(file, dataset)[:-1], folded(name.stem)), None)
            image.path = found or file.with_suffix(name.suffix if is_image(name) else ".png")
            if not found:
                image.faults.append(Fault("missing_image", file, "has no image", blocking=True))
        for label in image.labels or ():
            dataset.class_names += [label.class_name] * (label.class_name not in known)
            known.add(label.class_name)
        yield from splits.of(image)
    used = {path.parent for _, path in pairs if path}
    for path in unpaired.values():
        if path.parent in used or path.parent.name.lower() in IMAGE_FOLDERS:
            for image in splits.of(LabelledImage(path, "train", path.with_suffix(kind.suffix))):
                if image.split != "test":  # which often comes without its labels
                    text = "has no label file, so it counts as background"
                    image.faults.append(Fault("missing_label", path, text))
                yield image
    splits.report_unmet()


def number(text: Any, what: str) -> float:
    with suppress(TypeError, ValueError):
        if abs(value := float(text)) < 1e15:  # which no NaN is
            return value
    raise ValueError(f"needs a number for {what}, and has {text or ''!r:.30}")


def polygon_label(name: str, key: int, polygons: list[list[float]]) -> Label:
    xs, ys = ([value for polygon in polygons for value in polygon[n::2]] for n in (0, 1))
    box = min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys)
    return Label(name, box, key, polygons=polygons)


def _key(path: Path, dataset: Dataset) -> _Key:
    *folders, stem = map(folded, (*path.parent.parts[len(dataset.folder.parts) :], path.stem))
    return (*(f for f in folders if f not in IMAGE_FOLDERS and f not in LABEL_FOLDERS), stem)


def _is_among_labels(path: Path) -> bool:
    return path.parent.name.lower() in LABEL_FOLDERS


def _split_of(key: _Key) -> str | None:
    return split_named("/".join(key[:-1]))


def _pairs(
    dataset: Dataset, kind: LabelFiles
) -> tuple[list[tuple[Path, Path | None]], dict[_Key, Path]]:
    """Each label file with its image, and the images that are left."""
    images: dict[_Key, Path] = {}
    files = []
    # Masks may lie among the labels, under their images' names.
    for path in sorted(files_under(dataset.folder), key=_is_among_labels):
        key = _key(path, dataset)
        if path.suffix.lower() == kind.suffix:
            files.append((path, key))
        elif is_image(path) and not any(map(_NOT_IMAGES.fullmatch, key[:-1])):
            other = images.setdefault(key, path)
            if other != path and not _is_among_labels(path):
                text = f"has the name of {dataset.name_of(other)}, and labels fit only one of them"
                dataset.report("duplicate_id", path, text, blocking=True, image=("", path.stem, 1))
    files = [(file, key) for file, key in files if key in images or kind.holds(file)]
    paired = {file: images.pop(key, None) for file, key in files}
    # Where the folders differ, a stem that leaves no doubt will do.
    by_stem: dict[str, tuple[list[_Key], list[_Key]]] = defaultdict(lambda: ([], []))
    for key in images:
        by_stem[key[-1]][0].append(key)
    for _, key in files:
        by_stem[key[-1]][1].append(key)
    for file, key in files:
        theirs, ours = by_stem[key[-1]]
        is_sole = not paired[file] and len(theirs) == len(ours) == 1
        if is_sole and len({_split_of(key), _split_of(theirs[0])} - {None}) < 2:
            paired[file] = images.pop(theirs[0])
    return list(paired.items()), images


class _Splits:
    """The splits that `ImageSets` gives, or else those that folders are named for."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset, self._met = dataset, set[str]()
        self._listed: dict[str, dict[str, Path]] = defaultdict(dict)  # by name, then split
        sets = [f for f in children(dataset.folder) if f.name.lower() == "imagesets"]
        lists = next(filter(None, (split_lists(f / n) for f in sets for n in ("Main", ""))), [])
        lists.sort(key=lambda pair: pair[1].stem.lower() == "trainval")
        has_train = any(file.stem.lower() == "train" for _, file in lists)
        for split, file in lists:
            for line in filter(None, map(str.strip, read_text(file).splitlines())):
                path = Path(line.replace("\\", "/"))
                name = folded((path.with_suffix("") if is_image(path) else path).as_posix())
                if file.stem.lower() != "trainval" or not (has_train or name in self._listed):
                    self._listed[name][split] = file
        # KITTI numbers `testing` from 0 again, so its list must not claim what is in `training`.
        self._has_test_folder = any(f.name.lower() == "testing" for f in children(dataset.folder))

    def of(self, image: LabelledImage) -> Iterator[LabelledImage]:
        """The image, once in each split that has it."""
        key = _key(image.path, self._dataset)
        own = _split_of(key) or _split_of(_key(image.label_file, self._dataset))
        name = "/".join(key) if "/".join(key) in self._listed else key[-1]
        self._met.add(name)
        splits = [s for s in self._listed.get(name, ()) if s != "test" or not self._has_test_folder]
        if not self._listed or own == "test":
            splits = [own or "train"]
        if not splits:
            text = "is in none of the lists of ImageSets"
            self._dataset.report("unlisted_image", image.path, text, image=("", key[-1], 0))
        for split in splits:
            yield replace(image, split=split, faults=list(image.faults))

    def report_unmet(self) -> None:
        for name in sorted(self._listed.keys() - self._met):
            for split, file in self._listed[name].items():
                if split != "test":  # which is often left out of a copy
                    text = f'lists "{name}", which has no image and no labels'
                    self._dataset.report("missing_image", file, text, image=(split, name, 0))
