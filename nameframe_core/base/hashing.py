"""SHA-256 of bytes, files and plain values."""

import hashlib
import json
from pathlib import Path

from nameframe_core.base.files import check_file


def hash_bytes(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def hash_file(path: Path) -> str:
    check_file(path, None)
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def hash_value(value: object) -> str:
    """Hash a JSON value in its canonical form. Stored hashes depend on that form."""
    return hash_bytes(json.dumps(value, sort_keys=True, separators=(",", ":")).encode())


def hash_fraction(value: object) -> float:
    """A number from 0 up to 1 that follows from a JSON value alone, for stable choices."""
    return int(hash_value(value)[:12], 16) / 16**12
