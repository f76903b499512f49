"""What a ray has hit: the normals there, and the material with its textures and wetness."""

import math
from typing import NamedTuple

from nameframe_core.runtimes.builtin import layout
from nameframe_core.runtimes.builtin.layout import Geometry, MaterialBuffers, Sky
from nameframe_core.runtimes.builtin.rays import Hit, face_normal
from nameframe_core.runtimes.builtin.sky import value_noise
from nameframe_core.runtimes.builtin.texturing import (
    alpha_at,
    blend_corners,
    material_of,
    sample,
    uv_frame,
)
from nameframe_core.runtimes.builtin.vectors import (
    Vec,
    along,
    clamp,
    cross,
    dot,
    inner,
    mul,
    scale,
    sub,
    transform,
    transform_normal,
    triple,
    unit,
)

LIFT = 1e-5  # of the distance, by which a ray starts above its surface
MIRROR_ROUGHNESS = 0.3  # anything smoother shows its surroundings, and not only the sky


class Surface(NamedTuple):
    point: Vec  # lifted
    flat: Vec  # this and the next two face the ray
    smooth: Vec
    normal: Vec  # with the normal map
    color: Vec
    glow: Vec
    roughness: float
    metallic: float
    opacity: float
    transmission: float
    material: int


@inner
def surface_normals(
    scene: Geometry, buffers: MaterialBuffers, hit: Hit, direction: Vec
) -> tuple[Vec, Vec, float]:
    """The flat and smooth normals, facing the ray, and the triangle's widths to the metre."""
    _, body, triangle, u, v = hit
    face = face_normal(scene, triangle)
    flat = unit(transform_normal(scene.body_poses, body, face))
    flat = scale(flat, -1.0) if dot(flat, direction) > 0 else flat
    smooth = blend_corners(buffers, buffers.normals, triangle, u, v)
    smooth = unit(transform_normal(scene.body_poses, body, smooth))
    agreement = dot(smooth, flat)
    smooth = scale(smooth, math.copysign(1.0, agreement)) if abs(agreement) > 0.05 else flat

    in_mesh = transform(scene.body_poses, body, direction)
    density = dot(in_mesh, in_mesh) / math.sqrt(dot(face, face) + 1e-300)
    return flat, smooth, math.sqrt(density)


@inner
def _bumped(
    scene: Geometry,
    buffers: MaterialBuffers,
    hit: Hit,
    smooth: Vec,
    uv_sides: tuple[Vec, Vec],
    slope: Vec,
) -> Vec:
    """The normal that a normal map's `slope` gives. Its axes are the gradients of u and v."""
    (_, body, triangle, u, v), (to_b, to_c), poses = hit, uv_sides, scene.body_poses
    corner, face = triple(scene.triangles, triangle, 0), face_normal(scene, triangle)
    towards_b = cross(sub(triple(scene.triangles, triangle, 6), corner), face)
    towards_c = cross(face, sub(triple(scene.triangles, triangle, 3), corner))
    own = transform_normal(poses, body, blend_corners(buffers, buffers.normals, triangle, u, v))
    normal, side = scale(smooth, max(slope[2], 0.05)), math.copysign(1.0, dot(own, smooth))
    for axis in range(2):
        way = along(scale(towards_b, to_b[axis]), towards_c, to_c[axis])
        way = transform_normal(poses, body, way)
        way = unit(along(way, smooth, -dot(way, smooth)))
        normal = along(normal, way, side * (-slope[1] if axis else slope[0]))
    return unit(normal)


@inner
def surface_at(
    scene: Geometry,
    buffers: MaterialBuffers,
    sky: Sky,
    origin: Vec,
    direction: Vec,
    hit: Hit,
    travelled: float,
    width_m: float,
) -> Surface:
    """`direction` is a unit vector, and textures are averaged over `width_m`."""
    distance, body, triangle, u, v = hit
    material, materials = material_of(scene, buffers, body, triangle), buffers.materials
    flat, smooth, per_m = surface_normals(scene, buffers, hit, direction)
    point = along(along(origin, direction, distance), flat, LIFT * travelled)
    color = blend_corners(buffers, buffers.colors, triangle, u, v)
    color, normal = mul(color, triple(materials, material, layout.COLOR)), smooth
    if materials[material, layout.TINTED]:
        color = mul(color, triple(scene.body_poses, body, layout.TINT))
    needs = int(materials[material, layout.SWITCHED_BY])
    is_on = needs == 0 or needs & int(scene.body_poses[body, layout.SWITCHES]) != 0
    glow = triple(materials, material, layout.EMISSION)
    glow = scale(glow, 1.0 if is_on else sky.darkness * (needs & layout.DARK))
    roughness, metallic = (
        materials[material, layout.ROUGHNESS],
        materials[material, layout.METALLIC],
    )

    for slot in range(layout.MAPS):
        texture = int(materials[material, layout.COLOR_MAP + slot])
        if texture < 0:
            continue
        is_other = slot > 0 and materials[material, layout.SEPARATE_UV] > 0
        first, to_b, to_c = uv_frame(buffers, triangle, slot if is_other else 0)
        area = abs(cross(to_b, to_c)[2]) / max(-dot(flat, direction), 1e-3)
        uv = along(along(first, to_b, u), to_c, v)
        texel = sample(buffers, texture, uv, width_m * per_m * math.sqrt(area))
        if slot == 0:
            color = mul(color, texel)
        elif slot == 1:
            roughness, metallic = roughness * texel[1], metallic * texel[2]
        elif slot == 2:
            glow = mul(glow, texel)
        else:
            depth = materials[material, layout.NORMAL_SCALE]
            slope = depth * (2 * texel[0] - 1), depth * (2 * texel[1] - 1), 2 * texel[2] - 1
            normal = _bumped(scene, buffers, hit, smooth, (to_b, to_c), slope)

    if sky.rain > 0 and roughness > MIRROR_ROUGHNESS and not materials[material, layout.UNLIT]:
        wet = clamp(3 * sky.rain)
        color = scale(color, 1 - wet * (0.15 + 0.3 * clamp(flat[2])))
        if flat[2] > 0.98 and not materials[material, layout.POROUS]:
            level = value_noise(0.4 * point[0], 0.4 * point[1]) + 0.2 * sky.rain
            roughness += wet * (0.24 - 0.17 * clamp(14 * (level - 0.68)) - roughness)
    opacity = materials[material, layout.OPACITY]
    if materials[material, layout.BLENDS]:
        opacity *= alpha_at(buffers, material, triangle, u, v)
    clear = materials[material, layout.TRANSMISSION]
    return Surface(
        point, flat, smooth, normal, color, glow, roughness, metallic, opacity, clear, material
    )


@inner
def beneath(surface: Surface, travelled: float) -> Vec:
    """Where a ray starts that goes on through the surface."""
    return along(surface.point, surface.flat, -2 * LIFT * travelled)


@inner
def shadow_start(point: Vec, flat: Vec, normal: Vec, pixel_m: float) -> Vec:
    """Lifted a little on curved surfaces, whose flat triangles would shade each other."""
    return along(point, normal, min(6 * pixel_m, 0.3) * math.sqrt(clamp(1 - dot(normal, flat))))
