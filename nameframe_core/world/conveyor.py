"""A conveyor: a belt that runs east between two hoods, and the parts that it carries.

The belt is cut into lengths. Each has its own parts, which follow from the seed alone, so any
moment can be shown without the ones before it.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import lru_cache

import numpy as np

from nameframe_core.dump.camera import rigid
from nameframe_core.dump.colors import identity_color
from nameframe_core.dump.records import Actor, Spawn
from nameframe_core.world.draws import draw, generator, outcomes
from nameframe_core.world.models.meshes import Rgb
from nameframe_core.world.models.model import Model
from nameframe_core.world.models.shapes import shape_mesh
from nameframe_core.world.motion import moved
from nameframe_core.world.placement.actors import TRIES, draw_actors
from nameframe_core.world.placement.collisions import CollisionIndex, Placement
from nameframe_core.world.placement.specs import ActorSpec
from nameframe_core.world.plan import CONVEYOR, Plan
from nameframe_core.world.scenes.static import to_tint
from nameframe_core.world.snapshot import Body

_STEEL, _BED = to_tint((150, 155, 160)), to_tint((25, 25, 25))
_FRAME_BOXES = 11
_IDS = 2**24  # as many as there are identity colours
_Length = tuple[list[tuple[Body, Spawn]], list[Spawn]]  # what lies on it, and what was refused


class Conveyor:
    def __init__(self, plan: Plan, models: Mapping[str, Model], episode: int, first_id: int):
        """Its own bodies take the ids to `last_id`. Its parts' come after all other actors'."""
        assert plan.conveyor
        self._plan, self._models, self._episode = plan, models, episode
        own = {k: draw(v, generator(plan.seed, episode, f"conveyor.{k}")) for k, v in plan.conveyor}
        self.drawn = {f"conveyor_{name}": value for name, value in own.items()}
        self._speed_mps, self._size = own["speed_mps"], (own["length"], own["width"], own["height"])
        self._belt = shape_mesh("builtin:box", own["surface"]), to_tint(own["color"])
        # A slat is as long as a hood, under which it goes back to the start.
        self._slats = min(math.ceil(own["length"] / own["width"]), 200) + 1
        self._hood_m = own["length"] / (self._slats - 1)
        self._first_id, self.last_id = first_id, first_id + 2 * self._slats + _FRAME_BOXES - 1
        most = [(g.is_fed, math.ceil(max(outcomes(g.count))) * g.ids) for g in plan.actors]
        self._first_part = self.last_id + 1 + sum(ids for is_fed, ids in most if not is_fed)
        self._ids_each = sum(ids for is_fed, ids in most if is_fed)
        self._length = lru_cache(maxsize=4)(self._drawn_length)
        self._frame = list(self._built_frame())

    @property
    def obstacle(self) -> tuple[int, Placement]:
        """The room that it takes up to the belt, so that an actor can stand on that."""
        length, width, height = self._size
        size = np.array([length + 2 * self._hood_m + 0.08 * width, 1.08 * width, height])
        return self._first_id, Placement(np.zeros(3), 0, size)

    def _drawn_specs(self, number: int) -> list[ActorSpec]:
        each = self._ids_each or 1
        first = self._first_part + number % ((_IDS - self._first_part) // each) * each
        return draw_actors(self._plan, self._models, self._episode, first, f"conveyor.{number}.")

    def _drawn_length(self, number: int) -> _Length:
        """As it lies when its middle passes the origin."""
        random = generator(self._plan.seed, self._episode, f"conveyor.{number}.place")
        index, placed, refused = CollisionIndex(), [], []
        for spec in self._drawn_specs(number):
            spec = self._placed(spec, index, random)
            if spec.placement:
                placed += spec.shown(spec.placement, spec.first_pose)
            else:
                refused += spec.refused()
        return placed, refused

    def _placed(
        self, spec: ActorSpec, index: CollisionIndex, random: np.random.Generator
    ) -> ActorSpec:
        length, width, height = self._size
        sides = " x ".join(f"{side:.3g}" for side in spec.size[:2])
        refusal = (
            f"too large: it covers {sides} m, and the conveyor is {length:.3g} x {width:.3g} m"
        )
        for _ in range(TRIES):
            box = Placement(np.zeros(3), draw(spec.plan.yaw_deg, random), spec.size)
            room = (np.array([length, width]) - box.size[:2] @ abs(box.axes)) / 2
            if room.min() < 0:
                continue
            box = replace(box, position=np.append(random.uniform(-room, room), height))
            if index.blocker(box) is None:
                index.add(spec.id, box)
                return replace(spec, placement=box)
            refusal = f"no room: the conveyor had no free place in {TRIES} tries"
        return replace(spec, refusal=refusal)

    def _box(self, number: int, at: tuple[float, ...], size: tuple[float, ...], tint: Rgb) -> Body:
        actor_id = self._first_id + number
        fields = {"id": actor_id, "class": CONVEYOR, "color": identity_color(actor_id)}
        to_world = rigid(np.diag(size), np.array(at))
        mesh = shape_mesh("builtin:box", "plain")
        return Body(Actor.model_validate(fields), False, mesh, to_world, tint)

    def _built_frame(self) -> Iterator[Body]:
        (length, width, height), hood = self._size, self._hood_m
        whole, wall = length + 2 * hood, 0.04 * width
        tallest = max((np.linalg.norm(spec.size) for spec in self._drawn_specs(0)), default=0)
        roof = height + min(max(1.1 * float(tallest), 0.2 * width), 2 * width)
        boxes = [((0.0, 0.0, 0.0), (whole, width, 0.9 * height), _BED)]
        for way in (-1, 1):
            x, y = way * (length + hood) / 2, (width + wall) / 2
            boxes += [
                ((0, way * y, 0), (length, wall, height + wall), _STEEL),
                ((x, y, 0), (hood, wall, roof), _STEEL),
                ((x, -y, 0), (hood, wall, roof), _STEEL),
                ((way * (whole + wall) / 2, 0, 0), (wall, width + 2 * wall, roof), _STEEL),
                ((x + way * wall / 2, 0, roof), (hood + wall, width + 2 * wall, wall), _STEEL),
            ]
        return (self._box(2 * self._slats + n, *box) for n, box in enumerate(boxes))

    def shown(self, time_s: float) -> tuple[list[Body], list[Spawn]]:
        (length, width, height), hood = self._size, self._hood_m
        travelled, reach = self._speed_mps * time_s, (length + hood) / 2
        bodies, spawns, (mesh, tint) = list(self._frame), [], self._belt
        for number in range(self._slats):
            # It comes back under another id, so that neither flow nor blur follows it there.
            laps, along = divmod(number * hood + travelled, 2 * reach)
            at, size = (along - reach, 0, 0.95 * height), (hood, width, 0.05 * height)
            slat = self._box(number + int(laps) % 2 * self._slats, at, size, tint)
            pose = tuple(map(tuple, rigid(np.eye(3), np.round(at, 9)).tolist()))
            actor = slat.actor.model_copy(update={"actor_to_world": pose})
            bodies.append(replace(slat, actor=actor, mesh=mesh))
        nearest = max(round(travelled / length), 0)
        for number in range(max(nearest - 1, 0), nearest + 2):
            placed, refused = self._length(number)
            move = rigid(np.eye(3), np.array([travelled - number * length, 0, 0]))
            spawns += refused if number == nearest else []
            for body, spawn in placed:
                if spawn.position and abs(spawn.position[0] + move[0, 3]) <= reach:
                    body, spawn = moved(body, spawn, move)
                    bodies.append(body)
                    spawns.append(spawn)
        return bodies, spawns
