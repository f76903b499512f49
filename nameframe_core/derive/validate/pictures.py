"""Open each image as a trainer would, and keep only its size, hash and signature."""

import io
import struct
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from deflate import crc32
from numpy.typing import ArrayLike
from PIL import Image, ImageOps, UnidentifiedImageError

from nameframe_core.base import limits
from nameframe_core.base.documents import read_bytes
from nameframe_core.base.files import read_file
from nameframe_core.base.hashing import hash_bytes
from nameframe_core.base.work import ordered_map, track
from nameframe_core.derive.similar import Signature, View
from nameframe_core.derive.similar.signature_cache import signature_of
from nameframe_core.dump.images import decode_image, decode_roughly

# The suffixes that Ultralytics looks for.
IMAGE_SUFFIXES = frozenset(
    {".avif", ".bmp", ".dng", ".heic", ".heif", ".jp2", ".jpeg", ".jpg", ".mpo", ".png"}
    | {".tif", ".tiff", ".webp"}
)
_NEEDS_A_PLUGIN = (".dng", ".heic", ".heif")
_EXIF_ORIENTATION = 274
_END_OF_JPEG = b"\xff\xd9"


@dataclass(frozen=True, slots=True)
class Picture:
    digest: str | None = None
    size_wh: tuple[int, int] | None = None  # as stored
    encoding: str = ""  # Pillow's name for it, whatever the suffix says
    orientation: int = 1  # EXIF's
    signature: Signature | None = None
    fault: tuple[str, str] | None = None  # the check, and what to say

    @property
    def upright_wh(self) -> tuple[int, int] | None:
        if self.size_wh and self.orientation in (5, 6, 7, 8):
            return self.size_wh[1], self.size_wh[0]
        return self.size_wh

    def view(self, classes: ArrayLike, boxes_xywh: ArrayLike, upright: bool = True) -> View | None:
        """For the leak search. Boxes are in pixels of the upright image, or else the stored one."""
        if not (self.signature and self.size_wh and self.upright_wh):
            return None
        boxes = np.array(boxes_xywh, float).reshape(-1, 2, 2)
        if upright:  # undo what EXIF does: a transposition, and then flips
            for axis, flips in enumerate(((2, 3, 6, 7), (3, 4, 7, 8))):
                if self.orientation in flips:
                    boxes[:, 0, axis] = self.upright_wh[axis] - boxes[:, :, axis].sum(axis=1)
            boxes = boxes[..., ::-1] if self.orientation in (5, 6, 7, 8) else boxes
        return View.labelled(self.signature, np.asarray(classes)[: len(boxes)], boxes, self.size_wh)


class Pictures:
    """Reads images. Files that hold the same bytes are decoded once."""

    def __init__(self, workers: int | None, *, expected: bool = True) -> None:
        self.workers, self._expected = workers, expected
        self._by_digest: dict[str, Picture] = {}

    def read(self, paths: Sequence[Path | str], doing: str) -> list[Picture]:
        # Pillow warns of odd metadata and of large images, and neither is a reason to print.
        with warnings.catch_warnings(action="ignore"):
            return list(track(ordered_map(self._read, paths, self.workers), doing, len(paths)))

    def _read(self, file: Path | str) -> Picture:
        path = Path(file)
        try:
            if not path.is_file():
                return Picture(fault=("missing_image", absence(path)) if self._expected else None)
            data = read_file(path)
        except OSError as error:
            return Picture(fault=("missing_image", f"cannot be read: {error.strerror}"))
        digest = hash_bytes(data)
        if digest not in self._by_digest:
            self._by_digest[digest] = _examine(data, digest)
        picture = self._by_digest[digest]
        if picture.size_wh is None and data and path.suffix.lower() in _NEEDS_A_PLUGIN:
            return Picture(digest, fault=("unexamined_image", "needs a decoder that is not here"))
        return picture


def absence(path: Path) -> str:
    return "is a link to nothing" if path.is_symlink() else "does not exist"


def _examine(data: bytes, digest: str) -> Picture:
    too_large = "unexamined_image", f"has over {limits.IMAGE_PIXELS:,} pixels"
    try:
        with Image.open(io.BytesIO(data)) as image:
            size, encoding = image.size, image.format or ""
            if encoding == "EPS":  # a program, which Pillow would hand to Ghostscript
                raise UnidentifiedImageError
            if size[0] * size[1] > limits.IMAGE_PIXELS:
                return Picture(digest, size, encoding, fault=too_large)
            # For a PNG, `getexif` would decode every pixel in search of a late chunk.
            has_exif = encoding != "PNG" or "exif" in image.info
            orientation = image.getexif().get(_EXIF_ORIENTATION, 1) if has_exif else 1
        if encoding == "PNG":
            _check_chunks(data)
        if encoding == "JPEG" and not data.endswith(_END_OF_JPEG):
            Image.open(io.BytesIO(data)).load()  # OpenCV may fill a cut-off picture with grey
        is_ours = encoding in ("PNG", "JPEG", "MPO")  # decoded as a split does, so that both agree
        decode = (
            partial(decode_roughly, data, size) if is_ours else partial(decode_any, data, encoding)
        )
        signature = signature_of(digest, decode)
        return Picture(digest, size, encoding, orientation, signature)
    except Image.DecompressionBombError:
        reason = "is too large for Pillow to open"
    except UnidentifiedImageError:
        reason = "is not an image" if data else "is empty"
        if data.startswith(b"version https://git-lfs"):
            reason = "is a Git LFS pointer, not the image: run `git lfs pull`"
    except Exception:  # decoders raise errors of every kind on damaged data
        reason = "is cut short or damaged"
    return Picture(digest, fault=("corrupt_image", reason))


def _check_chunks(png: bytes) -> None:
    """Each chunk's CRC, as Pillow's `verify` checks it for Ultralytics, but much sooner."""
    view, start, kind = memoryview(png), 8, b""
    while kind != b"IEND":
        length, kind = struct.unpack_from(">I4s", png, start)
        end = start + 8 + length
        if kind != b"IEND" and crc32(view[start + 4 : end]).to_bytes(4) != png[end : end + 4]:
            raise ValueError(f"the CRC of {kind!r} is wrong")
        start = end + 4


def shown_pixels(path: Path, picture: Picture, upright: bool = True) -> np.ndarray:
    data = read_bytes(path)
    if picture.orientation != 1 and upright:
        with Image.open(io.BytesIO(data)) as image:
            return np.asarray(ImageOps.exif_transpose(image).convert("RGB"))
    return decode_any(data, picture.encoding)


def decode_any(data: bytes, encoding: str) -> np.ndarray:
    """RGB as stored."""
    if encoding in ("PNG", "JPEG", "MPO", "BMP", "WEBP"):
        return decode_image(data)
    with Image.open(io.BytesIO(data)) as image:
        if image.mode.startswith("I;16"):
            return np.dstack([(np.asarray(image) >> 8).astype(np.uint8)] * 3)
        return np.asarray(image.convert("RGB"))
