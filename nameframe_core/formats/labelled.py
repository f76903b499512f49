"""One split of a dataset of boxes, as a trainer or a scorer reads it."""

from pathlib import Path

from nameframe_core.base.errors import InputError, suggest
from nameframe_core.base.work import track
from nameframe_core.formats.discovery import read_dataset
from nameframe_core.formats.images import ImageInspector
from nameframe_core.formats.records import SPLITS, Dataset, LabelledImage, inspected


def read_split(folder: Path, split: str) -> tuple[Dataset, list[LabelledImage]]:
    """Its labelled images, not yet opened. Of an export, the format that says the most is read."""
    if split not in SPLITS:
        raise InputError(f'"{split}" is not a split. {suggest(split, SPLITS)}')
    root = folder.absolute()
    richest = (root / name for name in ("coco", "yolo-seg") if (root / name).is_dir())
    dataset = read_dataset(next(richest, root) if (root / "dataset.json").is_file() else root)
    images = [each for each in dataset.images() if each.split == split and each.labels is not None]
    refuse_faults(dataset, *images)
    if not images:
        raise InputError(f"{folder} has no labelled image in {split}.")
    return dataset, images


def opened(images: list[LabelledImage], workers: int | None) -> list[LabelledImage]:
    """With their sizes and hashes, and their labels in upright pixels."""
    each = inspected(images, ImageInspector(lambda *_: None), workers)
    found = list(track(each, "Reading images", len(images)))
    refuse_faults(*found)
    return found


def refuse_faults(*holders: Dataset | LabelledImage) -> None:
    for fault in (fault for each in holders for fault in each.faults if fault.blocking):
        raise fault.error()
