"""What the checks hold of a dataset, in little memory, and the log of what they find."""

import sys
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from nameframe_core.formats.images import ImageInfo
from nameframe_core.formats.records import UNKNOWN_CLASS, Fault, ImageKey, relative_name


@dataclass(slots=True, eq=False)
class ImageEntry:
    """One image in one format. All are held at once, so paths are text and arrays are bytes."""

    key: ImageKey
    file: str
    info: ImageInfo
    labels: str
    size_wh: tuple[int, int] | None  # upright; None if its labels do not fit it
    valid: bool = True  # false once it is known to be lost, so that no fault is charged twice
    _classes: bytes = b""
    _boxes: bytes = b""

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
class DatasetIndex:
    """A dataset in one format. Crowds are not among its boxes."""

    name: str
    kind: str
    file: Path  # the one to name for a fault of the whole
    class_names: list[str] = field(default_factory=list)
    samples: list[ImageEntry] = field(default_factory=list)
    _latest: dict[str, dict[str, int]] = field(default_factory=dict)  # by split and stem

    def add(self, split: str, path: Path, info: ImageInfo, label_file: Path) -> ImageEntry:
        stem, numbers = sys.intern(path.stem), self._latest.setdefault(split, {})
        numbers[stem] = numbers.get(stem, -1) + 1
        key = split, stem, numbers[stem]
        self.samples.append(ImageEntry(key, str(path), info, str(label_file), info.upright_wh))
        return self.samples[-1]

    def class_name(self, index: int) -> str:
        return self.class_names[index] if 0 <= index < len(self.class_names) else UNKNOWN_CLASS


@dataclass(frozen=True, slots=True)
class LoggedFault:
    file: str
    also: str | None  # the image, when `file` holds the labels of many
    text: str  # a sentence that starts with the file's name
    image: ImageKey | None  # None for a fault that is not one image's
    share: float  # of the dataset, for such a fault
    sample: ImageEntry | None
    boxes: tuple[int, ...]  # which of the sample's boxes are at fault


class FaultLog:
    """What the readers and the checks have found so far, by check."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.by_check: dict[str, list[LoggedFault]] = defaultdict(list)

    def name(self, path: Path) -> str:
        return relative_name(path, self.root)

    def on_image(
        self,
        check: str,
        sample: ImageEntry,
        text: str,
        file: Path | None = None,
        boxes: tuple[int, ...] = (),
    ) -> None:
        """A fault of one image, or of its labels if `file` holds those."""
        self.add(Fault(check, file or sample.path, text, rows=boxes), sample)

    def on_whole(self, check: str, file: Path, text: str, share: float = 1) -> None:
        self.add(Fault(check, file, text), share=share)

    def add(self, fault: Fault, sample: ImageEntry | None = None, share: float = 1) -> None:
        file, key = self.name(fault.file), sample.key if sample else fault.image
        also = self.name(sample.path) if sample and fault.file.suffix.lower() == ".json" else None
        self.by_check[fault.check].append(
            LoggedFault(
                file, also, fault.sentence(file), key, share * (not key), sample, fault.rows
            )
        )


Domains = tuple[list[ImageEntry], list[ImageEntry]]  # the training frames, and the photographs


def domains_of(dataset: DatasetIndex, real_stems: Collection[str]) -> Domains:
    usable = [s for s in dataset.samples if s.valid and s.info.signature]
    return (
        [s for s in usable if s.split == "train" and s.stem not in real_stems],
        [s for s in usable if s.split == "val" and s.stem in real_stems],
    )
