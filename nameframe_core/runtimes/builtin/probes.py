"""The kernels that probe shadows and ambient occlusion, once for each block of 2 x 2 pixels."""

import math

import numpy as np

from nameframe_core.runtimes.builtin.coverage import ALL
from nameframe_core.runtimes.builtin.fragments import fragment_hit, fragment_samples
from nameframe_core.runtimes.builtin.lamps import MATT, SHORT_OF_LAMP, lamp_lighting
from nameframe_core.runtimes.builtin.layout import (
    CameraRays,
    Effort,
    Geometry,
    MaterialBuffers,
    Sky,
)
from nameframe_core.runtimes.builtin.pixels import dither, fraction, load, pixel_angle, store
from nameframe_core.runtimes.builtin.rays import light_through
from nameframe_core.runtimes.builtin.shading import openness_at
from nameframe_core.runtimes.builtin.sky import towards_sun
from nameframe_core.runtimes.builtin.surfaces import LIFT, shadow_start, surface_normals
from nameframe_core.runtimes.builtin.vectors import (
    BLACK,
    Vec,
    add,
    along,
    clamp,
    dot,
    inner,
    scale,
    sub,
    summed,
)

# A probe's point counts from the camera. Three sets of values follow, each made from the last.
_POINT, _FLAT, _NORMAL, _FIRST, _REFINED, _SMOOTHED, CHANNELS = 0, 3, 6, 9, 13, 17, 21
# A light's visibility is -1 where it is behind the surface. The last value is the penumbra's width
# in pixels: of a ray that was stopped, and then of the shadow's edge nearby, or 0 if there is none.
SUN, LAMPS, _SKY, _PENUMBRA = range(4)
_SOFT_PX = 3.0  # a wider penumbra is interpolated between probes


@inner
def _alike(
    probes: np.ndarray, row: int, column: int, point: Vec, normal: Vec, per_m: float
) -> float:
    """From 0 to 1: how surely a probe lies on the same smooth surface as a point."""
    off_plane = abs(dot(normal, sub(load(probes, row, column, _POINT), point))) * per_m
    agreement = dot(normal, load(probes, row, column, _NORMAL))
    return clamp(1.3 - 0.6 * off_plane) * clamp(5 * agreement - 3.8)


@inner
def sees(
    scene: Geometry,
    buffers: MaterialBuffers,
    sky: Sky,
    source: int,
    start: Vec,
    normal: Vec,
    randoms: tuple[float, float],
    stack: np.ndarray,
) -> tuple[float, float]:
    """The visibility of the sun or a lamp by one ray, and the distance to what stops it."""
    if source == SUN:
        way, limit = towards_sun(sky, randoms[0], randoms[1]), np.inf
    else:
        way, limit = lamp_lighting(sky, start, normal, normal, MATT, randoms[0])[1], SHORT_OF_LAMP
    return light_through(scene, buffers, start, way, limit, stack) if dot(way, way) else (-1.0, 0.0)


@inner
def probe(
    row: int,
    column: int,
    stack: np.ndarray,
    scene: Geometry,
    buffers: MaterialBuffers,
    camera: CameraRays,
    sky: Sky,
    fragments: np.ndarray,
    probes: np.ndarray,
) -> None:
    """One ray each to the sun, a lamp and the sky."""
    first, y, x = np.int64(0), 2 * row, 2 * column
    bits, place = fragment_samples(fragments, first, y, x)
    place = (0.9, 0.9) if bits == ALL else place  # the middle of the block
    ray, hit = fragment_hit(scene, camera, fragments, first, y, x, place, 1e-4)
    if hit[1] < 0:
        probes[row, column] = 0
        return
    flat, normal, _ = surface_normals(scene, buffers, hit, ray)
    offset, (a, b) = along(scale(ray, hit[0]), flat, LIFT * hit[0]), dither(column, row)
    point, pair, pixel_m = (
        add(camera.origin, offset),
        (fraction(a), fraction(b)),
        pixel_angle(camera) * hit[0],
    )
    store(probes, row, column, _POINT, offset)
    store(probes, row, column, _FLAT, flat)
    store(probes, row, column, _NORMAL, normal)
    start, own = shadow_start(point, flat, normal, pixel_m), probes[row, column]
    slant = min(-1.5 * dot(ray, flat), 1.0)
    for source in range(2):
        seen, far = -1.0, 0.0
        if len(sky.lamps) if source else summed(sky.sun) * dot(normal, sky.to_sun) > 0:
            seen, far = sees(scene, buffers, sky, source, start, normal, pair, stack)
        own[_FIRST + source] = seen
        if source == SUN:
            own[_FIRST + _PENUMBRA] = min(2 * far * sky.sun_radius * slant / pixel_m, 24.0)
    own[_FIRST + _SKY] = openness_at(scene, buffers, point, flat, hit[0], pair, stack)


@inner
def refine(
    row: int,
    column: int,
    stack: np.ndarray,
    scene: Geometry,
    buffers: MaterialBuffers,
    camera: CameraRays,
    sky: Sky,
    effort: Effort,
    probes: np.ndarray,
) -> None:
    """More rays in a wide penumbra, and where few neighbours share the sky's light."""
    (height, width, _), own = probes.shape, probes[row, column]
    offset, normal = load(probes, row, column, _POINT), load(probes, row, column, _NORMAL)
    far = math.sqrt(dot(offset, offset))
    if not far:
        return
    pixel_m, sun = pixel_angle(camera) * far, np.float64(own[_FIRST + SUN])
    weights = openness = squares = penumbra = stopped = 0.0
    is_mixed = False
    for j in range(max(row - 1, 0), min(row + 2, height)):
        for i in range(max(column - 1, 0), min(column + 2, width)):
            weight, other = _alike(probes, j, i, offset, normal, 1 / pixel_m), probes[j, i]
            weights, openness = weights + weight, openness + weight * other[_FIRST + _SKY]
            squares += weight * other[_FIRST + _SKY] ** 2
            is_mixed |= (weight > 0) & (other[_FIRST + SUN] >= 0) & (other[_FIRST + SUN] != sun)
            weight *= other[_FIRST + SUN] == 0
            stopped, penumbra = stopped + weight, penumbra + weight * other[_FIRST + _PENUMBRA]
    penumbra = max(penumbra / (stopped + 1e-9), 0.01) if is_mixed and sun >= 0 else 0.0
    point, flat, (a, b) = (
        add(camera.origin, offset),
        load(probes, row, column, _FLAT),
        dither(column, row),
    )
    if penumbra > _SOFT_PX:
        start, rays = shadow_start(point, flat, normal, pixel_m), effort.soft_rays
        for n in range(1, rays):
            pair = fraction(a + n / rays), fraction(b + n * 0.618034)
            sun += sees(scene, buffers, sky, np.int64(SUN), start, normal, pair, stack)[0]
        sun /= rays
    spread = math.sqrt(max(squares / weights - (openness / weights) ** 2, 0.0)) + 0.05 * max(
        6 - weights, 0.0
    )
    rays, openness = (
        max(round(effort.sky_rays * min(4 * spread, 1.0)), 1),
        np.float64(own[_FIRST + _SKY]),
    )
    for n in range(1, rays):
        pair = fraction(a + n / rays), fraction(b + n * 0.618034)
        openness += openness_at(scene, buffers, point, flat, far, pair, stack)
    own[_REFINED + SUN], own[_REFINED + _SKY] = sun, openness / rays
    own[_REFINED + _PENUMBRA] = penumbra


@inner
def smooth(
    row: int, column: int, stack: np.ndarray, camera: CameraRays, probes: np.ndarray
) -> None:
    (height, width, _), own = probes.shape, probes[row, column]
    offset, normal = load(probes, row, column, _POINT), load(probes, row, column, _NORMAL)
    if not dot(offset, offset):
        return
    per_m, penumbra = (
        1 / (pixel_angle(camera) * math.sqrt(dot(offset, offset))),
        own[_REFINED + _PENUMBRA],
    )
    beside = clamp((penumbra - _SOFT_PX) / 12)  # a neighbour's weight in the sun's visibility
    weights = openness = suns = sun = lamps = lamplit = 0.0
    for j in range(max(row - 1, 0), min(row + 2, height)):
        for i in range(max(column - 1, 0), min(column + 2, width)):
            weight, other = _alike(probes, j, i, offset, normal, per_m), probes[j, i]
            share = weight * (1.0 if j == row else beside) * (1.0 if i == column else beside)
            share *= other[_REFINED + SUN] >= 0
            suns, sun = suns + share, sun + share * other[_REFINED + SUN]
            weight *= (1.0 if j == row else 0.6) * (1.0 if i == column else 0.6)
            weights, openness = weights + weight, openness + weight * other[_REFINED + _SKY]
            weight *= other[_FIRST + LAMPS] >= 0
            lamps, lamplit = lamps + weight, lamplit + weight * other[_FIRST + LAMPS]
    own[_SMOOTHED + SUN] = sun / suns if own[_FIRST + SUN] >= 0 else -1
    own[_SMOOTHED + LAMPS] = lamplit / lamps if own[_FIRST + LAMPS] >= 0 else -1
    own[_SMOOTHED + _SKY], own[_SMOOTHED + _PENUMBRA] = openness / weights, penumbra


@inner
def probed(
    probes: np.ndarray, y: int, x: int, offset: Vec, normal: Vec, pixel_m: float
) -> tuple[Vec, float, tuple[bool, bool]]:
    """The visibility of the sun, the lamps and the sky, by the four probes round a pixel.

    A light's is -1 if none of them can tell. Then the share of them that lie on the surface,
    and for each light, whether a sharp shadow is near.
    """
    (height, width, _), per_m = probes.shape, 1 / pixel_m
    total, weights, is_sharp = BLACK, BLACK, False
    for j in range(2):
        row = min(max((y >> 1) + j * (2 * (y & 1) - 1), 0), height - 1)
        for i in range(2):
            column = min(max((x >> 1) + i * (2 * (x & 1) - 1), 0), width - 1)
            weight = _alike(probes, row, column, offset, normal, per_m) * (3 - 2 * j) * (3 - 2 * i)
            sun, lamps, sky = load(probes, row, column, _SMOOTHED)
            shares = weight * (sun >= 0), weight * (lamps >= 0), weight
            total = add(total, (shares[0] * sun, shares[1] * lamps, shares[2] * sky))
            weights, penumbra = add(weights, shares), probes[row, column, _SMOOTHED + _PENUMBRA]
            is_sharp |= (weight > 0) & (penumbra > 0) & (penumbra <= _SOFT_PX)
    sun = total[0] / weights[0] if weights[0] > 2 else -1.0
    lamps = total[1] / weights[1] if weights[1] > 2 else -1.0
    sky = (total[2] + 0.07) / (weights[2] + 0.1)
    return (sun, lamps, sky), weights[2] / 16, (is_sharp, 0.001 < lamps < 0.999)
