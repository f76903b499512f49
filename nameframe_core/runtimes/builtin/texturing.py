"""Look up textures and per-corner values at a hit."""

import math

import numpy as np

from nameframe_core.runtimes.builtin import layout
from nameframe_core.runtimes.builtin.layout import Geometry, MaterialBuffers
from nameframe_core.runtimes.builtin.vectors import Vec, along, floor, inner, scale, sub, triple


@inner
def blend_corners(
    buffers: MaterialBuffers, table: np.ndarray, triangle: int, u: float, v: float
) -> Vec:
    """The value at barycentric (u, v), from a table that has a triple for each vertex."""
    value = scale(triple(table, buffers.corners[triangle, 0], 0), 1 - u - v)
    value = along(value, triple(table, buffers.corners[triangle, 1], 0), u)
    return along(value, triple(table, buffers.corners[triangle, 2], 0), v)


@inner
def _corner_uv(buffers: MaterialBuffers, vertex: int, slot: int) -> Vec:
    if slot:
        table, column = buffers.other_uv, 2 * slot - 2
        return np.float64(table[vertex, column]), np.float64(table[vertex, column + 1]), 0.0
    return np.float64(buffers.uv[vertex, 0]), np.float64(buffers.uv[vertex, 1]), 0.0


@inner
def uv_frame(buffers: MaterialBuffers, triangle: int, slot: int) -> tuple[Vec, Vec, Vec]:
    """A map's coordinates at a triangle's first corner, and their steps to the other two."""
    first = _corner_uv(buffers, buffers.corners[triangle, 0], slot)
    to_b = sub(_corner_uv(buffers, buffers.corners[triangle, 1], slot), first)
    return first, to_b, sub(_corner_uv(buffers, buffers.corners[triangle, 2], slot), first)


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
        x, y = float(floor(x + 0.5)), float(floor(y + 0.5))
    left, top = floor(x), floor(y)
    x0 = _wrap(left, width, buffers.textures[texture, 2])
    x1 = _wrap(left + 1, width, buffers.textures[texture, 2])
    table, texels, to_linear = (
        np.uint64(buffers.textures[texture, 4]),
        buffers.texels,
        buffers.to_linear,
    )
    total = (0.0, 0.0, 0.0)
    for row, row_weight in ((top, top + 1 - y), (top + 1, y - top)):
        start = first + width * _wrap(row, height, buffers.textures[texture, 3])
        for at, weight in ((start + x0, left + 1 - x), (start + x1, x - left)):
            own = np.uint64(at)
            red, green, blue = texels[own, 0], texels[own, 1], texels[own, 2]
            texel = to_linear[table, red], to_linear[table, green], to_linear[table, blue]
            total = along(total, texel, weight * row_weight)
    return total


@inner
def sample(buffers: MaterialBuffers, texture: int, uv: Vec, footprint: float) -> Vec:
    """A texture, averaged over `footprint` of its width."""
    first, count = buffers.textures[texture, 0], buffers.textures[texture, 1]
    texels = footprint * max(buffers.levels[first, 1], buffers.levels[first, 2])
    detail = min(math.log2(texels), count - 1.0) if texels > 1 else 0.0
    color = (0.0, 0.0, 0.0)
    for level in range(int(detail), int(detail) + 1 + (detail > int(detail))):
        texel = _bilinear(buffers, texture, first + level, uv)
        color = along(color, texel, 1 - abs(level - detail))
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
    x, y = (x - 0.5, y - 0.5) if linear else (float(floor(x)), float(floor(y)))
    left, top, total = floor(x), floor(y), 0.0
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
def alpha_at(buffers: MaterialBuffers, material: int, triangle: int, u: float, v: float) -> float:
    materials, alpha = buffers.materials, 1.0
    if materials[material, layout.VERTEX_ALPHA]:
        alpha = (1 - u - v) * buffers.alpha[buffers.corners[triangle, 0]]
        alpha += u * buffers.alpha[buffers.corners[triangle, 1]]
        alpha += v * buffers.alpha[buffers.corners[triangle, 2]]
    texture = int(materials[material, layout.COLOR_MAP])
    if texture >= 0:
        linear = materials[material, layout.LINEAR_ALPHA] > 0
        first, to_b, to_c = uv_frame(buffers, triangle, np.int64(0))
        alpha *= _texture_alpha(buffers, texture, along(along(first, to_b, u), to_c, v), linear)
    return alpha
