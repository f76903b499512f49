"""Keep signatures on disk by their image's hash, so that a workspace decodes each image once."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

import numpy as np

from nameframe_core.base.cache import cached_in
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
    return Signature(cached_in(folder / digest[:2] / digest, lambda: signature(decode()).stored))
