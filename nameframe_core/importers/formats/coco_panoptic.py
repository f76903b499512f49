"""COCO panoptic: one JSON file, and a PNG of segment ids for each image."""

import json
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from nameframe_core.base import limits
from nameframe_core.base.documents import as_record, read_text
from nameframe_core.base.errors import InputError
from nameframe_core.base.files import absolute_path
from nameframe_core.dump.records import Color, ObjectClass
from nameframe_core.importers.contract import Extent, ForeignFrame, Importer, Owner, Shot, Survey
from nameframe_core.importers.files import IMAGE_SUFFIXES, fold_name, list_files, resolve_inside
from nameframe_core.importers.layers import color_layer
from nameframe_core.importers.parsing import Name, SourceRecord
from nameframe_core.importers.rasters import Raster, read_raster
from nameframe_core.importers.settings import ImportSettings


class _Category(SourceRecord):
    id: int
    name: Name
    isthing: bool
    color: Color | None = None


class _Image(SourceRecord):
    id: str
    file_name: str


class _Segment(SourceRecord):
    id: int
    category_id: int
    iscrowd: bool = False
    area: float | None = None
    bbox: tuple[float, float, float, float] | None = None


class _Annotation(SourceRecord):
    image_id: str
    file_name: str
    segments_info: list[_Segment]


class _File(SourceRecord):
    annotations: list[Any]
    categories: list[_Category]
    images: tuple[_Image, ...] = ()


def _compact(value: dict[str, Any]) -> Any:
    """COCO's own file has a million segments, which take a tenth of the memory as text."""
    if "segments_info" in value:
        return json.dumps(value, separators=(",", ":"), sort_keys=True)
    return {key: value[key] for key in value.keys() - {"segmentation", "coco_url", "flickr_url"}}


class CocoPanoptic(Importer):
    options = frozenset({"images"})

    @staticmethod
    def recognises(source: Path) -> bool:
        return source.is_file() and source.suffix.lower() == ".json"

    def __init__(self, source: Path, settings: ImportSettings) -> None:
        content = _read(source)
        self._categories = {category.id: category for category in content.categories}
        if len(self._categories) < len(content.categories):
            raise InputError(f"{source}: two categories have one id. Give each its own.")
        repeats = Counter(category.name for category in content.categories)
        self._names = {
            c.id: c.name if repeats[c.name] == 1 else f"{c.name} ({c.id})"
            for c in content.categories
        }
        classes = [
            ObjectClass(
                name=self._names[c.id], kind="thing" if c.isthing else "stuff", color=c.color
            )
            for c in content.categories
        ]
        image_names = {image.id: image.file_name for image in content.images}
        images = _ImageIndex(settings.images, image_names.values())
        shots, seen, folder = [], set(), None
        for number, text in enumerate(content.annotations):
            where = f"{source}: annotations[{number}]"
            annotation = self._checked(text, where)
            if annotation.image_id in seen:
                raise InputError(f"{where}: image {annotation.image_id} has an annotation already.")
            seen.add(annotation.image_id)
            folder = folder or _mask_folder(source, annotation.file_name)
            files = {"mask": resolve_inside(folder, annotation.file_name, where)}
            if image := images.get(image_names.get(annotation.image_id, annotation.file_name)):
                files["image"] = image
            name = files["mask"].relative_to(folder).with_suffix("").as_posix()
            shots.append(Shot(name, files, detail=annotation.model_dump_json()))
        used = {shot.files["image"] for shot in shots if "image" in shot.files}
        if settings.images and not used:
            raise InputError(f"--images {settings.images} holds none of the images in {source}.")
        unmasked = images.count - len(used) if used else len(image_names.keys() - seen)
        self.survey = Survey(classes, shots, unmasked, facts=list(self._names))

    def _checked(self, text: str, where: str) -> _Annotation:
        annotation = as_record(json.loads(text), _Annotation, where)
        for segment in annotation.segments_info:
            if segment.category_id not in self._names:
                raise InputError(f"{where}: category {segment.category_id} is not in `categories`.")
            if not 0 <= segment.id < 1 << 24:
                raise InputError(f"{where}: the segment id {segment.id} does not fit in a colour.")
        ids = [segment.id for segment in annotation.segments_info]
        if len(set(ids)) < len(ids):
            raise InputError(f"{where}: two segments have one id. Give each its own.")
        return annotation

    def load(self, shot: Shot) -> ForeignFrame:
        raster = read_raster(shot.files["mask"])
        if raster.values.ndim == 2 and raster.palette is None:
            ids = raster.values.astype(np.int64)[..., None]
            raster = Raster(raster.file, (ids >> (0, 8, 16) & 255).astype(np.uint8))
        table = [
            (
                list(segment.id.to_bytes(3, "little")),
                Owner(
                    self._names[segment.category_id],
                    segment.id,
                    semantic=not self._categories[segment.category_id].isthing,
                    fields={"crowd": True} if segment.iscrowd else {},
                    stated=Extent(segment.bbox, segment.area),
                ),
            )
            for segment in _Annotation.model_validate_json(str(shot.detail)).segments_info
            if segment.id  # 0 is void, whatever is said of it
        ]
        return ForeignFrame([color_layer(raster, table)])


def _read(source: Path) -> _File:
    if source.is_dir():
        raise InputError(f"{source} is a folder. For coco-panoptic, name the JSON file.")
    try:
        content = json.loads(read_text(source, limits.COCO_BYTES), object_hook=_compact)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{source} is not valid JSON ({error}).") from None
    annotations = content.get("annotations") if isinstance(content, dict) else None
    if not isinstance(annotations, list) or not any(isinstance(a, str) for a in annotations):
        raise InputError(
            f"{source} is not COCO panoptic: it has no annotations with `segments_info`. A COCO "
            "detection file needs no import: `nameframe validate` reads it as it is."
        )
    for number, annotation in enumerate(annotations):
        if not isinstance(annotation, str) or not annotation.startswith("{"):
            raise InputError(f"{source}: annotations[{number}].segments_info is required.")
    return as_record(content, _File, source)


def _mask_folder(source: Path, first: str) -> Path:
    """COCO keeps the PNGs in a folder named like the JSON file. Its archive nests that twice."""
    named = source.with_suffix("")
    for folder in (named, named / named.name):
        if resolve_inside(folder, first, source).is_file():
            return folder
    beside = [source.parent, *sorted(f for f in source.parent.iterdir() if f.is_dir())]
    holders = [folder for folder in beside if resolve_inside(folder, first, source).is_file()]
    holders = [folder for folder in holders if "panoptic" in folder.name.lower()] or holders
    if len(holders) != 1:
        raise InputError(
            f"{named / first} is missing. Keep the masks in a folder beside {source.name} with the "
            "same name, less .json."
        )
    return holders[0]


def _folded(name: str) -> Path:
    return Path(fold_name(name.replace("\\", "/")))


class _ImageIndex:
    """The files of --images, found by stem, or by the end of a path where a stem is shared."""

    def __init__(self, location: Path | None, names: Iterable[str]) -> None:
        self._stem_counts = Counter(_folded(name).stem for name in names)
        files = list_files(location, IMAGE_SUFFIXES) if location else []
        self.count = len(files)
        self._by_stem: dict[str, list[Path]] = {}
        for file in files:
            self._by_stem.setdefault(fold_name(file.stem), []).append(file)

    def get(self, name: str) -> Path | None:
        path = _folded(name)
        found = self._by_stem.get(path.stem, [])
        if len(found) > 1 or self._stem_counts[path.stem] > 1:
            tail = len(path.parts)
            found = [
                f
                for f in found
                if tuple(map(fold_name, absolute_path(f).parts[-tail:])) == path.parts
            ]
        if len(found) > 1:
            raise InputError(f"{found[0]} and {found[1]} could both be {name}. Narrow --images.")
        return next(iter(found), None)
