"""Draw an episode's actors from the plan, and find each a place."""

import cmath
import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache

import numpy as np

from nameframe_core.dump.camera import transform
from nameframe_core.world.agents.walking import HALF_WIDTH_M
from nameframe_core.world.draws import draw, generator, is_constant, outcomes
from nameframe_core.world.models.model import Model
from nameframe_core.world.placement.collisions import CollisionIndex, Placement
from nameframe_core.world.placement.scenery import STEP_M
from nameframe_core.world.placement.specs import ActorSpec, draw_spec
from nameframe_core.world.plan import ActorPlan, Plan
from nameframe_core.world.scenes.static import StaticScene

TRIES = 60
_GROUND_ROUGHNESS_M = 0.05  # a lower ledge may reach into a scattered actor's box
_HALF_LANE_M = 2.2


def populate(
    plan: Plan,
    models: Mapping[str, Model],
    episode: int,
    first_id: int,
    index: CollisionIndex,
    scene: StaticScene,
) -> list[ActorSpec]:
    """Every actor that the episode asks for, in order of id, each with a placement or a refusal."""
    specs = draw_actors(plan, models, episode, first_id)
    places = [generator(plan.seed, episode, f"actors[{n}].place") for n in range(len(plan.actors))]
    # What is known only by its box, such as the conveyor, or the objects of an engine's level.
    boxes = [box for actor_id, box in index.placements if actor_id > len(scene.bodies)]
    # Actors with a place of their own go first, so that scattered ones cannot take it.
    in_turn = sorted(specs, key=lambda f: (f.plan.position is None, not _is_fixed(f.plan)))
    placed = [
        find_place(spec, index, places[spec.group], scene) for spec in in_turn if not spec.plan.drop
    ]
    if dropped := [spec for spec in specs if spec.plan.drop]:
        from nameframe_core.world.physics.drop import drop  # scipy is slow to load

        placed += drop(dropped, placed, boxes, scene, generator(plan.seed, episode, "drop"))
    return sorted(placed, key=lambda spec: spec.id)


def draw_actors(
    plan: Plan, models: Mapping[str, Model], episode: int, first_id: int, feed: str = ""
) -> list[ActorSpec]:
    """With `feed`, which names a length of the conveyor, they are those that it brings."""
    specs, number, moves = [], first_id, plan.step_s is not None
    for group, actors in enumerate(plan.actors):
        random = _generators(plan.seed, episode, f"{feed}actors[{group}]")
        if actors.is_fed != bool(feed):
            continue
        if actors.absent and random("absent").random() < actors.absent:
            continue
        count = draw(actors.count, random("count"))
        for own in dealt(actors, count, plan.seed, episode, f"{feed}actors[{group}]"):
            specs.append(draw_spec(number, group, own, models, random, moves, plan.photos))
            number += actors.ids
    return specs


def dealt(group: ActorPlan, count: int, seed: int, episode: int, purpose: str) -> list[ActorPlan]:
    """From shuffled decks of its catalogue. Each episode goes on about where the last one ended."""
    if not (size := len(group.catalogue)):
        return [group] * count
    first = int(episode * (min(outcomes(group.count)) + max(outcomes(group.count))) / 2)
    deck = cache(lambda number: generator(seed, number, f"{purpose}.deck").permutation(size))
    return [group.member(deck(n // size)[n % size]) for n in range(first, first + count)]


def _generators(seed: int, episode: int, prefix: str) -> Callable[[str], np.random.Generator]:
    return cache(lambda purpose: generator(seed, episode, f"{prefix}.{purpose}"))


def _is_fixed(plan: ActorPlan) -> bool:
    return plan.position is not None and is_constant(plan.position)


def place_at(place: complex, heading: complex, spec: ActorSpec, scene: StaticScene) -> Placement:
    position = np.array([place.real, place.imag, scene.height_m(place)])
    gradient = 0j if spec.walks else scene.gradient(place)
    return Placement(position, math.degrees(cmath.phase(heading)), spec.size, gradient)


def snap_to_route(place: complex, spec: ActorSpec, scene: StaticScene) -> Placement:
    """The nearest placement in a lane, or for one who walks, on a pavement."""
    if spec.walks:
        start, end, foot = scene.roads.nearest_pavement(place)
        beside = (place - foot) / max(abs(place - foot) / HALF_WIDTH_M, 1)
        return place_at(foot + beside, end - start, spec, scene)
    lane, along_m = scene.roads.nearest_lane(place, spec.size[0])
    way = lane.heading(along_m)
    return place_at(lane.at(along_m) - 1j * way * spec.keeps_right_m, way, spec, scene)


def _obstacle(
    spec: ActorSpec, placement: Placement, index: CollisionIndex, scene: StaticScene
) -> str | None:
    """What keeps an actor from standing there, if anything does."""
    plan = spec.plan
    if not plan.allow_overlap:
        room = placement.with_headway() if plan.autopilot and not spec.walks else placement
        if (blocker := index.blocker(room)) is not None:
            return f"actor {blocker}"
        scattered = bool(plan.region) and not plan.autopilot
        scenery = scene.scenery
        met = scenery.touching(placement, _GROUND_ROUGHNESS_M if scattered else STEP_M)
        if scattered and not met:
            met = scenery.enclosing(placement.position + np.array([0, 0, placement.size[2] / 2]))
            if met and (not index.cameras or any(map(scenery.enclosing, index.cameras))):
                met = set()  # a closed shell that may hold the camera is a room, and no solid
            met = met or scenery.capping(placement)
        if met:
            return f"actor {min(met)}"
        if scattered and (placement.distances_m(index.expert_line) < _HALF_LANE_M).any():
            return "the expert's lane"
    if _is_fixed(plan):
        return None
    for point in _cameras_on(spec, placement, index):
        if (blocker := index.blocker(Placement(point, 0, np.full(3, 1e-3)))) is not None:
            return f"actor {blocker}, where its camera would be"
    return "the camera" if index.holds_camera(placement) else None


def _cameras_on(spec: ActorSpec, placement: Placement, index: CollisionIndex) -> list[np.ndarray]:
    mounted = index.mounted_cameras.get(spec.plan.name, [])
    return [transform(spec.to_world(placement), point) for point in mounted]


def find_place(
    spec: ActorSpec, index: CollisionIndex, random: np.random.Generator, scene: StaticScene
) -> ActorSpec:
    plan, size = spec.plan, spec.size
    is_fixed = _is_fixed(plan) or bool(plan.path)
    for _ in range(1 if is_fixed else TRIES):
        if plan.region:
            x, y = random.uniform(*plan.region).tolist()
            position = [x, y, scene.height_m(complex(x, y))]
        else:
            position = draw(plan.position, random)
        placement = Placement(np.array(position, float), draw(plan.yaw_deg, random), size)
        if plan.region and not spec.walks:
            placement = replace(placement, gradient=scene.gradient(placement.place))
        if plan.path:
            start = spec.drawn["path"][0]
            placement = Placement(np.array(start["position"]), start["yaw_deg"], size)
        if plan.autopilot:
            placement = snap_to_route(placement.place, spec, scene)
        if (obstacle := _obstacle(spec, placement, index, scene)) is None:
            if not plan.allow_overlap:
                index.add(spec.id, placement)
            index.cameras += _cameras_on(spec, placement, index)
            return replace(spec, placement=placement)
    if is_fixed:
        return replace(spec, refusal=f"overlap: its position is taken by {obstacle}")
    refusal = f"overlap: no free place in {TRIES} tries; the last was taken by {obstacle}"
    return replace(spec, refusal=refusal)
