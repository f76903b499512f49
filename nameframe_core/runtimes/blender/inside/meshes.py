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
    _shape(mesh, vertices, normals)
    for material in materials:
        mesh.materials.append(material)
    mesh.update()
    return mesh


def make_pose(rest: Any, arrays: Arrays) -> Any:
    mesh = rest.copy()
    _shape(mesh, arrays("vertices"), arrays("normals"))
    mesh.update()
    return mesh


def make_variant(like: Any, materials: list[Any]) -> Any:
    mesh = like.copy()
    for slot, material in enumerate(materials):
        mesh.materials[slot] = material
    return mesh
