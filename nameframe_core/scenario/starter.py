"""The scenario that `init --model` writes: a detector's training set, scaled to one object."""

import json
from collections.abc import Callable, Collection
from importlib.resources import files
from pathlib import Path

import numpy as np
from jinja2 import Environment

from nameframe_core.base.errors import InputError
from nameframe_core.scenario.actors import PLAUSIBLE_M
from nameframe_core.scenario.files import GLTF, conversion_advice, read_model, read_photos
from nameframe_core.scenario.values import Word
from nameframe_core.world.models import UNITS_M, UP_AXES

TAKEN_NAMES = ("clutter", "ground", "sky")  # the scenario's other classes


def starter_scenario(
    name: str,
    model: Path,
    units: str | None,
    up: str | None,
    backgrounds: Path | None,
    spelled: Callable[[Path], str],
) -> str:
    """`spelled` gives a path as the scenario must name it."""
    if not model.is_file():
        raise InputError(f"The model {model} does not exist, or is no file.")
    if advice := conversion_advice(model):
        raise InputError(f"{model} cannot be read. {advice}")
    if backgrounds:
        if not backgrounds.is_dir():
            raise InputError(f"The backgrounds {backgrounds} do not exist, or are no folder.")
        read_photos(backgrounds)
    as_saved = read_model(model)
    usual_up = next(a for a, turn in UP_AXES.items() if np.array_equal(turn, as_saved.to_actor))
    units, up = _word("units", units or "m", UNITS_M), _word("up", up or usual_up, UP_AXES)
    mesh = as_saved.measured(units, up).rest.mesh
    extent = np.ptp(mesh.bounds, axis=0)
    if not PLAUSIBLE_M[0] / 5 <= extent.max() <= PLAUSIBLE_M[1]:
        raise InputError(
            f"{model} is {extent.max():.3g} m long if its units are {units}. Give --units: "
            f"one of {', '.join(UNITS_M)}. It must come to between 1 mm and {PLAUSIBLE_M[1]} m."
        )
    colors = {material.color for material in mesh.materials}
    is_textured = any(material.color_texture for material in mesh.materials)
    is_grey = len(colors) == 1 and np.ptp(colors.pop()) == 0 and np.ptp(mesh.colors) == 0

    jinja = Environment(trim_blocks=True, keep_trailing_newline=True)
    jinja.filters["quoted"] = lambda text: json.dumps(text, ensure_ascii=False)
    template = files("nameframe_core.scenario").joinpath("templates/model.yaml")
    return jinja.from_string(template.read_text(encoding="utf-8")).render(
        name=name,
        model=spelled(model),
        photos=backgrounds and spelled(backgrounds),
        picture="photo" if backgrounds else "pattern",
        units=units,
        up=up,
        extent=" x ".join(map(_rounded, extent)),
        m=lambda lengths: _rounded(lengths * extent.max()),
        has_colors=is_textured or not is_grey,
        has_finish=model.suffix.lower() in GLTF,
    )


def _word(flag: str, value: str, options: Collection[str]) -> str:
    try:
        return Word(options).constant(value)
    except ValueError as error:
        raise InputError(f"--{flag}: {error}") from None


def _rounded(metres: float) -> str:
    return np.format_float_positional(metres, 3, fractional=False, trim="-")
