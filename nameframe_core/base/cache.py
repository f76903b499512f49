"""The user's cache folder, for what takes seconds to compute from a model and never changes."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path

from nameframe_core.base.hashing import hash_bytes, hash_value
from nameframe_core.base.outputs import write_atomically

_DIGEST = 64


def cached(kind: str, key: object, compute: Callable[[], bytes]) -> bytes:
    """`key` is a JSON value. A damaged entry is computed again, and so is one that is not kept."""
    folder = Path(os.environ.get("NAMEFRAME_CACHE_DIR") or user_cache_path("nameframe")) / kind
    file = folder / hash_value(key)
    with suppress(OSError):
        stored = file.read_bytes()
        if stored[:_DIGEST] == hash_bytes(stored[_DIGEST:]).encode():
            return stored[_DIGEST:]
    content = compute()
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        write_atomically(file, hash_bytes(content).encode() + content)
    return content
