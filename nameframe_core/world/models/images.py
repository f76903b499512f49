"""Decode the image files that a user gives: a model's textures, and photographs."""

import io
import warnings
from pathlib import Path

import numpy as np
from PIL import Image

from nameframe_core.base import limits
from nameframe_core.base.errors import InputError

# Not all that Pillow knows: it would hand a PostScript file to Ghostscript.
_FORMATS = ("PNG", "JPEG", "WEBP", "BMP", "GIF", "TIFF", "DDS", "TGA")
DECODE_ERRORS = (OSError, SyntaxError, ValueError, EOFError)  # what Pillow raises at damage


def open_image(source: Path | io.BytesIO) -> Image.Image:
    with warnings.catch_warnings(action="ignore"):  # Pillow warns at half its limit
        return Image.open(source, formats=_FORMATS)


def in_eight_bits(image: Image.Image) -> Image.Image:
    """Pillow's own conversion clips 16-bit grey to white, and floats from 0 to 1 to black."""
    if image.mode[0] not in "IF":
        return image
    grey = np.nan_to_num(np.asarray(image))
    scale = 1 / 256 if grey.max() > 255 or image.mode != "F" else 1 if grey.max() > 2 else 255
    return Image.fromarray((grey * scale).clip(0, 255).astype(np.uint8))


class TextureDecoder:
    """Decodes the textures of one model, which have a limit in all."""

    def __init__(self, model: Path) -> None:
        self._model, self._texels = model, 0

    def rgba(self, data: bytes | memoryview, name: str) -> np.ndarray:
        try:
            image = open_image(io.BytesIO(data))
            self._texels += image.width * image.height
            if self._texels > limits.TEXELS_PER_MODEL:
                raise Image.DecompressionBombError
            return np.asarray(in_eight_bits(image).convert("RGBA"))
        except Image.DecompressionBombError:
            raise InputError(
                f"{self._model}: {name} is over the limit of {limits.TEXTURE_PIXELS:,} pixels, "
                f"or of {limits.TEXELS_PER_MODEL:,} with the others. Scale it down."
            ) from None
        except DECODE_ERRORS:
            raise InputError(
                f"{self._model}: {name} cannot be read. Use PNG or JPEG textures."
            ) from None
