"""Find what a ray hits, down the two levels of the hierarchy."""

import numpy as np

from nameframe_core.runtimes.builtin.layout import BODY_LEAF, TRANSLATION, Geometry, Paint
from nameframe_core.runtimes.builtin.texturing import alpha_at
from nameframe_core.runtimes.builtin.vectors import Vec, add, inner, triple, turn

Hit = tuple[float, int, int, float, float]  # distance, body (-1 for none), triangle, u, v
_MISSED = np.inf


@inner
def _reciprocal(direction: Vec) -> Vec:
    x, y, z = direction
    return 1 / (x if x else 1e-100), 1 / (y if y else 1e-100), 1 / (z if z else 1e-100)


@inner
def _entry(boxes: np.ndarray, node: int, origin: Vec, inverse: Vec, limit: float) -> float:
    """How far along the ray enters a node's box, or _MISSED."""
    at = np.uint64(node)  # an unsigned index needs no test for counting from the end
    x0, x1 = (boxes[at, 0] - origin[0]) * inverse[0], (boxes[at, 3] - origin[0]) * inverse[0]
    y0, y1 = (boxes[at, 1] - origin[1]) * inverse[1], (boxes[at, 4] - origin[1]) * inverse[1]
    z0, z1 = (boxes[at, 2] - origin[2]) * inverse[2], (boxes[at, 5] - origin[2]) * inverse[2]
    near = max(max(min(x0, x1), min(y0, y1)), max(min(z0, z1), 0.0))
    far = min(min(max(x0, x1), max(y0, y1)), min(max(z0, z1), limit))
    return near if near <= far else _MISSED


@inner
def _descend(
    boxes: np.ndarray,
    first: int,
    origin: Vec,
    inverse: Vec,
    limit: float,
    stack: np.ndarray,
    depth: int,
) -> int:
    """Push the children that the ray meets, the nearer on top, and give the stack's new depth."""
    left = _entry(boxes, first, origin, inverse, limit)
    right = _entry(boxes, first + 1, origin, inverse, limit)
    nearer = 1 if right < left else 0
    stack[np.uint64(depth)] = first + 1 - nearer
    depth += max(left, right) < _MISSED
    stack[np.uint64(depth)] = first + nearer
    return depth + (min(left, right) < _MISSED)


@inner
def trace_body(
    scene: Geometry,
    paint: Paint,
    body: int,
    world_origin: Vec,
    world_direction: Vec,
    best: Hit,
    any_hit: bool,
    stack: np.ndarray,
    floor: int,
) -> Hit:
    """The nearer of `best` and the ray's hit on one body. Uses the stack above `floor`.

    The triangle test is the watertight one of Woop, Benthin and Wald: it shears the triangle
    into the ray's axes, so two triangles compute the same value for the edge that they share.
    """
    poses, triangles = scene.body_poses, scene.triangles
    origin = add(turn(poses, body, world_origin), triple(poses, body, TRANSLATION))
    direction = turn(poses, body, world_direction)
    inverse = _reciprocal(direction)
    x, y, z = abs(direction[0]), abs(direction[1]), abs(direction[2])
    kx, ky, kz = (1, 2, 0) if x >= max(y, z) else (2, 0, 1) if y >= z else (0, 1, 2)
    ox, oy, oz = origin[kx], origin[ky], origin[kz]
    sx, sy, sz = direction[kx] * inverse[kz], direction[ky] * inverse[kz], inverse[kz]
    ix, iy, iz = np.uint64(kx), np.uint64(ky), np.uint64(kz)
    second, third = np.uint64(3), np.uint64(6)

    stack[floor], depth = scene.body_roots[body], floor + 1
    while depth > floor:
        depth -= 1
        node = np.uint64(stack[np.uint64(depth)])
        first, count = np.int64(scene.links[node, 0]), scene.links[node, 1]
        if count == 0:
            depth = _descend(scene.boxes, first, origin, inverse, best[0], stack, depth)
            continue
        for triangle in range(first, first + count):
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
            if 0 < distance < best[0]:
                u, v, cutoff = wb / total, wc / total, scene.cutoffs[at]
                if cutoff == 0 or alpha_at(paint, triangle, u, v) >= cutoff:
                    best = distance, body, triangle, u, v
                    if any_hit:
                        return best
    return best


@inner
def trace(
    scene: Geometry,
    paint: Paint,
    origin: Vec,
    direction: Vec,
    limit: float,
    any_hit: bool,
    stack: np.ndarray,
) -> Hit:
    """The nearest hit within `limit`, or with `any_hit` the first that is found."""
    best = limit, -1, -1, 0.0, 0.0
    inverse = _reciprocal(direction)
    stack[0], depth = 0, 1
    while depth > 0:
        depth -= 1
        node = np.uint64(stack[np.uint64(depth)])
        first = np.int64(scene.links[node, 0])
        if scene.links[node, 1] != BODY_LEAF:
            depth = _descend(scene.boxes, first, origin, inverse, best[0], stack, depth)
            continue
        best = trace_body(scene, paint, first, origin, direction, best, any_hit, stack, depth)
        if any_hit and best[1] >= 0:
            break
    return best
