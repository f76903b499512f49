"""The JSON of a glTF or GLB file, as pygltflib's classes."""

import json
import warnings
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import pygltflib
from pydantic import TypeAdapter, ValidationError

from nameframe_core.base.documents import dotted
from nameframe_core.base.files import decode_text

# Nothing reads these, and exporters break their types: a NaN in `min` is written as null.
_UNREAD = {"cameras", "extras", "max", "min"}


@dataclass
class _Primitive(pygltflib.Primitive):
    attributes: dict[str, int] = field(default_factory=dict)
    targets: list[dict[str, int]] = field(default_factory=list)


@dataclass
class _Mesh(pygltflib.Mesh):
    primitives: list[_Primitive] = field(default_factory=list)


@dataclass
class _Node(pygltflib.Node):
    weights: list[float] = field(default_factory=list)


@dataclass
class _Material(pygltflib.Material):
    normalTexture: Any = None
    occlusionTexture: Any = None


@dataclass
class _Document(pygltflib.GLTF2):
    asset: Any = None
    materials: list[_Material] = field(default_factory=list)
    nodes: list[_Node] = field(default_factory=list)
    meshes: list[_Mesh] = field(default_factory=list)

    @classmethod
    def from_json(cls, text: str, **_: object) -> "_Document":
        """pygltflib's own decoder takes ten seconds over a character with many clips."""
        try:
            return _decoder().validate_python(json.loads(text, object_hook=_cleaned))
        except ValidationError as error:
            first = error.errors()[0]
            raise ValueError(f"{dotted(first['loc']) or 'its JSON'}: {first['msg']}") from None


class IndexedList(list[Any]):
    """To Python, -1 is the last item. In glTF it is a mistake."""

    def __getitem__(self, index: Any) -> Any:
        if index < 0:
            raise IndexError(f"{index} is not an index")
        return super().__getitem__(index)


def parse_document(data: bytes) -> Any:
    with warnings.catch_warnings(action="ignore"):  # pygltflib warns of chunks that it passes over
        if data[:4] == b"glTF":
            document = _Document.load_from_bytes(data)
        else:
            document = _Document.from_json(decode_text(data))
    for name, value in vars(document).items():
        if isinstance(value, list):
            setattr(document, name, IndexedList(value))
    return document


@cache
def _decoder() -> TypeAdapter[_Document]:
    return TypeAdapter(_Document)


def _cleaned(fields: dict[str, Any]) -> dict[str, Any]:
    """One JSON object, in which null counts as left out, and any name becomes valid text."""
    if name := fields.pop("name", None):
        fields["name"] = str(name).encode(errors="replace").decode()
    return {key: value for key, value in fields.items() if value is not None and key not in _UNREAD}
