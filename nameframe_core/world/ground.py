"""The `ground` scene: a level plain that reaches the horizon, with actors standing on it."""

from collections.abc import Mapping
from functools import cache

import numpy as np

from nameframe_core.dump.records import ObjectClass
from nameframe_core.world.draws import draw, generator
from nameframe_core.world.meshes import Mesh
from nameframe_core.world.models import Model
from nameframe_core.world.plan import Plan
from nameframe_core.world.shapes import rectangle
from nameframe_core.world.stage import Scenery, Stage, to_tint
from nameframe_core.world.surfaces import SURFACES, surface_material

CLASSES = (
    ObjectClass(name="ground", kind="stuff", color=(128, 64, 128)),
    ObjectClass(name="sky", kind="stuff", color=(70, 130, 180)),
)
_SIDE_M = 8192.0
_PATTERN_M = 4.0


@cache
def plain(surface: str) -> Mesh:
    east, north, _ = np.eye(3) * _SIDE_M
    return rectangle(np.zeros(3), east, north, surface_material(surface), _SIDE_M / _PATTERN_M)


def stage(plan: Plan, models: Mapping[str, Model], take: int) -> Stage:
    assert plan.ground
    surface = draw(plan.ground.surface, generator(plan.seed, take, "ground_surface"))
    asked = list(SURFACES[surface].color) if plan.ground.color is None else plan.ground.color
    color = draw(asked, generator(plan.seed, take, "ground_color"))
    scenery = Scenery()
    scenery.add("ground", plain(surface), color=color)
    drawn = {"ground_surface": surface, "ground_color": color}
    return Stage(tuple(scenery.bodies), to_tint(color), drawn=drawn)
