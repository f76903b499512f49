"""Convert KHR_materials_pbrSpecularGlossiness to the metallic-roughness model."""

from dataclasses import replace

import cv2
import numpy as np

from nameframe_core.dump.colors import linear_to_srgb, srgb_to_linear
from nameframe_core.world.environment.light import to_rgb
from nameframe_core.world.models.meshes import Material, Texture

_DIELECTRIC = 0.04  # what a surface that is no metal reflects
_LINEAR = srgb_to_linear(np.arange(256) / 255).astype(np.float32)
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def with_specular(
    material: Material, specular: np.ndarray, glossiness: float, texture: Texture | None
) -> Material:
    """`material` has the diffuse colour and texture, which lies on the mesh as `texture` does."""
    material = replace(material, roughness=1 - glossiness, metallic=0.0)
    given = [t for t in (material.color_texture, texture) if t]
    if not given:
        color, metallic = _metal(np.array(material.color), specular)
        return replace(material, color=to_rgb(color), metallic=float(metallic))
    if texture is None and specular.max() <= _DIELECTRIC:
        return material
    # The diffuse texture keeps its size if it has a cut-out, whose edge must not move.
    sizes = [t.rgba.shape[1::-1] for t in (given[:1] if material.alpha_cutoff else given)]
    width, height = max(sizes)
    diffuse, gloss = (
        cv2.resize(t.rgba, (width, height)) if t else np.full((height, width, 4), 255, np.uint8)
        for t in (material.color_texture, texture)
    )
    color, metallic = _metal(
        cv2.LUT(diffuse[..., :3], _LINEAR) * np.array(material.color, np.float32),
        cv2.LUT(gloss[..., :3], _LINEAR) * specular.astype(np.float32),
    )
    diffuse[..., :3] = np.rint(255 * linear_to_srgb(color))
    gloss[..., 1], gloss[..., 2] = np.rint([255 - glossiness * gloss[..., 3], 255 * metallic])
    return replace(
        material,
        color=(1.0, 1.0, 1.0),
        roughness=1.0,
        metallic=1.0,
        color_texture=replace(given[0], rgba=diffuse),
        roughness_metallic_texture=replace(given[-1], rgba=gloss, srgb=False),
    )


def _metal(diffuse: np.ndarray, specular: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The colour and metalness that reflect as much, both diffusely and specularly."""
    matt = diffuse * (1 - specular.max(axis=-1, keepdims=True)) / (1 - _DIELECTRIC)
    shine = np.sqrt(specular**2 @ _LUMA)
    # matt = colour * (1 - m) and shine = 0.04 * (1 - m) + colour * m, which is quadratic in m.
    b, c = np.sqrt(matt**2 @ _LUMA) + shine - 2 * _DIELECTRIC, _DIELECTRIC - shine
    root = (np.sqrt(np.maximum(b * b - 4 * _DIELECTRIC * c, 0)) - b) / (2 * _DIELECTRIC)
    metallic = np.where(c < 0, root, 0).clip(0, 1)
    color = matt + specular - _DIELECTRIC * (1 - metallic[..., None])
    return np.where(metallic[..., None] > 0, color, diffuse).clip(0, 1), metallic
