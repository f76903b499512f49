"""Play a plan in the level that Unreal has open, and take each frame from it."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from nameframe_core.base.errors import InputError
from nameframe_core.base.settings import Settings
from nameframe_core.dump.camera import rigid
from nameframe_core.dump.colors import explain_unlisted
from nameframe_core.runtimes.contract import Engine, Pixels, paint_identity
from nameframe_core.runtimes.unreal import palette
from nameframe_core.runtimes.unreal.buffers import NOBODY, missing_from_mask, settled_depth
from nameframe_core.runtimes.unreal.camera import Camera
from nameframe_core.runtimes.unreal.cast import Cast, Role
from nameframe_core.runtimes.unreal.furnishing import Furnishing
from nameframe_core.runtimes.unreal.game import CUBE, Game
from nameframe_core.runtimes.unreal.settings import UnrealSettings
from nameframe_core.scenario.job import Capabilities
from nameframe_core.world.environment.weather import WEATHER
from nameframe_core.world.models.model import Model, Node, Part
from nameframe_core.world.models.shapes import shape_mesh
from nameframe_core.world.plan import Plan
from nameframe_core.world.scenes import level
from nameframe_core.world.scenes.registry import play
from nameframe_core.world.snapshot import Body, Snapshot

_SLAB_M = 0.01  # thick; a table's edge should hardly show
_NOT_OURS_TO_SAY = {*WEATHER, "ground_surface", "ground_color", "ground_picture"}
_UNLISTED = -2


class UnrealRuntime:
    capabilities = Capabilities(
        name="unreal",
        version="1",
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
        self._level = Furnishing(game, self._plan)
        self._cast = Cast(game, first_color=len(self._level.fixtures) + 1)
        names = dict.fromkeys(group.model for group in self._plan.actors)
        self._models = {name: _box(name, self._size_of(name)) for name in names}
        self._camera = Camera(game)
        return Engine(level=self._level.facts)

    def _size_of(self, model: str) -> np.ndarray:
        """A cube is scaled to a metre, as in any runtime. A class has its size in Unreal."""
        return np.ones(3) if model == level.CUBE else self._cast.size_of(_class_of(model))

    def play(self, first_frame: int) -> Iterator[Snapshot]:
        for snapshot in play(self._plan, self._models, first_frame, self._level.furnish):
            drawn = {k: v for k, v in snapshot.environment.items() if k not in _NOT_OURS_TO_SAY}
            yield self._level.added_to(replace(snapshot, environment=drawn))

    def render(self, snapshot: Snapshot) -> Pixels:
        if self._game is None:
            raise InputError("Only a scenario can drive Unreal. Use `nameframe capture-unreal`.")
        bodies, wants = snapshot.bodies, self._plan.modalities
        scenery = len(bodies) - len(self._level.fixtures)  # the first of the level's own
        groups = {spawn.id: spawn.group for spawn in snapshot.spawns}
        roles = [self._role(body, groups.get(body.actor.id)) for body in bodies[:scenery]]
        numbers = [*self._cast.stage(roles), *range(1, len(self._level.fixtures) + 1)]
        pictures = self._camera.shoot(snapshot.view, lit="rgb" in wants)
        self._cast.check()

        owner_of = np.full(palette.COLORS + 2, _UNLISTED, np.int32)  # the last is for UNKNOWN
        owner_of[[palette.SKY, *numbers]] = [NOBODY, *range(len(bodies))]
        owners = owner_of[palette.numbers_of(pictures.mask)]
        if (owners == _UNLISTED).any():
            listed = [palette.mask_color(number) for number in numbers]
            # The colours that were known are left out, as they may be a few levels off.
            strange = np.where((owners == _UNLISTED)[..., None], pictures.mask, 0)
            raise self._game.link.error(
                f"drew a mask in which {explain_unlisted(strange, listed)} "
                "`nameframe check-unreal` tests the project."
            )
        boxes = {n: r.box_to_world for n, r in enumerate(roles) if bodies[n].actor.id in groups}
        boxes |= {n: b.mesh_to_world for n, b in enumerate(bodies) if n >= scenery and b.is_thing}
        owners[missing_from_mask(snapshot.view, owners, pictures.depth_m, boxes)] = scenery
        return Pixels(
            identity=paint_identity(bodies, owners),
            rgb=pictures.lit,
            depth=settled_depth(owners, pictures.depth_m) if "depth" in wants else None,
        )

    def _role(self, body: Body, group: int | None) -> Role:
        size = np.ptp(body.mesh.bounds, axis=0)
        if group is None:  # the ground, which is flat, and becomes the top of a slab
            return Role(CUBE, rigid(np.diag([*size[:2], _SLAB_M]), np.array([0, 0, -_SLAB_M])))
        unreal_class = _class_of(self._plan.actors[group].model)
        return Role(unreal_class, body.mesh_to_world * (*size, 1))

    def close(self) -> None:
        game, self._game = self._game, None
        if game:
            game.close()


def _class_of(model: str) -> str:
    return CUBE if model == level.CUBE else model.removeprefix(level.ENGINE_MODEL)


def _box(name: str, size: np.ndarray) -> Model:
    """All that the world needs to know of an actor that Unreal draws."""
    root = Node("root", None, {"matrix": np.diag([*size, 1]), "weights": np.zeros(0)})
    part = Part(0, shape_mesh(level.CUBE, "plain"), None, np.zeros((0, 0, 3)))
    return Model({0: root}, (part,), (), np.eye(4), name)
