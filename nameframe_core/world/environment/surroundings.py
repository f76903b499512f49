"""What a scenario puts round its scene for one episode: a room's lights, a backdrop or an HDRI."""

import cmath
import math
from dataclasses import replace
from typing import Any

import numpy as np

from nameframe_core.world.draws import draw, generator
from nameframe_core.world.environment.light import Lamp, Light, black_body, to_rgb
from nameframe_core.world.environment.random_images import IMAGE_KINDS, RandomImage
from nameframe_core.world.environment.weather import WEATHER
from nameframe_core.world.plan import IndoorPlan, Plan
from nameframe_core.world.scenes.static import StaticScene
from nameframe_core.world.snapshot import Snapshot

_LIGHT_IN_ALL = 1.25  # on the floor: about as much as by day
_LAMP_ELEVATION_DEG = (25, 85)


class Surroundings:
    def __init__(self, plan: Plan, episode: int, scene: StaticScene) -> None:
        self._plan, self._facts = plan, dict[str, Any]()
        self._room: Light | None = None
        self._backdrop: RandomImage | None = None
        if plan.indoor:
            self._facts = _draw_room(plan.indoor, plan.seed, episode)
            self._room = _room_light(self._facts, scene)
        if plan.backdrop:
            random = generator(plan.seed, episode, "backdrop")
            kind = self._facts["backdrop"] = draw(plan.backdrop, random)
            if kind in IMAGE_KINDS:
                self._backdrop = RandomImage.drawn(kind, plan.photos, random)
                self._facts["backdrop_picture"] = self._backdrop.record

    def around(self, snapshot: Snapshot, drawn: dict[str, Any]) -> Snapshot:
        """`drawn` is what else the frame must record."""
        hdri, view, facts = self._plan.hdri, snapshot.view, snapshot.environment
        if self._room:
            facts = {name: value for name, value in facts.items() if name not in WEATHER}
        return replace(
            snapshot,
            light=self._room or snapshot.light,
            hdri=hdri.folder / hdri.names[0] if hdri else None,
            backdrop=self._backdrop.pixels(view.width, view.height) if self._backdrop else None,
            environment=facts | self._facts | drawn,
        )


def _draw_room(plan: IndoorPlan, seed: int, episode: int) -> dict[str, Any]:
    def random(purpose: str) -> np.random.Generator:
        return generator(seed, episode, f"indoor.{purpose}")

    place, warmth = random("place"), random("temperature_k")
    weights = np.sort(place.uniform(0.2, 1, draw(plan.lamps, random("lamps"))))[::-1]
    lamps = [
        {
            "azimuth_deg": place.uniform(0, 360),
            "elevation_deg": place.uniform(*_LAMP_ELEVATION_DEG),
            "temperature_k": draw(plan.temperature_k, warmth),
            "share": float(weight / weights.sum()),
        }
        for weight in weights
    ]
    return {
        "time_of_day": "indoor",
        "lamps": lamps,
        "fill": draw(plan.fill, random("fill")),
        "ceiling": draw(plan.ceiling, random("ceiling")),
    }


def _room_light(room: dict[str, Any], scene: StaticScene) -> Light:
    """The strongest lamp is broad and far, like a window. The others hang from the ceiling."""
    ways, colors = [], []
    for lamp in room["lamps"]:
        elevation = math.radians(lamp["elevation_deg"])
        level = cmath.rect(math.cos(elevation), math.radians(lamp["azimuth_deg"]))
        ways.append(np.array([level.real, level.imag, math.sin(elevation)]))
        colors.append(_LIGHT_IN_ALL * lamp["share"] * black_body(lamp["temperature_k"]))
    direct, lamps = 1 - room["fill"], []
    for way, color in zip(ways[1:], colors[1:], strict=True):
        distance = room["ceiling"] / way[2]
        # A lamp's light falls off as if it stood a little farther away than it does.
        power = to_rgb(color * direct * (distance**2 + 3))
        lamps.append(
            Lamp(to_rgb(way * distance), to_rgb(-way), power, 180, 6 * distance, 0.12 * distance)
        )
    fill = np.sum(colors, axis=0) * room["fill"]
    if scene.walls:  # a quarter of it comes off them, in their colour
        fill = fill * (3 + np.add(scene.walls, 0.05) / (np.mean(scene.walls) + 0.05)) / 4
    walls = to_rgb(fill)
    return Light(
        to_sun=to_rgb(ways[0]),
        sun=to_rgb(colors[0] * direct),
        sun_radius_rad=0.15,
        zenith=walls,
        horizon=walls,
        ground=scene.albedo,
        clouds=0.0,
        lamps=tuple(lamps),
    )
