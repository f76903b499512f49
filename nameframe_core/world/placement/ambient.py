"""The vehicles and people that fill a scene: what each one is, and where it starts."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from nameframe_core.world.agents.roads import Lane
from nameframe_core.world.agents.walking import HALF_WIDTH_M
from nameframe_core.world.draws import draw
from nameframe_core.world.models.catalog.designs import PAINTS, VEHICLES
from nameframe_core.world.models.catalog.figures import KEYPOINTS
from nameframe_core.world.models.catalog.kinds import (
    PERSON,
    default_appearance,
    instance_classes,
    usual_class,
)
from nameframe_core.world.models.catalog.people import AMBIENT_LOOKS
from nameframe_core.world.models.model import Model
from nameframe_core.world.placement.actors import TRIES, place_at
from nameframe_core.world.placement.collisions import CollisionIndex, Placement
from nameframe_core.world.placement.specs import ActorSpec, draw_spec
from nameframe_core.world.plan import ActorPlan, Plan
from nameframe_core.world.scenes.static import StaticScene
from nameframe_core.world.snapshot import SCENE_GROUP

RUN, SIT, STAND, WALK = "run", "sit", "stand", "walk"
_ACTIVITIES = {WALK: 0.6, "pair": 0.17, RUN: 0.05, STAND: 0.11, SIT: 0.07}
_RIDERS = {"cyclist": 15.0, "motorcyclist": 3.5, "scooter_rider": 3.5}  # beside `Design.share`
_ABREAST_M = (0.25, 1.0)  # right of a footway's middle
_LONGEST_PARKED_M = 5.3
_BUSY_M = 55.0  # the town thins out with distance from its busiest place, by half in about this far
_CAMERA_ROOM_M = 5.0  # that a parked vehicle leaves a camera at the kerb
_Start = tuple[complex, complex]  # a place and a heading


def kind_plan(kind: str, plan: Plan, models: Mapping[str, Model]) -> ActorPlan:
    """One of a kind: the built-in model, or whatever stands in for it, scaled to match."""
    name = "vehicle" if kind in VEHICLES and plan.track else usual_class(kind)
    fields: dict[str, Any] = {"model": f"builtin:{kind}", "parts": instance_classes(kind, name)}
    fields |= default_appearance(kind)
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


class _Spots:
    """Places to draw from, of which those near the busiest are the likeliest."""

    def __init__(self, places: Sequence[complex], busiest: complex) -> None:
        self._sums = np.cumsum(1 / (1 + (abs(np.array(places) - busiest) / _BUSY_M) ** 3))

    def draw(self, random: np.random.Generator) -> list[int]:
        return np.searchsorted(self._sums, random.uniform(0, self._sums[-1], TRIES)).tolist()


class Ambient:
    def __init__(
        self,
        plan: Plan,
        models: Mapping[str, Model],
        scene: StaticScene,
        random: np.random.Generator,
        busiest: complex = 0j,
    ) -> None:
        self._plan, self._models, self._scene, self._random = plan, models, scene, random
        self._roads, self._busiest = scene.roads, busiest
        self._waiting: tuple[int, _Start] | None = None  # a walker's id, and a companion's start

    @cached_property
    def _resting(self) -> dict[str, tuple[Sequence[_Start], _Spots]]:
        own = {"park": self._roads.bays, SIT: self._roads.seats, STAND: self._roads.stands}
        return {
            name: (starts, _Spots([place for place, _ in starts], self._busiest))
            for name, starts in own.items()
            if starts
        }

    @cached_property
    def _pavements(self) -> tuple[list[tuple[complex, complex, float]], _Spots]:
        """Stretches of about 8 m: where each begins, its direction and its length."""
        stretches = [
            (a + (b - a) * n / count, (b - a) / abs(b - a), abs(b - a) / count)
            for a, b in self._roads.pavements
            for count in [max(round(abs(b - a) / 8), 1)]
            for n in range(count)
        ]
        return stretches, _Spots([start for start, _, _ in stretches], self._busiest)

    @cached_property
    def _lanes(self) -> tuple[list[tuple[Lane, float]], _Spots]:
        marks = [(a, m) for a in self._roads.lanes for m in np.arange(4, a.length, 8).tolist()]
        return marks, _Spots([lane.at(along_m) for lane, along_m in marks], self._busiest)

    def _starts(self, spec: ActorSpec, activity: str) -> Iterator[_Start]:
        random = self._random
        if activity in self._resting:
            starts, spots = self._resting[activity]
            askew = (0.3, 0.06) if activity == "park" else (0, 0)
            for n in spots.draw(random):
                if activity == STAND:  # they come in twos, and fill up in turn
                    yield starts[n - n % 2]
                place, way = starts[n | (activity == STAND)]
                yield place + way * complex(*random.uniform(-1, 1, 2) * askew), way
        elif spec.walks:
            stretches, spots = self._pavements
            for start, way, length_m in map(stretches.__getitem__, spots.draw(random)):
                right_m = spec.drawn.get("keeps_m") or random.uniform(0.05, HALF_WIDTH_M)
                yield start + way * complex(length_m * random.uniform(0.02, 0.98), -right_m), way
        else:
            (marks, spots), margin = self._lanes, spec.size[0] / 2 + 1
            for lane, mark_m in map(marks.__getitem__, spots.draw(random)):
                along_m = min(max(mark_m + random.uniform(-4, 4), margin), lane.length - margin)
                yield (
                    lane.at(along_m) - 1j * lane.heading(along_m) * spec.keeps_right_m,
                    lane.heading(along_m),
                )

    @cached_property
    def _riders(self) -> dict[str, float]:
        """Those whose classes the scenario has left to the scene."""
        things = {c.name: c.keypoints for c in self._plan.classes if c.kind == "thing"}
        is_ridden = bool(self._roads.junctions) and things.get("rider") == KEYPOINTS
        return {k: share for k, share in _RIDERS.items() if is_ridden and usual_class(k) in things}

    def _choose(self, shares: Mapping[str, float]) -> str:
        sums = np.cumsum(list(shares.values()))
        return list(shares)[np.searchsorted(sums, self._random.uniform(0, sums[-1]))]

    def _vehicle(self, is_parked: bool) -> tuple[ActorPlan, dict[str, Any]]:
        longest = _LONGEST_PARKED_M if is_parked else math.inf
        shares = {kind: d.share for kind, d in VEHICLES.items() if d.size[0] < longest}
        kind = self._choose(shares if is_parked else shares | self._riders)
        plan = kind_plan(kind, self._plan, self._models)
        is_private = plan.color and len(plan.color["choice"]) == len(PAINTS)
        changed = {"color": self._tone(plan.color, 0.08)} if is_private else {}
        return plan.model_copy(update=changed | {"autopilot": not is_parked}), {}

    def _person(self, actor_id: int) -> tuple[ActorPlan, dict[str, Any]]:
        plan = kind_plan(PERSON, self._plan, self._models)
        doing = {
            a: share
            for a, share in _ACTIVITIES.items()
            if a not in (SIT, STAND) or a in self._resting
        }
        more: dict[str, Any] = {"activity": self._choose(doing) if plan.look else WALK}
        if self._waiting or more["activity"] == "pair":
            first, side = (self._waiting[0], 1) if self._waiting else (actor_id, 0)
            more = {"activity": WALK, "with": first, "keeps_m": _ABREAST_M[side]}
        changed: dict[str, Any] = {"autopilot": more["activity"] in (WALK, RUN)}
        if plan.look:
            changed |= {
                "look": {"integers": [0, AMBIENT_LOOKS - 1]},
                "color": self._tone(plan.color, 0.2),
            }
        return plan.model_copy(update=changed), more

    def _tone(self, usual: Any, unusual_share: float) -> list[int]:
        """Near one of the usual colours, or now and then any."""
        random = self._random
        color = (
            random.uniform(0.35, 1, 3) * random.uniform(60, 220)
            if random.random() < unusual_share
            else draw(usual, random)
        )
        return (
            (color * random.normal(1, 0.03, 3) * random.uniform(0.8, 1.1))
            .clip(8, 245)
            .astype(int)
            .tolist()
        )

    def spec(
        self, new_id: Callable[[], int], walks: bool, number: int, index: CollisionIndex
    ) -> ActorSpec:
        """The `number`th person or vehicle. Where there are bays, every second vehicle parks."""
        actor_id, is_parked = new_id(), not walks and number % 2 == 1 and bool(self._roads.bays)
        plan, more = self._person(actor_id) if walks else self._vehicle(is_parked)
        for _ in range(plan.ids - 1):
            new_id()
        spec = draw_spec(actor_id, SCENE_GROUP, plan, self._models, lambda _: self._random)
        spec = replace(spec, drawn=spec.drawn | more)
        beside, self._waiting = [self._waiting[1]] if self._waiting else [], None
        for starts in (
            beside,
            self._starts(spec, "park" if is_parked else more.get("activity", "")),
        ):
            for place, way in starts:
                placement = place_at(place, way, spec, self._scene)
                if self._is_free(placement, index, walks, is_parked):
                    index.add(actor_id, placement)
                    if more.get("with") == actor_id:
                        self._waiting = actor_id, (place - 1j * way * np.ptp(_ABREAST_M), way)
                    return replace(spec, placement=placement)
        if more.get("activity") in (SIT, STAND):  # every seat is taken
            del self._resting[more["activity"]]
            return self.spec(lambda: actor_id, walks, number, index)
        return replace(spec, refusal=f"overlap: no free place in {TRIES} tries")

    @staticmethod
    def _is_free(placement: Placement, index: CollisionIndex, walks: bool, is_parked: bool) -> bool:
        room = placement if walks or is_parked else placement.with_headway()
        hides = is_parked and any(
            np.linalg.norm(camera - placement.position) < _CAMERA_ROOM_M
            for camera in index.kerbside_cameras
        )
        return index.blocker(room) is None and not (hides or index.holds_camera(placement))
