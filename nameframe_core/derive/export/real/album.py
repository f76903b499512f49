"""Find a set of labelled photographs, and tell when it has changed. No image is decoded."""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from nameframe_core.base.errors import InputError
from nameframe_core.base.hashing import hash_file, hash_value
from nameframe_core.derive.export.real.coco import list_coco
from nameframe_core.derive.export.real.labels import Listing
from nameframe_core.derive.export.real.yolo import list_yolo, names_file
from nameframe_core.derive.validate.discover import Source, discover
from nameframe_core.derive.validate.folders import is_file, split_named, tidy, without_split
from nameframe_core.derive.validate.samples import printable

_State = tuple[int, int, int] | None


@dataclass(frozen=True)
class RealDataset:
    root: Path
    listing: Listing
    digests: dict[Path, str]  # of each of its files that exists
    fingerprint: str  # of their names and contents, so that a move or a copy keeps it
    class_names: tuple[str, ...]  # those that have a label

    def name(self, path: Path) -> str:
        return _relative(path, self.root)


# A workspace's status asks once for each dump, and the UI asks every few seconds.
_opened: dict[Path, tuple[RealDataset, dict[Path, _State]]] = {}


def open_real_dataset(given: Path) -> RealDataset:
    path = tidy(given.expanduser())
    real_set, states = _opened.get(path, (None, {}))
    if real_set is None or states != _states(states):
        root, listing = _list(path)
        listed = (file for p in listing.photographs for file in (p.path, p.label_file))
        files = dict.fromkeys([*listing.files, *listed])
        folders = {Path(folder) for folder, _, _ in os.walk(root)} | {f.parent for f in files}
        states = _states([*files, *folders])
        digests = {f: _digest(f, states[f]) for f in files if is_file(f)}
        contents = [(_relative(file, root), digests.get(file)) for file in files]
        used = {label.class_name for p in listing.photographs for label in p.labels or ()}
        names = tuple(name for name in dict.fromkeys(listing.class_names) if name in used)
        real_set = RealDataset(root, listing, digests, hash_value(contents), names)
        _opened[path] = real_set, states
    return real_set


def readable_real_dataset(path: Path | None) -> RealDataset | None:
    """For stamps, which cannot fail. The export then says what is wrong."""
    with suppress(InputError, OSError):
        return open_real_dataset(path) if path else None
    return None


def fingerprint_of(path: Path | None) -> str | None:
    if real_set := readable_real_dataset(path):
        return real_set.fingerprint
    return "unreadable" if path else None


def _relative(path: Path, root: Path) -> str:
    return printable(Path(os.path.relpath(path, root)).as_posix())


def _states(paths: Iterable[Path]) -> dict[Path, _State]:
    states: dict[Path, _State] = dict.fromkeys(paths)
    for path in states:
        with suppress(OSError):
            stat = path.stat()
            states[path] = stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
    return states


@lru_cache(1 << 16)
def _digest(file: Path, state: _State) -> str:
    return hash_file(file)


def _list(path: Path) -> tuple[Path, Listing]:
    """The dataset at `path`, or the part of one that lies in the folder of a split."""
    if not path.exists():
        raise InputError(f"--real: {path} does not exist.")
    # `valid/images` is of a split, but `test_bench/photos` is not.
    in_split = without_split(path.parent.name).rstrip("0123456789") == "*"
    is_split = path.is_dir() and (in_split or split_named(path.name))
    sources = [s for s in map(_source, (path, *(path.parents[:2] if is_split else ()))) if s]
    # Roboflow's `valid` has images and labels, and the names of its classes are above it.
    named = (source for source in sources if source.files or names_file(source.folder))
    source = next(named, sources[0] if sources else None)
    if source is None:
        raise InputError(
            f"--real: {path} is not a set of labelled photographs. Expected a YOLO data.yaml or "
            "classes.txt, or COCO annotations."
        )
    if source.kind == "yolo":
        listing = list_yolo(source.folder, next(iter(source.files), None))
    else:
        listing = list_coco(source.folder, [path] if path.is_file() else source.files)
    if path.is_dir() and source.folder != path:
        listing.photographs = [p for p in listing.photographs if p.path.is_relative_to(path)]
    if not listing.photographs:
        raise InputError(f"--real: {path} lists no photographs.")
    return source.folder, listing


def _source(path: Path) -> Source | None:
    with suppress(InputError):
        for source in discover(path).sources:
            if source.kind in ("yolo", "coco"):
                return source
    return Source("yolo", "yolo", path, ()) if names_file(path) else None
