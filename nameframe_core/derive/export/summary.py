"""The files at the top of a dataset: dataset.json, splits.json and provenance.jsonl."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import orjson

from nameframe_core.base.documents import read_json, to_json
from nameframe_core.base.outputs import is_whole, read_stamp
from nameframe_core.derive.export.settings import DatasetSettings
from nameframe_core.derive.label.settings import LabelRules
from nameframe_core.derive.split.items import DROPPED, SIDES, Item
from nameframe_core.dump.records import Record

SUMMARY = "dataset.json"
_PROVENANCE = "provenance.jsonl"
_SPLIT_SETTINGS = ("split_strategy", "val_frac", "test_frac", "stride")


class DatasetSource(Record):
    name: str
    fingerprint: str
    parent: str | None = None
    rules: LabelRules


class SplitCount(Record):
    images: int
    instances: dict[str, int]  # by class


class DatasetSummary(Record):
    """dataset.json"""

    formats: tuple[str, ...]
    versions: dict[str, int]  # of each format
    stamps: dict[str, str]  # of each format
    sources: tuple[DatasetSource, ...]
    settings: dict[str, Any]
    labels_only: bool = False  # the dumps have no colour images
    classes: tuple[str, ...]
    counts: dict[str, SplitCount]
    dropped: int
    skipped: dict[str, str]
    notes: tuple[str, ...]


def write_splits(folder: Path, items: Sequence[Item], sides: Sequence[str]) -> None:
    names: dict[str, list[str]] = {side: [] for side in (*SIDES, DROPPED)}
    with (folder / _PROVENANCE).open("wb") as file:
        for item, side in zip(items, sides, strict=True):
            names[side].append(item.name)
            line = {
                "stem": item.name.replace("/", "_"),
                "frame": item.name,
                "key": item.key,
                "split": side,
                "sequence": item.sequence,
                "step": item.step,
                "group": item.instant,
            }
            file.write(to_json(line))
    (folder / "splits.json").write_bytes(to_json(names, indent=True))


def earlier_sides(folder: Path, settings: DatasetSettings) -> dict[str, str]:
    """By key, the sides in the export that `folder` holds, if it was split by these settings."""
    if read_stamp(folder) is None or not (folder / _PROVENANCE).is_file():
        return {}
    before = read_json(folder / SUMMARY)["settings"]
    if any(before.get(name) != getattr(settings, name) for name in _SPLIT_SETTINGS):
        return {}
    with (folder / _PROVENANCE).open("rb") as file:
        return {line["key"]: line["split"] for line in map(orjson.loads, file)}


def earlier_stamps(folder: Path) -> dict[str, str]:
    """The stamp of each format in the export that `folder` holds, if that is whole."""
    if read_stamp(folder) is None or not is_whole(folder):
        return {}
    return read_json(folder / SUMMARY).get("stamps", {})
