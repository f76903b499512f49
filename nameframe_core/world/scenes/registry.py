"""The scenes that a scenario can name, and the playing of a plan in one."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace

from nameframe_core.base.errors import InputError
from nameframe_core.dump.records import ObjectClass
from nameframe_core.world.cameras import CameraTake
from nameframe_core.world.draws import generator
from nameframe_core.world.environment.surroundings import Surroundings
from nameframe_core.world.models.gltf import scene as gltf
from nameframe_core.world.models.model import Model
from nameframe_core.world.plan import Plan
from nameframe_core.world.scenes import ground, level
from nameframe_core.world.scenes.stage import Stage
from nameframe_core.world.scenes.street import scene as street
from nameframe_core.world.scenes.track import scene as track
from nameframe_core.world.simulation import Player, Simulation
from nameframe_core.world.snapshot import Snapshot

Region = tuple[tuple[float, float], tuple[float, float]]


@dataclass(frozen=True)
class Scene:
    """What the compiler must know of a scene."""

    classes: tuple[ObjectClass, ...]
    stage: Callable[[Plan, Mapping[str, Model], int], Stage]
    region: Region = ((-3.0, -3.0), (3.0, 3.0))  # for actors that are given no place
    vehicles: tuple[int, int] | None = None  # the usual and the most, where there are lanes
    people: tuple[int, int] | None = None  # likewise, where there are pavements


AUTOPILOT_REGION: Region = ((-40.0, -40.0), (40.0, 40.0))
FILE_SCENE = "gltf"
SCENES = {
    "ground": Scene(ground.CLASSES, ground.stage),
    "street": Scene(
        street.CLASSES, street.stage, ((12.0, -9.5), (40.0, -7.5)), (110, 300), (120, 2000)
    ),
    "track": Scene(track.CLASSES, track.stage, vehicles=(4, 20)),
    FILE_SCENE: Scene(gltf.CLASSES, gltf.stage),
    level.SCENE: Scene(level.CLASSES, level.stage),
}


def play(
    plan: Plan,
    models: Mapping[str, Model],
    first_frame: int = 0,
    furnish: Callable[[Stage], Stage] = lambda stage: stage,
) -> Iterator[Snapshot]:
    """A snapshot for each frame from `first_frame` on: by take, then step, then camera."""
    first_take, skipped = divmod(first_frame, plan.steps * (1 + len(plan.cameras)))
    for take in range(first_take, plan.takes):
        cameras = [CameraTake.drawn(plan.camera, plan.seed, take)]
        cameras += [CameraTake.drawn(c, plan.seed, take, f"cameras.{c.name}") for c in plan.cameras]
        stage = furnish(SCENES[plan.scene].stage(plan, models, take))
        simulation = Simulation(plan, models, stage, take, cameras)
        surroundings = Surroundings(plan, take, stage.albedo)
        for frame in range(skipped, plan.steps * len(cameras)):
            step, number = divmod(frame, len(cameras))
            simulation.advance(step * plan.stride - simulation.steps)
            camera = cameras[number]
            snapshot = simulation.snapshot(camera, _carrier(simulation, camera), step)
            effects = dict(camera.effects)
            if "noise" in effects:
                random = generator(plan.seed, take, f"noise.{camera.plan.name}.{step}")
                effects["noise_seed"] = int(random.integers(2**31))
            yield replace(
                surroundings.around(snapshot, camera.orbit | effects),
                camera=camera.plan.name if plan.cameras else None,
                effects=effects,
            )
        skipped = 0


def _carrier(simulation: Simulation, camera: CameraTake) -> Player | None:
    if (name := camera.plan.attach_to) is None:
        return None
    if player := simulation.named(name):
        return player
    reason = next(figure.refusal for figure in simulation.refused if figure.plan.name == name)
    raise InputError(
        f'The camera\'s carrier, "{name}", has no place ({reason}). Give it more room.'
    )
