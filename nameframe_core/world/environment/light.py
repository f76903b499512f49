"""The sun and the sky at each time of day."""

import math
from dataclasses import dataclass

import numpy as np

from nameframe_core.world.models.meshes import Rgb

_WAVELENGTHS_UM = np.array([0.61, 0.55, 0.465])  # that stand for red, green and blue
_PLANCK_UM_K = 14_388
_LUMINANCE = (0.2126, 0.7152, 0.0722)


def to_rgb(values: np.ndarray) -> Rgb:
    red, green, blue = values.tolist()
    return red, green, blue


def black_body(temperature_k: float) -> np.ndarray:
    """The colour of a glowing body, at a luminance of 1. 6500 K is white."""
    own, white = (np.expm1(_PLANCK_UM_K / (_WAVELENGTHS_UM * k)) for k in (temperature_k, 6500))
    return white / own / ((white / own) @ _LUMINANCE)


@dataclass(frozen=True)
class Lamp:
    """A spot light. White that faces it shows as `color` over the square of the distance."""

    position: tuple[float, float, float]
    direction: tuple[float, float, float]
    color: Rgb
    cone_deg: float  # from its axis to where it has faded to nothing; 180 shines evenly all round
    reach_m: float  # likewise
    radius_m: float = 0.15  # sets how soft its shadows are, where light is path traced


@dataclass(frozen=True)
class Light:
    """In linear light, scaled so that a white surface that faces the sun shows as `sun`."""

    to_sun: tuple[float, float, float]
    sun: Rgb
    sun_radius_rad: float  # sets how soft shadows are
    zenith: Rgb
    horizon: Rgb
    ground: Rgb  # the albedo of what lies below the horizon, which lights things from beneath
    clouds: float
    rain: float = 0.0
    darkness: float = 0.0  # from 0 to 1: how brightly materials with the "dark" switch shine
    lamps: tuple[Lamp, ...] = ()
    fog_per_m: float = 0.0  # the extinction coefficient
    glare: float = 0.0  # from 0 to 1: how much the sun itself shows


@dataclass(frozen=True)
class TimeOfDay:
    elevation_deg: tuple[float, float]
    sun: Rgb
    zenith: Rgb
    horizon: Rgb
    darkness: float = 0.0
    glare: float = 0.0


TIMES_OF_DAY = {
    "day": TimeOfDay((35, 65), (1.15, 1.06, 0.92), (0.13, 0.28, 0.66), (0.62, 0.72, 0.84)),
    "golden": TimeOfDay((12, 22), (1.9, 1.15, 0.52), (0.14, 0.23, 0.46), (0.8, 0.62, 0.44)),
    "low_sun": TimeOfDay((3, 9), (2.6, 1.45, 0.6), (0.12, 0.19, 0.38), (0.74, 0.54, 0.4), glare=1),
    "dusk": TimeOfDay((3, 8), (0.55, 0.24, 0.12), (0.06, 0.09, 0.22), (0.4, 0.25, 0.26), 0.6),
    # At night the moon stands in for the sun.
    "night": TimeOfDay(
        (25, 60), (0.05, 0.065, 0.1), (0.004, 0.007, 0.02), (0.018, 0.024, 0.042), 1.0
    ),
}


def visibility_m(fog: float) -> float:
    """The distance at which a twentieth of the contrast is left."""
    return 30 / fog**2 if fog > 1e-6 else math.inf


def daylight(
    time_of_day: str,
    azimuth_deg: float,
    elevation_deg: float,
    clouds: float,
    ground: Rgb,
    rain: float = 0.0,
    fog: float = 0.0,
) -> Light:
    time = TIMES_OF_DAY[time_of_day]
    azimuth, elevation = math.radians(azimuth_deg), math.radians(elevation_deg)
    level = math.cos(elevation)
    clouds = max(
        clouds, min(rain * 4, 0.8 + 0.2 * rain), min(fog * 3, 0.95)
    )  # those bring their own
    overcast = clouds**3  # scattered clouds hardly dim the sun
    grey = sum(time.horizon) / 3

    def cloud_cover(clear: Rgb, under_cloud: float) -> Rgb:
        return to_rgb(clear + (under_cloud - np.array(clear)) * overcast)

    return Light(
        to_sun=(level * math.cos(azimuth), level * math.sin(azimuth), math.sin(elevation)),
        sun=cloud_cover(time.sun, 0.15 * sum(time.sun) / 3),
        sun_radius_rad=0.025 + 0.25 * overcast,
        zenith=cloud_cover(time.zenith, 0.8 * grey),
        horizon=cloud_cover(time.horizon, grey),
        ground=ground,
        clouds=clouds,
        rain=rain,
        darkness=time.darkness,
        fog_per_m=3 / visibility_m(fog),
        glare=time.glare * (1 - overcast),
    )
