"""Find what a ray hits, down the two levels of the hierarchy."""

from typing import Any

import numpy as np

from nameframe_core.runtimes.builtin.layout import (
    BIAS,
    CUT_OUT,
    SINGLE_SIDED,
    TRANSLATION,
    Geometry,
    MaterialBuffers,
)
from nameframe_core.runtimes.builtin.simd import WIDTH, intersect_boxes, lowest_bit
from nameframe_core.runtimes.builtin.texturing import is_cut_out, material_of
from nameframe_core.runtimes.builtin.vectors import Vec, add, inner, transform, triple

Hit = tuple[float, int, int, float, float]  # distance, body (-1 for none), triangle, u, v
_DONE = ~0  # a leaf that holds nothing


@inner
def _reciprocal(direction: Vec) -> Vec:
    x, y, z = direction
    tiny = 1e-30  # keeps the reciprocal within float32
    return (
        1 / (x if abs(x) > tiny else tiny),
        1 / (y if abs(y) > tiny else tiny),
        1 / (z if abs(z) > tiny else tiny),
    )


@inner
def _for_boxes(origin: Vec, inverse: Vec) -> Any:
    return (
        (np.float32(origin[0]), np.float32(origin[1]), np.float32(origin[2])),
        (np.float32(inverse[0]), np.float32(inverse[1]), np.float32(inverse[2])),
        (3 * (inverse[0] < 0), 1 + 3 * (inverse[1] < 0), 2 + 3 * (inverse[2] < 0)),
    )


@inner
def _next_leaf(
    scene: Geometry, ray: Any, limit: float, stack: np.ndarray, floor: int, depth: int
) -> tuple[int, int]:
    """The nearest leaf that is still to visit, or _DONE; and the stack's new depth."""
    reach = np.float32(limit)
    too_far = np.int64(np.float32(reach).view(np.int32)) + 1 << 32
    while depth > floor:
        depth -= 1
        key = stack[np.uint64(depth)]
        while key < too_far:
            link = int(np.int64(np.int32(key)))
            if link < 0:
                return link, depth
            met = intersect_boxes(scene.boxes, scene.links, link, ray, reach, stack)
            if met == 0:
                break
            # Go on with the nearest, and stack the others with the farthest at the bottom.
            key, siblings = stack[lowest_bit(met)], depth
            met &= met - 1
            while met:
                other, place = stack[lowest_bit(met)], depth
                key, other = min(key, other), max(key, other)
                while place > siblings and stack[np.uint64(place - 1)] < other:
                    stack[np.uint64(place)] = stack[np.uint64(place - 1)]
                    place -= 1
                stack[np.uint64(place)] = other
                depth += 1
                met &= met - 1
    return _DONE, depth


@inner
def trace_body(
    scene: Geometry,
    buffers: MaterialBuffers,
    body: int,
    world_origin: Vec,
    world_direction: Vec,
    best: Hit,
    any_hit: bool,
    side: float,
    stack: np.ndarray,
    floor: int,
) -> Hit:
    """The nearer of `best` and the ray's hit on one body. Uses the stack above `floor`.

    The triangle test is the watertight one of Woop, Benthin and Wald: it shears the triangle
    into the ray's axes, so two triangles compute the same value for the edge that they share.
    Winding is tested in the mesh's axes, so a mirrored body keeps its front faces.
    """
    poses, triangles = scene.body_poses, scene.triangles
    origin = add(transform(poses, body, world_origin), triple(poses, body, TRANSLATION))
    direction = transform(poses, body, world_direction)
    inverse = _reciprocal(direction)
    x, y, z = abs(direction[0]), abs(direction[1]), abs(direction[2])
    kx, ky, kz = (1, 2, 0) if x >= max(y, z) else (2, 0, 1) if y >= z else (0, 1, 2)
    ox, oy, oz = origin[kx], origin[ky], origin[kz]
    sx, sy = direction[kx] * inverse[kz], direction[ky] * inverse[kz]
    sz = inverse[kz] * poses[body, BIAS]
    ix, iy, iz = np.uint64(kx), np.uint64(ky), np.uint64(kz)
    second, third = np.uint64(3), np.uint64(6)

    ray = _for_boxes(origin, inverse)
    stack[floor], depth = scene.body_roots[body], floor + 1
    while True:
        leaf, depth = _next_leaf(scene, ray, best[0], stack, floor, depth)
        if leaf == _DONE:
            break
        for triangle in range(~leaf >> 2, (~leaf >> 2) + (~leaf & 3)):
            at = np.uint64(triangle)
            az = triangles[at, iz] - oz
            bz = triangles[at, second + iz] - oz
            cz = triangles[at, third + iz] - oz
            ax, ay = triangles[at, ix] - ox - sx * az, triangles[at, iy] - oy - sy * az
            bx = triangles[at, second + ix] - ox - sx * bz
            by = triangles[at, second + iy] - oy - sy * bz
            cx = triangles[at, third + ix] - ox - sx * cz
            cy = triangles[at, third + iy] - oy - sy * cz
            wa, wb, wc = cx * by - cy * bx, ax * cy - ay * cx, bx * ay - by * ax
            total = wa + wb + wc
            if (min(wa, min(wb, wc)) < 0 and max(wa, max(wb, wc)) > 0) or total == 0:
                continue
            distance = sz * (wa * az + wb * bz + wc * cz) / total
            # A tie goes to the first body, so that the shape of the hierarchy never decides.
            if 0 < distance < best[0] or (distance == best[0] and body < best[1]):
                u, v, flags = wb / total, wc / total, scene.flags[at]
                if flags:
                    if flags & SINGLE_SIDED and side * total * sz < 0:
                        continue
                    if flags & CUT_OUT and is_cut_out(
                        buffers, material_of(scene, buffers, body, triangle), triangle, u, v
                    ):
                        continue
                best = distance, body, triangle, u, v
                if any_hit:
                    return best
    return best


@inner
def trace(
    scene: Geometry,
    buffers: MaterialBuffers,
    origin: Vec,
    direction: Vec,
    limit: float,
    any_hit: bool,
    side: float,
    stack: np.ndarray,
) -> Hit:
    """The nearest hit within `limit`, or with `any_hit` the first that is found.

    `side` is FRONT or BACK.
    """
    best = limit, -1, -1, 0.0, 0.0
    ray, floor = _for_boxes(origin, _reciprocal(direction)), np.int64(WIDTH)
    stack[floor], depth = scene.top, floor + 1
    while not (any_hit and best[1] >= 0):
        leaf, depth = _next_leaf(scene, ray, best[0], stack, floor, depth)
        if leaf == _DONE:
            break
        body = np.int64(scene.leaf_bodies[np.uint64(~leaf >> 2), 0])
        best = trace_body(
            scene, buffers, body, origin, direction, best, any_hit, side, stack, depth
        )
    return best
