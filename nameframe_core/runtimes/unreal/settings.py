"""Where the UnrealCV plug-in listens. None of this is part of a job's identity."""

from pydantic import Field

from nameframe_core.base.settings import Settings


class UnrealSettings(Settings):
    host: str = Field(default="127.0.0.1", min_length=1, description="Where Unreal runs.")
    port: int = Field(default=9000, ge=1, le=65535, description="The UnrealCV plug-in's port.")
    timeout_s: float = Field(
        default=10, gt=0, le=3600, description="How long Unreal may take over one reply."
    )
