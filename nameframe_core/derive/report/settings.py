"""The settings of `report`."""

from pydantic import Field

from nameframe_core.base.settings import Settings


class ReportSettings(Settings):
    previews: int = Field(default=12, ge=1, le=200, description="How many frames the page shows.")
