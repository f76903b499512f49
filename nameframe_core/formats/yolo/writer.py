"""Ultralytics' YOLO layout: data.yaml, and a text file of normalised rows for each image."""

import json
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from nameframe_core.base.errors import InputError
from nameframe_core.dump.records import Keypoints
from nameframe_core.formats.classes import all_keypoints
from nameframe_core.formats.images import Size
from nameframe_core.formats.records import Box, Label
from nameframe_core.formats.writer import REAL_LABELS, Format, Photograph, Row, Sample


class Yolo(Format):
    takes_photographs = True

    def write(self, sample: Sample) -> None:
        self.copy_image(sample, "images", sample.split, sample.image_name)
        lines = [
            f"{self.classes.thing_index[row['class']]} {self.numbers(sample, row)}"
            for row in sample.instances
            if not row["crowd"]  # YOLO cannot mark one, and its box would teach a single object
        ]
        self.append(self.path("labels", sample.split, f"{sample.stem}.txt"), lines)

    def numbers(self, sample: Sample, row: Row) -> str:
        return _box_numbers((row["x"], row["y"], row["w"], row["h"]), sample.record.size)

    def add_photographs(self, photographs: Sequence[Photograph], credit: Mapping[str, Any]) -> None:
        for photograph in photographs:
            self.copy_photograph(photograph, "images", "val", photograph.image_name)
            lines = [
                f"{self.thing_number(label)} {self.label_numbers(photograph, label)}"
                for label in photograph.labels
                if not label.crowd
            ]
            self.append(self.path("labels", "val", f"{photograph.stem}.txt"), lines)

    def label_numbers(self, photograph: Photograph, label: Label) -> str:
        return _box_numbers(label.box, photograph.size_wh)

    def more_keys(self) -> list[str]:
        return []

    def finish(self) -> None:
        # Ultralytics demands `val`. With no `path` key, the folder can be moved.
        splits = dict.fromkeys(["train", "val", *self.settings.splits])
        for split in splits:
            for kind in ("images", "labels"):
                self.path(kind, split).mkdir(exist_ok=True)
        # Quoted, because the YAML 1.1 that Ultralytics reads takes a class named `no` for false.
        names = [json.dumps(c.name, ensure_ascii=False) for c in self.classes.things]
        lines = [
            *(f"{split}: images/{split}" for split in splits),
            f"nc: {len(names)}",
            "names:",
            *(f"  {number}: {name}" for number, name in enumerate(names)),
            *self.more_keys(),
        ]
        if self.settings.real:
            lines.insert(0, f"# val: photographs. {REAL_LABELS}")
        self.append(self.path("data.yaml"), lines)


def _box_numbers(box: Box, size_wh: Size) -> str:
    (x, y, w, h), (width, height) = box, size_wh
    if not (0 <= x + w / 2 <= width and 0 <= y + h / 2 <= height and w <= width and h <= height):
        # A given box may reach so far outside that Ultralytics would drop its image.
        (x, y), (right, bottom) = np.clip([(x, y), (x + w, y + h)], 0, size_wh).tolist()
        w, h = right - x, bottom - y
    return f"{(x + w / 2) / width:.7f} {(y + h / 2) / height:.7f} {w / width:.7f} {h / height:.7f}"


class YoloPose(Yolo):
    """A box and keypoints for each instance. All classes share one list of keypoints."""

    needs = ("rgb", "keypoints")
    columns = ("keypoints",)

    @cached_property
    def _keypoints(self) -> Keypoints:
        return all_keypoints(self.classes.things)

    def numbers(self, sample: Sample, row: Row) -> str:
        points = sample.keypoints(row, self._keypoints.names)
        return f"{super().numbers(sample, row)} {_pose(points, sample.record.size)}"

    def add_photographs(self, photographs: Sequence[Photograph], credit: Mapping[str, Any]) -> None:
        theirs = {name for p in photographs for label in p.labels for name in label.keypoints}
        if theirs.isdisjoint(self._keypoints.names):
            raise InputError(
                "The yolo-pose format needs keypoints, and the photographs have none named "
                f"{', '.join(self._keypoints.names)}. Name them in COCO's categories or in YOLO's "
                "`kpt_names`, or use yolo or coco."
            )
        super().add_photographs(photographs, credit)

    def label_numbers(self, photograph: Photograph, label: Label) -> str:
        points = label.points(self._keypoints.names, photograph.size_wh)
        return f"{super().label_numbers(photograph, label)} {_pose(points, photograph.size_wh)}"

    def more_keys(self) -> list[str]:
        names = self._keypoints.names
        flipped = list(range(len(names)))
        for a, b in self._keypoints.flip:
            flipped[a], flipped[b] = b, a
        listed = json.dumps(names, ensure_ascii=False)
        return [
            f"kpt_shape: [{len(names)}, 3]",
            f"flip_idx: {flipped}",
            "kpt_names:",
            *(f"  {number}: {listed}" for number in range(len(self.classes.things))),
        ]


def _pose(points: Iterable[Sequence[float]], size_wh: Size) -> str:
    width, height = size_wh
    return " ".join(f"{x / width:.7f} {y / height:.7f} {int(state)}" for x, y, state in points)
