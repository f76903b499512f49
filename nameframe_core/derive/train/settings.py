"""The settings of `train`."""

from typing import Annotated, Literal

from pydantic import Field

from nameframe_core.base.settings import ANY_CASE, Settings


class TrainSettings(Settings):
    """How the reference detector is trained."""

    epochs: int = Field(
        default=4, ge=1, le=10_000, description="The head's passes over the training images."
    )
    refiner_epochs: int = Field(
        default=6,
        ge=0,
        le=10_000,
        description="The refiner's passes. 0 leaves it out, for a quicker and weaker detector.",
    )
    size: int = Field(
        default=812,
        ge=56,
        le=2048,
        description="The longer side of the detector's input, in pixels.",
    )
    backbone: str = Field(
        default="facebook/dinov2-small",
        min_length=1,
        description="A DINOv2 model: its name on Hugging Face, or a folder with its files.",
    )
    device: Annotated[Literal["auto", "cpu", "cuda"], ANY_CASE] = Field(
        default="auto", description="auto, cpu or cuda. auto takes a GPU if there is one."
    )
    seed: int = Field(default=0, ge=0, lt=2**32, description="Seeds the weights and the batches.")
