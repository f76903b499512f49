"""What the open level holds: each object's name and bounds, and the class that it is given."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from fnmatch import fnmatchcase

import numpy as np

from nameframe_core.dump.camera import rigid
from nameframe_core.dump.records import Color
from nameframe_core.runtimes.unreal.axes import bounds_in_metres
from nameframe_core.runtimes.unreal.game import Game
from nameframe_core.runtimes.unreal.settings import UnrealSettings

_DOME_M = 2000  # only a sky is this long, wide and high
THINNEST_M = 1e-3


@dataclass(frozen=True)
class LevelObject:
    name: str
    label: str | None  # what the editor's Outliner shows; a packaged game has none
    bounds: np.ndarray  # the lowest and the highest corner, in our axes

    @property
    def is_sky(self) -> bool:
        return bool(np.ptp(self.bounds, axis=0).min() > _DOME_M)

    @property
    def is_foliage(self) -> bool:
        return self.matches("*InstancedFoliageActor*")

    @property
    def title(self) -> str:
        return self.name if self.label in (None, self.name) else f"{self.name} ({self.label})"

    @property
    def box_to_world(self) -> np.ndarray:
        """From the unit box, whose origin is its bottom centre, to its bounds."""
        bottom_centre = np.array([*self.bounds.mean(axis=0)[:2], self.bounds[0, 2]])
        return rigid(np.diag(np.ptp(self.bounds, axis=0).clip(THINNEST_M)), bottom_centre)

    def matches(self, pattern: str) -> bool:
        return any(fnmatchcase(n.lower(), pattern.lower()) for n in (self.name, self.label) if n)


@dataclass(frozen=True)
class Manifest:
    level: str
    objects: Sequence[LevelObject]


def list_unreal(settings: UnrealSettings = UnrealSettings()) -> Manifest:
    """List the objects in a running Unreal project that a scenario's `level` patterns can match.

    Parameters
    ----------
    settings : UnrealSettings, optional
        Where the UnrealCV plug-in listens.

    Returns
    -------
    Manifest
        The `level`'s name, and its `objects`, each with a `name`, a `label` and `bounds` in metres.

    Raises
    ------
    InputError
        If Unreal cannot be reached, times out or refuses a command.

    Examples
    --------
    >>> [each.name for each in list_unreal().objects]
    ['BP_Car_C_0', 'Floor']
    """
    with closing(Game(settings)) as game:
        return Manifest(level_name(game), read_manifest(game))


def read_manifest(game: Game) -> Sequence[LevelObject]:
    """By name. Actors that take up no room, such as a game mode, are left out."""
    rows = game.read([f"/object/{name}/bounds" for name in game.objects], 6)
    boxes = zip(game.objects, map(bounds_in_metres, rows), strict=True)
    solid = {name: box for name, box in boxes if np.ptp(box, axis=0).max() > 0}
    labels = game.connection.attempt(*(f"vget /object/{name}/label" for name in solid))
    if any(labels) and None in labels:  # a pattern could then miss it silently
        raise game.connection.error(
            f"gave no label for {list(solid)[labels.index(None)]}. See its log."
        )
    return [LevelObject(n, label, solid[n]) for n, label in zip(solid, labels, strict=True)]


def unmasked(game: Game, objects: Sequence[LevelObject], colors: Mapping[str, Color]) -> set[str]:
    """Of objects that were given these colours, the names of those that the mask cannot draw."""
    taken = zip(objects, game.colors([found.name for found in objects]), strict=True)
    return {o.name for o, color in taken if color != colors[o.name] or o.is_foliage}


def level_name(game: Game) -> str:
    (name,) = game.connection.attempt("vget /level/name")
    return "/".join(part for part in (game.connection.project, name) if part)
