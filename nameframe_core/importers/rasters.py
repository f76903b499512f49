"""Read masks, images and depth maps. Sizes are checked against the limits before decoding."""

import io
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tokenize import TokenError
from types import ModuleType

import cv2
import numpy as np
from PIL import Image

from nameframe_core.base import limits
from nameframe_core.base.documents import read_bytes
from nameframe_core.base.errors import CheckFailed, InputError
from nameframe_core.base.extras import import_extra
from nameframe_core.dump.images import ENDINGS, JPEG, PNG, image_size
from nameframe_core.dump.png import encode_png

_PNG_KIND = slice(24, 26)  # bits a channel, and colour type
_COLOR_16_BIT = (b"\x10\x02", b"\x10\x04", b"\x10\x06")
_FORMATS = ("PNG", "JPEG", "BMP", "TIFF", "WEBP", "PPM")
_DAMAGED = "It is cut short, damaged or of another kind: copy or save it again."


@dataclass(frozen=True)
class Raster:
    file: Path
    values: np.ndarray  # height x width of numbers, or height x width x 3 or 4 of bytes
    palette: np.ndarray | None = None  # 256 x 3, if the values are indices into it
    lossy: bool = False

    def colors(self) -> np.ndarray:
        """RGB or RGBA, however the file stores them."""
        if self.palette is not None:
            return self.palette[self.values]
        if self.values.ndim == 3:
            return self.values
        if self.values.dtype != np.uint8:
            raise InputError(f"{self.file} holds 16-bit ids, where colours are expected.")
        return np.repeat(self.values[..., None], 3, axis=2)

    def ids(self) -> np.ndarray:
        """One number for each pixel. Grey that was saved as colour will do."""
        values = self.values
        if values.ndim == 3:
            if (values[..., :2] != values[..., 1:3]).any():
                raise InputError(f"{self.file} is in colour, where a number a pixel is expected.")
            return values[..., 0]
        return values


def import_reader(module: str, file: Path) -> ModuleType:
    """A reader that comes with the `importers` extra."""
    return import_extra(module, "importers", f"Reading {file}")


def check_size(file: object, width: int, height: int) -> None:
    if max(width, height) > limits.IMAGE_SIDE_PX or width * height > limits.IMAGE_PIXELS:
        raise InputError(
            f"{file} is {width} x {height}, over the limit of {limits.IMAGE_SIDE_PX:,} a side and "
            f"{limits.IMAGE_PIXELS:,} pixels. Capture at a lower resolution."
        )


def check_same_size(file: object, shape: Sequence[int], mask: object, like: Sequence[int]) -> None:
    """Shapes begin with height and width."""
    if tuple(shape[:2]) != tuple(like[:2]):
        raise CheckFailed(
            f"{file} is {shape[1]} x {shape[0]}, but {mask} is {like[1]} x {like[0]}. "
            "Nothing is resized: save both at one size."
        )


def _decode(file: Path, data: bytes) -> Image.Image:
    try:
        if data.startswith((PNG, JPEG)):
            check_size(file, *image_size(data))
        image = Image.open(io.BytesIO(data), formats=_FORMATS)
        check_size(file, *image.size)
        image.load()
    except (OSError, SyntaxError, ValueError, EOFError, Image.DecompressionBombError):
        raise InputError(f"{file} is not a readable image. {_DAMAGED}") from None
    return image


def read_raster(file: Path) -> Raster:
    data = read_bytes(file)
    image = _decode(file, data)
    if data.startswith(PNG) and data[_PNG_KIND] in _COLOR_16_BIT:
        return Raster(file, _read_16_bit_color(file, data))
    if image.mode == "P":
        palette = np.zeros(768, np.uint8)
        listed = image.getpalette("RGB") or []
        palette[: len(listed)] = listed
        return Raster(file, np.asarray(image), palette.reshape(256, 3))
    values = np.asarray(image.convert("L") if image.mode in ("1", "LA") else image)
    if image.mode == "F" and np.isfinite(values).all() and (values % 1 == 0).all():
        values = values.astype(np.int64)
    if values.dtype.kind == "f" or values.min() < 0 or image.mode in ("CMYK", "LAB", "YCbCr"):
        raise InputError(f"{file} holds neither RGB nor whole numbers from 0. Save it as PNG.")
    return Raster(file, values, lossy=image.format in ("JPEG", "MPO"))


def _read_16_bit_color(file: Path, data: bytes) -> np.ndarray:
    """Pillow would drop the low bytes, and with them the ids."""
    values = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    if values is None:
        raise InputError(f"{file} is not a readable image. {_DAMAGED}")
    rgb = values[..., 2::-1]
    if (rgb[..., :2] == rgb[..., 1:]).all():
        return rgb[..., 0]
    if (rgb % 257).any():
        raise InputError(f"{file} has 16 bits a colour channel. Save it with 8, or as 16-bit grey.")
    return (rgb // 257).astype(np.uint8)


def read_image(file: Path) -> tuple[str, bytes, tuple[int, int]]:
    """A colour image's name in the dump, its bytes and its size. PNG and JPEG stay as they are."""
    data = read_bytes(file)
    if data.startswith((PNG, JPEG)):
        if not data.endswith(ENDINGS):  # cut short, or only padded: decoding tells which
            _decode(file, data)
        try:
            return "rgb.png" if data.startswith(PNG) else "rgb.jpg", data, image_size(data)
        except ValueError:
            raise InputError(f"{file} is not a readable image. {_DAMAGED}") from None
    image = _decode(file, data)
    if image.mode.startswith("I;16"):
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    return "rgb.png", encode_png(np.asarray(image.convert("RGB"))), image.size


def read_array(file: Path) -> np.ndarray:
    """A .npy file. It is mapped, so a header that lies about its size costs nothing."""
    try:
        mapped = np.lib.format.open_memmap(file, mode="r")
    except (ValueError, EOFError, OverflowError, SyntaxError, TokenError):
        raise InputError(
            f"{file} is not a plain NumPy array: it is damaged, or holds pickled objects, which "
            "are never loaded. Save it again with numpy.save."
        ) from None
    if mapped.ndim > 1:
        check_size(file, mapped.shape[1], mapped.shape[0])
    return np.array(mapped)


def read_floats(file: Path) -> np.ndarray:
    """A depth map from .npy, .pfm or .exr, top row first."""
    suffix = file.suffix.lower()
    if suffix == ".exr":
        values = _read_exr(file)
    elif suffix == ".npy":
        values = read_array(file)
    else:
        values = np.asarray(_decode(file, read_bytes(file)))
    return as_floats(values, file)


def as_floats(values: np.ndarray, where: object) -> np.ndarray:
    if values.ndim == 3 and 1 <= values.shape[2] <= 4:
        values = values[..., 0]
    if values.ndim != 2 or values.dtype.kind != "f":
        raise InputError(f"{where} is not a depth map: it should hold one float for each pixel.")
    with np.errstate(over="ignore"):
        return values.astype(np.float32)


def _read_exr(file: Path) -> np.ndarray:
    exr = import_reader("OpenEXR", file)
    try:
        _check_exr_not_truncated(read_bytes(file))
        low, high = exr.File(str(file), header_only=True).header()["dataWindow"]
        check_size(file, int(high[0]) - int(low[0]) + 1, int(high[1]) - int(low[1]) + 1)
        channels = exr.File(str(file), separate_channels=True).channels()
        return channels[
            next(name for name in ("R", "Z", "Y", *channels) if name in channels)
        ].pixels
    except (RuntimeError, ValueError, IndexError, StopIteration, struct.error):
        raise InputError(f"{file} is not a readable EXR image. {_DAMAGED}") from None


def _check_exr_not_truncated(data: bytes) -> None:
    """The library prints its own complaints about a file that ends early, so it is given none."""
    if not data.startswith(b"v/1\x01"):
        raise ValueError
    if data[5] & 0x1A:  # tiled, deep or in parts
        return
    at = 8
    while data[at]:  # an attribute: its name, its type, a length and a value
        at = data.index(0, data.index(0, at) + 1) + 1
        at += 4 + struct.unpack_from("<I", data, at)[0]
    # Then come the offsets of the blocks of rows, up to the first block.
    first = struct.unpack_from("<Q", data, at + 1)[0]
    last = int(np.frombuffer(data[at + 1 : first], "<u8").max())
    if last >= len(data) or last + 8 + struct.unpack_from("<I", data, last + 4)[0] > len(data):
        raise ValueError
