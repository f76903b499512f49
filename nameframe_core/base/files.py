"""Open files that others wrote. What is too large, or has no end, raises OSError unread."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from nameframe_core.base import limits

_opened: ContextVar[set[Path] | None] = ContextVar("opened", default=None)


@contextmanager
def noting_inputs() -> Iterator[set[Path]]:
    """Gather the files that are read inside this block, and the folders that are listed."""
    token = _opened.set(paths := set[Path]())
    try:
        yield paths
    finally:
        _opened.reset(token)


def note_input(path: Path) -> None:
    if (paths := _opened.get()) is not None:
        paths.add(path)


def check_file(path: Path, limit: int | None = limits.FILE_BYTES) -> None:
    note_input(path)
    found = path.stat()
    if stat.S_ISCHR(found.st_mode) or stat.S_ISBLK(found.st_mode):
        raise OSError(errno.EINVAL, "it is a device, and not a file", os.fspath(path))
    if limit is not None and found.st_size > limit:
        raise OSError(errno.EFBIG, f"it is over the limit of {limit:,} bytes", os.fspath(path))


def read_file(path: Path, limit: int = limits.FILE_BYTES) -> bytes:
    check_file(path, limit)
    return path.read_bytes()


def absolute_path(path: Path) -> Path:
    """From the root and with no `..`, but with links left as they are named."""
    return Path(os.path.abspath(path))  # noqa: PTH100


def decode_text(data: bytes) -> str:
    """UTF-8, with or without a byte-order mark. Raises ValueError with a message for the user."""
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(f"line {line} is not UTF-8 text. Save the file as UTF-8") from None
