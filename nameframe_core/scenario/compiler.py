"""The one compiler: a scenario file and a runtime's capabilities to a CaptureJob."""

from pathlib import Path

from nameframe_core.base import limits
from nameframe_core.base.documents import YamlFile
from nameframe_core.base.errors import InputError, suggest
from nameframe_core.base.hashing import hash_file
from nameframe_core.base.names import to_name
from nameframe_core.dump.records import job_hashes
from nameframe_core.scenario.actors import ActorCompiler
from nameframe_core.scenario.job import Capabilities, CaptureJob
from nameframe_core.scenario.reading import Reading
from nameframe_core.world.draws import Drawn, is_constant, outcomes
from nameframe_core.world.plan import CameraPlan, EnvironmentPlan, GroundPlan, KeyFrame, Plan
from nameframe_core.world.scenes import SCENES

VERSION = 1


def compile_file(path: Path, runtime: Capabilities, seed: int | None = None) -> CaptureJob:
    """`seed` replaces the scenario's own, and is added to the job's name."""
    return compile_reading(Reading(YamlFile.read(path)), runtime, seed)


def compile_reading(reading: Reading, runtime: Capabilities, seed: int | None = None) -> CaptureJob:
    scenario = reading.scenario
    scene = scenario.scene or "ground"
    if scene not in SCENES:
        raise reading.error(
            ("scene",), f'names "{scene}", which is no scene. {suggest(scene, SCENES)}'
        )
    if seed is not None and not 0 <= seed < 2**63:
        raise InputError(f"{seed} is not a seed. Use a whole number from 0.")
    actors = ActorCompiler(reading, SCENES[scene])
    groups = tuple(actors.compile(n, group) for n, group in enumerate(scenario.actors))
    sequence, environment, own_seed = scenario.sequence, scenario.environment, scenario.seed
    plan = Plan(
        seed=own_seed if seed is None else seed,
        scene=scene,
        takes=sequence.count if sequence else scenario.frames,
        steps=scenario.frames if sequence else 1,
        step_s=sequence.step_s if sequence else None,
        stride=sequence.stride if sequence else 1,
        modalities=tuple(sorted({"identity", *scenario.modalities})),
        samples=scenario.render.samples,
        classes=tuple(actors.classes.values()),
        camera=_camera(reading),
        environment=EnvironmentPlan(
            time_of_day=environment.time_of_day,
            rain=environment.rain,
            clouds=environment.clouds,
            sun_azimuth_deg=environment.sun_azimuth_deg,
            sun_elevation_deg=environment.sun_elevation_deg,
        ),
        ground=GroundPlan(surface=scenario.ground.surface, color=scenario.ground.color),
        actors=groups,
    )
    name = scenario.name or to_name(reading.file.path.stem)
    reading.refuse_unconsumed()
    _check_limits(reading, plan)
    _check_runtime(reading, plan, runtime)
    job_hash, world_hash = job_hashes(plan.stored(), runtime.name)
    return CaptureJob(
        job_hash=job_hash,
        world_hash=world_hash,
        takes=plan.takes,
        steps=plan.steps,
        name=name if seed is None else f"{name}-{seed}",
        frames=plan.takes * plan.steps,
        runtime=runtime.name,
        runtime_version=runtime.version,
        compiler_version=VERSION,
        inputs={"scenario": hash_file(reading.file.path)}
        | {file: model.content_hash for file, model in actors.models.items()},
        diagnostics=tuple(reading.diagnostics),
        plan=plan,
        models={model.content_hash: model for model in actors.models.values()},
    )


def _camera(reading: Reading) -> CameraPlan:
    camera = reading.scenario.camera
    keys = []
    for number, key in enumerate(camera.path if reading.scenario.sequence else ()):
        keys.append(KeyFrame(time_s=key.time_s, position=key.position, look_at=key.look_at))
        if number and key.time_s <= keys[-2].time_s:
            raise reading.error(
                ("camera", "path", number, "time_s"), "must be after the one before."
            )
        _check_aim(reading, ("camera", "path", number), key.position, key.look_at)
    if not keys:
        keys.append(KeyFrame(time_s=0, position=camera.position, look_at=camera.look_at))
        _check_aim(reading, ("camera",), camera.position, camera.look_at)
    width, height = camera.resolution
    return CameraPlan(
        width=width,
        height=height,
        fov_deg=camera.fov_deg,
        roll_deg=camera.roll_deg,
        path=tuple(keys),
    )


def _check_aim(reading: Reading, at: tuple[str | int, ...], position: Drawn, target: Drawn) -> None:
    if is_constant(position) and position == target:
        raise reading.error((*at, "look_at"), "is the camera's own position. Move one of them.")
    if isinstance(position, list) and min(outcomes(position[2])) <= 0:
        reading.warn((*at, "position"), "can be at or below the ground. The third value, z, is up.")


def _check_limits(reading: Reading, plan: Plan) -> None:
    most_actors = sum(max(outcomes(group.count)) for group in plan.actors)
    for path, amount, limit, noun in (
        (
            ("camera", "resolution"),
            plan.camera.width * plan.camera.height,
            limits.IMAGE_PIXELS,
            "pixels",
        ),
        (("frames",), plan.takes * plan.steps, limits.FRAMES, "frames"),
        (("actors",), most_actors, limits.ACTORS_PER_FRAME - 1, "actors in a frame"),
    ):
        if amount > limit:
            raise reading.error(path, f"asks for {amount:,.0f} {noun}; the limit is {limit:,}.")


def _check_runtime(reading: Reading, plan: Plan, runtime: Capabilities) -> None:
    cannot = f"which the {runtime.name} runtime cannot make."
    if missing := [name for name in plan.modalities if name not in runtime.modalities]:
        raise reading.error(("modalities",), f"asks for {missing[0]}, {cannot} Leave it out.")
    if plan.scene not in runtime.scenes:
        raise reading.error(("scene",), f"asks for {plan.scene}, {cannot} Choose another runtime.")
    if not runtime.rain and max(outcomes(plan.environment.rain)) > 0:
        raise reading.error(("environment", "rain"), f"asks for rain, {cannot} Set it to 0.")
