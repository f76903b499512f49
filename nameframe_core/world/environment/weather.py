"""The weather of one episode: its drawn values, and the light that they give."""

from dataclasses import replace
from typing import Any

import numpy as np

from nameframe_core.world.draws import draw, generator
from nameframe_core.world.environment.light import TIMES_OF_DAY, Lamp, Light, daylight, to_rgb
from nameframe_core.world.models.meshes import Rgb
from nameframe_core.world.plan import EnvironmentPlan

WEATHER = tuple(EnvironmentPlan.model_fields)
_SKY_GLOW = (0.03, 0.022, 0.016)  # the lamps' own light, which the air gives back


def draw_weather(plan: EnvironmentPlan, seed: int, episode: int) -> dict[str, Any]:
    values = {name: draw(drawn, generator(seed, episode, name)) for name, drawn in plan}
    if values["sun_elevation_deg"] is None:
        usual = {"uniform": TIMES_OF_DAY[values["time_of_day"]].elevation_deg}
        values["sun_elevation_deg"] = draw(usual, generator(seed, episode, "sun_elevation_deg"))
    return {name: value for name, value in values.items() if value is not None}


def light_of(weather: dict[str, Any], albedo: Rgb, lamps: list[Lamp]) -> Light:
    """The lamps shine as brightly as it is dark."""
    sky = ("time_of_day", "sun_azimuth_deg", "sun_elevation_deg", "clouds")
    time_of_day, azimuth, elevation, clouds = (weather[name] for name in sky)
    light = daylight(
        time_of_day, azimuth, elevation, clouds, albedo, weather["rain"], weather.get("fog", 0)
    )
    if not (share := light.darkness):
        return light
    dimmed = (replace(lamp, color=to_rgb(np.multiply(lamp.color, share))) for lamp in lamps)
    glow = np.multiply(_SKY_GLOW, share * bool(lamps))
    zenith, horizon = to_rgb(0.4 * glow + light.zenith), to_rgb(glow + light.horizon)
    return replace(light, lamps=tuple(dimmed), zenith=zenith, horizon=horizon)


def needs_headlights(weather: dict[str, Any]) -> bool:
    is_murky = max(weather["rain"], weather.get("fog", 0)) >= 0.5
    return TIMES_OF_DAY[weather["time_of_day"]].darkness > 0 or is_murky
