"""The built-in vehicles and people by name, as the actors that a plan would describe."""

from typing import Any

from nameframe_core.world.models.catalog.people import LOOKS, TOPS
from nameframe_core.world.models.catalog.vehicles import VEHICLES

PERSON = "person"
KINDS = (*VEHICLES, PERSON)


def kind_of(model: str) -> str | None:
    """The kind that a model's name, such as `builtin:taxi`, asks for."""
    kind = model.removeprefix("builtin:")
    return kind if kind != model and kind in KINDS else None


def usual_class(kind: str) -> str:
    return PERSON if kind == PERSON else VEHICLES[kind].class_name


def default_appearance(kind: str) -> dict[str, Any]:
    """The fields of an ActorPlan that vary a kind."""
    colors = TOPS if kind == PERSON else VEHICLES[kind].paints
    fields: dict[str, Any] = {"color": {"choice": [list(color) for color in colors]}}
    if kind == PERSON:
        fields["height"] = {"normal": [1.72, 0.09], "within": [1.45, 2.0]}
        fields["look"] = {"integers": [0, LOOKS - 1]}
    return fields
