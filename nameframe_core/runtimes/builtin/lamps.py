"""The light of a scene's lamps on a point."""

import math

from nameframe_core.runtimes.builtin import layout
from nameframe_core.runtimes.builtin.layout import Sky
from nameframe_core.runtimes.builtin.vectors import (
    Vec,
    add,
    clamp,
    dot,
    floor,
    inner,
    mix,
    mul,
    scale,
    sub,
    triple,
    unit,
)

SHORT_OF_LAMP = 0.99
MATT = ((1.0, 1.0, 1.0), (0.0, 0.0, 0.0), 1.0)


@inner
def highlight(normal: Vec, view: Vec, to_light: Vec, roughness: float, base: Vec) -> Vec:
    """The GGX reflection of a small light, in the units in which matt white gives 1."""
    half = unit(add(view, to_light))
    width = max(roughness, 0.12) ** 4
    bend = dot(normal, half) ** 2 * (width - 1) + 1
    facing = clamp(dot(view, half))
    strength = width / (bend * bend) / (4 * max(facing * facing, 0.1) * (roughness + 0.5))
    return scale(mix(base, (1.0, 1.0, 1.0), (1 - facing) ** 5 * (1 - roughness)), strength)


@inner
def lamp_lighting(
    sky: Sky,
    point: Vec,
    normal: Vec,
    view: Vec,
    finish: tuple[Vec, Vec, float],
    random: float,
) -> tuple[Vec, Vec, Vec, float]:
    """The unshadowed light of all lamps, and one that is sampled by its share.

    Of that one, it gives the offset, the light over its chance, and the radius.
    """
    diffuse, specular, roughness = finish
    total = chosen = own = (0.0, 0.0, 0.0)
    weights = radius = 0.0
    column, row = floor(point[0] / layout.CELL_M), floor(point[1] / layout.CELL_M)
    lamps, cell = sky.lamps, column % layout.CELLS * layout.CELLS + row % layout.CELLS
    for lamp in range(sky.cell_starts[cell], sky.cell_starts[cell + 1]):
        offset = sub(triple(lamps, lamp, 0), point)
        squared = dot(offset, offset)
        if squared >= lamps[lamp, layout.REACH] or dot(offset, normal) <= 0:
            continue
        to_lamp, cone, beam = scale(offset, 1 / math.sqrt(squared)), lamps[lamp, layout.CONE], 1.0
        if cone > -1:
            beam = clamp(1.5 * (-dot(to_lamp, triple(lamps, lamp, layout.AIM)) - cone) / (1 - cone))
        if beam == 0:
            continue
        fade = beam * beam * (1 - squared / lamps[lamp, layout.REACH])
        response = add(diffuse, highlight(normal, view, to_lamp, roughness, specular))
        light = mul(response, triple(lamps, lamp, layout.GLOW))
        light = scale(light, fade * dot(normal, to_lamp) / (squared + 3))
        weight = light[0] + light[1] + light[2] + 1e-12
        total, weights = add(total, light), weights + weight
        share = weight / weights  # what is left of `random` is as random as it was
        if random < share:
            chosen, own, random = offset, scale(light, 1 / weight), random / share
            radius = lamps[lamp, layout.RADIUS]
        else:
            random = (random - share) / (1 - share)
    return total, chosen, scale(own, weights), radius
