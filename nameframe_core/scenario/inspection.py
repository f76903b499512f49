"""What `init` must know of a model file: its unit, its up axis, its size and its looks."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from nameframe_core.base.errors import InputError
from nameframe_core.dump.colors import linear_to_srgb, srgb_to_linear
from nameframe_core.scenario.actors import PLAUSIBLE_M
from nameframe_core.scenario.files import CAD, GLTF, conversion_advice, read_model
from nameframe_core.scenario.values import Word
from nameframe_core.world.models.meshes import Mesh
from nameframe_core.world.models.model import UNITS_M, UP_AXES, Model

_MOST_UNSTATED_M = 3  # a longer mesh in metres is rarer than a screw of that many millimetres


@dataclass(frozen=True, eq=False)
class Part:
    name: str
    path: Path
    units: str | None  # None for CAD, which states its own
    up: str
    mesh: Mesh
    color: list[int] | None  # its mean one, if its file has any
    has_finish: bool

    @property
    def extent(self) -> np.ndarray:
        return np.ptp(self.mesh.bounds, axis=0)

    @property
    def size(self) -> float:
        return float(self.extent.max())


def inspect(name: str, model: Path, units: str | None, up: str | None) -> Part:
    is_cad = model.suffix.lower() in CAD
    if not model.is_file():
        raise InputError(f"The model {model} does not exist, or is no file.")
    if advice := conversion_advice(model):
        raise InputError(f"{model} cannot be read. {advice}")
    as_saved = read_model(model)
    has_units = bool(units) or model.suffix.lower() in CAD + GLTF
    units = word("units", "m" if is_cad else units or "m", UNITS_M)
    up = word("up", up or _up_axis(model, as_saved), UP_AXES)
    mesh = as_saved.measured(units, up).rest.mesh
    extent = np.ptp(mesh.bounds, axis=0)
    if not PLAUSIBLE_M[0] / 5 <= extent.max() <= PLAUSIBLE_M[1]:
        advice = f"if its units are {units}. Give --units: one of {', '.join(UNITS_M)}"
        raise InputError(
            f"{model} is {extent.max():.3g} m long {'in its own units' if is_cad else advice}. "
            f"It must come to between 1 mm and {PLAUSIBLE_M[1]} m."
        )
    if not has_units and extent.max() > _MOST_UNSTATED_M:
        raise InputError(
            f"{model} does not state its unit, and could be {extent.max():.3g} mm or "
            f"{extent.max():.3g} m long. Give --units: one of {', '.join(UNITS_M)}."
        )
    colors = {material.color for material in mesh.materials}
    is_textured = any(material.color_texture for material in mesh.materials)
    is_grey = len(colors) == 1 and np.ptp(colors.pop()) == 0 and np.ptp(mesh.colors) == 0
    color = _mean_color(mesh) if is_textured or not is_grey else None
    has_finish = model.suffix.lower() in GLTF or any(m.metallic for m in mesh.materials)
    return Part(name, model, None if is_cad else units, up, mesh, color, has_finish)


def _up_axis(path: Path, as_saved: Model) -> str:
    """The format's usual one. But an OBJ that stands on z = 0, as scans do, has z up."""
    if path.suffix.lower() == ".obj":
        low, high = as_saved.measured("m", "z").rest.mesh.bounds + as_saved.origin
        _, below_y, below_z = -low / np.maximum(high - low, 1e-30)
        if abs(below_z) < 0.05 and 0.1 < below_y < 0.9 and high[2] > low[2]:
            return "z"
    return next(axis for axis, turn in UP_AXES.items() if np.array_equal(turn, as_saved.to_actor))


def _mean_color(mesh: Mesh) -> list[int]:
    """Over its surface, in sRGB. A texture is read at each triangle's middle."""
    a, b, c = mesh.vertices[mesh.faces.T].astype(float)
    colors = mesh.colors[mesh.faces].mean(axis=1)
    for number, material in enumerate(mesh.materials):
        own = mesh.face_materials == number
        colors[own] *= material.color
        if texture := material.color_texture:
            place = mesh.uv[mesh.faces[own]].mean(axis=1) % 1 * texture.rgba.shape[1::-1]
            x, y = np.minimum(place, np.subtract(texture.rgba.shape[1::-1], 1)).astype(int).T
            colors[own] *= srgb_to_linear(texture.rgba[y, x, :3] / 255)
    areas = np.linalg.norm(np.cross(b - a, c - a), axis=1) + 1e-30
    mean = np.average(colors, axis=0, weights=areas).clip(0, 1)
    return np.rint(255 * linear_to_srgb(mean)).astype(int).tolist()


def word(flag: str, value: str, options: Collection[str]) -> str:
    try:
        return Word(options).constant(value)
    except ValueError as error:
        raise InputError(f"--{flag}: {error}") from None
