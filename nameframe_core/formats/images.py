"""Open each image as a trainer would, and keep only its size, hash and signature."""

import io
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, UnidentifiedImageError

from nameframe_core.base import limits
from nameframe_core.base.documents import read_bytes
from nameframe_core.base.errors import NameFrameError
from nameframe_core.base.files import read_file
from nameframe_core.base.hashing import hash_bytes
from nameframe_core.dump import images, png
from nameframe_core.formats.folders import is_file
from nameframe_core.formats.shards.members import is_member, read_member

Size = tuple[int, int]  # width and height

_NEEDS_A_PLUGIN = (".dng", ".heic", ".heif")
_EXIF_ORIENTATION = 274
_END_OF_JPEG = b"\xff\xd9"


@dataclass(frozen=True, slots=True)
class ImageInfo:
    digest: str | None = None
    size_wh: tuple[int, int] | None = None  # as stored
    encoding: str = ""  # Pillow's name for it, whatever the suffix says
    orientation: int = 1  # EXIF's
    signature: Any = None  # what `ImageInspector.sign` made of its pixels, if they can be decoded
    fault: tuple[str, str] | None = None  # the check, and what to say

    @property
    def upright_wh(self) -> tuple[int, int] | None:
        if self.size_wh and self.orientation in images.EXCHANGED:
            return self.size_wh[1], self.size_wh[0]
        return self.size_wh

    def to_upright(self, x: Any, y: Any) -> tuple[Any, Any]:
        xy = (y, x) if self.orientation in images.EXCHANGED else (x, y)
        axes = zip(xy, self.upright_wh or (), images.BACKWARDS_XY, strict=True)
        x, y = (side - value if self.orientation in back else value for value, side, back in axes)
        return x, y

    def stored_boxes(self, upright: np.ndarray) -> np.ndarray:
        """For boxes that are each a corner and a size."""
        boxes = upright.copy()
        for axis, (side, back) in enumerate(
            zip(self.upright_wh or (), images.BACKWARDS_XY, strict=True)
        ):
            if self.orientation in back:
                boxes[:, 0, axis] = side - boxes[:, :, axis].sum(axis=1)
        return boxes[..., ::-1] if self.orientation in images.EXCHANGED else boxes

    def turn(self, pixels: np.ndarray) -> np.ndarray:
        """Stored pixels, upright."""
        return images.upright(pixels, self.orientation)


# Given a file's hash and a function that decodes it, gives what is kept of its pixels.
Sign = Callable[[str, Callable[[], np.ndarray]], Any]


class ImageInspector:
    """Opens images, on any thread. Files that hold the same bytes are decoded once."""

    def __init__(
        self, sign: Sign = lambda _, decode: decode().shape, expected: bool = True
    ) -> None:
        self.sign, self._expected = sign, expected
        self._by_digest: dict[str, ImageInfo] = {}

    def __call__(self, path: Path) -> ImageInfo:
        try:
            is_own = is_file(path)
            if not (is_own or is_member(path)):
                text = "is a link to nothing" if path.is_symlink() else "does not exist"
                return ImageInfo(fault=("missing_image", text) if self._expected else None)
            data = read_file(path) if is_own else read_member(path)
        except OSError as error:
            return ImageInfo(fault=("missing_image", f"cannot be read: {error.strerror}"))
        digest = hash_bytes(data)
        if digest not in self._by_digest:
            self._by_digest[digest] = _examine(data, digest, self.sign)
        info = self._by_digest[digest]
        if info.size_wh is None and data and path.suffix.lower() in _NEEDS_A_PLUGIN:
            return ImageInfo(digest, fault=("unexamined_image", "needs a decoder that is not here"))
        return info


def _examine(data: bytes, digest: str, sign: Sign) -> ImageInfo:
    too_large = "unexamined_image", f"has over {limits.IMAGE_PIXELS:,} pixels"
    try:
        with Image.open(io.BytesIO(data)) as image:
            size, encoding = image.size, image.format or ""
            if encoding == "EPS":  # a program, which Pillow would hand to Ghostscript
                raise UnidentifiedImageError
            if size[0] * size[1] > limits.IMAGE_PIXELS:
                return ImageInfo(digest, size, encoding, fault=too_large)
            # For a PNG, `getexif` would decode every pixel in search of a late chunk.
            has_exif = encoding != "PNG" or "exif" in image.info
            orientation = image.getexif().get(_EXIF_ORIENTATION, 1) if has_exif else 1
        # Each chunk's CRC, as Pillow's `verify` checks it for Ultralytics, but much sooner.
        if encoding == "PNG" and all(kind != b"IEND" for kind, _ in png.chunks(data)):
            raise EOFError
        if encoding == "JPEG" and not data.endswith(_END_OF_JPEG):
            Image.open(io.BytesIO(data)).load()  # OpenCV may fill a cut-off image with grey
        is_ours = encoding in ("PNG", "JPEG", "MPO")  # decoded as a split does, so that both agree
        decode = (
            partial(images.decode_roughly, data, size)
            if is_ours
            else partial(decode_any, data, encoding)
        )
        return ImageInfo(digest, size, encoding, orientation, sign(digest, decode))
    except Image.DecompressionBombError:
        reason = "is too large for Pillow to open"
    except UnidentifiedImageError:
        reason = "is not an image" if data else "is empty"
        if data.startswith(b"version https://git-lfs"):
            reason = "is a Git LFS pointer, not the image: run `git lfs pull`"
    except NameFrameError:  # of `sign`, and no fault of the image
        raise
    except Exception:  # decoders raise errors of every kind on damaged data
        reason = "is cut short or damaged"
    return ImageInfo(digest, fault=("corrupt_image", reason))


def upright_pixels(path: Path, info: ImageInfo) -> np.ndarray:
    data = read_member(path) if is_member(path) else read_bytes(path)
    return np.ascontiguousarray(info.turn(decode_any(data, info.encoding)))


def decode_any(data: bytes, encoding: str) -> np.ndarray:
    """RGB as stored."""
    if encoding in ("PNG", "JPEG", "MPO", "BMP", "WEBP"):
        return images.decode_image(data)
    with Image.open(io.BytesIO(data)) as image:
        if image.mode.startswith("I;16"):
            return np.dstack([(np.asarray(image) >> 8).astype(np.uint8)] * 3)
        return np.asarray(image.convert("RGB"))
