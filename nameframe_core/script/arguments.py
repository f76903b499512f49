"""Check a script's arguments by the rules, and with the compiler, that scenarios have."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nameframe_core.base.documents import YamlFile
from nameframe_core.base.errors import InputError
from nameframe_core.dump.modalities import MODALITIES
from nameframe_core.scenario.compiler import compile_plan
from nameframe_core.scenario.job import Capabilities
from nameframe_core.scenario.reading import CompileContext
from nameframe_core.scenario.values import Number
from nameframe_core.world.models.model import Model
from nameframe_core.world.plan import Plan

Point = Sequence[float] | np.ndarray

_FAR_M = 4000
_PLACE = re.compile(
    r"^(<script>: )?(actors\[\d\]\.|(camera|environment|ambient|sequence|render)\.)?"
)


@dataclass(frozen=True)
class SpawnPoint:
    """A free `position` (x, y), with the `yaw_deg` of the lane or pavement there."""

    position: tuple[float, float]
    yaw_deg: float


def _plain(value: Any) -> Any:
    return YamlFile.of({"value": value}, "An argument").value.get("value")


def compiled(runtime: Capabilities, **fields: Any) -> tuple[Plan, dict[str, Model]]:
    """The plan of a scenario with these fields, and its models by their hashes.

    The compiler's warnings are given as the script's own, two calls up.
    """
    modalities = [name for name in sorted(runtime.modalities) if MODALITIES[name].default]
    scenario = {"scene": "ground", "camera": {}, "modalities": modalities}
    try:
        reading = CompileContext(YamlFile.of(scenario | fields, "<script>"))
        plan, models = compile_plan(reading, runtime)
    except InputError as error:
        raise InputError(_PLACE.sub("", str(error))) from None
    for diagnostic in reading.diagnostics:
        warnings.warn(_PLACE.sub("", str(diagnostic)), stacklevel=3)
    return plan, {model.content_hash: model for model in models.values()}


def number(name: str, value: Any, low: float, high: float, whole: bool = False) -> Any:
    try:
        return Number(low, high, whole).constant(_plain(value))
    except ValueError as error:
        raise InputError(f"{name}: {error}.") from None


def heading(yaw_deg: float) -> complex:
    return complex(np.exp(1j * np.radians(number("yaw_deg", yaw_deg, -1e9, 1e9))))


def aim(position: Point | None, look_at: Point | None, on_rig: bool = False) -> dict[str, Any]:
    """A camera's two fields. None would otherwise stand for a scenario's default."""
    if on_rig and look_at is None and np.shape(_plain(position)) == (3,):
        look_at = np.add(
            [number("position", n, -_FAR_M, _FAR_M) for n in _plain(position)], (1, 0, 0)
        )
    if position is None or look_at is None:
        raise InputError("position and look_at should each be (x, y, z) in metres; found None.")
    return {"position": position, "look_at": look_at}


def point(position: SpawnPoint | Point) -> tuple[complex, float | None]:
    """Its place on the ground, and its height if it has one."""
    parts = _plain(position.position if isinstance(position, SpawnPoint) else position)
    if not isinstance(parts, list) or len(parts) not in (2, 3):
        raise InputError(f"position should be (x, y) or (x, y, z) in metres; found {position!r}.")
    x, y, *z = (number("position", part, -_FAR_M, _FAR_M) for part in parts)
    return complex(x, y), next(iter(z), None)


def geodetic(name: str, value: Any, height_m: float = 0.0) -> tuple[float, float, float]:
    parts = _plain(value)
    if not isinstance(parts, list) or len(parts) not in (2, 3):
        wanted = "(latitude, longitude) in degrees, with or without a height in metres"
        raise InputError(f"{name} should be {wanted}; found {value!r}.")
    return (
        number(f"{name}'s latitude", parts[0], -90, 90),
        number(f"{name}'s longitude", parts[1], -180, 180),
        number(f"{name}'s height", [*parts, height_m][2], -12_000, 100_000),
    )
