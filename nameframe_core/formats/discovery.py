"""Find the datasets in a folder or a file, and the reader of each."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path

from nameframe_core.base.errors import InputError
from nameframe_core.base.files import absolute_path
from nameframe_core.formats.classification import is_classification, read_classification
from nameframe_core.formats.coco.reader import read_coco
from nameframe_core.formats.folders import (
    children,
    contains,
    is_file,
    is_split,
    near_folders,
    split_named,
    subfolders,
    without_split,
)
from nameframe_core.formats.kitti.reader import KITTI_FILES, parse_kitti
from nameframe_core.formats.labelme import LABELME_FILES, parse_labelme
from nameframe_core.formats.per_image import LabelFiles, read_per_image
from nameframe_core.formats.provenance import Export
from nameframe_core.formats.records import WITHOUT_BOXES, Dataset, Reader
from nameframe_core.formats.semantic.reader import read_semantic
from nameframe_core.formats.shards.members import INDEX
from nameframe_core.formats.shards.reader import read_shards
from nameframe_core.formats.voc import VOC_FILES, read_voc
from nameframe_core.formats.yolo.config import (
    YAML_SUFFIXES,
    YOLO_FILES,
    image_folders,
    label_folder,
    names_file,
)
from nameframe_core.formats.yolo.masks import read_yolo_masks
from nameframe_core.formats.yolo.reader import read_yolo

READERS: dict[str, Reader] = {
    "yolo": read_yolo,
    "darknet": read_yolo,
    "coco": read_coco,
    "voc": read_voc,
    "kitti": partial(read_per_image, KITTI_FILES, parse_kitti),
    "labelme": partial(read_per_image, LABELME_FILES, parse_labelme),
    "semantic": read_semantic,
    "yolo-semantic": read_yolo_masks,
    "classification": read_classification,
    "shards": read_shards,
}
_PER_IMAGE = {"voc": VOC_FILES, "kitti": KITTI_FILES, "labelme": LABELME_FILES}
_SHARDED = {"webdataset": INDEX, "parquet": "README.md"}  # the file that describes each
_FILES_TRIED = 200  # in a folder, to tell its format
_MASKS_KEY = re.compile(rb"""(?m)^["']?masks_dir["']?[ \t]*:[ \t]*[^\s#]""")

_YAML_NAMES = ("data", "dataset")
_YOLO_KEY = re.compile(rb"""(?:^|[{,\xbf])[ \t]*["']?(?:names|nc)["']?[ \t]*:""", re.M | re.I)
_COCO_KEY = re.compile(rb'"images"\s*:\s*\[')
_ANNOTATIONS_KEY = re.compile(rb'"annotations"\s*:')
_COCO_NAME = re.compile(r"instances_.*|.*annotations\.coco", re.I)
_OTHER_COCO_TASKS = re.compile(rb'"(?:caption|segments_info)"\s*:')
_PANOPTIC_KEY = re.compile(rb'"segments_info"\s*:')
_MAX_ANNOTATION_FILES = 40  # a folder with more has a JSON file for each image


@dataclass
class Layout:
    root: Path
    export: Export | None = None
    datasets: list[Dataset] = field(default_factory=list)
    not_graded: list[str] = field(default_factory=list)
    absent: list[str] = field(default_factory=list)  # formats that the export lists and lacks

    def add(self, kind: str, *files: Path, name: str = "", folder: Path | None = None) -> "Layout":
        where = folder or self.root, list(files), self.root, self.export
        self.datasets.append(Dataset(name or kind, kind, READERS[kind], *where))
        return self


def read_dataset(given: Path) -> Dataset:
    """The dataset of labelled objects at `given`, which its `images` then reads.

    A split's folder or one COCO file gives only that part. Raises InputError if there is none.
    """
    path = absolute_path(given.expanduser())
    is_part = path.is_dir() and (is_split(path.parent.name) or split_named(path.name))
    found, errors = list[Dataset](), []
    for place in (path, *path.parents[:2]) if is_part else (given.expanduser(),):
        # Roboflow's `valid` has images and labels, and the names of its classes are above it.
        if all(map(_lacks_names, found)):
            try:
                found += discover(place).datasets
            except InputError as error:
                errors.append(error)
    if errors and not found:
        raise errors[0]
    found.sort(key=_lacks_names)
    # Shards are only graded, as their images are no files that could be copied.
    dataset = next((each for each in found if each.kind not in (*WITHOUT_BOXES, "shards")), None)
    if dataset is None:
        raise InputError(f"{given} holds no format that has boxes and can be read.")
    if dataset.kind == "coco" and path in dataset.files:
        dataset.files = [path]
    if path.is_dir() and not dataset.folder.is_relative_to(path):
        dataset.within = path
    return dataset


def _lacks_names(dataset: Dataset) -> bool:
    return dataset.kind in ("yolo", "darknet") and not dataset.files


def discover(given: Path) -> Layout:
    """Every dataset at `given`. One COCO file brings in those of the other splits."""
    path = absolute_path(given)
    if not path.exists():
        raise InputError(f"{given} does not exist.")
    layout = _from_folder(path) if path.is_dir() else _from_file(path)
    for name in () if layout.datasets else layout.not_graded:
        if contains(layout.root / name, _PANOPTIC_KEY):
            raise InputError(
                f"{layout.root / name} is COCO panoptic, whose labels are in its masks. Run "
                "`nameframe import` on it and `nameframe dataset` on the dump, and grade that."
            )
    if layout.datasets or layout.not_graded or layout.absent:
        return layout
    if (path / "dump.json").is_file():
        raise InputError(f"{given} is a dump, not a dataset. Export it with `nameframe dataset`.")
    inside = [f.name for f in subfolders(path) if _is_dataset(f)]
    hint = f" Did you mean {given / inside[0]}?" if inside else ""
    hint = " Unpack it first." if path.suffix.lower() in (".zip", ".tar", ".gz", ".tgz") else hint
    raise InputError(
        f"{given} is not a dataset: expected a NameFrame export, YOLO, Darknet, COCO, Pascal "
        f"VOC, KITTI, LabelMe, or a folder for each class.{hint}"
    )


def _is_dataset(folder: Path) -> bool:
    found = _search(Layout(folder))
    return bool(found.datasets or found.not_graded) or is_file(folder / "dataset.json")


def _from_file(file: Path) -> Layout:
    folder = file.parent
    if file.suffix.lower() in YAML_SUFFIXES:
        return _add_yolo(_layout(folder), file)
    if file.suffix.lower() in (".data", ".names"):
        return _from_folder(folder)
    if file.name in ("manifest.jsonl", "classes.json") or (
        file.name == "dataset.json" and Export.at(folder)
    ):
        return _from_folder(folder)
    if file.suffix.lower() != ".json":
        return Layout(folder)
    if contains(file, _PANOPTIC_KEY):
        return Layout(folder, not_graded=[file.name])
    # Annotations are kept in a folder of their own, or in one for each split.
    is_nested = folder.name.lower() == "annotations" or (
        split_named(folder.name) and not split_named(file.stem) and len(folder.name) <= 10
    )
    root = folder.parent if is_nested else folder
    family = [f for f in _coco_files(root) if _family(f, root) == _family(file, root)]
    return _layout(root).add("coco", *sorted({file, *family}))


def _from_folder(root: Path) -> Layout:
    export = Export.at(root)
    if export is None:
        layout = _layout(root)
        if layout.export and root.name in _SHARDED:
            return layout.add("shards", root / _SHARDED[root.name], name=root.name, folder=root)
        if not layout.export or root.name not in ("mot", "sensors", "bop", "dota"):
            _search(layout)
        layout.not_graded += [root.name] * bool(layout.export and not layout.datasets)
        return layout
    layout = Layout(root, export)
    for name in export.formats:
        folder = root / name
        if not folder.is_dir():
            layout.absent.append(name)
        elif name in ("yolo", "yolo-seg", "yolo-pose"):
            layout.add("yolo", folder / "data.yaml", name=name, folder=folder)
        elif name == "coco":
            layout.add(name, *sorted(folder.glob("annotations/instances_*.json")), folder=folder)
        elif name == "semantic":
            layout.add(name, folder / "manifest.jsonl", folder=folder)
        elif name in _SHARDED:
            layout.add("shards", folder / _SHARDED[name], name=name, folder=folder)
        else:
            layout.not_graded.append(name)
    # Oriented boxes differ from the other formats', and KITTI renames images and classes.
    if not layout.datasets and (name := "yolo-obb") in layout.not_graded:
        layout.add("yolo", root / name / "data.yaml", name=name, folder=root / name)
        layout.not_graded.remove(name)
    if not layout.datasets and "kitti" in layout.not_graded:
        layout.add("kitti", folder=root / "kitti").not_graded.remove("kitti")
    return layout


def _layout(root: Path) -> Layout:
    """One format's folder still has the provenance of the export around it."""
    export = Export.at(root.parent)
    return Layout(root, export if export and root.name in export.formats else None)


def _search(layout: Layout) -> Layout:
    root = layout.root
    names = [file for file in [names_file(root)] if file]
    is_parent = any(map(_configs, subfolders(root)))
    if (root / "classes.json").is_file() and (root / "manifest.jsonl").is_file():
        return layout.add("semantic", root / "manifest.jsonl")
    if configs := _configs(root):
        _add_yolo(layout, configs[0]).not_graded += [config.name for config in configs[1:]]
    elif not is_parent and _has_yolo_labels(root) and not _holds(near_folders(root), KITTI_FILES):
        layout.add("yolo", *names)
    families: dict[str, list[Path]] = defaultdict(list)
    for file in _coco_files(root):
        if contains(file, _OTHER_COCO_TASKS):
            layout.not_graded.append(file.relative_to(root).as_posix())
        else:
            families[_family(file, root)].append(file)
    for family, files in list(families.items()):
        # A list of images alone, as COCO gives for its test set, is no second dataset.
        is_bare = not any(contains(file, _ANNOTATIONS_KEY) for file in files)
        if is_bare and len(families) + len(layout.datasets) > 1:
            layout.not_graded += [file.relative_to(root).as_posix() for file in files]
            del families[family]
    for family, files in families.items():
        layout.add("coco", *files, name="coco" if len(families) == 1 else f"coco ({family})")
    if layout.datasets or layout.not_graded or is_file(root / "dump.json"):
        return layout
    # A folder of any name may hold the files, but not those of a dataset of its own further down.
    folders = list(dict.fromkeys([*near_folders(root), *subfolders(root)]))
    for kind, label_files in _PER_IMAGE.items():
        if _holds(folders, label_files):
            return layout.add(kind)
    if not is_parent and (names or _holds(folders, YOLO_FILES)):
        return layout.add("darknet", *names)
    return layout.add("classification") if is_classification(root) else layout


def _holds(folders: list[Path], kind: LabelFiles) -> bool:
    listed = ((f for f in children(each) if f.suffix.lower() == kind.suffix) for each in folders)
    return any(kind.holds(file) for files in listed for file in islice(files, _FILES_TRIED))


def _has_yolo_labels(root: Path) -> bool:
    return any(any(label_folder(folder).glob("**/*.txt")) for _, folder in image_folders(root))


def _add_yolo(layout: Layout, config: Path) -> Layout:
    """Ultralytics' semantic and depth tasks have folders of their own in place of `labels`."""
    others = [] if _has_yolo_labels(layout.root) else [f.name for f in subfolders(layout.root)]
    if "masks" in others or contains(config, _MASKS_KEY):
        return layout.add("yolo-semantic", config)
    if "depth" in others:
        layout.not_graded.append(f"{config.name} (depth)")
        return layout
    return layout.add("yolo", config)


def _configs(folder: Path) -> list[Path]:
    """The YAML files that describe a YOLO dataset, the likeliest first."""
    files = [f for f in children(folder) if f.suffix.lower() in YAML_SUFFIXES and is_file(f)]
    usual = [f for f in files if f.stem.lower() in _YAML_NAMES]
    return usual + [f for f in files if f not in usual and contains(f, _YOLO_KEY)]


def _coco_files(root: Path) -> list[Path]:
    folders = [root]
    for folder in subfolders(root):
        if split_named(folder.name) or "annot" in folder.name.lower() or folder.name == "labels":
            folders += [folder, *(f for f in [folder / "annotations"] if f.is_dir())]
    found = []
    for folder in folders:
        files = [f for f in children(folder) if f.suffix.lower() == ".json" and is_file(f)]
        few = len(files) <= _MAX_ANNOTATION_FILES
        found += [
            f for f in files if _COCO_NAME.fullmatch(f.stem) or (few and contains(f, _COCO_KEY))
        ]
    return found


def _family(file: Path, root: Path) -> str:
    """What the files of one dataset's splits have in common, such as `instances_*.json`."""
    pattern = without_split(file.relative_to(root).as_posix()).lower()
    return re.sub(r"\*(?:-dev)?\d*", "*", pattern)
