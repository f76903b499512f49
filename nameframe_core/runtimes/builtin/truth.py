"""The kernels of the ground truth, which all comes from the ray through a pixel's centre."""

import numpy as np

from nameframe_core.runtimes.builtin.layout import (
    BIAS,
    FRONT,
    RIGID,
    TRANSLATION,
    UNKNOWN,
    CameraRays,
    Geometry,
    MaterialBuffers,
    Motion,
)
from nameframe_core.runtimes.builtin.pixels import centre_ray, store
from nameframe_core.runtimes.builtin.rays import Hit, first_hit, trace, trace_body
from nameframe_core.runtimes.builtin.simd import WIDTH
from nameframe_core.runtimes.builtin.surfaces import surface_normals
from nameframe_core.runtimes.builtin.vectors import (
    Vec,
    add,
    along,
    inner,
    scale,
    sub,
    transform,
    transform_normal,
    triple,
)

_SKY_M = 1e9
_SHORT_OF_POINT = 1 - 1e-5  # so that a surface does not hide itself


@inner
def depth_of(scene: Geometry, hit: Hit) -> float:
    return float(hit[0] / scene.body_poses[hit[1], BIAS]) if hit[1] >= 0 else hit[0]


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
def trace_primary(
    y: int,
    x: int,
    stack: np.ndarray,
    scene: Geometry,
    buffers: MaterialBuffers,
    camera: CameraRays,
    hints: np.ndarray,
    bodies: np.ndarray,
    depth: np.ndarray,
) -> None:
    """The body and the depth at each pixel's centre.

    `hints` is empty, or has for some pixels the only triangle that their ray needs to try.
    """
    ray, hit = centre_ray(camera, x, y), (np.inf, -1, -1, 0.0, 0.0)
    body = np.int64(hints[y, x, 0]) if len(hints) else UNKNOWN
    if body >= 0:
        leaf, no, floor = ~(np.int64(hints[y, x, 1]) << 2 | 1), np.bool_(False), np.int64(WIDTH)
        hit = trace_body(
            scene, buffers, body, leaf, camera.origin, ray, hit, no, FRONT, no, stack, floor
        )
    if hit[1] != body:
        hit = first_hit(scene, buffers, camera.origin, ray, stack)
    depth[y, x], bodies[y, x] = depth_of(scene, hit), hit[1]


@inner
def trace_surfaces(
    y: int,
    x: int,
    stack: np.ndarray,
    scene: Geometry,
    buffers: MaterialBuffers,
    camera: CameraRays,
    to_camera: np.ndarray,
    motion: Motion,
    bodies: np.ndarray,
    depth: np.ndarray,
    normals: np.ndarray,
    points: np.ndarray,
) -> None:
    """`trace_primary`, with each hit's normal and where `motion` takes it.

    Either of `normals` and `points` may be empty. `to_camera` is a rotation, as 1 x 9.
    """
    ray, first = centre_ray(camera, x, y), np.int64(0)
    hit = first_hit(scene, buffers, camera.origin, ray, stack)
    depth[y, x], bodies[y, x] = depth_of(scene, hit), hit[1]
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


@inner
def trace_occlusion(
    y: int,
    x: int,
    stack: np.ndarray,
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
    if not hidden[y, x]:
        point, any_hit = (points[y, x, 0], points[y, x, 1], points[y, x, 2]), len(own) == 0
        ray, outside = transform_normal(to_camera, np.int64(0), point), np.int64(-1)
        hit = trace(
            scene, buffers, camera.origin, ray, _SHORT_OF_POINT, any_hit, FRONT, outside, stack
        )
        hidden[y, x] = hit[1] >= 0 and (any_hit or hit[1] != own[y, x])
