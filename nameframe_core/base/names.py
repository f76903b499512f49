"""Names that become file names and partition keys."""

import re

from nameframe_core.base.limits import NAME_LENGTH

# The accents are listed because macOS stores them as combining marks, which \w leaves out.
_LETTERS = r"\w\u0300-\u036f"
_NAME = re.compile(rf"\w(?:[{_LETTERS} .+()@=-]*[{_LETTERS})])?")


def check_name(name: str) -> str:
    """Return `name` if it is safe as a folder's name and as a partition key."""
    if len(name) > NAME_LENGTH or not _NAME.fullmatch(name):
        raise ValueError(
            f"{name!r} cannot be a name: use up to {NAME_LENGTH} letters, digits, spaces and "
            "._-+(), starting and ending with a letter or a digit"
        )
    return name


def to_name(text: str) -> str:
    """The nearest valid name to a file's or a folder's name."""
    name = re.sub(rf"[^{_LETTERS} .+()@=-]+", "_", text)[:NAME_LENGTH]
    return re.sub(rf"^\W+|[^{_LETTERS})]+$", "", name) or "unnamed"
