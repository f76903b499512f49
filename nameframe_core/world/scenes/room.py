"""A room round the `ground` scene's square, which becomes the top of a table in its middle."""

import cmath
import math
from dataclasses import replace
from typing import Any

import numpy as np

from nameframe_core.dump.colors import srgb_to_linear
from nameframe_core.dump.records import ObjectClass
from nameframe_core.world.draws import Drawn, draw, generator
from nameframe_core.world.environment.light import to_rgb
from nameframe_core.world.environment.random_images import IMAGE_KINDS, PHOTO, TEXTURE, RandomImage
from nameframe_core.world.environment.texture_sets import TextureSet
from nameframe_core.world.models.meshes import Material, Mesh, Rgb
from nameframe_core.world.models.props import FORMS, prop_mesh
from nameframe_core.world.models.shapes import coarse_shape, rectangle
from nameframe_core.world.models.surfaces import surface_material
from nameframe_core.world.plan import Plan
from nameframe_core.world.scenes.static import SceneBuilder, StaticScene

ROOM = ObjectClass(name="room", kind="stuff", color=(102, 102, 156))
_SHEET_GAP = 2e-5  # of the table's side, between prints that lie on each other
_WARM = np.array([18, 0, -24])  # wood and paint lean this way
_WHITE = (255, 255, 255)
_X, _Y, _Z = np.eye(3)

Covering = Material | TextureSet


def build(
    plan: Plan, episode: int, top: Covering, color: Any, drawn: dict[str, Any]
) -> StaticScene:
    """`top`, `color` and `drawn` are the ground's."""
    room = _Room(plan, episode, drawn)
    albedo = room.table(top, color)
    walls = room.shell()
    room.furnish()
    return room.scenery.scene(albedo, walls=walls, drawn=room.drawn)


def _covered(
    centre: np.ndarray, across: np.ndarray, up: np.ndarray, covering: Covering, repeats: float
) -> Mesh:
    """The texture repeats so often along `across`. A texture set keeps its proportions."""
    if isinstance(covering, TextureSet):
        return covering.rectangle(centre, across, up, float(np.linalg.norm(across)) / repeats)
    return rectangle(centre, across, up, covering, repeats)


def _single_sided(mesh: Mesh) -> Mesh:
    return replace(mesh, materials=(replace(mesh.materials[0], double_sided=False),))


def _albedo(material: Covering, color: Any) -> Rgb:
    if isinstance(material, TextureSet) or material.tinted or not material.color_texture:
        return to_rgb(srgb_to_linear(np.array(color) / 255))
    return to_rgb(srgb_to_linear(material.color_texture.rgba[::16, ::16, :3] / 255).mean((0, 1)))


class _Room:
    def __init__(self, plan: Plan, episode: int, drawn: dict[str, Any]) -> None:
        assert plan.ground and plan.ground.room
        self._plan, self._room, self._episode = plan, plan.ground.room, episode
        self.scenery, self.drawn = SceneBuilder(), dict(drawn)
        self._side: float = drawn["ground_size"]
        self._drop: float = self._value("table_height")
        self._width: float = max(self._value("size"), 1.5 * self._side)

    def _random(self, purpose: str) -> np.random.Generator:
        return generator(self._plan.seed, self._episode, f"room.{purpose}")

    def _value(self, name: str) -> Any:
        self.drawn[f"room_{name}"] = draw(getattr(self._room, name), self._random(name))
        return self.drawn[f"room_{name}"]

    def _look(self, surface: Drawn, random: np.random.Generator, px: int) -> tuple[Material, Any]:
        kind = draw(surface, random)
        if kind in IMAGE_KINDS:
            return RandomImage.drawn(kind, self._plan.photos, random).material(px), _WHITE
        grey = random.uniform(20, 235)
        return surface_material(kind), (
            grey + random.normal(0, 10, 3) + _WARM * random.random()
        ).clip(5, 250)

    def _covering(self, name: str, random: np.random.Generator) -> tuple[Covering, Any]:
        if (surface := self._value(name)) != TEXTURE:
            return self._look(surface, random, 512)
        chosen = TextureSet.drawn(self._plan.textures, self._random(f"{name}.texture"))
        self.drawn[f"room_{name}_texture"] = chosen.name
        return chosen, chosen.color

    def _picture(self, random: np.random.Generator, px: int) -> Material:
        kind = random.choice((PHOTO, PHOTO, PHOTO, IMAGE_KINDS[1]))
        material = RandomImage.drawn(kind, self._plan.photos, random).material(px)
        return replace(material, roughness=random.uniform(0.32, 0.9))

    def _box(
        self,
        look: tuple[Material, Any],
        place: complex,
        z: float,
        facing: complex,
        size: Any,
        name: str = ROOM.name,
    ) -> None:
        box = coarse_shape("builtin:box")
        mesh = replace(box, materials=(look[0],) * len(box.materials), like=box)
        self.scenery.add(name, mesh, place, z, facing, size, look[1], has_box=True)

    def table(self, top: Covering, color: Any) -> Rgb:
        """The highest print is at z = 0, so that nothing lies over an actor's foot."""
        random, side, count = self._random("table"), self._side, self._value("prints")
        below = -_SHEET_GAP * side * count
        tiles = side / self._value("texture_size")
        self.scenery.add(
            "ground", _covered(below * _Z, side * _X, side * _Y, top, tiles), color=color
        )
        for number in range(count):
            width, height = (
                side * random.uniform(0.14, 0.32) * np.array([1, random.uniform(1, 1.5)])
            )
            reach = side / 2 - math.hypot(width, height) / 2
            place, facing = complex(*random.triangular(-reach, 0, reach, 2)), _any_way(random)
            sheet = rectangle(np.zeros(3), width * _X, height * _Y, self._picture(random, 384))
            self.scenery.add("ground", sheet, place, -_SHEET_GAP * side * number, facing)
        wood, thick = self._look("planks", random, 0), min(0.04 * side, self._drop / 4)
        under = below - _SHEET_GAP * side - thick
        self._box(wood, 0j, under, 1, (side, side, thick), name="ground")
        for corner in 0.44 * side * np.array([1 + 1j, 1 - 1j, -1 + 1j, -1 - 1j]):
            size = 0.05 * side, 0.05 * side, self._drop + under
            self._box(wood, corner, -self._drop, 1, size, name="ground")
        return _albedo(top, color)

    def shell(self) -> Rgb:
        """Its walls show from inside alone, so that the lamps and a far camera see through them."""
        random, width, height = self._random("shell"), self._width, 3.5 * self._drop
        floor, wall = (self._covering(n, random) for n in ("floor", "walls"))
        tiles, middle = width / (2.5 * self._drop), (height / 2 - self._drop) * _Z
        level = _covered(-self._drop * _Z, 40 * width * _X, 40 * width * _Y, floor[0], 40 * tiles)
        self.scenery.add(ROOM.name, level, color=floor[1])
        repeats = tiles if isinstance(wall[0], TextureSet) else 1
        faces = [_covered(middle + height / 2 * _Z, width * _Y, width * _X, wall[0], repeats)]
        for out in (_X, _Y, -_X, -_Y):
            along, centre = np.cross(out, _Z), middle + width / 2 * out
            faces.append(_covered(centre, width * along, height * _Z, wall[0], tiles))
            for number in range(random.integers(3)):
                size = random.uniform(0.15, 0.35) * min(height, width)
                across, up = random.uniform(-0.3, 0.3, 2) * (width, height)
                place = centre + across * along + up * _Z - 1e-3 * width * (number + 1) * out
                poster = self._picture(random, 256)
                faces.append(rectangle(place, 1.3 * size * along, size * _Z, poster))
        for face in faces:
            self.scenery.add(ROOM.name, _single_sided(face), color=wall[1])
        return _albedo(*wall)

    def furnish(self) -> None:
        """Desks, cabinets and crates round the table, with things on them."""
        random, drop = self._random("furniture"), self._drop
        for _ in range(self._value("furniture")):
            length, width = random.uniform(0.4, 1.3, 2) * drop
            size = length, width, random.uniform(0.3, 1.5) * drop
            radius = math.hypot(*size[:2]) / 2
            nearest, way = 0.5 * self._side + radius, _any_way(random)
            far = max(self._width / 2 - radius, nearest)
            place = (
                way
                / max(abs(way.real), abs(way.imag))
                * random.triangular(nearest, nearest, far + 1e-9)
            )
            facing = 1j ** random.integers(4) * cmath.rect(1, random.normal(0, 0.15))
            surface = {"choice": ["plain", "planks", "concrete", *IMAGE_KINDS]}
            self._box(self._look(surface, random, 256), place, -drop, facing, size)
            self.scenery.solid(size)
            for _ in range(random.integers(4)):
                spot = place + facing * complex(*(random.uniform(-0.33, 0.33, 2) * size[:2]))
                material, color = self._look("plain", random, 0)
                color = random.uniform(0, 255, 3) if random.random() < 0.5 else color
                mesh = prop_mesh(int(random.integers(FORMS)), material)
                x, y, z = random.uniform(0.1, 0.33, 3) * drop
                top, way = size[2] - drop, _any_way(random)
                self.scenery.add(ROOM.name, mesh, spot, top, way, (x, y, z), color, has_box=True)


def _any_way(random: np.random.Generator) -> complex:
    return cmath.rect(1, random.uniform(0, math.tau))
