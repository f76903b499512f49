"""The colour along one ray: glTF's material model, under sun, lamps and an occluded sky."""

import math

import numpy as np

from nameframe_core.runtimes.builtin import layout
from nameframe_core.runtimes.builtin.layout import BACK, FRONT, Geometry, MaterialBuffers, Sky
from nameframe_core.runtimes.builtin.rays import Hit, trace
from nameframe_core.runtimes.builtin.sky import ambient, clear_sky, reflected, seen_sky, value_noise
from nameframe_core.runtimes.builtin.texturing import (
    blend_corners,
    corner_uv,
    other_uv_at,
    sample,
    uv_at,
)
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
    transform,
    transform_normal,
    triple,
    unit,
)

UNLIT = 2.0  # in place of openness: the colour is final, and takes no tone curve
_HAZE_M = 900.0
_CLEAR_M = 80.0  # nearer than this, haze hardly greys a shadow
_RAIN_HAZE_M = 220.0
_MIRROR_ROUGHNESS = 0.3  # anything smoother shows its surroundings, and not only the sky
_OCCLUSION_REACH = 0.2  # of the distance from the camera, so that it suits a bolt and a bus


@inner
def surface_normals(
    scene: Geometry, buffers: MaterialBuffers, hit: Hit, direction: Vec
) -> tuple[Vec, Vec, float]:
    """The flat and smooth normals, facing the ray, and the triangle's widths to the metre."""
    _, body, triangle, u, v = hit
    corner = triple(scene.triangles, triangle, 0)
    face = cross(
        sub(triple(scene.triangles, triangle, 3), corner),
        sub(triple(scene.triangles, triangle, 6), corner),
    )
    flat = unit(transform_normal(scene.body_poses, body, face))
    flat = scale(flat, -1.0) if dot(flat, direction) > 0 else flat
    smooth = blend_corners(buffers, buffers.normals, triangle, u, v)
    smooth = unit(transform_normal(scene.body_poses, body, smooth))
    agreement = dot(smooth, flat)
    smooth = scale(smooth, math.copysign(1.0, agreement)) if abs(agreement) > 0.05 else flat

    in_mesh = transform(scene.body_poses, body, direction)
    density = dot(in_mesh, in_mesh) / math.sqrt(dot(face, face) + 1e-300)
    return flat, smooth, math.sqrt(density)


@inner
def _specular(normal: Vec, view: Vec, to_sun: Vec, roughness: float, base: Vec) -> Vec:
    """The GGX reflection of the sun, in the units in which matt white gives 1."""
    half = unit(add(view, to_sun))
    width = max(roughness, 0.12) ** 4
    bend = dot(normal, half) ** 2 * (width - 1) + 1
    facing = clamp(dot(view, half))
    strength = width / (bend * bend) / (4 * max(facing * facing, 0.1) * (roughness + 0.5))
    return scale(mix(base, (1.0, 1.0, 1.0), (1 - facing) ** 5 * (1 - roughness)), strength)


@inner
def _surface(
    scene: Geometry, buffers: MaterialBuffers, sky: Sky, hit: Hit, share: float
) -> tuple[Vec, Vec, float, float]:
    """Colour, emitted light, roughness and how metallic it is.

    `share` is a sample's width, as a part of the triangle's.
    """
    _, body, triangle, u, v = hit
    material, materials = np.int64(buffers.triangle_materials[triangle]), buffers.materials
    uv, first = uv_at(buffers, triangle, u, v), corner_uv(buffers, triangle, 0)
    sides = sub(corner_uv(buffers, triangle, 1), first), sub(corner_uv(buffers, triangle, 2), first)
    footprint = share * math.sqrt(abs(cross(sides[0], sides[1])[2]))
    color = blend_corners(buffers, buffers.colors, triangle, u, v)
    color = mul(color, triple(materials, material, layout.COLOR))
    if materials[material, layout.TINTED]:
        color = mul(color, triple(scene.body_poses, body, layout.TINT))
    color = mul(color, sample(buffers, material, np.int64(layout.COLOR_MAP), uv, footprint))
    if materials[material, layout.SEPARATE_UV]:
        uv, footprint = other_uv_at(buffers, triangle, np.int64(0), u, v, share)
    finish = sample(buffers, material, np.int64(layout.METAL_MAP), uv, footprint)
    needs = int(materials[material, layout.SWITCHED_BY])
    is_on = needs == 0 or needs & int(scene.body_poses[body, layout.SWITCHES]) != 0
    power = 1.0 if is_on else sky.darkness * (needs & layout.DARK)
    if materials[material, layout.SEPARATE_UV]:
        uv, footprint = other_uv_at(buffers, triangle, np.int64(2), u, v, share)
    glow = sample(buffers, material, np.int64(layout.EMISSION_MAP), uv, footprint)
    return (
        color,
        scale(mul(glow, triple(materials, material, layout.EMISSION)), power),
        materials[material, layout.ROUGHNESS] * finish[1],
        materials[material, layout.METALLIC] * finish[2],
    )


@inner
def _lamp_lighting(
    sky: Sky,
    point: Vec,
    normal: Vec,
    view: Vec,
    finish: tuple[Vec, Vec, float],
    random: float,
) -> tuple[Vec, Vec]:
    """The unshadowed light of all lamps, and the direction to one, sampled by its share."""
    diffuse, specular, roughness = finish
    total, chosen, weights = (0.0, 0.0, 0.0), (0.0, 0.0, 0.0), 0.0
    column, row = math.floor(point[0] / layout.CELL_M), math.floor(point[1] / layout.CELL_M)
    lamps, cell = sky.lamps, column % layout.CELLS * layout.CELLS + row % layout.CELLS
    for lamp in range(sky.cell_starts[cell], sky.cell_starts[cell + 1]):
        offset = sub(triple(lamps, lamp, 0), point)
        squared = dot(offset, offset)
        if squared >= lamps[lamp, layout.REACH] or dot(offset, normal) <= 0:
            continue
        to_lamp, cone = unit(offset), lamps[lamp, layout.CONE]
        beam = clamp(1.5 * (-dot(to_lamp, triple(lamps, lamp, layout.AIM)) - cone) / (1 - cone))
        beam = beam if cone > -1 else 1.0
        if beam == 0:
            continue
        fade = beam * beam * (1 - squared / lamps[lamp, layout.REACH])
        response = add(diffuse, _specular(normal, view, to_lamp, roughness, specular))
        light = mul(response, triple(lamps, lamp, layout.GLOW))
        light = scale(light, fade * dot(normal, to_lamp) / (squared + 3))
        weight = light[0] + light[1] + light[2] + 1e-12
        total, weights = add(total, light), weights + weight
        share = weight / weights  # what is left of `random` is as random as it was
        if random < share:
            chosen, random = offset, random / share
        else:
            random = (random - share) / (1 - share)
    return total, chosen


@inner
def shade(
    scene: Geometry,
    buffers: MaterialBuffers,
    sky: Sky,
    origin: Vec,
    direction: Vec,
    pixel_rad: float,
    randoms: tuple[float, float, float, float],
    stack: np.ndarray,
) -> tuple[Vec, Vec, float]:
    """Linear colour; the unoccluded sky light on the first hit; and the sky's visibility.

    That is from 0 to 1, or negative if nothing was hit, or UNLIT.
    """
    total, throughput, travelled = (0.0, 0.0, 0.0), (1.0, 1.0, 1.0), 0.0
    sky_light, first_openness = (0.0, 0.0, 0.0), -1.0
    for bounce in range(2):
        hit = trace(scene, buffers, origin, direction, np.inf, np.bool_(False), FRONT, stack)
        if hit[1] < 0:
            return add(total, mul(throughput, seen_sky(sky, direction))), sky_light, first_openness
        travelled += hit[0]
        haze = hit[0] / (hit[0] + 1 / (1 / _HAZE_M + sky.rain / _RAIN_HAZE_M))
        haze *= hit[0] / (hit[0] + _CLEAR_M)
        total = along(total, mul(throughput, clear_sky(sky, direction)), haze)
        throughput = scale(throughput, 1 - haze)

        flat, normal, per_m = surface_normals(scene, buffers, hit, direction)
        view = scale(direction, -1.0)
        point = along(along(origin, direction, hit[0]), flat, 1e-5 * travelled)
        share = 0.6 * pixel_rad * travelled * per_m / math.sqrt(max(dot(flat, view), 1e-3))
        color, light, roughness, metallic = _surface(scene, buffers, sky, hit, share)
        if buffers.materials[buffers.triangle_materials[hit[2]], layout.UNLIT]:
            return (
                add(total, mul(throughput, color)),
                sky_light,
                first_openness if bounce else UNLIT,
            )
        if sky.rain > 0 and roughness > _MIRROR_ROUGHNESS:
            wet = clamp(3 * sky.rain)
            color = scale(color, 1 - wet * (0.15 + 0.3 * clamp(flat[2])))
            porous = buffers.materials[buffers.triangle_materials[hit[2]], layout.POROUS]
            if flat[2] > 0.98 and not porous:
                level = value_noise(0.4 * point[0], 0.4 * point[1]) + 0.2 * sky.rain
                roughness += wet * (0.24 - 0.17 * clamp(14 * (level - 0.68)) - roughness)
        diffuse, specular = scale(color, 1 - metallic), mix((0.04, 0.04, 0.04), color, metallic)

        # Lifted a little on curved surfaces, whose flat triangles would shade each other.
        bulge = math.sqrt(clamp(1 - dot(normal, flat)))
        start = along(point, normal, min(pixel_rad * travelled * 6, 0.3) * bulge)
        for source in range(2 if len(sky.lamps) else 1):
            if source == 0:
                response = add(diffuse, _specular(normal, view, sky.to_sun, roughness, specular))
                direct, limit = scale(mul(response, sky.sun), dot(normal, sky.to_sun)), np.inf
                way = around(
                    sky.to_sun, sky.sun_radius * math.sqrt(randoms[0]), math.tau * randoms[1]
                )
            else:
                finish, limit = (diffuse, specular, roughness), 0.99
                direct, way = _lamp_lighting(sky, point, normal, view, finish, randoms[0])
            if direct[0] + direct[1] + direct[2] > 0:
                blocker = trace(scene, buffers, start, way, limit, np.bool_(True), BACK, stack)[1]
                light = add(light, direct) if blocker < 0 else light

        openness, from_sky = 0.7, mul(diffuse, ambient(sky, normal))
        if bounce == 0:
            reach = _OCCLUSION_REACH * travelled
            outwards = around(flat, math.sqrt(randoms[2]), math.tau * randoms[3])
            clear = trace(scene, buffers, point, outwards, reach, np.bool_(False), BACK, stack)[0]
            openness = 1 - 0.9 * (1 - clear / reach) ** 2
            sky_light, first_openness = mul(throughput, from_sky), openness
        light = along(light, from_sky, openness)

        facing = clamp(dot(normal, view))
        sheen = mix(specular, (1.0, 1.0, 1.0), (1 - facing) ** 5 * (1 - roughness) ** 2)
        mirrored = along(direction, normal, 2 * facing)
        total = add(total, mul(throughput, light))
        throughput = mul(throughput, sheen)
        if bounce or roughness > _MIRROR_ROUGHNESS or dot(mirrored, flat) <= 0:
            from_sky = mul(throughput, reflected(sky, mirrored, roughness))
            total = along(total, from_sky, openness)
            sky_light = sky_light if bounce else add(sky_light, from_sky)
            break
        # Roughness scatters a glancing reflection mostly up and down, as on a wet road.
        scatter = 3 * roughness * roughness * (2 * randoms[1] - 1) * min(4 * facing, 1.0)
        origin, direction = point, unit(along(mirrored, flat, scatter))
    return total, sky_light, first_openness


@inner
def _roll_off(value: float) -> float:
    if value > 0.6:
        return 1 - 0.16 / (value - 0.2)
    return value if value > 0 else 0.0


@inner
def tone_map(light: Vec) -> Vec:
    """Bring highlights smoothly under 1, before samples are averaged, so that edges stay soft."""
    return _roll_off(light[0]), _roll_off(light[1]), _roll_off(light[2])
