"""Read YAML and JSON files into records, with errors that name the file, line and field."""

import json
import typing
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import orjson
from pydantic import BaseModel, ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.reader import ReaderError
from ruamel.yaml.scalarbool import ScalarBoolean

from nameframe_core.base import limits
from nameframe_core.base.errors import InputError, suggest
from nameframe_core.base.settings import field_name

M = TypeVar("M", bound=BaseModel)
FieldPath = Sequence[str | int]


def dotted(path: FieldPath) -> str:
    return "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in path).lstrip(".")


def explain(error: ValidationError, model: type[BaseModel]) -> tuple[FieldPath, str]:
    """The most telling problem in `error`, as the field's path and a sentence about it."""
    # A misspelt field is also a missing one, and the misspelling is the cause.
    problem = min(error.errors(), key=lambda e: e["type"] != "extra_forbidden")
    path, kind, given = problem["loc"], problem["type"], problem["input"]
    name = dotted(path) or "the content"
    if kind == "extra_forbidden":
        return path, f"{name} is not a field. {suggest(str(path[-1]), _fields(model, path[:-1]))}"
    if kind == "missing":
        return path, f"{name} is required."
    if kind == "value_error":
        reason = str(problem["ctx"]["error"])
        stop = "" if reason.endswith((".", "?")) else "."
        return path, f"{name}: {reason}{stop}" if path else reason + stop
    if kind == "json_invalid":
        return path, f"is not valid JSON ({problem['ctx']['error']})."
    wanted = {
        "model_type": "should be a set of `field: value` pairs",
        "tuple_type": "should be a list",
    }.get(kind, problem["msg"].replace("Input ", "").replace("Tuple ", "").replace("List ", ""))
    return path, f"{name} {wanted.replace(' after validation', '')}; found {given!r:.60}."


def _fields(model: type[BaseModel], path: FieldPath) -> list[str]:
    fields = {field.alias or name: field.annotation for name, field in model.model_fields.items()}
    keys = [key for key in path if isinstance(key, str)]
    return _fields(next(models_in(fields[keys[0]])), keys[1:]) if keys else list(fields)


def models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    """The record types in an annotation such as `tuple[Actor, ...] | None`."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in typing.get_args(annotation):
        yield from models_in(argument)


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_bytes(path))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON ({error}).") from None


def read_record(path: Path, model: type[M]) -> M:
    try:
        return model.model_validate(read_json(path))
    except ValidationError as error:
        raise InputError(f"{path}: {explain(error, model)[1]}") from None


def to_json(value: Any, *, indent: bool = False) -> bytes:
    """A record or a plain value as JSON that ends in a newline. Records leave out unset fields."""
    options = orjson.OPT_APPEND_NEWLINE | orjson.OPT_SERIALIZE_NUMPY
    return orjson.dumps(value, _plain_record, options | (orjson.OPT_INDENT_2 if indent else 0))


def _plain_record(record: BaseModel) -> Any:
    return record.model_dump(mode="json", by_alias=True, exclude_none=True)


@dataclass(frozen=True)
class YamlFile:
    """A parsed YAML file that remembers its lines."""

    path: Path
    value: Any  # plain dicts, lists and scalars
    _tree: Any

    @classmethod
    def read(cls, path: Path) -> "YamlFile":
        if path.is_file() and path.stat().st_size > limits.YAML_BYTES:
            raise InputError(f"{path} is over the limit of {limits.YAML_BYTES:,} bytes for YAML.")
        try:
            tree = YAML().load(read_bytes(path))
            return cls(path, _plain(tree, iter(range(limits.YAML_VALUES))), tree)
        except MarkedYAMLError as error:
            mark = error.problem_mark or error.context_mark
            problem = " ".join(f"{error.context or ''} {error.problem or ''}".split())
            hint = " Indent with spaces, not tabs." if r"'\t'" in problem else ""
            raise InputError(f"{path}:{mark.line + 1}: not valid YAML: {problem}.{hint}") from None
        except ReaderError:
            raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
        except (YAMLError, ValueError, TypeError) as error:
            raise InputError(f"{path}: not valid YAML: {error}.") from None
        except (RecursionError, StopIteration):
            raise InputError(
                f"{path} nests too deeply, or expands to over {limits.YAML_VALUES:,} values."
            ) from None

    def where(self, path: FieldPath) -> str:
        """`file:line` of the field at `path`, or of the nearest field around it."""
        node, line = self._tree, 0
        for step in path:
            if isinstance(node, dict):
                key = next((k for k in node if field_name(k) == step), None)
            else:
                key = step if isinstance(node, list) else None
            if key not in (getattr(getattr(node, "lc", None), "data", None) or {}):
                break
            node, line = node[key], node.lc.data[key][0]
        return f"{self.path}:{line + 1}"

    def parse(self, model: type[M]) -> M:
        try:
            return model.model_validate({} if self.value is None else self.value)
        except ValidationError as error:
            path, message = explain(error, model)
            raise InputError(f"{self.where(path)}: {message}") from None


def _plain(node: Any, budget: Iterator[int]) -> Any:
    next(budget)
    if isinstance(node, dict):
        return {_plain(key, budget): _plain(value, budget) for key, value in node.items()}
    if isinstance(node, list):
        return [_plain(item, budget) for item in node]
    if isinstance(node, bool | ScalarBoolean):
        return bool(node)
    for kind in (int, float):
        if isinstance(node, kind):
            return kind(node)
    return None if node is None else str(node)


def override(settings: M, values: Mapping[str, Any]) -> M:
    """The settings with some values replaced, as flags or a launch form give them."""
    model = type(settings)
    try:
        return model.model_validate(
            settings.model_dump(by_alias=True, exclude_unset=True) | dict(values)
        )
    except ValidationError as error:
        path, message = explain(error, model)
        name = str(path[0]) if path else ""
        flag = f"--{name.replace('_', '-')}" if name else ""
        raise InputError(flag + message.removeprefix(name)) from None
