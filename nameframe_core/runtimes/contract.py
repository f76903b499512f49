"""What every runtime must do, and the list of those that exist."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Protocol

import numpy as np

from nameframe_core.base.plugins import Registry
from nameframe_core.base.settings import Settings
from nameframe_core.scenario.job import Capabilities
from nameframe_core.world.plan import Plan
from nameframe_core.world.snapshot import Body, Snapshot


@dataclass(frozen=True)
class Pixels:
    """One frame, with every modality from the same instant. Those not asked for are None."""

    identity: np.ndarray  # RGB: each actor's colour where the ray through a pixel's centre meets it
    rgb: np.ndarray | None = None
    depth: np.ndarray | None = None  # metres, as the camera model's `depths`; +inf for sky
    amodal: dict[int, str] | None = None  # actor id -> COCO RLE counts, for things in view
    visible_actors: int | None = None
    extra: Mapping[str, np.ndarray] = field(default_factory=dict)  # other modalities, by name


def paint_identity(bodies: Sequence[Body], owners: np.ndarray) -> np.ndarray:
    """`owners` has each pixel's index in `bodies`, or -1, which takes the last colour: black."""
    colors = np.array([*(body.actor.color for body in bodies), (0, 0, 0)], np.uint8)
    return colors.take(owners, axis=0)


class Runtime(Protocol):
    capabilities: ClassVar[Capabilities]

    def __init__(self, plan: Plan, workers: int) -> None: ...

    def render(self, snapshot: Snapshot) -> Pixels:
        """Called for one snapshot at a time."""

    def close(self) -> None: ...


class DeviceRuntime(Runtime, Protocol):
    """One with the feature `device`."""

    def use(self, device: str) -> str | None:
        """Render on "cpu" or "cuda". Gives the card's name, or raises InputError if there is none.

        Called once, before anything else. An engine is told only what the user has asked for.
        """


@dataclass(frozen=True)
class Engine:
    """What decides the pixels beside the job. A dump holds frames of only one."""

    release: str | None = None  # such as "Blender 5.0.1"; it is kept in dump.json
    # What identifies the open level, as each frame's environment will have it.
    level: Mapping[str, str] = field(default_factory=dict)
    device: str | None = None  # this and the card's name are filled in by the capture
    card: str | None = None


class EngineRuntime(Runtime, Protocol):
    """One with the feature `engine`. It drives another program, which a capture opens first."""

    def open(self, settings: Settings | None) -> Engine:
        """`settings` are the user's, which a runtime ignores unless they are of its own class."""


class LevelRuntime(EngineRuntime, Protocol):
    """One with the feature `level`. The world needs facts from its engine, so it plays the plan."""

    def play(self, first_frame: int) -> Iterator[Snapshot]: ...


RUNTIMES: Registry[type[Runtime]] = Registry(
    "a runtime",
    "nameframe.runtimes",
    {
        "builtin": "nameframe_core.runtimes.builtin.runtime:BuiltinRuntime",
        "blender": "nameframe_core.runtimes.blender.runtime:BlenderRuntime",
        "unreal": "nameframe_core.runtimes.unreal.runtime:UnrealRuntime",
    },
)
