"""The level's own objects as the dump's actors, and as what spawned actors must stand among."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nameframe_core.base.hashing import hash_value
from nameframe_core.dump.camera import rigid
from nameframe_core.runtimes.unreal import palette
from nameframe_core.runtimes.unreal.axes import to_rotation
from nameframe_core.runtimes.unreal.camera import Camera
from nameframe_core.runtimes.unreal.children import adopted
from nameframe_core.runtimes.unreal.game import Game
from nameframe_core.runtimes.unreal.hidden import is_hidden
from nameframe_core.runtimes.unreal.manifest import (
    THINNEST_M,
    LevelObject,
    level_name,
    read_manifest,
    unmasked,
)
from nameframe_core.world.draws import outcomes
from nameframe_core.world.models.shapes import shape_mesh
from nameframe_core.world.placement.collisions import Placement
from nameframe_core.world.placement.specs import spawn_of
from nameframe_core.world.plan import Plan
from nameframe_core.world.scenes import level
from nameframe_core.world.scenes.static import StaticScene
from nameframe_core.world.snapshot import SCENE_GROUP, Body, Snapshot, new_actor

_SQUARE = 5e-3  # radians off the world's axes, within which bounds still fit an object closely
_AFTER_A_CONVEYOR = 16_000_000  # which goes on bringing new ids
_NO_OBSTACLES = (level.GROUND, level.SCENERY.name, level.SKY.name)


@dataclass(frozen=True)
class LevelActor:
    """One thing of the level with its child actors, or all its objects of one class of stuff."""

    body: Body  # its mesh is the unit box, and a thing's is put round its bounds
    objects: tuple[LevelObject, ...]


class LevelActors:
    """Reads the level, and paints each of `painted` with the mask colour of its number, from 1."""

    def __init__(self, game: Game, plan: Plan) -> None:
        self._plan = plan
        self.objects = read_manifest(game)
        by_class = _classify(game, plan, self.objects)
        # A far dome is no surface. A nearer backdrop has a depth, and is an actor like any stuff.
        sky = [found for found in by_class[level.SKY.name] if found.is_sky]
        by_class[level.SKY.name] = [found for found in by_class[level.SKY.name] if not found.is_sky]
        # After every id that the scenario can use, so that those are as in any other runtime.
        first_id = 2 + sum(max(outcomes(group.count)) for group in plan.actors)
        first_id = _AFTER_A_CONVEYOR if plan.conveyor else first_id
        self.level_actors = _level_actors(game, plan, by_class, first_id)
        self.painted = [(n, o) for n, each in enumerate(self.level_actors) for o in each.objects]
        if len(self.painted) >= palette.COLORS:
            problem = f"can tell {palette.COLORS:,} objects apart. Merge some of the level's."
            raise game.connection.error(problem)
        colors = {found.name: palette.mask_color(palette.SKY) for found in sky}
        colors |= {o.name: palette.mask_color(n) for n, (_, o) in enumerate(self.painted, 1)}
        game.paint(colors)
        missing = unmasked(game, [o for _, o in self.painted], colors)
        self.unmasked: dict[int, list[LevelObject]] = {}  # by their actor's index
        for number, level_actor in enumerate(self.level_actors):
            if objects := [found for found in level_actor.objects if found.name in missing]:
                self.unmasked[number] = objects
                if level_actor.body.is_thing:
                    raise game.connection.error(
                        f"cannot draw {objects[0].title} in its mask. It is instanced, or has no "
                        "static or skeletal mesh of its own: keep it out of `level.things`."
                    )
        named = {
            c: [o.name for o in found] for c, found in by_class.items() if c != level.SCENERY.name
        }
        # Not the scenery, among which a running game may come and go as it likes.
        self.facts = {"level": level_name(game), "level_objects": hash_value(named)[:12]}
        self._floors = np.reshape([o.bounds for o in by_class.get(level.GROUND, [])], (-1, 2, 3))
        self._obstacles = tuple(
            (
                level_actor.body.actor.id,
                Placement(o.box_to_world[:3, 3], 0, np.ptp(o.bounds, axis=0)),
            )
            for level_actor in self.level_actors
            if level_actor.body.actor.class_name not in _NO_OBSTACLES
            for o in level_actor.objects
        )
        things = (each.body.actor for each in self.level_actors if each.body.is_thing)
        self._spawns = tuple(spawn_of(actor, group=SCENE_GROUP) for actor in things)

    def leave_hidden_alone(self, game: Game, camera: Camera) -> None:
        shown = {
            number: [found for found in objects if not is_hidden(game, camera, found)]
            for number, objects in self.unmasked.items()
        }
        self.unmasked = {number: objects for number, objects in shown.items() if objects}

    def add_level(self, scene: StaticScene) -> StaticScene:
        height_m = self._height_m if self._plan.scene == level.SCENE else scene.height_m
        return replace(scene, height_m=height_m, obstacles=self._obstacles)

    def _height_m(self, place: complex) -> float:
        """Of the floor there that is nearest to z = 0."""
        low, high, xy = self._floors[:, 0], self._floors[:, 1], (place.real, place.imag)
        under = ((low[:, :2] <= xy) & (xy <= high[:, :2])).all(axis=1)
        return float(min(high[under, 2], key=abs, default=0.0))

    def added_to(self, snapshot: Snapshot) -> Snapshot:
        return replace(
            snapshot,
            bodies=(*snapshot.bodies, *(level_actor.body for level_actor in self.level_actors)),
            spawns=snapshot.spawns + self._spawns,
            environment=snapshot.environment | self.facts,
        )


def _classify(
    game: Game, plan: Plan, objects: Sequence[LevelObject]
) -> dict[str, list[LevelObject]]:
    """The first pattern that matches an object gives its class."""
    assert plan.level
    by_class: dict[str, list[LevelObject]] = defaultdict(list)
    for pattern, name in plan.level.patterns:
        if not any(found.matches(pattern) for found in objects):  # its labels would be missing
            raise game.connection.error(
                f'has no object that matches "{pattern}", a pattern for {name} under `level`. '
                "`nameframe list-unreal` shows the names."
            )
    for found in objects:
        matched = (name for pattern, name in plan.level.patterns if found.matches(pattern))
        by_class[next(matched, (level.SKY if found.is_sky else level.SCENERY).name)].append(found)
    return by_class


def _level_actors(
    game: Game, plan: Plan, by_class: dict[str, list[LevelObject]], first_id: int
) -> list[LevelActor]:
    """The scenery is first, and is there even if it has no objects."""
    level_actors: list[LevelActor] = []

    def add(name: str, objects: Sequence[LevelObject], turn: np.ndarray | None = None) -> None:
        number = first_id + len(level_actors)
        box_to_world, fields = np.eye(4), {}
        if turn is not None:
            corners = np.concatenate([found.bounds for found in objects])
            whole = replace(objects[0], bounds=np.array([corners.min(axis=0), corners.max(axis=0)]))
            box_to_world = whole.box_to_world
            fields = _own_box(whole.bounds, turn)
        mesh = shape_mesh(level.CUBE, "plain")
        body = Body(
            new_actor(number, name, **fields), turn is not None, mesh, box_to_world, (1, 1, 1)
        )
        level_actors.append(LevelActor(body, tuple(objects)))

    children = adopted(game, by_class, [c.name for c in plan.classes if c.kind == "thing"])
    parts = {child.name for each in children.values() for child in each}
    add(level.SCENERY.name, by_class.get(level.SCENERY.name, []))
    for known in plan.classes:
        objects = [found for found in by_class.get(known.name, []) if found.name not in parts]
        if known.kind == "thing":
            rotators = game.read([f"/object/{found.name}/rotation" for found in objects], 3)
            for found, rotator in zip(objects, rotators, strict=True):
                add(known.name, [found, *children.get(found.name, ())], to_rotation(rotator))
        elif objects and known.name != level.SCENERY.name:
            add(known.name, objects)
    return level_actors


def _own_box(bounds: np.ndarray, turn: np.ndarray) -> dict[str, Any]:
    """Bounds lie along the world's axes. They are no 3D box of an object that stands askew."""
    square = turn.round() + 0.0
    if abs(turn - square).max() > _SQUARE:
        return {}
    size = abs(square.T) @ np.ptp(bounds, axis=0).clip(THINNEST_M)
    to_world = rigid(square, bounds.mean(axis=0) - square[:, 2] * size[2] / 2)
    return {"actor_to_world": (to_world.round(9) + 0.0).tolist(), "size": size.round(9).tolist()}
