"""One compilation's view of a scenario: it notes each field that is read, and what is wrong."""

from collections.abc import Iterator
from typing import Any, cast

from pydantic import BaseModel

from nameframe_core.base.documents import FieldPath, YamlFile, dotted
from nameframe_core.base.errors import InputError
from nameframe_core.scenario.job import Diagnostic
from nameframe_core.scenario.schema import Scenario
from nameframe_core.world.environment.weather import WEATHER

_Path = tuple[str | int, ...]


class _TrackedSection:
    """Stands in for a section of the scenario, and notes each field that is read from it."""

    def __init__(self, section: BaseModel, path: _Path, consumed: set[_Path]) -> None:
        self._section, self._path, self._consumed = section, path, consumed

    def __getattr__(self, name: str) -> Any:
        path = (*self._path, type(self._section).model_fields[name].alias or name)
        self._consumed.add(path)
        return self._track(getattr(self._section, name), path)

    def _track(self, value: Any, path: _Path) -> Any:
        if isinstance(value, tuple):
            return tuple(self._track(item, (*path, n)) for n, item in enumerate(value))
        return (
            _TrackedSection(value, path, self._consumed) if isinstance(value, BaseModel) else value
        )


def _written(value: Any, path: _Path = ()) -> Iterator[_Path]:
    """The path of every field that the file sets."""
    if isinstance(value, tuple):
        for number, item in enumerate(value):
            yield from _written(item, (*path, number))
    elif isinstance(value, BaseModel):
        for name, field in type(value).model_fields.items():
            if name in value.model_fields_set:
                yield (*path, field.alias or name)
                yield from _written(getattr(value, name), (*path, field.alias or name))


def values_of(section: BaseModel, schema: type[BaseModel]) -> dict[str, Any]:
    """Read every field of a section, and give those that have a value."""
    return {name: v for name in schema.model_fields if (v := getattr(section, name)) is not None}


class CompileContext:
    def __init__(self, file: YamlFile, schema: type[Scenario] = Scenario) -> None:
        self.file = file
        self.consumed: set[_Path] = set()
        self.diagnostics: list[Diagnostic] = []
        self._parsed = file.parse(schema)
        self._written = dict.fromkeys(_written(self._parsed))
        self.scenario = cast(Scenario, _TrackedSection(self._parsed, (), self.consumed))

    def sets(self, *path: str | int) -> bool:
        """Whether the file gives the field, and does not leave it to its default."""
        return path in self._written

    def error(self, path: FieldPath, problem: str) -> InputError:
        return InputError(f"{self.file.where(path)}: {dotted(path)} {problem}")

    def warn(self, path: FieldPath, problem: str) -> None:
        self.diagnostics.append(Diagnostic(severity="warning", field=dotted(path), message=problem))

    def refuse_unconsumed(self) -> None:
        """A field that is set and never read would be ignored silently."""
        for path in self._written:
            if path not in self.consumed:
                reason = _NO_EFFECT.get(str(path[-1]), "here")
                raise self.error(path, f"has no effect {reason}. Remove it.")


_NO_EFFECT = {
    "region": "beside `position` or `path`, or a `drop` that is not onto the ground",
    "height": "beside `size`",
    "position": "beside `path`, `orbit`, `place` or `drop`",
    "look_at": "beside `path`, `place` or `orbit.span`",
    "path": "without `sequence`, or beside `orbit`, `place`, `drop` or `autopilot`",
    **dict.fromkeys(
        ("velocity", "spin_deg_s"), "without `sequence`, or beside `path`, `drop` or `autopilot`"
    ),
    "drop": "on a built-in vehicle or person, or beside `autopilot` or `animation`",
    "views": "in a sequence, where `cameras` gives several views",
    "conveyor": "except in the `ground` scene",
    "instances": "except on a labelled model file, with no `animation` or `keypoints`",
    "part_classes": "without `instances: parts`",
    "symmetries": "except on a labelled, rigid model or shape that is one instance",
    "fov_deg": "beside `K`",
    "effects": "without the `rgb` modality",
    "exposure": "without the `rgb` modality",
    "quality": "without the `rgb` modality",
    "units": "on a built-in model, a CAD file that states its own, or beside `size` or `height`",
    "up": "on a built-in model",
    "variant": "except on a glTF model",
    "pose": "beside `autopilot` or `animation`",
    "roughness": "on a built-in vehicle or person",
    "metallic": "on a built-in vehicle or person",
    "finish": "on a built-in vehicle or person",
    "color": "where the surface is always a photo, a pattern or a texture",
    "photos": "unless a `surface` or the `backdrop` can be `photo`",
    "textures": "unless the ground's `surface`, or a room's `floor` or `walls`, can be `texture`",
    "indoor": "except in the `ground` scene",
    "hdri": "beside `indoor`",
    **dict.fromkeys(WEATHER, "beside `indoor`"),
    "surface": "on a built-in vehicle or person, or beside `animation` or `instances: parts`",
    "animation": "on a built-in shape",
    "animation_time_s": "without `animation`",
    "keypoints": "on a built-in shape, vehicle or person, or an unlabelled actor",
    "skeleton": "without `keypoints`",
    "yaw_deg": "beside `autopilot`, which follows the lane or the pavement",
    "allow_overlap": "beside `autopilot` or `drop`",
    "route": "except on a vehicle with `autopilot` in the street",
    "name": "on the only camera",
    "ground": "except in the `ground` scene",
    "town": "except in the `street` scene",
    "place": "except in the `street` scene",
    "track": "except in the `track` scene",
    "ambient": "except in the `street` and `track` scenes",
    "count": "on the track, where `track.loops` counts the sequences",
    "stride": "on the track, which has `track.stride`",
}
