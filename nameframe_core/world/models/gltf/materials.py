"""glTF materials and textures."""

import math
from dataclasses import asdict
from typing import Any

import numpy as np

from nameframe_core.world.models.gltf.file import GltfFile, sound
from nameframe_core.world.models.meshes import Material, Texture, Wrap

_WRAPS: dict[int, Wrap] = {33071: "clamp", 33648: "mirror"}
_BLEND_CUTOFF = 0.5  # a pixel has one owner, so see-through textures become cut-outs


class Materials:
    """Reads each texture once, however many materials use it."""

    def __init__(self, file: GltfFile) -> None:
        self._file = file
        self._textures: dict[tuple[int, bool], Texture] = {}

    def read(self, index: int | None) -> tuple[Material, dict[str, Any]]:
        """The material, and the glTF reference to the texture that decides its coordinates."""
        if index is None:
            return Material(color=(0.8, 0.8, 0.8)), {}
        source = asdict(self._file.document.materials[index])
        pbr = _given(source["pbrMetallicRoughness"])
        if old := _given(source["extensions"]).get("KHR_materials_pbrSpecularGlossiness"):
            pbr = _given(
                {
                    "baseColorFactor": old.get("diffuseFactor"),
                    "baseColorTexture": old.get("diffuseTexture"),
                    "roughnessFactor": 1 - old.get("glossinessFactor", 1),
                    "metallicFactor": 0,
                }
            )
        what = f"material {index}"
        red, green, blue, alpha = map(float, sound(pbr.get("baseColorFactor", (1, 1, 1, 1)), what))
        finish = pbr.get("roughnessFactor", 1), pbr.get("metallicFactor", 1)
        roughness, metallic = map(float, sound(finish, what))
        color, metal = pbr.get("baseColorTexture"), pbr.get("metallicRoughnessTexture")
        cutoffs = {
            "MASK": float(sound(_given(source).get("alphaCutoff", 0.5), what)) / max(alpha, 1e-6),
            "BLEND": _BLEND_CUTOFF,
        }
        glow_red, glow_green, glow_blue = map(
            float, sound(source["emissiveFactor"] or (0, 0, 0), what)
        )
        material = Material(
            color=(red, green, blue),
            roughness=roughness,
            metallic=metallic,
            emission=(glow_red, glow_green, glow_blue),
            alpha_cutoff=cutoffs.get(source["alphaMode"], 0),
            color_texture=self._texture(color, srgb=True),
            roughness_metallic_texture=self._texture(metal, srgb=False),
            emission_texture=self._texture(source["emissiveTexture"], srgb=True),
        )
        return material, _given(color or source["emissiveTexture"] or metal)

    def _texture(self, reference: dict[str, Any] | None, *, srgb: bool) -> Texture | None:
        if not reference:
            return None
        key = reference["index"], srgb
        if key not in self._textures:
            document = self._file.document
            texture = document.textures[reference["index"]]
            image = _given(texture.extensions).get("EXT_texture_webp", {}).get("source")
            sampler = None if texture.sampler is None else document.samplers[texture.sampler]
            u, v = (_WRAPS.get(getattr(sampler, axis, 0), "repeat") for axis in ("wrapS", "wrapT"))
            rgba = self._file.image(texture.source if image is None else image)
            self._textures[key] = Texture(rgba, (u, v), srgb)
        return self._textures[key]


def _given(fields: dict[str, Any] | None) -> dict[str, Any]:
    return {name: value for name, value in (fields or {}).items() if value is not None}


def texture_coordinates(
    file: GltfFile, attributes: dict[str, int], reference: dict[str, Any]
) -> np.ndarray | None:
    """The coordinates that `reference` asks for, with its KHR_texture_transform applied."""
    moved = reference.get("extensions", {}).get("KHR_texture_transform", {})
    name = f"TEXCOORD_{moved.get('texCoord', reference.get('texCoord', 0))}"
    if name not in attributes:
        return None
    cos, sin = math.cos(moved.get("rotation", 0)), math.sin(moved.get("rotation", 0))
    scaled = file.accessor(attributes[name]) * moved.get("scale", 1.0)
    return scaled @ np.array([[cos, -sin], [sin, cos]]) + moved.get("offset", 0.0)
