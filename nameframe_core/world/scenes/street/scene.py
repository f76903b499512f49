"""Build the town of a seed: pave it, and line its streets with buildings, trees and signals."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from functools import lru_cache, partial

from nameframe_core.world.draws import draw, generator, in_turn
from nameframe_core.world.models.model import Model
from nameframe_core.world.plan import Plan
from nameframe_core.world.scenes.static import StaticScene
from nameframe_core.world.scenes.street import classes
from nameframe_core.world.scenes.street.builder import TownBuilder
from nameframe_core.world.scenes.street.countryside import add_land, add_outskirts
from nameframe_core.world.scenes.street.kerbside import Kerbside
from nameframe_core.world.scenes.street.layout import Character, Town
from nameframe_core.world.scenes.street.lots import Lots
from nameframe_core.world.scenes.street.paving import Paver
from nameframe_core.world.scenes.street.sites import draw_site


def build(plan: Plan, models: Mapping[str, Model], episode: int) -> StaticScene:
    """One town serves `town.every` episodes, or else all."""
    number = episode // plan.town.every if plan.town and plan.town.every else 0
    drawn = {
        name: draw(in_turn(value, number), generator(plan.seed, number, f"town.{name}"))
        for name, value in plan.town or ()
        if name != "every"
    }
    has = {(each.name, each.kind) for each in plan.classes}
    taken = frozenset(each.name for each in classes.FURTHER if (each.name, each.kind) not in has)
    return _build(plan.seed, number, Character(**drawn), taken, bool(plan.town))


@lru_cache(maxsize=2)
def _build(
    seed: int, number: int, character: Character, taken: frozenset[str], is_drawn: bool
) -> StaticScene:
    town = Town(generator(seed, number, "town.layout"), character)
    scene = TownBuilder(town, generator(seed, number, "town.looks"), taken)
    for name, mesh in Paver(town, scene.random, scene.grass).meshes().items():
        scene.put(name, mesh)
    add_land(scene)
    Lots(scene).build()
    kerbside = Kerbside(scene)
    for street in town.streets.values():
        kerbside.furnish(street)
        kerbside.signal(street)
    add_outskirts(scene)
    facts = {"town": number} | {f"town_{name}": value for name, value in asdict(character).items()}
    return scene.scene(
        (0.2, 0.19, 0.18),
        height_m=town.height_m,
        gradient=town.relief.gradient,
        roads=replace(town.roads, seats=tuple(kerbside.seats), stands=tuple(kerbside.stands)),
        lamps=tuple(kerbside.lamps),
        signals=tuple(kerbside.signals),
        draw_site=partial(draw_site, town),
        drawn=facts if is_drawn else {},
    )
