"""Read a COCO dataset, a file at a time, and check its integrity."""

import json
import unicodedata
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from nameframe_core.base import limits
from nameframe_core.base.documents import read_bytes, read_json
from nameframe_core.base.errors import InputError
from nameframe_core.base.processes import process_map
from nameframe_core.base.work import track
from nameframe_core.derive.validate.checks import CHECKS
from nameframe_core.derive.validate.coco_labels import Listed, read_labels
from nameframe_core.derive.validate.coco_stream import Annotations, fetch, is_id, skim
from nameframe_core.derive.validate.discover import Source
from nameframe_core.derive.validate.export import Export
from nameframe_core.derive.validate.folders import (
    Spellings,
    children,
    is_file,
    is_image,
    split_named,
    subfolders,
    tidy,
)
from nameframe_core.derive.validate.pictures import Pictures
from nameframe_core.derive.validate.samples import SPLITS, Format, Notes, Sample, note_picture

Entry = dict[str, Any]

_LEAST_SKIMMED = 4 << 20  # bytes; a smaller file is parsed once, and held
_NAMES_TRIED = 25  # to tell which folder holds the images


def read_coco(source: Source, export: Export | None, pictures: Pictures, notes: Notes) -> Format:
    files = sorted(source.files, key=lambda file: SPLITS.index(_split(file, source.folder)))
    dataset = Format(source.name, "coco", files[0] if files else source.folder)
    if not files:
        notes.on_whole("unreadable_file", source.folder / "annotations", "holds no annotations")
    first_names: dict[Any, tuple[str, Path]] = {}
    for file in files:
        try:
            reader = _File(file, _split(file, source.folder), dataset, notes)
        except InputError as error:
            notes.on_refusal(file, error)
            continue
        reader.read_categories(first_names)
        reader.read_images(source.folder, pictures)
        reader.read_annotations(export.overlaid if export else frozenset(), pictures.workers)
    if not notes.refusals:
        _check_unlisted(dataset, export is not None, notes)
    return dataset


def _split(file: Path, root: Path) -> str:
    return split_named(file.relative_to(root).as_posix()) or "train"


def _content(file: Path, notes: Notes) -> Any:
    with suppress(OSError, ValueError, RecursionError):  # reading it whole will say what is wrong
        if _LEAST_SKIMMED <= file.stat().st_size <= limits.COCO_BYTES:
            with file.open("rb") as stream:
                return skim(stream)
    try:
        content = json.loads(read_bytes(file, limits.COCO_BYTES).decode())
    except (ValueError, RecursionError):
        content = read_json(file, limits.COCO_BYTES)  # raises, unless it was the encoding
        text = "has a byte-order mark or is UTF-16, and pycocotools needs plain UTF-8"
        notes.on_whole("unreadable_file", file, text)
    return content


def _as_seen(name: str) -> list[str]:
    """Equal for names that differ only in their spaces, or in how their accents are stored."""
    return unicodedata.normalize("NFC", name).split()


class _File:
    """One annotation file."""

    def __init__(self, file: Path, split: str, dataset: Format, notes: Notes) -> None:
        self.file, self.split, self.dataset, self.notes = file, split, dataset, notes
        content = _content(file, notes)
        if not isinstance(content, dict) or not isinstance(content.get("images"), list):
            raise InputError(f"{file} is not a COCO file: it has no list of `images`.")
        self.images = self._entries(content, "images")
        self.annotations = self._annotations(content)
        self.categories = self._entries(content, "categories")
        if "info" not in content:
            notes.on_whole("coco_convention", file, "has no `info`, which some evaluators read")
        if not self.images and split != "test":
            notes.on_whole("empty_split", file, "lists no images")
        self.classes: dict[Any, tuple[int, int]] = {}  # by id: the index, and how many keypoints
        self.samples: dict[Any, Sample] = {}

    def _entries(self, content: Entry, key: str) -> list[Entry]:
        given = content.get(key, [] if self.split == "test" else None)
        if not isinstance(given, list):
            self.notes.on_whole("unreadable_file", self.file, f"has no list of `{key}`")
            return []
        entries = [e for e in given if isinstance(e, dict) and is_id(e.get("id"))]
        self._note_nameless(len(given) - len(entries), key)
        return entries

    def _annotations(self, content: Entry) -> Annotations:
        if isinstance(found := content.get("annotations"), Annotations):
            self._note_nameless(found.nameless, "annotations")
            return found
        return Annotations((entry, 0, 0) for entry in self._entries(content, "annotations"))

    def _note_nameless(self, count: int, key: str) -> None:
        if count:
            self.notes.on_whole("unreadable_file", self.file, f"has {count:,} `{key}` with no `id`")

    def read_categories(self, first_names: dict[Any, tuple[str, Path]]) -> None:
        used = self.annotations.categories
        parents = {str(c.get("supercategory")) for c in self.categories}
        names = self.dataset.class_names
        indices = {name: index for index, name in enumerate(names)}
        seen: dict[str, Any] = {}
        for category in self.categories:
            key, given = category["id"], category.get("name")
            name = "" if given is None else str(given)
            if key == 0 and key not in used and name in parents:
                continue  # Roboflow's heading for the real classes
            if key in self.classes:
                self.notes.on_whole("duplicate_id", self.file, f"has two categories of id {key!r}")
            elif name in seen:
                self.notes.on_whole("class_names", self.file, f'has two categories named "{name}"')
            seen[name] = key
            other, where = first_names.setdefault(key, (name, self.file))
            if where != self.file and _as_seen(other) == _as_seen(name):
                name = other
            elif where != self.file:
                text = f'calls category {key!r} "{name}", and {self.notes.name(where)} "{other}"'
                self.notes.on_whole("formats_disagree", self.file, text)
            if name not in indices:
                indices[name] = len(names)
                names.append(name)
            keypoints = category.get("keypoints")
            self.classes[key] = indices[name], len(keypoints) if isinstance(keypoints, list) else 0
        if 0 in used:
            text = "uses category 0, which several trainers keep for the background"
            self.notes.on_whole("coco_convention", self.file, text)

    def read_images(self, root: Path, pictures: Pictures) -> None:
        given = [str(image.get("file_name") or "") for image in self.images]
        names = [name.replace("\\", "/").replace("\0", "?") for name in given]
        folder, by_last_part = image_folder(self.file, root, self.split, names)
        if by_last_part or names != given:
            text = "has `file_name`s with backslashes, or with folders that do not exist here"
            self.notes.on_whole("coco_convention", self.file, text)
        files = [str(tidy(folder / (Path(n).name if by_last_part else n))) for n in names]
        spellings = Spellings()
        read = pictures.read(files, f"Reading {self.dataset.name} images of {self.split}")
        for image, name, path, picture in zip(
            self.images, names, map(Path, files), read, strict=True
        ):
            sample = self.dataset.add(self.split, path, picture, self.file)
            if not name:
                self._lose("missing_image", sample, f"has no `file_name` for image {image['id']!r}")
            elif picture.digest is None and (meant := spellings.find(path)) and meant != path:
                self._lose(
                    "missing_image", sample, f"lists {path.name}, and the file is {meant.name}"
                )
                sample.file = str(meant)
            else:
                note_picture(sample, self.notes)
                self._check_size(image, sample)
            if earlier := self.samples.get(image["id"]):
                text = f"gives the id {image['id']!r} to {earlier.path.name} and to {path.name}"
                self._lose("duplicate_id", earlier, text)
                sample.sound = False
            self.samples[image["id"]] = sample

    def _check_size(self, image: Entry, sample: Sample) -> None:
        stated, picture = (image.get("width"), image.get("height")), sample.picture
        if picture.size_wh is None:
            return
        if stated not in (picture.size_wh, picture.upright_wh):
            width, height = picture.size_wh
            text = f"is {width} x {height}, and is listed as {stated[0]!r:.20} x {stated[1]!r:.20}"
            self.notes.on_image("image_size", sample, text)
            sample.sound, sample.size_wh = False, None
        elif picture.orientation in range(2, 9):
            self.notes.on_image("exif_rotation", sample, "is turned or mirrored by its EXIF tag")
            sample.size_wh = picture.size_wh if stated == picture.size_wh else picture.upright_wh

    def read_annotations(self, overlaid: frozenset[str], workers: int | None) -> None:
        self._check_ids()
        waiting: deque[Sample] = deque()

        def images() -> Iterator[Listed]:
            for image, places in self.annotations.by_image():
                if sample := self.samples.get(image):
                    waiting.append(sample)
                    yield places, sample.size_wh, sample.stem in overlaid

        has_masks = 2 * self.annotations.with_masks > len(self.annotations)
        work = partial(read_labels, self.file, self.classes, has_masks)
        results = process_map(work, images(), workers, len(self.samples))
        doing = f"Reading {self.dataset.name} labels of {self.split}"
        for labels in track(results, doing, len(self.samples)):
            sample = waiting.popleft()
            sample.set_labels(labels.classes, labels.boxes_xywh)
            for key, (check, text), shown in labels.faults:
                where = f": annotation {key!r} of {sample.path.name} {text}"
                self.notes.on_image(check, sample, where, self.file, shown)
                sample.sound &= not CHECKS[check].loses_data

    def _check_ids(self) -> None:
        owners: dict[Any, Sample] = {}
        for annotation in fetch(self.file, self.annotations.doubtful(self.samples)):
            key, image = annotation["id"], annotation.get("image_id")
            sample = self.samples.get(image) if is_id(image) else None
            if sample is None:
                text = f"has annotation {key!r} for image {image!r:.40}, which it does not list"
                self.notes.on_stray("orphan_label", self.file, text, (self.split, repr(image), -1))
                continue
            if key in owners:
                text = f"uses the annotation id {key!r} twice, first on {owners[key].path.name}"
                self._lose("duplicate_id", owners[key], text)
            owners[key] = sample
        # Evaluation never comes to an orphan, so its id does no further harm.
        if not self.annotations.with_zero_id.isdisjoint(self.samples):
            text = "has an annotation of id 0, which pycocotools never counts as found"
            self.notes.on_whole("coco_convention", self.file, text)
        if not self.annotations.with_text_id.isdisjoint(self.samples):
            text = "has annotation ids that are not numbers, which evaluation needs"
            self.notes.on_whole("malformed_annotation", self.file, text)

    def _lose(self, check: str, sample: Sample, text: str) -> None:
        self.notes.on_image(check, sample, text, self.file)
        sample.sound = False


def image_folder(file: Path, root: Path, split: str, names: list[str]) -> tuple[Path, bool]:
    """The folder that holds most of the images, and whether only the names' last parts fit it."""
    near = subfolders(root) + subfolders(root / "images")
    own = [folder for folder in near if split_named(folder.name) == split]
    own.sort(key=lambda folder: folder.name not in file.stem)  # train2017 before train2014
    starts = [*own, file.parent, root]
    folders = [start / inner for start in starts for inner in ("", "images", "data")]
    folders += [folder for folder in near if not split_named(folder.name)]
    tried = names[:: max(1, len(names) // _NAMES_TRIED)]

    def found(choice: tuple[Path, bool]) -> int:
        return sum(is_file(choice[0] / (Path(n).name if choice[1] else n)) for n in tried)

    return max(((folder, last) for last in (False, True) for folder in folders), key=found)


def _check_unlisted(dataset: Format, is_ours: bool, notes: Notes) -> None:
    listed = {sample.file for sample in dataset.samples}
    folders = {sample.path.parent: sample.split for sample in dataset.samples}
    for folder, split in folders.items():
        # A folder that is not one split's may well hold more than this dataset uses.
        if split_named(notes.name(folder)) == split:
            for path in children(folder):
                if is_image(path) and str(path) not in listed:
                    check = "lost_labels" if is_ours else "unlisted_image"
                    notes.on_stray(check, path, "is in no annotation file", (split, path.stem, 0))
