"""The settings of `evaluate`."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from nameframe_core.base.settings import ANY_CASE, Settings, named_place


class EvaluateSettings(Settings):
    """What is scored, and the gate on the score."""

    split: Annotated[Literal["train", "val", "test"], ANY_CASE] = Field(
        default="val", description="The split to score."
    )
    fail_under: float = Field(default=0, ge=0, le=1, description="Fail if the score is lower.")
    metric: Annotated[Literal["ap50", "ap"], ANY_CASE] = Field(
        default="ap50", description="The score that is gated: ap50, or ap over IoU 0.5 to 0.95."
    )


class EvaluationSection(EvaluateSettings):
    dataset: Annotated[Path | None, named_place("a dataset")] = Field(
        default=None, description="Score this dataset, in place of the published version."
    )
