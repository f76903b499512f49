"""Deferred shading, the CPU's fast way: each fragment is shaded once, and lit by the probes.

It traces rays of its own only beside a sharp shadow, where no probe lies on its surface, and for a
reflection. Pixels that show something clear are left to forward shading.
"""

import math
from typing import NamedTuple

import numpy as np

from nameframe_core.runtimes.builtin import layout, probes
from nameframe_core.runtimes.builtin.color import Film
from nameframe_core.runtimes.builtin.coverage import TILE, cover_tile
from nameframe_core.runtimes.builtin.device import Device
from nameframe_core.runtimes.builtin.fragments import (
    fragment_count,
    fragment_hit,
    fragment_samples,
    next_sample,
)
from nameframe_core.runtimes.builtin.layout import (
    CameraRays,
    Effort,
    Geometry,
    KernelInputs,
    MaterialBuffers,
    Shutter,
    Sky,
)
from nameframe_core.runtimes.builtin.microfacets import mirrored
from nameframe_core.runtimes.builtin.pixels import (
    dither,
    fraction,
    load,
    pixel_angle,
    ray_direction,
    store,
)
from nameframe_core.runtimes.builtin.probes import probed, sees
from nameframe_core.runtimes.builtin.rays import Hit, first_hit
from nameframe_core.runtimes.builtin.shading import openness_at, scattered, surface_light, tone_map
from nameframe_core.runtimes.builtin.simd import LANES, bit_count
from nameframe_core.runtimes.builtin.sky import mirrored_sky, reflected, seen_sky
from nameframe_core.runtimes.builtin.surfaces import (
    MIRROR_ROUGHNESS,
    Surface,
    shadow_start,
    surface_at,
)
from nameframe_core.runtimes.builtin.vectors import (
    BLACK,
    WHITE,
    Vec,
    add,
    along,
    dot,
    inner,
    mul,
    scale,
    sub,
    summed,
)

_MOST_PIXELS, _MOST_SAMPLES = 9_000_000, 16  # a pixel takes up to 130 bytes
_FEWEST_CLEAR_SAMPLES = 12  # frosted glass is noisy
_FAINT = 0.004  # light, summed over the colours, whose shadow cannot be seen
_BEYOND_EDGE = 0.5  # of a triangle's size, to which its plane and its corners' values still hold


def can_defer(device: Device, sky: Sky, samples: int, shape: tuple[int, ...]) -> bool:
    """Wet ground and a night's lamps need every sample shaded, and a card has the time for that."""
    is_small = samples <= _MOST_SAMPLES and shape[0] * shape[1] <= _MOST_PIXELS
    return is_small and not (device.name or sky.rain or sky.darkness)


class _Fragment(NamedTuple):
    x: int
    y: int
    bits: int
    share: float  # of the pixel that this shading stands for
    randoms: tuple[float, float]


@inner
def _traced(
    scene: Geometry,
    buffers: MaterialBuffers,
    camera: CameraRays,
    sky: Sky,
    source: int,
    surface: Surface,
    pixel_m: float,
    fragment: _Fragment,
    expected: float,
    rays: int,
    stack: np.ndarray,
) -> float:
    """A light's visibility by up to `rays`, or by one if that finds what is `expected`.

    They start from the fragment's samples, so that a sharp shadow is anti-aliased.
    """
    (a, b), flat, left, total = fragment.randoms, surface.flat, fragment.bits, 0.0
    offset = sub(surface.point, camera.origin)
    for n in range(rays):
        point = surface.point
        if n:
            (across, down), left = next_sample(left, fragment.bits)
            ray = ray_direction(camera, fragment.x + across, fragment.y + down)
            aside = sub(scale(ray, dot(offset, flat) / dot(ray, flat)), offset)
            point = add(point, aside) if dot(aside, aside) < 256 * pixel_m**2 else point
        start = shadow_start(point, flat, surface.smooth, pixel_m)
        pair = fraction(a + n / rays), fraction(b + n * 0.618034)
        total += max(sees(scene, buffers, sky, source, start, surface.smooth, pair, stack)[0], 0.0)
        if n == 0 and total == expected:
            return total
    return total / rays


@inner
def _shade_fragment(
    scene: Geometry,
    buffers: MaterialBuffers,
    camera: CameraRays,
    sky: Sky,
    effort: Effort,
    table: np.ndarray,
    fragment: _Fragment,
    ray: Vec,
    hit: Hit,
    stack: np.ndarray,
) -> tuple[Vec, float]:
    """Its colour, and the number of further times that it is worth shading, if it fills a pixel.

    That is negative if it reflects something clear.
    """
    total, throughput, origin, travelled, worth = BLACK, WHITE, camera.origin, 0.0, 0.0
    (x, y, _bits, share, (a, b)), pixel_rad = fragment, pixel_angle(camera)
    texel_px, blur = 0.5 + 0.28 * share, 0.0
    for bounce in range(2):
        if bounce:
            hit = first_hit(scene, buffers, origin, ray, stack)
            if hit[1] < 0:
                return tone_map(add(total, mul(throughput, mirrored_sky(sky, ray, blur)))), worth
            if scene.flags[hit[2]] & layout.CLEAR:
                return BLACK, -1.0
        travelled += hit[0]
        pixel_m = pixel_rad * travelled
        surface = surface_at(scene, buffers, sky, origin, ray, hit, travelled, texel_px * pixel_m)
        point, flat, material = surface.point, surface.flat, surface.material
        (light, sun, lamps, from_sky), sheen, _ = surface_light(
            buffers, sky, surface, ray, hit[0], 0.5
        )
        seen, is_sharp, openness, facing = (-1.0, -1.0, 0.7), (False, False), 0.7, -dot(ray, flat)
        if not bounce:
            texture = int(buffers.materials[material, layout.COLOR_MAP])
            if texture >= 0:  # its filter is round, where a pixel's footprint may be long
                worth = 4.0 if buffers.textures[texture, 5] else effort.texture_shots * (1 - facing)
            if buffers.materials[material, layout.UNLIT]:
                return light, worth
            seen, known, is_sharp = probed(table, y, x, sub(point, origin), surface.smooth, pixel_m)
            # The probes are too far apart for small things, and for ground that is seen at a slant.
            if share < 0.9 or facing < 0.2:
                is_sharp = is_sharp[0] or seen[0] * (1 - seen[0]) == 0, is_sharp[1]
            wanted = effort.lone_sky_rays * share * (1 - known) ** 2 * math.sqrt(summed(from_sky))
            count, weight = int(wanted + 0.6), 8 * known + 1.5
            openness = weight * seen[2]
            for n in range(count):
                pair = fraction(a + n / count), fraction(b + n * 0.618034)
                openness += openness_at(scene, buffers, point, flat, travelled, pair, stack)
            openness /= weight + count
        for source in range(2):
            direct, visibility = (lamps, seen[1]) if source else (sun, seen[0])
            strength = summed(mul(direct, throughput))
            if (visibility < 0 or is_sharp[source]) and strength > _FAINT:
                rays = (
                    1
                    if bounce
                    else 1 + int(share * effort.sharp_rays * min(math.sqrt(strength), 1.0))
                )
                visibility = _traced(
                    scene,
                    buffers,
                    camera,
                    sky,
                    source,
                    surface,
                    pixel_m,
                    fragment,
                    visibility,
                    rays,
                    stack,
                )
            light = along(light, direct, abs(visibility))
        glance = mirrored(ray, surface.normal)
        is_last = bounce > 0 or surface.roughness > MIRROR_ROUGHNESS or dot(glance, flat) <= 0
        if is_last:
            from_sky = add(from_sky, mul(sheen, reflected(sky, glance, surface.roughness)))
        total = add(total, mul(throughput, along(light, from_sky, openness)))
        if is_last:
            break
        origin, throughput, blur = point, sheen, surface.roughness
        worth = max(
            worth, effort.mirror_shots * summed(sheen) / math.sqrt(summed(total) + summed(sheen))
        )
        ray = scattered(ray, flat, surface.normal, surface.roughness, b)
    return tone_map(total), worth


@inner
def shade_pixel(
    y: int,
    x: int,
    stack: np.ndarray,
    scene: Geometry,
    buffers: MaterialBuffers,
    camera: CameraRays,
    sky: Sky,
    effort: Effort,
    fragments: np.ndarray,
    table: np.ndarray,
    is_clear: np.ndarray,
    image: np.ndarray,
) -> None:
    total, weights, (a, b) = BLACK, 0.0, dither(x, y)
    for n in range(fragment_count(fragments, y, x)):
        if fragments[n, y, x, 0] >= 0 and scene.flags[fragments[n, y, x, 1]] & layout.CLEAR:
            is_clear[y, x] = 1
            return
        bits, place = fragment_samples(fragments, n, y, x)
        share, color, shots, shot, left = bit_count(bits) / LANES, BLACK, 1, 0, bits
        while shot < shots:
            ray, hit = fragment_hit(scene, camera, fragments, n, y, x, place, _BEYOND_EDGE)
            if hit[1] < 0:
                color = (
                    load(sky.backdrop, y, x, 0)
                    if len(sky.backdrop)
                    else tone_map(seen_sky(sky, ray))
                )
                break
            randoms = fraction(a + 0.381966 * (n + shot)), fraction(b + shot / shots)
            fragment = _Fragment(x, y, bits, share / shots, randoms)
            own, worth = _shade_fragment(
                scene, buffers, camera, sky, effort, table, fragment, ray, hit, stack
            )
            if worth < 0:
                is_clear[y, x] = 1
                return
            if not shot:
                shots += min(int(worth * share), 8) & ~1
            (place, left), color, shot = next_sample(left, bits), add(color, own), shot + 1
        total, weights = along(total, color, share / shots), weights + share
    store(image, y, x, 0, scale(total, 1 / weights))


def _effort(samples: int) -> Effort:
    """Tuned so that the error is near that of forward shading with as many samples."""
    more = max(samples - 8.0, 0.0)
    return Effort(
        fragments=2 + samples // 3,
        sky_rays=4.75 + 1.1 * more,
        lone_sky_rays=0.5 * samples + 2 * more,
        soft_rays=3 + samples // 3,
        sharp_rays=0.8 * samples,
        mirror_shots=0.5 * samples + more,
        texture_shots=2.25 + 0.45 * more,
    )


class Deferred:
    """Keeps its buffers from frame to frame."""

    def __init__(self, device: Device, samples: int) -> None:
        self._device, self._samples, self._effort = device, samples, _effort(samples)
        self._fragments = self._probes = np.zeros((0, 0, 0, 0), np.int32)

    def cover(self, inputs: KernelInputs, height: int, width: int) -> np.ndarray:
        """Find the fragments. Gives hints for `trace_primary`, which hold only for a pinhole."""
        if self._fragments.shape[1:3] != (height, width):
            self._fragments = np.empty((self._effort.fragments, height, width, 3), np.int32)
            self._probes = np.zeros((-(-height // 2), -(-width // 2), probes.CHANNELS), np.float32)
        hints, rows = np.empty((height, width, 2), np.int32), range(-(-height // TILE))
        self._device.run(cover_tile, rows, -(-width // TILE), *inputs, self._fragments, hints)
        return hints[:0] if len(inputs[2].table) else hints

    def render(
        self, inputs: KernelInputs, sky: Sky, owners: np.ndarray, depth: np.ndarray
    ) -> np.ndarray:
        """Linear light, after `cover`."""
        (height, width), run, camera = owners.shape, self._device.run, inputs[2]
        fragments, table, effort = self._fragments, self._probes, self._effort
        rows, columns = range(len(table)), table.shape[1]
        run(probes.probe, rows, columns, *inputs, sky, fragments, table)
        run(probes.refine, rows, columns, *inputs, sky, effort, table)
        run(probes.smooth, rows, columns, camera, table)
        image, is_clear = np.empty((height, width, 3), np.float32), np.zeros(owners.shape, np.uint8)
        given = *inputs, sky, effort, fragments, table
        run(shade_pixel, range(height), width, *given, is_clear, image)
        if is_clear.any():
            film = Film(self._device, sky, is_clear, max(self._samples, _FEWEST_CLEAR_SAMPLES))
            film.expose(inputs, Shutter(), range(height))
            film.develop(camera, owners, depth, image)
        return image
