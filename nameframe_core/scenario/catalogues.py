"""Find the model files that a folder, a glob or a list names, and the class of each."""

import glob
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from nameframe_core.base.errors import InputError
from nameframe_core.base.files import note_input
from nameframe_core.base.names import printable
from nameframe_core.scenario.files import NOT_READ, READABLE, conversion_advice

MOST_MODELS = 10_000
_SCENE_CLASSES = ("ground", "sky", "room", "conveyor")


def is_catalogue(path: Path) -> bool:
    root, pattern = _parted(path)
    return root == path or (glob.has_magic(pattern) and not os.path.lexists(path))


def _parted(path: Path) -> tuple[Path, str]:
    """The folder that exists, whose name is no pattern whatever it holds, and the rest."""
    root = next(each for each in (path, *path.parents) if os.path.isdir(each))  # noqa: PTH112
    return root, "**/*" if root == path else str(path.relative_to(root))


def find_models(given: Sequence[Path]) -> dict[str, Path]:
    """By class, in the order of the names. A folder is searched to any depth."""
    found: dict[Path, Path] = {}
    for path in given:
        if not (files := list(_files(path))):
            kinds = "glTF, GLB, PLY, OBJ, STL, STEP or IGES"
            raise InputError(f"{path} holds no model. Models are {kinds} files.")
        found |= {file.resolve(): file for file in files if file.resolve() not in found}
    if len(found) > MOST_MODELS:
        raise InputError(f"{given[0]} holds {len(found):,} models; the limit is {MOST_MODELS:,}.")
    by_class: dict[str, tuple[str, Path]] = {}
    for name, file in zip(_names(list(found.values())), found.values(), strict=True):
        if printable(name) != name:
            raise InputError(f"The name of {printable(str(file))} is not plain text. Rename it.")
        name += "-model" * (name.lower() in _SCENE_CLASSES)
        if (other := by_class.setdefault(name.casefold(), (name, file))[1]) != file:
            raise InputError(
                f'{other} and {file} would both be the class "{name}". Name only one kind of '
                f"file, with a pattern such as *{file.suffix}, or rename one."
            )
    return dict(by_class[key] for key in sorted(by_class))


def _files(path: Path) -> Iterator[Path]:
    if not is_catalogue(path):
        if not path.exists():
            raise InputError(f"The model {path} does not exist.")
        yield path
        return
    root, pattern = _parted(path)
    listed = sorted(root / name for name in glob.glob(pattern, root_dir=root, recursive=True))  # noqa: PTH207
    for each in (root, *listed):  # so that a file that is added outdates the dump
        note_input(each)
    readable = [f for f in listed if f.suffix.lower() in READABLE and f.is_file()]
    converted = {file.with_suffix("") for file in readable}
    for file in listed:
        if file.suffix.lower() in NOT_READ and file.with_suffix("") not in converted:
            raise InputError(f"{file} cannot be read. {conversion_advice(file)}")
    yield from readable


def _names(files: list[Path]) -> list[str]:
    """Their stems or, where each has a folder and stems repeat, as in most scans, the folders'."""
    stems = Counter(file.stem.casefold() for file in files)
    places = [file.absolute() for file in files]
    depth = len(Path(os.path.commonpath([place.parent for place in places])).parts)
    return [
        place.parts[depth]
        if stems[place.stem.casefold()] > 1 and place.parts[depth + 1 :]
        else place.stem
        for place in places
    ]
