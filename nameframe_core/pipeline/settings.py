"""nameframe.yaml: a section for each command, and a key for each of its flags."""

import json
from collections.abc import Iterator
from functools import cache
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, create_model

from nameframe_core.base.documents import models_in
from nameframe_core.base.errors import InputError
from nameframe_core.base.settings import ANY_CASE, Settings
from nameframe_core.base.storage import as_url
from nameframe_core.importers.settings import ImportSettings
from nameframe_core.runtimes.settings import DeviceSettings
from nameframe_core.runtimes.unreal.settings import UnrealSettings


class CaptureSettings(Settings):
    runtime: Annotated[str, ANY_CASE] = Field(
        default="builtin", description="What renders the frames."
    )


class CaptureSection(UnrealSettings, DeviceSettings, CaptureSettings):
    at_once: int = Field(
        default=1, ge=1, le=1000, description="How many captures may run at once on a machine."
    )


class Schedule(Settings):
    cron: str | None = Field(
        default=None, description='When to derive what is stale, such as "0 2 * * *".'
    )
    timezone: str = Field(default="UTC", description="The time zone of `cron`.")


def _url(text: str) -> str:
    try:
        if url := as_url(text.strip()):
            return url
    except InputError as error:
        raise ValueError(str(error)) from None
    raise ValueError("should be a bucket and a prefix, such as s3://bucket/dumps")


URL = AfterValidator(_url)


class Archive(Settings):
    dumps: Annotated[str, URL] | None = Field(
        default=None, description="Adopt the dumps under this prefix, such as s3://bucket/dumps."
    )


class SourceFolders(ImportSettings):
    """An entry of `sources`: a glob of other simulators' folders, with their import options."""

    glob: str = Field(min_length=1)
    settle_s: float = Field(default=60, ge=0)  # unchanged for this long, it has stopped growing


def _shorthand(model: Any, key: str) -> BeforeValidator:
    return BeforeValidator(lambda v: {key: v} if isinstance(v, str) else v, model | str)


class WorkspaceSettings(Settings):
    """The sections that are no stage's. `settings_model` adds the rest."""

    capture: CaptureSection = CaptureSection()
    schedule: Annotated[Schedule, _shorthand(Schedule, "cron")] = Schedule()
    archive: Annotated[Archive, _shorthand(Archive, "dumps")] = Archive()
    sources: tuple[Annotated[SourceFolders, _shorthand(SourceFolders, "glob")], ...] = ()

    def section(self, name: str) -> Any:
        """A stage's settings, by its command. None if it has none, or is off."""
        return vars(self).get(_field(name))


@cache
def _field(section: str) -> str:
    return f"{section}_" if hasattr(Settings, section) else section  # as `validate` is


@cache
def settings_model() -> type[WorkspaceSettings]:
    from nameframe_core.pipeline.registry import stages  # which `--help` is spared

    sections: dict[str, Any] = {}
    for stage in stages().values():
        if model := stage.settings:
            off = stage.optional or any(f.is_required() for f in model.model_fields.values())
            field = Field(None if off else model(), alias=stage.command)
            sections[_field(stage.command)] = model | None if off else model, field
    return create_model("WorkspaceSettings", __base__=WorkspaceSettings, **sections)


def commented_defaults() -> Iterator[str]:
    """The lines of a nameframe.yaml that shows every setting, and changes none."""
    yield "# Settings for every dump in this workspace. Remove a # to change one."
    yield "# `nameframe run` then derives again only what that setting affects."
    for name, section in settings_model().model_fields.items():
        if name == "sources":
            continue
        yield f"\n{section.alias or name}:"
        for key, field in next(models_in(section.annotation)).model_fields.items():
            value = "" if field.is_required() else field.get_default(call_default_factory=True)
            default = json.dumps(value, default=str).replace('"', "")
            yield f"  # {f'{key}: {default}':<26} # {field.description or ''}"
    yield "\n# Other simulators' folders to import, each with its import options:"
    yield "# sources: [{glob: incoming/*, unlisted: ignore}]"
