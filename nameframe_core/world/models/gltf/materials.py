"""glTF materials and textures."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from nameframe_core.base.errors import InputError
from nameframe_core.world.environment.light import to_rgb
from nameframe_core.world.models.alpha import LEAST_OPACITY
from nameframe_core.world.models.gltf.extensions import check_fallback, not_drawn
from nameframe_core.world.models.gltf.file import PARSE_ERRORS, GltfFile, finite
from nameframe_core.world.models.gltf.specular import with_specular
from nameframe_core.world.models.meshes import MAX_IOR, Material, Texture, Wrap

_WRAPS: dict[int, Wrap] = {33071: "clamp", 33648: "mirror"}
_NEAREST, _LINEAR = 9728, 9729


@dataclass(frozen=True)
class UvMapping:
    """A set of texture coordinates, and its KHR_texture_transform."""

    attribute: str
    offset: tuple[float, ...]
    scale: tuple[float, ...]
    rotation: float

    @classmethod
    def of(cls, reference: dict[str, Any] | None) -> "UvMapping | None":
        if not reference:
            return None
        moved = reference.get("extensions", {}).get("KHR_texture_transform", {})
        return cls(
            f"TEXCOORD_{moved.get('texCoord', reference.get('texCoord', 0))}",
            tuple(finite(moved.get("offset", (0, 0)), "a texture's offset")),
            tuple(finite(moved.get("scale", (1, 1)), "a texture's scale")),
            float(finite(moved.get("rotation", 0), "a texture's rotation")),
        )

    def apply(self, uv: np.ndarray) -> np.ndarray:
        cos, sin = math.cos(self.rotation), math.sin(self.rotation)
        return uv * self.scale @ np.array([[cos, -sin], [sin, cos]]) + self.offset


@dataclass(frozen=True)
class MappedMaterial:
    material: Material
    mappings: tuple[UvMapping | None, ...] = (None,) * 4  # of its four textures, in their order


class Materials:
    """Reads each material and each texture once, however often it is used."""

    def __init__(self, file: GltfFile) -> None:
        self._file = file
        self._textures: dict[tuple[int, bool], Texture] = {}
        self._data_texture = cache(lambda n: self._texture({"index": n}, srgb=False, extra=True))
        self.read = cache(self._read)

    def _read(self, index: int | None) -> MappedMaterial:
        if index is None:
            return MappedMaterial(Material(color=(0.8, 0.8, 0.8), double_sided=False))
        source = self._file.document.materials[index].model_dump(exclude_none=True)
        what = f"material {index}"
        pbr, extensions = source.get("pbrMetallicRoughness", {}), source["extensions"]
        gloss = extensions.get("KHR_materials_pbrSpecularGlossiness")
        if gloss is not None:
            names = {"baseColorFactor": "diffuseFactor", "baseColorTexture": "diffuseTexture"}
            pbr = {new: gloss[old] for new, old in names.items() if old in gloss}
        red, green, blue, alpha = map(float, finite(pbr.get("baseColorFactor", (1, 1, 1, 1)), what))
        finish = pbr.get("roughnessFactor", 1), pbr.get("metallicFactor", 1)
        roughness, metallic = map(float, finite(finish, what))
        strength = extensions.get("KHR_materials_emissive_strength", {}).get("emissiveStrength", 1)
        emission = finite(source.get("emissiveFactor") or (0, 0, 0), what) * finite(strength, what)
        mode = source["alphaMode"]
        cutoffs = {"OPAQUE": 0, "MASK": source["alphaCutoff"], "BLEND": LEAST_OPACITY}
        color, metal = pbr.get("baseColorTexture"), pbr.get("metallicRoughnessTexture")
        glow = source.get("emissiveTexture")
        material = Material(
            color=(red, green, blue),
            roughness=roughness,
            metallic=metallic,
            emission=to_rgb(finite(emission, what)),
            alpha_cutoff=max(float(finite(cutoffs[mode], what)), 0) / max(alpha, 1e-12),
            color_texture=self._texture(color, srgb=True),
            roughness_metallic_texture=self._texture(metal, srgb=False),
            emission_texture=self._texture(glow, srgb=True),
            double_sided=source["doubleSided"],
            blends=mode == "BLEND",
            opacity=min(max(alpha, 0.0), 1.0) if mode == "BLEND" else 1.0,
            linear_alpha=mode == "MASK" and self._sampler(color).get("magFilter") == _LINEAR,
        )
        mappings = [UvMapping.of(reference) for reference in (color, metal, glow, None)]
        if "KHR_materials_unlit" in extensions:
            material = replace(material, unlit=True, emission=(0.0, 0.0, 0.0))
        elif gloss is not None:
            mapping = UvMapping.of(gloss.get("specularGlossinessTexture"))
            material = self._with_specular(material, gloss, mappings[0] in (None, mapping), what)
            mappings[:2] = [mappings[0] or mapping] * 2
        if not material.unlit:
            material = self._with_transmission(material, extensions, what)
            if reference := source.get("normalTexture"):
                material, mappings[3] = self._with_normals(material, reference, what)
        self._file.not_drawn |= not_drawn(extensions)
        if "occlusionTexture" in source:
            self._file.not_drawn.add("occlusion maps")
        return MappedMaterial(material, tuple(mappings))

    def _with_normals(
        self, material: Material, reference: dict[str, Any], what: str
    ) -> tuple[Material, UvMapping | None]:
        """A model is of use without its normal map, so a bad one is only warned of."""
        try:
            texture, mapping = self._data_texture(reference["index"]), UvMapping.of(reference)
            scale = float(finite(reference.get("scale", 1), what))
        except (InputError, *PARSE_ERRORS):
            self._file.not_drawn.add(f"the normal map of {what} (it is missing or unreadable)")
            return material, None
        return replace(material, normal_texture=texture, normal_scale=scale), mapping

    def _with_transmission(
        self, material: Material, extensions: dict[str, Any], what: str
    ) -> Material:
        clear = extensions.get("KHR_materials_transmission", {})
        volume = extensions.get("KHR_materials_volume", {})
        given = (
            clear.get("transmissionFactor", 0),
            volume.get("thicknessFactor", 0),
            extensions.get("KHR_materials_ior", {}).get("ior") or Material.ior,  # 0 is no index
        )
        transmission, thickness, ior = map(float, finite(given, what))
        material = replace(material, ior=min(max(ior, 1.0), MAX_IOR))
        if transmission <= 0:
            return material
        if reference := clear.get("transmissionTexture"):
            self._file.not_drawn.add("transmission textures (their mean is used)")
            with suppress(InputError):
                texture = self._data_texture(reference["index"])
                transmission *= float(texture.rgba[..., 0].mean()) / 255 if texture else 1
        absorbs = finite(volume.get("attenuationColor", 1), what).min() < 1
        if thickness > 0 and absorbs and "attenuationDistance" in volume:
            self._file.not_drawn.add("the attenuation colours of volumes")
        return replace(material, transmission=min(transmission, 1.0), solid=thickness > 0)

    def _with_specular(
        self, material: Material, gloss: dict[str, Any], aligned: bool, what: str
    ) -> Material:
        specular = finite(gloss.get("specularFactor", (1, 1, 1)), what).reshape(3).clip(0, 1)
        glossiness = float(finite(gloss.get("glossinessFactor", 1), what).clip(0, 1))
        texture = self._texture(gloss.get("specularGlossinessTexture"), srgb=True, extra=True)
        if texture and not aligned:
            self._file.not_drawn.add("specular textures that lie otherwise than the diffuse ones")
            mean = texture.rgba.mean(axis=(0, 1), keepdims=True).round().astype(np.uint8)
            texture = replace(texture, rgba=mean)
        return with_specular(material, specular, glossiness, texture)

    def _sampler(self, reference: dict[str, Any] | None) -> dict[str, Any]:
        document = self._file.document
        number = document.textures[reference["index"]].sampler if reference else None
        return {} if number is None else vars(document.samplers[number])

    def _texture(
        self, reference: dict[str, Any] | None, *, srgb: bool, extra: bool = False
    ) -> Texture | None:
        if not reference:
            return None
        key = reference["index"], srgb
        if key in self._textures:
            return self._textures[key]
        source, sampler = self._file.document.textures[reference["index"]], self._sampler(reference)
        image = source.extensions.get("EXT_texture_webp", {}).get("source", source.source)
        if image is None:
            check_fallback(self._file.path, source.extensions)
            raise InputError(f"{self._file.path}: texture {key[0]} has no image. Export it again.")
        u, v = (_WRAPS.get(sampler.get(axis, 0), "repeat") for axis in ("wrapS", "wrapT"))
        texture = Texture(
            self._file.image(image, extra),
            (u, v),
            srgb,
            nearest=sampler.get("magFilter") == _NEAREST,
            mipmaps=sampler.get("minFilter") not in (_NEAREST, _LINEAR),
        )
        return texture if extra else self._textures.setdefault(key, texture)
