"""Score detections against one split of a dataset."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from nameframe_core.base.documents import to_json
from nameframe_core.base.errors import InputError
from nameframe_core.base.hashing import hash_bytes
from nameframe_core.base.outputs import check_output, staged
from nameframe_core.base.work import ordered_map, track
from nameframe_core.derive.evaluate import mistakes as kinds
from nameframe_core.derive.evaluate.detector import detect
from nameframe_core.derive.evaluate.page import evaluation_page
from nameframe_core.derive.evaluate.predictions import read_predictions
from nameframe_core.derive.evaluate.records import EVALUATION, NEXT_SCENARIO, ClassScore, Evaluation
from nameframe_core.derive.evaluate.settings import EvaluateSettings
from nameframe_core.derive.evaluate.slices import find_slices, interval, label_scores
from nameframe_core.derive.evaluate.truth import Facts, Truth
from nameframe_core.derive.gap.image_stats import image_stats
from nameframe_core.derive.gap.measures import evenly, measure_gap
from nameframe_core.derive.scoring import Boxes, Scored
from nameframe_core.formats.images import upright_pixels
from nameframe_core.formats.labelled import opened, read_split

VERSION = 1
COMMAND = "evaluate"
_MOST_TRAINING_IMAGES = 1000  # that are opened, to compare with

# From an evaluation: a scenario's file, and its changes in words. None if there is none to write.
Adviser = Callable[[Evaluation], tuple[bytes, list[str]] | None]


@dataclass(frozen=True)
class Detections:
    """Where they come from: a folder that `train` wrote, or a file with the detector's classes."""

    model: Path | None = None
    predictions: Path | None = None
    classes: Sequence[str] = ()


def score_into(
    dataset: Path,
    out: Path | None,
    source: Detections,
    settings: EvaluateSettings,
    trained_on: Path | None,
    advise: Adviser,
    workers: int | None,
    stamp: str | None = None,
) -> Evaluation:
    if out:
        check_output(out, COMMAND)
        if out.resolve().is_relative_to(dataset.resolve()):
            raise InputError(
                f"{out} is inside the dataset, which is only read. Name another folder."
            )
    listed, images = read_split(dataset, settings.split)
    truth = Truth.of(listed, opened(images, workers))
    labels = Boxes.joined(truth.boxes)
    if labels.is_crowd.all():
        raise InputError(f"{dataset} has no box in {settings.split}, so nothing can be scored.")
    training = _training(trained_on, workers) if trained_on else None
    if source.model:
        found, notes = detect(source.model, truth, workers)
    else:
        assert source.predictions
        found, notes = read_predictions(source.predictions, truth, source.classes)
    scored, detections = Scored(truth.boxes, found, len(truth.classes)), Boxes.joined(found)
    threshold = kinds.best_threshold(scored, labels, detections)
    mistakes = list(kinds.find_mistakes(scored, truth.boxes, found, threshold))

    counted = ~labels.is_crowd
    scores, classes = label_scores(scored, labels, detections)[counted], labels.classes[counted]
    owners = np.repeat(np.arange(len(images)), [len(each) for each in truth.boxes])[counted]
    groups, counts = truth.groups()[owners], np.bincount(classes, minlength=len(truth.classes))
    is_real = not any(origin and origin.conditions for origin in truth.origins)
    looks = _looks(truth, workers) if is_real else [{}] * len(images)
    facts = [each | looks[owner] for each, owner in zip(_facts(truth), owners, strict=True)]
    gap = None
    if training and is_real:
        domains = training.examples(truth), truth.examples(truth)
        gap = measure_gap(domains, truth.classes.__getitem__, workers)

    def around(score: float | None, own: np.ndarray) -> tuple[float, float]:
        """pycocotools samples recall at 101 points, so its mean is a little apart from ours."""
        shift = (score or 0) - np.average(own, weights=1 / counts[classes])
        ends = np.add(interval(own, groups, 1 / counts[classes]), shift).clip(0, 1).round(3)
        return float(ends[0]), float(ends[1])

    result = Evaluation(
        ap=_short(scored.ap),
        ap50=_short(scored.ap50),
        ap75=_short(scored.average(slice(5, 6))),
        ap_interval=around(scored.ap, scores.mean(axis=1)),
        ap50_interval=around(scored.ap50, scores[:, 0]),
        split=settings.split,
        images=len(images),
        labels=len(classes),
        version=listed.export.version if listed.export else None,
        classes={name: _class_score(scored, n, counts[n]) for n, name in enumerate(truth.classes)},
        threshold=_short(threshold),
        errors={kind: sum(m.kind == kind for m in mistakes) for kind in kinds.KINDS},
        confusions=_confusions(truth, found, mistakes),
        slices=tuple(
            find_slices(facts, scores, owners, groups, _facts(training) if training else [])
        ),
        gap=gap,
        notes=tuple(notes),
    )
    if out:
        scenario, changes = advise(result) or (b"", [])
        result = result.model_copy(update={"changes": tuple(changes)})
        summary, name = to_json(result, indent=True), dataset.absolute().name
        with staged(out, COMMAND, stamp or hash_bytes(summary)) as new:
            (new / EVALUATION).write_bytes(summary)
            (new / "index.html").write_bytes(evaluation_page(name, result, truth, found, mistakes))
            if scenario:
                (new / NEXT_SCENARIO).write_bytes(scenario)
    return result.gated(settings)


def _short(value: float | None) -> float:
    return round(value or 0.0, 6)


def _class_score(scored: Scored, number: int, labels: int) -> ClassScore:
    if not labels:
        return ClassScore(labels=0)
    own = slice(number, number + 1)
    ap, ap50 = scored.average(classes=own), scored.average(slice(1), own)
    return ClassScore(labels=int(labels), ap=_short(ap), ap50=_short(ap50))


def _training(dataset: Path, workers: int | None) -> Truth:
    listed, images = read_split(dataset, "train")
    return Truth.of(listed, opened(evenly(images, _MOST_TRAINING_IMAGES), workers))


def _facts(truth: Truth) -> list[Facts]:
    is_crowd = Boxes.joined(truth.boxes).is_crowd
    return [facts for facts, skip in zip(truth.facts(), is_crowd, strict=True) if not skip]


def _looks(truth: Truth, workers: int | None) -> list[Facts]:
    """Photographs have no drawn conditions, so these are measured."""
    stats = ordered_map(
        lambda i: image_stats(upright_pixels(i.path, i.info)), truth.images, workers
    )
    return [
        {name: value for name, value in each._asdict().items() if np.isfinite(value)}
        for each in track(stats, "Measuring images", len(truth.images))
    ]


def _confusions(
    truth: Truth, found: list[Boxes], mistakes: list[kinds.Mistake]
) -> dict[str, dict[str, int]]:
    pairs = Counter(
        (truth.boxes[m.image].classes[m.label], found[m.image].classes[m.detection])
        for m in mistakes
        if m.kind == kinds.CONFUSION
    )
    table: dict[str, dict[str, int]] = {}
    for (true, taken), count in pairs.most_common():
        table.setdefault(truth.classes[true], {})[truth.classes[taken]] = count
    return table
