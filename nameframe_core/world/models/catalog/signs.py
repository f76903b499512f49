"""Traffic signs. Each faces +x, from the middle of its plate."""

from collections.abc import Callable
from functools import cache

import cv2
import numpy as np

from nameframe_core.world.models.catalog.builder import METAL, MeshBuilder, grid
from nameframe_core.world.models.meshes import Material, Mesh, Texture

_Color = tuple[int, int, int]
_RED, _BLUE, _YELLOW, _GREEN = (200, 28, 30), (24, 78, 168), (240, 190, 20), (16, 110, 62)
_WHITE, _BLACK = (238, 238, 234), (24, 24, 24)
_SIDE_PX, _HALF_M = 128, 0.38


def _polygon(sides: int, turn_deg: float, radius: float = 1) -> np.ndarray:
    return radius * np.exp(1j * (np.arange(sides) * 2 * np.pi / sides + np.radians(turn_deg)))


# Outlines are x + iy on the face, as it is seen, within 1 of its middle.
_DISC, _OCTAGON, _DIAMOND, _SQUARE = (
    _polygon(20, 0, 0.85),
    _polygon(8, 22.5),
    _polygon(4, 0),
    _polygon(4, 45, 1.1),
)
_UP, _DOWN = _polygon(3, 90, 1.13) - 0.15j, _polygon(3, -90, 1.13) + 0.15j
_BOARD = np.array([-1 - 0.4j, 1 - 0.4j, 1 + 0.4j, -1 + 0.4j])
_ARROW = np.array(
    [-0.6 - 0.1j, 0.15 - 0.1j, 0.15 - 0.3j, 0.62, 0.15 + 0.3j, 0.15 + 0.1j, -0.6 + 0.1j]
)


class _Face:
    def __init__(
        self, outline: np.ndarray, rim: _Color, ground: _Color, inner: float = 0.9
    ) -> None:
        self.outline, self.pixels = outline, np.full((_SIDE_PX, _SIDE_PX, 4), (*rim, 255), np.uint8)
        self.fill((outline - outline.mean()) * inner + outline.mean(), ground)

    @staticmethod
    def _at(points: np.ndarray) -> np.ndarray:
        return np.rint(grid(1 + points.real, 1 - points.imag) * _SIDE_PX / 2).astype(np.int32)

    def fill(self, points: np.ndarray, color: _Color) -> "_Face":
        cv2.fillPoly(self.pixels, [self._at(points)], (*color, 255), cv2.LINE_AA)
        return self

    def line(self, points: list[complex], color: _Color, width: int = 9) -> "_Face":
        cv2.polylines(
            self.pixels, [self._at(np.array(points))], False, (*color, 255), width, cv2.LINE_AA
        )
        return self

    def text(self, words: str, color: _Color, size: float, y: float = 0) -> "_Face":
        font, thick = cv2.FONT_HERSHEY_DUPLEX, max(round(2.5 * size), 1)
        (width, height), _ = cv2.getTextSize(words, font, size, thick)
        at = (_SIDE_PX - width) // 2, round((1 - y) * _SIDE_PX / 2 + height / 2)
        cv2.putText(self.pixels, words, at, font, size, (*color, 255), thick, cv2.LINE_AA)
        return self

    def walker(self, color: _Color, at: complex) -> "_Face":
        legs, arms = (
            [-0.16 - 0.26j, 0j, 0.16 - 0.26j],
            [-0.14 + 0.02j, 0.2j, 0j, 0.2j, 0.14 + 0.04j],
        )
        self.line([at + p for p in legs], color, 5).line([at + p for p in arms], color, 5)
        return self.fill(_polygon(8, 0, 0.07) + at + 0.32j, color)


def _forbids() -> _Face:
    return _Face(_DISC, _RED, _WHITE, 0.76)


def _warns() -> _Face:
    return _Face(_UP, _RED, _WHITE, 0.72)


def _orders(way: complex) -> _Face:
    return _Face(_DISC, _WHITE, _BLUE, 0.95).fill(_ARROW * way, _WHITE)


def _limit(speed: int) -> Callable[[], _Face]:
    return lambda: _forbids().text(str(speed), _BLACK, 1.5 if speed < 100 else 1.05)


_SLASH = [-0.5 + 0.5j, 0.5 - 0.5j]
_FACES: dict[str, Callable[[], _Face]] = {
    **{f"limit {speed}": _limit(speed) for speed in (30, 50, 70, 100)},
    "stop": lambda: _Face(_OCTAGON, _WHITE, _RED).text("STOP", _WHITE, 1.15),
    "yield": lambda: _Face(_DOWN, _RED, _WHITE, 0.7),
    "priority": lambda: _Face(_DIAMOND, _WHITE, _YELLOW, 0.62),
    "no entry": lambda: _Face(_DISC, _WHITE, _RED, 0.96).line([-0.5, 0.5], _WHITE, 20),
    "no vehicles": _forbids,
    "no parking": lambda: _Face(_DISC, _RED, _BLUE, 0.76).line(_SLASH, _RED),
    "no stopping": lambda: _FACES["no parking"]().line([p * 1j for p in _SLASH], _RED),
    "no right turn": lambda: _forbids().fill(_ARROW * 0.8, _BLACK).line(_SLASH, _RED),
    "ahead only": lambda: _orders(1j),
    "turn left": lambda: _orders(-1),
    "turn right": lambda: _orders(1),
    "keep right": lambda: _orders(0.7 - 0.7j),
    "footpath": lambda: _Face(_DISC, _WHITE, _BLUE, 0.95).walker(_WHITE, 0j),
    "danger": lambda: _warns().text("!", _BLACK, 1.6, -0.1),
    "bend": lambda: _warns().line([-0.1 - 0.42j, -0.1 - 0.1j, 0.14 + 0.08j], _BLACK),
    "junction": lambda: _warns().text("X", _BLACK, 1.3, -0.2),
    "pedestrians": lambda: _warns().walker(_BLACK, -0.2j),
    "crossing": lambda: (
        _Face(_SQUARE, _WHITE, _BLUE).fill(_UP * 0.68, _WHITE).walker(_BLACK, -0.15j)
    ),
    "parking": lambda: _Face(_SQUARE, _WHITE, _BLUE).text("P", _WHITE, 3),
    "dead end": lambda: (
        _Face(_SQUARE, _WHITE, _BLUE)
        .line([-0.5j, 0.3j], _WHITE, 16)
        .line([-0.35 + 0.4j, 0.35 + 0.4j], _RED, 14)
    ),
    "one way": lambda: _Face(_BOARD, _WHITE, _BLUE).fill(_ARROW * 1.1, _WHITE),
    "direction": lambda: _Face(_BOARD, _BLACK, _YELLOW, 0.95).text("Centre 2", _BLACK, 0.75),
    "route": lambda: _Face(_BOARD, _WHITE, _GREEN, 0.95).text("North 14", _WHITE, 0.72),
}
SIGNS = tuple(_FACES)


@cache
def sign(name: str) -> Mesh:
    face, builder = _FACES[name](), MeshBuilder()
    fan = face.outline * np.array([[0], [1]])
    at = fan * _HALF_M * (1.6 if face.outline is _BOARD else 1)
    print_on = Material(
        roughness=0.5, color_texture=Texture(face.pixels, ("clamp", "clamp")), tinted=False
    )
    builder.loft(
        grid(0.07, at.real, at.imag), (255,) * 3, print_on, uv=grid(1 + fan.real, 1 - fan.imag) / 2
    )
    builder.loft(grid(0.055, at.real, at.imag), (138, 142, 146), METAL)
    return builder.mesh()
