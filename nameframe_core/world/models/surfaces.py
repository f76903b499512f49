"""Generated, tileable surfaces for the ground and the built-in shapes.

Each is a pale pattern, which the colour of the ground or the actor then multiplies.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from nameframe_core.dump.colors import linear_to_srgb
from nameframe_core.dump.records import Color
from nameframe_core.world.models.meshes import Material, Texture

_SIDE = 512
_PATTERN_MEAN = 0.55  # leaves room above the mean in an 8-bit texture


def noise(seed: int, falloff: float, stretch: float = 1.0) -> np.ndarray:
    """Tileable noise of unit spread. A greater `falloff` gives broader patches."""
    white = np.random.default_rng(seed).normal(size=(_SIDE, _SIDE))
    frequency = np.hypot(np.fft.fftfreq(_SIDE)[:, None], np.fft.rfftfreq(_SIDE) * stretch)
    field = np.fft.irfft2(np.fft.rfft2(white) / np.maximum(frequency, 3 / _SIDE) ** falloff)
    return (field - field.mean()) / field.std()


def bands(count: int) -> tuple[np.ndarray, np.ndarray]:
    """For each row: which of `count` bands it is in, and its distance from that band's edge."""
    place = (np.arange(_SIDE) + 0.5) * count / _SIDE
    return place.astype(int), (0.5 - abs(place % 1 - 0.5)) * _SIDE / count


def _concrete() -> np.ndarray:
    return 1 + 0.07 * noise(1, 1.3) + 0.07 * noise(2, 0.3)


def _dirt() -> np.ndarray:
    return 1 + 0.14 * noise(3, 1.1) + 0.1 * noise(4, 0.3) + 0.4 * (noise(5, 0.8) > 2.3)


def _grass() -> np.ndarray:
    dry = noise(6, 1.3)[..., None] * (0.2, 0.09, 0.06)
    return 1 + dry + 0.25 * noise(7, 0.45)[..., None]


def _tiles() -> np.ndarray:
    band, edge = bands(8)
    shade = np.random.default_rng(8).uniform(0.84, 1.12, (8, 8))[band[:, None], band]
    return np.where(np.minimum.outer(edge, edge) < 1, 0.5, shade) * _concrete()


def _planks() -> np.ndarray:
    band, edge = bands(5)
    shade = np.where(edge < 3, 0.25, np.random.default_rng(9).uniform(0.75, 1.2, 5)[band])
    return shade[:, None] * (1 + 0.16 * noise(10, 0.9, stretch=16))


def _stripes() -> np.ndarray:
    return np.where(bands(5)[0] % 2, 0.25, 1.5)[:, None] * (1 + 0.04 * noise(11, 1.2))


@dataclass(frozen=True)
class Surface:
    pattern: Callable[[], np.ndarray] | None
    color: Color  # of a ground that is given none
    roughness: float


SURFACES = {
    "plain": Surface(None, (150, 150, 150), 0.45),
    "concrete": Surface(_concrete, (160, 158, 152), 0.9),
    "dirt": Surface(_dirt, (146, 118, 88), 1.0),
    "grass": Surface(_grass, (92, 122, 56), 1.0),
    "tiles": Surface(_tiles, (176, 168, 156), 0.7),
    "planks": Surface(_planks, (164, 126, 84), 0.75),
    "stripes": Surface(_stripes, (150, 150, 150), 0.45),
}


@cache
def surface_material(name: str) -> Material:
    surface = SURFACES[name]
    if surface.pattern is None:
        return Material(roughness=surface.roughness)
    return patterned(surface.pattern(), surface.roughness, porous=name == "grass")


def patterned(pattern: np.ndarray, roughness: float, porous: bool = False) -> Material:
    """A material that multiplies its colour by a pattern whose values lie about 1."""
    pattern = np.atleast_3d(pattern)
    rgba = np.full((_SIDE, _SIDE, 4), 255, np.uint8)
    rgba[..., :3] = np.rint(255 * linear_to_srgb((pattern * _PATTERN_MEAN).clip(0, 1)))
    gain = 1 / _PATTERN_MEAN
    return Material((gain, gain, gain), roughness, color_texture=Texture(rgba), porous=porous)
