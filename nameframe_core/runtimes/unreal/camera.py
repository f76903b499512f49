"""A camera of our own in the level, and its images.

Camera 0 will not do: it rides on the player's pawn, and follows it only while the game runs.
"""

import io
from collections.abc import Callable

import cv2
import numpy as np

from nameframe_core.dump.camera import box_crossings
from nameframe_core.dump.images import decode_image
from nameframe_core.runtimes.unreal.axes import CM_PER_M, Transform, camera_transform
from nameframe_core.runtimes.unreal.game import CAMERA, Game
from nameframe_core.world.snapshot import View

_MAX_CM = 65504  # depth passes through float16
NOISE = 2  # levels by which two images of one view may differ


def differs(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return cv2.absdiff(a, b).max(axis=-1) > NOISE


def entry_depths(view: View, box_to_world: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The depth at which each pixel's ray enters a box; +inf where it misses."""
    to_box = np.linalg.inv(view.world_to_camera @ box_to_world)
    rays = view.camera.pixel_rays(x, y) @ to_box[:3, :3].T
    enters, leaves = box_crossings(to_box[:3, 3], rays, np.ones(3))
    return np.where(enters <= leaves, enters, np.inf)


class Camera:
    def __init__(self, game: Game) -> None:
        self._game, self._connection = game, game.connection
        self._intrinsics: tuple[int, int, float] | None = None
        self._placed: dict[str, Transform] = {}
        before = self._locations()
        (name,) = game.spawn(CAMERA, 1)
        after = self._locations()
        if len(after) != len(before) + 1:
            raise self._connection.error(
                "did not add a camera. Press Play, with a pawn in the level."
            )
        # Cameras are listed under one name and in no set order, so ours is found by its position.
        moved = (n for n, location in enumerate(before) if location != after[n])
        self._path = f"/camera/{next(moved, len(before))}"
        probes = f"vset /object/{name}/show", f"vget {self._path}/normal png"
        self.has_normals = all(map(game.has_command, probes))

    def _locations(self) -> list[list[float]]:
        listed = self._connection.text("vget /cameras")
        numbers = range(0 if listed == "ok" else len(listed.split()))
        return self._game.read([f"/camera/{number}/location" for number in numbers], 3).tolist()

    def aim(self, view: View) -> None:
        self._set_intrinsics(view)
        self._placed = {self._path: camera_transform(view)}
        self._game.place(self._placed)

    def image(self, kind: str) -> np.ndarray:
        """`object_mask`, `lit` or `normal`, as RGB."""
        return self._fetch(f"{kind} png", decode_image)

    def depth_m(self) -> np.ndarray:
        """+inf wherever it is beyond float16, which is from 655 m on."""
        return self._fetch("depth npy", _depth)

    def check(self) -> None:
        """Read it back. This follows the images, so that it validates them."""
        if not self._game.is_paused():
            raise self._connection.error(
                "was resumed during a frame. Leave it paused, and run again."
            )
        if problem := self._game.misplaced(self._placed):
            raise self._connection.error(f"{problem}. Stop whatever else moves that camera.")

    def _set_intrinsics(self, view: View) -> None:
        intrinsics = width, height, fov = view.width, view.height, view.camera.fov_deg(view.width)
        if intrinsics == self._intrinsics:
            return
        if (
            not self._intrinsics or intrinsics[:2] != self._intrinsics[:2]
        ):  # it makes new render targets each time
            self._connection.ask(f"vset {self._path}/size {width} {height}")
        self._connection.ask(f"vset {self._path}/fov {fov:.6f}")
        found = self._game.read([f"{self._path}/fov"], 1).item()
        if not abs(found - fov) < 1e-2:
            raise self._connection.error(
                f"has a field of view of {found:g}°, not {fov:g}°. See its log."
            )
        self._intrinsics = intrinsics

    def _fetch(self, kind: str, decode: Callable[[bytes], np.ndarray]) -> np.ndarray:
        assert self._intrinsics
        (width, height, _), (reply,) = (
            self._intrinsics,
            self._connection.ask(f"vget {self._path}/{kind}"),
        )
        asked = f"answered `vget {self._path}/{kind}` with"
        try:
            image = decode(reply) if reply else None
        except (ValueError, EOFError):
            image = None
        if image is None:
            raise self._connection.error(
                f"{asked} {reply[:20]!r}, which is not an image. See its log."
            )
        if image.shape[:2] != (height, width):
            sizes = f"{image.shape[1]} x {image.shape[0]}, not {width} x {height}"
            raise self._connection.error(f"{asked} {sizes}. Use the UnrealCV plug-in for Unreal 5.")
        return image


def _depth(reply: bytes) -> np.ndarray:
    depth = np.lib.format.read_array(io.BytesIO(reply)).astype(np.float32)
    if depth.ndim != 2:
        raise ValueError
    depth[depth == _MAX_CM] = np.inf
    return depth / np.float32(CM_PER_M)
