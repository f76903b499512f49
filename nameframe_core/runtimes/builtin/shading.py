"""The colour along one ray at the fast quality: sun, lamps, an occluded sky and one reflection."""

import math

import numpy as np

from nameframe_core.runtimes.builtin import layout
from nameframe_core.runtimes.builtin.lamps import SHORT_OF_LAMP, highlight, lamp_lighting
from nameframe_core.runtimes.builtin.layout import BACK, FRONT, Geometry, MaterialBuffers, Sky
from nameframe_core.runtimes.builtin.microfacets import (
    above,
    facing,
    mirrored,
    transmitted,
    visible_facet,
)
from nameframe_core.runtimes.builtin.rays import light_through, trace
from nameframe_core.runtimes.builtin.sky import (
    ambient,
    clear_sky,
    haze_at,
    mirrored_sky,
    reflected,
    towards_sun,
)
from nameframe_core.runtimes.builtin.surfaces import (
    MIRROR_ROUGHNESS,
    Surface,
    beneath,
    shadow_start,
    surface_at,
)
from nameframe_core.runtimes.builtin.vectors import (
    BLACK,
    WHITE,
    Vec,
    add,
    along,
    around,
    clamp,
    dot,
    inner,
    mix,
    mul,
    scale,
    summed,
    unit,
)

UNLIT = 2.0  # in place of openness: the colour is final, and takes no tone curve
_OCCLUSION_REACH = 0.2  # of the distance from the camera, so that it suits a bolt and a bus
_MOST_SURFACES = 12  # that a ray goes through


@inner
def surface_light(
    buffers: MaterialBuffers,
    sky: Sky,
    surface: Surface,
    direction: Vec,
    distance: float,
    random: float,
) -> tuple[tuple[Vec, Vec, Vec, Vec], Vec, Vec]:
    """All that can be said of a hit without another ray.

    First comes its own light, and what the sun, the lamps and the sky add if nothing hides them.
    Then the share that it reflects, and the way to one lamp.
    """
    haze, view = haze_at(sky, distance), scale(direction, -1.0)
    hazy, clear = scale(clear_sky(sky, direction), haze), 1 - haze
    normal, color, roughness = surface.normal, surface.color, surface.roughness
    if buffers.materials[surface.material, layout.UNLIT]:
        return (along(hazy, color, clear), BLACK, BLACK, BLACK), BLACK, BLACK
    diffuse = scale(color, (1 - surface.metallic) * (1 - surface.transmission))
    specular = mix((0.04, 0.04, 0.04), color, surface.metallic)

    sun = lamps = to_lamp = BLACK
    if dot(normal, sky.to_sun) > 0:
        response = add(diffuse, highlight(normal, view, sky.to_sun, roughness, specular))
        sun = scale(mul(response, sky.sun), clear * dot(normal, sky.to_sun))
    if len(sky.lamps):
        finish = diffuse, specular, roughness
        lamps, to_lamp, _, _radius = lamp_lighting(sky, surface.point, normal, view, finish, random)
    from_sky = scale(mul(diffuse, ambient(sky, normal)), clear)
    sheen = mix(specular, WHITE, (1 - clamp(dot(normal, view))) ** 5 * (1 - roughness) ** 2)
    light = along(hazy, surface.glow, clear), sun, scale(lamps, clear), from_sky
    return light, scale(sheen, clear), to_lamp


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
    reach, outside = _OCCLUSION_REACH * travelled, np.int64(-1)
    outwards = around(flat, math.sqrt(randoms[0]), math.tau * randoms[1])
    clear = trace(scene, buffers, point, outwards, reach, np.bool_(False), BACK, outside, stack)[0]
    return 1 - 0.9 * (1 - clear / reach) ** 2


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
    pixel_rad: float,
    randoms: tuple[float, float, float, float],
    stack: np.ndarray,
) -> tuple[Vec, Vec, float, Vec, Vec]:
    """Linear colour; the unoccluded sky light on the first hit; and the sky's visibility there.

    That is from 0 to 1, or negative if nothing was hit, or UNLIT. The colour leaves out what is
    behind all surfaces: the last two are its share, and the direction in which it is seen.

    The ray goes on through clear surfaces. Then the first reflection on its way is followed.
    """
    total, throughput, travelled, inside = BLACK, WHITE, 0.0, np.int64(-1)
    sky_light, first_openness, behind, last_way = BLACK, -1.0, BLACK, direction
    reflection, is_reflected, blur = (origin, direction, BLACK, 0.0), False, 0.0
    for step in range(2 * _MOST_SURFACES):
        hit = trace(
            scene, buffers, origin, direction, np.inf, np.bool_(False), FRONT, inside, stack
        )
        onward = BLACK
        if hit[1] < 0 and is_reflected:
            total = add(total, mul(throughput, mirrored_sky(sky, direction, blur)))
        elif hit[1] < 0:
            behind, last_way = throughput, direction
        else:
            travelled += hit[0]
            pixel_m, is_leaving = pixel_rad * travelled, hit[1] == inside
            surface = surface_at(
                scene, buffers, sky, origin, direction, hit, travelled, 0.6 * pixel_m
            )
            point, flat, normal, roughness = (
                surface.point,
                surface.flat,
                surface.normal,
                surface.roughness,
            )
            (light, sun, lamps, from_sky), sheen, to_lamp = surface_light(
                buffers, sky, surface, direction, hit[0], randoms[0]
            )
            start = shadow_start(point, flat, surface.smooth, pixel_m)
            for source in range(0 if is_leaving and surface.transmission else 2):
                direct = lamps if source else sun
                if summed(direct) > 0:
                    way = to_lamp if source else towards_sun(sky, randoms[0], randoms[1])
                    limit = SHORT_OF_LAMP if source else np.inf
                    seen = light_through(scene, buffers, start, way, limit, stack)[0]
                    light = along(light, direct, seen)

            share, glance = scale(throughput, surface.opacity), mirrored(direction, normal)
            is_first = not (is_reflected or is_leaving or summed(reflection[2]))
            if is_first and roughness <= MIRROR_ROUGHNESS and dot(glance, flat) > 0:
                glance = scattered(direction, flat, normal, roughness, randoms[1])
                reflection, blur = (point, glance, mul(share, sheen), travelled), roughness
            else:
                from_sky = add(from_sky, mul(sheen, reflected(sky, glance, roughness)))
            openness = 0.7
            if step == 0 and buffers.materials[surface.material, layout.UNLIT]:
                first_openness = UNLIT
            elif step == 0:
                openness = openness_at(scene, buffers, point, flat, travelled, randoms[2:], stack)
                sky_light, first_openness = mul(share, from_sky), openness

            onward, origin = scale(throughput, 1 - surface.opacity), beneath(surface, travelled)
            if surface.transmission:
                view = scale(direction, -1.0)
                facet = visible_facet(facing(normal, view), view, roughness**2, randoms[2:])
                way, tint, back = transmitted(buffers, surface, direction, facet, is_leaving)
                clear = surface.transmission * (1 - surface.metallic)
                if back > 0.5 and is_leaving:
                    origin, direction = point, above(mirrored(direction, facet), flat)
                    onward, share = along(onward, share, clear), scale(share, 1 - clear)
                else:
                    direction, onward = way, along(onward, mul(share, tint), clear * (1 - back))
                    if buffers.materials[surface.material, layout.SOLID]:
                        inside = np.int64(-1) if is_leaving else hit[1]
            total = add(total, mul(share, along(light, from_sky, openness)))
            if step % _MOST_SURFACES == _MOST_SURFACES - 1:  # it is lost in the glass
                total, onward = add(total, mul(onward, ambient(sky, direction))), BLACK
        throughput = onward
        if summed(onward) < 0.003:
            if is_reflected or not summed(reflection[2]):
                break
            (origin, direction, throughput, travelled), is_reflected = reflection, True
            inside = np.int64(-1)
    return total, sky_light, first_openness, behind, last_way


@inner
def _roll_off(value: float) -> float:
    if value > 0.6:
        return 1 - 0.16 / (value - 0.2)
    return value if value > 0 else 0.0


@inner
def tone_map(light: Vec) -> Vec:
    """Bring highlights smoothly under 1."""
    return _roll_off(light[0]), _roll_off(light[1]), _roll_off(light[2])
