"""A PLY, OBJ, STL or Draco file as a Model of one piece."""

from pathlib import Path

import numpy as np

from nameframe_core.base import limits
from nameframe_core.base.documents import read_bytes
from nameframe_core.base.errors import InputError
from nameframe_core.base.hashing import hash_bytes, hash_value
from nameframe_core.world.models.meshes import join_meshes
from nameframe_core.world.models.meshfiles.drc import read_drc
from nameframe_core.world.models.meshfiles.obj import read_obj
from nameframe_core.world.models.meshfiles.ply import read_ply
from nameframe_core.world.models.meshfiles.resolver import AssetResolver
from nameframe_core.world.models.meshfiles.stl import read_stl
from nameframe_core.world.models.meshfiles.surface import Surface
from nameframe_core.world.models.model import UP_AXES, Model, Node, Part, too_many_triangles

_READERS = {"ply": read_ply, "obj": read_obj, "stl": read_stl, "drc": read_drc}


def read_mesh_file(path: Path) -> Model:
    data, files, kind = read_bytes(path), AssetResolver(path), path.suffix.lower()[1:]
    try:
        with np.errstate(all="ignore"):
            surfaces = [found for found in _READERS[kind](data, files) if len(found.corners)]
            if sum(len(found.corners) for found in surfaces) > 3 * limits.TRIANGLES_PER_MODEL:
                raise too_many_triangles(path)
            origin = _origin(surfaces)
            parts = [mesh for found in surfaces if len((mesh := found.mesh(origin)).faces)]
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
    content_hash = hash_value([hash_bytes(data), *sorted(files.hashes)])
    return Model(
        {0: Node("model", None, rest)},
        (part,),
        (),
        to_actor,
        content_hash,
        not_drawn=tuple(sorted(files.not_drawn)),
        extra_hash=hash_value(sorted(files.extra_hashes)) if files.extra_hashes else None,
        origin=tuple(origin.tolist()),
    )


def _origin(surfaces: list[Surface]) -> np.ndarray:
    """Zero, unless the model lies so far out, as a georeferenced scan does, that 32-bit floats
    would change its shape. A pose in the model's own frame takes the move back.
    """
    ends = [end for s in surfaces for end in (s.corners.min(axis=0), s.corners.max(axis=0))]
    if ends and abs(ends[0]).max() > 100 * np.ptp(ends, axis=0).max():
        return np.min(ends, axis=0)
    return np.zeros(3)
