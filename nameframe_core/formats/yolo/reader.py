"""Read a YOLO dataset of boxes, polygons or keypoints, with what Ultralytics would lose of it."""

from collections.abc import Iterator
from pathlib import Path

from nameframe_core.base.work import track
from nameframe_core.formats.folders import Spellings, files_under, is_file, is_image, split_named
from nameframe_core.formats.records import Dataset, Fault, LabelledImage
from nameframe_core.formats.yolo.config import (
    YOLO_FILES,
    YoloConfig,
    label_folder,
    label_path,
    read_config,
)
from nameframe_core.formats.yolo.rows import read_rows

_Listed = tuple[str, str]  # a split and a file

_IMAGES = ("images", "jpegimages")
_NOT_LABELS = ("classes", "labels", "readme", "license", "train", "val", "valid", "test")


def read_yolo(dataset: Dataset, workers: int | None) -> Iterator[LabelledImage]:
    config, spellings, seen = read_config(dataset), Spellings(), set()
    dataset.class_names = config.names
    by_shape: tuple[list[_Listed], list[_Listed]] = [], []  # with boxes, and with polygons
    listed = [(split, file) for split, files in config.images.items() for file in files]
    for split, file in track(listed, f"Reading {dataset.name}", len(listed)):
        image = LabelledImage(path := Path(file), split, label_path(path), normalised=True)
        if is_file(image.label_file) or _find_labels(image, dataset, spellings):
            read_rows(image, config)
        seen.add(str(image.label_file))
        if image.labels and not image.faults:
            by_shape[bool(image.labels[0].polygons)].append((split, str(image.label_file)))
        yield image
    _check_shapes(dataset, *by_shape)
    _check_folders(dataset, config, seen)


def _find_labels(image: LabelledImage, dataset: Dataset, spellings: Spellings) -> bool:
    """Look for a label file that is not where Ultralytics reads it."""
    wanted, path = image.label_file, image.path
    lowered = label_path(Path(*("images" if p.lower() in _IMAGES else p for p in path.parts)))
    places = (wanted, path.with_suffix(".txt"), lowered)
    guesses = (
        p.with_name(n) for p in places for n in (p.name, f"{path.name}.txt", f"{p.name}.txt")
    )
    meant = next(filter(None, map(spellings.find, guesses)), None)
    if meant and is_file(meant):
        image.label_file, found, read = meant, dataset.name_of(meant), dataset.name_of(wanted)
        if dataset.kind == "yolo":
            text = f"has its labels in {found}, and Ultralytics reads {read}"
            image.faults.append(Fault("lost_labels", path, text))
        return True
    if dataset.export or meant:  # every image that we export has a label file
        image.faults.append(Fault("lost_labels", wanted, "is missing", blocking=True))
    else:
        text = "has no label file, so it counts as background"
        image.faults.append(Fault("missing_label", path, text))
    return False


def _check_shapes(dataset: Dataset, boxes: list[_Listed], polygons: list[_Listed]) -> None:
    """Only a detector trains on both. Nothing says what a dataset is for, unless we wrote it."""
    if len(boxes) <= len(polygons):
        odd, text = boxes, f"holds boxes, and {len(polygons):,} files hold polygons"
    else:
        odd, text = polygons, f"holds polygons, and {len(boxes):,} files hold boxes"
    check = "lost_labels" if dataset.export and odd is boxes else "mixed_labels"
    for split, file in odd:
        dataset.report(check, Path(file), text, image=(split, Path(file).stem, 0))


def _check_folders(dataset: Dataset, config: YoloConfig, seen: set[str]) -> None:
    """Report the label files that no image leads to."""
    for split, folder in config.folders:
        # Ultralytics follows a link to a split's folder before it works out where the labels are.
        labels, searched = label_folder(folder), label_folder(folder.resolve())
        if any(labels.glob("**/*.txt")) and not any(searched.glob("**/*.txt")):
            text = "is reached by a link, and Ultralytics looks for its labels where that leads"
            dataset.report("lost_labels", folder, text)
        orphans = [
            file
            for file in files_under(labels)
            if file.suffix.lower() == ".txt"
            and str(file) not in seen
            and file.name.lower().partition(".")[0] not in _NOT_LABELS
            and is_file(file)
            and (YOLO_FILES.holds(file) if dataset.kind == "darknet" else file.stat().st_size)
        ]
        seen.update(map(str, orphans))
        others = [f for f in files_under(folder) if not is_image(f)] if orphans else []
        unread = {label_path(f): f for f in others if f.suffix.lower() != ".txt"}
        for file in orphans:
            text = "has no image"
            if file in unread:
                text = f"belongs to {unread[file].name}, whose suffix Ultralytics passes over"
            own = split or split_named(dataset.name_of(file.parent)) or "train"
            dataset.report("orphan_label", file, text, image=(own, file.stem, 0))
