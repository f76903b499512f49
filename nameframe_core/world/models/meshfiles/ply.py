"""PLY, as text or binary."""

import re
import struct
from array import array
from dataclasses import dataclass, field
from itertools import chain, repeat

import numpy as np

from nameframe_core.world.models.meshes import Material
from nameframe_core.world.models.meshfiles.polygons import triangulate
from nameframe_core.world.models.meshfiles.resolver import AssetResolver, shown, without_bom
from nameframe_core.world.models.meshfiles.surface import Surface, at, is_one_grey

_OLD_TYPES = ("char", "uchar", "short", "ushort", "int", "uint", "float", "double")
_TYPES = dict(zip(_OLD_TYPES, map(np.dtype, "bBhHiIfd"), strict=True))
_TYPES |= {kind.name: kind for kind in (*_TYPES.values(), *map(np.dtype, "qQe"))}
_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_COLORS = (("red", "green", "blue"), ("diffuse_red", "diffuse_green", "diffuse_blue"), "rgb")
_UVS = (("texture_u", "texture_v"), "uv", "st")
_NOT_A_NUMBER = re.compile(rb"\S*(?:#|\(ind\))\S*")  # as Windows prints it: 1.#QNAN, -nan(ind)
_CUT_SHORT = "it holds less than its header says, so it is cut short"


@dataclass
class _Element:
    rows: int
    types: dict[str, np.dtype] = field(default_factory=dict)
    length_types: dict[str, np.dtype] = field(default_factory=dict)  # of those that are lists
    values: dict[str, np.ndarray] = field(default_factory=dict)  # lists follow one another
    lengths: dict[str, np.ndarray] = field(default_factory=dict)

    def columns(self, *spellings: tuple[str, ...] | str) -> np.ndarray | None:
        names = next((names for names in spellings if set(names) <= set(self.values)), None)
        return np.column_stack([self.values[name] for name in names]) if names else None

    def srgb(self) -> np.ndarray | None:
        if (colors := self.columns(*_COLORS)) is None:
            return None
        most = np.nanmax(colors, initial=0)
        return colors / (
            65535 if most > 255 else 1 if colors.dtype.kind == "f" and most <= 2 else 255
        )


def read_ply(data: bytes, files: AssetResolver) -> list[Surface]:
    elements, textures = _parse(without_bom(data))
    vertex, face = (elements.get(name, _Element(0)) for name in ("vertex", "face"))
    if not face.rows and "tristrips" in elements:
        face = _from_strips(elements["tristrips"])
    listed = next((n for n in ("vertex_indices", "vertex_index") if n in face.lengths), None)
    if listed is None or (points := vertex.columns("xyz")) is None:
        return []
    corners, sizes = face.values[listed].astype(np.int64), face.lengths[listed]
    triangles, owners = triangulate(at(points, corners), sizes)
    own, owners = triangles.ravel(), owners.repeat(3)
    used = corners[own]

    if textures and (uv := _corner_uv(vertex, face, corners, sizes)) is not None:
        numbers = face.values.get("texnumber", np.zeros(face.rows, int))[owners]
        surfaces = []
        for number in np.unique(numbers).tolist():
            surface = Surface(points[used[numbers == number]])
            if 0 <= number < len(textures):  # MeshLab gives -1 to a face that has none
                material = Material(color_texture=files.texture(textures[number]))
                surface = Surface(surface.corners, material, uv=uv[own[numbers == number]])
            surfaces.append(surface)
        return surfaces
    given = [c[n] for c, n in ((vertex.srgb(), used), (face.srgb(), owners)) if c is not None]
    if given and len(own):
        return [Surface(points[used], Material(), min(given, key=is_one_grey))]
    return [Surface(points[used])]


def _from_strips(strips: _Element) -> _Element:
    """Triangle strips, each ended by -1 or by its row, as faces."""
    ends = strips.lengths["vertex_indices"].cumsum()
    order = np.insert(strips.values["vertex_indices"].astype(np.int64), ends, -1)
    places = np.arange(len(order))
    is_odd = (places - np.maximum.accumulate(np.where(order < 0, places, -1)))[:-2] % 2 == 0
    faces = np.stack([order[:-2], order[1:-1], order[2:]], axis=1)
    faces = np.where(is_odd[:, None], faces[:, ::-1], faces)[(faces >= 0).all(axis=1)]
    name, count = "vertex_indices", len(faces)
    return _Element(count, values={name: faces.ravel()}, lengths={name: np.full(count, 3)})


def _corner_uv(
    vertex: _Element, face: _Element, corners: np.ndarray, sizes: np.ndarray
) -> np.ndarray | None:
    if "texcoord" in face.lengths:
        uv, mapped = np.zeros((len(corners), 2)), face.lengths["texcoord"] > 0
        uv[mapped.repeat(sizes)] = face.values["texcoord"].reshape(-1, 2)
        return uv
    return None if (by_vertex := vertex.columns(*_UVS)) is None else by_vertex[corners]


def _parse(data: bytes) -> tuple[dict[str, _Element], list[bytes]]:
    """The elements, and the names of the textures."""
    end = re.search(rb"(?i)[\r\n][ \t]*end_header[ \t]*(?:\r?\n|\r)", data)
    if not (data[:3].lower() == b"ply" and end):
        raise ValueError("it has no header")
    elements: dict[str, _Element] = {}
    element, textures, encoding = _Element(0), [], "ascii"
    for line in data[: end.start()].splitlines():
        match shown(line).lower().split():
            case ["format", name, *_]:
                encoding = name
            case ["comment", "texturefile", _, *_]:
                textures.append(line.split(None, 2)[2])
            case ["element", name, rows]:
                element = elements[name] = _Element(int(rows))
            case ["property", "list", length, kind, name]:
                element.length_types[name], element.types[name] = _TYPES[length], _TYPES[kind]
            case ["property", kind, name]:
                element.types[name] = _TYPES[kind]
    body, offset = data[end.end() :], 0
    if encoding == "ascii":  # from here on, it is a binary file in which all numbers are doubles
        if b"#" in body or b"(" in body:
            body = _NOT_A_NUMBER.sub(b"nan", body)
        body = np.fromstring(body.rstrip(b"\0\x1a").replace(b",", b"."), sep=" ").tobytes()
    for element in elements.values():
        offset = _fill(element, body, offset, encoding)
    if body[offset:].strip(b"" if encoding == "ascii" else b"\0\r\n "):
        raise ValueError("it holds more than its header says")
    return elements, textures


def _fill(element: _Element, body: bytes, offset: int, encoding: str) -> int:
    """Read its rows from `offset`, and give where they end."""
    order = _ORDERS[encoding]

    def stored(kind: np.dtype) -> np.dtype:
        return np.dtype(float) if encoding == "ascii" else np.dtype(order + kind.char)

    layout = []
    for name, kind in element.types.items():
        length = element.length_types.get(name)
        counter = None if length is None else struct.Struct(order + stored(length).char)
        layout.append((counter, stored(kind).itemsize))
    if not layout or element.rows <= 0:
        return offset
    if offset + element.rows * sum(c.size if c else size for c, size in layout) > len(body):
        raise ValueError(_CUT_SHORT)
    if element.length_types:
        starts, counts = _walk(body, offset, element.rows, layout)
    else:
        sizes = np.array([size for _, size in layout])
        starts = offset + np.arange(element.rows)[:, None] * sizes.sum() + sizes.cumsum() - sizes
        counts = np.ones_like(starts)
    for (name, kind), first, count in zip(element.types.items(), starts.T, counts.T, strict=True):
        size = stored(kind).itemsize
        from_each_byte = np.ndarray(len(body) - size + 1, stored(kind), body, strides=(1,))
        within = np.arange(count.sum()) - np.repeat(count.cumsum() - count, count)
        values = from_each_byte[first.repeat(count) + within * size]
        element.values[name] = values.astype(float if name in ("x", "y", "z") else kind)
        if name in element.length_types:
            element.lengths[name] = count
    return int(starts[-1, -1] + counts[-1, -1] * layout[-1][1])


def _walk(
    body: bytes, offset: int, rows: int, layout: list[tuple[struct.Struct | None, int]]
) -> np.ndarray:
    """Where the values of each row's properties start, and how many they are."""
    found = array("q")
    for counter, size in chain.from_iterable(repeat(layout, rows)):
        count = 1
        if counter:
            if offset + counter.size > len(body):
                raise ValueError(_CUT_SHORT)
            count, offset = int(counter.unpack_from(body, offset)[0]), offset + counter.size
        found.extend((offset, count))
        offset += count * size
        if count < 0 or offset > len(body):
            raise ValueError(_CUT_SHORT)
    return np.reshape(found, (rows, len(layout), 2)).transpose(2, 0, 1)
