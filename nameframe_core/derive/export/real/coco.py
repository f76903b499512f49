"""List the photographs of a COCO dataset, with their labels."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from nameframe_core.base.documents import read_json
from nameframe_core.base.errors import InputError
from nameframe_core.derive.export.real.labels import Label, Listed, Listing, Size
from nameframe_core.derive.validate.coco import image_folder
from nameframe_core.derive.validate.coco_annotations import faults, is_number, read_box
from nameframe_core.derive.validate.folders import Spellings, split_named, tidy

Entry = dict[str, Any]


def list_coco(root: Path, files: Sequence[Path]) -> Listing:
    listing = Listing("coco", files=list(files))
    for file in files:
        _add(listing, root, file)
    return listing


def _add(listing: Listing, root: Path, file: Path) -> None:
    content = read_json(file)
    if not isinstance(content, dict) or not isinstance(content.get("images"), list):
        raise InputError(f"{file} is not a COCO file: it has no list of `images`.")
    images, categories = _by_id(content, "images", file), _by_id(content, "categories", file)
    listing.class_names += [str(category.get("name")) for category in categories.values()]
    listing.credit = {
        k: content[k] for k in ("info", "licenses") if content.get(k)
    } | listing.credit
    sizes = {key: _size(image, file) for key, image in images.items()}
    labels: dict[str, list[Label]] = {key: [] for key in images}
    for number, annotation in enumerate(_entries(content, "annotations", file), 1):
        image, category = (str(annotation.get(key)) for key in ("image_id", "category_id"))
        try:
            if image not in images or category not in categories:
                what = f"image {image:.40}" if image not in images else f"category {category:.40}"
                raise ValueError(f"has the unlisted {what}")
            labels[image].append(_label(annotation, categories[category], sizes[image]))
        except ValueError as error:
            name = f"{annotation.get('id', number)!s:.40}"
            raise InputError(f"{file}: annotation {name} {error}. Correct it.") from None

    split, spellings = split_named(file.relative_to(root).as_posix()) or "train", Spellings()
    names = [str(i.get("file_name")).replace("\\", "/").replace("\0", "?") for i in images.values()]
    folder, by_last_part = image_folder(file, root, split, names)
    for (key, entry), name in zip(images.items(), names, strict=True):
        path = tidy(folder / (Path(name).name if by_last_part else name))
        own = tuple(labels[key]) if "annotations" in content else None
        listing.photographs.append(
            Listed(spellings.find(path) or path, split, file, own, sizes[key], entry.get("license"))
        )


def _entries(content: Entry, key: str, file: Path) -> list[Entry]:
    entries = content.get(key, [])
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise InputError(f"{file}: `{key}` must be a list of objects.")
    return entries


def _by_id(content: Entry, key: str, file: Path) -> dict[str, Entry]:
    found: dict[str, Entry] = {}
    for entry in _entries(content, key, file):
        if found.setdefault(str(entry.get("id")), entry) is not entry or "id" not in entry:
            raise InputError(f"{file}: each of the `{key}` needs an `id` of its own.")
    return found


def _size(image: Entry, file: Path) -> Size:
    width, height = image.get("width", 0), image.get("height", 0)
    if not all(is_number(side) and side >= 1 for side in (width, height)):
        raise InputError(f"{file}: image {image['id']!s:.40} needs a `width` and a `height`.")
    return int(width), int(height)


def _label(annotation: Entry, category: Entry, size_wh: Size) -> Label:
    names = category.get("keypoints")
    names = [str(name) for name in names] if isinstance(names, list) else []
    crowd, area = bool(annotation.get("iscrowd")), annotation.get("area")
    mask = annotation.get("segmentation")
    mask = None if mask == [[]] else mask
    # The export writes `area` and `iscrowd` itself, so they may be missing here.
    filled = annotation | {"area": 1, "iscrowd": 0, "segmentation": mask}
    for check, text in faults(filled, size_wh, len(names), False):
        if check == "malformed_annotation":
            raise ValueError(text)
    box = read_box(annotation)
    assert box
    rings = [p for p in mask if len(p) >= 6] if isinstance(mask, list) else []
    points = np.reshape(annotation.get("keypoints") or [], (-1, 3)).tolist()
    return Label(
        str(category.get("name")),
        box,
        crowd,
        polygons=tuple(np.array(ring, float).reshape(-1, 2) for ring in rings),
        rle=mask["counts"] if mask and isinstance(mask, dict) else None,
        area=area if is_number(area) and area else None,
        keypoints={n: (x, y, int(state)) for n, (x, y, state) in zip(names, points, strict=False)},
    )
