"""Rewrite a scenario so that most of its frames lie where a detector is weak."""

import copy
import io
import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from ruamel.yaml import YAML

from nameframe_core.base.documents import YamlFile, dotted, models_in
from nameframe_core.base.errors import InputError
from nameframe_core.base.hashing import hash_value
from nameframe_core.base.limits import NAME_LENGTH
from nameframe_core.base.names import printable, to_name
from nameframe_core.base.settings import field_name
from nameframe_core.scenario.schema import Effects, Indoor, Room, Scenario, Town
from nameframe_core.scenario.values import Json
from nameframe_core.world.draws import draw, outcomes
from nameframe_core.world.environment.weather import WEATHER

Field = tuple[str, ...]
_ORBIT = ("camera", "orbit")
# The field that draws each condition, by the name under which a frame records it.
FIELDS: dict[str, Field] = {
    **{name: ("camera", name) for name in ("fov_deg", "roll_deg", "place")},
    **{name: (*_ORBIT, name) for name in ("distance", "span", "elevation_deg", "azimuth_deg")},
    **{name: ("camera", "effects", name) for name in Effects.model_fields},
    **{f"exposure_{n}": ("camera", "exposure", n) for n in ("time_s", "readout_s", "aperture_m")},
    **{name: ("environment", name) for name in (*WEATHER, "backdrop")},
    **{name: ("environment", "indoor", name) for name in Indoor.model_fields},
    **{f"ground_{name}": ("ground", name) for name in ("surface", "size")},
    **{f"room_{name}": ("ground", "room", name) for name in Room.model_fields},
    **{f"town_{name}": ("town", name) for name in Town.model_fields},
}
_FOCUSED = 3  # draws in the weak range, for each from the scenario's own
_NAMED_MAPS = (
    "models",
    "keypoints",
    "part_classes",
    "things",
    "stuff",
)  # their keys are the user's


def _normalised(value: Any, keeps_keys: bool = False) -> Any:
    if isinstance(value, dict):
        pairs = ((k if keeps_keys else field_name(k), v) for k, v in value.items() if v is not None)
        return {key: _normalised(each, key in _NAMED_MAPS) for key, each in pairs}
    return list(map(_normalised, value)) if isinstance(value, list) else value


def _rounded(value: float) -> float:
    return float(f"{value:.3g}")


class Focus:
    """Each change says whether it could be made."""

    def __init__(self, file: YamlFile) -> None:
        self._file, self._parsed = file, file.parse(Scenario)
        self.values: Json = _normalised(file.value)
        self._wanted: dict[Field, list[Any]] = {}
        self.reasons: dict[str, list[str]] = {}  # by the field's name

    def _get(self, field: Field) -> Any:
        """As the scenario has it, or else its default."""
        section: Any = self.values
        model: Any = Scenario
        for key in field[:-1]:
            section, model = (
                section.get(key, {}),
                next(models_in(model.model_fields[key].annotation)),
            )
        return section.get(field[-1], model.model_fields[field[-1]].default)

    def _samples(self, field: Field) -> np.ndarray:
        value: Any = self._parsed
        for key in field:
            value = getattr(value, key, None)
        random = np.random.default_rng(0)
        return np.array([draw(value or 0, random) for _ in range(200)])

    def _applies(self, field: Field) -> bool:
        is_indoor = "indoor" in self.values.get("environment", {})
        if field[:2] == _ORBIT:
            lengths = {"distance", "span"}
            return self._has_orbit() and (field[2] not in lengths or field[2] in self._orbit)
        if field[0] == "environment" and field[1] != "backdrop":
            return is_indoor == (field[1] == "indoor")
        if field[0] == "ground":
            has_room = "room" in self.values.get("ground", {})
            return self.values.get("scene", "ground") == "ground" and (
                field[1] != "room" or has_room
            )
        return field[1] != "fov_deg" or not self.values["camera"].keys() & {"k", "calibration"}

    @property
    def _orbit(self) -> Json:
        return dict(self.values["camera"].get("orbit", {}))

    def _has_orbit(self) -> bool:
        """A camera that stands by itself is given one, which covers where it stood."""
        camera = self.values["camera"]
        if (
            "orbit" in camera
            or camera.keys() & {"path", "attach_to", "place"}
            or self._parsed.scene == "track"
        ):
            return "orbit" in camera
        targets = self._samples(("camera", "look_at"))
        ways = self._samples(("camera", "position")) - targets[::-1]
        lengths, level = np.linalg.norm(ways, axis=1), ways[:, 0] + 1j * ways[:, 1]
        mean = np.angle(level.sum())
        drawn = {
            "distance": lengths,
            "elevation_deg": np.degrees(np.arcsin(ways[:, 2] / lengths)),
            "azimuth_deg": np.degrees(mean + np.angle(level * np.exp(-1j * mean))),
        }
        camera["orbit"] = {name: _range(*np.quantile(v, (0.02, 0.98))) for name, v in drawn.items()}
        camera.pop("position", None)
        self._parsed = YamlFile.of(self.values, "scenario").parse(Scenario)
        return True

    def _want(self, field: Field, value: Any, reason: str) -> None:
        self._wanted.setdefault(field, []).append(value)
        self.reasons.setdefault(dotted(field), []).append(reason)

    def at(self, condition: str, value: Any, reason: str) -> None:
        """`value` is a word, or the ends of a range."""
        if (field := FIELDS.get(condition)) and self._applies(field):
            if isinstance(value, tuple):
                value = _range(*value)
            if self._accepts(field, value):
                self._want(field, value, reason)

    def moved(
        self, condition: str, factor: float, offset: float, limits: tuple[float, float], reason: str
    ) -> None:
        """The middle of its present range, times a factor and plus an offset."""
        if (field := FIELDS[condition]) and self._applies(field):
            values = self._samples(field)
            if condition == "white_balance_k" and not values.any():
                values = values + 6500
            low, high = (np.quantile(values, (0.15, 0.85)) * factor + offset).clip(*limits)
            self.at(condition, (low, high), reason)

    def zoomed(self, factor: float, reason: str) -> None:
        """So that things look larger by a factor."""
        self.moved("span", factor, 0, (0.005, 2), reason)
        self.moved("distance", 1 / factor, 0, (1e-4, 4000), reason)

    def off_center(self, reason: str) -> None:
        if self._applies(field := (*_ORBIT, "off_center")):
            self._want(field, 1.0, reason)

    def more(self, class_name: str | None, reason: str) -> None:
        """More of a class, or with None of the unlabelled actors, which hide the others."""
        for number, (group, parsed) in enumerate(
            zip(self.values.get("actors", ()), self._parsed.actors, strict=True)
        ):
            is_meant = (
                not parsed.labelled if class_name is None else parsed.class_name == class_name
            )
            if is_meant and not group.keys() & {"name", "position", "path"}:
                random = np.random.default_rng(0)
                counts = [draw(parsed.count, random) for _ in range(200)]
                group["count"] = {
                    "uniform": [math.ceil(np.median(counts)), math.ceil(1.5 * max(counts))]
                }
                self.reasons.setdefault(f"actors[{number}].count", []).append(reason)

    def finish(self, name: str, reason: str) -> None:
        """More of a finish, in each group that draws it among others."""
        for number, parsed in enumerate(self._parsed.actors):
            if name in (options := set(outcomes(parsed.finish))) and len(options) > 1:
                group = self.values["actors"][number]
                group["finish"] = {"choice": [name] * _FOCUSED + [group["finish"]]}
                self.reasons.setdefault(f"actors[{number}].finish", []).append(reason)

    def more_of_file(self, class_name: str, file: Path, number: int, reason: str) -> None:
        """A group of its own, for one file of the catalogue that the group `number` draws from."""
        group = self.values["actors"][number]
        own = {"class": class_name, "model": str(file.absolute()), "count": {"uniform": [1, 3]}}
        self.values["actors"].append(
            own | {k: v for k, v in group.items() if k not in (*own, "absent")}
        )
        self._parsed = YamlFile.of(self.values, "scenario").parse(Scenario)
        self.reasons.setdefault(f"actors[{len(self.values['actors']) - 1}]", []).append(reason)

    def _accepts(self, field: Field, value: Any) -> bool:
        try:
            YamlFile.of(_with(self.values, field, value), "scenario").parse(Scenario)
        except InputError:
            return False
        return True

    def changes(self) -> Iterator[str]:
        for name, reasons in self.reasons.items():
            yield printable(f"{name}: {'; '.join(dict.fromkeys(reasons))}")

    def written(self, folder: Path) -> bytes:
        """With a name and a seed of its own, and paths that start from `folder`."""
        values = copy.deepcopy(self.values)
        for field, wanted in self._wanted.items():
            old, options = self._get(field), wanted * math.ceil(_FOCUSED / len(wanted))
            values = _with(values, field, {"choice": options + [old] * (old is not None)})
        self._move_paths(values, folder)
        mark = hash_value([self._file.digest, list(self.changes())])
        name = (self._parsed.name or to_name(self._file.path.stem)).partition("-next-")[0]
        own = {"name": f"{name[: NAME_LENGTH - 10]}-next-{mark[:4]}", "seed": int(mark[:7], 16)}
        yaml, text = YAML(typ="safe", pure=True), io.StringIO()
        yaml.sort_base_mapping_type_on_output, yaml.width = False, 100  # type: ignore[assignment]
        yaml.representer.ignore_aliases = lambda _: True
        yaml.dump(own | {k: v for k, v in values.items() if k not in own}, text)
        lines = [
            f"{printable(self._file.path.name)}, with most frames where the detector is weak.",
            *self.changes(),
        ]
        return (
            "".join(f"# {' '.join(line.split())}\n" for line in lines) + text.getvalue()
        ).encode()

    def _move_paths(self, values: Json, folder: Path) -> None:
        def moved(name: Any) -> Any:
            if isinstance(name, list):
                return list(map(moved, name))
            if str(name).lower().startswith(("builtin:", "unreal:")):
                return name
            path = (
                self._file.path.parent.resolve() / Path(str(name).replace("\\", "/")).expanduser()
            )
            return Path(os.path.relpath(path, folder.resolve())).as_posix()

        models = values.get("ambient", {}).get("models", {})
        places = [
            (values, "photos"),
            (values, "textures"),
            (values.get("environment", {}), "hdri"),
            *[(values, "scene")] * bool(Path(str(values.get("scene", ""))).suffix),
            *((camera, "calibration") for camera in (values["camera"], *values.get("cameras", ()))),
            *((group, "model") for group in values.get("actors", ())),
            *((models, kind) for kind in models),
        ]
        for section, key in places:
            if key in section:
                section[key] = moved(section[key])


def _range(low: float, high: float) -> Any:
    ends = [int(end) if end == int(end) else end for end in map(_rounded, (low, high))]
    return ends[0] if ends[0] == ends[1] else {"uniform": ends}


def _with(values: Json, field: Field, value: Any) -> Json:
    if len(field) == 1:
        return values | {field[0]: value}
    return values | {field[0]: _with(values.get(field[0], {}), field[1:], value)}
