"""COCO instances: one JSON file for each split, streamed as it is written."""

import json
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import orjson

from nameframe_core.dump.boxes_3d import boxes_3d
from nameframe_core.dump.model_poses import model_pose
from nameframe_core.dump.records import ObjectClass
from nameframe_core.formats.classes import ClassTable
from nameframe_core.formats.images import Size
from nameframe_core.formats.records import Label
from nameframe_core.formats.writer import (
    REAL_LABELS,
    Format,
    Photograph,
    Row,
    Sample,
    WriterSettings,
)

_Written = tuple[dict[str, Any], list[bytes]]  # an image and its annotations, all without ids


class Coco(Format):
    version = 3
    needs = ("rgb_or_none", "things")
    options = ("masks", "drop_rejected")
    takes_photographs = True
    _collecting = ("_files", "_images")

    def __init__(self, folder: Path, classes: ClassTable, settings: WriterSettings) -> None:
        super().__init__(folder, classes, settings)
        self.columns = ("rle", "truncated", "occlusion", "amodal_bbox", "keypoints")
        self.columns += ("polygons",) if settings.masks == "polygon" else ()
        self._keypoints = [c.keypoints.names if c.keypoints else () for c in classes.things]
        # pycocotools never matches an id of 0, so both count from 1.
        self._last_image = self._last_annotation = 0
        self._files, self._images = {}, {}
        for split in settings.splits:
            self.path("images", split).mkdir()
            path = self.path("annotations", f"instances_{split}.json")
            self._files[split] = self.open_files.enter_context(path.open("wb"))
            self._images[split] = self.open_files.enter_context(TemporaryFile(dir=folder))  # noqa: SIM115
            if not (split == "val" and settings.real):
                self._files[split].write(self._opening({"description": "Exported by NameFrame"}))
        self._has_annotations: set[str] = set()

    def _opening(self, info: Mapping[str, Any], licenses: Any = ()) -> bytes:
        # json escapes all but ASCII, so that a reader's locale cannot garble a name.
        head = {
            "info": info,
            "licenses": licenses,
            "categories": [_category(n, c) for n, c in enumerate(self.classes.things, 1)],
        }
        return json.dumps(head).removesuffix("}").encode() + b',\n"annotations": ['

    def write(self, sample: Sample) -> _Written:
        self.copy_image(sample, "images", sample.split, sample.image_name)
        rows = [*sample.instances, *sample.ignore_regions()]
        record, size = sample.record, sample.record.size[::-1]
        boxes = boxes_3d(record, (row["actor_id"] for row in rows))
        actors = {actor.id: actor for actor in record.actors}
        annotations = [self._annotation(row, size) for row in rows]
        for annotation, row in zip(annotations, rows, strict=True):
            if row["rejected"]:
                annotation["rejected"] = row["rejected"]
            if row["occlusion"] is not None:
                annotation |= {"occlusion": row["occlusion"], "amodal_bbox": row["amodal_bbox"]}
            if row["actor_id"] in boxes:
                annotation["bbox_3d"] = boxes[row["actor_id"]]
            if (actor := actors.get(row["actor_id"])) and (pose := model_pose(record, actor)):
                annotation["model_pose"] = pose
            if actor and actor.attributes:
                annotation["attributes"] = actor.attributes
            if any(self._keypoints):
                annotation |= self._pose(sample, row)
        image = {"file_name": sample.image_name, "width": size[1], "height": size[0]}
        return image | _origin(sample), list(map(_encode, annotations))

    def _pose(self, sample: Sample, row: Row) -> dict[str, Any]:
        names = self._names(self.classes.thing_index[row["class"]])
        if row["rejected"] or not row["keypoints"]:
            return {"keypoints": [0] * 3 * len(names), "num_keypoints": 0}
        return _pose(sample.keypoints(row, names))

    def _names(self, thing: int) -> Sequence[str]:
        # pycocotools wants keypoints on every annotation, also of classes that have none.
        return self._keypoints[thing] or max(self._keypoints, key=len)

    def _annotation(self, row: Row, size: tuple[int, int]) -> dict[str, Any]:
        """A given label has its mask in one form, which it keeps, or has none."""
        is_crowd = bool(row["crowd"] or row["rejected"])
        as_rle = row["rle"] and (is_crowd or self.settings.masks == "rle" or not row["polygons"])
        mask = {"size": size, "counts": row["rle"]} if as_rle else row["polygons"]
        return {
            "category_id": self.classes.thing_index[row["class"]] + 1,
            "instance_id": row["actor_id"],
            "bbox": (row["x"], row["y"], row["w"], row["h"]),
            "area": row["area"],
            "iscrowd": int(is_crowd),
            "truncated": row["truncated"],
        } | ({"segmentation": mask} if mask else {})

    def add_photographs(self, photographs: Sequence[Photograph], credit: Mapping[str, Any]) -> None:
        info = {"description": f"Photographs. {REAL_LABELS}"}
        info |= {"source": credit["info"]} if "info" in credit else {}
        self._files["val"].write(self._opening(info, credit.get("licenses", ())))
        for photograph in photographs:
            self.copy_photograph(photograph, "images", "val", photograph.image_name)
            width, height = size = photograph.size_wh
            image = {"file_name": photograph.image_name, "width": width, "height": height}
            image |= {} if photograph.license is None else {"license": photograph.license}
            self._add("val", image, [_encode(self._given(n, size)) for n in photograph.labels])

    def _given(self, label: Label, size_wh: Size) -> dict[str, Any]:
        """A photograph's label. Its mask keeps the form that it came in."""
        number = self.thing_number(label)
        annotation: dict[str, Any] = {
            "category_id": number + 1,
            "bbox": [round(value, 3) for value in label.box],
            "area": round(label.covered(size_wh), 3),
            "iscrowd": int(label.crowd),
        }
        if label.rle is not None:
            annotation["segmentation"] = {"size": size_wh[::-1], "counts": label.rle}
        elif label.polygons:
            annotation["segmentation"] = [ring.round(3).ravel().tolist() for ring in label.rings()]
        if any(self._keypoints):
            annotation |= _pose(label.points(self._names(number), size_wh))
        return annotation

    def collect(self, sample: Sample, written: _Written) -> None:
        self._add(sample.split, *written)

    def _add(self, split: str, image: dict[str, Any], annotations: list[bytes]) -> None:
        self._last_image += 1
        image, images = {"id": self._last_image} | image, self._images[split]
        images.write((b",\n" if images.tell() else b"\n") + json.dumps(image).encode())
        if annotations:
            numbered = (
                b'{"id":%d,"image_id":%d,%s' % (number, self._last_image, text[1:])
                for number, text in enumerate(annotations, self._last_annotation + 1)
            )
            comma = b",\n" if split in self._has_annotations else b"\n"
            self._files[split].write(comma + b",".join(numbered))
            self._last_annotation += len(annotations)
            self._has_annotations.add(split)

    def finish(self) -> None:
        for split, file in self._files.items():
            file.write(b'\n],\n"images": [')
            self._images[split].seek(0)
            shutil.copyfileobj(self._images[split], file)
            file.write(b"\n]}\n")


def _origin(sample: Sample) -> dict[str, Any]:
    """Where, when and in what conditions an image was taken. What the dump lacks is null."""
    frame, entry, record = sample.frame, sample.frame.entry, sample.record
    camera = record.camera.exported() if record.camera else {}
    return {
        "dump": frame.dump.name,
        "frame": frame.name,
        "sequence": entry.sequence,
        "step": entry.step,
        "time_s": record.time_s,
        "camera": {"name": entry.camera} | camera if camera or entry.camera else None,
        "environment": record.environment,
    }


def _encode(annotation: dict[str, Any]) -> bytes:
    return orjson.dumps(annotation, option=orjson.OPT_SERIALIZE_NUMPY)


def _pose(points: list[list[float]]) -> dict[str, Any]:
    return {
        "keypoints": [
            v for point in points for v in (_rounded(*point) if any(point) else (0, 0, 0))
        ],
        "num_keypoints": sum(state > 0 for _, _, state in points),
    }


def _rounded(x: float, y: float, state: float) -> tuple[float, float, int]:
    return round(x, 3), round(y, 3), int(state)


def _category(number: int, thing: ObjectClass) -> dict[str, Any]:
    category = {"id": number, "name": thing.name, "supercategory": thing.name}
    if thing.keypoints:
        limbs = [[a + 1, b + 1] for a, b in thing.keypoints.skeleton]  # COCO counts them from 1
        category |= {"keypoints": thing.keypoints.names, "skeleton": limbs}
    return category
