"""The colour along one ray: glTF's material model, under the sun and an occluded sky."""

import math

import numpy as np

from nameframe_core.runtimes.builtin import layout
from nameframe_core.runtimes.builtin.layout import Geometry, Paint, Sky
from nameframe_core.runtimes.builtin.rays import Hit, trace
from nameframe_core.runtimes.builtin.sky import ambient, clear_sky, reflected, seen_sky
from nameframe_core.runtimes.builtin.texturing import blend_corners, sample
from nameframe_core.runtimes.builtin.vectors import (
    Vec,
    add,
    along,
    around,
    clamp,
    cross,
    dot,
    inner,
    mix,
    mul,
    scale,
    sub,
    triple,
    turn,
    turn_normal,
    unit,
)

_HAZE_M = 900.0
_OCCLUSION_REACH = 0.2  # of the distance from the camera, so that it suits a bolt and a bus


@inner
def _normals(scene: Geometry, paint: Paint, hit: Hit, direction: Vec) -> tuple[Vec, Vec, float]:
    """The flat and the smooth normal, both facing the ray, and texture widths to the metre."""
    _, body, triangle, u, v = hit
    corner = triple(scene.triangles, triangle, 0)
    face = cross(
        sub(triple(scene.triangles, triangle, 3), corner),
        sub(triple(scene.triangles, triangle, 6), corner),
    )
    flat = unit(turn_normal(scene.body_poses, body, face))
    flat = scale(flat, -1.0) if dot(flat, direction) > 0 else flat
    smooth = blend_corners(paint, triangle, layout.NORMALS, u, v)
    smooth = unit(turn_normal(scene.body_poses, body, smooth))
    agreement = dot(smooth, flat)
    smooth = scale(smooth, math.copysign(1.0, agreement)) if abs(agreement) > 0.05 else flat

    uv = triple(paint.corners, triangle, layout.UVS)
    uv_area = cross(
        sub(triple(paint.corners, triangle, layout.UVS + 3), uv),
        sub(triple(paint.corners, triangle, layout.UVS + 6), uv),
    )[2]
    in_mesh = turn(scene.body_poses, body, direction)
    density = abs(uv_area) * dot(in_mesh, in_mesh) / math.sqrt(dot(face, face) + 1e-300)
    return flat, smooth, math.sqrt(density)


@inner
def _highlight(normal: Vec, view: Vec, to_sun: Vec, roughness: float, base: Vec) -> Vec:
    """The GGX reflection of the sun, in the units in which matt white gives 1."""
    half = unit(add(view, to_sun))
    width = max(roughness, 0.12) ** 4
    bend = dot(normal, half) ** 2 * (width - 1) + 1
    facing = clamp(dot(view, half))
    strength = width / (bend * bend) / (4 * max(facing * facing, 0.1) * (roughness + 0.5))
    return scale(mix(base, (1.0, 1.0, 1.0), (1 - facing) ** 5 * (1 - roughness)), strength)


@inner
def shade(
    scene: Geometry,
    paint: Paint,
    sky: Sky,
    origin: Vec,
    direction: Vec,
    pixel_rad: float,
    chance: tuple[float, float, float, float],
    stack: np.ndarray,
) -> tuple[Vec, int, float]:
    """Linear colour, the body that was hit, and how open it lay to sun and sky (0 to 2)."""
    hit = trace(scene, paint, origin, direction, np.inf, np.bool_(False), stack)
    distance, body, triangle, u, v = hit
    if body < 0:
        return seen_sky(sky, direction), body, 2.0
    flat, normal, uv_per_m = _normals(scene, paint, hit, direction)
    view = scale(direction, -1.0)

    material, materials = np.int64(paint.triangle_materials[triangle]), paint.materials
    uv = blend_corners(paint, triangle, layout.UVS, u, v)
    footprint = 0.6 * pixel_rad * distance * uv_per_m / math.sqrt(max(dot(flat, view), 1e-3))
    color = mul(
        triple(materials, material, layout.COLOR), triple(scene.body_poses, body, layout.TINT)
    )
    color = mul(color, blend_corners(paint, triangle, layout.COLORS, u, v))
    color = mul(color, sample(paint, material, np.int64(layout.COLOR_MAP), uv, footprint))
    finish = sample(paint, material, np.int64(layout.METAL_MAP), uv, footprint)
    roughness = materials[material, layout.ROUGHNESS] * finish[1]
    metallic = materials[material, layout.METALLIC] * finish[2]
    matt, gloss = scale(color, 1 - metallic), mix((0.04, 0.04, 0.04), color, metallic)
    glow = sample(paint, material, np.int64(layout.EMISSION_MAP), uv, footprint)
    light = mul(glow, triple(materials, material, layout.EMISSION))

    point = along(along(origin, direction, distance), flat, 1e-5 * distance)
    lit, sun_facing = 0.0, dot(normal, sky.to_sun)
    if sun_facing > 0:
        to_sun = around(sky.to_sun, sky.sun_radius * math.sqrt(chance[0]), math.tau * chance[1])
        # Lifted a little on curved surfaces, whose flat triangles would shade each other.
        bulge = math.sqrt(clamp(1 - dot(normal, flat)))
        start = along(point, normal, pixel_rad * distance * 6 * bulge)
        if trace(scene, paint, start, to_sun, np.inf, np.bool_(True), stack)[1] < 0:
            lit = 1.0
            response = add(matt, _highlight(normal, view, sky.to_sun, roughness, gloss))
            light = along(light, mul(response, sky.sun), sun_facing)

    reach = _OCCLUSION_REACH * distance
    outwards = around(flat, math.sqrt(chance[2]), math.tau * chance[3])
    clear = trace(scene, paint, point, outwards, reach, np.bool_(False), stack)[0] / reach
    openness = 1 - 0.8 * (1 - clear) ** 2
    facing = clamp(dot(normal, view))
    mirror = reflected(sky, along(direction, normal, 2 * facing), roughness)
    sheen = mix(gloss, (1.0, 1.0, 1.0), (1 - facing) ** 5 * (1 - roughness) ** 2)
    light = along(light, add(mul(matt, ambient(sky, normal)), mul(sheen, mirror)), openness)

    haze = distance / (distance + _HAZE_M)
    return mix(light, clear_sky(sky, direction), haze), body, lit + openness


@inner
def _roll_off(value: float) -> float:
    if value > 0.6:
        return 1 - 0.16 / (value - 0.2)
    return value if value > 0 else 0.0


@inner
def expose(light: Vec) -> Vec:
    """Bring highlights smoothly under 1, before samples are averaged, so that edges stay soft."""
    return _roll_off(light[0]), _roll_off(light[1]), _roll_off(light[2])
