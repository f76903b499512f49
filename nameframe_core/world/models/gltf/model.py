"""glTF nodes, meshes, skins and animations, gathered into a Model."""

import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from nameframe_core.base import limits
from nameframe_core.base.errors import InputError
from nameframe_core.world.environment.light import Lamp
from nameframe_core.world.models.gltf.file import DAMAGE, LARGEST, GltfFile, sound
from nameframe_core.world.models.gltf.materials import Materials, texture_coordinates
from nameframe_core.world.models.meshes import Mesh
from nameframe_core.world.models.model import (
    UP_AXES,
    Channel,
    Clip,
    Model,
    Node,
    Part,
    Skin,
    too_many_triangles,
)

_LIGHTS = "KHR_lights_punctual"
_CANDELA = 90.0  # in a unit of a lamp's colour, so that 3,000 is like a street lamp
_TRIANGLES, _STRIP, _FAN = 4, 5, 6
_NUMBERS_PER_VERTEX = 11  # its place, normal, colour and texture coordinates
_KEY_WIDTHS = {"translation": 3, "rotation": 4, "scale": 3}
_ROWS_PER_KEY = {"LINEAR": 1, "STEP": 1, "CUBICSPLINE": 3}


def read_gltf(path: Path) -> Model:
    try:
        with np.errstate(invalid="raise", divide="raise", over="raise"):
            file = GltfFile(path)
            nodes = _nodes(file.document)
            _check_limits(file, nodes)
            parts = tuple(_parts(file, nodes))
            if not parts:
                raise InputError(f"{path} holds no triangles. Export it with its meshes.")
            clips = tuple(_clip(file, n, nodes) for n in range(len(file.document.animations)))
            lamps = tuple(_lamps(file.document, nodes))
            model = Model(nodes, parts, clips, UP_AXES["y"], file.content_hash, lamps)
            sound(model.rest.mesh.bounds, "a vertex")
    except DAMAGE as error:
        reason = " ".join(str(error).split())[:100]
        raise InputError(f"{path} is not valid glTF 2.0 ({reason}). Export it again.") from None
    return model


def _nodes(document: Any) -> dict[int, Node]:
    if document.scenes:
        roots = document.scenes[document.scene or 0].nodes
    else:
        children = {child for node in document.nodes for child in node.children}
        roots = [index for index in range(len(document.nodes)) if index not in children]
    nodes: dict[int, Node] = {}
    waiting: list[tuple[int, int | None]] = [(root, None) for root in roots]
    for index, parent in waiting:
        if index in nodes:
            raise ValueError(f"node {index} has two parents")
        node = document.nodes[index]
        mesh = None if node.mesh is None else document.meshes[node.mesh]
        properties = {
            "translation": np.array(node.translation or (0, 0, 0), float),
            "rotation": np.array(node.rotation or (0, 0, 0, 1), float),
            "scale": np.array(node.scale or (1, 1, 1), float),
            "weights": np.array(getattr(mesh, "weights", None) or (), float),
        }
        if node.matrix:
            properties["matrix"] = np.array(node.matrix, float).reshape(4, 4).T
        for values in properties.values():
            sound(values, f"node {index}")
        nodes[index] = Node(node.name or f"node{index}", parent, properties)
        waiting += [(child, index) for child in node.children]
    return nodes


def _primitives(document: Any, nodes: dict[int, Node]) -> Iterator[tuple[int, Any, dict[str, int]]]:
    """Each use of a primitive that has vertices: its node, itself and its attributes."""
    for index in nodes:
        mesh = document.nodes[index].mesh
        for primitive in () if mesh is None else document.meshes[mesh].primitives:
            if "POSITION" in primitive.attributes:
                yield index, primitive, primitive.attributes


def _check_limits(file: GltfFile, nodes: dict[int, Node]) -> None:
    """From the stated counts, since a small file can state any, and use each many times."""

    def size(accessors: Iterable[int | None]) -> int:
        return sum(math.prod(file.shape(n)) for n in accessors if n is not None)

    document, triangles, numbers = file.document, 0, 0
    for index, primitive, attributes in _primitives(document, nodes):
        vertices = file.shape(attributes["POSITION"])[0]
        corners = vertices if primitive.indices is None else size([primitive.indices])
        if primitive.mode in (_TRIANGLES, _STRIP, _FAN):
            triangles += max(corners - 2, 0) if primitive.mode in (_STRIP, _FAN) else corners // 3
        numbers += corners + max(size(attributes.values()), _NUMBERS_PER_VERTEX * vertices)
        for target in primitive.targets:
            numbers += max(size([target.get("POSITION")]), 3 * vertices)
        if (skin := document.nodes[index].skin) is not None:
            numbers += size([document.skins[skin].inverseBindMatrices])
    for animation in document.animations:
        samplers = (animation.samplers[channel.sampler] for channel in animation.channels)
        numbers += size(n for sampler in samplers for n in (sampler.input, sampler.output))
    if triangles > limits.TRIANGLES_PER_MODEL:
        raise too_many_triangles(file.path)
    if numbers > limits.NUMBERS_PER_MODEL:
        raise InputError(
            f"{file.path} is over the limit of {limits.NUMBERS_PER_MODEL:,} numbers in its "
            "vertices, morph targets and clips. Decimate it, or export fewer of those."
        )


def _lamps(document: Any, nodes: dict[int, Node]) -> Iterator[tuple[int, Lamp]]:
    """Point and spot lights. The scenario, and not the file, has the sun."""
    for index in nodes:
        if used := document.nodes[index].extensions.get(_LIGHTS):
            light = document.extensions[_LIGHTS]["lights"][used["light"]]
            power = max(float(light.get("intensity", 1)), 0) / _CANDELA
            if light["type"] != "directional" and 0 < power < math.inf:
                what = f"the light of node {index}"
                color = power * sound(light.get("color", (1, 1, 1)), what)
                red, green, blue = map(float, sound(color, what))
                cone = float(sound(light.get("spot", {}).get("outerConeAngle", math.pi / 4), what))
                cone_deg = max(math.degrees(cone), 1) if light["type"] == "spot" else 180
                reach_m = min(abs(float(light.get("range") or 8 * math.sqrt(power))), 1000)
                sound(reach_m, what)
                yield index, Lamp((0, 0, 0), (0, 0, -1), (red, green, blue), cone_deg, reach_m)


def _parts(file: GltfFile, nodes: dict[int, Node]) -> Iterator[Part]:
    materials = Materials(file)
    for index, primitive, attributes in _primitives(file.document, nodes):
        node, mesh = file.document.nodes[index], _mesh(file, primitive, attributes, materials)
        if len(mesh.faces):
            skinned = node.skin is not None and "JOINTS_0" in attributes
            skin = _skin(file, node.skin, attributes) if skinned else None
            morphs = [
                file.accessor(t["POSITION"]) if "POSITION" in t else 0 * mesh.vertices
                for t in primitive.targets
            ]
            for offsets in morphs:
                if sound(offsets, f"a morph target of node {index}").shape != mesh.vertices.shape:
                    raise ValueError(f"a morph target of node {index} does not fit its mesh")
            yield Part(index, mesh, skin, np.array(morphs))


def _mesh(file: GltfFile, primitive: Any, attributes: dict[str, int], materials: Materials) -> Mesh:
    vertices = file.accessor(attributes["POSITION"]).astype(np.float32)
    count = len(vertices)
    order = np.arange(count) if primitive.indices is None else file.accessor(primitive.indices)
    faces = _faces(order.ravel().astype(np.int64), primitive.mode)
    material, reference = materials.read(primitive.material)
    uv = texture_coordinates(file, attributes, reference)

    def per_vertex(name: str, default: float) -> np.ndarray:
        if name not in attributes:
            return np.full((count, 3), default, np.float32)
        values = file.accessor(attributes[name])[:, :3].reshape(count, 3).astype(np.float32)
        return _mended(values, default)

    if len(faces) and not 0 <= faces.min() <= faces.max() < count:
        raise ValueError("a triangle names a vertex that does not exist")
    return Mesh(
        vertices.reshape(count, 3),
        per_vertex("NORMAL", 0),
        np.zeros((count, 2)) if uv is None else _mended(uv.reshape(count, 2), 0),
        per_vertex("COLOR_0", 1),
        faces,
        np.zeros(len(faces), np.int32),
        (material,),
    )


def _mended(values: np.ndarray, default: float) -> np.ndarray:
    """Exporters leave NaN at degenerate triangles. It spoils only the look, so it is replaced."""
    return np.where(abs(values) < LARGEST, values, default)


def _faces(order: np.ndarray, mode: int) -> np.ndarray:
    if mode == _TRIANGLES:
        return order.reshape(-1, 3)
    if mode not in (_STRIP, _FAN) or len(order) < 3:  # points and lines cover no pixels
        return np.empty((0, 3), np.int64)
    first = order[:-2] if mode == _STRIP else np.full(len(order) - 2, order[0])
    faces = np.stack([first, order[1:-1], order[2:]], axis=1)
    if mode == _STRIP:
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


def _clip(file: GltfFile, number: int, nodes: dict[int, Node]) -> Clip:
    animation = file.document.animations[number]
    name, channels = animation.name or str(number), []
    for channel in animation.channels:
        node, sampler = channel.target.node, animation.samplers[channel.sampler]
        if node in nodes:
            interpolation = sampler.interpolation or "LINEAR"
            times = file.accessor(sampler.input).ravel().astype(float)
            keys = len(times) * _ROWS_PER_KEY[interpolation]
            values = file.accessor(sampler.output).reshape(keys, -1).astype(float)
            channels.append(Channel(node, channel.target.path, times, values, interpolation))
            _check_keys(channels[-1], f"clip {name!r:.40}")
    return Clip(name, tuple(channels))


def _check_keys(channel: Channel, what: str) -> None:
    """Now, and not when a capture comes to that moment of the clip."""
    if (np.diff(sound(channel.times_s, what)) < 0).any():
        raise ValueError(f"the key frames of {what} are out of order")
    width = sound(channel.values, what).shape[1]
    if channel.property == "matrix" or width != _KEY_WIDTHS.get(channel.property, width):
        raise ValueError(f"{what} gives {width} numbers for a {channel.property}")
    keys = channel.values[1::3] if channel.interpolation == "CUBICSPLINE" else channel.values
    if channel.property == "rotation" and not keys.any(axis=1).all():
        raise ValueError(f"{what} has a rotation of four zeros")
