"""Read another trainer's detections: COCO results, or what Ultralytics saves."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
from pycocotools import mask

from nameframe_core.base import limits
from nameframe_core.base.documents import read_json, read_text
from nameframe_core.base.errors import InputError
from nameframe_core.derive.evaluate.truth import Truth
from nameframe_core.derive.scoring import Boxes
from nameframe_core.formats.coco.stream import id_text, is_number

_JSON, _TEXT_FOLDER = "predictions.json", "labels"
_SURE = 0.25


@dataclass(frozen=True)
class _Row:
    where: str
    image: str  # an id or a stem
    is_named: bool  # `image` can only be a stem
    category: str
    box: Sequence[float]
    score: float
    is_relative: bool = False


def read_predictions(
    path: Path, truth: Truth, names: Sequence[str]
) -> tuple[list[Boxes], list[str]]:
    """For each image, and notes. `names` are the detector's classes, in the order of its ids."""
    path = next((path / name for name in (_JSON, _TEXT_FOLDER) if (path / name).exists()), path)
    is_text = path.is_dir() or path.suffix.lower() == ".txt"
    rows = list(_text_rows(path) if is_text else _json_rows(path))
    if not rows:
        return [Boxes.of([], []) for _ in truth.images], [f"{path.name} holds no detection."]
    ways = _image_numbers(rows, truth)
    by_order = bool(names) or not truth.coco or rows[0].is_named or ways[0][0] == "stem"
    classes = (
        _classes_by_order(rows, truth, names, is_text) if by_order else _classes_by_id(rows, truth)
    )
    found, *others = (_boxes(rows, numbers, classes, truth) for _, numbers in ways)
    right, placed = _hits(found, truth)

    def is_better(other: list[Boxes]) -> bool:
        return _hits(other, truth)[1] > 2 * placed + 5

    if any(map(is_better, others)):
        raise InputError(
            f"{path}: each `image_id` is one image's id and the name of another, and the "
            "boxes fit the names. Give the ids, or add `file_name` to each detection."
        )
    if not is_text and is_better(
        [Boxes.from_corners(b.xywh, b.classes, scores=b.scores) for b in found]
    ):
        raise InputError(
            f"{path} gives each `bbox` as two corners. COCO's is [x, y, width, height]."
        )
    if placed >= 10 and right < 0.05 * placed:
        raise InputError(
            f"{path}: {placed - right:,} of the {placed:,} confident boxes that lie on a label "
            "have another class, so the detector numbers its classes differently. Give their "
            "names, in its order, with --classes."
        )
    unknown = sorted(name for name in names if truth.number(name) is None)
    return found, [f"The dataset has no class {', '.join(unknown)}."] * bool(unknown)


def _json_rows(path: Path) -> Iterator[_Row]:
    content = read_json(path, limits.COCO_BYTES)
    listed = content.get("annotations") if isinstance(content, dict) else content
    if not isinstance(listed, list):
        raise InputError(f"{path} is no list of detections, as COCO's results are.")
    own = content.get("images", ()) if isinstance(content, dict) else ()
    files = {id_text(i.get("id")): i.get("file_name") for i in own if isinstance(i, dict)}
    largest = 0.0
    for number, entry in enumerate(listed, 1):
        where = f"{path}: detection {number:,}"
        for key in ("image_id", "category_id", "bbox", "score"):
            if not isinstance(entry, dict) or entry.get(key) is None:
                raise InputError(f"{where} has no `{key}`.")
        box, score = entry["bbox"], entry["score"]
        if not (isinstance(box, list) and len(box) == 4 and all(map(is_number, [*box, score]))):
            raise InputError(f"{where} needs four numbers as its `bbox`, and one as its `score`.")
        if min(box[2:]) < 0:
            raise InputError(f"{where} has a negative size. A `bbox` is [x, y, width, height].")
        name = entry.get("file_name") or files.get(id_text(entry["image_id"]))
        image = PureWindowsPath(str(name)).stem if name else id_text(entry["image_id"])
        largest = max(largest, *box)
        yield _Row(where, image, bool(name), id_text(entry["category_id"]), box, score)
    if 0 < largest <= 1.01:
        raise InputError(f"{path} gives each `bbox` in fractions of the image. Give pixels.")


def _text_rows(path: Path) -> Iterator[_Row]:
    files = (
        sorted(f for f in path.iterdir() if f.suffix.lower() == ".txt") if path.is_dir() else [path]
    )
    if not files:
        raise InputError(f"{path} holds neither {_JSON} nor a text file for each image.")
    for file in files:
        for number, line in enumerate(read_text(file, limits.TABLE_BYTES).splitlines(), 1):
            if not (words := line.split()):
                continue
            try:
                kind, x, y, w, h, score = values = list(map(float, words))
                if not (
                    all(map(math.isfinite, values))
                    and 0 <= min(w, h, score) <= max(w, h, score) <= 1.01
                ):
                    raise ValueError
            except ValueError:
                raise InputError(
                    f"{file}:{number} is not a class, a box in fractions and a confidence. Save "
                    "boxes with save_txt and save_conf, or give --predictions a predictions.json."
                ) from None
            box = x - w / 2, y - h / 2, w, h
            yield _Row(f"{file}:{number}", file.stem, True, f"{kind:g}", box, score, True)


def _image_numbers(rows: list[_Row], truth: Truth) -> list[tuple[str, dict[str, int]]]:
    """Each way in which all the rows name images of the split. COCO's own comes first."""
    stems = [image.path.stem for image in truth.images]
    # Ultralytics writes a stem that is all digits as a number.
    as_numbers = {str(int(stem)): n for n, stem in enumerate(stems) if stem.isdecimal()}
    ways = [("stem", as_numbers | {stem: n for n, stem in enumerate(stems)})]
    if len(set(stems)) < len(stems) and (rows[0].is_named or not truth.coco):
        raise InputError(f"Two images of {truth.dataset.root} share a name. Give COCO's ids.")
    if truth.coco and not rows[0].is_named:
        ways.insert(0, ("id", {id_text(image.key): n for n, image in enumerate(truth.images)}))
    if whole := [way for way in ways if all(row.image in way[1] for row in rows)]:
        return whole
    best = max((known for _, known in ways), key=lambda known: sum(r.image in known for r in rows))
    row = next(row for row in rows if row.image not in best)
    raise InputError(
        f"{row.where} is for the image {row.image!r:.60}, which is not in "
        f"{truth.images[0].split}. Predict on that split of this dataset, or give --split."
    )


def _classes_by_id(rows: list[_Row], truth: Truth) -> Callable[[str], int | None]:
    listed = (c for content in truth.coco.values() for c in content.get("categories", ()))
    known = {id_text(each["id"]): truth.number(str(each.get("name"))) for each in listed}
    for row in (row for row in rows if row.category not in known):
        raise InputError(
            f"{row.where} has the category {row.category!r:.40}, and the dataset's ids are "
            f"{', '.join(known):.200}. If the detector has its own, name them with --classes."
        )
    return known.__getitem__


def _classes_by_order(
    rows: list[_Row], truth: Truth, names: Sequence[str], from_zero: bool
) -> Callable[[str], int | None]:
    """Ultralytics counts from 1 in JSON, and once counted from 0."""
    first = 0 if from_zero or any(row.category == "0" for row in rows) else 1
    known = {str(n): truth.number(name) for n, name in enumerate(names or truth.classes, first)}
    for row in (row for row in rows if row.category not in known):
        raise InputError(
            f"{row.where} has the class {row.category!r:.40}, and there are {len(known)}, counted "
            f"from {first}. Name the detector's classes, in its order, with --classes."
        )
    return known.__getitem__


def _boxes(
    rows: list[_Row], numbers: dict[str, int], classes: Callable[[str], int | None], truth: Truth
) -> list[Boxes]:
    by_image: list[list[Any]] = [[] for _ in truth.images]
    for row in rows:
        if (kind := classes(row.category)) is not None:
            by_image[numbers[row.image]].append([*row.box, kind, row.score])
    found = []
    for image, own in zip(truth.images, by_image, strict=True):
        table = np.reshape(own, (-1, 6))
        boxes = Boxes.of(table[:, :4], table[:, 4], scores=table[:, 5])
        zoom = np.tile(image.size_wh or (1, 1), 2) if rows[0].is_relative else 1
        found.append(replace(boxes, xywh=boxes.xywh * zoom))
    return found


def overlaps(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The IoU of each box with each other one."""
    return np.reshape(mask.iou(a, b, [0] * len(b)) if len(a) and len(b) else [], (len(a), len(b)))


def _hits(found: list[Boxes], truth: Truth) -> tuple[int, int]:
    """How many confident boxes lie on a label of their class, and how many on any."""
    right = placed = 0
    for own, labels in zip(found, truth.boxes, strict=True):
        sure = own.scores >= _SURE
        on = overlaps(own.xywh[sure], labels.xywh) >= 0.5
        right += int((on & (own.classes[sure, None] == labels.classes)).any(axis=1).sum())
        placed += int(on.any(axis=1).sum())
    return right, placed
