"""Files that keep what takes long to compute. They may be deleted at any time."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from uuid import uuid4
from zlib import crc32

from nameframe_core.base.hashing import hash_value


def cached(kind: str, key: object, compute: Callable[[], bytes]) -> bytes:
    """In the user's cache folder, for what never changes. `key` is a JSON value."""
    usual = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "nameframe")
    folder = os.environ.get("NAMEFRAME_CACHE_DIR") or os.path.expanduser(usual)  # noqa: PTH111
    return cached_in(Path(folder, kind, hash_value(key)), compute)


def cached_in(file: Path, compute: Callable[[], bytes]) -> bytes:
    """A damaged entry is computed again. One that cannot be written only costs time."""
    with suppress(OSError):
        stored = file.read_bytes()
        if stored[4:] and stored[:4] == crc32(stored[4:]).to_bytes(4):
            return stored[4:]
    content = compute()
    with suppress(OSError):
        file.parent.mkdir(parents=True, exist_ok=True)
        aside = file.with_name(f".{uuid4().hex}")  # other runs may be writing the same one
        aside.write_bytes(crc32(content).to_bytes(4) + content)
        aside.replace(file)
    return content
