"""The CaptureJob: a compiled scenario, which any number of captures can carry out alike."""

from base64 import b64encode
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from pydantic import Field, InstanceOf, field_serializer

from nameframe_core.base.documents import read_bytes, to_json
from nameframe_core.base.hashing import hash_value
from nameframe_core.dump.images import decode_grey, miniature, thumbnail
from nameframe_core.dump.records import JobRecord, Record, Source
from nameframe_core.world.models.model import Model
from nameframe_core.world.plan import Plan

_TEXTURES = " with textures "


@dataclass(frozen=True)
class Capabilities:
    """What a runtime declares that it can do. The compiler refuses anything more."""

    name: str
    version: str  # changes whenever the same plan would give other pixels
    modalities: frozenset[str]
    scenes: frozenset[str]
    rain: bool = False  # and fog
    # "hdri" and "backdrop": it shows those of a Snapshot. "intrinsics": it honours any K.
    # "lens": it follows any camera model. "exposure": it renders a Snapshot's `exposure`.
    # "device": it is a DeviceRuntime, which takes `--device`.
    # "engine": it is an EngineRuntime, which is opened once for a capture.
    # "level": it is a LevelRuntime, with a scene, models and light of its own.
    features: frozenset[str] = frozenset()


def textures_version(models: Iterable[Model]) -> str:
    """The end of a job's `runtime_version`, which names the textures that its hash leaves out."""
    hashes = sorted({model.extra_hash for model in models if model.extra_hash})
    return _TEXTURES + hash_value(hashes)[:12] if hashes else ""


class Diagnostic(Record):
    severity: str
    field: str
    message: str

    def __str__(self) -> str:
        return f"{self.field} {self.message}"


class CaptureJob(JobRecord):
    """job.json"""

    name: str
    frames: int
    runtime_version: str
    compiler_version: int
    inputs: dict[str, str]  # hashes of the scenario, and of each model by the name that it uses
    photos: dict[str, str] | None = None  # the hash of each photograph, by its name
    diagnostics: tuple[Diagnostic, ...]
    plan: Plan
    models: dict[str, InstanceOf[Model]] = Field(default={}, exclude=True, repr=False)

    @field_serializer("plan")
    def _stored_plan(self, plan: Plan) -> dict[str, Any]:
        return plan.stored()

    def as_captured(self) -> bytes:
        """A dump's job.json. Only a capture makes miniatures, as that decodes every photograph."""
        kept: dict[str, dict[str, str]] = {}
        if photos := self.plan.photos:
            for name in photos.names:
                grey = decode_grey(read_bytes(photos.folder / name))
                for field, make in (("miniatures", miniature), ("thumbnails", thumbnail)):
                    kept.setdefault(field, {})[name] = b64encode(make(grey)).decode()
        return to_json(self.model_copy(update=kept), indent=True)

    def is_job_of(self, source: Source) -> bool:
        """Whether a dump is of this job. Any version of the runtime may have rendered it."""
        return source.job == self.job_hash and has_textures(self.runtime_version, source)


def has_textures(runtime_version: str, source: Source) -> bool:
    """Whether a dump was rendered with the textures that a job's `runtime_version` names."""
    return runtime_version.endswith(
        str(getattr(source, "runtime_version", "")).partition(_TEXTURES)[2]
    )
