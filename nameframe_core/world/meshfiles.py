"""PLY, OBJ and STL files, read by trimesh and gathered into a Model of one piece."""

import codecs
import io
from pathlib import Path
from typing import Any

import numpy as np
import trimesh
from PIL import Image

from nameframe_core.base import limits
from nameframe_core.base.documents import read_bytes
from nameframe_core.base.errors import InputError
from nameframe_core.base.hashing import hash_bytes, hash_value
from nameframe_core.dump.colors import srgb_to_linear
from nameframe_core.world.gltf.file import too_many_triangles
from nameframe_core.world.light import to_rgb
from nameframe_core.world.meshes import Material, Mesh, Texture, join_meshes
from nameframe_core.world.models import UP_AXES, Model, Node, Part

_BARE = Material((0.8, 0.8, 0.8))
_CREASE_COS = 0.8  # faces that meet more sharply than this keep their edge


class _Beside(trimesh.resolvers.Resolver):
    """Gives the files that a model names. trimesh passes over one that fails, so it is noted."""

    def __init__(self, model: Path) -> None:
        self._model = model
        self.hashes: list[str] = []
        self.problems: list[str] = []

    def get(self, key: str) -> bytes:
        name, folder = key.strip().strip('"').replace("\\", "/"), self._model.parent
        # Exporters write the path of their own machine, in its own letter case.
        alike = (p for p in folder.iterdir() if p.name.lower() == Path(name).name.lower())
        path = folder / name if (folder / name).is_file() else next(alike, None)
        if path is None:
            self.problems.append(f"needs {name}, which is not beside it. Put that file there.")
            raise FileNotFoundError(name)
        data = read_bytes(path)
        self.hashes.append(hash_bytes(data))
        if path.suffix.lower() != ".mtl":
            try:
                Image.open(io.BytesIO(data)).load()
            except (OSError, Image.DecompressionBombError):
                self.problems.append(f"needs {path}, which cannot be read. Use PNG or JPEG.")
        return _as_text(data) if path.suffix.lower() == ".mtl" else data

    def write(self, name: str, data: Any) -> None:
        raise NotImplementedError

    def namespaced(self, namespace: str) -> "_Beside":
        return self

    def keys(self) -> list[str]:
        return []


def _as_text(data: bytes) -> bytes:
    return data.decode("utf-8-sig", "replace").encode()


def read_mesh_file(path: Path) -> Model:
    data, beside, kind = read_bytes(path), _Beside(path), path.suffix.lower()[1:]
    content = io.BytesIO(_as_text(data) if kind == "obj" else data.removeprefix(codecs.BOM_UTF8))
    try:
        with np.errstate(all="ignore"):
            scene = trimesh.load_scene(content, kind, beside, process=False)
            found: list[Any] = [part for part in scene.dump() if len(getattr(part, "faces", ()))]
            if sum(len(part.faces) for part in found) > limits.TRIANGLES_PER_MODEL:
                raise too_many_triangles(path)
            parts = [_mesh(part) for part in found]
    except InputError:
        raise
    except Exception as error:  # trimesh raises every kind for a damaged file
        reason = " ".join(str(error).split())[:100]
        raise InputError(
            f"{path} is not valid {kind.upper()} ({reason}). Export it again."
        ) from None
    if beside.problems:
        raise InputError(f"{path} {beside.problems[0]}")
    if not parts:
        raise InputError(f"{path} holds no triangles. Export it as a mesh, not as points.")
    rest = {"matrix": np.eye(4), "weights": np.zeros(0)}
    part = Part(0, join_meshes(parts), None, np.zeros(0))
    to_actor = UP_AXES["y" if kind == "obj" else "z"]
    content_hash = hash_value([hash_bytes(data), *sorted(beside.hashes)])
    return Model({0: Node("model", None, rest)}, (part,), (), to_actor, content_hash)


def _mesh(source: Any) -> Mesh:
    """Each triangle gets corners of its own, so that it can have its own colour and edges."""
    faces, visual = np.asarray(source.faces), source.visual
    if len(faces) < source.metadata.get("_ply_raw", {}).get("face", {}).get("length", 0):
        raise ValueError("it has fewer faces than its header says, so it is cut short")
    if not 0 <= faces.min() <= faces.max() < len(source.vertices):
        raise ValueError("a triangle names a vertex that does not exist")
    corners = np.asarray(source.vertices, np.float32)[faces].reshape(-1, 3)
    if not np.isfinite(corners).all():
        raise ValueError("a vertex is not a finite number")
    colors, uv, material = np.ones_like(corners), np.zeros((len(corners), 2)), _BARE
    if visual.kind == "texture":
        has_uv = visual.uv is not None and len(visual.uv) == len(source.vertices)
        material = _material(visual.material, has_uv)
        if has_uv:
            uv = np.nan_to_num(visual.uv[faces].reshape(-1, 2)) * (1, -1) + (0, 1)
    elif visual.kind:
        by_vertex = visual.kind == "vertex"
        rgba = visual.vertex_colors[faces] if by_vertex else visual.face_colors.repeat(3, axis=0)
        colors = srgb_to_linear(rgba.reshape(-1, 4)[:, :3] / 255).astype(np.float32)
        material = Material()
    numbers = np.arange(len(corners)).reshape(-1, 3)
    first = np.zeros(len(faces), np.int32)
    return Mesh(corners, _normals(corners), uv, colors, numbers, first, (material,))


def _normals(corners: np.ndarray) -> np.ndarray:
    """Smooth over a curved surface, and flat at a crease."""
    welded = trimesh.Trimesh(corners, np.arange(len(corners)).reshape(-1, 3), process=False)
    welded.apply_scale(1 / (welded.scale or 1))
    welded.merge_vertices()
    flat, around = welded.face_normals.repeat(3, axis=0), welded.faces.ravel()
    weighted = flat * np.nan_to_num(welded.face_angles).reshape(-1, 1)
    smooth = np.stack([np.bincount(around, part) for part in weighted.T], axis=1)[around]
    smooth /= np.maximum(np.linalg.norm(smooth, axis=1, keepdims=True), 1e-30)
    gentle = (smooth * flat).sum(axis=1, keepdims=True) > _CREASE_COS
    return np.where(gentle, smooth, flat).astype(np.float32)


def _material(source: Any, has_uv: bool) -> Material:
    """From an MTL entry. `Pr` and `Pm` are its roughness and how metallic it is."""
    given = getattr(source, "kwargs", {})

    def number(key: str, default: float) -> float:
        return float(np.ravel(given.get(key, default))[0])

    image = getattr(source, "image", None) if has_uv else None
    if image is not None and not image.format:  # the stand-in that trimesh makes for none
        image = None
    color = np.resize(np.array(given.get("kd", _BARE.color), float), 3).clip(0, 1)
    return Material(
        color=(1.0, 1.0, 1.0) if image else to_rgb(color),
        roughness=min(number("pr", (2 / (max(number("ns", 13), 0) + 2)) ** 0.25), 1),
        metallic=min(number("pm", 0), 1),
        color_texture=Texture(np.asarray(image.convert("RGBA"))) if image else None,
    )
