"""Read a `semantic` export, and check its masks against its images and its legend."""

import io
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image
from pydantic import Field, RootModel

from nameframe_core.base import limits
from nameframe_core.base.documents import read_record
from nameframe_core.base.errors import InputError
from nameframe_core.base.files import absolute_path, read_file
from nameframe_core.base.work import ordered_map, track
from nameframe_core.dump.colors import pack, unpack
from nameframe_core.dump.records import Record
from nameframe_core.formats.folders import files_under, is_image, split_named
from nameframe_core.formats.provenance import read_lines
from nameframe_core.formats.records import Dataset, Fault, LabelledImage
from nameframe_core.formats.semantic.legend import CLASSES, LegendEntry

_FORMATS = ("PNG", "JPEG", "BMP", "TIFF", "WEBP", "GIF", "PPM")


class _Class(LegendEntry):
    id: int = Field(ge=0, lt=65535)


class _Line(Record):
    rgb: str
    mask: str
    index: str | None = None
    split: str = "train"


class _Unusable(Exception):
    """Its arguments are the check, the file and what to say."""


def read_semantic(dataset: Dataset, workers: int | None) -> Iterator[LabelledImage]:
    folder, lines = dataset.folder, list(read_lines(dataset.file, _Line))
    if not lines:
        dataset.report("empty_split", dataset.file, "lists no images")
    listed = {
        absolute_path(folder / n) for line in lines for n in (line.rgb, line.mask, line.index) if n
    }
    for kind in ("rgb", "mask", "index"):
        check = "unlisted_image" if kind == "rgb" else "orphan_label"
        for file in (f for f in files_under(folder / kind) if is_image(f) and f not in listed):
            dataset.report(check, file, "is not in manifest.jsonl", image=("", file.stem, 0))
    legend = None
    try:
        legend = read_record(folder / CLASSES, RootModel[list[_Class]]).root
    except InputError as error:
        dataset.refuse(folder / CLASSES, error)
    dataset.class_names = [entry.name for entry in legend or ()]
    for noun, key in (("colour", "rgb"), ("id", "id")):
        for value, count in Counter(getattr(entry, key) for entry in legend or ()).items():
            if count > 1:
                text = f"gives {count} classes the {noun} {value}"
                dataset.report("mask_round_trip", folder / CLASSES, text, blocking=True)
    images = ordered_map(partial(_image, folder, legend), lines, workers)
    return track(images, f"Reading {dataset.name}", len(lines))


def _image(folder: Path, legend: list[_Class] | None, line: _Line) -> LabelledImage:
    split = split_named(line.split) or "train"
    image = LabelledImage(
        absolute_path(folder / line.rgb), split, absolute_path(folder / line.mask), ()
    )
    try:
        if legend is not None:
            image.tags = _classes_shown(
                image, absolute_path(folder / line.index) if line.index else None, legend
            )
    except _Unusable as error:
        check, file, text = error.args
        image.faults.append(Fault(check, file, text, blocking=True))
    return image


def _classes_shown(image: LabelledImage, file: Path | None, legend: list[_Class]) -> list[str]:
    """`file` is its index mask."""
    size_wh = None
    with suppress(Exception), Image.open(io.BytesIO(read_file(image.path))) as header:
        size_wh = header.size  # a damaged image is reported when it is decoded
    codes = pack(np.array([entry.rgb for entry in legend]).reshape(-1, 3))
    mask = pack(_read(image.label_file, size_wh, as_color=True))
    flat = mask.ravel()
    colors = np.unique(flat[np.append(True, flat[1:] != flat[:-1])])
    if len(strange := colors[~np.isin(colors, codes) & (colors != 0)]):
        text = (
            f"has {np.isin(mask, strange).sum():,} pixels in {len(strange):,} colour(s) "
            f"outside the legend, such as {tuple(unpack(strange[0]).tolist())}"
        )
        raise _Unusable("colors_outside_legend", image.label_file, text)
    if file:
        index = _read(file, mask.shape[::-1], as_color=False)
        painted = np.full(1 << 16, -1, np.int32)
        painted[np.iinfo(index.dtype).max] = 0  # unlabelled, which is black
        painted[[entry.id for entry in legend]] = codes
        if wrong := np.count_nonzero(painted[index] != mask):
            text = f"differs from its colour mask in {wrong:,} pixels"
            raise _Unusable("mask_round_trip", file, text)
    return [legend[n].name for n in np.flatnonzero(np.isin(codes, colors))]


def _read(file: Path, size_wh: tuple[int, ...] | None, as_color: bool) -> np.ndarray:
    try:
        data = read_file(file)
    except (OSError, ValueError):
        raise _Unusable("missing_mask", file, "does not exist, or cannot be read") from None
    try:
        with Image.open(io.BytesIO(data), formats=_FORMATS) as image:
            size = image.size
            fits = size == (size_wh or size) and size[0] * size[1] <= limits.IMAGE_PIXELS
            pixels = np.asarray(image.convert("RGB") if as_color else image) if fits else None
    except Exception:  # decoders raise errors of every kind on damaged data
        raise _Unusable("corrupt_image", file, "is cut short, damaged or not an image") from None
    if pixels is None:
        raise _Unusable("image_size", file, f"is {size[0]} x {size[1]}, which its image is not")
    if not as_color and (pixels.ndim != 2 or pixels.dtype not in (np.uint8, np.uint16)):
        raise _Unusable("mask_round_trip", file, "must have one channel, of 8 or 16 bits")
    return pixels
