"""The JSON of a glTF or GLB file, as far as it is read.

pygltflib does not serve: it takes ten seconds over a character with many clips, has the wrong types
for attributes, morph targets and a node's weights, and brings six more packages.
"""

import json
import struct
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from nameframe_core.base.documents import dotted
from nameframe_core.base.files import decode_text

_Floats = tuple[float, ...]


class _Object(BaseModel, defer_build=True):
    """A field that glTF requires may be absent, until something reads it."""

    name: str | None = None
    extensions: dict[str, Any] = Field(default_factory=dict)


class _Data(_Object):
    """Of a buffer, an image, or a sparse accessor's indices or values."""

    uri: str | None = None
    bufferView: int | None = None
    byteOffset: int = 0
    componentType: int | None = None


class _Sparse(_Object):
    count: int | None = None
    indices: _Data | None = None
    values: _Data | None = None


class _Accessor(_Data):
    count: int | None = None
    type: str | None = None
    normalized: bool = False
    sparse: _Sparse | None = None


class _BufferView(_Object):
    buffer: int | None = None
    byteOffset: int = 0
    byteLength: int | None = None
    byteStride: int = 0


class _Primitive(_Object):
    attributes: dict[str, int] = Field(default_factory=dict)
    targets: tuple[dict[str, int], ...] = ()
    indices: int | None = None
    material: int | None = None
    mode: int = 4  # triangles


class _Mesh(_Object):
    primitives: tuple[_Primitive, ...] = ()
    weights: _Floats = ()


class _Node(_Object):
    children: tuple[int, ...] = ()
    mesh: int | None = None
    skin: int | None = None
    translation: _Floats = ()
    rotation: _Floats = ()
    scale: _Floats = ()
    matrix: _Floats = ()
    weights: _Floats = ()


class _Scene(_Object):
    nodes: tuple[int, ...] = ()


class _Skin(_Object):
    joints: tuple[int, ...] = ()
    inverseBindMatrices: int | None = None


class _Sampler(_Object):
    magFilter: int | None = None
    minFilter: int | None = None
    wrapS: int | None = None
    wrapT: int | None = None


class _Texture(_Object):
    sampler: int | None = None
    source: int | None = None


class _TextureInfo(_Object):
    index: int | None = None
    texCoord: int = 0


class _Pbr(_Object):
    baseColorFactor: _Floats = (1.0, 1.0, 1.0, 1.0)
    metallicFactor: float = 1.0
    roughnessFactor: float = 1.0
    baseColorTexture: _TextureInfo | None = None
    metallicRoughnessTexture: _TextureInfo | None = None


class _Material(_Object):
    pbrMetallicRoughness: _Pbr | None = None
    normalTexture: Any = None
    occlusionTexture: Any = None
    emissiveTexture: _TextureInfo | None = None
    emissiveFactor: _Floats = ()
    alphaMode: str = "OPAQUE"
    alphaCutoff: float = 0.5
    doubleSided: bool = False


class _Target(_Object):
    node: int | None = None
    path: str | None = None


class _Channel(_Object):
    sampler: int | None = None
    target: _Target | None = None


class _KeyFrames(_Object):
    input: int | None = None
    output: int | None = None
    interpolation: str = "LINEAR"


class _Animation(_Object):
    channels: tuple[_Channel, ...] = ()
    samplers: tuple[_KeyFrames, ...] = ()


class _Document(_Object):
    asset: Any = None
    extensionsUsed: tuple[str, ...] = ()
    extensionsRequired: tuple[str, ...] = ()
    scene: int | None = None
    scenes: tuple[_Scene, ...] = ()
    nodes: tuple[_Node, ...] = ()
    meshes: tuple[_Mesh, ...] = ()
    skins: tuple[_Skin, ...] = ()
    animations: tuple[_Animation, ...] = ()
    materials: tuple[_Material, ...] = ()
    textures: tuple[_Texture, ...] = ()
    samplers: tuple[_Sampler, ...] = ()
    images: tuple[_Data, ...] = ()
    accessors: tuple[_Accessor, ...] = ()
    bufferViews: tuple[_BufferView, ...] = ()
    buffers: tuple[_Data, ...] = ()


class IndexedList(list[Any]):
    """To Python, -1 is the last item. In glTF it is a mistake."""

    def __getitem__(self, index: Any) -> Any:
        if index < 0:
            raise IndexError(f"{index} is not an index")
        return super().__getitem__(index)


def parse_document(data: bytes) -> tuple[Any, bytes]:
    """The document, and a GLB file's binary chunk."""
    chunks = _chunks(data) if data[:4] == b"glTF" else {b"JSON": data}
    content = json.loads(decode_text(chunks.get(b"JSON", b"")), object_hook=_cleaned)
    try:
        document = _Document.model_validate(content)
    except ValidationError as error:
        first = error.errors()[0]
        raise ValueError(f"{dotted(first['loc']) or 'its JSON'}: {first['msg']}") from None
    lists = {name: IndexedList(value) for name, value in document if isinstance(value, tuple)}
    return document.model_copy(update=lists), chunks.get(b"BIN\0", b"")


def _chunks(glb: bytes) -> dict[bytes, bytes]:
    chunks, start, (end,) = {}, 12, struct.unpack_from("<I", glb, 8)
    while start < end:
        length, kind = struct.unpack_from("<I4s", glb, start)
        chunks[kind] = glb[start + 8 : start + 8 + length]
        start += 8 + length
    return chunks


def _cleaned(fields: dict[str, Any]) -> dict[str, Any]:
    """One JSON object, in which null counts as left out, and any name becomes valid text."""
    if name := fields.pop("name", None):
        fields["name"] = str(name).encode(errors="replace").decode()
    return {key: value for key, value in fields.items() if value is not None and key != "extras"}
