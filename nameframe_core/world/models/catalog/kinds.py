"""The built-in vehicles and people by name, as the actors that a plan would describe."""

from typing import Any

from nameframe_core.world.models.catalog.cycles import CYCLES, RIDDEN, RIDER, cycle_of
from nameframe_core.world.models.catalog.designs import PAINTS, VEHICLES
from nameframe_core.world.models.catalog.figures import TOPS
from nameframe_core.world.models.catalog.people import LOOKS

PERSON = "person"
KINDS = (*VEHICLES, *CYCLES, *RIDDEN, PERSON)


def kind_of(model: str) -> str | None:
    """The kind that a model's name, such as `builtin:taxi`, asks for."""
    kind = model.removeprefix("builtin:")
    return kind if kind != model and kind in KINDS else None


def usual_class(kind: str) -> str:
    known = VEHICLES.get(kind) or cycle_of(kind)
    return known.class_name if known else PERSON


def instance_classes(kind: str | None, class_name: str) -> tuple[str, ...]:
    """An ActorPlan's `parts`: a cycle and its rider are two instances."""
    return (class_name, RIDER) if kind in RIDDEN else ()


def default_appearance(kind: str) -> dict[str, Any]:
    """The fields of an ActorPlan that vary a kind."""
    colors = TOPS if kind == PERSON else VEHICLES[kind].paints if kind in VEHICLES else PAINTS
    fields: dict[str, Any] = {"color": {"choice": [list(color) for color in colors]}}
    if kind == PERSON:
        fields["height"] = {"normal": [1.72, 0.09], "within": [1.45, 2.0]}
        fields["look"] = {"integers": [0, LOOKS - 1]}
    return fields
