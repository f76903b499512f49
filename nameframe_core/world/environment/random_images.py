"""Images for backdrops and surfaces: crops of the user's photographs, or generated patterns."""

import struct
import warnings
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import ImageOps

from nameframe_core.base.errors import InputError
from nameframe_core.world.draws import Drawn, outcomes
from nameframe_core.world.models.images import DECODE_ERRORS, in_eight_bits, open_image
from nameframe_core.world.models.meshes import Material, Texture
from nameframe_core.world.plan import Files

PHOTO, PATTERN = IMAGE_KINDS = ("photo", "pattern")
TEXTURE = "texture"  # a surface from the scenario's `textures`
_USUAL_SIDE_PX = 768
_MIN_CROP = 0.3  # of the largest that fits
_SUBPIXEL_BITS = 4
_ROUND = 12  # corners


def takes_color(surface: Drawn) -> bool:
    """Whether a drawn surface can be other than an image, which has colours of its own."""
    return not set(outcomes(surface)) <= {*IMAGE_KINDS, TEXTURE}


@dataclass(frozen=True)
class RandomImage:
    """A drawn image, which can be made at any size."""

    seed: int
    photo: Path | None = None  # None: a pattern
    name: str | None = None
    content_hash: str | None = None

    @classmethod
    def drawn(cls, kind: str, photos: Files | None, random: np.random.Generator) -> "RandomImage":
        seed = int(random.integers(2**31))
        if kind == PATTERN or not photos:
            return cls(seed)
        number = seed % len(photos.names)
        name = photos.names[number]
        return cls(seed, photos.folder / name, name, photos.hashes[number])

    @property
    def record(self) -> dict[str, Any]:
        return {"photo": self.name, "seed": self.seed} if self.name else {"seed": self.seed}

    def pixels(self, width: int, height: int) -> np.ndarray:
        random = np.random.default_rng(self.seed)
        if self.photo:
            photo = _read(self.photo, self.content_hash, max(_USUAL_SIDE_PX, width, height))
            return _crop(photo, width, height, random)
        return _pattern(width, height, random)

    def material(self, side_px: int) -> Material:
        rgba = cv2.cvtColor(self.pixels(side_px, side_px), cv2.COLOR_RGB2RGBA)
        return Material(color_texture=Texture(rgba, ("mirror", "mirror")), tinted=False)


@lru_cache(maxsize=64)
def _read(path: Path, content_hash: str | None, side_px: int) -> np.ndarray:
    """The hash is for the cache."""
    return read_picture(path, side_px)


def read_picture(path: Path, side_px: int) -> np.ndarray:
    """Upright, in 8-bit RGB, and not much larger than is needed."""
    try:
        with warnings.catch_warnings(action="ignore"), open_image(path) as image:
            image.draft(None, (side_px, side_px))  # a large JPEG is decoded at a fraction
            image.load()
            with suppress(SyntaxError, struct.error):  # damaged EXIF leaves the pixels valid
                ImageOps.exif_transpose(image, in_place=True)
            photo = in_eight_bits(image).convert("RGB")
    except DECODE_ERRORS:
        raise InputError(f"{path} is cut short or damaged. Replace it, or remove it.") from None
    return np.asarray(photo.reduce(max(min(photo.size) // side_px, 1)))


def _crop(photo: np.ndarray, width: int, height: int, random: np.random.Generator) -> np.ndarray:
    rows, columns, _ = photo.shape
    zoom = min(columns / width, rows / height) * random.uniform(_MIN_CROP, 1)
    across, down = max(round(width * zoom), 1), max(round(height * zoom), 1)
    left, top = np.rint(random.random(2) * (columns - across, rows - down)).astype(int)
    method = cv2.INTER_AREA if zoom > 1 else cv2.INTER_CUBIC
    crop = photo[top : top + down, left : left + across]
    crop = cv2.resize(crop, (width, height), interpolation=method)
    return cv2.flip(crop, 1) if random.random() < 0.5 else crop


def _pattern(width: int, height: int, random: np.random.Generator) -> np.ndarray:
    """Shapes that cover each other, many small and few large, as things in photographs do."""
    greys = random.uniform(10, 245, (random.integers(2, 9), 1))
    palette = (greys + random.normal(0, random.uniform(5, 70), (len(greys), 3))).clip(0, 255)
    canvas = np.full((height, width, 3), palette[0], np.uint8)
    count = int(random.integers(10, 200))
    radii = np.sort(0.02 / np.sqrt(random.uniform(0.003, 1, count)))[::-1] * max(width, height)
    centres = (random.random((count, 2)) * (width, height)) @ (1, 1j)
    in_step = random.random() < 0.4  # a print, or else a heap
    turns = np.exp(1j * random.uniform(0, 2 * np.pi, 1 if in_step else count)) * np.ones(count)
    sides = random.choice((4,) if in_step else (3, 4, 6, _ROUND), count)
    widths = random.uniform(0.05, 1, (count, 1))
    colors = palette[random.integers(len(palette), size=count)] + random.normal(0, 12, (count, 1))
    # A shape of few sides repeats its corners, so that all have as many.
    corner = np.arange(_ROUND) * sides[:, None] // _ROUND
    angles = (corner + 0.5) * 2 * np.pi / sides[:, None]
    shapes = np.cos(angles) / widths**0.3 + 1j * np.sin(angles) * widths
    corners = (centres[:, None] + (radii * turns)[:, None] * shapes) * 2**_SUBPIXEL_BITS
    outlines = np.stack([corners.real, corners.imag], axis=-1).astype(np.int32)
    for outline, color in zip(outlines, colors.tolist(), strict=True):
        cv2.fillConvexPoly(canvas, outline, color, cv2.LINE_AA, _SUBPIXEL_BITS)
    cells = int(random.integers(3, 40))
    coarse = random.normal(1, random.uniform(0, 0.15), (cells, cells)).astype(np.float32)
    mottle = cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)
    return (canvas * mottle[..., None]).clip(0, 255).astype(np.uint8)
