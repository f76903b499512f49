"""The materials and textures that the packer has met, as flat arrays. Each is laid out once."""

from collections.abc import Collection, Iterable, Sequence
from typing import get_args
from weakref import WeakKeyDictionary

import cv2
import numpy as np

from nameframe_core.dump.colors import srgb_to_linear
from nameframe_core.runtimes.builtin.device import Device
from nameframe_core.runtimes.builtin.layout import OPACITY, WRAPS
from nameframe_core.runtimes.builtin.tables import Table
from nameframe_core.runtimes.srgb import to_bytes, to_linear
from nameframe_core.world.models.meshes import Material, Switch, Texture

_SPARE_TEXELS, _SPARE_MATERIALS = 16_000_000, 20_000  # kept for meshes that may come back
_BYTES = np.arange(256) / 255
_TO_LINEAR = np.array([_BYTES, srgb_to_linear(_BYTES)])
_SWITCH_BITS = {name: 1 << number for number, name in enumerate(get_args(Switch))}

_mipmaps: WeakKeyDictionary[Texture, list[np.ndarray]] = WeakKeyDictionary()


def switch_bits(switches: Sequence[Switch]) -> int:
    return sum(_SWITCH_BITS[name] for name in switches) if switches else 0


def _maps(m: Material) -> tuple[Texture | None, ...]:
    return m.color_texture, m.roughness_metallic_texture, m.emission_texture, m.normal_texture


def texels_of(materials: Iterable[Material]) -> int:
    """At full size. The smaller levels add a third."""
    textures = {texture for material in materials for texture in _maps(material) if texture}
    return sum(texture.rgba.size // 4 for texture in textures)


def _mipmap(texture: Texture) -> list[np.ndarray]:
    """The texture at full size, half size and so on, averaged in linear light."""
    if texture not in _mipmaps:
        levels = [texture.rgba]
        light = to_linear(texture.rgba) if texture.srgb else texture.rgba.astype(np.float32)
        while texture.mipmaps and max(light.shape[:2]) > 1:
            size = max(light.shape[1] // 2, 1), max(light.shape[0] // 2, 1)
            light = cv2.resize(light, size, interpolation=cv2.INTER_AREA)
            levels.append(to_bytes(light) if texture.srgb else np.rint(light).astype(np.uint8))
        _mipmaps[texture] = levels
    return _mipmaps[texture]


class MaterialPacker:
    def __init__(self) -> None:
        self._materials = Table(((OPACITY + 1,), np.float64))
        self._textures, self._levels = Table(((6,), np.int64)), Table(((3,), np.int64))
        self._texels = Table(((4,), np.uint8))
        self._tables = self._materials, self._textures, self._levels, self._texels
        self._to_linear = Table(((256,), np.float64))
        self._to_linear.append(_TO_LINEAR)
        self._numbers: dict[int | Texture, int] = {}
        self._alive: list[tuple[Material, ...]] = []

    def clear(self) -> None:
        self._numbers.clear()
        self._alive.clear()
        for table in self._tables:
            table.used = 0

    def make_room(self, needed: Collection[tuple[Material, ...]]) -> None:
        """Twice what is needed may stay, to amortise the cost of packing again."""
        over = self._texels.used - _SPARE_TEXELS
        if self._materials.used > _SPARE_MATERIALS + 2 * sum(map(len, needed)) or (
            over > 0 and over > 2 * texels_of(m for materials in needed for m in materials)
        ):
            self.clear()

    def on(self, device: Device) -> list[np.ndarray]:
        """The fields of MaterialBuffers, from `materials` on."""
        return [table.on(device)[0] for table in (*self._tables, self._to_linear)]

    def first_number(self, materials: tuple[Material, ...]) -> int:
        """A mesh's materials lie in a row."""
        if (first := self._numbers.get(id(materials))) is None:
            first = self._numbers[id(materials)] = self._materials.append(
                [*map(self._row, materials)]
            )
            self._alive.append(materials)  # or another tuple could get its id
        return first

    def _row(self, m: Material) -> list[float]:
        slots = [self._texture_number(texture) if texture else -1 for texture in _maps(m)]
        flags = m.tinted, m.porous, switch_bits(m.switches), m.unlit, m.separate_uv
        alpha = m.linear_alpha, m.vertex_alpha, m.alpha_cutoff
        clear = m.transmission, max(m.ior, 1.0), m.solid, m.blends, m.opacity if m.blends else 1.0
        plain = *m.color, *m.emission, m.roughness, m.metallic
        return [*plain, *slots, *flags, *alpha, m.normal_scale, *clear]

    def _texture_number(self, texture: Texture) -> int:
        if texture not in self._numbers:
            levels = [
                [self._texels.append(level.reshape(-1, 4)), level.shape[1], level.shape[0]]
                for level in _mipmap(texture)
            ]
            wraps = map(WRAPS.index, texture.wrap)
            row = [self._levels.append(levels), len(levels), *wraps, texture.srgb, texture.nearest]
            self._numbers[texture] = self._textures.append([row])
        return self._numbers[texture]
