"""Compile for a runtime that has a level of its own, with its own light, models and paint."""

import re

from nameframe_core.dump.colors import class_color
from nameframe_core.dump.records import ObjectClass
from nameframe_core.scenario.job import Capabilities
from nameframe_core.scenario.reading import CompileContext
from nameframe_core.scenario.schema import Environment
from nameframe_core.world.draws import outcomes
from nameframe_core.world.models.shapes import BIN
from nameframe_core.world.plan import ActorPlan, LevelPlan, Plan
from nameframe_core.world.scenes import level

_APPEARANCE = ("color", "surface", "roughness", "metallic", "finish")
_CLASS_NAME = re.compile(r"[\w-]+")
_AS_ANY_LEVEL = {"time_of_day": "day", "rain": 0, "fog": 0, "backdrop": "sky"}


def for_level(reading: CompileContext, plan: Plan, runtime: Capabilities) -> Plan:
    """The plan as this runtime will carry it out. Only one with the feature `level` changes it."""
    if "level" not in runtime.features:
        _refuse_level(reading, runtime)
        return plan
    _check_light(reading, runtime)
    if plan.ground and plan.ground.room:
        raise reading.error(("ground", "room"), f"cannot be built by the {runtime.name} runtime.")
    actors = tuple(_actors(reading, n, group, runtime) for n, group in enumerate(plan.actors))
    ignored = [("actors", n, field) for n in range(len(actors)) for field in _APPEARANCE]
    for path in (*ignored, *(("ground", field) for field in _APPEARANCE), ("render", "samples")):
        if reading.sets(*path):
            reading.warn(path, f"is not used: the {runtime.name} runtime has its own looks.")
    classes = {known.name: known for known in plan.classes}
    classes.setdefault(level.SCENERY.name, level.SCENERY)
    if classes[level.SCENERY.name].kind != "stuff":
        problem = f'has the class "{level.SCENERY.name}", which the level uses. Choose another.'
        raise reading.error(("actors",), problem)
    patterns = _patterns(reading, classes)
    changed = {"actors": actors, "classes": tuple(classes.values()), "level": patterns}
    if not reading.sets("modalities"):
        changed["modalities"] = tuple(m for m in plan.modalities if m in runtime.modalities)
    return plan.model_copy(update=changed)


def _refuse_level(reading: CompileContext, runtime: Capabilities) -> None:
    needs = f"needs Unreal, and not the {runtime.name} runtime. Use `nameframe capture-unreal`."
    if reading.sets("level"):
        raise reading.error(("level",), needs)
    if (reading.scenario.scene or "").lower() == level.SCENE:
        raise reading.error(("scene",), f"is a level, which {needs}")
    for number, actors in enumerate(reading.scenario.actors):
        if str(actors.model).lower().startswith(level.ENGINE_MODEL):
            raise reading.error(("actors", number, "model"), needs)


def _check_light(reading: CompileContext, runtime: Capabilities) -> None:
    for field in Environment.model_fields:
        if reading.sets("environment", field):
            asked, usual = getattr(reading.scenario.environment, field), _AS_ANY_LEVEL.get(field)
            if usual is None or set(outcomes(asked)) != {usual}:
                problem = f"sets light or weather, which the {runtime.name} runtime cannot make."
                raise reading.error(("environment", field), f"{problem} Set it in the level.")


def _actors(
    reading: CompileContext, number: int, plan: ActorPlan, runtime: Capabilities
) -> ActorPlan:
    at, written = ("actors", number, "model"), str(reading.scenario.actors[number].model)
    if written.lower().startswith(level.ENGINE_MODEL):
        name = written[len(level.ENGINE_MODEL) :].strip()
        if not _CLASS_NAME.fullmatch(name):
            raise reading.error(at, "must name a class and not its path, such as unreal:BP_Car_C.")
        model = level.ENGINE_MODEL + name
    elif (model := written.lower()) not in (level.CUBE, BIN):
        raise reading.error(
            at,
            f"names {written}, which the {runtime.name} runtime cannot make. Use {level.CUBE}, "
            f"{BIN}, or a class of the project, such as unreal:BP_Car_C.",
        )
    return plan.model_copy(update={"model": model} | dict.fromkeys(_APPEARANCE))


def _patterns(reading: CompileContext, classes: dict[str, ObjectClass]) -> LevelPlan:
    """Adds their classes to `classes`."""
    written, found = reading.scenario.level, []
    for field, kind, section in (
        ("things", "thing", written.things),
        ("stuff", "stuff", written.stuff),
    ):
        for name, patterns in section.items():
            new = {"name": name, "kind": kind, "color": class_color(len(classes))}
            alike = (known for known in classes.values() if known.name.lower() == name.lower())
            known = classes[name] = next(alike, ObjectClass.model_validate(new))
            if (known.name, known.kind) != (name, kind):
                problem = f'is at odds with the {known.kind} class "{known.name}". Rename one.'
                raise reading.error(("level", field, name), problem)
            found += [(pattern, name) for pattern in patterns]
    return LevelPlan(patterns=tuple(found))
