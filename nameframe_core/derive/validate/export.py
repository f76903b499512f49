"""Checks of a NameFrame export against what it says about itself."""

from collections import Counter
from collections.abc import Collection, Iterable

from nameframe_core.derive.validate.index import DatasetIndex, FaultLog
from nameframe_core.formats.provenance import HEADER, Export, Origin
from nameframe_core.formats.records import SPLITS, Fault


def check_rejections(export: Export, formats: Collection[str], log: FaultLog) -> None:
    """A format that cannot mark what the label rules rejected teaches that it is background."""
    if not (unmarked := [name for name in export.unmarked if name in formats]):
        return
    frames = [c for split, c in export.counts.items() if not (export.real and split == "val")]
    for name, by_rule in export.rejected.items():
        lost = Counter({r: n for r, n in by_rule.items() if r not in ("ego", "ignore")})
        kept = sum(count.instances.get(name, 0) for count in frames)
        if lost.total() > kept:
            rules = " and ".join(f"`{rule}` ({n:,})" for rule, n in lost.most_common())
            text = (
                f'shows that {lost.total():,} of {lost.total() + kept:,} visible "{name}" were '
                f"rejected by {rules}, and are background in {', '.join(unmarked)}"
            )
            log.on_whole("class_mostly_rejected", export.root / HEADER, text)


def check_against_origins(dataset: DatasetIndex, origins: Iterable[Origin], log: FaultLog) -> None:
    """Each exported frame should still be in the split that it was given."""
    present = {sample.key for sample in dataset.samples}
    filled = {sample.split for sample in dataset.samples}
    present.update(fault.image for fault in log.by_check.get("orphan_label", []) if fault.image)
    digests: dict[str, str | None] = {}
    lacking: dict[str, list[str]] = {split: [] for split in SPLITS}
    exported: Counter[str] = Counter()
    for origin in origins:
        exported[origin.split] += 1
        if origin.photograph:
            digests[origin.stem] = origin.sha256
        if origin.split in lacking and (origin.split, origin.stem, 0) not in present:
            lacking[origin.split].append(origin.stem)
    for sample in dataset.samples:
        if sample.stem in digests and sample.valid:
            if sample.split == "train":
                log.on_image("photograph_in_train", sample, "is one of the photographs")
            elif sample.info.digest != digests[sample.stem]:
                log.on_image("changed_export", sample, "is not the photograph that was exported")
    for split, stems in lacking.items():
        if exported[split] and split not in filled:
            text = f"has none of the {exported[split]:,} images that were exported to {split}"
            log.on_whole("empty_split", dataset.file, text)
            continue
        for stem in stems:
            text = f"lacks {stem} in {split}"
            log.add(Fault("changed_export", dataset.file, text, image=(split, stem, 0)))
