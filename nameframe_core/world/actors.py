"""Draw a take's actors from the plan, find each a place, and give their bodies at any moment."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from nameframe_core.dump.camera import rigid, transform, yaw_rotation
from nameframe_core.dump.colors import identity_color, srgb_to_linear
from nameframe_core.dump.records import Actor, Spawn
from nameframe_core.world.draws import draw, generator, is_constant
from nameframe_core.world.flesh import flesh_radius
from nameframe_core.world.meshes import Rgb
from nameframe_core.world.models import Model, Pose
from nameframe_core.world.placement import Lot, Stand
from nameframe_core.world.plan import ActorPlan, Plan
from nameframe_core.world.shapes import shape_mesh
from nameframe_core.world.snapshot import Body

TRIES = 60

_reach = lru_cache(maxsize=256)(Model.reach)


@lru_cache(maxsize=4096)
def _flesh(model: Model, node: int) -> float:
    return flesh_radius(model.rest.mesh, model.rest.node_positions[node])


def to_tint(color: Any) -> Rgb:
    red, green, blue = srgb_to_linear(np.array(color) / 255).tolist()
    return red, green, blue


@dataclass(frozen=True)
class Figure:
    """One actor that the plan asks for, with its looks drawn."""

    id: int
    group: int
    plan: ActorPlan
    model: Model | None
    drawn: dict[str, Any]
    first_pose: Pose
    scale: np.ndarray
    bounds: np.ndarray  # of the room that it needs during the take, in the model's units
    stand: Stand | None = None
    refusal: str | None = None

    def body(self, time_s: float) -> Body:
        assert self.stand
        pose = self.first_pose
        if self.model and time_s and "animation" in self.drawn:
            pose = self.model.pose(self.drawn["animation"], self.drawn["animation_time_s"] + time_s)
        turn = yaw_rotation(self.stand.yaw_deg)
        to_world = rigid(turn, self.stand.position) @ rigid(
            np.diag(self.scale), -self.scale * _bottom_centre(self.bounds)
        )
        origin = transform(to_world, _bottom_centre(pose.mesh.bounds))
        bones = {
            name: transform(to_world, pose.node_positions[node]).tolist()
            for name, node in (self.plan.keypoints or {}).items()
        }
        radii = {
            name: round(_flesh(self.model, node) * float(self.scale.mean()), 6)
            for name, node in (self.plan.keypoints or {}).items()
        }
        actor = Actor.model_validate(
            {
                "id": self.id,
                "class": self.plan.class_name,
                "color": identity_color(self.id),
                "actor_to_world": (rigid(turn, origin).round(9) + 0.0).tolist(),
                "size": (np.ptp(pose.mesh.bounds, axis=0) * self.scale).round(9).tolist(),
                "bones": bones or None,
                "bone_radii": radii or None,
            }
        )
        return Body(actor, True, pose.mesh, to_world, to_tint(self.drawn.get("color", (255,) * 3)))

    def spawn(self, body: Body | None) -> Spawn:
        fields: dict[str, Any] = {"reason": self.refusal}
        if body and self.stand:
            position = np.array(body.actor.actor_to_world)[:3, 3].tolist()
            fields = {"position": position, "yaw_deg": self.stand.yaw_deg, "drawn": self.drawn}
        return Spawn.model_validate(
            {"id": self.id, "class": self.plan.class_name, "group": self.group, **fields}
        )


def _bottom_centre(bounds: np.ndarray) -> np.ndarray:
    return np.append(bounds[:, :2].mean(axis=0), bounds[0, 2])


def populate(
    plan: Plan, models: Mapping[str, Model], take: int, first_id: int, camera: np.ndarray
) -> list[Figure]:
    """Every actor that the take asks for, in order of id, each with a stand or a refusal."""
    figures: list[Figure] = []
    for group, actors in enumerate(plan.actors):
        random = {
            purpose: generator(plan.seed, take, f"actors[{group}].{purpose}")
            for purpose in ("count", *_LOOKS)
        }
        for _ in range(draw(actors.count, random["count"])):
            drawn = {
                name: draw(value, random[name])
                for name in _LOOKS
                if (value := getattr(actors, name)) is not None
            }
            model = models.get(actors.model)
            if model and "animation" in drawn and "animation_time_s" not in drawn:
                duration_s = model.clips[drawn["animation"]].duration_s
                drawn["animation_time_s"] = random["animation_time_s"].uniform(0, duration_s)
            moves = plan.step_s is not None
            figures.append(_figure(first_id + len(figures), group, actors, model, drawn, moves))

    lot = Lot(len(figures))
    places = [generator(plan.seed, take, f"actors[{n}].place") for n in range(len(plan.actors))]
    # Actors with a place of their own go first, so that scattered ones cannot take it.
    in_turn = sorted(figures, key=lambda f: (f.plan.position is None, not _is_fixed(f.plan)))
    placed = [_place(figure, lot, places[figure.group], camera) for figure in in_turn]
    return sorted(placed, key=lambda figure: figure.id)


_LOOKS = ("size", "height", "color", "surface", "animation", "animation_time_s")


def _figure(
    actor_id: int,
    group: int,
    plan: ActorPlan,
    model: Model | None,
    drawn: dict[str, Any],
    moves: bool,
) -> Figure:
    pose = rest = model.rest if model else Pose(shape_mesh(plan.model, drawn["surface"]), {})
    bounds = rest.mesh.bounds
    if model and "animation" in drawn:
        pose = model.pose(drawn["animation"], drawn["animation_time_s"])
        bounds = _reach(model, drawn["animation"]) if moves else pose.mesh.bounds
    extent, scale = np.ptp(rest.mesh.bounds, axis=0), np.ones(3)
    if "size" in drawn:
        scale = np.divide(drawn["size"], extent, out=scale, where=extent > 0)
    elif "height" in drawn:
        scale *= drawn["height"] / extent[2]
    return Figure(actor_id, group, plan, model, drawn, pose, scale, bounds)


def _is_fixed(plan: ActorPlan) -> bool:
    return plan.position is not None and is_constant(plan.position)


def _place(figure: Figure, lot: Lot, random: np.random.Generator, camera: np.ndarray) -> Figure:
    plan, size = figure.plan, np.ptp(figure.bounds, axis=0) * figure.scale
    for _ in range(1 if _is_fixed(plan) else TRIES):
        position = (
            [*random.uniform(*plan.region), 0] if plan.region else draw(plan.position, random)
        )
        stand = Stand(np.array(position, float), draw(plan.yaw_deg, random), size)
        blocker = None if plan.allow_overlap else lot.blocker(stand)
        if blocker is None and (_is_fixed(plan) or not stand.holds(camera)):
            if not plan.allow_overlap:
                lot.add(figure.id, stand)
            return replace(figure, stand=stand)
    obstacle = "the camera" if blocker is None else f"actor {blocker}"
    if _is_fixed(plan):
        return replace(figure, refusal=f"overlap: its position is taken by {obstacle}")
    refusal = f"overlap: no free place in {TRIES} tries; the last was taken by {obstacle}"
    return replace(figure, refusal=refusal)
