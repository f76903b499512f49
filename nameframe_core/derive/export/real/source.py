"""Find a set of labelled photographs, and tell when it has changed. No image is decoded."""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from nameframe_core.base.errors import InputError
from nameframe_core.base.files import absolute_path
from nameframe_core.base.hashing import hash_file_cached, hash_value
from nameframe_core.formats.discovery import read_dataset
from nameframe_core.formats.folders import is_file, is_image
from nameframe_core.formats.records import Dataset, LabelledImage, relative_name

_State = tuple[int, int, int] | None


@dataclass(frozen=True)
class RealDataset:
    dataset: Dataset
    images: list[LabelledImage]
    digests: dict[Path, str]  # of each of its files that exists
    fingerprint: str  # of their names and contents, so that a move or a copy keeps it
    class_names: tuple[str, ...]  # those that have a label

    def name(self, path: Path) -> str:
        return relative_name(path, self.dataset.folder)


# A workspace's status asks once for each dump, and the UI asks every few seconds.
_opened: dict[Path, tuple[RealDataset, dict[Path, _State]]] = {}


def open_real_dataset(given: Path) -> RealDataset:
    path = absolute_path(given.expanduser())
    real_set, states = _opened.get(path, (None, {}))
    if real_set is None or states != _states(states):
        dataset, images = _read(path)
        listed = (file for p in images for file in (p.path, p.label_file))
        files = dict.fromkeys([*dataset.files, *listed])
        watched = {file.parent for file in files}
        for folder, _, found in os.walk(dataset.folder):  # and the lists of each split's images
            watched |= {Path(folder, n) for n in ("", *found) if not is_image(Path(n))}
        states = _states([*files, *watched])
        digests = {f: hash_file_cached(f) for f in files if is_file(f)}
        contents = [(relative_name(file, dataset.folder), digests.get(file)) for file in files]
        used = {label.class_name for p in images for label in p.labels or ()}
        names = tuple(name for name in dict.fromkeys(dataset.class_names) if name in used)
        real_set = RealDataset(dataset, images, digests, hash_value(contents), names)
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


def _states(paths: Iterable[Path]) -> dict[Path, _State]:
    states: dict[Path, _State] = dict.fromkeys(paths)
    for path in states:
        with suppress(OSError):
            stat = path.stat()
            states[path] = stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
    return states


def _read(path: Path) -> tuple[Dataset, list[LabelledImage]]:
    try:
        dataset = read_dataset(path)
    except InputError as error:
        raise InputError(f"--real: {error}") from None
    images = list(dataset.images())
    for fault in (*dataset.faults, *(fault for image in images for fault in image.faults)):
        if fault.blocking:
            raise fault.error()
    if not dataset.has_names:
        raise InputError(
            f"--real: {dataset.file} has no `names`, and classes are matched by name. Add a "
            "classes.txt with one name on each line, or `names` if there is a data.yaml."
        )
    if not images:
        raise InputError(f"--real: {path} lists no photographs.")
    return dataset, images
