"""Write a shader as expressions. An operand is a socket or a constant."""

from typing import Any

import bpy

Socket = Any


class Nodes:
    def __init__(self, tree: Any) -> None:
        self.tree = tree
        tree.nodes.clear()

    @classmethod
    def of(cls, owner: Any) -> "Nodes":
        """Of a material, a light or a world."""
        if owner.node_tree is None:
            owner.use_nodes = True
        return cls(owner.node_tree)

    def add(self, kind: str, inputs: dict[Any, Any] | None = None, **settings: Any) -> Any:
        node = self.tree.nodes.new(kind if kind.startswith("Node") else f"ShaderNode{kind}")
        for name, value in settings.items():
            setattr(node, name, value)
        for key, value in (inputs or {}).items():
            socket = node.inputs[key]
            if isinstance(value, bpy.types.NodeSocket):
                self.tree.links.new(value, socket)
            else:
                socket.default_value = (*value, 1) if socket.type == "RGBA" else value
        return node

    def out(self, kind: str, inputs: dict[Any, Any] | None = None, **settings: Any) -> Socket:
        return self.add(kind, inputs, **settings).outputs[0]

    def math(self, operation: str, *operands: Any, clamp: bool = False) -> Socket:
        return self.out("Math", dict(enumerate(operands)), operation=operation, use_clamp=clamp)

    def line(self, x: Any, slope: Any, offset: Any) -> Socket:
        """slope * x + offset, kept between 0 and 1."""
        return self.math("MULTIPLY_ADD", x, slope, offset, clamp=True)

    def product(self, first: Any, *others: Any) -> Socket:
        """Of colours or vectors. A number's socket counts as grey."""
        for other in others:
            first = self.vector("MULTIPLY", first, other)
        return first

    def dot(self, a: Any, b: Any) -> Socket:
        return self.add("VectorMath", {0: a, 1: b}, operation="DOT_PRODUCT").outputs["Value"]

    def vector(self, operation: str, *operands: Any) -> Socket:
        return self.out("VectorMath", dict(enumerate(operands)), operation=operation)

    def mix_shaders(self, share: Any, a: Socket, b: Socket) -> Socket:
        return self.out("MixShader", {0: share, 1: a, 2: b})

    def mix(self, share: Any, a: Any, b: Any) -> Socket:
        return self.out("MixRGB", {0: share, 1: a, 2: b})

    def parts(self, vector: Socket) -> Any:
        return self.add("SeparateXYZ", {0: vector}).outputs

    def attribute(self, name: str, of: str = "GEOMETRY") -> Socket:
        return self.add("Attribute", attribute_name=name, attribute_type=of).outputs["Vector"]

    def noise(self, place: Socket) -> Socket:
        return self.out(
            "TexNoise", {"Vector": place, "Scale": 1, "Detail": 4}, noise_dimensions="2D"
        )
