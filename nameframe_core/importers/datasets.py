"""Import a labelled dataset, in any format that `formats` reads. Its labels stay as they are."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from nameframe_core.base import limits
from nameframe_core.base.documents import as_record, read_bytes, to_json
from nameframe_core.base.errors import InputError
from nameframe_core.base.names import printable
from nameframe_core.dump import records
from nameframe_core.dump.png import encode_png
from nameframe_core.dump.records import FrameRecord, Keypoints, ObjectClass
from nameframe_core.dump.rle import decode_mask, encode_patch
from nameframe_core.formats.discovery import discover, read_dataset
from nameframe_core.formats.folders import without_split
from nameframe_core.formats.images import ImageInspector, decode_any
from nameframe_core.formats.records import Fault, Label, LabelledImage, inspected
from nameframe_core.formats.unlabelled import unfinished_splits
from nameframe_core.importers.contract import Importer, Shot, Survey
from nameframe_core.importers.files import natural_key
from nameframe_core.importers.settings import ImportSettings

_SUFFIXES = {"PNG": "png", "JPEG": "jpg", "MPO": "jpg", "BMP": "bmp", "WEBP": "webp"}
_SUFFIXES |= {"TIFF": "tif", "AVIF": "avif", "JPEG2000": "jp2"}
# Faults of single labels. Any other that is blocking spoils its whole image.
_OF_LABELS = {
    "malformed_label",
    "malformed_annotation",
    "coordinates_out_of_range",
    "unknown_class",
}
_WORTH_A_NOTE = ("unlisted_image", "orphan_label", "shape_without_box")
_DECIMALS = 6  # of a pixel, which takes off only the noise of scaling
_MAX_SHOWN = 10


def dataset_format(source: Path) -> str | None:
    """The format to import `source` by, if it is a dataset. Of our own formats, COCO says most."""
    with suppress(InputError):
        found = read_dataset(source)
        is_whole_export = found.export and found.export.root == found.root
        return "coco" if is_whole_export and (found.root / "coco").is_dir() else found.kind
    return None


class LabelledDataset(Importer):
    options = frozenset({"repair"})

    def __init__(self, source: Path, settings: ImportSettings) -> None:
        self._dataset, self._repair = read_dataset(source), settings.repair
        if (kind := self._dataset.kind) != settings.format:
            others = [each for each in discover(source).datasets if each.kind == settings.format]
            if not others:
                raise InputError(f"{source} holds {kind}, and no {settings.format} dataset.")
            self._dataset = others[0]
        self._changes: list[str] = []  # all that `repair` does
        self._faults: list[Fault] = []  # those that stop the import without it
        self._remarks: dict[str, list[str]] = defaultdict(list)
        self._keypoints: dict[str, dict[str, None]] = defaultdict(dict)  # for each class in use
        self._crowds = 0

    @cached_property
    def survey(self) -> Survey:  # type: ignore[override]
        dataset, shots, labelled = self._dataset, dict[Path, Shot](), set()
        has_file: dict[Path, bool] = {}
        for image in inspected(dataset.images(self.workers), ImageInspector(), self.workers):
            self._note(image.faults)
            if image.labels is not None:
                labelled.add(image.split)
            if image.path in shots:
                self._remark("repeat", image.path, "is listed again, and is imported once")
            elif (labels := self._usable_labels(image)) is not None:
                shots[image.path] = self._shot(image, labels)
                has_file[image.path] = image.labels is not None
        self._note(dataset.faults)
        for fault in (fault for fault in dataset.faults if fault.blocking):
            if not fault.image:
                raise fault.error()
            self._leave_out(fault, "the label")
        if self._faults and not self._repair:
            first, more = self._faults[0], len(self._faults) - 1
            raise InputError(
                f"{first.sentence(str(first.file))}{f' And {more:,} more.' * bool(more)} "
                "Correct the dataset, or give --repair to leave out what is damaged."
            )
        for path in [path for path, shot in shots.items() if shot.split not in labelled]:
            self._remark("split", path, f"is left out, as {shots.pop(path).split} has no labels")
        left_out = self._leave_out_unlabelled(shots, has_file)
        if not shots:
            example = "".join(f" {self._sentence(fault)}" for fault in self._faults[:1])
            raise InputError(f"{dataset.file} has no labelled image that can be used.{example}")
        # The frames of a video come together again, whatever splits they were put in.
        order = sorted(shots, key=lambda path: natural_key(without_split(dataset.name_of(path))))
        things = [name for name in dict.fromkeys(dataset.class_names) if name]
        classes = [ObjectClass(name=n, kind="thing", keypoints=self._skeleton(n)) for n in things]
        classes += [ObjectClass(name=n, kind="stuff") for n in self._keypoints if n not in things]
        return Survey(
            classes,
            [shots[path] for path in order],
            notes=list(self._notes(Counter(shot.split for shot in shots.values()))),
            facts=[shots[path].split for path in order],
            version=2 if left_out else 1,
            requires=(records.GIVEN_LABELS,),
            provenance={"credit": dataset.credit, "repairs": self._changes},
        )

    def load(self, shot: Shot) -> dict[str, bytes]:
        encoding, _, record = str(shot.detail).partition(" ")
        data = read_bytes(shot.files["image"])
        if encoding not in _SUFFIXES:  # trainers do not read it
            encoding, data = "PNG", encode_png(np.ascontiguousarray(decode_any(data, encoding)))
        return {f"rgb.{_SUFFIXES[encoding]}": data, records.FRAME: record.encode()}

    def _leave_out_unlabelled(self, shots: dict[Path, Shot], has_file: dict[Path, bool]) -> bool:
        """Gives whether there were any."""
        count, images = len(shots), ((str(s.split), has_file[p]) for p, s in shots.items())
        unfinished = unfinished_splits(self._dataset.kind, images)
        for path in [path for path in shots if not has_file[path]]:
            if shots[path].split in unfinished:
                del shots[path]
                self._remark("unlabelled", path, "has no label file, and is left out as unlabelled")
            else:
                self._remark("background", path, "has no label file, so it counts as background")
        return len(shots) < count

    def _usable_labels(self, image: LabelledImage) -> list[Label] | None:
        """None if the image has to be left out."""
        parts = (part for fault in image.faults for part in fault.parts or [fault])
        faults, labels = [part for part in parts if part.blocking], image.labels or ()
        if image.size_wh and max(image.size_wh) > limits.IMAGE_SIDE_PX:
            faults.append(Fault("", image.path, f"has a side over {limits.IMAGE_SIDE_PX:,} pixels"))
        spoiling = [fault for fault in faults if fault.check not in _OF_LABELS]
        if spoiling or not image.size_wh:
            self._leave_out((spoiling or faults)[0], "the image")
            return None
        kept, wrong = [], {row for fault in faults for row in fault.rows}
        for label in (label for row, label in enumerate(labels) if row not in wrong):
            place, inside = image.place(label.key), label.clipped(image.size_wh)
            if inside is None or not label.class_name:
                problem = "a class with no name" if inside else "a box with no area in the image"
                faults.append(Fault("", image.label_file, f"{place} has {problem}"))
            elif self._repair and not np.allclose(inside.box, label.box, 0, 1):
                clipped = Fault("", image.label_file, f"{place} reaches outside the image")
                self._changes.append(f"Clipped the box: {self._sentence(clipped)}")
                kept.append(inside)
            else:
                kept.append(label)
        for fault in faults:  # with no label left, an image would teach that it shows nothing
            self._leave_out(fault, "the label" if kept else "the image")
        return None if faults and not kept else kept

    def _shot(self, image: LabelledImage, labels: list[Label]) -> Shot:
        assert image.size_wh
        trusts_areas = all(fault.check != "wrong_area" for fault in image.faults)
        orientation, (width, height) = image.info.orientation, image.size_wh
        content = {
            "width": width,
            "height": height,
            "orientation": orientation if orientation in range(2, 9) else None,
            "actors": [
                {"id": number, **_actor(label, image.size_wh, trusts_areas)}
                | {"ignore": label.class_name not in self._dataset.class_names or None}
                for number, label in enumerate(labels, 1)
            ],
        }
        for label in labels:
            self._keypoints[label.class_name] |= dict.fromkeys(label.keypoints)
            self._crowds += label.crowd
        record = as_record(content, FrameRecord, f"The labels of {image.path}")
        text = to_json(record.model_dump(by_alias=True, exclude_defaults=True)).decode()
        detail = f"{image.info.encoding} {text}"
        return Shot(image.path.stem, {"image": image.path}, detail=detail, split=image.split)

    def _skeleton(self, class_name: str) -> Keypoints | None:
        names = list(self._keypoints[class_name])
        named = Keypoints.named(names, ())
        skeleton, flip = (
            tuple((a, b) for a, b in pairs if min(a, b) >= 0 and max(a, b) < len(names))
            for pairs in (self._dataset.skeletons.get(class_name, ()), self._dataset.flip)
        )
        stated = {"skeleton": skeleton, "flip": flip or named.flip}
        return named.model_copy(update=stated) if names else None

    def _sentence(self, fault: Fault) -> str:
        return fault.sentence(self._dataset.name_of(fault.file))

    def _leave_out(self, fault: Fault, what: str) -> None:
        self._faults.append(fault)
        self._changes.append(f"Left out {what}: {self._sentence(fault)}")

    def _note(self, faults: list[Fault]) -> None:
        for fault in faults:
            if fault.check in _WORTH_A_NOTE and not fault.blocking:
                self._remark(fault.check, fault.file, fault.text)

    def _remark(self, kind: str, file: Path, text: str) -> None:
        self._remarks[kind].append(self._sentence(Fault(kind, file, text)))

    def _notes(self, splits: Counter[str | None]) -> Iterator[str]:
        sizes = ", ".join(f"{count:,} in {split}" for split, count in splits.items())
        yield printable(f"Read as {self._dataset.name}, with its own labels: {sizes}.")
        if not self._dataset.has_names:
            yield "The classes have only numbers. `dataset --rename` can name them."
        if self._crowds:
            yield f"{self._crowds:,} label(s) mark regions to ignore, which YOLO cannot hold."
        for first, *rest in self._remarks.values():
            yield first + f" So it is with {len(rest):,} more." * bool(rest)
        yield from self._changes[:_MAX_SHOWN]
        if rest := self._changes[_MAX_SHOWN:]:
            yield f"... and {len(rest):,} more, listed under `repairs` in dump.json."


def _actor(label: Label, size_wh: tuple[int, int], trusts_area: bool) -> dict[str, Any]:
    rle = label.rle
    if isinstance(rle, list):
        rle = encode_patch(decode_mask(rle, size_wh), 0, 0, *size_wh)
    points = {
        name: (round(x, _DECIMALS), round(y, _DECIMALS), min(max(math.ceil(state), 0), 2))
        for name, (x, y, state) in label.keypoints.items()
    }
    return {
        "class": label.class_name,
        "box": [round(value, _DECIMALS) for value in label.box],
        "polygons": [ring.round(_DECIMALS).ravel().tolist() for ring in label.rings()] or None,
        "rle": rle,
        "area": label.area if trusts_area and (label.area or 0) > 0 else None,
        "crowd": label.crowd or None,
        "keypoints_2d": points or None,
    }
