"""Names that become file names and partition keys, and that messages show."""

import re
from pathlib import Path

from nameframe_core.base.limits import NAME_LENGTH

# The accents are listed because macOS stores them as combining marks, which \w leaves out.
_LETTERS = r"\w\u0300-\u036f"
_NAME = re.compile(rf"\w(?:[{_LETTERS} .+()@=-]*[{_LETTERS})])?")
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def check_name(name: str) -> str:
    """Return `name` if it is safe as a folder's name and as a partition key."""
    if len(name) > NAME_LENGTH or not _NAME.fullmatch(name):
        raise ValueError(
            f"{name!r} cannot be a name: use up to {NAME_LENGTH} letters, digits, spaces and "
            "._-+(), starting and ending with a letter or a digit"
        )
    return name


def printable(text: str) -> str:
    """`text` with escapes for control codes, and for the surrogates of undecodable file names."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def dump_name(folder: Path) -> str:
    """The name of a new dump. In a workspace, each lies in `<name>/dump`."""
    place = folder.absolute()
    return to_name((place.parent if place.name == "dump" else place).name)


def to_name(text: str) -> str:
    """The nearest valid name to a file's or a folder's name."""
    name = re.sub(rf"[^{_LETTERS} .+()@=-]+", "_", text)[:NAME_LENGTH]
    return re.sub(rf"^\W+|[^{_LETTERS})]+$", "", name) or "unnamed"
