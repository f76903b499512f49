"""STL, read by trimesh."""

import codecs
import io
import logging
import re

import trimesh

from nameframe_core.world.models.meshfiles.beside import Beside
from nameframe_core.world.models.meshfiles.surface import Surface

_HEADER, _FACET = 84, 50  # bytes, in a binary file
_NAME = re.compile(rb"^[ \t]*((?:end)?solid).*", re.MULTILINE)

# It logs a traceback for normals such as `1.#QNAN`, which are not used.
logging.getLogger("trimesh").addHandler(logging.NullHandler())


def read_stl(data: bytes, beside: Beside) -> list[Surface]:
    end = _HEADER + _FACET * int.from_bytes(data[_HEADER - 4 : _HEADER], "little")
    if b"\0" not in data[:_HEADER] and end != len(data):
        data = _tidy_text(data)
    elif end > len(data):
        raise ValueError("it has fewer faces than its header says, so it is cut short")
    elif len(data) - end < _HEADER + _FACET:  # some programs pad a file
        data = data[:end]
    else:
        raise ValueError("it has more faces than its header says")
    solids = trimesh.load_scene(io.BytesIO(data), "stl", process=False).geometry.values()
    return [Surface(solid.triangles.reshape(-1, 3)) for solid in solids]


def _tidy_text(data: bytes) -> bytes:
    """Without the solids' names, in which trimesh would find words such as `vertex`."""
    lines = data.removeprefix(codecs.BOM_UTF8).lower().replace(b"\r", b"\n")
    text = _NAME.sub(rb"\1", lines).rstrip(b"\0\x1a \t\n")
    if not text.endswith(b"endsolid"):
        raise ValueError("it does not end with `endsolid`, so it is cut short")
    if text.count(b"vertex") != 3 * text.count(b"endloop"):
        raise ValueError("a facet does not have three vertices")
    return text
