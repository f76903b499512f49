"""What a runtime renders on. It is no part of a job's identity."""

from typing import Annotated, Literal

from pydantic import Field

from nameframe_core.base.settings import ANY_CASE, Settings


class DeviceSettings(Settings):
    device: Annotated[Literal["cpu", "cuda"] | None, ANY_CASE] = Field(
        default=None,
        description="cpu, or cuda for an NVIDIA card. By default cpu, but Blender picks its own.",
    )
