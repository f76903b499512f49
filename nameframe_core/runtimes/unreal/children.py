"""Child actors. Each has a mask colour of its own, and the plug-in does not tell whose it is."""

import re
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from nameframe_core.runtimes.unreal import palette
from nameframe_core.runtimes.unreal.game import Game
from nameframe_core.runtimes.unreal.manifest import LevelObject, unmasked
from nameframe_core.world.scenes import level

_CHILD = re.compile(r".+_CAT(_.+)?")  # Unreal names one after its "child actor template"
_TOUCH_M = 0.05


def adopted(
    game: Game, by_class: Mapping[str, Sequence[LevelObject]], things: Collection[str]
) -> dict[str, list[LevelObject]]:
    """By a thing's name, the child actors of its class that touch it.

    Raises at one that touches a thing and has no class, since it may be a part of it or not.
    """
    adults = [(name, o) for name in things for o in by_class.get(name, ())]
    candidates = [
        (name, o)
        for name in (*things, level.SCENERY.name)
        for o in by_class.get(name, ())
        if adults and _CHILD.fullmatch(o.name)
    ]
    black = {o.name: palette.mask_color(palette.SKY) for _, o in candidates}
    game.paint(black)
    meshless = unmasked(game, [o for _, o in candidates], black)
    bounds = np.reshape([o.bounds for _, o in adults], (-1, 2, 3))
    lengths = np.linalg.norm(np.ptp(bounds, axis=1), axis=1)
    children: dict[str, list[LevelObject]] = {}
    # Small ones first, so that a child's children go with it.
    for name, child in sorted(candidates, key=lambda pair: _length(pair[1])):
        shared = np.fmin(bounds[:, 1], child.bounds[1]) - np.fmax(bounds[:, 0], child.bounds[0])
        overlap = (shared + _TOUCH_M).clip(0).prod(axis=1) * (_length(child) < 0.7 * lengths)
        if name != level.SCENERY.name:
            overlap *= [its_class == name for its_class, _ in adults]
        if child.name in meshless or not overlap.any():
            continue
        its_class, parent = adults[overlap.argmax()]
        if name != its_class:
            raise game.connection.error(
                f"does not tell whether the child actor {child.title} is a part of {parent.title}. "
                f"If so, match it under `level.things.{its_class}` too. If not, give it another "
                "class under `level`."
            )
        children.setdefault(parent.name, []).extend([child, *children.pop(child.name, ())])
    return children


def _length(found: LevelObject) -> float:
    return float(np.linalg.norm(np.ptp(found.bounds, axis=0)))
