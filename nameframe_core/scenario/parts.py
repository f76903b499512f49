"""Compile what an actor group says of parts: its drop, its motion, symmetries and components."""

import math
from fnmatch import fnmatchcase
from typing import Any

import numpy as np

from nameframe_core.base.errors import suggest
from nameframe_core.base.extras import require_extra
from nameframe_core.dump.camera import quaternion_rotation, transform
from nameframe_core.dump.records import Symmetry
from nameframe_core.scenario.reading import CompileContext, values_of
from nameframe_core.scenario.schema import Actors, Conveyor
from nameframe_core.world.draws import draw, outcomes
from nameframe_core.world.models.assemblies import components
from nameframe_core.world.models.model import Model
from nameframe_core.world.models.shapes import shape_mesh
from nameframe_core.world.plan import CONVEYOR, ActorKey, ActorPlan, ConveyorPlan, DropPlan

MOST_DROPPED = 500
GROUND = "ground"
_MANY_TRIANGLES = 1_000_000
_OPEN = 0.1  # the length of the rims of its holes, over its diagonal
_ASYMMETRY = 0.03  # of its diagonal


def compile_drop(reading: CompileContext, number: int, actors: Actors) -> DropPlan | None:
    if not (drop := actors.drop):
        return None
    at = "actors", number, "drop"
    if drop.into and drop.onto:
        raise reading.error(at, "has both `into` and `onto`. Give one.")
    name = drop.into or drop.onto or GROUND
    names = [group.name for group in reading.scenario.actors if group.name]
    alike = [known for known in names if known.lower() == name.lower()]
    if name in names or len(alike) == 1:
        return DropPlan(target=name if name in names else alike[0], into=bool(drop.into))
    if name.lower() == GROUND and not drop.into:
        return DropPlan()
    if name.lower() == CONVEYOR and reading.sets("conveyor"):
        return DropPlan(conveyor=True)
    hint = suggest(name, names) if names else "Give the container a `name`."
    hint = "Add a `conveyor` section." if name.lower() == CONVEYOR else hint
    raise reading.error(at, f'names "{name}", which is no actor. {hint}')


def check_drops(
    reading: CompileContext, groups: tuple[ActorPlan, ...], models: dict[str, Model]
) -> None:
    """What can be known before anything falls."""
    named, by_hash = {g.name: g for g in groups}, {m.content_hash: m for m in models.values()}
    total = 0
    for number, group in enumerate(groups):
        if not group.drop or group.is_fed:
            continue
        at = "actors", number, "drop"
        require_extra(("mujoco", "vhacdx"), "physics", "`drop`")
        if (name := group.drop.target) and (named[name].drop or named[name].autopilot):
            problem = f'names "{name}", which itself has a `drop` or `autopilot`. Give it a place.'
            raise reading.error(at, problem)
        if (total := total + max(outcomes(group.count))) > MOST_DROPPED:
            problem = f"brings the dropped actors to {total:,.0f}; the limit is {MOST_DROPPED}."
            raise reading.error(("actors", number, "count"), problem)
        for model in filter(None, (by_hash.get(member.model) for member in group.members)):
            _advise(reading, number, model)


def _advise(reading: CompileContext, number: int, model: Model) -> None:
    from nameframe_core.world.physics.geometry import rim_length  # scipy is slow to load

    at, mesh = ("actors", number, "model"), model.rest.mesh
    if len(mesh.faces) > _MANY_TRIANGLES:
        problem = f"has {len(mesh.faces):,} triangles, so it is slow to drop and to export."
        reading.warn(at, f"{problem} Decimate it.")
    elif rim_length(mesh) > _OPEN:
        problem = "is an open mesh, so it falls as a shell, and other parts can enter its holes."
        reading.warn(at, f"{problem} Close it if it is a solid.")


def has_time(reading: CompileContext) -> bool:
    """Whether motion would show: in a sequence, or while a still's shutter is open."""
    cameras: list[tuple[str | int, ...]] = [
        ("camera",),
        *(("cameras", n) for n in range(len(reading.scenario.cameras))),
    ]
    spans = ((*at, "exposure", span) for at in cameras for span in ("time_s", "readout_s"))
    return reading.sets("sequence") or any(reading.sets(*path) for path in spans)


def compile_motion(reading: CompileContext, number: int, actors: Actors) -> dict[str, Any]:
    """The plan's fields. With a `path`, they include its place."""
    if not actors.path:
        return {"velocity": actors.velocity, "spin_deg_s": actors.spin_deg_s}
    keys: list[ActorKey] = []
    for index, key in enumerate(actors.path):
        if keys and key.time_s <= keys[-1].time_s:
            at = "actors", number, "path", index, "time_s"
            raise reading.error(at, "must be after the one before.")
        keys.append(ActorKey(time_s=key.time_s, position=key.position, yaw_deg=key.yaw_deg))
    return {"path": tuple(keys)}


def compile_conveyor(reading: CompileContext, scene: str) -> ConveyorPlan | None:
    if scene != "ground" or not (conveyor := reading.scenario.conveyor):
        return None
    return ConveyorPlan(**values_of(conveyor, Conveyor))


def compile_parts(
    reading: CompileContext, number: int, actors: Actors, model: Model
) -> tuple[str, ...]:
    """The class of each of an assembly's parts, if each is to be an instance."""
    if actors.instances != "parts":
        return ()
    at, names = ("actors", number), [component.name for component in components(model)]
    if actors.size:
        raise reading.error((*at, "size"), "would distort an assembly's parts. Give `height`.")
    if len(names) == 1:
        reading.warn((*at, "instances"), "has nothing to split: the model has one part.")
    classes: dict[str, str] = {}
    for pattern, name in actors.part_classes.items():
        found = [n for n in names if n == pattern or fnmatchcase(n.lower(), pattern.lower())]
        if not found:
            problem = f'names "{pattern}", which is no part. {suggest(pattern, names)}'
            raise reading.error((*at, "part_classes"), problem)
        classes = dict.fromkeys(found, name) | classes
    return tuple(classes.get(name, str(actors.class_name)) for name in names)


def compile_symmetries(
    reading: CompileContext, number: int, actors: Actors, model: Model | None
) -> tuple[Symmetry, ...]:
    if not actors.symmetries:
        return ()
    from scipy.spatial import KDTree

    from nameframe_core.world.physics import geometry

    mesh = model.rest.mesh if model else shape_mesh(actors.model.lower(), "plain")
    vertices = transform(np.linalg.inv(model.file_to_actor if model else np.eye(4)), mesh.vertices)
    size = float(np.linalg.norm(np.ptp(vertices, axis=0)))
    # Every symmetry leaves the middle of the hull's surface in place, unlike that of the box.
    hull = geometry.solid_hull(vertices[np.unique(mesh.faces)], 1e-6 * size)
    skin = hull.points[hull.simplices]
    areas = np.linalg.norm(geometry.area_vectors(skin), axis=1)
    middle = np.average(skin.mean(axis=1), axis=0, weights=areas)
    middle = middle.round(4 - math.floor(math.log10(size))) + 0.0
    points, found = geometry.surface_points(vertices[mesh.faces], 40_000), []
    stretches = _stretches(actors, model, np.ptp(mesh.bounds, axis=0))
    for index, written in enumerate(actors.symmetries):
        axis, order = np.array(written.axis) / np.linalg.norm(written.axis), written.order
        through = middle if written.through is None else np.array(written.through)
        half = math.pi / (order or 7)
        turn = quaternion_rotation(np.append(axis * math.sin(half), math.cos(half)))
        gap = max(
            KDTree(around).query(around[:4000] @ turn.T)[0].max()
            / np.linalg.norm(np.ptp(around, axis=0))
            for around in ((points - through) * stretch for stretch in stretches)
        )
        if gap > _ASYMMETRY:
            hint = "The axis is in the file's axes" + ", and `size` stretches it" * bool(
                actors.size
            )
            problem = f"moves the surface by {gap:.0%} of its size. {hint}."
            reading.warn(("actors", number, "symmetries", index), problem)
        found.append(Symmetry(axis=axis.round(9).tolist(), order=order, through=through.tolist()))
    return tuple(found)


def _stretches(actors: Actors, model: Model | None, extent: np.ndarray) -> list[np.ndarray]:
    """Scales along the file's axes, for a sample of the proportions that `size` can give."""
    random, to_actor = np.random.default_rng(0), model.file_to_actor if model else np.eye(4)
    sizes = np.unique([draw(actors.size or extent.tolist(), random) for _ in range(8)], axis=0)
    scales = np.divide(sizes, extent, out=np.ones(sizes.shape), where=extent > 0)
    return [np.linalg.norm(scale[:, None] * to_actor[:3, :3], axis=0) for scale in scales]
