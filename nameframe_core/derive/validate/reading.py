"""Read each format of a dataset, open its images, and check each image on its own."""

from collections import Counter

import numpy as np

from nameframe_core.base.errors import InputError
from nameframe_core.derive.similar.signature_cache import signature_of
from nameframe_core.derive.similar.spill import Spill
from nameframe_core.derive.validate.checks import CHECKS
from nameframe_core.derive.validate.index import DatasetIndex, FaultLog
from nameframe_core.derive.validate.quality import label_faults
from nameframe_core.formats.discovery import Layout
from nameframe_core.formats.images import ImageInspector
from nameframe_core.formats.records import WITHOUT_BOXES, Dataset, Fault, LabelledImage, inspected

_ULTRALYTICS = ("yolo", "yolo-semantic", "classification")
_SMALLEST_SIDE_PX = 10
_ULTRALYTICS_ENCODINGS = ("AVIF", "BMP", "JPEG", "JPEG2000", "MPO", "PNG", "TIFF", "WEBP")


def read_all(layout: Layout, log: FaultLog, workers: int) -> list[DatasetIndex]:
    """The formats that hold any image, with the one that says most about its boxes first."""
    labels_only = bool(layout.export and layout.export.labels_only)
    spill, found, errors = Spill(), [], []
    inspect = ImageInspector(lambda *image: spill.keep(signature_of(*image)), not labels_only)
    for dataset in layout.datasets:
        try:
            found.append(_read(dataset, inspect, log, workers))
        except InputError as error:
            errors.append(error)
        for fault in dataset.faults:
            log.add(fault)
    found = [each for each in found if each.samples]
    if errors and not found:
        raise errors[0]
    for name in layout.absent:
        log.on_whole("unreadable_file", layout.root / name, "is in dataset.json, and is missing")
    if not layout.datasets and not layout.absent:
        text = f"holds only formats that are not graded: {', '.join(layout.not_graded)}"
        log.on_whole("nothing_graded", layout.root, text)
    if labels_only:
        log.on_whole("labels_only", layout.root / "dataset.json", "was exported without images")
    return sorted(found, key=lambda each: (each.kind in WITHOUT_BOXES, each.name == "yolo-pose"))


def _read(dataset: Dataset, inspect: ImageInspector, log: FaultLog, workers: int) -> DatasetIndex:
    index, ids = DatasetIndex(dataset.name, dataset.kind, dataset.file), dict[str, int]()
    for image in inspected(dataset.images(workers), inspect, workers):
        for name in dataset.class_names[len(ids) :]:
            ids.setdefault(name, len(ids))
        kept = {row: label for row, label in enumerate(image.labels or ()) if not label.crowd}
        names = [label.class_name for label in kept.values()] or image.tags
        boxes = np.array([label.box for label in kept.values()], float).reshape(-1, 4)
        if dataset.export and dataset.kind == "yolo" and any(n.polygons for n in kept.values()):
            boxes += (-0.5, -0.5, 1, 1)  # our polygons run through the outermost pixels' centres
        sample = index.add(image.split, image.path, image.info, image.label_file)
        sample.set_labels([ids.get(name, -1) for name in names], boxes)
        faults = image.faults + (_ultralytics_faults(image) if dataset.kind in _ULTRALYTICS else [])
        sample.size_wh = image.size_wh
        sample.valid = not any(CHECKS[fault.check].loses_data for fault in faults)
        places = {row: place for place, row in enumerate(kept)}
        for fault in faults:
            rows = tuple(places[row] for row in fault.rows if row in places)
            log.add(fault._replace(rows=rows), sample)
        if sample.valid and kept:
            for fault in label_faults(image, list(kept.values()), boxes):
                log.add(fault, sample)
    index.file, index.class_names = dataset.file, list(dict.fromkeys(dataset.class_names))
    for name, count in Counter(dataset.class_names).items():
        if count > 1 or not name.strip():
            log.on_whole("class_names", index.file, f'has {count} class(es) named "{name}"')
    return index


def _ultralytics_faults(image: LabelledImage) -> list[Fault]:
    size, encoding = image.size_wh, image.info.encoding
    if size and min(size) < _SMALLEST_SIDE_PX:
        return [Fault("small_image", image.path, f"is {size[0]} x {size[1]} pixels")]
    if size and encoding not in _ULTRALYTICS_ENCODINGS:
        text = f"holds a {encoding} image, which Ultralytics does not read"
        return [Fault("corrupt_image", image.path, text)]
    return []
