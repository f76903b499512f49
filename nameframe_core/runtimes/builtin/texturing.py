"""Look up textures and per-corner values at a hit."""

import math

import numpy as np

from nameframe_core.runtimes.builtin import layout
from nameframe_core.runtimes.builtin.layout import Geometry, MaterialBuffers
from nameframe_core.runtimes.builtin.vectors import Vec, along, cross, inner, mix, scale, triple


@inner
def blend_corners(
    buffers: MaterialBuffers, table: np.ndarray, triangle: int, u: float, v: float
) -> Vec:
    """The value at barycentric (u, v), from a table that has a triple for each vertex."""
    value = scale(triple(table, buffers.corners[triangle, 0], 0), 1 - u - v)
    value = along(value, triple(table, buffers.corners[triangle, 1], 0), u)
    return along(value, triple(table, buffers.corners[triangle, 2], 0), v)


@inner
def corner_uv(buffers: MaterialBuffers, triangle: int, corner: int) -> Vec:
    vertex = buffers.corners[triangle, corner]
    return np.float64(buffers.uv[vertex, 0]), np.float64(buffers.uv[vertex, 1]), 0.0


@inner
def uv_at(buffers: MaterialBuffers, triangle: int, u: float, v: float) -> Vec:
    value = scale(corner_uv(buffers, triangle, 0), 1 - u - v)
    return along(
        along(value, corner_uv(buffers, triangle, 1), u), corner_uv(buffers, triangle, 2), v
    )


@inner
def other_uv_at(
    buffers: MaterialBuffers, triangle: int, column: int, u: float, v: float, footprint: float
) -> tuple[Vec, float]:
    """The coordinates from `column` of `other_uv`, and the footprint in those."""
    table, corners = buffers.other_uv, buffers.corners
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
def _bilinear(buffers: MaterialBuffers, texture: int, level: int, uv: Vec) -> Vec:
    first, width, height = (
        buffers.levels[level, 0],
        buffers.levels[level, 1],
        buffers.levels[level, 2],
    )
    x, y = uv[0] * width - 0.5, uv[1] * height - 0.5
    if buffers.textures[texture, 5]:
        x, y = np.floor(x + 0.5), np.floor(y + 0.5)
    left, top = math.floor(x), math.floor(y)
    x0 = _wrap(left, width, buffers.textures[texture, 2])
    x1 = _wrap(left + 1, width, buffers.textures[texture, 2])
    table, texels, to_linear = buffers.textures[texture, 4], buffers.texels, buffers.to_linear
    total = (0.0, 0.0, 0.0)
    for row, row_weight in ((top, top + 1 - y), (top + 1, y - top)):
        start = first + width * _wrap(row, height, buffers.textures[texture, 3])
        for at, weight in ((start + x0, left + 1 - x), (start + x1, x - left)):
            red, green, blue = texels[at, 0], texels[at, 1], texels[at, 2]
            texel = to_linear[table, red], to_linear[table, green], to_linear[table, blue]
            total = along(total, texel, weight * row_weight)
    return total


@inner
def sample(buffers: MaterialBuffers, material: int, slot: int, uv: Vec, footprint: float) -> Vec:
    """A material's texture, averaged over `footprint` of its width. White if there is none."""
    texture = int(buffers.materials[material, slot])
    if texture < 0:
        return 1.0, 1.0, 1.0
    first, count = buffers.textures[texture, 0], buffers.textures[texture, 1]
    texels = footprint * max(buffers.levels[first, 1], buffers.levels[first, 2])
    detail = min(math.log2(texels), count - 1.0) if texels > 1 else 0.0
    level = int(detail)
    color = _bilinear(buffers, texture, first + level, uv)
    if detail > level:
        color = mix(color, _bilinear(buffers, texture, first + level + 1, uv), detail - level)
    return color


@inner
def _texture_alpha(buffers: MaterialBuffers, texture: int, uv: Vec, linear: bool) -> float:
    level = buffers.textures[texture, 0]
    first, width, height = (
        buffers.levels[level, 0],
        buffers.levels[level, 1],
        buffers.levels[level, 2],
    )
    x, y = uv[0] * width, uv[1] * height
    x, y = (x - 0.5, y - 0.5) if linear else (np.floor(x), np.floor(y))
    left, top, total = math.floor(x), math.floor(y), 0.0
    for row in range(top, top + 1 + linear):
        start = first + width * _wrap(row, height, buffers.textures[texture, 3])
        for column in range(left, left + 1 + linear):
            alpha = buffers.texels[start + _wrap(column, width, buffers.textures[texture, 2]), 3]
            total += alpha * (1 - abs(column - x)) * (1 - abs(row - y))
    return total / 255


@inner
def material_of(scene: Geometry, buffers: MaterialBuffers, body: int, triangle: int) -> int:
    return int(scene.body_poses[body, layout.FIRST_MATERIAL]) + buffers.triangle_materials[triangle]


@inner
def is_cut_out(buffers: MaterialBuffers, material: int, triangle: int, u: float, v: float) -> bool:
    materials, alpha = buffers.materials, 1.0
    if materials[material, layout.VERTEX_ALPHA]:
        alpha = (1 - u - v) * buffers.alpha[buffers.corners[triangle, 0]]
        alpha += u * buffers.alpha[buffers.corners[triangle, 1]]
        alpha += v * buffers.alpha[buffers.corners[triangle, 2]]
    texture = int(materials[material, layout.COLOR_MAP])
    if texture >= 0:
        linear = materials[material, layout.LINEAR_ALPHA] > 0
        alpha *= _texture_alpha(buffers, texture, uv_at(buffers, triangle, u, v), linear)
    return alpha < materials[material, layout.CUTOFF] - 1e-6  # rounding must not cut at equality
