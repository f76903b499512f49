"""The vehicles and people that fill a scene: what each one is, and where it starts."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from nameframe_core.world.agents.walking import HALF_WIDTH_M
from nameframe_core.world.models.catalog.kinds import PERSON, default_appearance, usual_class
from nameframe_core.world.models.catalog.vehicles import VEHICLES
from nameframe_core.world.models.model import Model
from nameframe_core.world.placement.actors import TRIES, place_at
from nameframe_core.world.placement.collisions import CollisionIndex
from nameframe_core.world.placement.specs import ActorSpec, draw_spec
from nameframe_core.world.plan import ActorPlan, Plan
from nameframe_core.world.scenes.static import StaticScene

GROUP = -1  # in a spawn manifest: the scene's own, and not of the scenario's `actors`
_LONGEST_PARKED_M = 5.3
_BUSY_M = 55.0  # the town thins out with distance from the origin, by half in about this far


def kind_plan(kind: str, plan: Plan, models: Mapping[str, Model]) -> ActorPlan:
    """One of a kind: the built-in model, or whatever stands in for it, scaled to match."""
    name = usual_class(kind)
    if kind != PERSON and plan.track:
        name = "vehicle"
    fields = {"model": f"builtin:{kind}"} | default_appearance(kind)
    if plan.ambient and kind in plan.ambient.models:
        model = models[plan.ambient.models[kind]]
        fields = {"model": model.content_hash, "height": fields.get("height")}
        if kind == PERSON:
            fields["animation"] = model.walk_clip
        else:
            extent = np.ptp(model.rest.mesh.bounds, axis=0).clip(1e-9)
            room = np.multiply(VEHICLES[kind].size[:2], (1, 1.1))
            fields["size"] = (extent * (room / extent[:2]).min()).tolist()
    return ActorPlan.model_validate({"class_name": name, "count": 1, "yaw_deg": 0} | fields)


class Ambient:
    def __init__(
        self,
        plan: Plan,
        models: Mapping[str, Model],
        scene: StaticScene,
        random: np.random.Generator,
    ) -> None:
        self._plan, self._models, self._scene, self._random = plan, models, scene, random

    def _sample(self, places: list[complex]) -> Iterator[int]:
        """Draws from the places, favouring those near the origin."""
        weights = 1 / (1 + (abs(np.array(places)) / _BUSY_M) ** 3)
        return iter(self._random.choice(len(places), TRIES, p=weights / weights.sum()).tolist())

    def _starts(self, spec: ActorSpec, parked: bool) -> Iterator[tuple[complex, complex]]:
        roads, random = self._scene.roads, self._random
        if parked:
            for n in self._sample([place for place, _ in roads.bays]):
                place, way = roads.bays[n]
                yield place + way * complex(*random.uniform((-0.3, -0.06), (0.3, 0.06))), way
        elif spec.walks:
            for n in self._sample([(a + b) / 2 for a, b in roads.pavements]):
                a, b = roads.pavements[n]
                right = -1j * (b - a) / abs(b - a) * random.uniform(0.05, HALF_WIDTH_M)
                yield a + (b - a) * random.uniform(0.02, 0.98) + right, b - a
        else:
            for n in self._sample([lane.at(lane.length / 2) for lane in roads.lanes]):
                lane, margin = roads.lanes[n], spec.size[0] / 2 + 1
                along_m = random.uniform(margin, lane.length - margin)
                yield lane.at(along_m), lane.heading(along_m)

    def _vehicle_kind(self, parked: bool) -> str:
        longest = _LONGEST_PARKED_M if parked else math.inf
        shares = np.array([d.share * (d.size[0] < longest) for d in VEHICLES.values()])
        return list(VEHICLES)[self._random.choice(len(shares), p=shares / shares.sum())]

    def spec(self, actor_id: int, walks: bool, number: int, index: CollisionIndex) -> ActorSpec:
        """The `number`th person or vehicle. Where there are bays, every second vehicle parks."""
        parked = not walks and number % 2 == 1 and bool(self._scene.roads.bays)
        plan = kind_plan(PERSON if walks else self._vehicle_kind(parked), self._plan, self._models)
        plan = plan.model_copy(update={"autopilot": not parked})
        spec = draw_spec(actor_id, GROUP, plan, self._models, lambda _: self._random)
        for place, heading in self._starts(spec, parked):
            placement = place_at(place, heading, spec, self._scene)
            room = placement if walks or parked else placement.with_headway()
            if index.blocker(room) is None and not index.holds_camera(placement):
                index.add(actor_id, placement)
                return replace(spec, placement=placement)
        return replace(spec, refusal=f"overlap: no free place in {TRIES} tries")
