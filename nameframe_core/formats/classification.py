"""Read classification folders: `<split>/<class>/`, or the classes' folders alone."""

from collections.abc import Iterator
from pathlib import Path

from nameframe_core.base.work import track
from nameframe_core.formats.folders import (
    IMAGE_FOLDERS,
    LABEL_FOLDERS,
    children,
    files_under,
    is_image,
    is_split,
    split_named,
    subfolders,
)
from nameframe_core.formats.records import SPLITS, Dataset, LabelledImage

_DATA_SUFFIXES = (".json", ".npy", ".exr", ".hdf5")
_NO_CLASSES = (*IMAGE_FOLDERS, *LABEL_FOLDERS, "mask", "masks", "depth", "frames")


def is_classification(root: Path) -> bool:
    folders = [folder for _, place in _splits(root) for folder in subfolders(place)]
    names = {folder.name.lower() for folder in folders if not is_split(folder.name)}
    if len(names) < 2 or not names.isdisjoint(_NO_CLASSES):
        return False
    return 2 * sum(map(_is_class, folders)) > len(folders)


def _is_class(folder: Path) -> bool:
    """A simulator's sequence has images too, and their data beside them."""
    files = children(folder)
    return any(map(is_image, files)) and not any(f.suffix.lower() in _DATA_SUFFIXES for f in files)


def read_classification(dataset: Dataset, workers: int | None) -> Iterator[LabelledImage]:
    for split, place in _splits(dataset.folder):
        for path in filter(is_image, children(place) if split != "test" else ()):
            text = "is in the folder of no class"
            dataset.report("unlisted_image", path, text, image=(split, path.stem, 0))
        folders, count = subfolders(place), 0
        for folder in track(folders, f"Reading {split}", len(folders)):
            dataset.class_names += [folder.name] * (folder.name not in dataset.class_names)
            for path in filter(is_image, files_under(folder)):
                count += 1
                yield LabelledImage(path, split, folder, (), tags=[folder.name])
        if not count and split != "test":
            dataset.report("empty_split", place, "has no images in the folder of any class")


def _splits(root: Path) -> list[tuple[str, Path]]:
    found = [(split_named(f.name) or "train", f) for f in subfolders(root) if is_split(f.name)]
    if not any(subfolders(folder) for _, folder in found):  # a class may be named `train`
        return [("train", root)]
    return sorted(found, key=lambda pair: SPLITS.index(pair[0]))
