"""One actor of an episode: its sampled appearance, and its body at any moment."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache
from typing import Any

import numpy as np

from nameframe_core.dump.camera import rigid, transform, yaw_rotation
from nameframe_core.dump.records import Spawn
from nameframe_core.world.draws import draw, is_constant
from nameframe_core.world.environment.random_images import IMAGE_KINDS, RandomImage
from nameframe_core.world.models.assemblies import Component, components
from nameframe_core.world.models.catalog.cycles import (
    CYCLES,
    RIDDEN,
    Cycle,
    cycle_mesh,
    cycle_of,
    rider_pose,
)
from nameframe_core.world.models.catalog.figures import RADII, TOPS
from nameframe_core.world.models.catalog.kinds import PERSON, kind_of
from nameframe_core.world.models.catalog.people import LOOKS, person_pose
from nameframe_core.world.models.catalog.vehicles import variants, vehicle_mesh
from nameframe_core.world.models.finishes import FINISHES, has_colors, rounded_scale, with_finish
from nameframe_core.world.models.joints import joint_radius
from nameframe_core.world.models.meshes import Material, Rgb, Switch, with_roughness_metallic
from nameframe_core.world.models.model import Model, Pose
from nameframe_core.world.models.props import FORMS, PROP, prop_mesh
from nameframe_core.world.models.resurfacing import OWN, resurfaced
from nameframe_core.world.models.shapes import CLUTTER, SHAPES, clutter_mesh, shape_mesh
from nameframe_core.world.models.stored import model_key
from nameframe_core.world.models.surfaces import surface_material
from nameframe_core.world.placement.collisions import Placement
from nameframe_core.world.placement.poses import UPRIGHT, draw_tilt
from nameframe_core.world.plan import ActorPlan, Files
from nameframe_core.world.scenes.static import to_tint
from nameframe_core.world.snapshot import Body, new_actor, spawn_of

_TEXTURE_PX = 128
ANY_COLOR = [{"integers": [20, 235]}] * 3

_reach = lru_cache(maxsize=256)(Model.clip_bounds)
_with_roughness_metallic = lru_cache(maxsize=16)(with_roughness_metallic)
_standing = cache(person_pose)


@lru_cache(maxsize=4096)
def _joint_radius(model: Model, node: int) -> float:
    return joint_radius(model.rest.mesh, model.rest.node_positions[node])


@dataclass(frozen=True)
class ActorSpec:
    """One actor that the plan asks for, with its appearance sampled."""

    id: int
    group: int
    plan: ActorPlan
    model: Model | None
    drawn: dict[str, Any]
    first_pose: Pose
    scale: np.ndarray
    bounds: np.ndarray  # of the room that it needs during the episode, in the model's units
    placement: Placement | None = None
    refusal: str | None = None
    tilt: np.ndarray | None = None  # a rotation that comes after the scale and before the yaw

    @property
    def size(self) -> np.ndarray:
        """Of the upright box that holds it."""
        return (
            np.ptp(self.bounds, axis=0) * self.scale
            if self.tilt is None
            else np.ptp(self._room, axis=0)
        )

    @cached_property
    def _room(self) -> np.ndarray:
        """The bounds of its tilted mesh, in metres."""
        assert self.tilt is not None
        mesh = self.first_pose.mesh
        return replace(mesh, vertices=mesh.vertices * self.scale @ self.tilt.T).bounds

    @property
    def walks(self) -> bool:
        return "look" in self.drawn or self.plan.class_name == PERSON

    @cached_property
    def cycle(self) -> Cycle | None:
        return cycle_of(kind_of(self.plan.model))

    @property
    def keeps_right_m(self) -> float:
        """Of the middle of its lane."""
        return self.cycle.keeps_right_m if self.cycle else 0.0

    @cached_property
    def _tint(self) -> Rgb:
        return to_tint(self.drawn.get("color", (255,) * 3))

    @cached_property
    def _to_actor(self) -> np.ndarray:
        if self.tilt is not None:
            return rigid(self.tilt * self.scale, -_bottom_centre(self._room))
        return rigid(np.diag(self.scale), -self.scale * _bottom_centre(self.bounds))

    def at(self, middle_to_world: np.ndarray) -> "ActorSpec":
        """Placed at a pose of the middle of its box."""
        turn = middle_to_world[:3, :3]
        yaw_deg = float(np.degrees(np.arctan2(turn[1, 0], turn[0, 0])))
        tilted = replace(self, tilt=yaw_rotation(-yaw_deg) @ turn)
        middle = yaw_rotation(yaw_deg) @ transform(tilted._to_actor, self.bounds.mean(axis=0))
        placement = Placement(middle_to_world[:3, 3] - middle, yaw_deg, tilted.size)
        return replace(tilted, placement=placement)

    def mesh_to_world(self, placement: Placement) -> np.ndarray:
        return rigid(placement.rotation, placement.position) @ self._to_actor

    def to_world(self, placement: Placement) -> np.ndarray:
        """Its own axes, for what rides on it. They tilt with it, but do not sway with a clip."""
        level = rigid(placement.rotation, placement.position)
        if self.tilt is None:
            return level
        return level @ rigid(self.tilt, transform(self._to_actor, _bottom_centre(self.bounds)))

    @cached_property
    def _radii(self) -> dict[str, float]:
        radii = RADII if "look" in self.drawn else {}
        if self.model:
            radii = {
                name: _joint_radius(self.model, n)
                for name, n in (self.plan.keypoints or {}).items()
            }
        return {name: round(r * float(self.scale.mean()), 6) for name, r in radii.items()}

    def pose(self, time_s: float, walked_m: float = 0.0, pace: float = 0.0) -> Pose:
        if "look" in self.drawn and pace:
            return person_pose(self.drawn["look"], walked_m / self.scale[2], pace)
        if self.model and time_s and "animation" in self.drawn:
            pose = self.model.pose(self.drawn["animation"], self.drawn["animation_time_s"] + time_s)
            return _finished(pose, self.plan, self.drawn, self.scale)
        return self.first_pose

    def shown(
        self,
        placement: Placement,
        pose: Pose,
        switches: tuple[Switch, ...] = (),
        ridden_m: float = 0,
    ) -> list[tuple[Body, Spawn]]:
        """Itself and its rider, or each of its parts if they are instances."""
        to_world, turn = self.mesh_to_world(placement), placement.rotation
        turn = turn if self.tilt is None else turn @ self.tilt
        bodies = [
            part._body(to_world @ at, turn @ at[:3, :3], part.first_pose, switches)
            for part, at in self._parts
        ] or [self._body(to_world, turn, pose, switches)]
        if self.cycle and (rider := self.drawn.get("rider")):
            plan = self.plan.model_copy(update={"class_name": self.plan.parts[1]})
            seated = rider_pose(self.cycle, rider["look"], ridden_m)
            own = replace(self, id=self.id + 1, plan=plan, drawn=rider)
            body = own._body(to_world, turn, seated, ())
            actor = body.actor.model_copy(update={"attributes": {"rides": str(self.id)}})
            bodies.append(replace(body, actor=actor))
        place = {"group": self.group, "yaw_deg": placement.yaw_deg, "drawn": self.drawn}
        return [(body, spawn_of(body.actor, **place)) for body in bodies]

    def refused(self) -> list[Spawn]:
        classes = enumerate(self.plan.parts or [self.plan.class_name], self.id)
        fields = {"group": self.group, "reason": self.refusal}
        return [Spawn.model_validate({"id": n, "class": name} | fields) for n, name in classes]

    @cached_property
    def _parts(self) -> list[tuple["ActorSpec", np.ndarray]]:
        """Each as an actor of its own, with the matrix from its mesh to the whole's."""

        def part(number: int, name: str, component: Component) -> ActorSpec:
            plan, model = self.plan.model_copy(update={"class_name": name}), component.model
            pose = _finished(model.rest, plan, self.drawn, self.scale)
            return replace(self, id=self.id + number, plan=plan, model=model, first_pose=pose)

        found = (
            zip(self.plan.parts, components(self.model), strict=True)
            if self.model and self.plan.parts
            else ()
        )
        return [(part(n, name, each), each.to_assembly) for n, (name, each) in enumerate(found)]

    def _model_fields(self, mesh_to_world: np.ndarray) -> dict[str, Any]:
        """Its pose in the frame of its file, or of its built-in shape."""
        if not (self.plan.labelled and (self.model or self.plan.model in SHAPES)):
            return {}
        matrix = mesh_to_world @ self.model.file_to_actor if self.model else mesh_to_world
        scale = np.linalg.norm(matrix[:3, :3], axis=0)
        name = self.model.content_hash if self.model else self.plan.model
        return {
            "model": None if "animation" in self.drawn else model_key(name, self.plan.symmetries),
            # Finer than other poses, as a file's origin may lie far from its mesh.
            "model_to_world": (
                rigid(matrix[:3, :3] / scale, matrix[:3, 3]).round(13) + 0.0
            ).tolist(),
            "model_scale": [float(f"{side:.13g}") for side in scale],
        }

    def _body(
        self, to_world: np.ndarray, turn: np.ndarray, pose: Pose, switches: tuple[Switch, ...]
    ) -> Body:
        low, high = bounds = pose.mesh.bounds
        origin = transform(to_world, _bottom_centre(bounds))
        bones = None
        if "look" in self.drawn:
            joints = transform(to_world, np.array(list(pose.node_positions.values())))
            bones = dict(zip(RADII, joints.round(5).tolist(), strict=True))
        elif self.plan.keypoints:
            bones = {
                name: transform(to_world, pose.node_positions[node]).tolist()
                for name, node in self.plan.keypoints.items()
                if node not in pose.hidden_nodes
            }
        actor = new_actor(
            self.id,
            self.plan.class_name,
            actor_to_world=(rigid(turn, origin).round(9) + 0.0).tolist(),
            size=((high - low) * self.scale).round(9).tolist(),
            bones=bones,
            bone_radii=self._radii or None,
            attributes={"finish": self.drawn["finish"]} if "finish" in self.drawn else None,
            **self._model_fields(to_world),
        )
        return Body(actor, self.plan.labelled, pose.mesh, to_world, self._tint, switches)


def _bottom_centre(bounds: np.ndarray) -> np.ndarray:
    (x0, y0, z), (x1, y1, _) = bounds.tolist()
    return np.array([(x0 + x1) / 2, (y0 + y1) / 2, z])


_LOOKS = (
    *("size", "height", "color", "surface", "animation", "animation_time_s", "look"),
    *("pose", "roughness", "metallic", "finish", "velocity", "spin_deg_s"),
)


def draw_spec(
    actor_id: int,
    group: int,
    plan: ActorPlan,
    models: Mapping[str, Model],
    random: Callable[[str], np.random.Generator],
    moves: bool = True,
    photos: Files | None = None,
) -> ActorSpec:
    """`random` gives the generator for each of the plan's fields."""
    drawn = {
        name: draw(value, random(name))
        for name in _LOOKS
        if (value := getattr(plan, name)) is not None
    }
    if plan.path:
        drawn["path"] = _drawn_path(plan, random("path"))
    model = models.get(plan.model)
    if "finish" in drawn:
        _add_finish_defaults(drawn, model, random)
    if model and "animation" in drawn and "animation_time_s" not in drawn:
        duration_s = model.clips[drawn["animation"]].duration_s
        drawn["animation_time_s"] = random("animation_time_s").uniform(0, duration_s)
    pose = rest = model.rest if model else _built_in(plan.model, drawn, random, photos)
    if model and drawn.get("surface", OWN) != OWN:
        drawn.setdefault("color", draw(ANY_COLOR, random("color")))
        pose = replace(pose, mesh=resurfaced(pose.mesh, _material(drawn, random, photos)))
    bounds = rest.mesh.bounds
    if "rider" in drawn and (cycle := cycle_of(kind_of(plan.model))):
        seated = rider_pose(cycle, drawn["rider"]["look"]).mesh.bounds
        bounds = np.array([np.minimum(bounds[0], seated[0]), np.maximum(bounds[1], seated[1])])
    if model and "animation" in drawn:
        pose = model.pose(drawn["animation"], drawn["animation_time_s"])
        bounds = _reach(model, drawn["animation"]) if moves else pose.mesh.bounds
    extent, scale = np.ptp(rest.mesh.bounds, axis=0), np.ones(3)
    if "size" in drawn:
        scale = np.divide(drawn["size"], extent, out=scale, where=extent > 0)
    elif "height" in drawn:
        scale *= drawn["height"] / extent[2]
    tilt = None
    if drawn.get("pose", UPRIGHT) != UPRIGHT:
        tilt = draw_tilt(drawn["pose"], rest.mesh, scale, random("tilt"))
    pose = _finished(pose, plan, drawn, scale)
    return ActorSpec(actor_id, group, plan, model, drawn, pose, scale, bounds, tilt=tilt)


def _drawn_path(plan: ActorPlan, random: np.random.Generator) -> list[dict[str, Any]]:
    keys, yaw_deg = [], draw(plan.yaw_deg, random)
    for key in plan.path:
        yaw_deg = yaw_deg if key.yaw_deg is None else draw(key.yaw_deg, random)
        keys.append(
            {"time_s": key.time_s, "position": draw(key.position, random), "yaw_deg": yaw_deg}
        )
    return keys


def _built_in(
    model: str,
    drawn: dict[str, Any],
    random: Callable[[str], np.random.Generator],
    photos: Files | None,
) -> Pose:
    """What more it draws is added to `drawn`."""
    if (kind := kind_of(model)) == PERSON:
        return _standing(drawn["look"])
    if kind in RIDDEN:
        looks = {"look": {"integers": [0, LOOKS - 1]}, "color": {"choice": [*map(list, TOPS)]}}
        drawn["rider"] = {name: draw(value, random("rider")) for name, value in looks.items()}
    if kind in (*RIDDEN, *CYCLES):
        return Pose(cycle_mesh(RIDDEN.get(kind, kind)), {})
    if kind:
        drawn["variant"] = int(random("variant").integers(variants(kind)))
        return Pose(vehicle_mesh(kind, drawn["variant"]), {})
    if drawn["surface"] not in IMAGE_KINDS and model in SHAPES:
        return Pose(shape_mesh(model, drawn["surface"]), {})
    material = _material(drawn, random, photos)
    if model == PROP:
        drawn["form"] = int(random("form").integers(FORMS))
        return Pose(prop_mesh(drawn["form"], material), {})
    if model == CLUTTER:
        drawn["form"] = int(random("form").integers(2**31))
        return Pose(clutter_mesh(drawn["form"], material), {})
    mesh = shape_mesh(model, "plain")
    return Pose(replace(mesh, materials=(material,) * len(mesh.materials), like=mesh), {})


def _material(
    drawn: dict[str, Any], random: Callable[[str], np.random.Generator], photos: Files | None
) -> Material:
    """Of the drawn `surface`. An image takes the place of the drawn colour."""
    if drawn["surface"] not in IMAGE_KINDS:
        return surface_material(drawn["surface"])
    texture = RandomImage.drawn(drawn["surface"], photos, random("picture"))
    drawn["picture"] = texture.record
    drawn.pop("color", None)
    return texture.material(_TEXTURE_PX)


def _add_finish_defaults(
    drawn: dict[str, Any], model: Model | None, random: Callable[[str], np.random.Generator]
) -> None:
    """The colour, roughness and metalness that the scenario leaves to the drawn finish."""
    if finish := FINISHES.get(drawn["finish"]):
        drawn.setdefault("roughness", finish.roughness)
        drawn.setdefault("metallic", finish.metallic)
    if "color" in drawn:
        return
    if finish and finish.color:
        drawn["color"] = list(finish.color)
    elif not model or (finish and not has_colors(model.rest.mesh)):
        drawn["color"] = draw(ANY_COLOR, random("color"))


def _finished(pose: Pose, plan: ActorPlan, drawn: dict[str, Any], scale: np.ndarray) -> Pose:
    roughness, metallic = drawn.get("roughness"), drawn.get("metallic")
    if finish := FINISHES.get(drawn.get("finish", OWN)):
        finish = replace(finish, roughness=drawn["roughness"], metallic=drawn["metallic"])
        scale = scale if is_constant([plan.size, plan.height]) else rounded_scale(scale)
        whitened = "color" in drawn and drawn.get("surface", OWN) in (OWN, "plain")
        return replace(pose, mesh=with_finish(pose.mesh, finish, scale, whitened))
    if roughness is None and metallic is None:
        return pose
    mesh = _with_roughness_metallic(pose.mesh.rest or pose.mesh, roughness, metallic)
    if pose.mesh.rest:
        mesh = replace(pose.mesh, materials=mesh.materials, rest=mesh)
    return replace(pose, mesh=mesh)
