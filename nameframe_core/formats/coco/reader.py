"""Read a COCO dataset, a file at a time, with what pycocotools would lose of it."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

from nameframe_core.base.errors import InputError
from nameframe_core.base.files import absolute_path
from nameframe_core.base.processes import process_map
from nameframe_core.base.work import track
from nameframe_core.formats.coco.annotations import Category, read_labels
from nameframe_core.formats.coco.stream import Annotations, fetch, id_text, is_id, is_number, load
from nameframe_core.formats.folders import (
    Spellings,
    children,
    is_file,
    is_image,
    split_named,
    subfolders,
)
from nameframe_core.formats.records import SPLITS, Dataset, Fault, LabelledImage

Entry = dict[str, Any]

_NAMES_TRIED = 25  # to tell which folder holds the images


def read_coco(dataset: Dataset, workers: int | None) -> Iterator[LabelledImage]:
    def split_of(file: Path) -> str:
        return split_named(file.relative_to(dataset.folder).as_posix()) or "train"

    dataset.files.sort(key=lambda file: SPLITS.index(split_of(file)))
    if not dataset.files:
        dataset.report("unreadable_file", dataset.folder / "annotations", "holds no annotations")
    first_names: dict[str, tuple[str, Path]] = {}
    listed, folders = set(), {}
    for file in dataset.files:
        try:
            reader = _File(file, split_of(file), dataset)
        except InputError as error:
            dataset.refuse(file, error)
            continue
        for image in reader.read(reader.categories(first_names), workers):
            listed.add(str(image.path))
            folders[image.path.parent] = image.split
            yield image
    for folder, split in folders.items():
        # A folder that is not one split's may well hold more than this dataset uses.
        if not dataset.refusals and split_named(dataset.name_of(folder)) == split:
            check = "lost_labels" if dataset.export else "unlisted_image"
            for path in (p for p in children(folder) if is_image(p) and str(p) not in listed):
                dataset.report(check, path, "is in no annotation file", image=(split, path.stem, 0))


def _as_seen(name: str) -> list[str]:
    """Equal for names that differ only in their spaces, or in how their accents are stored."""
    return unicodedata.normalize("NFC", name).split()


class _File:
    """One annotation file. An id and its text are taken for one, which pycocotools does not do."""

    def __init__(self, file: Path, split: str, dataset: Dataset) -> None:
        self.file, self.split, self.dataset = file, split, dataset
        self.content, is_plain = load(file)
        if not isinstance(self.content, dict) or not isinstance(self.content.get("images"), list):
            raise InputError(f"{file} is not a COCO file: it has no list of `images`.")
        if not is_plain:
            self._report("unreadable_file", "has a byte-order mark, which stops pycocotools")
        self.images = self._entries("images")
        found = self.content.get("annotations")
        if not isinstance(found, Annotations):
            found = Annotations(self._entries("annotations"))  # there are none, and this says so
        self.annotations = found
        self._report_nameless(found.nameless + found.unread, "annotations", found.unread > 0)
        if "info" not in self.content:
            self._report("coco_convention", "has no `info`, which some evaluators read")
        if (
            not self.images
            and split != "test"
            and (not dataset.export or dataset.export.wants(split))
        ):
            self._report("empty_split", "lists no images")
        credit = {k: self.content[k] for k in ("info", "licenses") if self.content.get(k)}
        dataset.credit = credit | dataset.credit

    def _report(self, check: str, text: str, **more: Any) -> None:
        self.dataset.report(check, self.file, text, **more)

    def _entries(self, key: str) -> list[Any]:
        given = self.content.get(key, [] if self.split == "test" else None)
        if not isinstance(given, list):
            self._report("unreadable_file", f"has no list of `{key}`", blocking=key in self.content)
            return []
        entries = [e for e in given if isinstance(e, dict) and is_id(e.get("id"))]
        self._report_nameless(len(given) - len(entries), key, blocking=True)
        if len({isinstance(entry["id"], str) for entry in entries}) > 1:
            text = (
                f"has `{key}` ids of both text and numbers, and evaluation passes over the numbers"
            )
            self._report("malformed_annotation", text)
        return entries

    def _report_nameless(self, count: int, key: str, blocking: bool) -> None:
        if count:
            self._report(
                "unreadable_file", f"has {count:,} `{key}` with no `id`", blocking=blocking
            )

    def categories(self, first_names: dict[str, tuple[str, Path]]) -> dict[str, Category]:
        entries, used = self._entries("categories"), self.annotations.categories
        parents = {str(entry.get("supercategory")) for entry in entries}
        known, seen, categories = set(self.dataset.class_names), set(), {}
        for entry in entries:
            key, given, points = entry["id"], entry.get("name"), entry.get("keypoints")
            name = "" if given is None else str(given)
            if key == 0 and "0" not in used and name in parents:
                continue  # Roboflow's heading for the real classes
            if id_text(key) in categories:
                self._report("duplicate_id", f"has two categories of id {key!r}", blocking=True)
            elif name in seen:
                self._report("class_names", f'has two categories named "{name}"')
            seen.add(name)
            other, where = first_names.setdefault(id_text(key), (name, self.file))
            if where != self.file and _as_seen(other) == _as_seen(name):
                name = other
            elif where != self.file:
                text = f'calls category {key!r} "{name}", and {self.dataset.name_of(where)}'
                self._report("formats_disagree", f'{text} "{other}"')
            self.dataset.class_names += [name] * (name not in known)
            known.add(name)
            with suppress(TypeError, ValueError):  # it is only for drawing
                limbs = entry.get("skeleton", ())
                self.dataset.skeletons[name] = [(int(a) - 1, int(b) - 1) for a, b in limbs]
            names = list(map(str, points)) if isinstance(points, list) else []
            categories[id_text(key)] = Category(key, name, names)
        if "0" in used:
            text = "uses category 0, which several trainers keep for the background"
            self._report("coco_convention", text)
        return categories

    def read(self, categories: dict[str, Category], workers: int | None) -> Iterator[LabelledImage]:
        given = [str(image.get("file_name") or "") for image in self.images]
        names = [name.replace("\\", "/").replace("\0", "?") for name in given]
        folder, by_last_part = _image_folder(self.file, self.dataset.folder, self.split, names)
        self._check_names(given, names, folder, by_last_part)
        faults, spellings = self._id_faults(names), Spellings()
        overlaid = self.dataset.export.overlaid if self.dataset.export else ()

        def task(entry: Entry, name: str) -> tuple[LabelledImage, Any, list[Any], bool]:
            path, key = (
                absolute_path(folder / (Path(name).name if by_last_part else name)),
                entry["id"],
            )
            image = LabelledImage(
                path, self.split, self.file, license=entry.get("license"), key=key
            )
            image.faults += faults.get(id_text(key), ())
            image.labels = () if "annotations" in self.content else None
            if not name:
                text = f"has no `file_name` for image {key!r}"
                image.faults.append(Fault("missing_image", self.file, text, blocking=True))
            elif (meant := spellings.find(path)) and meant != path:
                image.path, text = meant, f"lists {path.name}, and the file is {meant.name}"
                image.faults.append(Fault("missing_image", self.file, text))
            width, height = entry.get("width", 0), entry.get("height", 0)
            if all(is_number(side) and side >= 1 for side in (width, height)):
                image.size_wh = int(width), int(height)
            elif self.annotations.with_masks:
                text = f"needs a `width` and a `height` in {self.file.name}"
                image.faults.append(Fault("image_size", path, text, blocking=True))
            else:
                text = f"has no `width` and `height` in {self.file.name}"
                image.faults.append(Fault("coco_convention", path, text))
            return image, key, self.annotations.of_image(id_text(key)), path.stem in overlaid

        has_masks = 2 * self.annotations.with_masks > len(self.annotations)
        work = partial(read_labels, categories, has_masks, self.annotations.has_keypoints)
        count = len(names)
        images = process_map(work, map(task, self.images, names), workers, count)
        return track(images, f"Reading {self.dataset.name} {self.split}", count)

    def _check_names(self, given: list[str], names: list[str], folder: Path, by_last: bool) -> None:
        """Report those that lead to their images only once they are rewritten."""
        used = [Path(name).name for name in names] if by_last else names
        dead = [(a, b) for a, b in zip(given, used, strict=True) if a != b and is_file(folder / b)]
        if by_last and len(set(used)) < len(set(names)):
            text = "has `file_name`s whose folders do not exist, and whose last parts repeat"
            self._report("missing_image", text, blocking=True)
        elif dead and len(dead) == len(given):
            first, found = dead[0][0], self.dataset.name_of(folder / dead[0][1])
            text = f': no `file_name` leads to its image. "{first[-60:]}" should lead to {found}'
            self._report("missing_image", text)
        else:
            for name, meant in dead:
                text = f'has the `file_name` "{name[-60:]}", which should be "{meant}"'
                self._report("missing_image", text, image=(self.split, Path(meant).stem, 0))

    def _id_faults(self, names: list[str]) -> dict[str, list[Fault]]:
        """By image. The annotations of images that are not listed are reported at once."""
        faults, listed, owners = defaultdict(list), dict[str, str](), dict[Any, str]()
        for entry, name in zip(self.images, names, strict=True):
            if (image := id_text(entry["id"])) in listed:
                text = f"gives the id {entry['id']!r} to {listed[image]} and to {Path(name).name}"
                faults[image].append(Fault("duplicate_id", self.file, text, blocking=True))
            listed[image] = Path(name).name
        for annotation in fetch(self.file, self.annotations.doubtful(listed)):
            key, given = annotation.get("id"), annotation.get("image_id")
            if (image := id_text(given)) not in listed:
                text = f"has annotation {key!r:.40} for image {given!r:.40}, which it does not list"
                self._report("orphan_label", text, blocking=True, image=(self.split, image, -1))
            elif is_id(key):
                if key in owners:
                    text = f"uses the annotation id {key!r} twice, first on {listed[owners[key]]}"
                    faults[owners[key]].append(Fault("duplicate_id", self.file, text))
                owners[key] = image
        # Evaluation never comes to an orphan, so its id does no further harm.
        if not self.annotations.with_zero_id.isdisjoint(listed):
            text = "has an annotation of id 0, which pycocotools never counts as found"
            self._report("coco_convention", text)
        if not self.annotations.with_text_id.isdisjoint(listed):
            text = "has annotation ids that are not numbers, which evaluation needs"
            self._report("malformed_annotation", text)
        return faults


def _image_folder(file: Path, root: Path, split: str, names: list[str]) -> tuple[Path, bool]:
    """The folder that holds most of the images, and whether only the names' last parts fit it."""
    near = subfolders(root) + subfolders(root / "images")
    own = [folder for folder in near if split_named(folder.name) == split]
    own.sort(key=lambda folder: folder.name not in file.stem)  # train2017 before train2014
    starts = [*own, file.parent, root]
    folders = [start / inner for start in starts for inner in ("", "images", "data")]
    folders += [folder for folder in near if not split_named(folder.name)] + [root.parent]
    tried = names[:: max(1, len(names) // _NAMES_TRIED)]

    found: dict[tuple[Path, bool], int] = {}
    for last, folder in product((False, True), folders):
        found[folder, last] = sum(is_file(folder / (Path(n).name if last else n)) for n in tried)
        if found[folder, last] == len(tried):  # no later one can do better
            break
    return max(found, key=found.__getitem__)
