"""For compiled code: the ray through a point of the image, and arrays of pixels."""

import math

import numpy as np

from nameframe_core.runtimes.builtin.layout import CameraRays, Shutter, Sky
from nameframe_core.runtimes.builtin.vectors import (
    Vec,
    add,
    along,
    around,
    cross,
    dot,
    floor,
    inner,
    mix,
    scale,
    sub,
    unit,
)


@inner
def _tabled(camera: CameraRays, column: int, row: int) -> Vec:
    table, x, y = camera.table, np.uint64(column), np.uint64(row)
    return np.float64(table[y, x, 0]), np.float64(table[y, x, 1]), np.float64(table[y, x, 2])


@inner
def _in_world(camera: CameraRays, ray: Vec) -> Vec:
    return along(along(scale(camera.corner, ray[2]), camera.right, ray[0]), camera.down, ray[1])


@inner
def ray_direction(camera: CameraRays, x: float, y: float) -> Vec:
    height, width, _ = camera.table.shape
    if not height:
        return along(along(camera.corner, camera.right, x), camera.down, y)
    left, top = min(max(int(x - 0.5), 0), width - 2), min(max(int(y - 0.5), 0), height - 2)
    upper = mix(_tabled(camera, left, top), _tabled(camera, left + 1, top), x - 0.5 - left)
    lower = mix(_tabled(camera, left, top + 1), _tabled(camera, left + 1, top + 1), x - 0.5 - left)
    return _in_world(camera, mix(upper, lower, y - 0.5 - top))


@inner
def centre_ray(camera: CameraRays, x: int, y: int) -> Vec:
    if len(camera.table):
        return _in_world(camera, _tabled(camera, x, y))
    return along(along(camera.corner, camera.right, x + 0.5), camera.down, y + 0.5)


@inner
def store(image: np.ndarray, y: int, x: int, first: int, value: Vec) -> None:
    row, column = np.uint64(y), np.uint64(x)
    image[row, column, first], image[row, column, first + 1], image[row, column, first + 2] = value


@inner
def load(image: np.ndarray, y: int, x: int, first: int) -> Vec:
    row, column = np.uint64(y), np.uint64(x)
    return (
        np.float64(image[row, column, first]),
        np.float64(image[row, column, first + 1]),
        np.float64(image[row, column, first + 2]),
    )


@inner
def dither(x: int, y: int) -> tuple[float, float]:
    """Each pixel shifts the samples by its own amounts, so threads share no generator."""
    return 0.7548776662 * x + 0.5698402910 * y, 0.4142135624 * x + 0.3027756377 * y


@inner
def too_bright(light: Vec) -> Vec:
    return (
        min(max(light[0] - 1, 0.0), 12.0),
        min(max(light[1] - 1, 0.0), 12.0),
        min(max(light[2] - 1, 0.0), 12.0),
    )


@inner
def fraction(value: float) -> float:
    return value - int(value)


@inner
def pixel_angle(camera: CameraRays) -> float:
    if len(camera.table):
        return camera.pixel_rad
    return (dot(camera.right, camera.right) * dot(camera.down, camera.down)) ** 0.25


@inner
def lightness(color: Vec) -> Vec:
    return math.sqrt(abs(color[0])), math.sqrt(abs(color[1])), math.sqrt(abs(color[2]))


@inner
def _through_aperture(
    camera: CameraRays, shutter: Shutter, ray: Vec, outwards: float, turns: float
) -> tuple[Vec, Vec]:
    """The start and the direction of the ray from a point of the aperture to `ray`'s focus."""
    axis = unit(ray) if camera.is_fisheye else camera.corner
    if not len(camera.table):
        axis = unit(cross(camera.right, camera.down))
    aside = scale(around(axis, 1.0, math.tau * turns), shutter.aperture_m / 2 * math.sqrt(outwards))
    return add(camera.origin, aside), sub(scale(ray, shutter.focus_m), aside)


@inner
def camera_ray(
    camera: CameraRays, shutter: Shutter, x: int, y: int, place: tuple[float, float], number: int
) -> tuple[Vec, Vec]:
    """The start and the unit direction of one of a pixel's samples."""
    origin, ray = camera.origin, ray_direction(camera, x + place[0], y + place[1])
    if shutter.aperture_m:
        a, b = dither(x, y)
        outwards, turns = fraction(0.7548776662 * number + b), 0.5698402910 * number + a
        origin, ray = _through_aperture(camera, shutter, ray, outwards, turns)
    return origin, unit(ray)


@inner
def _samples_before(shutter: Shutter, time_s: float, row: float, count: int, delay: float) -> int:
    since_s = time_s - shutter.readout_s * (row - 0.5)
    if not shutter.time_s:
        return count if since_s > 0 else 0
    return -floor(-min(max((since_s / shutter.time_s + 0.5) * count - delay, 0.0), count))


@inner
def samples_in_slice(shutter: Shutter, x: int, y: int, height: int, count: int) -> tuple[int, int]:
    """Their range, among a pixel's `count`. They lie evenly in its exposure."""
    (a, b), row = dither(x, y), (y + 0.5) / height
    first = _samples_before(shutter, shutter.start_s, row, count, fraction(a + b))
    return first, _samples_before(shutter, shutter.end_s, row, count, fraction(a + b))


@inner
def _mirrored_index(index: float, size: int) -> int:
    place = floor(index) % (2 * size)
    return min(place, 2 * size - 1 - place)


@inner
def backdrop_through(sky: Sky, camera: CameraRays, x: int, y: int, ray: Vec, way: Vec) -> Vec:
    """What a pixel shows of the backdrop, if glass has bent its `ray` to `way`."""
    (height, width, _), bend = sky.backdrop.shape, scale(sub(way, ray), 1 / pixel_angle(camera))
    column = _mirrored_index(x + 0.5 + dot(bend, unit(camera.right)), width)
    row = _mirrored_index(y + 0.5 + dot(bend, unit(camera.down)), height)
    return load(sky.backdrop, row, column, np.int64(0))


@inner
def paint(
    y: int,
    x: int,
    stack: np.ndarray,
    owners: np.ndarray,
    colors: np.ndarray,
    image: np.ndarray,
    seen: np.ndarray,
) -> None:
    """The kernel that paints identity. `colors` and `seen` begin with the sky's."""
    place = owners[y, x] + 1
    if not seen[place]:  # or cores would contend for it
        seen[place] = 1
    for channel in range(3):
        image[y, x, channel] = colors[place, channel]


@inner
def encode(
    y: int, x: int, stack: np.ndarray, light: np.ndarray, table: np.ndarray, image: np.ndarray
) -> None:
    """The kernel that turns linear light into sRGB bytes."""
    for channel in range(3):
        value = min(light[y, x, channel], 1.0) if light[y, x, channel] > 0 else 0.0
        image[y, x, channel] = table[int(value * (len(table) - 1) + 0.5)]
