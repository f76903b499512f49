"""Find what a ray hits, down the two levels of the hierarchy."""

import math
from typing import Any

import numpy as np

from nameframe_core.runtimes.builtin import layout
from nameframe_core.runtimes.builtin.layout import (
    BACK,
    BIAS,
    CLEAR,
    CUT_OUT,
    FRONT,
    SINGLE_SIDED,
    TRANSLATION,
    Geometry,
    MaterialBuffers,
)
from nameframe_core.runtimes.builtin.simd import WIDTH, intersect_boxes, lowest_bit
from nameframe_core.runtimes.builtin.texturing import alpha_at, material_of
from nameframe_core.runtimes.builtin.vectors import (
    Vec,
    add,
    cross,
    dot,
    inner,
    mul,
    sub,
    summed,
    times,
    transform,
    triple,
)

Hit = tuple[float, int, int, float, float]  # distance, body (-1 for none), triangle, u, v
DONE = ~0  # a leaf that holds nothing
_WITHIN_BIAS = 1.01  # so that a ray that leaves glass finds the table on which the glass stands


@inner
def face_normal(scene: Geometry, triangle: int) -> Vec:
    """In the mesh's axes, and twice as long as the triangle's area."""
    corner = triple(scene.triangles, triangle, 0)
    return cross(
        sub(triple(scene.triangles, triangle, 3), corner),
        sub(triple(scene.triangles, triangle, 6), corner),
    )


@inner
def _clearness(
    scene: Geometry, buffers: MaterialBuffers, hit: Hit, alpha: float, direction: Vec
) -> float:
    """The share of light that goes straight through. `direction` is in the mesh's axes."""
    material, materials = material_of(scene, buffers, hit[1], hit[2]), buffers.materials
    opacity = materials[material, layout.OPACITY] * (
        alpha if materials[material, layout.BLENDS] else 1.0
    )
    color, face = triple(materials, material, layout.COLOR), face_normal(scene, hit[2])
    if materials[material, layout.TINTED]:
        color = mul(color, triple(scene.body_poses, hit[1], layout.TINT))
    tint = math.sqrt(summed(color) / 3) if materials[material, layout.SOLID] else summed(color) / 3
    cosine = abs(dot(face, direction)) / math.sqrt(dot(face, face) * dot(direction, direction))
    clear = materials[material, layout.TRANSMISSION] * (1 - materials[material, layout.METALLIC])
    return float(1 - opacity + opacity * clear * tint * 0.96 * (1 - (1 - cosine) ** 5))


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
def next_leaf(
    scene: Geometry, ray: Any, limit: float, stack: np.ndarray, floor: int, depth: int
) -> tuple[int, int]:
    """The nearest leaf that is still to visit, or DONE; and the stack's new depth."""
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
    return DONE, depth


@inner
def trace_body(
    scene: Geometry,
    buffers: MaterialBuffers,
    body: int,
    root: int,
    world_origin: Vec,
    world_direction: Vec,
    best: Hit,
    any_hit: bool,
    side: float,
    is_within: bool,
    stack: np.ndarray,
    floor: int,
) -> Hit:
    """The nearer of `best` and the ray's hit on a body, under the link `root`.

    It uses the stack above `floor`.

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
    sz = inverse[kz] * (_WITHIN_BIAS if is_within else poses[body, BIAS])
    ix, iy, iz = np.uint64(kx), np.uint64(ky), np.uint64(kz)
    second, third = np.uint64(3), np.uint64(6)

    ray = _for_boxes(origin, inverse)
    stack[floor], depth = root, floor + 1
    while True:
        leaf, depth = next_leaf(scene, ray, best[0], stack, floor, depth)
        if leaf == DONE:
            break
        for triangle in range(~leaf >> 2, (~leaf >> 2) + (~leaf & 3)):
            at = np.uint64(triangle)
            az = triangles[at, iz] - oz
            bz = triangles[at, second + iz] - oz
            cz = triangles[at, third + iz] - oz
            ax = triangles[at, ix] - ox - times(sx, az)
            ay = triangles[at, iy] - oy - times(sy, az)
            bx = triangles[at, second + ix] - ox - times(sx, bz)
            by = triangles[at, second + iy] - oy - times(sy, bz)
            cx = triangles[at, third + ix] - ox - times(sx, cz)
            cy = triangles[at, third + iy] - oy - times(sy, cz)
            wa, wb = times(cx, by) - times(cy, bx), times(ax, cy) - times(ay, cx)
            wc = times(bx, ay) - times(by, ax)
            total = wa + wb + wc
            if (min(wa, min(wb, wc)) < 0 and max(wa, max(wb, wc)) > 0) or total == 0:
                continue
            distance = sz * dot((wa, wb, wc), (az, bz, cz)) / total
            # A tie goes to the first body, so that the shape of the hierarchy never decides.
            if 0 < distance < best[0] or (distance == best[0] and body < best[1]):
                hit, flags = (distance, body, triangle, wb / total, wc / total), scene.flags[at]
                if flags & SINGLE_SIDED and side * total * sz < 0 and not is_within:
                    continue
                if flags & CUT_OUT or (flags & CLEAR and side == BACK):
                    material = material_of(scene, buffers, body, triangle)
                    alpha = alpha_at(buffers, material, triangle, hit[3], hit[4])
                    # Rounding must not cut at equality.
                    if alpha < buffers.materials[material, layout.CUTOFF] - 1e-6:
                        continue
                    if flags & CLEAR and side == BACK:
                        left = best[3] * _clearness(scene, buffers, hit, alpha, direction)
                        if best[1] < 0 and left > (0.02 if any_hit else 0.5):
                            best = best[0], best[1], best[2], left, 0.0
                            continue
                best = hit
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
    inside: int,
    stack: np.ndarray,
) -> Hit:
    """The nearest hit within `limit`, or with `any_hit` the first that is found.

    `side` is FRONT, or BACK for a ray that looks for light. That one goes through clear surfaces,
    and if it meets no other, its u is the share that they let through. `inside` is the clear body
    in which the ray starts, or -1.
    """
    best = limit, -1, -1, 1.0, 0.0
    ray, floor = _for_boxes(origin, _reciprocal(direction)), np.int64(WIDTH)
    stack[floor], depth = scene.top, floor + 1
    while not (any_hit and best[1] >= 0):
        leaf, depth = next_leaf(scene, ray, best[0], stack, floor, depth)
        if leaf == DONE:
            break
        body = np.int64(scene.leaf_bodies[np.uint64(~leaf >> 2), 0])
        best = trace_body(
            scene,
            buffers,
            body,
            np.int64(scene.body_roots[body]),
            origin,
            direction,
            best,
            any_hit,
            side,
            body == inside,
            stack,
            depth,
        )
    if best[1] == inside and inside >= 0:
        return best[0] / _WITHIN_BIAS, best[1], best[2], best[3], best[4]
    return best


@inner
def first_hit(
    scene: Geometry, buffers: MaterialBuffers, origin: Vec, direction: Vec, stack: np.ndarray
) -> Hit:
    any_hit, outside = np.bool_(False), np.int64(-1)
    return trace(scene, buffers, origin, direction, np.inf, any_hit, FRONT, outside, stack)


@inner
def light_through(
    scene: Geometry, buffers: MaterialBuffers, start: Vec, way: Vec, limit: float, stack: np.ndarray
) -> tuple[float, float]:
    """The share of a light that reaches `start`, and the distance to what hides it, or 0."""
    hit = trace(scene, buffers, start, way, limit, np.bool_(True), BACK, np.int64(-1), stack)
    return (hit[3], 0.0) if hit[1] < 0 else (0.0, hit[0])
