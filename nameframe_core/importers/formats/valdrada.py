"""Valdrada's sensor suite (one frame a folder) and its recorded sequences."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import AliasChoices, Field, RootModel

from nameframe_core.base.documents import read_record
from nameframe_core.base.errors import InputError
from nameframe_core.base.files import absolute_path
from nameframe_core.base.work import track
from nameframe_core.dump.camera import FROM_BODY, body_rotation, rigid, yaw_rotation
from nameframe_core.dump.camera_models import Pinhole
from nameframe_core.dump.records import Color, ObjectClass
from nameframe_core.importers.contract import (
    Depth,
    Extent,
    ForeignFrame,
    Importer,
    Layer,
    Owner,
    Shot,
    Survey,
)
from nameframe_core.importers.files import (
    IMAGE_SUFFIXES,
    by_stem,
    find,
    find_shallow,
    folder_labels,
    join_name,
    natural_key,
)
from nameframe_core.importers.layers import color_layer
from nameframe_core.importers.parsing import Name, SourceRecord
from nameframe_core.importers.rasters import read_floats, read_raster
from nameframe_core.importers.settings import ImportSettings

_LABELS = r"(instance|\d+)\.json"
_ID_TO_CODE = 3635641
_SKY_M, _FARTHEST_MM = 1000, 65535
# A sequence has no classes.json. These are the simulator's class ids, from 1.
_CLASSES = (
    "sky building road sidewalk curb road_marking crosswalk lane_marking_yellow bike_lane bus_lane "
    "gutter detectable_warning plaza footpath terrain grass vegetation water car bus truck bicycle "
    "pedestrian traffic_signal pedestrian_signal street_sign street_light hydrant street_furniture "
    "bus_shelter subway_entrance scaffold building_appurtenance roof_structure bridge"
)
_TRACKED = ("car", "bus", "truck", "bicycle", "pedestrian")


class _Vector(SourceRecord):
    x: float = 0
    y: float = 0
    z: float = 0

    def array(self) -> np.ndarray:
        return np.array([self.x, self.y, self.z])


class _Rotation(SourceRecord):
    pitch: float = 0
    yaw: float = 0
    roll: float = 0


class _Transform(SourceRecord):
    location: _Vector
    rotation: _Rotation


class _Object(SourceRecord):
    id: int = Field(gt=0, lt=1 << 24)
    class_id: int | None = None
    class_name: Name = Field(validation_alias=AliasChoices("class_name", "class"))
    bbox: tuple[float, float, float, float] | None = None
    area: int | None = None
    yaw: float = 0
    location: _Vector | None = None
    extent: _Vector | None = None


class _Labels(SourceRecord):
    timestamp: float | None = None
    fov: float | None = Field(default=None, gt=0, lt=180)
    sensor_transform: _Transform | None = None
    objects: list[_Object]


class _Class(SourceRecord):
    id: int
    name: Name
    rgb: Color | None = None
    isthing: bool = False


def _root(labels: Path) -> Path | None:
    """The capture's folder, if `labels` is one of its label files."""
    folder = absolute_path(labels).parent
    if labels.stem.lower() == "instance":
        return folder if labels.with_suffix(".png").is_file() else None
    is_sequence = folder.name == "labels" and (folder.parent / "instance").is_dir()
    return folder.parent if is_sequence else None


class Valdrada(Importer):
    @staticmethod
    def recognises(source: Path) -> bool:
        return any(map(_root, find_shallow(source, _LABELS)))

    def __init__(self, source: Path, settings: ImportSettings) -> None:
        found = {
            (root, file.stem.isdigit())
            for file, _ in find(source, _LABELS)
            if (root := _root(file))
        }
        if not found:
            raise InputError(
                f"{source} is not Valdrada's: it has neither instance.png with instance.json, nor "
                "instance/ with labels/."
            )
        names = folder_labels({root for root, _ in found})
        self._unmasked = 0
        self._tables: dict[str, dict[int, _Class]] = {}  # by each shot's `detail`
        shots, notes = [], []
        classes: dict[str, ObjectClass] = {}
        for root, is_sequence in sorted(found, key=natural_key):
            name = names[root]
            own = list(self._sequence(root, name) if is_sequence else _suite(root, name))
            listed = {
                (item.class_id, item.class_name)
                for shot in track(own, "Surveying the source", len(own))
                for item in read_record(shot.files["labels"], _Labels).objects
            }
            self._tables[name] = table = _class_table(root, listed)
            if not table and any("semantic" in shot.files for shot in own):
                notes.append(
                    f"The semantic masks of {root.name} were left out: its class ids are not those "
                    "known here. Put the simulator's classes.json in that folder."
                )
            for entry in table.values():
                known = ObjectClass(
                    name=entry.name, kind="thing" if entry.isthing else "stuff", color=entry.rgb
                )
                if entry.isthing or entry.name not in classes:
                    classes[entry.name] = known
            for _, thing in sorted(listed, key=lambda pair: (pair[0] or 0, pair[1])):
                color = classes[thing].color if thing in classes else None
                classes[thing] = ObjectClass(name=thing, kind="thing", color=color)
            shots += own
        facts = [list(table.values()) for table in self._tables.values()]
        saturates = any(shot.files.get("depth", source).suffix.lower() == ".png" for shot in shots)
        self.survey = Survey(
            list(classes.values()), shots, self._unmasked, notes, facts, 2 if saturates else 1
        )

    def _sequence(self, root: Path, name: str) -> Iterator[Shot]:
        found = {
            "labels": by_stem(root / "labels", [".json"]),
            "instance": by_stem(root / "instance", [".png"]),
            "semantic": by_stem(root / "semantic", [".png"]),
            "image": by_stem(root / "rgb", IMAGE_SUFFIXES),
            "depth": by_stem(root / "depth", [".npy", ".pfm", ".png"]),
        }
        masked = found["labels"].keys() & found["instance"].keys()
        stems = {stem for stem in masked if stem.isdecimal() and len(stem) <= 18}
        self._unmasked += len((found["image"].keys() | found["instance"].keys()) - stems)
        for stem in sorted(stems, key=natural_key):
            files = {role: of[stem] for role, of in found.items() if stem in of}
            yield Shot(join_name(name, stem), files, name or "s0", int(stem), detail=name)

    def load(self, shot: Shot) -> ForeignFrame:
        labels = read_record(shot.files["labels"], _Labels)
        table = [
            (
                list((item.id * _ID_TO_CODE % (1 << 24)).to_bytes(3, "little")),
                Owner(
                    item.class_name, item.id, fields=_box(item), stated=Extent(item.bbox, item.area)
                ),
            )
            for item in labels.objects
        ]
        layers = [color_layer(read_raster(shot.files["instance"]), table, partial=True)]
        if "semantic" in shot.files and (classes := self._tables[str(shot.detail)]):
            layers.append(_semantic(shot.files["semantic"], classes))
        height, width = layers[0].codes.shape
        to_camera = None
        if pose := labels.sensor_transform:
            rotation = body_rotation(pose.rotation.yaw, pose.rotation.pitch, pose.rotation.roll)
            to_camera = FROM_BODY @ np.linalg.inv(rigid(rotation, pose.location.array()))
        return ForeignFrame(
            layers,
            depth=_depth(shot.files["depth"]) if "depth" in shot.files else None,
            K=Pinhole.from_fov(width, height, labels.fov).K if labels.fov else None,
            world_to_camera=to_camera,
            time_s=labels.timestamp,
        )


def _suite(root: Path, name: str) -> Iterator[Shot]:
    choices = {
        "labels": ["instance.json"],
        "instance": ["instance.png"],
        "semantic": ["semantic_ids.png"],
        "image": ["rgb.png", "rgb.jpg"],
        "depth": ["depth.pfm", "depth.npy", "depth_mm.png"],
    }
    files = {
        role: root / file
        for role, names in choices.items()
        for file in reversed(names)
        if (root / file).is_file()
    }
    yield Shot(name or "000000", files, detail=name)


def _class_table(root: Path, listed: set[tuple[int | None, str]]) -> dict[int, _Class]:
    """The classes by id. Empty if there is no file, and the labels contradict the known table."""
    if (file := root / "classes.json").is_file():
        return {c.id: c for c in read_record(file, RootModel[list[_Class]]).root if c.id}
    names = dict(enumerate(_CLASSES.split(), 1))
    if any(n is not None and names.get(n) != name for n, name in listed):
        return {}
    if not any((root / name).exists() for name in ("semantic", "semantic_ids.png")):
        return {}
    return {n: _Class(id=n, name=name, isthing=name in _TRACKED) for n, name in names.items()}


def _semantic(file: Path, classes: dict[int, _Class]) -> Layer:
    owners = {n: Owner(entry.name, semantic=True) for n, entry in classes.items()}
    return Layer(file, read_raster(file).ids(), owners, partial=True)


def _box(item: _Object) -> dict[str, Any]:
    if item.location is None or item.extent is None:
        return {}
    to_world = rigid(yaw_rotation(item.yaw), item.location.array())
    return {"actor_to_world": to_world, "size": 2 * item.extent.array()}


def _depth(file: Path) -> Depth:
    if file.suffix.lower() == ".png":
        # The largest value is the sky, or just something over 65 m away.
        mm = read_raster(file).ids()
        return Depth(file, np.where((mm == _FARTHEST_MM) | (mm == 0), np.nan, mm / 1000))
    metres = read_floats(file)
    return Depth(file, np.where(metres >= _SKY_M, np.inf, metres))
