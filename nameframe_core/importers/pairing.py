"""Pair masks with the files of other sensors, for formats that fix no layout."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from pathlib import Path

from nameframe_core.base.errors import InputError
from nameframe_core.importers.contract import Shot
from nameframe_core.importers.files import (
    IMAGE_SUFFIXES,
    LOSSLESS_SUFFIXES,
    fold_name,
    folder_labels,
    is_glob,
    join_name,
    list_files,
)

Key = Callable[[Path], Hashable]


def stem(file: Path) -> str:
    return fold_name(file.stem)


def frame_number(file: Path) -> int | None:
    """The last number in a file's name."""
    numbers = re.findall(r"\d{1,18}", file.stem)
    return int(numbers[-1]) if numbers else None


def _tokens(file: Path) -> list[str | int]:
    """The words and numbers of a file's name."""
    found = re.findall(r"(\d{1,18})|([^\W\d_]+)", stem(file))
    return [int(number) if number else word for number, word in found]


def _varying(files: Sequence[Path], *, keep_numbers: bool) -> Key:
    """A key that leaves out what all these names share, such as the sensor's name."""
    first = _tokens(files[0])
    starts, ends = set(enumerate(first)), set(enumerate(reversed(first)))
    for tokens in map(_tokens, files):
        starts &= set(enumerate(tokens))
        ends &= set(enumerate(reversed(tokens)))

    def key(file: Path) -> Hashable:
        tokens = _tokens(file)
        kept = tuple(
            token
            for n, token in enumerate(tokens)
            if (keep_numbers and isinstance(token, int))
            or not ((n, token) in starts or (len(tokens) - 1 - n, token) in ends)
        )
        return kept or _number_or_stem(file)

    return key


def _number_or_stem(file: Path) -> Hashable:
    number = frame_number(file)
    return stem(file) if number is None else (number,)


def pair(masks: Sequence[Path], others: Sequence[Path]) -> dict[Path, Path]:
    """The other file of each mask that has one, by the strictest key that pairs the most."""
    best: dict[Path, Path] = {}
    ambiguity = None
    for keys in _keys(masks, others):
        try:
            best = max(best, _pair_by(masks, others, *keys), key=len)
        except InputError as error:
            ambiguity = ambiguity or error
        if len(best) == min(len(masks), len(others)):
            return best
    if ambiguity and not best:
        raise ambiguity
    if any(stem(mask) != stem(other) for mask, other in best.items()):
        _check_first_numbers(masks, others)
    return best


def _keys(masks: Sequence[Path], others: Sequence[Path]) -> Iterator[tuple[Key, Key]]:
    yield stem, stem
    for keep_numbers in (True, False):
        ours, theirs = (_varying(files, keep_numbers=keep_numbers) for files in (masks, others))
        yield ours, theirs
    # The last number alone will do only if nothing else tells one side's files apart.
    sides = ((masks, ours), (others, theirs))
    if any(all(key(file) == _number_or_stem(file) for file in files) for files, key in sides):
        yield _number_or_stem, _number_or_stem


def _check_first_numbers(masks: Sequence[Path], others: Sequence[Path]) -> None:
    low, high = sorted(sorted({frame_number(f) or 0 for f in files}) for files in (masks, others))
    if low[0] == 0 and [number + 1 for number in low] == high:
        raise InputError(
            f"Of the files like {masks[0]} and those like {others[0]}, one set counts from 0 and "
            "the other from 1, so their numbers may not be the same frames. Number them alike."
        )


def _pair_by(
    masks: Sequence[Path], others: Sequence[Path], key: Key, other_key: Key
) -> dict[Path, Path]:
    """Where keys repeat, folders must correspond."""
    by_key = {other_key(file): file for file in others}
    if len(by_key) == len(others) and len(set(map(key, masks))) == len(masks):
        return {mask: by_key[key(mask)] for mask in masks if key(mask) in by_key}
    ours, theirs = _by_folder(masks, key), _by_folder(others, other_key)
    forward, backward = _closest_folders(ours, theirs), _closest_folders(theirs, ours)
    return {
        mask: theirs[other][name]
        for folder, other in forward.items()
        if backward.get(other) == folder
        for name, mask in ours[folder].items()
        if name in theirs[other]
    }


def _by_folder(files: Iterable[Path], key: Key) -> dict[Path, dict[Hashable, Path]]:
    folders: dict[Path, dict[Hashable, Path]] = defaultdict(dict)
    for file in files:
        if (other := folders[file.parent].setdefault(key(file), file)) != file:
            raise InputError(
                f"{other} and {file.name} would be the same frame. Keep one sensor in a folder, "
                "or choose its files with a quoted glob such as 'out/rgb_*.png'."
            )
    return folders


def _closest_folders(folders: Iterable[Path], others: Iterable[Path]) -> dict[Path, Path]:
    """For each folder, the one other whose path shares the most names with it."""
    holders = defaultdict(list)
    for other in others:
        for name in set(map(fold_name, other.resolve().parts)):
            holders[name].append(other)
    best = {}
    for folder in folders:
        names = set(map(fold_name, folder.resolve().parts))
        top = Counter(other for name in names for other in holders[name]).most_common(2)
        if len(top) == 1 or (top and top[0][1] > top[1][1]):
            best[folder] = top[0][0]
    return best


def paired_shots(
    source: Path, sensors: dict[str, tuple[str, Path | None]], sequence: bool
) -> tuple[list[Shot], int]:
    """A shot for each mask in a folder or glob, and the number of images that have no mask.

    `sensors` gives the flag and the path of each further role.
    """
    masks, found = _list_sensor_files(
        source, {role: location for role, (_, location) in sensors.items() if location}
    )
    lossless = [mask for mask in masks if mask.suffix.lower() in LOSSLESS_SUFFIXES] or masks
    photos, masks, paired = len(masks) - len(lossless), lossless, {}
    for role, files in found.items():
        flag, location = sensors[role]
        if not files:
            raise InputError(f"{flag} {location} holds no images, apart from the masks.")
        paired[role] = pair(masks, files)
        if not paired[role]:
            raise InputError(
                f"No file of {flag} {location} pairs with a mask: compare {files[0]} with "
                f"{masks[0]}. Name the files of one frame alike, in folders that correspond."
            )
    labels = folder_labels({mask.parent for mask in masks})
    steps = _steps(masks) if sequence else {}
    if sequence:
        masks.sort(key=lambda mask: (labels[mask.parent], steps[mask]))
    shots = [
        Shot(
            join_name(labels[mask.parent], mask.stem),
            {"mask": mask} | {role: of[mask] for role, of in paired.items() if mask in of},
            sequence=(labels[mask.parent] or "s0") if sequence else None,
            step=steps.get(mask),
        )
        for mask in masks
    ]
    return shots, photos + len(found.get("image", ())) - len(paired.get("image", ()))


def _list_sensor_files(
    source: Path, locations: dict[str, Path]
) -> tuple[list[Path], dict[str, list[Path]]]:
    """The masks, and each sensor's files. A file under two paths belongs to the narrower one."""
    masks, found = list_files(source, IMAGE_SUFFIXES), {}
    for role, location in locations.items():
        files = list_files(location, IMAGE_SUFFIXES)
        ours, theirs = ({file.resolve() for file in side} for side in (masks, files))
        if ours == theirs:
            theirs = {file for file in theirs if file.suffix.lower() not in LOSSLESS_SUFFIXES}
        elif ours < theirs:
            theirs -= ours
        masks = [mask for mask in masks if mask.resolve() not in theirs]
        found[role] = [file for file in files if file.resolve() in theirs]
    if not masks:
        verb = "matches" if is_glob(source) else "holds"
        raise InputError(f"{source} {verb} no masks. Name a folder of PNG files.")
    return masks, found


def _steps(masks: Sequence[Path]) -> dict[Path, int]:
    steps = {}
    for mask in masks:
        if (number := frame_number(mask)) is None:
            raise InputError(f"{mask} has no frame number in its name, which --sequence needs.")
        steps[mask] = number
    _by_folder(masks, frame_number)
    return steps
