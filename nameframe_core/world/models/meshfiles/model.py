"""A PLY, OBJ or STL file as a Model of one piece."""

from pathlib import Path

import numpy as np

from nameframe_core.base import limits
from nameframe_core.base.documents import read_bytes
from nameframe_core.base.errors import InputError
from nameframe_core.base.hashing import hash_bytes, hash_value
from nameframe_core.world.models.meshes import join_meshes
from nameframe_core.world.models.meshfiles.beside import Beside
from nameframe_core.world.models.meshfiles.obj import read_obj
from nameframe_core.world.models.meshfiles.ply import read_ply
from nameframe_core.world.models.meshfiles.stl import read_stl
from nameframe_core.world.models.model import UP_AXES, Model, Node, Part, too_many_triangles

_READERS = {"ply": read_ply, "obj": read_obj, "stl": read_stl}


def read_mesh_file(path: Path) -> Model:
    data, beside, kind = read_bytes(path), Beside(path), path.suffix.lower()[1:]
    try:
        with np.errstate(all="ignore"):
            surfaces = [found for found in _READERS[kind](data, beside) if len(found.corners)]
            if sum(len(found.corners) for found in surfaces) > 3 * limits.TRIANGLES_PER_MODEL:
                raise too_many_triangles(path)
            parts = [surface.mesh() for surface in surfaces]
    except (InputError, MemoryError, ImportError):
        raise
    except Exception as error:  # a damaged file raises every kind
        reason = " ".join(str(error).split())[:100]
        raise InputError(
            f"{path} is not valid {kind.upper()} ({reason}). Export it again."
        ) from None
    if not parts:
        raise InputError(f"{path} holds no triangles. Export it as a mesh, not as points.")
    if not any(part.normals.any() for part in parts):
        raise InputError(f"{path} has no surface: none of its triangles has an area.")
    rest = {"matrix": np.eye(4), "weights": np.zeros(0)}
    part = Part(0, join_meshes(parts), None, np.zeros(0))
    to_actor = UP_AXES["y" if kind == "obj" else "z"]
    content_hash = hash_value([hash_bytes(data), *sorted(beside.hashes)])
    return Model({0: Node("model", None, rest)}, (part,), (), to_actor, content_hash)
