"""Find the landscapes and the like that the level has hidden, which the plug-in does not tell.

A capture hides and shows them in each frame, and must leave these alone.
"""

import numpy as np

from nameframe_core.dump.camera import look_at
from nameframe_core.dump.camera_models import Pinhole
from nameframe_core.runtimes.unreal.camera import Camera, differs
from nameframe_core.runtimes.unreal.cut_outs import FEW_PIXELS
from nameframe_core.runtimes.unreal.game import Game
from nameframe_core.runtimes.unreal.manifest import LevelObject
from nameframe_core.world.snapshot import View

_SIDE_PX, _FOV_DEG = 192, 110
# From the middle of its bounds, in their sizes: from just above, and from two opposite corners.
_EYES = np.array([(0, 0, 0.5), (0.5, 0.5, 0.3), (-0.5, -0.5, 0.3)])
_CLEARANCE = 0.1  # of its longest side


def is_hidden(game: Game, camera: Camera, found: LevelObject) -> bool:
    """Whether showing it changes how it looks from close by. If so, it is hidden again."""
    centre, size = found.bounds.mean(axis=0), np.ptp(found.bounds, axis=0)
    eyes = centre + _EYES * size + np.sign(_EYES) * _CLEARANCE * size.max()
    lens = Pinhole.from_fov(_SIDE_PX, _SIDE_PX, _FOV_DEG)

    def look(eye: np.ndarray) -> np.ndarray:
        camera.aim(View(_SIDE_PX, _SIDE_PX, lens, look_at(eye, centre)))
        return camera.image("normal")

    before = [look(eye) for eye in eyes]
    game.set_visibility([found.name], "show")
    pairs = zip(before, eyes, strict=True)
    if appeared := any(differs(image, look(eye)).sum() > FEW_PIXELS for image, eye in pairs):
        game.set_visibility([found.name], "hide")
    return appeared
