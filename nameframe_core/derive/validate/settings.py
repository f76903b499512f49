"""The settings of `validate`."""

from pydantic import Field

from nameframe_core.base.settings import Settings


class ValidateSettings(Settings):
    """The options of `validate`."""

    fail_under: float = Field(
        default=0, ge=0, le=100, description="Fail when the score is below this. 0 is no gate."
    )
