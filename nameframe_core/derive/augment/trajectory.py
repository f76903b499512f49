"""What is drawn for a run, and where that puts the rectangle in each frame."""

import math
from collections.abc import Collection, Sequence

from nameframe_core.base.errors import InputError
from nameframe_core.base.hashing import hash_value
from nameframe_core.derive.augment.settings import AugmentSettings, width_over_height
from nameframe_core.dump.records import PixelBox, Record

Size = tuple[int, int]  # width and height

_SCALES = 0.10, 0.35
_SHAPES = "16:9", "9:16", "4:3", "1:1"
_SPEED = 0.02
# Never along an axis: an overlay as tall or as wide as the frame still has to move.
_ANGLES_DEG = 20, 70


def uniform(seed: int, *purpose: str) -> float:
    """From 0 up to 1. Each purpose has its own draw, so giving one setting moves no other."""
    return int(hash_value(["augment", seed, *purpose])[:13], 16) / 16**13


def pick(seed: int, purpose: str, names: Sequence[str]) -> str:
    """One of the names. A new name changes the pick only by being picked."""
    return min(names, key=lambda name: uniform(seed, purpose, name))


class OverlayTrajectory(Record):
    """The overlay's size and motion, in terms that hold for a frame of any size."""

    scale: float
    aspect_ratio: str
    start: tuple[float, float]  # as shares of the room that it has, across and down
    direction_deg: float  # clockwise from rightwards
    speed: float  # frame diagonals a step

    def size(self, frame: Size) -> Size:
        """Shrunk, with its shape kept, if the frame is too narrow or too low for it."""
        width, height = _sides(self.scale, self.aspect_ratio, frame)
        fit = min(1, frame[0] / width, frame[1] / height)
        return max(1, round(width * fit)), max(1, round(height * fit))

    def box_xywh(self, frame: Size, step: int) -> PixelBox:
        (w, h), turn = self.size(frame), math.radians(self.direction_deg)
        travelled = step * self.speed * math.hypot(*frame)
        x = _bounce(self.start[0], travelled * math.cos(turn), frame[0] - w)
        y = _bounce(self.start[1], travelled * math.sin(turn), frame[1] - h)
        return x, y, w, h


def draw_trajectory(
    settings: AugmentSettings, seed: int, frames: Collection[Size]
) -> OverlayTrajectory:
    """`frames` are the sizes that a given scale has to fit."""

    def between(low: float, high: float, purpose: str) -> float:
        return round(low + (high - low) * uniform(seed, purpose), 6)

    shapes = [settings.overlay_aspect_ratio] if settings.overlay_aspect_ratio else list(_SHAPES)
    if settings.overlay_scale:
        shapes = _fitting_shapes(settings.overlay_scale, shapes, frames)
    return OverlayTrajectory(
        scale=settings.overlay_scale or between(*_SCALES, "scale"),
        aspect_ratio=pick(seed, "shape", shapes),
        start=(between(0, 1, "x"), between(0, 1, "y")),
        direction_deg=round(90 * int(4 * uniform(seed, "way")) + between(*_ANGLES_DEG, "slant"), 6),
        speed=_SPEED,
    )


def _sides(scale: float, shape: str, frame: Size) -> tuple[float, float]:
    area, aspect = scale * frame[0] * frame[1], width_over_height(shape)
    return math.sqrt(area * aspect), math.sqrt(area / aspect)


def _fitting_shapes(scale: float, shapes: list[str], frames: Collection[Size]) -> list[str]:
    def fits(shape: str, frame: Size) -> bool:
        width, height = _sides(scale, shape, frame)
        return round(width) <= frame[0] and round(height) <= frame[1]

    def most(shape: str, frame: Size) -> float:
        ratio = width_over_height(shape) * frame[1] / frame[0]
        return min(ratio, 1 / ratio)

    if fitting := [shape for shape in shapes if all(fits(shape, frame) for frame in frames)]:
        return fitting
    best = max(shapes, key=lambda shape: min(most(shape, frame) for frame in frames))
    frame = min(sorted(frames), key=lambda frame: most(best, frame))
    raise InputError(
        f"--overlay-scale {scale:g} does not fit a {frame[0]} x {frame[1]} frame: an overlay of "
        f"{best} covers at most {math.floor(most(best, frame) * 1000) / 1000:g} of it. Lower the "
        "scale, or give an --overlay-aspect-ratio nearer to the frame's."
    )


def _bounce(start: float, travelled: float, room: int) -> int:
    """A straight path, folded into 0 to `room`."""
    if not room:
        return 0
    return round(room - abs((start * room + travelled) % (2 * room) - room))
