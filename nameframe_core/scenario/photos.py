"""A folder of photographs: find them, check them and hash them."""

import io
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from PIL import Image

from nameframe_core.base import limits
from nameframe_core.base.documents import read_bytes
from nameframe_core.base.errors import InputError
from nameframe_core.base.files import note_input
from nameframe_core.base.hashing import hash_bytes, hash_value
from nameframe_core.world.models.images import DECODE_ERRORS, open_image
from nameframe_core.world.plan import Files

PHOTO_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff")
_UNREADABLE_PHOTOS = (".heic", ".heif", ".avif")
_ENDINGS = (b"\xff\xd9", b"IEND\xaeB`\x82")  # of a complete JPEG and PNG
_SETTLE_S = 3.0  # file times can be as coarse as 2 s, so a newer file could change and keep its own

# A run compiles its scenario several times for each seed, and the folder can hold gigabytes.
_hashes: dict[Path, tuple[tuple[int, ...], str]] = {}  # each with the state of its file


def read_photos(folder: Path) -> Files:
    if not (names := image_names(folder, PHOTO_SUFFIXES)):
        raise InputError(f"{folder} holds no photographs. Put JPEG, PNG or WebP files in it.")
    return hashed_images(folder, names)


def image_names(folder: Path, suffixes: tuple[str, ...]) -> list[str]:
    """Those in its sub-folders too. Hidden files, and files of other kinds, are skipped."""
    paths = (path for path in _files_in(folder, ()) if path.suffix.lower() in suffixes)
    return sorted(path.relative_to(folder).as_posix() for path in paths)


def hashed_images(folder: Path, names: list[str]) -> Files:
    for name in names:
        if (readable := name.encode(errors="replace").decode()) != name:
            raise InputError(f"The name of {readable} in {folder} is not UTF-8. Rename it.")
    hashes = tuple(_hash(folder / name) for name in names)
    return Files(hash=hash_value([names, hashes]), folder=folder, names=tuple(names), hashes=hashes)


def _files_in(folder: Path, above: tuple[Path, ...]) -> Iterator[Path]:
    if (real := folder.resolve()) in above:  # a symbolic link cycle
        return
    note_input(folder)
    for path in folder.glob("[!.]*"):
        note_input(path)
        if path.is_dir():
            yield from _files_in(path, (*above, real))
        elif path.suffix.lower() in _UNREADABLE_PHOTOS:
            raise InputError(f"{path} cannot be read. Convert it to JPEG, or move it away.")
        else:
            yield path


def _hash(path: Path) -> str:
    """A file is read again only if it has changed."""
    state, settled = None, False
    with suppress(OSError):  # reading it says what is wrong
        found = path.stat()
        state = found.st_dev, found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns
        settled = time.time() - max(found.st_mtime, found.st_ctime) > _SETTLE_S
    if (known := _hashes.get(path)) and known[0] == state:
        return known[1]
    content_hash = _checked_hash(path)
    if state and settled:
        _hashes[path] = state, content_hash
    return content_hash


def _checked_hash(path: Path) -> str:
    data = read_bytes(path)
    too_large = InputError(f"{path} has over {limits.IMAGE_PIXELS:,} pixels. Make it smaller.")
    try:
        with open_image(io.BytesIO(data)) as image:
            if image.width * image.height > limits.IMAGE_PIXELS:
                raise too_large
            # Found only in mid-capture, a truncated file would cost all frames before it.
            if not data.endswith(_ENDINGS):
                image.draft("L", (1, 1))  # phones put more after a JPEG's end, so this is common
                image.load()
    except Image.DecompressionBombError:
        raise too_large from None
    except DECODE_ERRORS:
        raise InputError(f"{path} is not a readable image. Replace it, or remove it.") from None
    return hash_bytes(data)
