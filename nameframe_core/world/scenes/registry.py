"""The scenes that a scenario can name, and the playing of a plan in one."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

from nameframe_core.base.errors import InputError
from nameframe_core.dump.records import ObjectClass, Spawn
from nameframe_core.world.cameras import CameraRig, draw_cameras
from nameframe_core.world.draws import generator, in_turn
from nameframe_core.world.environment.surroundings import Surroundings
from nameframe_core.world.environment.weather import draw_weather
from nameframe_core.world.framing import framed
from nameframe_core.world.instants import Timeline, frame_offsets, shutter_reach_s, with_motion
from nameframe_core.world.models.gltf import scene as gltf
from nameframe_core.world.models.model import Model
from nameframe_core.world.plan import Plan
from nameframe_core.world.scenes import ground, level
from nameframe_core.world.scenes.static import StaticScene
from nameframe_core.world.scenes.street import classes
from nameframe_core.world.scenes.street import scene as street
from nameframe_core.world.scenes.track import scene as track
from nameframe_core.world.simulation import ActorState, Simulation
from nameframe_core.world.snapshot import Snapshot

Region = tuple[tuple[float, float], tuple[float, float]]


@dataclass(frozen=True)
class Scene:
    """What the compiler must know of a scene."""

    classes: tuple[ObjectClass, ...]
    build: Callable[[Plan, Mapping[str, Model], int], StaticScene]
    region: Region = ((-3.0, -3.0), (3.0, 3.0))  # for actors that are given no place
    vehicles: tuple[int, int] | None = None  # the usual and the most, where there are lanes
    people: tuple[int, int] | None = None  # likewise, where there are pavements
    further_classes: tuple[ObjectClass, ...] = ()  # which no job's hash holds


AUTOPILOT_REGION: Region = ((-40.0, -40.0), (40.0, 40.0))
FILE_SCENE = "gltf"
SCENES = {
    "ground": Scene(ground.CLASSES, ground.build),
    "street": Scene(
        classes.HASHED,
        street.build,
        ((12.0, -9.5), (40.0, -7.5)),
        (110, 300),
        (120, 2000),
        classes.FURTHER,
    ),
    "track": Scene(track.CLASSES, track.build, vehicles=(4, 20)),
    FILE_SCENE: Scene(gltf.CLASSES, gltf.build),
    level.SCENE: Scene(level.CLASSES, level.build),
}


def play(
    plan: Plan,
    models: Mapping[str, Model],
    first_frame: int = 0,
    add_level: Callable[[StaticScene], StaticScene] = lambda scene: scene,
) -> Iterator[Snapshot]:
    """A snapshot for each frame from `first_frame` on: by episode, then step, then camera."""
    first_episode, skipped = divmod(first_frame, plan.steps * (1 + len(plan.cameras)))
    for episode in range(first_episode, plan.takes):
        scene = add_level(SCENES[plan.scene].build(_of_turn(plan, episode), models, episode))
        yield from _play_episode(plan, models, scene, episode, skipped)
        skipped = 0


def _of_turn(plan: Plan, turn: int) -> Plan:
    """With every `each` resolved, but for the town's, which take their turns by town."""
    if '"each":' not in plan.model_dump_json():
        return plan
    return in_turn(plan, turn).model_copy(update={"town": plan.town})


def _play_episode(
    whole: Plan, models: Mapping[str, Model], scene: StaticScene, episode: int, skipped: int
) -> Iterator[Snapshot]:
    plan = _of_turn(whole, episode)
    views, count = _views(whole, scene, episode), 1 + len(plan.cameras)
    cameras = [camera for _, view in views for camera in view]
    step_s = plan.step_s or shutter_reach_s(whole)
    simulation = Simulation(plan, models, scene, episode, cameras, step_s)
    if any(camera.follows_actors for camera in cameras):
        views = _views(whole, scene, episode, simulation)
        cameras = [camera for _, view in views for camera in view]

    def observe(steps: int) -> list[Snapshot]:
        simulation.advance(steps - simulation.steps)
        seen = []
        for seeded, view in views:
            if plan.views > 1:
                simulation.weather = draw_weather(seeded.environment, seeded.seed, episode)
            seen += [simulation.snapshot(c, _carrier(simulation, c), 0) for c in view]
        return seen

    timeline = Timeline(observe, plan.stride, frame_offsets(whole))
    for frame in range(skipped, plan.steps * count):
        step, (instant, number) = frame // count, divmod(frame, len(cameras))
        if frame == skipped or (plan.views > 1 and number % count == 0):
            surroundings = Surroundings(views[number // count][0], episode, scene)
        camera = cameras[number]
        around = {offset: seen[number] for offset, seen in timeline.around(instant).items()}
        snapshot = with_motion(plan, around, camera.exposure, step_s)
        effects = dict(camera.effects)
        if "noise" in effects:
            random = generator(plan.seed, episode, f"noise.{camera.plan.name}.{step}")
            effects["noise_seed"] = int(random.integers(2**31))
        exposure = {f"exposure_{name}": value for name, value in camera.exposure.items()}
        site = {"place": camera.plan.place} if camera.site else {}
        yield replace(
            surroundings.around(snapshot, camera.orbit | site | effects | exposure),
            step=step,
            camera=camera.plan.name if plan.cameras else None,
            group=f"s{episode}" if plan.views > 1 else None,
            effects=effects,
        )


def _views(
    plan: Plan, scene: StaticScene, episode: int, simulation: Simulation | None = None
) -> list[tuple[Plan, list[CameraRig]]]:
    """For each view, the plan with the seed of its cameras and light, and those cameras."""
    views = []
    for view in range(plan.views):
        seed = (
            int(generator(plan.seed, episode, f"view.{view}").integers(2**63))
            if view
            else plan.seed
        )
        aim = [partial(framed, simulation=simulation, seed=seed)] if simulation else []
        own = _of_turn(plan, episode * plan.views + view)
        cameras = draw_cameras((own.camera, *own.cameras), seed, episode, scene, *aim)
        views.append((own.model_copy(update={"seed": seed}), cameras))
    return views


def first_spawns(plan: Plan, models: Mapping[str, Model]) -> Iterator[tuple[Spawn, ...]]:
    """What becomes of the plan's own actors at the start of each episode."""
    bare = plan.model_copy(update={"ambient": None})  # which comes after them
    for episode in range(plan.takes):
        own = _of_turn(bare, episode)
        scene = SCENES[plan.scene].build(own, models, episode)
        cameras = [camera for _, view in _views(plan, scene, episode) for camera in view]
        simulation = Simulation(own, models, scene, episode, cameras)
        yield simulation.snapshot(cameras[0], _carrier(simulation, cameras[0]), 0).spawns


def _carrier(simulation: Simulation, camera: CameraRig) -> ActorState | None:
    if (name := camera.plan.attach_to) is None:
        return None
    if state := simulation.named(name):
        return state
    reason = next(spec.refusal for spec in simulation.refused if spec.plan.name == name)
    raise InputError(
        f'The camera\'s carrier, "{name}", has no place ({reason}). Give it more room.'
    )
