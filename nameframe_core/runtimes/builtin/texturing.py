"""Look up textures and per-corner values at a hit."""

import math

import numpy as np

from nameframe_core.runtimes.builtin.layout import COLOR_MAP, Paint
from nameframe_core.runtimes.builtin.vectors import Vec, along, inner, mix, scale, triple


@inner
def blend_corners(paint: Paint, table: np.ndarray, triangle: int, u: float, v: float) -> Vec:
    """The value at barycentric (u, v), from a table that has a triple for each vertex."""
    value = scale(triple(table, paint.corners[triangle, 0], 0), 1 - u - v)
    value = along(value, triple(table, paint.corners[triangle, 1], 0), u)
    return along(value, triple(table, paint.corners[triangle, 2], 0), v)


@inner
def corner_uv(paint: Paint, triangle: int, corner: int) -> Vec:
    vertex = paint.corners[triangle, corner]
    return np.float64(paint.uv[vertex, 0]), np.float64(paint.uv[vertex, 1]), 0.0


@inner
def uv_at(paint: Paint, triangle: int, u: float, v: float) -> Vec:
    value = scale(corner_uv(paint, triangle, 0), 1 - u - v)
    return along(along(value, corner_uv(paint, triangle, 1), u), corner_uv(paint, triangle, 2), v)


@inner
def _wrap(index: int, size: int, mode: int) -> int:
    if 0 <= index < size:
        return index
    if mode == 0:
        return index % size
    if mode == 1:
        return min(max(index, 0), size - 1)
    index %= 2 * size
    return min(index, 2 * size - 1 - index)


@inner
def _bilinear(paint: Paint, texture: int, level: int, uv: Vec) -> Vec:
    first, width, height = paint.levels[level, 0], paint.levels[level, 1], paint.levels[level, 2]
    x, y = uv[0] * width - 0.5, uv[1] * height - 0.5
    left, top = math.floor(x), math.floor(y)
    x0 = _wrap(left, width, paint.textures[texture, 2])
    x1 = _wrap(left + 1, width, paint.textures[texture, 2])
    table, texels, to_linear = paint.textures[texture, 4], paint.texels, paint.to_linear
    total = (0.0, 0.0, 0.0)
    for row, row_weight in ((top, top + 1 - y), (top + 1, y - top)):
        start = first + width * _wrap(row, height, paint.textures[texture, 3])
        for at, weight in ((start + x0, left + 1 - x), (start + x1, x - left)):
            red, green, blue = texels[at, 0], texels[at, 1], texels[at, 2]
            texel = to_linear[table, red], to_linear[table, green], to_linear[table, blue]
            total = along(total, texel, weight * row_weight)
    return total


@inner
def sample(paint: Paint, material: int, slot: int, uv: Vec, footprint: float) -> Vec:
    """A material's texture, averaged over `footprint` of its width. White if there is none."""
    texture = int(paint.materials[material, slot])
    if texture < 0:
        return 1.0, 1.0, 1.0
    first, count = paint.textures[texture, 0], paint.textures[texture, 1]
    texels = footprint * max(paint.levels[first, 1], paint.levels[first, 2])
    detail = min(math.log2(texels), count - 1.0) if texels > 1 else 0.0
    level = int(detail)
    color = _bilinear(paint, texture, first + level, uv)
    if detail > level:
        color = mix(color, _bilinear(paint, texture, first + level + 1, uv), detail - level)
    return color


@inner
def alpha_at(paint: Paint, triangle: int, u: float, v: float) -> float:
    texture = int(paint.materials[paint.triangle_materials[triangle], COLOR_MAP])
    level, uv = paint.textures[texture, 0], uv_at(paint, triangle, u, v)
    width, height = paint.levels[level, 1], paint.levels[level, 2]
    x = _wrap(math.floor(uv[0] * width), width, paint.textures[texture, 2])
    y = _wrap(math.floor(uv[1] * height), height, paint.textures[texture, 3])
    return paint.texels[paint.levels[level, 0] + y * width + x, 3] / 255
