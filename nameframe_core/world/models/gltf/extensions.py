"""What becomes of each glTF extension: it is read, refused, or left out with a warning."""

from collections.abc import Iterable
from pathlib import Path

from nameframe_core.base.errors import InputError

_READ = {
    "EXT_mesh_gpu_instancing",
    "EXT_texture_webp",
    "KHR_animation_pointer",
    "KHR_draco_mesh_compression",
    "KHR_lights_punctual",
    "KHR_materials_emissive_strength",
    "KHR_materials_ior",
    "KHR_materials_pbrSpecularGlossiness",
    "KHR_materials_transmission",
    "KHR_materials_unlit",
    "KHR_materials_variants",
    "KHR_materials_volume",
    "KHR_mesh_quantization",
    "KHR_node_visibility",
    "KHR_texture_transform",
}
_NO_EFFECT = {
    "EXT_mesh_manifold",
    "KHR_node_hoverability",
    "KHR_node_selectability",
    "KHR_xmp",
    "KHR_xmp_json_ld",
}
# A file that does not require one of these holds the same data uncompressed as well.
_COMPRESSION = {
    "EXT_meshopt_compression",
    "EXT_texture_astc",
    "EXT_texture_avif",
    "KHR_meshopt_compression",
    "KHR_texture_basisu",
    "MSFT_texture_dds",
}
_APPEARANCE = ("KHR_materials_", "EXT_materials_", "EXT_lights_")


def unsupported(path: Path, name: str) -> InputError:
    without = "compression" if name in _COMPRESSION else "it"
    return InputError(
        f"{path} needs the glTF extension {name}, which is not supported. "
        f"Export it again without {without}, from Blender for example."
    )


def check_required(path: Path, names: Iterable[str]) -> None:
    for name in names:
        if name not in _READ | _NO_EFFECT and not name.startswith(_APPEARANCE):
            raise unsupported(path, name)


def check_fallback(path: Path, names: Iterable[str]) -> None:
    """For a place that lacks its plain data: refuse the extension that holds the data instead."""
    if found := _COMPRESSION.intersection(names):
        raise unsupported(path, min(found))


def not_drawn(names: Iterable[str]) -> set[str]:
    return set(names) - _READ - _NO_EFFECT - _COMPRESSION
