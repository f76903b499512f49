"""The settings of `import`."""

from typing import Annotated

from pydantic import AfterValidator, Field

from nameframe_core.base.names import check_name
from nameframe_core.base.settings import ANY_CASE, Settings


class ImportSettings(Settings):
    format: Annotated[str | None, ANY_CASE] = Field(
        default=None, description="The source's format. It is recognised where that is certain."
    )
    name: Annotated[str, AfterValidator(check_name)] | None = Field(
        default=None, description="The dump's name. By default, that of its folder."
    )
