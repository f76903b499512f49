"""STL, as text or binary."""

import re

import numpy as np

from nameframe_core.world.models.meshes import Material
from nameframe_core.world.models.meshfiles.resolver import AssetResolver, without_bom
from nameframe_core.world.models.meshfiles.surface import Surface, is_one_grey

_HEADER = 84
_MAX_PADDING = 134  # bytes that are not zeros; any more could be another file, joined on
_FACET = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("color", "<u2")])
_NAME = re.compile(rb"^[ \t]*((?:end ?)?solid)(?!.* facet +normal ).*", re.MULTILINE)
_VERTEX = re.compile(rb"vertex\s+(\S+\s+\S+\s+\S+)")
_UNKNOWN_COUNTS = (0, 2**32 - 1)  # of programs that write the header first, and never go back


def read_stl(data: bytes, files: AssetResolver) -> list[Surface]:
    stated = int.from_bytes(data[_HEADER - 4 : _HEADER], "little")
    held, spare = divmod(len(data) - _HEADER, _FACET.itemsize)
    # Binary files begin with "solid" too, and a solid's name may be padded with zeros.
    is_text = b"\0" not in data.rstrip(b"\0")[_HEADER:] and re.search(rb"(?i)facet", data)
    if (held, spare) != (stated, 0) and is_text:
        return [Surface(_text_corners(data))]
    if held < 0 or (held < stated and (spare or stated not in _UNKNOWN_COUNTS)):
        raise ValueError("it has fewer faces than its header says, so it is cut short")
    padding = data[_HEADER + stated * _FACET.itemsize :]
    if held >= stated and (not padding.strip(b"\0") or (spare and len(padding) < _MAX_PADDING)):
        held = stated
    elif spare:
        raise ValueError("it has more faces than its header says")
    facets = np.frombuffer(data, _FACET, held, _HEADER)
    corners, srgb = facets["corners"].reshape(-1, 3), _colors(data[:_HEADER], facets["color"])
    return [Surface(corners) if srgb is None else Surface(corners, Material(), srgb.repeat(3, 0))]


def _colors(header: bytes, words: np.ndarray) -> np.ndarray | None:
    """Of each facet, in five bits a channel, as Materialise or as VisCAM writes them."""
    srgb, top_bit = (words[:, None] >> (0, 5, 10) & 31) / 31, words[:, None] >> 15
    if whole := re.search(rb"(?s)COLOR=(...)", header):
        srgb = np.where(top_bit, np.frombuffer(whole[1], np.uint8) / 255, srgb)
    else:
        srgb = np.where(top_bit, srgb[:, ::-1], 0.9)
    return None if not len(srgb) or is_one_grey(srgb) else srgb


def _text_corners(data: bytes) -> np.ndarray:
    lines = without_bom(data).lower().replace(b"\r", b"\n")
    text = _NAME.sub(rb"\1", lines).rstrip(b"\0\x1a \t\n")  # a name may hold the word `vertex`
    if not re.search(rb"end ?solid[^\n]*$", text[-300:]):
        raise ValueError("it does not end with `endsolid`, so it is cut short")
    numbers = b" ".join(_VERTEX.findall(text)).replace(b",", b".").replace(b"d", b"e")
    corners = np.fromstring(numbers, sep=" ").reshape(-1, 3)
    if len(corners) != 3 * len(re.findall(rb"end ?loop", text)):
        raise ValueError("a facet does not have three vertices")
    return corners
