"""The compiled entry points. Each fills some rows of an image, and holds no GIL while it does."""

import math
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numba import njit

from nameframe_core.base.hashing import hash_file, hash_value
from nameframe_core.runtimes.builtin.bvh import STACK_SIZE
from nameframe_core.runtimes.builtin.layout import Geometry, Lens, Paint, Sky
from nameframe_core.runtimes.builtin.rays import trace, trace_body
from nameframe_core.runtimes.builtin.shading import expose, shade
from nameframe_core.runtimes.builtin.vectors import Vec, along, dot, inner, unit

Kernel = Callable[..., None]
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
        stack = np.empty(STACK_SIZE, np.int32)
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
        body: int,
        left: int,
        top: int,
        bodies: np.ndarray,
        patch: np.ndarray,
    ) -> None:
        """What one body would cover of a patch, were it alone. Only its hidden part is traced."""
        _ = sources
        stack = np.empty(STACK_SIZE, np.int32)
        for y in range(patch.shape[0]):
            for x in range(patch.shape[1]):
                seen = bodies[top + y, left + x]
                if seen == body or seen < 0:
                    patch[y, x] = seen == body
                    continue
                ray, none = (
                    _through(lens, left + x + 0.5, top + y + 0.5),
                    (np.inf, -1, -1, 0.0, 0.0),
                )
                hit = trace_body(
                    scene, paint, body, lens.origin, ray, none, np.bool_(True), stack, np.int64(0)
                )
                patch[y, x] = hit[1] >= 0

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
        """Add `samples` to each wanted pixel's total, and mark pixels where they disagree."""
        _ = sources
        stack = np.empty(STACK_SIZE, np.int32)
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
