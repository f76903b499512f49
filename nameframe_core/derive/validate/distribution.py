"""Whether classes, sizes and positions are spread well enough to learn from and to measure."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from nameframe_core.base.names import printable
from nameframe_core.derive.balance import rare_classes
from nameframe_core.derive.gap.measures import relative_boxes
from nameframe_core.derive.validate.index import DatasetIndex, FaultLog, ImageEntry
from nameframe_core.derive.validate.records import FormatSummary
from nameframe_core.formats.records import SPLITS

_ENOUGH_BOXES = 30  # fewer say nothing about a distribution
_EMPTY_SHARE = 0.3
_NAMED_CLASSES = 10
_SMALL_PX = 8  # the finest stride of common detectors
_CROWDED_SPAN = 0.15  # of the width and of the height
_SIZE_RATIO = 2


def summarise(dataset: DatasetIndex) -> FormatSummary:
    counts = _class_counts(dataset)
    return FormatSummary(
        name=printable(dataset.name),
        images={split: len(samples) for split, samples in _by_split(dataset).items()},
        instances={
            printable(name): {split: int(row[index]) for split, row in counts.items()}
            for index, name in enumerate(dataset.class_names)
        },
    )


def check_labelled(dataset: DatasetIndex, log: FaultLog) -> None:
    """Train must have something to learn, and val something to measure."""
    if log.by_check.get("unreadable_file"):
        return
    for split, samples in _by_split(dataset).items():
        is_bare = not any(len(sample.classes) for sample in samples)
        if is_bare and split != "test" and any(sample.valid for sample in samples):
            text = f"has no label in any of the {len(samples):,} images of {split}"
            log.on_whole("no_labels", dataset.file, text)


def check_distribution(
    dataset: DatasetIndex, real_stems: Collection[str], reserved: Collection[str], log: FaultLog
) -> None:
    """Photographs are not trained on, so they must not hide a fault in the spread of the frames."""
    # A test split often comes without its labels.
    splits = {
        split: samples
        for split, samples in _by_split(dataset).items()
        if split != "test" or any(len(sample.classes) for sample in samples)
    }
    _check_repeats(dataset, log)
    if not any(len(sample.classes) for sample in dataset.samples):
        return
    frames = replace(dataset, samples=[s for s in dataset.samples if s.stem not in real_stems])
    _check_classes(dataset, frames, list(splits), reserved, log)
    valid = [sample for sample in frames.samples if sample.valid and sample.split in splits]
    empty = [sample for sample in valid if not len(sample.classes)]
    if len(empty) > _EMPTY_SHARE * len(valid):
        for sample in empty:
            text = f"has no objects, as {len(empty) / len(valid):.0%} of the images have none"
            log.on_image("empty_images", sample, text)
    _check_geometry(frames, splits, log)


def _by_split(dataset: DatasetIndex) -> dict[str, list[ImageEntry]]:
    splits = {split: [s for s in dataset.samples if s.split == split] for split in SPLITS}
    return {split: samples for split, samples in splits.items() if samples}


def _class_counts(dataset: DatasetIndex) -> dict[str, np.ndarray]:
    counts = {}
    for split, samples in _by_split(dataset).items():
        classes = np.concatenate([sample.classes for sample in samples])
        counts[split] = np.bincount(classes[classes >= 0], minlength=len(dataset.class_names))
    return counts


def _check_classes(
    dataset: DatasetIndex,
    frames: DatasetIndex,
    splits: list[str],
    reserved: Collection[str],
    log: FaultLog,
) -> None:
    counts = _class_counts(dataset)
    totals = np.sum(list(counts.values()), axis=0)
    if not totals.any():
        return
    own = sum(_class_counts(frames).values(), np.zeros_like(totals))
    share, largest = 1 / len(totals), int(own.argmax())
    names = dataset.class_names

    def report(check: str, found: list[str], sentence: str) -> None:
        """Each class is named, as far as there is room. `sentence` has {} for them."""
        more = f" and {len(found) - _NAMED_CLASSES:,} more" * bool(found[_NAMED_CLASSES:])
        before, _, after = sentence.partition("{}")
        if found:
            text = before + ", ".join(found[:_NAMED_CLASSES]) + more + after
            log.on_whole(check, dataset.file, text, share * len(found))

    unused = [f'"{name}"' for n, name in enumerate(names) if not totals[n] and name not in reserved]
    report("unused_class", unused, "declares {} and has none")
    for split in splits:
        missing = np.flatnonzero((totals > 0) & (counts[split] == 0))
        check = f"class_missing_from_{'train' if split == 'train' else 'split'}"
        sentence = f"has no {{}} in {split}, and {totals[missing].sum():,} elsewhere"
        report(check, [f'"{names[n]}"' for n in missing], sentence)
    if not dataset.kind.endswith("semantic"):
        labels = {name: int(own[n]) for n, name in enumerate(names) if totals[n]}
        rare = [f'{labels[name]:,} "{name}"' for name in rare_classes(labels)]
        report("class_imbalance", rare, f'has {{}} against {own[largest]:,} "{names[largest]}"')


def _check_geometry(
    dataset: DatasetIndex, splits: dict[str, list[ImageEntry]], log: FaultLog
) -> None:
    centres, sizes = relative_boxes([s for s in dataset.samples if s.valid])
    if len(sizes) < _ENOUGH_BOXES:
        return
    if (small := float(np.mean(sizes < _SMALL_PX))) > 0.5:
        text = f"has {small:.0%} of its boxes under {_SMALL_PX} px in a 640-pixel image"
        log.on_whole("small_objects", dataset.file, text, small)
    low, high = np.quantile(centres, (0.05, 0.95), axis=0)
    if (high - low < _CROWDED_SPAN).all():
        x, y = (low + high) / 2
        text = f"has nearly all its boxes in one place, {x:.0%} across and {y:.0%} down"
        log.on_whole("position_bias", dataset.file, text)
    by_split = {
        split: relative_boxes([s for s in samples if s.valid])[1]
        for split, samples in splits.items()
    }
    medians = {s: np.median(v) for s, v in by_split.items() if len(v) >= _ENOUGH_BOXES}
    for split, median in medians.items():
        usual = medians.get("train", median)
        if max(median, usual) > _SIZE_RATIO * min(median, usual):
            text = f"has a median box of {median:.0f} px in {split}, and of {usual:.0f} px in train"
            log.on_whole("size_shift", dataset.file, text)


def _check_repeats(dataset: DatasetIndex, log: FaultLog) -> None:
    first: dict[tuple[str, str | None], ImageEntry] = {}
    for sample in dataset.samples:
        if sample.info.signature:
            original = first.setdefault((sample.split, sample.info.digest), sample)
            if original is not sample:
                text = f"is a copy of {log.name(original.path)}, in the same split"
                log.on_image("repeated_image", sample, text)
