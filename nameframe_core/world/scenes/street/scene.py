"""Build the town of a seed: pave it, and line its streets with buildings, trees and signals."""

import cmath
from collections.abc import Mapping
from functools import lru_cache

import numpy as np

from nameframe_core.dump.records import ObjectClass
from nameframe_core.world.agents.roads import Junction
from nameframe_core.world.draws import generator
from nameframe_core.world.environment.light import Lamp
from nameframe_core.world.models.catalog import furniture
from nameframe_core.world.models.catalog.builder import MeshBuilder, grid
from nameframe_core.world.models.catalog.buildings import DEPTH_M, building
from nameframe_core.world.models.catalog.people import KEYPOINTS
from nameframe_core.world.models.model import Model
from nameframe_core.world.models.surfaces import SURFACES, surface_material
from nameframe_core.world.plan import Plan
from nameframe_core.world.scenes.ground import plain
from nameframe_core.world.scenes.static import SKY, SceneBuilder, SignalHead, StaticScene
from nameframe_core.world.scenes.street import layout, paving
from nameframe_core.world.scenes.street.layout import FRONTAGE_M, KERB_HEIGHT_M, KERB_M, Town

# Cityscapes' names and colours. As there, markings are road, and street furniture is "static".
CLASSES = (
    ObjectClass(name="road", kind="stuff", color=(128, 64, 128)),
    ObjectClass(name="sidewalk", kind="stuff", color=(244, 35, 232)),
    ObjectClass(name="building", kind="stuff", color=(70, 70, 70)),
    ObjectClass(name="pole", kind="stuff", color=(153, 153, 153)),
    ObjectClass(name="traffic light", kind="stuff", color=(250, 170, 30)),
    ObjectClass(name="traffic sign", kind="stuff", color=(220, 220, 0)),
    ObjectClass(name="vegetation", kind="stuff", color=(107, 142, 35)),
    ObjectClass(name="terrain", kind="stuff", color=(152, 251, 152)),
    SKY,
    ObjectClass(name="static", kind="stuff", color=(0, 0, 0)),
    ObjectClass(name="person", kind="thing", color=(220, 20, 60), keypoints=KEYPOINTS),
    ObjectClass(name="car", kind="thing", color=(0, 0, 142)),
    ObjectClass(name="truck", kind="thing", color=(0, 0, 70)),
    ObjectClass(name="bus", kind="thing", color=(0, 60, 100)),
)
_DESIGNS = 22
_OPEN_M = 29.0  # about the origin stand only poles, so that a camera there has a view in any town
_FURNITURE_M = 6.35  # from the middle of a street: between the kerb and where people walk


def build(plan: Plan, models: Mapping[str, Model], episode: int) -> StaticScene:
    """One town serves all the episodes of a seed."""
    return _build(plan.seed)


@lru_cache(maxsize=2)
def _build(seed: int) -> StaticScene:
    town = Town.drawn(generator(seed, 0, "town.layout"))
    builder = _TownBuilder(town, generator(seed, 0, "town.looks"))
    builder.add("road", paving.road(town, builder.random))
    builder.add("terrain", plain("grass"), z=-0.02, color=SURFACES["grass"].color)
    blocks = town.blocks()
    away = [block for block in blocks if block[0].real > 0 or block[0].imag > 0]
    park = away[builder.random.integers(len(away))]
    for block in blocks:
        builder.block(*block, is_park=block == park)
    builder.outskirts()
    for a, b, way in town.streets:
        builder.kerbside(a.centre, abs(b.centre - a.centre), way)
        builder.signals_at(b, way)
    lamps, signals = tuple(builder.lamps), tuple(builder.signals)
    return builder.scene(
        (0.2, 0.19, 0.18), height_m=town.height_m, roads=town.roads, lamps=lamps, signals=signals
    )


class _TownBuilder(SceneBuilder):
    def __init__(self, town: Town, random: np.random.Generator) -> None:
        super().__init__()
        self.town, self.random = town, random
        self.lamps: list[Lamp] = []
        self.signals: list[SignalHead] = []
        self._designs = [building(random, width) for width in np.linspace(11, 21, _DESIGNS)]

    def block(self, low: complex, high: complex, is_park: bool) -> None:
        kerb, frontage = KERB_M * (1 + 1j), FRONTAGE_M * (1 + 1j)
        slab = paving.pavement(low + kerb, high - kerb, layout.KERB_RADIUS_M, self.random)
        self.add("sidewalk", slab)
        corners = paving.rectangle((low + high) / 2, high - low - 2 * frontage)
        if is_park:
            lawn = MeshBuilder()
            turf = grid(corners.real, corners.imag, KERB_HEIGHT_M + 0.03)
            lawn.quads(turf, SURFACES["grass"].color, surface_material("grass"))
            self.add("terrain", lawn.mesh())
            size = corners[2] - corners[0]
            for x, y in self.random.uniform(0.06, 0.94, (22, 2)).tolist():
                self._tree(corners[0] + complex(x * size.real, y * size.imag), 1.4)
            return
        for side, (start, end) in enumerate(zip(corners, np.roll(corners, -1), strict=True)):
            inset = layout.WAYS[side] * DEPTH_M * (side % 2)
            self._terrace(start + inset, end - inset)

    def outskirts(self) -> None:
        """A ring of pavement and buildings, which closes the view down every street."""
        low, high = self.town.junctions[0].centre, self.town.junctions[-1].centre
        corners = paving.rectangle((low + high) / 2, high - low)
        for way, start, end in zip(layout.WAYS, corners, np.roll(corners, -1), strict=True):
            near, far = start - way * KERB_M * (1 + 1j), end + way * (KERB_M + 20) * (1 - 1j)
            xs, ys = sorted((near.real, far.real)), sorted((near.imag, far.imag))
            corner, opposite = complex(xs[0], ys[0]), complex(xs[1], ys[1])
            self.add("sidewalk", paving.pavement(corner, opposite, 0.2, self.random))
            self._terrace(
                end + way * complex(FRONTAGE_M + DEPTH_M, -FRONTAGE_M),
                start - way * FRONTAGE_M * (1 + 1j),
            )

    def _terrace(self, start: complex, end: complex) -> None:
        """Buildings whose fronts fill a line. They stand to the left of it."""
        length = abs(end - start)
        way, shares = (end - start) / length, self.random.uniform(0.75, 1.25, round(length / 15.5))
        widths = shares / shares.sum() * length
        for width, reach in zip(widths, np.cumsum(widths), strict=True):
            fitting = sorted(self._designs, key=lambda design: abs(design.width_m - width))
            design = fitting[self.random.integers(6)]
            set_back = self.random.uniform(0, 0.25)
            place = start + way * complex(reach - width / 2, DEPTH_M / 2 + set_back)
            scale = (width / design.width_m, 1.0, self.random.uniform(0.96, 1.06))
            color = design.colors[self.random.integers(len(design.colors))]
            self.add("building", design.mesh, place, 0.1, way, scale, color)
            self.solid((width, DEPTH_M, design.mesh.bounds[1, 2] * scale[2]))

    def _tree(self, place: complex, largest: float) -> None:
        size, facing = self.random.uniform(0.85, largest), cmath.rect(1, self.random.uniform(0, 7))
        mesh = furniture.tree(int(self.random.integers(furniture.TREES)))
        color = self.random.uniform((205, 225, 200), 255)
        self.add("vegetation", mesh, place, KERB_HEIGHT_M, facing, (size, size, size), color)

    def kerbside(self, start: complex, length: float, way: complex) -> None:
        """The right side of a street."""
        slots = np.linspace(15, length - 15, round((length - 30) / 5.5) + 1)
        leafy, to_road = self.random.random() < 0.75, way * 1j
        for number, along in enumerate(slots):
            place = start + way * complex(along, -_FURNITURE_M)
            if abs(place) < _OPEN_M and number % 5:
                continue
            if number % 5 == 0:
                self.add("pole", furniture.street_lamp(), place, KERB_HEIGHT_M, to_road)
                head, z = place + to_road * furniture.LAMP_HEAD[0], furniture.LAMP_HEAD[2]
                light = Lamp((head.real, head.imag, z), (0, 0, -1), (34, 25, 14), 100, 26)
                self.lamps.append(light)
            elif number % 5 in (2, 4) and leafy:
                self._tree(place, 1.1)
            elif number in (1, len(slots) - 2):
                name = furniture.SIGNS[self.random.integers(len(furniture.SIGNS))]
                self.add("pole", furniture.post(2.9), place, KERB_HEIGHT_M)
                self.add("traffic sign", furniture.sign(name), place, 2.75, -way)
            elif self.random.random() < 0.7:
                name = furniture.PROPS[self.random.integers(len(furniture.PROPS))]
                self.add("static", furniture.prop(name), place, KERB_HEIGHT_M, -to_road)

    def signals_at(self, junction: Junction, way: complex) -> None:
        """For the traffic that arrives going `way`, and for the people who cross in front of it."""
        axis = int(bool(way.imag))
        right, left = (junction.centre + way * complex(-10.4, y) for y in (-6.2, 6.2))
        self.add("pole", furniture.post(6.2, 4.6), right, KERB_HEIGHT_M, -way)
        self.add("pole", furniture.post(3.0), left, KERB_HEIGHT_M)
        for place, z, facing, for_walkers in (
            (right, 2.7, -way, False),
            (right + way * 4.3j, 5.5, -way, False),
            (right, 2.2, way * 1j, True),
            (left, 2.4, way * -1j, True),
        ):
            head = SignalHead(len(self.bodies), junction, axis ^ for_walkers, for_walkers)
            self.signals.append(head)
            self.add("traffic light", furniture.signal_head(for_walkers), place, z, facing)
