"""A glTF file's raw content: its document, buffers, accessors and images."""

import base64
import struct
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np

from nameframe_core.base.documents import read_bytes
from nameframe_core.base.errors import InputError
from nameframe_core.base.hashing import hash_bytes, hash_value
from nameframe_core.world.models.draco import decode_draco
from nameframe_core.world.models.gltf.document import IndexedList, parse_document
from nameframe_core.world.models.gltf.extensions import check_fallback, check_required, not_drawn
from nameframe_core.world.models.images import TextureDecoder

_COMPONENTS = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
_WIDTHS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4, "MAT4": 16}
LARGEST = 1e15


class GltfFile:
    def __init__(self, path: Path, data: bytes | None = None) -> None:
        self.path = path
        data = data or read_bytes(path)
        self._decoded: dict[int, np.ndarray] = {}  # by accessor, of the latest Draco primitive
        self._hashes = [hash_bytes(data)]
        self.document, self._binary = parse_document(data)
        self._decoder = TextureDecoder(path)
        self._images: dict[int, np.ndarray] = {}
        self.extra_hashes: list[str] = []  # see Model.extra_hash
        self.not_drawn = not_drawn(self.document.extensionsUsed)
        if (version := str((self.document.asset or {}).get("minVersion", "2.0"))) > "2.0":
            raise InputError(f"{path} needs glTF {version:.9}. Export it again as glTF 2.0.")
        check_required(path, self.document.extensionsRequired)
        self._buffers = IndexedList(
            memoryview(self._load(buffer.uri) if buffer.uri else self._embedded(number))
            for number, buffer in enumerate(self.document.buffers)
        )

    @property
    def content_hash(self) -> str:
        """Of the file and of each file beside it that has been read."""
        return hash_value(self._hashes)

    def _embedded(self, number: int) -> bytes:
        check_fallback(self.path, self.document.buffers[number].extensions)
        return self._binary if number == 0 else b""

    def _load(self, uri: str, extra: bool = False) -> bytes:
        if uri.startswith("data:"):
            return base64.b64decode(uri.partition(",")[2])
        name = unquote(uri).replace("\\", "/")
        if "://" in name or name.startswith("//"):  # which Windows would fetch from that host
            raise InputError(f"{self.path} names the URL {uri}. Put that file beside the model.")
        sibling = self.path.parent / name
        if not sibling.is_file():
            raise InputError(f"{self.path} needs {sibling}, which does not exist.")
        data = read_bytes(sibling)
        (self.extra_hashes if extra else self._hashes).append(hash_bytes(data))
        return data

    def _view(self, index: int) -> memoryview:
        view = self.document.bufferViews[index]
        if min(view.byteOffset, view.byteLength, view.byteStride) < 0:
            raise ValueError(f"buffer view {index} has a negative offset, length or stride")
        return self._buffers[view.buffer][view.byteOffset :][: view.byteLength]

    def _rows(self, place: Any, component: int, count: int, width: int) -> np.ndarray:
        kind = np.dtype(_COMPONENTS[component])
        stride = self.document.bufferViews[place.bufferView].byteStride or kind.itemsize * width
        if stride < kind.itemsize * width or place.byteOffset < 0:
            raise ValueError(f"an accessor does not fit buffer view {place.bufferView}")
        strides = stride, kind.itemsize
        view = self._view(place.bufferView)
        return np.ndarray((count, width), kind, view, place.byteOffset, strides).copy()

    def shape(self, index: int) -> tuple[int, int]:
        """The rows and columns of an accessor, which is not read."""
        accessor = self.document.accessors[index]
        if accessor.count < 0:
            raise ValueError(f"accessor {index} has a negative count")
        return accessor.count, _WIDTHS[accessor.type]

    def decompress(self, primitive: Any, draco: dict[str, Any]) -> np.ndarray:
        """Make a Draco primitive's attributes readable as accessors, and give its faces."""
        mesh = decode_draco(bytes(self._view(draco["bufferView"])), self.path)
        self._decoded = {}
        for name, unique_id in draco["attributes"].items():
            if (index := primitive.attributes.get(name)) is not None:
                accessor = self.document.accessors[index]
                rows = mesh.get_attribute_by_unique_id(unique_id)["data"]
                rows = rows.reshape(len(mesh.points), _WIDTHS[accessor.type])
                self._decoded[index] = rows.astype(_COMPONENTS[accessor.componentType])
        return np.asarray(mesh.faces, np.int64)

    def accessor(self, index: int) -> np.ndarray:
        """A row per element. Normalised integers come as floats."""
        accessor = self.document.accessors[index]
        component, width = accessor.componentType, _WIDTHS[accessor.type]
        if index in self._decoded:
            rows = self._decoded[index].copy()
        elif accessor.bufferView is None:
            rows = np.zeros((accessor.count, width), _COMPONENTS[component])
        else:
            rows = self._rows(accessor, component, accessor.count, width)
        if sparse := accessor.sparse:
            places = self._rows(sparse.indices, sparse.indices.componentType, sparse.count, 1)
            rows[places[:, 0]] = self._rows(sparse.values, component, sparse.count, width)
        if accessor.normalized:
            return np.maximum(rows / np.iinfo(rows.dtype).max, -1)
        return rows

    def image(self, index: int, extra: bool = False) -> np.ndarray:
        image = self.document.images[index]
        data = self._load(image.uri, extra) if image.uri else self._view(image.bufferView)
        if index not in self._images:
            self._images[index] = self._decoder.rgba(data, f"image {index}")
        return self._images[index]


# What a damaged file raises on its way through the reader and numpy.
PARSE_ERRORS = (
    ValueError,
    TypeError,
    LookupError,
    AttributeError,
    ArithmeticError,
    struct.error,
    OSError,
    RecursionError,
)


def finite(values: Any, what: str) -> np.ndarray:
    """The values as floats, if they are of a size that poses and images can be made from."""
    numbers = np.array(values, float)
    if not (abs(numbers) < LARGEST).all():
        raise ValueError(f"{what} has a value that is too large, or is no number")
    return numbers
