"""A glTF file that uses every feature that is read, and all that a capture asks of a model."""

import numpy as np

from tests.support.gltf import Gltf


def everything():
    """The model, and its nodes."""
    model = Gltf()
    square = model.textured_square(
        [[[255, 0, 0, 255]]], alphaMode="MASK", alphaCutoff=0.4, emissiveFactor=[0, 0, 1]
    )
    pbr = model.document["materials"][0]["pbrMetallicRoughness"]
    pbr |= {"baseColorFactor": [1, 1, 1, 1], "roughnessFactor": 0.5}
    moved = {"offset": [0, 0], "scale": [1, 1], "rotation": 0}
    pbr["baseColorTexture"]["extensions"] = {"KHR_texture_transform": moved}
    model.document["textures"][0]["sampler"] = model.add("samplers", {"wrapS": 33071})
    sparse = {
        "count": 1,
        "indices": {"bufferView": model.view(b"\1"), "componentType": 5121, "byteOffset": 0},
        "values": {"bufferView": model.view(np.ones(3, "<f4").tobytes())},
    }
    target = {"componentType": 5126, "count": 4, "type": "VEC3", "sparse": sparse}
    attributes = {
        "NORMAL": model.accessor([[0, 0, 1]] * 4, byteOffset=0),
        "COLOR_0": model.accessor([[255, 9, 9, 255]] * 4, "u1", normalized=True),
        "JOINTS_0": model.accessor([[0, 1, 0, 0]] * 4, "u1"),
        "WEIGHTS_0": model.accessor([[0.5, 0.5, 0, 0]] * 4),
    }
    model.document["bufferViews"][-1]["byteStride"] = 16
    targets = [{"POSITION": model.add("accessors", target)}]
    skinned = model.mesh(attributes=attributes, targets=targets, mode=4)
    model.document["meshes"][skinned]["weights"] = [0.5]
    binds = model.accessor([np.eye(4).ravel()] * 2)
    model.add("skins", {"joints": [1, 2], "inverseBindMatrices": binds})
    model.clip("turn", 1, "rotation", [0, 1, 2], [[0, 0, 0, 1], [0, 1, 0, 0], [0, 0, 0, 1]])
    model.clip("move", 2, "translation", [0, 1], [[0, 1, 0]] * 6, "CUBICSPLINE")
    model.clip("morph", 3, "weights", [0, 1], [0, 1], "STEP")
    lamp = {"type": "spot", "intensity": 90, "color": [1, 1, 1], "range": 5}
    lamps = [lamp | {"spot": {"outerConeAngle": 1}}]
    model.document["extensions"] = {"KHR_lights_punctual": {"lights": lamps}}
    instances = {"attributes": {"TRANSLATION": model.accessor([[0, 0, 0], [3, 0, 0]])}}
    extensions = {"EXT_mesh_gpu_instancing": instances, "KHR_node_visibility": {"visible": True}}
    model.pointer_clip("blink", "/nodes/4/extensions/KHR_node_visibility/visible", [0, 1], [1, 0])
    return model, [
        {
            "name": "root",
            "mesh": square,
            "children": [1, 3, 4],
            "matrix": np.eye(4).ravel().tolist(),
        },
        {"children": [2], "rotation": [0, 0, 0, 1], "scale": [1, 1, 1]},
        {"translation": [0, 1, 0], "extensions": {"KHR_lights_punctual": {"light": 0}}},
        {"mesh": skinned, "skin": 0, "weights": [0.2]},
        {"mesh": square, "extensions": extensions},
    ]


def use(model):
    """Pose it, and check that a renderer would be given finite numbers in arrays that agree."""
    clips = range(len(model.clips))
    for pose in (model.rest, *(model.pose(n, time) for n in clips for time in (0, 0.5, 1.5))):
        mesh = pose.mesh
        for values in (mesh.vertices, mesh.normals, mesh.colors, mesh.uv):
            assert len(values) == len(mesh.vertices)
            assert np.isfinite(values[mesh.faces].astype(np.float32)).all()
        assert np.isfinite(list(pose.node_positions.values())).all()
    for m in set(model.rest.mesh.materials):
        numbers = [*m.color, *m.emission, m.roughness, m.metallic, m.alpha_cutoff]
        assert np.isfinite(np.array(numbers).astype(np.float32)).all()
    for _, lamp in model.lamps:
        assert np.isfinite([*lamp.color, lamp.cone_deg, lamp.reach_m]).all()
    for named in (*model.nodes.values(), *model.clips):
        named.name.encode()
