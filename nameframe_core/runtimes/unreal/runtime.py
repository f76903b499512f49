"""Play a plan in the level that Unreal has open, and take each frame from it."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from nameframe_core.base.errors import InputError
from nameframe_core.base.settings import Settings
from nameframe_core.dump.camera import rigid
from nameframe_core.dump.colors import explain_unlisted
from nameframe_core.runtimes.contract import Engine, Pixels, paint_identity
from nameframe_core.runtimes.unreal import palette
from nameframe_core.runtimes.unreal.actor_pool import ActorPool, ActorRequest
from nameframe_core.runtimes.unreal.camera import Camera
from nameframe_core.runtimes.unreal.cut_outs import NOBODY, CutOuts, Drawn, Shot
from nameframe_core.runtimes.unreal.game import CUBE, Game
from nameframe_core.runtimes.unreal.level_actors import LevelActors
from nameframe_core.runtimes.unreal.settings import UnrealSettings
from nameframe_core.runtimes.unreal.visibility import Thing, Visibility
from nameframe_core.scenario.job import Capabilities
from nameframe_core.world.environment.weather import WEATHER
from nameframe_core.world.models.model import Model, Node, Part
from nameframe_core.world.models.shapes import BIN, shape_mesh
from nameframe_core.world.plan import CONVEYOR, Plan
from nameframe_core.world.scenes import level
from nameframe_core.world.scenes.registry import play
from nameframe_core.world.snapshot import Body, Snapshot

_SLAB_M = 0.01  # thick; a table's edge should hardly show
_SET_BY_THE_LEVEL = {*WEATHER, "ground_surface", "ground_color", "ground_picture", "ground_texture"}
_UNLISTED = -2
# A bin is a floor and four upright walls here, as only cubes can be spawned. None shares a corner.
_BIN_BOXES = (
    rigid(np.diag([0.96, 0.96, 0.04]), np.zeros(3)),
    *(rigid(np.diag([0.03, 1, 1]), np.array([x, 0, 0])) for x in (-0.485, 0.485)),
    *(rigid(np.diag([0.95, 0.03, 1]), np.array([0, y, 0])) for y in (-0.485, 0.485)),
)
# The world knows a spawned class by its box alone, and not in the frame of its mesh.
_NO_MODEL = dict.fromkeys(("model", "model_to_world", "model_scale"))


class UnrealRuntime:
    capabilities = Capabilities(
        name="unreal",
        version="3",
        modalities=frozenset({"rgb", "identity", "depth"}),
        scenes=frozenset({"ground", level.SCENE}),
        features=frozenset({"engine", "level"}),
    )

    def __init__(self, plan: Plan, workers: int) -> None:
        self._plan = plan
        self._game: Game | None = None

    def open(self, settings: Settings | None) -> Engine:
        unreal = settings if isinstance(settings, UnrealSettings) else UnrealSettings()
        game = self._game = Game(unreal)
        self._level = LevelActors(game, self._plan)
        self._pool = ActorPool(game, first_color=len(self._level.painted) + 1)
        names = dict.fromkeys(group.model for group in self._plan.actors)
        self._models = {name: _boxes(name, self._boxes_of(name)) for name in names}
        if level.CUBE in names or BIN in names or self._plan.ground:
            self._pool.size_of(CUBE)  # so that a build that cannot move it begins no dump
        self._camera = Camera(game)
        if not self._camera.has_normals:
            raise game.connection.error(
                "has no normal image, without which landscapes, foliage and cut-outs would get "
                "wrong labels. Use the UnrealCV plug-in for Unreal 5."
            )
        self._level.leave_hidden_alone(game, self._camera)
        self._cut_outs = CutOuts()
        return Engine(level=self._level.facts)

    def _boxes_of(self, model: str) -> tuple[np.ndarray, ...]:
        """A cube is scaled to a metre, as in any runtime. A class has its size in Unreal."""
        if model == BIN:
            return _BIN_BOXES
        size = np.ones(3) if model == level.CUBE else self._pool.size_of(_class_of(model))
        return (np.diag([*size, 1]),)

    def play(self, first_frame: int) -> Iterator[Snapshot]:
        for snapshot in play(self._plan, self._models, first_frame, self._level.add_level):
            drawn = {k: v for k, v in snapshot.environment.items() if k not in _SET_BY_THE_LEVEL}
            bodies = tuple(
                replace(b, actor=b.actor.model_copy(update=_NO_MODEL)) for b in snapshot.bodies
            )
            yield self._level.added_to(replace(snapshot, bodies=bodies, environment=drawn))

    def render(self, snapshot: Snapshot) -> Pixels:
        if self._game is None:
            raise InputError("Only a scenario can drive Unreal. Use `nameframe capture-unreal`.")
        ours = len(snapshot.bodies) - len(self._level.level_actors)
        groups = {spawn.id: spawn.group for spawn in snapshot.spawns}
        asked = [
            (body, request)
            for body in snapshot.bodies[:ours]
            for request in self._requests(body, groups.get(body.actor.id))
        ]
        bodies = (*(body for body, _ in asked), *snapshot.bodies[ours:])  # one for each object
        requests, wants = [request for _, request in asked], self._plan.modalities
        scenery = len(asked)  # the first of the level's own
        spawned, level_actors = self._pool.arrange(requests), self._level.level_actors
        camera, painted = self._camera, self._level.painted
        drawn = [
            Drawn(name, n, request.box_to_world, _kind(body, request.unreal_class))
            for n, ((name, _), request, body) in enumerate(
                zip(spawned, requests, bodies, strict=False)
            )
        ] + [
            Drawn(o.name, scenery + n, o.box_to_world, _kind(bodies[scenery + n], o.name))
            for n, o in painted
        ]
        numbers = [number for _, number in spawned] + list(range(1, len(painted) + 1))
        camera.aim(snapshot.view)
        shot = Shot(self._game, camera, snapshot.view, drawn, partial(self._mask, numbers))
        lit = camera.image("lit") if "rgb" in wants else None
        visibility = Visibility(shot, self._level.objects)
        visibility.hide_unmasked({scenery + n: o for n, o in self._level.unmasked.items()})
        owners, depth_m = visibility.hide_cut_outs(self._cut_outs)
        camera.check()
        self._pool.check()
        things = {
            n: Thing([name], f"a {bodies[n].actor.class_name} ({requests[n].unreal_class})", True)
            for n, (name, _) in enumerate(spawned)
            if bodies[n].is_thing
        } | {
            n: Thing([o.name for o in level_actor.objects], level_actor.objects[0].title, False)
            for n, level_actor in enumerate(level_actors, scenery)
            if level_actor.body.is_thing
        }
        owners, depth_m = visibility.corrected(owners, depth_m, lit, things, scenery)
        self._game.show()
        camera.check()
        # NaN is a surface that Unreal does not measure: one that is too far, or not in the mask.
        depth_m = np.where((depth_m > 0) & np.isfinite(depth_m), depth_m, np.nan)
        depth_m = np.where(owners == NOBODY, np.inf, depth_m).astype(np.float32)
        return Pixels(paint_identity(bodies, owners), lit, depth_m if "depth" in wants else None)

    def _mask(self, numbers: list[int]) -> np.ndarray:
        """Each pixel's index among the colours' `numbers`."""
        assert self._game
        mask = self._camera.image("object_mask")
        owner_of = np.full(palette.COLORS + 2, _UNLISTED, np.int32)  # the last is for UNKNOWN
        owner_of[[palette.SKY, *numbers]] = [NOBODY, *range(len(numbers))]
        owners = owner_of[palette.numbers_of(mask)]
        if (owners == _UNLISTED).any():
            listed = [palette.mask_color(number) for number in numbers]
            # The colours that were known are left out, as they may be a few levels off.
            strange = np.where((owners == _UNLISTED)[..., None], mask, 0)
            raise self._game.connection.error(
                f"drew a mask in which {explain_unlisted(strange, listed)} "
                "`nameframe check-unreal` tests the project."
            )
        return owners

    def _requests(self, body: Body, group: int | None) -> list[ActorRequest]:
        size = np.ptp(body.mesh.bounds, axis=0)
        if group is None and body.actor.class_name != CONVEYOR:
            # The ground, which is flat, becomes the top of a slab.
            slab = rigid(np.diag([*size[:2], _SLAB_M]), np.array([0, 0, -_SLAB_M]))
            return [ActorRequest(CUBE, slab)]
        model = level.CUBE if group is None else self._plan.actors[group].model
        boxes = _BIN_BOXES if model == BIN else [np.diag([*size, 1])]
        return [ActorRequest(_class_of(model), body.mesh_to_world @ box) for box in boxes]

    def close(self) -> None:
        game, self._game = self._game, None
        if game:
            game.close()


def _kind(body: Body, name: str) -> str | None:
    return None if body.is_thing or name == CUBE else name


def _class_of(model: str) -> str:
    return CUBE if model in (level.CUBE, BIN) else model.removeprefix(level.ENGINE_MODEL)


def _boxes(name: str, boxes: tuple[np.ndarray, ...]) -> Model:
    """All that the world needs to know of an actor that Unreal draws."""
    cube, no_morphs = shape_mesh(level.CUBE, "plain"), np.zeros((0, 0, 3))
    nodes = [Node("box", None, {"matrix": box, "weights": np.zeros(0)}) for box in boxes]
    parts = tuple(Part(number, cube, None, no_morphs) for number in range(len(boxes)))
    return Model(dict(enumerate(nodes)), parts, (), np.eye(4), name)
