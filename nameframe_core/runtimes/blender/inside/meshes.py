"""Arrays of triangles as Blender meshes."""

from collections.abc import Callable
from typing import Any

import bpy
import numpy as np

Arrays = Callable[[str], np.ndarray]

_FIELDS = {
    "FLOAT_VECTOR": ("vector", "f4"),
    "FLOAT2": ("vector", "f4"),
    "FLOAT": ("value", "f4"),
    "INT": ("value", "i4"),
    "BOOLEAN": ("value", "?"),
}


def _store(mesh: Any, name: str, kind: str, values: np.ndarray, domain: str = "POINT") -> None:
    attribute = mesh.attributes.get(name) or mesh.attributes.new(name, kind, domain)
    field, dtype = _FIELDS[kind]
    attribute.data.foreach_set(field, np.ascontiguousarray(values, dtype).ravel())


def _shape(mesh: Any, vertices: np.ndarray, normals: np.ndarray) -> None:
    lengths = np.linalg.norm(normals, axis=1, keepdims=True)
    _store(mesh, "position", "FLOAT_VECTOR", vertices)
    _store(mesh, "custom_normal", "FLOAT_VECTOR", normals / lengths.clip(1e-30))


def _load(mesh: Any, name: str, width: int) -> np.ndarray:
    attribute = mesh.attributes[name]
    field, dtype = _FIELDS[attribute.data_type]
    values = np.empty(len(attribute.data) * width, dtype)
    attribute.data.foreach_get(field, values)
    return values.reshape(-1, width)


def _add_tangents(mesh: Any) -> None:
    """The ways in which u and v grow on each face, for the materials that have a normal map.

    Blender's own tangent space is the object's, so an uneven scale would change the map's slopes.
    """
    for name in {material["normal_uv"] for material in mesh.materials if "normal_uv" in material}:
        faces = _load(mesh, ".corner_vert", 1).reshape(-1, 3)
        points, uv = _load(mesh, "position", 3)[faces], _load(mesh, name, 2)[faces]
        first, second = (points[:, 1:] - points[:, :1]).astype(float).transpose(1, 0, 2)
        (u1, v1), (u2, v2) = (uv[:, 1:] - uv[:, :1]).transpose(1, 2, 0)[..., None]
        for axis, way in (("u", first * v2 - second * v1), ("v", second * u1 - first * u2)):
            way = (
                way * np.sign(u1 * v2 - u2 * v1) / np.linalg.norm(way, axis=1).clip(1e-30)[:, None]
            )
            _store(mesh, f"{name}_{axis}", "FLOAT_VECTOR", way, "FACE")


def make_mesh(name: str, arrays: Arrays, materials: list[Any]) -> Any:
    vertices, normals, faces = arrays("vertices"), arrays("normals"), arrays("faces")
    # Cycles would shade from behind a face that is wound against its normals.
    a, b, c = vertices[faces.T]
    backwards = (np.cross(b - a, c - a) * normals[faces].sum(axis=1)).sum(axis=1) < 0
    faces[backwards] = faces[backwards, ::-1]
    flat = np.abs(normals).sum(axis=1)[faces].min(axis=1) == 0

    mesh = bpy.data.meshes.new(name)
    mesh.vertices.add(len(vertices))
    mesh.loops.add(faces.size)
    mesh.polygons.add(len(faces))
    mesh.polygons.foreach_set("loop_start", np.arange(0, faces.size, 3, dtype=np.int32))
    _store(mesh, ".corner_vert", "INT", faces, "CORNER")
    mesh.update(calc_edges=True)
    _store(mesh, "material_index", "INT", arrays("face_materials"), "FACE")
    _store(mesh, "sharp_face", "BOOLEAN", flat, "FACE")
    # Not "uv" and "color", which Cycles keeps for attributes of its own.
    _store(mesh, "vertex_uv", "FLOAT2", arrays("uv"))
    _store(mesh, "vertex_tint", "FLOAT_VECTOR", arrays("colors"))
    _store(mesh, "face_reversed", "FLOAT", backwards, "FACE")
    if (alpha := arrays("alpha")) is not None:
        _store(mesh, "vertex_alpha", "FLOAT", alpha)
    if (other_uv := arrays("other_uv")) is not None:
        _store(mesh, "roughness_metallic_texture_uv", "FLOAT2", other_uv[:, :2])
        _store(mesh, "emission_texture_uv", "FLOAT2", other_uv[:, 2:4])
        _store(mesh, "normal_texture_uv", "FLOAT2", other_uv[:, 4:])
    _shape(mesh, vertices, normals)
    for material in materials:
        mesh.materials.append(material)
    _add_tangents(mesh)
    mesh.update()
    return mesh


def make_pose(rest: Any, arrays: Arrays) -> Any:
    mesh = rest.copy()
    _shape(mesh, arrays("vertices"), arrays("normals"))
    _add_tangents(mesh)
    mesh.update()
    return mesh


def make_variant(like: Any, materials: list[Any]) -> Any:
    mesh = like.copy()
    for slot, material in enumerate(materials):
        mesh.materials[slot] = material
    _add_tangents(mesh)
    return mesh
