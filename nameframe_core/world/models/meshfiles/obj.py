"""OBJ with its MTL files."""

import re
from array import array
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from nameframe_core.base.errors import InputError
from nameframe_core.world.environment.light import to_rgb
from nameframe_core.world.models.meshes import Material
from nameframe_core.world.models.meshfiles.beside import Beside, as_text
from nameframe_core.world.models.meshfiles.polygons import triangulate
from nameframe_core.world.models.meshfiles.surface import BARE, Surface, at, is_one_grey

_Entry = tuple[Path, dict[str, str]]  # an MTL file, and one material's statements in it
_NO_UV = -(2**62)
_MAP_OPTION = re.compile(
    r"-(?P<name>o|s|t|mm|bm|boost|texres)(?P<numbers>(?:\s+[-+.\d][-+.\de]*(?=\s)){1,3})\s+"
    r"|-(?:blendu|blendv|cc|clamp|imfchan|type|colorspace)\s+\S+\s+"
)


def _statements(data: bytes) -> Iterator[tuple[str, str]]:
    for line in re.sub(r"\\\r?\n", " ", re.sub(r"(?m)^#.*", "", as_text(data))).splitlines():
        if words := line.split(None, 1):
            yield words[0].lower(), words[-1].strip() if len(words) > 1 else ""


def _words(text: str) -> list[str]:
    return text.partition("#")[0].split()


def read_obj(data: bytes, beside: Beside) -> list[Surface]:
    points, colors, uvs = array("d"), array("d"), array("d")
    point_of, uv_of, sizes, used = (array("q") for _ in range(4))
    entries: dict[str, _Entry] = {}
    libraries: list[str] = []
    names, current = {"": 0}, 0
    for key, rest in _statements(data):
        if key == "v":
            x, y, z, *more = map(float, _words(rest))
            points.extend((x, y, z))
            colors.extend(more[:3] if len(more) >= 3 else (-1, -1, -1))
        elif key == "vt":
            u, v, *_ = *map(float, _words(rest)), 0
            uvs.extend((u, v))
        elif key == "f":
            words = _words(rest)
            sizes.append(len(words))
            used.append(current)
            for word in words:
                point, uv, *_ = *word.split("/"), ""
                point_of.append(_index(point, len(points) // 3))
                uv_of.append(_index(uv, len(uvs) // 2) if uv else _NO_UV)
        elif key == "usemtl":
            current = names.setdefault(rest, len(names))
        elif key == "mtllib" and rest not in libraries:
            libraries.append(rest)
            entries |= _read_libraries(rest, beside)

    if sizes and sizes[-1] < 3:
        raise ValueError("its last face has under three corners, so it is cut short")
    vertices, corners = np.reshape(points, (-1, 3)), np.array(point_of)
    triangles, owners = triangulate(at(vertices, corners), np.array(sizes))
    srgb = np.reshape(colors, (-1, 3)) / (255 if max(colors, default=0) > 2 else 1)
    places, place_of = np.reshape(uvs, (-1, 2)), np.array(uv_of)
    surfaces, wearing = [], np.array(used)[owners]
    for name, number in names.items():
        if len(own := triangles[wearing == number].ravel()):
            surface = Surface(vertices[corners[own]])
            if name in entries:
                surface = _in_material(surface, entries[name], places, place_of[own], beside)
            surfaces.append(_painted(surface, srgb[corners[own]], name in entries))
    return surfaces


def _index(word: str, so_far: int) -> int:
    number = int(word)
    return number + so_far if number < 0 else number - 1


def _read_libraries(written: str, beside: Beside) -> dict[str, _Entry]:
    """A space parts several names, unless it is within one."""
    names = [written] if beside.find(written) else re.split(r'(?i)(?<=\.mtl)"?\s+', written)
    entries: dict[str, _Entry] = {}
    for path in map(beside.locate, filter(None, names)):
        entry: dict[str, str] = {}
        for key, rest in _statements(beside.read(path)):
            if key == "newmtl":
                entries[rest] = path, (entry := {})
            entry[key] = rest
    return entries


def _in_material(
    surface: Surface, entry: _Entry, uvs: np.ndarray, uv_of: np.ndarray, beside: Beside
) -> Surface:
    path, given = entry

    def numbers(key: str, *default: float) -> np.ndarray:
        try:
            values = np.array(_words(given.get(key, "")) or default, float)
        except ValueError:
            raise InputError(f'{path} has "{key} {given[key]}". Give plain numbers.') from None
        return np.nan_to_num(values).clip(0)

    material = Material(
        color=to_rgb(np.resize(numbers("kd", *BARE.color), 3).clip(0, 1)),
        roughness=min(float(numbers("pr", (2 / (numbers("ns", 13)[0] + 2)) ** 0.25)[0]), 1),
        metallic=min(float(numbers("pm", 0)[0]), 1),
    )
    name, mapped = given.get("map_kd"), uv_of != _NO_UV
    if not (name and mapped.any()):
        return replace(surface, material=material)
    options = {"s": [1.0, 1.0], "o": [0.0, 0.0]}
    while option := _MAP_OPTION.match(name):
        name = name[option.end() :]
        if usual := options.get(option["name"]):
            options[option["name"]] = [*map(float, option["numbers"].split()), usual[1]][:2]
    uv = at(uvs, np.where(mapped, uv_of, 0)) * options["s"] + options["o"]
    material = replace(material, color=(1.0, 1.0, 1.0), color_texture=beside.texture(name, path))
    return replace(surface, material=material, uv=uv)


def _painted(surface: Surface, srgb: np.ndarray, has_material: bool) -> Surface:
    """Vertex colours take the place of `Kd`, but not of a texture. They are -1 where left out."""
    if surface.uv is not None or srgb.max() < 0 or (has_material and is_one_grey(srgb)):
        return surface
    material = replace(surface.material, color=(1.0, 1.0, 1.0))
    return replace(surface, material=material, srgb=np.where(srgb < 0, 0.9, srgb))
