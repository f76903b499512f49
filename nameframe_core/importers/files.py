"""Find a source's files, in an order and under names that do not depend on the file system."""

import glob
import os
import re
import unicodedata
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache
from itertools import islice
from pathlib import Path

from nameframe_core.base.errors import InputError
from nameframe_core.base.files import absolute_path
from nameframe_core.dump.reader import is_dump
from nameframe_core.dump.records import HEADER, INDEX

LOSSLESS_SUFFIXES = (".png", ".bmp", ".tif", ".tiff")
IMAGE_SUFFIXES = (*LOSSLESS_SUFFIXES, ".jpg", ".jpeg", ".webp")

_SHALLOW_FOLDERS = 300
_HIDDEN_PREFIXES = (".", "__MACOSX")


def natural_key(text: object) -> list[str | int]:
    """A sort key under which step2 comes before step10."""
    parts = re.split(r"(\d{1,30})", unicodedata.normalize("NFC", str(text)))
    return [int(part) if n % 2 else part for n, part in enumerate(parts)]


def _folders(root: Path) -> Iterator[tuple[Path, list[str]]]:
    """Each folder with the names of its files, nearest first. Links are followed, bar cycles."""
    queue = deque([root] if root.is_dir() else [])
    while queue:
        folder, names = queue.popleft(), []
        with os.scandir(folder) as entries:
            found = sorted((e.name, e.is_dir(), e.is_symlink()) for e in entries)
        if {HEADER, INDEX} <= {name for name, _, _ in found}:
            continue  # one of our own dumps, whose masks are no part of the source
        for name, is_folder, is_link in found:
            if name.startswith(_HIDDEN_PREFIXES):
                continue
            if not is_folder:
                names.append(name)
            elif not (is_link and _is_cycle(folder / name)):
                queue.append(folder / name)
        yield folder, names


def _is_cycle(link: Path) -> bool:
    target = link.resolve()
    return any(above.resolve().is_relative_to(target) for above in link.absolute().parents)


def find(
    root: Path, pattern: str, folders: int | None = None
) -> Iterator[tuple[Path, re.Match[str]]]:
    """The files whose whole name matches in any letter case, in the nearest `folders` or in all."""
    matches = re.compile(pattern, re.IGNORECASE).fullmatch
    for folder, names in islice(_folders(root), folders):
        yield from ((folder / name, found) for name in names if (found := matches(name)))


def find_shallow(root: Path, pattern: str) -> Iterator[Path]:
    """Like `find`, but only in the nearest folders: enough to detect a format, and quick."""
    return (file for file, _ in find(root, pattern, _SHALLOW_FOLDERS))


def is_glob(location: Path) -> bool:
    return not location.exists() and any(mark in str(location) for mark in "*?[")


def list_files(location: Path, suffixes: Collection[str]) -> list[Path]:
    """The files with these suffixes in a folder or a glob, or the one file that is named."""
    if is_glob(location):
        # The folders that exist are taken as written, even if they have brackets in their names.
        root = next(folder for folder in location.parents if folder.is_dir())
        names = glob.iglob(str(location.relative_to(root)), root_dir=root, recursive=True)  # noqa: PTH207
        matches = [root / name for name in names if not any(map(is_dump, (root / name).parents))]
    elif location.exists():
        matches = [location]
    else:
        raise InputError(f"{location} does not exist.")
    files = {top for top in matches if top.is_file()}
    files.update(file for top in matches for file, _ in find(top, ".*"))
    kept = (file for file in files if file.suffix.lower() in suffixes)
    return sorted(kept, key=lambda file: (natural_key(file.parent), natural_key(file.name), file))


def by_stem(folder: Path, suffixes: Sequence[str]) -> dict[str, Path]:
    """A folder's own files with these suffixes. Of two with one stem, the earlier suffix wins."""
    _, names = next(_folders(folder), (folder, []))
    files = [folder / name for name in names if Path(name).suffix.lower() in suffixes]
    files.sort(key=lambda file: suffixes.index(file.suffix.lower()), reverse=True)
    return {file.stem: file for file in files}


def resolve_inside(folder: Path, name: str, named_by: object) -> Path:
    """The file that a source names, which must not lead out of `folder`."""
    parts = name.replace("\\", "/").split("/")
    if ".." in parts or not parts[0] or re.match(r"[A-Za-z]:", name) or "\0" in name:
        raise InputError(f"{named_by} names {name!r}, which is outside {folder}. Fix the name.")
    path = folder.joinpath(*parts)
    if path.exists() or not path.parent.is_dir():
        return path
    # Windows and macOS do not tell letter cases apart, so their captures need not either.
    alike = _names_by_folded(absolute_path(path.parent), path.parent.stat().st_mtime_ns).get(
        fold_name(path.name), []
    )
    return path.with_name(alike[0]) if len(alike) == 1 else path


@lru_cache(maxsize=4)
def _names_by_folded(folder: Path, changed_ns: int) -> dict[str, list[str]]:
    """Cached until the folder changes, since every frame of a source may ask."""
    names: dict[str, list[str]] = {}
    for file in folder.iterdir():
        names.setdefault(fold_name(file.name), []).append(file.name)
    return names


def clean_name(text: str) -> str:
    """A name without what cannot be seen: stray spaces, controls, and how accents are stored."""
    visible = re.sub("[\0\u200b\ufeff]", "", unicodedata.normalize("NFC", text))
    return " ".join(visible.split())


def fold_name(name: str) -> str:
    return clean_name(name).casefold()


def is_sky(class_name: str) -> bool:
    return fold_name(class_name) == "sky"


def name_key(name: str) -> str:
    """Equal for names that a person would read as one: "Car", "car" and "car."."""
    return fold_name(unicodedata.normalize("NFKC", name)).rstrip(".,;:")


def folder_labels(folders: Collection[Path]) -> dict[Path, str]:
    """For each folder, the part of its path that differs from the others. Alone, it has none."""
    parts = {folder: absolute_path(folder).parts for folder in folders}
    columns = zip(*parts.values(), strict=False)
    shared = next((n for n, names in enumerate(columns) if len(set(names)) > 1), None)
    if shared is None:
        shared = min(map(len, parts.values()), default=0)
    return {folder: join_name(*path[shared:]) for folder, path in parts.items()}


def join_name(*parts: object) -> str:
    return unicodedata.normalize("NFC", "_".join(str(p) for p in parts if p not in (None, "")))
