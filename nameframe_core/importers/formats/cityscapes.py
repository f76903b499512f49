"""Cityscapes' layout: id masks and images, with cameras, disparity and 3D boxes if present."""

import math
import re
from collections.abc import Container
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from nameframe_core.base.documents import read_record
from nameframe_core.base.errors import InputError
from nameframe_core.base.files import absolute_path
from nameframe_core.dump.camera import FROM_BODY, body_rotation, quaternion_rotation, rigid
from nameframe_core.dump.records import ObjectClass
from nameframe_core.importers.contract import (
    Depth,
    ForeignFrame,
    Importer,
    Layer,
    Owner,
    Shot,
    Survey,
)
from nameframe_core.importers.files import (
    IMAGE_SUFFIXES,
    find,
    find_shallow,
    list_files,
    natural_key,
)
from nameframe_core.importers.geometry import centred_box, from_opencv
from nameframe_core.importers.layers import unique_codes
from nameframe_core.importers.parsing import Quaternion, SourceRecord, Vector3
from nameframe_core.importers.rasters import read_raster
from nameframe_core.importers.settings import ImportSettings

_MASK = r"(.+)_gt(Fine|Coarse)_(instance|label)Ids\.png"
_SIBLINGS = {
    "image": ("leftImg8bit", r"\.(?:png|jpe?g)"),
    "camera": ("camera", r"\.json"),
    "disparity": ("disparity", r"\.png"),
    "boxes": ("gtBbox3d", r"\.json"),
}
# By label id, from 1. These are not the train ids.
_LABELS = (
    "ego vehicle,rectification border,out of roi,static,dynamic,ground,road,sidewalk,parking,"
    "rail track,building,wall,fence,guard rail,bridge,tunnel,pole,polegroup,traffic light,"
    "traffic sign,vegetation,terrain,sky,person,rider,car,truck,bus,caravan,trailer,train,"
    "motorcycle,bicycle"
)
_NAMES = dict(enumerate(_LABELS.split(","), 1))
_FIRST_THING, _LAST_PLACEHOLDER, _PER_CLASS = 24, 3, 1000


class _Intrinsics(SourceRecord):
    fx: float = Field(gt=0)
    fy: float = Field(gt=0)
    u0: float
    v0: float


class _Extrinsics(SourceRecord):
    baseline: float | None = None
    x: float
    y: float
    z: float
    yaw: float
    pitch: float
    roll: float


class _Camera(SourceRecord):
    intrinsic: _Intrinsics
    extrinsic: _Extrinsics


_Row = tuple[float, float, float, float]


class _Sensor(_Intrinsics):
    baseline: float | None = None
    sensor_T_ISO_8855: tuple[_Row, _Row, _Row]


class _Cuboid(SourceRecord):
    center: Vector3
    dimensions: Vector3
    rotation: Quaternion  # w, x, y, z


class _Object(SourceRecord):
    instanceId: int = -1
    cuboid: _Cuboid = Field(alias="3d")


class _Boxes(SourceRecord):
    sensor: _Sensor
    objects: tuple[_Object, ...] = ()


class Cityscapes(Importer):
    options = frozenset({"images"})

    @staticmethod
    def recognises(source: Path) -> bool:
        return any(find_shallow(source, _MASK))

    def __init__(self, source: Path, settings: ImportSettings) -> None:
        masks = _masks(source)
        if not masks:
            raise InputError(f"{source} is not Cityscapes: it has no *_gtFine_instanceIds.png.")
        roles = _SIBLINGS.keys() - ({"image"} if settings.images else set())
        found = {role: _sibling_files(source, *_SIBLINGS[role]) for role in sorted(roles)}
        if settings.images:
            found["image"] = _images(settings.images, masks)
            if not found["image"].keys() & masks.keys():
                raise InputError(f"--images {settings.images} holds none of the masks' images.")
        withheld = {name for name, file in masks.items() if _is_placeholder(file)}
        shots = [
            Shot(
                name,
                {"mask": masks[name]}
                | {role: of[name] for role, of in found.items() if name in of},
                detail=masks[name].name,
            )
            for name in sorted(masks.keys() - withheld, key=natural_key)
        ]
        has_things = any(map(_has_instances, masks.values()))
        classes = [
            ObjectClass(name=name, kind="thing" if n >= _FIRST_THING and has_things else "stuff")
            for n, name in _NAMES.items()
        ]
        notes = []
        if withheld:
            notes.append(f"{len(withheld):,} test frames have no public labels, and were left out.")
        # The right eye of a stereo pair is never labelled.
        right = _sibling_files(source, "rightImg8bit", _SIBLINGS["image"][1])
        unmasked = len(found["image"].keys() - masks.keys()) + len(right)
        self.survey = Survey(classes, shots, unmasked, notes, None, 2 if found["disparity"] else 1)

    def load(self, shot: Shot) -> ForeignFrame:
        file = shot.files["mask"]
        codes = read_raster(file).ids()
        boxes = read_record(shot.files["boxes"], _Boxes) if "boxes" in shot.files else None
        fields = {item.instanceId: _box(item.cuboid) for item in boxes.objects} if boxes else {}
        owners = {}
        for code in unique_codes(codes).tolist():
            label = code // _PER_CLASS or code
            if code >= _PER_CLASS and label < _FIRST_THING:
                continue  # a train id: no such class has instances
            if code >= _PER_CLASS and label in _NAMES:
                owners[code] = Owner(_NAMES[label], code, fields=fields.get(code, {}))
            elif label in _NAMES and label >= _FIRST_THING and _has_instances(file):
                owners[code] = Owner(_NAMES[label], code, fields={"crowd": True})
            elif label in _NAMES:
                owners[code] = Owner(_NAMES[label], code, semantic=True)
        cause = "train ids in place of label ids, or a mask that was resized or cut to 8 bits"
        layers = [Layer(file, codes, owners, cause=cause)]
        sensor = boxes.sensor if boxes else _sensor(shot.files.get("camera"))
        if sensor is None:
            return ForeignFrame(layers)
        if not sensor.baseline and (camera := _sensor(shot.files.get("camera"))):
            sensor = sensor.model_copy(update={"baseline": camera.baseline})
        has_depth = "disparity" in shot.files and sensor.baseline
        return ForeignFrame(
            layers,
            depth=_depth(shot.files["disparity"], sensor) if has_depth else None,
            K=from_opencv([sensor.fx, 0, sensor.u0, 0, sensor.fy, sensor.v0, 0, 0, 1]),
            world_to_camera=FROM_BODY @ np.array([*sensor.sensor_T_ISO_8855, (0, 0, 0, 1)]),
        )


def _masks(source: Path) -> dict[str, Path]:
    """By frame. Of a frame's masks, fine beats coarse, and instances beat labels."""
    ranked: dict[tuple[bool, bool, str], Path] = {}
    for file, found in find(source, _MASK):
        rank = found[2].lower() == "fine", _has_instances(file), found[1]
        if (other := ranked.setdefault(rank, file)).resolve() != file.resolve():
            raise InputError(
                f"{other} and {file} are masks of one frame. Import each capture into its own dump."
            )
    return {name: file for (_, _, name), file in sorted(ranked.items())}


def _images(location: Path, masks: Container[str]) -> dict[str, Path]:
    images: dict[str, Path] = {}
    for file in list_files(location, IMAGE_SUFFIXES):
        name = re.sub("(?i)_leftImg8bit$", "", file.stem)
        if name in masks and (other := images.get(name, file)).parent != file.parent:
            raise InputError(f"{other} and {file} could both be {name}. Narrow --images.")
        images[name] = file
    return images


def _has_instances(mask: Path) -> bool:
    return mask.name.lower().endswith("instanceids.png")


def _sibling_files(source: Path, kind: str, suffix: str) -> dict[str, Path]:
    """By frame, the files of a kind: in the source, or in the folder beside its gtFine."""
    parts = absolute_path(source).parts
    siblings = [
        Path(*parts[:n], kind, *parts[n + 1 :])
        for n, part in enumerate(parts)
        if part in ("gtFine", "gtCoarse")
    ]
    files: dict[str, Path] = {}
    for root in (*siblings, source):
        for file, found in find(root, f"(.+)_{kind}{suffix}"):
            if (other := files.get(found[1], file)).parent.resolve() != file.parent.resolve():
                raise InputError(f"{other} and {file} could both be {found[1]}. Move one away.")
            files[found[1]] = file
    return files


def _is_placeholder(mask: Path) -> bool:
    """The test split's masks show only the car's bonnet and the image's border."""
    is_test = absolute_path(mask).parent.parent.name == "test"
    return is_test and int(read_raster(mask).ids().max()) <= _LAST_PLACEHOLDER


def _sensor(file: Path | None) -> _Sensor | None:
    """The camera in the vehicle's axes (x forward, y left, z up), which serve as the world's."""
    if file is None:
        return None
    camera = read_record(file, _Camera)
    pose = camera.extrinsic
    # Radians, and ISO 8855's pitch lowers the nose.
    rotation = body_rotation(*map(math.degrees, (pose.yaw, -pose.pitch, pose.roll)))
    to_sensor = np.linalg.inv(rigid(rotation, np.array([pose.x, pose.y, pose.z])))[:3].tolist()
    placed = {"baseline": pose.baseline, "sensor_T_ISO_8855": to_sensor}
    return _Sensor.model_validate(camera.intrinsic.model_dump() | placed)


def _box(cuboid: _Cuboid) -> dict[str, Any]:
    rotation = quaternion_rotation(np.roll(cuboid.rotation, -1))
    return centred_box(rigid(rotation, np.array(cuboid.center)), np.array(cuboid.dimensions))


def _depth(file: Path, sensor: _Sensor) -> Depth:
    stored = read_raster(file).ids().astype(float)
    disparity_px = np.where(stored > 0, (stored - 1) / 256, np.nan)
    with np.errstate(divide="ignore"):
        return Depth(file, (sensor.baseline or 0) * sensor.fx / disparity_px)
