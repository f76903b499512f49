"""The parts of an assembly, each as a model in its own frame."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from nameframe_core.base.hashing import hash_bytes, hash_value
from nameframe_core.dump.camera import rigid
from nameframe_core.world.models.model import Model, Node, visible_nodes


@dataclass(frozen=True)
class Component:
    name: str
    model: Model  # shared by all the copies of one part
    to_assembly: np.ndarray  # rigid, from its meshes to the assembly's


@lru_cache(maxsize=64)
def components(assembly: Model) -> tuple[Component, ...]:
    """One for each visible node that has a mesh."""
    matrices, to_file = assembly.node_matrices({}), np.linalg.inv(assembly.to_actor)
    visible, models, found = visible_nodes(assembly.nodes, {}), dict[str, Model](), []
    for index in dict.fromkeys(part.node for part in assembly.parts if part.node in visible):
        node, in_file = assembly.nodes[index], to_file @ matrices[index]
        # What is not rigid, such as a unit or a mirror, stays with the part.
        left, _, right = np.linalg.svd(in_file[:3, :3])
        turn = left @ right if np.linalg.det(left @ right) > 0 else -left @ right
        shape = rigid((turn.T @ in_file[:3, :3]).round(6) + 0.0, np.zeros(3))
        if not shape[:3].any():
            continue
        parts = tuple(replace(p, node=0, skin=None) for p in assembly.parts if p.node == index)
        arrays = (a for p in parts for a in (p.mesh.vertices, p.mesh.faces, p.mesh.colors))
        key = hash_value(
            [
                [hash_bytes(array.tobytes()) for array in arrays],
                [material.color for p in parts for material in p.mesh.materials],
                [(assembly.to_actor @ shape).tolist(), node.properties["weights"].tolist()],
            ]
        )
        own = Node(node.name, None, {"matrix": shape, "weights": node.properties["weights"]})
        model = models.setdefault(key, Model({0: own}, parts, (), assembly.to_actor, key))
        placed = assembly.to_actor @ rigid(turn, in_file[:3, 3]) @ to_file
        found.append(Component(node.name, model, placed))
    return tuple(found)
