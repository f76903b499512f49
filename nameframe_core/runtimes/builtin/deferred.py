"""The kernels of deferred shading, which lights a pixel once and samples only where it must.

Shadows and ambient occlusion are probed at one pixel in four. A pixel traces rays of its own
where the probes on its surface disagree, or are too few. Only edges get further camera rays.
"""

import math

import numpy as np

from nameframe_core.runtimes.builtin import layout as at
from nameframe_core.runtimes.builtin.bvh import STACK_SIZE
from nameframe_core.runtimes.builtin.kernels import SOURCES, Kernel, kernel
from nameframe_core.runtimes.builtin.layout import (
    BACK,
    FRONT,
    CameraRays,
    Centres,
    Geometry,
    MaterialBuffers,
    Sky,
)
from nameframe_core.runtimes.builtin.pixels import (
    centre_ray,
    dither,
    fraction,
    lightness,
    load,
    pixel_angle,
    ray_direction,
    store,
    summed,
)
from nameframe_core.runtimes.builtin.rays import trace
from nameframe_core.runtimes.builtin.shading import (
    MIRROR_ROUGHNESS,
    SHORT_OF_LAMP,
    lamp_lighting,
    mirrored,
    openness_at,
    scattered,
    shade,
    shadow_start,
    surface_light,
    tone_map,
    towards_sun,
)
from nameframe_core.runtimes.builtin.sky import reflected, seen_sky
from nameframe_core.runtimes.builtin.texturing import material_of
from nameframe_core.runtimes.builtin.vectors import (
    Vec,
    add,
    along,
    clamp,
    dot,
    inner,
    mul,
    scale,
    sub,
    unit,
)

_NONE = (0.0, 0.0, 0.0)
_MATT = ((1.0, 1.0, 1.0), _NONE, 1.0)
_TEXEL_WIDTH = 0.72  # of a pixel
_TEXTURE_CONTRAST = 0.2
_STRONG_SHEEN = 0.6  # summed over the colours
_FAINT = 0.004  # light, summed over the colours, whose shadow cannot be seen
_STEPS = 0.7548776662, 0.5698402910  # from one of a pixel's samples to the next


@inner
def _alike(point: Vec, flat: Vec, normal: Vec, other: Vec, its_normal: Vec, per_m: float) -> float:
    """From 0 to 1: how surely another point lies on the same smooth surface."""
    off_plane = abs(dot(flat, sub(other, point))) * per_m
    return clamp(1.3 - 0.6 * off_plane) * clamp(5 * dot(normal, its_normal) - 3.8)


@inner
def _sees(
    scene: Geometry,
    buffers: MaterialBuffers,
    sky: Sky,
    source: int,
    surface: tuple[Vec, Vec, Vec],
    pixel_m: float,
    randoms: tuple[float, float],
    stack: np.ndarray,
) -> tuple[float, float]:
    """Whether a ray reaches the sun or a lamp, and if not, the penumbra's width in pixels."""
    point, flat, normal = surface
    if source == at.TO_SUN:
        way, limit = towards_sun(sky, randoms[0], randoms[1]), np.inf
    else:
        way, limit = lamp_lighting(sky, point, normal, normal, _MATT, randoms[0])[1], SHORT_OF_LAMP
    start = shadow_start(point, flat, normal, pixel_m)
    hit = trace(scene, buffers, start, way, limit, np.bool_(True), BACK, stack)
    return (1.0, 0.0) if hit[1] < 0 else (0.0, 2 * hit[0] * sky.sun_radius / pixel_m)


@inner
def _surface(centres: Centres, y: int, x: int) -> tuple[Vec, Vec, Vec]:
    own = centres.geometry
    return load(own, y, x, at.POINT), load(own, y, x, at.FLAT), load(own, y, x, at.NORMAL)


@inner
def _lit(light: tuple[Vec, Vec, Vec, Vec], seen: Vec) -> Vec:
    return along(along(along(light[0], light[1], seen[0]), light[2], seen[1]), light[3], seen[2])


@inner
def _soft_shadow(centres: Centres, y: int, x: int, pixel_rad: float) -> float:
    """The sun's visibility, averaged over a part of the penumbra's width."""
    height, width = centres.owners.shape
    point, flat, normal = _surface(centres, y, x)
    per_m, penumbra = (
        1 / (pixel_rad * math.sqrt(dot(point, point))),
        centres.visibility[y, x, at.PENUMBRA],
    )
    reach = 2 if penumbra > 5 else 1
    spread, total, weights = 22 / penumbra**2, 0.0, 0.0
    for row in range(max(y - reach, 0), min(y + reach + 1, height)):
        for column in range(max(x - reach, 0), min(x + reach + 1, width)):
            if centres.keys[row, column, at.KIND] <= at.MIRROR:
                other, _flat, its_normal = _surface(centres, row, column)
                weight = _alike(point, flat, normal, other, its_normal, per_m)
                weight /= (1 + spread * ((row - y) ** 2 + (column - x) ** 2)) ** 2
                total += weight * centres.visibility[row, column, at.TO_SUN]
                weights += weight
    return total / weights


@inner
def _contrast(centres: Centres, y: int, x: int) -> float:
    """The greatest difference to the eye from a neighbour. On one triangle it counts less."""
    height, width = centres.owners.shape
    triangle, body, most = centres.keys[y, x, at.TRIANGLE], centres.owners[y, x], 0.0
    own = lightness(load(centres.shown, y, x, 0))
    for dy, dx in ((0, 1), (0, -1), (1, 0), (-1, 0)):
        row, column = min(max(y + dy, 0), height - 1), min(max(x + dx, 0), width - 1)
        is_same = centres.keys[row, column, at.TRIANGLE] == triangle
        is_same &= centres.owners[row, column] == body
        apart = sub(lightness(load(centres.shown, row, column, 0)), own)
        most = max(most, dot(apart, apart) * (_TEXTURE_CONTRAST**2 if is_same else 1.0))
    return math.sqrt(most / 3)


@inner
def _sample(
    scene: Geometry,
    buffers: MaterialBuffers,
    camera: CameraRays,
    sky: Sky,
    centres: Centres,
    y: int,
    x: int,
    place: tuple[float, float],
    pixel_rad: float,
    stack: np.ndarray,
) -> Vec:
    """The colour at a place in a pixel: that of a centre beside it on the same plain triangle.

    If there is none, it is lit as the most similar centre is.
    """
    (height, width), keys, eye = centres.owners.shape, centres.keys, camera.origin
    ray = unit(ray_direction(camera, x + place[0], y + place[1]))
    hit = trace(scene, buffers, eye, ray, np.inf, np.bool_(False), FRONT, stack)
    if hit[1] < 0 and len(sky.backdrop):
        return load(sky.backdrop, y, x, 0)
    beside = min(max(x + (1 if place[0] > 0.5 else -1), 0), width - 1)
    below = min(max(y + (1 if place[1] > 0.5 else -1), 0), height - 1)
    around = (y, x), (y, beside), (below, x), (below, beside)
    material = material_of(scene, buffers, hit[1], hit[2]) if hit[1] >= 0 else -1
    is_plain = material < 0 or buffers.materials[material, at.COLOR_MAP] < 0
    for row, column in around:
        is_mirror = at.MIRROR <= keys[row, column, at.KIND] <= at.SAMPLED
        is_same = keys[row, column, at.TRIANGLE] == hit[2] and (is_plain or is_mirror)
        is_same |= is_mirror and keys[row, column, at.MATERIAL] == material
        if is_same and centres.owners[row, column] == hit[1]:
            return load(centres.shown, row, column, 0)
    if hit[1] < 0:
        return tone_map(seen_sky(sky, ray))
    terms, surface, sheen, _way, roughness = surface_light(
        scene, buffers, sky, eye, ray, hit, hit[0], 0.6 * pixel_rad, 0.5
    )
    if roughness < 0:
        return terms[0]
    (sun, lamps, open_sky), nearest, pixel_m = (1.0, 0.7, 0.75), np.inf, pixel_rad * hit[0]
    for row, column in around:
        if keys[row, column, at.KIND] <= at.MIRROR:
            other, _flat, its_normal = _surface(centres, row, column)
            apart = sub(add(other, eye), surface[0])
            cost = dot(apart, apart) / pixel_m**2 + 60 * (1 - dot(its_normal, surface[2]))
            if cost < nearest:
                (sun, lamps, open_sky), nearest = load(centres.visibility, row, column, 0), cost
    if nearest > 6 and summed(terms[1]) > _FAINT:
        sun = _sees(scene, buffers, sky, np.int64(at.TO_SUN), surface, pixel_m, place, stack)[0]
    gloss = mul(sheen, reflected(sky, mirrored(ray, surface[2]), roughness))
    return tone_map(along(_lit(terms, (sun, lamps, open_sky)), gloss, open_sky))


def _define(sources: str) -> tuple[Kernel, ...]:
    @kernel
    def light_centres(
        scene: Geometry,
        buffers: MaterialBuffers,
        camera: CameraRays,
        sky: Sky,
        centres: Centres,
        top: int,
        bottom: int,
    ) -> None:
        """What `trace_primary` finds, with the light on it, and the probes."""
        _ = sources
        stack, pixel_rad, eye = np.empty(STACK_SIZE, np.int64), pixel_angle(camera), camera.origin
        keys, probes = centres.keys, centres.probes
        for y in range(top, bottom):
            for x in range(keys.shape[1]):
                ray = centre_ray(camera, x, y)
                hit = trace(scene, buffers, eye, ray, np.inf, np.bool_(False), FRONT, stack)
                bias = scene.body_poses[hit[1], at.BIAS] if hit[1] >= 0 else 1.0
                centres.depth[y, x], centres.owners[y, x] = hit[0] / bias, hit[1]
                length = math.sqrt(dot(ray, ray))
                ray, far = scale(ray, 1 / length), hit[0] * length
                is_probe, keys[y, x, at.TRIANGLE] = not (x | y) & 1, hit[2]
                if is_probe:
                    store(probes, y >> 1, x >> 1, at.PROBE_NORMAL, _NONE)
                    store(probes, y >> 1, x >> 1, at.PROBE_POINT, _NONE)
                if hit[1] < 0:
                    behind = (
                        load(sky.backdrop, y, x, 0) if len(sky.backdrop) else seen_sky(sky, ray)
                    )
                    store(centres.light, y, x, at.OWN, behind)
                    keys[y, x, at.KIND] = at.FINAL if len(sky.backdrop) else at.SKY
                    continue
                hit, width = (far, hit[1], hit[2], hit[3], hit[4]), _TEXEL_WIDTH * pixel_rad
                (own, sun, lamps, ambient), surface, sheen, _way, roughness = surface_light(
                    scene, buffers, sky, eye, ray, hit, far, width, 0.5
                )
                point, flat, normal = surface
                kind, onwards = at.LIT if roughness >= 0 else at.FINAL, mirrored(ray, normal)
                if roughness > MIRROR_ROUGHNESS or dot(onwards, flat) <= 0:
                    ambient = add(ambient, mul(sheen, reflected(sky, onwards, roughness)))
                elif summed(sheen) > _STRONG_SHEEN:
                    kind = at.SAMPLED
                elif roughness >= 0:
                    a, b = dither(x, y)
                    randoms = fraction(a), fraction(b), 0.0, 0.0
                    onwards = scattered(ray, flat, normal, roughness, randoms[1])
                    seen = shade(
                        scene, buffers, sky, point, onwards, far, pixel_rad, randoms, stack
                    )
                    own, kind = add(own, mul(sheen, seen[0])), at.MIRROR
                keys[y, x, at.KIND] = kind
                keys[y, x, at.MATERIAL] = material_of(scene, buffers, hit[1], hit[2])
                store(centres.geometry, y, x, at.POINT, sub(point, eye))
                store(centres.geometry, y, x, at.FLAT, flat)
                store(centres.geometry, y, x, at.NORMAL, normal)
                store(centres.light, y, x, at.OWN, own)
                store(centres.light, y, x, at.SUN, sun)
                store(centres.light, y, x, at.LAMPS, lamps)
                store(centres.light, y, x, at.AMBIENT, ambient)
                if not is_probe or kind > at.MIRROR:
                    continue
                row, column = y >> 1, x >> 1
                store(probes, row, column, at.PROBE_POINT, sub(point, eye))
                store(probes, row, column, at.PROBE_NORMAL, normal)
                a, b = dither(column, row)
                pair = fraction(a), fraction(b)
                for source in range(2):
                    value, penumbra = -1.0, 0.0
                    if summed(lamps if source else sun) > 0:
                        value, penumbra = _sees(
                            scene, buffers, sky, source, surface, pixel_rad * far, pair, stack
                        )
                    probes[row, column, source] = value
                    if source == at.TO_SUN:
                        probes[row, column, at.PENUMBRA] = penumbra
                probes[row, column, at.TO_SKY] = openness_at(
                    scene, buffers, point, flat, far, pair, stack
                )

    @kernel
    def find_visibility(
        scene: Geometry,
        buffers: MaterialBuffers,
        camera: CameraRays,
        sky: Sky,
        centres: Centres,
        top: int,
        bottom: int,
    ) -> None:
        """A pixel's PENUMBRA is 0 unless its own rays to the sun need smoothing."""
        _ = sources
        stack, pixel_rad, eye = np.empty(STACK_SIZE, np.int64), pixel_angle(camera), camera.origin
        probes, out = centres.probes, centres.visibility
        for y in range(top, bottom):
            for x in range(out.shape[1]):
                if centres.keys[y, x, at.KIND] > at.MIRROR:
                    continue
                point, flat, normal = _surface(centres, y, x)
                far = math.sqrt(dot(point, point))
                per_m = 1 / (pixel_rad * far)
                weights = openness = suns = lit = lamps = lamplit = penumbra = 0.0
                for row in range(max((y - 2) >> 1, 0), min((y + 6) >> 1, len(probes))):
                    for column in range(max((x - 2) >> 1, 0), min((x + 6) >> 1, probes.shape[1])):
                        other = load(probes, row, column, at.PROBE_POINT)
                        its_normal = load(probes, row, column, at.PROBE_NORMAL)
                        weight = _alike(point, flat, normal, other, its_normal, per_m)
                        if weight <= 0:
                            continue
                        weight *= (5 - abs(2 * row - y)) * (5 - abs(2 * column - x)) / 25
                        sun, lamp, open_sky = load(probes, row, column, 0)
                        weights, openness = weights + weight, openness + weight * open_sky
                        if sun >= 0:
                            suns, lit = suns + weight, lit + weight * sun
                            penumbra += weight * min(probes[row, column, at.PENUMBRA], 16.0)
                        if lamp >= 0:
                            lamps, lamplit = lamps + weight, lamplit + weight * lamp
                a, b = dither(x, y)
                out[y, x, at.PENUMBRA] = 0
                for source in range(2):
                    count, total = (lamps, lamplit) if source else (suns, lit)
                    strength = summed(load(centres.light, y, x, at.LAMPS if source else at.SUN))
                    is_sure = count > 0.8 and (total == 0 or total == count)
                    if is_sure or strength < _FAINT:
                        out[y, x, source] = total / count if count else 1.0
                        continue
                    width = penumbra / (count - total) if count > total and not source else 0.0
                    rays = 2 if width > 5 else 4
                    total = 0.0
                    for n in range(rays):
                        pair = fraction(a + n / rays), fraction(b + n * 0.618034)
                        # From anywhere in the pixel, so that a sharp shadow is anti-aliased.
                        across, down = (n + 0.5) / rays, (n * 2 % rays + n * 2 // rays + 0.5) / rays
                        ray = ray_direction(camera, x + across, y + down)
                        aside = sub(scale(ray, dot(point, flat) / dot(ray, flat)), point)
                        start = add(eye, point)
                        if width <= 5 and dot(aside, aside) * per_m * per_m < 64:
                            start = add(start, aside)
                        total += _sees(
                            scene,
                            buffers,
                            sky,
                            source,
                            (start, flat, normal),
                            1 / per_m,
                            pair,
                            stack,
                        )[0]
                    out[y, x, source] = total / rays
                    out[y, x, at.PENUMBRA] = max(out[y, x, at.PENUMBRA], width)
                for n in range(round(2 * (3.2 - weights))):
                    pair = fraction(a + n * _STEPS[0]), fraction(b + n * _STEPS[1])
                    start, weights = add(eye, point), weights + 1
                    openness += openness_at(scene, buffers, start, flat, far, pair, stack)
                out[y, x, at.TO_SKY] = openness / weights

    @kernel
    def compose(camera: CameraRays, centres: Centres, top: int, bottom: int) -> None:
        """Each centre's colour."""
        _ = sources
        width = centres.owners.shape[1]
        light, visibility, pixel_rad = centres.light, centres.visibility, pixel_angle(camera)
        for y in range(top, bottom):
            for x in range(width):
                kind, color = centres.keys[y, x, at.KIND], load(light, y, x, at.OWN)
                if kind == at.SAMPLED:
                    continue
                if kind <= at.MIRROR:
                    sun, lamps, open_sky = load(visibility, y, x, 0)
                    if visibility[y, x, at.PENUMBRA] > 1.5:
                        sun = _soft_shadow(centres, y, x, pixel_rad)
                    terms = (
                        color,
                        load(light, y, x, at.SUN),
                        load(light, y, x, at.LAMPS),
                        load(light, y, x, at.AMBIENT),
                    )
                    color = _lit(terms, (sun, lamps, open_sky))
                store(centres.shown, y, x, 0, color if kind == at.FINAL else tone_map(color))

    @kernel
    def antialias(
        scene: Geometry,
        buffers: MaterialBuffers,
        camera: CameraRays,
        sky: Sky,
        centres: Centres,
        samples: np.ndarray,
        thresholds: np.ndarray,
        top: int,
        bottom: int,
        image: np.ndarray,
    ) -> None:
        """An edge takes four samples for each of the `thresholds` that its contrast passes.

        `samples` has a set for each number of those. Each set begins with the same four, whose
        own contrast counts too.
        """
        _ = sources
        stack, pixel_rad = np.empty(STACK_SIZE, np.int64), pixel_angle(camera)
        for y in range(top, bottom):
            for x in range(image.shape[1]):
                own = load(centres.shown, y, x, 0)
                contrast = (
                    0.0 if centres.keys[y, x, at.KIND] == at.SAMPLED else _contrast(centres, y, x)
                )
                if contrast <= thresholds[0]:
                    store(image, y, x, 0, own)
                    continue
                total, level, n, contrast = _NONE, 0, 0, 0.0
                while n < 4 * (level + 1):
                    place = samples[level, n, 0], samples[level, n, 1]
                    color = _sample(
                        scene, buffers, camera, sky, centres, y, x, place, pixel_rad, stack
                    )
                    apart = sub(lightness(color), lightness(own))
                    total, n, contrast = (
                        add(total, color),
                        n + 1,
                        max(contrast, dot(apart, apart) / 3),
                    )
                    for threshold in thresholds[1:] if n == 4 else thresholds[:0]:
                        level += contrast > threshold**2
                store(image, y, x, 0, scale(total, 1 / n))

    return light_centres, find_visibility, compose, antialias


light_centres, find_visibility, compose, antialias = _define(SOURCES)
