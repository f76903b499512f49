"""The settings of `report`."""

from pydantic import Field

from nameframe_core.base.settings import Settings


class ReportSettings(Settings):
    """A gate on a greatest share is off at 1, and the gate on balance is off at 0."""

    previews: int = Field(default=48, ge=1, le=200, description="Most frames that the page shows.")
    max_empty: float = Field(
        default=0.1, ge=0, le=1, description="Greatest share of frames with no label."
    )
    max_rejected: float = Field(
        default=0.25, ge=0, le=1, description="Greatest share of visible things that are rejected."
    )
    min_balance: float = Field(
        default=0.02,
        ge=0,
        le=1,
        description="Least ratio of the rarest class's labels to the commonest's.",
    )
    max_badly_exposed: float = Field(
        default=0.1, ge=0, le=1, description="Greatest share of images too dark or too bright."
    )
    max_duplicates: float = Field(
        default=0.25, ge=0, le=1, description="Greatest share of images that repeat an earlier one."
    )
    max_refused: float = Field(
        default=0.05, ge=0, le=1, description="Greatest share of spawns that are refused."
    )
    strict: bool = Field(default=False, description="Exit 1 if a gate fails.")
