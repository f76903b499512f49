"""The sky as it is seen, and as it lights a surface."""

import math

import numpy as np

from nameframe_core.runtimes.builtin.layout import Sky
from nameframe_core.runtimes.builtin.vectors import (
    Vec,
    add,
    along,
    around,
    clamp,
    dot,
    floor,
    inner,
    mix,
    mul,
    scale,
)

_CLEAR_M = 80.0  # nearer than this, haze hardly greys a shadow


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
        i, j = floor(x), floor(y)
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
def haze_at(sky: Sky, distance: float) -> float:
    depth = distance * sky.haze_per_m
    return depth * distance / ((depth + 1) * (distance + _CLEAR_M))


@inner
def towards_sun(sky: Sky, outwards: float, turns: float) -> Vec:
    return around(sky.to_sun, sky.sun_radius * math.sqrt(outwards), math.tau * turns)


@inner
def _place(sky: Sky, direction: Vec) -> tuple[float, float]:
    """In the panorama, across and down, from 0 to 1."""
    across = 0.5 + (sky.heading - math.atan2(direction[1], direction[0])) / math.tau
    return across - floor(across), math.acos(min(max(direction[2], -1.0), 1.0)) / math.pi


@inner
def _look_up(image: np.ndarray, place: tuple[float, float]) -> Vec:
    height, width, _ = image.shape
    x, y, total = place[0] * width - 0.5, place[1] * height - 0.5, (0.0, 0.0, 0.0)
    for row in range(floor(y), floor(y) + 2):
        for column in range(floor(x), floor(x) + 2):
            i, j = min(max(row, 0), height - 1), column % width
            texel = (
                np.float64(image[i, j, 0]),
                np.float64(image[i, j, 1]),
                np.float64(image[i, j, 2]),
            )
            total = along(total, texel, (1 - abs(row - y)) * (1 - abs(column - x)))
    return total


@inner
def _step(sums: np.ndarray, at: int) -> float:
    return float(sums[at] - (sums[at - 1] if at else 0.0))


@inner
def _inverted(sums: np.ndarray, random: float) -> float:
    """Where a cumulative distribution reaches `random`."""
    low, high = 0, len(sums) - 1
    while low < high:
        middle = (low + high) >> 1
        low, high = (low, middle) if sums[middle] > random else (middle + 1, high)
    return float(low + min(1 - (sums[low] - random) / _step(sums, low), 0.9999))


@inner
def towards_panorama(sky: Sky, first: float, second: float) -> Vec:
    height, width = sky.chances.shape[0], sky.chances.shape[1] - 1
    y = _inverted(sky.chances[:, width], first)
    x = _inverted(sky.chances[int(y), :width], second)
    down, turn = math.pi * y / height, sky.heading + math.tau * (0.5 - x / width)
    return math.sin(down) * math.cos(turn), math.sin(down) * math.sin(turn), math.cos(down)


@inner
def panorama_density(sky: Sky, direction: Vec) -> float:
    """With which `towards_panorama` gives a direction."""
    height, width, (x, y) = sky.chances.shape[0], sky.chances.shape[1] - 1, _place(sky, direction)
    row, column = min(int(y * height), height - 1), min(int(x * width), width - 1)
    chance = _step(sky.chances[:, width], row) * _step(sky.chances[row, :width], column)
    return float(chance * width * height / (2 * math.pi**2 * math.sin(math.pi * y) + 1e-9))


@inner
def seen_sky(sky: Sky, direction: Vec) -> Vec:
    if len(sky.panorama):
        return _look_up(sky.panorama, _place(sky, direction))
    color = clear_sky(sky, direction)
    if direction[2] <= 0 or sky.clouds == 0:
        return color
    reach = 1.6 / (direction[2] + 0.12)  # to a flat layer of cloud
    x, y = direction[0] * reach + 40 * sky.to_sun[0], direction[1] * reach + 40 * sky.to_sun[1]
    thickness = value_noise(x, y) - 0.72 + 0.5 * sky.clouds
    cloud = scale(along(sky.horizon, sky.sun, 0.28), 1 - 0.9 * clamp(thickness))
    return mix(color, cloud, clamp(5 * thickness) * clamp(14 * direction[2]))


@inner
def mirrored_sky(sky: Sky, direction: Vec, roughness: float) -> Vec:
    """What a reflected ray finds. A panorama has too much detail for a few rays to blur it."""
    sharp = seen_sky(sky, direction)
    if not len(sky.panorama):
        return sharp
    return mix(sharp, _look_up(sky.blurred[0], _place(sky, direction)), clamp(4.2 * roughness) ** 3)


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
    if sky.has_hdri:
        return _look_up(sky.blurred[2], _place(sky, normal))
    low_sky = scale(sky.horizon, 0.2 * (1 - normal[2] * normal[2]))
    return add(mix(_from_below(sky), _from_above(sky), 0.5 + 0.5 * normal[2]), low_sky)


@inner
def reflected(sky: Sky, direction: Vec, roughness: float) -> Vec:
    above = clamp(0.5 + direction[2] / (0.02 + 2 * roughness))
    if len(sky.panorama):
        sharp = _look_up(sky.blurred[int(roughness > 0.55)], _place(sky, direction))
        if sky.has_hdri:
            return sharp
    else:
        sharp = clear_sky(sky, direction)
    sharp = mix(_from_below(sky), sharp, above)
    return mix(sharp, ambient(sky, direction), roughness)
