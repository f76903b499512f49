"""What goes wrong at one confidence: misses, false alarms, confusions and loose boxes."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from nameframe_core.derive.evaluate.predictions import overlaps
from nameframe_core.derive.scoring import Boxes, Scored

MISS, FALSE_ALARM, CONFUSION, LOOSE = KINDS = (
    "misses",
    "false_alarms",
    "confusions",
    "loose_boxes",
)
_TIGHT, _MATCH, _NEAR = 0.75, 0.5, 0.1


@dataclass(frozen=True)
class Mistake:
    kind: str
    image: int
    label: int | None  # its place in the image's labels
    detection: int | None
    weight: float  # the worst are shown first


def best_threshold(scored: Scored, truths: Boxes, found: Boxes) -> float:
    """The confidence that gives the best F1 at an IoU of 0.5."""
    counted = scored.outcomes[:, 0] >= 0
    order = np.argsort(-found.scores[counted], kind="stable")
    right = np.cumsum(scored.outcomes[counted, 0][order])
    f1 = right / (np.arange(1, len(order) + 1) + (~truths.is_crowd).sum())
    return float(found.scores[counted][order][f1.argmax()]) if right.any() else 0.5


def find_mistakes(
    scored: Scored, truths: list[Boxes], found: list[Boxes], threshold: float
) -> Iterator[Mistake]:
    """A wrong detection explains the label that it lies on, which is then no miss."""
    by_label = np.split(scored.found_with[:, 0], np.cumsum([len(each) for each in truths]))
    outcomes = np.split(scored.outcomes[:, 0], np.cumsum([len(each) for each in found]))
    for image, (labels, own) in enumerate(zip(truths, found, strict=True)):
        is_open = ~labels.is_crowd & (by_label[image] < threshold)
        shared = overlaps(own.xywh, labels.xywh) * ~labels.is_crowd
        for n in np.argsort(-own.scores, kind="stable").tolist():
            score, outcome, is_alike = (
                own.scores[n],
                outcomes[image][n],
                labels.classes == own.classes[n],
            )
            if score < threshold or outcome < 0:
                continue
            if outcome:
                label = int((shared[n] * is_alike * (by_label[image] == score)).argmax())
                if shared[n, label] < _TIGHT:
                    yield Mistake(LOOSE, image, label, n, -shared[n, label])
            elif (fits := shared[n] * (is_open & ~is_alike & (shared[n] >= _MATCH))).any():
                is_open[label := int(fits.argmax())] = False
                yield Mistake(CONFUSION, image, label, n, score)
            elif (fits := shared[n] * (is_open & is_alike & (shared[n] >= _NEAR))).any():
                is_open[label := int(fits.argmax())] = False
                yield Mistake(LOOSE, image, label, n, -fits[label])
            else:
                yield Mistake(FALSE_ALARM, image, None, n, score)
        for label in np.flatnonzero(is_open).tolist():
            yield Mistake(MISS, image, label, None, labels.xywh[label, 2:].prod())
