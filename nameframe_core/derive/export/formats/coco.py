"""COCO instances: one JSON file for each split, streamed as it is written."""

import json
import shutil
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import orjson

from nameframe_core.derive.export.classes import ClassTable
from nameframe_core.derive.export.contract import Format, Sample
from nameframe_core.derive.export.settings import DatasetSettings
from nameframe_core.derive.label.ledger import Row
from nameframe_core.dump.records import ObjectClass


class Coco(Format):
    def __init__(self, folder: Path, classes: ClassTable, settings: DatasetSettings) -> None:
        super().__init__(folder, classes, settings)
        self.columns = ("rle", "polygons") if settings.masks == "polygon" else ("rle",)
        # pycocotools never matches an id of 0, so both count from 1.
        self._last_image = self._last_annotation = 0
        self._files, self._images = {}, {}
        for split in settings.fractions:
            self.path("images", split).mkdir()
            path = self.path("annotations", f"instances_{split}.json")
            self._files[split] = self.open_files.enter_context(path.open("wb"))
            self._images[split] = self.open_files.enter_context(TemporaryFile(dir=folder))  # noqa: SIM115
            self._files[split].write(self._opening())
        self._has_annotations: set[str] = set()

    def _opening(self) -> bytes:
        # json escapes all but ASCII, so that a reader's locale cannot garble a name.
        head = {
            "info": {"description": "Exported by NameFrame"},
            "licenses": [],
            "categories": [_category(n, c) for n, c in enumerate(self.classes.things, 1)],
        }
        return json.dumps(head).removesuffix("}").encode() + b',\n"annotations": ['

    def write(self, sample: Sample) -> list[dict[str, Any]]:
        self.copy_image(sample, "images", sample.split, sample.image_name)
        size = sample.frame.record.height, sample.frame.record.width
        return [self._annotation(row, size) for row in sample.instances]

    def _annotation(self, row: Row, size: tuple[int, int]) -> dict[str, Any]:
        as_rle = row["crowd"] or self.settings.masks == "rle"
        return {
            "id": 0,
            "image_id": 0,
            "category_id": self.classes.thing_index[row["class"]] + 1,
            "instance_id": row["actor_id"],
            "bbox": (row["x"], row["y"], row["w"], row["h"]),
            "area": row["area"],
            "iscrowd": int(row["crowd"]),
            "segmentation": {"size": size, "counts": row["rle"]} if as_rle else row["polygons"],
        }

    def collect(self, sample: Sample, written: list[dict[str, Any]]) -> None:
        self._last_image += 1
        record, images = sample.frame.record, self._images[sample.split]
        image = {
            "id": self._last_image,
            "file_name": sample.image_name,
            "width": record.width,
            "height": record.height,
        }
        images.write((b",\n" if images.tell() else b"\n") + json.dumps(image).encode())
        for annotation in written:
            self._last_annotation += 1
            annotation["id"], annotation["image_id"] = self._last_annotation, self._last_image
        if written:
            text = orjson.dumps(written, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1]
            comma = b",\n" if sample.split in self._has_annotations else b"\n"
            self._files[sample.split].write(comma + text)
            self._has_annotations.add(sample.split)

    def finish(self) -> None:
        for split, file in self._files.items():
            file.write(b'\n],\n"images": [')
            self._images[split].seek(0)
            shutil.copyfileobj(self._images[split], file)
            file.write(b"\n]}\n")


def _category(number: int, thing: ObjectClass) -> dict[str, Any]:
    return {"id": number, "name": thing.name, "supercategory": thing.name}
