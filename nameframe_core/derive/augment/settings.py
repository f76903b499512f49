"""The settings of `augment`."""

import re
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from nameframe_core.base.settings import ANY_CASE, Settings, named_place

_SIDE = r"\s*(\d{1,6}(?:\.\d{1,6})?)\s*"


def width_over_height(shape: str) -> float:
    found = re.fullmatch(f"{_SIDE}:{_SIDE}", shape)
    if not found or not all(map(float, found.groups())):
        raise ValueError(f"should be a width and a height above 0, such as 16:9; found {shape!r}")
    return float(found[1]) / float(found[2])


def _shape(text: str) -> str:
    width_over_height(text)
    return "".join(text.split())


class AugmentSettings(Settings):
    """The options of `augment`: the video, and how it is laid over the frames."""

    overlay_video_path: Annotated[Path | None, named_place("a video, or a folder of videos")] = (
        Field(
            default=None, description="The video to show, or a folder to pick one from at random."
        )
    )
    overlay_aspect_ratio: Annotated[str | None, AfterValidator(_shape)] = Field(
        default=None,
        description="The overlay's shape, as W:H. Else random: one of 16:9, 9:16, 4:3 and 1:1.",
    )
    overlay_scale: float | None = Field(
        default=None,
        gt=0,
        le=1,
        description="The overlay's share of the frame's area. Else random, from 0.10 to 0.35.",
    )
    visibility_threshold: float = Field(
        default=0.3,
        ge=0,
        le=1,
        description="Minimum share of an object's pixels that must stay visible to keep its label.",
    )
    boxes: Annotated[Literal["visible", "original"], ANY_CASE] = Field(
        default="visible",
        description="The box of a partly covered object: visible, or original (the parent's).",
    )
    lossless: bool = Field(
        default=False,
        description="Write PNG for JPEG too, so that no pixel outside the overlay changes.",
    )
    seed: int | None = Field(
        default=None,
        ge=0,
        lt=2**63,
        description="Seeds every random choice. By default, derived from the dump.",
    )
    skip_bad_frames: bool = Field(
        default=False, description="Skip frames that fail a check, and list them."
    )
