"""glTF animations, with KHR_animation_pointer."""

import re

import numpy as np

from nameframe_core.world.models.gltf.file import GltfFile, finite
from nameframe_core.world.models.model import Channel, Clip, Node

_KEY_WIDTHS = {"translation": 3, "rotation": 4, "scale": 3, "visible": 1}
_ROWS_PER_KEY = {"LINEAR": 1, "STEP": 1, "CUBICSPLINE": 3}
_NODE_POINTER = re.compile(
    r"/nodes/(\d+)/(translation|rotation|scale|weights|extensions/KHR_node_visibility/visible)"
    r"((?<=weights)/\d+)?"
)
_SHAPE_POINTER = re.compile(r"/(nodes|meshes|skins)/\d+/(?!extras|extensions/KHR_node_(sel|hov))")
_ALPHA_POINTER = re.compile(
    r"/materials/(\d+)/(alphaCutoff|.*/(baseColor|diffuse)(Factor$|Texture/))"
)


def read_clip(file: GltfFile, number: int, nodes: dict[int, Node]) -> Clip:
    animation = file.document.animations[number]
    name, channels, duration_s, unplayable = animation.name or str(number), [], 0.0, None
    what = f"clip {name!r:.40}"
    for channel in animation.channels:
        target, sampler = channel.target, animation.samplers[channel.sampler]
        pointer = target.extensions.get("KHR_animation_pointer", {}).get("pointer")
        node, path, element = target.node, target.path, None
        if pointer and (found := _NODE_POINTER.fullmatch(pointer)):
            node, path = int(found[1]), found[2].rpartition("/")[2]
            element = int(found[3][1:]) if found[3] else None
        if node not in nodes and not (pointer and node is None):
            continue
        interpolation = sampler.interpolation or "LINEAR"
        times = finite(file.accessor(sampler.input).ravel(), what)
        if (np.diff(times) < 0).any():
            raise ValueError(f"the key frames of {what} are out of order")
        keys, duration_s = len(times) * _ROWS_PER_KEY[interpolation], max(duration_s, times[-1])
        values = finite(file.accessor(sampler.output), what).reshape(keys, -1)
        if node is None:
            if _SHAPE_POINTER.match(pointer) or _changes_alpha(file, pointer, values):
                unplayable = f"animates {pointer}"
            else:
                file.not_drawn.add("animated materials, lights and cameras")
            continue
        if path == "visible":
            values = values[1::3] if interpolation == "CUBICSPLINE" else values
            interpolation = "STEP"
        elif path != "weights" and "matrix" in nodes[node].properties:
            unplayable = f"animates the {path} of node {node}, which has a matrix"
        channels.append(Channel(node, path, times, values, interpolation, element))
        _check_keys(channels[-1], nodes[node], what)
    return Clip(name, tuple(channels), float(duration_s), unplayable)


def _changes_alpha(file: GltfFile, pointer: str, values: np.ndarray) -> bool:
    """Whether it can move the edge of a cut-out."""
    found = _ALPHA_POINTER.match(pointer)
    if not found or (material := file.document.materials[int(found[1])]).alphaMode == "OPAQUE":
        return False
    if found[4] == "Factor" and found[3] == "baseColor" and material.pbrMetallicRoughness:
        return not np.allclose(values[:, -1], material.pbrMetallicRoughness.baseColorFactor[3])
    return True


def _check_keys(channel: Channel, node: Node, what: str) -> None:
    """Now, and not when a capture comes to that moment of the clip."""
    width, widths = channel.values.shape[1], _KEY_WIDTHS
    if channel.element is not None:
        if channel.element >= len(node.properties["weights"]):
            raise ValueError(f"{what} animates a morph target that does not exist")
        widths = {"weights": 1}
    if channel.property == "matrix" or width != widths.get(channel.property, width):
        raise ValueError(f"{what} gives {width} numbers for a {channel.property}")
    keys = channel.values[1::3] if channel.interpolation == "CUBICSPLINE" else channel.values
    if channel.property == "rotation" and not keys.any(axis=1).all():
        raise ValueError(f"{what} has a rotation of four zeros")
