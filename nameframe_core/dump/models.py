"""The meshes that a dump stores, as binary PLY in their files' own axes and units."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from nameframe_core.base.errors import CheckFailed
from nameframe_core.base.hashing import hash_bytes
from nameframe_core.base.outputs import write_atomically
from nameframe_core.dump import records
from nameframe_core.dump.modalities import RESTORE
from nameframe_core.dump.reader import Dump

_FACE = np.dtype([("count", "u1"), ("corners", "<i4", 3)])
_END = b"end_header\n"


def _vertex(kind: str) -> np.dtype:
    place = "<f8" if kind == "double" else "<f4"
    return np.dtype([("place", place, 3), ("normal", "<f4", 3), ("color", "u1", 3)])


@dataclass(frozen=True, eq=False)
class StoredMesh:
    vertices: np.ndarray
    normals: np.ndarray
    colors: np.ndarray  # of each vertex, in 8-bit sRGB
    faces: np.ndarray

    def ply(self) -> bytes:
        """In doubles only if it lies so far from its origin that floats would change its shape."""
        is_far = abs(self.vertices).max() > 100 * np.ptp(self.vertices, axis=0).max()
        kind = "double" if is_far else "float"
        lines = [
            *("ply", "format binary_little_endian 1.0", f"element vertex {len(self.vertices)}"),
            *(f"property {kind} {axis}" for axis in "xyz"),
            *(f"property float n{axis}" for axis in "xyz"),
            *(f"property uchar {channel}" for channel in ("red", "green", "blue")),
            *(f"element face {len(self.faces)}", "property list uchar int vertex_indices", ""),
        ]
        rows, faces = np.empty(len(self.vertices), _vertex(kind)), np.empty(len(self.faces), _FACE)
        rows["place"], rows["normal"], rows["color"] = self.vertices, self.normals, self.colors
        faces["count"], faces["corners"] = 3, self.faces
        return "\n".join(lines).encode() + _END + rows.tobytes() + faces.tobytes()


def model_file(key: str) -> str:
    return f"{records.MODELS}/{key}.ply"


def write_models(dump: Path, files: Mapping[str, bytes]) -> None:
    """Into a dump that is being written, by their keys."""
    for key, data in files.items():
        (dump / records.MODELS).mkdir(exist_ok=True)
        write_atomically(dump / model_file(key), data)


def read_model_file(dump: Dump, key: str) -> bytes:
    """Raises CheckFailed unless it is the file that dump.json names."""
    path = f"{dump.place}/{model_file(key)}"
    try:
        data = dump.layout.read(model_file(key))
    except OSError as error:
        raise CheckFailed(f"{path} cannot be read ({error.strerror}). {RESTORE}") from None
    if hash_bytes(data) != (dump.header.models or {})[key].sha256:
        raise CheckFailed(f"{path} does not match its hash in dump.json. {RESTORE}")
    return data


def read_mesh(dump: Dump, key: str) -> StoredMesh:
    head, _, body = read_model_file(dump, key).partition(_END)
    try:
        count, face_count = map(int, re.findall(rb"element \w+ (\d+)", head))
        rows = np.frombuffer(body, _vertex("double" if b"double" in head else "float"), count)
        faces = np.frombuffer(body, _FACE, face_count, rows.nbytes)["corners"]
    except ValueError:
        problem = f"{dump.place}/{model_file(key)} is not laid out as a dump's models are."
        raise CheckFailed(f"{problem} {RESTORE}") from None
    return StoredMesh(rows["place"].astype(float), rows["normal"], rows["color"], faces)
