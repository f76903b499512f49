"""Look up textures and per-corner values at a hit."""

import math

import numpy as np

from nameframe_core.runtimes.builtin import layout
from nameframe_core.runtimes.builtin.layout import Paint
from nameframe_core.runtimes.builtin.vectors import Vec, along, cross, inner, mix, scale, triple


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
def other_uv_at(
    paint: Paint, triangle: int, column: int, u: float, v: float, footprint: float
) -> tuple[Vec, float]:
    """The coordinates from `column` of `other_uv`, and the footprint in those."""
    table, corners = paint.other_uv, paint.corners
    a, b, c = corners[triangle, 0], corners[triangle, 1], corners[triangle, 2]
    first = np.float64(table[a, column]), np.float64(table[a, column + 1]), 0.0
    to_b = table[b, column] - first[0], table[b, column + 1] - first[1], 0.0
    to_c = table[c, column] - first[0], table[c, column + 1] - first[1], 0.0
    return along(along(first, to_b, u), to_c, v), footprint * math.sqrt(abs(cross(to_b, to_c)[2]))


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
    if paint.textures[texture, 5]:
        x, y = np.floor(x + 0.5), np.floor(y + 0.5)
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
def _texture_alpha(paint: Paint, texture: int, uv: Vec, linear: bool) -> float:
    level = paint.textures[texture, 0]
    first, width, height = paint.levels[level, 0], paint.levels[level, 1], paint.levels[level, 2]
    x, y = uv[0] * width, uv[1] * height
    x, y = (x - 0.5, y - 0.5) if linear else (np.floor(x), np.floor(y))
    left, top, total = math.floor(x), math.floor(y), 0.0
    for row in range(top, top + 1 + linear):
        start = first + width * _wrap(row, height, paint.textures[texture, 3])
        for column in range(left, left + 1 + linear):
            alpha = paint.texels[start + _wrap(column, width, paint.textures[texture, 2]), 3]
            total += alpha * (1 - abs(column - x)) * (1 - abs(row - y))
    return total / 255


@inner
def is_cut_out(paint: Paint, triangle: int, u: float, v: float) -> bool:
    material, materials, alpha = paint.triangle_materials[triangle], paint.materials, 1.0
    if materials[material, layout.VERTEX_ALPHA]:
        alpha = (1 - u - v) * paint.alpha[paint.corners[triangle, 0]]
        alpha += u * paint.alpha[paint.corners[triangle, 1]]
        alpha += v * paint.alpha[paint.corners[triangle, 2]]
    texture = int(materials[material, layout.COLOR_MAP])
    if texture >= 0:
        linear = materials[material, layout.LINEAR_ALPHA] > 0
        alpha *= _texture_alpha(paint, texture, uv_at(paint, triangle, u, v), linear)
    return alpha < materials[material, layout.CUTOFF] - 1e-6  # rounding must not cut at equality
