"""The actors that we spawn. They are kept from frame to frame, and only moved."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nameframe_core.dump.camera import rigid
from nameframe_core.dump.records import Vector3
from nameframe_core.runtimes.unreal import palette
from nameframe_core.runtimes.unreal.axes import Placement, bounds_in_metres, placement
from nameframe_core.runtimes.unreal.game import CUBE, Game

_NOWHERE_SPECIAL = (120.0, -340.0, 560.0)
_NO_CONSOLE = (
    "It refused `vbp`, which needs the console that a Shipping build lacks. Package the project as "
    "Development, or spawn a Movable class of its own in place of builtin:box."
)


@dataclass(frozen=True)
class Role:
    """What one actor must do in a frame: fill a box."""

    unreal_class: str
    box_to_world: np.ndarray  # from the unit box, whose origin is its bottom centre


@dataclass(frozen=True)
class _Measures:
    bounds: np.ndarray  # about its pivot, in our axes, at the scale that it spawns with
    scale: Vector3
    is_static: bool


class Cast:
    def __init__(self, game: Game, first_color: int) -> None:
        """Mask colours below the number `first_color` are the level's."""
        self._game, self._link = game, game.link
        self._free = list(range(palette.COLORS, first_color - 1, -1))
        self._measures: dict[str, _Measures] = {}
        self._actors: dict[str, list[tuple[str, int]]] = defaultdict(list)  # name, colour
        self._placed: dict[str, Placement] = {}

    def size_of(self, unreal_class: str) -> np.ndarray:
        return np.ptp(self._measured(unreal_class).bounds, axis=0)

    def _measured(self, unreal_class: str) -> _Measures:
        if unreal_class not in self._measures:
            self._measures[unreal_class] = self._measure(unreal_class)
        return self._measures[unreal_class]

    def _measure(self, unreal_class: str) -> _Measures:
        game, noun = self._game, "its cube" if unreal_class == CUBE else unreal_class
        (name,) = game.spawn(unreal_class, 1)
        path = f"/object/{name}"
        scale = tuple(game.read([f"{path}/scale"], 3)[0].tolist())
        probe = {path: Placement(_NOWHERE_SPECIAL, (0, 0, 0), scale)}
        game.place(probe)
        if is_static := bool(game.misplaced(probe)):  # as a StaticMeshActor is, such as the cube
            (freed,) = self._link.attempt(_unfixing(name))
            game.place(probe)
            if game.misplaced(probe):
                advice = "Make its root component Movable."
                if unreal_class == CUBE and freed is None:
                    advice = _NO_CONSOLE
                raise self._link.error(f"cannot move {noun}. {advice}")
        bounds = bounds_in_metres(game.read([f"{path}/bounds"], 6) - np.tile(_NOWHERE_SPECIAL, 2))
        if not np.ptp(bounds, axis=0).min() > 0:
            raise self._link.error(f"gives {noun} no volume. Spawn a class that has a solid mesh.")
        color = {name: palette.mask_color(palette.COLORS)}
        game.paint(color)
        game.check_colors(color, f"Give {noun} a static or a skeletal mesh of its own.")
        game.destroy([name])
        return _Measures(bounds, scale, is_static)

    def stage(self, roles: Sequence[Role]) -> list[tuple[str, int]]:
        """Put an actor in each role, and no others. Gives each one's name and colour number."""
        by_class: dict[str, list[int]] = {key: [] for key in self._actors}
        for index, role in enumerate(roles):
            by_class.setdefault(role.unreal_class, []).append(index)
        found, placed = [("", 0)] * len(roles), {}
        for unreal_class, indices in by_class.items():
            actors = self._hire(unreal_class, len(indices))
            for index, actor in zip(indices, actors, strict=True):
                found[index], placed[f"/object/{actor[0]}"] = actor, self._placement(roles[index])
        self._game.place({p: new for p, new in placed.items() if new != self._placed.get(p)})
        self._placed = placed
        return found

    def _hire(self, unreal_class: str, wanted: int) -> list[tuple[str, int]]:
        measures, actors = self._measured(unreal_class), self._actors[unreal_class]
        self._game.destroy([name for name, _ in actors[wanted:]])
        self._free += [number for _, number in actors[wanted:]]
        del actors[wanted:]
        if wanted - len(actors) > len(self._free):
            raise self._link.error(
                f"can tell {palette.COLORS:,} things apart, the level's among them. Ask for fewer."
            )
        new = {n: self._free.pop() for n in self._game.spawn(unreal_class, wanted - len(actors))}
        if measures.is_static:
            self._link.ask(*map(_unfixing, new))
        self._game.paint({name: palette.mask_color(number) for name, number in new.items()})
        actors += new.items()
        return actors

    def _placement(self, role: Role) -> Placement:
        measures = self._measured(role.unreal_class)
        low, high = measures.bounds
        bottom_centre = np.array([*(low + high)[:2] / 2, low[2]])
        to_box = rigid(np.diag(1 / (high - low)), -bottom_centre / (high - low))
        return placement(role.box_to_world @ to_box, measures.scale)

    def check(self) -> None:
        """Read every actor back. This follows the pictures, so that it vouches for them."""
        if problem := self._game.misplaced(self._placed):
            raise self._link.error(f"{problem}. Spawn a class that stays where it is put.")
        actors = (actor for alike in self._actors.values() for actor in alike)
        self._game.check_colors(
            {name: palette.mask_color(number) for name, number in actors},
            "Stop whatever else colours it.",
        )


def _unfixing(name: str) -> str:
    return f"vbp {name} SetMobility Movable"
