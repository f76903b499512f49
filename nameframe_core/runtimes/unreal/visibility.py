"""Correct Unreal's mask by what the camera really sees.

The mask and the depth draw a solid stand-in for each static or skeletal mesh, and nothing else. So
they lack landscapes and brushes, have one copy of instanced foliage in the wrong place, and fill
the holes of cut-out materials. The normal image draws the level as it is, and without light.
Where it changes as an object is hidden, that object is in view.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from nameframe_core.dump.camera_models import Pinhole
from nameframe_core.runtimes.unreal.camera import NOISE, differs, entry_depths
from nameframe_core.runtimes.unreal.connection import UnrealError
from nameframe_core.runtimes.unreal.cut_outs import BLOCK, FEW_PIXELS, NOBODY, CutOuts, Shot
from nameframe_core.runtimes.unreal.manifest import LevelObject
from nameframe_core.world.snapshot import View

_SMALL_SHARE = 0.01  # of a thing, which may disagree by chance or at its edge
_OTHER_SLOPE = 0.8  # the cosine between two normals that no image would show alike
_SLACK = 0.005  # float16 rounds depth by up to 0.05%, and bounds can be a little tight
_MAX_NAMED = 5
_REMEDY = (
    "UnrealCV's mask is wrong for cut-out and see-through materials, and for instanced meshes. "
    "Give it an opaque mesh of its own, remove it, or keep it out of the view."
)


def _eroded(pixels: np.ndarray) -> np.ndarray:
    return cv2.erode(pixels.astype(np.uint8), BLOCK) > 0


def _slopes(view: View, depth_m: np.ndarray) -> np.ndarray:
    """Unit normals from depth, and zero for the sky."""
    assert isinstance(view.camera, Pinhole), "the compiler refuses a lens"
    normals = view.camera.normals(np.where(depth_m > 0, 1 / depth_m.clip(1e-6), 0))
    return normals / np.linalg.norm(normals, axis=-1, keepdims=True).clip(1e-12)


@dataclass(frozen=True)
class Thing:
    """An actor that gets a box."""

    names: Sequence[str]  # in Unreal: its own, and its child actors'
    title: str  # in a message
    is_ours: bool


class Visibility:
    """One frame's images. `owners` has each pixel's index among the bodies, or NOBODY."""

    def __init__(self, shot: Shot, objects: Sequence[LevelObject]) -> None:
        self._shot, self._objects = shot, objects
        self._game, self._camera, self._view = shot.game, shot.camera, shot.view
        self._normals = self._bare = shot.camera.image("normal")
        self._unmasked: Sequence[LevelObject] = ()
        self._claims = np.full(self._normals.shape[:2], NOBODY, np.int32)

    def hide_unmasked(self, groups: Mapping[int, Sequence[LevelObject]]) -> None:
        """Hide what the mask cannot draw, and note the pixels that each owner had."""
        for owner, objects in groups.items():
            self._hide(owner, [found.name for found in objects])
        self._unmasked = [found for objects in groups.values() for found in objects]

    def _hide(self, owner: int, names: Sequence[str]) -> None:
        self._game.hide(names)
        before, self._bare = self._bare, self._camera.image("normal")
        self._claims[differs(before, self._bare) & (self._claims == NOBODY)] = owner

    def hide_cut_outs(self, cut_outs: CutOuts) -> tuple[np.ndarray, np.ndarray]:
        """Do the same with cut-out or instanced stuff. Gives the owners and depths of the rest."""
        shot, camera, is_open = self._shot, self._camera, self._claims == NOBODY
        groups: dict[int, list[str]] = {}
        while layer := cut_outs.among(shot, mask := shot.mask(), depth_m := camera.depth_m()):
            for owner in sorted({each.owner for each in layer}):
                names = [each.name for each in layer if each.owner == owner]
                if names[0] in groups.setdefault(owner, []):
                    raise self._game.connection.error(f"did not hide {names[0]}. See its log.")
                groups[owner] += names
                self._hide(owner, names)
        if groups:  # a fence that is parallel to the wall behind it changes no normal as it goes
            nearest_m = depth_m
            with shot.emptied() as empty:
                for owner, names in groups.items():
                    self._game.show(names)
                    alone, own_m = camera.image("normal"), camera.depth_m()
                    self._game.hide(names)
                    solid = is_open & differs(alone, empty) & ~differs(alone, self._normals)
                    solid &= own_m < nearest_m
                    self._claims[solid], nearest_m = owner, np.where(solid, own_m, nearest_m)
        return np.array([*(each.owner for each in shot.drawn), NOBODY], np.int32)[mask], depth_m

    def corrected(
        self,
        owners: np.ndarray,
        depth_m: np.ndarray,
        lit: np.ndarray | None,
        things: Mapping[int, Thing],
        scenery: int,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The true owners and depths. Raises where a thing's pixels cannot be known."""
        self._check_things(owners, depth_m, lit if self._bare is self._normals else None, things)
        true = owners.copy()
        if (sky := self._bare[_eroded(owners == NOBODY)]).size:
            usual = np.broadcast_to(np.median(sky, axis=0).astype(np.uint8), self._bare.shape)
            empty = ~differs(self._bare, usual.copy())
            if empty[owners == NOBODY].mean() > 0.5:  # not so under a dome that has normals
                true[empty & _eroded(owners != NOBODY) & ~np.isin(owners, list(things))] = NOBODY
                true[~empty & _eroded(owners == NOBODY)] = scenery
        claimed = self._claims != NOBODY
        true[claimed] = self._claims[claimed]
        return true, np.where(claimed | (true != owners), np.nan, depth_m)

    def _check_things(
        self,
        owners: np.ndarray,
        depth_m: np.ndarray,
        lit: np.ndarray | None,
        things: Mapping[int, Thing],
    ) -> None:
        in_mask = np.isin(owners, list(things))
        areas = np.bincount(owners[in_mask], minlength=max(things, default=0) + 1)
        # One of the level's that is not in the mask may be hidden already, and must stay so.
        shown = (thing for n, thing in things.items() if thing.is_ours or areas[n])
        names = [name for thing in shown for name in thing.names]
        if not names:
            return
        camera, open_to_view = self._camera, self._claims == NOBODY
        lit = camera.image("lit") if lit is None else lit
        self._game.hide(names)
        behind = camera.image("normal")
        seen = differs(self._bare, behind)
        through = seen & open_to_view & _eroded(~in_mask)
        if through.sum() > FEW_PIXELS:
            fronts = self._in_front(through, depth_m * (1 + 2 * _SLACK), self._objects)
            raise self._error(f"shows a labelled object through {fronts or 'an actor'}")

        def worst(pixels: np.ndarray) -> tuple[np.ndarray, str] | None:
            counts = np.bincount(owners[pixels], minlength=len(areas))
            over = counts - np.maximum(FEW_PIXELS, _SMALL_SHARE * areas)
            owner = int(over.argmax())
            return (pixels & (owners == owner), things[owner].title) if over[owner] > 0 else None

        unseen = in_mask & open_to_view & ~seen
        if worst(unseen):
            # It may only slope as what is behind it does, or be glass, which tints the light.
            slopes = _slopes(self._view, depth_m) * _slopes(self._view, camera.depth_m())
            absent = unseen & _eroded(in_mask & (slopes.sum(axis=-1) < _OTHER_SLOPE))
            if worst(absent):
                change = cv2.absdiff(lit, camera.image("lit")).max(axis=-1)
                elsewhere = np.quantile(change[~in_mask], 0.9) if not in_mask.all() else 0
                absent &= change <= NOISE + elsewhere  # exposure and noise change all pixels
            if found := worst(absent):
                fronts = self._in_front(found[0], depth_m, self._objects, but=names)
                cause = f", or it is behind {fronts}" if fronts else ""
                raise self._error(f"does not show all the mask of {found[1]}: it has holes{cause}")
        if not self._unmasked:
            return
        # Where an unmasked object has the very normal of a thing, only bounds tell which is nearer.
        self._game.show([found.name for found in self._unmasked])
        with_unmasked = camera.image("normal")
        alike = differs(with_unmasked, behind) & ~differs(with_unmasked, self._normals)
        alike &= in_mask & open_to_view
        y, x = np.nonzero(alike)
        enters = [entry_depths(self._view, o.box_to_world, x, y) for o in self._unmasked]
        alike[y, x] = np.min(enters, axis=0) < depth_m[y, x] * (1 - _SLACK)
        if found := worst(alike):
            fronts = self._in_front(found[0], depth_m, self._unmasked)
            raise self._error(f"does not tell whether {fronts} hides {found[1]}")

    def _in_front(
        self,
        pixels: np.ndarray,
        depth_m: np.ndarray,
        objects: Sequence[LevelObject],
        but: Sequence[str] = (),
    ) -> str:
        """The names of those whose bounds begin before these pixels' depths, the smallest first."""
        y, x = (axis[:: max(len(axis) // 16, 1)] for axis in np.nonzero(pixels))
        found = [
            o
            for o in objects
            if not o.is_sky and o.name not in but
            if (entry_depths(self._view, o.box_to_world, x, y) < depth_m[y, x] * (1 - _SLACK)).any()
        ]
        found.sort(key=lambda o: np.ptp(o.bounds, axis=0).sum())
        return " or ".join(o.title for o in found[:_MAX_NAMED])

    def _error(self, problem: str) -> UnrealError:
        return self._game.connection.error(f"{problem}. {_REMEDY}")
