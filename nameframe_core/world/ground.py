"""The `ground` scene: a level plain that reaches the horizon, with actors standing on it."""

from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

import numpy as np

from nameframe_core.dump.colors import identity_color
from nameframe_core.dump.records import Actor, ObjectClass
from nameframe_core.world.actors import populate, to_tint
from nameframe_core.world.cameras import CameraTake
from nameframe_core.world.draws import Drawn, draw, generator
from nameframe_core.world.light import TIMES_OF_DAY, daylight
from nameframe_core.world.meshes import Mesh
from nameframe_core.world.models import Model
from nameframe_core.world.plan import Plan
from nameframe_core.world.shapes import rectangle
from nameframe_core.world.snapshot import Body, Snapshot
from nameframe_core.world.surfaces import SURFACES, surface_material

CLASSES = (
    ObjectClass(name="ground", kind="stuff", color=(128, 64, 128)),
    ObjectClass(name="sky", kind="stuff", color=(70, 130, 180)),
)
_SIDE_M = 8192.0
_PATTERN_M = 4.0
_GROUND = Actor.model_validate({"id": 1, "class": "ground", "color": identity_color(1)})


@cache
def _plain(surface: str) -> Mesh:
    east, north, _ = np.eye(3) * _SIDE_M
    return rectangle(np.zeros(3), east, north, surface_material(surface), _SIDE_M / _PATTERN_M)


def _environment(plan: Plan, take: int) -> dict[str, Any]:
    def value(name: str, drawn: Drawn, otherwise: Drawn = None) -> Any:
        return draw(otherwise if drawn is None else drawn, generator(plan.seed, take, name))

    values = {name: value(name, drawn) for name, drawn in plan.environment}
    usual = {"uniform": TIMES_OF_DAY[values["time_of_day"]].elevation_deg}
    surface = value("ground_surface", plan.ground.surface)
    return values | {
        "sun_elevation_deg": value("sun_elevation_deg", plan.environment.sun_elevation_deg, usual),
        "ground_surface": surface,
        "ground_color": value("ground_color", plan.ground.color, list(SURFACES[surface].color)),
    }


def snapshots(
    plan: Plan, models: Mapping[str, Model], take: int, first_step: int = 0
) -> Iterator[Snapshot]:
    """The recorded steps of one take."""
    environment = _environment(plan, take)
    tint = to_tint(environment["ground_color"])
    ground = Body(_GROUND, False, _plain(environment["ground_surface"]), np.eye(4), tint)
    sky = ("time_of_day", "sun_azimuth_deg", "sun_elevation_deg", "clouds")
    time_of_day, azimuth, elevation, clouds = (environment[name] for name in sky)
    light = daylight(time_of_day, azimuth, elevation, clouds, tint)
    camera = CameraTake.drawn(plan.camera, plan.seed, take)
    figures = populate(plan, models, take, _GROUND.id + 1, camera.keys[0, 0])
    for step in range(first_step, plan.steps):
        time_s = round(step * plan.stride * (plan.step_s or 0), 9)
        bodies = [figure.body(time_s) if figure.stand else None for figure in figures]
        yield Snapshot(
            take=take,
            step=step,
            time_s=time_s if plan.step_s else None,
            view=camera.view(time_s),
            light=light,
            bodies=(ground, *filter(None, bodies)),
            environment=environment | {"fov_deg": camera.fov_deg, "roll_deg": camera.roll_deg},
            spawns=tuple(f.spawn(body) for f, body in zip(figures, bodies, strict=True)),
        )
