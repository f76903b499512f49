"""The actors that we spawn. They are kept from frame to frame, and only moved."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nameframe_core.dump.camera import rigid
from nameframe_core.dump.records import Vector3
from nameframe_core.runtimes.unreal import palette
from nameframe_core.runtimes.unreal.axes import Transform, bounds_in_metres, to_transform
from nameframe_core.runtimes.unreal.game import CUBE, Game

_PROBE_CM = (120.0, -340.0, 560.0)
_NO_CONSOLE = (
    "It refused `vbp`, which needs the console that a Shipping build lacks. Package the project as "
    "Development, or spawn a Movable class of its own in place of builtin:box."
)


@dataclass(frozen=True)
class ActorRequest:
    """The box that an actor of a class must fill in a frame."""

    unreal_class: str
    box_to_world: np.ndarray  # from the unit box, whose origin is its bottom centre


@dataclass(frozen=True)
class _ClassInfo:
    bounds: np.ndarray  # about its pivot, in our axes, at the scale that it spawns with
    scale: Vector3
    is_static: bool


class ActorPool:
    def __init__(self, game: Game, first_color: int) -> None:
        """Mask colours below the number `first_color` are the level's."""
        self._game, self._connection = game, game.connection
        self._free = list(range(palette.COLORS, first_color - 1, -1))
        self._infos: dict[str, _ClassInfo] = {}
        self._actors: dict[str, list[tuple[str, int]]] = defaultdict(list)  # name, colour
        self._placed: dict[str, Transform] = {}

    def size_of(self, unreal_class: str) -> np.ndarray:
        return np.ptp(self._info(unreal_class).bounds, axis=0)

    def _info(self, unreal_class: str) -> _ClassInfo:
        if unreal_class not in self._infos:
            self._infos[unreal_class] = self._measure(unreal_class)
        return self._infos[unreal_class]

    def _measure(self, unreal_class: str) -> _ClassInfo:
        game, noun = self._game, "its cube" if unreal_class == CUBE else unreal_class
        before = None if unreal_class == CUBE else game.actor_names()
        (name,) = game.spawn(unreal_class, 1)
        if before:
            self._refuse_children(noun, sorted({*game.actor_names()} - {*before, name}))
        path = f"/object/{name}"
        scale = tuple(game.read([f"{path}/scale"], 3)[0].tolist())
        probe = {path: Transform(_PROBE_CM, (0, 0, 0), scale)}
        game.place(probe)
        if is_static := bool(game.misplaced(probe)):  # as a StaticMeshActor is, such as the cube
            (freed,) = self._connection.attempt(_set_movable(name))
            game.place(probe)
            if game.misplaced(probe):
                advice = "Make its root component Movable."
                if unreal_class == CUBE and freed is None:
                    advice = _NO_CONSOLE
                raise self._connection.error(f"cannot move {noun}. {advice}")
        bounds = bounds_in_metres(game.read([f"{path}/bounds"], 6) - np.tile(_PROBE_CM, 2))
        if not np.ptp(bounds, axis=0).min() > 0:
            raise self._connection.error(
                f"gives {noun} no volume. Spawn a class that has a solid mesh."
            )
        color = {name: palette.mask_color(palette.COLORS)}
        game.paint(color)
        game.check_colors(color, f"Give {noun} a static or a skeletal mesh of its own.")
        game.destroy([name])
        return _ClassInfo(bounds, scale, is_static)

    def _refuse_children(self, noun: str, names: list[str]) -> None:
        """`names` came into the level with an actor. Those with a mesh take a colour."""
        color = palette.mask_color(palette.COLORS)
        self._game.paint(dict.fromkeys(names, color))
        for name, taken in zip(names, self._game.colors(names), strict=True):
            if taken == color:
                raise self._connection.error(
                    f"spawns {noun} with the child actor {name}, which its mask and its bounds "
                    "leave out. Make that mesh a component of the class itself."
                )

    def arrange(self, requests: Sequence[ActorRequest]) -> list[tuple[str, int]]:
        """Put an actor in each box, and no others. Gives each one's name and colour number."""
        by_class: dict[str, list[int]] = {key: [] for key in self._actors}
        for index, request in enumerate(requests):
            by_class.setdefault(request.unreal_class, []).append(index)
        found, placed = [("", 0)] * len(requests), {}
        for unreal_class, indices in by_class.items():
            actors = self._resize(unreal_class, len(indices))
            for index, actor in zip(indices, actors, strict=True):
                found[index], placed[f"/object/{actor[0]}"] = (
                    actor,
                    self._transform(requests[index]),
                )
        self._game.place({p: new for p, new in placed.items() if new != self._placed.get(p)})
        self._placed = placed
        return found

    def _resize(self, unreal_class: str, wanted: int) -> list[tuple[str, int]]:
        info, actors = self._info(unreal_class), self._actors[unreal_class]
        self._game.destroy([name for name, _ in actors[wanted:]])
        self._free += [number for _, number in actors[wanted:]]
        del actors[wanted:]
        if wanted - len(actors) > len(self._free):
            raise self._connection.error(
                f"can tell {palette.COLORS:,} things apart, the level's among them. Ask for fewer."
            )
        new = {n: self._free.pop() for n in self._game.spawn(unreal_class, wanted - len(actors))}
        if info.is_static:
            self._connection.ask(*map(_set_movable, new))
        self._game.paint({name: palette.mask_color(number) for name, number in new.items()})
        actors += new.items()
        return actors

    def _transform(self, request: ActorRequest) -> Transform:
        info = self._info(request.unreal_class)
        low, high = info.bounds
        bottom_centre = np.array([*(low + high)[:2] / 2, low[2]])
        to_box = rigid(np.diag(1 / (high - low)), -bottom_centre / (high - low))
        return to_transform(request.box_to_world @ to_box, info.scale)

    def check(self) -> None:
        """Read every actor back. This follows the images, so that it validates them."""
        if problem := self._game.misplaced(self._placed):
            raise self._connection.error(f"{problem}. Spawn a class that stays where it is put.")
        actors = (actor for alike in self._actors.values() for actor in alike)
        self._game.check_colors(
            {name: palette.mask_color(number) for name, number in actors},
            "Stop whatever else colours it.",
        )


def _set_movable(name: str) -> str:
    return f"vbp {name} SetMobility Movable"
