"""What stands along the kerbs: lamps, signals, signs, trees, furniture and parked cycles."""

import numpy as np

from nameframe_core.world.environment.light import Lamp
from nameframe_core.world.models.catalog import furniture, plants
from nameframe_core.world.models.catalog.builder import pick
from nameframe_core.world.models.catalog.cycles import CYCLES, cycle_mesh
from nameframe_core.world.models.catalog.designs import PAINTS
from nameframe_core.world.models.catalog.signs import SIGNS, sign
from nameframe_core.world.scenes.static import SignalHead
from nameframe_core.world.scenes.street.builder import TownBuilder
from nameframe_core.world.scenes.street.layout import OPEN_M, Town
from nameframe_core.world.scenes.street.streets import Street

_FURNITURE = (
    *("bench", "trash can", "fire hydrant", "mailbox", "utility box", "bus shelter"),
    *("bench", "trash can", "bicycle", "bicycle", "scooter", "motorcycle", "column", "bollards"),
)
_CLASSES = {"column": "static", "bollards": "bollard"} | {
    k: c.class_name for k, c in CYCLES.items()
}


def slots_m(town: Town, street: Street) -> np.ndarray:
    """Along a street, to each place where something may stand."""
    first_m = town.section.stop_m + 3.5
    return np.linspace(
        first_m, street.length_m - first_m, round((street.length_m - 2 * first_m) / 5.5) + 1
    )


class Kerbside:
    def __init__(self, scene: TownBuilder) -> None:
        self._scene, self._random, self._section = scene, scene.random, scene.town.section
        self._z = self._section.kerb_height_m
        self.lamps: list[Lamp] = []
        self.signals: list[SignalHead] = []
        self.seats: list[tuple[complex, complex]] = []
        self.stands: list[tuple[complex, complex]] = []

    def furnish(self, street: Street) -> None:
        """Its right side."""
        scene, random, town = self._scene, self._random, self._scene.town
        slots, leafy = slots_m(town, street).tolist(), random.random() < 0.7
        busy = {"downtown": 0.9, "suburb": 0.45, "country": 0.06}[town.character.district]
        for number, along_m in enumerate(slots):
            place, way = (
                complex(street.at(along_m, self._section.furniture_m)),
                street.heading(along_m),
            )
            is_near_end = min(number, len(slots) - 1 - number) < 5
            if number % 5 == 0 and (is_near_end or not town.district.is_rural):
                self._lamp(place, way * 1j)
            elif abs(place) < OPEN_M:
                continue
            elif number % 5 in (2, 4) and leafy and random.random() < 0.4 + 0.5 * busy:
                scene.plant(
                    plants.tree(int(random.integers(plants.STREET_TREES))),
                    place,
                    (0.85, 1.1),
                    self._z,
                )
            elif number in (1, len(slots) - 2) or random.random() < 0.06:
                self._signs(place, -way)
            elif random.random() < busy:
                self._furniture(pick(random, _FURNITURE), place, way)
            elif not town.district.is_rural:
                self.stands += [(place + way * side * 0.5, -way * side) for side in (-1, 1)]

    def _lamp(self, place: complex, to_road: complex) -> None:
        self._scene.put("pole", furniture.street_lamp(), place, self._z, facing=to_road)
        head = place + to_road * furniture.LAMP_HEAD[0]
        z = furniture.LAMP_HEAD[2] + self._scene.town.relief.height_m(place)
        self.lamps.append(Lamp((head.real, head.imag, z), (0, 0, -1), (34, 25, 14), 100, 26))

    def _signs(self, place: complex, facing: complex) -> None:
        count = pick(self._random, (1, 1, 2))
        self._scene.put("pole", furniture.post(2.1 + 0.8 * count), place, self._z)
        for number in range(count):
            name, z = pick(self._random, SIGNS), 2.75 + 0.8 * number
            self._scene.put(
                "traffic sign", sign(name), place, z, facing=facing, attributes={"kind": name}
            )

    def _furniture(self, name: str, place: complex, way: complex) -> None:
        scene, class_name = self._scene, _CLASSES.get(name, "street furniture")
        if name in CYCLES:
            facing, color = way * pick(self._random, (1, -1)), pick(self._random, PAINTS)
            scene.put(class_name, cycle_mesh(name), place, self._z, facing=facing, color=color)
            return
        kind = None if name in _CLASSES else {"kind": name}
        scene.put(
            class_name, furniture.prop(name), place, self._z, facing=way * -1j, attributes=kind
        )
        if name == "bench":
            self.seats += [(place + way * (side - 0.02j), way * -1j) for side in (-0.42, 0.42)]
        elif name == "bus shelter":
            self.stands += [(place + way * (x - 0.2j), way * -1j) for x in (0.9, -2.3)]

    def signal(self, street: Street) -> None:
        """For its traffic at its end, and for the people who cross in front of that."""
        scene, section, junction, way = self._scene, self._section, street.end, street.way
        axis, aside_m = int(bool(way.imag)), section.kerb_m + 0.4
        right, left = (
            junction.centre + way * complex(1.1 - section.stop_m, y) for y in (-aside_m, aside_m)
        )
        reach_m = aside_m - section.edge_m / 2 - 0.15
        scene.put("pole", furniture.post(6.2, reach_m + 0.3), right, self._z, facing=-way)
        scene.put("pole", furniture.post(3.0), left, self._z)
        heads = [(0, right, 2.7, -way, False), (reach_m, right, 5.5, -way, False)]
        if not scene.town.district.is_rural:
            heads += [(0, right, 2.2, way * 1j, True), (0, left, 2.4, way * -1j, True)]
        for out_m, foot, z, facing, for_walkers in heads:
            self.signals.append(
                SignalHead(len(scene.bodies), junction, axis ^ for_walkers, for_walkers)
            )
            place, relief = foot + way * 1j * out_m, scene.town.relief
            z += relief.height_m(foot) - relief.height_m(place)
            scene.put("traffic light", furniture.signal_head(for_walkers), place, z, facing=facing)
