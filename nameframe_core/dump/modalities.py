"""The table of modalities: what a frame can hold for each pixel, and how each is stored.

Scenarios, captures, imports, `verify`, `augment` and the exports' needs all read this table. A new
modality is one entry here, and the runtime's code that fills `Pixels.extra` under its name.
"""

import io
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, Literal, TypeVar

import numpy as np
from pydantic import BaseModel, RootModel

from nameframe_core.base.documents import parse_record, to_json
from nameframe_core.dump import images, records
from nameframe_core.dump.png import encode_png
from nameframe_core.dump.rle import Masks

T = TypeVar("T")
Size = tuple[int, int]  # width and height

RESTORE = "Restore it from a copy, or capture or import the dump again."


class BadFile(Exception):
    """Its arguments are the check of `verify` that a file fails, and what is wrong with it."""


@dataclass(frozen=True)
class Modality(Generic[T]):
    name: str  # as in a scenario's `modalities`
    files: tuple[str, ...]  # a frame has one of these, and `encode` makes the first
    encode: Callable[[Any, Size], bytes]
    decode: Callable[[bytes, str, Size], T]  # from a file's bytes and name; raises BadFile
    # Under an overlay it shows the overlay, is `unknown`, or stays as it is.
    overlay: Literal["painted", "unknown", "unchanged"]
    default: bool = False  # whether a scenario that names no modalities gets it
    part_of: str | None = None  # the modality that it comes with. No scenario names it
    unknown: float = np.nan

    @property
    def file(self) -> str:
        return self.files[0]


def _check_size(what: str, found: Size, size: Size) -> None:
    if found != size:
        raise BadFile(
            "sizes",
            f"{what} is {found[0]} x {found[1]}, but frame.json says {size[0]} x {size[1]}. "
            "Write all of a frame's files at one size.",
        )


def checked_image(
    decode: Callable[[bytes], T], data: bytes, file: str, size: Size, orientation: int | None = None
) -> T:
    """Check an image's header, and then decode it. `orientation` is what its frame declares."""
    try:
        stored = size[::-1] if orientation in images.EXCHANGED else size
        _check_size(file, images.image_size(data), stored)
        if file != records.SEG and not orientation and images.has_exif_orientation(data):
            raise BadFile(
                "images",
                f"{file} has an EXIF orientation, by which a trainer would turn it away from "
                "its labels. Remove the tag, and make the mask fit the stored pixels.",
            )
        return decode(data)
    except ValueError as error:
        raise BadFile("images", f"{file} {error}. {RESTORE}") from None


def image_modality(
    name: str, files: tuple[str, ...], decode: Callable[[bytes], np.ndarray]
) -> Modality[np.ndarray]:
    return Modality(
        name, files, lambda rgb, _: encode_png(rgb), partial(checked_image, decode), "painted", True
    )


def array_modality(
    name: str, unit: str, channels: tuple[int, ...] = (), default: bool = False
) -> Modality[np.ndarray]:
    """`<name>.npy`: float32 of the shape (height, width, *channels). NaN is unknown."""

    def encode(values: np.ndarray, _: Size) -> bytes:
        buffer = io.BytesIO()
        np.save(buffer, np.ascontiguousarray(values, "<f4"), allow_pickle=False)
        return buffer.getvalue()

    def decode(data: bytes, file: str, size: Size) -> np.ndarray:
        try:
            values = np.lib.format.read_array(io.BytesIO(data), allow_pickle=False)
        except (ValueError, MemoryError):
            values = np.empty(0)
        if values.ndim < 2 or values.shape[2:] != channels or values.dtype.kind != "f":
            shape = ", ".join(["height", "width", *map(str, channels)])
            raise BadFile(
                "images",
                f"{file} is not a {2 + len(channels)}D array of floats. "
                f"Save float32 {unit}, of the shape ({shape}).",
            )
        _check_size(file, (values.shape[1], values.shape[0]), size)
        return values

    return Modality(name, (f"{name}.npy",), encode, decode, "unknown", default)


@dataclass(frozen=True)
class Amodal:
    """What each actor would cover with nothing in front of it."""

    numbers: dict[int, int]  # by actor id, its mask's index in `masks`
    masks: Masks


class _Rle(BaseModel):
    size: tuple[int, int]
    counts: str | list[int]


_AmodalFile = RootModel[dict[int, _Rle]]


def _encode_amodal(counts: Mapping[int, str], size: Size) -> bytes:
    return to_json({str(key): {"size": size[::-1], "counts": rle} for key, rle in counts.items()})


def _decode_amodal(data: bytes, file: str, size: Size) -> Amodal:
    try:
        masks = parse_record(data, _AmodalFile).root
    except ValueError as error:
        raise BadFile("records", f"{file}: {error}") from None
    for height, width in {mask.size for mask in masks.values()}:
        _check_size(f"a mask in {file}", (width, height), size)
    try:
        decoded = Masks.decode([mask.counts for mask in masks.values()], *size)
    except ValueError as error:
        raise BadFile("records", f"a mask in {file} is broken: {error}. {RESTORE}") from None
    return Amodal({actor_id: number for number, actor_id in enumerate(masks)}, decoded)


def _encode_mask(mask: np.ndarray, _: Size) -> bytes:
    return encode_png(mask * np.uint8(255))


def _decode_mask(data: bytes) -> np.ndarray:
    return images.decode_image(data)[..., 0] > 127


RGB = image_modality("rgb", records.IMAGES, images.decode_image)
IDENTITY = image_modality("identity", (records.SEG,), images.decode_identity)
DEPTH = array_modality("depth", "metres", default=True)
AMODAL = Modality("amodal", ("amodal.json",), _encode_amodal, _decode_amodal, "unchanged", True)
NORMALS = array_modality("normals", "unit vectors", (3,))
FLOW = array_modality("flow", "pixels", (2,))
FLOW_OCCLUSION = Modality(
    "flow_occlusion",
    ("flow_occlusion.png",),
    _encode_mask,
    partial(checked_image, _decode_mask),
    "unknown",
    part_of=FLOW.name,
    unknown=True,
)

MODALITIES: dict[str, Modality[Any]] = {
    each.name: each for each in (RGB, IDENTITY, DEPTH, AMODAL, NORMALS, FLOW, FLOW_OCCLUSION)
}


def encode_modalities(values: Mapping[str, Any], size: Size) -> dict[str, bytes]:
    """A frame's files, from the value of each modality by its name. None is left out."""
    return {
        MODALITIES[name].file: MODALITIES[name].encode(value, size)
        for name, value in values.items()
        if value is not None
    }


def modality_files() -> set[str]:
    return {file for each in MODALITIES.values() for file in each.files}
