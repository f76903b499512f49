"""The records that every reader gives: a dataset, its labelled images, and their faults."""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import cycle
from operator import mul
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nameframe_core.base.errors import InputError
from nameframe_core.base.names import printable
from nameframe_core.base.work import ordered_map
from nameframe_core.dump.rle import decode_mask, encode_patch, mask_area
from nameframe_core.formats.images import ImageInfo, ImageInspector, Size
from nameframe_core.formats.provenance import Export

SPLITS = ("train", "val", "test")
UNKNOWN_CLASS = "?"
IGNORED_CLASS = "DontCare"  # a region that is not scored, for any class
WITHOUT_BOXES = ("semantic", "yolo-semantic", "classification")  # kinds of dataset

Box = tuple[float, float, float, float]  # left, top, width, height
ImageKey = tuple[str, str, int]  # split, stem, and a count of repeats: the same in every format


class Label(NamedTuple):
    class_name: str
    box: Box
    key: Any = None  # its line or its id in the label file
    crowd: bool = False
    polygons: Sequence[Sequence[float]] = ()  # each is x, y, x, y, ...
    rle: str | list[int] | None = None
    area: float | None = None  # if its file states one
    keypoints: Mapping[str, Sequence[float]] = {}  # x, y and visibility, by name
    amodal_box: Box | None = None  # with its hidden parts, if its file states that

    def rings(self) -> list[np.ndarray]:
        """The polygons, as rows of x and y."""
        return [np.array(polygon, float).reshape(-1, 2) for polygon in self.polygons]

    def points(self, names: Sequence[str], size_wh: Size) -> list[list[float]]:
        """x, y and visibility for each of `names`. Zeros for one that is not in the image."""
        found = (self.keypoints.get(name, (0, 0, 0)) for name in names)
        return [
            [x, y, state] if state and 0 <= x <= size_wh[0] and 0 <= y <= size_wh[1] else [0, 0, 0]
            for x, y, state in found
        ]

    def covered(self, size_wh: Size) -> float:
        """The area that its file states, or else that of its mask, or else that of its box."""
        if self.area or self.rle is not None:
            return self.area or mask_area((), self.rle, size_wh)
        return mask_area(self.polygons, None, size_wh) or self.box[2] * self.box[3]

    def clipped(self, size_wh: Size) -> "Label | None":
        """With its box cut to the image. None if it has no area there."""
        x, y, w, h = self.box
        (left, top), (right, bottom) = np.clip([(x, y), (x + w, y + h)], 0, size_wh).tolist()
        if right <= left or bottom <= top:
            return None
        return self._replace(box=(left, top, right - left, bottom - top))

    def scaled(self, across: int, down: int) -> "Label":
        """From shares of the image's sides to pixels. No format has amodal boxes as shares."""
        name, (x, y, w, h), key, crowd, polygons, rle, area, points, _ = self
        left, top = x * across, y * down
        box = left, top, (x + w) * across - left, (y + h) * down - top
        if polygons:
            polygons = [list(map(mul, each, cycle((across, down)))) for each in polygons]
        if points:
            points = {name: (x * across, y * down, v) for name, (x, y, v) in points.items()}
        return Label(name, box, key, crowd, polygons, rle, area, points)

    def upright(self, info: ImageInfo) -> "Label":
        """From the image as it is stored to the image as its EXIF tag shows it."""
        assert info.size_wh and info.upright_wh
        move = info.to_upright

        def moved(x: float, y: float, w: float, h: float) -> Box:
            (x0, y0), (x1, y1) = move(x, y), move(x + w, y + h)
            return min(x0, x1), min(y0, y1), abs(x1 - x0), abs(y1 - y0)

        label = self._replace(
            box=moved(*self.box),
            amodal_box=self.amodal_box and moved(*self.amodal_box),
            polygons=[np.column_stack(move(*ring.T)).ravel().tolist() for ring in self.rings()],
            keypoints={name: (*move(x, y), v) for name, (x, y, v) in self.keypoints.items()},
        )
        if self.rle is None:
            return label
        mask = decode_mask(self.rle, info.size_wh)
        return label._replace(rle=encode_patch(info.turn(mask), 0, 0, *info.upright_wh))


class Fault(NamedTuple):
    """Something that stops or misleads a trainer."""

    check: str  # as docs/validation.md lists them
    file: Path
    text: str  # continues the file's name
    blocking: bool = False  # the data could not be read as it was meant, so it must not be used
    rows: tuple[int, ...] = ()  # which of the image's labels are at fault
    image: ImageKey | None = None  # for a fault in `Dataset.faults` that is about one image
    parts: tuple["Fault", ...] = ()  # one for each line, if this stands for all those of a file

    def sentence(self, name: str) -> str:
        name = "The dataset" if name == "." else name
        return printable(f"{name}{'' if self.text.startswith(':') else ' '}{self.text}.")

    def error(self) -> InputError:
        return InputError(f"{self.sentence(str(self.file))} Correct it.")


@dataclass
class LabelledImage:
    """An image as its dataset lists it. `with_info` puts its labels in upright pixels."""

    path: Path
    split: str
    label_file: Path
    labels: Sequence[Label] | None = None  # None if it was never labelled
    faults: list[Fault] = field(default_factory=list)
    size_wh: Size | None = None  # that its labels are for, if the format states one
    normalised: bool = False  # its labels are in fractions of the upright image
    tags: Sequence[str] = ()  # classes that it shows without a box
    license: Any = None  # COCO's id of it
    key: Any = None  # its own id, in COCO
    info: ImageInfo = field(default_factory=ImageInfo)  # empty until the file is opened

    def place(self, key: Any) -> str:
        """What follows the label file's name in a message about one of its labels."""
        if self.label_file.suffix.lower() == ".txt":
            return f":{key}"
        return f": annotation {key!r:.40} of {self.path.name}"

    def with_info(self, info: ImageInfo) -> "LabelledImage":
        """With the faults of its file. Unless `size_wh` is then None, labels are in its pixels."""
        labels, faults, size = self.labels, list(self.faults), info.upright_wh
        if info.fault and all(fault.check != info.fault[0] for fault in faults):
            faults.append(Fault(info.fault[0], self.path, info.fault[1], blocking=True))
        if size and self.normalised:
            labels = labels and [label.scaled(*size) for label in labels]
        elif size and self.size_wh and self.size_wh not in (size, info.size_wh):
            found, stated = (" x ".join(map(str, wh or ())) for wh in (info.size_wh, self.size_wh))
            text = f"is {found}, and {self.label_file.name} lists it as {stated}"
            faults.append(Fault("image_size", self.path, text, blocking=True))
            size = None
        elif size and info.orientation in range(2, 9):
            text = "is turned or mirrored by its EXIF tag"
            faults.append(Fault("exif_rotation", self.path, text))
            if self.size_wh not in (None, size):
                labels = labels and [label.upright(info) for label in labels]
        normalised = self.normalised and not size
        return replace(
            self, labels=labels, faults=faults, size_wh=size, normalised=normalised, info=info
        )


@dataclass(eq=False)
class Dataset:
    """A dataset in one format. `images` reads it, and fills in the fields below `within`."""

    name: str
    kind: str  # a key of `discovery.READERS`
    reader: "Reader"
    folder: Path
    files: list[Path]  # that define it, besides its images and their own label files
    root: Path  # from which messages name files
    export: Export | None = None  # if NameFrame wrote it
    within: Path | None = None  # only the images under this folder are given
    class_names: list[str] = field(default_factory=list)  # only grows, ahead of the labels
    has_names: bool = True  # false if its classes are only numbered
    faults: list[Fault] = field(default_factory=list)  # those that no one image carries
    credit: dict[str, Any] = field(default_factory=dict)  # COCO's `info` and `licenses`
    skeletons: dict[str, list[tuple[int, int]]] = field(default_factory=dict)  # by class, from 0
    flip: list[tuple[int, int]] = field(default_factory=list)  # keypoints that a mirror swaps
    refusals: list[InputError] = field(default_factory=list)

    @property
    def file(self) -> Path:
        """The one to name for a fault of the whole."""
        return self.files[0] if self.files else self.folder

    def images(self, workers: int | None = 1) -> Iterator[LabelledImage]:
        """Read it anew, an image at a time. Raises InputError if it cannot be read at all."""
        self.class_names, self.faults, self.refusals, is_empty = [], [], [], True
        try:
            for image in self.reader(self, workers):
                is_empty = False
                if not self.within or image.path.is_relative_to(self.within):
                    yield image
        except InputError as error:
            self.refuse(self.file, error)
        if is_empty and self.refusals:
            raise self.refusals[0]

    def report(self, check: str, file: Path, text: str, **more: Any) -> None:
        self.faults.append(Fault(check, file, text, **more))

    def refuse(self, file: Path, error: InputError) -> None:
        """Report a file that could not be read. The error's message starts with its path."""
        self.refusals.append(error)
        reason = str(error).removeprefix(str(file)).rstrip(".").lstrip()
        self.report("unreadable_file", file, reason, blocking=True)

    def name_of(self, path: Path) -> str:
        return relative_name(path, self.root)


Reader = Callable[[Dataset, int | None], Iterator[LabelledImage]]


def inspected(
    images: Iterable[LabelledImage], inspect: ImageInspector, workers: int | None
) -> Iterator[LabelledImage]:
    """Open each image's file, and give it `with_info`."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"PIL\.")  # of odd metadata, and of large images
        for image, info in ordered_map(lambda each: (each, inspect(each.path)), images, workers):
            yield image.with_info(info)


def relative_name(path: Path, root: Path) -> str:
    text = str(path).removeprefix(f"{root}{os.sep}")
    text = os.path.relpath(path, root) if text == str(path) else text
    return printable(text.replace(os.sep, "/"))
