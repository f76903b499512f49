"""Images to bytes and back. Arrays are RGB, top row first."""

import io

import cv2
import numpy as np
from PIL import ExifTags, Image, JpegImagePlugin, PngImagePlugin

from nameframe_core.dump import png

_PNG = b"\x89PNG"
_PNG_BIT_DEPTH_OFFSET = 24
_ROUGH_PX = 160
_REDUCTIONS = {
    8: cv2.IMREAD_REDUCED_GRAYSCALE_8,  # despite their names, these flags say nothing of colour
    4: cv2.IMREAD_REDUCED_GRAYSCALE_4,
    2: cv2.IMREAD_REDUCED_GRAYSCALE_2,
}


def _header(data: bytes) -> Image.Image:
    reader = PngImagePlugin.PngImageFile if data[:4] == _PNG else JpegImagePlugin.JpegImageFile
    try:
        return reader(io.BytesIO(data))
    except (OSError, SyntaxError, ValueError):
        raise ValueError("is not a readable PNG or JPEG image") from None


def image_size(data: bytes) -> tuple[int, int]:
    """Width and height of a PNG or a JPEG, from its header alone."""
    return _header(data).size


def has_exif_orientation(data: bytes) -> bool:
    """Whether an EXIF tag turns or mirrors it. Some readers obey that tag, and others do not."""
    image = _header(data)
    return "exif" in image.info and image.getexif().get(ExifTags.Base.Orientation) in range(2, 9)


def decode_image(data: bytes) -> np.ndarray:
    fast = png.read(data)
    return _decode(data) if fast is None else np.asarray(fast)


def _decode(data: bytes, reduction: int = 0) -> np.ndarray:
    flags = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION | reduction
    image = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    if image is None:
        raise ValueError("cannot be decoded: it is cut short or damaged")
    return image


def decode_roughly(data: bytes, size_wh: tuple[int, int]) -> np.ndarray:
    """A PNG or a JPEG by the quickest way, for a thumbnail. A JPEG can be decoded small."""
    if data[:4] == _PNG:
        return decode_image(data)
    fitting = (flag for times, flag in _REDUCTIONS.items() if min(size_wh) >= times * _ROUGH_PX)
    return _decode(data, next(fitting, 0))


def decode_identity(data: bytes) -> np.ndarray:
    return np.asarray(inflate_identity(data))


def inflate_identity(data: bytes) -> png.Identity:
    """An identity buffer, decoded no further than finding its runs needs."""
    if data[:4] != _PNG:
        raise ValueError("is not a PNG, and only a lossless image can hold identity")
    if data[_PNG_BIT_DEPTH_OFFSET] > 8:
        raise ValueError("has 16 bits a channel, and identity needs 8-bit RGB")
    fast = png.read(data)
    return _decode(data) if fast is None else fast


def encode_jpeg(rgb: np.ndarray, quality: int = 85) -> bytes:
    bgr = cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()
