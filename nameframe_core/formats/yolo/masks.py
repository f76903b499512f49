"""Read Ultralytics' semantic layout: a PNG of class ids for each image, in place of a text file."""

import io
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from nameframe_core.base import limits
from nameframe_core.base.files import read_file
from nameframe_core.base.work import ordered_map, track
from nameframe_core.formats.folders import IMAGE_SUFFIXES, is_file
from nameframe_core.formats.records import Dataset, Fault, LabelledImage
from nameframe_core.formats.yolo.config import label_folder, read_config, whole_number

_IGNORED = 255


def read_yolo_masks(dataset: Dataset, workers: int | None) -> Iterator[LabelledImage]:
    config = read_config(dataset)
    names, given = config.names, config.values.get("label_mapping")
    pairs = given.items() if isinstance(given, dict) else ()
    mapping = {whole_number(old): whole_number(new) for old, new in pairs}  # None is ignored
    by_id = {0: None, 1: names[0]} if len(names) == 1 else dict(enumerate(names))
    dataset.class_names, masks = names, str(config.values.get("masks_dir") or "masks")

    def read(listed: tuple[str, Path]) -> LabelledImage:
        split, path = listed
        folder = label_folder(path.parent, masks)
        files = [folder / f"{path.stem}{suffix}" for suffix in (".png", *sorted(IMAGE_SUFFIXES))]
        file = next((file for file in files if file != path and is_file(file)), files[0])
        image = LabelledImage(path, split, file, ())
        try:
            image.size_wh, found = _ids(file)
        except Exception:  # decoders raise errors of every kind on damaged data
            check, text = "corrupt_image", "is cut short, damaged or not an image"
            check, text = (check, text) if is_file(file) else ("missing_mask", "does not exist")
            image.faults.append(Fault(check, file, text, blocking=True))
            return image
        ids = {n for old in found if (n := mapping.get(old, old)) is not None and n != _IGNORED}
        if unknown := sorted(ids - by_id.keys()):
            text = f"has the id {unknown[0]}, which is neither a class nor {_IGNORED}"
            image.faults.append(Fault("unknown_class", file, text, blocking=True))
        image.tags = [name for n in sorted(ids) if (name := by_id.get(n)) is not None]
        return image

    listed = [(split, Path(file)) for split, files in config.images.items() for file in files]
    return track(ordered_map(read, listed, workers), f"Reading {dataset.name}", len(listed))


def _ids(file: Path) -> tuple[tuple[int, int], list[int]]:
    """A mask's size and ids. A colour palette holds them as indices, and a grey one as levels."""
    with Image.open(
        io.BytesIO(read_file(file)), formats=("PNG", "BMP", "TIFF", "JPEG", "WEBP")
    ) as mask:
        if mask.width * mask.height > limits.IMAGE_PIXELS:
            raise ValueError
        palette = np.reshape(mask.getpalette() or [], (-1, 3))
        is_plain = mask.mode in ("1", "I", "I;16") or (palette != palette[:, :1]).any()
        pixels = np.asarray(mask if is_plain else mask.convert("L"))
    pixels = pixels.astype(np.uint8) if pixels.dtype == bool else pixels
    return mask.size, np.flatnonzero(np.bincount(pixels.ravel())).tolist()
