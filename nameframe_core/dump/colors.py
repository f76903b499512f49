"""Identity colours: packing them, giving them to actors, and why a colour may be unlisted."""

import colorsys
from collections.abc import Callable
from itertools import permutations

import numpy as np

from nameframe_core.dump.records import Color

_SCATTER = 0x9E3779  # odd, so that multiplying by it permutes the 24-bit numbers
_COLORS_EXAMINED = 256


def pack(rgb: np.ndarray) -> np.ndarray:
    """RGB triples as the numbers 0xRRGGBB."""
    wide = rgb.astype(np.int32)
    return wide[..., 0] << 16 | wide[..., 1] << 8 | wide[..., 2]


def unpack(codes: np.ndarray) -> np.ndarray:
    return np.stack([codes >> 16, codes >> 8, codes], axis=-1).astype(np.uint8)


def identity_color(actor_id: int) -> Color:
    """A colour that no other id from 1 to 2**24 - 1 has. It is never black."""
    code = actor_id * _SCATTER & 0xFFFFFF
    return code >> 16, code >> 8 & 255, code & 255


def class_color(index: int) -> Color:
    """A bright colour for the `index`th class, far in hue from its neighbours."""
    rgb = colorsys.hsv_to_rgb(index * 0.618034 % 1, 0.85 - index // 8 % 3 * 0.2, 0.98)
    red, green, blue = (round(channel * 255) for channel in rgb)
    return red, green, blue


def srgb_to_linear(value: np.ndarray) -> np.ndarray:
    return np.where(value <= 0.04045, value / 12.92, ((value + 0.055) / 1.055) ** 2.4)


def linear_to_srgb(value: np.ndarray) -> np.ndarray:
    return np.where(value <= 0.0031308, value * 12.92, 1.055 * value ** (1 / 2.4) - 0.055)


_GAMMAS: tuple[Callable[[np.ndarray], np.ndarray], ...] = (
    srgb_to_linear,
    linear_to_srgb,
    lambda value: value**2.2,
    lambda value: value ** (1 / 2.2),
)


def explain_unlisted(identity: np.ndarray, listed_colors: list[Color]) -> str:
    """Describe the colours of `identity` that are not listed, with their likely cause."""
    listed = np.array([(0, 0, 0), *listed_colors], np.int32)
    codes = pack(identity)
    stray = ~np.isin(codes, pack(listed))
    found, counts = np.unique(codes[stray], return_counts=True)
    common = np.argsort(-counts, kind="stable")[:_COLORS_EXAMINED]
    colors = unpack(found[common]).astype(np.int32)
    nearest = listed[np.abs(listed - colors[0]).sum(axis=1).argmin()]
    cause = _likely_cause(colors, counts[common], listed, _share_in_patches(codes, stray))
    return (
        f"{counts.sum():,} pixels have {len(found):,} colour(s) that no actor is listed with, "
        f"such as {tuple(colors[0].tolist())}; the nearest listed is {tuple(nearest.tolist())}. "
        f"Likely cause: {cause}."
    )


def _share_in_patches(codes: np.ndarray, stray: np.ndarray) -> float:
    """The share of stray pixels that start a 2 x 2 patch of one colour. Blended edges do not."""
    corner = codes[:-1, :-1]
    flat = (corner == codes[1:, :-1]) & (corner == codes[:-1, 1:]) & (corner == codes[1:, 1:])
    return float((flat & stray[:-1, :-1]).sum() / stray.sum())


def _likely_cause(
    colors: np.ndarray, counts: np.ndarray, listed: np.ndarray, in_patches: float
) -> str:
    def explained_by(changed: np.ndarray, tolerance: float) -> bool:
        near = [(np.abs(changed - color).max(axis=1) <= tolerance).any() for color in colors]
        return bool(counts[near].sum() >= 0.8 * counts.sum())

    if any(explained_by(listed[:, order], 0) for order in map(list, permutations(range(3)))):
        return "swapped channels (BGR for RGB). Save the mask in RGB order"
    if in_patches < 0.2 and len(colors) > 1:
        return (
            "anti-aliasing or lossy compression, which blends colours at edges. "
            "Render the mask with one sample a pixel and no filtering, and save it as PNG"
        )
    if explained_by(listed, 1):
        return "truncation (128 written as 127). Round colours when converting them to 8 bits"
    if any(explained_by(255 * gamma(listed / 255), 1.5) for gamma in _GAMMAS):
        return "gamma applied to the mask. Turn off sRGB conversion and tone mapping for it"
    return "an object that is drawn but not listed, or another frame's mask. List every actor"
