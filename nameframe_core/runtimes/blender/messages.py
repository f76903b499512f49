"""Serialise a snapshot for Blender. Meshes, materials and textures are sent only once."""

import json
from dataclasses import asdict, fields
from itertools import count
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from nameframe_core.runtimes.blender.inside import protocol
from nameframe_core.runtimes.blender.precision import graded, poses
from nameframe_core.world.models.meshes import Material, Mesh, Texture
from nameframe_core.world.snapshot import Snapshot

_IDLE_FRAMES = 16


def _textures(material: Material) -> dict[str, Texture]:
    values = {field.name: getattr(material, field.name) for field in fields(material)}
    return {name: value for name, value in values.items() if isinstance(value, Texture)}


class Requests:
    """Blender keeps a mesh, and what it is made of, until the world drops it or leaves it idle."""

    def __init__(self, folder: Path, settings: dict[str, Any]) -> None:
        self._folder, self._settings = folder, settings
        self._names = map(str, count())
        self._meshes: WeakKeyDictionary[Mesh, str] = WeakKeyDictionary()
        self._frame, self._last_used = 0, WeakKeyDictionary[Mesh, int]()
        self._materials: dict[Material, str] = {}
        self._textures: dict[Texture, str] = {}
        self._held: set[str] = set()  # the names of all that Blender has
        self._new: list[dict[str, Any]] = []
        self._arrays: dict[str, Any] = {}

    def write(self, snapshot: Snapshot) -> None:
        view, bodies = snapshot.view, snapshot.bodies
        assert not view.K[0, 1], "the compiler refuses skew, which Blender's camera cannot have"
        request = {
            "settings": self._settings,
            "bodies": [(b.actor.id, self._mesh(b.mesh), b.tint, b.switches) for b in bodies],
            "new": self._new,
            "forget": self._forget(),
            "size": (view.width, view.height),
            "K": view.K.tolist(),
            "camera_to_world": np.linalg.inv(view.world_to_camera).tolist(),
            "light": asdict(snapshot.light),
            "hdri": snapshot.hdri and str(snapshot.hdri.absolute()),
            "has_backdrop": snapshot.backdrop is not None,
        }
        (self._folder / protocol.REQUEST).write_text(json.dumps(request, default=float))
        np.savez(self._folder / protocol.ARRAYS, poses=poses(snapshot), **self._arrays)
        self._new, self._arrays, self._frame = [], {}, self._frame + 1

    def _send(self, kind: str, values: dict[str, Any], **arrays: np.ndarray) -> str:
        name = next(self._names)
        self._held.add(name)
        self._new.append(values | {"kind": kind, "name": name})
        self._arrays |= {f"{name}.{key}": array for key, array in arrays.items()}
        return name

    def _texture(self, texture: Texture) -> str:
        if texture not in self._textures:
            self._textures[texture] = self._send("image", {"srgb": texture.srgb}, rgba=texture.rgba)
        return self._textures[texture]

    def _material(self, material: Material) -> str:
        if material not in self._materials:
            maps = {
                name: {"image": self._texture(t), "wrap": t.wrap, "nearest": t.nearest}
                for name, t in _textures(material).items()
            }
            self._materials[material] = self._send("material", vars(material) | maps)
        return self._materials[material]

    def _mesh(self, mesh: Mesh) -> str:
        self._last_used[mesh] = self._frame
        original = mesh.rest or mesh.like
        copied = self._mesh(original) if original else None
        if mesh not in self._meshes:
            self._meshes[mesh] = self._send_mesh(mesh, copied)
        return self._meshes[mesh]

    def _send_mesh(self, mesh: Mesh, original: str | None) -> str:
        mesh = graded(mesh) if not mesh.like else mesh
        arrays = {"vertices": mesh.vertices, "normals": mesh.normals}
        if mesh.rest:
            return self._send("pose", {"rest": original}, **arrays)
        materials = {"materials": [self._material(material) for material in mesh.materials]}
        if mesh.like:
            return self._send("variant", {"like": original, **materials})
        a, b, c = mesh.faces.T
        whole = (a != b) & (b != c) & (c != a)  # the others are no valid faces to Blender
        arrays |= {"faces": mesh.faces[whole], "face_materials": mesh.face_materials[whole]}
        optional = {"alpha": mesh.alpha, "other_uv": mesh.other_uv}
        arrays |= {name: array for name, array in optional.items() if array is not None}
        return self._send("mesh", materials, uv=mesh.uv, colors=mesh.colors, **arrays)

    def _forget(self) -> list[str]:
        oldest = self._frame - _IDLE_FRAMES
        meshes = {m: name for m, name in self._meshes.items() if self._last_used[m] >= oldest}
        self._meshes = WeakKeyDictionary(meshes)
        used = {material for mesh in meshes if not mesh.rest for material in mesh.materials}
        self._materials = {material: self._materials[material] for material in used}
        self._textures = {t: self._textures[t] for m in used for t in _textures(m).values()}
        held = {*meshes.values(), *self._materials.values(), *self._textures.values()}
        unused, self._held = self._held - held, held
        return sorted(unused)
