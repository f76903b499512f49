"""The kernels of the realistic quality: a path tracer, and the tone curve after its denoiser."""

import math
from typing import NamedTuple

import numpy as np

from nameframe_core.runtimes.builtin import layout
from nameframe_core.runtimes.builtin.lamps import MATT, SHORT_OF_LAMP, lamp_lighting
from nameframe_core.runtimes.builtin.layout import (
    FRONT,
    CameraRays,
    Geometry,
    MaterialBuffers,
    Paths,
    Shutter,
    Sky,
)
from nameframe_core.runtimes.builtin.microfacets import (
    above,
    facing,
    lobe,
    lobe_albedo,
    mirrored,
    transmitted,
    visible_facet,
)
from nameframe_core.runtimes.builtin.pixels import (
    backdrop_through,
    camera_ray,
    load,
    pixel_angle,
    samples_in_slice,
    store,
)
from nameframe_core.runtimes.builtin.rays import light_through, trace
from nameframe_core.runtimes.builtin.shading import tone_map
from nameframe_core.runtimes.builtin.sky import (
    clear_sky,
    haze_at,
    panorama_density,
    seen_sky,
    towards_panorama,
    towards_sun,
)
from nameframe_core.runtimes.builtin.sobol import hashed, sobol_pair
from nameframe_core.runtimes.builtin.surfaces import Surface, beneath, shadow_start, surface_at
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

_MOST_SURFACES = 48
_BRIGHTEST = 30.0  # summed over the colours: light that has bounced is held to it, against specks
_BLURRED_WIDTH = 0.16  # after a matt bounce no lobe is narrower, so there are no sharp caustics
_SUN, _LAMPS, _PANORAMA = range(3)


class _Lobes(NamedTuple):
    """A surface's response, as seen from one side. If it is white, the shares add up to 1."""

    normal: Vec
    to_eye: Vec
    width: float
    diffuse: Vec
    head_on: Vec  # the reflectance of the facets, with the light that they pass to one another
    edge: Vec
    clear: float
    chances: tuple[float, float]  # of following the reflection, and the diffuse lobe


@inner
def _lobes(
    buffers: MaterialBuffers, table: np.ndarray, surface: Surface, view: Vec, least_width: float
) -> _Lobes:
    normal, width = facing(surface.normal, view), max(surface.roughness**2, least_width)
    first, second = lobe_albedo(table, math.sqrt(width), dot(normal, view))
    index, lost = buffers.materials[surface.material, layout.IOR], 1 / (first + second) - 1
    plain, color, metallic = ((index - 1) / (index + 1)) ** 2, surface.color, surface.metallic
    gain, metal_gain = 1 + plain * lost, along(WHITE, color, lost)
    head_on = mix(scale(WHITE, plain * gain), mul(color, metal_gain), metallic)
    edge = mix(scale(WHITE, gain), metal_gain, metallic)
    under = (1 - metallic) * (1 - gain * (plain * first + second))
    diffuse, clear = scale(color, under * (1 - surface.transmission)), under * surface.transmission
    shiny = summed(head_on) * first + summed(edge) * second
    total = shiny + summed(diffuse) + 3 * clear + 1e-12
    chances = shiny / total, summed(diffuse) / total
    return _Lobes(normal, view, width, diffuse, head_on, edge, clear, chances)


@inner
def _response(lobes: _Lobes, way: Vec, width: float) -> tuple[Vec, float]:
    """The share of the light from `way` that goes to the view, and the density of that way."""
    cosine = dot(lobes.normal, way)
    if cosine <= 0:
        return BLACK, 0.0
    value, density, edge = lobe(lobes.normal, lobes.to_eye, way, width)
    share = along(
        scale(lobes.diffuse, cosine / math.pi), mix(lobes.head_on, lobes.edge, edge), value
    )
    return share, lobes.chances[0] * density + lobes.chances[1] * cosine / math.pi


@inner
def _power_share(own: float, other: float) -> float:
    """Veach's weight for one of two ways to sample the same light."""
    return own * own / (own * own + other * other + 1e-300)


@inner
def _sun_density(sky: Sky) -> float:
    return 1 / (math.pi * max(sky.sun_radius, 1e-5) ** 2)


@inner
def _direct_light(
    scene: Geometry,
    buffers: MaterialBuffers,
    sky: Sky,
    lobes: _Lobes,
    start: Vec,
    randoms: tuple[float, float, float],
    stack: np.ndarray,
) -> Vec:
    """One sample each of the sun, of a lamp, and of an HDRI."""
    total = BLACK
    for source in range(3):
        light, way, width, limit, density = BLACK, lobes.normal, lobes.width, np.inf, 0.0
        if source == _SUN:
            light, density = scale(sky.sun, math.pi), _sun_density(sky)
            way = towards_sun(sky, randoms[0], randoms[1])
        elif source == _LAMPS and len(sky.lamps):
            _, offset, light, radius = lamp_lighting(
                sky, start, way, lobes.to_eye, MATT, randoms[2]
            )
            far = math.sqrt(dot(offset, offset)) + 1e-9
            light = scale(light, math.pi * far / (dot(offset, way) + 1e-12))
            size, limit = min(radius / far, 0.9), SHORT_OF_LAMP * far
            way = around(unit(offset), size * math.sqrt(randoms[0]), math.tau * randoms[1])
            width = max(width, size / 2)  # no reflected ray meets a lamp, so this is its image
        elif source == _PANORAMA and len(sky.chances):
            way = towards_panorama(sky, randoms[0], randoms[1])
            density = panorama_density(sky, way)
            light = scale(seen_sky(sky, way), 1 / (density + 1e-12))
        if not summed(light):
            continue
        share, own_density = _response(lobes, way, width)
        if summed(share):
            weight = _power_share(density, own_density) if density else 1.0
            weight *= light_through(scene, buffers, start, way, limit, stack)[0]
            total = along(total, mul(share, light), weight)
    return total


@inner
def _escaped(sky: Sky, direction: Vec, density: float) -> Vec:
    """The light on a ray that a lobe chose with `density`."""
    light = seen_sky(sky, direction)
    if len(sky.chances):
        light = scale(light, _power_share(density, panorama_density(sky, direction)))
    if dot(direction, sky.to_sun) > math.sqrt(1 - sky.sun_radius**2):
        strength = math.pi * _sun_density(sky)
        light = along(light, sky.sun, strength * _power_share(density, _sun_density(sky)))
    return light


@inner
def _held(light: Vec, is_bounced: bool) -> Vec:
    is_over = is_bounced and summed(light) > _BRIGHTEST
    return scale(light, _BRIGHTEST / summed(light)) if is_over else light


@inner
def _follow(
    scene: Geometry,
    buffers: MaterialBuffers,
    sky: Sky,
    table: np.ndarray,
    origin: Vec,
    direction: Vec,
    pixel_rad: float,
    sample: tuple[int, int],
    stack: np.ndarray,
) -> tuple[Vec, Vec, Vec, Vec, Vec, float]:
    """A path's light, without what is behind all surfaces; that part's share and direction; and
    for the denoiser, an albedo and a normal. Last is 1 if the first surface is unlit."""
    total, throughput, albedo, first_normal, unlit = BLACK, WHITE, BLACK, BLACK, 0.0
    (number, seed), travelled, inside, density = sample, 0.0, np.int64(-1), 0.0
    bounces, is_matt, has_albedo = 0, False, False
    for step in range(_MOST_SURFACES):
        hit = trace(
            scene, buffers, origin, direction, np.inf, np.bool_(False), FRONT, inside, stack
        )
        if hit[1] < 0 and not bounces:
            return total, throughput, direction, albedo, first_normal, unlit
        if hit[1] < 0:
            light = mul(throughput, _escaped(sky, direction, density))
            total = add(total, _held(light, bounces > 1))
            break
        travelled += hit[0]
        pixel_m = pixel_rad * travelled
        width_m = 0.1 * hit[0] if is_matt else 0.35 * pixel_m
        surface = surface_at(scene, buffers, sky, origin, direction, hit, travelled, width_m)
        choice, spare = sobol_pair(number, seed + 3 * step + 1)
        if step == 0:
            haze, first_normal = haze_at(sky, hit[0]), surface.normal
            total, throughput = scale(clear_sky(sky, direction), haze), scale(WHITE, 1 - haze)
        if choice >= surface.opacity:
            origin = beneath(surface, travelled)
            continue
        choice /= surface.opacity
        if not (has_albedo or surface.transmission):
            albedo, has_albedo = mul(throughput, surface.color), True
        if buffers.materials[surface.material, layout.UNLIT]:
            total, unlit = add(total, mul(throughput, surface.color)), 0.0 if bounces else 1.0
            break

        view, is_leaving = scale(direction, -1.0), hit[1] == inside and surface.transmission > 0
        lobes = _lobes(buffers, table, surface, view, _BLURRED_WIDTH if is_matt else 1e-3)
        light = surface.glow
        if not is_leaving:
            start = shadow_start(surface.point, surface.flat, surface.smooth, pixel_m)
            outwards, turns = sobol_pair(number, seed + 3 * step + 2)
            aims = outwards, turns, spare
            light = add(light, _direct_light(scene, buffers, sky, lobes, start, aims, stack))
        total = add(total, _held(mul(throughput, light), bounces > 0))

        randoms, origin = sobol_pair(number, seed + 3 * step + 3), surface.point
        is_diffuse = choice < lobes.chances[1] and not is_leaving
        facet = (
            lobes.normal if is_diffuse else visible_facet(lobes.normal, view, lobes.width, randoms)
        )
        if is_leaving or (choice >= lobes.chances[0] + lobes.chances[1] and lobes.clear):
            way, tint, back = transmitted(buffers, surface, direction, facet, is_leaving)
            if not is_leaving:
                tint = scale(tint, lobes.clear / (1 - lobes.chances[0] - lobes.chances[1]))
            if is_leaving and choice < back:
                direction = above(mirrored(direction, facet), surface.flat)
                continue
            origin, throughput = beneath(surface, travelled), mul(throughput, tint)
            if not is_matt:  # matt surfaces are lit straight through glass, as their shadow rays go
                direction = way
                if buffers.materials[surface.material, layout.SOLID]:
                    inside = np.int64(-1) if is_leaving else hit[1]
            continue
        direction = mirrored(direction, facet)
        if is_diffuse:
            direction = around(lobes.normal, math.sqrt(randoms[0]), math.tau * randoms[1])
        share, density = _response(lobes, direction, lobes.width)
        throughput = scale(mul(throughput, share), 1 / (density + 1e-300))
        direction = above(direction, surface.flat)
        bounces, is_matt = bounces + 1, is_matt or is_diffuse
        survival = min(max(throughput) * (8.0 if bounces == 1 else 2.0), 1.0)
        if (hashed(seed + step + 4096 * number) & 0xFFFF) / 0x10000 >= survival:
            break
        throughput = scale(throughput, 1 / survival)
    return total, BLACK, direction, albedo, first_normal, unlit


@inner
def _tent(random: float) -> float:
    return math.sqrt(2 * random) - 0.5 if random < 0.5 else 1.5 - math.sqrt(2 - 2 * random)


@inner
def trace_paths(
    y: int,
    x: int,
    stack: np.ndarray,
    scene: Geometry,
    buffers: MaterialBuffers,
    camera: CameraRays,
    sky: Sky,
    shutter: Shutter,
    table: np.ndarray,
    count: int,
    paths: Paths,
) -> None:
    """Add those of a pixel's `count` paths whose time is in the shutter's slice."""
    seed, pixel_rad = hashed(hashed(y) + x), pixel_angle(camera)
    color, albedo, normal = (
        load(paths.color, y, x, 0),
        load(paths.albedo, y, x, 0),
        load(paths.normal, y, x, 0),
    )
    first, last = samples_in_slice(shutter, x, y, len(paths.color), count)
    for n in range(first, last):
        across, down = sobol_pair(n, seed)
        origin, ray = camera_ray(camera, shutter, x, y, (_tent(across), _tent(down)), n)
        light, behind, way, own_albedo, own_normal, final = _follow(
            scene, buffers, sky, table, origin, ray, pixel_rad, (n, seed), stack
        )
        if summed(behind):
            seen, tint = seen_sky(sky, way), WHITE
            if len(sky.backdrop):
                seen, final = backdrop_through(sky, camera, x, y, ray, way), summed(behind) / 3
                tint = seen
            light = add(light, mul(behind, seen))
            own_albedo = mul(behind, tint)
        color, albedo = along(color, light, 1 / count), along(albedo, own_albedo, 1 / count)
        normal = along(normal, own_normal, 1 / count)
        paths.shares[y, x, 0] += final / count
        paths.shares[y, x, 1] += dot(own_normal, own_normal) * (0.0 if final == 1 else 1.0)
    store(paths.color, y, x, 0, color)
    store(paths.albedo, y, x, 0, albedo)
    store(paths.normal, y, x, 0, normal)


@inner
def develop(
    y: int, x: int, stack: np.ndarray, paths: Paths, denoised: np.ndarray, image: np.ndarray
) -> None:
    """A pixel that no lit surface touches has no noise, so a backdrop stays exact."""
    light = load(denoised, y, x, 0) if paths.shares[y, x, 1] else load(paths.color, y, x, 0)
    held = clamp(light[0]), clamp(light[1]), clamp(light[2])
    store(image, y, x, 0, mix(tone_map(light), held, clamp(1.0 * paths.shares[y, x, 0])))
