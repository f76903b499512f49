"""glTF nodes, meshes, skins and animations, gathered into a Model."""

import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from nameframe_core.base import limits
from nameframe_core.base.errors import InputError, suggest
from nameframe_core.base.hashing import hash_value
from nameframe_core.world.environment.light import Lamp
from nameframe_core.world.models.gltf.clips import read_clip
from nameframe_core.world.models.gltf.file import PARSE_ERRORS, GltfFile, finite
from nameframe_core.world.models.gltf.materials import Materials
from nameframe_core.world.models.gltf.primitives import (
    FAN,
    STRIP,
    TRIANGLES,
    instance_attributes,
    read_part,
)
from nameframe_core.world.models.model import (
    UP_AXES,
    Model,
    Node,
    Part,
    too_many_triangles,
    visible_nodes,
)

_LIGHTS, _VARIANTS = "KHR_lights_punctual", "KHR_materials_variants"
_CANDELA = 90.0  # in a unit of a lamp's colour, so that 3,000 is like a street lamp
_FARTHEST = 1e5  # times its length: there, 32-bit floats are a hundredth of that apart
_NUMBERS_PER_VERTEX = 11  # its place, normal, colour and texture coordinates


def read_gltf(path: Path, variant: str | None = None, data: bytes | None = None) -> Model:
    """`variant` names one of its KHR_materials_variants. `data` stands in for the file's bytes."""
    try:
        with np.errstate(invalid="raise", divide="raise", over="raise"):
            file = GltfFile(path, data)
            document, nodes = file.document, _nodes(file.document)
            if document.scene is None and len(document.scenes) > 1:
                file.not_drawn.add("scenes after the first")
            _check_limits(file, nodes)
            parts = tuple(part for part in _parts(file, nodes, variant) if len(part.mesh.faces))
            visible = visible_nodes(nodes, {})
            if not any(part.node in visible for part in parts):
                raise InputError(
                    f"{path} holds no triangles, or all are hidden or transparent. "
                    "Export it with its meshes visible."
                )
            model = Model(
                nodes,
                parts,
                tuple(read_clip(file, n, nodes) for n in range(len(document.animations))),
                UP_AXES["y"],
                hash_value([file.content_hash, variant]) if variant else file.content_hash,
                tuple(_lamps(file, [index for index in nodes if index in visible])),
                tuple(sorted(file.not_drawn)),
                hash_value(file.extra_hashes) if file.extra_hashes else None,
            )
            bounds = finite(model.rest.mesh.bounds, "a vertex")
            if abs(bounds).max() > _FARTHEST * np.ptp(bounds, axis=0).max():
                raise InputError(
                    f"{path} lies {abs(bounds).max():.3g} m from its origin, too far for its shape "
                    "to be kept. Move it to the origin, and export it again."
                )
    except PARSE_ERRORS as error:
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
        weights = []
        if node.mesh is not None:
            mesh = document.meshes[node.mesh]
            targets = max((len(primitive.targets) for primitive in mesh.primitives), default=0)
            weights = [*(node.weights or mesh.weights), *[0] * targets][:targets]
        visible = node.extensions.get("KHR_node_visibility", {}).get("visible", True)
        if visible not in (True, False):
            raise ValueError(f"node {index} has a `visible` that is neither true nor false")
        properties = {
            "translation": np.array(node.translation or (0, 0, 0), float),
            "rotation": np.array(node.rotation or (0, 0, 0, 1), float),
            "scale": np.array(node.scale or (1, 1, 1), float),
            "weights": np.array(weights, float),
            "visible": np.array([visible], float),
        }
        if node.matrix:
            properties["matrix"] = np.array(node.matrix, float).reshape(4, 4).T
        for values in properties.values():
            finite(values, f"node {index}")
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
        instances = instance_attributes(document.nodes[index]).values()
        copies = max((file.shape(accessor)[0] for accessor in instances), default=1)
        if primitive.mode in (TRIANGLES, STRIP, FAN):
            faces = corners // 3 if primitive.mode == TRIANGLES else max(corners - 2, 0)
            triangles += copies * faces
        own = corners + max(size(attributes.values()), _NUMBERS_PER_VERTEX * vertices)
        for target in primitive.targets:
            own += max(size([target.get("POSITION")]), 3 * vertices) + size([target.get("NORMAL")])
        numbers += max(copies, 1) * own + size(instances)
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


def _lamps(file: GltfFile, nodes: list[int]) -> Iterator[tuple[int, Lamp]]:
    """Point and spot lights. The scenario, and not the file, has the sun."""
    document = file.document
    for index in nodes:
        if used := document.nodes[index].extensions.get(_LIGHTS):
            light = document.extensions[_LIGHTS]["lights"][used["light"]]
            power = max(float(light.get("intensity", 1)), 0) / _CANDELA
            if light["type"] == "directional":
                file.not_drawn.add("directional lights")
            elif 0 < power < math.inf:
                what = f"the light of node {index}"
                color = power * finite(light.get("color", (1, 1, 1)), what)
                red, green, blue = map(float, finite(color, what))
                cone = float(finite(light.get("spot", {}).get("outerConeAngle", math.pi / 4), what))
                cone_deg = max(math.degrees(cone), 1) if light["type"] == "spot" else 180
                reach_m = min(abs(float(light.get("range") or 8 * math.sqrt(power))), 1000)
                finite(reach_m, what)
                yield index, Lamp((0, 0, 0), (0, 0, -1), (red, green, blue), cone_deg, reach_m)


def _parts(file: GltfFile, nodes: dict[int, Node], variant: str | None) -> Iterator[Part]:
    materials, chosen = Materials(file), None
    if variant is not None:
        variants = file.document.extensions.get(_VARIANTS, {}).get("variants", ())
        names = [each.get("name", "") for each in variants]
        if variant not in names:
            hint = suggest(variant, names) if names else "It has none."
            raise InputError(f'{file.path} has no material variant "{variant}". {hint}')
        chosen = names.index(variant)
    for index, primitive, _ in _primitives(file.document, nodes):
        mappings = primitive.extensions.get(_VARIANTS, {}).get("mappings", ())
        own = (mapping["material"] for mapping in mappings if chosen in mapping["variants"])
        yield read_part(file, index, primitive, materials.read(next(own, primitive.material)))
