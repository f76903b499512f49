"""Compile a scenario's `environment`, `ground`, `photos` and `textures`."""

from collections.abc import Sequence
from typing import Any

from nameframe_core.scenario.files import locate, read_hdri
from nameframe_core.scenario.photos import read_photos
from nameframe_core.scenario.reading import CompileContext, values_of
from nameframe_core.scenario.schema import Environment, Indoor, Room
from nameframe_core.scenario.textures import read_textures
from nameframe_core.world.draws import outcomes
from nameframe_core.world.environment.random_images import PHOTO, TEXTURE, takes_color
from nameframe_core.world.environment.weather import WEATHER
from nameframe_core.world.plan import (
    ActorPlan,
    EnvironmentPlan,
    Files,
    GroundPlan,
    IndoorPlan,
    RoomPlan,
)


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
    if room := ground and ground.room:  # its prints and posters show photographs if there are any
        shown += [room.floor, room.walls, reading.sets("photos") and PHOTO]
    drawn = {name: getattr(weather, name) for name in WEATHER}
    return {
        "environment": EnvironmentPlan(**drawn | {"fog": drawn["fog"] or None}),
        "indoor": IndoorPlan(**values_of(indoor, Indoor)) if indoor else None,
        "hdri": read_hdri(reading, hdri) if hdri else None,
        "backdrop": None if environment.backdrop == "sky" else environment.backdrop,
        "ground": ground,
        "photos": _photos(reading) if PHOTO in outcomes(shown) else None,
        "textures": read_textures(reading) if TEXTURE in outcomes(shown) else None,
    }


def _ground(reading: CompileContext) -> GroundPlan:
    ground = reading.scenario.ground
    color = ground.color if takes_color(ground.surface) else None
    if ground.room and ground.size is None:
        raise reading.error(("ground", "room"), "needs `ground.size`, which is its table's side.")
    room = RoomPlan(**values_of(ground.room, Room)) if ground.room else None
    return GroundPlan(surface=ground.surface, color=color, size=ground.size, room=room)


def _photos(reading: CompileContext) -> Files | None:
    if name := reading.scenario.photos:
        return read_photos(locate(reading, name, ("photos",), folder=True))
    reading.warn(("photos",), "names no folder, so generated patterns stand in for each `photo`.")
    return None
