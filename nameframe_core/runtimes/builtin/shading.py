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
    material_of,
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
SHORT_OF_LAMP = 0.99
_LIFT = 1e-5  # of the distance, by which a ray starts above its surface
_HAZE_M = 900.0
_CLEAR_M = 80.0  # nearer than this, haze hardly greys a shadow
_RAIN_HAZE_M = 220.0
MIRROR_ROUGHNESS = 0.3  # anything smoother shows its surroundings, and not only the sky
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
    material, materials = material_of(scene, buffers, body, triangle), buffers.materials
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
def lamp_lighting(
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
def surface_light(
    scene: Geometry,
    buffers: MaterialBuffers,
    sky: Sky,
    origin: Vec,
    direction: Vec,
    hit: Hit,
    travelled: float,
    width_rad: float,
    random: float,
) -> tuple[tuple[Vec, Vec, Vec, Vec], tuple[Vec, Vec, Vec], Vec, Vec, float]:
    """All that can be said of a hit without another ray. `width_rad` is the sample's.

    First comes its own light, and what the sun, the lamps and the sky add if nothing hides them.
    Then its point with the flat and the smooth normal, the share that it reflects, the way to one
    lamp, and its roughness, which is negative if it is unlit.
    """
    none, material = (0.0, 0.0, 0.0), material_of(scene, buffers, hit[1], hit[2])
    haze = hit[0] / (hit[0] + 1 / (1 / _HAZE_M + sky.rain / _RAIN_HAZE_M))
    haze *= hit[0] / (hit[0] + _CLEAR_M)
    hazy, clear = scale(clear_sky(sky, direction), haze), 1 - haze

    flat, normal, per_m = surface_normals(scene, buffers, hit, direction)
    view = scale(direction, -1.0)
    point = along(along(origin, direction, hit[0]), flat, _LIFT * travelled)
    share = width_rad * travelled * per_m / math.sqrt(max(dot(flat, view), 1e-3))
    color, glow, roughness, metallic = _surface(scene, buffers, sky, hit, share)
    if buffers.materials[material, layout.UNLIT]:
        return (
            (along(hazy, color, clear), none, none, none),
            (point, flat, normal),
            none,
            none,
            -1.0,
        )
    if sky.rain > 0 and roughness > MIRROR_ROUGHNESS:
        wet = clamp(3 * sky.rain)
        color = scale(color, 1 - wet * (0.15 + 0.3 * clamp(flat[2])))
        if flat[2] > 0.98 and not buffers.materials[material, layout.POROUS]:
            level = value_noise(0.4 * point[0], 0.4 * point[1]) + 0.2 * sky.rain
            roughness += wet * (0.24 - 0.17 * clamp(14 * (level - 0.68)) - roughness)
    diffuse, specular = scale(color, 1 - metallic), mix((0.04, 0.04, 0.04), color, metallic)

    response = add(diffuse, _specular(normal, view, sky.to_sun, roughness, specular))
    sun = scale(mul(response, sky.sun), clear * max(dot(normal, sky.to_sun), 0.0))
    lamps, to_lamp = none, none
    if len(sky.lamps):
        finish = diffuse, specular, roughness
        lamps, to_lamp = lamp_lighting(sky, point, normal, view, finish, random)
    from_sky = scale(mul(diffuse, ambient(sky, normal)), clear)
    facing = clamp(dot(normal, view))
    sheen = mix(specular, (1.0, 1.0, 1.0), (1 - facing) ** 5 * (1 - roughness) ** 2)
    light = along(hazy, glow, clear), sun, scale(lamps, clear), from_sky
    return light, (point, flat, normal), scale(sheen, clear), to_lamp, roughness


@inner
def shadow_start(point: Vec, flat: Vec, normal: Vec, pixel_m: float) -> Vec:
    """Lifted a little on curved surfaces, whose flat triangles would shade each other."""
    return along(point, normal, min(6 * pixel_m, 0.3) * math.sqrt(clamp(1 - dot(normal, flat))))


@inner
def towards_sun(sky: Sky, outwards: float, turns: float) -> Vec:
    return around(sky.to_sun, sky.sun_radius * math.sqrt(outwards), math.tau * turns)


@inner
def openness_at(
    scene: Geometry,
    buffers: MaterialBuffers,
    point: Vec,
    flat: Vec,
    travelled: float,
    randoms: tuple[float, float],
    stack: np.ndarray,
) -> float:
    """One sample of the sky's visibility."""
    reach = _OCCLUSION_REACH * travelled
    outwards = around(flat, math.sqrt(randoms[0]), math.tau * randoms[1])
    clear = trace(scene, buffers, point, outwards, reach, np.bool_(False), BACK, stack)[0]
    return 1 - 0.9 * (1 - clear / reach) ** 2


@inner
def mirrored(direction: Vec, normal: Vec) -> Vec:
    return along(direction, normal, 2 * clamp(-dot(normal, direction)))


@inner
def scattered(direction: Vec, flat: Vec, normal: Vec, roughness: float, random: float) -> Vec:
    """Roughness scatters a glancing reflection mostly up and down, as on a wet road."""
    reach = min(4 * clamp(-dot(normal, direction)), 1.0)
    return unit(
        along(mirrored(direction, normal), flat, 3 * roughness**2 * (2 * random - 1) * reach)
    )


@inner
def shade(
    scene: Geometry,
    buffers: MaterialBuffers,
    sky: Sky,
    origin: Vec,
    direction: Vec,
    travelled: float,
    pixel_rad: float,
    randoms: tuple[float, float, float, float],
    stack: np.ndarray,
) -> tuple[Vec, Vec, float]:
    """Linear colour; the unoccluded sky light on the first hit; and the sky's visibility.

    That is from 0 to 1, or negative if nothing was hit, or UNLIT. A ray that has `travelled` is
    a reflection.
    """
    total, throughput = (0.0, 0.0, 0.0), (1.0, 1.0, 1.0)
    sky_light, first_openness = (0.0, 0.0, 0.0), -1.0
    for bounce in range(1 if travelled else 0, 2):
        hit = trace(scene, buffers, origin, direction, np.inf, np.bool_(False), FRONT, stack)
        if hit[1] < 0:
            return add(total, mul(throughput, seen_sky(sky, direction))), sky_light, first_openness
        travelled += hit[0]
        (light, sun, lamps, from_sky), (point, flat, normal), sheen, to_lamp, roughness = (
            surface_light(
                scene, buffers, sky, origin, direction, hit, travelled, 0.6 * pixel_rad, randoms[0]
            )
        )
        if roughness < 0:
            return (
                add(total, mul(throughput, light)),
                sky_light,
                first_openness if bounce else UNLIT,
            )
        start = shadow_start(point, flat, normal, pixel_rad * travelled)
        for source in range(2):
            direct = lamps if source else sun
            if direct[0] + direct[1] + direct[2] > 0:
                way = to_lamp if source else towards_sun(sky, randoms[0], randoms[1])
                limit = SHORT_OF_LAMP if source else np.inf
                blocker = trace(scene, buffers, start, way, limit, np.bool_(True), BACK, stack)[1]
                light = add(light, direct) if blocker < 0 else light

        onwards = mirrored(direction, normal)
        is_last = bounce or roughness > MIRROR_ROUGHNESS or dot(onwards, flat) <= 0
        if is_last:
            from_sky = add(from_sky, mul(sheen, reflected(sky, onwards, roughness)))
        openness = 0.7
        if bounce == 0:
            openness = openness_at(scene, buffers, point, flat, travelled, randoms[2:], stack)
            sky_light, first_openness = from_sky, openness
        total = add(total, mul(throughput, along(light, from_sky, openness)))
        if is_last:
            break
        throughput = sheen
        origin, direction = point, scattered(direction, flat, normal, roughness, randoms[1])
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
