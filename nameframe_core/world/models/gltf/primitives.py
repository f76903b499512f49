"""A glTF primitive as a Part: its triangles, morph targets, skin and instances."""

from dataclasses import replace
from typing import Any

import numpy as np

from nameframe_core.base.errors import InputError
from nameframe_core.dump.camera import quaternion_rotation
from nameframe_core.world.models.alpha import without_cut_faces
from nameframe_core.world.models.gltf.extensions import check_fallback, unsupported
from nameframe_core.world.models.gltf.file import LARGEST, GltfFile, finite
from nameframe_core.world.models.gltf.materials import MappedMaterial, UvMapping
from nameframe_core.world.models.meshes import Mesh
from nameframe_core.world.models.model import Part, Skin, normal_matrices

TRIANGLES, STRIP, FAN = 4, 5, 6
_SPLATS, _DRACO = "KHR_gaussian_splatting", "KHR_draco_mesh_compression"


def instance_attributes(node: Any) -> dict[str, int]:
    return dict(node.extensions.get("EXT_mesh_gpu_instancing", {}).get("attributes", {}))


def read_part(file: GltfFile, index: int, primitive: Any, material: MappedMaterial) -> Part:
    """`index` is that of the node that uses the primitive."""
    node, attributes = file.document.nodes[index], primitive.attributes
    if _SPLATS in primitive.extensions:
        raise unsupported(file.path, _SPLATS)
    faces = None
    if file.document.accessors[attributes["POSITION"]].bufferView is None:
        check_fallback(file.path, primitive.extensions)
        if _DRACO in primitive.extensions:
            faces = file.decompress(primitive, primitive.extensions[_DRACO])
    mesh, what = _mesh(file, primitive, material, faces), f"a morph target of node {index}"

    def offsets(name: str) -> np.ndarray:
        found = np.zeros((len(primitive.targets), *mesh.vertices.shape), np.float32)
        for own, target in zip(found, primitive.targets, strict=True):
            if name in target:
                values = file.accessor(target[name])
                if values.shape != own.shape:
                    raise ValueError(f"{what} does not fit its mesh")
                own[:] = finite(values, what) if name == "POSITION" else _without_nan(values, 0)
        return found

    targeted = {name for target in primitive.targets for name in target}
    if targeted & {"COLOR_0", "TEXCOORD_0", "TEXCOORD_1"}:
        file.not_drawn.add("morphed colours and texture coordinates")
    skinned = node.skin is not None and "JOINTS_0" in attributes and len(mesh.faces)
    skin = _skin(file, node.skin, attributes) if skinned else None
    part = Part(index, mesh, skin, offsets("POSITION"))
    if "NORMAL" in targeted and "NORMAL" in attributes:
        part = replace(part, normal_morphs=offsets("NORMAL"))
    if instances := instance_attributes(node):
        if skin:
            raise InputError(
                f"{file.path}: node {index} has both a skin and instances, for which glTF defines "
                "no result. Export it again without GPU instancing."
            )
        return _instanced(part, *_instances(file, instances, f"an instance of node {index}"))
    return part


def _mesh(file: GltfFile, primitive: Any, mapped: MappedMaterial, faces: np.ndarray | None) -> Mesh:
    """`faces` are those of a primitive that was decompressed."""
    attributes, material = primitive.attributes, mapped.material
    vertices = file.accessor(attributes["POSITION"]).astype(np.float32)
    count = len(vertices)
    if faces is None:
        order = np.arange(count) if primitive.indices is None else file.accessor(primitive.indices)
        faces = _faces(order.ravel().astype(np.int64), primitive.mode)
    if primitive.mode < TRIANGLES:
        file.not_drawn.add("points and lines")
    if len(faces) and not 0 <= faces.min() <= faces.max() < count:
        raise ValueError("a triangle names a vertex that does not exist")

    def per_vertex(name: str, default: float, *widths: int) -> np.ndarray:
        if name not in attributes:
            return np.full((count, widths[0]), default, np.float32)
        values = file.accessor(attributes[name])
        if len(values) != count or values.shape[1] not in widths:
            raise ValueError(f"the {name} of a primitive does not fit its vertices")
        return _without_nan(values.astype(np.float32), default)

    def uv(mapping: UvMapping | None) -> np.ndarray:
        if mapping is None:
            return np.zeros((count, 2))
        if mapping.attribute not in attributes:
            file.not_drawn.add(f"textures on primitives that lack their {mapping.attribute}")
        return _without_nan(mapping.apply(per_vertex(mapping.attribute, 0, 2)), 0)

    colors, alpha = per_vertex("COLOR_0", 1, 3, 4), None
    if material.alpha_cutoff and (colors[:, 3:] < 1).any():
        alpha = colors[:, 3]
    if (normal := mapped.mappings[3]) and normal.attribute not in attributes:
        material = replace(material, normal_texture=None)  # it would have no tangents
    used = [mapping for mapping in mapped.mappings if mapping]
    separate = len(set(used)) > 1
    mesh = Mesh(
        vertices.reshape(count, 3),
        per_vertex("NORMAL", 0, 3, 4)[:, :3],
        uv(used[0] if used else None),
        colors[:, :3],
        faces,
        np.zeros(len(faces), np.int32),
        (replace(material, vertex_alpha=alpha is not None, separate_uv=separate),),
        alpha=alpha,
        other_uv=np.hstack([uv(m) for m in mapped.mappings[1:]]) if separate else None,
    )
    return without_cut_faces(mesh)


def _without_nan(values: np.ndarray, default: float) -> np.ndarray:
    """Exporters leave NaN at degenerate triangles. It spoils only the look, so it is replaced."""
    return np.where(abs(values) < LARGEST, values, default)


def _faces(order: np.ndarray, mode: int) -> np.ndarray:
    if mode == TRIANGLES:
        return order.reshape(-1, 3)
    if not 0 <= mode <= FAN:
        raise ValueError(f"{mode} is no primitive mode")
    if mode < TRIANGLES or len(order) < 3:  # points and lines have no area
        return np.empty((0, 3), np.int64)
    first = order[:-2] if mode == STRIP else np.full(len(order) - 2, order[0])
    faces = np.stack([first, order[1:-1], order[2:]], axis=1)
    if mode == STRIP:
        faces[1::2] = faces[1::2, ::-1]  # so that all wind the same way
    return faces


def _skin(file: GltfFile, index: int, attributes: dict[str, int]) -> Skin:
    skin = file.document.skins[index]
    sets = range(sum(name.startswith("JOINTS_") for name in attributes))
    joints = np.hstack([file.accessor(attributes[f"JOINTS_{n}"]) for n in sets]).astype(int)
    weights = np.hstack([file.accessor(attributes[f"WEIGHTS_{n}"]) for n in sets])
    binds = np.eye(4)[None]
    if skin.inverseBindMatrices is not None:
        binds = file.accessor(skin.inverseBindMatrices).reshape(-1, 4, 4).transpose(0, 2, 1)
    weights = weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-30)
    return Skin(skin.joints, binds[: len(skin.joints)], joints, weights)


def _instances(file: GltfFile, given: dict[str, int], what: str) -> tuple[np.ndarray, np.ndarray]:
    """The matrix (n x 3 x 3) and the translation (n x 3) of each instance."""
    counts = {file.shape(accessor)[0] for accessor in given.values()}
    if len(counts) > 1:
        raise ValueError(f"{what} lacks an attribute that others have")
    [count] = counts

    def read(name: str, *default: float) -> np.ndarray:
        values = file.accessor(given[name]) if name in given else np.tile(default, (count, 1))
        return finite(values, what).reshape(count, len(default))

    if any(name.startswith("_COLOR") for name in given):
        file.not_drawn.add("the colours of instances")
    turns = np.array([quaternion_rotation(xyzw) for xyzw in read("ROTATION", 0, 0, 0, 1)])
    return turns.reshape(-1, 3, 3) * read("SCALE", 1, 1, 1)[:, None], read("TRANSLATION", 0, 0, 0)


def _instanced(part: Part, linear: np.ndarray, translations: np.ndarray) -> Part:
    """One part that holds a copy for each instance, in the axes of its node."""
    mesh, count, for_normals = part.mesh, len(linear), normal_matrices(linear)

    def turned(matrices: np.ndarray, rows: np.ndarray) -> np.ndarray:
        copies = np.einsum("nij,...vj->...nvi", matrices, rows)
        return copies.reshape(*rows.shape[:-2], count * rows.shape[-2], 3)

    def tiled(rows: np.ndarray) -> np.ndarray:
        return np.tile(rows, (count, 1)[: rows.ndim])

    faces = mesh.faces + len(mesh.vertices) * np.arange(count)[:, None, None]
    mirrored = np.linalg.det(linear) < 0
    faces[mirrored] = faces[mirrored, :, ::-1]
    faces = faces[linear.any(axis=(1, 2))].reshape(-1, 3)  # a scale of 0 hides an instance
    mesh = Mesh(
        turned(linear, mesh.vertices) + translations.repeat(len(mesh.vertices), axis=0),
        turned(for_normals, mesh.normals),
        tiled(mesh.uv),
        tiled(mesh.colors),
        faces,
        np.zeros(len(faces), np.int32),
        mesh.materials,
        alpha=None if mesh.alpha is None else tiled(mesh.alpha),
        other_uv=None if mesh.other_uv is None else tiled(mesh.other_uv),
    )
    normal_morphs = None if part.normal_morphs is None else turned(for_normals, part.normal_morphs)
    return Part(part.node, mesh, None, turned(linear, part.morphs), normal_morphs)
