"""YOLO pose: a box and keypoints for each instance. All classes share one list of keypoints."""

import json
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

from nameframe_core.base.errors import InputError
from nameframe_core.derive.export.classes import all_keypoints
from nameframe_core.derive.export.contract import Photograph, Sample
from nameframe_core.derive.export.formats.yolo import Yolo
from nameframe_core.derive.export.real.labels import Label, Size
from nameframe_core.derive.label.ledger import Row
from nameframe_core.dump.records import Keypoints


class YoloPose(Yolo):
    needs = ("rgb", "keypoints")
    columns = ("keypoints",)

    @cached_property
    def _keypoints(self) -> Keypoints:
        return all_keypoints(self.classes.things)

    def numbers(self, sample: Sample, row: Row) -> str:
        size = sample.frame.record.width, sample.frame.record.height
        points = sample.keypoints(row, self._keypoints.names)
        return f"{super().numbers(sample, row)} {_pose(points, size)}"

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
