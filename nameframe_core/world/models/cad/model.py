"""A STEP or IGES file as a Model: in metres, in the file's own axes, with its parts and colours."""

import subprocess
import sys
from dataclasses import replace
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from nameframe_core.base.cache import cached
from nameframe_core.base.documents import read_bytes
from nameframe_core.base.errors import InputError
from nameframe_core.base.extras import import_extra
from nameframe_core.base.hashing import hash_bytes, hash_value
from nameframe_core.world.models.cad import tessellate
from nameframe_core.world.models.gltf.model import read_gltf
from nameframe_core.world.models.meshes import Material
from nameframe_core.world.models.model import UP_AXES, Model, Node, Part

KINDS = {".step": "step", ".stp": "step", ".iges": "iges", ".igs": "iges"}
_VERSION = 1  # of the tessellation
_LONGEST_S = 600
_UNCOLORED = (0.8, 0.8, 0.8)
_ROOT = -1


def read_cad(path: Path) -> Model:
    data, kind = read_bytes(path), KINDS[path.suffix.lower()]
    try:
        release = version("cascadio")
    except PackageNotFoundError:
        release = import_extra("cascadio", "cad", str(path)).__version__
    content_hash = hash_value([hash_bytes(data), _VERSION])
    glb = cached("cad", [content_hash, kind, release], lambda: _tessellated(path, data, kind))
    model = read_gltf(path, data=glb)
    unit_m = 1.0 if kind == "step" else 0.001
    root = {"matrix": np.diag([unit_m, unit_m, unit_m, 1]), "weights": np.zeros(0)}
    nodes = {_ROOT: Node(path.stem, None, root)} | {
        index: replace(node, parent=_ROOT) if node.parent is None else node
        for index, node in model.nodes.items()
    }
    return Model(nodes, tuple(map(_painted, model.parts)), (), UP_AXES["z"], content_hash)


def _painted(part: Part) -> Part:
    """The file gives only a colour, where glTF's defaults would add rough metal."""
    colors = (_UNCOLORED if m.color == (1, 1, 1) else m.color for m in part.mesh.materials)
    materials = tuple(Material(color, roughness=0.5) for color in colors)
    return replace(part, mesh=replace(part.mesh, materials=materials))


def _tessellated(path: Path, data: bytes, kind: str) -> bytes:
    with TemporaryDirectory(prefix="nameframe-") as folder:
        source, target = Path(folder, "in"), Path(folder, "out")
        source.write_bytes(data.removeprefix(b"\xef\xbb\xbf"))
        command = [sys.executable, "-P", tessellate.__file__, kind, str(source), str(target)]
        try:
            subprocess.run(command, capture_output=True, timeout=_LONGEST_S, check=False)
        except subprocess.TimeoutExpired:
            raise InputError(
                f"{path} was not tessellated in {_LONGEST_S // 60} minutes. Export fewer parts, or "
                "export it as glTF or STL."
            ) from None
        if not (target.exists() and target.stat().st_size):
            raise InputError(
                f"{path} is not valid {kind.upper()}, or holds no surfaces. Export it again, with "
                "its solids."
            )
        return target.read_bytes()
