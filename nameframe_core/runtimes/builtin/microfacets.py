"""GGX microfacets: how they reflect, and how clear materials bend a ray."""

import math
from functools import cache

import numpy as np

from nameframe_core.runtimes.builtin import layout
from nameframe_core.runtimes.builtin.layout import MaterialBuffers
from nameframe_core.runtimes.builtin.surfaces import Surface
from nameframe_core.runtimes.builtin.vectors import (
    Vec,
    add,
    along,
    around,
    clamp,
    dot,
    inner,
    scale,
    unit,
)

_STEPS = 32


@cache
def albedo_table() -> np.ndarray:
    """By roughness and by the root of the view's cosine: Schlick's two terms, over a lobe."""
    steps, draws = np.linspace(0, 1, _STEPS), np.arange(512) + 0.5
    width, cosine = (steps**2).clip(1e-3)[:, None, None], (steps**2).clip(1e-3)[:, None]
    sine = np.sqrt(1 - cosine**2)
    length = np.hypot(width * sine, cosine)
    up = (1 - draws / len(draws)) * (1 + cosine / length) - cosine / length
    level, angle = np.sqrt((1 - up**2).clip(0)), math.tau * 0.6180339887 * draws
    x, y = width * (level * np.cos(angle) + width * sine / length), width * level * np.sin(angle)
    z = up + cosine / length
    x, z = (x, z) / np.sqrt(x * x + y * y + z * z)
    facing = x * sine + z * cosine
    rising = (2 * facing * z - cosine).clip(0)
    own, its = (np.sqrt(width**2 + (1 - width**2) * c * c) for c in (cosine, rising))
    unmasked, edge = rising * (cosine + own) / (rising * own + cosine * its), (1 - facing) ** 5
    return np.stack([(unmasked * (1 - edge)).mean(axis=2), (unmasked * edge).mean(axis=2)], axis=2)


@inner
def lobe_albedo(table: np.ndarray, roughness: float, cosine: float) -> tuple[float, float]:
    y, x = clamp(roughness) * (_STEPS - 1.001), math.sqrt(clamp(cosine)) * (_STEPS - 1.001)
    head_on = edge = 0.0
    for row in range(int(y), int(y) + 2):
        for column in range(int(x), int(x) + 2):
            weight = (1 - abs(row - y)) * (1 - abs(column - x))
            head_on += weight * table[row, column, 0]
            edge += weight * table[row, column, 1]
    return head_on, edge


@inner
def lobe(normal: Vec, view: Vec, way: Vec, width: float) -> tuple[float, float, float]:
    """Its value times the cosine; the density with which `visible_facet` leads that way; and the
    weight of the reflectance at the edge. `width` is the square of the roughness."""
    half, squared = unit(add(view, way)), width * width
    seen, lit, upright = dot(normal, view), dot(normal, way), dot(normal, half)
    bend = upright * upright * (squared - 1) + 1
    density = squared / (math.tau * bend * bend)
    own = math.sqrt(squared + (1 - squared) * seen * seen)
    its = math.sqrt(squared + (1 - squared) * lit * lit)
    edge = 1 - clamp(dot(view, half))
    return density * lit / (lit * own + seen * its), density / (seen + own), edge**5


@inner
def visible_facet(normal: Vec, view: Vec, width: float, randoms: tuple[float, float]) -> Vec:
    """The normal of a facet that the view meets, by Dupuy and Benyoub's spherical caps."""
    stretched = unit(along(scale(view, width), normal, (1 - width) * dot(view, normal)))
    cosine = dot(stretched, normal)
    up = (1 - randoms[0]) * (1 + cosine) - cosine
    level = scale(around(normal, 1.0, math.tau * randoms[1]), math.sqrt(clamp(1 - up * up)))
    half = add(along(level, normal, up), stretched)
    return unit(along(scale(half, width), normal, (1 - width) * dot(half, normal)))


@inner
def facing(normal: Vec, view: Vec) -> Vec:
    """A smoothed or mapped normal can face away from the view. This one just does not."""
    cosine = dot(normal, view)
    return normal if cosine > 0.02 else unit(along(normal, view, 0.021 - cosine))


@inner
def mirrored(direction: Vec, normal: Vec) -> Vec:
    return along(direction, normal, 2 * clamp(-dot(normal, direction)))


@inner
def above(direction: Vec, flat: Vec) -> Vec:
    """Turned back, if it points into the surface."""
    return along(direction, flat, 2 * max(-dot(direction, flat), 0.0))


@inner
def transmitted(
    buffers: MaterialBuffers, surface: Surface, direction: Vec, facet: Vec, is_leaving: bool
) -> tuple[Vec, Vec, float]:
    """The way through a clear surface, its tint, and the share that is reflected instead."""
    index, color = buffers.materials[surface.material, layout.IOR], surface.color
    ratio, cosine = index if is_leaving else 1 / index, clamp(-dot(direction, facet))
    beyond = math.sqrt(clamp(1 - ratio * ratio * (1 - cosine * cosine)))
    across = (ratio * cosine - beyond) / (ratio * cosine + beyond + 1e-12)
    upright = (cosine - ratio * beyond) / (cosine + ratio * beyond + 1e-12)
    if buffers.materials[surface.material, layout.SOLID]:
        way = along(scale(direction, ratio), facet, ratio * cosine - beyond)
        color = math.sqrt(color[0]), math.sqrt(color[1]), math.sqrt(color[2])  # once in, once out
    else:  # a thin wall lets through the mirror image of what it would reflect
        way, normal = mirrored(direction, facet), facing(surface.normal, scale(direction, -1.0))
        way = along(way, normal, -2 * dot(way, normal))
    way = unit(above(way, scale(surface.flat, -1.0)))
    return way, color, (across * across + upright * upright) / 2 if beyond else 1.0
