"""Work out which datasets a folder or a file holds."""

import mmap
import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from nameframe_core.base.errors import InputError
from nameframe_core.derive.validate.export import Export
from nameframe_core.derive.validate.folders import (
    children,
    is_file,
    split_named,
    subfolders,
    tidy,
    without_split,
)

_YAML_SUFFIXES = (".yaml", ".yml")
_YAML_NAMES = ("data", "dataset")
_YOLO_KEY = re.compile(rb"""(?:^|[{,\xbf])[ \t]*["']?(?:names|nc)["']?[ \t]*:""", re.M | re.I)
_COCO_KEY = re.compile(rb'"images"\s*:\s*\[')
_ANNOTATIONS_KEY = re.compile(rb'"annotations"\s*:')
_COCO_NAME = re.compile(r"instances_.*|.*annotations\.coco", re.I)
_OTHER_COCO_TASKS = re.compile(rb'"(?:caption|segments_info)"\s*:')
_MOST_ANNOTATION_FILES = 40  # a folder with more has a JSON file for each image


@dataclass(frozen=True)
class Source:
    """Where one format's dataset is, and the files that define it."""

    name: str
    kind: str
    folder: Path
    files: tuple[Path, ...]


@dataclass
class Layout:
    root: Path
    export: Export | None = None
    sources: list[Source] = field(default_factory=list)
    not_graded: list[str] = field(default_factory=list)
    absent: list[str] = field(default_factory=list)  # formats that the export lists and lacks


def discover(given: Path) -> Layout:
    path = tidy(given)
    if not path.exists():
        raise InputError(f"{given} does not exist.")
    layout = _from_folder(path) if path.is_dir() else _from_file(path)
    if layout.sources or layout.not_graded or layout.absent:
        return layout
    if (path / "dump.json").is_file():
        raise InputError(f"{given} is a dump, not a dataset. Export it with `nameframe dataset`.")
    inside = [f.name for f in subfolders(path) if (f / "dataset.json").is_file() or _configs(f)]
    hint = f" Did you mean {given / inside[0]}?" if inside else ""
    hint = " Unpack it first." if path.suffix.lower() in (".zip", ".tar", ".gz", ".tgz") else hint
    raise InputError(
        f"{given} is not a dataset: expected a NameFrame export, a YOLO data.yaml, "
        f"or COCO annotations.{hint}"
    )


def _from_file(file: Path) -> Layout:
    folder = file.parent
    if file.suffix.lower() in _YAML_SUFFIXES:
        return _within_export(Layout(folder, sources=[Source("yolo", "yolo", folder, (file,))]))
    if file.name in ("manifest.jsonl", "classes.json") or (
        file.name == "dataset.json" and Export.at(folder)
    ):
        return _from_folder(folder)
    if file.suffix.lower() != ".json":
        return Layout(folder)
    # Annotations are kept in a folder of their own, or in one for each split.
    is_nested = folder.name.lower() == "annotations" or (
        split_named(folder.name) and not split_named(file.stem) and len(folder.name) <= 10
    )
    root = folder.parent if is_nested else folder
    family = [f for f in _coco_files(root) if _family(f, root) == _family(file, root)]
    source = Source("coco", "coco", root, tuple(sorted({file, *family})))
    return _within_export(Layout(root, sources=[source]))


def _from_folder(root: Path) -> Layout:
    export = Export.at(root)
    if export is None:
        return _within_export(_search(root))
    layout = Layout(root, export)
    for name in export.formats:
        folder = root / name
        if not folder.is_dir():
            layout.absent.append(name)
        elif name in ("yolo", "yolo-seg", "yolo-pose"):
            layout.sources.append(Source(name, "yolo", folder, (folder / "data.yaml",)))
        elif name == "coco":
            files = sorted(folder.glob("annotations/instances_*.json"))
            layout.sources.append(Source(name, "coco", folder, tuple(files)))
        elif name == "semantic":
            layout.sources.append(Source(name, "semantic", folder, (folder / "manifest.jsonl",)))
        else:
            layout.not_graded.append(name)
    return layout


def _within_export(layout: Layout) -> Layout:
    """One format's folder still has the provenance of the export around it."""
    export = Export.at(layout.root.parent)
    if export and layout.root.name in export.formats:
        layout.export = export
        if not layout.sources:
            layout.not_graded.append(layout.root.name)
    return layout


def _search(root: Path) -> Layout:
    layout = Layout(root)
    if (root / "classes.json").is_file() and (root / "manifest.jsonl").is_file():
        layout.sources.append(Source("semantic", "semantic", root, (root / "manifest.jsonl",)))
        return layout
    if configs := _configs(root):
        layout.sources.append(Source("yolo", "yolo", root, (configs[0],)))
        layout.not_graded += [config.name for config in configs[1:]]
    elif _has_yolo_folders(root):
        layout.sources.append(Source("yolo", "yolo", root, ()))
    families: dict[str, list[Path]] = defaultdict(list)
    for file in _coco_files(root):
        if _contains(file, _OTHER_COCO_TASKS):
            layout.not_graded.append(file.relative_to(root).as_posix())
        else:
            families[_family(file, root)].append(file)
    for family, files in list(families.items()):
        # A list of images alone, as COCO gives for its test set, is no second dataset.
        is_bare = not any(_contains(file, _ANNOTATIONS_KEY) for file in files)
        if is_bare and len(families) + len(layout.sources) > 1:
            layout.not_graded += [file.relative_to(root).as_posix() for file in files]
            del families[family]
    for family, files in families.items():
        name = "coco" if len(families) == 1 else f"coco ({family})"
        layout.sources.append(Source(name, "coco", root, tuple(files)))
    return layout


def _configs(folder: Path) -> list[Path]:
    """The YAML files that describe a YOLO dataset, the likeliest first."""
    files = [f for f in children(folder) if f.suffix.lower() in _YAML_SUFFIXES and is_file(f)]
    usual = [f for f in files if f.stem.lower() in _YAML_NAMES]
    return usual + [f for f in files if f not in usual and _contains(f, _YOLO_KEY)]


def _has_yolo_folders(root: Path) -> bool:
    places = [root, *(f for f in subfolders(root) if split_named(f.name))]
    return any((p / "images").is_dir() and any(p.glob("labels/**/*.txt")) for p in places)


def _coco_files(root: Path) -> list[Path]:
    folders = [root]
    for folder in subfolders(root):
        if split_named(folder.name) or "annot" in folder.name.lower() or folder.name == "labels":
            folders += [folder, *(f for f in [folder / "annotations"] if f.is_dir())]
    found = []
    for folder in folders:
        files = [f for f in children(folder) if f.suffix.lower() == ".json" and is_file(f)]
        few = len(files) <= _MOST_ANNOTATION_FILES
        found += [
            f for f in files if _COCO_NAME.fullmatch(f.stem) or (few and _contains(f, _COCO_KEY))
        ]
    return found


def _family(file: Path, root: Path) -> str:
    """What the files of one dataset's splits have in common, such as `instances_*.json`."""
    pattern = without_split(file.relative_to(root).as_posix()).lower()
    return re.sub(r"\*(?:-dev)?\d*", "*", pattern)


def _contains(file: Path, pattern: re.Pattern[bytes]) -> bool:
    try:
        with file.open("rb") as raw, mmap.mmap(raw.fileno(), 0, access=mmap.ACCESS_READ) as data:
            return pattern.search(data) is not None
    except (OSError, ValueError):  # unreadable, or empty
        return False
