"""Draw a take's actors from the plan, and find each a place."""

import cmath
import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache

import numpy as np

from nameframe_core.world.agents.walking import HALF_WIDTH_M
from nameframe_core.world.draws import draw, generator, is_constant
from nameframe_core.world.models.model import Model
from nameframe_core.world.placement.collisions import Lot, Stand
from nameframe_core.world.placement.figures import Figure, draw_figure
from nameframe_core.world.placement.scenery import STEP_M
from nameframe_core.world.plan import ActorPlan, Plan
from nameframe_core.world.scenes.stage import Stage

TRIES = 60
_GROUND_ROUGHNESS_M = 0.05  # a lower ledge may reach into a scattered actor's box
_HALF_LANE_M = 2.2


def populate(
    plan: Plan, models: Mapping[str, Model], take: int, first_id: int, lot: Lot, stage: Stage
) -> list[Figure]:
    """Every actor that the take asks for, in order of id, each with a stand or a refusal."""
    figures: list[Figure] = []
    for group, actors in enumerate(plan.actors):
        random = _generators(plan.seed, take, group)
        if actors.absent and random("absent").random() < actors.absent:
            continue
        for _ in range(draw(actors.count, random("count"))):
            number, moves = first_id + len(figures), plan.step_s is not None
            figures.append(draw_figure(number, group, actors, models, random, moves, plan.photos))

    places = [generator(plan.seed, take, f"actors[{n}].place") for n in range(len(plan.actors))]
    # Actors with a place of their own go first, so that scattered ones cannot take it.
    in_turn = sorted(figures, key=lambda f: (f.plan.position is None, not _is_fixed(f.plan)))
    placed = [_place(figure, lot, places[figure.group], stage) for figure in in_turn]
    return sorted(placed, key=lambda figure: figure.id)


def _generators(seed: int, take: int, group: int) -> Callable[[str], np.random.Generator]:
    return cache(lambda purpose: generator(seed, take, f"actors[{group}].{purpose}"))


def _is_fixed(plan: ActorPlan) -> bool:
    return plan.position is not None and is_constant(plan.position)


def stand_at(place: complex, heading: complex, figure: Figure, stage: Stage) -> Stand:
    position = np.array([place.real, place.imag, stage.height_m(place)])
    return Stand(position, math.degrees(cmath.phase(heading)), figure.size)


def on_its_way(place: complex, figure: Figure, stage: Stage) -> Stand:
    """The nearest stand in a lane, or for one who walks, on a pavement."""
    if figure.walks:
        start, end, foot = stage.roads.nearest_pavement(place)
        beside = (place - foot) / max(abs(place - foot) / HALF_WIDTH_M, 1)
        return stand_at(foot + beside, end - start, figure, stage)
    lane, along_m = stage.roads.nearest_lane(place, figure.size[0])
    return stand_at(lane.at(along_m), lane.heading(along_m), figure, stage)


def _obstacle(figure: Figure, stand: Stand, lot: Lot, stage: Stage) -> str | None:
    """What keeps an actor from standing there, if anything does."""
    plan = figure.plan
    if not plan.allow_overlap:
        room = stand.with_headway() if plan.autopilot and not figure.walks else stand
        if (blocker := lot.blocker(room)) is not None:
            return f"actor {blocker}"
        scattered = bool(plan.region) and not plan.autopilot
        scenery = stage.scenery
        met = scenery.touching(stand, _GROUND_ROUGHNESS_M if scattered else STEP_M)
        if scattered and not met:
            met = scenery.enclosing(stand.position + np.array([0, 0, stand.size[2] / 2]))
            if met and (not lot.cameras or any(map(scenery.enclosing, lot.cameras))):
                met = set()  # a closed shell that may hold the camera is a room, and no solid
            met = met or scenery.capping(stand)
        if met:
            return f"actor {min(met)}"
        if scattered and (stand.distances_m(lot.expert_line) < _HALF_LANE_M).any():
            return "the expert's lane"
    return "the camera" if not _is_fixed(plan) and lot.holds_camera(stand) else None


def _place(figure: Figure, lot: Lot, random: np.random.Generator, stage: Stage) -> Figure:
    plan, size = figure.plan, figure.size
    for _ in range(1 if _is_fixed(plan) else TRIES):
        if plan.region:
            x, y = random.uniform(*plan.region).tolist()
            position = [x, y, stage.height_m(complex(x, y))]
        else:
            position = draw(plan.position, random)
        stand = Stand(np.array(position, float), draw(plan.yaw_deg, random), size)
        if plan.autopilot:
            stand = on_its_way(stand.place, figure, stage)
        if (obstacle := _obstacle(figure, stand, lot, stage)) is None:
            if not plan.allow_overlap:
                lot.add(figure.id, stand)
            return replace(figure, stand=stand)
    if _is_fixed(plan):
        return replace(figure, refusal=f"overlap: its position is taken by {obstacle}")
    refusal = f"overlap: no free place in {TRIES} tries; the last was taken by {obstacle}"
    return replace(figure, refusal=refusal)
