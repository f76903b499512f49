"""YOLO pose: a box and keypoints for each instance. All classes share one list of keypoints."""

import json
from functools import cached_property

from nameframe_core.derive.export.classes import all_keypoints
from nameframe_core.derive.export.contract import Sample
from nameframe_core.derive.export.formats.yolo import Yolo
from nameframe_core.derive.label.ledger import Row
from nameframe_core.dump.records import Keypoints


class YoloPose(Yolo):
    needs = ("rgb", "keypoints")
    columns = ("keypoints",)

    @cached_property
    def _keypoints(self) -> Keypoints:
        return all_keypoints(self.classes.things)

    def numbers(self, sample: Sample, row: Row) -> str:
        width, height = sample.frame.record.width, sample.frame.record.height
        points = sample.keypoints(row, self._keypoints.names)
        pose = (f"{x / width:.7f} {y / height:.7f} {int(state)}" for x, y, state in points)
        return " ".join([super().numbers(sample, row), *pose])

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
