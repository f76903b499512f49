"""The scenes that a scenario can name, and what the compiler must know of each."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from nameframe_core.dump.records import ObjectClass
from nameframe_core.world import ground
from nameframe_core.world.models import Model
from nameframe_core.world.plan import Plan
from nameframe_core.world.snapshot import Snapshot


@dataclass(frozen=True)
class Scene:
    classes: tuple[ObjectClass, ...]
    region: tuple[tuple[float, float], tuple[float, float]]  # for actors that are given no place
    snapshots: Callable[[Plan, Mapping[str, Model], int, int], Iterator[Snapshot]]


SCENES = {"ground": Scene(ground.CLASSES, ((-3.0, -3.0), (3.0, 3.0)), ground.snapshots)}


def play(plan: Plan, models: Mapping[str, Model], first_frame: int = 0) -> Iterator[Snapshot]:
    """A snapshot for each frame of the plan, from `first_frame` on."""
    first_take, first_step = divmod(first_frame, plan.steps)
    for take in range(first_take, plan.takes):
        yield from SCENES[plan.scene].snapshots(plan, models, take, first_step)
        first_step = 0
