"""The materials of roads, walls and lettered boards."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

import cv2
import numpy as np

from nameframe_core.world.models.meshes import Material, Texture
from nameframe_core.world.models.surfaces import bands, noise, patterned

WORDS = (
    *("BAKERY", "CAFE", "BOOKS", "PHARMACY", "MARKET", "HOTEL", "FLOWERS", "PIZZA"),
    *("BANK", "CYCLES", "NOODLES", "OPTICIAN", "TAXI", "POLICE", "AMBULANCE", "SCHOOL BUS"),
    *("NF 204 K", "KR 71 ZM", "WD 5830", "B 49 TRX"),
)
PLATES = WORDS[-4:]
SHOPS = WORDS[:12]


def _asphalt(wear: float = 0) -> np.ndarray:
    cracks = (abs(noise(21, 1.7)) < 0.012 * (1 + wear)) & (noise(22, 1.6) > 0.7 - wear)
    grain = 1 + (0.07 + 0.04 * wear) * noise(23, 1.2) + (0.13 + 0.07 * wear) * noise(24, 0.2)
    return grain * np.where(cracks, 0.55, 1)


def _worn_paint(wear: float = 0) -> np.ndarray:
    bare = (noise(25, 0.8) - 0.7 + 0.9 * wear).clip(0, 1)
    return 1 - (0.55 + 0.2 * wear) * bare + 0.05 * noise(26, 0.3)


def _cloth(rows: int, columns: int) -> np.ndarray:
    """Creases, under stripes or checks."""
    dark = (bands(rows)[0] % 2)[:, None] + bands(columns)[0] % 2
    return (1 + 0.13 * noise(32, 1.7, 2.5)) * 0.45**dark * (1 + 0.4 * dark.mean())


def _courses(rows: int, columns: int, joint: float, spread: float) -> np.ndarray:
    """Blocks laid in a running bond, each of its own shade."""
    (row, row_edge), (column, column_edge) = bands(rows), bands(columns)
    at = (np.arange(len(column)) + row[:, None] % 2 * (len(column) // columns // 2)) % len(column)
    shade = np.random.default_rng(rows).normal(1, spread, (rows, columns))[row[:, None], column[at]]
    in_joint = np.minimum(row_edge[:, None], column_edge[at]) < 0.8
    return np.where(in_joint, joint, shade) * _plaster()


def _plaster() -> np.ndarray:
    return 1 + 0.035 * noise(27, 1.3) + 0.03 * noise(28, 0.3) + 0.03 * noise(29, 1.1, 0.15)


_PATTERNS: dict[str, Callable[[], np.ndarray]] = {
    "asphalt": _asphalt,
    "worn asphalt": lambda: _asphalt(1),
    "marking": _worn_paint,
    "worn marking": lambda: _worn_paint(1),
    "gravel": lambda: 1 + 0.1 * noise(33, 1.2) + 0.3 * noise(34, 0.3),
    "leaves": lambda: np.exp(0.75 * noise(35, 0.55) + 0.3 * noise(36, 1.3) - 0.3),
    "cloth": lambda: _cloth(1, 1),
    "striped cloth": lambda: _cloth(16, 1),
    "checked cloth": lambda: _cloth(14, 14),
    "paving": lambda: _courses(8, 6, 0.55, 0.06),
    "brick": lambda: _courses(44, 16, 1.45, 0.17),
    "stone": lambda: _courses(8, 4, 0.6, 0.05),
    "plaster": _plaster,
}


@cache
def pattern_material(name: str, tinted: bool = False) -> Material:
    return replace(patterned(_PATTERNS[name](), 0.9, name == "leaves"), tinted=tinted)


@cache
def cabin_glass() -> Material:
    """A vehicle's window, with seats before the light of the far ones."""
    cabin = np.full((48, 96, 4), 255, np.uint8)
    cabin[..., :3] = 95
    cv2.rectangle(cabin, (12, 9), (84, 30), (205, 220, 215, 255), -1)
    for x in (28, 68):
        cv2.ellipse(cabin, (x, 19), (9, 8), 0, 0, 360, (70, 70, 70, 255), -1)
        cv2.ellipse(cabin, (x, 44), (17, 17), 0, 0, 360, (70, 70, 70, 255), -1)
    texture = Texture(cv2.blur(cabin, (3, 3)), ("clamp", "clamp"))
    return Material(roughness=0.04, metallic=0.35, color_texture=texture, tinted=False)


@cache
def shop_window(lit: bool) -> Material:
    """Glass, with shelves of goods behind it. The texture is 3 m square."""
    random, room = np.random.default_rng(30), np.empty((192, 192, 4), np.uint8)
    room[:] = np.linspace((230, 214, 180, 255), (96, 84, 72, 255), 192)[:, None]
    for shelf in (70, 100, 130, 160):
        room[shelf : shelf + 3, :, :3] = 40
        for x in range(0, 192, 8):
            shade = random.uniform(50, 200) + random.normal(0, 22, 3)
            room[shelf - random.integers(0, 22) : shelf, x : x + 7, :3] = shade.clip(0, 255)
    room[8:12, 30:70] = room[8:12, 126:166] = 255
    texture, glow = Texture(room), (0.8, 0.62, 0.42) if lit else (0.0, 0.0, 0.0)
    return Material(
        (0.16, 0.18, 0.2),
        roughness=0.04,
        metallic=0.3,
        emission=glow,
        color_texture=texture,
        emission_texture=texture,
        tinted=False,
        switches=("dark",),
    )


@cache
def _lettering(inverse: bool) -> Texture:
    board = np.full((64 * len(WORDS), 384), 40, np.uint8)
    for row, word in enumerate(WORDS):
        (width, _), _ = cv2.getTextSize(word, cv2.FONT_HERSHEY_DUPLEX, 1.7, 4)
        at = (192 - width // 2, 64 * row + 49)
        cv2.putText(board, word, at, cv2.FONT_HERSHEY_DUPLEX, 1.7, (255,), 4, cv2.LINE_AA)
    grey = 295 - board.astype(int) if inverse else board
    return Texture(np.dstack([grey, grey, grey, np.full_like(grey, 255)]).astype(np.uint8))


def lettered(word: str, dark_letters: bool = False) -> tuple[Material, np.ndarray]:
    """A board's material, and the uv of its corners, counter-clockwise from the bottom left.

    Pale letters shine after dark.
    """
    texture = _lettering(dark_letters)
    material = Material(roughness=0.5, color_texture=texture, tinted=False)
    if not dark_letters:
        glow = (1.6, 1.4, 1.0)
        material = replace(material, emission=glow, emission_texture=texture, switches=("dark",))
    top, bottom = (WORDS.index(word) + np.array([0.03, 0.97])) / len(WORDS)
    return material, np.array([(0, bottom), (1, bottom), (1, top), (0, top)])
