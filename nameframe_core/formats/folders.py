"""Look through folders as people lay them out."""

import mmap
import os
import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

# The suffixes that Ultralytics looks for.
IMAGE_SUFFIXES = frozenset(
    {".avif", ".bmp", ".dng", ".heic", ".heif", ".jp2", ".jpeg", ".jpg", ".mpo", ".png"}
    | {".tif", ".tiff", ".webp"}
)
IMAGE_FOLDERS = ("images", "image", "jpegimages", "pngimages", "image_2", "img", "imgs", "data")
LABEL_FOLDERS = ("annotations", "annotation", "labels", "label", "label_2", "ann", "xml", "json")
_DEEPEST_PATH = 100
_HIDDEN = (".", "__MACOSX")
_SPLIT_WORDS = {
    "train": "trainval|training|train",
    "val": "validation|minival|valid|eval|val",
    "test": "testing|test",
}
_SPLIT_WORD = re.compile(
    "(?<![a-z])(?:{})(?![a-z])".format("|".join(f"(?P<{k}>{v})" for k, v in _SPLIT_WORDS.items())),
    re.IGNORECASE,
)
# Unlike Path's own methods, these two say no to a name that is too long or otherwise impossible.
is_folder, is_file = os.path.isdir, os.path.isfile


def split_named(name: str) -> str | None:
    """The split that a name such as `instances_val2017` or `valid` stands for."""
    words = list(_SPLIT_WORD.finditer(name))
    return words[-1].lastgroup if words else None


def without_split(name: str) -> str:
    return _SPLIT_WORD.sub("*", name)


def is_split(name: str) -> bool:
    """`valid` and `train2017` are, and `test_bench` is not."""
    return without_split(name).rstrip("0123456789") == "*"


def split_lists(folder: Path) -> list[tuple[str, Path]]:
    """Files such as `train.txt`, each with its split."""
    files = (f for f in children(folder) if f.suffix.lower() == ".txt" and is_split(f.stem))
    return [(split_named(file.stem) or "train", file) for file in files]


def near_folders(root: Path) -> list[Path]:
    """`root`, and the folders one or two below it that are named for a split, images or labels."""

    def named(folder: Path) -> list[Path]:
        usual = (*IMAGE_FOLDERS, *LABEL_FOLDERS)
        return [f for f in subfolders(folder) if f.name.lower() in usual or split_named(f.name)]

    return [root, *(each for folder in named(root) for each in (folder, *named(folder)))]


def contains(file: Path, pattern: re.Pattern[bytes]) -> bool:
    if not is_file(file):
        return False
    try:
        with file.open("rb") as raw, mmap.mmap(raw.fileno(), 0, access=mmap.ACCESS_READ) as data:
            return pattern.search(data) is not None
    except (OSError, ValueError):  # unreadable, or empty
        return False


def children(folder: Path) -> list[Path]:
    """What is in `folder`, less what file managers and archivers leave there."""
    try:
        names = sorted(os.listdir(folder))  # noqa: PTH208
    except (OSError, ValueError):
        return []
    return [folder / name for name in names if not name.startswith(_HIDDEN)]


def subfolders(folder: Path) -> list[Path]:
    return [child for child in children(folder) if is_folder(child)]


def files_under(folder: Path) -> Iterator[Path]:
    """Every file that Ultralytics would see: at any depth, through links, and not hidden."""
    return (folder / name for name in sorted(_names_under(folder)))


def _names_under(root: Path) -> Iterator[str]:
    """A link is not followed to a folder that led to it, for that would never end."""
    waiting: list[tuple[str, tuple[Path, ...]]] = [("", ())]
    while waiting:
        start, above = waiting.pop()
        real = Path(os.path.realpath(root / start))
        if real in above:
            continue
        with suppress(OSError), os.scandir(real) as entries:
            for entry in (entry for entry in entries if not entry.name.startswith(_HIDDEN)):
                if is_folder(Path(entry)) if entry.is_symlink() else entry.is_dir():
                    waiting.append((start + entry.name + os.sep, (*above, real)))
                elif "." in entry.name:
                    yield start + entry.name


def is_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES


def folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold().strip()


class Spellings:
    """Finds the file that a path would name on Windows or macOS, and does not name here."""

    def __init__(self) -> None:
        self._listings: dict[Path, dict[str, Path]] = {}

    def find(self, path: Path) -> Path | None:
        if is_file(path) or is_folder(path):
            return path
        is_hopeless = path.parent == path or len(path.parts) > _DEEPEST_PATH
        parent = None if is_hopeless else self.find(path.parent)
        if parent is None:
            return None
        if parent not in self._listings:
            self._listings[parent] = {folded(child.name): child for child in children(parent)}
        return self._listings[parent].get(folded(path.name))
