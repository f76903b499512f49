"""The compiled entry points. Each fills some rows of an image, and holds no GIL while it does."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numba import njit

from nameframe_core.base.hashing import hash_file, hash_value
from nameframe_core.runtimes.builtin.bvh import STACK_SIZE
from nameframe_core.runtimes.builtin.layout import (
    BIAS,
    EXCESS,
    FRONT,
    HIDDEN,
    RIGID,
    SKY_LIGHT,
    TRANSLATION,
    CameraRays,
    Geometry,
    MaterialBuffers,
    Motion,
    Shutter,
    Sky,
)
from nameframe_core.runtimes.builtin.pixels import (
    centre_ray,
    dither,
    fraction,
    lightness,
    load,
    pixel_angle,
    ray_direction,
    store,
    summed,
    too_bright,
)
from nameframe_core.runtimes.builtin.rays import Hit, trace, trace_body
from nameframe_core.runtimes.builtin.shading import UNLIT, shade, surface_normals, tone_map
from nameframe_core.runtimes.builtin.simd import WIDTH
from nameframe_core.runtimes.builtin.vectors import (
    Vec,
    add,
    along,
    around,
    cross,
    dot,
    inner,
    scale,
    sub,
    transform,
    transform_normal,
    triple,
    unit,
)

Kernel = Callable[..., Any]
kernel = njit(cache=True, nogil=True, error_model="numpy")
SOURCES = hash_value([hash_file(file) for file in sorted(Path(__file__).parent.glob("*.py"))])
_MAX_BEND = 1.2  # the change in a surface's slope, beyond which it is a crease
_SKY_M = 1e9
_SHORT_OF_POINT = 1 - 1e-5  # so that a surface does not hide itself


@inner
def _through_aperture(
    camera: CameraRays, shutter: Shutter, ray: Vec, outwards: float, turns: float
) -> tuple[Vec, Vec]:
    """The start and the direction of the ray from a point of the aperture to `ray`'s focus."""
    axis = unit(ray) if camera.is_fisheye else camera.corner
    if not len(camera.table):
        axis = unit(cross(camera.right, camera.down))
    aside = scale(around(axis, 1.0, math.tau * turns), shutter.aperture_m / 2 * math.sqrt(outwards))
    return add(camera.origin, aside), sub(scale(ray, shutter.focus_m), aside)


@inner
def _samples_before(shutter: Shutter, time_s: float, row: float, count: int, delay: float) -> int:
    """How many of a pixel's samples are taken before a time. They lie evenly in its exposure."""
    since_s = time_s - shutter.readout_s * (row - 0.5)
    if not shutter.time_s:
        return count if since_s > 0 else 0
    return math.ceil(min(max((since_s / shutter.time_s + 0.5) * count - delay, 0.0), count))


@inner
def _moved_point(scene: Geometry, buffers: MaterialBuffers, motion: Motion, hit: Hit) -> Vec:
    _, body, triangle, u, v = hit
    shift, corners = motion.shifts[body], buffers.corners
    if shift == RIGID:
        a, b = triple(scene.triangles, triangle, 0), triple(scene.triangles, triangle, 3)
        c = triple(scene.triangles, triangle, 6)
    else:
        a = triple(motion.vertices, corners[triangle, 0] + shift, 0)
        b = triple(motion.vertices, corners[triangle, 1] + shift, 0)
        c = triple(motion.vertices, corners[triangle, 2] + shift, 0)
    point = along(along(a, sub(b, a), u), sub(c, a), v)
    return add(transform(motion.poses, body, point), triple(motion.poses, body, TRANSLATION))


@inner
def _sky_light(total: np.ndarray, y: int, x: int) -> float:
    return total[y, x, SKY_LIGHT] + total[y, x, SKY_LIGHT + 1] + total[y, x, SKY_LIGHT + 2]


def _define(sources: str) -> tuple[Kernel, ...]:
    """numba's cache watches only this file, but it also keys on what a function closes over.

    So each kernel closes over a hash of all the tracer's files, and an edit to any recompiles it.
    """

    @kernel
    def trace_primary(
        scene: Geometry,
        buffers: MaterialBuffers,
        camera: CameraRays,
        top: int,
        bottom: int,
        bodies: np.ndarray,
        depth: np.ndarray,
    ) -> None:
        """The body and the depth at each pixel's centre."""
        _ = sources
        stack = np.empty(STACK_SIZE, np.int64)
        for y in range(top, bottom):
            for x in range(bodies.shape[1]):
                ray = centre_ray(camera, x, y)
                hit = trace(
                    scene, buffers, camera.origin, ray, np.inf, np.bool_(False), FRONT, stack
                )
                bias = scene.body_poses[hit[1], BIAS] if hit[1] >= 0 else 1.0
                depth[y, x], bodies[y, x] = hit[0] / bias, hit[1]

    @kernel
    def trace_surfaces(
        scene: Geometry,
        buffers: MaterialBuffers,
        camera: CameraRays,
        to_camera: np.ndarray,
        motion: Motion,
        top: int,
        bottom: int,
        bodies: np.ndarray,
        depth: np.ndarray,
        normals: np.ndarray,
        points: np.ndarray,
    ) -> None:
        """`trace_primary`, with each hit's normal and where `motion` takes it.

        Either of `normals` and `points` may be empty. `to_camera` is a rotation, as 1 x 9.
        """
        _ = sources
        stack, first = np.empty(STACK_SIZE, np.int64), np.int64(0)
        for y in range(top, bottom):
            for x in range(bodies.shape[1]):
                ray = centre_ray(camera, x, y)
                hit = trace(
                    scene, buffers, camera.origin, ray, np.inf, np.bool_(False), FRONT, stack
                )
                bias = scene.body_poses[hit[1], BIAS] if hit[1] >= 0 else 1.0
                depth[y, x], bodies[y, x] = hit[0] / bias, hit[1]
                if len(normals):
                    normal = (0.0, 0.0, 0.0)
                    if hit[1] >= 0:
                        normal = surface_normals(scene, buffers, hit, ray)[1]
                    store(normals, y, x, 0, transform(to_camera, first, normal))
                if len(points) and hit[1] >= 0:
                    store(points, y, x, 0, _moved_point(scene, buffers, motion, hit))
                elif len(points):
                    far = scale(centre_ray(motion.sky_camera, x, y), _SKY_M)
                    store(points, y, x, 0, transform(motion.to_camera, first, far))

    @kernel
    def trace_occlusion(
        scene: Geometry,
        buffers: MaterialBuffers,
        camera: CameraRays,
        to_camera: np.ndarray,
        points: np.ndarray,
        own: np.ndarray,
        hidden: np.ndarray,
    ) -> None:
        """Also mark as `hidden` the points, in camera axes, that have something in front.

        `own` is empty, or has a body for each point that does not count.
        """
        _ = sources
        stack, any_hit = np.empty(STACK_SIZE, np.int64), len(own) == 0
        for y in range(hidden.shape[0]):
            for x in range(hidden.shape[1]):
                if not hidden[y, x]:
                    point = points[y, x, 0], points[y, x, 1], points[y, x, 2]
                    ray = transform_normal(to_camera, np.int64(0), point)
                    hit = trace(
                        scene, buffers, camera.origin, ray, _SHORT_OF_POINT, any_hit, FRONT, stack
                    )
                    hidden[y, x] = hit[1] >= 0 and (any_hit or hit[1] != own[y, x])

    @kernel
    def trace_amodal(
        scene: Geometry,
        buffers: MaterialBuffers,
        camera: CameraRays,
        patches: np.ndarray,
        bodies: np.ndarray,
    ) -> np.ndarray:
        """Each body's amodal mask, as rows of body, column, top and bottom.

        `patches` has rows of body, left, top, right and bottom. Only hidden parts are traced.
        """
        _ = sources
        stack, none = np.empty(STACK_SIZE, np.int64), (np.inf, -1, -1, 0.0, 0.0)
        any_hit, floor = np.bool_(True), np.int64(WIDTH)
        runs = [0 for _ in range(0)]  # empty, and of a type that numba can infer
        for patch in range(len(patches)):
            body, top, bottom = patches[patch, 0], patches[patch, 2], patches[patch, 4]
            for x in range(patches[patch, 1], patches[patch, 3]):
                inside = False
                for y in range(top, bottom + 1):
                    seen = bodies[y, x] if y < bottom else -1
                    covered = seen == body
                    if seen >= 0 and not covered:
                        ray = centre_ray(camera, x, y)
                        hit = trace_body(
                            scene,
                            buffers,
                            body,
                            camera.origin,
                            ray,
                            none,
                            any_hit,
                            FRONT,
                            stack,
                            floor,
                        )
                        covered = hit[1] >= 0
                    if covered and not inside:
                        runs.append(body)
                        runs.append(x)
                    if covered != inside:
                        runs.append(y)
                    inside = covered
        return np.array(runs)

    @kernel
    def trace_color(
        scene: Geometry,
        buffers: MaterialBuffers,
        camera: CameraRays,
        sky: Sky,
        shutter: Shutter,
        top: int,
        bottom: int,
        samples: np.ndarray,
        wanted: np.ndarray,
        total: np.ndarray,
        variance: np.ndarray,
    ) -> None:
        """Add `samples` to each wanted pixel's total, and note how much they differ to the eye.

        Only those are taken whose time is in the shutter's slice.
        """
        _ = sources
        stack, pixel_rad = np.empty(STACK_SIZE, np.int64), pixel_angle(camera)
        for y in range(top, bottom):
            for x in range(wanted.shape[1]):
                if not wanted[y, x]:
                    continue
                a, b = dither(x, y)
                levels, squares = (0.0, 0.0, 0.0), 0.0
                first, last = 0, len(samples)
                if shutter.time_s or shutter.readout_s:
                    row, delay = (y + 0.5) / len(wanted), fraction(a + b)
                    first = _samples_before(shutter, shutter.start_s, row, len(samples), delay)
                    last = _samples_before(shutter, shutter.end_s, row, len(samples), delay)
                for n in range(first, last):
                    origin = camera.origin
                    ray = ray_direction(camera, x + samples[n, 0], y + samples[n, 1])
                    if shutter.aperture_m:
                        outwards, turns = fraction(0.7548776662 * n + b), 0.5698402910 * n + a
                        origin, ray = _through_aperture(camera, shutter, ray, outwards, turns)
                    ray = unit(ray)
                    randoms = (
                        fraction(samples[n, 2] + b),
                        fraction(samples[n, 3] + a),
                        fraction(samples[n, 3] + b),
                        fraction(samples[n, 2] + a),
                    )
                    light, sky_light, openness = shade(
                        scene, buffers, sky, origin, ray, 0.0, pixel_rad, randoms, stack
                    )
                    color = light if openness == UNLIT else tone_map(light)
                    if openness < 0 and len(sky.backdrop):
                        light = color = load(sky.backdrop, y, x, 0)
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
                count = len(samples)
                variance[y, x] = max(squares - dot(levels, levels) / count, 0.0) / (3 * count)

    @kernel
    def resolve(
        camera: CameraRays,
        top: int,
        bottom: int,
        bodies: np.ndarray,
        depth: np.ndarray,
        counts: np.ndarray,
        total: np.ndarray,
        image: np.ndarray,
    ) -> None:
        """Each pixel's mean colour, with the ambient occlusion averaged over its neighbours.

        They count in opposite pairs, which cancels a gradient, and only if the pair lies on the
        pixel's own body and in line with it. Textures and the shadows of lights stay sharp.
        """
        _ = sources
        height, width = bodies.shape
        bend = _MAX_BEND * pixel_angle(camera)
        for y in range(top, bottom):
            for x in range(width):
                if not counts[y, x]:
                    continue
                body, own = bodies[y, x], _sky_light(total, y, x)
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
                        weight = min(one, other) / (1 + counts[y, x] / 32 * (dx * dx + dy * dy))
                        pair = total[y0, x0, HIDDEN] / one + total[y1, x1, HIDDEN] / other
                        hidden, weights = hidden + weight * pair, weights + 2 * weight
                lift = total[y, x, HIDDEN] / own - hidden / weights if own > 0 else 0.0
                for channel in range(3):
                    color = total[y, x, channel] + lift * total[y, x, SKY_LIGHT + channel]
                    image[y, x, channel] = color / counts[y, x]

    return trace_primary, trace_surfaces, trace_occlusion, trace_amodal, trace_color, resolve


trace_primary, trace_surfaces, trace_occlusion, trace_amodal, trace_color, resolve = _define(
    SOURCES
)
