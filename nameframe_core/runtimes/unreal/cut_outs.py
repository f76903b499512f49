"""Find the stuff that Unreal's mask draws wrongly: solid where it has holes, or once if instanced.

With all else hidden, a hole is where showing an object leaves the normal image as it was. That
takes two images for each object, so the parts of it that were seen to be solid are remembered.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import cv2
import numpy as np

from nameframe_core.dump.camera import transform
from nameframe_core.runtimes.unreal.camera import Camera, differs, entry_depths
from nameframe_core.runtimes.unreal.game import OURS, Game
from nameframe_core.world.snapshot import View

NOBODY = -1
FEW_PIXELS = 4  # which may disagree by chance, or at an edge
BLOCK = np.ones((3, 3), np.uint8)
_CELLS = 4  # along each side of an object's bounds
_RAYS, _VIEW_FIELDS = 256, ("K", "world_to_camera")
_FAR_M = 1000  # stands for the depths that Unreal does not measure


@dataclass(frozen=True)
class Drawn:
    """An actor with a mask colour of its own."""

    name: str  # in Unreal
    owner: int  # its index among the bodies
    box_to_world: np.ndarray
    kind: str | None  # shared by stuff of one shape. None for a thing, and for what has no holes


@dataclass(frozen=True)
class Shot:
    """One view of the level."""

    game: Game
    camera: Camera
    view: View
    drawn: Sequence[Drawn]
    mask: Callable[[], np.ndarray]  # renders each pixel's index in `drawn`, or NOBODY

    @contextmanager
    def emptied(self) -> Iterator[np.ndarray]:
        """Hide all that the mask shows, layer by layer. Gives the normal image of what is left."""
        hidden: list[str] = []
        while names := [self.drawn[n].name for n in np.unique(self.mask()) if n != NOBODY]:
            if names[0] in hidden:
                raise self.game.connection.error(f"did not hide {names[0]}. See its log.")
            self.game.hide(names)
            hidden += names
        yield self.camera.image("normal")
        self.game.show(hidden)


class CutOuts:
    def __init__(self) -> None:
        self._with_holes: set[str | None] = set()
        self._instanced: set[str] = set()  # by name; such an actor shows where its mask does not
        self._searched: View | None = None
        # By kind and cell: the least depth from which that part was seen to be solid.
        self._solid_from_m: dict[str | None, np.ndarray] = {}

    def among(self, shot: Shot, mask: np.ndarray, depth_m: np.ndarray) -> list[Drawn]:
        """Those in the mask that have holes, and the instanced ones that are not yet hidden."""
        view, last, self._searched = shot.view, self._searched, shot.view
        is_new = not last or any((getattr(view, n) != getattr(last, n)).any() for n in _VIEW_FIELDS)
        unknown = [
            n
            for n, cells, depths in _cells(shot, mask, depth_m)
            if shot.drawn[n].kind not in self._with_holes
            if (2 * depths < self._seen(shot.drawn[n])[cells]).sum() > FEW_PIXELS
        ]
        if unknown or is_new:
            with shot.emptied() as empty:
                for n in unknown:
                    self._examine(shot, n, empty)
                if is_new:
                    self._find_instanced(shot, empty)
        shown = set(np.unique(mask).tolist())
        return [
            each
            for n, each in enumerate(shot.drawn)
            if (n in shown and each.kind in self._with_holes)
            or (each.name in self._instanced and not shot.game.has_hidden(each.name))
        ]

    def _find_instanced(self, shot: Shot, left: np.ndarray) -> None:
        """Look for the owners of what is `left` in view when all that the mask shows is hidden."""
        sky = np.broadcast_to(np.median(left, axis=(0, 1)).astype(np.uint8), left.shape)
        y, x = np.nonzero(differs(left, sky.copy()))
        if len(y) <= FEW_PIXELS:
            return
        y, x = (axis[:: max(len(axis) // _RAYS, 1)] for axis in (y, x))
        for drawn in shot.drawn:
            is_known = shot.game.has_hidden(drawn.name) or drawn.name in self._instanced
            if is_known or (drawn.kind is None and OURS.fullmatch(drawn.name)):
                continue  # each frame hides our own things, and so checks them
            if np.isfinite(entry_depths(shot.view, drawn.box_to_world, x, y)).any():
                self._probe(shot, drawn, left)

    def _probe(self, shot: Shot, drawn: Drawn, left: np.ndarray) -> None:
        game, name = shot.game, drawn.name

        def has_changed() -> bool:
            return bool(differs(left, shot.camera.image("normal")).sum() > FEW_PIXELS)

        game.set_visibility([name], "show")
        if has_changed():  # the level itself had hidden it
            game.set_visibility([name], "hide")
            return
        game.hide([name])
        if has_changed():
            if drawn.kind is None:
                raise game.connection.error(
                    f"cannot draw {name} in its mask, as it is instanced. Keep it out of "
                    "`level.things`."
                )
            self._instanced.add(name)
        game.show([name])

    def _seen(self, drawn: Drawn) -> np.ndarray:
        return self._solid_from_m.setdefault(drawn.kind, np.full(_CELLS**3, np.inf))

    def _examine(self, shot: Shot, index: int, empty: np.ndarray) -> None:
        drawn = shot.drawn[index]
        shot.game.show([drawn.name])
        mask, depth_m, normals = shot.mask(), shot.camera.depth_m(), shot.camera.image("normal")
        shot.game.hide([drawn.name])
        if (_inner(mask) & (mask == index) & ~differs(normals, empty)).sum() > FEW_PIXELS:
            self._with_holes.add(drawn.kind)
        if (_inner(mask) & (mask != index) & differs(normals, empty)).sum() > FEW_PIXELS:
            self._instanced.add(drawn.name)
        for _, cells, depths in _cells(shot, np.where(mask == index, mask, NOBODY), depth_m):
            np.minimum.at(self._seen(drawn), cells, depths)


def _inner(mask: np.ndarray) -> np.ndarray:
    values = mask.astype(np.float32)
    return cv2.erode(values, BLOCK) == cv2.dilate(values, BLOCK)


def _cells(
    shot: Shot, mask: np.ndarray, depth_m: np.ndarray
) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """For each actor that may have holes: its index, and each inner pixel's cell and depth."""
    may_have_holes = np.array([*(each.kind is not None for each in shot.drawn), False])
    y, x = np.nonzero(may_have_holes[mask] & _inner(mask))
    order = np.argsort(mask[y, x], kind="stable")
    y, x = y[order], x[order]
    depths = np.fmin(depth_m[y, x], _FAR_M)
    points = shot.view.camera.pixel_rays(x, y) * depths[:, None]
    for n, start, count in zip(*np.unique(mask[y, x], True, return_counts=True), strict=True):
        own = slice(start, start + count)
        to_box = np.linalg.inv(shot.view.world_to_camera @ shot.drawn[n].box_to_world)
        cells = ((transform(to_box, points[own]) + np.array([0.5, 0.5, 0])) * _CELLS).clip(
            0, _CELLS - 1
        )
        yield int(n), cells.astype(int) @ (1, _CELLS, _CELLS**2), depths[own]
