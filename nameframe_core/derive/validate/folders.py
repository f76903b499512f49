"""Look through folders as people lay them out."""

import glob
import os
import re
import unicodedata
from pathlib import Path

from nameframe_core.derive.validate.pictures import IMAGE_SUFFIXES

_SPLIT_WORDS = {
    "train": "trainval|training|train",
    "val": "validation|minival|valid|eval|val",
    "test": "testing|test",
}
_SPLIT_WORD = re.compile(
    "(?<![a-z])(?:{})(?![a-z])".format("|".join(f"(?P<{k}>{v})" for k, v in _SPLIT_WORDS.items())),
    re.IGNORECASE,
)


def split_named(name: str) -> str | None:
    """The split that a name such as `instances_val2017` or `valid` stands for."""
    words = list(_SPLIT_WORD.finditer(name))
    return words[-1].lastgroup if words else None


def without_split(name: str) -> str:
    return _SPLIT_WORD.sub("*", name)


def children(folder: Path) -> list[Path]:
    """What is in `folder`, less what file managers and archivers leave there."""
    try:
        names = sorted(os.listdir(folder))  # noqa: PTH208
    except (OSError, ValueError):
        return []
    return [folder / name for name in names if not name.startswith((".", "__MACOSX"))]


def subfolders(folder: Path) -> list[Path]:
    return [child for child in children(folder) if is_folder(child)]


def files_under(folder: Path) -> list[Path]:
    """Every file that Ultralytics would see: at any depth, through links, and not hidden."""
    names = glob.glob("**/*.*", root_dir=folder, recursive=True)  # noqa: PTH207
    return [folder / name for name in sorted(names) if not is_folder(folder / name)]


def is_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES


# Unlike Path's own methods, these two say no to a name that is too long or otherwise impossible.
def is_folder(path: Path) -> bool:
    return os.path.isdir(path)  # noqa: PTH112


def is_file(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113


def tidy(path: Path) -> Path:
    """The absolute path with no `..` in it. Links are not followed."""
    return Path(os.path.abspath(path))  # noqa: PTH100


def folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold().strip()


class Spellings:
    """Finds the file that a path would name on Windows or macOS, and does not name here."""

    def __init__(self) -> None:
        self._listings: dict[Path, dict[str, Path]] = {}

    def find(self, path: Path) -> Path | None:
        if is_file(path) or is_folder(path):
            return path
        parent = None if path.parent == path else self.find(path.parent)
        if parent is None:
            return None
        if parent not in self._listings:
            self._listings[parent] = {folded(child.name): child for child in children(parent)}
        return self._listings[parent].get(folded(path.name))
