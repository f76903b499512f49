"""Find what 16 samples of each pixel show, a tile at a time, for the CPU's deferred shading.

One beam takes a whole tile down the hierarchy, and the triangles that it meets are rasterised.
A pixel's samples on triangles that look alike then become one fragment.
"""

import math
from typing import Any

import numpy as np

from nameframe_core.runtimes.builtin import layout, simd
from nameframe_core.runtimes.builtin.bvh import STACK_SIZE
from nameframe_core.runtimes.builtin.layout import CameraRays, Geometry, MaterialBuffers
from nameframe_core.runtimes.builtin.pixels import ray_direction
from nameframe_core.runtimes.builtin.rays import DONE, face_normal, next_leaf
from nameframe_core.runtimes.builtin.simd import (
    LANES,
    PIXEL,
    WIDTH,
    bit_count,
    covered_samples,
    least_nearness,
    lowest_bit,
    samples_of,
    set_samples,
)
from nameframe_core.runtimes.builtin.texturing import alpha_at, material_of
from nameframe_core.runtimes.builtin.vectors import (
    Vec,
    add,
    along,
    clamp,
    cross,
    dot,
    floor,
    inner,
    scale,
    sub,
    summed,
    transform,
    triple,
    unit,
)

TILE = 8
ALL = (1 << LANES) - 1
PLACES = np.array(simd.PLACES)
_PIXELS = TILE * TILE
_STEPS_PER_UNIT = 64  # level faces that are farther apart than one are lit separately
_FARTHEST, _MARGIN_PX = 1e30, 1e-5
_SURELY_NEARER = 1.0001
_THING_NEARNESS = 1 + 2e-6  # as a thing's bias does, in float32
_WORK_PER_LIMIT = 24  # pixels that are drawn before the tile's farthest depth is looked up again
Axes = tuple[
    Vec, Vec, Vec
]  # the ray through a tile's (x, y) is x times one, y times the next, plus the last


@inner
def _side(low: float, high: float) -> Any:
    """For the range of a beam's directions along an axis: the terms of a box's two sides."""
    low, high = (low if abs(low) > 1e-30 else -1e-30), (high if abs(high) > 1e-30 else 1e-30)
    zero, never = np.float32(0), np.float32(np.inf)
    return (
        (np.float32(1 / high), zero if high > 0 else -never, never if high > 0 else zero),
        (np.float32(1 / low), zero if low < 0 else -never, never if low < 0 else zero),
    )


@inner
def _range(axes: Axes, axis: int) -> Any:
    middle = axes[2][axis] + TILE / 2 * (axes[0][axis] + axes[1][axis])
    reach = TILE / 2 * (abs(axes[0][axis]) + abs(axes[1][axis]))
    return _side(middle - reach, middle + reach)


@inner
def _beam(origin: Vec, axes: Axes) -> Any:
    (a, d), (b, e), (c, f) = _range(axes, 0), _range(axes, 1), _range(axes, 2)
    return (
        (np.float32(origin[0]), np.float32(origin[1]), np.float32(origin[2])),
        (a[0], b[0], c[0], d[0], e[0], f[0]),
        (a[1], b[1], c[1], d[1], e[1], f[1]),
        (a[2], b[2], c[2], d[2], e[2], f[2]),
    )


@inner
def _in_tile(rows: Axes, point: Vec) -> Vec:
    return dot(rows[0], point), dot(rows[1], point), dot(rows[2], point)


@inner
def _margin(edge: Vec) -> float:
    """It closes the cracks that rounding leaves between triangles."""
    return _MARGIN_PX * (abs(edge[0]) + abs(edge[1]))


@inner
def _single(plane: Vec, margin: float) -> Any:
    return np.float32(plane[0]), np.float32(plane[1]), np.float32(plane[2] + margin)


@inner
def _note_centre(
    centres: np.ndarray, x: int, y: int, edges: Axes, margins: Vec, body: int, face: int
) -> None:
    """Keep the two greatest nearnesses at a pixel's centre, and the first's body and triangle."""
    weights, at = _in_tile(edges, (x + 0.5, y + 0.5, 1.0)), 4 * (TILE * y + x)
    own, first = summed(weights) if min(add(weights, margins)) >= 0 else 0.0, centres[at]
    centres[at], centres[at + 1] = max(own, first), max(centres[at + 1], min(own, first))
    centres[at + 2] = body if own > first else centres[at + 2]
    centres[at + 3] = face if own > first else centres[at + 3]


@inner
def _greatest(edge: Vec) -> float:
    return edge[2] + TILE * (max(edge[0], 0.0) + max(edge[1], 0.0))


@inner
def _uncut(
    scene: Geometry,
    buffers: MaterialBuffers,
    body: int,
    face: int,
    edges: Axes,
    x: int,
    y: int,
    bits: int,
) -> int:
    material, left = material_of(scene, buffers, body, face), bits
    while left:
        lane = np.int64(lowest_bit(left))
        a, b, c = _in_tile(edges, (x + PLACES[lane, 0], y + PLACES[lane, 1], 1.0))
        alpha = alpha_at(buffers, material, face, b / (a + b + c), c / (a + b + c))
        bits ^= int(alpha < buffers.materials[material, layout.CUTOFF] - 1e-6) << int(lane)
        left &= left - 1
    return bits


@inner
def _draw(
    scene: Geometry,
    buffers: MaterialBuffers,
    body: int,
    face: int,
    corners: Axes,
    handedness: float,
    tile: np.ndarray,
    centres: np.ndarray,
) -> int:
    """`corners` are homogeneous, so nothing is clipped. Gives the number of pixels looked at."""
    (a, b, c), left, right, top, bottom = corners, 0, TILE, 0, TILE
    if min(a[2], b[2], c[2]) > 1e-9:
        p, q, r = scale(a, 1 / a[2]), scale(b, 1 / b[2]), scale(c, 1 / c[2])
        left, right = (
            int(min(max(min(p[0], q[0], r[0]), 0.0), TILE)),
            int(min(max(max(p[0], q[0], r[0]) + 1, 0.0), TILE)),
        )
        top, bottom = (
            int(min(max(min(p[1], q[1], r[1]), 0.0), TILE)),
            int(min(max(max(p[1], q[1], r[1]) + 1, 0.0), TILE)),
        )
        if left >= right or top >= bottom:
            return 0
    volume, flags = dot(a, cross(b, c)), scene.flags[face]
    if volume == 0 or (flags & layout.SINGLE_SIDED and volume * handedness > 0):
        return 0
    edges = (
        scale(cross(b, c), 1 / volume),
        scale(cross(c, a), 1 / volume),
        scale(cross(a, b), 1 / volume),
    )
    if min(_greatest(edges[0]), _greatest(edges[1]), _greatest(edges[2])) < 0:
        return 0
    bias = _THING_NEARNESS if scene.body_poses[body, layout.BIAS] < 1 else 1.0
    nearness = _single(scale(add(add(edges[0], edges[1]), edges[2]), bias), 0.0)
    margins = _margin(edges[0]), _margin(edges[1]), _margin(edges[2])
    planes = (
        _single(edges[0], margins[0]),
        _single(edges[1], margins[1]),
        _single(edges[2], margins[2]),
        nearness,
    )
    for y in range(top, bottom):
        for x in range(left, right):
            start, across, down = PIXEL * (TILE * y + x), np.float32(x), np.float32(y)
            bits = covered_samples(tile, start, planes, across, down)
            if flags & layout.CUT_OUT:
                bits = _uncut(scene, buffers, body, face, edges, x, y, bits)
            set_samples(tile, start, nearness, across, down, bits, body, face)
            _note_centre(centres, x, y, edges, margins, body, face)
    return (right - left) * (bottom - top)


@inner
def _draw_scene(
    scene: Geometry,
    buffers: MaterialBuffers,
    eye: Vec,
    axes: Axes,
    tile: np.ndarray,
    centres: np.ndarray,
    stack: np.ndarray,
) -> float:
    """Gives the depth up to which no triangle was left out."""
    poses, triangles, limit, work = scene.body_poses, scene.triangles, _FARTHEST, 0
    beam, bottom = _beam(eye, axes), np.int64(WIDTH)
    stack[bottom], depth = scene.top, bottom + 1
    while True:
        leaf, depth = next_leaf(scene, beam, limit, stack, bottom, depth)
        if leaf == DONE:
            return limit
        body = np.int64(scene.leaf_bodies[~leaf >> 2, 0])
        origin = add(transform(poses, body, eye), triple(poses, body, layout.TRANSLATION))
        x, y, z = (
            transform(poses, body, axes[0]),
            transform(poses, body, axes[1]),
            transform(poses, body, axes[2]),
        )
        own, turn = _beam(origin, (x, y, z)), 1 / dot(x, cross(y, z))
        rows = scale(cross(y, z), turn), scale(cross(z, x), turn), scale(cross(x, y), turn)
        stack[depth], deeper = scene.body_roots[body], depth + 1
        while True:
            leaf, deeper = next_leaf(scene, own, limit, stack, depth, deeper)
            if leaf == DONE:
                break
            for face in range(~leaf >> 2, (~leaf >> 2) + (~leaf & 3)):
                corners = (
                    _in_tile(rows, sub(triple(triangles, face, 0), origin)),
                    _in_tile(rows, sub(triple(triangles, face, 3), origin)),
                    _in_tile(rows, sub(triple(triangles, face, 6), origin)),
                )
                work += _draw(scene, buffers, body, face, corners, turn, tile, centres)
            if work > _WORK_PER_LIMIT:
                limit, work = min(_SURELY_NEARER**2 / least_nearness(tile, _PIXELS), _FARTHEST), 0


@inner
def _look(scene: Geometry, buffers: MaterialBuffers, body: int, face: int) -> int:
    """Equal for triangles of one body and material that are turned and coloured about alike."""
    if body < 0:
        return -1
    normal, own = unit(face_normal(scene, face)), 0
    color = triple(buffers.colors, buffers.corners[face, 0], 0)
    for axis in range(3):
        own = own << 6 | int(1.4 * normal[axis] + 1.5) | int(7 * math.sqrt(clamp(color[axis]))) << 2
    if max(abs(normal[0]), abs(normal[1]), abs(normal[2])) > 0.9999:  # steps, sills and kerbs
        own ^= floor(_STEPS_PER_UNIT * dot(normal, triple(scene.triangles, face, 0)) + 0.37) * 4099
    return int((body << 16 | buffers.triangle_materials[face] & 0xFFFF) << 18 | own & 0x3FFFF)


@inner
def _gather(
    scene: Geometry, buffers: MaterialBuffers, tile: np.ndarray, start: int, groups: np.ndarray
) -> int:
    """The number of `groups`. Each gets a look, its samples, and those of its largest triangle."""
    left, count = ALL, 0
    while left:
        lane = start + np.int64(lowest_bit(left))
        body, face = tile[lane + simd.BODY], tile[lane + simd.TRIANGLE]
        bits, group = samples_of(tile, start, body, face), 0
        look = _look(scene, buffers, np.int64(body), np.int64(face)) if bits != ALL else 0
        while group < count and groups[3 * group] != look:
            group += 1
        if group == count:
            groups[3 * group], groups[3 * group + 1], groups[3 * group + 2] = look, 0, 0
            count += 1
        groups[3 * group + 1] |= bits
        if bit_count(bits) > bit_count(groups[3 * group + 2]):
            groups[3 * group + 2] = bits
        left &= ~bits
    return count


@inner
def _keep_largest(groups: np.ndarray, count: int, most: int) -> None:
    """Sort the groups by size. One that is left over joins a group of its body and material."""
    for group in range(1, count):
        at = 3 * group
        while at and bit_count(groups[at + 1]) > bit_count(groups[at - 2]):
            for n in range(at, at + 3):
                groups[n], groups[n - 3] = groups[n - 3], groups[n]
            at -= 3
    for group in range(most, count):
        for kept in range(most - 1, -1, -1):
            if groups[3 * kept] >> 18 == groups[3 * group] >> 18:
                groups[3 * kept + 1] |= groups[3 * group + 1]
                break


@inner
def cover_tile(
    row: int,
    column: int,
    stack: np.ndarray,
    scene: Geometry,
    buffers: MaterialBuffers,
    camera: CameraRays,
    fragments: np.ndarray,
    hints: np.ndarray,
) -> None:
    """The kernel. Across one tile, any lens is as good as a pinhole.

    `hints` gets the body and the triangle that are surely first at each centre, or UNKNOWN.
    """
    (most, height, width, _), top, left = fragments.shape, TILE * row, TILE * column
    x, y = (left + min(left + TILE, width)) / 2, (top + min(top + TILE, height)) / 2
    across = sub(ray_direction(camera, x + 0.5, y), ray_direction(camera, x - 0.5, y))
    down = sub(ray_direction(camera, x, y + 0.5), ray_direction(camera, x, y - 0.5))
    corner = along(along(ray_direction(camera, x, y), across, left - x), down, top - y)
    tile, limit = stack[STACK_SIZE:].view(np.int32), 0.0
    centres = stack[-4 * _PIXELS :].view(np.float64)
    centres[:] = 0
    for start in range(0, PIXEL * _PIXELS, PIXEL):
        blank = (np.float32(0), np.float32(0), np.float32(0))
        set_samples(tile, start, blank, np.float32(0), np.float32(0), ALL, -1, -1)
    if abs(dot(across, cross(down, corner))) > 0:
        axes = across, down, corner
        limit = _draw_scene(scene, buffers, camera.origin, axes, tile, centres, stack)
    for j in range(min(TILE, height - top)):
        for i in range(min(TILE, width - left)):
            start, centre = PIXEL * (TILE * j + i), centres[4 * (TILE * j + i) :]
            is_sure = centre[0] > max(centre[1], 1 / limit) * _SURELY_NEARER
            otherwise = -1 if limit == _FARTHEST and not centre[0] else layout.UNKNOWN
            hints[top + j, left + i, 0] = centre[2] if is_sure else otherwise
            hints[top + j, left + i, 1] = centre[3]
            count = _gather(scene, buffers, tile, start, stack)
            _keep_largest(stack, count, most)
            for n in range(min(count, most)):
                lane = np.int64(lowest_bit(stack[3 * n + 2]))
                own = fragments[n, top + j, left + i]
                own[0], own[1] = tile[start + simd.BODY + lane], tile[start + simd.TRIANGLE + lane]
                own[2] = stack[3 * n + 1] | lane << LANES | min(count, most) << LANES + 4
