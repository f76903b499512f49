"""Triangle meshes and their materials, as any renderer can take them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, Literal

import numpy as np

Wrap = Literal["repeat", "clamp", "mirror"]
Switch = Literal["dark", "lights", "brake", "red", "amber", "green", "walk", "wait"]
Rgb = tuple[float, float, float]  # linear light
MAX_IOR = 4.0  # diamond has 2.4


@dataclass(frozen=True, eq=False)
class Texture:
    rgba: np.ndarray  # uint8, top row first, where v is 0
    wrap: tuple[Wrap, Wrap] = ("repeat", "repeat")
    srgb: bool = True
    nearest: bool = False  # texels are sharp squares, and not interpolated
    mipmaps: bool = True


@dataclass(frozen=True)
class Material:
    """glTF's metallic-roughness model. Each texture multiplies its factor."""

    color: Rgb = (1.0, 1.0, 1.0)
    roughness: float = 0.6
    metallic: float = 0.0
    emission: Rgb = (0.0, 0.0, 0.0)
    alpha_cutoff: float = 0.0  # no surface where texture alpha times vertex alpha is less
    color_texture: Texture | None = None
    roughness_metallic_texture: Texture | None = None  # in green and blue
    emission_texture: Texture | None = None
    tinted: bool = True  # whether its body's tint multiplies it: a car's paint, but not its tyres
    switches: tuple[Switch, ...] = ()  # if any are named, it emits only while one of them is on
    porous: bool = False  # rain darkens it, but does not stand on it
    double_sided: bool = True  # if not, a face shows only where its corners run counter-clockwise
    unlit: bool = False  # it shows its colour as it is, in any light
    blends: bool = False  # what is behind shows through by 1 - opacity x texture x vertex alpha
    opacity: float = 1.0
    linear_alpha: bool = False  # alpha is interpolated between texels before the cutoff
    vertex_alpha: bool = False  # the cutoff takes in the mesh's `alpha`
    separate_uv: bool = False  # all but the colour's texture use the mesh's `other_uv`
    normal_texture: Texture | None = None  # red points along u, and green up the image, against v
    normal_scale: float = 1.0
    transmission: float = 0.0  # of the light that is not reflected. `color` tints it
    ior: float = 1.5
    solid: bool = False  # it bends the light that it transmits. If not, it is a thin wall


@dataclass(frozen=True, eq=False)
class Mesh:
    vertices: np.ndarray  # n x 3
    normals: np.ndarray  # n x 3; zero means shaded flat
    uv: np.ndarray  # n x 2
    colors: np.ndarray  # n x 3, linear
    faces: np.ndarray  # m x 3
    face_materials: np.ndarray  # m
    materials: tuple[Material, ...]
    rest: "Mesh | None" = None  # the mesh of which this is a pose: only vertices and normals differ
    like: "Mesh | None" = None  # a mesh from which this differs only in its materials
    alpha: np.ndarray | None = None  # n
    other_uv: np.ndarray | None = None  # n x 6: for roughness and metal, emission, and normals

    @cached_property
    def bounds(self) -> np.ndarray:
        """The lowest and the highest corner."""
        points = self.vertices.T.take((self.rest or self.like or self)._used, axis=1)
        return np.array([points.min(axis=1), points.max(axis=1)], np.float64)

    @cached_property
    def _used(self) -> np.ndarray:
        used = np.zeros(len(self.vertices), bool)
        used[self.faces] = True
        return np.flatnonzero(used)


def simple_mesh(
    vertices: np.ndarray, normals: np.ndarray, uv: np.ndarray, faces: np.ndarray, material: Material
) -> Mesh:
    white, first = np.ones(vertices.shape, np.float32), np.zeros(len(faces), np.int32)
    return Mesh(vertices.astype(np.float32), normals, uv, white, faces, first, (material,))


def with_roughness_metallic(mesh: Mesh, roughness: float | None, metallic: float | None) -> Mesh:
    """With these in place of its materials' own."""
    given: dict[str, Any] = {"roughness": roughness, "metallic": metallic}
    given = {name: value for name, value in given.items() if value is not None}
    if len(given) == 2:
        given["roughness_metallic_texture"] = None
    materials = [replace(material, **given) for material in mesh.materials]
    for number, material in enumerate(materials):
        if given and (texture := material.roughness_metallic_texture):
            texture = _without(texture, 1 if "roughness" in given else 2)
            materials[number] = replace(material, roughness_metallic_texture=texture)
    return replace(mesh, materials=tuple(materials), like=mesh.like or mesh)


@lru_cache(maxsize=64)
def _without(texture: Texture, channel: int) -> Texture:
    """With a channel at 1, so that its factor stands alone."""
    rgba = texture.rgba.copy()
    rgba[..., channel] = 255
    return replace(texture, rgba=rgba)


def join_meshes(parts: Sequence[Mesh]) -> Mesh:
    first_vertex = np.cumsum([0, *(len(part.vertices) for part in parts)])
    first_material = np.cumsum([0, *(len(part.materials) for part in parts)])
    return Mesh(
        np.concatenate([part.vertices for part in parts], dtype=np.float32),
        np.concatenate([part.normals for part in parts]),
        np.concatenate([part.uv for part in parts]),
        np.concatenate([part.colors for part in parts]),
        np.concatenate([part.faces + first_vertex[i] for i, part in enumerate(parts)]),
        np.concatenate([part.face_materials + first_material[i] for i, part in enumerate(parts)]),
        tuple(material for part in parts for material in part.materials),
        alpha=_joined(parts, [part.alpha for part in parts]),
        other_uv=_joined(parts, [part.other_uv for part in parts]),
    )


def _joined(parts: Sequence[Mesh], arrays: list[np.ndarray | None]) -> np.ndarray | None:
    """An optional attribute. The materials of the parts that lack it never read it."""
    shape = next((array.shape[1:] for array in arrays if array is not None), None)
    if shape is None:
        return None
    pairs = zip(parts, arrays, strict=True)
    return np.concatenate([np.ones((len(p.uv), *shape)) if a is None else a for p, a in pairs])
