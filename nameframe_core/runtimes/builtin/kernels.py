"""The compiled entry points. Each fills some rows of an image, and holds no GIL while it does."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numba import njit

from nameframe_core.base.hashing import hash_file, hash_value
from nameframe_core.runtimes.builtin.bvh import STACK_SIZE
from nameframe_core.runtimes.builtin.layout import Geometry, Lens, Paint, Sky
from nameframe_core.runtimes.builtin.rays import trace, trace_body
from nameframe_core.runtimes.builtin.shading import expose, shade
from nameframe_core.runtimes.builtin.simd import WIDTH
from nameframe_core.runtimes.builtin.vectors import Vec, along, dot, inner, unit

Kernel = Callable[..., Any]
_kernel = njit(cache=True, nogil=True, error_model="numpy")


@inner
def _through(lens: Lens, x: float, y: float) -> Vec:
    return along(along(lens.corner, lens.right, x), lens.down, y)


@inner
def _fraction(value: float) -> float:
    return value - int(value)


def _define(sources: str) -> tuple[Kernel, Kernel, Kernel]:
    """numba's cache watches only this file, but it also keys on what a function closes over.

    So each kernel closes over a hash of all the tracer's files, and an edit to any recompiles it.
    """

    @_kernel
    def primary(
        scene: Geometry,
        paint: Paint,
        lens: Lens,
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
                ray = _through(lens, x + 0.5, y + 0.5)
                hit = trace(scene, paint, lens.origin, ray, np.inf, np.bool_(False), stack)
                depth[y, x], bodies[y, x] = hit[0], hit[1]

    @_kernel
    def alone(
        scene: Geometry,
        paint: Paint,
        lens: Lens,
        patches: np.ndarray,
        bodies: np.ndarray,
    ) -> np.ndarray:
        """What bodies would cover, each were it alone: rows of body, column, top and bottom.

        `patches` has rows of body, left, top, right and bottom. Only hidden parts are traced.
        """
        _ = sources
        stack, none = np.empty(STACK_SIZE, np.int64), (np.inf, -1, -1, 0.0, 0.0)
        runs = [0 for _ in range(0)]  # empty, and of a type that numba can infer
        for patch in range(len(patches)):
            body, top, bottom = patches[patch, 0], patches[patch, 2], patches[patch, 4]
            for x in range(patches[patch, 1], patches[patch, 3]):
                inside = False
                for y in range(top, bottom + 1):
                    seen = bodies[y, x] if y < bottom else -1
                    covered = seen == body
                    if seen >= 0 and not covered:
                        ray, floor = _through(lens, x + 0.5, y + 0.5), np.int64(WIDTH)
                        hit = trace_body(
                            scene, paint, body, lens.origin, ray, none, np.bool_(True), stack, floor
                        )
                        covered = hit[1] >= 0
                    if covered and not inside:
                        runs.append(body)
                        runs.append(x)
                    if covered != inside:
                        runs.append(y)
                    inside = covered
        return np.array(runs)

    @_kernel
    def colour(
        scene: Geometry,
        paint: Paint,
        lens: Lens,
        sky: Sky,
        top: int,
        bottom: int,
        samples: np.ndarray,
        wanted: np.ndarray,
        total: np.ndarray,
        uneven: np.ndarray,
    ) -> None:
        """Add `samples` to each wanted pixel's total, and mark pixels where they disagree.

        A total has the colour, and then, after dark, the light that was too bright to show.
        """
        _ = sources
        stack = np.empty(STACK_SIZE, np.int64)
        pixel_rad = math.sqrt(dot(lens.right, lens.right))
        for y in range(top, bottom):
            for x in range(wanted.shape[1]):
                if not wanted[y, x]:
                    continue
                # Each pixel shifts the samples by its own amounts, so threads share no generator.
                a, b = 0.7548776662 * x + 0.5698402910 * y, 0.4142135624 * x + 0.3027756377 * y
                first_body, first_openness, first_level = 0, 0.0, 0.0
                for n in range(len(samples)):
                    ray = unit(_through(lens, x + samples[n, 0], y + samples[n, 1]))
                    chance = (
                        _fraction(samples[n, 2] + b),
                        _fraction(samples[n, 3] + a),
                        _fraction(samples[n, 3] + b),
                        _fraction(samples[n, 2] + a),
                    )
                    light, body, openness = shade(
                        scene, paint, sky, lens.origin, ray, pixel_rad, chance, stack
                    )
                    red, green, blue = expose(light)
                    total[y, x, 0] += red
                    total[y, x, 1] += green
                    total[y, x, 2] += blue
                    if sky.darkness:
                        for channel in range(3):
                            total[y, x, 3 + channel] += min(max(light[channel] - 1, 0.0), 12.0)
                    level = math.sqrt((red + green + blue) / 3)
                    if n == 0:
                        first_body, first_openness, first_level = body, openness, level
                    uneven[y, x] |= (
                        (body != first_body)
                        | (abs(openness - first_openness) > 0.15)
                        | (abs(level - first_level) > 0.12)
                    )

    return primary, alone, colour


primary, alone, colour = _define(
    hash_value([hash_file(file) for file in sorted(Path(__file__).parent.glob("*.py"))])
)
