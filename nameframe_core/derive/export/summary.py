"""The files at the top of a dataset: dataset.json, splits.json and provenance.jsonl."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import orjson

from nameframe_core.base.documents import to_json
from nameframe_core.derive.label.settings import LabelRules
from nameframe_core.derive.split.items import DROPPED, SPLITS, Item
from nameframe_core.dump.records import Record
from nameframe_core.formats.writer import REAL_LABELS, Photograph

SUMMARY = "dataset.json"
PROVENANCE = "provenance.jsonl"


class DatasetSource(Record):
    name: str
    fingerprint: str
    parent: str | None = None
    rules: LabelRules


class RealSource(Record):
    """The photographs that are the val split."""

    format: str
    fingerprint: str
    photographs: int
    credit: str = REAL_LABELS
    classes: dict[str, str]  # their name -> ours
    left_out: dict[str, int]  # the number of labels of each class that is not exported


class SplitCount(Record):
    images: int
    instances: dict[str, int]  # by class


class DatasetSummary(Record):
    """dataset.json"""

    version: str | None = None  # a hash of its content. 0.1.0 gave none
    formats: tuple[str, ...]
    versions: dict[str, int]  # of each format
    stamps: dict[str, str]  # of each format
    revisions: dict[str, int] = {}  # of a workspace's record, by dump  # noqa: RUF012
    sources: tuple[DatasetSource, ...]
    real: RealSource | None = None
    settings: dict[str, Any]
    labels_only: bool = False  # the dumps have no colour images
    classes: tuple[str, ...]  # the things, in the order of their ids
    all_classes: tuple[str, ...]
    reserved: tuple[str, ...] = ()  # the things that it has none of, and that only keep their ids
    elsewhere: tuple[str, ...] = ()  # the splits that it leaves to its workspace's other dumps
    counts: dict[str, SplitCount]
    rejected: dict[str, dict[str, int]] = {}  # visible things, by class and rule  # noqa: RUF012
    unmarked: tuple[str, ...] = ()  # the formats in which those are background
    dropped: int
    skipped: dict[str, str]
    notes: tuple[str, ...]


def write_splits(
    folder: Path,
    items: Sequence[Item],
    assignments: Sequence[str],
    photographs: Sequence[Photograph],
) -> None:
    names: dict[str, list[str]] = {split: [] for split in (*SPLITS, DROPPED)}
    with (folder / PROVENANCE).open("wb") as file:
        for item, split in zip(items, assignments, strict=True):
            names[split].append(item.name)
            line = {
                "stem": item.name.replace("/", "_"),
                "frame": item.name,
                "key": item.key,
                "split": split,
                "sequence": item.sequence,
                "step": item.step,
                "group": item.instant,
                "layout": item.layout,
                "arrangement": item.arrangement,
                "image": item.image,
                "conditions": orjson.Fragment(item.conditions.rstrip()),
            }
            file.write(to_json(line))
        for photograph in photographs:
            names["val"].append(f"real/{photograph.name}")
            line = {
                "stem": photograph.stem,
                "photograph": photograph.name,
                "sha256": photograph.info.digest,
                "split": "val",
            }
            file.write(to_json(line))
    (folder / "splits.json").write_bytes(to_json(names, indent=True))
