"""The settings of `import`."""

import re
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, ConfigDict, Field

from nameframe_core.base.names import check_name
from nameframe_core.base.settings import ANY_CASE, NAME_LIST, Settings


def _format_name(name: str) -> str:
    return re.sub(r"[_ ]", "-", name)


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("should not be empty")
    return text.strip()


def _version(text: str) -> str:
    if not re.fullmatch(r"\d{1,3}\.\d{1,3}(\.\d{1,3}){0,2}", text.strip()):
        raise ValueError(f"should be a version such as 0.9.13; found {text!r}")
    return text.strip()


class ImportSettings(Settings):
    """The options of `import_capture`: one field for each flag of `nameframe import`.

    `--class` is `class_name`. An option that the format does not take is refused by the import.

    Examples
    --------
    >>> ImportSettings(format="carla", images="out/rgb", sequence=True).format
    'carla'
    """

    model_config = ConfigDict(populate_by_name=True)

    format: Annotated[str, ANY_CASE, AfterValidator(_format_name)] | None = Field(
        default=None,
        description="solo, coco-panoptic, bop, blenderproc, carla, replicator, valdrada, nanosim, "
        "cityscapes or masks; or a dataset in yolo, darknet, coco, voc, kitti or labelme. It is "
        "recognised where that is certain.",
    )
    name: Annotated[str, AfterValidator(check_name)] | None = Field(
        default=None, description="The dump's name. By default, that of its folder."
    )
    images: Path | None = Field(
        default=None,
        description="The colour images, as a folder or a quoted glob (masks, carla, "
        "coco-panoptic, cityscapes).",
    )
    depth: Path | None = Field(
        default=None, description="The depth camera's images, as a folder or a quoted glob (carla)."
    )
    colors: Path | None = Field(
        default=None, description="A CSV table with the columns r, g, b and class (masks)."
    )
    class_name: Annotated[str, AfterValidator(_not_blank)] | None = Field(
        default=None,
        alias="class",
        description="Make every id an instance of this class (masks, blenderproc).",
    )
    things: Annotated[tuple[str, ...], NAME_LIST] = Field(
        default=(),
        description="Classes, with commas, to give boxes although the source has them as stuff. "
        "Where it has no instances of them, each connected region becomes one.",
    )
    sequence: bool = Field(
        default=False,
        description="Each folder is a video, and instance ids are track ids.",
    )
    repair: bool = Field(
        default=False,
        description="Leave out a dataset's damaged images and impossible boxes, clip boxes to "
        "their image, and list each change.",
    )
    unlisted: Annotated[Literal["error", "ignore"], ANY_CASE] = Field(
        default="error",
        description="At a mask colour that the source does not list: `error` stops, and `ignore` "
        "leaves those pixels unlabelled.",
    )
    snap: int = Field(
        default=0,
        ge=0,
        le=255,
        description="Give an unlisted colour the nearest listed one, if no channel is further off "
        "than this.",
    )
    fov_deg: float | None = Field(
        default=None,
        gt=0,
        lt=180,
        description="The horizontal field of view, for frames that come with no intrinsics.",
    )
    carla_version: Annotated[str, AfterValidator(_version)] | None = Field(
        default=None,
        description="The CARLA release that wrote the masks. Tags changed in 0.9.14. By default, "
        "the masks show which table they use.",
    )
