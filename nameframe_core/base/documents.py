"""Read YAML and JSON files into records, with errors that name the file, line and field."""

import re
import typing
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import orjson
from pydantic import BaseModel, ValidationError
from pydantic_core import from_json
from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.parser import RoundTripParser
from ruamel.yaml.reader import ReaderError
from ruamel.yaml.scalarbool import ScalarBoolean

from nameframe_core.base import limits
from nameframe_core.base.errors import InputError, suggest
from nameframe_core.base.files import decode_text, read_file
from nameframe_core.base.hashing import hash_bytes
from nameframe_core.base.settings import field_name

M = TypeVar("M", bound=BaseModel)
FieldPath = Sequence[str | int]

DRAWS = ("uniform", "normal", "choice", "each")
_CHARACTERS_PER_VALUE = 64


def dotted(path: FieldPath) -> str:
    return "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in path).lstrip(".")


def explain(error: ValidationError, model: type[BaseModel]) -> tuple[FieldPath, str]:
    """The most informative problem in `error`, as the field's path and a sentence about it."""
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


def read_bytes(path: Path, limit: int = limits.FILE_BYTES) -> bytes:
    try:
        return read_file(path, limit)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None


def read_text(path: Path, limit: int = limits.FILE_BYTES) -> str:
    try:
        return decode_text(read_bytes(path, limit))
    except ValueError as error:
        raise InputError(f"{path}: {error}.") from None


def parse_json(text: str | bytes) -> Any:
    """Like `json.loads`, but it refuses what could not be written again: endless nesting, and
    halves of surrogate pairs. Raises ValueError.
    """
    return from_json(text if isinstance(text, str) else decode_text(text))


def read_json(path: Path, limit: int = limits.FILE_BYTES) -> Any:
    try:
        return parse_json(read_bytes(path, limit))
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON ({error}).") from None


def read_record(path: Path, model: type[M]) -> M:
    return as_record(read_json(path), model, path)


def as_record(value: Any, model: type[M], where: object) -> M:
    try:
        return model.model_validate(value)
    except ValidationError as error:
        raise InputError(f"{where}: {explain(error, model)[1]}") from None


def parse_record(data: bytes, model: type[M]) -> M:
    """JSON bytes as a record. Raises ValueError with a message for the user."""
    try:
        return model.model_validate_json(decode_text(data))
    except ValidationError as error:
        raise ValueError(explain(error, model)[1]) from None


def to_json(value: Any, *, indent: bool = False) -> bytes:
    """A record or a plain value as JSON that ends in a newline. Records leave out unset fields."""
    options = orjson.OPT_APPEND_NEWLINE | orjson.OPT_SERIALIZE_NUMPY
    return orjson.dumps(value, _plain_record, options | (orjson.OPT_INDENT_2 if indent else 0))


def _plain_record(record: BaseModel) -> Any:
    return record.model_dump(mode="json", by_alias=True, exclude_none=True)


@dataclass(frozen=True)
class YamlFile:
    """A parsed YAML file that remembers its lines, or values that stand for one."""

    path: Path
    value: Any  # plain dicts, lists and scalars
    digest: str
    _tree: Any = None
    _hint: str = ""  # a likely cause of any mistake in it

    @classmethod
    def of(cls, values: Mapping[str, Any], name: str) -> "YamlFile":
        """Python's values as a file `name` in the current folder. Arrays and paths will do."""
        try:
            value = _without_nones(_plain(values, limits.YAML_DEPTH))
        except (_TooLarge, UnicodeError):
            raise InputError(
                f"{name} nests without end, or holds text that is not valid."
            ) from None
        return cls(Path(name), value, hash_bytes(repr(value).encode()))

    def with_values(self, values: Mapping[str, Any]) -> "YamlFile":
        """Sections are merged. A list or a draw is replaced as a whole."""

        def merged(old: Any, new: Any) -> Any:
            if not all(isinstance(each, dict) and not each.keys() & DRAWS for each in (old, new)):
                return new
            own = {field_name(key): key for key in old}
            keyed = {own.get(field_name(key), key): value for key, value in new.items()}
            return old | {key: merged(old.get(key), value) for key, value in keyed.items()}

        value = merged(self.value, YamlFile.of(values, "The run's config").value)
        hint = f" This run sets {', '.join(values)}."
        return replace(self, value=value, digest=hash_bytes(repr(value).encode()), _hint=hint)

    @classmethod
    def read(cls, path: Path) -> "YamlFile":
        data, yaml = read_bytes(path, limits.YAML_BYTES), YAML()
        yaml.Parser = _CountingParser
        yaml.composer.warn_double_anchors = False  # YAML allows them
        hint = _space_hint(data)
        try:
            if data.count(b",") + data.count(b"\n") > limits.YAML_VALUES:
                raise _TooLarge  # the parser would take seconds to get that far
            tree = yaml.load(data)
            return cls(path, _plain(tree, limits.YAML_DEPTH), hash_bytes(data), tree, hint)
        except MarkedYAMLError as error:
            mark = error.problem_mark or error.context_mark
            problem = " ".join(f"{error.context or ''} {error.problem or ''}".split())
            hint = " Indent with spaces, not tabs." if r"'\t'" in problem else hint
            raise InputError(f"{path}:{mark.line + 1}: not valid YAML: {problem}.{hint}") from None
        except ReaderError as error:
            if error.encoding == "unicode" and error.character:
                raise InputError(
                    f"{path} holds the control character U+{error.character:04X}, which YAML "
                    f"forbids, as character {error.position + 1:,}. Remove it."
                ) from None
            raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
        except _TooLarge:
            raise InputError(
                f"{path} nests over {limits.YAML_DEPTH} deep, or expands to over "
                f"{limits.YAML_VALUES:,} values."
            ) from None
        except Exception as error:  # a tag or a directive that does not fit raises any kind
            raise InputError(f"{path}: not valid YAML: {error!s:.200}.") from None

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
        return (
            f"{self.path}:{line + 1}"
            if self._tree is not None or self.value is None
            else str(self.path)
        )

    def parse(self, model: type[M]) -> M:
        try:
            return model.model_validate({} if self.value is None else self.value)
        except ValidationError as error:
            path, message = explain(error, model)
            raise InputError(f"{self.where(path)}: {message}{self._hint}") from None


def _space_hint(data: bytes) -> str:
    """Text that is copied from a web page has no-break spaces, which to YAML are letters."""
    found = re.search(rb"(?:^ *|[:-])\xc2\xa0", data, re.MULTILINE)
    line = data.count(b"\n", 0, found.end()) + 1 if found else 0
    return f" Line {line} has a no-break space: type a plain one." if found else ""


class _TooLarge(Exception):
    pass


class _ValueCounter:
    """Counts values as they would be with aliases and merges expanded, before any is."""

    def __init__(self) -> None:
        self._count = 0
        self._open: list[tuple[str | None, int]] = []  # each one's anchor, and the count before it
        self._sizes: dict[str, int] = {}  # by anchor

    def add(self, event: Any) -> None:
        if isinstance(event, events.AliasEvent):  # the composer names one that has no anchor
            self._count += self._sizes.get(event.anchor, 0)
        if isinstance(event, events.ScalarEvent | events.CollectionStartEvent):
            self._open.append((event.anchor, self._count))
            self._count += 1 + len(getattr(event, "value", "")) // _CHARACTERS_PER_VALUE
            if event.anchor:  # an alias inside its own anchor has no end
                self._sizes[event.anchor] = limits.YAML_VALUES + 1
        if self._count > limits.YAML_VALUES or len(self._open) > limits.YAML_DEPTH + 1:
            raise _TooLarge
        if isinstance(event, events.ScalarEvent | events.CollectionEndEvent):
            anchor, before = self._open.pop()
            if anchor:
                self._sizes[anchor] = self._count - before


class _CountingParser(RoundTripParser):
    def __init__(self, loader: Any) -> None:
        super().__init__(loader)
        self._counter = _ValueCounter()

    def get_event(self) -> Any:
        self._counter.add(event := super().get_event())
        return event


def _plain(node: Any, depth: int) -> Any:
    if depth < 0:
        raise _TooLarge
    if hasattr(node, "tolist"):  # numpy's
        node = node.tolist()
    if isinstance(node, Mapping):
        return {_plain(key, depth - 1): _plain(value, depth - 1) for key, value in node.items()}
    if isinstance(node, list | tuple | range):
        return [_plain(item, depth - 1) for item in node]
    if isinstance(node, bool | ScalarBoolean):
        return bool(node)
    for kind in (int, float):
        if isinstance(node, kind):
            return kind(node)
    if node is None:
        return None
    # JSON-style escapes give an emoji as a surrogate pair. A lone surrogate raises.
    return str(node).encode("utf-16", "surrogatepass").decode("utf-16")


def _without_nones(node: Any) -> Any:
    if isinstance(node, dict):
        return {key: _without_nones(value) for key, value in node.items() if value is not None}
    return list(map(_without_nones, node)) if isinstance(node, list) else node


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
