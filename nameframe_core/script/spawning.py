"""Add a group of actors to a running world, as a scenario's `actors` would at its start."""

from collections.abc import Mapping
from dataclasses import replace

from nameframe_core.base.errors import InputError
from nameframe_core.dump.colors import class_color
from nameframe_core.dump.records import ObjectClass
from nameframe_core.script.actors import free_placement
from nameframe_core.script.arguments import Point, SpawnPoint
from nameframe_core.world.draws import draw
from nameframe_core.world.models.model import Model
from nameframe_core.world.motion import Motion
from nameframe_core.world.placement.actors import dealt, find_place, snap_to_route
from nameframe_core.world.placement.specs import ActorSpec, draw_spec
from nameframe_core.world.plan import ActorPlan, Plan
from nameframe_core.world.simulation import Simulation


def spawn_group(
    simulation: Simulation,
    plan: Plan,
    models: Mapping[str, Model],
    at: SpawnPoint | Point | None,
    yaw_deg: float | None,
    target: int | None,
) -> list[ActorSpec]:
    """The plan's last group, each placed or refused. A `drop` falls into or onto `target`."""
    group = plan.actors[-1]
    classes = _with_classes(simulation.plan.classes, group, plan.classes)
    first_id = simulation.new_id()
    random = simulation.random(f"spawn.{first_id}")
    is_absent = group.absent and random.random() < group.absent
    specs = []
    count = 0 if is_absent else draw(group.count, random)
    for number, own in enumerate(dealt(group, count, simulation.plan.seed, first_id, "spawn")):
        actor_id = simulation.new_id() if number else first_id
        specs.append(draw_spec(actor_id, 0, own, models, lambda _: random))
        for _ in range(group.ids - 1):  # for the parts of an assembly
            simulation.new_id()
    if group.drop:
        specs = _dropped(simulation, specs, target)
    elif at is None:
        index = simulation.collision_index()
        specs = [find_place(spec, index, random, simulation.scene) for spec in specs]
    else:
        specs = [_put(simulation, spec, at, yaw_deg or 0) for spec in specs]
    for spec in (spec for spec in specs if spec.placement):
        simulation.plan = simulation.plan.model_copy(update={"classes": classes})
        simulation.add(spec)
        state = simulation.actors[spec.id]
        if state.motion:
            state.motion = _starting_at(simulation.time_s, state.motion)
    return specs


def _starting_at(start_s: float, motion: Motion) -> Motion:
    return lambda time_s: motion(time_s - start_s)


def _put(
    simulation: Simulation, spec: ActorSpec, at: SpawnPoint | Point, yaw_deg: float
) -> ActorSpec:
    placement = free_placement(simulation, spec, at, yaw_deg)
    if spec.plan.autopilot:
        lane = snap_to_route(placement.place, spec, simulation.scene)
        placement = free_placement(simulation, spec, lane.position, lane.yaw_deg)
    return replace(spec, placement=placement)


def _dropped(simulation: Simulation, specs: list[ActorSpec], target: int | None) -> list[ActorSpec]:
    from nameframe_core.world.physics.drop import drop  # scipy is slow to load

    if target and simulation.actors[target].motion:
        raise InputError("drop names an actor that is moving. Drop them first, onto one at rest.")
    name = specs[0].plan.drop.target if specs and specs[0].plan.drop else None
    others = [
        replace(
            state.spec,
            placement=state.placement,
            plan=state.spec.plan.model_copy(update={"name": name if number == target else None}),
        )
        for number, state in simulation.actors.items()
        if not state.motion
    ]
    random = simulation.random(f"drop.{specs[0].id if specs else 0}")
    return sorted(drop(specs, others, (), simulation.scene, random), key=lambda spec: spec.id)


def _with_classes(
    known: tuple[ObjectClass, ...], group: ActorPlan, compiled: tuple[ObjectClass, ...]
) -> tuple[ObjectClass, ...]:
    classes = {each.name.lower(): each for each in known}
    names = group.parts or [member.class_name for member in group.members]
    for new in (each for each in compiled if each.name in names):
        old = classes.get(new.name.lower())
        if old and (old.kind, old.name) != (new.kind, new.name):
            raise InputError(f'The scene has a class "{old.name}". Give another `class_name`.')
        if old and old.keypoints and new.keypoints and old.keypoints.names != new.keypoints.names:
            raise InputError(f"keypoints differ from the earlier ones of {old.name}. List those.")
        old = old or new.model_copy(update={"color": class_color(len(classes))})
        keypoints = old.keypoints or new.keypoints
        classes[new.name.lower()] = old.model_copy(update={"keypoints": keypoints})
    return tuple(classes.values())
