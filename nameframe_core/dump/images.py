"""Images to bytes and back. Arrays are RGB, top row first."""

import io

import cv2
import numpy as np
import pyspng
from PIL import ExifTags, Image, JpegImagePlugin, PngImagePlugin

from nameframe_core.dump import png

_PNG = b"\x89PNG"
_PNG_BIT_DEPTH_OFFSET = 24
_ROUGH_PX = 100
_REDUCTIONS = {
    8: cv2.IMREAD_REDUCED_GRAYSCALE_8,  # despite their names, these flags say nothing of colour
    4: cv2.IMREAD_REDUCED_GRAYSCALE_4,
    2: cv2.IMREAD_REDUCED_GRAYSCALE_2,
}
# With each row stored as its difference from the last, flat colour decodes several times faster
# than under the default filter, and an identity buffer is decoded many times.
_PNG_OPTIONS = [cv2.IMWRITE_PNG_COMPRESSION, 1, cv2.IMWRITE_PNG_FILTER, cv2.IMWRITE_PNG_FILTER_UP]


def _header(data: bytes) -> Image.Image:
    reader = PngImagePlugin.PngImageFile if data[:4] == _PNG else JpegImagePlugin.JpegImageFile
    try:
        return reader(io.BytesIO(data))
    except (OSError, SyntaxError, ValueError):
        raise ValueError("is not a readable PNG or JPEG image") from None


def image_size(data: bytes) -> tuple[int, int]:
    """Width and height of a PNG or a JPEG, from its header alone."""
    return _header(data).size


def is_turned(data: bytes) -> bool:
    """Whether an EXIF tag turns or mirrors it. Some readers obey that tag, and others do not."""
    image = _header(data)
    return "exif" in image.info and image.getexif().get(ExifTags.Base.Orientation) in range(2, 9)


def decode_image(data: bytes, reduction: int = 0) -> np.ndarray:
    if not reduction and (quick := png.read(data)) is not None:
        return np.asarray(quick)
    flags = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION | reduction
    image = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    if image is None:
        raise ValueError("cannot be decoded: it is cut short or damaged")
    return image


def decode_roughly(data: bytes, size_wh: tuple[int, int]) -> np.ndarray:
    """A PNG or a JPEG by the quickest way, for a thumbnail. A JPEG can be decoded small."""
    if data[:4] == _PNG:
        is_plain = data.startswith(b"\x08\x02", _PNG_BIT_DEPTH_OFFSET)  # 8-bit RGB
        return decode_identity(data) if is_plain else decode_image(data)
    fitting = (flag for times, flag in _REDUCTIONS.items() if min(size_wh) >= times * _ROUGH_PX)
    return decode_image(data, next(fitting, 0))


def decode_identity(data: bytes) -> np.ndarray:
    return np.asarray(inflate_identity(data))


def inflate_identity(data: bytes) -> png.Identity:
    """An identity buffer, decoded no further than finding its runs needs."""
    if data[:4] != _PNG:
        raise ValueError("is not a PNG, and only a lossless image can hold identity")
    if data[_PNG_BIT_DEPTH_OFFSET] > 8:
        raise ValueError("has 16 bits a channel, and identity needs 8-bit RGB")
    if (quick := png.read(data)) is not None:
        return quick
    try:
        return pyspng.load(data, "RGB")
    except RuntimeError:
        raise ValueError("cannot be decoded: it is cut short or damaged") from None


def encode_png(rgb: np.ndarray) -> bytes:
    return cv2.imencode(".png", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), _PNG_OPTIONS)[1].tobytes()


def encode_grey_png(values: np.ndarray) -> bytes:
    """One channel of 8 or 16 bits."""
    return cv2.imencode(".png", values, _PNG_OPTIONS)[1].tobytes()


def encode_jpeg(rgb: np.ndarray, quality: int = 85) -> bytes:
    bgr = cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()
