"""Read a fragment: those of a pixel's samples that are shaded as one."""

import math

import numpy as np

from nameframe_core.runtimes.builtin import layout
from nameframe_core.runtimes.builtin.coverage import ALL, PLACES
from nameframe_core.runtimes.builtin.layout import CameraRays, Geometry
from nameframe_core.runtimes.builtin.pixels import pixel_angle, ray_direction
from nameframe_core.runtimes.builtin.rays import Hit
from nameframe_core.runtimes.builtin.simd import LANES, bit_count, lowest_bit
from nameframe_core.runtimes.builtin.vectors import (
    Vec,
    add,
    cross,
    dot,
    inner,
    sub,
    transform,
    triple,
    unit,
)

Place = tuple[float, float]
_SUMS = (np.arange(256)[:, None] >> np.arange(8) & 1) @ PLACES.reshape(2, 8, 2)  # for each byte


@inner
def fragment_count(fragments: np.ndarray, y: int, x: int) -> int:
    return int(fragments[0, y, x, 2]) >> LANES + 4


@inner
def fragment_samples(fragments: np.ndarray, n: int, y: int, x: int) -> tuple[int, Place]:
    """A bit for each, and their middle in the pixel."""
    bits = int(fragments[n, y, x, 2]) & ALL
    if bits == ALL:
        return bits, (0.5, 0.5)
    count, low, high = bit_count(bits), bits & 255, bits >> 8
    across, down = _SUMS[0, low, 0] + _SUMS[1, high, 0], _SUMS[0, low, 1] + _SUMS[1, high, 1]
    return bits, (across / count, down / count)


@inner
def next_sample(left: int, bits: int) -> tuple[Place, int]:
    """The first of the samples that are `left`, and the rest; or after the last, all `bits`."""
    lane = lowest_bit(left)
    return (PLACES[lane, 0], PLACES[lane, 1]), left & (left - 1) or bits


@inner
def fragment_hit(
    scene: Geometry,
    camera: CameraRays,
    fragments: np.ndarray,
    n: int,
    y: int,
    x: int,
    place: Place,
    beyond: float,
) -> tuple[Vec, Hit]:
    """A unit ray and its hit, at `place`.

    If that is outside the triangle by more than `beyond` times its size, it is at a sample on it.
    """
    body, face, poses = (
        int(np.int64(fragments[n, y, x, 0])),
        int(np.int64(fragments[n, y, x, 1])),
        scene.body_poses,
    )
    ray = unit(ray_direction(camera, x + place[0], y + place[1]))
    if body < 0:
        return ray, (np.inf, body, face, 0.0, 0.0)
    corner = triple(scene.triangles, face, 0)
    to_b, to_c = (
        sub(triple(scene.triangles, face, 3), corner),
        sub(triple(scene.triangles, face, 6), corner),
    )
    start = sub(
        add(transform(poses, body, camera.origin), triple(poses, body, layout.TRANSLATION)), corner
    )
    aside, is_last = cross(start, to_b), False
    while True:
        way = transform(poses, body, ray)
        upright = cross(way, to_c)
        inverse = 1 / dot(to_b, upright)
        u, v, far = (
            dot(start, upright) * inverse,
            dot(way, aside) * inverse,
            dot(to_c, aside) * inverse,
        )
        if min(u, v, 1 - u - v) > -beyond and far > 0:
            if min(u, v, 1 - u - v) < 0:  # the true surface may be in front of the triangle's plane
                far *= 1 - 0.3 * pixel_angle(camera)
            return ray, (far, body, face, u, v)
        if is_last:  # it is seen edge on
            return ray, (math.sqrt(dot(start, start) / dot(way, way)), body, face, 0.3, 0.3)
        lane, is_last = fragments[n, y, x, 2] >> LANES & 15, True
        ray = unit(ray_direction(camera, x + PLACES[lane, 0], y + PLACES[lane, 1]))
