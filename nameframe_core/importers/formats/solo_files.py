"""The JSON of Unity Perception's SOLO, as far as it is read."""

from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import AliasChoices, Field

from nameframe_core.base.documents import as_record
from nameframe_core.importers.parsing import (
    Id,
    Matrix3,
    Name,
    Quaternion,
    Rgba,
    SourceRecord,
    Vector3,
)

M = TypeVar("M", bound=SourceRecord)
Items = tuple[dict[str, Any], ...]


def of_type(items: Items, kind: str, model: type[M], file: Path) -> list[M]:
    """The annotations, metrics or definitions of a type. Their ids are free text, or GUIDs."""
    return [
        as_record(item, model, f"{file}: {kind}")
        for item in items
        if f".{kind}".lower() in str(item.get("@type")).lower()
    ]


class Capture(SourceRecord):
    id: str
    filename: str = ""
    position: Vector3 | None = None
    rotation: Quaternion | None = None  # x, y, z, w, whatever the schema's page says
    projection: str = "perspective"
    matrix: Matrix3 | None = None
    annotations: Items = ()


class Step(SourceRecord):
    timestamp: float | None = None  # seconds, as Perception's code has it
    captures: Items = ()
    metrics: Items = ()


class Instance(SourceRecord):
    instanceId: Id
    labelId: int = 0
    labelName: Name
    color: Rgba


class InstanceMask(SourceRecord):
    filename: str = ""
    instances: tuple[Instance, ...] = ()


class ClassColor(SourceRecord):
    name: Name = Field(validation_alias=AliasChoices("labelName", "label_name"))
    color: Rgba = Field(validation_alias=AliasChoices("pixelValue", "pixel_value"))


class SemanticMask(SourceRecord):
    filename: str = ""
    instances: tuple[ClassColor, ...] = Field(
        default=(), validation_alias=AliasChoices("instances", "spec")
    )


class DepthImage(SourceRecord):
    filename: str = ""
    measurementStrategy: Literal["Depth", "Range", "depth", "range"] = "Depth"


class Box(SourceRecord):
    instanceId: Id
    origin: tuple[float, float]
    dimension: tuple[float, float]


class Boxes(SourceRecord):
    values: tuple[Box, ...] = ()


class Cuboid(SourceRecord):
    instanceId: Id
    translation: Vector3
    size: Vector3
    rotation: Quaternion


class Cuboids(SourceRecord):
    values: tuple[Cuboid, ...] = ()


class Point(SourceRecord):
    index: int
    location: tuple[float, float]
    cameraCartesianLocation: Vector3 | None = None
    state: int = Field(ge=0, le=2)


class Pose(SourceRecord):
    instanceId: Id
    keypoints: tuple[Point, ...] = ()


class Poses(SourceRecord):
    templateId: str | None = None
    values: tuple[Pose, ...] = ()


class PixelCount(SourceRecord):
    instanceId: Id
    visiblePixels: int


class PixelCounts(SourceRecord):
    sensorId: str = ""
    values: tuple[PixelCount, ...] = ()


class Label(SourceRecord):
    label_id: int
    label_name: Name


class Labels(SourceRecord):
    spec: tuple[Label, ...] = ()


class Joint(SourceRecord):
    label: Name
    index: int


class Limb(SourceRecord):
    joint1: int
    joint2: int


class Template(SourceRecord):
    templateId: str | None = None
    keypoints: tuple[Joint, ...] = ()
    skeleton: tuple[Limb, ...] = ()


class KeypointDefinition(SourceRecord):
    template: Template | None = None


class Definitions(SourceRecord):
    annotationDefinitions: Items = ()
