"""Images to bytes and back. Arrays are RGB, top row first."""

import io
import math
from collections.abc import Iterator
from contextlib import contextmanager

import cv2
import numpy as np
from PIL import ExifTags, Image, JpegImagePlugin, PngImagePlugin

from nameframe_core.dump import png

PNG, JPEG = b"\x89PNG", b"\xff\xd8"
ENDINGS = (b"IEND\xaeB`\x82", b"\xff\xd9")  # of a complete PNG and JPEG
_OTHER_ENCODINGS = ("BMP", "WEBP", "TIFF", "AVIF", "JPEG2000")
# From stored pixels to upright ones: x and y are exchanged, and then either runs backwards.
EXCHANGED, BACKWARDS_XY = (5, 6, 7, 8), ((2, 3, 6, 7), (3, 4, 7, 8))
_PNG_BIT_DEPTH_OFFSET = 24
_ROUGH_PX = 160
MINIATURE_PX = 24
THUMBNAIL_PIXELS = 128 * 96
_REDUCTIONS = {
    8: cv2.IMREAD_REDUCED_GRAYSCALE_8,  # despite their names, these flags say nothing of colour
    4: cv2.IMREAD_REDUCED_GRAYSCALE_4,
    2: cv2.IMREAD_REDUCED_GRAYSCALE_2,
}


@contextmanager
def opencv_on_one_thread() -> Iterator[None]:
    """For work on thumbnails, where OpenCV's idle threads would waste a third of the CPU time."""
    before = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        yield
    finally:
        cv2.setNumThreads(before)


def _header(data: bytes) -> Image.Image:
    reader = PngImagePlugin.PngImageFile if data[:4] == PNG else JpegImagePlugin.JpegImageFile
    try:
        if not data.startswith((PNG, JPEG)):
            return Image.open(io.BytesIO(data), formats=_OTHER_ENCODINGS)
        return reader(io.BytesIO(data))
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
        raise ValueError("is not a readable PNG or JPEG image") from None


def is_jpeg(data: bytes) -> bool:
    return data.startswith(JPEG)


def image_size(data: bytes) -> tuple[int, int]:
    """Width and height as stored, from the header alone."""
    return _header(data).size


def has_exif_orientation(data: bytes) -> bool:
    """Whether an EXIF tag turns or mirrors it. Some readers obey that tag, and others do not."""
    image = _header(data)
    return "exif" in image.info and image.getexif().get(ExifTags.Base.Orientation) in range(2, 9)


def upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Stored pixels, as an EXIF orientation shows them."""
    pixels = pixels.swapaxes(0, 1) if orientation in EXCHANGED else pixels
    return np.flip(pixels, tuple(1 - n for n in (0, 1) if orientation in BACKWARDS_XY[n]))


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
    """By the quickest way, for a thumbnail. A JPEG can be decoded small."""
    if not is_jpeg(data):
        return decode_image(data)
    fitting = (flag for times, flag in _REDUCTIONS.items() if min(size_wh) >= times * _ROUGH_PX)
    return _decode(data, next(fitting, 0))


def decode_grey(data: bytes) -> np.ndarray:
    """Perhaps scaled down. One black pixel if it cannot be decoded."""
    try:
        return cv2.cvtColor(decode_roughly(data, image_size(data)), cv2.COLOR_RGB2GRAY)
    except ValueError:
        return np.zeros((1, 1), np.uint8)


def shrunk(image: np.ndarray, most_pixels: int) -> np.ndarray:
    scale = min((most_pixels / math.prod(image.shape[:2])) ** 0.5, 1)
    size_wh = [max(round(side * scale), 1) for side in image.shape[1::-1]]
    return cv2.resize(image, size_wh, interpolation=cv2.INTER_AREA)


def miniature(grey: np.ndarray) -> bytes:
    """A square of grey levels, by which a resized copy is known."""
    return cv2.resize(grey, (MINIATURE_PX,) * 2, interpolation=cv2.INTER_AREA).tobytes()


def thumbnail(grey: np.ndarray) -> bytes:
    """A JPEG of about 3 kB, by which a cropped copy is known."""
    options = [cv2.IMWRITE_JPEG_QUALITY, 80, cv2.IMWRITE_JPEG_OPTIMIZE, 1]
    return cv2.imencode(".jpg", shrunk(grey, THUMBNAIL_PIXELS), options)[1].tobytes()


def decode_identity(data: bytes) -> np.ndarray:
    return np.asarray(inflate_identity(data))


def inflate_identity(data: bytes) -> png.Identity:
    """An identity buffer, decoded no further than finding its runs needs."""
    if data[:4] != PNG:
        raise ValueError("is not a PNG, and only a lossless image can hold identity")
    if data[_PNG_BIT_DEPTH_OFFSET] > 8:
        raise ValueError("has 16 bits a channel, and identity needs 8-bit RGB")
    fast = png.read(data)
    return _decode(data) if fast is None else fast


def encode_like(rgb: np.ndarray, jpeg: bytes) -> bytes:
    """A JPEG with the tables and the subsampling of another, by which its pixels change least."""
    like, buffer = JpegImagePlugin.JpegImageFile(io.BytesIO(jpeg)), io.BytesIO()
    tables, sampling = list(like.quantization.values()), JpegImagePlugin.get_sampling(like)
    Image.fromarray(rgb).save(buffer, "JPEG", qtables=tables, subsampling=sampling)
    return buffer.getvalue()


def encode_jpeg(rgb: np.ndarray, quality: int = 85) -> bytes:
    bgr = cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()
