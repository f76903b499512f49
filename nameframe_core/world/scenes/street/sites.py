"""Places in the town that suit a camera."""

import cmath
import math

import numpy as np

from nameframe_core.world.models.catalog.builder import pick
from nameframe_core.world.scenes.static import Site
from nameframe_core.world.scenes.street.kerbside import slots_m
from nameframe_core.world.scenes.street.layout import Town

PLACES = ("car", "pole", "sidewalk", "overhead")
_ON_CAR = (1.0, 0.0, 1.65)  # just above the windscreen


def draw_site(town: Town, place: str, random: np.random.Generator) -> Site:
    section, uniform = town.section, random.uniform
    streets = [s for s in town.streets.values() if town.neighbour(s.end, s.way)]
    street = pick(random, streets)

    def point(at: complex, z: float) -> tuple[float, float, float]:
        return at.real, at.imag, town.height_m(at) + z

    if place == "car":
        along_m = uniform(section.stop_m + 4, street.length_m - section.stop_m - 12)
        car = complex(
            street.at(along_m, section.lane_middle_m(int(random.integers(section.lanes))))
        )
        ahead = (_ON_CAR[0] + 20, 0.0, _ON_CAR[2] - uniform(0, 0.6))
        return Site(_ON_CAR, ahead, car + 22 * street.heading(along_m), car)
    if place == "sidewalk":
        slots = slots_m(town, street)
        along_m = float(pick(random, ((slots[1:] + slots[:-1]) / 2).tolist()))
        eye = complex(street.at(along_m, section.kerb_m - 0.1))
        way = street.heading(along_m) * cmath.rect(1, math.radians(uniform(20, 42)))
        if along_m < street.length_m / 2:  # it looks towards the nearer junction
            way = -(way / street.heading(along_m)).conjugate() * street.heading(along_m)
        return Site(
            point(eye, uniform(1.4, 1.9)), point(eye + 20 * way, uniform(0.6, 1.8)), eye + 18 * way
        )
    centre, way = street.end.centre, street.way
    if place == "pole":
        eye = centre - way * (section.kerb_m + uniform(1, 1.8)) * (1 + 1j)
        target = centre + way * complex(uniform(10, 22), uniform(-2, 7))
        return Site(point(eye, uniform(4.2, 6.5)), point(target, 0), centre)
    height_m = uniform(24, 50)
    along_m = street.length_m - height_m / math.tan(math.radians(uniform(38, 80)))
    return Site(
        point(complex(street.at(along_m, uniform(-2, 2))), height_m), point(centre, 0), centre
    )
