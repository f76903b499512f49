"""MTL: the materials of an OBJ file."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from nameframe_core.base.errors import InputError
from nameframe_core.world.environment.light import to_rgb
from nameframe_core.world.models.alpha import LEAST_OPACITY, is_see_through
from nameframe_core.world.models.meshes import MAX_IOR, Material, Texture
from nameframe_core.world.models.meshfiles.resolver import AssetResolver, shown, without_bom
from nameframe_core.world.models.meshfiles.surface import DEFAULT_MATERIAL, Surface

_MAP_OPTION = re.compile(
    rb"-(o|s|t|mm|bm|boost|texres)((?:\s+[-+.\d][-+.\de]*(?=\s)){1,3})\s+"
    rb"|-(blendu|blendv|cc|clamp|imfchan|type|colorspace)\s+(\S+)\s+"
)
_MAPS = re.compile(rb"map_(?!kd$|ka$|d$).*|bump|norm|disp|decal|refl")
_NORMAL_KEYS = (b"norm", b"map_norm", b"map_kn", b"map_bump", b"bump")
_REFRACTING = ([b"6"], [b"7"])  # values of `illum`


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

    @property
    def shown_opacity(self) -> float:
        """Of faces that are not hidden, for which either extreme means opaque."""
        given = self.opacity if b"d" in self.given else 1 - float(self.numbers(b"tr", 0)[0])
        return given if is_see_through(given) else 1.0

    @property
    def normal_key(self) -> bytes | None:
        """The statement that may name a normal map."""
        return next((key for key in _NORMAL_KEYS if self.map(key)[0]), None)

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
    maps = {key for key in source.given if _MAPS.fullmatch(key)}
    if numbers(b"ke", 0).any():
        files.not_drawn.add("emission (Ke)")
    colored = _with_color_map(replace(surface, material=material), source, files, guessed)
    colored = replace(colored, material=_see_through(colored.material, source))
    if surface.uv is not None and (key := source.normal_key):
        colored = _with_normal_map(colored, surface.uv, source, key, files)
        if colored.material.normal_texture:
            maps -= {other for other in _NORMAL_KEYS if source.map(other)[0] == source.map(key)[0]}
    files.not_drawn |= set(map(shown, maps))
    return colored


def _see_through(material: Material, source: MtlMaterial) -> Material:
    """Exporters write an `Ni` for every material, so it counts only where light passes."""
    if (opacity := source.shown_opacity) == 1:
        return material
    if (ior := float(source.numbers(b"ni", 1)[0])) > 1:
        material = replace(material, ior=min(ior, MAX_IOR))
        if numbers_in(source.given.get(b"illum", b"")) in _REFRACTING:
            return replace(material, transmission=1 - opacity, solid=True)
    texture = material.color_texture
    if texture and not material.blends and texture.rgba[..., 3].min() < 255:
        opaque = texture.rgba | np.array([0, 0, 0, 255], np.uint8)  # only map_d gives alpha
        texture = replace(texture, rgba=opaque)
    return replace(material, blends=True, opacity=opacity, color_texture=texture)


def _with_normal_map(
    surface: Surface, uv: np.ndarray, source: MtlMaterial, key: bytes, files: AssetResolver
) -> Surface:
    """A model is of use without it, so one that is missing or is a height map is left out."""
    name, options = source.map(key)
    try:
        texture = files.texture(name, source.path, extra=True)
        (scale, offset, clamps), strength = _placing(options), float(options.get(b"bm", [1])[0])
    except (InputError, ValueError):
        return surface
    if not _holds_normals(texture):
        return surface
    uv = uv * scale + offset
    separate = surface.uv is not None and not np.array_equal(uv, surface.uv)
    material = replace(
        surface.material,
        normal_texture=replace(
            texture, srgb=False, wrap=("clamp", "clamp") if clamps else texture.wrap
        ),
        normal_scale=strength if abs(strength) < 100 else 1.0,
        separate_uv=separate,
    )
    if separate:
        return replace(surface, material=material, normal_uv=uv)
    return replace(surface, material=material, uv=uv)


def _holds_normals(texture: Texture) -> bool:
    """In tangent space they are blue on average, where a height map is grey."""
    red, green, blue, _ = cv2.mean(texture.rgba)
    return blue > 180 and max(abs(red - 128), abs(green - 128)) < 48


def _with_color_map(
    surface: Surface, source: MtlMaterial, files: AssetResolver, guessed: bool
) -> Surface:
    material = surface.material
    (name, options), (mask, mask_options) = source.map(b"map_kd"), source.map(b"map_d")
    if name and (surface.uv is None or (guessed and not files.find(name, source.path))):
        lacking = "the faces have no `vt`" if surface.uv is None else "it is missing"
        files.not_drawn.add(f"the texture {shown(name)} ({lacking})")
        name = b""
    if surface.uv is None or not (name or mask):
        return replace(surface, uv=None)
    texture = files.texture(name, source.path, guessed) if name else None
    placing = _placing(options if name else mask_options)
    if mask:
        if placing != _placing(mask_options):
            raise InputError(
                f"{source.path} gives map_d other options than map_Kd. Make them alike."
            )
        alpha = _alpha(files.texture(mask, source.path, extra=True))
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
