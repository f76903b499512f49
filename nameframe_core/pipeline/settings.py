"""nameframe.yaml: a section for each command, and a key for each of its flags."""

import json
from collections.abc import Iterator
from typing import Annotated

from pydantic import BeforeValidator, Field

from nameframe_core.base.documents import models_in
from nameframe_core.base.settings import ANY_CASE, Settings
from nameframe_core.derive.augment.settings import AugmentSettings
from nameframe_core.derive.export.settings import DatasetSettings
from nameframe_core.derive.label.settings import LabelRules
from nameframe_core.derive.report.settings import ReportSettings
from nameframe_core.derive.validate.settings import ValidateSettings
from nameframe_core.importers.settings import ImportSettings
from nameframe_core.runtimes.unreal.settings import UnrealSettings


class CaptureSettings(Settings):
    runtime: Annotated[str, ANY_CASE] = Field(
        default="builtin", description="What renders the frames."
    )


class CapturePool(UnrealSettings, CaptureSettings):
    at_once: int = Field(default=1, ge=1, le=1000, description="How many captures may run at once.")


class TwinSettings(AugmentSettings):
    probability: float = Field(
        default=0.5, ge=0, le=1, description="The share of dumps that get an overlay twin."
    )


class Schedule(Settings):
    cron: str | None = Field(
        default=None, description='When to derive what is stale, such as "0 2 * * *".'
    )
    timezone: str = Field(default="UTC", description="The time zone of `cron`.")


class SourceFolders(ImportSettings):
    """An entry of `sources`: a glob of other simulators' folders, with their import options."""

    glob: str = Field(min_length=1)
    settle_s: float = Field(default=60, ge=0)  # unchanged for this long, it has stopped growing


def _shorthand(key: str) -> BeforeValidator:
    return BeforeValidator(lambda value: {key: value} if isinstance(value, str) else value)


class WorkspaceSettings(Settings):
    capture: CapturePool = CapturePool()
    label: LabelRules = LabelRules()
    report: ReportSettings = ReportSettings()
    dataset: DatasetSettings = DatasetSettings()
    validation: ValidateSettings = Field(default=ValidateSettings(), alias="validate")
    schedule: Annotated[Schedule, _shorthand("cron")] = Schedule()
    augment: TwinSettings | None = None
    sources: tuple[Annotated[SourceFolders, _shorthand("glob")], ...] = ()


def commented_defaults() -> Iterator[str]:
    """The lines of a nameframe.yaml that shows every setting, and changes none."""
    yield "# Settings for every dump in this workspace. Remove a # to change one."
    yield "# `nameframe run` then derives again only what that setting affects."
    for name, section in WorkspaceSettings.model_fields.items():
        if name == "sources":
            yield "\n# Other simulators' folders to import, each with its import options:"
            yield "# sources: [{glob: incoming/*, unlisted: ignore}]"
            continue
        yield f"\n{section.alias or name}:"
        for key, field in next(models_in(section.annotation)).model_fields.items():
            default = json.dumps(field.default).replace('"', "")
            yield f"  # {f'{key}: {default}':<26} # {field.description}"
