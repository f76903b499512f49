"""Spawn a cube at a known pose, and compare Unreal's images of it with the geometry."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass

import cv2
import numpy as np

from nameframe_core.dump.camera import look_at, quaternion_rotation, rigid
from nameframe_core.dump.camera_models import Pinhole
from nameframe_core.runtimes.unreal import palette
from nameframe_core.runtimes.unreal.actor_pool import ActorPool, ActorRequest
from nameframe_core.runtimes.unreal.camera import Camera, differs, entry_depths
from nameframe_core.runtimes.unreal.game import CUBE, Game
from nameframe_core.runtimes.unreal.manifest import level_name, read_manifest, unmasked
from nameframe_core.runtimes.unreal.settings import UnrealSettings
from nameframe_core.world.snapshot import View

# Nothing here is symmetric, so a flipped axis, a swapped angle or a vertical field of view shows.
_SIZE_M = np.array([1.6, 0.7, 1.1])
_TURN = quaternion_rotation(np.array([0.15, -0.2, 0.3, 0.92]))
_EYE, _TARGET, _ROLL_DEG = np.array([-3.5, 2.0, 2.2]), np.array([0.3, 1.1, 0.2]), 12
_WIDTH, _HEIGHT, _FOV_DEG = 320, 200, 70
_CLEARANCE_M, _HIGHEST_M = 20, 1500
_MIN_OVERLAP, _MAX_DEPTH_ERROR = 0.97, 0.005


@dataclass(frozen=True)
class Check:
    name: str
    ok: bool
    detail: str


@dataclass(frozen=True)
class SelfTest:
    level: str
    checks: tuple[Check, ...]
    unmasked: tuple[str, ...] = ()  # the level's objects that Unreal's mask and depth cannot draw

    @property
    def ok(self) -> bool:
        return all(check.ok for check in self.checks)


def check_unreal(settings: UnrealSettings = UnrealSettings()) -> SelfTest:
    """Check a running Unreal project's box, depth and colour on a cube. The level is restored.

    Parameters
    ----------
    settings : UnrealSettings, optional
        Where the UnrealCV plug-in listens.

    Returns
    -------
    SelfTest
        `ok`, and the `checks`, each with its `name`, `ok` and `detail`. `unmasked` names the
        level's objects that are missing from Unreal's mask. A failed check raises nothing.

    Raises
    ------
    InputError
        If Unreal cannot be reached, times out or refuses a command.

    Examples
    --------
    >>> check_unreal(UnrealSettings(port=9000)).ok
    True
    """
    with closing(Game(settings)) as game:
        objects = read_manifest(game)
        top_m = max((o.bounds[1, 2] for o in objects if not o.is_sky), default=0)
        place = np.array([3.0, -2.0, min(top_m + _CLEARANCE_M, _HIGHEST_M)])
        box_to_world = rigid(_TURN * _SIZE_M, place)
        to_camera = look_at(place + _EYE, place + _TARGET, _ROLL_DEG)
        view = View(_WIDTH, _HEIGHT, Pinhole.from_fov(_WIDTH, _HEIGHT, _FOV_DEG), to_camera)
        black = {o.name: palette.mask_color(palette.SKY) for o in objects}
        game.paint(black)
        missing = unmasked(game, [o for o in objects if not o.is_sky], black)
        pool, camera = ActorPool(game, first_color=1), Camera(game)
        ((name, number),) = pool.arrange([ActorRequest(CUBE, box_to_world)])
        camera.aim(view)
        checks = list(_check_images(camera, view, box_to_world, number))
        checks.append(_check_normals(game, camera, name))
        camera.check()
        pool.check()
        titles = tuple(o.title for o in objects if o.name in missing)
        return SelfTest(level_name(game), tuple(checks), titles)


def _check_normals(game: Game, camera: Camera, cube: str) -> Check:
    if not camera.has_normals:
        return Check("normal", False, "there is no normal image; use the plug-in for Unreal 5")
    drawn = palette.numbers_of(camera.image("object_mask")) != palette.SKY
    normals = camera.image("normal")
    game.hide([cube])
    changed = differs(normals, camera.image("normal"))
    game.show()
    overlap = (drawn & changed).sum() / max((drawn | changed).sum(), 1)
    detail = f"what changes when the cube is hidden overlaps its mask by {overlap:.1%}"
    return Check("normal", bool(overlap >= _MIN_OVERLAP), detail)


def _check_images(
    camera: Camera, view: View, box_to_world: np.ndarray, number: int
) -> Iterator[Check]:
    mask = camera.image("object_mask")
    y, x = np.indices((view.height, view.width))
    expected = entry_depths(view, box_to_world, x, y)
    due, drawn = np.isfinite(expected), palette.numbers_of(mask) != palette.SKY
    overlap = (due & drawn).sum() / (due | drawn).sum()
    box, due_box = (cv2.boundingRect(pixels.astype(np.uint8)) for pixels in (drawn, due))
    yield Check(
        "box",
        bool(overlap >= _MIN_OVERLAP and np.abs(np.subtract(box, due_box)).max() <= 1),
        f"{list(box)}, expected {list(due_box)}; the outlines overlap by {overlap:.1%}",
    )

    inner = cv2.erode(due.astype(np.uint8), np.ones((5, 5), np.uint8)) > 0
    depths = camera.depth_m()[inner]
    error = float(
        np.quantile(np.nan_to_num(abs(depths / expected[inner] - 1), nan=9, posinf=9), 0.99)
    )
    yield Check(
        "depth",
        error <= _MAX_DEPTH_ERROR,
        f"median {np.median(depths):.3f} m, expected {np.median(expected[inner]):.3f} m along the "
        f"view axis; off by up to {error:.2%}",
    )

    color, shown = palette.mask_color(number), mask[drawn].astype(int)
    off = int(abs(shown - color).max()) if len(shown) else 255
    usual = tuple(np.median(shown, axis=0).astype(int).tolist()) if len(shown) else "nothing"
    yield Check(
        "colour",
        off <= palette.TOLERANCE,
        f"{usual} in the mask, expected {color}; off by up to {off}, and {palette.TOLERANCE} is "
        "allowed",
    )

    colors = len(np.unique(camera.image("lit").reshape(-1, 3), axis=0))
    yield Check("lit", colors > 1, f"{colors:,} colour(s) in the lit image")
