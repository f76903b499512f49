"""Sets of PBR textures for floors and walls, found by the names of their files."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path, PurePosixPath

import cv2
import numpy as np

from nameframe_core.dump.colors import linear_to_srgb, srgb_to_linear
from nameframe_core.world.environment.random_images import read_picture
from nameframe_core.world.models.meshes import Material, Mesh, Texture
from nameframe_core.world.models.shapes import rectangle
from nameframe_core.world.plan import Files

COLOR = "color"
_PICTURE, _UNUSED = "picture", "unused"
_SIDE_PX = 1024
_USUAL_ROUGHNESS = 0.7
# The last word of a file's name, as ambientCG, Poly Haven and Substance write it.
_MAPS = {
    COLOR: r"(base_?)?colou?r|diff(use)?|albedo|col(_?\d+)?",
    "normal_dx": r"(nor|nrm|normal)_?(dx|directx)",
    "normal": r"(nor|nrm|normal)(_?(gl|opengl))?",
    "roughness": r"rough(ness)?",
    "metallic": r"metal(ness|lic)?",
    "arm": r"arm|orm",  # occlusion, roughness and metal in red, green and blue
    _UNUSED: r"(rough_)?ao|(ambient_?)?occlusion|disp(lacement)?|height|bump|opacity|alpha|mask"
    r"|emissi(on|ve)|spec(ular)?(_ior)?|gloss(iness)?|translucent|anisotropy_\w+|preview",
}
_KINDS = "|".join(f"(?P<{kind}>{words})" for kind, words in _MAPS.items())
_NAME = re.compile(rf"(?P<set>.*?)(^|_)({_KINDS})")
_FORMAT = re.compile(r"(^|_)(\d+k|(8|16)_?bits?|jpg|png)(?![^_])")
_EVERYDAY_WORD = re.compile(r"(^|[-_ ])(metal|metallic|rough|gloss)$", re.IGNORECASE)


def texture_sets(names: Iterable[str]) -> dict[str, dict[str, str]]:
    """Each set's files by their kind of map. Of two for one map, the first counts.

    Maps that are not drawn are left out, as is the preview beside a set's colour map.
    """
    found: dict[str, dict[str, str]] = {}
    for name in names:
        key, kind = _parsed(PurePosixPath(name))
        found.setdefault(key, {}).setdefault(kind, name)
    for key, files in list(found.items()):
        own = [PurePosixPath(name) for name in files.values()]
        if len(own) == 1 and _EVERYDAY_WORD.search(own[0].stem):  # as in "rusty metal.jpg"
            found[own[0].with_suffix("").as_posix()] = {COLOR: str(own[0])}
            del found[key]
        elif picture := files.pop(_PICTURE, None):
            files.setdefault(COLOR, picture)
        files.pop(_UNUSED, None)
        if "normal" in files:
            files.pop("normal_dx", None)
    return {key: files for key, files in sorted(found.items()) if files}


def _parsed(path: PurePosixPath) -> tuple[str, str]:
    """The name of a file's set, and its kind of map."""
    stem = _FORMAT.sub("", re.sub(r"[-_. ]+", "_", path.stem.lower())).strip("_")
    if match := _NAME.fullmatch(stem):
        return (path.parent / match["set"]).as_posix(), next(k for k in _MAPS if match[k])
    return (path.parent / stem).as_posix(), _PICTURE


@dataclass(frozen=True)
class TextureSet:
    name: str
    material: Material
    color: list[int]  # its mean
    offset: tuple[float, ...] = (0.0, 0.0)  # in tiles

    @classmethod
    def drawn(cls, textures: Files | None, random: np.random.Generator) -> "TextureSet":
        assert textures, "the compiler refuses `texture` without a folder"
        names = list(_sets(textures))
        chosen = _load(textures, names[random.integers(len(names))])
        return replace(chosen, offset=tuple(random.random(2)))

    def rectangle(
        self, centre: np.ndarray, across: np.ndarray, up: np.ndarray, tile_m: float
    ) -> Mesh:
        """`tile_m` is the width of the image, whose height keeps its proportion."""
        assert self.material.color_texture
        rows, columns, _ = self.material.color_texture.rgba.shape
        tiles = np.linalg.norm([across, up], axis=1) / (tile_m, tile_m * rows / columns)
        mesh = rectangle(centre, across, up, self.material)
        return replace(mesh, uv=(mesh.uv - 0.5) * tiles + self.offset)


@lru_cache(maxsize=4)
def _sets(textures: Files) -> dict[str, dict[str, str]]:
    return texture_sets(textures.names)


@lru_cache(maxsize=12)
def _load(textures: Files, name: str) -> TextureSet:
    maps = {kind: _read(textures.folder / file) for kind, file in _sets(textures)[name].items()}
    if "normal_dx" in maps:
        maps["normal"] = maps["normal_dx"] ^ np.array([0, 255, 0], np.uint8)
    channels = {k: rgb[..., 0] for k, rgb in maps.items() if k in ("roughness", "metallic")}
    if "arm" in maps:
        channels = {"roughness": maps["arm"][..., 1], "metallic": maps["arm"][..., 2]} | channels
    material = Material(
        roughness=1.0 if "roughness" in channels else _USUAL_ROUGHNESS,
        metallic=float("metallic" in channels),
        color_texture=_texture(maps[COLOR], srgb=True),
        roughness_metallic_texture=_packed(channels) if channels else None,
        normal_texture=_texture(maps["normal"], srgb=False) if "normal" in maps else None,
        tinted=False,
    )
    mean = srgb_to_linear(maps[COLOR][::8, ::8] / 255).mean(axis=(0, 1))
    return TextureSet(name, material, np.rint(255 * linear_to_srgb(mean)).astype(int).tolist())


def _read(path: Path) -> np.ndarray:
    rgb = read_picture(path, _SIDE_PX)
    if (zoom := _SIDE_PX / max(rgb.shape[:2])) >= 1:
        return rgb
    size = [max(round(side * zoom), 1) for side in rgb.shape[1::-1]]
    return cv2.resize(rgb, size, interpolation=cv2.INTER_AREA)


def _texture(rgb: np.ndarray, srgb: bool) -> Texture:
    return Texture(cv2.cvtColor(rgb, cv2.COLOR_RGB2RGBA), srgb=srgb)


def _packed(channels: dict[str, np.ndarray]) -> Texture:
    height, width = max(channel.shape for channel in channels.values())
    rgba = np.full((height, width, 4), 255, np.uint8)
    for name, channel in channels.items():
        rgba[..., 1 if name == "roughness" else 2] = cv2.resize(channel, (width, height))
    return Texture(rgba, srgb=False)
