"""Read a `semantic` export, and check its masks against its images and its legend."""

import io
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image
from pydantic import Field, RootModel

from nameframe_core.base import limits
from nameframe_core.base.documents import read_record
from nameframe_core.base.errors import InputError
from nameframe_core.base.files import read_file
from nameframe_core.base.work import ordered_map, track
from nameframe_core.derive.validate.discover import Source
from nameframe_core.derive.validate.export import Export, read_lines
from nameframe_core.derive.validate.folders import files_under, is_image, split_named, tidy
from nameframe_core.derive.validate.pictures import Pictures
from nameframe_core.derive.validate.samples import Format, Notes, Sample, note_picture
from nameframe_core.dump.colors import pack, unpack
from nameframe_core.dump.records import Color, Record

_FORMATS = ("PNG", "JPEG", "BMP", "TIFF", "WEBP", "GIF", "PPM")


class _Class(Record):
    id: int = Field(ge=0, lt=65535)
    name: str
    rgb: Color


class _Legend(RootModel[tuple[_Class, ...]]):
    pass


class _Line(Record):
    rgb: str
    mask: str
    index: str | None = None
    split: str = "train"


class _Fault(Exception):
    """Its arguments are the check, the file and what to say."""


def read_semantic(source: Source, _: Export | None, pictures: Pictures, notes: Notes) -> Format:
    folder, manifest = source.folder, source.files[0]
    lines = list(read_lines(manifest, _Line))
    dataset = Format(source.name, "semantic", manifest)
    paths = [tidy(folder / line.rgb) for line in lines]
    read = pictures.read(paths, f"Reading {source.name} images")
    for line, path, picture in zip(lines, paths, read, strict=True):
        split = split_named(line.split) or "train"
        note_picture(dataset.add(split, path, picture, tidy(folder / line.mask)), notes)
    if not lines:
        notes.on_whole("empty_split", manifest, "lists no images")
    _check_unlisted(folder, lines, notes)
    try:
        legend = read_record(folder / "classes.json", _Legend).root
    except InputError as error:
        notes.on_refusal(folder / "classes.json", error)
        for sample in dataset.samples:
            sample.sound = False
        return dataset
    dataset.class_names = [entry.name for entry in legend]
    _check_legend(legend, folder / "classes.json", notes)

    pairs = list(zip(dataset.samples, lines, strict=True))
    results = ordered_map(partial(_examine, folder, legend), pairs, pictures.workers)
    for sample, result in zip(
        dataset.samples, track(results, "Reading masks", len(pairs)), strict=True
    ):
        if isinstance(result, _Fault):
            check, file, text = result.args
            notes.on_image(check, sample, text, file)
            sample.sound = False
        else:
            sample.set_labels(result)
    return dataset


def _check_legend(legend: tuple[_Class, ...], file: Path, notes: Notes) -> None:
    for noun, values in (("colour", [c.rgb for c in legend]), ("id", [c.id for c in legend])):
        for value, count in Counter(values).items():
            if count > 1:
                text = f"gives {count} classes the {noun} {value}"
                notes.on_whole("mask_round_trip", file, text)


def _check_unlisted(folder: Path, lines: list[_Line], notes: Notes) -> None:
    listed = {tidy(folder / n) for line in lines for n in (line.rgb, line.mask, line.index) if n}
    for kind in ("rgb", "mask", "index"):
        for file in files_under(folder / kind):
            if is_image(file) and file not in listed:
                check = "unlisted_image" if kind == "rgb" else "orphan_label"
                notes.on_stray(check, file, "is not in manifest.jsonl", ("", file.stem, 0))


def _examine(
    folder: Path, legend: tuple[_Class, ...], pair: tuple[Sample, _Line]
) -> np.ndarray | _Fault:
    """The places in the legend of the classes that a mask shows, or what is wrong with it."""
    sample, line = pair
    codes = pack(np.array([entry.rgb for entry in legend]).reshape(-1, 3))
    try:
        mask = pack(_read(sample.label_file, sample, as_color=True))
        flat = mask.ravel()
        colors = np.unique(flat[np.append(True, flat[1:] != flat[:-1])])
        if len(strange := colors[~np.isin(colors, codes) & (colors != 0)]):
            text = (
                f"has {np.isin(mask, strange).sum():,} pixels in {len(strange):,} colour(s) "
                f"outside the legend, such as {tuple(unpack(strange[0]).tolist())}"
            )
            raise _Fault("colors_outside_legend", sample.label_file, text)
        if line.index:
            file = tidy(folder / line.index)
            index = _read(file, sample, as_color=False)
            painted = np.full(1 << 16, -1, np.int32)
            painted[np.iinfo(index.dtype).max] = 0  # unlabelled, which is black
            painted[[entry.id for entry in legend]] = codes
            if index.shape != mask.shape:
                raise _Fault("image_size", file, "is not the size of its colour mask")
            if wrong := np.count_nonzero(painted[index] != mask):
                text = f"differs from its colour mask in {wrong:,} pixels"
                raise _Fault("mask_round_trip", file, text)
    except _Fault as fault:
        return _Fault(*fault.args)  # without the traceback, which holds the pixels
    return np.flatnonzero(np.isin(codes, colors))


def _read(file: Path, sample: Sample, as_color: bool) -> np.ndarray:
    try:
        data = read_file(file)
    except (OSError, ValueError):
        raise _Fault("missing_mask", file, "does not exist, or cannot be read") from None
    try:
        with Image.open(io.BytesIO(data), formats=_FORMATS) as image:
            size = image.size
            fits = size == (sample.size_wh or size) and size[0] * size[1] <= limits.IMAGE_PIXELS
            pixels = np.asarray(image.convert("RGB") if as_color else image) if fits else None
    except Exception:  # decoders raise errors of every kind on damaged data
        raise _Fault("corrupt_image", file, "is cut short, damaged or not an image") from None
    if pixels is None:
        raise _Fault("image_size", file, f"is {size[0]} x {size[1]}, which its image is not")
    if not as_color and (pixels.ndim != 2 or pixels.dtype not in (np.uint8, np.uint16)):
        raise _Fault("mask_round_trip", file, "must have one channel, of 8 or 16 bits")
    return pixels
