"""Compare two datasets by their files: frames, splits, classes, labels and settings."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from nameframe_core.base.documents import read_json
from nameframe_core.base.hashing import hash_file
from nameframe_core.base.work import track
from nameframe_core.dump.records import Record
from nameframe_core.formats.discovery import Layout, discover
from nameframe_core.formats.images import ImageInspector
from nameframe_core.formats.provenance import HEADER
from nameframe_core.formats.records import WITHOUT_BOXES, Dataset, inspected

_SAME_PX = 0.1  # formats round their numbers
_SAME_OBJECT_IOU = 0.5


class Diff(Record):
    """What turns the first dataset into the second. Frames go by their images' stems."""

    added: tuple[str, ...]
    removed: tuple[str, ...]
    new_pixels: tuple[str, ...]  # frames of one name whose images differ
    moved: dict[str, tuple[str, ...]]  # by the move, such as "val to train"
    classes: dict[str, tuple[int | None, int | None]]  # the ids that differ; None where it has none
    relabelled: tuple[str, ...]  # of the frames that both have
    labels: dict[str, dict[str, int]]  # in those, by class: the number added, removed and changed
    settings: dict[str, tuple[Any, Any]]  # if both are NameFrame exports
    not_compared: tuple[str, ...]  # formats that cannot be read

    @property
    def is_same(self) -> bool:
        return not any(value for name, value in self if name != "not_compared")


@dataclass(frozen=True, slots=True, eq=False)
class _Image:
    stem: str
    split: str
    digest: str | None
    names: tuple[str, ...] = ()  # the class of each label
    boxes: bytes = b""  # left, top, right and bottom
    shapes: tuple[int, ...] = ()  # for each label, a hash of all that its box does not tell


def compare(first: Path, second: Path, workers: int | None = None) -> Diff:
    """Every format that both have is compared, as an edit may be in only one of them."""
    old, new = discover(first), discover(second)
    pairs = [(a, b) for a in old.datasets for b in new.datasets if a.name == b.name]
    pairs = pairs or [(next(iter(old.datasets), None), next(iter(new.datasets), None))]  # type: ignore[list-item]
    inspect, found = ImageInspector(lambda *_: None, expected=False), _Findings()
    for a, b in pairs:
        is_one_format = bool(a and b and a.name == b.name)
        ours, theirs = (
            _images(*side, inspect, is_one_format, workers) for side in ((a, old), (b, new))
        )
        has_boxes = bool(a and b and a.kind not in WITHOUT_BOXES and b.kind not in WITHOUT_BOXES)
        found.add(ours, theirs, with_labels=is_one_format or has_boxes)
    before, after = _class_ids(pairs[0][0], old), _class_ids(pairs[0][1], new)
    was, now = (_settings(old), _settings(new)) if old.export and new.export else ({}, {})
    return Diff(
        added=tuple(found.added),
        removed=tuple(found.removed),
        new_pixels=tuple(found.new_pixels),
        moved={move: tuple(stems) for move, stems in sorted(found.moved.items())},
        classes=_differing(before, after),
        relabelled=tuple(stem for stem, _ in found.relabelled),
        labels={name: dict(counts) for name, counts in sorted(found.labels.items())},
        # One that only the later release records was not changed by anyone.
        settings={k: pair for k, pair in _differing(was, now).items() if k in was and k in now},
        not_compared=tuple(dict.fromkeys([*old.not_graded, *new.not_graded])),
    )


def _differing(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    return {k: (old.get(k), new.get(k)) for k in old | new if old.get(k) != new.get(k)}


class _Findings:
    """Each frame counts once, in the first format that shows a difference."""

    def __init__(self) -> None:
        self.added, self.removed, self.new_pixels = (dict[str, None]() for _ in range(3))
        self.moved: dict[str, dict[str, None]] = defaultdict(dict)
        self.relabelled: dict[tuple[str, str], None] = {}
        self.labels: dict[str, Counter[str]] = defaultdict(Counter)

    def add(self, old: Sequence[_Image], new: Sequence[_Image], with_labels: bool) -> None:
        pairs, removed, added = _paired(old, new)
        self.removed |= dict.fromkeys(image.stem for image in removed)
        self.added |= dict.fromkeys(image.stem for image in added)
        for a, b in pairs:
            if a.digest and b.digest and a.digest != b.digest:
                self.new_pixels[b.stem] = None
            if a.split != b.split:
                self.moved[f"{a.split} to {b.split}"][b.stem] = None
            if with_labels and (b.stem, b.split) not in self.relabelled:
                for name, change in _label_changes(a, b):
                    self.relabelled[b.stem, b.split] = None
                    self.labels[name][change] += 1


def _images(
    dataset: Dataset | None,
    layout: Layout,
    inspect: ImageInspector,
    with_shapes: bool,
    workers: int | None,
) -> list[_Image]:
    if dataset is None:  # an export still lists its frames
        origins = layout.export.origins() if layout.export else ()
        return [_Image(o.stem, o.split, o.image) for o in origins if o.split != "dropped"]
    found, listed = [], list(dataset.images(workers))
    for image in track(inspected(listed, inspect, workers), f"Reading {dataset.name}", len(listed)):
        labels = [label for label in image.labels or () if with_shapes or not label.crowd]
        names = tuple(label.class_name for label in labels)
        boxes = np.array([label.box for label in labels], float).reshape(-1, 2, 2).cumsum(axis=1)
        shapes = [repr((n.crowd, n.polygons, n.rle, n.keypoints)) * with_shapes for n in labels]
        if dataset.kind in WITHOUT_BOXES:  # the image has one label: its class, or its mask
            is_mask = dataset.kind != "classification"
            names, boxes = ("(mask)",) if is_mask else tuple(image.tags), np.array([0.0, 0, 1, 1])
            shapes = [_digest(image.label_file) if is_mask else ""]
        facts = names, boxes.tobytes(), tuple(map(hash, shapes))
        found.append(_Image(image.path.stem, image.split, image.info.digest, *facts))
    return found


def _digest(file: Path) -> str:
    with suppress(OSError):
        return hash_file(file)
    return ""


def _paired(
    old: Sequence[_Image], new: Sequence[_Image]
) -> tuple[list[tuple[_Image, _Image]], Sequence[_Image], Sequence[_Image]]:
    """The pairs, and what is left of each side. An image that was renamed is the same frame."""
    keys: list[Callable[[_Image], object]] = [
        lambda image: (image.stem, image.split, image.digest),
        lambda image: (image.stem, image.digest),
        lambda image: image.digest or id(image),
        lambda image: (image.stem, image.split),
        lambda image: image.stem,
    ]
    pairs: list[tuple[_Image, _Image]] = []
    for key in keys:
        waiting = defaultdict(list)
        for image in reversed(old):
            waiting[key(image)].append(image)
        pairs += [(waiting[key(image)].pop(), image) for image in new if waiting[key(image)]]
        taken = {image for pair in pairs for image in pair}
        old, new = ([image for image in side if image not in taken] for side in (old, new))
    return pairs, old, new


def _label_changes(old: _Image, new: _Image) -> Iterator[tuple[str, str]]:
    """The class of each label that differs, and how. One that has moved a little is changed."""
    if (old.names, old.boxes, old.shapes) == (new.names, new.boxes, new.shapes):
        return
    a, b = np.frombuffer(old.boxes).reshape(-1, 1, 4), np.frombuffer(new.boxes).reshape(1, -1, 4)
    overlap = (np.minimum(a, b)[..., 2:] - np.maximum(a, b)[..., :2]).clip(0).prod(axis=2)
    areas = sum((boxes[..., 2:] - boxes[..., :2]).prod(axis=2) for boxes in (a, b))
    is_equal = np.abs(a - b).max(axis=2, initial=0) <= _SAME_PX
    for ours, theirs in ((old.names, new.names), (old.shapes, new.shapes)):
        is_equal &= np.array(ours, object)[:, None] == np.array(theirs, object)
    fit = np.where(is_equal, 2, overlap / np.maximum(areas - overlap, 1e-9))
    left, right = set(range(len(old.names))), set(range(len(new.names)))
    for n, k in sorted(np.argwhere(fit >= _SAME_OBJECT_IOU).tolist(), key=lambda at: -fit[*at]):
        if n in left and k in right:
            left.remove(n)
            right.remove(k)
            yield from [(new.names[k], "changed")] * (not is_equal[n, k])
    yield from ((old.names[n], "removed") for n in sorted(left))
    yield from ((new.names[k], "added") for k in sorted(right))


def _class_ids(dataset: Dataset | None, layout: Layout) -> dict[str, int]:
    """Counted from 0, as YOLO does. A class that only keeps its id is not there."""
    names = dataset.class_names if dataset else []
    if layout.export and (not dataset or dataset.kind in WITHOUT_BOXES):
        names = list(layout.export.classes)
    reserved = layout.export.reserved if layout.export else ()
    return {name: number for number, name in enumerate(names) if name not in reserved}


def _settings(layout: Layout) -> dict[str, Any]:
    """By their names in nameframe.yaml."""
    assert layout.export
    made = read_json(layout.export.root / HEADER)
    found = {f"dataset.{name}": value for name, value in made.get("settings", {}).items()}
    for source in made["sources"]:
        found |= {f"label.{name}": value for name, value in source.get("rules", {}).items()}
    real = made.get("real")
    return found | {"dataset.real": real and f"photographs {real['fingerprint'][:12]}"}
