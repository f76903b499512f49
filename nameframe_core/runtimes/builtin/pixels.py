"""For compiled code: the ray through a point of the image, and arrays of pixels."""

import math

import numpy as np

from nameframe_core.runtimes.builtin.layout import CameraRays
from nameframe_core.runtimes.builtin.vectors import Vec, along, dot, inner, mix, scale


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
def summed(color: Vec) -> float:
    return color[0] + color[1] + color[2]
