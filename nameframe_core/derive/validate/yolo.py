"""Read a YOLO dataset of boxes, polygons or keypoints, and check its integrity."""

from pathlib import Path

import numpy as np

from nameframe_core.base import limits
from nameframe_core.base.files import read_file
from nameframe_core.base.work import track
from nameframe_core.derive.validate.discover import Source
from nameframe_core.derive.validate.export import Export
from nameframe_core.derive.validate.folders import Spellings, files_under, is_file, is_image
from nameframe_core.derive.validate.pictures import Pictures
from nameframe_core.derive.validate.quality import keypoint_fault
from nameframe_core.derive.validate.samples import Format, Notes, Sample, note_picture
from nameframe_core.derive.validate.yolo_config import (
    YoloConfig,
    guess_config,
    label_folder,
    label_path,
    read_config,
)
from nameframe_core.derive.validate.yolo_labels import Rows, read_rows

_SMALLEST_SIDE_PX = 10
_ENCODINGS = ("AVIF", "BMP", "JPEG", "JPEG2000", "MPO", "PNG", "TIFF", "WEBP")
_NOT_LABELS = ("classes", "labels", "readme", "license", "train", "val", "valid", "test")


def read_yolo(source: Source, export: Export | None, pictures: Pictures, notes: Notes) -> Format:
    if source.files:
        file = source.files[0]
        config = read_config(file, export is None or export.wants_val, notes)
    else:
        file, config = source.folder / "images", guess_config(source.folder, notes)
    dataset = Format(source.name, "yolo", file, config.names or [])
    _read_images(dataset, config, pictures, notes)
    spellings, explained = Spellings(), set()
    by_shape: dict[bool, list[Sample]] = {False: [], True: []}
    for sample in track(dataset.samples, f"Reading {source.name} labels", len(dataset.samples)):
        if not is_file(sample.label_file):
            explained.add(_note_missing(sample, export is not None, spellings, notes))
        elif (rows := _read_labels(sample, config, notes)).lines and sample.sound:
            by_shape[rows.polygons > 0].append(sample)
            if export and rows.polygons:  # ours run through the centres of the outermost pixels
                sample.set_labels(sample.classes, np.add(sample.boxes_xywh, (-0.5, -0.5, 1, 1)))
    _check_shapes(by_shape[False], by_shape[True], notes)
    _check_orphans(dataset, config, explained, notes)
    _check_links(config, notes)
    if config.names is None:
        count = max((int(s.classes.max(initial=-1)) for s in dataset.samples), default=-1) + 1
        dataset.class_names = [f"class_{index}" for index in range(count)]
    return dataset


def _read_images(dataset: Format, config: YoloConfig, pictures: Pictures, notes: Notes) -> None:
    """Takes them out of `config`, whose paths would outweigh the samples."""
    listed = {split: list(map(str, config.images.pop(split))) for split in list(config.images)}
    files = [file for files in listed.values() for file in files]
    read = iter(pictures.read(files, f"Reading {dataset.name} images"))
    for split, files in listed.items():
        for path in map(Path, files):
            _check_picture(dataset.add(split, path, next(read), label_path(path)), notes)


def _check_picture(sample: Sample, notes: Notes) -> None:
    note_picture(sample, notes)
    size = sample.size_wh = sample.picture.upright_wh
    if size and min(size) < _SMALLEST_SIDE_PX:
        notes.on_image("small_image", sample, f"is {size[0]} x {size[1]} pixels")
        sample.sound = False
    elif size and sample.picture.encoding not in _ENCODINGS:
        text = f"holds a {sample.picture.encoding} image, which Ultralytics does not read"
        notes.on_image("corrupt_image", sample, text)
        sample.sound = False


def _note_missing(sample: Sample, is_ours: bool, spellings: Spellings, notes: Notes) -> Path | None:
    """Report an image that has no label file. Gives the file that was meant for it, if any."""
    wanted, image = sample.label_file, sample.path
    guesses = (
        wanted,
        wanted.with_name(f"{image.name}.txt"),
        wanted.with_name(f"{wanted.name}.txt"),
        image.with_suffix(".txt"),
        label_path(Path(*("images" if p.lower() == "images" else p for p in image.parts))),
    )
    meant = next(filter(None, map(spellings.find, guesses)), None)
    if meant and is_file(meant):
        text = f"has its labels in {notes.name(meant)}, and Ultralytics reads {notes.name(wanted)}"
        notes.on_image("lost_labels", sample, text)
    elif is_ours or meant:  # every image that we export has a label file
        notes.on_image("lost_labels", sample, "is missing", wanted)
    else:
        notes.on_image("missing_label", sample, "has no label file, so it counts as background")
        return None
    sample.sound = False
    return meant


def _read_labels(sample: Sample, config: YoloConfig, notes: Notes) -> Rows:
    try:
        data = read_file(sample.label_file, limits.TABLE_BYTES)
        rows = read_rows(data, len(config.names) if config.names else None, config.keypoint_shape)
    except OSError as error:
        rows = Rows(fault=("malformed_label", f"cannot be read: {error.strerror}"))
    size = np.array(sample.size_wh or (1, 1))
    sample.set_labels(rows.classes, np.reshape(rows.boxes_xywh, (-1, 2)) * size)
    if rows.fault:
        notes.on_image(rows.fault[0], sample, rows.fault[1], sample.label_file, tuple(rows.faulty))
        sample.sound = False
    elif sample.size_wh:
        for index, points in enumerate(rows.keypoints):
            # With no flags, the custom is to put an absent keypoint at the origin.
            flags = points[:, 2] if points.shape[1] == 3 else np.where(points.max(axis=1) > 0, 2, 0)
            box = sample.boxes_xywh[index]
            if fault := keypoint_fault(points[:, :2] * size, flags, box, sample.size_wh):
                text = f":{rows.lines[index]} {fault[1]}"
                notes.on_image(fault[0], sample, text, sample.label_file, (index,))
    return rows


def _check_shapes(with_boxes: list[Sample], with_polygons: list[Sample], notes: Notes) -> None:
    """Within a split, either every file holds polygons or none does."""
    for split in sorted({s.split for s in with_boxes} & {s.split for s in with_polygons}):
        boxes, polygons = ([s for s in g if s.split == split] for g in (with_boxes, with_polygons))
        if len(boxes) <= len(polygons):
            odd, text = boxes, f"holds boxes, and {len(polygons):,} files of {split} hold polygons"
        else:
            odd, text = polygons, f"holds polygons, and {len(boxes):,} files of {split} hold boxes"
        for sample in odd:
            notes.on_image("mixed_labels", sample, text, sample.label_file)


def _check_links(config: YoloConfig, notes: Notes) -> None:
    """Ultralytics follows a link to a split's folder before it works out where the labels are."""
    for _, folder in config.folders:
        meant, searched = label_folder(folder), label_folder(folder.resolve())
        if any(meant.glob("**/*.txt")) and not any(searched.glob("**/*.txt")):
            text = "is reached by a link, and Ultralytics looks for its labels where that leads"
            notes.on_whole("lost_labels", folder, text)


def _check_orphans(
    dataset: Format, config: YoloConfig, explained: set[Path | None], notes: Notes
) -> None:
    seen = {*map(str, filter(None, explained)), *(sample.labels for sample in dataset.samples)}
    for split, folder in config.folders:
        orphans = [
            file
            for file in files_under(label_folder(folder))
            if file.suffix.lower() == ".txt"
            and str(file) not in seen
            and file.name.lower().partition(".")[0] not in _NOT_LABELS
            and is_file(file)
            and file.stat().st_size
        ]
        seen.update(map(str, orphans))
        others = [f for f in files_under(folder) if not is_image(f)] if orphans else []
        unread = {label_path(f): f for f in others if f.suffix.lower() != ".txt"}
        for file in orphans:
            text = "has no image"
            if file in unread:
                text = f"belongs to {unread[file].name}, whose suffix Ultralytics passes over"
            notes.on_stray("orphan_label", file, text, (split, file.stem, 0))
