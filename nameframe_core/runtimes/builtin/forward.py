"""The kernels that shade every sample of a pixel, and take more where the first ones differ."""

import math

import numpy as np

from nameframe_core.runtimes.builtin.layout import (
    COUNT,
    EXCESS,
    HIDDEN,
    SKY_LIGHT,
    CameraRays,
    Geometry,
    MaterialBuffers,
    SampleSets,
    Shutter,
    Sky,
)
from nameframe_core.runtimes.builtin.pixels import (
    backdrop_through,
    camera_ray,
    dither,
    fraction,
    lightness,
    pixel_angle,
    samples_in_slice,
    too_bright,
)
from nameframe_core.runtimes.builtin.shading import UNLIT, shade, tone_map
from nameframe_core.runtimes.builtin.sky import seen_sky
from nameframe_core.runtimes.builtin.vectors import add, along, dot, inner, mul, sub, summed

_MAX_BEND = 1.2  # the change in a surface's slope, beyond which it is a crease


@inner
def trace_color(
    y: int,
    x: int,
    stack: np.ndarray,
    scene: Geometry,
    buffers: MaterialBuffers,
    camera: CameraRays,
    sky: Sky,
    shutter: Shutter,
    sets: SampleSets,
    choices: np.ndarray,
    total: np.ndarray,
    variance: np.ndarray,
) -> None:
    """Add a pixel's chosen set of samples to its total, and note how much they differ to the eye.

    Only those are taken whose time is in the shutter's slice.
    """
    start, samples = sets.starts[choices[y, x]], sets.samples
    count = sets.starts[choices[y, x] + 1] - start
    if not count:
        return
    (a, b), levels, squares = dither(x, y), (0.0, 0.0, 0.0), 0.0
    first, last = samples_in_slice(shutter, x, y, len(total), count)
    for n in range(start + first, start + last):
        origin, ray = camera_ray(camera, shutter, x, y, (samples[n, 0], samples[n, 1]), n - start)
        randoms = (
            fraction(samples[n, 2] + b),
            fraction(samples[n, 3] + a),
            fraction(samples[n, 3] + b),
            fraction(samples[n, 2] + a),
        )
        light, sky_light, openness, behind, way = shade(
            scene, buffers, sky, origin, ray, pixel_angle(camera), randoms, stack
        )
        if summed(behind) and not len(sky.backdrop):
            light = add(light, mul(behind, seen_sky(sky, way)))
        color = light if openness == UNLIT else tone_map(light)
        if summed(behind) and len(sky.backdrop):
            color = add(color, mul(behind, backdrop_through(sky, camera, x, y, ray, way)))
        closed = along(light, sky_light, -openness)
        sky_light = sub(tone_map(add(closed, sky_light)), tone_map(closed))
        for channel in range(3):
            total[y, x, channel] += color[channel]
            total[y, x, SKY_LIGHT + channel] += sky_light[channel]
            if sky.darkness:
                total[y, x, EXCESS + channel] += too_bright(light)[channel]
        total[y, x, HIDDEN] += summed(sky_light) * (1 - openness)
        # `resolve` smooths away most of the noise in the sky's light.
        level = lightness(along(color, sky_light, 0.7 * (0.75 - openness)))
        levels, squares = add(levels, level), squares + dot(level, level)
    total[y, x, COUNT] += last - first
    variance[y, x] = max(squares - dot(levels, levels) / count, 0.0) / (3 * count)


@inner
def choose_further(
    y: int, x: int, stack: np.ndarray, sets: SampleSets, variance: np.ndarray, choices: np.ndarray
) -> None:
    """A pixel's samples are in proportion to the spread of its first ones, which gives the least
    error for the work. Its neighbours count too, since so few samples can agree by chance."""
    if not choices[y, x]:
        return
    (height, width), mean, choice = variance.shape, 0.0, 0
    for dy in range(-1, 2):
        for dx in range(-1, 2):
            near = variance[min(max(y + dy, 0), height - 1), min(max(x + dx, 0), width - 1)]
            mean += near * (1 if dy else 4) * (1 if dx else 4) / 36
    for further in range(len(sets.spreads)):
        choice = further + 2 if math.sqrt(mean) > sets.spreads[further] else choice
    choices[y, x] = choice


@inner
def _sky_light(total: np.ndarray, y: int, x: int) -> float:
    return total[y, x, SKY_LIGHT] + total[y, x, SKY_LIGHT + 1] + total[y, x, SKY_LIGHT + 2]


@inner
def resolve(
    y: int,
    x: int,
    stack: np.ndarray,
    camera: CameraRays,
    bodies: np.ndarray,
    depth: np.ndarray,
    total: np.ndarray,
    image: np.ndarray,
) -> None:
    """A sampled pixel's mean colour, with the ambient occlusion averaged over its neighbours.

    They count in opposite pairs, which cancels a gradient, and only if the pair lies on the
    pixel's own body and in line with it. Textures and the shadows of lights stay sharp.
    """
    (height, width), count = bodies.shape, total[y, x, COUNT]
    if not count:
        return
    body, own, bend = bodies[y, x], _sky_light(total, y, x), _MAX_BEND * pixel_angle(camera)
    hidden, weights = np.float64(total[y, x, HIDDEN]), np.float64(own)
    reach_y, reach_x = min(2, y, height - 1 - y), min(2, x, width - 1 - x)
    for dy in range(reach_y + 1 if body >= 0 else 0):
        for dx in range(-reach_x if dy else 1, reach_x + 1):
            y0, x0, y1, x1 = y - dy, x - dx, y + dy, x + dx
            if bodies[y0, x0] != body or bodies[y1, x1] != body:
                continue
            # On a plane, the reciprocal of depth is linear across the image.
            if abs(depth[y, x] * (1 / depth[y0, x0] + 1 / depth[y1, x1]) - 2) > bend:
                continue
            one, other = _sky_light(total, y0, x0), _sky_light(total, y1, x1)
            if min(one, other) <= 0:
                continue
            weight = min(one, other) / (1 + count / 32 * (dx * dx + dy * dy))
            pair = total[y0, x0, HIDDEN] / one + total[y1, x1, HIDDEN] / other
            hidden, weights = hidden + weight * pair, weights + 2 * weight
    lift = total[y, x, HIDDEN] / own - hidden / weights if own > 0 else 0.0
    for channel in range(3):
        color = total[y, x, channel] + lift * total[y, x, SKY_LIGHT + channel]
        image[y, x, channel] = color / count
