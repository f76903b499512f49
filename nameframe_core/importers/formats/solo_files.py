"""The JSON of Unity Perception's SOLO, as far as it is read."""

from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import AliasChoices, Field

from nameframe_core.importers.parsing import Foreign, Id, Name, Nine, Quaternion, Rgba, Three, parse

M = TypeVar("M", bound=Foreign)
Items = tuple[dict[str, Any], ...]


def of_type(items: Items, kind: str, model: type[M], file: Path) -> list[M]:
    """The annotations, metrics or definitions of a type. Their ids are free text, or GUIDs."""
    return [
        parse(item, model, f"{file}: {kind}")
        for item in items
        if f".{kind}".lower() in str(item.get("@type")).lower()
    ]


class Capture(Foreign):
    id: str
    filename: str = ""
    position: Three | None = None
    rotation: Quaternion | None = None  # x, y, z, w, whatever the schema's page says
    projection: str = "perspective"
    matrix: Nine | None = None
    annotations: Items = ()


class Step(Foreign):
    timestamp: float | None = None  # seconds, as Perception's code has it
    captures: Items = ()
    metrics: Items = ()


class Instance(Foreign):
    instanceId: Id
    labelId: int = 0
    labelName: Name
    color: Rgba


class InstanceMask(Foreign):
    filename: str = ""
    instances: tuple[Instance, ...] = ()


class ClassColor(Foreign):
    name: Name = Field(validation_alias=AliasChoices("labelName", "label_name"))
    color: Rgba = Field(validation_alias=AliasChoices("pixelValue", "pixel_value"))


class SemanticMask(Foreign):
    filename: str = ""
    instances: tuple[ClassColor, ...] = Field(
        default=(), validation_alias=AliasChoices("instances", "spec")
    )


class DepthImage(Foreign):
    filename: str = ""
    measurementStrategy: Literal["Depth", "Range", "depth", "range"] = "Depth"


class Box(Foreign):
    instanceId: Id
    origin: tuple[float, float]
    dimension: tuple[float, float]


class Boxes(Foreign):
    values: tuple[Box, ...] = ()


class Cuboid(Foreign):
    instanceId: Id
    translation: Three
    size: Three
    rotation: Quaternion


class Cuboids(Foreign):
    values: tuple[Cuboid, ...] = ()


class Point(Foreign):
    index: int
    location: tuple[float, float]
    cameraCartesianLocation: Three | None = None
    state: int = Field(ge=0, le=2)


class Pose(Foreign):
    instanceId: Id
    keypoints: tuple[Point, ...] = ()


class Poses(Foreign):
    templateId: str | None = None
    values: tuple[Pose, ...] = ()


class PixelCount(Foreign):
    instanceId: Id
    visiblePixels: int


class PixelCounts(Foreign):
    sensorId: str = ""
    values: tuple[PixelCount, ...] = ()


class Label(Foreign):
    label_id: int
    label_name: Name


class Labels(Foreign):
    spec: tuple[Label, ...] = ()


class Joint(Foreign):
    label: Name
    index: int


class Limb(Foreign):
    joint1: int
    joint2: int


class Template(Foreign):
    templateId: str | None = None
    keypoints: tuple[Joint, ...] = ()
    skeleton: tuple[Limb, ...] = ()


class KeypointDefinition(Foreign):
    template: Template | None = None


class Definitions(Foreign):
    annotationDefinitions: Items = ()
