"""The one compiler: a scenario file and a runtime's capabilities to a CaptureJob."""

import math
from pathlib import Path
from typing import Any

from nameframe_core.base import limits
from nameframe_core.base.documents import YamlFile
from nameframe_core.base.errors import InputError, suggest
from nameframe_core.base.names import to_name
from nameframe_core.dump.records import job_hashes
from nameframe_core.scenario.actors import CONVEYOR_CLASS, ActorCompiler
from nameframe_core.scenario.cameras import compile_cameras, needed_features
from nameframe_core.scenario.files import GLTF
from nameframe_core.scenario.job import Capabilities, CaptureJob, textures_version
from nameframe_core.scenario.level import for_level
from nameframe_core.scenario.parts import check_drops, compile_conveyor
from nameframe_core.scenario.reading import CompileContext, values_of
from nameframe_core.scenario.schema import Sequence, Town
from nameframe_core.scenario.surroundings import compile_surroundings
from nameframe_core.world import simulation
from nameframe_core.world.draws import outcomes
from nameframe_core.world.models.catalog.kinds import PERSON
from nameframe_core.world.models.model import Model
from nameframe_core.world.plan import AmbientPlan, Plan, TownPlan, TrackPlan
from nameframe_core.world.scenes import level
from nameframe_core.world.scenes.registry import FILE_SCENE, SCENES, Scene
from nameframe_core.world.scenes.room import ROOM
from nameframe_core.world.scenes.track import expert

VERSION = 1
_LONGEST_GAP_S = 600  # traffic is simulated through all of it

_PATHS = 8  # for a pixel, unless the scenario says; each costs far more than a fast sample


def compile_file(
    file: Path | YamlFile, runtime: Capabilities, seed: int | None = None
) -> CaptureJob:
    """`seed` replaces the scenario's own, and is added to the job's name."""
    read = YamlFile.read(file) if isinstance(file, Path) else file
    return compile_reading(CompileContext(read), runtime, seed)


def compile_plan(
    reading: CompileContext, runtime: Capabilities, seed: int | None = None
) -> tuple[Plan, dict[str, Model]]:
    """The plan, and its models by the names that the scenario uses."""
    scenario = reading.scenario
    scene = _scene(reading)
    if seed is not None and not 0 <= seed < 2**63:
        raise InputError(f"{seed} is not a seed. Use a whole number from 0.")
    actors = ActorCompiler(reading, SCENES[scene])
    groups = tuple(actors.compile(n, group) for n, group in enumerate(scenario.actors))
    check_drops(reading, groups, actors.models)
    conveyor = compile_conveyor(reading, scene)
    if conveyor:
        actors.add_scenery(CONVEYOR_CLASS, ("conveyor",))
    if scene == "ground" and reading.sets("ground", "room"):
        actors.add_scenery(ROOM, ("ground", "room"))
    own_seed, timing = scenario.seed, _timing(reading, scene)
    cameras = compile_cameras(reading, actors.names, scene, timing["step_s"])
    scenery = actors.read(str(scenario.scene), ("scene",)) if scene == FILE_SCENE else None
    quality = scenario.render.quality if "rgb" in scenario.modalities else "fast"
    samples = scenario.render.samples
    plan = Plan(
        seed=own_seed if seed is None else seed,
        scene=scene,
        **timing,
        modalities=tuple(sorted({"identity", *scenario.modalities})),
        samples=_PATHS if quality != "fast" and not reading.sets("render", "samples") else samples,
        quality=quality,
        **actors.plan_classes(),
        camera=cameras[0],
        cameras=cameras[1:],
        **compile_surroundings(reading, scene, groups),
        scene_model=scenery.content_hash if scenery else None,
        ambient=_ambient(reading, SCENES[scene], actors),
        track=TrackPlan(steer_noise=scenario.track.steer_noise) if scene == "track" else None,
        town=_town(reading) if scene == "street" else None,
        actors=groups,
        conveyor=conveyor,
    )
    plan = for_level(reading, plan, runtime)
    reading.refuse_unconsumed()
    _check_limits(reading, plan)
    _check_runtime(reading, plan, runtime)
    return plan, actors.models


def compile_reading(
    reading: CompileContext, runtime: Capabilities, seed: int | None = None
) -> CaptureJob:
    name = reading.scenario.name or to_name(reading.file.path.stem)
    plan, models = compile_plan(reading, runtime, seed)
    frames_in_episode = plan.steps * (1 + len(plan.cameras))
    job_hash, world_hash = job_hashes(plan.stored(), runtime.name)
    return CaptureJob(
        job_hash=job_hash,
        world_hash=world_hash,
        takes=plan.takes,
        steps=frames_in_episode,
        name=name if seed is None else f"{name}-{seed}",
        frames=plan.takes * frames_in_episode,
        runtime=runtime.name,
        # Frames are continued or reused only where both the renderer and the world are the same.
        runtime_version=f"{runtime.version}+world{simulation.VERSION}"
        + textures_version(models.values()),
        compiler_version=VERSION,
        inputs={"scenario": reading.file.digest}
        | {file: model.content_hash for file, model in models.items()}
        | {
            key: files.hash
            for key in ("photos", "textures", "hdri")
            if (files := getattr(plan, key))
        },
        photos=dict(zip(plan.photos.names, plan.photos.hashes, strict=True))
        if plan.photos
        else None,
        diagnostics=tuple(reading.diagnostics),
        plan=plan,
        models={model.content_hash: model for model in models.values()},
    )


def _scene(reading: CompileContext) -> str:
    name = reading.scenario.scene or (level.SCENE if reading.sets("level") else "ground")
    named = [scene for scene in SCENES if scene != FILE_SCENE]
    if name.lower() in named:
        return name.lower()
    if Path(name).suffix.lower() in GLTF:
        return FILE_SCENE
    if Path(name).suffix:
        raise reading.error(("scene",), f"names {name}. Convert it to glTF or GLB first.")
    hint = suggest(name, [*named, "a .gltf or .glb file"])
    raise reading.error(("scene",), f'names "{name}", which is no scene. {hint}')


def _timing(reading: CompileContext, scene: str) -> dict[str, Any]:
    scenario = reading.scenario
    sequence = scenario.sequence
    if scene == "track":
        step_s, stride = (sequence or Sequence()).step_s, scenario.track.stride
        lap = max(math.ceil(expert.LAP_S / (step_s * stride) - 1e-9), 1)
        if reading.sets("frames") and scenario.frames > lap:
            problem = f"is more than the {lap} of a lap. Remove it, or raise `track.loops`."
            raise reading.error(("frames",), problem)
        steps = scenario.frames if reading.sets("frames") else lap
        return {"takes": scenario.track.loops, "steps": steps, "step_s": step_s, "stride": stride}
    if sequence:
        takes, step_s, stride = sequence.count, sequence.step_s, sequence.stride
        return {"takes": takes, "steps": scenario.frames, "step_s": step_s, "stride": stride}
    views = scenario.views
    return {"takes": scenario.frames, "steps": views, "step_s": None, "stride": 1, "views": views}


def _town(reading: CompileContext) -> TownPlan | None:
    asked = values_of(reading.scenario.town, Town)
    for name, value in asked.items():
        if isinstance(value, dict) and "each" in value and "every" not in asked:
            raise reading.error(
                ("town", name), "takes turns, but there is one town. Add `town.every`."
            )
    return None if asked == values_of(Town(), Town) else TownPlan(**asked)


def _ambient(reading: CompileContext, scene: Scene, actors: ActorCompiler) -> AmbientPlan | None:
    if not scene.vehicles:
        return None
    ambient, counts = reading.scenario.ambient, {"people": 0}
    for field, numbers in (("vehicles", scene.vehicles), ("people", scene.people)):
        if numbers:
            asked, (usual, most) = getattr(ambient, field), numbers
            counts[field] = usual if asked is None else asked
            if max(outcomes(counts[field])) > most:
                raise reading.error(("ambient", field), f"can be over {most}, the most that fit.")
    if not scene.people and reading.sets("ambient", "people") and ambient.people != 0:
        raise reading.error(("ambient", "people"), "needs pavements, which only `street` has.")
    models = {
        kind: actors.read(file, ("ambient", "models", kind)).content_hash
        for kind, file in sorted(ambient.models.items())
    }
    if PERSON in models and actors.models[ambient.models[PERSON]].is_flat:
        problem = "names a model that is flat, and cannot take a person's height. Stand it up."
        raise reading.error(("ambient", "models", PERSON), problem)
    return AmbientPlan(vehicles=counts["vehicles"], people=counts["people"], models=models)


def _check_limits(reading: CompileContext, plan: Plan) -> None:
    most_actors = sum(max(outcomes(group.count)) * group.ids for group in plan.actors)
    between_s = (plan.step_s or 0) * plan.stride if plan.ambient else 0
    for path, amount, limit, noun in (
        (("track" if plan.track else "sequence",), between_s, _LONGEST_GAP_S, "s between frames"),
        (("frames",), plan.takes * plan.steps * (1 + len(plan.cameras)), limits.FRAMES, "frames"),
        (("actors",), most_actors, limits.ACTORS_PER_FRAME - 1, "actors in a frame"),
    ):
        if amount > limit:
            raise reading.error(path, f"asks for {amount:,.0f} {noun}; the limit is {limit:,}.")


def _check_runtime(reading: CompileContext, plan: Plan, runtime: Capabilities) -> None:
    cannot = f"which the {runtime.name} runtime cannot make."
    if missing := [name for name in plan.modalities if name not in runtime.modalities]:
        raise reading.error(("modalities",), f"asks for {missing[0]}, {cannot} Leave it out.")
    if "flow" in plan.modalities and plan.step_s is None:
        problem = "asks for flow, which stills do not have. Add a `sequence` section."
        raise reading.error(("modalities",), problem)
    if plan.scene not in runtime.scenes:
        raise reading.error(("scene",), f"asks for {plan.scene}, {cannot} Choose another runtime.")
    for name in () if runtime.rain else ("rain", "fog"):
        if max(outcomes(getattr(plan.environment, name) or 0)) > 0:
            raise reading.error(("environment", name), f"asks for {name}, {cannot} Set it to 0.")
    cameras = {("camera",): plan.camera} | {("cameras", n): c for n, c in enumerate(plan.cameras)}
    for feature, field, asked in (
        ("hdri", ("environment", "hdri"), plan.hdri),
        ("backdrop", ("environment", "backdrop"), plan.backdrop),
        *(each for at, camera in cameras.items() for each in needed_features(reading, at, camera)),
    ):
        if asked and feature not in runtime.features:
            problem = f"needs a runtime with the feature {feature}; {runtime.name} has not."
            raise reading.error(field, f"{problem} Remove it, or choose another runtime.")
