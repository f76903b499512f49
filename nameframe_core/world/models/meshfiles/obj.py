"""OBJ."""

import os
from array import array
from dataclasses import replace

import numpy as np

from nameframe_core.base.errors import InputError
from nameframe_core.world.models.alpha import LEAST_OPACITY
from nameframe_core.world.models.meshfiles.mtl import (
    MtlMaterial,
    in_material,
    numbers_in,
    read_libraries,
    statements,
)
from nameframe_core.world.models.meshfiles.polygons import triangulate
from nameframe_core.world.models.meshfiles.resolver import AssetResolver, shown
from nameframe_core.world.models.meshfiles.surface import Surface, at, is_one_grey

_NO_UV = -(2**62)


def read_obj(data: bytes, files: AssetResolver) -> list[Surface]:
    points, colors, uvs = array("d"), array("d"), array("d")
    point_of, uv_of, sizes, used = (array("q") for _ in range(4))
    libraries: dict[bytes, None] = {}
    names, current = {b"": 0}, 0
    for key, rest in statements(data):
        if key == b"v":
            x, y, z, *more = map(float, numbers_in(rest))
            points.extend((x, y, z))
            colors.extend(more[:3] if len(more) >= 3 else (-1, -1, -1))
        elif key == b"vt":
            u, v, *_ = *map(float, numbers_in(rest)), 0, 0
            uvs.extend((u, v))
        elif key in (b"f", b"fo"):
            words = numbers_in(rest)
            sizes.append(len(words))
            used.append(current)
            for word in words:
                point, uv, *_ = *word.split(b"/"), b""
                point_of.append(_index(point, len(points) // 3))
                uv_of.append(_NO_UV if uv in (b"", b"0") else _index(uv, len(uvs) // 2))
        elif key == b"usemtl":
            current = names.setdefault(rest, len(names))
        elif key == b"mtllib":
            libraries[rest] = None
        elif key in (b"l", b"p", b"curv"):
            files.not_drawn.add("points and lines")
        elif key == b"surf":
            raise InputError(f"{files.model} has NURBS surfaces. Export it as a polygon mesh.")

    if sizes and sizes[-1] < 3:
        raise ValueError("its last face has under three corners, so it is cut short")
    vertices, corners = np.reshape(points, (-1, 3)), np.array(point_of)
    triangles, owners = triangulate(at(vertices, corners), np.array(sizes))
    srgb = np.reshape(colors, (-1, 3)) / (255 if max(colors, default=0) > 2 else 1)
    places, place_of = np.reshape(uvs, (-1, 2)), np.array(uv_of)
    face_materials = np.array(used)[owners]
    names = {name: number for name, number in names.items() if number in face_materials}
    materials, guessed = _materials(list(names), list(libraries), files)
    # Some exporters write `d 0` for opaque. A file that does has no material with `d 1`.
    has_opaque = any(name not in materials or materials[name].opacity == 1 for name in names)
    backed = _has_reverse(corners[triangles]) if len(names) > 1 else np.zeros(len(owners), bool)
    surfaces = []
    for name, number in names.items():
        for single_sided in (False, True):
            own = triangles[(face_materials == number) & (backed == single_sided)].ravel()
            if not len(own):
                continue
            surface = Surface(vertices[corners[own]])
            if source := materials.get(name):
                mapped = place_of[own] != _NO_UV
                if mapped.any() and (source.map(b"map_kd")[0] or source.map(b"map_d")[0]):
                    surface = replace(surface, uv=at(places, np.where(mapped, place_of[own], 0)))
                elif (
                    source.normal_key
                    and ((place_of[own] >= 0) & (place_of[own] < len(places))).all()
                ):
                    surface = replace(surface, uv=places[place_of[own]])
                surface = in_material(surface, source, files, name in guessed)
                if has_opaque and source.opacity < LEAST_OPACITY:
                    continue
            surface = _with_vertex_colors(surface, srgb[corners[own]], name in materials)
            material = replace(surface.material, double_sided=not single_sided)
            surfaces.append(replace(surface, material=material))
    return surfaces


def _index(word: bytes, so_far: int) -> int:
    number = int(word)
    return number + so_far if number < 0 else number - 1


def _materials(
    names: list[bytes], libraries: list[bytes], files: AssetResolver
) -> tuple[dict[bytes, MtlMaterial], set[bytes]]:
    """The material for each name that faces use, and the names whose material is a guess."""
    namesake = os.fsencode(files.model.stem + ".mtl")
    known: dict[bytes, MtlMaterial] = {}
    for library in libraries:
        # A model that was renamed with its MTL file still names the old one.
        renamed = len(libraries) == 1 and library.lower().count(b".mtl") < 2
        renamed = renamed and not files.find(library) and bool(files.find(namesake))
        known |= read_libraries(namesake if renamed and library else library, files)
    found = {name: known[name] for name in names if name in known}
    guessed = set(names) - set(found)
    if not known and any(names) and files.find(namesake):
        known = read_libraries(namesake, files, extra=True)
    loosely = {_loose(name): material for name, material in known.items()}
    only = next(iter(known.values())) if len(known) == 1 and not found else None
    for name in guessed:
        if material := known.get(name) or loosely.get(_loose(name)) or only:
            found[name] = material
        elif name and known and _loose(name) not in (b"(null)", b"none", b"default"):
            files.not_drawn.add(f"the material {shown(name)} (no MTL file has it)")
    return found, guessed


def _loose(name: bytes) -> bytes:
    return b"_".join(name.lower().strip(b'"').split())


def _has_reverse(faces: np.ndarray) -> np.ndarray:
    """Which faces are there again, wound the other way.

    SketchUp, and so ShapeNet, gives each side of a sheet its own material in this way.
    """
    a, b, c = faces.T
    is_even = ((a < b).astype(int) + (b < c) + (c < a)) == 2
    _, group, sizes = np.unique(np.sort(faces), axis=0, return_inverse=True, return_counts=True)
    evens = np.bincount(group.ravel(), is_even)
    return ((evens > 0) & (evens < sizes))[group.ravel()]


def _with_vertex_colors(surface: Surface, srgb: np.ndarray, has_material: bool) -> Surface:
    """Vertex colours take the place of `Kd`, but not of a texture. They are -1 where left out."""
    if surface.material.color_texture or srgb.max() < 0 or (has_material and is_one_grey(srgb)):
        return surface
    material = replace(surface.material, color=(1.0, 1.0, 1.0))
    return replace(surface, material=material, srgb=np.where(srgb < 0, 0.9, srgb))
