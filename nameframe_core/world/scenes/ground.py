"""The `ground` scene: a level plain to the horizon, or a square, with actors standing on it."""

from collections.abc import Mapping
from functools import cache

import numpy as np

from nameframe_core.dump.records import ObjectClass
from nameframe_core.world.draws import draw, generator
from nameframe_core.world.environment.random_images import IMAGE_KINDS, TEXTURE, RandomImage
from nameframe_core.world.environment.texture_sets import TextureSet
from nameframe_core.world.models.meshes import Material, Mesh
from nameframe_core.world.models.model import Model
from nameframe_core.world.models.shapes import rectangle
from nameframe_core.world.models.surfaces import SURFACES, surface_material
from nameframe_core.world.plan import Plan
from nameframe_core.world.scenes import room
from nameframe_core.world.scenes.static import SKY, SceneBuilder, StaticScene, to_tint

CLASSES = (ObjectClass(name="ground", kind="stuff", color=(128, 64, 128)), SKY)
_SIDE_M = 8192.0
_PATTERN_M = 4.0
_TILE_M = 2.0  # of a texture set: about what the scanned ones show
_TEXTURE_PX = 512
_TEXTURE_COLOR = [128, 128, 128]  # the albedo that is assumed for light that a texture reflects


def _square(material: Material | TextureSet, side_m: float, repeats: float) -> Mesh:
    """A texture set keeps its own size."""
    east, north, _ = np.eye(3) * side_m
    if isinstance(material, TextureSet):
        return material.rectangle(np.zeros(3), east, north, _TILE_M)
    return rectangle(np.zeros(3), east, north, material, repeats)


@cache
def plain(surface: str) -> Mesh:
    return _square(surface_material(surface), _SIDE_M, _SIDE_M / _PATTERN_M)


def build(plan: Plan, models: Mapping[str, Model], episode: int) -> StaticScene:
    assert plan.ground

    def random(purpose: str) -> np.random.Generator:
        return generator(plan.seed, episode, f"ground_{purpose}")

    surface = draw(plan.ground.surface, random("surface"))
    drawn = {"ground_surface": surface}
    material: Material | TextureSet
    if surface == TEXTURE:
        material = TextureSet.drawn(plan.textures, random("texture"))
        mesh, color = _square(material, _SIDE_M, 1), material.color
        drawn["ground_texture"] = material.name
    elif surface in IMAGE_KINDS:
        texture = RandomImage.drawn(surface, plan.photos, random("picture"))
        material, drawn["ground_picture"] = texture.material(_TEXTURE_PX), texture.record
        mesh, color = _square(material, _SIDE_M, _SIDE_M / _PATTERN_M), _TEXTURE_COLOR
    else:
        asked = list(SURFACES[surface].color) if plan.ground.color is None else plan.ground.color
        mesh, color = plain(surface), draw(asked, random("color"))
        material, drawn["ground_color"] = mesh.materials[0], color
    if plan.ground.size is not None:
        drawn["ground_size"] = draw(plan.ground.size, random("size"))
        if plan.ground.room:
            return room.build(plan, episode, material, color, drawn)
        mesh = _square(material, drawn["ground_size"], 1)
    scenery = SceneBuilder()
    scenery.add("ground", mesh, color=color)
    return scenery.scene(to_tint(color), drawn=drawn)
