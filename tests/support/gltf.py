"""Build small glTF files from the specification."""

import base64
import io
import json

import numpy as np
from PIL import Image

# A square that faces +z, from (-1, 0) to (1, 2), with the top left of its texture at the top left.
SQUARE = [[-1, 2, 0], [1, 2, 0], [1, 0, 0], [-1, 0, 0]]
SQUARE_UV = [[0, 0], [1, 0], [1, 1], [0, 1]]
SQUARE_FACES = [0, 2, 1, 0, 3, 2]


class Gltf:
    def __init__(self):
        self.data = b""
        self.document = {"asset": {"version": "2.0"}, "scenes": [{"nodes": [0]}]}

    def add(self, kind, item):
        self.document.setdefault(kind, []).append(item)
        return len(self.document[kind]) - 1

    def view(self, data, **fields):
        view = {"buffer": 0, "byteOffset": len(self.data), "byteLength": len(data), **fields}
        self.data += data + bytes(-len(data) % 4)
        return self.add("bufferViews", view)

    def accessor(self, values, kind="<f4", **fields):
        array = np.array(values, kind).reshape(len(values), -1)
        accessor = {
            "bufferView": self.view(array.tobytes()),
            "componentType": {"<f4": 5126, "<u2": 5123, "<i2": 5122, "u1": 5121}[kind],
            "count": len(array),
            "type": {1: "SCALAR", 16: "MAT4"}.get(array.shape[1], f"VEC{array.shape[1]}"),
        }
        return self.add("accessors", accessor | fields)

    def mesh(self, vertices=SQUARE, faces=SQUARE_FACES, attributes=None, **fields):
        primitive = {"attributes": {"POSITION": self.accessor(vertices), **(attributes or {})}}
        if faces:
            primitive["indices"] = self.accessor(faces, "<u2")
        return self.add("meshes", {"primitives": [primitive | fields]})

    def texture(self, rgba, **sampler):
        png = io.BytesIO()
        Image.fromarray(np.array(rgba, np.uint8)).save(png, "png")
        image = self.add(
            "images", {"bufferView": self.view(png.getvalue()), "mimeType": "image/png"}
        )
        sampled = {"sampler": self.add("samplers", sampler)} if sampler else {}
        return {"index": self.add("textures", {"source": image, **sampled})}

    def material(self, color=(1, 1, 1, 1), texture=None, **fields):
        pbr = {"baseColorFactor": color, "baseColorTexture": texture, "metallicFactor": 0}
        return self.add("materials", {"pbrMetallicRoughness": pbr, **fields})

    def textured_square(self, rgba, **material):
        texture = self.texture(np.repeat(rgba, 16, 0).repeat(16, 1))
        pbr = {"baseColorTexture": texture, "metallicFactor": 0}
        number = self.add("materials", {"pbrMetallicRoughness": pbr, **material})
        return self.mesh(attributes={"TEXCOORD_0": self.accessor(SQUARE_UV)}, material=number)

    def clip(self, name, node, path, times, values, interpolation="LINEAR"):
        sampler = {"input": self.accessor(times), "output": self.accessor(values)}
        channel = {"sampler": 0, "target": {"node": node, "path": path}}
        samplers = [sampler | {"interpolation": interpolation}]
        self.add("animations", {"name": name, "samplers": samplers, "channels": [channel]})

    def pointer_clip(self, name, pointer, *keys):
        self.clip(name, None, "pointer", *keys)
        target = self.document["animations"][-1]["channels"][0]["target"]
        target["extensions"] = {"KHR_animation_pointer": {"pointer": pointer}}

    def save(self, path, *nodes, uri=None):
        buffer = {"byteLength": len(self.data)}
        if path.suffix == ".gltf":
            buffer["uri"] = (
                uri
                or "data:application/octet-stream;base64," + base64.b64encode(self.data).decode()
            )
        text = json.dumps(self.document | {"nodes": nodes, "buffers": [buffer]}).encode()
        if path.suffix == ".glb":
            text += b" " * (-len(text) % 4)
            chunks = ((text, b"JSON"), (self.data, b"BIN\0"))
            body = b"".join(len(data).to_bytes(4, "little") + tag + data for data, tag in chunks)
            text = b"glTF\2\0\0\0" + (12 + len(body)).to_bytes(4, "little") + body
        path.write_bytes(text)
        return path


def cuboid(centre, half):
    """Vertices and outward faces of a box."""
    vertices = (np.indices((2, 2, 2)).reshape(3, -1).T * 2 - 1) * half + centre
    quads = [(0, 1, 3, 2), (4, 6, 7, 5), (0, 4, 5, 1), (2, 3, 7, 6), (0, 2, 6, 4), (1, 5, 7, 3)]
    return vertices.tolist(), [quad[n] for quad in quads for n in (0, 1, 2, 0, 2, 3)]


def puppet(path):
    """A trunk 2 m tall and 0.6 m square, with a small hand 0.6 m to each side of its middle."""
    model = Gltf()
    trunk, hand = (model.mesh(*cuboid((0, 0, 0), half)) for half in ((0.3, 1, 0.3), 0.08))
    variants, red = "KHR_materials_variants", model.material((1, 0, 0, 1))
    model.document["extensions"] = {variants: {"variants": [{"name": "Red"}]}}
    mapped = {variants: {"mappings": [{"material": red, "variants": [0]}]}}
    model.document["meshes"][trunk]["primitives"][0]["extensions"] = mapped
    model.clip("Wave", 1, "translation", [0, 1], [[0.6, 0, 0], [0.6, 0.8, 0]])
    model.clip("Reach", 2, "translation", [0, 1], [[-0.6, 0, 0], [-0.6, 0, 0.8]])
    return model.save(
        path,
        {"name": "Spine", "mesh": trunk, "children": [1, 2]},
        {"name": "Hand.L", "mesh": hand, "translation": [0.6, 0, 0]},
        {"name": "Hand.R", "mesh": hand, "translation": [-0.6, 0, 0]},
    )


PUPPET_BONES = {"spine": "Spine", "left_hand": "Hand.L", "right_hand": "Hand.R"}
