"""MTL: the materials of an OBJ file."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from nameframe_core.base.errors import InputError
from nameframe_core.world.environment.light import to_rgb
from nameframe_core.world.models.alpha import LEAST_OPACITY, SEE_THROUGH, is_see_through
from nameframe_core.world.models.meshes import Material, Texture
from nameframe_core.world.models.meshfiles.resolver import AssetResolver, shown, without_bom
from nameframe_core.world.models.meshfiles.surface import DEFAULT_MATERIAL, Surface

_MAP_OPTION = re.compile(
    rb"-(o|s|t|mm|bm|boost|texres)((?:\s+[-+.\d][-+.\de]*(?=\s)){1,3})\s+"
    rb"|-(blendu|blendv|cc|clamp|imfchan|type|colorspace)\s+(\S+)\s+"
)
_MAPS = re.compile(rb"map_(?!kd$|ka$|d$).*|bump|norm|disp|decal|refl")


def statements(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    """The keyword of each line of an OBJ or MTL file, in lower case, and the rest of the line."""
    begun = b""
    for line in without_bom(data).rstrip(b"\0\x1a").splitlines():
        if line.endswith(b"\\") and not line.lstrip().startswith(b"#"):
            begun += line[:-1] + b" "
        elif words := (begun + line).split(None, 1):
            yield words[0].lower(), words[-1].strip() if len(words) > 1 else b""
            begun = b""


def numbers_in(text: bytes) -> list[bytes]:
    """Spaces separate them, so a comma is the decimal mark of the exporter's locale."""
    return text.partition(b"#")[0].replace(b",", b".").split()


@dataclass(frozen=True, eq=False)
class MtlMaterial:
    path: Path
    given: dict[bytes, bytes]

    def numbers(self, key: bytes, *default: float) -> np.ndarray:
        text = self.given.get(key, b"").removeprefix(b"-halo")
        try:
            values = np.array([float(word) for word in numbers_in(text)] or default)
        except ValueError:
            line = shown(key + b" " + text)
            raise InputError(f'{self.path} has "{line}". Give plain numbers.') from None
        return np.nan_to_num(values).clip(0)

    @property
    def opacity(self) -> float:
        """`Tr` is left out: MeshLab writes 1 for opaque, and others for invisible."""
        return min(float(self.numbers(b"d", 1)[0]), 1)

    def map(self, key: bytes) -> tuple[bytes, dict[bytes, list[bytes]]]:
        """A texture's file, empty if it names none, and its options."""
        name, options = self.given.get(key, b""), {}
        while option := _MAP_OPTION.match(name):
            name = name[option.end() :]
            options[option[1] or option[3]] = (option[2] or option[4]).split()
        return b"" if name == b"." or name.endswith(b"/") else name, options


def read_libraries(
    written: bytes, files: AssetResolver, extra: bool = False
) -> dict[bytes, MtlMaterial]:
    """A space separates several names, unless it is within one."""
    names = [written] if files.find(written) else re.split(rb'(?i)(?<=\.mtl)"?\s+', written)
    materials: dict[bytes, MtlMaterial] = {}
    for path in map(files.locate, filter(None, names)):
        given: dict[bytes, bytes] = {}
        for key, rest in statements(files.read(path, extra)):
            if key == b"newmtl":
                materials[rest] = MtlMaterial(path, given := {})
            given[key] = rest
    return materials


def in_material(
    surface: Surface, source: MtlMaterial, files: AssetResolver, guessed: bool
) -> Surface:
    """`surface.uv` is as the OBJ has it. `guessed` says that the OBJ does not name the material."""
    numbers = source.numbers
    material = Material(
        color=to_rgb(np.resize(numbers(b"kd", *DEFAULT_MATERIAL.color), 3).clip(0, 1)),
        roughness=min(float(numbers(b"pr", (2 / (numbers(b"ns", 13)[0] + 2)) ** 0.25)[0]), 1),
        metallic=min(float(numbers(b"pm", 0)[0]), 1),
    )
    files.not_drawn |= {shown(key) for key in source.given if _MAPS.fullmatch(key)}
    if numbers(b"ke", 0).any():
        files.not_drawn.add("emission (Ke)")
    if is_see_through(np.array([source.opacity, numbers(b"tr", 0)[0]])):
        files.not_drawn.add(SEE_THROUGH)

    (name, options), (mask, mask_options) = source.map(b"map_kd"), source.map(b"map_d")
    if name and (surface.uv is None or (guessed and not files.find(name, source.path))):
        lacking = "the faces have no `vt`" if surface.uv is None else "it is missing"
        files.not_drawn.add(f"the texture {shown(name)} ({lacking})")
        name = b""
    if surface.uv is None or not (name or mask):
        return replace(surface, material=material, uv=None)
    texture = files.texture(name, source.path, guessed) if name else None
    placing = _placing(options if name else mask_options)
    if mask:
        if placing != _placing(mask_options):
            raise InputError(
                f"{source.path} gives map_d other options than map_Kd. Make them alike."
            )
        alpha = _alpha(files.texture(mask, source.path, extra=True))
        if is_see_through(np.unique(alpha) / 255):
            files.not_drawn.add(SEE_THROUGH)
        texture = _masked(texture, alpha)
        cutoff = LEAST_OPACITY / (source.opacity or 1)
        material = replace(material, alpha_cutoff=cutoff, blends=True)
    assert texture
    scale, offset, clamps = placing
    material = replace(
        material,
        color=(1.0, 1.0, 1.0) if name else material.color,
        color_texture=replace(texture, wrap=("clamp", "clamp")) if clamps else texture,
    )
    return replace(surface, material=material, uv=surface.uv * scale + offset)


def _placing(options: dict[bytes, list[bytes]]) -> tuple[list[float], list[float], bool]:
    """A texture's scale and offset, and whether it is clamped."""
    scale, offset = (
        [*map(float, options.get(key, ())), n, n][:2] for key, n in ((b"s", 1), (b"o", 0))
    )
    return scale, offset, options.get(b"clamp") == [b"on"]


def _alpha(texture: Texture) -> np.ndarray:
    """Its alpha channel if it has one. If not, its grey level, unless it is a colour image."""
    red, _, blue, alpha = texture.rgba.transpose(2, 0, 1)
    is_grey = cv2.absdiff(red, blue).mean() < 2
    return red if alpha.min() == 255 and is_grey else alpha


def _masked(texture: Texture | None, alpha: np.ndarray) -> Texture:
    color = texture.rgba[..., :3] if texture else np.full((1, 1, 3), 255, np.uint8)
    size = np.maximum(color.shape[1::-1], alpha.shape[::-1]).tolist()
    alpha = cv2.resize(alpha, size, interpolation=cv2.INTER_NEAREST_EXACT)
    return Texture(np.dstack([cv2.resize(color, size), alpha]))
