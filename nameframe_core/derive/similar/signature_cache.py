"""Keep signatures on disk by their image's hash, so that a workspace decodes each image once."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from uuid import uuid4
from zlib import crc32

import numpy as np

from nameframe_core.derive.similar.signatures import VERSION, Signature, signature

_folder: ContextVar[Path | None] = ContextVar("signatures", default=None)


@contextmanager
def caching_signatures(folder: Path) -> Iterator[None]:
    """Keep signatures in `folder` for all work inside this block. It may be deleted at any time."""
    token = _folder.set(folder / f"signatures-{VERSION}")
    try:
        yield
    finally:
        _folder.reset(token)


def signature_of(digest: str, decode: Callable[[], np.ndarray]) -> Signature:
    """`digest` is the SHA-256 of the image's file, which the caller has checked."""
    folder = _folder.get()
    if folder is None:
        return signature(decode())
    file = folder / digest[:2] / digest
    with suppress(FileNotFoundError):
        data = file.read_bytes()
        if data[4:] and data[:4] == _checksum(data[4:]):
            return Signature(data[4:])
    made = signature(decode())
    with suppress(OSError):  # a cache that cannot be written only costs time
        _store(file, made)
    return made


def _checksum(stored: bytes) -> bytes:
    return crc32(stored).to_bytes(4)


def _store(file: Path, made: Signature) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    aside = file.with_name(f".{uuid4().hex}")  # other runs may be writing the same one
    aside.write_bytes(_checksum(made.stored) + made.stored)
    aside.replace(file)
