"""Read what an export did back into a record: its frames' splits, their images, and class ids."""

from base64 import b64decode, b64encode
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import orjson

from nameframe_core.base.checksums import read_checksums
from nameframe_core.base.documents import read_record, to_json
from nameframe_core.base.errors import InputError, NameFrameError
from nameframe_core.base.work import ordered_map, track
from nameframe_core.derive.export.summary import PROVENANCE, SUMMARY, DatasetSummary
from nameframe_core.derive.export.survey import arrangement_of, class_code
from nameframe_core.derive.similar import image_view
from nameframe_core.derive.similar.signature_cache import signature_of
from nameframe_core.derive.split.items import HELD_OUT, Item
from nameframe_core.derive.split.record import SplitRecord
from nameframe_core.derive.split.recorded import ties_of
from nameframe_core.dump.reader import Dump
from nameframe_core.formats.discovery import discover
from nameframe_core.formats.images import ImageInspector
from nameframe_core.formats.records import LabelledImage

ABSENT = "absent.jsonl"


class Export:
    """An earlier export. Raises InputError if it is too damaged to say what it did."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        try:
            self.summary = read_record(folder / SUMMARY, DatasetSummary)
            sources = {source.name: source for source in self.summary.sources}
            self.items = []
            for line in self._lines(PROVENANCE):
                if "photograph" not in line:
                    source = sources[line["frame"].partition("/")[0]]
                    family = tuple(filter(None, (source.fingerprint, source.parent)))
                    self.items.append(_item(line, family))
            for line in self._lines(ABSENT):
                b64decode(line.get("view", ""), validate=True), line["key"], line["split"]
        except (InputError, OSError, ValueError, KeyError, TypeError, AttributeError):
            raise InputError(
                f"The export in {folder} is damaged, so its frames cannot keep their splits. "
                "Restore it, or pass --resplit to assign them anew."
            ) from None

    def _lines(self, name: str) -> Iterator[dict[str, Any]]:
        if name == PROVENANCE or (self.folder / name).exists():
            with (self.folder / name).open("rb") as file:
                yield from map(orjson.loads, file)

    def recall(self, record: SplitRecord, dumps: Mapping[str, Dump] | None = None) -> set[str]:
        """Add the frames and classes that the record lacks. Returns the dumps that it contradicts.

        `dumps`, by their fingerprints, tell the arrangements that an export of 0.1.0 does not list.
        """
        arrangements, differing = self._arrangements(dumps or {}), set()
        for item in self.items:
            item = replace(item, arrangement=item.arrangement or arrangements.get(item.name))
            if (split := _adopt(record, item.key, item.name, str(item.split))) != item.split:
                differing.add(item.name.partition("/")[0])
                if item.split == "train" and split in HELD_OUT:
                    record.spoil(item.key)
            record.add_ties(item.key, ties_of(item))
        for line in self._lines(ABSENT):
            _adopt(record, line["key"], line.get("frame", ""), line["split"])
            record.add_ties(line["key"], line.get("ties", ()))
            if "view" in line:
                record.set_view(line["key"], b64decode(line["view"]))
        for fact, names in (
            ("classes", self.summary.all_classes),
            ("things", self.summary.classes),
        ):
            record.set_fact(fact, list(dict.fromkeys([*record.fact(fact, ()), *names])))
        return differing

    def members(self) -> dict[str, list[str]]:
        """The keys of each dump's frames."""
        found = defaultdict(list)
        for item in self.items:
            found[item.name.partition("/")[0]].append(item.key)
        return found

    def _arrangements(self, dumps: Mapping[str, Dump]) -> dict[str, str | None]:
        found = {}
        for source in () if self.summary.version else self.summary.sources:
            with suppress(NameFrameError):  # what cannot be read still has its other ties
                for frame in (
                    dumps[source.fingerprint].frames() if source.fingerprint in dumps else ()
                ):
                    found[f"{source.name}/{frame.name}"] = arrangement_of(frame)
        return found

    def recall_views(
        self, record: SplitRecord, skipped: Collection[str], workers: int | None
    ) -> None:
        """Give the record a view of each exported image that it has none of."""
        wanted = [i for i in self.items if i.key not in skipped and not record.view(i.key)]
        if not wanted:
            return
        by_stem, inspect = {item.name.replace("/", "_"): item for item in wanted}, ImageInspector
        images: dict[str, LabelledImage] = {}
        with suppress(InputError):
            for dataset in discover(self.folder).datasets[:1]:
                images = {i.path.stem: i for i in dataset.images(workers) if i.path.stem in by_stem}
        # Formats that cannot be read back, or that rename their images, give pixels and no boxes.
        files = {digest: self.folder / name for name, digest in read_checksums(self.folder).items()}
        for stem, item in by_stem.items():
            if stem not in images and (file := files.get(item.image or "")):
                images[stem] = LabelledImage(file, str(item.split), file)

        def view(image: LabelledImage) -> bytes | None:
            seen = image.with_info(inspect(signature_of)(image.path))
            labels = [label for label in seen.labels or () if not label.crowd]
            codes = [class_code(label.class_name) for label in labels]
            found = image_view(seen.info, codes, [label.box for label in labels])
            return found.to_bytes() if found else None

        views = track(
            ordered_map(view, images.values(), workers), "Reading the last export", len(images)
        )
        for data, stem in zip(views, images, strict=True):
            if data:
                record.set_view(by_stem[stem].key, data)


def _item(line: dict[str, Any], family: tuple[str, ...]) -> Item:
    return Item(
        *(line["frame"], line["key"], "", line["group"], line["layout"], None, None, ()),
        split=line["split"],
        arrangement=line.get("arrangement"),
        family=family,
        image=line.get("image"),
    )


def _adopt(record: SplitRecord, key: str, name: str, split: str) -> str:
    """The frame's split, which is `split` unless the record already has one."""
    if (known := record.get(key)) and known.split:
        return known.split
    record.add(key, name)
    record.assign(key, split)
    return split


def write_absent(folder: Path, record: SplitRecord, present: Collection[str]) -> None:
    """Remember the frames that are left out this time, for when they or their like come back."""
    for frame in record.frames():
        if frame.split and frame.key not in present:
            line = {"key": frame.key, "frame": frame.name, "split": frame.split}
            view = record.view(frame.key)
            more = {"view": b64encode(view).decode()} if view else {}
            with (folder / ABSENT).open("ab") as file:
                file.write(to_json(line | {"ties": record.ties(frame.key)} | more))
