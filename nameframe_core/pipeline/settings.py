"""nameframe.yaml: a section for each command, and a key for each of its flags."""

import json
from collections.abc import Iterator
from typing import Annotated

from pydantic import Field

from nameframe_core.base.documents import models_in
from nameframe_core.base.settings import ANY_CASE, Settings
from nameframe_core.derive.export.settings import DatasetSettings
from nameframe_core.derive.label.settings import LabelRules
from nameframe_core.derive.report.settings import ReportSettings
from nameframe_core.derive.validate.settings import ValidateSettings


class CaptureSettings(Settings):
    runtime: Annotated[str, ANY_CASE] = Field(
        default="builtin", description="What renders the frames."
    )


class WorkspaceSettings(Settings):
    capture: CaptureSettings = CaptureSettings()
    label: LabelRules = LabelRules()
    report: ReportSettings = ReportSettings()
    dataset: DatasetSettings = DatasetSettings()
    validation: ValidateSettings = Field(default=ValidateSettings(), alias="validate")


def commented_defaults() -> Iterator[str]:
    """The lines of a nameframe.yaml that shows every setting, and changes none."""
    yield "# Settings for every dump in this workspace. Remove a # to change one."
    yield "# `nameframe run` then derives again only what that setting affects."
    for name, section in WorkspaceSettings.model_fields.items():
        yield f"\n{section.alias or name}:"
        for key, field in next(models_in(section.annotation)).model_fields.items():
            default = json.dumps(field.default).replace('"', "")
            yield f"  # {f'{key}: {default}':<26} # {field.description}"
