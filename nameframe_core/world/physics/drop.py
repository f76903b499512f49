"""Place the actors that have a `drop`: let them fall into or onto what is already placed."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

import numpy as np
from scipy.spatial import ConvexHull

from nameframe_core.base.hashing import hash_bytes
from nameframe_core.dump.camera import rigid, transform, yaw_rotation
from nameframe_core.world.draws import draw
from nameframe_core.world.models.meshes import Mesh
from nameframe_core.world.models.props import PROP
from nameframe_core.world.models.shapes import BIN, CLUTTER, SHAPES, bin_slabs, shape_mesh
from nameframe_core.world.physics import engine
from nameframe_core.world.physics.convex import (
    Pieces,
    convex_components,
    convex_parts,
    convex_shell,
    flat_patches,
)
from nameframe_core.world.physics.engine import Falling, Surroundings, Target, radius_m
from nameframe_core.world.placement.collisions import Placement
from nameframe_core.world.placement.specs import ActorSpec
from nameframe_core.world.scenes.level import ENGINE_MODEL
from nameframe_core.world.scenes.static import StaticScene

_TOLERANCE = 0.004  # of a static surface, over the length of the smallest thing that falls on it
_ENDLESS_M = 4000
_CORNERS = np.indices((2, 2, 2)).reshape(3, -1).T
# The last pile, by all that decides it. A capture looks at its first before it begins.
_last: dict[str, list[np.ndarray | str]] = {}


def drop(
    specs: Sequence[ActorSpec],
    others: Sequence[ActorSpec],
    boxes: Sequence[Placement],
    scene: StaticScene,
    random: np.random.Generator,
) -> list[ActorSpec]:
    """`specs`, each with a placement or a refusal. `others` are the rest of the episode's."""
    named, refused = {other.plan.name: other for other in others}, []
    falling: list[tuple[ActorSpec, Falling]] = []
    shapes: dict[tuple[Mesh, bytes], Pieces] = {}
    filled = dict.fromkeys(named, 0.0)
    target_of = cache(lambda group: _target(by_group[group], named, scene))
    by_group = {spec.group: spec for spec in specs}
    for spec in specs:
        assert spec.plan.drop
        name, into = spec.plan.drop.target, spec.plan.drop.into
        if name and (reason := named[name].refusal):
            refused.append(replace(spec, refusal=f'no target: "{name}" has no place ({reason})'))
            continue
        key = spec.first_pose.mesh, spec.scale.tobytes()
        if key not in shapes:
            middle = spec.bounds.mean(axis=0)
            shapes[key] = tuple((piece - middle) * spec.scale for piece in _pieces(spec))
        if name and into:
            share = _share_of(named[name], shapes[key])
            if problem := _misfit(named[name], shapes[key], filled[name] + share):
                refused.append(replace(spec, refusal=problem))
                continue
            filled[name] += share
        turn = yaw_rotation(draw(spec.plan.yaw_deg, random))
        turn = turn if spec.tilt is None else turn @ spec.tilt
        falling.append((spec, Falling(shapes[key], target_of(spec.group), turn)))
    if not falling:
        return refused

    bodies = [body for _, body in falling]
    around = _surroundings(bodies, others, boxes, scene)
    outcomes = _settled(bodies, around, int(random.integers(2**63)))
    placed = [_landed(s, at) for (s, _), at in zip(falling, outcomes, strict=True)]
    return refused + list(_inside(placed, named))


def _settled(bodies: list[Falling], around: Surroundings, seed: int) -> list[np.ndarray | str]:
    own = ((*b.pieces, b.rotation, b.target.to_world, b.target.half) for b in bodies)
    arrays = [*around.pieces, around.taken, *(array for each in own for array in each)]
    aims = [(b.target.lowest_m, b.target.name, b.target.into) for b in bodies]
    rules = seed, around.floor_m, around.owners, aims
    key = hash_bytes(b"".join(array.tobytes() for array in arrays) + repr(rules).encode())
    if (outcomes := _last.get(key)) is None:
        outcomes = engine.settle(bodies, around, np.random.default_rng(seed))
        _last.clear()
        _last[key] = outcomes
    return outcomes


def _is_made_of_solids(spec: ActorSpec) -> bool:
    return spec.plan.model.startswith((CLUTTER, PROP, *SHAPES, ENGINE_MODEL))


def _pieces(spec: ActorSpec) -> Pieces:
    """In the axes and units of its mesh."""
    if spec.model and _is_made_of_solids(spec):  # an engine's, which is known by its boxes
        return convex_components(spec.model.rest.mesh)
    if spec.model:
        return convex_parts(spec.model.rest.mesh, spec.model.content_hash)
    if spec.plan.model == BIN:
        return tuple(bin_slabs())
    is_clutter = spec.plan.model in (CLUTTER, PROP)
    return convex_components(
        spec.first_pose.mesh if is_clutter else shape_mesh(spec.plan.model, "plain")
    )


def _target(spec: ActorSpec, named: dict[str | None, ActorSpec], scene: StaticScene) -> Target:
    assert spec.plan.drop
    if name := spec.plan.drop.target:
        box = named[name].placement
        assert box
        top = rigid(yaw_rotation(box.yaw_deg), box.position + np.array([0, 0, box.size[2]]))
        return Target(top, box.size[:2] / 2, float(box.position[2]), name, spec.plan.drop.into)
    assert spec.plan.region
    low, high = np.array(spec.plan.region)
    ground_m = max(scene.height_m(complex(*p)) for p in np.linspace(low, high, 9))
    return Target(rigid(np.eye(3), np.append((low + high) / 2, ground_m)), (high - low) / 2, None)


def _share_of(container: ActorSpec, pieces: Pieces) -> float:
    return sum(ConvexHull(piece).volume for piece in pieces) / max(container.size.prod(), 1e-30)


def _misfit(container: ActorSpec, pieces: Pieces, filled: float) -> str | None:
    """Why a part is not worth dropping. `filled` is the share of the container that is asked."""
    points, room = np.concatenate(pieces), container.size
    spread = points - points.mean(axis=0)
    principal = np.ptp(spread @ np.linalg.eigh(spread.T @ spread)[1], axis=0)
    own = min(principal, np.ptp(points, axis=0), key=np.prod)
    name = f'"{container.plan.name}", which is {_metres(room)}'
    if (np.sort(own)[:2] >= np.sort(room[:2])).any():
        return f"too large: it is {_metres(np.sort(own)[::-1])}, and cannot enter {name}"
    return f"no room: the parts before it fill {name}" if filled > 1 else None


def _metres(size: np.ndarray) -> str:
    return " x ".join(f"{side:.3g}" for side in size) + " m"


def _surroundings(
    bodies: Sequence[Falling],
    others: Sequence[ActorSpec],
    boxes: Sequence[Placement],
    scene: StaticScene,
) -> Surroundings:
    """What stands near the targets."""
    radii = [radius_m(body.pieces) for body in bodies]
    tolerance_m = _TOLERANCE * 2 * min(radii)
    around = np.concatenate(
        [transform(b.target.to_world, (2 * _CORNERS - 1) * (*b.target.half, 0)) for b in bodies]
    )
    margin = max(radii) * (6 + 2 * len(bodies) ** 0.5)
    low, high = around.min(axis=0) - (margin, margin, np.inf), around.max(axis=0) + margin

    def is_near(mesh: Mesh, to_world: np.ndarray) -> bool:
        corners = transform(to_world, mesh.bounds[_CORNERS, range(3)])
        return bool(((corners.min(axis=0) < high) & (corners.max(axis=0) > low)).all())

    pieces: list[np.ndarray] = []
    owners = {other.plan.name: slice(0, 0) for other in others}
    closed: list[np.ndarray] = []  # the corners of actors, whose pieces may be only their shells
    for box in boxes:
        to_world = rigid(yaw_rotation(box.yaw_deg) * box.size, box.position)
        if is_near(shape_mesh("builtin:box", "plain"), to_world):
            pieces.append(transform(to_world, _CORNERS - (0.5, 0.5, 0)))
    for spec in others:
        if not spec.placement or spec.plan.autopilot:
            continue
        mesh, to_world = spec.first_pose.mesh, spec.mesh_to_world(spec.placement)
        if not is_near(mesh, to_world):
            continue
        if _is_made_of_solids(spec):
            own = _pieces(spec)
        elif spec.model and "animation" not in spec.drawn:
            # A power of two, so that drawn sizes share what is cached.
            tolerance = 2.0 ** np.floor(np.log2(tolerance_m / spec.scale.max()))
            own = convex_shell(spec.model.rest.mesh, spec.model.content_hash, float(tolerance))
        else:
            own = flat_patches(mesh.vertices[mesh.faces], tolerance_m / spec.scale.max())
        owners[spec.plan.name] = slice(len(pieces), len(pieces) + len(own))
        pieces += [transform(to_world, piece) for piece in own]
        if not spec.plan.allow_overlap:  # or else it may be a room, with the target inside it
            closed.append(transform(to_world, mesh.bounds[_CORNERS, range(3)]))
    floor_m = None if scene.bodies else scene.height_m(complex(*bodies[0].target.to_world[:2, 3]))
    for body in scene.bodies:
        extent = np.ptp(body.mesh.bounds, axis=0)
        if extent[2] == 0 and extent[:2].min() > _ENDLESS_M:
            floor_m = float(transform(body.mesh_to_world, body.mesh.bounds)[0, 2])
        elif is_near(body.mesh, body.mesh_to_world):
            triangles = transform(body.mesh_to_world, body.mesh.vertices)[body.mesh.faces]
            pieces += flat_patches(_clipped(triangles, low, high), tolerance_m)
    taken = [(corners.min(axis=0), corners.max(axis=0)) for corners in pieces + closed]
    return Surroundings(tuple(pieces), np.reshape(taken, (-1, 2, 3)), floor_m, owners)


def _clipped(triangles: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """What lies between the sides of a box."""
    from trimesh.intersections import slice_faces_plane  # slow to load

    near = ((triangles.min(axis=1) < high) & (triangles.max(axis=1) > low)).all(axis=1)
    vertices = triangles[near].reshape(-1, 3)
    faces = np.arange(len(vertices)).reshape(-1, 3)
    for corner, way in ((low, 1), (high, -1)):
        for normal in way * np.eye(3)[:2]:
            vertices, faces, _ = slice_faces_plane(vertices, faces, normal, corner.clip(-1e9))
    return vertices[faces]


def _landed(spec: ActorSpec, outcome: np.ndarray | str) -> ActorSpec:
    assert spec.plan.drop
    name = f'"{spec.plan.drop.target}"' if spec.plan.drop.target else "the ground"
    if isinstance(outcome, np.ndarray):
        return spec.at(outcome)
    if outcome == engine.RESTLESS:
        return replace(spec, refusal=f"never settled: it kept moving, or was jammed, on {name}")
    way = "out of" if spec.plan.drop.into else "off"
    return replace(spec, refusal=f"fell {way.split()[0]}: it fell {way} {name} at every drop")


def _inside(specs: list[ActorSpec], named: dict[str | None, ActorSpec]) -> Iterator[ActorSpec]:
    """A heap may stand above a container's rim, but only if some of it went in."""
    entered = set()
    for spec in specs:
        if spec.placement and spec.plan.drop and (name := spec.plan.drop.target):
            box = named[name].placement
            assert box
            if spec.placement.position[2] < box.position[2] + engine.INSIDE * box.size[2]:
                entered.add(name)
    for spec in specs:
        asked = spec.plan.drop
        if spec.placement and asked and asked.into and asked.target not in entered:
            problem = f'it lies on top of "{asked.target}", whose opening is shut or too narrow'
            spec = replace(spec, placement=None, refusal=f"not inside: {problem}")
        yield spec
