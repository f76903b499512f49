"""The files at the top of a dataset: dataset.json, splits.json and provenance.jsonl."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import orjson

from nameframe_core.base.documents import read_record, to_json
from nameframe_core.base.errors import InputError
from nameframe_core.base.outputs import read_stamp
from nameframe_core.derive.export.settings import DatasetSettings
from nameframe_core.derive.label.settings import LabelRules
from nameframe_core.derive.split.items import DROPPED, SPLITS, Item
from nameframe_core.dump.records import Record
from nameframe_core.formats.writer import REAL_LABELS, Photograph

SUMMARY = "dataset.json"
_PROVENANCE = "provenance.jsonl"
_ABSENT = "absent.jsonl"
_SPLIT_SETTINGS = ("split_strategy", "val_frac", "test_frac", "stride")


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

    formats: tuple[str, ...]
    versions: dict[str, int]  # of each format
    stamps: dict[str, str]  # of each format
    sources: tuple[DatasetSource, ...]
    real: RealSource | None = None
    settings: dict[str, Any]
    labels_only: bool = False  # the dumps have no colour images
    classes: tuple[str, ...]  # the things, in the order of their ids
    all_classes: tuple[str, ...]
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
    with (folder / _PROVENANCE).open("wb") as file:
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


@dataclass(frozen=True)
class PreviousExport:
    """What the export that is about to be replaced has to pass on."""

    summary: DatasetSummary | None = None
    frames: dict[str, tuple[str, str]] = field(default_factory=dict)  # key -> dump's name, split

    @classmethod
    def read(cls, folder: Path) -> "PreviousExport":
        if read_stamp(folder) is None:
            return cls()
        try:
            files = [folder / _ABSENT] * (folder / _ABSENT).is_file() + [folder / _PROVENANCE]
            lines = (
                orjson.loads(line) for file in files for line in file.read_bytes().splitlines()
            )
            frames = {
                n["key"]: (n["frame"].partition("/")[0], n["split"])
                for n in lines
                if "photograph" not in n
            }
            return cls(read_record(folder / SUMMARY, DatasetSummary), frames)
        except (InputError, OSError, ValueError, KeyError, TypeError):
            raise InputError(
                f"The export in {folder} is damaged, so its frames cannot keep their splits. "
                "Remove the folder, and they are assigned anew."
            ) from None

    def assignments(self, settings: DatasetSettings) -> dict[str, str]:
        """By key. There are none if the frames were split by other settings."""
        before = self.summary.settings if self.summary else {}
        if any(before.get(name) != getattr(settings, name) for name in _SPLIT_SETTINGS):
            return {}
        if self.summary and bool(self.summary.real) != bool(settings.real):
            return {}
        return {key: split for key, (_, split) in self.frames.items()}

    def write_absent(
        self, folder: Path, present: Collection[str], settings: DatasetSettings
    ) -> None:
        """Remember the splits of dumps that are left out this time, for when they come back."""
        kept = self.assignments(settings) if settings.split_strategy == "grouped" else {}
        lines = [
            to_json({"key": key, "frame": name, "split": split})
            for key, (name, split) in self.frames.items()
            if key in kept and name not in present
        ]
        if lines:
            (folder / _ABSENT).write_bytes(b"".join(lines))

    def warnings(self, now: DatasetSummary, assignments: Mapping[str, str]) -> Iterator[str]:
        """What breaks a comparison with a model that was trained on the earlier export."""
        if self.summary and self.summary.classes != now.classes[: len(self.summary.classes)]:
            yield "Class ids differ from those of the last export here."
        trained = (key for key, (_, split) in self.frames.items() if split == "train")
        if moved := sum(assignments.get(key, "train") in ("val", "test") for key in trained):
            yield f"{moved:,} frame(s) that the last export here trained on are now held out."
