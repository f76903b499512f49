"""What differs between two jobs, in the names that a scenario uses."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from nameframe_core.base.documents import FieldPath, dotted

# Where the scenario has each field that the plan keeps elsewhere.
_PLACES = {
    "samples": ("render", "samples"),
    "quality": ("render", "quality"),
    "indoor": ("environment", "indoor"),
    "backdrop": ("environment", "backdrop"),
    "hdri": ("environment", "hdri"),
}
_DRAWS = {"uniform", "integers", "choice", "each", "normal"}
_MEASURED = re.compile(r"(.*) \((\w+)(?:, (\S+) up)?\)")
_WIDTH = 60


@dataclass(frozen=True)
class _File:
    name: str
    content: Any  # a hash, or one for each file of a folder

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _File) and self.content == other.content

    def __str__(self) -> str:
        return self.name


def changes(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    """Each job is as job.json holds it."""
    found = list(_differences(_as_scenario(old), _as_scenario(new), ()))
    if not found and old["plan"].get("classes") != new["plan"].get("classes"):
        return ["the classes' keypoints or skeleton"]
    return found


def _as_scenario(job: Mapping[str, Any]) -> dict[str, Any]:
    fields, inputs = dict(job["plan"]), job.get("inputs") or {}
    names = {content: name for name, content in inputs.items()}

    def model(content: str) -> dict[str, Any]:
        """The same file in other units has another hash, under a name that gives them."""
        name, units, up = names.get(content, content), None, None
        if (measured := _MEASURED.fullmatch(name)) and measured[1] in inputs:
            name, units, up = measured.groups()
        file = _File(name, inputs[name]) if name in inputs else name
        return {"model": file, "units": units or "m", "up": up}

    takes, steps, step_s, stride = (
        fields.pop(k, None) for k in ("takes", "steps", "step_s", "stride")
    )
    fields["frames"] = steps if step_s else takes
    fields.setdefault("views", 1)
    if fields.get("scene") == "track":
        fields["track"] = {**fields.get("track", {}), "loops": takes, "stride": stride}
        fields["sequence"] = {"step_s": step_s}
    elif step_s:
        fields["sequence"] = {"count": takes, "step_s": step_s, "stride": stride}
    if scenery := fields.pop("scene_model", None):
        fields["scene"] = model(scenery)["model"]
    if hdri := fields.get("hdri"):
        fields["hdri"] = _File("its file", hdri["hash"])
    if photos := fields.get("photos"):
        fields["photos"] = _File("a folder", job.get("photos") or {"": photos["hash"]})
    if textures := fields.get("textures"):
        fields["textures"] = _File("its folder", textures["hash"])
    if ambient := fields.get("ambient"):
        models = {kind: model(each)["model"] for kind, each in ambient.get("models", {}).items()}
        fields["ambient"] = ambient | {"models": models}
    if level := fields.get("level"):
        fields["level"] = level.get("patterns")
    for name, (section, field) in _PLACES.items():
        fields[section] = {**fields.get(section, {}), field: fields.pop(name, None)}
    actors = [{"class": a.get("class_name"), **a, **model(a["model"])} for a in fields["actors"]]
    for actor in (actor for actor in actors if "catalogue" in actor):
        files = [model(content)["model"] for _, content in actor["catalogue"]]
        hashes = {str(file): getattr(file, "content", file) for file in files}
        classes = sorted({name for name, _ in actor.pop("catalogue")})
        actor |= {"model": _File("its files", hashes), "class": classes}
    for actor in (actor for actor in actors if "drop" in actor):
        drop = actor["drop"]
        target = drop.get("target", "conveyor" if drop.get("conveyor") else "ground")
        actor["drop"] = {"into" if drop.get("into") else "onto": target}
    return fields | {
        "classes": None,
        "camera": _camera(fields["camera"]),
        "cameras": [_camera(camera) for camera in fields.get("cameras", ())],
        "actors": [actor | {"class_name": None, "look": None} for actor in actors],
        "capture": {"runtime": job.get("runtime")},
    }


def _camera(plan: Mapping[str, Any]) -> dict[str, Any]:
    fields = dict(plan)
    fields["resolution"] = [fields.pop("width", None), fields.pop("height", None)]
    fields |= {"attach_to": fields.pop("parent", plan.get("attach_to")), "shares_fov": None}
    if len(fields.get("path", ())) == 1:
        [key] = fields.pop("path")
        fields |= {
            "position": None if plan.get("orbit") else key["position"],
            "look_at": key["look_at"],
        }
    return fields


def _differences(old: Any, new: Any, path: FieldPath) -> Iterator[str]:
    def is_section(value: Any) -> bool:
        return isinstance(value, dict) and not value.keys() & _DRAWS

    if old == new:
        return
    if all(is_section(value) or value is None for value in (old, new)):
        old, new = old or {}, new or {}
        for key in old | new:
            yield from _differences(old.get(key), new.get(key), (*path, key))
    elif isinstance(old, list) and isinstance(new, list) and any(map(is_section, old + new)):
        if len(old) != len(new):
            yield f"{dotted(path)}: {len(old)} -> {len(new)} entries"
            return
        for number, (a, b) in enumerate(zip(old, new, strict=True)):
            yield from _differences(a, b, (*path, number))
    elif isinstance(old, _File) and isinstance(new, _File) and old.name == new.name:
        yield f"{dotted(path)}: {_file_change(old, new)}"
    else:
        yield f"{dotted(path)}: {_shown(old)} -> {_shown(new)}"


def _file_change(old: _File, new: _File) -> str:
    if not isinstance(old.content, dict) or "" in old.content:
        return f"{new.name} has changed"
    by_change = {
        "added": new.content.keys() - old.content.keys(),
        "removed": old.content.keys() - new.content.keys(),
        "changed": {name for name, own in old.content.items() if new.content.get(name, own) != own},
    }
    return ", ".join(
        f"{min(names)}{f' and {len(names) - 1:,} more' * (len(names) > 1)} {change}"
        for change, names in by_change.items()
        if names
    )


def _shown(value: Any) -> str:
    if value is None:
        return "not set"
    if isinstance(value, dict):
        value = {key: each for key, each in value.items() if key not in ("within", "whole")}
    text = json.dumps(value, default=str, ensure_ascii=False)
    return f"{re.sub(r'(?<=[0-9])[.]0(?![0-9a-zA-Z_.])', '', text).replace(chr(34), ''):.{_WIDTH}}"
