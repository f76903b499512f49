"""The settings of `report`."""

from pydantic import Field

from nameframe_core.base.settings import Settings


class ReportSettings(Settings):
    """A `max_` gate is off at 1, and `min_balance` is off at 0."""

    previews: int = Field(default=48, ge=1, le=200, description="Maximum images on the page.")
    max_empty: float = Field(
        default=0.1, ge=0, le=1, description="Maximum share of frames with no label."
    )
    max_rejected: float = Field(
        default=0.25, ge=0, le=1, description="Maximum share of rejected instances."
    )
    min_balance: float = Field(
        default=0.02,
        ge=0,
        le=1,
        description="Minimum ratio of the smallest class to the largest, in labels.",
    )
    max_badly_exposed: float = Field(
        default=0.1, ge=0, le=1, description="Maximum share of badly exposed images."
    )
    max_duplicates: float = Field(
        default=0.25, ge=0, le=1, description="Maximum share of near-duplicate images."
    )
    max_refused: float = Field(
        default=0.05, ge=0, le=1, description="Maximum share of spawns that are refused."
    )
    strict: bool = Field(default=False, description="Exit 1 if a gate fails.")
