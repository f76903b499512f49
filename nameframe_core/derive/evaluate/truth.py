"""The scored split: its labels as arrays, and what is known of each, to slice the score by."""

import math
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from nameframe_core.base import limits
from nameframe_core.base.documents import read_json
from nameframe_core.derive.gap.image_stats import TRAINING_SIDE_PX
from nameframe_core.derive.scoring import ANY_CLASS, Boxes
from nameframe_core.formats.images import ImageInfo
from nameframe_core.formats.provenance import Origin
from nameframe_core.formats.records import IGNORED_CLASS, Dataset, Label, LabelledImage

Facts = dict[str, Any]
_EDGE_PX = 1


def folded(name: str) -> str:
    """Equal for names that differ only in letter case, or in how they are stored or spaced."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFC", name).casefold())) or name


@dataclass(frozen=True)
class Example:
    """An image with its objects, as the gap is measured on."""

    path: Path
    info: ImageInfo
    size_wh: tuple[int, int] | None
    classes: np.ndarray
    boxes_xywh: np.ndarray


@dataclass
class Truth:
    dataset: Dataset
    images: list[LabelledImage]
    classes: list[str]

    @classmethod
    def of(cls, dataset: Dataset, images: list[LabelledImage]) -> "Truth":
        return cls(dataset, images, [name for name in dataset.class_names if name != IGNORED_CLASS])

    def number(self, name: str) -> int | None:
        exact, alike = self._numbers
        return exact.get(name, alike.get(folded(name)))

    @cached_property
    def _numbers(self) -> tuple[dict[str, int], dict[str, int]]:
        listed = list(enumerate(self.classes))
        return {name: n for n, name in listed}, {folded(name): n for n, name in listed}

    @cached_property
    def boxes(self) -> list[Boxes]:
        return [self._boxes(image.labels or ()) for image in self.images]

    def _boxes(self, labels: Iterable[Label]) -> Boxes:
        rows = [(label, self._numbers[0].get(label.class_name, ANY_CLASS)) for label in labels]
        is_crowd = [label.crowd or number == ANY_CLASS for label, number in rows]
        return Boxes.of([n.box for n, _ in rows], [n for _, n in rows], is_crowd=is_crowd)

    def examples(self, scored: "Truth") -> list[Example]:
        """With the class numbers of `scored`."""
        numbers = np.array([*(scored.number(name) for name in self.classes), None])
        numbers = np.where(np.equal(numbers, None), -1, numbers).astype(int)  # type: ignore[call-overload]
        return [
            Example(i.path, i.info, i.size_wh, numbers[b.classes[~b.is_crowd]], b.xywh[~b.is_crowd])
            for i, b in zip(self.images, self.boxes, strict=True)
        ]

    @cached_property
    def coco(self) -> dict[Path, dict[str, Any]]:
        """The content of each COCO file that it was read from."""
        files = {image.label_file for image in self.images} if self.dataset.kind == "coco" else ()
        return {file: read_json(file, limits.COCO_BYTES) for file in sorted(files)}

    @cached_property
    def origins(self) -> list[Origin | None]:
        export = self.dataset.export
        by_stem = {origin.stem: origin for origin in export.origins()} if export else {}
        return [by_stem.get(image.path.stem) for image in self.images]

    def groups(self) -> np.ndarray:
        """A number for each image. Those of one sequence or instant are no independent evidence."""
        numbers: dict[object, int] = {}
        keys = (
            (origin and (origin.sequence or origin.group)) or n
            for n, origin in enumerate(self.origins)
        )
        return np.array([numbers.setdefault(key, len(numbers)) for key in keys])

    def facts(self) -> Iterator[Facts]:
        """For each label, in the order of `boxes`."""
        stated = {
            (file, str(note.get("id"))): note
            for file, content in self.coco.items()
            for note in content.get("annotations", ())
            if isinstance(note, dict)
        }
        for image, origin in zip(self.images, self.origins, strict=True):
            assert image.size_wh
            drawn = (
                {k: v for k, v in origin.conditions.items() if "seed" not in k} if origin else {}
            )
            for label in image.labels or ():
                x, y, w, h = label.box
                margin = min(x, y, image.size_wh[0] - x - w, image.size_wh[1] - y - h)
                note = stated.get((image.label_file, str(label.key)), {})
                yield (
                    drawn
                    | _viewpoint(note.get("bbox_3d"))
                    | {
                        "class": label.class_name,
                        "size": math.sqrt(abs(w * h)) * TRAINING_SIDE_PX / max(image.size_wh),
                        "occlusion": note.get("occlusion") if self.dataset.export else None,
                        "truncation": margin < _EDGE_PX,
                        "finish": _finish(note.get("attributes")),
                    }
                )


def _finish(attributes: Any) -> str | None:
    finish = attributes.get("finish") if isinstance(attributes, dict) else None
    return finish if isinstance(finish, str) else None


def _viewpoint(box: Any) -> Facts:
    """Where the camera is, as seen from the object: above the level, and round from its front."""
    try:
        own = -np.array(box["rotation_camera"]).T @ box["center_camera"]
        up = (np.array(box["rotation_world"]) @ own)[2] / np.linalg.norm(own)
        return {
            "viewpoint_elevation": math.degrees(math.asin(np.clip(up, -1, 1))),
            "viewpoint_azimuth": math.degrees(math.atan2(own[1], own[0])) % 360,
        }
    except (KeyError, TypeError, ValueError, IndexError):  # the dump had no poses
        return {}
