"""COCO's average precision, by pycocotools, with the match of each label and each detection."""

import io
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

ANY_CLASS = -1  # of a region that is not scored
IOUS = 10  # thresholds, from 0.5 to 0.95


@dataclass(frozen=True)
class Boxes:
    """One image's labels, or its detections."""

    xywh: np.ndarray
    classes: np.ndarray
    scores: np.ndarray
    is_crowd: np.ndarray

    @classmethod
    def of(cls, xywh: Any, classes: Any, *, scores: Any = None, is_crowd: Any = None) -> Self:
        return cls(
            np.reshape(xywh, (-1, 4)).astype(float),
            np.array(classes, int),
            np.ones(len(classes)) if scores is None else np.array(scores, float),
            np.zeros(len(classes), bool) if is_crowd is None else np.array(is_crowd, bool),
        )

    @classmethod
    def from_corners(cls, corners: np.ndarray, classes: Any, **more: Any) -> Self:
        return cls.of(np.c_[corners[:, :2], corners[:, 2:] - corners[:, :2]], classes, **more)

    @classmethod
    def joined(cls, images: Sequence["Boxes"]) -> Self:
        return cls(
            *(np.concatenate([vars(each)[name] for each in images]) for name in vars(images[0]))
        )

    def __len__(self) -> int:
        return len(self.classes)


def _coco(images: Sequence[Boxes], count: int) -> tuple[COCO, np.ndarray]:
    """With the place of each annotation's box among those of all images. Ids count from 1."""
    notes, places, first = list[dict[str, Any]](), [0], 0
    for number, own in enumerate(images):
        rows = zip(
            *(a.tolist() for a in (own.xywh, own.classes, own.scores, own.is_crowd)), strict=True
        )
        for place, (box, kind, score, is_crowd) in enumerate(rows, first):
            note = {"image_id": number, "bbox": box, "area": box[2] * box[3], "score": score}
            for each in range(count) if kind == ANY_CLASS else [kind]:
                notes.append(note | {"id": len(places), "category_id": each, "iscrowd": is_crowd})
                places.append(place)
        first += len(own)
    coco = COCO()
    coco.dataset = {
        "images": [{"id": number} for number in range(len(images))],
        "categories": [{"id": number} for number in range(count)],
        "annotations": notes,
    }
    coco.createIndex()
    return coco, np.array(places)


class Scored:
    """Its arrays have a row for each label, or each detection, of all the images in turn.

    `found_with` is the score of the detection that matches a label, at each IoU threshold, or -inf.
    `outcomes` is 1 for a detection that matches at a threshold, 0 for a false one, and -1 for one
    that does not count: it lies on a crowd, or is past an image's hundredth of its class.
    """

    def __init__(self, truths: Sequence[Boxes], found: Sequence[Boxes], count: int) -> None:
        with redirect_stdout(io.StringIO()):
            (labels, label_places), (detections, places) = _coco(truths, count), _coco(found, count)
            judge = COCOeval(labels, detections, "bbox")
            judge.params.areaRng, judge.params.areaRngLbl = [[0, 1e10]], ["all"]
            judge.params.maxDets = [100]
            judge.evaluate()
            judge.accumulate()
        self._precision = judge.eval["precision"][..., 0, 0]  # thresholds x recalls x classes
        self.found_with = np.full((sum(map(len, truths)), IOUS), -np.inf)
        self.outcomes = np.full((sum(map(len, found)), IOUS), -1, np.int8)
        scores = np.concatenate([[-np.inf], *(own.scores for own in found)])
        for each in filter(None, judge.evalImgs):
            if each["gtIds"]:
                matches = each["gtMatches"].astype(int).T
                by = scores[np.where(matches, places[matches] + 1, 0)]
                self.found_with[label_places[each["gtIds"]]] = by
            if each["dtIds"]:
                outcome = np.where(each["dtIgnore"], -1, each["dtMatches"] > 0)
                self.outcomes[places[each["dtIds"]]] = outcome.T

    def average(
        self, thresholds: slice = slice(None), classes: slice = slice(None)
    ) -> float | None:
        """None where there is no label."""
        values = self._precision[thresholds, :, classes]
        return float(values[values >= 0].mean()) if (values >= 0).any() else None

    @property
    def ap(self) -> float | None:
        return self.average()

    @property
    def ap50(self) -> float | None:
        return self.average(slice(1))
