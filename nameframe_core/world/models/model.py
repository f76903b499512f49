"""A user's model: meshes on a tree of nodes, which clips can pose."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from nameframe_core.base import limits
from nameframe_core.base.errors import InputError
from nameframe_core.base.hashing import hash_value
from nameframe_core.dump.camera import quaternion_rotation, rigid
from nameframe_core.world.environment.light import Lamp
from nameframe_core.world.models.meshes import Mesh, join_meshes

_BOUNDS_SAMPLES = 24
UNITS_M = {"m": 1.0, "cm": 0.01, "mm": 0.001, "in": 0.0254, "ft": 0.3048}
# From a file's axes to an actor's, by the axis that is up. With y up it faces +z, as glTF does.
UP_AXES = {
    sign + up: rigid(np.roll(np.eye(3), shift, axis=0) * [[1], [way], [way]], np.zeros(3))
    for sign, way in (("", 1), ("-", -1))
    for up, shift in (("x", 2), ("y", 1), ("z", 0))
}


@dataclass(frozen=True)
class Node:
    name: str
    parent: int | None
    properties: dict[str, np.ndarray]  # translation, rotation, scale; or matrix. Weights, visible


@dataclass(frozen=True)
class Channel:
    """Key frames of one property of one node."""

    node: int
    property: str
    times_s: np.ndarray
    values: np.ndarray  # a row per key; for CUBICSPLINE three: tangent in, value, tangent out
    interpolation: str
    element: int | None = None  # the one number of the property that it sets, if not all

    def at(self, time_s: float) -> np.ndarray:
        cubic = self.interpolation == "CUBICSPLINE"
        values = self.values[1::3] if cubic else self.values
        key = int(np.searchsorted(self.times_s, time_s, side="right")) - 1
        if key < 0 or key == len(values) - 1 or self.interpolation == "STEP":
            return values[max(key, 0)]
        span = self.times_s[key + 1] - self.times_s[key]
        t = (time_s - self.times_s[key]) / span
        a, b = values[key], values[key + 1]
        if cubic:
            leaving, arriving = self.values[3 * key + 2], self.values[3 * key + 3]
            bend = span * t * (1 - t) * ((1 - t) * leaving - t * arriving)
            return a + (b - a) * t * t * (3 - 2 * t) + bend
        if self.property == "rotation":
            b = -b if a @ b < 0 else b
            turn = np.arccos(min(a @ b, 1.0)) / np.pi
            return (1 - t) * np.sinc((1 - t) * turn) * a + t * np.sinc(t * turn) * b
        return a + (b - a) * t


@dataclass(frozen=True)
class Clip:
    name: str
    channels: tuple[Channel, ...]
    duration_s: float
    unplayable: str | None = None  # what it does that would change masks, and is not supported


@dataclass(frozen=True)
class Skin:
    joint_nodes: list[int]
    inverse_binds: np.ndarray  # joints x 4 x 4
    joints: np.ndarray  # vertices x influences
    weights: np.ndarray


@dataclass(frozen=True)
class Part:
    node: int
    mesh: Mesh
    skin: Skin | None
    morphs: np.ndarray  # targets x vertices x 3
    normal_morphs: np.ndarray | None = None


@dataclass(frozen=True)
class Pose:
    """In actor axes (x forward, y left, z up) and the model's own units."""

    mesh: Mesh
    node_positions: dict[int, np.ndarray]
    hidden_nodes: frozenset[int] = frozenset()  # on which no keypoint can be


@dataclass(frozen=True, eq=False)
class Model:
    nodes: dict[int, Node]  # parents come before their children
    parts: tuple[Part, ...]
    clips: tuple[Clip, ...]
    to_actor: np.ndarray  # turns the file's axes into an actor's
    content_hash: str
    lamps: tuple[tuple[int, Lamp], ...] = ()  # each in the axes of its node
    not_drawn: tuple[str, ...] = ()  # what its file has that would change only how it looks
    # Of the textures that stay out of `content_hash`, and so out of a job's hash, since stored
    # jobs do not count them. An edit to one shows in the job's `runtime_version`.
    extra_hash: str | None = None
    origin: tuple[float, ...] = (0.0, 0.0, 0.0)  # the point of the file from which meshes count

    @cached_property
    def rest(self) -> Pose:
        return self._rest[0]

    @cached_property
    def _rest(self) -> tuple[Pose, tuple[int, ...]]:
        return self._pose((), 0.0)

    @property
    def file_to_actor(self) -> np.ndarray:
        """From the file's own coordinates to those of its posed meshes."""
        return self.to_actor @ rigid(np.eye(3), -np.array(self.origin))

    @property
    def is_flat(self) -> bool:
        """Whether it has no height to scale by."""
        extent = np.ptp(self.rest.mesh.bounds, axis=0)
        return bool(extent[2] <= 1e-6 * extent.max())

    @property
    def walk_clip(self) -> int | None:
        """The clip that it plays as a pedestrian: its only one, or the first that says "walk"."""
        names = [clip.name.lower() for clip in self.clips]
        return next((n for n, name in enumerate(names) if "walk" in name or len(names) == 1), None)

    def measured(self, units: str, up: str | None) -> "Model":
        """The same file, read in other units or with another axis up."""
        scale = np.array([UNITS_M[units]] * 3 + [1])[:, None]
        to_actor = scale * (UP_AXES[up] if up else self.to_actor)
        if np.array_equal(to_actor, self.to_actor):
            return self
        content_hash = hash_value([self.content_hash, (to_actor + 0.0).tolist()])
        return replace(self, to_actor=to_actor, content_hash=content_hash)

    def pose(self, clip: int, time_s: float) -> Pose:
        """The pose at a moment of a clip, which loops."""
        duration = self.clips[clip].duration_s
        looped = time_s % duration if time_s > duration > 0 else time_s
        pose, windings = self._pose(self.clips[clip].channels, looped)
        rest = self.rest.mesh if windings == self._rest[1] else _rewound(self, windings)
        mesh = replace(rest, vertices=pose.mesh.vertices, normals=pose.mesh.normals, rest=rest)
        return replace(pose, mesh=mesh)

    def clip_bounds(self, clip: int) -> np.ndarray:
        """The bounds that the model sweeps in the course of a clip."""
        times = np.linspace(0, self.clips[clip].duration_s, _BOUNDS_SAMPLES)
        shown = [c.times_s for c in self.clips[clip].channels if c.property == "visible"]
        times = np.unique(np.concatenate([times, *shown]))
        corners = np.concatenate([self.pose(clip, time).mesh.bounds for time in times])
        return np.array([corners.min(axis=0), corners.max(axis=0)])

    def node_matrices(
        self, state: dict[int, dict[str, np.ndarray]]
    ) -> dict[int | None, np.ndarray]:
        """From each node's axes to the actor's. A node that `state` leaves out is at rest."""
        to_actor: dict[int | None, np.ndarray] = {None: self.to_actor}
        for index, node in self.nodes.items():
            to_actor[index] = to_actor[node.parent] @ _local_matrix(
                state.get(index, node.properties)
            )
        return to_actor

    def _pose(self, channels: tuple[Channel, ...], time_s: float) -> tuple[Pose, tuple[int, ...]]:
        """With each part's winding: 1 as it is stored, -1 if mirrored, and 0 if hidden."""
        state = {index: dict(node.properties) for index, node in self.nodes.items()}
        for channel in channels:
            own, value = state[channel.node], channel.at(time_s)
            if channel.element is not None:
                is_it = np.arange(len(own[channel.property])) == channel.element
                value = np.where(is_it, value, own[channel.property])
            own[channel.property] = value
        to_actor, visible = self.node_matrices(state), visible_nodes(self.nodes, state)
        posed = [_posed(part, to_actor, state[part.node]["weights"]) for part in self.parts]
        windings = tuple(
            w * (p.node in visible) for p, (_, w) in zip(self.parts, posed, strict=True)
        )
        mesh = _joined([mesh for mesh, _ in posed], windings)
        # A joint is there while a skin that it moves is, whatever its own node says.
        skins = [(p.skin, w) for p, w in zip(self.parts, windings, strict=True) if p.skin]
        visible.difference_update(*(skin.joint_nodes for skin, _ in skins))
        visible.update(*(skin.joint_nodes for skin, winding in skins if winding))
        hidden = (n for n in self.nodes if n not in visible or not to_actor[n][:3, :3].any())
        positions = {index: to_actor[index][:3, 3] for index in self.nodes}
        return Pose(mesh, positions, frozenset(hidden)), windings


def visible_nodes(nodes: dict[int, Node], state: dict[int, dict[str, np.ndarray]]) -> set[int]:
    """A node that is hidden hides all below it. One that `state` leaves out is at rest."""
    visible: set[int] = set()
    for index, node in nodes.items():
        own = state.get(index, node.properties).get("visible", 1)
        if own and (node.parent is None or node.parent in visible):
            visible.add(index)
    return visible


def _joined(meshes: list[Mesh], windings: tuple[int, ...]) -> Mesh:
    """Hidden parts keep their vertices. If all are hidden, one face of no size is left."""
    shown = [
        replace(mesh, faces=mesh.faces[:, ::winding])
        if winding
        else replace(mesh, faces=mesh.faces[:0], face_materials=mesh.face_materials[:0])
        for mesh, winding in zip(meshes, windings, strict=True)
    ]
    mesh = join_meshes(shown)
    if not any(windings):
        return replace(mesh, faces=np.zeros((1, 3), int), face_materials=np.zeros(1, int))
    return mesh


@lru_cache(maxsize=32)
def _rewound(model: Model, windings: tuple[int, ...]) -> Mesh:
    """The rest mesh with other parts shown or mirrored, since a pose has the faces of its rest."""
    wound = _joined([part.mesh for part in model.parts], windings)
    return replace(model.rest.mesh, faces=wound.faces, face_materials=wound.face_materials)


def too_many_triangles(path: Path) -> InputError:
    return InputError(
        f"{path} is over the limit of {limits.TRIANGLES_PER_MODEL:,} triangles. Decimate it."
    )


def _local_matrix(state: dict[str, np.ndarray]) -> np.ndarray:
    if "matrix" in state:
        return state["matrix"]
    return rigid(quaternion_rotation(state["rotation"]) * state["scale"], state["translation"])


def normal_matrices(linear: np.ndarray) -> np.ndarray:
    """The cofactors, which exist even where a part is scaled to nothing, signed as the inverse."""
    cofactors = np.cross(linear[:, [1, 2, 0]], linear[:, [2, 0, 1]])
    mirrored = np.einsum("ni,ni->n", cofactors[:, 0], linear[:, 0]) < 0
    cofactors[mirrored] *= -1
    return cofactors


def _posed(
    part: Part, to_actor: dict[int | None, np.ndarray], weights: np.ndarray
) -> tuple[Mesh, int]:
    """With its winding. A part that is scaled to a point is hidden."""
    vertices, normals = part.mesh.vertices, part.mesh.normals
    for target in np.flatnonzero(weights[: len(part.morphs)]):
        vertices = vertices + weights[target] * part.morphs[target]
        if part.normal_morphs is not None:
            normals = normals + weights[target] * part.normal_morphs[target]
    matrices = to_actor[part.node][None, :3]
    if skin := part.skin:
        joints = (np.array([to_actor[node] for node in skin.joint_nodes]) @ skin.inverse_binds)[
            :, :3
        ]
        matrices = np.einsum("vi,vijk->vjk", skin.weights, joints[skin.joints])
    linear = matrices[..., :3]
    normals = (normal_matrices(linear) @ normals[..., None])[..., 0]
    normals /= np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-30)
    moved = (linear @ vertices[..., None])[..., 0] + matrices[..., 3]
    mirrored = np.linalg.det(linear[:: len(linear) // 16 + 1]).sum() < 0
    winding = -1 if mirrored else int(linear.any())
    return replace(part.mesh, vertices=moved, normals=normals), winding
