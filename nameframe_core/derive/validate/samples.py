"""The form into which every format is read, and the notes that the checks take on it."""

import os
import re
import sys
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from nameframe_core.base.errors import InputError
from nameframe_core.derive.validate.pictures import Picture

SPLITS = ("train", "val", "test")

_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")

# Split, stem, and a number for stems that repeat: the same for one image in every format.
ImageKey = tuple[str, str, int]


class Sample:
    """One image of one split in one format.

    All of a dataset's are held at once, so paths are kept as text and arrays as bytes.
    """

    __slots__ = ("_boxes", "_classes", "file", "key", "labels", "picture", "size_wh", "sound")

    def __init__(self, key: ImageKey, file: str, picture: Picture, labels: str) -> None:
        self.key, self.file, self.picture, self.labels = key, file, picture, labels
        self.size_wh = picture.size_wh  # of the picture as its labels see it
        self.sound = True  # false once it is known to be lost, so that no fault is charged twice
        self._classes = self._boxes = b""

    @property
    def split(self) -> str:
        return self.key[0]

    @property
    def stem(self) -> str:
        return self.key[1]

    @property
    def path(self) -> Path:
        return Path(self.file)

    @property
    def label_file(self) -> Path:
        return Path(self.labels)

    @property
    def classes(self) -> np.ndarray:
        """-1 is unknown."""
        return np.frombuffer(self._classes, np.int32)

    @property
    def boxes_xywh(self) -> np.ndarray:
        """In pixels."""
        return np.frombuffer(self._boxes).reshape(-1, 4)

    def set_labels(self, classes: ArrayLike, boxes_xywh: ArrayLike = ()) -> None:
        self._classes = np.asarray(classes, np.int32).tobytes()
        self._boxes = np.asarray(boxes_xywh, float).tobytes()


@dataclass(eq=False)
class Format:
    """A dataset in one format. Crowds are not among its boxes."""

    name: str
    kind: str  # yolo, coco or semantic
    file: Path  # the one to name for a fault of the whole
    class_names: list[str] = field(default_factory=list)
    samples: list[Sample] = field(default_factory=list)
    _latest: dict[str, dict[str, int]] = field(default_factory=dict)  # by split and stem

    def add(self, split: str, path: Path, picture: Picture, label_file: Path) -> Sample:
        stem, numbers = sys.intern(path.stem), self._latest.setdefault(split, {})
        numbers[stem] = numbers.get(stem, -1) + 1
        self.samples.append(
            Sample((split, stem, numbers[stem]), str(path), picture, str(label_file))
        )
        return self.samples[-1]

    def class_name(self, index: int) -> str:
        return self.class_names[index] if 0 <= index < len(self.class_names) else "?"


@dataclass(frozen=True, slots=True)
class Note:
    file: str
    also: str | None  # the image, when `file` holds the labels of many
    text: str  # a sentence that starts with the file's name
    image: ImageKey | None  # None for a fault that is not one image's
    share: float  # of the dataset, for such a fault
    sample: Sample | None
    boxes: tuple[int, ...]  # which of the sample's boxes are at fault


class Notes:
    """What the checks have found so far, by check."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.by_check: dict[str, list[Note]] = defaultdict(list)
        self.refusals: list[InputError] = []

    def name(self, path: Path) -> str:
        text = str(path).removeprefix(f"{self.root}{os.sep}")
        text = os.path.relpath(path, self.root) if text == str(path) else text
        return printable(text.replace(os.sep, "/"))

    def on_image(
        self,
        check: str,
        sample: Sample,
        text: str,
        file: Path | None = None,
        boxes: tuple[int, ...] = (),
    ) -> None:
        """A fault of one image, or of its labels if `file` holds those."""
        self._add(check, file or sample.path, text, sample.key, 0, sample, boxes)

    def on_stray(self, check: str, file: Path, text: str, stray: ImageKey) -> None:
        """A fault of something that should have been an image of the dataset, and is not."""
        self._add(check, file, text, stray, 0, None, ())

    def on_whole(self, check: str, file: Path, text: str, share: float = 1) -> None:
        self._add(check, file, text, None, share, None, ())

    def on_refusal(self, file: Path, error: InputError) -> None:
        """A file that could not be read. The error's message starts with its path."""
        self.refusals.append(error)
        reason = str(error).removeprefix(str(file)).rstrip(".")
        self.on_whole("unreadable_file", file, reason.lstrip())

    def _add(
        self,
        check: str,
        path: Path,
        text: str,
        image: ImageKey | None,
        share: float,
        sample: Sample | None,
        boxes: tuple[int, ...],
    ) -> None:
        file = self.name(path)
        sentence = printable(f"{file}{'' if text.startswith(':') else ' '}{text}.")
        also = self.name(sample.path) if sample and path.suffix.lower() == ".json" else None
        self.by_check[check].append(Note(file, also, sentence, image, share, sample, boxes))


def printable(text: str) -> str:
    """`text` with escapes for control codes, and for the surrogates of undecodable file names."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def note_picture(sample: Sample, notes: Notes) -> None:
    """Report what is wrong with the image file itself."""
    if fault := sample.picture.fault:
        check, text = fault
        notes.on_image(check, sample, text)
        sample.sound = check == "unexamined_image"
