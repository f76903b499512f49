"""SHA-256 of bytes, files and plain values."""

import hashlib
import json
from functools import lru_cache
from pathlib import Path

from nameframe_core.base.files import check_file


def hash_bytes(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def hash_file(path: Path) -> str:
    check_file(path, None)
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def hash_file_cached(path: Path) -> str:
    """For stamps, which a workspace asks for again and again. Only a changed file is read anew."""
    found = path.stat()
    return _hash_state(path, (found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns))


@lru_cache(maxsize=100_000)
def _hash_state(path: Path, _state: tuple[int, ...]) -> str:
    return hash_file(path)


def hash_value(value: object) -> str:
    """Hash a JSON value in its canonical form. Stored hashes depend on that form."""
    return hash_bytes(json.dumps(value, sort_keys=True, separators=(",", ":")).encode())


def hash_fraction(value: object) -> float:
    """A number from 0 up to 1 that follows from a JSON value alone, for stable choices."""
    return int(hash_value(value)[:12], 16) / 16**12
