"""Compile a scenario's `environment`, `ground` and `photos`."""

from collections.abc import Sequence
from typing import Any

from nameframe_core.scenario.files import locate, read_hdri
from nameframe_core.scenario.photos import read_photos
from nameframe_core.scenario.reading import CompileContext, values_of
from nameframe_core.scenario.schema import Environment, Indoor
from nameframe_core.world.draws import outcomes
from nameframe_core.world.environment.random_images import PHOTO, takes_color
from nameframe_core.world.environment.weather import WEATHER
from nameframe_core.world.plan import ActorPlan, EnvironmentPlan, Files, GroundPlan, IndoorPlan


def compile_surroundings(
    reading: CompileContext, scene: str, actors: Sequence[ActorPlan]
) -> dict[str, Any]:
    """The plan's fields for them."""
    environment = reading.scenario.environment
    indoor = environment.indoor if scene == "ground" else None
    weather = Environment() if indoor else environment
    hdri = None if indoor else environment.hdri
    ground = _ground(reading) if scene == "ground" else None
    shown = [environment.backdrop, ground and ground.surface, *(a.surface for a in actors)]
    return {
        "environment": EnvironmentPlan(**{name: getattr(weather, name) for name in WEATHER}),
        "indoor": IndoorPlan(**values_of(indoor, Indoor)) if indoor else None,
        "hdri": read_hdri(reading, hdri) if hdri else None,
        "backdrop": None if environment.backdrop == "sky" else environment.backdrop,
        "ground": ground,
        "photos": _photos(reading) if PHOTO in outcomes(shown) else None,
    }


def _ground(reading: CompileContext) -> GroundPlan:
    ground = reading.scenario.ground
    color = ground.color if takes_color(ground.surface) else None
    return GroundPlan(surface=ground.surface, color=color, size=ground.size)


def _photos(reading: CompileContext) -> Files | None:
    if name := reading.scenario.photos:
        return read_photos(locate(reading, name, ("photos",), folder=True))
    reading.warn(("photos",), "names no folder, so generated patterns stand in for each `photo`.")
    return None
