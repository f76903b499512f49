"""The sky as it is seen, and as it lights a surface."""

import math

from nameframe_core.runtimes.builtin.layout import Sky
from nameframe_core.runtimes.builtin.vectors import (
    Vec,
    add,
    along,
    clamp,
    dot,
    inner,
    mix,
    mul,
    scale,
)


@inner
def _lattice(x: int, y: int) -> float:
    bits = (x * 374761393 + y * 668265263) & 0x7FFFFFFF
    bits = ((bits ^ bits >> 13) * 1274126177) & 0x7FFFFFFF
    return ((bits ^ bits >> 16) & 0xFFFF) / 0xFFFF


@inner
def value_noise(x: float, y: float) -> float:
    """From 0 to 1, in patches about a unit across: the shapes of clouds and puddles."""
    total, weight = 0.0, 0.5
    for _ in range(5):
        i, j = math.floor(x), math.floor(y)
        s, t = x - i, y - j
        s, t = s * s * (3 - 2 * s), t * t * (3 - 2 * t)
        south = _lattice(i, j) * (1 - s) + _lattice(i + 1, j) * s
        north = _lattice(i, j + 1) * (1 - s) + _lattice(i + 1, j + 1) * s
        total += weight * (south * (1 - t) + north * t)
        x, y, weight = 1.6 * x + 1.2 * y, 1.6 * y - 1.2 * x, weight * 0.52
    return total


@inner
def clear_sky(sky: Sky, direction: Vec) -> Vec:
    low = 1 - clamp(direction[2])
    low *= low
    glow = clamp(dot(direction, sky.to_sun)) ** 8
    return along(mix(sky.zenith, sky.horizon, low * low * low), sky.sun, 0.12 * glow)


@inner
def seen_sky(sky: Sky, direction: Vec) -> Vec:
    color = clear_sky(sky, direction)
    if direction[2] <= 0 or sky.clouds == 0:
        return color
    reach = 1.6 / (direction[2] + 0.12)  # to a flat layer of cloud
    x, y = direction[0] * reach + 40 * sky.to_sun[0], direction[1] * reach + 40 * sky.to_sun[1]
    thickness = value_noise(x, y) - 0.72 + 0.5 * sky.clouds
    cloud = scale(along(sky.horizon, sky.sun, 0.28), 1 - 0.9 * clamp(thickness))
    return mix(color, cloud, clamp(5 * thickness) * clamp(14 * direction[2]))


@inner
def _from_above(sky: Sky) -> Vec:
    # The sun's share is what sunlit surroundings throw back, which keeps shade from being blue.
    return along(scale(add(sky.zenith, sky.horizon), 0.34), sky.sun, 0.08)


@inner
def _from_below(sky: Sky) -> Vec:
    return mul(sky.ground, along(_from_above(sky), sky.sun, 0.7 * sky.to_sun[2]))


@inner
def ambient(sky: Sky, normal: Vec) -> Vec:
    """The light on a surface that nothing shades, from all but the sun."""
    low_sky = scale(sky.horizon, 0.2 * (1 - normal[2] * normal[2]))
    return add(mix(_from_below(sky), _from_above(sky), 0.5 + 0.5 * normal[2]), low_sky)


@inner
def reflected(sky: Sky, direction: Vec, roughness: float) -> Vec:
    above = clamp(0.5 + direction[2] / (0.02 + 2 * roughness))
    sharp = mix(_from_below(sky), clear_sky(sky, direction), above)
    return mix(sharp, ambient(sky, direction), roughness)
